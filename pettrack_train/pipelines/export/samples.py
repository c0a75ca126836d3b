"""The input of every dataset writer: a composited image with labels in one keypoint set."""

from dataclasses import dataclass

import cv2
import numpy as np

from pettrack_train.core.visibility import OUTSIDE, VISIBLE
from pettrack_train.io.annotations.keypoint_sets import KeypointSet
from pettrack_train.io.shards.sample import ShardSample


@dataclass(frozen=True)
class ExportedAnimal:
    """A visible animal.

    Attributes:
        keypoints: (S, 3) as in COCO, with zeros where unlabelled.
        keypoints_3d: (S, 3) metres in camera space, NaN where the animal lacks the keypoint.
    """

    species: str
    bbox: np.ndarray
    mask: np.ndarray
    keypoints: np.ndarray
    keypoints_3d: np.ndarray


@dataclass(frozen=True)
class ExportedSample:
    """An (H, W, 3) RGB image, its animals, and its ``camera``: ``K`` and any ``distortion``."""

    sample_index: int
    is_validation: bool
    image: np.ndarray
    animals: list[ExportedAnimal]
    camera: dict[str, np.ndarray]


def convert_animals(
    sample: ShardSample, keypoint_set: KeypointSet, visible_only: bool
) -> list[ExportedAnimal]:
    """Convert the animals with a non-empty box. ``visible_only`` unlabels hidden keypoints."""
    return [
        _convert_animal(sample, index, keypoint_set, visible_only)
        for index, bbox in enumerate(sample.bbox)
        if bbox[2:].all()
    ]


def _convert_animal(
    sample: ShardSample, index: int, keypoint_set: KeypointSet, visible_only: bool
) -> ExportedAnimal:
    weights = keypoint_set.get_weights(str(sample.species[index]))
    is_valid = sample.keypoint_valid[index].astype(bool)
    # Keypoints are blended in 3D because projection does not preserve ratios along a line.
    keypoints_3d = weights @ np.where(is_valid[:, None], sample.keypoints_3d[index], 0)
    visibility = sample.visibility[index][weights.argmax(axis=1)]
    is_in_image = keypoints_3d[:, 2] > 0
    if "distortion" in sample.arrays:
        origin = np.zeros(3)
        pixels = cv2.projectPoints(keypoints_3d, origin, origin, sample.K, sample.distortion)[0][
            :, 0
        ]
        # The distortion polynomial can fold points outside the field of view back into the image.
        is_in_image &= visibility != OUTSIDE
    else:
        homogeneous = keypoints_3d @ sample.K.T
        pixels = homogeneous[:, :2] / np.maximum(homogeneous[:, 2:], 1e-9)
    is_in_image &= ((pixels >= -0.5) & (pixels < np.array(sample.mask.shape[::-1]) - 0.5)).all(
        axis=1
    )
    is_visible, uses_invalid = visibility == VISIBLE, (weights[:, ~is_valid] != 0).any(axis=1)
    is_labelled = is_in_image & ~uses_invalid & (is_visible | (not visible_only))
    return ExportedAnimal(
        species=str(sample.species[index]),
        bbox=sample.bbox[index].astype(float),
        mask=sample.mask == index + 1,
        keypoints=np.where(
            is_labelled[:, None], np.column_stack([pixels.round(3), 1 + is_visible]), 0
        ),
        keypoints_3d=np.where(uses_invalid[:, None], np.nan, keypoints_3d),
    )
