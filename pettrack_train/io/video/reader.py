"""Read the frames of a video as a player displays them, with their timestamps and the audio."""

import logging
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Self

import av
import numpy as np

from pettrack_train.core.source_names import redact_source
from pettrack_train.errors import PetTrackError
from pettrack_train.io.images.reader import RAW_SUFFIXES, has_image_suffix
from pettrack_train.io.video.audio import read_audio
from pettrack_train.io.video.container import (
    decode_packet,
    list_video_streams,
    open_video,
    read_packets,
)
from pettrack_train.io.video.decoder import VideoDecoder
from pettrack_train.io.video.image_sequence import ImageSequence, list_numbered_frames
from pettrack_train.io.video.timing import to_frame_rate, validate_fps, validate_time_range

# Containers round timestamps to milliseconds, so a frame may precede a typed time by this much.
_TIMESTAMP_TOLERANCE_SECONDS = 6e-4
_MAX_LISTED_RANGES = 8
_MIN_CAMERA_COUNTER_DIGITS = 3
_MIN_FRAMES_PER_SOURCE = 25
_MAX_PROBED_PACKETS = 600
_STILL_IMAGE_BRANDS = ("avif", "heic", "heim", "heis", "heix", "mif1", "crx ")
# The packets that a still image may contain, by demuxer. A JPEG can embed previews and depth maps.
_STILL_IMAGE_PACKETS = {
    **dict.fromkeys(("apng", "gif", "image2", "jpegxl_anim", "webp_anim"), 1),
    **dict.fromkeys(("jpeg_pipe", "mjpeg"), 4),
    **dict.fromkeys(("ico", "jpeg_mpf"), _MAX_PROBED_PACKETS),
}


@dataclass(frozen=True)
class VideoFrame:
    """One frame of a :class:`Video`.

    Attributes:
        number: The frame index. It starts at 0, also in a slice of a video.
        time: Seconds since the first frame of the file.
        timestamp: Seconds on the clock of the file.
        pixels: (H, W, 3) uint8 RGB.
        lost: Whether the frame could not be decoded. Its ``pixels`` are then a copy of a
            neighboring frame's, and must not be measured.
    """

    number: int
    time: float
    timestamp: Fraction
    pixels: np.ndarray
    lost: bool = False


class Video:
    """A video file, or a directory of numbered images.

    Args:
        path: The file or directory.
        fps: A constant frame rate that replaces the file's timestamps.

    Attributes:
        size: The displayed width and height in pixels.
        rate: Frames per second.
        rate_assumed: Whether ``rate`` is a default, because the source has no timing.
        start_timestamp: The timestamp of the file's first frame, in seconds.
        last_timestamp: The timestamp of the file's last frame, in seconds.
        first_frame: The index, in the file, of this video's frame 0.
        frame_count: The number of frames that are expected from ``first_frame`` on.
        metadata: The tags of the container.
        stopped: After :meth:`frames` is exhausted, a description of any truncation or corrupt
            frames; otherwise ``None``.
    """

    def __init__(self, path: str | Path, fps: float | None = None) -> None:
        validate_fps(fps)
        self.path = Path(path)
        self._source = _open_source(self.path)
        self.size = self._source.size
        self.metadata = self._source.metadata
        self.start_timestamp = self._source.start_timestamp
        self.has_audio = self._source.has_audio
        self.first_frame = 0
        self.frame_count = self._source.frame_count
        self._stop_frame: int | None = None
        self.stopped: str | None = None
        self._set_frame_rate(fps)

    @property
    def is_slice(self) -> bool:
        """Whether this video omits any frames of the file."""
        return bool(self.first_frame or self._stop_frame)

    def with_frame_rate(self, fps: float | None) -> Self:
        """Return a copy at the constant rate ``fps``; with ``None``, at the file's timestamps."""
        validate_fps(fps)
        video = copy(self)
        video._set_frame_rate(fps)
        return video

    def slice_frames(self, first: int, stop: int | None = None) -> Self:
        """Return a copy that is limited to the file's frames with indices in [first, stop)."""
        video = copy(self)
        video.first_frame = first
        video._stop_frame = stop
        video.frame_count = max((stop or self._source.frame_count) - first, 1)
        video.stopped = None
        return video

    def between(self, start: float | None, end: float | None) -> Self:
        """Return a copy that is limited to the frames in [start, end) seconds of playback."""
        validate_time_range(start, end)
        source = self._source
        # A source without timing plays at the rate that the user supplied.
        speed = self.rate / source.rate if source.rate_assumed else 1

        def count_frames_before(seconds: float) -> int | None:
            offset = Fraction(seconds - _TIMESTAMP_TOLERANCE_SECONDS) * speed
            timestamp = self.start_timestamp + offset
            return (
                source.count_frames_before(timestamp)
                if timestamp <= source.last_timestamp
                else None
            )

        first = count_frames_before(start) if start else 0
        stop = None if end is None else count_frames_before(end)
        if first is None or first == stop:
            end_text = "" if end is None else f" to {end:g} s"
            last_seconds = float((source.last_timestamp - source.start_timestamp) / speed)
            raise PetTrackError(
                f"{self.path} has no frame from {start or 0:g} s{end_text}; "
                f"its last is at {last_seconds:.2f} s"
            )
        return self.slice_frames(first, stop)

    def frames(self) -> Iterator[VideoFrame]:
        """Yield every frame, with consecutive indices and strictly increasing times."""
        corrupt_indices: list[int] = []
        # Lost frames at the start are held back until a frame has pixels to copy.
        pending: list[tuple[int, Fraction, bool]] = []
        pixels = index_before_error = None
        first, origin = self.first_frame, self.start_timestamp
        error_timestamp = self._source.container_error_timestamp
        index, timestamp = first - 1, origin
        decoded = islice(self._source.read(first), self._stop_frame and self._stop_frame - first)
        for index, frame in enumerate(decoded, start=first):
            timestamp = self._retime_frame(index, frame.timestamp)
            if error_timestamp is not None and frame.timestamp <= error_timestamp:
                index_before_error = index
            if frame.is_corrupt:
                corrupt_indices.append(index)
            pending.append((index - first, timestamp, frame.pixels is None))
            pixels = pixels if frame.pixels is None else frame.pixels
            if pixels is not None:
                yield from (
                    VideoFrame(
                        number, float(time - origin), time, pixels.copy() if lost else pixels, lost
                    )
                    for number, time, lost in pending
                )
                pending.clear()
        if pixels is None:
            raise PetTrackError(f"{self.path} has no frame that can be read in that time")
        # A container error after the last frame of a slice does not affect the slice.
        if index + 1 == self._stop_frame == (index_before_error or 0) + 1:
            index_before_error = None
        end_seconds = float(timestamp - origin + 1 / self.rate)
        self.stopped = self._describe_errors(
            corrupt_indices, index_before_error, index, end_seconds
        )

    def sound(self, rate: int) -> np.ndarray | None:
        """Return the audio from the file's first frame on, as mono float32 at ``rate`` Hz.

        A video without audio returns ``None``.
        """
        chunks = list(self.iterate_audio(rate, self.start_timestamp, mono=True))
        return np.concatenate(chunks, axis=1)[0] if chunks else None

    def iterate_audio(
        self, sample_rate: int, timestamp: Fraction, mono: bool = False
    ) -> Iterator[np.ndarray]:
        """Yield the audio from ``timestamp`` on, as float32 (channels, samples) chunks.

        If the video is retimed, the audio is sped up or slowed down by the same factor.
        """
        source, origin = self._source, self.start_timestamp
        if isinstance(source, VideoDecoder):
            duration = self.last_timestamp - origin
            speed = (source.last_timestamp - origin) / duration if source.frame_count > 1 else 1
            start = origin + (timestamp - origin) * speed
            yield from read_audio(source, sample_rate, float(start), float(speed), mono)

    def _set_frame_rate(self, fps: float | None) -> None:
        source = self._source
        self.is_retimed = fps is not None
        self.rate = source.rate if fps is None else to_frame_rate(fps)
        self.rate_assumed = source.rate_assumed and fps is None
        self.last_timestamp = self._retime_frame(source.frame_count - 1, source.last_timestamp)

    def _retime_frame(self, index: int, timestamp: Fraction) -> Fraction:
        """Return the timestamp of the file's frame ``index`` at this video's rate."""
        if isinstance(self._source, ImageSequence):
            return timestamp * self._source.rate / self.rate  # This keeps gaps in the numbering.
        return self.start_timestamp + index / self.rate if self.is_retimed else timestamp

    def _describe_errors(
        self,
        corrupt_indices: list[int],
        index_before_error: int | None,
        last_index: int,
        end_seconds: float,
    ) -> str | None:
        """Return the value of ``stopped``. All indices count from the file's first frame."""
        errors = []
        if self._source.is_truncated and last_index + 1 != self._stop_frame:
            errors.append(
                f"is cut short: it stops after frame {last_index}, at {end_seconds:.2f} s"
            )
        if corrupt_indices:
            errors.append(f"is damaged at {_format_frame_ranges(corrupt_indices)}, counting from 0")
        elif index_before_error is not None:
            errors.append(
                f"is damaged after frame {index_before_error}, where frames may be missing"
            )
        if corrupt_indices and isinstance(self._source, ImageSequence):
            name = self._source.paths[corrupt_indices[0]].name
            errors[-1] += f": {name} is unreadable or differs in size from the first frame"
        return f"{self.path} {', and '.join(errors)}" if errors else None


def _open_source(path: Path) -> VideoDecoder | ImageSequence:
    if path.is_dir():
        if videos := find_card_videos(path):
            raise PetTrackError(
                f"{path} contains a camera's photos and videos, not the frames of one video; "
                f"pass a video such as {videos[0]}"
            )
        return ImageSequence(path)
    if not path.is_file():
        raise PetTrackError(f"there is no file {redact_source(path)}")
    try:
        return VideoDecoder(path)
    except (av.FFmpegError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise PetTrackError(f"cannot read the video {path}: {cause}") from error


def find_card_videos(directory: Path) -> list[Path]:
    """Return the videos in ``directory`` that share a camera's counter with its images.

    Such a video has a number with as many digits as theirs. The source of extracted frames is
    excluded if its name is a prefix of theirs, or if they far outnumber it and lack camera names.
    """
    stems = [path.stem for path in list_numbered_frames(directory)]
    counters = {re.findall(r"\d+", stem)[-1] for stem in stems}
    widths = {len(counter) for counter in counters if len(counter) >= _MIN_CAMERA_COUNTER_DIGITS}
    videos = [
        path
        for path in sorted(directory.iterdir())
        if not path.name.startswith(".")
        and not has_image_suffix(path)
        and path.suffix.lower() not in RAW_SUFFIXES
        and any(len(number) in widths for number in re.findall(r"\d+", path.stem)[-1:])
        and not all(stem.startswith(path.stem) for stem in stems)
        and is_video(path)
    ]
    # Camera names follow the DCF standard: four characters and a four-digit counter.
    has_camera_names = all(re.fullmatch(r"\w{4}\d{4}", stem) for stem in stems)
    is_extracted = not has_camera_names and len(stems) >= _MIN_FRAMES_PER_SOURCE * len(videos)
    return [] if is_extracted else videos


def _format_frame_ranges(indices: list[int]) -> str:
    """Format increasing frame ``indices`` as "frame 3" or "frames 3, 7 to 9"."""
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    ranges = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    suffix = f" and others, {len(indices)} in all" if len(ranges) > _MAX_LISTED_RANGES else ""
    noun = "frames" if len(indices) > 1 else "frame"
    return f"{noun} {', '.join(ranges[:_MAX_LISTED_RANGES])}{suffix}"


def is_video(path: str | Path) -> bool:
    """Return whether the content of a file is a decodable video or an animated image."""
    try:
        if not Path(path).is_file():
            return False
        with open_video(path) as container:
            streams = list_video_streams(container)
            demuxer = container.format.name
            still_count = _STILL_IMAGE_PACKETS.get(demuxer, int(demuxer.endswith("_pipe")))
            if not streams or container.metadata.get("major_brand") in _STILL_IMAGE_BRANDS:
                return False
            packets = filter(None, islice(read_packets(container, streams), _MAX_PROBED_PACKETS))
            for packet in islice(packets, still_count, None):
                if still_count or decode_packet(packet.stream, packet):
                    return True
            return not still_count and any(decode_packet(stream, None) for stream in streams)
    except av.FFmpegError, OSError, ValueError:
        return False


def select_even_indices(count: int, max_count: int) -> list[int]:
    """Return at most ``max_count`` evenly spaced indices in ``range(count)``."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(int).tolist()


def sample_frames(source: str | Path | Video, max_count: int) -> Iterator[np.ndarray]:
    """Yield the pixels of at most ``max_count`` evenly spaced frames.

    A lost frame is replaced by the next decodable one, and corrupt data is logged as a warning.
    """
    video = source if isinstance(source, Video) else Video(source)
    selected_indices = set(select_even_indices(video.frame_count, max_count))
    pending_count = 0
    for frame in video.frames():
        pending_count += frame.number in selected_indices
        if pending_count and not frame.lost:
            pending_count -= 1
            yield frame.pixels
    if video.stopped:
        logging.getLogger(__name__).warning("%s. The readable frames are used.", video.stopped)
