"""Correct left-right swaps of the legs, which single side views cannot resolve."""

from copy import deepcopy

import numpy as np

from pettrack_train.core.camera import MIRROR_BODY
from pettrack_train.core.estimates import PoseEstimates
from pettrack_train.core.skeleton import TRUNK, Skeleton
from pettrack_train.core.smoothing import MIN_SMOOTHED_FRAMES
from pettrack_train.core.time_series import (
    apply_gaussian_filter,
    compute_frame_interval,
    normalize_vectors,
)
from pettrack_train.tracking.motion.stride_hmm import estimate_left_lead

# For each pair of legs, the roots of the left one's entire leg, lower leg and foot.
_LEG_ROOTS = (
    ("left_scapula", "left_carpus", "left_front_fetlock"),
    ("left_hip", "left_hock", "left_hind_fetlock"),
)
_MIN_SIDE_VIEW_COSINE = 0.7  # between the trunk's lateral axis and the optical axis
_MAX_FRAME_INTERVAL = 0.11  # seconds; a lower frame rate undersamples a stride
_HEADING_SIGMA_SECONDS = 0.12
_MAX_KNEE_SWAP_RATIO = 0.9  # knee-to-foot distance with the knees swapped / without


def correct_leg_swaps(estimates: PoseEstimates, skeleton: Skeleton) -> PoseEstimates:
    """Relabel the legs of one segment's side views so that they alternate as in a stride."""
    interval = compute_frame_interval(estimates.timestamps)
    lateral_cosines = estimates.rotations[:, TRUNK, 2, 1].mean(axis=1)
    is_side_view = np.abs(lateral_cosines) > _MIN_SIDE_VIEW_COSINE
    is_resolved = len(estimates) >= MIN_SMOOTHED_FRAMES and interval <= _MAX_FRAME_INTERVAL
    if not (is_resolved and is_side_view.any()):
        return estimates
    estimates = deepcopy(estimates)
    flip, points = np.array(skeleton.flip_index), estimates.keypoints_2d
    trunk = points[:, skeleton.joint_names.index("chest")] - points[:, 0]
    trunk = apply_gaussian_filter(trunk, estimates.timestamps, _HEADING_SIGMA_SECONDS)
    heading = normalize_vectors(trunk)
    for roots in _LEG_ROOTS:
        leg, lower_leg, foot = (np.array(skeleton.get_subtree(name)) for name in roots)
        offsets = np.einsum("tnc,tc->tn", points[:, foot] - points[:, flip[foot]], heading)
        scores = estimates.left_right_scores
        evidence = (np.sign(offsets) * (scores[:, foot] + scores[:, flip[foot]]) / 2).mean(axis=1)
        separation = np.abs(offsets).mean(axis=1)
        lead = is_side_view * estimate_left_lead(separation, evidence, is_side_view, interval)
        _swap_keypoints_2d(estimates, foot, flip[foot], offsets * lead[:, None] < 0)

        knee = np.setdiff1d(lower_leg, foot)
        distances, swapped_distances = (
            np.linalg.norm(points[:, knee] - points[:, fetlock], axis=2)
            + np.linalg.norm(points[:, flip[knee]] - points[:, flip[fetlock]], axis=2)
            for fetlock in (foot[:1], flip[foot[:1]])
        )
        is_swapped = swapped_distances < _MAX_KNEE_SWAP_RATIO * distances
        _swap_keypoints_2d(estimates, knee, flip[knee], is_side_view[:, None] & is_swapped)

        offsets_3d = estimates.keypoints_3d[:, foot] - estimates.keypoints_3d[:, flip[foot]]
        lead_3d = (offsets_3d.mean(axis=1)[:, :2] * heading).sum(axis=1)
        _mirror_legs_3d(estimates, np.flatnonzero(lead_3d * lead < 0), leg, skeleton)
    return estimates


def _swap_keypoints_2d(
    estimates: PoseEstimates, left: np.ndarray, right: np.ndarray, mask: np.ndarray
) -> None:
    """Exchange K ``left`` and ``right`` keypoints in place, where ``mask`` (N, K) is true."""
    rows, pairs = np.nonzero(mask)
    left_index, right_index = (rows, left[pairs]), (rows, right[pairs])
    for values in (estimates.keypoints_2d, estimates.confidence):
        values[left_index], values[right_index] = values[right_index], values[left_index]


def _mirror_legs_3d(
    estimates: PoseEstimates, rows: np.ndarray, left_leg: np.ndarray, skeleton: Skeleton
) -> None:
    """Reflect a pair of legs in the sagittal plane in place, which preserves a side view."""
    points, rotations, flip = (
        estimates.keypoints_3d,
        estimates.rotations,
        np.array(skeleton.flip_index),
    )
    legs, parent = np.r_[left_leg, flip[left_leg]], skeleton.parents[left_leg[0]]
    axes, origin = rotations[rows, parent], points[rows, parent, None]
    reflection = axes * MIRROR_BODY @ axes.swapaxes(1, 2)
    points[np.ix_(rows, legs)] = origin + (points[np.ix_(rows, flip[legs])] - origin) @ reflection
    joints = legs[legs < len(skeleton.joint_names)]
    opposite_rotations = rotations[np.ix_(rows, flip[joints])]
    rotations[np.ix_(rows, joints)] = reflection[:, None] @ opposite_rotations * MIRROR_BODY
