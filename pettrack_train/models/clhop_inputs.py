"""The geometry of a CLHOP network's inputs: crops, box vectors and frame windows."""

import numpy as np
from scipy import ndimage

from pettrack_train.core import crops
from pettrack_train.core.time_series import compute_frame_interval
from pettrack_train.models.clhop_settings import CROP_SIZE, WINDOW_FRAMES

CROP_PADDING = 1.2  # side of a crop / longer side of the horse's box
_BOX_SMOOTHING_SECONDS = 0.4
_WINDOW_INTERVAL_SECONDS = 1 / 25


def smooth_boxes(corners: np.ndarray, anchors: np.ndarray, timestamps: np.ndarray) -> np.ndarray:
    """Gaussian-filter boxes ``corners`` (T, 4) relative to the trunk positions ``anchors`` (T, 2).

    A box that followed the swing of the legs would reveal where occluded legs are.
    """
    sigma = _BOX_SMOOTHING_SECONDS / compute_frame_interval(timestamps) if len(corners) > 1 else 1
    origins = np.tile(anchors, 2)
    return ndimage.gaussian_filter1d(corners - origins, sigma, axis=0) + origins


def compute_crop_geometry(
    corners: np.ndarray, camera: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute the crop around the box ``corners`` (4,), given the intrinsics ``camera`` (3, 3).

    Returns:
        The (2, 3) matrix from frame to crop pixels; the (3,) box vector of CLIFF (Li et al.,
        2022), which is the crop's center and side in normalized image coordinates; and the (4,)
        prompt, which is ``corners`` in the crop's unit coordinates.
    """
    matrix = crops.create_crop_matrix(corners, CROP_SIZE, CROP_PADDING)
    center = (corners[:2] + corners[2:]) / 2 - camera[:2, 2]
    prompt = crops.pixels_to_unit(crops.transform_box(matrix, corners), CROP_SIZE)
    return matrix, np.r_[center, CROP_SIZE / matrix[0, 0]] / camera[0, 0], prompt


def get_window_indices(timestamps: np.ndarray) -> np.ndarray:
    """Return the (T, WINDOW_FRAMES) frames around each frame, about 1/25 s apart and clamped."""
    frame_count = len(timestamps)
    stride = _WINDOW_INTERVAL_SECONDS / compute_frame_interval(timestamps) if frame_count > 1 else 1
    offsets = max(1, round(stride)) * (np.arange(WINDOW_FRAMES) - WINDOW_FRAMES // 2)
    return (np.arange(frame_count)[:, None] + offsets).clip(0, frame_count - 1)
