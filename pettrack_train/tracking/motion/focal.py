"""Calibrate the focal length of a static camera from an animal that walks past it.

Estimated depth is proportional to the focal length, and lateral travel is not. A wrong focal length
therefore adds sideslip: an angle between the animal's heading and its direction of travel.
"""

from dataclasses import replace

import numpy as np

from pettrack_train.core.camera import (
    compute_look_at_rotation,
    compute_ray_offset_matrices,
    create_intrinsics,
    pixels_to_rays,
)
from pettrack_train.core.estimates import EstimateStore, PoseEstimates
from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.skeleton import TRUNK
from pettrack_train.core.time_series import iter_blocks, normalize_vectors
from pettrack_train.io.video.reader import select_even_indices
from pettrack_train.tracking.optical_flow import is_camera_static

_CANDIDATE_FACTORS = np.r_[1, np.geomspace(0.35, 2.8, 19)]  # of the assumed focal length
_SIGMA_SIDESLIP = np.radians(7)
_SIGMA_LOG_FACTOR = 0.8
_MIN_COST_REDUCTION = 1.0  # for a candidate to replace the assumed focal length
_MAX_SIDESLIP = np.radians(30)  # root mean square, of an accepted candidate
_PAIR_INTERVAL_SECONDS = 0.8
_MAX_PAIR_COUNT = 150
_MIN_SPEED = 0.3  # withers heights per second
_MIN_TRAVEL = 1.0  # withers heights
_MIN_DEPTH_RATIO = 1.25  # farthest / nearest; with less, depth noise favours short focal lengths
_EDGE_MARGIN = 0.01  # of the image size; a box nearer to the edge may be truncated


def calibrate_focal_length(sequence: PoseSequence) -> PoseSequence:
    """Replace an assumed focal length by an estimate, and convert the ``estimates`` to it.

    The sequence is returned unchanged unless it is a single shot from a static camera.
    """
    metadata, flow, old_camera = sequence.metadata, sequence.background_flow, sequence.camera
    if "focal" not in metadata.assumed or not sequence.estimates or sequence.shots.any():
        return sequence
    if flow is None or not is_camera_static(flow, metadata.image_size):
        return sequence
    focal = estimate_focal_length(max(sequence.estimates, key=len), old_camera)
    if focal == old_camera[0, 0]:
        return sequence
    camera = create_intrinsics(focal, old_camera[:2, 2])
    stores = tuple(EstimateStore() for _ in sequence.estimates)
    for store, source in zip(stores, sequence.estimates, strict=True):
        for block in iter_blocks(len(source)):
            store.append(_convert_to_focal_length(source[block], old_camera, focal))
    return replace(sequence, camera=camera, estimates=stores)


def estimate_focal_length(store: EstimateStore, camera: np.ndarray) -> float:
    """Return the focal length in pixels that minimises a track's sideslip, by grid search.

    ``camera`` is the one under which ``store`` was estimated. Its focal length is returned unless
    another fits clearly better.
    """
    assumed = float(camera[0, 0])
    starts, ends = _sample_pairs(store, camera)
    positions = np.array([_locate_trunks(starts, camera), _locate_trunks(ends, camera)])
    distances = np.linalg.norm((positions[1] - positions[0])[:, :2], axis=1)
    is_moving = distances > _MIN_SPEED * (ends.timestamps - starts.timestamps)
    if not is_moving.any():
        return assumed
    low, high = np.percentile(positions[:, is_moving], (5, 95), axis=(0, 1))
    if high[0] - low[0] < _MIN_TRAVEL or high[2] < _MIN_DEPTH_RATIO * low[2]:
        return assumed
    pairs, candidates = (starts[is_moving], ends[is_moving]), assumed * _CANDIDATE_FACTORS
    errors = np.array([_compute_squared_sideslip(*pairs, camera, focal) for focal in candidates])
    costs = errors / _SIGMA_SIDESLIP**2 + (np.log(_CANDIDATE_FACTORS) / _SIGMA_LOG_FACTOR) ** 2
    best = costs.argmin()
    if costs[0] - costs[best] < _MIN_COST_REDUCTION or errors[best] > _MAX_SIDESLIP**2:
        return assumed
    return float(candidates[best])


def _convert_to_focal_length(
    estimates: PoseEstimates, camera: np.ndarray, focal: float
) -> PoseEstimates:
    """Convert estimates made under ``camera`` to ``focal``, which changes each crop's ray."""
    centers = (estimates.boxes[:, :2] + estimates.boxes[:, 2:]) / 2 - camera[:2, 2]
    corrections = np.array(
        [
            compute_look_at_rotation(*center / focal).T
            @ compute_look_at_rotation(*center / camera[0, 0])
            for center in centers
        ]
    )
    return replace(
        estimates,
        keypoints_3d=estimates.keypoints_3d @ corrections.swapaxes(1, 2),
        rotations=corrections[:, None] @ estimates.rotations,
        root=estimates.root * (1, 1, focal / camera[0, 0]),
    )


def _sample_pairs(store: EstimateStore, camera: np.ndarray) -> tuple[PoseEstimates, PoseEstimates]:
    """Return the starts and the ends of gapless intervals whose boxes are inside the image."""
    extremes = store[[0, len(store) - 1]]
    frame_rate = np.ptp(extremes.frames) / max(np.ptp(extremes.timestamps), 1e-6)
    lag = max(round(_PAIR_INTERVAL_SECONDS * frame_rate), 1)
    rows = np.array(select_even_indices(max(len(store) - lag, 0), _MAX_PAIR_COUNT), int)
    starts, ends = store[rows], store[rows + lag]
    corners = np.hstack([starts.boxes, ends.boxes]) / np.tile(camera[:2, 2], 4) - 1
    is_inside = (np.abs(corners) < 1 - 2 * _EDGE_MARGIN).all(axis=1)
    keep_mask = is_inside & (ends.frames - starts.frames == lag)
    return starts[keep_mask], ends[keep_mask]


def _locate_trunks(estimates: PoseEstimates, camera: np.ndarray) -> np.ndarray:
    """Return trunk positions (N, 3), by weighted least squares on the offsets from the rays."""
    ray_offsets = compute_ray_offset_matrices(pixels_to_rays(camera, estimates.keypoints_2d))
    normal = estimates.confidence[..., None, None] * (ray_offsets.swapaxes(-1, -2) @ ray_offsets)
    points = estimates.keypoints_3d - estimates.keypoints_3d[:, TRUNK].mean(axis=1, keepdims=True)
    targets = -(normal @ points[..., None]).sum(axis=1)
    return np.asarray(np.linalg.solve(normal.sum(axis=1) + 1e-9 * np.eye(3), targets)[..., 0])


def _compute_squared_sideslip(
    starts: PoseEstimates, ends: PoseEstimates, camera: np.ndarray, focal: float
) -> float:
    """Return the mean squared sideslip in radians if the focal length were ``focal``."""
    starts, ends = (_convert_to_focal_length(side, camera, focal) for side in (starts, ends))
    camera = create_intrinsics(focal, camera[:2, 2])
    travel = _locate_trunks(ends, camera) - _locate_trunks(starts, camera)
    axes = (starts.rotations + ends.rotations)[:, TRUNK].sum(axis=1)
    forward, lateral = (np.vecdot(travel, normalize_vectors(axes[..., axis])) for axis in (0, 1))
    return float(np.mean(np.minimum(np.abs(np.arctan2(lateral, forward)), 2 * _MAX_SIDESLIP) ** 2))
