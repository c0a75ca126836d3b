"""Resampling of time series along axis 0. Values are constant beyond both ends."""

import numpy as np
from scipy import interpolate


def interpolate_linear(
    values: np.ndarray, timestamps: np.ndarray, query_times: np.ndarray
) -> np.ndarray:
    """Resample ``values`` (T, ...) from ``timestamps`` (T,) to ``query_times`` (N,) linearly."""
    before = (timestamps.searchsorted(query_times, "right") - 1).clip(0)
    after = np.minimum(before + 1, len(timestamps) - 1)
    intervals = np.maximum(timestamps[after] - timestamps[before], 1e-12)
    fractions = ((query_times - timestamps[before]) / intervals).clip(0, 1)
    return values[before] + (fractions * (values[after] - values[before]).T).T


def resample_pchip(
    values: np.ndarray, timestamps: np.ndarray, query_times: np.ndarray
) -> np.ndarray:
    """Resample like :func:`interpolate_linear`, with a monotone cubic spline (PCHIP)."""
    return interpolate.PchipInterpolator(timestamps, values)(query_times.clip(*timestamps[[0, -1]]))
