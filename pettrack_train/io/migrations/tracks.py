"""Track files of version 0.1.0, which record neither cuts nor thumbnails."""

from pathlib import Path

import numpy as np

from pettrack_train.core.crops import bbox_to_corners, compute_iou
from pettrack_train.core.pose_sequence import PoseSequence

_MAX_CUT_IOU = 0.2  # between an animal's boxes on either side of a cut


def infer_shots(bbox: np.ndarray) -> np.ndarray:
    """Return shot indices (T,) from ``bbox`` (T, A, 4). At a cut, every animal's box jumps."""
    boxes = bbox_to_corners(bbox.astype(float))
    is_tracked = np.isfinite(boxes[1:] + boxes[:-1]).all(axis=2)
    has_jumped = is_tracked & (compute_iou(*np.nan_to_num([boxes[1:], boxes[:-1]])) < _MAX_CUT_IOU)
    is_cut = is_tracked.any(axis=1) & (has_jumped == is_tracked).all(axis=1)
    return np.r_[0, is_cut.cumsum()]


def matches_video_name(sequence: PoseSequence, video_path: Path) -> bool:
    """Return false if a track without thumbnails, its only other check, names another video."""
    return sequence.thumbnails is not None or sequence.metadata.video_name == video_path.name
