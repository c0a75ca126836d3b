"""Parse the axes, the bone map and the keypoint overrides of a rig's manifest entry.

In each function, ``name`` is the key's dotted path, for error messages.
"""

import math
from typing import Any

from ..animal.skeleton import JOINT_NAMES, KEYPOINT_NAMES
from ..utils.errors import SynthError
from ..utils.schema import create_unknown_name_error, parse_mapping

# Pairs of a joint name and the name of the rig's bone whose head is at that joint.
BoneMap = tuple[tuple[str, str], ...]
# Pairs of a keypoint name and its position, or None if the keypoint is invalid.
KeypointOverrides = tuple[tuple[str, tuple[float, ...] | None], ...]

AXES = {
    "+x": (1.0, 0.0, 0.0),
    "-x": (-1.0, 0.0, 0.0),
    "+y": (0.0, 1.0, 0.0),
    "-y": (0.0, -1.0, 0.0),
    "+z": (0.0, 0.0, 1.0),
    "-z": (0.0, 0.0, -1.0),
}
_MAX_COORDINATE = 1e12


def _parse_vector(value: Any, name: str, expected: str) -> tuple[float, ...]:
    """Return ``value`` as three finite floats. ``expected`` describes the valid forms."""
    if not (
        isinstance(value, list | tuple)
        and len(value) == 3
        and all(type(item) in (int, float) and abs(item) < _MAX_COORDINATE for item in value)
    ):
        raise SynthError(f"{name} must be {expected}, got {value!r}")
    return tuple(map(float, value))


def parse_axis(value: Any, name: str) -> tuple[float, ...]:
    """Return the unit vector for ``value``: an axis such as ``-y`` or ``Z``, or three numbers."""
    if isinstance(value, str):
        value = AXES.get(value.lower().rjust(2, "+"), value)
    vector = _parse_vector(value, name, "an axis such as -y, or three numbers")
    length = math.hypot(*vector)
    if not length:
        raise SynthError(f"{name} must not be all zeros")
    return tuple(component / length for component in vector)


def format_axis(vector: Any) -> str | list[float]:
    """Return the unit ``vector`` as a manifest value: an axis name, or three rounded numbers."""
    rounded = tuple(round(float(component), 4) + 0.0 for component in vector)  # + 0.0 clears -0.0
    return next((name for name, axis in AXES.items() if axis == rounded), list(rounded))


def _parse_ordered_mapping(value: Any, name: str, valid_keys: tuple[str, ...]) -> dict[str, Any]:
    """Return the mapping ``value`` in the order of ``valid_keys``."""
    mapping = parse_mapping(value, name)
    for key in mapping:
        if key not in valid_keys:
            raise create_unknown_name_error("key", f"{name}.{key}", valid_keys)
    return {key: mapping[key] for key in valid_keys if key in mapping}


def parse_bone_map(value: Any, name: str) -> BoneMap:
    """Return the joints of the mapping ``value`` that have a bone. A bone serves one joint."""
    joint_by_bone: dict[str, str] = {}
    for joint, bone in _parse_ordered_mapping(value, name, JOINT_NAMES).items():
        if not bone:
            continue
        if not isinstance(bone, str):
            raise SynthError(f"{name}.{joint} must be a bone's name; put {bone!r} in quotes")
        if joint_by_bone.setdefault(bone, joint) != joint:
            raise SynthError(
                f"{name}: {joint_by_bone[bone]} and {joint} both have the bone {bone!r}"
            )
    return tuple((joint, bone) for bone, joint in joint_by_bone.items())


def parse_keypoint_overrides(value: Any, name: str) -> KeypointOverrides:
    """Return the keypoints that the mapping ``value`` positions or, with null, marks invalid."""
    return tuple(
        (key, None if point is None else _parse_vector(point, f"{name}.{key}", "[x, y, z] or null"))
        for key, point in _parse_ordered_mapping(value, name, KEYPOINT_NAMES).items()
    )
