"""Zero-phase filters for the estimates of one segment."""

from dataclasses import replace

import numpy as np

from pettrack_train.core.estimates import PoseEstimates
from pettrack_train.core.kinematics import project_to_rotations
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.smoothing import (
    MIN_SMOOTHED_FRAMES,
    apply_whittaker_smoother,
    downweight_outliers,
    smooth_adaptively,
)
from pettrack_train.core.time_series import apply_gaussian_filter

_DEPTH_CUTOFF = 0.5  # Hz
_CONFIDENCE_CUTOFF = 4.0  # Hz
_CONFIDENCE_FLOOR = 0.02  # added to confidences to give positive weights
_PART_ROOTS = ("head", "tail_1", "left_shoulder", "right_shoulder", "left_hip", "right_hip")
_TRUNK_PART, _HEAD_PART, _FIRST_LEG_PART = 0, 1, 3
# The weight of a fast leg's raw keypoints rises from 0 to 1 over each of these ranges.
_FAST_LEG_RESIDUALS = (0.018, 0.026)  # the leg's mean, in longer sides of the animal's keypoints
_FAST_LEG_CONFIDENCES = (0.55, 0.65)  # the leg's mean
_FAST_KEYPOINT_CONFIDENCES = (0.1, 0.3)
_FAST_LEG_SIGMA_SECONDS = 0.3  # of those means


def smooth_keypoints_2d(estimates: PoseEstimates, skeleton: Skeleton) -> PoseEstimates:
    """Smooth the 2D keypoints and their confidence.

    The translation that the trunk and the head share, such as camera shake, is smoothed apart from
    the articulation, so that it keeps its own, possibly higher, cutoff.
    """
    if len(estimates) < MIN_SMOOTHED_FRAMES:
        return estimates
    points, timestamps = estimates.keypoints_2d, estimates.timestamps
    parts = _label_body_parts(skeleton)
    weights = estimates.confidence + _CONFIDENCE_FLOOR
    anchor_weights = weights.mean(axis=0) ** 2 * np.isin(parts, (_TRUNK_PART, _HEAD_PART))
    translation = np.average(points, 1, anchor_weights, keepdims=True)
    articulation = smooth_adaptively(points - translation, weights, timestamps, parts)
    anchor_weights = np.broadcast_to((weights * anchor_weights)[..., None], points.shape)
    translation = np.average(points - articulation, 1, anchor_weights, keepdims=True)
    frame_weights = weights.mean(axis=1, keepdims=True)
    translation = smooth_adaptively(translation, frame_weights, timestamps, parts[:1])
    confidence = apply_whittaker_smoother(
        estimates.confidence[..., None], np.ones_like(weights), timestamps, _CONFIDENCE_CUTOFF
    )
    smoothed = _restore_fast_legs(estimates, articulation + translation, parts)
    return replace(estimates, keypoints_2d=smoothed, confidence=confidence[..., 0].clip(0, 1))


def _restore_fast_legs(
    estimates: PoseEstimates, smoothed: np.ndarray, parts: np.ndarray
) -> np.ndarray:
    """Return ``smoothed`` (N, P, 2) with the raw keypoints of legs that no cutoff can follow.

    In a gallop, a leg crosses the other one within a frame or two, and a low-pass filter puts its
    keypoints between the two. Such a leg has large residuals although it is confidently detected.
    """
    points, confidence = estimates.keypoints_2d, estimates.confidence
    sizes = np.ptp(points, axis=1).max(axis=1, keepdims=True).clip(1)
    residuals = np.linalg.norm(points - smoothed, axis=2) / sizes
    is_same_part = np.equal.outer(parts, parts)
    mean_residuals, mean_confidence = (
        apply_gaussian_filter(
            values @ is_same_part / is_same_part.sum(axis=0),
            estimates.timestamps,
            _FAST_LEG_SIGMA_SECONDS,
        )
        for values in (residuals * confidence, confidence)
    )
    gains = (
        (parts >= _FIRST_LEG_PART)
        * np.interp(mean_residuals / (mean_confidence + 1e-6), _FAST_LEG_RESIDUALS, (0, 1))
        * np.interp(mean_confidence, _FAST_LEG_CONFIDENCES, (0, 1))
        * np.interp(confidence, _FAST_KEYPOINT_CONFIDENCES, (0, 1))
    )
    return np.asarray(smoothed + gains[..., None] * (points - smoothed))


def smooth_poses_3d(estimates: PoseEstimates, skeleton: Skeleton) -> PoseEstimates:
    """Smooth the root-relative 3D keypoints and the joint rotations."""
    if len(estimates) < MIN_SMOOTHED_FRAMES:
        return estimates
    points, timestamps = estimates.keypoints_3d, estimates.timestamps
    parts, joints = _label_body_parts(skeleton), slice(len(skeleton.joint_names))
    weights = estimates.confidence + _CONFIDENCE_FLOOR
    weights += weights.mean(axis=1, keepdims=True)
    points = points - points[:, parts == _TRUNK_PART].mean(axis=1, keepdims=True)
    points = smooth_adaptively(points, weights, timestamps, parts)
    entries = estimates.rotations.reshape(len(estimates), -1, 9)
    entries = smooth_adaptively(entries, weights[:, joints], timestamps, parts[joints])
    rotations = project_to_rotations(entries.reshape(estimates.rotations.shape))
    return replace(estimates, keypoints_3d=points - points[:, :1], rotations=rotations)


def smooth_log_depth(estimates: PoseEstimates, log_depth: np.ndarray) -> np.ndarray:
    """Smooth ``log_depth`` (N, 1), weighted by the detection scores of ``estimates``."""
    if len(estimates) < MIN_SMOOTHED_FRAMES:
        return log_depth
    values = log_depth[..., None]
    weights = downweight_outliers(values, estimates.scores[:, None])
    return apply_whittaker_smoother(values, weights, estimates.timestamps, _DEPTH_CUTOFF)[..., 0]


def _label_body_parts(skeleton: Skeleton) -> np.ndarray:
    """Return a label (P,) for each keypoint: 0 on the trunk, and from 1 for ``_PART_ROOTS``."""
    parts = np.full(len(skeleton.keypoint_names), _TRUNK_PART)
    for label, name in enumerate(_PART_ROOTS, start=1):
        parts[skeleton.get_subtree(name)] = label
    return parts
