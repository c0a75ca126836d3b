"""Write one animal of a pose sequence as BVH, in meters."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.time_series import iter_blocks
from pettrack_train.core.world import Space
from pettrack_train.io.exporters.animation import REST_TO_FILE, read_keyframes

_ROTATION_CHANNELS = "Zrotation Xrotation Yrotation"


def write_bvh(
    sequence: PoseSequence, animal: int, path: str | Path, space: Space = "world"
) -> None:
    """Write the animal with index ``animal``, in the coordinate frame ``space``.

    BVH has a constant frame rate, so a variable-rate sequence is resampled to the nearest frames.
    """
    times = sequence.timestamps - sequence.timestamps[0]
    interval = times[-1] / (len(times) - 1) if len(times) > 1 else 1 / sequence.metadata.frame_rate
    indices = np.arange(len(times))
    frames = np.interp(interval * indices, times, indices).round().astype(int)
    joint_order: list[int] = []
    hierarchy = _format_joint(
        sequence.skeleton, sequence.bodies[animal].rest @ REST_TO_FILE.T, 0, joint_order
    )
    with Path(path).open("w", encoding="utf-8") as file:
        header = [
            "HIERARCHY",
            *hierarchy,
            "MOTION",
            f"Frames: {len(frames)}",
            f"Frame Time: {interval:.8f}",
        ]
        file.writelines(f"{line}\n" for line in header)
        for block in iter_blocks(len(frames)):
            roots, matrices = read_keyframes(sequence, animal, frames[block], space)
            rotations = Rotation.from_matrix(matrices[:, joint_order])
            # In gimbal lock the angles are not unique, but they are correct.
            angles = rotations.as_euler("ZXY", degrees=True, suppress_warnings=True)
            np.savetxt(file, np.hstack([roots, angles.reshape(len(roots), -1)]), "%.5f")


def _format_joint(
    skeleton: Skeleton, rest: np.ndarray, joint: int, joint_order: list[int]
) -> Iterator[str]:
    """Yield the lines of the subtree at ``joint``, and append its joints to ``joint_order``."""

    def format_offset(keypoint: int) -> str:
        parent = max(skeleton.keypoint_parents[keypoint], 0)
        return "OFFSET {:.6f} {:.6f} {:.6f}".format(*rest[keypoint] - rest[parent])

    joint_order.append(joint)
    name = "_".join(skeleton.joint_names[joint].split())
    keyword, channels = ("JOINT", "3") if joint else ("ROOT", "6 Xposition Yposition Zposition")
    yield from (
        f"{keyword} {name}",
        "{",
        f"\t{format_offset(joint)}",
        f"\tCHANNELS {channels} {_ROTATION_CHANNELS}",
    )
    children = [child for child, parent in enumerate(skeleton.parents) if parent == joint]
    for child in children:
        yield from (f"\t{line}" for line in _format_joint(skeleton, rest, child, joint_order))
    if not children:
        yield from (
            "\tEnd Site",
            "\t{",
            f"\t\t{format_offset(skeleton.keypoint_parents.index(joint))}",
            "\t}",
        )
    yield "}"
