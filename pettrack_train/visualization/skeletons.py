"""Skeletons on still images, drawn with Pillow, and the style that video skeletons share.

The animal's left side is blue and its right side orange. This module does not import OpenCV, which
the base install lacks.
"""

import math
import re
from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

type Color = tuple[int, int, int]
type Edges = Sequence[tuple[int, int]]

LEFT_COLOR = (40, 170, 255)
RIGHT_COLOR = (255, 130, 20)
MIDLINE_COLOR = (250, 250, 150)
OUTLINE_COLOR = (15, 15, 20)
PANEL_COLOR = (38, 40, 48)
MIN_CONFIDENCE = 0.3  # a keypoint below it is drawn hollow, with thin bones
_SUPERSAMPLING = 3
_MAX_SUPERSAMPLED_SIZE = 1024  # pixels
_load_font = cache(ImageFont.load_default)


@cache
def get_keypoint_color(name: str) -> Color:
    """Return the colour of the side that the keypoint ``name`` contains."""
    words = set(re.split(r"[^a-z]+", name.lower()))
    if words & {"left", "l"}:
        return LEFT_COLOR
    return RIGHT_COLOR if words & {"right", "r"} else MIDLINE_COLOR


@cache
def get_bone_color(start_name: str, end_name: str) -> Color:
    """Return the colour of the bone between two keypoints."""
    side_colors = {get_keypoint_color(start_name), get_keypoint_color(end_name)} - {MIDLINE_COLOR}
    return side_colors.pop() if len(side_colors) == 1 else MIDLINE_COLOR


def compute_bone_width(animal_size: float, image_size: int) -> float:
    """Return a bone's width in pixels, from the longer sides of the animal and of the image."""
    return float(max(min(animal_size / 130, image_size / 150), 1.2))


def compute_font_size(image_size: int) -> int:
    """Return the height of label text in pixels, from the longer side of the image."""
    return max(11, image_size // 50)


def draw_text(image: Image.Image, text: str, corner: Sequence[float], font_size: int) -> None:
    """Draw outlined ``text`` in place, from its top left ``corner``."""
    position = max(0.0, float(corner[0])) + 3, max(0.0, float(corner[1])) + 2
    ImageDraw.Draw(image).text(
        position, text, "white", _load_font(font_size), stroke_width=2, stroke_fill=OUTLINE_COLOR
    )


def draw_skeleton(
    image: np.ndarray,
    points: np.ndarray,
    names: Sequence[str],
    edges: Edges,
    confidence: np.ndarray | None = None,
    *,
    bbox: np.ndarray | None = None,
    label: str = "",
) -> np.ndarray:
    """Return a copy of ``image`` with one animal's skeleton drawn on it.

    Args:
        image: (H, W, 3) RGB uint8.
        points: (P, 2) pixels. NaN points are omitted.
        names: the P keypoint names, which determine the colours.
        edges: pairs of keypoint indices.
        confidence: (P,) in [0, 1].
        bbox: left, top, width and height in pixels.
        label: text for the top left corner of ``bbox``, or of the image.
    """
    canvas = Image.fromarray(np.ascontiguousarray(image[..., :3]))
    points = np.asarray(points, dtype=float)
    if bbox is not None and min(bbox[2:]) > 0:
        corners = np.r_[bbox[:2], np.add(bbox[:2], bbox[2:])].tolist()
        ImageDraw.Draw(canvas, "RGBA").rectangle(corners, outline=(255, 255, 255, 150))
    if np.isfinite(points).all(axis=1).any():
        confidence = np.ones(len(points)) if confidence is None else np.asarray(confidence)
        _draw_bones(canvas, points, names, edges, confidence >= MIN_CONFIDENCE)
    if label:
        corner = (0, 0) if bbox is None else (bbox[0], bbox[1])
        draw_text(canvas, label, corner, compute_font_size(max(canvas.size)))
    return np.array(canvas)


def _draw_bones(
    canvas: Image.Image,
    points: np.ndarray,
    names: Sequence[str],
    edges: Edges,
    is_confident: np.ndarray,
) -> None:
    """Draw antialiased bones and keypoints on a supersampled layer, and composite it."""
    is_finite = np.isfinite(points).all(axis=1)
    # Pillow is very slow on a line that ends far outside the image.
    points = points.clip(-4 * max(canvas.size), 4 * max(canvas.size))
    low, high = points[is_finite].min(axis=0), points[is_finite].max(axis=0)
    width = compute_bone_width((high - low).max(), max(canvas.size))
    corner = np.clip(low - 2 * width, 0, canvas.size).astype(int)
    size = np.clip(high + 2 * width + 2, 0, canvas.size).astype(int) - corner + 1
    scale = _SUPERSAMPLING if size.max() <= _MAX_SUPERSAMPLED_SIZE else 1
    layer = Image.new("RGBA", tuple(size * scale))
    draw = ImageDraw.Draw(layer)
    points, width = (points - corner + 0.5) * scale - 0.5, width * scale
    for start, end in edges:
        line, color = (*points[start], *points[end]), get_bone_color(names[start], names[end])
        if not (is_finite[start] and is_finite[end]):
            continue
        if is_confident[start] and is_confident[end]:
            draw.line(line, fill=(*OUTLINE_COLOR, 170), width=round(1.8 * width))
            draw.line(line, fill=color, width=round(width))
        else:
            draw.line(line, fill=(*color, 170), width=max(1, round(width / 2)))
    for index in np.flatnonzero(is_finite).tolist():
        color = get_keypoint_color(names[index])
        circle = (*(points[index] - 1.4 * width), *(points[index] + 1.4 * width))
        fill, outline = (color, OUTLINE_COLOR) if is_confident[index] else (None, color)
        draw.ellipse(circle, fill=fill, outline=outline, width=max(1, round(width / 3)))
    layer = layer.reduce(scale)
    canvas.paste(layer, tuple(corner.tolist()), layer)


def draw_3d_views(
    points: np.ndarray, names: Sequence[str], edges: Edges, size: int = 256, label: str = ""
) -> np.ndarray:
    """Draw camera-space ``points`` (P, 3) in two orthographic views that show their depth.

    Returns:
        A (2 * size, size, 3) image: the view from the camera's right, above the view from the top.
    """
    center = (points.min(axis=0) + points.max(axis=0)) / 2
    pixels = (points - center) * 0.8 * size / max(np.ptp(points, axis=0).max(), 1e-9)
    views = {"from the right": pixels[:, [2, 1]], "from above": pixels[:, [0, 2]] * (1, -1)}
    panel = np.full((size, size, 3), PANEL_COLOR, np.uint8)
    return np.vstack(
        [
            draw_skeleton(panel, view + size / 2, names, edges, label=f"{label} {title}".strip())
            for title, view in views.items()
        ]
    )


def make_contact_sheet(
    images: Sequence[np.ndarray], column_count: int, cell_size: int = 256
) -> np.ndarray:
    """Arrange RGB ``images`` in a grid, each letterboxed to ``cell_size`` pixels."""
    grid_size = min(column_count, len(images)), math.ceil(len(images) / column_count)
    sheet = Image.new("RGB", (grid_size[0] * cell_size, grid_size[1] * cell_size), PANEL_COLOR)
    for index, image in enumerate(map(Image.fromarray, images)):
        width, height = (max(1, round(side * cell_size / max(image.size))) for side in image.size)
        row, column = divmod(index, column_count)
        left = column * cell_size + (cell_size - width) // 2
        top = row * cell_size + (cell_size - height) // 2
        sheet.paste(image.resize((width, height), Image.Resampling.LANCZOS), (left, top))
    return np.array(sheet)
