"""Detect quadrupeds and people with DETR, which was trained on real images."""

from functools import cached_property

import cv2
import numpy as np

from pettrack_train.core import crops
from pettrack_train.core.paths import StrPath
from pettrack_train.pose.thresholds import THRESHOLDS
from pettrack_train.runtime.loading import load_detr_runner
from pettrack_train.runtime.selection import Runner

BUILTIN_DETECTOR = "own"  # the value of ``--detector`` that disables DETR
_NMS_IOU = 0.7
_MIN_BOX_AREA = 4  # square pixels
_INPUT_SIZE = 640  # pixels along the longer image side
_PERSON_CLASS = 1
# COCO's cat, dog, horse, sheep, cow, elephant, bear, zebra and giraffe.
_QUADRUPED_CLASSES = slice(17, 26)


class DetrDetector:
    """DETR, loaded on first use from ``source`` or the model hub."""

    def __init__(self, source: StrPath | None, device: str) -> None:
        self._source, self._device = source, device
        self.is_enabled = source != BUILTIN_DETECTOR

    @cached_property
    def _runner(self) -> Runner:
        return load_detr_runner(self._source, self._device)

    def predict(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return all (N, 4) corner boxes in pixels, and their quadruped and person scores (N,)."""
        image_size = np.array(image.shape[1::-1])
        scale = _INPUT_SIZE / image_size.max()
        input_size = np.maximum(np.rint(image_size * scale), 1).astype(int).tolist()
        interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        resized = cv2.resize(image, input_size, interpolation=interpolation)
        (probabilities,), (boxes,) = self._runner(resized[None]).values()
        centers, sizes = np.split(boxes * np.tile(image_size, 2), 2, axis=1)
        return (
            np.hstack([centers - sizes / 2, centers + sizes / 2]) - 0.5,
            probabilities[:, _QUADRUPED_CLASSES].sum(axis=1),
            probabilities[:, _PERSON_CLASS],
        )

    def __call__(self, image: np.ndarray) -> tuple[list[tuple[np.ndarray, float]], np.ndarray]:
        """Return (box, probability) of each quadruped after NMS, and (N, 4) boxes of people."""
        if not self.is_enabled:
            return [], np.zeros((0, 4))
        boxes, animal_scores, person_scores = self.predict(image)
        person_boxes = boxes[person_scores > THRESHOLDS.min_detr_probability]
        boxes = crops.intersect_boxes(boxes, crops.get_image_box(image))
        is_candidate = animal_scores > THRESHOLDS.min_detr_probability
        is_candidate &= crops.compute_box_area(boxes) >= _MIN_BOX_AREA
        animals: list[tuple[np.ndarray, float]] = []
        for index in np.argsort(-animal_scores):
            ious = (crops.compute_iou(boxes[index], box) for box, _ in animals)
            if is_candidate[index] and all(iou < _NMS_IOU for iou in ious):
                animals.append((boxes[index], float(animal_scores[index])))
        return animals, person_boxes
