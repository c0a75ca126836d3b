"""Operations on float32 vectors stored as columns (3, N), where NumPy is several times faster."""

import numpy as np

from .rasterizer import NEAR_PLANE


def to_columns(vectors: np.ndarray) -> np.ndarray:
    """Convert ``vectors`` (N, C) to a contiguous float32 array (C, N)."""
    return np.ascontiguousarray(vectors.T, np.float32)


def dot_columns(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the dot products (N,) of ``a`` and ``b`` (3, N)."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross_columns(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the cross products (3, N) of ``a`` and ``b`` (3, N)."""
    return np.array([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))])


def normalize_columns(vectors: np.ndarray) -> np.ndarray:
    """Scale ``vectors`` (3, N) to unit length. A zero vector stays zero."""
    return vectors * (1 / np.sqrt(dot_columns(vectors, vectors) + np.float32(1e-30)))


def transform_columns(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply the affine transform ``matrix`` (3, 4) to ``points`` (3, N)."""
    matrix = matrix.astype(np.float32)
    return matrix[:, :3] @ points + matrix[:, 3:]


def project_columns(projection: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return pixel x, pixel y and depth (3, N) of ``points`` (3, N) under ``projection`` (3, 4)."""
    projected = transform_columns(projection, points)
    projected[:2] /= projected[2].clip(NEAR_PLANE, np.inf)
    return projected
