"""Crop the animals and people in a directory of images without keypoint labels."""

import logging
from pathlib import Path

import numpy as np

from pettrack_train.core import crops
from pettrack_train.core.messages import describe_error
from pettrack_train.core.progress import show_progress
from pettrack_train.data.instance_crops import InstanceCrop, crop_people
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.coco import CocoFile
from pettrack_train.io.atomic import compute_digest
from pettrack_train.io.image_inputs import (
    ImageInput,
    list_annotated_inputs,
    list_unannotated_inputs,
)
from pettrack_train.pose.detr_detector import DetrDetector
from pettrack_train.pose.search import overlaps_any_box

# Pixels along the longer side. A smaller animal trains only the detection head.
_MIN_ANIMAL_SIZE = 90


class UnlabelledImages:
    """All images in ``directory``, or those with boxes in its COCO file ``annotations.json``."""

    def __init__(self, directory: Path, detector: DetrDetector) -> None:
        if not directory.is_dir():
            raise PetTrackError(f"--unlabelled requires a directory of images, got {directory}")
        self._directory, self._detector = directory, detector
        if (boxes_path := directory / "annotations.json").exists():
            self._inputs = list_annotated_inputs(directory, CocoFile.load(boxes_path))
        elif detector.is_enabled:
            self._inputs = list_unannotated_inputs(directory)
        else:
            raise PetTrackError(f"--detector own requires the animals' boxes in {boxes_path}")

    def compute_fingerprint(self) -> str:
        """Return a hash of the images' names, file sizes and annotated boxes."""
        return compute_digest(
            [
                (item.file_name, item.path.stat().st_size, _get_annotated_boxes(item).tolist())
                for item in self._inputs
                if not item.path_error and item.path.is_file()
            ]
        )

    def extract_instances(self, size: int) -> list[InstanceCrop]:
        """Crop animals and people for a network input of ``size`` pixels. Skip unreadable files."""
        instances = []
        for item in show_progress(self._inputs, "Detecting animals and people"):
            try:
                image = item.read().pixels
            except PetTrackError as error:
                logging.getLogger(__name__).warning("Skipped: %s", describe_error(error))
                continue
            annotated = crops.intersect_boxes(
                _get_annotated_boxes(item), crops.get_image_box(image)
            )
            detections, person_boxes = self._detector(image)
            detected = [box for box, _ in detections if not overlaps_any_box(box, list(annotated))]
            animal_boxes = np.reshape([*annotated, *detected], (-1, 4))
            instances += [
                InstanceCrop.from_image(image, box, animal_boxes, size)
                for box in (annotated if item.annotations else animal_boxes)
                if crops.get_longer_side(box) >= _MIN_ANIMAL_SIZE
                and crops.compute_box_area(box) > 0
            ]
            instances += crop_people(image, person_boxes, animal_boxes, size)
        if not any(instance.is_animal for instance in instances):
            raise PetTrackError(
                f"{self._directory} has no animal of at least {_MIN_ANIMAL_SIZE} pixels"
            )
        return instances


def _get_annotated_boxes(item: ImageInput) -> np.ndarray:
    """Return the (N, 4) corner boxes of an image's annotations, without crowds."""
    boxes = [annotation.bbox for annotation in item.annotations or () if not annotation.iscrowd]
    return crops.bbox_to_corners(np.reshape(boxes, (-1, 4)).astype(float))
