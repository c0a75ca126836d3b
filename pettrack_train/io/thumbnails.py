"""Thumbnails, which identify a track's video after it is renamed or transcoded."""

import cv2
import numpy as np

THUMBNAIL_INTERVAL = 10  # frames
_SIZE = 16  # pixels
_MIN_SAMPLED_SIZE = 96  # pixels; larger images are subsampled before they are averaged
_MAX_DIFFERENCE = 16  # grey levels of 255 in any pixel; transcoding causes a few


def create_thumbnail(image: np.ndarray) -> np.ndarray:
    """Downsample an RGB ``image`` to (16, 16, 3)."""
    stride = max(1, min(image.shape[:2]) // _MIN_SAMPLED_SIZE)
    return cv2.resize(image[::stride, ::stride], (_SIZE, _SIZE), interpolation=cv2.INTER_AREA)


def matches_thumbnail(thumbnail: np.ndarray, image: np.ndarray) -> bool:
    """Return whether ``thumbnail`` was made from ``image``, up to compression artefacts."""
    difference = cv2.absdiff(thumbnail, create_thumbnail(image)).mean(axis=2)
    return bool(difference.max() <= _MAX_DIFFERENCE)
