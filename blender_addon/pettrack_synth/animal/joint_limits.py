"""Anatomical limits of the joint rotations, relative to the rest pose."""

import numpy as np

from .skeleton import FLIP_INDEX, JOINT_COUNT, JOINT_NAMES

# (min, max) of the roll, pitch and yaw components of a left joint's rotation vector, in degrees.
# Positive pitch raises the nose and swings a leg forwards; positive roll abducts a left leg.
_LIMITS_DEGREES = {
    "pelvis": ((-180, 180), (-180, 180), (-180, 180)),
    "loin": ((-25, 25), (-32, 22), (-42, 42)),
    "back": ((-25, 25), (-32, 22), (-42, 42)),
    "chest": ((-25, 25), (-28, 22), (-38, 38)),
    "neck_base": ((-35, 35), (-95, 45), (-55, 55)),
    "neck_middle": ((-35, 35), (-45, 35), (-50, 50)),
    "head": ((-45, 45), (-50, 75), (-55, 55)),
    "jaw": ((0, 0), (-35, 0), (0, 0)),
    "tail_1": ((-60, 60), (-85, 75), (-70, 70)),
    **{f"tail_{index}": ((-30, 30), (-55, 50), (-50, 50)) for index in range(2, 6)},
    "ear_root": ((-100, 25), (-80, 60), (-40, 80)),
    "ear_middle": ((-125, 20), (-110, 20), (-30, 30)),
    "scapula": ((-8, 8), (-25, 30), (-8, 8)),
    "shoulder": ((-30, 35), (-60, 85), (-35, 35)),
    "elbow": ((0, 0), (-40, 125), (0, 0)),
    "carpus": ((0, 0), (-165, 20), (0, 0)),
    "front_fetlock": ((0, 0), (-100, 35), (0, 0)),
    "front_toe": ((0, 0), (-60, 40), (0, 0)),
    "hip": ((-45, 60), (-85, 100), (-45, 60)),
    "stifle": ((0, 0), (-115, 50), (0, 0)),
    "hock": ((0, 0), (-45, 125), (0, 0)),
    "hind_fetlock": ((0, 0), (-100, 35), (0, 0)),
    "hind_toe": ((0, 0), (-60, 40), (0, 0)),
}
_MIRROR_ROTVEC = np.array([-1, 1, -1])  # reflects a rotation vector in the sagittal plane


def _compute_limits(joint_name: str) -> np.ndarray:
    """Return the lower and upper limit (2, 3) of a joint's rotation vector, in radians."""
    base_name = joint_name.removeprefix("left_").removeprefix("right_")
    degrees = np.array(_LIMITS_DEGREES[base_name]).T * (1, -1, 1)  # pitch is about -y
    if joint_name.startswith("right"):
        degrees = degrees * _MIRROR_ROTVEC
    return np.sort(np.radians(degrees), axis=0)


LOWER_LIMITS, UPPER_LIMITS = np.stack([_compute_limits(name) for name in JOINT_NAMES], 1)


def clamp_pose(pose: np.ndarray) -> np.ndarray:
    """Clip the rotation vectors ``pose`` (..., J, 3) to the joint limits."""
    return np.clip(pose, LOWER_LIMITS, UPPER_LIMITS)


def mirror_pose(pose: np.ndarray) -> np.ndarray:
    """Reflect the rotation vectors ``pose`` (..., J, 3) in the sagittal plane."""
    return pose[..., FLIP_INDEX[:JOINT_COUNT], :] * _MIRROR_ROTVEC
