"""Forward kinematics with rigid bones. Rotations are global, and the identity in the rest pose."""

from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from pettrack_train.core.camera import MIRROR_BODY
from pettrack_train.core.skeleton import Skeleton


def quaternions_to_matrices(quaternions: np.ndarray) -> np.ndarray:
    """Convert wxyz ``quaternions`` (..., 4) to matrices (..., 3, 3). NaN is propagated."""
    is_finite = np.isfinite(quaternions).all(axis=-1)
    matrices = np.full((*is_finite.shape, 3, 3), np.nan)
    matrices[is_finite] = Rotation.from_quat(quaternions[is_finite], scalar_first=True).as_matrix()
    return matrices


def matrices_to_quaternions(matrices: np.ndarray) -> np.ndarray:
    """Convert rotation ``matrices`` (..., 3, 3) to wxyz quaternions (..., 4) with w >= 0."""
    rotations = Rotation.from_matrix(matrices.reshape(-1, 3, 3))
    quaternions = rotations.as_quat(canonical=True, scalar_first=True)
    return np.asarray(quaternions.reshape(*matrices.shape[:-2], 4))


def project_to_rotations(matrices: np.ndarray) -> np.ndarray:
    """Return the rotations nearest to ``matrices`` (..., 3, 3): special orthogonal Procrustes."""
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return np.asarray(left @ right)


def global_to_local_rotations(rotations: np.ndarray, parents: tuple[int, ...]) -> np.ndarray:
    """Express ``rotations`` (T, J, 3, 3) relative to their parents. The root's is unchanged."""
    local = rotations.copy()
    local[:, 1:] = rotations[:, list(parents[1:])].swapaxes(-1, -2) @ rotations[:, 1:]
    return local


class Bones:
    """A kinematic tree in which each keypoint is rigidly attached to its parent joint.

    A bone has the index of the keypoint at which it ends. Bone 0, the root's, has zero length.

    Attributes:
        rest: (P, 3) keypoints in the rest pose, with the root at the origin.
        parents: (P,) parent joints; 0 for the root.
        offsets: (P, 3) bone vectors in the rest pose.
        chains: (P, P) 1 where the column's bone is on the path from the root to the row's keypoint.
        lever_bones: (P, J) the bone on that path that starts at each joint, or else 0.
    """

    def __init__(self, skeleton: Skeleton, rest: np.ndarray) -> None:
        self.rest = rest
        self.parents = np.maximum(skeleton.keypoint_parents, 0)
        self.offsets = rest - rest[self.parents]
        self.chains = np.zeros((len(rest), len(rest)))
        self.lever_bones = np.zeros((len(rest), len(skeleton.joint_names)), int)
        for parent, child in skeleton.edges:
            self.chains[child] = self.chains[parent]
            self.chains[child, child] = 1
            self.lever_bones[child] = self.lever_bones[parent]
            self.lever_bones[child, parent] = child

    @classmethod
    def from_poses(cls, skeleton: Skeleton, points: np.ndarray, rotations: np.ndarray) -> Self:
        """Estimate symmetric bones from noisy ``points`` (T, P, 3) and ``rotations``."""
        parents, flip_index = np.maximum(skeleton.keypoint_parents, 0), list(skeleton.flip_index)
        offsets = np.einsum("tpab,tpa->tpb", rotations[:, parents], points - points[:, parents])
        offsets = np.concatenate([offsets, offsets[:, flip_index] * MIRROR_BODY])
        # Angular noise shortens the median vector, so it is rescaled to the median length.
        medians = np.median(offsets, axis=0)
        lengths = np.median(np.linalg.norm(offsets, axis=2), axis=0)
        medians *= (lengths / np.maximum(np.linalg.norm(medians, axis=1), 1e-9))[:, None]
        return cls(skeleton, cls(skeleton, medians).chains @ medians)

    def rotate_offsets(self, rotations: np.ndarray) -> np.ndarray:
        """Return the bone vectors (T, P, 3) under ``rotations`` (T, J, 3, 3)."""
        return np.asarray((rotations[:, self.parents] @ self.offsets[..., None])[..., 0])

    def compute_keypoints(self, rotations: np.ndarray, root: np.ndarray) -> np.ndarray:
        """Return the keypoints (T, P, 3) for ``rotations`` (T, J, 3, 3) and ``root`` (T, 3)."""
        return np.asarray(root[:, None] + self.chains @ self.rotate_offsets(rotations))
