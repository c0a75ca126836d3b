"""Jump detection, from foot clearance, trunk rise and trunk pitch."""

from collections.abc import Iterator

import numpy as np

from pettrack_train.core.time_series import find_runs
from pettrack_train.gait.classification import Span
from pettrack_train.gait.segments import GaitSegment

_MAX_CONTACT_HEIGHT = 0.1  # withers heights; a lower foot is on the ground
_MIN_CLEARANCE = 0.15  # withers heights, of all four feet in flight
_MIN_TRUNK_RISE = 0.15  # withers heights, above the 20th percentile around the flight
_FLIGHT_DURATION_RANGE = (0.1, 1.5)  # seconds
_CONTEXT_DURATION = 1.0  # seconds before and after the flight
# Degrees from nose up to nose down. Camera shake raises an animal without changing its pitch.
_MIN_PITCH_CHANGE = 30.0
_MIN_CONFIDENCE = 0.4
_MIN_LEAD_LAG = 0.012  # seconds between the landings of the front feet


def _find_landing_lead(timestamps: np.ndarray, front_heights: np.ndarray) -> str | None:
    """Return the side that lands last, given ``front_heights`` (T, 2) from take-off onwards."""
    is_low = front_heights < _MIN_CLEARANCE
    if not is_low.any(axis=0).all():
        return None
    left, right = (
        np.interp(-_MIN_CLEARANCE, -heights[row - 1 : row + 1], timestamps[row - 1 : row + 1])
        for heights, row in zip(front_heights.T, is_low.argmax(axis=0), strict=True)
    )
    return None if abs(right - left) < _MIN_LEAD_LAG else "right" if right > left else "left"


def detect_jumps(segment: GaitSegment) -> Iterator[Span]:
    """Yield each jump in ``segment``, from front-foot lift-off to hind-foot touch-down."""
    timestamps = segment.timestamps
    heights = segment.paws[..., 2] / segment.withers_height
    front, hind = heights.reshape(-1, 2, 2).min(axis=2).T
    previous_stop = 0
    for flight in find_runs(segment.is_grounded & (np.minimum(front, hind) > _MIN_CLEARANCE)):
        start_time, end_time = timestamps[flight][[0, -1]]
        is_plausible = (
            _FLIGHT_DURATION_RANGE[0] <= end_time - start_time <= _FLIGHT_DURATION_RANGE[1]
        )
        if not is_plausible or flight.start < previous_stop:
            continue
        context = [start_time - _CONTEXT_DURATION, end_time + _CONTEXT_DURATION]
        start, stop = timestamps.searchsorted(context).tolist()
        take_offs = start + np.flatnonzero(front[start : flight.start] < _MAX_CONTACT_HEIGHT)
        landings = flight.stop + np.flatnonzero(hind[flight.stop : stop] < _MAX_CONTACT_HEIGHT)
        frames = slice(
            int(take_offs.max(initial=max(start, previous_stop))), int(landings.min(initial=stop))
        )
        rise = segment.trunk[flight, 2].max() - np.percentile(segment.trunk[start:stop, 2], 20)
        pitch = segment.pitch[frames]
        if (
            rise > _MIN_TRUNK_RISE * segment.withers_height
            and (np.maximum.accumulate(pitch) - pitch).max() > _MIN_PITCH_CHANGE
            and segment.feet.confidence[frames].mean() > _MIN_CONFIDENCE
        ):
            previous_stop = frames.stop
            descent = slice(flight.start, stop)
            yield Span(
                frames, "jump", _find_landing_lead(timestamps[descent], heights[descent, :2])
            )
