"""When and where the detector searches for animals that have no track."""

from functools import partial

import numpy as np

from pettrack_train.core import crops
from pettrack_train.core.threads import ThreadPool
from pettrack_train.pose.estimator import Estimate, Estimator
from pettrack_train.pose.search import apply_pose_nms, overlaps_any_box, search_region
from pettrack_train.tracking.association.boxes import refine_box
from pettrack_train.tracking.config import TrackingThresholds

_MAX_TILE_STRETCH = 1.1  # a tile grows by up to this factor if it then spans the frame
_MAX_TILE_STRIDE = 0.6  # tile sides


class DetectionScheduler:
    """Alternates between the full frame and its tiles. Frames must arrive in order."""

    def __init__(
        self,
        estimator: Estimator,
        camera: np.ndarray,
        thresholds: TrackingThresholds,
        pool: ThreadPool,
        is_live: bool,
    ) -> None:
        """With ``is_live``, at most one region is searched per frame, which bounds the latency."""
        self._estimator = estimator
        self._camera = camera
        self._thresholds = thresholds
        self._pool = pool
        self._is_live = is_live
        self._pending_tiles: list[np.ndarray] = []
        self._search_count = 0
        self._last_search_time = -np.inf

    def search_all_regions(
        self, image: np.ndarray, timestamp: float, detections: list[Estimate]
    ) -> list[Estimate]:
        """Return ``detections`` and the new animals in the full frame and all its tiles."""
        self._last_search_time = timestamp
        self._search_count += 1
        detections = self._search_regions(image, [crops.get_image_box(image)], detections)
        tiles = _create_tiles(image, self._thresholds.tile_size)
        if self._is_live:
            self._pending_tiles = tiles
            return detections
        return self._search_regions(image, tiles, detections)

    def search_next_region(
        self, image: np.ndarray, timestamp: float, detections: list[Estimate], interval: float
    ) -> list[Estimate]:
        """Return ``detections`` and, every ``interval`` seconds, the new animals in one region."""
        if self._pending_tiles:
            return self._search_regions(image, [self._pending_tiles.pop()], detections)
        if timestamp - self._last_search_time < interval:
            return detections
        self._last_search_time = timestamp
        self._search_count += 1
        tiles = _create_tiles(image, self._thresholds.tile_size)
        tile_index, is_full_frame = divmod(self._search_count, 2)
        region = crops.get_image_box(image) if is_full_frame else tiles[tile_index % len(tiles)]
        return self._search_regions(image, [region], detections)

    def _search_regions(
        self, image: np.ndarray, regions: list[np.ndarray], detections: list[Estimate]
    ) -> list[Estimate]:
        flip_index = self._estimator.model.skeleton.flip_index
        detect = partial(self._detect_new_animals, image, detections)
        for candidates in self._pool.map(detect, regions, high_priority=True):
            boxes = [detection.box for detection in detections]
            new = [estimate for estimate in candidates if not overlaps_any_box(estimate.box, boxes)]
            detections = apply_pose_nms(
                new, flip_index, self._thresholds.max_new_overlap, detections
            )
        return detections

    def _detect_new_animals(
        self, image: np.ndarray, detections: list[Estimate], region: np.ndarray
    ) -> list[Estimate]:
        """Return the animals in ``region`` that score enough in two successively refined crops."""
        new: list[Estimate] = []

        def is_duplicate(box: np.ndarray) -> bool:
            return overlaps_any_box(box, [detection.box for detection in detections + new])

        for box, _ in search_region(self._estimator, image, region, is_duplicate):
            for first_pass in self._estimate_if_confident(image, box):
                new += self._estimate_if_confident(image, first_pass.box)
        return new

    def _estimate_if_confident(self, image: np.ndarray, box: np.ndarray) -> list[Estimate]:
        """Return the animal in ``box``, or nothing if it is below the model's minimum score."""
        return [
            refine_box(estimate, image, self._thresholds.min_box_confidence)
            for estimate in self._estimator.estimate_poses(image, [box], self._camera)
            if estimate.score >= self._estimator.model.preset.lowest_score
        ]


def _create_tiles(image: np.ndarray, relative_size: float) -> list[np.ndarray]:
    """Return the corners of overlapping tiles that cover ``image`` and magnify small animals."""
    image_size = np.array(image.shape[1::-1], float)
    side = relative_size * image_size.max()
    tile_size = np.where(image_size < _MAX_TILE_STRETCH * side, image_size, side)
    max_stride = _MAX_TILE_STRIDE * tile_size.max()
    lefts, tops = (
        np.linspace(0, travel, 1 + int(np.ceil(travel / max_stride)))
        for travel in image_size - tile_size
    )
    return [crops.bbox_to_corners(np.array([x, y, *tile_size])) for y in tops for x in lefts]
