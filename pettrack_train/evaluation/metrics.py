"""Keypoint errors, and bootstrap confidence intervals."""

from dataclasses import dataclass
from typing import Self

import numpy as np

RESAMPLE_COUNT = 1000

# The keys are value, low and high (a 95% confidence interval), and count (the sample size).
type Score = dict[str, float | int | None]


@dataclass(frozen=True)
class Bootstrap:
    """A cluster bootstrap. It resamples whole images, as errors within an image are correlated.

    The resamples depend only on the number of groups, so scores on the same data are paired.

    Attributes:
        group_indices: (N,) the group of each row, from 0.
        counts: (RESAMPLE_COUNT, groups) how often each resample contains each group.
    """

    group_indices: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_groups(cls, group_ids: np.ndarray) -> Self:
        """Draw the resamples for N rows that belong to the (N,) ``group_ids``."""
        groups, group_indices = np.unique(group_ids, return_inverse=True)
        rng = np.random.default_rng(0)
        counts = np.empty((RESAMPLE_COUNT, len(groups)), np.uint8)
        for row in counts:
            row[:] = np.bincount(rng.integers(len(groups), size=len(groups)), minlength=len(groups))
        return cls(group_indices, counts)

    def estimate_ratio(self, numerators: np.ndarray, denominators: np.ndarray) -> Score:
        """Estimate ``sum(numerators) / sum(denominators)`` from two (N,) arrays."""
        sums = np.column_stack(
            [
                np.bincount(self.group_indices, values, self.counts.shape[1])
                for values in (numerators, denominators)
            ]
        )
        numerator, denominator = sums.sum(axis=0)
        if not denominator:
            return create_score(None, np.empty(0), 0)
        # The product converts counts to float64, so it runs in blocks to limit memory.
        resampled = np.concatenate([block @ sums for block in np.array_split(self.counts, 10)])
        resampled = resampled[resampled[:, 1] > 0]
        return create_score(
            numerator / denominator, resampled[:, 0] / resampled[:, 1], round(denominator)
        )


def create_score(value: float | None, resampled: np.ndarray, count: int) -> Score:
    """Combine ``value`` with the 95% percentile interval of its ``resampled`` values."""
    resampled = resampled[np.isfinite(resampled)]
    if value is None or not resampled.size:
        return {"value": None, "low": None, "high": None, "count": count}
    low, high = np.percentile(resampled, (2.5, 97.5)).round(3).tolist()
    return {"value": round(float(value), 3), "low": low, "high": high, "count": count}


def is_within_radius(
    predicted: np.ndarray, ground_truth: np.ndarray, radius: np.ndarray
) -> np.ndarray:
    """Return (A, S) whether (A, S, 2) keypoints are within ``radius`` (A,). NaN is a miss."""
    return np.asarray(np.linalg.norm(predicted - ground_truth, axis=-1) <= radius[:, None])


def find_side_swaps(
    predicted: np.ndarray,
    ground_truth: np.ndarray,
    is_scored: np.ndarray,
    radius: np.ndarray,
    flip_index: tuple[int, ...],
) -> tuple[np.ndarray, np.ndarray]:
    """Find keypoints that miss their annotation and hit that of the opposite side.

    Args:
        predicted: (A, S, 2) pixels.
        ground_truth: (A, S, 2) pixels.
        is_scored: (A, S) whether each keypoint is annotated.
        radius: (A,) the maximum error of a hit, in pixels.
        flip_index: The left-right counterpart of each keypoint.

    Returns:
        Two (A, S) masks: the swapped keypoints, and those for which a swap is detectable because
        both sides are annotated and more than ``radius`` apart.
    """
    opposite = ground_truth[:, list(flip_index)]
    is_detectable = (
        is_scored
        & is_scored[:, list(flip_index)]
        & ~is_within_radius(ground_truth, opposite, radius)
    )
    is_swapped = ~is_within_radius(predicted, ground_truth, radius) & is_within_radius(
        predicted, opposite, radius
    )
    return is_swapped & is_detectable, is_detectable


def align_procrustes(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Align (N, 3) ``points`` to ``target`` by a similarity without reflection (Umeyama, 1991)."""
    centered = points - points.mean(axis=0)
    left, singular_values, right = np.linalg.svd(centered.T @ (target - target.mean(axis=0)))
    signs = np.array([1, 1, np.sign(np.linalg.det(left @ right))])
    scale = (singular_values @ signs) / max(float((centered**2).sum()), 1e-18)
    return np.asarray(scale * centered @ (left * signs) @ right + target.mean(axis=0))
