"""Estimate a video's exposure time from the motion blur of the animals' legs and ears.

A bone that moves at v pixels per second is blurred over v times the exposure, which lowers the
gradient at its edges. Each bone is compared with itself at other speeds, so that defocus and
contrast are not mistaken for motion blur.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import erf

from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.time_series import compute_frame_interval
from pettrack_train.io.video.reader import VideoFrame, select_even_indices

_THIN_BONE_ENDS = ("carpus", "front_fetlock", "hock", "hind_fetlock", "ear_tip")
_MAX_FRAME_COUNT = 150
_MIN_CONFIDENCE = 0.7
_RELATIVE_PATCH_SIZE = 0.035  # along the bone, in animal sizes; it is three times that across
_MIN_PATCH_SIZE = 4  # pixels
_PROFILE_SIGMA = 0.6  # pixels
_MIN_GRADIENT = 0.5  # grey levels per pixel, of an edge
_SHARP_SPEED_PERCENTILE = 25  # slower edges are taken to be unblurred
_CANDIDATE_EXPOSURES = np.linspace(0, 1, 51)  # frame intervals
_MIN_COST_RATIO = 1.02  # cost without blur / lowest cost, for the video to count as blurred


def measure_exposure(sequence: PoseSequence, frames: Iterable[VideoFrame]) -> float:
    """Return the exposure time of the tracked ``frames`` in seconds, or 0 if it is not evident."""
    interior_count = max(sequence.frame_count - 2, 0)
    indices = {index + 1 for index in select_even_indices(interior_count, _MAX_FRAME_COUNT)}
    selected = (frame for frame in frames if frame.number in indices and not frame.lost)
    edges = [edge for frame in selected for edge in _iter_edges(sequence, frame)]
    if not edges:
        return 0.0
    bone_ids, speeds, gradients, widths = np.transpose(edges)
    sharp_width = np.median(widths[speeds <= np.percentile(speeds, _SHARP_SPEED_PERCENTILE)])
    exposures = _CANDIDATE_EXPOSURES * compute_frame_interval(sequence.timestamps)
    # A box blur of x times its width scales a Gaussian edge's gradient by erf(x sqrt(pi) / 2) / x.
    blurs = np.outer(exposures, speeds) / sharp_width + 1e-6
    log_gradients = np.log(gradients * blurs / erf(blurs * np.sqrt(np.pi) / 2))
    by_bone = (log_gradients[:, bone_ids == bone_id] for bone_id in np.unique(bone_ids))
    deviations = [values - np.median(values, axis=1, keepdims=True) for values in by_bone]
    costs = np.abs(np.hstack(deviations)).sum(axis=1)
    best = costs.argmin()
    return float(exposures[best]) if costs[0] > _MIN_COST_RATIO * costs[best] + 1e-6 else 0.0


def _iter_edges(
    sequence: PoseSequence, frame: VideoFrame
) -> Iterator[tuple[int, float, float, float]]:
    """Yield each thin bone's id, transverse speed, maximum gradient and edge width, in pixels."""
    names, parents = sequence.skeleton.keypoint_names, sequence.skeleton.keypoint_parents
    ends = [index for index, name in enumerate(names) if name.endswith(_THIN_BONE_ENDS)]
    window = slice(frame.number - 1, frame.number + 2)
    points, duration = sequence.keypoints_2d[window], np.ptp(sequence.timestamps[window])
    confidence = sequence.confidence[frame.number]
    for animal in np.flatnonzero(np.isfinite(points).all(axis=(0, 2, 3))):
        before, current, after = points[:, animal].astype(float)
        size = max(int(_RELATIVE_PATCH_SIZE * np.ptp(current, axis=0).max()), _MIN_PATCH_SIZE)
        for end in ends:
            bone = current[end] - current[parents[end]]
            if confidence[animal, end] < _MIN_CONFIDENCE or not bone.any():
                continue
            axes = np.column_stack([(bone[1], -bone[0]), bone]) / np.linalg.norm(bone)
            speed = abs((after[end] - before[end]) @ axes[:, 0]) / duration
            profile = _sample_profile(frame.pixels, current[end], axes, size)
            if (gradient := np.abs(np.diff(profile)).max()) > _MIN_GRADIENT:
                yield int(animal) * len(names) + end, speed, gradient, np.ptp(profile) / gradient


def _sample_profile(image: np.ndarray, end: np.ndarray, axes: np.ndarray, size: int) -> np.ndarray:
    """Return the grey levels across a bone, averaged over ``size`` pixels before its ``end``.

    The columns of ``axes`` (2, 2) point across and along the bone.
    """
    matrix = np.column_stack([axes, end - axes @ (1.5 * size, size)])
    flags, patch_size = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, (3 * size + 1, size + 1)
    patch = cv2.warpAffine(image, matrix, patch_size, None, flags, cv2.BORDER_REPLICATE)
    return np.asarray(gaussian_filter1d(patch.mean(axis=(0, 2)), _PROFILE_SIGMA))
