"""Pinhole cameras with square pixels, in OpenCV's axes: x right, y down, z forward.

A ``camera`` argument is a (3, 3) intrinsic matrix.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pettrack_train.errors import PetTrackError

FOCAL_RANGE = (1.0, 1e6)  # pixels
WITHERS_HEIGHT_RANGE = (0.02, 4.0)  # metres
# A mirrored global rotation is diag(MIRROR_CAMERA) R diag(MIRROR_BODY), with sides swapped.
MIRROR_CAMERA = np.array([-1.0, 1.0, 1.0])
MIRROR_BODY = np.array([1.0, -1.0, 1.0])
_MIN_VIEW_WIDTH = 0.05  # withers heights, at the root's depth
_TRANSLATION_ITERATIONS = 5


def create_intrinsics(focal: float, principal_point: np.ndarray) -> np.ndarray:
    """Return the intrinsic matrix for ``focal`` and ``principal_point`` (2,), both in pixels."""
    return np.array([[focal, 0, principal_point[0]], [0, focal, principal_point[1]], [0, 0, 1]])


def create_camera(
    size: Sequence[int], focal: float | None = None, principal_point: np.ndarray | None = None
) -> np.ndarray:
    """Return the intrinsic matrix of an image of ``size`` (width, height).

    ``focal`` defaults to the image's diagonal, and ``principal_point`` to its centre.
    """
    center = (np.array(size) - 1) / 2 if principal_point is None else principal_point
    return create_intrinsics(focal or math.hypot(*size), center)


def project_points(camera: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Project camera-space ``points`` (..., 3) to pixels (..., 2)."""
    return (points @ camera[:2].T) / points[..., 2:]


def pixels_to_rays(camera: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Convert ``pixels`` (..., 2) to normalised image coordinates: x and y at a depth of 1."""
    return np.asarray((pixels - camera[:2, 2]) / camera[0, 0])


def compute_ray_offset_matrices(rays: np.ndarray) -> np.ndarray:
    """Return matrices (..., 2, 3) that map a point to its offset from each ray at equal depth."""
    return np.concatenate([np.broadcast_to(np.eye(2), (*rays.shape, 2)), -rays[..., None]], -1)


def compute_look_at_rotation(x: float, y: float) -> np.ndarray:
    """Return the smallest rotation (3, 3) that maps the ray (x, y, 1) onto the z axis."""
    z = 1 / math.sqrt(x * x + y * y + 1)
    x, y, k = x * z, y * z, 1 / (1 + z)
    return np.array([[1 - k * x * x, -k * x * y, -x], [-k * x * y, 1 - k * y * y, -y], [x, y, z]])


@dataclass(frozen=True)
class ViewFrame:
    """A virtual camera that looks through the centre of a crop, with the crop's up and right.

    An animal's appearance in this frame does not depend on its position in the image, so a
    network that sees only the crop predicts 3D poses in it.

    Attributes:
        rotation: (3, 3) from the image's camera axes; a reflection if the crop is mirrored.
        focal: the focal length in crop widths.
    """

    rotation: np.ndarray
    focal: float

    @classmethod
    def from_crop(cls, camera: np.ndarray, matrix: np.ndarray, size: int) -> Self:
        """Return the frame of the ``size``-pixel crop made by the similarity ``matrix`` (2, 3)."""
        scale = math.hypot(matrix[0, 0], matrix[1, 0])
        focal = float(camera[0, 0]) * scale
        x, y = ((size - 1) / 2 - matrix @ camera[:, 2]) / focal
        roll = np.eye(3)
        roll[:2, :2] = matrix[:, :2] / scale
        rotation = compute_look_at_rotation(x, y) @ roll
        return cls(rotation, focal * math.sqrt(x * x + y * y + 1) / size)

    def encode_root(self, root: np.ndarray) -> np.ndarray:
        """Encode a point (3,) as x, y and the log of the crop's width at its depth.

        Unlike depth, that width is observable without knowing the focal length.
        """
        return np.array([root[0], root[1], math.log(max(root[2] / self.focal, _MIN_VIEW_WIDTH))])

    def decode_root(self, code: np.ndarray) -> np.ndarray:
        """Invert :meth:`encode_root`."""
        return np.array([code[0], code[1], math.exp(code[2]) * self.focal])


def solve_translation(
    camera: np.ndarray,
    points: np.ndarray,
    pixels: np.ndarray,
    weights: np.ndarray,
    fallback: np.ndarray,
) -> np.ndarray:
    """Find the translations (..., 3) that align 3D points with their 2D observations.

    The method is iteratively reweighted least squares with a Cauchy loss.

    Args:
        camera: (3, 3).
        points: (..., P, 3) in camera axes.
        pixels: (..., P, 2) observations.
        weights: (..., P) non-negative.
        fallback: (..., 3) a weak prior, which also replaces solutions behind the camera.
    """
    ray_offsets = compute_ray_offset_matrices(pixels_to_rays(camera, pixels))
    jacobian = ray_offsets.reshape(*points.shape[:-2], -1, 3)
    targets = -(ray_offsets @ points[..., None]).reshape(*jacobian.shape[:-1], 1)
    robust_weights = weights
    for _ in range(_TRANSLATION_ITERATIONS):
        weighted = jacobian.swapaxes(-1, -2) * robust_weights.repeat(2, axis=-1)[..., None, :]
        prior = 1e-8 * robust_weights.sum(axis=-1)[..., None, None] + 1e-12
        normal_matrix = weighted @ jacobian + prior * np.eye(3)
        solution = np.linalg.solve(normal_matrix, weighted @ targets + prior * fallback[..., None])
        residuals = (jacobian @ solution - targets)[..., 0]
        errors = np.hypot(residuals[..., 0::2], residuals[..., 1::2])
        cauchy_scale = 2 * _compute_weighted_median(errors, weights) + 1e-9
        robust_weights = weights / (1 + (errors / cauchy_scale) ** 2)
    depth = (weights * (points[..., 2] + solution[..., 2, :])).sum(axis=-1, keepdims=True)
    return np.where(depth > 0, solution[..., 0], fallback)


def _compute_weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return weighted medians (..., 1) along the last axis. The weights may all be zero."""
    order = values.argsort(axis=-1)
    cumulative = np.take_along_axis(weights, order, -1).cumsum(axis=-1)
    rank = (cumulative < cumulative[..., -1:] / 2).sum(axis=-1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, rank, -1), -1)


def validate_camera_options(focal: float | None, withers_height: float | None) -> None:
    """Raise if ``focal`` or ``withers_height`` is outside its plausible range."""
    for option, value, (minimum, maximum), unit in (
        ("--focal", focal, FOCAL_RANGE, "pixels"),
        ("--withers-height", withers_height, WITHERS_HEIGHT_RANGE, "metres"),
    ):
        if value is not None and not minimum <= value <= maximum:
            raise PetTrackError(
                f"{option} is in {unit} and must be from {minimum:g} to {maximum:,.0f}, "
                f"got {value:g}"
            )
