"""UV unwrapping: make each chart connected, flatten it, and pack the charts."""

import numpy as np
from scipy import ndimage, signal, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import factorized, spsolve

_GRID_SIZE = 192  # cells per side of the occupancy grid


def merge_chart_islands(faces: np.ndarray, charts: np.ndarray) -> np.ndarray:
    """Reassign all but the largest component of each of ``charts`` (F,) to adjacent charts."""
    edges = np.sort(np.stack([faces, np.roll(faces, 1, 1)], -1).reshape(-1, 2))
    first, second = (np.lexsort(edges.T) // 3).reshape(-1, 2).T
    is_same = charts[first] == charts[second]
    links = first[is_same], second[is_same]
    adjacency = sparse.coo_matrix((np.ones(is_same.sum()), links), (len(faces),) * 2)
    components = connected_components(adjacency, directed=False)[1]
    largest = [np.bincount(components[charts == chart]).argmax() for chart in np.unique(charts)]
    charts = np.where(np.isin(components, largest), charts, -1)
    while (charts < 0).any():
        for source, target in ((first, second), (second, first)):
            is_frontier = (charts[target] < 0) & (charts[source] >= 0)
            charts[target[is_frontier]] = charts[source[is_frontier]]
    return charts


def flatten_chart(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return a planar embedding (V, 2) at true scale.

    A least squares conformal map (Lévy et al., 2002) initializes an as-rigid-as-possible
    parameterization (Liu et al., 2008). Planar points are represented as complex numbers.
    """
    first, second = (vertices[faces[:, i]] - vertices[faces[:, 0]] for i in (1, 2))
    base = np.linalg.norm(first, axis=1)
    areas = np.linalg.norm(np.cross(first, second), axis=1) / 2
    apex = ((first * second).sum(1) + 2j * areas) / base
    edges = np.stack([apex - base, -apex, base], 1)
    rows = np.repeat(np.arange(len(faces)), 3)
    system = sparse.csc_matrix(((edges / np.sqrt(areas)[:, None]).ravel(), (rows, faces.ravel())))
    centered = vertices - vertices.mean(0)
    principal = centered @ np.linalg.svd(centered, full_matrices=False)[2][0]
    pinned = np.sort([principal.argmin(), principal.argmax()])
    free = np.setdiff1d(np.arange(len(vertices)), pinned)
    uv = np.zeros(len(vertices), complex)
    uv[pinned[1]] = 1
    adjoint = system[:, free].conj().T
    uv[free] = spsolve((adjoint @ system[:, free]).tocsc(), -adjoint @ (system @ uv))
    spans = uv[faces[:, 1:]] - uv[faces[:, :1]]
    uv *= np.sqrt(areas.sum() / np.abs((spans[:, 0].conj() * spans[:, 1]).imag / 2).sum())

    identity = sparse.identity(len(vertices), format="csr")
    starts, ends = (identity[np.roll(faces, -shift, 1).ravel()] for shift in (1, 2))
    incidence = (ends - starts).tocsc()
    solve = factorized((incidence.T @ incidence + 1e-9 * sparse.identity(len(vertices))).tocsc())
    for _ in range(30):
        rotations = ((incidence @ uv).reshape(-1, 3) * edges.conj()).sum(1, keepdims=True)
        target = incidence.T @ (edges * rotations / np.abs(rotations)).ravel()
        uv = solve(target.real.copy()) + 1j * solve(target.imag.copy())
    return np.stack([uv.real, uv.imag], 1)


def pack_charts(charts: list[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
    """Pack ``charts``, each (points, faces), into the unit square at the largest possible scale."""
    box_areas = [np.ptp(points, axis=0).prod() for points, _ in charts]
    scale = 1.2 * _GRID_SIZE / np.sqrt(sum(box_areas))
    while True:
        occupancy = np.zeros((_GRID_SIZE, _GRID_SIZE))
        packed = {}
        for index in np.argsort(box_areas, kind="stable")[::-1]:
            points, faces = charts[index]
            inserted = _insert_chart(occupancy, points * scale, faces)
            if inserted is None:
                break
            packed[index] = inserted / _GRID_SIZE
        else:
            return [packed[index] for index in range(len(charts))]
        scale *= 0.97


def _insert_chart(
    occupancy: np.ndarray, points: np.ndarray, faces: np.ndarray
) -> np.ndarray | None:
    """Insert a chart by the bottom-left rule, over four rotations, and update ``occupancy``.

    Returns its points in grid cells, or None if it does not fit.
    """
    barycentric = np.array([(i, j, 6 - i - j) for i in range(7) for j in range(7 - i)]) / 6
    candidates = []
    for _ in range(4):
        points = points[:, ::-1] * (-1, 1)
        points = points - points.min(0) + 1
        mask = np.zeros(points.max(0).astype(int) + 2)
        if max(mask.shape) > _GRID_SIZE:
            continue
        mask[tuple((barycentric @ points[faces]).reshape(-1, 2).astype(int).T)] = 1
        padded = ndimage.binary_dilation(mask, np.ones((3, 3))).astype(float)
        positions = np.argwhere(signal.correlate(occupancy, padded, "valid", "fft") < 0.5)
        if len(positions):
            candidates.append((positions[0, 0] + len(mask), positions[0], mask, points))
    if not candidates:
        return None
    _, (row, column), mask, points = min(candidates, key=lambda candidate: candidate[0])
    occupancy[row : row + mask.shape[0], column : column + mask.shape[1]] += mask
    return points + np.array([row, column])
