"""Keyframe scheduling, which lets the pose network process several frames in parallel.

Each frame's crops depend on the previous frame's result, which serialises the network. While all
animals move as predicted, the associator therefore sees only keyframes. The crops of the frames in
between are interpolated from two keyframes, and are independent of each other.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

import numpy as np

from pettrack_train.io.video.reader import VideoFrame
from pettrack_train.pose.estimator import CropRequest, Estimate
from pettrack_train.tracking.association.associator import Associator, PreparedFrame
from pettrack_train.tracking.config import TrackingThresholds
from pettrack_train.tracking.seeds import Seed

_MAX_BUFFERED_FRAMES = 6


@dataclass(frozen=True)
class AssociatedFrame:
    """A frame's estimates by track id. ``pending`` holds interpolated boxes and their futures."""

    frame: VideoFrame
    shot: int
    estimates: dict[int, Estimate] = field(default_factory=dict)
    pending: dict[int, tuple[np.ndarray, Future[Estimate]]] = field(default_factory=dict)

    def collect_estimates(self, min_score: float) -> dict[int, Estimate]:
        """Wait for the pending estimates, and add those that reach ``min_score``."""
        return self.estimates | {
            track_id: replace(future.result(), box=box)
            for track_id, (box, future) in self.pending.items()
            if future.result().score >= min_score
        }


class KeyframeScheduler:
    """Chooses keyframes. After a failed one, it goes frame by frame and halves the interval."""

    def __init__(self, associator: Associator, thresholds: TrackingThresholds) -> None:
        self._associator = associator
        self._thresholds = thresholds
        self._buffer: list[tuple[VideoFrame, PreparedFrame]] = []
        self._keyframe_estimates: dict[int, Estimate] = {}
        self._keyframe_time = 0.0
        self._interval = thresholds.max_keyframe_interval

    def associate_frames(
        self, frames: Iterable[VideoFrame], seeds: Sequence[Seed]
    ) -> Iterator[AssociatedFrame]:
        """Yield every frame in order, as soon as its crops are submitted to the network."""
        pending_seeds = deque(sorted(seeds, key=lambda seed: seed.frame))
        for frame in frames:
            if frame.lost:
                yield from self._flush_buffer()
                yield AssociatedFrame(frame, max(self._associator.shot, 0))
                continue
            prepared = self._associator.prepare_frame(frame.pixels, frame.time)
            # A seed on an undecodable frame applies to the next decoded one.
            frame_seeds = {}
            while pending_seeds and pending_seeds[0].frame <= frame.number:
                seed = pending_seeds.popleft()
                frame_seeds[seed.animal] = seed
            if prepared.is_cut or frame_seeds:
                yield from self._flush_buffer()
                estimates = self._associator.process_frame(prepared, list(frame_seeds.values()))
                yield self._record_keyframe(frame, estimates)
                continue
            self._buffer.append((frame, prepared))
            if self._is_keyframe(frame.time):
                yield from self._flush_buffer()
        yield from self._flush_buffer()

    def _is_keyframe(self, timestamp: float) -> bool:
        """Return whether the last buffered frame must be a keyframe."""
        next_interval = (timestamp - self._keyframe_time) * (1 + 1 / len(self._buffer))
        return (
            len(self._buffer) >= _MAX_BUFFERED_FRAMES
            or not self._associator.is_predictable(self._keyframe_time)
            or next_interval > self._interval
        )

    def _flush_buffer(self) -> Iterator[AssociatedFrame]:
        """Process the buffered frames, with only the last as a keyframe if that succeeds."""
        buffer, self._buffer = self._buffer, []
        if len(buffer) > 1:
            frame, prepared = buffer[-1]
            estimates = self._associator.process_keyframe(prepared)
            if estimates is not None:
                skipped = [
                    self._interpolate_crops(*pair, estimates, frame.time) for pair in buffer[:-1]
                ]
                yield from (*skipped, self._record_keyframe(frame, estimates))
                return
            self._interval /= 2
        for frame, prepared in buffer:
            yield self._record_keyframe(frame, self._associator.process_frame(prepared))

    def _record_keyframe(
        self, frame: VideoFrame, estimates: dict[int, Estimate]
    ) -> AssociatedFrame:
        recovery = self._thresholds.keyframe_recovery_rate * (frame.time - self._keyframe_time)
        self._interval = min(self._interval + recovery, self._thresholds.max_keyframe_interval)
        self._keyframe_estimates = estimates
        self._keyframe_time = frame.time
        return AssociatedFrame(frame, self._associator.shot, estimates)

    def _interpolate_crops(
        self,
        frame: VideoFrame,
        prepared: PreparedFrame,
        next_estimates: dict[int, Estimate],
        next_time: float,
    ) -> AssociatedFrame:
        """Submit a frame's crops, linearly interpolated between the last keyframe and the next."""
        fraction = (frame.time - self._keyframe_time) / (next_time - self._keyframe_time)
        pending = {}
        for track_id, first in self._keyframe_estimates.items():
            last = next_estimates.get(track_id, first)
            box = first.box + fraction * (last.box - first.box)
            points = first.points + fraction * (last.points - first.points)
            request = CropRequest(prepared.image, box, prepared.flips, points)
            pending[track_id] = box, self._associator.submit_crop(request)
        return AssociatedFrame(frame, self._associator.shot, pending=pending)
