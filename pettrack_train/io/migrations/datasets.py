"""Corrections applied to the stored files of a dataset when they are read."""

import cv2
import numpy as np

# Blender's "courtyard" panorama as an 8 x 4 gray thumbnail. Its file name is not reliable.
_COURTYARD_THUMBNAIL = np.array(
    [
        [87, 86, 90, 95, 107, 85, 90, 94],
        [113, 95, 153, 209, 226, 149, 162, 147],
        [151, 119, 195, 189, 154, 146, 174, 182],
        [112, 115, 125, 134, 129, 120, 116, 115],
    ]
)
_MIN_THUMBNAIL_CORRELATION = 0.97
_DOG_REGION = (0.625, 0.785, 0.028, 0.136)  # top, bottom, left, right; fractions of the image
_PAVING_OFFSET = 0.115  # from the dog to empty paving; fraction of the image width


def remove_courtyard_dog(panorama: np.ndarray) -> np.ndarray:
    """Cover the unlabelled dog in the courtyard panorama by Poisson blending.

    Any other ``panorama`` (H, W, 3) is returned unchanged.
    """
    thumbnail = cv2.resize(panorama, (8, 4), interpolation=cv2.INTER_AREA).mean(axis=2).ravel()
    if (
        thumbnail.std() == 0
        or np.corrcoef(thumbnail, _COURTYARD_THUMBNAIL.ravel())[0, 1] <= _MIN_THUMBNAIL_CORRELATION
    ):
        return panorama
    height, width = panorama.shape[:2]
    top, bottom, left, right = np.multiply(_DOG_REGION, (height, height, width, width)).astype(int)
    paving = np.roll(panorama, -int(_PAVING_OFFSET * width), axis=1)[top:bottom, left:right]
    center = int(left + right) // 2, int(top + bottom) // 2
    mask = np.full(paving.shape[:2], 255, np.uint8)
    return cv2.seamlessClone(paving.copy(), panorama, mask, center, cv2.NORMAL_CLONE)
