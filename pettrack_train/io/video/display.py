"""Convert decoded frames to what a player displays: progressive, upright, square-pixel RGB."""

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, Self

import av
import av.filter
import numpy as np

from pettrack_train.io.video.container import to_fraction
from pettrack_train.io.video.tone_mapping import HLG, PQ, format_cube_lut

# H.273 codes of the YUV matrices that the scale filter converts.
_SUPPORTED_MATRICES = (1, 4, 5, 6, 7, 9)
_ASPECT_TOLERANCE = 0.005  # relative; a smaller difference is rounding
# The direction of the transpose filter, by whether x and y are flipped after transposing.
_TRANSPOSE_DIRECTIONS = {
    (False, False): "cclock_flip",
    (True, False): "clock",
    (False, True): "cclock",
    (True, True): "clock_flip",
}


@dataclass(frozen=True)
class DisplayTransform:
    """How a stream is displayed: scaled, then transposed, then flipped.

    Attributes:
        scaled_size: The width and height with square pixels, before transposing.
        is_transposed: Whether x and y are exchanged.
        flips: Whether x and y are flipped.
        transfer: The H.273 code of the transfer function.
        primaries: The H.273 code of the color primaries.
        aspect_override: The container's pixel aspect ratio, divided by that of the bitstream.
    """

    scaled_size: tuple[int, int]
    is_transposed: bool = False
    flips: tuple[bool, bool] = (False, False)
    transfer: int = 0
    primaries: int = 0
    aspect_override: float = 1.0

    @classmethod
    def from_stream(cls, stream: Any, first_frame: Any) -> Self:
        """Read the transform from a PyAV stream and its first decoded frame."""
        matrix = first_frame.side_data.get("DISPLAYMATRIX")
        # The entries are named as in ISO 14496-12.
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, "i4")[:5]
        is_transposed = bool(abs(b) > abs(a))
        x_scale, y_scale = (c, b) if is_transposed else (a, d)
        pixel_aspect = to_fraction(stream.sample_aspect_ratio) or 1
        return cls(
            scaled_size=(max(round(first_frame.width * pixel_aspect), 1), first_frame.height),
            is_transposed=is_transposed,
            flips=(bool(x_scale < 0), bool(y_scale < 0)),
            transfer=stream.codec_context.color_trc,
            primaries=stream.codec_context.color_primaries,
            aspect_override=float(
                pixel_aspect / (to_fraction(stream.codec_context.sample_aspect_ratio) or 1)
            ),
        )

    @property
    def size(self) -> tuple[int, int]:
        """The displayed width and height in pixels."""
        return self.scaled_size[::-1] if self.is_transposed else self.scaled_size

    def convert_frames[Tag](
        self, frames: Iterable[tuple[Tag, Any]], deinterlace: bool = True
    ) -> Iterator[tuple[Tag, np.ndarray]]:
        """Convert ``(tag, PyAV frame)`` pairs to ``(tag, (H, W, 3) uint8 RGB)`` pairs.

        The size and the pixel format of the frames may change within the stream. A frame with
        another aspect ratio is scaled to fit :attr:`size`, and centered between black bars.
        """
        graph = graph_format = None
        is_interlaced = False
        # The deinterlacer outputs a frame only after it has received the next one.
        pending_tags = deque[Tag]()
        for frame_index, (tag, frame) in enumerate(frames):
            is_interlaced = is_interlaced or (deinterlace and frame.interlaced_frame)
            color_format = frame.format.name, frame.colorspace, frame.color_range
            frame_format = frame.width, frame.height, color_format, is_interlaced
            if frame_format != graph_format:
                yield from _push_frame(graph, None, pending_tags)
                graph_format = frame_format
                graph = self._build_graph(frame, is_interlaced)
            frame.pts = frame_index
            pending_tags.append(tag)
            yield from _push_frame(graph, frame, pending_tags)
        yield from _push_frame(graph, None, pending_tags)

    def _build_graph(self, frame: Any, is_interlaced: bool) -> av.filter.Graph:
        """Return the FFmpeg filter graph for frames with the format of ``frame``."""
        graph = av.filter.Graph()
        source = graph.add(
            "buffer",
            video_size=f"{frame.width}x{frame.height}",
            pix_fmt=frame.format.name,
            time_base="1/1",
            colorspace=str(frame.colorspace),
            range=str(frame.color_range),
        )
        # The scale filter acts on these tags, and rejects values that it does not support.
        color_tags = {"color_trc": "unknown", "color_primaries": "unknown"}
        if frame.colorspace not in _SUPPORTED_MATRICES and not frame.format.is_rgb:
            color_tags["colorspace"] = "unknown"
        nodes = [source, graph.add("setparams", **color_tags)]
        if is_interlaced:
            nodes.append(graph.add("bwdif", mode="send_frame", deint="interlaced"))
        width, height = self.scaled_size
        low, high = 1 - _ASPECT_TOLERANCE, 1 + _ASPECT_TOLERANCE
        # The frame's display aspect ratio relative to the output's, which FFmpeg evaluates.
        ratio = f"(dar*{self.aspect_override * height / width})"
        nodes.append(
            graph.add(
                "scale",
                w=f"if(lt({ratio},{low}),max(1,round({width}*{ratio})),{width})",
                h=f"if(gt({ratio},{high}),max(1,round({height}/{ratio})),{height})",
                flags="bilinear",
                eval="frame",
            )
        )
        if self.transfer in (HLG, PQ):
            with tempfile.TemporaryDirectory() as temp_directory:
                lut_path = Path(temp_directory, "table.cube")
                lut_path.write_text(format_cube_lut(self.transfer, self.primaries))
                nodes += [
                    graph.add("format", pix_fmts="gbrp16le"),
                    graph.add("lut3d", file=str(lut_path)),
                    graph.add("scale", sws_dither="none"),
                ]
        nodes.append(graph.add("format", pix_fmts="rgb24"))
        nodes.append(graph.add("pad", w=str(width), h=str(height), x="-1", y="-1", eval="frame"))
        if self.is_transposed:
            nodes.append(graph.add("transpose", dir=_TRANSPOSE_DIRECTIONS[self.flips]))
        else:
            nodes += map(graph.add, compress(("hflip", "vflip"), self.flips))
        graph.link_nodes(*nodes, graph.add("buffersink")).configure()
        return graph


def _push_frame[Tag](graph: Any, frame: Any, tags: deque[Tag]) -> Iterator[tuple[Tag, np.ndarray]]:
    """Push ``frame`` into ``graph`` (``None`` flushes it), and yield the available output."""
    if graph is None:
        return
    graph.push(frame)
    while tags:
        try:
            output = graph.pull()
        except av.BlockingIOError, av.EOFError:
            return
        yield tags.popleft(), np.ascontiguousarray(output.to_ndarray())
