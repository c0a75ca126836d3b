"""Inverse kinematics: fit joint rotations and the root position to the 2D keypoints.

For each frame, damped Gauss-Newton steps minimize over the global joint rotations R and the root::

    sum over keypoints   confidence * cauchy(|distance of X(R, root) from its ray|^2) / SIGMA_2D^2
                         + |X(R, root) - predicted X|^2 / SIGMA_3D^2
    + sum over joints    angle(R, predicted R)^2 / SIGMA_ANGLE^2

Distances are in withers heights. The distance from a ray is measured at the keypoint's depth.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from pettrack_train.core.camera import compute_ray_offset_matrices, pixels_to_rays
from pettrack_train.core.kinematics import Bones

_SIGMA_2D = 0.006  # withers heights
_SIGMA_3D = 0.09  # withers heights
_SIGMA_ANGLE = 0.3  # radians
_CAUCHY_SCALE = 0.06  # withers heights
_MAX_STEP_RADIANS = 0.7
# Levenberg damping of the rotations. Without it, a bone that points at the camera oscillates.
_DAMPING = 300.0
_FIXED_DEPTH_PENALTY = 1e9
_BATCH_FRAMES = 32


def fit_poses(
    bones: Bones,
    camera: np.ndarray,
    pixels: np.ndarray,
    confidence: np.ndarray,
    points: np.ndarray,
    rotations: np.ndarray,
    *,
    refit: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a skeleton to the 2D keypoints of T frames.

    Args:
        bones: The skeleton's rest offsets, in withers heights.
        camera: (3, 3) intrinsics.
        pixels: (T, P, 2) keypoints.
        confidence: (T, P) weights of ``pixels``.
        points: (T, P, 3) initial keypoints in the camera frame, in withers heights.
        rotations: (T, J, 3, 3) initial global joint rotations.
        refit: The poses were already fitted and then moved slightly. Take 2 steps instead of 5,
            and keep each root's distance from the camera fixed.

    Returns:
        The fitted ``points`` and ``rotations``.
    """
    inputs = (pixels_to_rays(camera, pixels), confidence, points, rotations)
    batches = [
        _fit_batch(bones, refit, *(array[start : start + _BATCH_FRAMES] for array in inputs))
        for start in range(0, len(pixels), _BATCH_FRAMES)
    ]
    point_batches, rotation_batches = zip(*batches, strict=True)
    return np.concatenate(point_batches), np.concatenate(rotation_batches)


def _fit_batch(
    bones: Bones,
    refit: bool,
    rays: np.ndarray,
    confidence: np.ndarray,
    initial_points: np.ndarray,
    initial_rotations: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve for 3 * J rotation increments, followed by 3 root coordinates, in each frame."""
    frame_count, joint_count = initial_rotations.shape[:2]
    unknown_count = 3 * joint_count + 3
    ray_offset = compute_ray_offset_matrices(rays)
    regularizer = np.diag(np.r_[np.full(3 * joint_count, _SIGMA_ANGLE**-2 + _DAMPING), np.zeros(3)])
    rotations = initial_rotations.astype(float)
    root = (initial_points - bones.compute_keypoints(rotations, np.zeros((frame_count, 3)))).mean(1)
    jacobian = np.zeros((frame_count, initial_points.shape[1], 3, joint_count + 1, 3), np.float32)
    jacobian[..., -1, :] = np.eye(3)
    root_ray = root / np.linalg.norm(root, axis=1, keepdims=True).clip(1e-9)
    depth_penalty = refit * _FIXED_DEPTH_PENALTY * root_ray[:, :, None] * root_ray[:, None]
    for step in range(2 if refit else 5):
        points = bones.compute_keypoints(rotations, root)
        residuals = (ray_offset @ points[..., None])[..., 0]
        # Iteratively reweighted least squares. The first step of a new fit is not robust.
        cauchy = 1 + bool(step or refit) * np.square(residuals).sum(axis=-1) / _CAUCHY_SCALE**2
        weights = confidence / _SIGMA_2D**2 / cauchy
        point_hessian = weights[..., None, None] * ray_offset.mT @ ray_offset
        point_hessian += np.eye(3) / _SIGMA_3D**2
        point_gradient = weights[..., None] * (residuals[..., None, :] @ ray_offset)[..., 0, :]
        point_gradient += (points - initial_points) / _SIGMA_3D**2

        levers = np.cross(bones.rotate_offsets(rotations)[:, :, None], np.eye(3)).astype(np.float32)
        jacobian[..., :-1, :] = levers[:, bones.lever_bones].swapaxes(2, 3)
        point_jacobians = jacobian.reshape(frame_count, -1, 3, unknown_count)
        transposed = jacobian.reshape(frame_count, -1, unknown_count).mT
        weighted = point_hessian.astype(np.float32) @ point_jacobians
        hessian = transposed @ weighted.reshape(frame_count, -1, unknown_count) + regularizer
        hessian[:, -3:, -3:] += depth_penalty
        gradient = transposed @ point_gradient.reshape(frame_count, -1, 1).astype(np.float32)
        deviation = Rotation.from_matrix((rotations @ initial_rotations.mT).reshape(-1, 3, 3))
        gradient[:, :-3] += deviation.as_rotvec().reshape(frame_count, -1, 1) / _SIGMA_ANGLE**2

        update = -np.linalg.solve(hessian, gradient)[..., 0]
        rotvecs = update[:, :-3].reshape(-1, 3)
        rotvecs /= np.maximum(np.linalg.norm(rotvecs, axis=1, keepdims=True) / _MAX_STEP_RADIANS, 1)
        rotations = Rotation.from_rotvec(rotvecs).as_matrix().reshape(rotations.shape) @ rotations
        root = root + update[:, -3:]
    return bones.compute_keypoints(rotations, root), rotations
