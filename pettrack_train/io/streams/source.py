"""Receive frames in real time from a camera, a network stream or a file."""

import errno
import logging
import os
import re
import sys
import time
from collections.abc import Generator, Iterator
from itertools import count
from pathlib import Path
from threading import Event
from typing import Any

import av
import cv2
import numpy as np

from pettrack_train.core.paths import StrPath
from pettrack_train.core.source_names import redact_source
from pettrack_train.errors import PetTrackError
from pettrack_train.io.streams.clock import ReceivedFrame, StreamClock
from pettrack_train.io.video.container import (
    decode_packet,
    list_video_streams,
    open_stream,
    open_video,
    validate_frame_size,
)
from pettrack_train.io.video.display import DisplayTransform
from pettrack_train.io.video.packet_index import DEFAULT_FRAME_RATE, read_packet_index

_MAX_TIMEOUT_SECONDS = 86_400
# FFmpeg invents timestamps for these formats, so their streams are timed by arrival.
_UNTIMED_DEMUXERS = ("mpjpeg", "mjpeg", "h264", "hevc")
# A read that takes longer has waited for the sender, so no data is queued.
_MIN_WAIT_SECONDS = 0.01
_MACOS_CAMERA_HINT = "; allow your terminal in System Settings > Privacy & Security > Camera"
_CERTIFICATE_HINT = (
    "; its TLS certificate may be untrusted: to trust a self-signed one, set SSL_CERT_FILE to "
    "its PEM file"
)


class LiveSource:
    """A camera index, a URL, or a video file that plays at its frame rate.

    Attributes:
        name: The source for messages, without any credentials.
        timeout: The seconds for which a camera or stream may send no frame.
        corrupt_frame_count: The number of frames that could not be decoded so far.
    """

    def __init__(self, source: StrPath | int, timeout: float) -> None:
        if not 0 < timeout <= _MAX_TIMEOUT_SECONDS:
            raise PetTrackError(
                f"--timeout must be in (0, {_MAX_TIMEOUT_SECONDS}] seconds, got {timeout:g}"
            )
        self._location = str(source) if os.path.lexists(str(source)) else str(source).strip()
        self.name = redact_source(self._location)
        self.timeout = timeout
        self.corrupt_frame_count = 0
        self._has_concealed_errors = False
        self._camera_match = re.fullmatch(r"(?:/dev/video)?([0-9]{1,3})", self._location)
        is_url = re.match(r"[a-zA-Z][a-zA-Z0-9+]+://", self._location)
        self.is_file = not self._camera_match and not is_url
        if self._camera_match:
            self.name = f"camera {self._camera_match[1]}"
        elif self.is_file and not Path(self._location).is_file():
            raise PetTrackError(f"{self.name} is not a file, a URL or a camera index")

    def receive_frames(self, stop_event: Event) -> Generator[ReceivedFrame]:
        """Return an iterator of the frames as they arrive, which ends at ``stop_event``.

        A camera opens on the calling thread: macOS shows its permission prompt only from the main
        thread, and the time that opening takes must not count toward ``timeout``.
        """
        if not self._camera_match:
            return self._read_location(stop_event)
        camera = cv2.VideoCapture(int(self._camera_match[1]))
        if not camera.isOpened():
            camera.release()
            hint = _MACOS_CAMERA_HINT if sys.platform == "darwin" else ""
            raise PetTrackError(
                f"cannot open {self.name}: it is absent, in use, or access is denied{hint}"
            )
        return self._read_camera(camera, stop_event)

    def _read_location(self, stop_event: Event) -> Generator[ReceivedFrame]:
        is_open = False
        try:
            # FFmpeg may report a timeout as a normal end, so the consumer must time out first.
            container = (
                open_video(self._location)
                if self.is_file
                else open_stream(self._location, self.timeout + 1)
            )
            is_open = True
            with container:
                yield from self._read_container(container, stop_event)
        except (av.FFmpegError, OSError) as error:
            # The original exception contains the full URL, so it is neither chained nor logged.
            uses_tls = self._location.lower().startswith(("https:", "rtsps:", "rtmps:", "tls:"))
            hint = (
                _CERTIFICATE_HINT if uses_tls and not is_open and error.errno == errno.EIO else ""
            )
            raise PetTrackError(f"cannot read {self.name}: {error.strerror}{hint}") from None
        if self.is_file and not stop_event.is_set():
            self._validate_file()

    def _validate_file(self) -> None:
        """Raise ``PetTrackError`` if the file, which has played to its end, is incomplete."""
        with open_video(self._location) as container:
            index = read_packet_index(Path(self._location), container)
        if index.is_truncated:
            raise PetTrackError(f"{self.name} is cut short: the end of the file is missing")
        if (
            self.corrupt_frame_count
            or self._has_concealed_errors
            or index.packet_before_error is not None
        ):
            raise PetTrackError(f"{self.name} is damaged: some of its frames cannot be read")
        if index.rate_assumed:
            logging.getLogger(__name__).warning(
                "%s has no frame rate, so its times assume %s frames per second.",
                self.name,
                DEFAULT_FRAME_RATE,
            )

    def _read_camera(self, camera: cv2.VideoCapture, stop_event: Event) -> Generator[ReceivedFrame]:
        try:
            start_time = None
            for frame_index in count():
                succeeded, pixels = camera.read()
                now = time.perf_counter()
                if stop_event.is_set():
                    return
                if not succeeded:
                    raise PetTrackError(f"{self.name} has stopped sending frames")
                start_time = start_time or now
                frame = av.VideoFrame.from_ndarray(np.asarray(pixels, np.uint8), "bgr24")
                yield ReceivedFrame(
                    frame_index,
                    now - start_time,
                    now,
                    frame,
                    DisplayTransform((frame.width, frame.height)),
                )
        finally:
            camera.release()

    def _read_container(self, container: Any, stop_event: Event) -> Iterator[ReceivedFrame]:
        streams = list_video_streams(container)
        if not streams:
            raise PetTrackError(f"{self.name} has no video stream that can be decoded")
        stream = max(streams, key=lambda candidate: candidate.codec_context.width)
        validate_frame_size(self.name, stream.codec_context.width, stream.codec_context.height)
        demuxer = container.format.name
        # A recording on a server, like an HLS segment, downloads faster than it plays.
        is_paced = self.is_file or demuxer == "hls" or (container.size or 0) > 0
        # Frame threading delays each frame until the following ones have arrived.
        stream.codec_context.thread_type = "AUTO" if is_paced else "SLICE"
        clock = StreamClock(stream, is_paced, not is_paced and demuxer in _UNTIMED_DEMUXERS)
        display = None
        packets = _demux_packets(container, stream, is_unbounded=not is_paced)
        for frame_index, read_time, frame in self._decode_packets(
            packets, stream, clock, stop_event
        ):
            display = display or DisplayTransform.from_stream(stream, frame)
            received = clock.assign_time(ReceivedFrame(frame_index, 0.0, read_time, frame, display))
            if stop_event.wait(received.arrival_time - time.perf_counter()):
                return
            yield received

    def _decode_packets(
        self, packets: Iterator[Any], stream: Any, clock: StreamClock, stop_event: Event
    ) -> Iterator[tuple[int, float, Any]]:
        """Yield ``(frame index, time at which the packet was read, frame)``.

        When ``clock`` reports that decoding is too slow, skip to the next keyframe.
        """
        frame_index = 0
        is_skipping = False
        request_time = time.perf_counter()
        for packet in packets:
            read_time = time.perf_counter()
            if stop_event.is_set():
                return
            clock.has_waited |= read_time - request_time > _MIN_WAIT_SECONDS
            if packet is not None and packet.is_keyframe and is_skipping:
                is_skipping = clock.is_too_slow = False
            elif (
                packet is not None
                and not packet.is_keyframe
                and clock.is_too_slow
                and not is_skipping
            ):
                frame_index += len(decode_packet(stream, None) or ())
                stream.codec_context.flush_buffers()
                is_skipping = True
            frames = None if is_skipping else decode_packet(stream, packet)
            for frame in frames or ():
                self._has_concealed_errors |= frame.is_corrupt
                yield frame_index, read_time, frame
                frame_index += 1
            # A stream that is joined between keyframes starts with undecodable, uncounted packets.
            if frames is None and frame_index and packet is not None:
                frame_index += 1
                self.corrupt_frame_count += not is_skipping
            request_time = time.perf_counter()


def _demux_packets(container: Any, stream: Any, is_unbounded: bool) -> Iterator[Any]:
    """Yield the packets of ``stream``, and then ``None`` to flush the decoder."""
    try:
        yield from (packet for packet in container.demux(stream) if packet.size)
    except OSError as error:
        # A stream of unknown length ends when the sender closes it, which FFmpeg reports as EIO.
        if not (is_unbounded and error.errno == errno.EIO):
            raise
    yield None
