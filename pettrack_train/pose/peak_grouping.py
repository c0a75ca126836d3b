"""Select one of each heatmap's K peaks, so that the selected peaks form a consistent skeleton.

Positions are normalized to the crop. P is the keypoint count and E the bone count.
"""

from operator import add

import numpy as np

_SAMPLE_FRACTIONS = np.linspace(0.15, 0.85, 4)[:, None]  # where along a bone its field is sampled
_AFFINITY_WEIGHT = 1.5  # of a bone's score, relative to a peak's log-probability
_MIN_PAIR_DISTANCE = 0.04  # Left and right keypoints closer than this are indistinguishable.


def group_peaks(
    peaks: np.ndarray, probability: np.ndarray, affinity: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    """Find the best peak assignment by max-sum dynamic programming on the skeleton tree.

    Args:
        peaks: (P, K, 2) positions.
        probability: (P, K) probability of each peak.
        affinity: (E, 2, G, G) part affinity fields (Cao et al., 2017).
        edges: (E, 2) parent and child keypoints, in topological order.

    Returns:
        The (P,) index of the selected peak for each keypoint.
    """
    # Python lists are faster than NumPy for so few values.
    scores, best_child_peaks = np.log(probability + 1e-4).tolist(), {}
    bone_scores = _compute_bone_scores(peaks, affinity, edges).tolist()
    for (parent, child), pair_scores in zip(edges[::-1].tolist(), bone_scores[::-1], strict=True):
        totals = [list(map(add, row, scores[child], strict=True)) for row in pair_scores]
        best_child_peaks[child] = [row.index(max(row)) for row in totals]
        scores[parent] = list(map(add, scores[parent], map(max, totals), strict=True))
    selection = [row.index(max(row)) for row in scores]
    for parent, child in edges.tolist():
        selection[child] = best_child_peaks[child][selection[parent]]
    return np.array(selection)


def compute_left_right_scores(
    peaks: np.ndarray, probability: np.ndarray, points: np.ndarray, flip_index: np.ndarray
) -> np.ndarray:
    """Score how strongly each heatmap prefers its keypoint over the opposite side's.

    Args:
        peaks: (P, K, 2) positions.
        probability: (P, K) probability of each peak.
        points: (P, 2) selected peaks.
        flip_index: (P,) index of each keypoint's counterpart on the opposite side.

    Returns:
        (P,) scores from -1 (the peaks are at the counterpart) to 1 (they are at the keypoint).
    """
    distances = np.linalg.norm(peaks - points[:, None], axis=2)
    opposite_distances = np.linalg.norm(peaks - points[flip_index, None], axis=2)
    pair_distances = np.linalg.norm(points - points[flip_index], axis=1)
    preference = (probability * (opposite_distances - distances)).sum(axis=1)
    return np.asarray(preference / (pair_distances + _MIN_PAIR_DISTANCE))


def _compute_bone_scores(peaks: np.ndarray, affinity: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the (E, K, K) line integral of the affinity field between parent and child peaks."""
    starts = peaks[edges[:, 0], :, None]
    bones = peaks[edges[:, 1], None] - starts
    lengths = np.linalg.norm(bones, axis=-1, keepdims=True)
    grid_size = affinity.shape[-1]
    samples = starts[..., None, :] + _SAMPLE_FRACTIONS * bones[..., None, :]
    x, y = np.moveaxis((samples * grid_size).astype(int).clip(0, grid_size - 1), -1, 0)
    field = affinity[np.arange(len(edges))[:, None, None, None], :, y, x].mean(axis=3)
    return _AFFINITY_WEIGHT * (field * bones / np.maximum(lengths, 1e-6)).sum(axis=-1)
