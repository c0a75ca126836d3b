"""Crops of real images around one animal, or around a person as a negative example."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from pettrack_train.core import crops
from pettrack_train.data.labels import AnimalLabels
from pettrack_train.io.annotations.keypoint_sets import KeypointSet

_CONTEXT_MARGIN = 1.0  # on each side of the box, in multiples of its longer side
_MIN_PERSON_SIZE = 32  # pixels
_MAX_PEOPLE_PER_IMAGE = 4
_MAX_PERSON_ANIMAL_IOU = 0.3  # above this, the person's box is ambiguous as a negative


@dataclass(frozen=True)
class InstanceCrop:
    """One instance and its context. Boxes are corners, and all coordinates are crop pixels.

    Attributes:
        jpeg: the encoded crop, so that thousands fit in memory.
        box: (4,) the instance.
        animal_boxes: (N, 4) every animal in the source image.
        is_animal: false for a person.
        user_keypoints: the user's annotations, NaN where missing, and their keypoint set.
        labels: the teacher's pseudo-labels, corrected by ``user_keypoints``.
        keypoint_weights: (P,) loss weights of the 2D keypoints in ``labels``.
    """

    jpeg: np.ndarray
    box: np.ndarray
    animal_boxes: np.ndarray
    is_animal: bool = True
    user_keypoints: tuple[np.ndarray, KeypointSet] | None = None
    labels: AnimalLabels | None = None
    keypoint_weights: np.ndarray | None = None

    @classmethod
    def from_image(
        cls,
        image: np.ndarray,
        box: np.ndarray,
        animal_boxes: np.ndarray,
        size: int,
        user_keypoints: tuple[np.ndarray, KeypointSet] | None = None,
    ) -> Self:
        """Crop ``image`` around ``box``, downscaled until the box is at most ``size`` pixels."""
        side, center = crops.get_longer_side(box), (box[:2] + box[2:]) / 2
        image_size, radius = np.array(image.shape[1::-1]), (0.5 + _CONTEXT_MARGIN) * side
        start = np.clip(center - radius, 0, image_size - 1).astype(int)
        stop = np.clip(center + radius + 1, start + 1, image_size).astype(int)
        crop_size = np.ceil((stop - start) * min(1, size / side)).astype(int)
        region = image[start[1] : stop[1], start[0] : stop[0]]
        crop = cv2.resize(region, crop_size.tolist(), interpolation=cv2.INTER_AREA)

        def image_to_crop(coordinates: np.ndarray) -> np.ndarray:
            points = (coordinates.reshape(-1, 2) - start + 0.5) * crop_size / (stop - start) - 0.5
            return points.reshape(coordinates.shape)

        return cls(
            jpeg=cv2.imencode(".jpg", crop[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 96))[1],
            box=image_to_crop(box),
            animal_boxes=image_to_crop(animal_boxes),
            user_keypoints=user_keypoints and (image_to_crop(user_keypoints[0]), user_keypoints[1]),
        )

    @property
    def image(self) -> np.ndarray:
        """The decoded crop, (H, W, 3) uint8 RGB."""
        return cv2.cvtColor(cv2.imdecode(self.jpeg, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def crop_people(
    image: np.ndarray, person_boxes: np.ndarray, animal_boxes: np.ndarray, size: int
) -> list[InstanceCrop]:
    """Crop the largest of ``person_boxes`` (M, 4) that overlap no ``animal_boxes`` (N, 4)."""
    boxes = [
        box
        for box in sorted(person_boxes, key=crops.get_longer_side, reverse=True)
        if crops.get_longer_side(box) >= _MIN_PERSON_SIZE
        and (crops.compute_iou(box, animal_boxes) < _MAX_PERSON_ANIMAL_IOU).all()
    ]
    return [
        replace(InstanceCrop.from_image(image, box, animal_boxes, size), is_animal=False)
        for box in boxes[:_MAX_PEOPLE_PER_IMAGE]
    ]
