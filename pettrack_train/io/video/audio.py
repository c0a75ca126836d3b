"""Decode the audio of a video file onto the video's clock, filling gaps with silence."""

from collections.abc import Iterator
from itertools import chain, dropwhile, groupby
from operator import itemgetter
from typing import Any

import av
import numpy as np

from pettrack_train.io.video.container import decode_packet, open_video, read_packets, to_fraction
from pettrack_train.io.video.decoder import VideoDecoder

# Containers round timestamps, so audio this close to its expected time counts as contiguous.
_MAX_DRIFT_SECONDS = 0.015
# Decoded before the requested time, because a packet depends on the previous ones.
_PREROLL_SECONDS = 1.0


def read_audio(
    video: VideoDecoder, sample_rate: int, start: float, speed: float, mono: bool
) -> Iterator[np.ndarray]:
    """Yield consecutive float32 (channels, samples) chunks of the audio of ``video``.

    Args:
        video: The file.
        sample_rate: The output rate in Hz.
        start: The timestamp of the first sample, in seconds on the file's clock.
        speed: The playback speed; 2 halves the duration.
        mono: Whether to downmix to one channel. Otherwise there are at most two.
    """
    channel_count = 1 if mono else None
    resampled_rate = max(round(sample_rate / speed), 1)
    output_position = 0
    for (segment_start, _), group in groupby(_decode_segments(video, start), key=itemgetter(0)):
        if segment_start > video.last_timestamp + 1 / video.rate:
            return
        frames = map(itemgetter(1), group)
        first_frame = next(frames)
        channel_count = channel_count or min(len(first_frame.layout.channels), 2)
        chunk_position = round((segment_start - start) * resampled_rate)
        for chunk in _resample_frames(first_frame, frames, channel_count, resampled_rate):
            while output_position < chunk_position:
                length = min(chunk_position - output_position, sample_rate)
                output_position += length
                yield np.zeros((len(chunk), length), np.float32)
            new_samples = chunk[:, output_position - chunk_position :]
            chunk_position += chunk.shape[1]
            output_position += new_samples.shape[1]
            if new_samples.size:
                yield new_samples


def _decode_segments(video: VideoDecoder, start: float) -> Iterator[tuple[Any, Any]]:
    """Yield ``((segment start in seconds, sample format), frame)`` from shortly before ``start``.

    A segment is contiguous audio in one format. A corrupt packet leaves a gap between segments.
    """
    if video.index.audio_stream_index is None:
        return
    segment = None
    expected_time = float(video.start_timestamp)
    with open_video(video.path) as container:
        stream = container.streams[video.index.audio_stream_index]
        time_base = float(to_fraction(stream.time_base))
        packets = filter(None, read_packets(container, [stream]))
        offsets = video.index.audio_offsets

        def is_before_preroll(packet_and_offset: tuple[Any, float]) -> bool:
            packet, offset = packet_and_offset
            if packet.pts is None or not packet.duration or start <= video.start_timestamp:
                return False
            return bool(
                (packet.pts + packet.duration) * time_base + offset < start - _PREROLL_SECONDS
            )

        selected = dropwhile(is_before_preroll, zip(packets, offsets, strict=False))
        for packet, offset in chain(selected, [(None, offsets[-1])]):
            for frame in decode_packet(stream, packet) or ():
                time = expected_time if frame.pts is None else frame.pts * time_base + offset
                sample_format = frame.format.name, frame.layout.name, frame.sample_rate
                has_drifted = abs(time - expected_time) > _MAX_DRIFT_SECONDS
                if segment is None or sample_format != segment[1] or has_drifted:
                    segment = time, sample_format
                    expected_time = time
                expected_time += frame.samples / frame.sample_rate
                frame.pts = None
                yield segment, frame


def _resample_frames(
    first_frame: Any, other_frames: Iterator[Any], channel_count: int, sample_rate: int
) -> Iterator[np.ndarray]:
    """Resample one segment. A channel layout that FFmpeg cannot downmix is averaged."""
    resampler = av.AudioResampler("flt", "mono" if channel_count == 1 else "stereo", sample_rate)
    try:
        first_outputs = resampler.resample(first_frame)
    except av.FFmpegError:
        resampler = av.AudioResampler("flt", None, sample_rate)
        first_outputs = resampler.resample(first_frame)
    other_outputs = chain.from_iterable(map(resampler.resample, chain(other_frames, [None])))
    for output in chain(first_outputs, other_outputs):
        samples = output.to_ndarray().reshape(output.samples, -1).T
        is_downmixed = len(samples) == channel_count
        yield samples if is_downmixed else np.tile(samples.mean(axis=0), (channel_count, 1))
