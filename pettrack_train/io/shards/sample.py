"""One sample of a dataset, as read from its shard."""

from dataclasses import dataclass, field

import numpy as np

ANIMAL_FIELDS = (
    "name",
    "species",
    "pose_kind",
    "withers_height",
    "track_id",
    "bbox",
    "joints_3d",
    "rotations",
    "keypoints_3d",
    "keypoints_2d",
    "visibility",
    "joint_valid",
    "keypoint_valid",
)
# Excludes the image and mask, whose decoding dominates the read time.
LABEL_FIELDS = ("K", *ANIMAL_FIELDS)


@dataclass(frozen=True)
class ShardSample:
    """An image and its labels. Animal ``k`` has the value ``k + 1`` in ``mask``.

    Each array is an attribute with its name in the shard, without the ``animals/`` prefix:
    ``sample.image``, ``sample.K``, ``sample.keypoints_2d``. The first axis of an array in
    ``ANIMAL_FIELDS`` indexes the animals.
    """

    sample_index: int
    arrays: dict[str, np.ndarray] = field(repr=False)

    @property
    def is_opaque(self) -> bool:
        """Whether ``image`` includes its background, as with a fixed camera's empty views."""
        return bool(self.image[..., 3].min() == 255)

    def __getattr__(self, name: str) -> np.ndarray:
        try:
            return self.__dict__["arrays"][name]
        except KeyError:
            raise AttributeError(
                f"this sample has no {name!r}: it is not in fields=, or it was not generated"
            ) from None
