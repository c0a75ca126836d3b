"""Open media containers with FFmpeg, and demux and decode past corrupt data."""

import ssl
import warnings
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import certifi
from av.stream import Disposition

from pettrack_train.errors import PetTrackError

MAX_SIDE_PIXELS = 8192
_MAX_CONSECUTIVE_DEMUX_ERRORS = 100
# FFmpeg renders a text file as a video of a terminal.
_TEXT_CODECS = ("ansi", "bintext", "idf", "xbin")
_STREAM_PROTOCOLS = "http,https,tcp,tls,udp,rtp,rtsp,rtsps,rtmp,rtmps,crypto,httpproxy"
# Read from a stream before its first frame is returned. FFmpeg's default is 5 s.
_STREAM_PROBE_MICROSECONDS = 500_000


class PacketInfo(NamedTuple):
    """The metadata of one packet. Times are in ticks of the stream's time base."""

    demux_index: int  # among the packets of all streams
    position: int  # byte offset in the file
    size: int  # bytes
    pts: int | None
    dts: int | None
    duration: int
    is_keyframe: bool
    is_discarded: bool  # decoded but not displayed
    is_near_error: bool  # corrupt, or the first after a demuxer error


def open_video(path: str | Path) -> av.container.InputContainer:
    """Open a local file. If it is a playlist, it can reference only other local files."""
    options = {"protocol_whitelist": "file", "fflags": "+genpts"}
    return av.open(f"file:{path}", "r", container_options=options)


def open_stream(url: str, timeout: float) -> av.container.InputContainer:
    """Open ``url`` without access to local files. A read fails after ``timeout`` seconds."""
    options = {
        "protocol_whitelist": _STREAM_PROTOCOLS,
        "analyzeduration": str(_STREAM_PROBE_MICROSECONDS),
        # FFmpeg tries UDP first, and never falls back to TCP where a firewall drops UDP.
        "rtsp_flags": "prefer_tcp",
        # The GnuTLS in PyAV's Linux wheels has no usable default. SSL_CERT_FILE overrides this.
        "ca_file": ssl.get_default_verify_paths().cafile or certifi.where(),
    }
    # Each protocol uses only some of the options, and HTTP may redirect to HTTPS.
    with warnings.catch_warnings(action="ignore", category=av.UnusedOptionWarning):
        return av.open(url, "r", container_options=options, timeout=timeout)


def validate_frame_size(source: str | Path, width: int, height: int) -> None:
    """Raise ``PetTrackError``, naming ``source``, if a side exceeds :data:`MAX_SIDE_PIXELS`."""
    if max(width, height) > MAX_SIDE_PIXELS:
        raise PetTrackError(
            f"{source} has {width}x{height} frames; the limit is {MAX_SIDE_PIXELS:,} px per side"
        )


def to_fraction(rational: Any) -> Fraction:
    """Convert a PyAV rational number to a ``Fraction``. An unknown value becomes 0."""
    return Fraction(rational.numerator, rational.denominator) if rational else Fraction(0)


def list_video_streams(container: av.container.InputContainer) -> list[Any]:
    """Return the video streams that have a decoder and are not cover art or thumbnails."""
    return [
        stream
        for stream in container.streams.video
        if stream.codec_context is not None
        and stream.codec_context.name not in _TEXT_CODECS
        and not stream.disposition & (Disposition.attached_pic | Disposition.timed_thumbnails)
    ]


def read_packets(container: av.container.InputContainer, streams: list[Any]) -> Iterator[Any]:
    """Yield the packets of ``streams``, and ``None`` for each demuxer error."""
    error_count = 0
    while error_count < _MAX_CONSECUTIVE_DEMUX_ERRORS:
        try:
            for packet in container.demux(streams):
                # An empty packet would signal the end of the stream to a decoder.
                if packet.size:
                    error_count = 0
                    yield packet
            return
        except av.FFmpegError, IndexError:  # IndexError: a stream that the header does not list
            error_count += 1
            yield None


def decode_packet(stream: Any, packet: Any) -> list[Any] | None:
    """Return the frames of ``packet``, or ``None`` if it is corrupt. ``packet=None`` flushes."""
    try:
        return stream.codec_context.decode(packet)
    except av.FFmpegError:
        return None
