"""Convert predictions and annotations to one keypoint order, and match them to each other."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from pettrack_train.core.messages import format_list
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.errors import PetTrackError
from pettrack_train.evaluation.image_lookup import ImageLookup
from pettrack_train.io.annotations.box_matching import compute_iou_matrix, match_boxes
from pettrack_train.io.annotations.coco import CocoFile, parse_id, parse_numbers
from pettrack_train.io.annotations.coco_records import (
    CocoAnnotation,
    CocoImage,
    compute_bounding_box,
)
from pettrack_train.io.annotations.keypoint_matching import has_conflicting_definition
from pettrack_train.io.annotations.keypoint_sets import SET_NAMES, KeypointSet, keypoint_set

_MIN_MATCH_IOU = 0.3


@dataclass(eq=False)
class Detection:
    """A predicted animal.

    Attributes:
        points: (S, 2) pixels in the order of the keypoint set; NaN where not predicted.
        annotation: The annotation that it is scored against, if it has a match.
        category: The species whose average precision it counts toward.
    """

    image: CocoImage
    points: np.ndarray
    bbox: np.ndarray
    score: float
    annotation: CocoAnnotation | None
    category: str


def stack_annotated_keypoints(
    annotations: Sequence[CocoAnnotation], keypoints: KeypointSet
) -> np.ndarray:
    """Return (A, S, 3) x, y and visibility in the order of ``keypoints``; zeros where missing."""
    map_columns = cache(partial(_map_columns, keypoints))
    stacked = np.zeros((len(annotations), len(keypoints.names), 3))
    for row, annotation in zip(stacked, annotations, strict=True):
        columns, indices = map_columns(annotation.category.keypoints)
        row[indices] = annotation.keypoints[columns]
    return stacked


def _map_columns(keypoints: KeypointSet, names: Sequence[str]) -> tuple[list[int], list[int]]:
    """Return the indices of the usable ``names``, and their indices in ``keypoints``."""
    columns, valid_names = keypoints.filter_columns(names)
    return columns, keypoints.get_indices(valid_names)


def parse_detections(
    entries: Any, coco: CocoFile, keypoints: KeypointSet, skeleton: Skeleton | None
) -> list[Detection]:
    """Parse a COCO results list, and match it to ``coco`` by ``annotation_id`` or else by IoU."""
    if not isinstance(entries, list):
        raise PetTrackError("the predictions must be a COCO results list")
    parser = _EntryParser(entries, coco, keypoints, skeleton)
    detections = []
    for index, entry in enumerate(entries):
        try:
            if not isinstance(entry, dict):
                raise ValueError("it must be an object")
            if detection := parser.parse_entry(entry):
                detections.append(detection)
        except KeyError as error:
            raise PetTrackError(f"prediction {index} has no {error}") from error
        except (ValueError, TypeError) as error:
            raise PetTrackError(f"prediction {index}: {error}") from error
    if entries and not detections:
        raise PetTrackError(f"none of the predictions is for an image of {coco.path}")
    _match_by_iou(detections, coco)
    return detections


class _EntryParser:
    """Parses the entries of one results list. Each annotation can be referenced once."""

    def __init__(
        self, entries: list[Any], coco: CocoFile, keypoints: KeypointSet, skeleton: Skeleton | None
    ) -> None:
        self._keypoints = keypoints
        self._skeleton = skeleton
        self._get_columns = cache(self._map_entry_columns)
        self._images = ImageLookup(entries, coco)
        self._unmatched = {str(annotation.id): annotation for annotation in coco.annotations}
        self._unused_ids = coco.unused_ids
        self._category_keypoints = {
            str(category.id): category.keypoints for category in coco.categories
        }

    def parse_entry(self, entry: Mapping[str, Any]) -> Detection | None:
        """Return the detection, or ``None`` if its image or annotation is not being scored."""
        image = self._images.find_image(entry)
        annotation = None
        if "annotation_id" in entry:
            annotation_id = str(parse_id(entry["annotation_id"]))
            if annotation_id in self._unused_ids:
                return None
            annotation = self._unmatched.pop(annotation_id, None)
            if annotation is None or annotation.image != image:
                raise ValueError(
                    f"its annotation_id {annotation_id} is repeated or is of another image"
                )
        if image is None:
            return None
        points = self._parse_keypoints(entry)
        (score,) = parse_numbers([entry["score"]], 1, "score")
        if not np.isfinite(score):
            raise ValueError(f"score must be a finite number, got {entry['score']}")
        finite_points = points[np.isfinite(points).all(axis=1)]
        bbox = (
            parse_numbers(entry["bbox"], 4, "bbox")
            if "bbox" in entry
            else compute_bounding_box(finite_points)
        )
        category = annotation.category.name if annotation else str(entry.get("species", ""))
        return Detection(image, points, np.nan_to_num(bbox), float(score), annotation, category)

    def _parse_keypoints(self, entry: Mapping[str, Any]) -> np.ndarray:
        names = tuple(entry.get("keypoint_names") or self._get_category_keypoints(entry))
        values = parse_numbers(entry["keypoints"], 3 * len(names), "keypoints").reshape(-1, 3)[
            :, :2
        ]
        if self._skeleton and names == self._skeleton.keypoint_names:
            return self._keypoints.blend_keypoints(values, str(entry.get("species", "")))
        points = np.full((len(self._keypoints.names), 2), np.nan)
        columns, indices = self._get_columns(
            names, str(entry.get("keypoint_set")), "annotation_id" in entry
        )
        points[indices] = values[columns]
        return points

    def _map_entry_columns(
        self, names: tuple[str, ...], set_name: str, has_annotation: bool
    ) -> tuple[list[int], list[int]]:
        """Map the keypoint ``names`` of an entry, which may be built-in or user-defined.

        ``predict`` writes the built-in names of ``set_name``, unless it was given boxes whose
        category has keypoint names.
        """
        if set_name not in SET_NAMES:
            return _map_columns(self._keypoints, names)
        builtin = replace(self._keypoints, aliases={})
        if self._skeleton:
            entry_set = keypoint_set(set_name, self._skeleton)
            if conflicts := [
                name for name in names if has_conflicting_definition(builtin, entry_set, name)
            ]:
                raise ValueError(
                    f"it has {format_list(conflicts)} of the set {set_name}, "
                    f"but the annotations use {builtin.name}"
                )
        has_user_names = has_annotation and any(
            list(names) == self._keypoints.filter_columns(category_names)[1]
            for category_names in self._category_keypoints.values()
        )
        return _map_columns(self._keypoints if has_user_names else builtin, names)

    def _get_category_keypoints(self, entry: Mapping[str, Any]) -> tuple[str, ...]:
        category_id = str(parse_id(entry["category_id"]))
        if category_id not in self._category_keypoints:
            raise ValueError(f"no annotation has its category_id {category_id}")
        return self._category_keypoints[category_id]


def _match_by_iou(detections: Sequence[Detection], coco: CocoFile) -> None:
    """Match the detections that have no annotation, in place.

    Species classification is not scored: a detection takes the category of its best overlap.
    """
    matched = {detection.annotation for detection in detections}
    unmatched_by_image = defaultdict(list)
    for detection in detections:
        if detection.annotation is None:
            unmatched_by_image[detection.image].append(detection)
    for image, annotations in coco.group_by_image().items():
        unmatched = unmatched_by_image[image]
        if not annotations or not unmatched:
            continue
        ious = compute_iou_matrix(
            np.array([detection.bbox for detection in unmatched]),
            np.array([annotation.bbox for annotation in annotations]),
        )
        is_available = np.array(
            [record not in matched and not record.iscrowd for record in annotations]
        )
        pairs = match_boxes(ious * is_available, _MIN_MATCH_IOU)
        for row, detection in enumerate(unmatched):
            nearest = annotations[pairs.get(row, int(ious[row].argmax()))]
            detection.category = nearest.category.name
            detection.annotation = nearest if row in pairs else None
