"""Mesh primitives built on regular grids: textured patches, tubes and surfaces of revolution.

trimesh has similar primitives, but would have to be bundled with the Blender extension.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from .mesh import Mesh, compute_vertex_normals, concatenate_meshes
from .rotations import compute_shortest_rotation, normalize_vectors

TILE_SIZE = 32  # texels along each side of a patch's texture
TILE_V, TILE_U = (np.mgrid[:TILE_SIZE, :TILE_SIZE].astype(np.float32) + 0.5) / TILE_SIZE
_REVOLUTION_SEGMENTS = 24
_MAX_ALBEDO = 0.9


@dataclass(frozen=True)
class Patch:
    """One or more regular grids of control points that share a texture tile.

    Attributes:
        points: (..., rows, columns, 3). The normal is the column direction cross the row direction.
        tile: (TILE_SIZE, TILE_SIZE, 3) linear RGB, with v along the rows and u along the columns.
        is_closed: Whether the last column connects to the first.
    """

    points: np.ndarray
    tile: np.ndarray
    is_closed: bool = True

    def apply_transform(self, linear: np.ndarray, translation: np.ndarray) -> "Patch":
        """Return a copy transformed by ``linear`` (3, 3) and then ``translation`` (3,)."""
        return replace(self, points=self.points @ linear.T + translation)


def create_uniform_tile(colour: ArrayLike) -> np.ndarray:
    """Return a texture tile of one linear RGB ``colour``."""
    return np.broadcast_to(np.asarray(colour, np.float32), (TILE_SIZE, TILE_SIZE, 3))


@cache
def compute_unit_circle(count: int) -> np.ndarray:
    """Return ``count`` evenly spaced points (count, 2) on the unit circle, starting at +x."""
    angles = 2 * np.pi * np.arange(count) / count
    return np.column_stack([np.cos(angles), np.sin(angles)])


@cache
def _triangulate_grids(
    grid_count: int, row_count: int, column_count: int, is_closed: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the faces (F, 3) of consecutive grids, and their tile coordinates (F, 3, 2)."""
    quad_count = column_count if is_closed else column_count - 1
    rows, columns = np.mgrid[: row_count - 1, :quad_count].reshape(2, -1, 1)
    rows = np.add(rows, (0, 0, 1, 0, 1, 1)).ravel()
    columns = np.add(columns, (0, 1, 1, 0, 1, 0)).ravel()
    grid_offsets = row_count * column_count * np.arange(grid_count)[:, None]
    faces = rows * column_count + columns % column_count + grid_offsets
    # The margin in v keeps bilinear filtering inside the tile.
    uv = np.column_stack([columns / quad_count, 0.02 + 0.96 * rows / (row_count - 1)])
    uv = np.tile(uv, (grid_count, 1))
    return faces.reshape(-1, 3).astype(np.int32), uv.reshape(-1, 3, 2).astype(np.float32)


def tessellate_patches(patches: Sequence[Patch]) -> Mesh:
    """Return ``patches`` as one mesh, with their tiles stacked in one texture atlas."""
    tiles = {id(patch.tile): patch.tile for patch in patches}
    meshes = []
    for patch in patches:
        grids = patch.points.reshape(-1, *patch.points.shape[-3:])
        faces, uv = _triangulate_grids(*grids.shape[:3], patch.is_closed)
        uv = uv + np.array([0, list(tiles).index(id(patch.tile))], np.float32)
        uv[..., 1] /= len(tiles)
        meshes.append(Mesh(grids.reshape(-1, 3).astype(np.float32), faces, uv=uv))
    mesh = concatenate_meshes(meshes)
    texture = np.ones((TILE_SIZE * len(tiles), TILE_SIZE, 4), np.float32)
    texture[..., :3] = np.minimum(np.concatenate(list(tiles.values())), _MAX_ALBEDO)
    normals = compute_vertex_normals(mesh.vertices, mesh.faces)
    return replace(mesh, normals=normals, texture=texture, specular=0.02)


def build_tube(
    path: ArrayLike,
    radii: ArrayLike,
    tile: np.ndarray,
    seam_direction: ArrayLike = (0.1, 0.2, 1),
    side_count: int = 8,
) -> Patch:
    """Sweep an ellipse along one or more polylines.

    Args:
        path: (..., N, 3) centre lines.
        radii: A scalar, (N,), or (N, 2) for the radii towards and across ``seam_direction``.
        tile: The texture tile.
        seam_direction: (3,) direction in which u is 0. It must not be parallel to ``path``.
        side_count: Number of vertices in each ring.
    """
    path, radii, seam = (np.asarray(a, float) for a in (path, radii, seam_direction))
    segments = np.diff(path, axis=-2)
    tangents = np.zeros_like(path)
    tangents[..., 1:, :] = segments
    tangents[..., :-1, :] += segments
    tangents = normalize_vectors(tangents)
    normals = normalize_vectors(seam - tangents * (tangents @ seam)[..., None])
    axes = np.stack([normals, np.cross(tangents, normals)], -2)
    axes *= radii[..., None] if radii.ndim == 2 else radii[..., None, None]
    return Patch(path[..., None, :] + compute_unit_circle(side_count) @ axes, tile)


def revolve_profile(profile: ArrayLike, colour: Sequence[float]) -> Mesh:
    """Revolve ``profile`` (N, 2), pairs of radius and height, about the z axis.

    ``colour`` is linear RGB, optionally followed by an emission strength.
    """
    radii, heights = np.repeat(np.asarray(profile), _REVOLUTION_SEGMENTS, axis=0).T
    ring_count = len(radii) // _REVOLUTION_SEGMENTS
    directions = np.tile(compute_unit_circle(_REVOLUTION_SEGMENTS), (ring_count, 1))
    vertices = np.column_stack([radii[:, None] * directions, heights])
    faces, _ = _triangulate_grids(1, ring_count, _REVOLUTION_SEGMENTS, True)
    # A triangle with two vertices on the axis has no normal, and would blacken its neighbours.
    faces = faces[(radii[faces] < 1e-9).sum(1) < 2]
    return Mesh(vertices, faces, colours=np.tile((*colour, 0.0)[:4], (len(vertices), 1)))


def build_sphere(colour: Sequence[float], min_latitude: float = -90) -> Mesh:
    """Return the part of the unit sphere above ``min_latitude`` degrees."""
    latitudes = np.radians(np.linspace(min_latitude, 90, 13))
    return revolve_profile(np.column_stack([np.cos(latitudes), np.sin(latitudes)]), colour)


def build_capsule(start: ArrayLike, end: ArrayLike, radius: float, colour: Sequence[float]) -> Mesh:
    """Return a capsule of ``radius`` around the segment from ``start`` to ``end`` (3,)."""
    axis = np.subtract(end, start)
    latitudes = np.radians([-90, -60, -30, 0, 0, 30, 60, 90])
    heights = radius * np.sin(latitudes) + np.repeat([0, np.linalg.norm(axis)], 4)
    capsule = revolve_profile(np.column_stack([radius * np.cos(latitudes), heights]), colour)
    return capsule.apply_transform(compute_shortest_rotation(np.array([0.0, 0, 1]), axis), start)
