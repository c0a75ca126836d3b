"""Nearest-neighbour, polyline and connectivity queries. Blender does not ship SciPy."""

import numpy as np
from numpy.typing import ArrayLike

_MAX_BATCH_ELEMENTS = 1 << 22  # of the distance matrix


def find_nearest(queries: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the nearest of ``points`` to each of ``queries``, and its distance."""
    center = points.mean(0)
    queries, points = queries - center, points - center
    half_squares = (points * points).sum(1) / 2
    batches = np.array_split(queries, 1 + len(queries) * len(points) // _MAX_BATCH_ELEMENTS)
    indices = np.concatenate([(half_squares - batch @ points.T).argmin(1) for batch in batches])
    return indices, np.linalg.norm(queries - points[indices], axis=1)


def compute_arc_lengths(polyline: np.ndarray) -> np.ndarray:
    """Return the arc length (N,) from the start of ``polyline`` (N, 3) to each of its points."""
    return np.r_[0, np.linalg.norm(np.diff(polyline, axis=0), axis=1).cumsum()]


def interpolate_polyline(polyline: np.ndarray, fractions: ArrayLike) -> np.ndarray:
    """Return the points (K, 3) at ``fractions`` (K,) of the length of ``polyline`` (N, 3)."""
    lengths = compute_arc_lengths(polyline)
    targets = np.asarray(fractions) * lengths[-1]
    return np.stack([np.interp(targets, lengths, axis) for axis in polyline.T], -1)


def compute_pitch_between(source: np.ndarray, target: np.ndarray) -> float:
    """Return the angle in degrees from ``source`` (3,) up to ``target`` (3,), in the side view."""
    return np.degrees(np.arctan2(target[2], target[0]) - np.arctan2(source[2], source[0]))


def label_components(vertex_count: int, edges: np.ndarray) -> np.ndarray:
    """Label each vertex with the lowest index in its component of the graph ``edges`` (E, 2)."""
    labels = np.arange(vertex_count)
    while True:
        edge_labels = labels[edges]
        if (edge_labels[:, 0] == edge_labels[:, 1]).all():
            return labels
        np.minimum.at(labels, edge_labels.max(1), edge_labels.min(1))
        while (labels != labels[labels]).any():  # pointer jumping
            labels = labels[labels]


def get_edges(faces: np.ndarray) -> np.ndarray:
    """Return the three directed edges of each of ``faces`` (F, 3), as (3 F, 2)."""
    return np.stack([faces, np.roll(faces, -1, 1)], 2).reshape(-1, 2)
