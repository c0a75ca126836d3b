"""Fit the keypoint regressor by ridge regression on each keypoint's nearest vertices."""

import numpy as np
from scipy.optimize import nnls

from pettrack_synth.animal.skeleton import FLIP_INDEX, JOINT_COUNT, KEYPOINT_NAMES


def _fit_keypoint(
    shapes: np.ndarray, targets: np.ndarray, vertex_count: int, is_convex: bool
) -> np.ndarray:
    """Return weights (V,) that map ``shapes`` (S, V, 3) to ``targets`` (S, 3).

    Only the nearest ``vertex_count`` are non-zero; with ``is_convex`` none is negative. They sum
    to 1, so that the result is equivariant to translation and scale without a constant term.
    """
    offsets = shapes - targets[:, None]
    indices = np.argsort(np.linalg.norm(offsets, axis=2).mean(0), kind="stable")[:vertex_count]
    design = offsets[:, indices].transpose(0, 2, 1).reshape(-1, vertex_count)
    gram = design.T @ design
    gram += (0.01 * np.trace(gram) / vertex_count + 1e-12) * np.eye(vertex_count)
    lower = np.linalg.cholesky(gram)
    target = np.linalg.solve(lower, np.ones(vertex_count))
    solution = (
        nnls(lower.T, target, maxiter=5000)[0] if is_convex else np.linalg.solve(lower.T, target)
    )
    weights = np.zeros(shapes.shape[1])
    weights[indices] = solution / solution.sum()
    return weights


def fit_regressor(
    shapes: np.ndarray, keypoints: np.ndarray, mirror_indices: np.ndarray
) -> np.ndarray:
    """Return a symmetric regressor (P, V) from ``shapes`` (S, V, 3) to ``keypoints`` (S, P, 3)."""
    regressor = np.zeros((len(KEYPOINT_NAMES), shapes.shape[1]), np.float32)
    for index, name in enumerate(KEYPOINT_NAMES):
        # Landmarks are regressed from the posed mesh, where a negative weight would move them
        # out of a bent limb.
        is_landmark = index >= JOINT_COUNT
        vertex_count = 12 if name.endswith(("tip", "nose", "chin")) else 48 if is_landmark else 96
        weights = _fit_keypoint(shapes, keypoints[:, index], vertex_count, is_convex=is_landmark)
        regressor[index] += weights / 2
        regressor[FLIP_INDEX[index]] += weights[mirror_indices] / 2
    return regressor
