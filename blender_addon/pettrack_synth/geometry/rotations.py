"""Rotations as matrices (..., 3, 3), rotation vectors (..., 3) in radians and wxyz quaternions.

SciPy has these conversions, but is too large to bundle with the Blender extension. The tests
compare the two.
"""

import numpy as np
from numpy.typing import ArrayLike

_SKEW_BASIS = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale ``vectors`` (..., D) to unit length. A zero vector stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-12)[..., None]


def _to_skew_matrix(vectors: np.ndarray) -> np.ndarray:
    """Return the cross product matrices (..., 3, 3) of ``vectors`` (..., 3)."""
    return (vectors @ _SKEW_BASIS).reshape(*vectors.shape, 3)


def rotvec_to_matrix(rotvec: np.ndarray) -> np.ndarray:
    """Convert rotation vectors by Rodrigues' formula, written with sinc to hold at angle 0."""
    angle = np.linalg.norm(rotvec, axis=-1)[..., None, None]
    skew = _to_skew_matrix(rotvec)
    return (
        np.eye(3)
        + np.sinc(angle / np.pi) * skew
        + np.sinc(angle / (2 * np.pi)) ** 2 / 2 * (skew @ skew)
    )


def matrix_to_quaternion(matrix: np.ndarray) -> np.ndarray:
    """Convert rotation matrices to unit quaternions with w >= 0, by Shepperd's method."""
    # Each row of 4 q q^T is a multiple of q. The largest diagonal entry marks the most accurate.
    transposed = np.swapaxes(matrix, -1, -2)
    trace = np.trace(matrix, axis1=-2, axis2=-1)
    outer = np.empty((*matrix.shape[:-2], 4, 4))
    outer[..., 0, 0] = 1 + trace
    outer[..., 0, 1:] = outer[..., 1:, 0] = (matrix - transposed)[..., [2, 0, 1], [1, 2, 0]]
    outer[..., 1:, 1:] = matrix + transposed + (1 - trace)[..., None, None] * np.eye(3)
    row_index = np.diagonal(outer, axis1=-2, axis2=-1).argmax(-1)
    row = np.take_along_axis(outer, row_index[..., None, None], -2)[..., 0, :]
    quaternion = normalize_vectors(row)
    return np.where(quaternion[..., :1] < 0, -quaternion, quaternion)


def quaternion_to_matrix(quaternion: np.ndarray) -> np.ndarray:
    """Convert unit quaternions to rotation matrices."""
    skew = _to_skew_matrix(quaternion[..., 1:])
    return np.eye(3) + 2 * quaternion[..., :1, None] * skew + 2 * skew @ skew


def matrix_to_rotvec(matrix: np.ndarray) -> np.ndarray:
    """Convert rotation matrices to rotation vectors with an angle of at most pi."""
    quaternion = matrix_to_quaternion(matrix)
    axis = quaternion[..., 1:]
    angle = 2 * np.arctan2(np.linalg.norm(axis, axis=-1), quaternion[..., 0])
    return normalize_vectors(axis) * angle[..., None]


def euler_to_matrix(
    yaw: ArrayLike = 0.0, pitch: ArrayLike = 0.0, roll: ArrayLike = 0.0
) -> np.ndarray:
    """Return Rz(yaw) Ry(-pitch) Rx(roll), for angles in degrees.

    With x forward and z up, ``roll`` raises the left side, ``pitch`` raises the nose, and ``yaw``
    rotates to the left.
    """
    angles = np.radians(np.broadcast_arrays(yaw, pitch, roll))
    (cy, cp, cr), (sy, sp, sr) = np.cos(angles), np.sin(angles)
    rows = (
        (cy * cp, -cy * sp * sr - sy * cr, sy * sr - cy * sp * cr),
        (sy * cp, cy * cr - sy * sp * sr, -sy * sp * cr - cy * sr),
        (sp, cp * sr, cp * cr),
    )
    return np.ascontiguousarray(np.moveaxis(np.array(rows), (0, 1), (-2, -1)))


def compute_shortest_rotation(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the matrix of the smallest rotation from direction ``source`` to ``target`` (3,)."""
    axis = np.cross(source, target) + np.array([0, 1e-12, 0])  # an axis for opposite directions
    angle = np.arctan2(np.linalg.norm(axis), source @ target)
    return rotvec_to_matrix(normalize_vectors(axis) * angle)


def compute_azimuth(directions: np.ndarray) -> np.ndarray:
    """Return the angles in degrees of ``directions`` (..., 3) about z, from +x towards +y."""
    return np.degrees(np.arctan2(directions[..., 1], directions[..., 0]))


def compute_elevation(directions: np.ndarray) -> np.ndarray:
    """Return the angles in degrees of ``directions`` (..., 3) above the xy plane."""
    horizontal_length = np.hypot(directions[..., 0], directions[..., 1])
    return np.degrees(np.arctan2(directions[..., 2], horizontal_length))
