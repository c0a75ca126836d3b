"""Merge the detection head's per-patch boxes into one box per animal."""

from typing import NamedTuple

import numpy as np

from pettrack_train.core.crops import compute_iou
from pettrack_train.pose.thresholds import THRESHOLDS

_MIN_MERGE_IOU = 0.6  # Boxes above this IoU with the best box are averaged with it.
_MIN_SUPPRESSION_IOU = 0.45  # Boxes from this IoU with the best box start no other detection.


class Detections(NamedTuple):
    """Corner ``boxes`` (N, 4) and their center ``scores`` (N,), in descending order of score."""

    boxes: np.ndarray
    scores: np.ndarray


def merge_box_predictions(boxes: np.ndarray, scores: np.ndarray) -> Detections:
    """Apply greedy non-maximum suppression with box voting to corner ``boxes`` (N, 4)."""
    min_score = THRESHOLDS.min_center_score
    merged_boxes, merged_scores = [], []
    is_remaining = scores >= min_score / 2
    while is_remaining.any() and scores[best := np.argmax(scores * is_remaining)] >= min_score:
        iou = compute_iou(boxes, boxes[best])
        weights = scores**2 * (is_remaining & (iou > _MIN_MERGE_IOU))
        if weights.any():
            merged_boxes.append(weights @ boxes / weights.sum())
            merged_scores.append(scores[best])
        is_remaining &= iou < _MIN_SUPPRESSION_IOU
        is_remaining[best] = False
    return Detections(np.reshape(merged_boxes, (-1, 4)), np.array(merged_scores))
