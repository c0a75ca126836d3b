"""Photometric augmentation with albumentations. No transform here moves a pixel."""

import math
import os
from typing import Any

import cv2
import numpy as np

from pettrack_train.models.augmentation import Augmentation


def import_albumentations() -> Any:
    """Import albumentations with its online version check disabled."""
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations

    return albumentations


class PhotometricAugmenter:
    """Applies the user's ``pipeline``, or the built-in one configured by ``augmentation``."""

    def __init__(self, augmentation: Augmentation, size: int, pipeline: Any = None) -> None:
        self.pipeline = (
            _build_default_pipeline(augmentation, size) if pipeline is None else pipeline
        )

    def __call__(self, rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
        """Augment ``image`` (size, size, 3) uint8 RGB."""
        # Without reseeding, forked workers would all repeat the pipeline's internal generator.
        self.pipeline.set_random_seed(int(rng.integers(2**32)))
        return np.ascontiguousarray(self.pipeline(image=image)["image"])


def create_downscale(
    size: int, size_range: tuple[float, float], interpolation: dict[str, int], probability: float
) -> Any:
    """Return a ``Downscale`` to whole sizes in ``size_range``; others would stretch the image."""
    library = import_albumentations()
    factors = np.linspace(*size_range, 8).round().clip(1) / size
    transforms = [library.Downscale((factor, factor), interpolation) for factor in factors]
    return library.OneOf(transforms, p=probability)


def _build_default_pipeline(augmentation: Augmentation, size: int) -> Any:
    library = import_albumentations()
    scale, strength = size / 224, augmentation.colour
    interpolation = {"downscale": cv2.INTER_AREA, "upscale": cv2.INTER_LINEAR}
    downscaled_sizes = max(0.16 * size, 16), 0.6 * size
    return library.Compose(
        [
            library.GaussianBlur(sigma_limit=(0.4 * scale, 1.5 * scale), p=augmentation.blur),
            # An off-center or asymmetric kernel would shift the image relative to its labels.
            library.MotionBlur(
                blur_limit=(3, 2 * math.ceil(4 * scale) + 1),
                allow_shifted=False,
                direction_range=(0, 0),
                p=augmentation.motion_blur,
            ),
            create_downscale(size, downscaled_sizes, interpolation, augmentation.low_resolution),
            library.GaussNoise((0.004, 0.035), per_channel=False, p=augmentation.noise),
            library.ColorJitter(
                # Brightening is weaker than darkening because it saturates white coats.
                brightness=(math.exp(-0.3 * strength), math.exp(0.14 * strength)),
                contrast=(math.exp(-0.2 * strength), math.exp(0.2 * strength)),
                saturation=(math.exp(-0.6 * strength), math.exp(0.45 * strength)),
                hue=(-0.04 * strength, 0.04 * strength),
                p=float(strength > 0),
            ),
            library.ToGray(p=augmentation.grey),
            library.ImageCompression(quality_range=(25, 91), p=augmentation.jpeg),
        ]
    )
