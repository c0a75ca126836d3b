"""Online multi-animal tracking: crop each predicted position, then apply Hungarian matching."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from scipy.optimize import linear_sum_assignment

from pettrack_train.core import crops
from pettrack_train.core.threads import SERIAL_POOL, ThreadPool
from pettrack_train.io.thumbnails import create_thumbnail
from pettrack_train.pose.estimator import FLIPPED, UNFLIPPED, CropRequest, Estimate, Estimator
from pettrack_train.pose.search import apply_pose_nms
from pettrack_train.tracking.association.appearance import Appearance
from pettrack_train.tracking.association.boxes import is_too_small, refine_box
from pettrack_train.tracking.association.detection_schedule import DetectionScheduler
from pettrack_train.tracking.association.tracklet import Tracklet
from pettrack_train.tracking.config import TrackConfig
from pettrack_train.tracking.seeds import Seed

_INFEASIBLE_COST = 1e3
_CUT_MOTION_FACTOR = 2  # a cut must also exceed this multiple of the previous frame's change


@dataclass(frozen=True)
class PreparedFrame:
    """An RGB image, its time in seconds, whether it starts a shot, and the flips of its crops."""

    image: np.ndarray
    timestamp: float
    is_cut: bool
    flips: Sequence[bool]


class Associator:
    """Assigns each frame's detections to track ids, from 0. Frames must arrive in order.

    Attributes:
        shot: the index of the current shot; -1 before the first frame.
        seeded_tracks: the track id of each seed's animal number.
    """

    def __init__(
        self,
        estimator: Estimator,
        camera: np.ndarray,
        config: TrackConfig,
        pool: ThreadPool = SERIAL_POOL,
        *,
        is_live: bool = False,
    ) -> None:
        """With ``is_live``, crops are never flipped and searches are spread over several frames."""
        self._estimator = estimator
        self._camera = camera
        self._pool = pool
        self._max_tracks = config.max_animals
        self._thresholds = config.thresholds
        self._scheduler = DetectionScheduler(estimator, camera, config.thresholds, pool, is_live)
        odd_flips = FLIPPED if config.alternate_flips and not is_live else UNFLIPPED
        self._flips = cycle((UNFLIPPED, odd_flips))
        self._min_new_score = estimator.model.preset.lowest_score
        self._flip_index = estimator.model.skeleton.flip_index
        self._tracklets: list[Tracklet] = []
        self._thumbnail: np.ndarray | None = None
        self._thumbnail_change = 0.0
        self.shot = -1
        self.seeded_tracks: dict[int, int] = {}

    def step(self, image: np.ndarray, timestamp: float) -> dict[int, Estimate]:
        """Process the next frame causally, and return its estimates by track id."""
        return self.process_frame(self.prepare_frame(image, timestamp))

    def prepare_frame(self, image: np.ndarray, timestamp: float) -> PreparedFrame:
        """Detect whether the next frame starts a shot, and choose its flips."""
        previous, self._thumbnail = self._thumbnail, create_thumbnail(image).astype(np.float32)
        is_cut = True
        if previous is not None:
            limit = self._thresholds.cut_difference + _CUT_MOTION_FACTOR * self._thumbnail_change
            self._thumbnail_change = float(np.abs(self._thumbnail - previous).mean())
            is_cut = self._thumbnail_change > limit
        return PreparedFrame(image, timestamp, is_cut, next(self._flips))

    def process_frame(
        self, frame: PreparedFrame, seeds: Sequence[Seed] = ()
    ) -> dict[int, Estimate]:
        """Update the tracks with ``frame`` and its ``seeds``; return the estimates by track id."""
        min_score = self._min_new_score if frame.is_cut else self._thresholds.min_tracked_score
        estimates = self._estimate_crops(self._predict_crops(frame))
        tracked = [estimate for estimate in estimates if estimate.score >= min_score]
        if frame.is_cut:
            self.shot += 1
            for tracklet in self._tracklets:
                tracklet.has_motion_model = False
        return self._associate_detections(frame, tracked, self._apply_seeds(frame, seeds))

    def get_appearances(self) -> dict[int, Appearance]:
        """Return each track's mean appearance, by track id."""
        return {track_id: tracklet.appearance for track_id, tracklet in enumerate(self._tracklets)}

    def is_predictable(self, timestamp: float) -> bool:
        """Return whether every active track was matched without occlusion at ``timestamp``."""
        active = self._get_active_tracklets(timestamp)
        return bool(active) and all(
            tracklet.last_timestamp == timestamp and tracklet.is_predictable for tracklet in active
        )

    def process_keyframe(self, frame: PreparedFrame) -> dict[int, Estimate] | None:
        """Skip ahead to ``frame`` if all animals are where predicted; otherwise return None."""
        requests, active = self._predict_crops(frame), self._get_active_tracklets(frame.timestamp)
        if len(requests) < len(active):
            return None
        tracked, thresholds = self._estimate_crops(requests), self._thresholds
        for estimate, request, tracklet in zip(tracked, requests, active, strict=True):
            error = np.abs(estimate.box - request.box).max() / crops.get_longer_side(request.box)
            relative_minimum = thresholds.min_keyframe_score_ratio * tracklet.mean_score
            min_score = max(relative_minimum, thresholds.min_tracked_score)
            if error > thresholds.max_keyframe_box_error or estimate.score < min_score:
                return None
        return self._associate_detections(frame, tracked, {})

    def submit_crop(self, request: CropRequest, high_priority: bool = False) -> Future[Estimate]:
        """Start the pose network on one crop."""
        return self._pool.submit(
            lambda: self._estimator.estimate_requests([request], self._camera)[0], high_priority
        )

    def _get_active_tracklets(self, timestamp: float) -> list[Tracklet]:
        return [tracklet for tracklet in self._tracklets if tracklet.is_active(timestamp)]

    def _predict_crops(self, frame: PreparedFrame) -> list[CropRequest]:
        """Return a crop for each active track that is predicted inside the image."""
        image_box, requests = crops.get_image_box(frame.image), []
        for tracklet in self._get_active_tracklets(frame.timestamp):
            box = crops.intersect_boxes(tracklet.predict_box(frame.timestamp), image_box)
            points = None if frame.is_cut else tracklet.predict_points(frame.timestamp)
            if not is_too_small(box):
                requests.append(CropRequest(frame.image, box, frame.flips, points))
        return requests

    def _estimate_crops(self, requests: Sequence[CropRequest]) -> list[Estimate]:
        futures = [self.submit_crop(request, high_priority=True) for request in requests]
        return [
            refine_box(future.result(), request.image, self._thresholds.min_box_confidence)
            for future, request in zip(futures, requests, strict=True)
        ]

    def _apply_seeds(self, frame: PreparedFrame, seeds: Sequence[Seed]) -> dict[int, Estimate]:
        """Return the seeds' estimates by track id, and reset the tracks that they contradict."""
        image_size, tracklets = frame.image.shape[1::-1], self._tracklets
        boxes = (seed.clip_to_image(image_size) for seed in seeds)
        requests = [CropRequest(frame.image, box, frame.flips) for box in boxes]
        seeded: dict[int, Estimate] = {}
        for seed, estimate in zip(seeds, self._estimate_crops(requests), strict=True):
            distances = {
                track_id: tracklet.compute_position_distance(estimate, frame.timestamp)
                for track_id, tracklet in enumerate(tracklets)
                if tracklet.overlaps_box(estimate.box, frame.timestamp)
            }
            nearby_ids = sorted(distances, key=distances.__getitem__)
            free_ids = (other for other in nearby_ids if other not in self.seeded_tracks.values())
            track_id = self.seeded_tracks.setdefault(seed.animal, next(free_ids, len(tracklets)))
            if nearby_ids and nearby_ids[0] not in (track_id, *seeded):
                tracklets[nearby_ids[0]].has_motion_model = False
            if track_id == len(tracklets):
                self._start_track(estimate, frame.timestamp)
            tracklets[track_id].has_motion_model = track_id in nearby_ids
            seeded[track_id] = estimate
        return seeded

    def _start_track(self, estimate: Estimate, timestamp: float) -> None:
        self._tracklets.append(Tracklet(estimate, timestamp, self._flip_index, self._thresholds))

    def _associate_detections(
        self, frame: PreparedFrame, tracked: list[Estimate], seeded: dict[int, Estimate]
    ) -> dict[int, Estimate]:
        """Remove duplicates, add any new animals, and update the tracks."""
        image, timestamp, thresholds = frame.image, frame.timestamp, self._thresholds
        detections = apply_pose_nms(
            tracked, self._flip_index, thresholds.max_tracked_overlap, list(seeded.values())
        )
        if frame.is_cut:
            detections = self._scheduler.search_all_regions(image, timestamp, detections)
        elif len(detections) < self._max_tracks:
            is_lost = len(detections) < max(len(self._get_active_tracklets(timestamp)), 1)
            interval = thresholds.lost_search_interval if is_lost else thresholds.search_interval
            detections = self._scheduler.search_next_region(image, timestamp, detections, interval)
        matches = self._match_detections(detections, timestamp, list(seeded))
        return self._update_tracks(detections, matches, timestamp)

    def _compute_cost(self, estimate: Estimate, tracklet: Tracklet, timestamp: float) -> float:
        """Return the cost of matching ``estimate`` to ``tracklet``, after gating."""
        thresholds = self._thresholds
        position_distance = tracklet.compute_position_distance(estimate, timestamp)
        appearance_distance = tracklet.compute_appearance_distance(estimate)
        # Once no track can be added, a confident detection must belong to an inactive one.
        is_full, is_active = len(self._tracklets) >= self._max_tracks, tracklet.is_active(timestamp)
        coat_gate = thresholds.active_coat_gate if is_active else thresholds.coat_gate
        is_similar = (is_full and not is_active) or (
            appearance_distance < thresholds.appearance_gate
            and (is_full or tracklet.compute_coat_distance(estimate) < coat_gate)
        )
        is_reidentified = is_similar and estimate.score >= self._min_new_score
        if not (position_distance < thresholds.position_gate or is_reidentified):
            return _INFEASIBLE_COST
        appearance_distance = min(appearance_distance, thresholds.appearance_distance_cap)
        return (
            thresholds.position_weight * position_distance
            + thresholds.appearance_weight * appearance_distance
            + thresholds.score_weight * abs(estimate.score - tracklet.mean_score)
        )

    def _match_detections(
        self, detections: list[Estimate], timestamp: float, seeded_ids: list[int]
    ) -> dict[int, int]:
        """Return track ids by detection index. The first detections have ``seeded_ids``."""
        costs = np.zeros((len(detections), len(self._tracklets)))
        for row, column in np.ndindex(costs.shape):
            tracklet = self._tracklets[column]
            costs[row, column] = self._compute_cost(detections[row], tracklet, timestamp)
        costs[: len(seeded_ids)] = costs[:, seeded_ids] = _INFEASIBLE_COST
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        matches = {
            row: int(column) for row, column in pairs if costs[row, column] < _INFEASIBLE_COST
        }
        return matches | dict(enumerate(seeded_ids))

    def _update_tracks(
        self, detections: list[Estimate], matches: dict[int, int], timestamp: float
    ) -> dict[int, Estimate]:
        """Update the matched tracks, start new ones, and return the estimates by track id."""
        predicted_boxes = {
            track_id: tracklet.predict_box(timestamp)
            for track_id, tracklet in enumerate(self._tracklets)
            if tracklet.is_active(timestamp)
        }
        estimates = {}
        for index, estimate in enumerate(detections):
            if (track_id := matches.get(index)) is not None:
                boxes = [other.box for other in detections if other is not estimate]
                boxes += [box for other_id, box in predicted_boxes.items() if other_id != track_id]
                ious = crops.compute_iou(np.reshape(boxes, (-1, 4)), estimate.box)
                is_occluded = bool((ious > self._thresholds.occlusion_iou).any())
                self._tracklets[track_id].update(estimate, timestamp, is_occluded)
                estimates[track_id] = estimate
            elif estimate.score >= self._min_new_score and len(self._tracklets) < self._max_tracks:
                estimates[len(self._tracklets)] = estimate
                self._start_track(estimate, timestamp)
        return estimates
