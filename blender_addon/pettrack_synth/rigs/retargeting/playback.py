"""Evaluate a rig's animations on the built-in skeleton at arbitrary times."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from ...animal.motion.foot_ik import TOE_JOINTS
from ...animal.skeleton import JOINT_COUNT, JOINT_PARTS, PARENTS
from ...geometry.rotations import (
    matrix_to_quaternion,
    matrix_to_rotvec,
    normalize_vectors,
    quaternion_to_matrix,
)
from ...utils.errors import SynthError
from ..fitting.model import RiggedAnimal
from ..rig import Animation, BoneMotion
from .rig_motion import compute_bone_influences, compute_joint_rotations, compute_local_rotations

SUPPORT_JOINTS = np.flatnonzero(np.not_equal(JOINT_PARTS, "tail"))  # those that can bear weight
_GROUND_PERCENTILE = 15  # of the heights over an animation
_CONTACT_HEIGHT = 0.02  # withers heights above a toe's ground level
_MAX_TOE_GROUND_OFFSET = 0.08  # withers heights between a toe's ground level and the body's
# An animation loops if the rotation matrices of its first and last frame differ by less than
# this many of its largest frame-to-frame changes, plus the tolerance.
_LOOP_STEP_COUNT, _LOOP_TOLERANCE = 3, 0.03


def _compute_joint_positions(animal: RiggedAnimal, motion: BoneMotion) -> np.ndarray:
    """Return the joints (T, J, 3) in metres, each rigidly attached to its dominant bone."""
    measurements, influences = animal.placement.measurements, compute_bone_influences(animal)
    bones = influences.argmax(1)
    for joint in np.flatnonzero(~influences.any(1)):
        bones[joint] = bones[PARENTS[joint]]
    offsets = animal.placement.keypoints[:JOINT_COUNT] - measurements.cloud.heads[bones]
    rotations = (
        measurements.matrix @ motion.rotations[:, bones] @ np.linalg.inv(measurements.matrix)
    )
    joints = measurements.normalize_points(motion.heads[:, bones]) + np.einsum(
        "tjab,jb->tja", rotations, offsets
    )
    return joints * (animal.asset.height / animal.placement.template.withers_height)


class Playback:
    """A retargeted animation. Lengths are metres, at the height in the rig's manifest entry."""

    def __init__(self, animal: RiggedAnimal, animation: Animation) -> None:
        self.name, self.duration = animation.name, animation.duration
        local = compute_local_rotations(compute_joint_rotations(animal, animation.motion))
        self._quaternions = matrix_to_quaternion(local)
        # Keep consecutive quaternions in one hemisphere, so that interpolation takes the short arc.
        dots = (self._quaternions[1:] * self._quaternions[:-1]).sum(2, keepdims=True)
        self._quaternions[1:] *= np.where(dots < 0, -1, 1).cumprod(0)
        max_step = np.abs(np.diff(local, axis=0)).max()
        threshold = min(_LOOP_STEP_COUNT * max_step, 0.5) + _LOOP_TOLERANCE
        self.is_loop = bool(np.abs(local[-1] - local[0]).max() < threshold)

        joints, height = _compute_joint_positions(animal, animation.motion), animal.asset.height
        min_z = joints[:, SUPPORT_JOINTS, 2].min(1)
        ground_z = np.percentile(min_z, _GROUND_PERCENTILE)
        self._path = np.column_stack([joints[:, 0, :2], np.maximum(min_z - ground_z, 0)])
        # Hand-animated feet do not all reach the same height, so each has its own ground level.
        toe_ground_z = np.percentile(joints[:, TOE_JOINTS, 2], _GROUND_PERCENTILE, axis=0)
        toe_ground_z = np.minimum(toe_ground_z, ground_z + _MAX_TOE_GROUND_OFFSET * height)
        self._clearances = joints[:, TOE_JOINTS, 2] - toe_ground_z - _CONTACT_HEIGHT * height
        in_contact = np.maximum(self._clearances[1:], self._clearances[:-1]) <= 0
        if self.is_loop and in_contact.any():
            # Add root motion to an in-place loop, so that its feet do not slide.
            slide = np.median(np.diff(joints[:, TOE_JOINTS, :2], axis=0)[in_contact], 0)
            self._path[:, :2] -= np.outer(np.arange(len(joints)), slide)

    def evaluate_frames(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Interpolate the animation at ``times`` (T,), in seconds.

        A loop repeats and accumulates its root motion. Any other animation holds its last pose.

        Returns:
            Poses (T, J, 3); the pelvis's x and y with the body's height above the ground, (T, 3);
            and foot contacts (T, 4).
        """
        progress, last_frame = times / self.duration, len(self._path) - 1
        cycles = np.floor(progress) * self.is_loop
        frames = np.clip(progress - cycles, 0, 1) * last_frame
        previous = np.minimum(frames.astype(int), last_frame - 1)

        def interpolate_frames(values: np.ndarray) -> np.ndarray:
            change = (values[previous + 1] - values[previous]).T * (frames - previous)
            return values[previous] + change.T

        poses = matrix_to_rotvec(
            quaternion_to_matrix(normalize_vectors(interpolate_frames(self._quaternions)))
        )
        cycle_translation = (self._path[-1] - self._path[0]) * (1, 1, 0)
        path = interpolate_frames(self._path) + np.outer(cycles, cycle_translation)
        return poses, path, interpolate_frames(self._clearances) <= 0


@lru_cache(maxsize=64)
def build_playbacks(animal: RiggedAnimal, names: tuple[str, ...]) -> list[Playback]:
    """Retarget the animations of ``animal`` that are in ``names``, ignoring case."""
    requested = {name.casefold() for name in names}
    return [
        Playback(animal, animation)
        for animation in animal.animations
        if animation.name.casefold() in requested
    ]


def validate_animations(rigs: Mapping[str, RiggedAnimal | None], names: Sequence[str]) -> None:
    """Raise ``SynthError`` unless every rig has one of ``names``, and some rig has each of them.

    ``rigs`` maps each animal's name to its rig, or to None for a built-in animal.
    """
    if not names:
        return
    matched = set()
    for animal_name, rig in rigs.items():
        if rig is None:
            raise SynthError(f"animations requires imported rigs, and {animal_name} is built in")
        if not rig.animations:
            raise SynthError(
                f"{animal_name} has no animations. If its source file has some, "
                "run `pettrack assets add` on it again, with --replace"
            )
        if not (playbacks := build_playbacks(rig, tuple(names))):
            available = ", ".join(animation.name for animation in rig.animations)
            raise SynthError(
                f"{animal_name} has no animation {' or '.join(names)}; it has {available}"
            )
        matched |= {playback.name.casefold() for playback in playbacks}
    if unmatched := [name for name in names if name.casefold() not in matched]:
        raise SynthError(f"none of the animals has the animation {unmatched[0]}")
