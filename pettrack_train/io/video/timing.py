"""Expected frame times and the frame rate of a video, from the timestamps of its packets."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from pettrack_train.errors import PetTrackError
from pettrack_train.io.video.packet_index import DEFAULT_FRAME_RATE, PacketIndex

MIN_FPS, MAX_FPS = 0.01, 10_000
# The next three are multiples of the median frame interval.
_MIN_PAUSE_INTERVALS = 1.75  # A longer interval is a pause, and is excluded from the rate.
_MIN_FRAME_INTERVALS = 0.1  # A closer packet is a hidden frame, such as VP8's alternate reference.
_MIN_INTERLACED_FRAME_INTERVALS = 0.75  # Camcorders store each field in a separate packet.
# Data that is missing at one position in the file can belong to frames this far away.
_MAX_REORDER_FRAMES = 16
_MAX_MISSING_FRAMES = 3000
_HEADER_RATE_TOLERANCE = 0.02  # relative


def validate_fps(fps: float | None) -> None:
    """Raise ``PetTrackError`` if ``fps`` is outside [MIN_FPS, MAX_FPS]."""
    if fps is not None and not MIN_FPS <= fps <= MAX_FPS:
        raise PetTrackError(f"the frame rate must be from {MIN_FPS} to {MAX_FPS:,}, got {fps}")


def validate_time_range(start: float | None, end: float | None) -> None:
    """Raise ``PetTrackError`` unless ``0 <= start < end`` in finite seconds. ``None`` is open."""
    if start is not None and not 0 <= start < math.inf:
        raise PetTrackError(f"--start is in seconds, from 0, not {start:g}")
    if end is not None and not (start or 0) < end < math.inf:
        raise PetTrackError(f"--end is in seconds, after the start at {start or 0:g}, not {end:g}")


def to_frame_rate(fps: float | Fraction) -> Fraction:
    """Round ``fps`` to a fraction that can represent NTSC rates such as 30000/1001."""
    return Fraction(fps).limit_denominator(1001)


def compute_expected_ticks(index: PacketIndex, interlaced_interval: float | None) -> np.ndarray:
    """Return the increasing times, in ticks, at which the file should have a frame.

    Args:
        index: The packets of the file.
        interlaced_interval: The ticks between whole frames, if the stream is interlaced.
    """
    ticks = np.unique(index.ticks[index.is_displayed & np.isfinite(index.ticks)])
    if len(ticks) < 2:
        return ticks
    min_interval = _MIN_FRAME_INTERVALS * np.median(np.diff(ticks))
    if interlaced_interval:
        min_interval = _MIN_INTERLACED_FRAME_INTERVALS * interlaced_interval
    frame_ticks = [ticks[0]]
    for tick in ticks[1:].tolist():
        if tick - frame_ticks[-1] >= min_interval:
            frame_ticks.append(tick)
    return _insert_missing_ticks(np.array(frame_ticks), index)


def _insert_missing_ticks(ticks: np.ndarray, index: PacketIndex) -> np.ndarray:
    """Fill each pause near a demuxer error with evenly spaced times."""
    is_near_error = index.is_near_error & np.isfinite(index.ticks)
    if index.is_truncated:
        is_near_error[-1] = False
    if len(ticks) < 2 or not is_near_error.any():
        return ticks
    intervals = np.diff(ticks)
    median_interval = np.median(intervals)
    error_indices = ticks.searchsorted(index.ticks[is_near_error])
    filled = [ticks]
    for pause in np.flatnonzero(intervals > _MIN_PAUSE_INTERVALS * median_interval):
        count = round(intervals[pause] / median_interval)
        if (
            np.abs(error_indices - pause).min() <= _MAX_REORDER_FRAMES
            and count <= _MAX_MISSING_FRAMES
        ):
            filled.append(np.linspace(ticks[pause], ticks[pause + 1], count + 1).round())
    return np.unique(np.concatenate(filled))


def estimate_frame_rate(
    ticks: np.ndarray, time_base: Fraction, header_rates: Sequence[Fraction]
) -> Fraction:
    """Return the mean frames per second, excluding pauses.

    Args:
        ticks: The increasing frame times.
        time_base: Seconds per tick.
        header_rates: The rates in the header, with 0 for unknown. The first that agrees with
            ``ticks`` within their rounding error is returned in preference to the mean.
    """
    rates = [rate for rate in header_rates if rate]
    if len(ticks) < 2:
        return min(rates, default=DEFAULT_FRAME_RATE)
    intervals = np.diff(ticks)
    is_regular = intervals <= _MIN_PAUSE_INTERVALS * np.median(intervals)
    count, total_ticks = int(is_regular.sum()), int(intervals[is_regular].sum())
    tolerance = min(1 + len(intervals) - count, _HEADER_RATE_TOLERANCE * total_ticks)
    matching = (
        rate for rate in rates if abs(count / (rate * time_base) - total_ticks) <= tolerance
    )
    return next(matching, count / (total_ticks * time_base))
