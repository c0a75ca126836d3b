"""Keyframe objects and bones from arrays of transforms."""

from typing import Any

import numpy as np

from ...geometry.rotations import matrix_to_quaternion
from .compat import create_fcurve

_LINEAR_INTERPOLATION = 1  # the value of "LINEAR" in Keyframe.interpolation


def insert_keyframes(obj: Any, target: Any, frames: np.ndarray, bases: np.ndarray) -> None:
    """Keyframe ``target``, which is ``obj`` or one of its bones, with ``bases`` (T, 4, 4)."""
    quaternions = matrix_to_quaternion(bases[:, :3, :3])
    # Keep consecutive quaternions in one hemisphere, so that interpolation takes the short arc.
    is_sign_change = (quaternions[1:] * quaternions[:-1]).sum(1) < 0
    quaternions[1:][np.logical_xor.accumulate(is_sign_change)] *= -1
    target.rotation_mode = "QUATERNION"
    for name, values in (("location", bases[:, :3, 3]), ("rotation_quaternion", quaternions)):
        for axis, series in enumerate(values.T):
            keyframes = create_fcurve(obj, target.path_from_id(name), axis).keyframe_points
            keyframes.add(len(frames))
            keyframes.foreach_set("co", np.float32(np.column_stack([frames, series])).ravel())
            keyframes.foreach_set("interpolation", [_LINEAR_INTERPOLATION] * len(frames))
