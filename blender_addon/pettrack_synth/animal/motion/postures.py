"""The built-in postures (the config's ``pose.kinds``) and their sampling weights.

Each posture is a function that sets the controls of a ``PoseSampler``. Angles are degrees.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from . import resting_postures
from .gaits import STILL_GAITS, apply_gait_phase, get_still_gait
from .pose_builder import FRONT_LEGS, HIND_LEGS
from .pose_sampler import FRONT_RAISED, FRONT_REACHING, STANDING, PoseSampler, blend_pitches


def _sample_stand(sampler: PoseSampler) -> None:
    sampler.bend_spine(
        sampler.sample_normal(0, 16 * sampler.flexibility), sampler.sample_normal(0, 5)
    )
    sampler.sample_legs(FRONT_LEGS, sampler.choose_pitches(0.06, FRONT_RAISED, STANDING), 6)
    sampler.sample_legs(FRONT_LEGS[:1], STANDING, 6)
    sampler.sample_legs(HIND_LEGS, STANDING, 9)
    sampler.level_feet()
    sampler.sample_gaze()
    sampler.sample_standing_tail()


def _sample_turn(sampler: PoseSampler) -> None:
    _sample_stand(sampler)
    sampler.bend_spine(sampler.sample_uniform(10, 50) * sampler.flexibility)
    sampler.set_head(
        sampler.sample_uniform(45, 125),
        sampler.sample_normal(0, 18),
        sampler.sample_normal(0, 14),
        sampler.sample_normal(0, 10),
    )


def _sample_gait(gait_name: str, sampler: PoseSampler) -> None:
    phase = (np.arange(sampler.count) + 0.5) / sampler.count
    gait = get_still_gait(gait_name, sampler.is_hoofed)
    apply_gait_phase(sampler, gait, phase, sampler.sample_uniform(0.75, 1.2), sampler.is_hoofed)
    sampler.bend_spine(sampler.sample_normal(0, 12 * sampler.flexibility))
    sampler.rotate_joint("pelvis", roll=sampler.sample_normal(0, 2 + gait.pitch_amplitude * 0.7))
    sampler.sample_gaze(-8, 0.55)
    sampler.sample_standing_tail(gait.foot_lift * 2.5)


def _sample_jump(sampler: PoseSampler) -> None:
    flight_phase = sampler.sample_uniform(0, 1)
    pitch = 38 - 72 * flight_phase
    sampler.rotate_joint("pelvis", pitch=pitch, roll=sampler.sample_normal(0, 5))
    front_extension = np.clip(flight_phase * 3 - 1.6, 0, 1)
    sampler.sample_legs(
        FRONT_LEGS,
        blend_pitches(front_extension, (40, 100, -30, -75, -100), (45, 45, 42, 25, 10))
        + 0.4 * pitch,
        9,
    )
    hind_flexion = np.clip(flight_phase * 2.5 - 0.9, 0, 1)
    sampler.sample_legs(
        HIND_LEGS,
        blend_pitches(hind_flexion, (-35, -15, -35, -55, -60), (-15, -65, -25, -80, -110)),
        9,
    )
    sampler.set_head(
        sampler.sample_normal(0, 10),
        sampler.sample_normal(-12, 10) + 0.4 * pitch,
        sampler.sample_normal(5, 10),
    )
    sampler.sample_standing_tail(1)


def _sample_graze(sampler: PoseSampler) -> None:
    sampler.bend_spine(
        sampler.sample_normal(0, 14 * sampler.flexibility), sampler.sample_uniform(-16, -4)
    )
    sampler.sample_legs(
        FRONT_LEGS, (-10, 0, 0, 0, 0) if sampler.is_hoofed else (-22, 14, 8, 0, 0), 11
    )
    sampler.sample_legs(HIND_LEGS, STANDING, 10)
    sampler.level_feet()
    # All three ranges are drawn for every species; the generator version fixes the order of draws.
    neck_pitch = {
        "horse": sampler.sample_uniform(-125, -85),
        "cat": sampler.sample_uniform(-70, -35),
    }.get(sampler.species, sampler.sample_uniform(-95, -50))
    sampler.set_head(
        sampler.sample_normal(0, 20),
        neck_pitch,
        sampler.sample_normal(-28 if sampler.is_hoofed else -42, 12),
        sampler.sample_normal(0, 6),
    )
    sampler.sample_standing_tail()


def _sample_stretch(sampler: PoseSampler) -> None:
    """Stretching the front legs in a bow, or the hind legs backwards."""
    is_bow, depth = (
        sampler.sample_uniform(0, 1) < 0.65,
        sampler.sample_uniform(0.6, 1) * sampler.flexibility**1.5,
    )
    sampler.bend_spine(sampler.sample_normal(0, 8), 22 * depth)
    sampler.sample_legs(FRONT_LEGS, blend_pitches(is_bow * depth, STANDING, (35, 84, 82, 28, 0)), 5)
    sampler.sample_legs(
        HIND_LEGS, blend_pitches(~is_bow * depth * 0.75, STANDING, (-55, -30, -55, -50, -30)), 6
    )
    sampler.level_feet()
    sampler.sample_gaze(-12, 0.4)
    sampler.sample_standing_tail(0.5)


def _sample_play(sampler: PoseSampler) -> None:
    """Rearing on the hind legs, with the front legs raised."""
    pitch = sampler.sample_uniform(25, 55 if sampler.is_hoofed else 82)
    sampler.rotate_joint("pelvis", pitch=pitch, roll=sampler.sample_normal(0, 6))
    sampler.bend_spine(
        sampler.sample_normal(0, 16 * sampler.flexibility), sampler.sample_normal(-5, 8)
    )
    for leg in FRONT_LEGS:
        sampler.sample_legs(
            [leg],
            blend_pitches(sampler.sample_uniform(0, 1) ** 2, FRONT_RAISED, FRONT_REACHING)
            + 0.45 * pitch,
            14,
        )
    sampler.sample_legs(
        HIND_LEGS,
        blend_pitches(sampler.sample_uniform(0.2, 0.7), STANDING, (60, 0, 45, 0, 0)),
        8,
        yaw=10,
        abduction=6,
    )
    sampler.sample_gaze(22, 0.6)
    sampler.sample_standing_tail(0.5)


POSTURES: dict[str, Callable[[PoseSampler], None]] = {
    "stand": _sample_stand,
    "turn": _sample_turn,
    **{name: partial(_sample_gait, name) for name in STILL_GAITS},
    "jump": _sample_jump,
    "sit": resting_postures.sample_sit,
    "lie": resting_postures.sample_lie,
    "lie_flat": resting_postures.sample_lie_flat,
    "curl": resting_postures.sample_curl,
    "roll": resting_postures.sample_roll,
    "graze": _sample_graze,
    "stretch": _sample_stretch,
    "play": _sample_play,
    "groom": resting_postures.sample_groom,
    "crouch": resting_postures.sample_crouch,
    "loaf": resting_postures.sample_loaf,
    "sprawl": resting_postures.sample_sprawl,
    "drape": resting_postures.sample_drape,
    "held": resting_postures.sample_held,
}

# Each posture's sampling weight for dog, cat, horse, cow and sheep, in the order of SPECIES.
# fmt: off
POSTURE_WEIGHTS = {
    "stand":    (17, 6, 24, 28, 28), "turn":   (5, 2, 6, 8, 8),     "walk":     (10, 6, 20, 18, 18),
    "trot":     (5, 1.5, 12, 3, 3),  "canter": (3, 0.7, 8, 1, 1),   "gallop":   (3, 0.7, 5, 1, 1),
    "jump":     (2, 0.7, 6, 0, 1),   "sit":    (18, 18, 0, 0, 0),   "lie":      (18, 18, 3, 14, 13),
    "lie_flat": (5, 8, 1, 1, 1),     "curl":   (3, 9, 1, 2, 1),     "roll":     (1.5, 3, 0.5, 0, 0),
    "graze":    (4, 2, 11, 18, 22),  "stretch": (1, 1, 1, 1, 1),    "play":     (1.5, 1, 1.5, 0, 0),
    "groom":    (1, 4, 0, 0, 0),     "crouch": (1, 5, 0, 0, 0),     "loaf":     (0, 12, 0, 0, 0),
    "sprawl":   (2, 4, 0, 0, 0),     "drape":  (1, 3, 0, 0, 0),     "held":     (2, 3, 0, 0, 0),
}
# fmt: on

RIDDEN_POSTURES = ("stand", "walk", "trot", "canter", "gallop", "jump")  # may carry a rider
LYING_POSTURES = ("lie", "lie_flat", "curl", "roll", "loaf", "sprawl")  # trunk on the ground
SEATED_POSTURES = ("sit", "groom", "crouch")
