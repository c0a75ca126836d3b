"""The boxes from which the next frame is cropped."""

from dataclasses import replace

import numpy as np

from pettrack_train.core import crops
from pettrack_train.pose.estimator import Estimate

MIN_BOX_SIDE = 4  # pixels
_MIN_KEYPOINT_COUNT = 4
_RELATIVE_MARGIN = 0.045  # of the keypoints' longer extent
_ABSOLUTE_MARGIN = 2  # pixels
_MIN_DETECTOR_IOU = 0.5


def refine_box(estimate: Estimate, image: np.ndarray, min_confidence: float) -> Estimate:
    """Replace an estimate's box by the bounds of its keypoints above ``min_confidence``.

    If the detector's nearest box agrees with those bounds, the two are averaged.
    """
    points = estimate.points[estimate.confidence > min_confidence]
    if len(points) < _MIN_KEYPOINT_COUNT:
        return estimate
    margin = _RELATIVE_MARGIN * np.ptp(points, axis=0).max() + _ABSOLUTE_MARGIN
    bounds = crops.compute_bounding_box(points, margin)
    box = crops.intersect_boxes(bounds, crops.get_image_box(image))
    ious = crops.compute_iou(estimate.detections.boxes, box)
    if (ious > _MIN_DETECTOR_IOU).any():
        box = (box + estimate.detections.boxes[ious.argmax()]) / 2
    return replace(estimate, box=box)


def is_too_small(corners: np.ndarray) -> bool:
    """Return whether either side of a box is under ``MIN_BOX_SIDE``."""
    return bool((corners[2:] - corners[:2]).min() < MIN_BOX_SIDE)
