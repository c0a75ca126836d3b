"""Partition a segment into spans of one gait, using only the motion of the feet."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import ndimage

from pettrack_train.core.interpolation import resample_pchip
from pettrack_train.core.time_series import apply_gaussian_filter, compute_frame_interval, find_runs
from pettrack_train.gait import reasons
from pettrack_train.gait.limb_phase import (
    SAMPLES_PER_STRIDE,
    LimbPhases,
    estimate_limb_phases,
)
from pettrack_train.gait.patterns import PATTERNS, match_patterns, smooth_patterns

_MAX_FRAME_INTERVAL = 0.13  # seconds; at lower frame rates a fast gait aliases to a slow one
_MIN_SPAN_DURATION = 0.4  # seconds
_MIN_STRIDE_COUNT = 1.25
_MIN_FOOT_AMPLITUDE = 0.07  # withers heights
# Minimum R² of the harmonic fit at each sample, and on average over a canter or gallop, which are
# the patterns that random lags match most often.
_MIN_EXPLAINED_VARIANCE = 0.6
_MIN_CANTER_EXPLAINED_VARIANCE = 0.85
# Minimum mean confidence of every foot, and of the more visible foot of each pair.
_MIN_FOOT_CONFIDENCE = 0.25
_MIN_PAIR_CONFIDENCE = 0.4
# An animal is stationary while three feet have a low standard deviation in a Gaussian window.
_MAX_STATIONARY_STD = 0.04  # withers heights
_STATIONARY_SIGMA = 0.4  # seconds
# The states of a frame that has no gait, in ascending priority. None is standing.
_STATES = (None, reasons.TOO_FEW_STRIDES, reasons.NOT_STANDING, reasons.LEGS_OCCLUDED)


@dataclass(frozen=True)
class FootTrajectories:
    """The four feet relative to the trunk over T frames.

    Attributes:
        timestamps: (T,) seconds.
        forward_offsets: (T, 4) along the heading, in withers heights.
        heights: (T, 4) in withers heights.
        confidence: (T, 4) in [0, 1].
        is_upright: (T,) False while the animal sits or lies.
    """

    timestamps: np.ndarray
    forward_offsets: np.ndarray
    heights: np.ndarray
    confidence: np.ndarray
    is_upright: np.ndarray

    def __getitem__(self, frames: slice) -> Self:
        return type(self)(**{name: values[frames] for name, values in vars(self).items()})


@dataclass(frozen=True)
class Span:
    """Consecutive ``frames`` of one gait. A cyclic gait has limb ``phases`` (frames, 4)."""

    frames: slice
    gait: str
    lead: str | None = None
    reason: reasons.Reason | None = None
    phases: np.ndarray | None = None


def _split_constant_runs(labels: np.ndarray) -> list[slice]:
    """Partition ``labels`` (N,) into maximal runs of equal values."""
    edges = [0, *(np.flatnonzero(np.diff(labels)) + 1).tolist(), len(labels)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _are_pairs_visible(confidence: np.ndarray) -> np.ndarray:
    """Return where a front foot and a hind foot are both visible, for ``confidence`` (N, 4)."""
    return confidence.reshape(-1, 2, 2).max(axis=2).min(axis=1) > _MIN_PAIR_CONFIDENCE


def _detect_periodic_samples(feet: FootTrajectories, limb_phases: LimbPhases) -> np.ndarray:
    """Return a mask of the ``limb_phases`` samples at which all feet are visible and periodic."""
    confidence = resample_pchip(feet.confidence, feet.timestamps, limb_phases.timestamps)
    confidence = ndimage.uniform_filter1d(confidence, SAMPLES_PER_STRIDE, axis=0)
    is_periodic = (
        _are_pairs_visible(confidence)
        & (confidence.min(axis=1) > _MIN_FOOT_CONFIDENCE)
        & (limb_phases.amplitudes.min(axis=1) > _MIN_FOOT_AMPLITUDE)
        & (limb_phases.explained_variance > _MIN_EXPLAINED_VARIANCE)
    )
    return ndimage.median_filter(is_periodic.view(np.uint8), SAMPLES_PER_STRIDE + 1).astype(bool)


def _classify_periodic_spans(feet: FootTrajectories, is_hoofed: bool) -> Iterator[Span]:
    """Yield the spans in which the feet move periodically."""
    limb_phases = estimate_limb_phases(feet.timestamps, feet.forward_offsets, feet.heights)
    phases, sample_times = limb_phases.phases, limb_phases.timestamps
    patterns = np.full(len(phases), -1)
    for run in find_runs(_detect_periodic_samples(feet, limb_phases)):
        if np.ptp(phases[run].mean(axis=1)) >= _MIN_STRIDE_COUNT:
            patterns[run] = smooth_patterns(match_patterns(phases[run], is_hoofed))
    frame_indices = np.r_[feet.timestamps.searchsorted(sample_times[:-1]), [len(feet.heights)] * 2]
    for run in _split_constant_runs(patterns):
        frames = slice(int(frame_indices[run.start]), int(frame_indices[run.stop]))
        gait, lead = PATTERNS[patterns[run.start]]
        is_irregular = (
            gait in ("canter", "gallop")
            and limb_phases.explained_variance[run].mean() < _MIN_CANTER_EXPLAINED_VARIANCE
        )
        if patterns[run.start] < 0 or frames.stop - frames.start < 2 or is_irregular:
            continue
        if gait == "unclear":
            yield Span(frames, "unclear", reason=reasons.UNKNOWN_PATTERN)
        elif limb_phases.lift[run].mean() < 0:
            yield Span(frames, "unclear", reason=reasons.NOT_FORWARDS)
        else:
            frame_phases = resample_pchip(phases, sample_times, feet.timestamps[frames])
            yield Span(frames, gait, lead, phases=frame_phases)


def _classify_frame_states(feet: FootTrajectories) -> np.ndarray:
    """Return each frame's index into ``_STATES``, for the frames that have no gait."""
    mean, mean_square, upright_fraction, confidence = (
        apply_gaussian_filter(values, feet.timestamps, _STATIONARY_SIGMA)
        for values in (
            feet.forward_offsets,
            feet.forward_offsets**2,
            feet.is_upright,
            feet.confidence,
        )
    )
    is_stationary = np.sort(mean_square - mean**2, axis=1)[:, 2] < _MAX_STATIONARY_STD**2
    conditions = {
        reasons.NOT_STANDING: is_stationary & (upright_fraction < 0.5),
        reasons.LEGS_OCCLUDED: ~_are_pairs_visible(confidence),
        reasons.TOO_FEW_STRIDES: ~is_stationary,
    }
    return np.select(list(conditions.values()), list(map(_STATES.index, conditions)), 0)


def _classify_aperiodic_spans(states: np.ndarray, frames: slice, interval: float) -> Iterator[Span]:
    """Yield spans that cover ``frames``. Short runs of ``states`` are merged into a neighbour."""
    merged = states[frames].copy()
    runs = _split_constant_runs(merged)
    long_runs = [run for run in runs if (run.stop - run.start) * interval >= _MIN_SPAN_DURATION]
    merged[:] = merged[long_runs[0].start] if long_runs else max(merged.max(), 1)
    for run in long_runs:
        merged[run.start :] = states[frames][run.start]
    for run in _split_constant_runs(merged):
        reason = _STATES[merged[run.start]]
        if reason is reasons.TOO_FEW_STRIDES and interval > _MAX_FRAME_INTERVAL:
            reason = reasons.LOW_FRAME_RATE
        span_frames = slice(frames.start + run.start, frames.start + run.stop)
        yield Span(span_frames, "unclear" if reason else "stand", reason=reason)


def classify_spans(feet: FootTrajectories, is_hoofed: bool) -> list[Span]:
    """Return spans in time order that cover all frames of ``feet``, which must have no gap."""
    frame_count = len(feet.timestamps)
    if frame_count < 4 or np.ptp(feet.timestamps) < _MIN_SPAN_DURATION:
        return [Span(slice(0, frame_count), "unclear", reason=reasons.TOO_FEW_STRIDES)]
    interval = compute_frame_interval(feet.timestamps)
    spans = [] if interval > _MAX_FRAME_INTERVAL else [*_classify_periodic_spans(feet, is_hoofed)]
    is_aperiodic = np.ones(frame_count, bool)
    for span in spans:
        is_aperiodic[span.frames] = False
    states = _classify_frame_states(feet)
    for frames in find_runs(is_aperiodic):
        spans += _classify_aperiodic_spans(states, frames, interval)
    return sorted(spans, key=lambda span: span.frames.start)
