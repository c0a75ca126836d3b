"""Distances from points to line segments and polylines."""

import numpy as np
from numpy.typing import ArrayLike


def compute_segment_distances(
    points: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the closest point on each of S segments to each of N points.

    Args:
        points: (N, D) query points.
        starts: (S, D) start of each segment.
        ends: (S, D) end of each segment. A segment may have zero length.

    Returns:
        The distances (N, S), and the closest points' fractions (N, S) from start (0) to end (1).
    """
    squared_distances = np.empty((len(starts), len(points)), np.result_type(points, starts))
    fractions = np.empty_like(squared_distances)
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        offsets, direction = points - start, end - start
        fractions[index] = np.clip(offsets @ direction / max(direction @ direction, 1e-12), 0, 1)
        offsets -= fractions[index, :, None] * direction
        squared_distances[index] = np.einsum("nd,nd->n", offsets, offsets)
    return np.sqrt(squared_distances).T, fractions.T


def compute_polyline_distances(points: np.ndarray, path: ArrayLike) -> np.ndarray:
    """Return the distances (N,) from ``points`` (N, D) to the polyline ``path`` (K, D), K >= 1."""
    knots = np.asarray(path, points.dtype).reshape(-1, points.shape[1])
    starts, ends = (knots[:-1], knots[1:]) if len(knots) > 1 else (knots, knots)
    return compute_segment_distances(points, starts, ends)[0].min(1)


def find_closest_surface_point(
    point: ArrayLike, vertices: np.ndarray, faces: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertex indices (3,) and barycentric weights (3,) of a mesh's closest point."""
    corners = vertices[faces].astype(float) - np.asarray(point, float)
    edges = np.roll(corners, -1, 1) - corners
    # The closest point of a triangle is on one of its edges, or is the projection onto its plane.
    squared_lengths = np.maximum((edges * edges).sum(2), 1e-24)
    fractions = np.clip(-(corners * edges).sum(2) / squared_lengths, 0, 1)[..., None]
    on_edges = (1 - fractions) * np.eye(3) + fractions * np.roll(np.eye(3), 1, 1)
    normals = np.cross(edges[:, 0], edges[:, 1])
    areas = np.einsum("fcd,fd->fc", np.roll(np.cross(corners, edges), -1, 1), normals)
    is_inside = (areas > 0).all(1, keepdims=True)
    in_plane = np.where(is_inside, areas, on_edges[:, 0])
    in_plane /= in_plane.sum(1, keepdims=True)
    weights = np.concatenate([on_edges, in_plane[:, None]], 1)
    distances = np.linalg.norm(weights @ corners, axis=2)
    face, candidate = np.unravel_index(distances.argmin(), distances.shape)
    return faces[face], weights[face, candidate]
