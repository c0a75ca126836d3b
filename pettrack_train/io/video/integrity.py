"""Detect truncated and malformed containers from the lengths that their elements declare.

FFmpeg's demuxers stop without an error at a truncation, and skip data that they cannot parse. The
duration in the header is no substitute: it may be absent, estimated from the file size, or that of
another stream.

Each parser takes the bytes at the start of an element (an MP4 box, a RIFF chunk, an EBML element,
an Ogg page, ...). It returns the bytes that the element requires and the bytes to the next header,
or ``None`` for an invalid header. An element of an unknown type requires 0 bytes, because cameras
append proprietary trailers.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_MAX_HEADER_BYTES = 27 + 255  # an Ogg page
_MATROSKA_PARENT_IDS = (b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75")  # Segment, Cluster
_MATROSKA_BLOCK_IDS = (b"\xa3", b"\xa0")  # SimpleBlock, BlockGroup
_ASF_GUIDS = (
    bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c"),  # Header Object
    bytes.fromhex("3626b2758e66cf11a6d900aa0062ce6c"),  # Data Object
)
_PADDING_BYTES = 1
_TS_SYNC_BYTE = 0x47
# The packet size, and the bytes from the sync byte to the packet's end: standard, AVCHD and DVB.
_TS_PACKET_LAYOUTS = ((188, 188), (192, 188), (204, 204))
_TAIL_BYTES = 1600
_GIF_TRAILER = b"\0;"
# In these formats the last frame ends the file.
_RAW_FRAME_DEMUXERS = ("dv", "yuv4mpegpipe")
# Other containers may have arbitrary data between their elements.
_CONTIGUOUS_DEMUXERS = ("avi", "flv", "matroska", "ogg")

type _ElementSize = tuple[int, int] | None


@dataclass(frozen=True)
class ContainerErrors:
    """The result of checking a container's structure.

    Attributes:
        is_truncated: Whether an element extends past the end of the file.
        malformed_offset: The byte offset of the first invalid header, or ``None``.
        is_inside_element: Whether that offset is inside a valid parent element. If it is not,
            the remaining bytes may be a harmless trailer.
    """

    is_truncated: bool = False
    malformed_offset: int | None = None
    is_inside_element: bool = False


def find_container_errors(path: Path, demuxer: str, packets_end: int) -> ContainerErrors:
    """Check the structure of a file. A format without a check has no errors.

    Args:
        path: The file.
        demuxer: FFmpeg's name for its format.
        packets_end: The byte offset at which its last video packet ends.
    """
    file_size = path.stat().st_size
    with path.open("rb") as file:
        if demuxer in _PARSERS:
            errors = _scan_elements(file, file_size, _PARSERS[demuxer])
            return (
                errors if demuxer in _CONTIGUOUS_DEMUXERS else ContainerErrors(errors.is_truncated)
            )
        file.seek(max(file_size - _TAIL_BYTES, 0))
        tail = file.read()
    if demuxer == "mpegts":
        sync_bytes = (set(tail[-offset::-size]) for size, offset in _TS_PACKET_LAYOUTS)
        return ContainerErrors({_TS_SYNC_BYTE} not in sync_bytes)
    if demuxer == "gif":
        return ContainerErrors(not tail.rstrip(b"\0\r\n").endswith(_GIF_TRAILER))
    return ContainerErrors(demuxer in _RAW_FRAME_DEMUXERS and packets_end != file_size)


def _scan_elements(
    file: BinaryIO, file_size: int, parse: Callable[[bytes], _ElementSize]
) -> ContainerErrors:
    position = required_end = 0
    while position < file_size:
        file.seek(position)
        sizes = parse(file.read(_MAX_HEADER_BYTES).ljust(_MAX_HEADER_BYTES, b"\0"))
        is_inside = position < required_end
        if sizes is None or (is_inside and position + max(sizes) > required_end + _PADDING_BYTES):
            return ContainerErrors(required_end > file_size, position, is_inside)
        required_end = max(required_end, position + sizes[0])
        position += sizes[1]
    return ContainerErrors(required_end > file_size)


def _parse_mp4_box(header: bytes) -> _ElementSize:
    length = int.from_bytes(header[:4])
    if length == 1:  # A 64-bit length follows the type.
        length = int.from_bytes(header[8:16])
    if length < 8:
        return None
    return (length if header[4:8] in (b"mdat", b"moof", b"moov") else 0), length


def _parse_ivf_frame(header: bytes) -> _ElementSize:
    length = 32 if header[:4] == b"DKIF" else 12 + int.from_bytes(header[:4], "little")
    return length, length


def _parse_avi_chunk(header: bytes) -> _ElementSize:
    fourcc = header[:4]
    if not re.fullmatch(rb"[\w ]{4}", fourcc):
        return None
    length = 8 + int.from_bytes(header[4:8], "little")
    # Some cameras write a wrong RIFF length, and a recorder that cannot seek writes none.
    if fourcc == b"RIFF" or (fourcc == b"LIST" and header[4:8] == b"\xff" * 4):
        return 12, 12
    if fourcc == b"LIST" and header[8:12] == b"movi":
        return length, 12
    is_standard = re.fullmatch(rb"LIST|idx1|\d\d\w\w", fourcc)
    return (length if is_standard else 0), length + length % 2


def _parse_matroska_element(header: bytes) -> _ElementSize:
    # The ID and the length are EBML variable-length integers.
    id_size = 9 - header[0].bit_length()
    length_size = 9 - header[id_size].bit_length()
    if id_size > 4 or length_size > 8:
        return None
    header_size = id_size + length_size
    unknown_length = 2 ** (7 * length_size) - 1
    length = int.from_bytes(header[id_size:header_size]) & unknown_length
    total_size = header_size if length == unknown_length else header_size + length
    if header[:id_size] in _MATROSKA_PARENT_IDS:
        return total_size, header_size
    return (total_size if header[:id_size] in _MATROSKA_BLOCK_IDS else 0), total_size


def _parse_asf_object(header: bytes) -> _ElementSize:
    length = int.from_bytes(header[16:24], "little")
    return (length, length) if length >= 24 and header[:16] in _ASF_GUIDS else None


def _parse_flv_tag(header: bytes) -> _ElementSize:
    if header[:3] == b"FLV":
        return 13, 13
    length = 15 + int.from_bytes(header[1:4])
    return (length, length) if header[0] in (8, 9, 18) else None  # audio, video, script data


def _parse_ogg_page(header: bytes) -> _ElementSize:
    length = 27 + header[26] + sum(header[27 : 27 + header[26]])
    return (length, length) if header[:4] == b"OggS" else None


def _parse_mpeg_packet(header: bytes) -> _ElementSize:
    if header[:3] != b"\0\0\1":
        return None
    if header[3] == 0xB9:  # program end code
        length = 4
    elif header[3] == 0xBA:  # pack header, of MPEG-2 or MPEG-1
        length = 14 + (header[13] & 7) if header[4] >> 6 == 1 else 12
    else:
        length = 6 + int.from_bytes(header[4:6])
    return length, length


_PARSERS: dict[str, Callable[[bytes], _ElementSize]] = {
    "asf": _parse_asf_object,
    "avi": _parse_avi_chunk,
    "flv": _parse_flv_tag,
    "ivf": _parse_ivf_frame,
    "matroska": _parse_matroska_element,
    "mov": _parse_mp4_box,
    "mpeg": _parse_mpeg_packet,
    "ogg": _parse_ogg_page,
}
