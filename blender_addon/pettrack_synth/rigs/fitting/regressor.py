"""Express each keypoint as an affine combination of nearby vertices, so it follows any shape."""

import numpy as np

from ...animal.skeleton import JOINT_COUNT, JOINT_PARTS, KEYPOINT_NAMES, KEYPOINT_PARENTS
from ...geometry.rotations import normalize_vectors

# The directions to the 26 neighbours of a grid cell. Each contributes its nearest vertex.
_SECTOR_DIRECTIONS = normalize_vectors(
    np.array([cell for cell in np.ndindex(3, 3, 3) if cell != (1, 1, 1)]) - 1.0
)
_OTHER_PART_PENALTY = 0.2  # added to the distance of a vertex of another body part
_MAX_WEIGHT_NORM = 2  # L1; large weights of both signs amplify every deformation


def build_regressor(vertices: np.ndarray, keypoints: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a regressor (P, V) whose rows sum to 1, given the skinning ``weights`` (V, J)."""
    regressor = np.zeros((len(keypoints), len(vertices)), np.float32)
    joints = np.arange(JOINT_COUNT)
    for index, keypoint in enumerate(keypoints):
        joint = index if index < JOINT_COUNT else KEYPOINT_PARENTS[index]
        is_related = np.equal(JOINT_PARTS, JOINT_PARTS[joint]) | (joints == KEYPOINT_PARENTS[joint])
        if KEYPOINT_NAMES[index] == "chin" and weights[:, joint].any():  # exclude the upper lip
            is_related = joints == joint
        offsets = vertices - keypoint
        distances = np.linalg.norm(offsets, axis=1) + _OTHER_PART_PENALTY * (
            weights @ is_related < 0.3
        )
        order = np.argsort(distances, kind="stable")
        sectors = (offsets[order] @ _SECTOR_DIRECTIONS.T).argmax(1)
        surrounding = order[np.unique(sectors, return_index=True)[1]]
        for radius in np.multiply((3, 6, 12), distances[order[3]]):
            support = np.union1d(surrounding[distances[surrounding] < radius], order[:8])
            coefficients = _solve_affine_weights(offsets[support], distances[support])
            if np.abs(coefficients).sum() < _MAX_WEIGHT_NORM:
                break
        regressor[index, support] = coefficients
    return regressor


def _solve_affine_weights(offsets: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return moving least squares weights (N,) that sum to 1 and cancel ``offsets`` (N, 3)."""
    basis = np.vstack([np.ones(len(distances)), offsets.T / distances.mean()])
    weighted = basis / (distances / distances.mean() + 0.05) ** 2
    moments = weighted @ basis.T + np.diag([0, 1e-4, 1e-4, 1e-4])
    return np.linalg.solve(moments, (1, 0, 0, 0)) @ weighted
