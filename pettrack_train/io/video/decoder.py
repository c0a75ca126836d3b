"""Decode a video file, assign each frame its timestamp, and detect lost frames.

Times named ``tick`` are integers in the stream's time base; a ``timestamp`` is in seconds.
"""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, dropwhile, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from av.video.frame import PictureType

from pettrack_train.errors import PetTrackError
from pettrack_train.io.video.container import (
    decode_packet,
    open_video,
    read_packets,
    to_fraction,
    validate_frame_size,
)
from pettrack_train.io.video.display import DisplayTransform
from pettrack_train.io.video.packet_index import read_packet_index
from pettrack_train.io.video.timing import compute_expected_ticks, estimate_frame_rate

_PROBED_FRAME_COUNT = 8
# An expected time this close to a decoded frame belongs to that frame.
_SAME_FRAME_TOLERANCE_INTERVALS = 0.25


@dataclass(frozen=True)
class DecodedFrame:
    """A timestamp in seconds and (H, W, 3) uint8 RGB pixels, which are ``None`` if lost."""

    timestamp: Fraction
    pixels: np.ndarray | None
    is_corrupt: bool


@dataclass(frozen=True)
class _DecoderOutput:
    """A PyAV frame, and the state of the decoder that returned it."""

    frame: Any
    packet_index: int  # of the packet that encodes the frame
    delay: int  # packets between that one and the one that returned the frame
    follows_error: bool  # whether any packet has failed to decode so far


class VideoDecoder:
    """The main video stream of a file.

    Attributes:
        index: The metadata of every packet.
        frame_count: The number of frames that the packets announce.
        start_timestamp: The time of the first of those frames, in seconds.
        last_timestamp: The time of the last of those frames, in seconds.
        container_error_timestamp: The time after which the container is malformed, or ``None``.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_video(path) as container:
            self.index = index = read_packet_index(path, container)
            stream: Any = container.streams[index.video_stream_index]
            validate_frame_size(path, stream.codec_context.width, stream.codec_context.height)
            header_rates = [to_fraction(stream.guessed_rate), to_fraction(stream.average_rate)]
            self.metadata = dict(container.metadata)
            probed = self._probe_frames()
            self._display = DisplayTransform.from_stream(stream, probed[0].frame)
        # The delay of a file's very first frame equals the depth of the reorder buffer.
        candidates = probed if probed[0].packet_index else probed[:1]
        self._reorder_depth = max(output.delay for output in candidates)
        self.size = self._display.size
        validate_frame_size(path, *self.size)
        interlaced_interval = self._measure_interlaced_interval(probed)
        ticks = compute_expected_ticks(index, interlaced_interval)
        displayed = index.ticks[index.is_displayed]
        # Two fields may share a time. Any other packet that shares or lacks one is an extra frame.
        distinct_count = len(np.unique(displayed[~np.isnan(displayed)]))
        self._has_extra_frames = not interlaced_interval and distinct_count < len(displayed)
        first_tick = self._find_first_tick(probed, ticks)
        self._expected_ticks = np.array([first_tick, *ticks[ticks > first_tick]], np.int64)
        self.rate = estimate_frame_rate(self._expected_ticks, index.time_base, header_rates)
        self.rate_assumed = index.rate_assumed
        self.is_truncated = index.is_truncated
        self.has_audio = index.audio_stream_index is not None
        self._ticks_per_frame = max(round(1 / (self.rate * index.time_base)), 1)
        self.start_timestamp = first_tick * index.time_base
        self.last_timestamp = int(self._expected_ticks[-1]) * index.time_base
        self.frame_count = len(self._expected_ticks)
        self._optional_ticks = set(index.ticks[index.is_empty].tolist())
        self.container_error_timestamp = None
        if index.packet_before_error is not None:
            error_tick = np.nanmax([first_tick, *index.ticks[: index.packet_before_error + 1]])
            self.container_error_timestamp = int(error_tick) * index.time_base

    def count_frames_before(self, timestamp: Fraction) -> int:
        """Return the number of frames that precede ``timestamp``, in seconds."""
        count = int(self._expected_ticks.searchsorted(float(timestamp / self.index.time_base)))
        if self._is_index_exact(count):
            return count
        return sum(1 for _ in takewhile(lambda frame: frame.timestamp < timestamp, self.read()))

    def read(self, first: int = 0) -> Iterator[DecodedFrame]:
        """Yield the frames in display order, starting at the frame index ``first``."""
        # Reordered frames without presentation times can only be counted from the start.
        is_reordered = self.index.is_decode_order and self._reorder_depth
        if not first or is_reordered or not self._is_index_exact(first):
            return islice(self._read_from_packet(0, 0), first, None)
        first_tick = int(self._expected_ticks[first])
        keyframes = np.flatnonzero(self.index.is_keyframe & (self.index.ticks <= first_tick))
        # In an open GOP, the frames after a keyframe may reference the previous GOP.
        start, required = keyframes[-2:].tolist() if len(keyframes) > 2 else (0, 0)
        midpoint = (
            Fraction(int(self._expected_ticks[first - 1]) + first_tick, 2) * self.index.time_base
        )
        return dropwhile(
            lambda frame: frame.timestamp < midpoint, self._read_from_packet(start, required)
        )

    def _is_index_exact(self, count: int) -> bool:
        """Return whether each of the first ``count`` expected times has exactly one frame."""
        ticks = self._expected_ticks[:count].tolist()
        return not self._has_extra_frames and self._optional_ticks.isdisjoint(ticks)

    def _read_from_packet(self, start: int, required: int) -> Iterator[DecodedFrame]:
        """Decode from packet ``start``. Frames before packet ``required`` may be marked lost."""
        time_base = self.index.time_base
        last_tick = int(self._expected_ticks[0]) - 1
        timed_frames = self._assign_ticks(self._decode_with_recovery(start, required))
        for (lost_ticks, last_tick, is_corrupt), pixels in self._display.convert_frames(
            timed_frames
        ):
            yield from (DecodedFrame(tick * time_base, None, True) for tick in lost_ticks)
            yield DecodedFrame(last_tick * time_base, pixels, is_corrupt)
        if not self.is_truncated:
            end_tick = int(self._expected_ticks[-1]) + self._ticks_per_frame
            lost_ticks = self._find_lost_ticks(last_tick, end_tick)
            yield from (DecodedFrame(tick * time_base, None, True) for tick in lost_ticks)

    def _probe_frames(self) -> list[_DecoderOutput]:
        """Decode the first frame, and several more if the stream is interlaced or untimed."""
        with closing(self._decode_packets(0, use_threads=False)) as outputs:
            first = next(outputs, None)
            if first is None:
                raise PetTrackError(f"{self.path} has no frame that can be read")
            needs_more = first.frame.interlaced_frame or self.index.is_decode_order
            return [first, *islice(outputs, _PROBED_FRAME_COUNT if needs_more else 0)]

    def _measure_interlaced_interval(self, probed: list[_DecoderOutput]) -> float | None:
        """Return the ticks between whole frames of an interlaced stream, otherwise ``None``."""
        ticks = self.index.ticks[[output.packet_index for output in probed]]
        intervals = np.diff(np.unique(ticks[np.isfinite(ticks)]))
        is_interlaced = probed[0].frame.interlaced_frame
        return float(np.median(intervals)) if len(intervals) and is_interlaced else None

    def _find_first_tick(self, probed: list[_DecoderOutput], expected_ticks: np.ndarray) -> int:
        """Return the time of the first expected frame.

        A recording may start between keyframes. Frames that reference data before its start are
        not counted as lost.
        """
        index, first = self.index, probed[0]
        keyframe = int(index.is_keyframe.argmax()) if index.may_start_mid_gop else 0
        start = min(keyframe, first.packet_index) if first.follows_error else first.packet_index
        if index.is_decode_order and start == first.packet_index and len(expected_ticks):
            # Every packet before the next I-frame or P-frame has been displayed, or never will be.
            anchors = (output for output in probed[1:] if output.frame.pict_type != PictureType.B)
            anchor = next(anchors, first)
            if anchor.follows_error != first.follows_error or not first.delay:
                anchor = first
            displayed_count = sum(output.packet_index <= anchor.packet_index for output in probed)
            stop = expected_ticks.searchsorted(index.ticks[anchor.packet_index], "right")
            return int(expected_ticks[max(stop - displayed_count, 0)])
        ticks = index.ticks[start:][(np.isfinite(index.ticks) & index.is_displayed)[start:]]
        return int(ticks[0]) if len(ticks) else 0

    def _assign_ticks(
        self, outputs: Iterator[_DecoderOutput]
    ) -> Iterator[tuple[tuple[list[int], int, bool], Any]]:
        """Yield ``((preceding lost ticks, tick, is_corrupt), frame)`` for each output."""
        previous_tick = int(self._expected_ticks[0]) - 1
        for frame_index, output in enumerate(outputs):
            packet_tick = self.index.ticks[output.packet_index]
            if self.index.is_decode_order:
                packet_tick = self._infer_presentation_tick(output, previous_tick)
            if packet_tick > previous_tick:
                tick = int(packet_tick)
                lost_ticks = self._find_lost_ticks(previous_tick, tick)
            else:
                tick = previous_tick + (self._ticks_per_frame if frame_index else 1)
                lost_ticks = []
            yield (lost_ticks, tick, output.frame.is_corrupt), output.frame
            previous_tick = tick

    def _infer_presentation_tick(self, output: _DecoderOutput, previous_tick: int) -> float:
        """Return the first expected time after ``previous_tick`` that can display this frame."""
        expected = self._expected_ticks
        advance = self._reorder_depth if output.frame.pict_type == PictureType.B else 0
        decode_index = (
            expected.searchsorted(int(self.index.ticks[output.packet_index]), "right") - 1
        )
        frame_index = max(expected.searchsorted(previous_tick, "right"), decode_index - advance)
        return expected[frame_index] if frame_index < len(expected) else np.nan

    def _find_lost_ticks(self, previous_tick: int, next_tick: int) -> list[int]:
        """Return the expected times between two consecutive decoded frames."""
        expected = self._expected_ticks
        start, stop = (
            expected.searchsorted(previous_tick, "right"),
            expected.searchsorted(next_tick),
        )
        margin = _SAME_FRAME_TOLERANCE_INTERVALS * self._ticks_per_frame
        return [
            tick
            for tick in expected[start:stop].tolist()
            if tick not in self._optional_ticks
            if next_tick - tick > margin and (tick - previous_tick > margin or tick == expected[0])
        ]

    def _decode_with_recovery(self, start: int, required: int) -> Iterator[_DecoderOutput]:
        """Decode with frame threading, and fall back to one thread at the first error.

        Frame threading reports an error late, and then discards the valid frames in its pipeline.
        """
        is_done = np.arange(len(self.index.ticks)) < required
        for output in self._decode_packets(start, use_threads=True):
            if output.follows_error or output.frame.is_corrupt:
                break
            is_done[output.packet_index] = True
            yield output
        else:
            if is_done[self.index.is_displayed & ~self.index.is_empty].all():
                return
        last_done = np.flatnonzero(is_done).max(initial=0)
        keyframes = np.flatnonzero(self.index.is_keyframe[: last_done + 1])
        # In an open GOP, the frames after a keyframe may reference the previous GOP.
        outputs = self._decode_packets(
            int(keyframes[-2]) if len(keyframes) > 2 else 0, use_threads=False
        )
        yield from (output for output in outputs if not is_done[output.packet_index])

    def _decode_packets(self, start: int, use_threads: bool) -> Generator[_DecoderOutput]:
        """Decode from packet ``start`` to the last indexed packet, and flush the decoder."""
        has_failed = False
        packet_count = len(self.index.ticks)
        with open_video(self.path) as container:
            stream: Any = container.streams[self.index.video_stream_index]
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = 0 if use_threads else 1
            packets = filter(None, read_packets(container, [stream]))
            # A file that is still being recorded has grown since it was indexed.
            indexed_packets = islice(enumerate(packets), start, packet_count)
            for packet_index, packet in chain(indexed_packets, [(packet_count - 1, None)]):
                if packet is not None:
                    # The decoder copies pts to the frame, which identifies the frame's packet.
                    packet.pts = packet.dts = packet_index
                frames = decode_packet(stream, packet)
                has_failed = has_failed or frames is None
                for frame in frames or ():
                    source_index = packet_index if frame.pts is None else frame.pts
                    yield _DecoderOutput(
                        frame, source_index, packet_index - source_index, has_failed
                    )
