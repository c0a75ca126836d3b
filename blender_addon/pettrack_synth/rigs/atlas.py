"""A per-triangle UV atlas: each triangle has its own rectangle of texels.

A rig's UVs may be missing, mirrored, tiled or mapped to a palette. Its colours are resampled into
this atlas, in which painting a texel changes exactly one point of the surface.
"""

import numpy as np

_TARGET_TEXEL_COUNT = 400_000


def pack_uv_atlas(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """Pack the triangles' rectangles by the next-fit decreasing-height shelf algorithm.

    Returns:
        The UVs (F, 3, 2), which lie on texel centers, and the texture's (width, height).
    """
    edge_lengths = np.linalg.norm(vertices[faces[:, 1:]] - vertices[faces[:, :1]], axis=2)
    density = np.sqrt(_TARGET_TEXEL_COUNT / 2 / edge_lengths.prod(1).sum())
    cell_sizes = np.clip(np.rint(edge_lengths * density), 1, 255).astype(int) + 1
    width = max(256, int(np.sqrt(cell_sizes.prod(1).sum())))
    origins = np.zeros_like(cell_sizes)
    x = y = shelf_height = 0
    for face in np.argsort(-cell_sizes[:, 1], kind="stable").tolist():
        cell_width, cell_height = cell_sizes[face].tolist()
        if x + cell_width > width:
            x, y, shelf_height = 0, y + shelf_height, 0
        origins[face] = x, y
        x, shelf_height = x + cell_width, max(shelf_height, cell_height)
    size = width, y + shelf_height
    corners = origins[:, None] + (cell_sizes - 1)[:, None] * np.array([[0, 0], [1, 0], [0, 1]])
    return ((corners + 0.5) / size).astype(np.float32), size


def enumerate_texels(
    uv: np.ndarray, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the N texels of the triangles ``uv`` (F, 3, 2) in a texture of (width, height) ``size``.

    Returns:
        Each texel's flat pixel index (N,), face index (N,) and barycentric weights (N, 3).
    """
    corners = np.rint(uv * size - 0.5).astype(int)
    origins = corners[:, 0]
    cell_sizes = np.maximum(corners.max(1) - origins + 1, 2)
    counts = cell_sizes.prod(1)
    face_indices = np.arange(len(uv)).repeat(counts)
    cell_indices = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    rows, columns = np.divmod(cell_indices, cell_sizes[face_indices, 0])
    weights = np.stack([columns, rows], 1) / (cell_sizes[face_indices] - 1)
    # Texels beyond the hypotenuse repeat it, so that filtering reads no other colour.
    weights /= np.maximum(weights.sum(1, keepdims=True), 1)
    pixel_indices = (origins[face_indices, 1] + rows) * size[0] + origins[face_indices, 0] + columns
    barycentric = np.column_stack([1 - weights.sum(1), weights]).astype(np.float32)
    return pixel_indices, face_indices, barycentric
