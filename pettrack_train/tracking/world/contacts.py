"""Ground contact detection: a paw is in contact while it is low and slow relative to the ground.

Segments are in gravity-aligned axes with z up. Lengths are in withers heights, and speeds in
withers heights per second.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from pettrack_train.core.time_series import (
    apply_gaussian_filter,
    compute_frame_interval,
    compute_velocity,
    normalize_vectors,
)
from pettrack_train.core.world import find_contact_intervals
from pettrack_train.tracking.world.segments import LimbSegment

_DEPTH_WEIGHT = 0.3  # of motion along the line of sight, which is poorly observed
# A paw in contact is slower than this fraction of the peak swing speed. The fraction grows with
# the frame interval, which blurs the velocity.
_BASE_SPEED_FRACTION = 0.16
_SPEED_FRACTION_PER_SECOND = 1.8
_STATIONARY_SPEED = 0.15  # any slower paw or trunk is stationary
_MIN_STEP_LENGTH = 0.09  # a shorter swing is noise
_MAX_SLIP_LENGTH = 0.25  # so is a shorter one of a standing animal, if the paw is not lifted
_MIN_LIFT_HEIGHT = 0.04
_MAX_PAW_HEIGHT = 0.11  # above the lowest paw, in the world
_MAX_TRUNK_RELATIVE_PAW_HEIGHT = 0.2  # the same while the trunk's vertical motion is unknown
_MIN_TRUNK_HEIGHT = 0.45  # above the lowest paw; a lower animal is lying
_STANCE_PERCENTILE = 85  # of a paw's backward speed; even a gallop's short stance reaches it
_PEAK_SPEED_PERCENTILE = 70
_FLOOR_PERCENTILE = 25
_STRIDE_SECONDS = 1.2  # of a slow walk
_PAW_SIGMA_SECONDS = 0.012
_TRUNK_SIGMA_SECONDS = 0.3
_MIN_STRIDE_AMPLITUDE = 0.2
_MAX_SLOW_MOTION_FACTOR = 16


def estimate_slow_motion_factor(segments: Sequence[LimbSegment]) -> float:
    """Return the ratio, at least 1, of the shortest stride period to that of a slow walk."""
    periods = []
    for segment in segments:
        offsets = np.vecdot(_compute_relative_paws(segment), segment.axes[:, None, :, 0])
        amplitude = np.median(np.ptp(np.percentile(offsets, (10, 90), axis=0), axis=0))
        if amplitude > _MIN_STRIDE_AMPLITUDE:
            speeds = np.abs(compute_velocity(offsets, segment.timestamps))
            periods.append(np.pi * amplitude / np.median(np.percentile(speeds, 99.5, axis=0)))
    return float(np.clip(min(periods, default=0) / _STRIDE_SECONDS, 1, _MAX_SLOW_MOTION_FACTOR))


def compute_apparent_speed(velocity: np.ndarray, segment: LimbSegment) -> np.ndarray:
    """Return the norms (N, K) of ``velocity`` (N, K, 3), with depth downweighted."""
    return _compute_apparent_norm(velocity, segment.paws.mean(axis=1, keepdims=True))


def estimate_velocity_from_legs(segment: LimbSegment) -> np.ndarray:
    """Return the trunk's velocity (N, 3) over the ground, from the paws' backward speed."""
    timestamps = segment.timestamps
    forward = segment.axes[..., 0] * (1, 1, 0)
    forward = normalize_vectors(apply_gaussian_filter(forward, timestamps, _TRUNK_SIGMA_SECONDS))
    paw_velocity = compute_velocity(_compute_relative_paws(segment), timestamps)
    backward_speeds = -np.vecdot(paw_velocity, forward[:, None])
    stance_speeds = [
        _filter_over_stride(speeds, _STANCE_PERCENTILE, timestamps) for speeds in backward_speeds.T
    ]
    speed = apply_gaussian_filter(np.median(stance_speeds, 0), timestamps, _TRUNK_SIGMA_SECONDS)
    return np.asarray(speed[:, None] * forward)


def detect_contacts_from_legs(segment: LimbSegment) -> np.ndarray:
    """Return contacts (N, 4) without knowledge of the camera's motion."""
    velocity = estimate_velocity_from_legs(segment)
    travel = np.cumsum(velocity * np.gradient(segment.timestamps)[:, None], axis=0)
    paws = _compute_relative_paws(segment) + travel[:, None]
    return _detect_contacts(segment, paws, velocity, _MAX_TRUNK_RELATIVE_PAW_HEIGHT)


def detect_contacts_in_world(
    segment: LimbSegment, camera_positions: np.ndarray, depth_scales: np.ndarray
) -> np.ndarray:
    """Return contacts (N, 4), given ``camera_positions`` (N, 3) and ``depth_scales`` (N,)."""
    paws = camera_positions[:, None] + depth_scales[:, None, None] * segment.paws
    pelvis = camera_positions + depth_scales[:, None] * segment.trunk[:, 0]
    velocity = compute_velocity(pelvis, segment.timestamps) / segment.height
    velocity = apply_gaussian_filter(velocity, segment.timestamps, _TRUNK_SIGMA_SECONDS)
    return _detect_contacts(segment, paws / segment.height, velocity, _MAX_PAW_HEIGHT)


def _detect_contacts(
    segment: LimbSegment, paws: np.ndarray, trunk_velocity: np.ndarray, max_height: float
) -> np.ndarray:
    """Threshold the speed and the height of ground-fixed ``paws`` (N, 4, 3)."""
    timestamps = segment.timestamps
    velocity = compute_velocity(paws, timestamps)
    velocity = apply_gaussian_filter(velocity, timestamps, _PAW_SIGMA_SECONDS)
    speeds = compute_apparent_speed(velocity, segment)
    peak_speed = _filter_over_stride(speeds.max(axis=1), _PEAK_SPEED_PERCENTILE, timestamps)
    interval = compute_frame_interval(timestamps)
    fraction = _BASE_SPEED_FRACTION + _SPEED_FRACTION_PER_SECOND * interval
    trunk_speed = compute_apparent_speed(trunk_velocity[:, None], segment)
    speed_limit = np.minimum(fraction * peak_speed[:, None], trunk_speed)
    is_slow = speeds < np.maximum(speed_limit, _STATIONARY_SPEED)
    for swing, limb in find_contact_intervals(~is_slow):
        path = paws[max(swing.start - 1, 0) : swing.stop + 1, limb]
        length = _compute_apparent_norm(path - path[0], segment.paws[swing.start, limb]).max()
        is_complete = swing.start > 0 and swing.stop < len(paws)
        is_standing = speed_limit[swing].max() < _STATIONARY_SPEED
        is_slip = is_standing and np.ptp(path[:, 2]) < _MIN_LIFT_HEIGHT
        is_noise = length < (_MAX_SLIP_LENGTH if is_slip else _MIN_STEP_LENGTH)
        is_slow[swing, limb] = is_noise and (is_complete or is_standing)
    floor = _filter_over_stride(paws[..., 2].min(axis=1), _FLOOR_PERCENTILE, timestamps)
    is_low = paws[..., 2] < floor[:, None] + max_height
    trunk_height = segment.trunk[..., 2].max(axis=1) - segment.paws[..., 2].min(axis=1)
    trunk_height = apply_gaussian_filter(trunk_height, timestamps, _TRUNK_SIGMA_SECONDS)
    is_upright = trunk_height > _MIN_TRUNK_HEIGHT * segment.height
    return np.asarray(is_slow & is_low & segment.is_visible & is_upright[:, None])


def _compute_relative_paws(segment: LimbSegment) -> np.ndarray:
    """Return the paws (N, 4, 3) relative to the trunk's centre, in withers heights."""
    return np.asarray(segment.paws - segment.trunk.mean(axis=1, keepdims=True)) / segment.height


def _filter_over_stride(values: np.ndarray, percentile: int, timestamps: np.ndarray) -> np.ndarray:
    """Apply a percentile filter to ``values`` (N,), with a window of one slow stride."""
    window = int(np.clip(_STRIDE_SECONDS / compute_frame_interval(timestamps), 1, len(values)))
    return np.asarray(ndimage.percentile_filter(values, percentile, window))


def _compute_apparent_norm(vectors: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the norms of ``vectors`` (..., 3), downweighted along the rays to ``positions``."""
    rays = normalize_vectors(positions)
    depth_components = np.vecdot(vectors, rays)[..., None] * rays
    return np.asarray(np.linalg.norm(vectors - (1 - _DEPTH_WEIGHT) * depth_components, axis=-1))
