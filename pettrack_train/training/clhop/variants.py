"""Deterministic augmented variants of a clip's crops."""

import cv2
import numpy as np

from pettrack_train.data.layers import sample_color_matrix
from pettrack_train.data.textures import draw_background
from pettrack_train.models.clhop_settings import CROP_SIZE
from pettrack_train.training.clhop.clips import ClipSource
from pettrack_train.training.clhop.human_occluder import draw_walking_person

# "patch" occludes most of the horse, "legs" all four legs, and "human" is a walking person.
VARIANTS = ("plain", "jitter", "patch", "legs", "human")
_BLOCK_FRAMES = 8  # consecutive frames with the same color jitter or occluder texture


def apply_color_jitter(rng: np.random.Generator, crops: np.ndarray) -> np.ndarray:
    """Apply one random color transform to all ``crops`` (T, H, W, 3)."""
    matrix = sample_color_matrix(rng, strength=2.0)
    return np.array([cv2.transform(crop, matrix) for crop in crops])


def read_variant(
    source: ClipSource, clip_index: int, variant: str, prompts: np.ndarray
) -> np.ndarray:
    """Read a clip's crops as one of :data:`VARIANTS`. The result is the same for every model.

    ``prompts`` (T, 4) are the horse's boxes in unit coordinates.
    """
    rng = np.random.default_rng([int(source.fingerprint, 16), VARIANTS.index(variant), clip_index])
    crops, mean_box = source.read_crops(clip_index), prompts.mean(axis=0)
    blocks = np.split(crops, range(_BLOCK_FRAMES, len(crops), _BLOCK_FRAMES))
    if variant == "human":
        draw_walking_person(rng, crops, CROP_SIZE * mean_box)
    elif variant == "jitter":
        for block in blocks:
            block[:] = apply_color_jitter(rng, block)
    elif variant != "plain":
        rows, columns = _sample_occluded_region(rng, variant, mean_box)
        for block in blocks:
            block[:, rows, columns] = draw_background(rng, CROP_SIZE)[rows, columns]
    return crops


def _sample_occluded_region(
    rng: np.random.Generator, variant: str, box: np.ndarray
) -> tuple[slice, slice]:
    """Return the rows and columns of a static occluder, whose edges therefore reveal no pose."""
    corner, extent = box[:2], box[2:] - box[:2]
    if variant == "patch":
        size = extent * rng.uniform(0.75, 0.9, 2)
        top_left = corner + rng.random(2) * (extent - size)
        bottom_right = top_left + size
    else:  # wider than the horse, from its belly to the bottom of the crop
        top_left = corner + extent * (rng.uniform(-0.1, -0.03), rng.uniform(0.48, 0.56))
        bottom_right = np.array([box[2] + extent[0] * rng.uniform(0.03, 0.1), 1])
    left, top, right, bottom = (
        (np.r_[top_left, bottom_right] * CROP_SIZE).clip(0, CROP_SIZE).astype(int)
    )
    return slice(top, bottom), slice(left, right)
