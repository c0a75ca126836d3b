"""A scanline z-buffer rasterizer in NumPy.

Masks, depth and visibility come from it, so they need no second render and are identical for every
engine, device and Blender version.
"""

from dataclasses import dataclass

import numpy as np

NEAR_PLANE = 1e-3  # metres; a triangle with a nearer vertex is not drawn
_BATCH_PIXELS = 1 << 16  # small enough for the intermediate arrays to stay in the CPU cache


@dataclass(frozen=True)
class ZBuffer:
    """The nearest triangle at each pixel centre.

    Attributes:
        face: (H, W) triangle index, or -1 where there is none.
        depth: (H, W) z in metres, or 0 where there is no triangle.
    """

    face: np.ndarray
    depth: np.ndarray


def project_points(points: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
    """Project camera-space ``points`` (..., 3) to pixels (..., 2) with ``intrinsics`` (3, 3)."""
    return (points @ intrinsics[:2].T) / points[..., 2:]


def compute_signed_areas(pixels: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return twice the area (F,) of ``faces`` at ``pixels`` (2, V). Front faces are negative."""
    x, y = pixels.take(faces.T, axis=1, mode="clip")
    return (x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0])


def _expand_runs(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate runs of ``lengths``, and return each element's run index and offset in it."""
    ends = np.cumsum(lengths, dtype=np.intp)
    total = int(ends[-1]) if len(ends) else 0
    run_indices = np.cumsum(np.bincount(ends, minlength=total + 1)[:total])
    return run_indices, np.arange(total) - (ends - lengths).take(run_indices)


def _draw_scanlines(
    buffer: np.ndarray, setup: np.ndarray, face_ids: np.ndarray, width: int
) -> None:
    """Draw one span of pixels for each scanline of each triangle.

    Args:
        buffer: (H * W,) int64, with the float32 bits of 1 / z above the face id.
        setup: (12, F) edge and depth-plane coefficients, from ``rasterize_triangles``.
        face_ids: (F,) value to store for each triangle.
        width: Image width in pixels.
    """
    triangle, row = _expand_runs(setup[0].astype(np.intp))
    top, x0, y0, x1, y1, long_slope, upper_slope, lower_slope, w0, dw_dx, dw_dy = (
        coefficients.take(triangle, mode="clip") for coefficients in setup[1:]
    )
    y = top + row.astype(np.float32)
    # Adjacent triangles evaluate a shared edge from the same vertex, so they leave no gap.
    dy = y - y0
    long_x = x0 + dy * long_slope
    is_upper = (y < y1).astype(np.float32)  # a product is faster than np.where on a random mask
    short_x = (x0 + dy * upper_slope) * is_upper + (x1 + (y - y1) * lower_slope) * (1 - is_upper)
    start = np.ceil(np.minimum(long_x, short_x)).clip(0, width)
    stop = np.maximum(np.floor(np.maximum(long_x, short_x)) + 1, start).clip(0, width)
    span, offset = _expand_runs((stop - start).astype(np.intp))
    inverse_depth = (w0 + dy * dw_dy + (start - x0) * dw_dx).take(span)
    inverse_depth += dw_dx.take(span) * offset.astype(np.float32)
    # Positive floats sort like their bits, so one maximum selects both the depth and its face.
    keys = inverse_depth.view(np.int32).astype(np.int64) << 32
    keys |= face_ids.take(triangle).take(span)
    span_starts = y.astype(np.intp) * width + start.astype(np.intp)
    np.maximum.at(buffer, span_starts.take(span) + offset, keys)


def rasterize_triangles(
    pixels: np.ndarray, z: np.ndarray, faces: np.ndarray, size: tuple[int, int]
) -> ZBuffer:
    """Rasterize triangles with a depth test.

    Args:
        pixels: (V, 2) projected vertices, with pixel centres on integers.
        z: (V,) vertex depths in metres.
        faces: (F, 3) vertex indices.
        size: Image width and height in pixels.
    """
    width, height = map(int, size)  # NumPy integers would promote float32 to float64
    with np.errstate(all="ignore"):
        points = np.array([*pixels.T, 1 / np.where(z > NEAR_PLANE, z, np.nan)], np.float32)
        order = np.argsort(points[1])
        points = points.take(order, axis=1)
        # With the vertices ranked by y, a triangle's corners are sorted by integer comparisons.
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order))
        a, b, c = rank.take(faces.T)
        first, last = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
        corners = (first, a + b + c - first - last, last)
        (x0, y0, w0), (x1, y1, w1), (x2, y2, w2) = (points.take(i, axis=1) for i in corners)

        top = np.maximum(np.ceil(y0), 0)
        row_counts = np.minimum(np.floor(y2), height - 1) - top + 1
        area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        dw_dx = ((w1 - w0) * (y2 - y0) - (w2 - w0) * (y1 - y0)) / area
        dw_dy = ((x1 - x0) * (w2 - w0) - (x2 - x0) * (w1 - w0)) / area
        slopes = [
            np.where(dy > 0, dx / dy, np.float32(0))
            for dx, dy in ((x2 - x0, y2 - y0), (x1 - x0, y1 - y0), (x2 - x1, y2 - y1))
        ]
        left, right = np.minimum(np.minimum(x0, x1), x2), np.maximum(np.maximum(x0, x1), x2)
        in_frame = (row_counts > 0) & (right >= 0) & (left < width)
        drawn = np.flatnonzero(in_frame & (np.abs(area) > 1e-7) & np.isfinite(dw_dx))
    setup = np.stack([row_counts, top, x0, y0, x1, y1, *slopes, w0, dw_dx, dw_dy])
    setup = setup.take(drawn, axis=1)

    buffer = np.zeros(width * height, np.int64)
    pixel_costs = np.minimum(np.abs(area[drawn]) / 2, setup[0] * width) + 4 * setup[0]
    batch_indices = np.cumsum(pixel_costs, dtype=float).astype(np.int64) // _BATCH_PIXELS
    splits = np.flatnonzero(np.diff(batch_indices)) + 1
    for batch, ids in zip(np.split(setup, splits, 1), np.split(drawn + 1, splits), strict=True):
        _draw_scanlines(buffer, batch, ids, width)
    words = buffer.astype("<i8", copy=False).view("<i4").reshape(height, width, 2)
    face, inverse_depth = words[..., 0] - 1, words[..., 1].view("<f4")
    return ZBuffer(face, (face >= 0) / inverse_depth.copy().clip(1e-30, np.inf))


def compute_barycentric_weights(
    query_pixels: np.ndarray, pixels: np.ndarray, z: np.ndarray, faces: np.ndarray
) -> np.ndarray:
    """Return perspective-correct barycentric weights (N, 3).

    Args:
        query_pixels: (N, 2) positions to evaluate.
        pixels: (V, 2) projected vertices.
        z: (V,) vertex depths.
        faces: (N, 3) the triangle of each query.
    """
    offsets = pixels[faces] - query_pixels[:, None]
    after, before = np.roll(offsets, -1, 1), np.roll(offsets, 1, 1)
    weights = (after[..., 0] * before[..., 1] - after[..., 1] * before[..., 0]) / z[faces]
    return weights / weights.sum(1, keepdims=True)
