"""The records of a COCO file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_COORDINATE_PIXELS = 1e6

type Id = int | str


@dataclass(frozen=True)
class CocoImage:
    """An image record. ``mask_file`` and ``clip`` are optional extensions for the BADJA metric."""

    id: Id
    file_name: str
    size: tuple[float, float] | None
    mask_file: str | None
    clip: str | None


@dataclass(frozen=True)
class CocoCategory:
    """A species, and the names of its keypoints, which may be empty."""

    id: Id
    name: str
    keypoints: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class CocoAnnotation:
    """One animal.

    Attributes:
        bbox: (4,) x, y, width and height in pixels.
        keypoints: (K, 3) x, y and visibility in the category's order; zeros where unannotated.
        image_id: The id in the file. It differs from ``image.id`` if the image is listed twice.
    """

    id: Id
    image: CocoImage
    category: CocoCategory
    bbox: np.ndarray
    area: float
    keypoints: np.ndarray
    segmentation: Any
    iscrowd: bool
    image_id: Id

    @property
    def points(self) -> np.ndarray:
        """(N, 2) pixel coordinates of the annotated keypoints."""
        return np.asarray(self.keypoints[self.keypoints[:, 2] > 0, :2])


def compute_bounding_box(points: np.ndarray) -> np.ndarray:
    """Return the x, y, width and height that enclose (N, 2) ``points``; zeros if N is 0."""
    return np.r_[points.min(axis=0), np.ptp(points, axis=0)] if len(points) else np.zeros(4)
