"""A rendered and labelled sample. ``schema`` defines the keys of its dictionaries."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class AnimalLabels:
    """The labels of one animal in one image.

    Attributes:
        name: The animal's name in the manifest.
        fields: One row of each ``animals/*`` array, except ``sample`` and ``name``.
        body: One row of each ``bodies/NAME/*`` array, except ``row``.
    """

    name: str
    fields: dict[str, np.ndarray | str]
    body: dict[str, np.ndarray]


@dataclass(frozen=True)
class Sample:
    """An image and its labels.

    Attributes:
        index: The sample's index in its dataset.
        frame: One row of each per-sample array: ``image``, ``mask``, ``K``, the passes and so on.
        animals: Animal ``k`` has the value ``k + 1`` in the mask.
        clip: For a clip's first frame, one row of each per-clip array, except ``first_row``.
        attributes: Shard attributes that replace the defaults, for a user's keypoints.
    """

    index: int
    frame: dict[str, Any]
    animals: tuple[AnimalLabels, ...]
    clip: dict[str, Any] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def image(self) -> np.ndarray:
        """(H, W, 4) uint8 sRGB with straight alpha."""
        return self.frame["image"]

    @property
    def mask(self) -> np.ndarray:
        """(H, W) uint8: 0 is the background, ``k + 1`` animal ``k`` and 255 an occluder."""
        return self.frame["mask"]

    @property
    def keypoints_2d(self) -> np.ndarray:
        """(A, K, 2) pixel coordinates of each animal's keypoints."""
        return np.array([animal.fields["keypoints_2d"] for animal in self.animals])

    @property
    def keypoints_3d(self) -> np.ndarray:
        """(A, K, 3) metres in camera space."""
        return np.array([animal.fields["keypoints_3d"] for animal in self.animals])

    @property
    def visibility(self) -> np.ndarray:
        """(A, K) flags: 0 is outside the image, 1 hidden and 2 visible."""
        return np.array([animal.fields["visibility"] for animal in self.animals])
