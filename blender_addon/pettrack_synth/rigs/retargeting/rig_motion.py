"""Retarget the motion of a rig's bones to poses of the built-in skeleton."""

import numpy as np

from ...animal.joint_limits import clamp_pose
from ...animal.skeleton import PARENTS
from ...geometry.rotations import euler_to_matrix, matrix_to_rotvec
from ..fitting.model import RiggedAnimal
from ..rig import BoneMotion


def project_to_rotation(matrices: np.ndarray) -> np.ndarray:
    """Return the rotation nearest to each of ``matrices`` (..., 3, 3), by SVD (Procrustes)."""
    u, _, vt = np.linalg.svd(matrices)
    u[..., 2] *= np.linalg.det(u @ vt)[..., None]
    return u @ vt


def compute_local_rotations(rotations: np.ndarray) -> np.ndarray:
    """Convert global ``rotations`` (T, J, 3, 3) to parent-relative ones."""
    local = rotations[:, PARENTS].swapaxes(2, 3) @ rotations
    local[:, 0] = rotations[:, 0]
    return local


def convert_to_poses(rotations: np.ndarray) -> np.ndarray:
    """Convert global ``rotations`` (T, J, 3, 3) to clamped poses (T, J, 3) that head along +x."""
    local, root = compute_local_rotations(rotations), rotations[:, 0]
    yaw = np.arctan2(root[:, 1, 0] - root[:, 0, 1], root[:, 0, 0] + root[:, 1, 1])
    # That yaw is singular for an animal on its back, so the spine's direction is used instead.
    yaw = np.where(root[:, 2, 2] < 0, np.arctan2(root[:, 1, 0], root[:, 0, 0]), yaw)
    local[:, 0] = euler_to_matrix(-np.degrees(yaw)) @ root
    return clamp_pose(matrix_to_rotvec(local))


def compute_bone_influences(animal: RiggedAnimal) -> np.ndarray:
    """Return how much each bone moves the surface of each joint, (J, B). A row's maximum is 1."""
    cloud = animal.placement.measurements.cloud
    overlaps = np.stack(
        [cloud.integrate_per_bone(weights**2) for weights in animal.model.weights.T]
    )
    return (overlaps / (overlaps.max(1, keepdims=True) + 1e-30)) ** 4


def compute_joint_rotations(animal: RiggedAnimal, motion: BoneMotion) -> np.ndarray:
    """Return the global rotations (T, J, 3, 3) of the built-in joints.

    Each is the weighted mean rotation of the bones that move the joint's surface, so the result
    depends neither on the rig's hierarchy nor on the bone map.
    """
    matrix, influences = animal.placement.measurements.matrix, compute_bone_influences(animal)
    means = project_to_rotation(np.einsum("jb,tbmn->tjmn", influences, motion.rotations))
    rotations = matrix @ means @ np.linalg.inv(matrix) @ animal.standing_rotations.swapaxes(1, 2)
    for joint in np.flatnonzero(~influences.any(1)):
        rotations[:, joint] = rotations[:, PARENTS[joint]]
    return rotations


def retarget_rig_motion(animal: RiggedAnimal, motion: BoneMotion) -> np.ndarray:
    """Return the pose of each frame of ``motion``, (T, J, 3)."""
    return convert_to_poses(compute_joint_rotations(animal, motion))
