"""The causal motion stage: smooth one animal's estimates, and fit its skeleton to them."""

import math
from collections import deque
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pettrack_train.core.crops import corners_to_bbox, get_longer_side
from pettrack_train.core.kinematics import matrices_to_quaternions, project_to_rotations
from pettrack_train.core.time_series import find_segments
from pettrack_train.models.description import ModelDescription
from pettrack_train.pose.estimator import Estimate
from pettrack_train.pose.types import Pose
from pettrack_train.tracking.motion.fitting import (
    fit_skeleton,
    measure_body,
    place_keypoints,
    stack_estimates,
)

# The body is measured from this many recent estimates, sampled at this interval.
_BODY_SAMPLE_COUNT = 60
_BODY_SAMPLE_INTERVAL_SECONDS = 0.3


@dataclass
class AdaptiveLowPass:
    """A first-order low-pass filter for (N, C) values, with an adaptive cutoff for each row.

    As in the One Euro filter (Casiez et al., 2012), motion raises the cutoff. Here it grows with
    the squared innovation, so jitter is smoothed and the lag stays near ``noise``.

    Attributes:
        min_cutoff: The cutoff at rest, in Hz.
        noise: The innovation at which the cutoff doubles.
    """

    min_cutoff: float
    noise: float
    _previous: tuple[float, np.ndarray] | None = None

    def __call__(self, values: np.ndarray, timestamp: float, unit: float = 1.0) -> np.ndarray:
        """Filter ``values`` at a later ``timestamp`` in seconds. ``unit`` scales ``noise``."""
        if self._previous:
            previous_timestamp, previous_values = self._previous
            innovation = values - previous_values
            gain = 1 + np.square(innovation / (unit * self.noise)).sum(axis=1, keepdims=True)
            decay = np.exp(-2 * np.pi * self.min_cutoff * gain * (timestamp - previous_timestamp))
            values = values - decay * innovation
        self._previous = timestamp, values
        return values


class PoseFilter:
    """Converts one animal's estimates to poses, using only the current and earlier frames.

    Args:
        model: The description of the model that makes the estimates.
        camera: (3, 3) intrinsic matrix.
        withers_height: In meters. With ``None``, it is estimated.
    """

    def __init__(
        self, model: ModelDescription, camera: np.ndarray, withers_height: float | None
    ) -> None:
        self._measure_body = partial(measure_body, model=model, withers_height=withers_height)
        self._camera = camera
        self._body_samples = deque[Estimate](maxlen=_BODY_SAMPLE_COUNT)
        self._body_sample_time = -math.inf
        # The frame index, timestamp and shot of the last update. No shot has the index -1.
        self._previous = (0, 0.0, -1)

    def update(self, estimate: Estimate, frame_index: int, timestamp: float, shot: int) -> Pose:
        """Return the pose for ``estimate``. The filters restart with each segment.

        Args:
            estimate: The network's output for this frame.
            frame_index: The index among the processed frames, so a dropped frame is not a gap.
            timestamp: Seconds.
            shot: The number of cuts so far.
        """
        current = frame_index, timestamp, shot
        if len(find_segments(*np.column_stack([self._previous, current]))) > 1:
            self._reset_filters()
        self._previous = current
        if timestamp - self._body_sample_time >= _BODY_SAMPLE_INTERVAL_SECONDS:
            self._body_sample_time = timestamp
            self._body_samples.append(estimate)
            self._body = self._measure_body(stack_estimates(self._body_samples))
        bones, species, withers_height = self._body
        rotations = self._filter_rotations(estimate.rotations.reshape(-1, 9), timestamp)
        smoothed = replace(
            estimate,
            points=self._filter_2d(estimate.points, timestamp, get_longer_side(estimate.box)),
            points_3d=self._filter_3d(estimate.points_3d, timestamp),
            rotations=project_to_rotations(rotations.reshape(-1, 3, 3)),
        )
        filter_depth = partial(self._filter_log_depth, timestamp=timestamp)
        placed = place_keypoints(stack_estimates([smoothed]), self._camera, filter_depth)
        fitted = fit_skeleton(placed, bones, self._camera)
        return Pose(
            bbox=corners_to_bbox(estimate.box).astype(float),
            score=estimate.score,
            species=species,
            keypoints_2d=fitted.keypoints_2d[0],
            confidence=estimate.confidence,
            keypoints_3d=fitted.keypoints_3d[0] * withers_height,
            rotations=matrices_to_quaternions(fitted.rotations[0]),
            withers_height=withers_height,
            focal=float(self._camera[0, 0]),
        )

    def _reset_filters(self) -> None:
        self._filter_2d = AdaptiveLowPass(min_cutoff=2.0, noise=0.01)  # longer sides of the box
        self._filter_3d = AdaptiveLowPass(min_cutoff=2.0, noise=0.04)  # withers heights
        self._filter_rotations = AdaptiveLowPass(min_cutoff=2.0, noise=0.2)  # matrix entries
        self._filter_log_depth = AdaptiveLowPass(min_cutoff=1.0, noise=0.1)
