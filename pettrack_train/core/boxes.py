"""Box arithmetic that needs no OpenCV. Corners are left, top, right and bottom, in pixels."""

import numpy as np


def bbox_to_corners(bbox: np.ndarray) -> np.ndarray:
    """Convert boxes (..., 4) from first pixel and size to corners."""
    return np.concatenate([bbox[..., :2], bbox[..., :2] + bbox[..., 2:]], axis=-1) - 0.5


def intersect_boxes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersections of boxes (..., 4). Disjoint boxes give a negative size."""
    top_left = np.maximum(first[..., :2], second[..., :2])
    return np.concatenate([top_left, np.minimum(first[..., 2:], second[..., 2:])], axis=-1)


def compute_box_area(corners: np.ndarray) -> np.ndarray:
    """Return the areas of boxes (..., 4); 0 for a box of negative size."""
    return np.maximum(corners[..., 2:] - corners[..., :2], 0).prod(axis=-1)


def compute_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over union of boxes (..., 4) that broadcast together."""
    intersection = compute_box_area(intersect_boxes(first, second))
    union = compute_box_area(first) + compute_box_area(second) - intersection
    return intersection / np.maximum(union, 1e-12)
