"""OpenCV's lens distortion model (Brown-Conrady), on normalized image coordinates (..., 2)."""

from collections.abc import Sequence

import numpy as np

_NEWTON_ITERATIONS = 30
_DIFFERENCE_STEP = 1e-6
_MAX_NEWTON_STEP = 0.25  # longer steps can cross the fold of the polynomial
_MAX_RESIDUAL = 1e-7


def distort_points(points: np.ndarray, coefficients: Sequence[float]) -> np.ndarray:
    """Distort ``points`` with k1, k2, p1, p2, k3, k4, k5, k6, s1 to s4; missing ones are 0."""
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = (*coefficients, *(0.0,) * 12)[:12]
    x, y = points[..., 0], points[..., 1]
    r2 = x * x + y * y
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    distorted_x = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + s2 * r2)
    distorted_y = y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y + r2 * (s3 + s4 * r2)
    return np.stack([distorted_x, distorted_y], -1)


def compute_max_radius(coefficients: Sequence[float], limit: float) -> float:
    """Return the undistorted radius, at most ``limit``, up to which the model is monotonic.

    Beyond it the polynomial folds back, and maps points outside the view into the image.
    """
    radii = np.linspace(0, limit, 2000)
    radial_terms = [0.0 if i in (2, 3) else value for i, value in enumerate(coefficients[:8])]
    distorted = distort_points(np.column_stack([radii, 0 * radii]), radial_terms)[:, 0]
    return float(radii[1:][~(np.diff(distorted) > 0)].min(initial=limit))


def undistort_points(
    points: np.ndarray, coefficients: Sequence[float], max_radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Invert ``distort_points`` by Newton's method, within the undistorted ``max_radius``.

    Returns:
        The undistorted points (..., 2), and a mask (...) of those that have a solution.
    """
    estimates = np.zeros_like(points, float)
    for _ in range(_NEWTON_ITERATIONS):
        distorted = distort_points(estimates, coefficients)
        (a, c), (b, d) = (
            np.moveaxis(distort_points(estimates + step, coefficients) - distorted, -1, 0)
            / _DIFFERENCE_STEP
            for step in _DIFFERENCE_STEP * np.eye(2)
        )
        dx, dy = np.moveaxis(points - distorted, -1, 0)
        determinant = np.maximum(a * d - b * c, 1e-9)
        steps = np.stack([d * dx - b * dy, a * dy - c * dx], -1) / determinant[..., None]
        estimates = _clip_length(estimates + _clip_length(steps, _MAX_NEWTON_STEP), max_radius)
    residuals = np.linalg.norm(distort_points(estimates, coefficients) - points, axis=-1)
    return estimates, residuals < _MAX_RESIDUAL


def _clip_length(vectors: np.ndarray, max_length: float) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True) / max_length, 1)
