"""Read BVH motion capture as joint positions."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...geometry.rotations import rotvec_to_matrix
from ...utils.errors import SynthError
from ..rig import MAX_BONES

MAX_BYTES = 100_000_000
MAX_FRAMES = 600  # a longer take is subsampled evenly

_CHANNEL_NAMES = [axis + kind for kind in ("position", "rotation") for axis in "xyz"]


@dataclass(frozen=True)
class MocapTake:
    """T frames of a skeleton of N joints. An end site is a joint with an empty name."""

    names: list[str]  # lower case
    parents: np.ndarray  # (N,); a parent precedes its children
    positions: np.ndarray  # (T, N, 3), in the file's axes and units


@dataclass
class _BvhJoint:
    name: str
    parent: int
    offset: np.ndarray
    channels: list[int]  # indices into _CHANNEL_NAMES


def read_bvh(path: Path) -> MocapTake:
    """Parse the BVH file at ``path``, and compute its joint positions by forward kinematics."""
    if path.stat().st_size > MAX_BYTES:
        raise SynthError(f"it is larger than the limit of {MAX_BYTES // 10**6} MB; trim the take")
    lines = [line for line in path.read_text("utf-8-sig", "replace").splitlines() if line.strip()]
    keywords = [line.split(None, 1)[0].lower() for line in lines]
    if keywords[:1] != ["hierarchy"] or "motion" not in keywords:
        raise SynthError(
            "it is not BVH: it must have a HIERARCHY section and then a MOTION section"
        )
    motion_start = keywords.index("motion")
    try:
        joints = _parse_hierarchy(lines[1:motion_start])
        channel_count = sum(len(joint.channels) for joint in joints)
        positions = _compute_positions(joints, _parse_frames(lines[motion_start:], channel_count))
        if not (np.abs(positions) < 1e12).all():
            raise ValueError("some values are not finite")
    except (ValueError, IndexError) as error:
        raise SynthError(f"its BVH is malformed: {error}; export it again") from error
    parents = np.array([joint.parent for joint in joints])
    return MocapTake([joint.name for joint in joints], parents, positions)


def _parse_hierarchy(lines: list[str]) -> list[_BvhJoint]:
    joints: list[_BvhJoint] = []
    stack = [-1]
    for line in "\n".join(lines).replace("{", "\n").replace("}", "\n}\n").splitlines():
        keyword, *arguments = line.lower().split() or [""]
        if keyword in ("root", "joint", "end"):
            name = "" if keyword == "end" else " ".join(arguments)
            joints.append(_BvhJoint(name, stack[-1], np.zeros(3), []))
            stack.append(len(joints) - 1)
        elif keyword == "offset":
            joints[-1].offset = np.array(arguments, float).reshape(3)
        elif keyword == "channels":
            joints[-1].channels = [_CHANNEL_NAMES.index(name) for name in arguments[1:]]
        elif keyword == "}":
            stack.pop()
        elif keyword:
            raise ValueError(f"unexpected line in HIERARCHY: {line.strip()[:40]!r}")
    if stack != [-1] or not 0 < len(joints) <= MAX_BONES:
        raise ValueError(f"HIERARCHY must have matching braces and 1 to {MAX_BONES:,} joints")
    return joints


def _parse_frames(lines: list[str], channel_count: int) -> np.ndarray:
    """Parse the MOTION section to (T, ``channel_count``), with at most ``MAX_FRAMES`` rows."""
    frame_count, rows = int(lines[1].partition(":")[2]), lines[3:]
    if frame_count != len(rows) or not rows:
        raise ValueError(f"it declares {frame_count} frames and has {len(rows)}")
    frames = [row.split() for row in rows[:: 1 + (len(rows) - 1) // MAX_FRAMES]]
    if any(len(frame) != channel_count for frame in frames):
        raise ValueError(f"each frame must have {channel_count} values")
    return np.array(frames, float)


def _compute_positions(joints: list[_BvhJoint], frames: np.ndarray) -> np.ndarray:
    columns = iter(np.where(np.isfinite(frames), frames, np.nan).T)
    # The extra last entry, index -1, is the parent of the root.
    positions = np.zeros((len(joints) + 1, len(frames), 3))
    rotations = np.tile(np.eye(3), (len(joints) + 1, len(frames), 1, 1))
    for index, joint in enumerate(joints):
        offsets = np.tile(joint.offset, (len(frames), 1))
        rotations[index] = rotations[joint.parent]
        for channel, values in zip(joint.channels, columns, strict=False):
            if channel < 3:
                offsets[:, channel] = values
            else:
                rotvecs = np.outer(np.radians(values), np.eye(3)[channel - 3])
                rotations[index] = rotations[index] @ rotvec_to_matrix(rotvecs)
        world_offsets = np.einsum("tab,tb->ta", rotations[joint.parent], offsets)
        positions[index] = positions[joint.parent] + world_offsets
    return positions[:-1].swapaxes(0, 1)
