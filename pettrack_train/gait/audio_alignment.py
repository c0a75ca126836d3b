"""Align audio onsets with the touch-downs of one animal.

The audio offset is the maximum a posteriori lag between the two event series. A likelihood-ratio
test against a Poisson process then decides whether the onsets are this animal's hoof beats.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from pettrack_train.core.pose_sequence import AudioTiming

# Values of ``AudioAlignment.ignored``. They are written to track.h5 and gait.json.
AUDIO_DISABLED = "listening was turned off"
NO_AUDIO = "the video has none"
VIDEO_ONLY_MODEL = "this model does not listen"
TOO_FEW_ONSETS = "it has too few beats"
TOO_FEW_TOUCH_DOWNS = "too few footfalls are seen to tell whose its beats are"
UNCORRELATED_ONSETS = "its beats do not fall with these hooves"

_SPEED_OF_SOUND = 343.0  # metres per second
# Seconds. Cameras add tens of milliseconds of either sign to the propagation delay.
_CANDIDATE_OFFSETS = np.arange(-0.1, 0.2501, 0.001)
_OFFSET_PRIOR_SCALE = 0.04  # seconds; a Laplace prior centred on the propagation delay
_TOUCH_DOWN_STD = 0.013  # seconds; the error of a touch-down that is timed from video
_ONSET_PROBABILITY = 0.85  # that a touch-down produces a detected onset
_MERGE_INTERVAL = 0.035  # seconds; closer touch-downs produce one onset
_MAX_MATCH_ERROR = 0.04  # seconds between a touch-down and its onset
_MAX_CORRECTION = 0.25  # strides between two estimates of the same touch-down
_MIN_EVENT_COUNT = 5
# Minimum log-likelihood ratio, in total and per touch-down.
_MIN_LOG_ODDS = 6.5
_MIN_LOG_ODDS_PER_EVENT = 0.35


@dataclass(frozen=True)
class AudioAlignment:
    """The result of aligning a video's audio with one animal. Times are on the video's clock.

    Attributes:
        offset: seconds by which the audio lags the video, or None if it was not measured.
        ignored: why the audio is not used, or None if it is used.
        onsets: all onset times, corrected for ``offset``.
        touch_downs: for each limb, the onset-corrected times of the matched touch-downs.
    """

    offset: float | None = None
    ignored: str | None = None
    onsets: np.ndarray | None = field(default=None, repr=False, compare=False)
    touch_downs: Sequence[np.ndarray] = field(default=(), repr=False, compare=False)

    @classmethod
    def from_timing(cls, timing: AudioTiming, timestamps: np.ndarray) -> Self:
        """Convert the fractional frame indices of ``timing`` to seconds."""
        indices = np.arange(len(timestamps))
        times = [np.interp(frames, indices, timestamps) for frames in timing.touch_down_frames]
        return cls(timing.offset, timing.ignored_reason, touch_downs=times)

    def to_timing(self, timestamps: np.ndarray) -> AudioTiming:
        """Convert the touch-downs to fractional frame indices, which hold at any capture rate."""
        indices = np.arange(len(timestamps))
        limbs = (np.interp(t, timestamps, indices, np.nan, np.nan) for t in self.touch_downs)
        return AudioTiming(self.offset, self.ignored, tuple(f[np.isfinite(f)] for f in limbs))

    def correct_touch_down(self, limb: int, time: float, period: float) -> float:
        """Return the matched touch-down of ``limb`` nearest ``time``, or else ``time`` itself."""
        if not self.touch_downs:
            return time
        lag = float(_compute_nearest_lags(np.array(time), self.touch_downs[limb]))
        return time + lag if abs(lag) < _MAX_CORRECTION * period else time

    def __str__(self) -> str:
        if self.offset is None:
            return f"Sound was not used: {self.ignored}." if self.ignored else "Sound was used."
        relation = "behind" if self.offset >= 0 else "ahead of"
        return f"Sound was used; it is {1000 * abs(self.offset):.0f} ms {relation} the video."


def _compute_nearest_lags(times: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Return the signed interval from each of ``times`` to the nearest of the sorted ``events``."""
    padded = np.r_[-np.inf, events, np.inf]
    next_indices = padded.searchsorted(times)
    before, after = padded[next_indices - 1] - times, padded[next_indices] - times
    return np.where(after < -before, after, before)


def _compute_event_rate(events: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the number of ``events`` per second in a 2 s window around each of ``times``."""
    starts = (times - 1).clip(times[0], max(times[-1] - 2, times[0]))
    stops = np.minimum(starts + 2, times[-1] + _MERGE_INTERVAL)
    return (events.searchsorted(stops) - events.searchsorted(starts)) / (stops - starts)


def _compute_log_odds(events: np.ndarray, onsets: np.ndarray, rate: np.ndarray) -> float:
    """Return the log-likelihood ratio of ``onsets`` against a Poisson process of ``rate`` Hz."""
    z_scores = _compute_nearest_lags(events, onsets) / _TOUCH_DOWN_STD
    likelihood = np.exp(-0.5 * z_scores**2) / (np.sqrt(2 * np.pi) * _TOUCH_DOWN_STD)
    return float(np.log(1 - _ONSET_PROBABILITY + _ONSET_PROBABILITY * likelihood / rate).sum())


def align_audio(
    touch_downs: Sequence[np.ndarray], onsets: np.ndarray | None, distance: float
) -> AudioAlignment:
    """Match audio onsets to touch-downs that were timed from video.

    Args:
        touch_downs: times in seconds, one array for each limb.
        onsets: sorted onset times in seconds, or None if the video has no audio.
        distance: from the camera to the animal, in metres.
    """
    if onsets is None or len(onsets) < _MIN_EVENT_COUNT:
        return AudioAlignment(ignored=NO_AUDIO if onsets is None else TOO_FEW_ONSETS)
    events = np.sort(np.concatenate(touch_downs))
    events = events[np.diff(events, prepend=-np.inf) > _MERGE_INTERVAL]
    if len(events) < _MIN_EVENT_COUNT:
        return AudioAlignment(ignored=TOO_FEW_TOUCH_DOWNS)
    # The lower bound keeps a few sparse onsets from reaching high odds by coincidence.
    rate = np.maximum(_compute_event_rate(onsets, events), _compute_event_rate(events, events))
    log_odds = np.array([_compute_log_odds(events + o, onsets, rate) for o in _CANDIDATE_OFFSETS])
    log_odds -= np.abs(_CANDIDATE_OFFSETS - distance / _SPEED_OF_SOUND) / _OFFSET_PRIOR_SCALE
    if log_odds.max() < max(_MIN_LOG_ODDS, _MIN_LOG_ODDS_PER_EVENT * len(events)):
        return AudioAlignment(ignored=UNCORRELATED_ONSETS)
    offset = float(_CANDIDATE_OFFSETS[log_odds.argmax()])
    lags = _compute_nearest_lags(events + offset, onsets)
    # When two consecutive events have the same nearest onset, only the closer one is matched.
    has_same_onset = np.abs(np.diff(events + lags)) < _MERGE_INTERVAL / 2
    is_first_closer = np.diff(np.abs(lags)) > 0
    is_matched = np.abs(lags) < _MAX_MATCH_ERROR
    is_matched[1:] &= ~(has_same_onset & is_first_closer)
    is_matched[:-1] &= ~(has_same_onset & ~is_first_closer)
    mean_lag = float(lags[is_matched].mean())
    corrections = np.where(is_matched, lags - mean_lag, np.nan)
    # Touch-downs that were merged into one event get the same correction.
    corrected = [t + corrections[events.searchsorted(t, "right") - 1] for t in touch_downs]
    return AudioAlignment(
        offset + mean_lag,
        onsets=onsets - offset - mean_lag,
        touch_downs=[times[np.isfinite(times)] for times in corrected],
    )
