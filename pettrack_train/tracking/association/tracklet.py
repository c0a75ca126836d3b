"""The state of one track: a constant-velocity motion model and an appearance model."""

import numpy as np

from pettrack_train.core.crops import compute_iou, get_longer_side
from pettrack_train.pose.estimator import Estimate
from pettrack_train.tracking.association.appearance import Appearance
from pettrack_train.tracking.config import TrackingThresholds

_CONFIDENCE_FLOOR = 0.02
_BASE_RADIUS = 0.4  # keypoint error that is a position distance of 1, in longer sides of the box
_RADIUS_GROWTH = 0.4  # the same, added per second without a match
_FREE_LOG_RESIZE = 0.6  # change of the box's log size that adds no distance
_SCORE_GAIN = 0.1  # of the exponential moving average
_MAX_COLOR_WEIGHT = 40  # accumulated confidence, which bounds the colours' memory
# Box gain, velocity memory in seconds and appearance gain. An occluded detection may mix two
# animals, so it counts less.
_VISIBLE_GAINS = (0.8, 0.3, 1.0)
_OCCLUDED_GAINS = (0.3, 1.5, 0.1)


class Tracklet:
    """One animal's last pose, image velocity, coat colours and species.

    Attributes:
        last_timestamp: seconds, of the last match.
        has_motion_model: false after a cut or a correction, until the next match.
        is_predictable: whether its velocity is known and no other animal overlaps it.
        mean_score: the moving average of its detection scores.
        appearance: the mean over all its detections.
    """

    def __init__(
        self,
        estimate: Estimate,
        timestamp: float,
        flip_index: tuple[int, ...],
        thresholds: TrackingThresholds,
    ) -> None:
        self._flip_index = list(flip_index)
        self._thresholds = thresholds
        self.appearance = self._recent_appearance = Appearance.from_estimate(estimate, weight=0)
        self._last_estimate = estimate
        self.last_timestamp = timestamp
        self.has_motion_model = False
        self.mean_score = estimate.score
        self.update(estimate, timestamp, is_occluded=False)

    def is_active(self, timestamp: float) -> bool:
        """Return whether the motion model still predicts a position at ``timestamp``."""
        return self.has_motion_model and timestamp - self.last_timestamp <= self._thresholds.max_age

    def predict_box(self, timestamp: float) -> np.ndarray:
        """Return the extrapolated corners (4,)."""
        elapsed = timestamp - self.last_timestamp
        return np.asarray(self._box + np.tile(self._velocity, 2) * elapsed)

    def predict_points(self, timestamp: float) -> np.ndarray:
        """Return the last keypoints (P, 2), translated to ``timestamp``."""
        elapsed = timestamp - self.last_timestamp
        return np.asarray(self._last_estimate.points + self._velocity * elapsed)

    def overlaps_box(self, box: np.ndarray, timestamp: float) -> bool:
        """Return whether the track is active and predicted at ``box``."""
        iou = compute_iou(self.predict_box(timestamp), box)
        return self.is_active(timestamp) and bool(iou > self._thresholds.min_seed_iou)

    def compute_position_distance(self, estimate: Estimate, timestamp: float) -> float:
        """Return the normalised keypoint and size error of the prediction; 1 if inactive."""
        if not self.is_active(timestamp):
            return 1.0
        box_size = get_longer_side(self._box)
        radius = box_size * (_BASE_RADIUS + _RADIUS_GROWTH * (timestamp - self.last_timestamp))
        errors = np.linalg.norm(estimate.points - self.predict_points(timestamp), axis=1)
        weights = estimate.confidence + _CONFIDENCE_FLOOR
        weights *= self._last_estimate.confidence + _CONFIDENCE_FLOOR
        keypoint_distance = np.average(np.minimum(errors / radius, 1), weights=weights)
        log_resize = abs(np.log(get_longer_side(estimate.box) / box_size))
        return float(keypoint_distance + max(log_resize - _FREE_LOG_RESIZE, 0))

    def compute_appearance_distance(self, estimate: Estimate) -> float:
        """Return the distance in coat colour and species; about 1 for another animal."""
        recent = self._recent_appearance
        weights = estimate.confidence * np.minimum(recent.weights, 1) + 1e-6
        differences = np.linalg.norm(estimate.colours - recent.colors, axis=1)
        color_distance = np.average(differences, weights=weights) / self._thresholds.color_scale
        species_similarity = recent.species_votes @ estimate.species / recent.species_votes.sum()
        return float(color_distance + self._thresholds.species_weight * (1 - species_similarity))

    def compute_coat_distance(self, estimate: Estimate) -> float:
        """Return the coat distance from the nearer of the recent and the overall appearance."""
        references = self._recent_appearance, self.appearance
        return min(map(Appearance.from_estimate(estimate).compute_coat_distance, references))

    def update(self, estimate: Estimate, timestamp: float, is_occluded: bool) -> None:
        """Update the motion and appearance models with a matched detection."""
        box_gain, max_memory, appearance_gain = _OCCLUDED_GAINS if is_occluded else _VISIBLE_GAINS
        if not self.is_active(timestamp):
            self._box = estimate.box
            self._velocity = np.zeros(2)
            self._tracked_seconds = 0.0
        elif (elapsed := timestamp - self.last_timestamp) > 0:
            weights = estimate.confidence * self._last_estimate.confidence + 1e-6
            displacement = np.average(estimate.points - self._last_estimate.points, 0, weights)
            predicted_box = self.predict_box(timestamp)
            self._box = predicted_box + box_gain * (estimate.box - predicted_box)
            self._tracked_seconds += elapsed
            memory = max(min(self._tracked_seconds, max_memory), elapsed)
            self._velocity += (displacement - self._velocity * elapsed) / memory
        self._last_estimate = estimate
        self.last_timestamp = timestamp
        self.has_motion_model = True
        self.is_predictable = self._tracked_seconds > 0 and not is_occluded
        self.mean_score += _SCORE_GAIN * (estimate.score - self.mean_score)
        appearance = Appearance.from_estimate(estimate, appearance_gain)
        appearance = appearance.symmetrize(self._flip_index)
        self._recent_appearance = self._recent_appearance.merge(appearance, _MAX_COLOR_WEIGHT)
        self.appearance = self.appearance.merge(appearance)
