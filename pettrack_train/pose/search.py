"""Detect animals with the built-in detection head, and suppress duplicate boxes and poses."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pettrack_train.core import crops
from pettrack_train.pose.estimator import Estimate, Estimator
from pettrack_train.pose.thresholds import THRESHOLDS

_MAX_CANDIDATES = 16
_REFINEMENT_PADDING = 1.4  # side of the second pass's crop, relative to the coarse box


def search_region(
    estimator: Estimator,
    image: np.ndarray,
    region: np.ndarray,
    is_excluded: Callable[[np.ndarray], bool],
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the corner box and center score of each animal in ``region``, coarse to fine.

    Each detection in the region is refined on a crop around it. Coarse and refined boxes for which
    ``is_excluded`` returns true are skipped.
    """
    for coarse_box in estimator.detect_boxes(image, region).boxes[:_MAX_CANDIDATES]:
        if is_excluded(coarse_box):
            continue
        boxes, scores = estimator.detect_boxes(image, coarse_box, _REFINEMENT_PADDING)
        if len(boxes):
            best = np.argmax(scores * crops.compute_iou(boxes, coarse_box))
            if not is_excluded(boxes[best]):
                yield boxes[best], float(scores[best])


def overlaps_any_box(box: np.ndarray, other_boxes: Sequence[np.ndarray]) -> bool:
    """Return whether ``box`` has a high IoU with, or lies mostly inside, one of ``other_boxes``."""
    boxes = np.reshape(other_boxes, (-1, 4))
    intersections = crops.compute_box_area(crops.intersect_boxes(boxes, box))
    is_contained = intersections / crops.compute_box_area(box) > THRESHOLDS.max_containment
    return bool((is_contained | (crops.compute_iou(boxes, box) > THRESHOLDS.max_box_iou)).any())


def apply_pose_nms(
    estimates: Sequence[Estimate],
    flip_index: Sequence[int],
    max_overlap: float,
    accepted: Sequence[Estimate] = (),
) -> list[Estimate]:
    """Apply greedy non-maximum suppression by keypoint overlap, ignoring left-right swaps.

    Returns:
        ``accepted``, followed by the ``estimates``, in descending order of score, whose overlap
        with every earlier result is below ``max_overlap``.
    """
    results = list(accepted)
    for estimate in sorted(estimates, key=lambda estimate: -estimate.score):
        overlaps = (_compute_pose_overlap(estimate, other, flip_index) for other in results)
        if all(overlap < max_overlap for overlap in overlaps):
            results.append(estimate)
    return results


def _compute_pose_overlap(estimate: Estimate, other: Estimate, flip_index: Sequence[int]) -> float:
    """Return the confidence-weighted fraction of keypoints that match either side of ``other``."""
    both_sides = [other.points, other.points[list(flip_index)]]
    distances = np.linalg.norm(estimate.points - both_sides, axis=2).min(axis=0)
    box_size = max(crops.get_longer_side(other.box), crops.get_longer_side(estimate.box))
    is_match = distances < THRESHOLDS.keypoint_match_distance * box_size
    return float(estimate.confidence @ is_match / (estimate.confidence.sum() + 1e-6))
