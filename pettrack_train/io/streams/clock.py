"""Assign capture times to live frames, and detect when decoding cannot keep up."""

import time
from dataclasses import dataclass, replace
from typing import Any

from pettrack_train.io.video.concatenation import MAX_FORWARD_JUMP_SECONDS
from pettrack_train.io.video.container import to_fraction
from pettrack_train.io.video.display import DisplayTransform
from pettrack_train.io.video.packet_index import DEFAULT_FRAME_RATE

# Decoding is too slow if its lag exceeds the maximum and grows between two checks.
_MAX_LAG_SECONDS = 0.5
_LAG_CHECK_INTERVAL_SECONDS = 0.5
_MIN_FRAME_INTERVAL_SECONDS = 1e-4


@dataclass(frozen=True)
class ReceivedFrame:
    """A decoded frame of a live source.

    Attributes:
        number: The index among all frames of the source, including dropped ones.
        time: Seconds since the source's first frame.
        arrival_time: When the frame was received or became due, as ``time.perf_counter``.
        frame: The PyAV frame.
        display: The transform that converts ``frame`` to RGB.
    """

    number: int
    time: float
    arrival_time: float
    frame: Any
    display: DisplayTransform


class StreamClock:
    """Assigns strictly increasing times to the frames of a PyAV ``stream``.

    Args:
        stream: The video stream.
        is_paced: Whether it is a recording, whose frames are due at their timestamps.
        use_arrival_times: Whether to ignore its timestamps in favor of arrival times.

    Attributes:
        has_waited: Set by the reader if it waited for the sender since the previous frame.
        is_too_slow: Whether decoding is falling further behind, as opposed to catching up.
    """

    def __init__(self, stream: Any, is_paced: bool, use_arrival_times: bool) -> None:
        self._is_paced = is_paced
        self._use_arrival_times = use_arrival_times
        self._frame_interval = float(1 / (to_fraction(stream.guessed_rate) or DEFAULT_FRAME_RATE))
        # AVI timestamps are packet indices, which differ from the display order.
        self._has_timestamps = stream.container.format.name != "avi"
        self._time_base = float(to_fraction(stream.time_base))
        self._previous: ReceivedFrame | None = None
        self._previous_pts: int | None = None
        self._origin = 0.0
        self._last_check: tuple[float, float] | None = None  # its time, and the lag
        self.has_waited = self.is_too_slow = False

    def assign_time(self, received: ReceivedFrame) -> ReceivedFrame:
        """Return ``received`` with its ``time``; if paced, also with its due time as arrival."""
        now = time.perf_counter()
        previous = self._previous
        seconds = previous.time + self._measure_interval(previous, received) if previous else 0.0
        is_up_to_date = not self._is_paced and (self.has_waited or now - seconds < self._origin)
        if is_up_to_date or not previous:
            self._origin = now - seconds
        due_time = self._origin + seconds
        self.has_waited = False
        self._check_lag(now, now - due_time)
        arrival_time = due_time if self._is_paced else received.arrival_time
        self._previous = replace(received, time=seconds, arrival_time=arrival_time)
        self._previous_pts = received.frame.pts
        return self._previous

    def _check_lag(self, now: float, lag: float) -> None:
        if lag <= _MAX_LAG_SECONDS:
            self._last_check = None
        elif not self._last_check or now - self._last_check[0] > _LAG_CHECK_INTERVAL_SECONDS:
            self.is_too_slow = self._last_check is not None and lag > self._last_check[1]
            self._last_check = now, lag

    def _measure_interval(self, previous: ReceivedFrame, received: ReceivedFrame) -> float:
        if self._use_arrival_times:
            return max(received.arrival_time - previous.arrival_time, _MIN_FRAME_INTERVAL_SECONDS)
        if (
            self._has_timestamps
            and received.frame.pts is not None
            and self._previous_pts is not None
        ):
            interval = float(received.frame.pts - self._previous_pts) * self._time_base
            if 0 < interval <= MAX_FORWARD_JUMP_SECONDS:
                return interval
        return (received.number - previous.number) * self._frame_interval
