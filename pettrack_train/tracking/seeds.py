"""Seeds: user-supplied boxes that fix an animal's identity in one frame."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pettrack_train.core import crops
from pettrack_train.errors import PetTrackError
from pettrack_train.tracking.association.boxes import MIN_BOX_SIDE, is_too_small


@dataclass(frozen=True)
class Seed:
    """One animal's box in one frame, from which it is tracked onwards.

    Attributes:
        animal: the animal's number, from 1. Seeds with equal numbers show the same animal.
        frame: the index in the whole video, from 0.
        bbox: left, top, width and height in pixels.
    """

    animal: int
    frame: int
    bbox: tuple[float, float, float, float]

    def clip_to_image(self, image_size: Sequence[int]) -> np.ndarray:
        """Return the corners of the box's intersection with an image of (width, height)."""
        boxes = crops.bbox_to_corners(np.array([self.bbox, (0, 0, *image_size)], float))
        return crops.intersect_boxes(*boxes)


def validate_seeds(
    seeds: Sequence[Seed], image_size: Sequence[int], frames: range, max_animals: int
) -> None:
    """Raise unless ``seeds`` are distinct and fit a video's size, ``frames`` and animal count."""
    counts = Counter((seed.animal, seed.frame) for seed in seeds)
    for seed in seeds:
        name = f"the seed of animal {seed.animal} at frame {seed.frame}"
        if not 1 <= seed.animal <= max_animals:
            raise PetTrackError(f"{name} needs an animal number from 1 to {max_animals}")
        if seed.frame not in frames:
            raise PetTrackError(
                f"{name} is outside the video or the range of --start and --end, "
                f"whose frames count from {frames.start} to {frames.stop - 1}"
            )
        if counts[seed.animal, seed.frame] > 1:
            raise PetTrackError(f"{name} is given twice")
        if len(seed.bbox) != 4 or not np.isfinite(seed.bbox).all():
            raise PetTrackError(
                f"{name} needs four numbers (left, top, width and height), got {seed.bbox}"
            )
        if is_too_small(seed.clip_to_image(image_size)):
            raise PetTrackError(
                f"{name} needs a box with at least {MIN_BOX_SIDE} pixels per side "
                f"inside the {image_size[0]}x{image_size[1]} frame, got {seed.bbox}"
            )
