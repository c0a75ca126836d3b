"""The labels of a training view, for P keypoints and J joints.

===============  =========  =========================================================
``present``      ()         1 if the box contains an animal; otherwise the rest are 0
``points``       (P, 2)     unit coordinates
``state``        (P,)       0 outside the image, 1 hidden, 2 visible
``valid``        (P,)       1 where the animal has the keypoint
``points_3d``    (P, 3)     root-relative, in the view's frame, in withers heights
``rotations``    (J, 3, 3)  global, in the view's frame
``joint_valid``  (J,)       1 where the animal has the joint
``root``         (3,)       see :meth:`ViewFrame.encode_root`; in withers heights
``log_height``   ()         logarithm of the withers height in metres
``species``      ()         index into the model's species
===============  =========  =========================================================
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pettrack_train.core import crops
from pettrack_train.core.camera import MIRROR_BODY, ViewFrame
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.visibility import HIDDEN, OUTSIDE, VISIBLE
from pettrack_train.data.framing import Framing
from pettrack_train.data.label_cache import LabelCache
from pettrack_train.data.layers import Layer

type View = dict[str, np.ndarray]
MAX_ANIMALS_PER_VIEW = 8


@dataclass(frozen=True)
class AnimalLabels:
    """One animal's labels in a full image: the arrays of a shard, with rotation matrices.

    ``species_index`` indexes the model's species, and is -1 if the species is unknown.
    """

    intrinsics: np.ndarray
    keypoints_2d: np.ndarray
    visibility: np.ndarray
    keypoint_valid: np.ndarray
    keypoints_3d: np.ndarray
    rotations: np.ndarray
    joint_valid: np.ndarray
    withers_height: float
    species_index: int

    @classmethod
    def from_label_cache(cls, label_cache: LabelCache, row: int, species: Sequence[str]) -> Self:
        """Return the labels at ``row``, for a model whose species are ``species``."""
        arrays = label_cache.arrays
        return cls(
            intrinsics=label_cache.intrinsics[arrays["sample"][row]],
            keypoints_2d=arrays["keypoints_2d"][row],
            visibility=arrays["visibility"][row],
            keypoint_valid=arrays["keypoint_valid"][row],
            keypoints_3d=arrays["keypoints_3d"][row],
            rotations=label_cache.get_rotation_matrices(row),
            joint_valid=arrays["joint_valid"][row],
            withers_height=float(arrays["withers_height"][row]),
            species_index=species.index(label_cache.species[label_cache.species_index[row]]),
        )


def create_view_labels(
    animal: AnimalLabels,
    skeleton: Skeleton,
    framing: Framing,
    occluders: Sequence[Layer],
    size: int,
) -> View:
    """Transform an animal's labels into a view of ``size`` pixels with ``occluders`` in front."""
    keypoint_count = len(skeleton.keypoint_names)
    order = np.array(skeleton.flip_index) if framing.is_mirrored else np.arange(keypoint_count)
    joint_order = order[: len(skeleton.joint_names)]
    keypoints = animal.keypoints_2d[order]
    is_valid = animal.keypoint_valid[order].astype(bool) & np.isfinite(keypoints).all(axis=1)
    points = crops.transform_points(framing.matrix, np.where(is_valid[:, None], keypoints, 0))
    visibility = animal.visibility[order].astype(np.int64)
    for occluder in occluders:
        visibility[occluder.is_opaque_at(points) & (visibility == VISIBLE)] = HIDDEN
    visibility[~(crops.is_inside_box(points, framing.image_box) & is_valid)] = OUTSIDE

    frame = ViewFrame.from_crop(animal.intrinsics, framing.matrix, size)
    height = float(animal.withers_height)
    points_3d = animal.keypoints_3d[order] @ (frame.rotation.T / height)
    rotations = frame.rotation @ animal.rotations[joint_order]
    float_labels = {
        "present": 1,
        "points": np.clip(crops.pixels_to_unit(points, size), -4, 5),
        "valid": is_valid,
        "points_3d": np.where(is_valid[:, None], points_3d - points_3d[0], 0),
        "rotations": rotations * MIRROR_BODY if framing.is_mirrored else rotations,
        "joint_valid": animal.joint_valid[joint_order],
        "root": frame.encode_root(points_3d[0]),
        "log_height": np.log(height),
    }
    view = {name: np.asarray(value, np.float32) for name, value in float_labels.items()}
    return view | {"state": visibility, "species": np.asarray(animal.species_index, np.int64)}


def create_empty_labels(skeleton: Skeleton) -> View:
    """Return the labels of a view whose box contains no animal."""
    keypoint_count, joint_count = len(skeleton.keypoint_names), len(skeleton.joint_names)
    return {
        "present": np.zeros((), np.float32),
        "points": np.zeros((keypoint_count, 2), np.float32),
        "valid": np.zeros(keypoint_count, np.float32),
        "points_3d": np.zeros((keypoint_count, 3), np.float32),
        "joint_valid": np.zeros(joint_count, np.float32),
        "root": np.zeros(3, np.float32),
        "log_height": np.zeros((), np.float32),
        "rotations": np.tile(np.eye(3, dtype=np.float32), (joint_count, 1, 1)),
        "state": np.zeros(keypoint_count, np.int64),
        "species": np.zeros((), np.int64),
    }


def pad_boxes(boxes: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    """Truncate or zero-pad N boxes to (MAX_ANIMALS_PER_VIEW, 4) float32."""
    padded = np.zeros((MAX_ANIMALS_PER_VIEW, 4), np.float32)
    padded[: len(boxes)] = np.reshape(boxes[:MAX_ANIMALS_PER_VIEW], (-1, 4))
    return padded
