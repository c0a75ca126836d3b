"""Crop the animals and people in the user's images, and label them with a teacher model."""

import time
from collections.abc import Iterable, Sequence

import numpy as np

from pettrack_train.core import crops
from pettrack_train.core.camera import create_camera
from pettrack_train.data.instance_crops import InstanceCrop, crop_people
from pettrack_train.pose.estimator import UNFLIPPED
from pettrack_train.pose.predictor import Predictor
from pettrack_train.training.adaptation.inputs import AdaptationImage, AnimalLabel
from pettrack_train.training.self_training.pseudo_labels import label_instance

_MIN_BOX_AREA = 16  # square pixels
# A detected box matches a label if it contains this fraction of the label's keypoints.
_MIN_CONTAINED_FRACTION = 0.8


def collect_instances(
    teacher: Predictor,
    images: Iterable[AdaptationImage],
    species: Sequence[str],
    size: int,
    deadline: float,
) -> list[InstanceCrop]:
    """Return labelled crops for a network with input ``size`` and the classes ``species``.

    After ``deadline``, a value of ``time.monotonic()``, only images with keypoint labels are used.
    """
    instances: list[InstanceCrop] = []
    for item in images:
        has_keypoints = any(label.points is not None for label in item.labels)
        if has_keypoints or time.monotonic() < deadline or not instances:
            for instance in _crop_instances(teacher, item, size):
                instances.append(label_instance(teacher.estimator, instance, species))
        elif not item.labels:
            break
    return instances


def _crop_instances(teacher: Predictor, item: AdaptationImage, size: int) -> list[InstanceCrop]:
    """Crop the people, and the labelled animals or, without labels, the detected ones."""
    image, detected_boxes, person_boxes = item.image, [], np.zeros((0, 4))
    if not item.labels or any(label.bbox is None for label in item.labels):
        camera = create_camera(image.shape[1::-1])
        estimates, person_boxes = teacher.find_animals(image, camera, UNFLIPPED)
        detected_boxes = [estimate.box for estimate in estimates]
    boxes = [_select_box(label, detected_boxes) for label in item.labels] or detected_boxes
    animal_boxes = crops.intersect_boxes(np.reshape(boxes, (-1, 4)), crops.get_image_box(image))
    all_boxes = np.reshape([*animal_boxes, *detected_boxes], (-1, 4))
    instances = crop_people(image, person_boxes, all_boxes, size)
    for box, label in zip(animal_boxes, item.labels or [AnimalLabel()] * len(boxes), strict=True):
        keypoints = None
        if label.points is not None and label.keypoints:
            keypoints = label.points, label.keypoints
        if crops.compute_box_area(box) >= _MIN_BOX_AREA:
            instances.append(InstanceCrop.from_image(image, box, animal_boxes, size, keypoints))
    return instances


def _select_box(label: AnimalLabel, detected_boxes: list[np.ndarray]) -> np.ndarray:
    """Return the label's box, else the smallest matching detection, else the keypoints' bounds."""
    if label.bbox is not None:
        return crops.bbox_to_corners(label.bbox)
    assert label.points is not None
    points = label.points[np.isfinite(label.points).all(axis=1)]
    matches = [
        box
        for box in detected_boxes
        if crops.is_inside_box(points, box).mean() >= _MIN_CONTAINED_FRACTION
    ]
    if matches:
        return min(matches, key=lambda box: float(crops.compute_box_area(box)))
    margin_pixels = 0.08 * np.ptp(points, axis=0).max() + 2
    return crops.compute_bounding_box(points, margin_pixels)
