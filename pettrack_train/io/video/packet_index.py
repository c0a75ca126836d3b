"""Index a video file without decoding it: its streams, timestamps and container errors."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.stream import Disposition

from pettrack_train.errors import PetTrackError
from pettrack_train.io.video.concatenation import compute_audio_offsets, compute_video_offsets
from pettrack_train.io.video.container import (
    PacketInfo,
    list_video_streams,
    read_packets,
    to_fraction,
)
from pettrack_train.io.video.integrity import ContainerErrors, find_container_errors

DEFAULT_FRAME_RATE = Fraction(25)
# A stream with fewer packets, relative to the longest stream, is cover art or a preview.
_MIN_STREAM_LENGTH_FRACTION = 0.1
# Second fields may lack a timestamp, and MPEG-PS stores one timestamp for several small frames.
_MAX_UNTIMED_PACKET_FRACTION = 0.6
# Xvid and DivX repeat the previous frame with a packet this small, which decodes to no frame.
_MAX_EMPTY_MPEG4_BYTES = 19


@dataclass(frozen=True)
class PacketIndex:
    """The N packets of a file's main video stream, and the offsets of its audio stream.

    Attributes:
        time_base: Seconds per tick.
        ticks: (N,) packet times, continuous across concatenated recordings; NaN where unknown.
        is_keyframe: (N,) whether decoding can start at the packet.
        is_displayed: (N,) whether the packet should produce a frame.
        is_empty: (N,) whether the packet may legitimately produce no frame.
        is_near_error: (N,) whether data may be missing next to the packet.
        packet_before_error: The last packet before the container is malformed, or ``None``.
        is_decode_order: Whether ``ticks`` are decode times rather than presentation times.
        may_start_mid_gop: Whether the format allows a recording to start between keyframes.
        rate_assumed: Whether ``ticks`` are based on :data:`DEFAULT_FRAME_RATE`.
        is_truncated: Whether the end of the file is missing.
        audio_offsets: Seconds to add to each audio packet's time to match ``ticks``.
    """

    video_stream_index: int
    time_base: Fraction
    ticks: np.ndarray
    is_keyframe: np.ndarray
    is_displayed: np.ndarray
    is_empty: np.ndarray
    is_near_error: np.ndarray
    packet_before_error: int | None
    is_decode_order: bool
    may_start_mid_gop: bool
    rate_assumed: bool
    is_truncated: bool
    audio_stream_index: int | None
    audio_offsets: np.ndarray


def read_packet_index(path: Path, container: av.container.InputContainer) -> PacketIndex:
    """Demux all of ``container``, which is the open file ``path``, and return its index."""
    video_streams = list_video_streams(container)
    if not video_streams:
        raise PetTrackError(f"{path} has no video stream that can be decoded")
    audio_streams = [
        stream for stream in container.streams.audio if stream.codec_context is not None
    ]
    packets_by_stream, ends_with_error = _list_packets(container, video_streams + audio_streams)
    video = _select_video_stream(path, video_streams, packets_by_stream)
    packets = packets_by_stream[video.index]
    demuxer = container.format.name.partition(",")[0]
    flags = container.format.flags
    is_raw = bool(flags & av.format.Flags.no_timestamps.value) or demuxer.endswith("_pipe")
    allows_discontinuity = bool(flags & av.format.Flags.ts_discont.value)

    time_base = to_fraction(video.time_base)
    ticks = np.array([packet.dts if demuxer == "avi" else packet.pts for packet in packets], float)
    is_untimed = is_raw or bool(np.isnan(ticks).mean() > _MAX_UNTIMED_PACKET_FRACTION)
    header_rate = to_fraction(video.codec_context.framerate)
    if is_untimed:
        first_tick = 0 if is_raw else np.nan_to_num(ticks[0])
        ticks = first_tick + _generate_ticks(packets, header_rate, time_base)
    offsets = compute_video_offsets(packets, ticks, time_base, allows_discontinuity)
    ticks += offsets
    # Remuxing a raw stream assigns increasing timestamps even to reordered frames.
    is_remuxed = video.codec_context.has_b_frames and bool((np.diff(ticks) > 0).all())

    audio_streams = [stream for stream in audio_streams if packets_by_stream[stream.index]]
    audio = max(audio_streams, key=_is_default_stream, default=None)
    audio_offsets = np.zeros(0)
    if audio is not None:
        audio_offsets = compute_audio_offsets(
            packets_by_stream[audio.index],
            to_fraction(audio.time_base),
            packets,
            offsets * float(time_base),
        )

    errors = find_container_errors(path, demuxer, packets[-1].position + packets[-1].size)
    is_near_error = np.array([packet.is_near_error for packet in packets])
    packet_before_error = _find_packet_before_error(packets, errors)
    if packet_before_error is not None:
        is_near_error[packet_before_error] = True
    max_empty_bytes = _MAX_EMPTY_MPEG4_BYTES if video.codec_context.name == "mpeg4" else 0
    return PacketIndex(
        video_stream_index=video.index,
        time_base=time_base,
        ticks=ticks,
        is_keyframe=np.array([packet.is_keyframe for packet in packets]),
        is_displayed=np.array([not packet.is_discarded for packet in packets]),
        is_empty=np.array([packet.size <= max_empty_bytes for packet in packets]),
        is_near_error=is_near_error,
        packet_before_error=packet_before_error,
        is_decode_order=is_untimed or is_remuxed or demuxer == "avi",
        may_start_mid_gop=is_raw or allows_discontinuity,
        rate_assumed=is_untimed and not header_rate,
        is_truncated=errors.is_truncated or ends_with_error,
        audio_stream_index=None if audio is None else audio.index,
        audio_offsets=audio_offsets,
    )


def _list_packets(
    container: av.container.InputContainer, streams: list[Any]
) -> tuple[dict[int, list[PacketInfo]], bool]:
    """Return the packets by stream index, and whether the file ends with a demuxer error."""
    packets_by_stream: dict[int, list[PacketInfo]] = {stream.index: [] for stream in streams}
    interrupted_streams: set[int] = set()
    ends_with_error = False
    for demux_index, packet in enumerate(read_packets(container, streams)):
        ends_with_error = packet is None or packet.is_corrupt
        if packet is None:
            interrupted_streams = set(packets_by_stream)
            continue
        info = PacketInfo(
            demux_index=demux_index,
            position=packet.pos or 0,
            size=packet.size,
            pts=packet.pts,
            dts=packet.dts,
            duration=packet.duration or 0,
            is_keyframe=packet.is_keyframe,
            is_discarded=packet.is_discard,
            is_near_error=packet.is_corrupt or packet.stream_index in interrupted_streams,
        )
        packets_by_stream[packet.stream_index].append(info)
        interrupted_streams.discard(packet.stream_index)
    return packets_by_stream, ends_with_error


def _generate_ticks(
    packets: list[PacketInfo], header_rate: Fraction, time_base: Fraction
) -> np.ndarray:
    """Return times for an untimed stream. With a ``header_rate``, a packet lasts 1 to 3 fields."""
    default_duration = round(1 / ((header_rate or DEFAULT_FRAME_RATE) * time_base))
    durations = [
        packet.duration if header_rate and packet.duration else default_duration
        for packet in packets
    ]
    return np.cumsum([0, *durations[:-1]], dtype=float)


def _find_packet_before_error(packets: list[PacketInfo], errors: ContainerErrors) -> int | None:
    """Return the index of the last packet before malformed data, ignoring a harmless trailer."""
    if errors.malformed_offset is None:
        return None
    count = sum(packet.position < errors.malformed_offset for packet in packets)
    is_trailer = count == len(packets) and (errors.is_truncated or not errors.is_inside_element)
    return None if is_trailer else max(count - 1, 0)


def _is_default_stream(stream: Any) -> bool:
    return bool(stream.disposition & Disposition.default)


def _select_video_stream(
    path: Path, streams: list[Any], packets: dict[int, list[PacketInfo]]
) -> Any:
    """Return the default stream, or else the one with the largest frames, ignoring short ones."""
    max_length = max(len(packets[stream.index]) for stream in streams)
    if not max_length:
        raise PetTrackError(f"{path} has no frame that can be read")
    min_length = max(_MIN_STREAM_LENGTH_FRACTION * max_length, min(max_length, 2))
    return max(
        (stream for stream in streams if len(packets[stream.index]) >= min_length),
        key=lambda stream: (
            _is_default_stream(stream),
            stream.codec_context.width * stream.codec_context.height,
        ),
    )
