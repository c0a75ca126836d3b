"""Build the entries of ``predictions.json``: COCO keypoint results with additional 3D fields."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pettrack_train.core.messages import log_note
from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.coco_records import CocoCategory
from pettrack_train.io.annotations.keypoint_map import KeypointMap
from pettrack_train.io.annotations.keypoint_matching import (
    NoMatchingKeypointsError,
    add_aliases,
    match_keypoint_set,
)
from pettrack_train.io.annotations.keypoint_sets import USER_SET_NAME, KeypointSet, keypoint_set
from pettrack_train.io.image_inputs import ImageInput
from pettrack_train.io.images.reader import LoadedImage
from pettrack_train.pose.protocol import PoseModel
from pettrack_train.pose.types import Pose

_DEFAULT_CATEGORY_ID = 1

type Entry = dict[str, Any]
# The keypoints to write for each category. The key None is for animals without an annotation.
type OutputSets = Mapping[CocoCategory | None, KeypointSet]


@dataclass(frozen=True)
class AnimalPrediction:
    """The JSON entry of one animal, and the keypoint set that it uses."""

    entry: Entry
    keypoints: KeypointSet


def select_output_sets(
    categories: Sequence[CocoCategory],
    set_name: StrPath | None,
    skeleton: Skeleton,
    keypoint_map: KeypointMap | None = None,
) -> OutputSets:
    """Select the keypoints to write for each category.

    A category keeps its keypoint names and their order, unless ``set_name`` selects another set
    or is a keypoints file.
    """
    default = keypoint_set(set_name or "native", skeleton)
    if default.name == USER_SET_NAME:
        return dict.fromkeys((None, *categories), default)
    by_names: dict[tuple[str, ...], KeypointSet] = {(): default}
    for category in categories:
        names = category.keypoints
        if names in by_names:
            continue
        try:
            if set_name:
                keypoints = add_aliases(default, names, keypoint_map or KeypointMap())
            else:
                keypoints = match_keypoint_set(names, skeleton, keypoint_map)
            _, valid_names = keypoints.filter_columns(names)
            keeps_names = not set_name or len(valid_names) == len(default.names)
            by_names[names] = keypoints.select_keypoints(valid_names) if keeps_names else default
        except NoMatchingKeypointsError as error:
            log_note(
                logging.getLogger(__name__),
                f"Category {category.name!r} uses the native keypoints, because {error}",
            )
            by_names[names] = default
        except PetTrackError as error:
            raise PetTrackError(
                f"category {category.name!r}: {error}; --keypoints selects a set instead"
            ) from error
    return {None: default} | {category: by_names[category.keypoints] for category in categories}


def predict_image(
    model: PoseModel,
    image_input: ImageInput,
    image: LoadedImage,
    output_sets: OutputSets,
    focal: float | None = None,
    withers_height: float | None = None,
) -> list[AnimalPrediction]:
    """Run ``model`` on one image. ``focal`` is in pixels and ``withers_height`` in meters."""
    height, width = image.pixels.shape[:2]
    principal_point = ((width - 1) / 2, (height - 1) / 2)
    annotations = image_input.annotations
    poses = model.predict(
        image.pixels,
        None if annotations is None else np.array([annotation.bbox for annotation in annotations]),
        focal=focal or image.focal,
        withers_height=withers_height,
        principal_point=principal_point,
    )
    known_values = {
        "focal": focal or image.focal,
        "withers_height": withers_height,
        "principal_point": None,
    }
    provenance = {
        "focal_source": "given" if focal else "exif" if image.focal else "diagonal",
        "withers_height_source": "given" if withers_height else "typical",
        "principal_point": list(principal_point),
        "assumed": [name for name, value in known_values.items() if not value],
    }
    predictions = []
    for index, pose in enumerate(poses):
        annotation = annotations[index] if annotations else None
        keypoints = output_sets[annotation.category if annotation else None]
        entry: Entry = {"image_id": image_input.image_id, "file_name": image_input.file_name}
        if annotation:
            entry.update(
                image_id=annotation.image_id,
                category_id=annotation.category.id,
                annotation_id=annotation.id,
                bbox=annotation.bbox.tolist(),
            )
        else:
            entry.update(category_id=_DEFAULT_CATEGORY_ID, bbox=_round_to_list(pose.bbox, 2))
        predictions.append(
            AnimalPrediction(entry | _serialize_pose(pose, keypoints) | provenance, keypoints)
        )
    return predictions


def _serialize_pose(pose: Pose, keypoints: KeypointSet) -> Entry:
    pixels = keypoints.blend_keypoints(pose.keypoints_2d, pose.species)
    confidence = keypoints.blend_confidence(pose.confidence, pose.species)
    return {
        "score": round(float(pose.score), 5),
        "species": pose.species,
        "keypoint_set": keypoints.name,
        "keypoint_names": list(keypoints.names),
        "keypoints": _round_to_list(np.column_stack([pixels, confidence]).ravel(), 3),
        "keypoints_3d": _round_to_list(
            keypoints.blend_keypoints(pose.keypoints_3d, pose.species), 5
        ),
        "joints_3d": _round_to_list(pose.keypoints_3d[: len(pose.rotations)], 5),
        "rotations": _round_to_list(pose.rotations, 6),
        "focal": round(float(pose.focal), 3),
        "withers_height": round(float(pose.withers_height), 5),
    }


def _round_to_list(values: np.ndarray, decimals: int) -> list[Any]:
    return list(np.asarray(values, dtype=float).round(decimals).tolist())
