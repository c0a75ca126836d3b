"""Skeletons on video frames, drawn in place with a few batched OpenCV calls.

The style is that of ``skeletons.py``, whose supersampling is too slow for video.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from PIL import Image

from pettrack_train.visualization import skeletons
from pettrack_train.visualization.skeletons import OUTLINE_COLOR, Color, Edges

SUBPIXEL_BITS = 4  # OpenCV's ``shift``
_MAX_COORDINATE = 2**15  # pixels
_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 11)
_UNIT_CIRCLE = np.column_stack([np.cos(_CIRCLE_ANGLES), np.sin(_CIRCLE_ANGLES)])
_LOW_CONFIDENCE_BRIGHTNESS = 0.75


def to_fixed_point(pixels: np.ndarray) -> Any:
    """Convert pixel coordinates to int32 with ``SUBPIXEL_BITS`` fractional bits."""
    clipped = pixels.clip(-_MAX_COORDINATE, _MAX_COORDINATE)
    return (clipped * 2**SUBPIXEL_BITS).round().astype(np.int32, order="C")


def draw_lines(canvas: np.ndarray, lines: np.ndarray, color: Sequence[int], width: int = 1) -> None:
    """Draw antialiased polylines (N, K, 2) in pixels. A line of zero length is a dot."""
    if len(lines):
        cv2.polylines(
            canvas, to_fixed_point(lines), False, color, width, cv2.LINE_AA, SUBPIXEL_BITS
        )


def draw_circles(canvas: np.ndarray, centers: np.ndarray, radius: float, color: Color) -> None:
    """Draw thin circles of ``radius`` pixels around ``centers`` (N, 2)."""
    draw_lines(canvas, centers[:, None] + radius * _UNIT_CIRCLE, color)


def draw_label(canvas: np.ndarray, text: str, corner: Sequence[float] = (0, 0)) -> None:
    """Draw one line of ``text`` from its top left ``corner``, clipped to ``canvas``."""
    pixels, alpha = _rasterize_text(text, skeletons.compute_font_size(max(canvas.shape)))
    left, top = (max(0, int(coordinate)) for coordinate in corner)
    region = canvas[top : top + pixels.shape[0], left : left + pixels.shape[1]]
    visible = slice(region.shape[0]), slice(region.shape[1])
    if region.size:
        region[:] = cv2.blendLinear(pixels[visible], region, alpha[visible], 1 - alpha[visible])


@lru_cache(128)
def _rasterize_text(text: str, font_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the RGB pixels of ``text`` and its float32 alpha."""
    layer = Image.new("RGBA", (font_size * (len(text) + 1), 2 * font_size), (*OUTLINE_COLOR, 0))
    skeletons.draw_text(layer, text, (0, 0), font_size)
    pixels = np.array(layer.crop((0, 0, *(layer.getbbox() or (0, 0, 1, 1))[2:])))
    return pixels[..., :3].copy(), pixels[..., 3].astype(np.float32) / 255


class SkeletonDrawer:
    """Draws one keypoint set. ``outline`` adds dark borders, for contrast on a video frame."""

    def __init__(self, names: Sequence[str], edges: Edges, outline: bool = True) -> None:
        self._outline = outline
        self.edges = np.array(edges, int).reshape(-1, 2)
        point_colors = list(map(skeletons.get_keypoint_color, names))
        bone_colors = [skeletons.get_bone_color(names[start], names[end]) for start, end in edges]
        # For each colour, the masks of its keypoints and of its bones.
        self._color_groups = [
            (
                color,
                *(np.array([c == color for c in cs], bool) for cs in (point_colors, bone_colors)),
            )
            for color in (skeletons.LEFT_COLOR, skeletons.MIDLINE_COLOR, skeletons.RIGHT_COLOR)
        ]

    def draw(
        self, canvas: np.ndarray, points: np.ndarray, confidence: np.ndarray | float = 1.0
    ) -> None:
        """Draw ``points`` (P, 2) with ``confidence`` (P,) on an RGB image. NaN is omitted."""
        is_finite = np.isfinite(points).all(axis=1)
        if not is_finite.any():
            return
        is_confident = is_finite & (confidence >= skeletons.MIN_CONFIDENCE)
        animal_size = np.ptp(points[is_finite], axis=0).max()
        width = skeletons.compute_bone_width(animal_size, max(canvas.shape))
        # OpenCV's antialiased lines are about one pixel wider than requested.
        line_width, dot_width = max(1, round(width - 0.5)), round(2.4 * width - 1)
        bones, dots = points[self.edges], points[:, None].repeat(2, axis=1)
        is_solid = is_confident[self.edges].all(axis=1)
        is_faint = is_finite[self.edges].all(axis=1) & ~is_solid
        if self._outline:
            draw_lines(canvas, bones[is_solid], OUTLINE_COLOR, line_width + 1)
        for color, _, bone_mask in self._color_groups:
            dimmed = [int(_LOW_CONFIDENCE_BRIGHTNESS * channel) for channel in color]
            draw_lines(canvas, bones[bone_mask & is_faint], dimmed)
            draw_lines(canvas, bones[bone_mask & is_solid], color, line_width)
        if self._outline:
            draw_lines(canvas, dots[is_confident], OUTLINE_COLOR, dot_width + 2)
        for color, point_mask, _ in self._color_groups:
            draw_lines(canvas, dots[point_mask & is_confident], color, dot_width)
            draw_circles(canvas, points[point_mask & is_finite & ~is_confident], 1.3 * width, color)
