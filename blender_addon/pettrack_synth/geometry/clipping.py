"""Clip triangles against half-spaces, as in the Sutherland-Hodgman algorithm."""

import numpy as np


def _intersect_edges(inside: np.ndarray, outside: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Return where the segments from ``inside`` (N, 3) to ``outside`` (N, 3) cross ``plane``."""
    start, end = (points @ plane[:3] + plane[3] for points in (inside, outside))
    return inside + (start / (start - end))[:, None] * (outside - inside)


def clip_triangles(triangles: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Return the parts (M, 3, 3) of ``triangles`` (N, 3, 3) with ``plane @ (x, y, z, 1) >= 0``.

    Adjacent triangles are cut at identical points, so no cracks open. Winding is not preserved.
    """
    is_inside = triangles @ plane[:3] + plane[3] >= 0
    inside_counts = is_inside.sum(1)
    parts = [triangles[inside_counts == 3]]
    for count in (1, 2):
        selected = inside_counts == count
        inside_first = np.argsort(~is_inside[selected], axis=1, kind="stable")
        a, b, c = np.take_along_axis(triangles[selected], inside_first[..., None], 1).swapaxes(0, 1)
        ac = _intersect_edges(a, c, plane)
        if count == 1:
            parts.append(np.stack([a, _intersect_edges(a, b, plane), ac], 1))
        else:
            parts += [np.stack([a, b, ac], 1), np.stack([b, _intersect_edges(b, c, plane), ac], 1)]
    return np.concatenate(parts)
