"""Zero-phase smoothing with the Whittaker smoother (Eilers 2003, "A perfect smoother")."""

from itertools import combinations_with_replacement

import numpy as np
from scipy import interpolate, linalg, ndimage

from pettrack_train.core.time_series import MIN_RELATIVE_INTERVAL, compute_frame_interval

_ORDER = 3  # of the penalised differences
MIN_SMOOTHED_FRAMES = _ORDER + 1  # shorter series are returned unchanged
_MAX_CUTOFF = 0.33  # cycles per frame
_MAX_STIFFNESS = 1e10  # the normal equations are too ill-conditioned above this
_CANDIDATE_CUTOFFS = (1.0, 2.0, 4.0, 7.5)  # Hz
_VALIDATION_SIGMA_SECONDS = 0.35  # the cross-validation error is averaged over this
_SELECTION_EXPONENT = 6  # a cutoff's weight is its inverse error to this power


def apply_whittaker_smoother(
    values: np.ndarray, weights: np.ndarray, timestamps: np.ndarray, cutoff: float
) -> np.ndarray:
    """Low-pass filter by weighted least squares with a penalty on third differences.

    Args:
        values: (T, N, C) N series of C channels.
        weights: (T, N) positive weights. Only their ratios within a series matter.
        timestamps: (T,) seconds, which may be unevenly spaced.
        cutoff: the frequency in Hz at which the gain is 0.5.
    """
    if len(timestamps) < MIN_SMOOTHED_FRAMES:
        return values
    stiffness = _compute_stiffness(cutoff, timestamps)
    if stiffness > _MAX_STIFFNESS:
        return _smooth_at_half_rate(values, weights, timestamps, cutoff)
    weights = (weights / weights.mean(axis=0)).T
    bands = np.tile(stiffness * _build_penalty_bands(timestamps), len(weights))
    bands[0] += weights.ravel()
    series = values.swapaxes(0, 1)
    mean = series.mean(axis=1, keepdims=True)
    targets = ((series - mean) * weights[..., None]).reshape(weights.size, -1)
    solution = linalg.solveh_banded(bands, targets, lower=True, check_finite=False)
    return np.asarray((solution.reshape(series.shape) + mean).swapaxes(0, 1))


def downweight_outliers(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Reduce ``weights`` (T, N) where ``values`` (T, N, C) deviate from their 5-frame median.

    A weight is halved at three times the series' noise level, and is at least 0.001.
    """
    medians = ndimage.median_filter(values, (5, 1, 1), mode="nearest")
    deviations = np.linalg.norm(values - medians, axis=2)
    speeds = np.linalg.norm(np.gradient(values, axis=0), axis=2)
    # Identical frames give identical estimates, which would bias the noise level towards zero.
    is_changing = (speeds > 0).any(axis=1)
    rows = is_changing if is_changing.any() else slice(None)
    noise = np.percentile(deviations[rows], 80, axis=0) + 0.5 * np.median(speeds[rows], axis=0)
    return np.asarray(weights / (1 + (deviations / (3 * noise + 1e-9)) ** 4) + 1e-3)


def smooth_adaptively(
    values: np.ndarray, weights: np.ndarray, timestamps: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Blend Whittaker smoothers of several cutoffs by local generalised cross-validation.

    Args:
        values: (T, N, C) N series of C channels.
        weights: (T, N) positive weights. Outliers are downweighted further.
        timestamps: (T,) seconds.
        groups: (N,) labels. Series with equal labels share their cutoff in each frame.
    """
    if len(timestamps) < MIN_SMOOTHED_FRAMES:
        return values
    weights = downweight_outliers(values, weights)
    is_same_group = np.equal.outer(groups, groups)
    penalty_spectrum = (2 * np.sin(np.linspace(0, np.pi / 2, 200))) ** (2 * _ORDER)
    sigma = _VALIDATION_SIGMA_SECONDS / compute_frame_interval(timestamps)
    candidates, errors = [], []
    for cutoff in _CANDIDATE_CUTOFFS:
        candidates.append(apply_whittaker_smoother(values, weights, timestamps, cutoff))
        leverage = np.mean(1 / (1 + _compute_stiffness(cutoff, timestamps) * penalty_spectrum))
        squared = (weights * np.square(candidates[-1] - values).sum(axis=2)) @ is_same_group
        errors.append(ndimage.gaussian_filter1d(squared, sigma, 0) / (1 - leverage) ** 2 + 1e-18)
    blend = (np.min(errors, axis=0) / np.array(errors)) ** _SELECTION_EXPONENT
    return np.asarray(np.einsum("ktn,ktnc->tnc", blend / blend.sum(axis=0), candidates))


def _compute_stiffness(cutoff: float, timestamps: np.ndarray) -> float:
    """Return the penalty weight (lambda) that gives a gain of 0.5 at ``cutoff`` Hz."""
    cycles_per_frame = min(cutoff * compute_frame_interval(timestamps), _MAX_CUTOFF)
    return float((2 * np.sin(np.pi * cycles_per_frame)) ** (-2 * _ORDER))


def _build_penalty_bands(timestamps: np.ndarray) -> np.ndarray:
    """Return D'D in lower banded form, where D takes third divided differences."""
    positions = timestamps / compute_frame_interval(timestamps)
    # Row r holds the coefficients of the frames r, r + 1, ...
    differences = np.ones((len(timestamps), 1))
    for order in range(1, _ORDER + 1):
        spans = np.maximum((positions[order:] - positions[:-order]) / order, MIN_RELATIVE_INTERVAL)
        later = np.pad(differences[1:], ((0, 0), (1, 0)))
        earlier = np.pad(differences[:-1], ((0, 0), (0, 1)))
        differences = (later - earlier) / spans[:, None]
    bands = np.zeros((_ORDER + 1, len(timestamps)))
    for first, second in combinations_with_replacement(range(_ORDER + 1), 2):
        products = differences[:, first] * differences[:, second]
        bands[second - first, first : first + len(products)] += products
    return bands


def _smooth_at_half_rate(
    values: np.ndarray, weights: np.ndarray, timestamps: np.ndarray, cutoff: float
) -> np.ndarray:
    """Average pairs of frames, smooth them and interpolate. This divides the stiffness by 64."""
    starts = np.arange(0, len(timestamps), 2)
    pair_weights = np.add.reduceat(weights, starts) + 1e-12
    pair_values = np.add.reduceat(values * weights[..., None], starts) / pair_weights[..., None]
    pair_times = np.add.reduceat(timestamps, starts) / np.diff(starts, append=len(timestamps))
    smoothed = apply_whittaker_smoother(pair_values, pair_weights, pair_times, cutoff)
    return np.asarray(interpolate.CubicSpline(pair_times, smoothed)(timestamps))
