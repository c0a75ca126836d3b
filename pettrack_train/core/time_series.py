"""Segments, blocks and filters for arrays with frames on axis 0. Durations are in seconds."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import ndimage

BLOCK_FRAMES = 256  # frames that are held in memory at a time when streaming
MAX_GAP_SECONDS = 0.25  # a longer absence ends a segment
MIN_RELATIVE_INTERVAL = 0.1  # lower bound on a time step in a derivative, in frame intervals
_MIN_FRAME_INTERVAL = 1e-4  # seconds
# Consecutive frames span a pause in the recording if either bound is exceeded.
_MAX_RELATIVE_INTERVAL = 5  # median intervals
_MAX_INTERVAL = 10.0  # seconds


def compute_frame_interval(timestamps: np.ndarray) -> float:
    """Return the median interval of ``timestamps`` (T,) in seconds, or 1 if T < 2."""
    if len(timestamps) < 2:
        return 1.0
    return max(float(np.median(np.diff(timestamps))), _MIN_FRAME_INTERVAL)


def find_segments(frames: np.ndarray, timestamps: np.ndarray, shots: np.ndarray) -> list[slice]:
    """Split N observations of one animal into segments of continuous motion.

    A segment ends at a cut, or where the animal is unobserved for more than ``MAX_GAP_SECONDS``
    because it is missing from a frame or because the recording pauses.

    Args:
        frames: (N,) increasing frame indices.
        timestamps: (N,) seconds.
        shots: (N,) shot indices.

    Returns:
        Non-empty slices that partition ``range(N)``.
    """
    intervals = np.diff(timestamps)
    max_interval = min(_MAX_RELATIVE_INTERVAL * compute_frame_interval(timestamps), _MAX_INTERVAL)
    is_gap = (intervals > MAX_GAP_SECONDS) & ((np.diff(frames) > 1) | (intervals > max_interval))
    starts = np.flatnonzero(is_gap | (np.diff(shots) != 0)) + 1
    edges = [0, *starts.tolist(), len(frames)]
    return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]


def find_runs(mask: np.ndarray) -> list[slice]:
    """Return the maximal runs of true values in ``mask`` (T,)."""
    edges = np.flatnonzero(np.diff(np.r_[False, mask, False]))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def iter_blocks(count: int, size: int = BLOCK_FRAMES) -> Iterator[slice]:
    """Yield consecutive slices of at most ``size`` items that partition ``range(count)``."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def apply_gaussian_filter(
    values: np.ndarray, timestamps: np.ndarray, sigma_seconds: float
) -> np.ndarray:
    """Smooth ``values`` (T, ...) along axis 0 with a Gaussian kernel.

    ``sigma_seconds`` is converted to frames with the median interval of ``timestamps`` (T,),
    and capped at T.
    """
    sigma_frames = min(sigma_seconds / compute_frame_interval(timestamps), len(timestamps))
    return np.asarray(ndimage.gaussian_filter1d(values.astype(float), sigma_frames, axis=0))


def compute_velocity(points: np.ndarray, timestamps: np.ndarray) -> np.ndarray:
    """Differentiate ``points`` (T, ...) with respect to ``timestamps`` by central differences."""
    min_interval = MIN_RELATIVE_INTERVAL * compute_frame_interval(timestamps)
    intervals = np.maximum(np.gradient(timestamps), min_interval)
    return np.asarray((np.gradient(points, axis=0).T / intervals).T)


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale ``vectors`` (..., C) to unit length. Zero vectors stay zero."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))
