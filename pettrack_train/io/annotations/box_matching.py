"""Greedy one-to-one matching of two lists of boxes by IoU."""

import numpy as np

from pettrack_train.core.boxes import bbox_to_corners, compute_iou


def compute_iou_matrix(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (A, B) IoU of (A, 4) and (B, 4) boxes given as x, y, width and height."""
    return compute_iou(bbox_to_corners(first)[:, None], bbox_to_corners(second)[None])


def match_boxes(ious: np.ndarray, min_iou: float) -> dict[int, int]:
    """Map rows of ``ious`` (A, B) to distinct columns, greedily from the highest IoU down."""
    pairs: dict[int, int] = {}
    for flat_index in np.argsort(-ious, axis=None, kind="stable"):
        row, column = map(int, np.unravel_index(flat_index, ious.shape))
        if ious[row, column] < min_iou:
            break
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return pairs
