"""Rasterize hair as thin curves with a depth test, and light it like the skin at its roots.

Each pixel has 2 x 2 subsamples, and each subsample stores the last strand segment drawn over it.
The same buffer gives the mask its hair and, with every engine, the image its hair.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image

from ...geometry.colour import DISPLAY_GAMMA
from ...geometry.columns import project_columns
from ...geometry.rasterizer import NEAR_PLANE
from ...scene.types import Animal, Camera, Hair

_STRANDS_PER_CLUMP = 4
# By segment, from root to tip. The coat is darker near the skin.
_SEGMENT_OPACITY = np.array([0.6, 0.8, 0.58, 0.3], np.float32)
_SEGMENT_BRIGHTNESS = np.array([0.9, 0.98, 1.04, 1.1], np.float32)
_SEGMENT_COUNT = len(_SEGMENT_OPACITY)
# The x offset, y offset and brightness of each strand. They are fixed, so clips do not flicker.
_STRAND_JITTER = (
    np.random.default_rng(0).uniform(-1, 1, (3, _STRANDS_PER_CLUMP, 1021)).astype(np.float32)
)
_BRIGHTNESS_JITTER = 0.035
_NAP_DARKENING = 0.12  # of a clump that points at the camera
_TIP_CONVERGENCE = 0.4  # fraction by which a clump narrows towards its tip
_MAX_LENGTH = 5  # image sides; a longer strand passes next to the lens, and is drawn dotted
_MAX_CLUMP_RADIUS = 5.0  # pixels
# Withers heights by which a strand or a root may lie behind the animal's skin and still be drawn.
_STRAND_DEPTH_TOLERANCE, _ROOT_DEPTH_TOLERANCE = 0.025, 0.07
_OPAQUE_WHISKER_LENGTH = 120.0  # pixels
_FIXED_POINT_ONE = 1 << 13  # four subsamples sum within 16 bits


@dataclass(frozen=True)
class Strands:
    """One animal's rasterized hair: N drawn clumps that cover P pixels.

    Attributes:
        hair: The hair in world space.
        clumps: (N,) indices into ``hair``.
        root_pixels: (N,) flat pixel index of each root, or -1 if it is occluded.
        depths: (N,) z in metres.
        opacity: (N,) factors on the segments' opacity.
        brightness: (N,) factors on the segments' brightness.
        pixels: (P,) flat pixel indices.
        subsamples: (4, P) 0 for no hair, or 1 + a flat index into (segment, strand, clump).
    """

    hair: Hair
    clumps: np.ndarray
    root_pixels: np.ndarray
    depths: np.ndarray
    opacity: np.ndarray
    brightness: np.ndarray
    pixels: np.ndarray
    subsamples: np.ndarray

    def _compute_alpha(self) -> np.ndarray:
        """Return the opacity by (segment, strand, clump)."""
        return (_SEGMENT_OPACITY[:, None, None] * self.opacity).repeat(_STRANDS_PER_CLUMP, 1)

    def find_covered_pixels(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the flat pixels of ``mask`` (H, W) with hair alpha over 0.5, and their clumps."""
        candidates = np.flatnonzero(mask.take(self.pixels))
        subsamples = self.subsamples.take(candidates, axis=1)
        is_covered = np.append(np.float32(0), self._compute_alpha()).take(subsamples).mean(0) > 0.5
        clumps = (subsamples.max(0)[is_covered] - 1) % len(self.clumps)
        return self.pixels[candidates[is_covered]], clumps

    def _compute_colours(self, skin_pixels: np.ndarray) -> np.ndarray:
        """Return the clumps' sRGB (3, N), lit like their roots in ``skin_pixels`` (H * W, 4)."""
        hair_albedo, root_albedo = (
            colours.take(self.clumps, axis=1) ** (1 / DISPLAY_GAMMA)
            for colours in (self.hair.colours, self.hair.root_colours)
        )
        rendered = skin_pixels.take(self.root_pixels, axis=0).T / np.float32(255)
        is_visible = (self.root_pixels >= 0) & (rendered[3] > 0.25)
        mean_light = (rendered[:3] @ is_visible + 0.1) / (root_albedo @ is_visible + 0.1)
        light = np.where(
            is_visible, rendered[:3] / root_albedo, mean_light[:, None].astype(np.float32)
        )
        # A specular highlight on dark skin would overestimate the light on a pale hair.
        is_pale = hair_albedo > 1.5 * root_albedo
        return hair_albedo * np.where(is_pale, np.minimum(light, 1.0), light)

    def blend_into(self, output_pixels: np.ndarray, skin_pixels: np.ndarray) -> None:
        """Composite over RGBA ``output_pixels`` (H * W, 4), with light from ``skin_pixels``."""
        jitter = 1 + _BRIGHTNESS_JITTER * _STRAND_JITTER[2].take(self.clumps, axis=1, mode="wrap")
        brightness = _SEGMENT_BRIGHTNESS[:, None, None] * (jitter * self.brightness)
        alpha = self._compute_alpha() * _FIXED_POINT_ONE
        # Premultiplied 16-bit RGBA, so that one 64-bit addition sums all four channels.
        palette = np.zeros((1 + alpha.size, 4), np.uint16)
        for channel, colour in enumerate(self._compute_colours(skin_pixels)):
            palette[1:, channel] = (np.minimum(colour * brightness, 1) * alpha).ravel()
        palette[1:, 3] = alpha.ravel()
        sums = palette.view(np.uint64).take(self.subsamples, mode="clip").sum(0)
        rgba = np.ascontiguousarray(sums.view(np.uint16).reshape(-1, 4).T, np.float32)
        rgba *= np.float32(255 / 4 / _FIXED_POINT_ONE)
        below = np.ascontiguousarray(output_pixels.take(self.pixels, axis=0).T, np.float32)
        transmitted = below[3] * (1 - rgba[3] / 255)
        rgba[3] += transmitted
        rgba[:3] = (255 * rgba[:3] + transmitted * below[:3]) / (rgba[3] + np.float32(1e-3))
        blended = np.ascontiguousarray((rgba + 0.5).astype(np.uint8).T)
        output_pixels.view(np.uint32)[:, 0][self.pixels] = blended.view(np.uint32)[:, 0]


@cache
def _compute_bezier_basis(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return ``count`` curve parameters from 0 to 1, and their cubic Bernstein basis (4, count)."""
    t = np.linspace(0, 1, count, dtype=np.float32)
    return t, np.stack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3])


def _group_by_length(lengths: np.ndarray, max_length: int) -> Iterator[tuple[np.ndarray, int]]:
    """Yield clump indices, shortest first, with a step count that leaves no subsample gaps."""
    half_octaves = np.ceil(2 * np.log2(np.clip(2 * lengths, 4, 2 * max_length))).astype(int)
    for level in np.unique(half_octaves):
        yield np.flatnonzero(half_octaves == level), int(2 ** (level / 2))


def _upsample_image(image: np.ndarray) -> np.ndarray:
    """Return ``image`` (H, W) with each pixel repeated for its subsamples, (2 H, 2 W)."""
    return np.stack([image, image], 2).repeat(2, axis=0).reshape(2 * len(image), -1)


def _draw_subsamples(
    curves: np.ndarray,
    lengths: np.ndarray,
    strand_offsets: np.ndarray,
    skin_limit: np.ndarray,
    depth: np.ndarray,
    fringe: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw N clumps, and return ``Strands.pixels`` and ``Strands.subsamples``.

    Args:
        curves: (3, 4, N) Bézier points as pixel x, pixel y and depth.
        lengths: (N,) curve lengths in pixels.
        strand_offsets: (2, strands, N) offsets from the curves at their roots, in subsamples.
        skin_limit: (H, W) maximum depth of hair over the animal's skin, and 0 elsewhere.
        depth: (H, W) depth of the opaque layer.
        fringe: Fraction of each curve that may be drawn outside the animal's skin.
    """
    (height, width), clump_count = depth.shape, len(lengths)
    if not clump_count:
        return np.zeros(0, np.intp), np.zeros((4, 0), np.int32)
    # Points outside the image are clamped to a border of one pixel that fails every depth test.
    # The buffers cover only the padded pixels around the convex hull of the control points.
    margin = np.abs(strand_offsets).max() / 2 + 1
    bounds = np.array([curves[:2].min((1, 2)) - margin, curves[:2].max((1, 2)) + margin]) + 1.5
    (left, top), (right, bottom) = bounds.clip(0, (width + 1, height + 1)).astype(int).tolist()
    crop_height, crop_width = bottom + 1 - top, right + 1 - left
    crop = np.s_[max(top - 1, 0) : bottom, max(left - 1, 0) : right]
    padding = (int(top == 0), int(bottom > height)), (int(left == 0), int(right > width))
    touches_border = np.any(padding)
    skin_limit, depth = skin_limit[crop], depth[crop]
    fringe_limit = np.maximum(skin_limit, np.where(depth > 0, depth, np.float32(np.inf)))
    skin_limit, fringe_limit = (
        _upsample_image(np.pad(limit, padding)) for limit in (skin_limit, fringe_limit)
    )
    buffer = np.zeros(skin_limit.size + 1, np.int32)  # index -1 receives the occluded points
    for group, step_count in _group_by_length(lengths, _MAX_LENGTH * max(width, height)):
        t, basis = _compute_bezier_basis(step_count)
        points = curves.take(group, axis=2).swapaxes(1, 2) @ basis
        centers, z = 2 * points[:2] + 3, points[2]
        taper = 1 - np.float32(_TIP_CONVERGENCE) * t[None]
        fringe_steps = int(np.searchsorted(t, fringe, "right")) if fringe else 0
        segments = np.minimum(t * _SEGMENT_COUNT, _SEGMENT_COUNT - 1).astype(np.int32)
        ids = group.astype(np.int32)[:, None] + (1 + segments * _STRANDS_PER_CLUMP * clump_count)
        for offsets in strand_offsets.take(group, axis=2).swapaxes(0, 1):
            x, y = coordinates = np.dot(offsets.reshape(-1, 1), taper).reshape(centers.shape)
            coordinates += centers
            if touches_border:
                x.clip(0, 2 * width + 3, out=x)
                y.clip(0, 2 * height + 3, out=y)
            columns, rows = coordinates.astype(np.int32)
            rows *= 2 * crop_width
            rows += columns
            rows -= 4 * top * crop_width + 2 * left
            indices = rows.astype(np.intp)
            limits = (fringe_limit if fringe_steps else skin_limit).take(indices, mode="clip")
            if 0 < fringe_steps < step_count:
                limits[:, fringe_steps:] = skin_limit.take(indices[:, fringe_steps:])
            indices |= (z < limits).view(np.int8) - np.int8(1)
            buffer[indices.ravel()] = ids.ravel()
            ids += clump_count
    # Each 64-bit word holds two horizontally adjacent subsamples.
    words = buffer[:-1].view(np.int64).reshape(crop_height, 2, crop_width)
    covered = np.flatnonzero((words[:, 0] | words[:, 1]) != 0)
    rows = covered // crop_width
    columns = covered - rows * crop_width
    subsample_offsets = np.array([0, 1, 2 * crop_width, 2 * crop_width + 1])[:, None]
    subsamples = buffer.take(2 * (covered + rows * crop_width) + subsample_offsets, mode="clip")
    return (rows + top - 1) * width + columns + left - 1, subsamples


def rasterize_strands(
    animal: Animal, skin_mask: np.ndarray, depth: np.ndarray, camera: Camera
) -> Strands:
    """Rasterize ``animal.hair``, given its ``skin_mask`` and the opaque ``depth`` (H, W)."""
    hair, (width, height), focal = animal.hair, camera.size, np.float32(camera.focal_length)
    assert hair is not None
    curves = project_columns(camera.projection, hair.curves.reshape(3, -1)).reshape(3, 4, -1)
    columns, rows = np.rint(curves[:2, 0]).astype(np.intp)
    roots = rows.clip(0, height - 1) * width + columns.clip(0, width - 1)
    max_root_depths = depth.take(roots) + _ROOT_DEPTH_TOLERANCE * animal.withers_height
    has_visible_root = (curves[2, 0] < max_root_depths) & skin_mask.take(roots)
    clumps = np.flatnonzero((has_visible_root | hair.is_long) & (curves[2].min(0) > NEAR_PLANE))
    clumps = clumps[np.argsort(-curves[2, 3].take(clumps))]  # painter's algorithm
    curves, widths = curves.take(clumps, axis=2), hair.widths.take(clumps)
    dx, dy = np.diff(curves[:2], axis=1)
    lengths = np.sqrt(dx**2 + dy**2).sum(0)
    radii = np.minimum(widths * (focal / 2) / curves[2, 0], _MAX_CLUMP_RADIUS)
    jitter = _STRAND_JITTER[:2].take(clumps, axis=2, mode="wrap")
    offsets = 2 * jitter * (radii + 0.5) * (widths > 0)
    tolerance = np.float32(_STRAND_DEPTH_TOLERANCE * animal.withers_height)
    skin_limit = (depth + tolerance) * skin_mask
    pixels, subsamples = _draw_subsamples(curves, lengths, offsets, skin_limit, depth, hair.fringe)

    whisker_opacity = np.clip(lengths / _OPAQUE_WHISKER_LENGTH + 0.25, 0, 1)
    opacity = np.where(widths > 0, np.float32(1), whisker_opacity)
    opacity[hair.is_long.take(clumps)] *= np.float32(1 / _SEGMENT_OPACITY.max())
    depth_extents = (curves[2, 3] - curves[2, 0]) * focal / curves[2, 0]  # pixels
    view_cosines = depth_extents / (np.hypot(depth_extents, lengths) + np.float32(1e-6))
    return Strands(
        hair=hair,
        clumps=clumps,
        root_pixels=np.where(has_visible_root, roots, -1).take(clumps),
        depths=curves[2, 2],
        opacity=opacity,
        brightness=1 + _NAP_DARKENING * np.minimum(view_cosines, 0.4),
        pixels=pixels,
        subsamples=subsamples,
    )


def composite_hair(image: Image.Image, hair: dict[int, Strands]) -> Image.Image:
    """Return the RGBA ``image`` of the opaque layer with ``hair`` over it, from back to front."""
    if not hair:
        return image
    skin_pixels = np.asarray(image)
    output_pixels = skin_pixels.copy()
    for strands in sorted(hair.values(), key=lambda s: -s.depths.sum() / max(len(s.depths), 1)):
        strands.blend_into(output_pixels.reshape(-1, 4), skin_pixels.reshape(-1, 4))
    return Image.fromarray(output_pixels)
