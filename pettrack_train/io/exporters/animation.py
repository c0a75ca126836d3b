"""Convert poses to the y-up axes of BVH and glTF.

In world space the ground is at y = 0. In camera space the camera is at the origin and looks
along -z. A sequence without a world is always in camera space.
"""

import numpy as np

from pettrack_train.core.kinematics import global_to_local_rotations, quaternions_to_matrices
from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.world import Space

CAMERA_TO_FILE = np.diag([1.0, -1, -1])
WORLD_TO_FILE = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
# In the file, an animal in the rest pose stands upright and faces +z.
REST_TO_FILE = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])


def compute_camera_poses(
    sequence: PoseSequence, frames: np.ndarray, space: Space
) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 3, 3) rotations from camera axes to file axes, and (N, 3) camera positions."""
    origins = np.zeros((len(frames), 3))
    world = sequence.world
    if world is None or space == "camera":
        return np.tile(CAMERA_TO_FILE, (len(frames), 1, 1)), origins
    camera_to_world = world.world_to_camera[frames, :3, :3].swapaxes(1, 2)
    return WORLD_TO_FILE @ camera_to_world, world.transform_points(
        origins, frames
    ) @ WORLD_TO_FILE.T


def read_keyframes(
    sequence: PoseSequence, animal: int, frames: np.ndarray, space: Space
) -> tuple[np.ndarray, np.ndarray]:
    """Return an animal's (N, 3) root positions and (N, J, 3, 3) parent-relative rotations.

    In those of the N ``frames`` in which the animal is absent, it holds its previous pose.
    """
    present_frames = sequence.get_present_frames(animal)
    source_frames = present_frames[np.maximum(present_frames.searchsorted(frames, "right") - 1, 0)]
    unique_frames, inverse = np.unique(source_frames, return_inverse=True)
    roots = sequence.keypoints_3d[unique_frames, animal, 0][inverse]
    rotations = quaternions_to_matrices(sequence.rotations[unique_frames, animal][inverse])
    to_file, camera_positions = compute_camera_poses(sequence, source_frames, space)
    global_rotations = to_file[:, None] @ rotations @ REST_TO_FILE.T
    return (
        np.matvec(to_file, roots) + camera_positions,
        global_to_local_rotations(global_rotations, sequence.skeleton.parents),
    )
