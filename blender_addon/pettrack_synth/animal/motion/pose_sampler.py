"""Randomized controls that the postures share. Angles are degrees."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..breeds import HOOFED_SPECIES
from ..skeleton import SIDES
from .pose_builder import FRONT_LEGS, PoseBuilder

# Leg configurations: the pitches of five bones, as ``PoseBuilder.set_leg`` takes them.
STANDING = (0, 0, 0, 0, 0)
FRONT_FLAT = (-12, 86, 82, 28, 0)
FRONT_TUCKED = (-8, 70, -88, -130, -160)
FRONT_RAISED = (25, 85, -15, -60, -80)
FRONT_REACHING = (60, 75, 65, 20, 0)
FRONT_LOOSE = (10, 25, 5, -30, -45)
HIND_FOLDED = (68, -30, 86, 25, 0)
HIND_SEATED = (86, -16, 86, 25, 0)
HIND_LOOSE = (30, 12, 30, -15, -35)


def blend_pitches(weight: np.ndarray, start: ArrayLike, end: ArrayLike) -> np.ndarray:
    """Interpolate from the leg configuration ``start`` to ``end`` by ``weight`` (N,), to (5, N)."""
    return np.reshape(start, (5, -1)) * (1 - weight) + np.reshape(end, (5, -1)) * weight


class PoseSampler(PoseBuilder):
    """A ``PoseBuilder`` with a random generator. Every draw has one value per pose, (N,)."""

    def __init__(
        self, species: str, rest_joints: np.ndarray, count: int, rng: np.random.Generator
    ) -> None:
        super().__init__(rest_joints, count)
        self.species, self.rng = species, rng
        self.is_hoofed = species in HOOFED_SPECIES
        self.flexibility = 0.55 if self.is_hoofed else 1.0  # scales spine and neck angles

    def sample_uniform(self, low: float, high: float) -> np.ndarray:
        """Draw from a uniform distribution."""
        return self.rng.uniform(low, high, self.count)

    def sample_normal(self, mean: float, std: float) -> np.ndarray:
        """Draw from a normal distribution."""
        return self.rng.normal(mean, std, self.count)

    def choose_pitches(self, probability: float, first: ArrayLike, second: ArrayLike) -> np.ndarray:
        """Draw the leg configuration ``first`` with ``probability``, else ``second``, as (5, N)."""
        return blend_pitches(self.sample_uniform(0, 1) < probability, second, first)

    def sample_legs(
        self,
        legs: Sequence[int],
        pitches: ArrayLike,
        std: float,
        yaw: ArrayLike = 0,
        abduction: ArrayLike = 0,
    ) -> None:
        """Call ``set_leg`` for each of ``legs``, with independent noise of about ``std``."""
        for leg in legs:
            flexion_mode = (-1, 0.6, 0, 0, 0) if leg in FRONT_LEGS else (1, -0.6, 0.6, 0, 0)
            flexion = np.outer(flexion_mode, self.sample_normal(0, std / 2))
            swing = np.outer((1, 1, 1, 0.7, 0.3), self.sample_normal(0, std))
            self.set_leg(
                leg,
                list(np.reshape(pitches, (5, -1)) + swing + flexion),
                yaw + self.sample_normal(0, std * 0.8),
                abduction + self.sample_normal(0, std / 3),
            )

    def sample_gaze(self, base_neck_pitch: float = 0, std_scale: float = 1) -> None:
        """Draw a head orientation. ``std_scale`` multiplies the deviations of yaw and roll."""
        neck_pitch = self.sample_normal(base_neck_pitch - 6, 16)
        yaw, roll = (self.sample_normal(0, std * self.flexibility * std_scale) for std in (46, 13))
        head_noise = self.sample_normal(0 if self.is_hoofed else 10, 14)
        self.set_head(yaw, neck_pitch, 0.35 * (neck_pitch - base_neck_pitch) + head_noise, roll)

    def sample_standing_tail(self, activity: float = 0) -> None:
        """Draw the tail of a standing animal. ``activity`` (0 to 1) raises a hoofed one's."""
        if self.is_hoofed:
            pitch = self.sample_uniform(-40, -15) + 30 * activity
            curl = -72 - pitch + self.sample_uniform(0, 12 + 50 * activity)
            self.set_tail(pitch, curl, self.sample_normal(0, 12), self.sample_normal(0, 25))
        else:
            pitch = self.sample_uniform(-55, 85)
            self.set_tail(
                pitch,
                self.sample_normal(25, 45),
                self.sample_normal(0, 15),
                self.sample_normal(0, 35),
            )

    def sample_resting_tail(self) -> None:
        """Draw a tail that lies on the ground."""
        pitch, curl = self.sample_uniform(-25, 0), self.sample_uniform(15, 35)
        self.set_tail(pitch, curl, self.sample_normal(0, 35), self.sample_normal(0, 85))

    def sample_ears_and_jaw(self) -> None:
        """Draw the ear rotations and the jaw opening. Dogs often pant."""
        retraction = np.abs(self.sample_normal(0, 1)) ** 2 * 9
        for side, sign in zip(SIDES, (1, -1), strict=True):
            yaw = retraction + self.sample_normal(0, 9)
            roll = 0.5 * retraction + self.sample_normal(0, 6)
            pitch = 0.6 * retraction + self.sample_normal(0, 7)
            self.rotate_joint(f"{side}_ear_root", sign * yaw, pitch, -sign * roll)
        is_open = self.sample_uniform(0, 1) < (0.35 if self.species == "dog" else 0.04)
        self.rotate_joint(
            "jaw", pitch=is_open * self.sample_uniform(-28, -10) * self.flexibility**2
        )
