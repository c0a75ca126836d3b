"""An empirical model of a tracker's 2D errors, measured on rendered clips.

Training adds these errors to the projections of generated motions, which are never rendered.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pettrack_train.core.skeleton import TRUNK, Skeleton
from pettrack_train.models.motion_inputs import WINDOW_FRAMES
from pettrack_train.training.motion.tracked_clips import TrackedClip

_CANDIDATE_COUNT = 5  # error sources per draw, of which the closest in heading is used
_OCCLUSION_PROBABILITY, _OCCLUSION_FRAME_RANGE = 0.55, (6, 38)
_SWAP_PROBABILITY, _SWAP_FRAME_RANGE = 0.3, (1, 7)
# Mean and standard deviation of the log of the error scale, as real footage has larger errors.
_LOG_ERROR_SCALE = (0.15, 0.3)
_MIN_SWAP_DISTANCE = 0.15  # between a left and a right keypoint, in body radii
_LOWER_LEG_JOINTS = (("left_carpus", "right_carpus"), ("left_hock", "right_hock"))


@dataclass(frozen=True)
class _KeypointErrors:
    """The errors of P keypoints in T frames.

    Attributes:
        offsets: (T, P, 2) from :func:`_compute_anchors`, in body radii.
        confidence: (T, P) the tracker's confidence.
        is_occluded: (T, P).
        is_swapped: (T, P) whether the detection is at the opposite side's keypoint.
    """

    offsets: np.ndarray
    confidence: np.ndarray
    is_occluded: np.ndarray
    is_swapped: np.ndarray

    def __getitem__(self, key: Any) -> Self:
        return type(self)(*(values[key] for values in vars(self).values()))


def _project_keypoints(keypoints_3d: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the rays of ``keypoints_3d`` (T, P, 3), and the body's RMS radius at unit depth."""
    trunk = keypoints_3d[:, TRUNK].mean(axis=1, keepdims=True)
    radius = np.sqrt(np.square(keypoints_3d - trunk).sum(axis=2).mean()) / trunk[..., 2].mean()
    return keypoints_3d[..., :2] / keypoints_3d[..., 2:], float(radius)


def _compute_anchors(rays: np.ndarray, is_occluded: np.ndarray) -> np.ndarray:
    """Replace occluded ``rays`` (T, P, 2) by their mean over time, so that they leak no motion."""
    return np.where(is_occluded[..., None], rays.mean(axis=0), rays)


def _compute_heading(keypoints_3d: np.ndarray) -> np.ndarray:
    """Return the mean unit direction (3,) from the pelvis to the chest."""
    direction = (keypoints_3d[:, TRUNK.stop - 1] - keypoints_3d[:, 0]).mean(axis=0)
    return direction / np.linalg.norm(direction)


class TrackerErrorModel:
    """Resamples the errors of ``clips`` and of their mirror images."""

    def __init__(self, clips: Sequence[TrackedClip], skeleton: Skeleton) -> None:
        self._flip_index = np.array(skeleton.flip_index)
        self._leg_pairs = [
            np.ravel([skeleton.get_subtree(name) for name in pair]) for pair in _LOWER_LEG_JOINTS
        ]
        # The heading and the errors of each clip, by whether the clip has an occluder.
        self._sources: dict[bool, list[tuple[np.ndarray, _KeypointErrors]]] = {False: [], True: []}
        for clip in clips:
            occluded_counts = clip.is_occluded.sum(axis=1)
            errors = self._measure_errors(clip)[occluded_counts >= 0.8 * occluded_counts.max()]
            heading, flipped = _compute_heading(clip.keypoints_3d), errors[:, self._flip_index]
            self._sources[bool(occluded_counts.any())] += [
                (heading, errors),
                (heading * (-1, 1, 1), replace(flipped, offsets=flipped.offsets * (-1, 1))),
            ]

    def _measure_errors(self, clip: TrackedClip) -> _KeypointErrors:
        rays, radius = _project_keypoints(clip.keypoints_3d)
        opposite_rays = rays[:, self._flip_index]
        distances = np.linalg.norm(clip.points - rays, axis=2)
        opposite_distances = np.linalg.norm(clip.points - opposite_rays, axis=2)
        is_distinct = np.linalg.norm(rays - opposite_rays, axis=2) > _MIN_SWAP_DISTANCE * radius
        is_swapped = is_distinct & (opposite_distances < distances / 2) & ~clip.is_occluded
        anchors = _compute_anchors(
            np.where(is_swapped[..., None], opposite_rays, rays), clip.is_occluded
        )
        return _KeypointErrors(
            (clip.points - anchors) / radius, clip.confidence, clip.is_occluded, is_swapped
        )

    def _sample_errors(
        self, rng: np.random.Generator, heading: np.ndarray, frame_count: int, is_occluded: bool
    ) -> _KeypointErrors:
        """Sample ``frame_count`` frames of a clip with a similar heading, with reflection."""
        sources = self._sources[is_occluded] or self._sources[not is_occluded]
        candidates = (sources[index] for index in rng.integers(len(sources), size=_CANDIDATE_COUNT))
        _, errors = max(candidates, key=lambda source: source[0] @ heading)
        period = 2 * len(errors.offsets)
        indices = (rng.integers(period) + np.arange(frame_count)) % period
        return errors[np.minimum(indices, period - 1 - indices)]

    def simulate_detections(
        self, rng: np.random.Generator, keypoints_3d: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return noisy rays (T, P, 2) and confidences (T, P) for a window of ``keypoints_3d``."""
        (rays, radius), heading = _project_keypoints(keypoints_3d), _compute_heading(keypoints_3d)
        errors = self._sample_errors(rng, heading, WINDOW_FRAMES, is_occluded=False)
        if rng.random() < _OCCLUSION_PROBABILITY:
            length = (
                WINDOW_FRAMES if rng.random() < 0.1 else int(rng.integers(*_OCCLUSION_FRAME_RANGE))
            )
            start = int(rng.integers(WINDOW_FRAMES - length + 1))
            for name, values in vars(
                self._sample_errors(rng, heading, length, is_occluded=True)
            ).items():
                getattr(errors, name)[start : start + length] = values
        for keypoint_indices in self._leg_pairs:
            if rng.random() < _SWAP_PROBABILITY:
                start = int(rng.integers(WINDOW_FRAMES))
                errors.is_swapped[
                    start : start + rng.integers(*_SWAP_FRAME_RANGE), keypoint_indices
                ] = True
        rays = np.where(errors.is_swapped[..., None], rays[:, self._flip_index], rays)
        points = _compute_anchors(rays, errors.is_occluded)
        error_scale = np.where(errors.is_occluded, 1, rng.lognormal(*_LOG_ERROR_SCALE))
        points += radius * errors.offsets * error_scale[..., None]
        return points, errors.confidence * rng.uniform(0.7, 1.05)
