"""Stride frequency and limb phase from the fore-aft oscillation of the feet.

A Morlet wavelet ridge gives the initial frequency, and local harmonic regression refines it and
gives each limb's phase. Window sizes are in strides, so the result is independent of the frame
rate and of slow motion.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft, integrate, ndimage

from pettrack_train.core.interpolation import resample_pchip
from pettrack_train.core.time_series import compute_frame_interval

SAMPLES_PER_STRIDE = 24
_MIN_FRAMES_PER_STRIDE = 4
_CANDIDATE_FREQUENCIES = np.geomspace(0.1, 6.0, 72)  # Hz
_MAX_SEARCH_RATE = 30.0  # Hz; faster video is resampled for the wavelet transform
_MIN_STRIDE_COUNT = 0.8  # in the whole signal; this sets the lowest candidate frequency
_WAVELET_SIGMA = 0.6  # strides
_REGRESSION_SIGMA = 0.45 * SAMPLES_PER_STRIDE  # samples
# Ridge penalties on (cos 1, sin 1, cos 2, sin 2, mean). At both ends the window is shorter than a
# stride, and the second harmonic is underdetermined.
_RIDGE_PENALTIES = (1e-4, 1e-4, 0.03, 0.03, 0)
_ITERATION_COUNT = 3


@dataclass(frozen=True)
class LimbPhases:
    """The limb cycles at N instants, ``SAMPLES_PER_STRIDE`` per stride.

    Attributes:
        timestamps: (N,) seconds.
        phases: (N, 4) non-decreasing phases in strides. A foot is at maximum protraction at integer
            phases, and at mid-stance 0.25 later.
        amplitudes: (N, 4) fore-aft amplitudes in withers heights.
        lift: (N,) amplitude of the foot height in quadrature with the fore-aft motion. It is
            positive when the feet are higher moving forwards than moving backwards.
        explained_variance: (N,) R² of the harmonic fit to the fore-aft motion.
    """

    timestamps: np.ndarray
    phases: np.ndarray
    amplitudes: np.ndarray
    lift: np.ndarray
    explained_variance: np.ndarray


def _compute_local_mean(values: np.ndarray, sigma: float) -> np.ndarray:
    """Return the Gaussian-weighted mean of ``values`` (T, ...), renormalised at both ends.

    ``sigma`` is in samples. The FFT convolution is written out because importing ``scipy.signal``
    takes half a second.
    """
    count = len(values)
    radius = min(round(3.5 * sigma), count)
    fft_size = fft.next_fast_len(count + 2 * radius)
    kernel = fft.fft(np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2), fft_size)
    columns = np.column_stack([values.reshape(count, -1), np.ones(count)])
    sums = fft.ifft(fft.fft(columns, fft_size, axis=0) * kernel[:, None], axis=0)[radius:][:count]
    means = (sums[:, :-1] / sums[:, -1:].real).reshape(values.shape)
    return means if np.iscomplexobj(values) else means.real


def _integrate_wavelet_ridge(timestamps: np.ndarray, forward_offsets: np.ndarray) -> np.ndarray:
    """Return the cumulative stride count (T,) along the ridge of a Morlet wavelet transform."""
    frame_interval = compute_frame_interval(timestamps)
    step = max(frame_interval, 1 / _MAX_SEARCH_RATE)
    grid = np.arange(timestamps[0], timestamps[-1] + step / 2, step)
    signals = resample_pchip(forward_offsets, timestamps, grid)
    min_frequency = min(_MIN_STRIDE_COUNT / np.ptp(timestamps), _CANDIDATE_FREQUENCIES[-1])
    max_magnitude, ridge = np.zeros(len(grid)), np.full(len(grid), min_frequency)
    for frequency in _CANDIDATE_FREQUENCIES:
        if min_frequency <= frequency <= 1 / (_MIN_FRAMES_PER_STRIDE * frame_interval):
            sigma = _WAVELET_SIGMA / (frequency * step)
            carrier = np.exp(2j * np.pi * frequency * grid)[:, None]
            demodulated = (signals - _compute_local_mean(signals, sigma)) * carrier
            magnitude = np.abs(_compute_local_mean(demodulated, sigma)).sum(axis=1)
            ridge[magnitude > max_magnitude] = frequency
            max_magnitude = np.maximum(max_magnitude, magnitude)
    frequencies = np.interp(timestamps, grid, ridge)
    return integrate.cumulative_trapezoid(frequencies, timestamps, initial=0)


def _fit_harmonics(cycles: np.ndarray, signals: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fit a mean and two harmonics to ``signals`` (N, C) by locally weighted least squares.

    Returns:
        The complex amplitude of the first harmonic, the variance, and the residual variance, each
        of shape (N, C). ``cycles`` (N,) is the cumulative stride count of each sample.
    """
    harmonics = [wave(2 * np.pi * order * cycles) for order in (1, 2) for wave in (np.cos, np.sin)]
    basis = np.stack([*harmonics, np.ones_like(cycles)], axis=1)
    gram = _compute_local_mean(basis[:, :, None] * basis[:, None], _REGRESSION_SIGMA)
    projections = _compute_local_mean(basis[:, :, None] * signals[:, None], _REGRESSION_SIGMA)
    coefficients = np.linalg.solve(gram + np.diag(_RIDGE_PENALTIES), projections)
    mean_square = _compute_local_mean(signals**2, _REGRESSION_SIGMA)
    return (
        coefficients[:, 0] - 1j * coefficients[:, 1],
        mean_square - projections[:, -1] ** 2,
        mean_square - (coefficients * projections).sum(axis=1),
    )


def estimate_limb_phases(
    timestamps: np.ndarray, forward_offsets: np.ndarray, heights: np.ndarray
) -> LimbPhases:
    """Estimate limb phases from the feet's ``forward_offsets`` and ``heights``, both (T, 4)."""
    sample_times = timestamps
    elapsed_cycles = _integrate_wavelet_ridge(timestamps, forward_offsets)
    for _ in range(_ITERATION_COUNT):
        count = max(round(SAMPLES_PER_STRIDE * np.ptp(elapsed_cycles)), SAMPLES_PER_STRIDE)
        cycles = np.linspace(elapsed_cycles[0], elapsed_cycles[-1], count + 1)
        sample_times = np.interp(cycles, elapsed_cycles, sample_times)
        signals = resample_pchip(np.hstack([forward_offsets, heights]), timestamps, sample_times)
        phasors, variance, residual = _fit_harmonics(cycles, signals)
        forward, vertical = np.hsplit(phasors, 2)
        # A phase drift that is common to all four limbs is an error in the stride frequency.
        drift = np.angle((forward[1:] * forward[:-1].conj()).sum(axis=1)) / (2 * np.pi)
        drift = ndimage.gaussian_filter1d(drift, _REGRESSION_SIGMA / 2)
        steps = np.diff(cycles)
        elapsed_cycles = np.r_[0, np.cumsum(steps + drift.clip(-steps / 2, steps / 2))]
    phases = cycles[:, None] + np.unwrap(np.angle(forward), axis=0) / (2 * np.pi)
    return LimbPhases(
        timestamps=sample_times,
        phases=np.maximum.accumulate(phases),
        amplitudes=np.abs(forward),
        lift=(vertical * np.exp(-1j * np.angle(forward))).imag.mean(axis=1),
        explained_variance=1 - residual[:, :4].sum(axis=1) / (variance[:, :4].sum(axis=1) + 1e-9),
    )


def iterate_mid_stances(
    timestamps: np.ndarray, phases: np.ndarray
) -> Iterator[tuple[int, float, float]]:
    """Yield (cycle index, time, stride period) for each mid-stance in one limb's ``phases``."""
    phases = np.ascontiguousarray(phases)  # np.interp copies a strided array on every call
    for cycle in range(int(np.ceil(phases[0] - 0.25)), int(np.floor(phases[-1] - 0.25)) + 1):
        query = (cycle + np.array([-0.25, 0.25, 0.75])).clip(phases[0], phases[-1])
        start, mid_stance, end = np.interp(query, phases, timestamps)
        yield cycle, float(mid_stance), float((end - start) / max(np.ptp(query), 1e-9))
