"""The signed distance field of a smooth union of tapered, elliptical capsules."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pettrack_synth.geometry.rotations import normalize_vectors

_MAX_DISTANCE = 0.25  # the field is truncated here


@dataclass(frozen=True)
class Capsule:
    """A segment with an ellipsoid at each end."""

    ends: np.ndarray  # (2, 3)
    radii: np.ndarray  # (2, 3): axial, lateral and sagittal, at each end
    joints: tuple[str, str]  # that the two ends follow
    blend_width: float  # of its fillet with the preceding capsules

    @cached_property
    def frame(self) -> np.ndarray:
        """The axial, lateral and sagittal directions, as rows."""
        axial = normalize_vectors(self.ends[1] - self.ends[0])
        sagittal = normalize_vectors(np.cross(axial, (0.0, 1.0, 0.0)))
        return np.stack([axial, np.cross(sagittal, axial), sagittal])

    def to_local(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Convert ``points`` (N, 3) to capsule coordinates.

        Returns:
            The fraction along the axis (N,), the offset in radii (N, 3), and the approximate
            signed distance (N,).
        """
        length = np.linalg.norm(self.ends[1] - self.ends[0])
        local = (points - self.ends[0]) @ self.frame.T
        fractions = np.clip(local[:, 0] / length, 0, 1)
        local[:, 0] -= fractions * length
        radii = interpolate_linearly(self.radii[0], self.radii[1], fractions[:, None])
        offsets = local / radii
        norms = np.linalg.norm(offsets, axis=1) + 1e-9
        return (
            fractions,
            offsets,
            (norms - 1) * norms / (np.linalg.norm(offsets / radii, axis=1) + 1e-9),
        )

    def to_world(self, fractions: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Convert the capsule coordinates that ``to_local`` returns to points (N, 3)."""
        centers = interpolate_linearly(self.ends[0], self.ends[1], fractions[:, None])
        radii = interpolate_linearly(self.radii[0], self.radii[1], fractions[:, None])
        return centers + (offsets * radii) @ self.frame


def interpolate_linearly(
    start: np.ndarray, end: np.ndarray, fraction: np.ndarray | float
) -> np.ndarray:
    """Return the value that is ``fraction`` of the way from ``start`` to ``end``."""
    return start + fraction * (end - start)


def _compute_smooth_minimum(a: np.ndarray, b: np.ndarray, width: float) -> np.ndarray:
    """Return the quadratic polynomial smooth minimum (Quilez)."""
    return np.minimum(a, b) - np.maximum(width - np.abs(a - b), 0) ** 2 / (4 * width)


def compute_signed_distance(capsules: Sequence[Capsule], points: np.ndarray) -> np.ndarray:
    """Return the distance (N,) of ``points`` from the surface, which is cut off at z = 0.

    ``capsules`` describe the midline and the left side, which is mirrored to the right.
    """
    x, y, z = points[:, 0].copy(), np.abs(points[:, 1]), points[:, 2].copy()
    left_points = np.stack([x, y, z], 1)
    field = np.full(len(points), _MAX_DISTANCE)
    for capsule in capsules:
        margin = capsule.radii.max() + capsule.blend_width + 0.06
        low, high = capsule.ends.min(0) - margin, capsule.ends.max(0) + margin
        indices = np.flatnonzero(
            (x > low[0]) & (x < high[0]) & (y < high[1]) & (z > low[2]) & (z < high[2])
        )
        distances = capsule.to_local(left_points[indices])[2]
        field[indices] = _compute_smooth_minimum(field[indices], distances, capsule.blend_width)
    return -_compute_smooth_minimum(-field, z, 0.01)


def project_to_surface(
    capsules: Sequence[Capsule], points: np.ndarray, iterations: int, max_step: float
) -> np.ndarray:
    """Move ``points`` (N, 3) onto the surface by Newton steps of at most ``max_step``."""
    probes = np.vstack([np.zeros(3), 1e-3 * np.eye(3)])
    for _ in range(iterations):
        probed = (points + probes[:, None]).reshape(-1, 3)
        distances = compute_signed_distance(capsules, probed).reshape(4, -1)
        gradients = (distances[1:] - distances[0]).T
        gradients[np.abs(points[:, 1]) < 1e-9, 1] = 0  # midline points stay on the midline
        points = (
            points
            - normalize_vectors(gradients) * np.clip(distances[0], -max_step, max_step)[:, None]
        )
    return points
