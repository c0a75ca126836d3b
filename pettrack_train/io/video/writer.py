"""Write MP4 files that phones and browsers play: H.264 in 4:2:0, with AAC audio."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from pettrack_train.errors import PetTrackError
from pettrack_train.io.video.reader import Video
from pettrack_train.io.video.timing import to_frame_rate

# A timestamp in seconds, and (H, W, 3) uint8 RGB pixels.
type TimedImage = tuple[Fraction, np.ndarray]

HIGH_QUALITY_ENCODER_OPTIONS = {"crf": "18", "preset": "veryfast"}
# For overlays of results. It takes a third of the time.
FAST_ENCODER_OPTIONS = {"crf": "22", "preset": "ultrafast", "threads": "1"}
# The affine map from RGB to limited-range BT.709 YUV.
_LUMA = np.array([0.2126, 0.7152, 0.0722])
_CHROMA = (np.eye(3)[[2, 0]] - _LUMA) / (2 - 2 * _LUMA[[2, 0], None])
_RGB_TO_YUV = np.column_stack([np.vstack([219 * _LUMA, 224 * _CHROMA]) / 255, (16, 128, 128)])
_BT709_CODE = 1  # H.273
_TIME_BASE = Fraction(1, 90_000)
_SAMPLE_RATE = 48_000
_AUDIO_BIT_RATE_PER_CHANNEL = 96_000


def write_video_like(
    path: str | Path,
    frames: Iterable[TimedImage],
    source: Video,
    encoder_options: Mapping[str, str] = HIGH_QUALITY_ENCODER_OPTIONS,
) -> None:
    """Write ``frames``, which have the timestamps of ``source``, with the audio of ``source``.

    The output starts at time 0. If the frames end before ``source`` does, so does the audio.
    """
    start, frames = _shift_to_zero(path, frames)
    with av.open(f"file:{path}", "w", format="mp4") as container:
        stream = _add_video_stream(container, source.rate, encoder_options)
        audio = _AudioEncoder(container, source.iterate_audio(_SAMPLE_RATE, start), _SAMPLE_RATE)
        end = _encode_frames(container, stream, frames, audio) + 1 / source.rate
        audio.finish_stream(None if start + end > source.last_timestamp else end)


def write_clip(
    path: str | Path,
    frames: Iterable[np.ndarray],
    frame_rate: float,
    audio: np.ndarray,
    sample_rate: int,
) -> None:
    """Write (H, W, 3) uint8 RGB ``frames`` at a constant rate, with mono int16 ``audio``."""
    rate = to_frame_rate(frame_rate)
    _, timed = _shift_to_zero(path, ((index / rate, pixels) for index, pixels in enumerate(frames)))
    with av.open(f"file:{path}", "w", format="mp4") as container:
        stream = _add_video_stream(container, rate, HIGH_QUALITY_ENCODER_OPTIONS)
        chunks = [audio[None].astype(np.float32) / 2**15] if len(audio) else []
        audio_encoder = _AudioEncoder(container, iter(chunks), sample_rate)
        _encode_frames(container, stream, timed, audio_encoder)
        audio_encoder.finish_stream(None)


def _shift_to_zero(
    path: str | Path, frames: Iterable[TimedImage]
) -> tuple[Fraction, Iterator[TimedImage]]:
    """Return the first timestamp, and ``frames`` with their timestamps relative to it."""
    frames = iter(frames)
    first = next(frames, None)
    if first is None:
        raise PetTrackError(f"there is no frame to write to {path}")
    return first[0], ((time - first[0], pixels) for time, pixels in chain([first], frames))


class _AudioEncoder:
    """Encodes float32 (channels, samples) chunks on demand. Without chunks it adds no stream."""

    def __init__(self, container: Any, chunks: Iterator[np.ndarray], sample_rate: int) -> None:
        self._container = container
        self._sample_rate = sample_rate
        self._sample_count = 0
        self._chunks = chunks
        self._pending = next(chunks, None)
        self._stream: Any = None
        if self._pending is not None:
            channel_count = len(self._pending)
            self._layout = "mono" if channel_count == 1 else "stereo"
            self._stream = container.add_stream("aac", sample_rate, layout=self._layout)
            self._stream.codec_context.bit_rate = channel_count * _AUDIO_BIT_RATE_PER_CHANNEL

    def encode_until(self, seconds: Fraction | None) -> None:
        """Encode the audio up to ``seconds``, or all of it if that is ``None``."""
        while self._pending is not None:
            limit = (
                None if seconds is None else round(seconds * self._sample_rate) - self._sample_count
            )
            if limit is not None and limit <= 0:
                return
            chunk = np.ascontiguousarray(self._pending[:, :limit])
            remainder = self._pending[:, chunk.shape[1] :]
            self._pending = remainder if remainder.size else next(self._chunks, None)
            # Float PCM can contain NaN, which the encoder rejects.
            samples: Any = np.nan_to_num(chunk).clip(-1, 1)
            frame = av.AudioFrame.from_ndarray(samples, "fltp", self._layout)
            frame.sample_rate = self._sample_rate
            frame.pts, frame.time_base = self._sample_count, Fraction(1, self._sample_rate)
            self._container.mux(self._stream.encode(frame))
            self._sample_count += frame.samples

    def finish_stream(self, seconds: Fraction | None) -> None:
        """Call :meth:`encode_until`, and flush the encoder."""
        self.encode_until(seconds)
        if self._stream is not None:
            self._container.mux(self._stream.encode(None))


def _add_video_stream(container: Any, rate: Fraction, encoder_options: Mapping[str, str]) -> Any:
    # Without B-frames, players reproduce the frame durations of a variable-rate source exactly.
    options = {**encoder_options, "bf": "0"}
    stream = container.add_stream("libx264", to_frame_rate(rate), options=options)
    codec = stream.codec_context
    stream.time_base = codec.time_base = _TIME_BASE
    codec.pix_fmt = "yuv420p"
    codec.colorspace = codec.color_primaries = codec.color_trc = _BT709_CODE
    codec.color_range = ColorRange.MPEG
    return stream


def _convert_to_yuv420(pixels: np.ndarray) -> Any:
    """Convert RGB to stacked Y, U and V planes, (3H/2, W). FFmpeg takes five times as long."""
    height, width = pixels.shape[:2]
    yuv = cv2.transform(pixels, _RGB_TO_YUV)
    _, *chroma = cv2.split(cv2.resize(yuv, (width // 2, height // 2), interpolation=cv2.INTER_AREA))
    planes = [cv2.extractChannel(yuv, 0), *chroma]
    return np.concatenate([plane.ravel() for plane in planes]).reshape(-1, width)


def _encode_frames(
    container: Any, stream: Any, frames: Iterable[TimedImage], audio: _AudioEncoder
) -> Fraction:
    """Encode ``frames`` with the audio interleaved, and return the last timestamp."""
    timestamp, pts = Fraction(0), -1
    for timestamp, pixels in frames:
        height, width = pixels.shape[:2]
        if height % 2 or width % 2:
            # 4:2:0 requires even sides. Repeating the last row or column moves no pixel.
            pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        if pts < 0:
            stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
        frame = av.VideoFrame.from_ndarray(_convert_to_yuv420(pixels), "yuv420p")
        pts = max(round(timestamp / _TIME_BASE), pts + 1)
        frame.pts, frame.time_base = pts, _TIME_BASE
        container.mux(stream.encode(frame))
        audio.encode_until(timestamp)
    container.mux(stream.encode(None))
    return timestamp
