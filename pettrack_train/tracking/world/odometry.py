"""Visual odometry from the background flow, with the motion field of Longuet-Higgins and Prazdny.

A point on the ray x at inverse depth r moves by ``rotation x x - r (translation - x t_z)``. Below
the horizon, r is that of the ground plane under the animals; above it, r is 0. A translation is
accepted only where it explains the flow much better than a pure rotation. Pixels are those of the
flow's working image.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pettrack_train.core.camera import pixels_to_rays
from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.time_series import (
    apply_gaussian_filter,
    compute_frame_interval,
    iter_blocks,
)
from pettrack_train.tracking.optical_flow import get_flow_scale

_MIN_CORNER_COUNT = 10
_IRLS_ITERATIONS = 8
_FLOW_NOISE = 0.04  # pixels
_MAX_STATIC_SHAKE = 0.06  # pixels per frame
_MAX_STATIC_DRIFT = 0.5  # pixels per second
_MIN_PARALLAX_GAIN = 1.6  # residual without translation / with it
_LENS_ERROR = 0.04  # residual that lens distortion explains, as a fraction of the flow
_SIGMA_SECONDS = 0.5
_VELOCITY_SIGMA_SECONDS = 0.15
# Fractions of the neighbouring frames:
_MIN_PARALLAX_FRACTION = 0.35  # of those with flow, for the camera to be translating
_MIN_INTERPOLATION_COVERAGE = 0.2  # with flow, for a frame without flow to be interpolated
_MIN_MEASURED_COVERAGE = 0.5  # with flow, for a frame to count as measured


@dataclass(frozen=True)
class Odometry:
    """The camera's motion in the T frames of a shot.

    Attributes:
        rotations: (T, 3, 3) from each frame's camera axes to the first frame's.
        translations: (T, 3) metres since the previous frame, in the frame's own axes.
        residuals: (T,) of the flow fit, in pixels.
        is_measured: (T,) whether there is enough flow.
        is_moving: (T,) whether the camera rotates or translates.
        is_translating: (T,).
    """

    rotations: np.ndarray
    translations: np.ndarray
    residuals: np.ndarray
    is_measured: np.ndarray
    is_moving: np.ndarray
    is_translating: np.ndarray


class _FrameFits(NamedTuple):
    """Independent fits for N frames."""

    pure_rotation: np.ndarray  # (N, 3) rotation vector, if there is no translation
    twist: np.ndarray  # (N, 6) rotation vector and translation
    coupling: np.ndarray  # (N, 3, 3) from a translation to the rotation with the nearest flow
    residuals: np.ndarray  # (N,) pixels
    has_flow: np.ndarray
    has_parallax: np.ndarray


def estimate_odometry(sequence: PoseSequence, shot: slice, planes: np.ndarray) -> Odometry:
    """Estimate the camera's motion in the T frames ``shot``.

    ``planes`` (T, 3) have a dot product of 1 with the camera-space points of the ground.
    """
    timestamps = sequence.timestamps[shot]
    frame_count = len(timestamps)
    if sequence.background_flow is None:
        zeros, never = np.zeros((frame_count, 3)), np.zeros(frame_count, bool)
        identity = np.tile(np.eye(3), (frame_count, 1, 1))
        return Odometry(identity, zeros, zeros[:, 0], never, never, never)
    pixel_angle = get_flow_scale(sequence.metadata.image_size) / sequence.camera[0, 0]
    block_fits = []
    for block in iter_blocks(frame_count):
        frames = slice(shot.start + block.start, shot.start + block.stop)
        flow = sequence.background_flow[frames].astype(float)
        if block.start == 0:
            flow[0] = np.nan  # it spans the cut
        block_fits.append(_fit_frames(flow, sequence.camera, planes[block], pixel_angle))
    fits = _FrameFits(*map(np.concatenate, zip(*block_fits, strict=True)))

    def smooth_series(values: np.ndarray, sigma_seconds: float = _SIGMA_SECONDS) -> np.ndarray:
        return apply_gaussian_filter(values, timestamps, sigma_seconds)

    # One frame barely separates translation from rotation, but a camera's velocity is smooth.
    translations, weights = fits.twist[:, 3:], fits.has_flow[:, None]
    weighted_sums = smooth_series(translations * weights, _VELOCITY_SIGMA_SECONDS)
    jitter = translations - weighted_sums / (smooth_series(weights, _VELOCITY_SIGMA_SECONDS) + 1e-9)
    twist = fits.twist + np.hstack([np.matvec(fits.coupling, jitter), -jitter])
    coverage = smooth_series(fits.has_flow)
    is_translating = smooth_series(fits.has_parallax) > _MIN_PARALLAX_FRACTION * coverage + 0.01
    twist = np.where(is_translating[:, None], twist, np.pad(fits.pure_rotation, ((0, 0), (0, 3))))
    if len(rows := np.flatnonzero(fits.has_flow)):
        filled = [np.interp(np.arange(frame_count), rows, series[rows]) for series in twist.T]
        is_filled = fits.has_flow | (coverage > _MIN_INTERPOLATION_COVERAGE)
        twist = np.column_stack(filled) * is_filled[:, None]
    shake = smooth_series(np.linalg.norm(twist[:, :2], axis=1)) / pixel_angle
    drift = np.linalg.norm(smooth_series(twist[:, :2]), axis=1) / pixel_angle
    max_drift = _MAX_STATIC_DRIFT * compute_frame_interval(timestamps)
    is_moving = is_translating | (shake > _MAX_STATIC_SHAKE) | (drift > max_drift)
    twist[~is_moving] = twist[0] = 0
    rotations = Rotation.from_rotvec(twist[:, :3]).as_matrix()
    for frame in range(1, frame_count):
        rotations[frame] = rotations[frame - 1] @ rotations[frame]
    return Odometry(
        rotations=rotations,
        translations=twist[:, 3:],
        residuals=smooth_series(fits.residuals),
        is_measured=coverage > _MIN_MEASURED_COVERAGE,
        is_moving=is_moving,
        is_translating=is_translating,
    )


def _fit_frames(
    flow: np.ndarray, camera: np.ndarray, planes: np.ndarray, pixel_angle: float
) -> _FrameFits:
    """Fit a rotation, and a rotation with a translation, to each frame of ``flow`` (N, K, 4)."""
    is_valid = np.isfinite(flow[..., 0])
    has_flow = is_valid.sum(axis=1) >= _MIN_CORNER_COUNT
    flow = np.nan_to_num(flow)
    displacements = flow[..., 2:] / camera[0, 0]
    x, y = np.moveaxis(pixels_to_rays(camera, flow[..., :2]) + displacements / 2, -1, 0)
    inverse_depth = np.maximum(x * planes[:, :1] + y * planes[:, 1:2] + planes[:, 2:], 0)
    x_rows = np.stack([x * y, -1 - x * x, y, -inverse_depth, 0 * x, inverse_depth * x], axis=-1)
    y_rows = np.stack([1 + y * y, -x * y, -x, 0 * x, -inverse_depth, inverse_depth * y], axis=-1)
    jacobian, noise = np.stack([x_rows, y_rows], axis=2), _FLOW_NOISE * pixel_angle
    rotation, _, rotation_residuals = _solve_irls(jacobian[..., :3], displacements, is_valid, noise)
    twist, normal, residuals = _solve_irls(jacobian, displacements, is_valid, noise)
    median_flow = _compute_row_quantiles(np.linalg.norm(displacements, axis=2), is_valid, 0.5)
    tolerance = noise + _LENS_ERROR * median_flow
    return _FrameFits(
        pure_rotation=rotation,
        twist=twist,
        coupling=np.linalg.solve(normal[:, :3, :3], normal[:, :3, 3:]),
        residuals=residuals / pixel_angle,
        has_flow=has_flow,
        has_parallax=has_flow & (rotation_residuals > _MIN_PARALLAX_GAIN * residuals + tolerance),
    )


def _solve_irls(
    jacobian: np.ndarray, displacements: np.ndarray, is_valid: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Solve each frame by iteratively reweighted least squares with a Cauchy loss.

    Returns:
        The solutions, the normal matrices, and the upper quartiles of the residuals.
    """
    frame_count, unknown_count = len(displacements), jacobian.shape[-1]
    rows, weights = jacobian.reshape(frame_count, -1, unknown_count), is_valid.astype(float)
    for _ in range(_IRLS_ITERATIONS):
        weighted = (rows * weights.repeat(2, axis=1)[..., None]).swapaxes(1, 2)
        normal = weighted @ rows + 1e-6 * np.eye(unknown_count)
        solution = np.linalg.solve(normal, weighted @ displacements.reshape(frame_count, -1, 1))
        predicted = (rows @ solution).reshape(displacements.shape)
        residuals = np.linalg.norm(predicted - displacements, axis=2)
        scale = _compute_row_quantiles(residuals, is_valid, 0.5)[:, None] + noise
        weights = is_valid / (1 + (residuals / scale) ** 2)
    return solution[..., 0], normal, _compute_row_quantiles(residuals, is_valid, 0.75)


def _compute_row_quantiles(values: np.ndarray, is_valid: np.ndarray, quantile: float) -> np.ndarray:
    """Return a quantile of each row's valid ``values``, or 0 if it has none."""
    ranked = np.sort(np.where(is_valid, values, np.inf), axis=1)
    selected = ranked[np.arange(len(ranked)), (quantile * is_valid.sum(axis=1)).astype(int)]
    return np.where(is_valid.any(axis=1), selected, 0)
