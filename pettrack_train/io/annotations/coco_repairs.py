"""Normalize the COCO exports of annotation tools to one record per image and per animal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from pettrack_train.core.messages import format_list
from pettrack_train.io.annotations.box_matching import compute_iou_matrix, match_boxes
from pettrack_train.io.annotations.coco_records import (
    CocoAnnotation,
    CocoImage,
    Id,
    compute_bounding_box,
)
from pettrack_train.io.images.path_matching import normalize_path

# From this IoU on, two records of one image annotate the same animal.
_MIN_DUPLICATE_IOU = 0.8
# A rectangle belongs to a set of keypoints if it meets both thresholds.
_MIN_RECTANGLE_IOU = 0.4  # with the keypoints' bounding box; not applied to Label Studio exports
_MIN_INSIDE_FRACTION = 0.75  # of the keypoints
# A box this close to its keypoints' bounding box was derived from them, not drawn.
_BOX_TOLERANCE_PIXELS = 2
_LABEL_STUDIO_CATEGORY = "default"


def find_canonical_images(images: Iterable[CocoImage]) -> dict[CocoImage, CocoImage]:
    """Map each image record to the first record with the same file name, size and clip."""
    first_records: dict[object, CocoImage] = {}
    return {
        image: first_records.setdefault(
            (normalize_path(image.file_name), image.size, image.clip), image
        )
        for image in images
    }


def repair_annotations(
    annotations: Iterable[CocoAnnotation], canonical_images: dict[CocoImage, CocoImage]
) -> tuple[tuple[CocoAnnotation, ...], tuple[str, ...]]:
    """Merge records of the same animal, and derive missing boxes from the keypoints.

    Returns:
        The repaired annotations, and a note for each kind of change that was made.
    """
    by_id = {
        annotation.id: replace(annotation, image=canonical_images[annotation.image])
        for annotation in annotations
    }
    pairs = [pair for group in _group_by_image(by_id.values()) for pair in _pair_rectangles(group)]
    for rectangle, keypoints in pairs:
        by_id[keypoints.id] = replace(
            keypoints,
            category=replace(keypoints.category, name=rectangle.category.name),
            bbox=rectangle.bbox,
            area=rectangle.area,
            segmentation=rectangle.segmentation or keypoints.segmentation,
        )
        del by_id[rectangle.id]
    derived_ids, dropped = _derive_missing_boxes(by_id)
    duplicate_ids = [
        key for group in _group_by_image(by_id.values()) for key in _find_duplicates(group)
    ]
    for key in duplicate_ids:
        del by_id[key]
    repeated_names = (
        image.file_name for record, image in canonical_images.items() if record is not image
    )
    changes = {
        "Images that are listed twice and taken as one": dict.fromkeys(repeated_names),
        "Annotations superseded by a later record of their image": duplicate_ids,
        "Annotations whose keypoints were joined to the rectangle around them": [
            keypoints.id for _, keypoints in pairs
        ],
        "Annotations whose missing box was derived from their keypoints": derived_ids,
        "Annotations dropped because neither their box nor their keypoints have an area": dropped,
    }
    notes = tuple(f"{change}: {format_list(items)}." for change, items in changes.items() if items)
    return tuple(by_id.values()), notes


def _group_by_image(annotations: Iterable[CocoAnnotation]) -> list[list[CocoAnnotation]]:
    """Return the annotations of each image that has more than one."""
    groups = defaultdict(list)
    for annotation in annotations:
        groups[annotation.image].append(annotation)
    return [group for group in groups.values() if len(group) > 1]


def _derive_missing_boxes(by_id: dict[Id, CocoAnnotation]) -> tuple[list[Id], list[str]]:
    """Update or delete each annotation with an empty box; return both lists for the notes."""
    derived_ids, dropped = [], []
    for annotation in [
        annotation for annotation in by_id.values() if not annotation.bbox[2:].all()
    ]:
        bbox = compute_bounding_box(annotation.points)
        if area := float(bbox[2] * bbox[3]):
            by_id[annotation.id] = replace(annotation, bbox=bbox, area=annotation.area or area)
            derived_ids.append(annotation.id)
        else:
            del by_id[annotation.id]
            dropped.append(f"{annotation.id} in {annotation.image.file_name!r}")
    return derived_ids, dropped


def _pair_rectangles(
    group: Sequence[CocoAnnotation],
) -> list[tuple[CocoAnnotation, CocoAnnotation]]:
    """Pair one image's box-only annotations with its keypoint-only annotations."""
    group = [annotation for annotation in group if not annotation.iscrowd]
    rectangles = [record for record in group if not len(record.points) and record.bbox[2:].all()]
    keypoint_records = list(filter(_is_keypoint_only, group))
    if not rectangles or not keypoint_records:
        return []
    boxes = np.array([rectangle.bbox for rectangle in rectangles])
    ious = np.array([_score_rectangles(record, boxes) for record in keypoint_records])
    return [
        (rectangles[column], keypoint_records[row]) for row, column in match_boxes(ious, 0).items()
    ]


def _is_keypoint_only(annotation: CocoAnnotation) -> bool:
    """Return whether ``annotation`` has keypoints, and a box that is empty or derived from them."""
    difference = np.abs(annotation.bbox - compute_bounding_box(annotation.points)).max()
    has_drawn_box = difference > _BOX_TOLERANCE_PIXELS and annotation.bbox[2:].all()
    return len(annotation.points) > 0 and not has_drawn_box


def _score_rectangles(annotation: CocoAnnotation, boxes: np.ndarray) -> np.ndarray:
    """Return the IoU of the keypoints' bounding box with (B, 4) ``boxes``; -1 for a mismatch."""
    points = annotation.points[:, None]
    low = boxes[:, :2] - _BOX_TOLERANCE_PIXELS
    high = boxes[:, :2] + boxes[:, 2:] + _BOX_TOLERANCE_PIXELS
    inside_fraction = ((points >= low) & (points <= high)).all(axis=-1).mean(axis=0)
    (ious,) = compute_iou_matrix(compute_bounding_box(annotation.points)[None], boxes)
    min_iou = 0 if annotation.category.name == _LABEL_STUDIO_CATEGORY else _MIN_RECTANGLE_IOU
    return np.where((inside_fraction >= _MIN_INSIDE_FRACTION) & (ious >= min_iou), ious, -1)


def _find_duplicates(group: Sequence[CocoAnnotation]) -> Iterator[Id]:
    """Yield the ids that a later annotation, under another record of the image, supersedes."""
    if len({annotation.image_id for annotation in group}) == 1:
        return
    boxes = np.array([annotation.bbox for annotation in group])
    for index, annotation in enumerate(group):
        (ious,) = compute_iou_matrix(boxes[[index]], boxes[index + 1 :])
        if any(
            iou >= _MIN_DUPLICATE_IOU
            and later.image_id != annotation.image_id
            and len(later.points) >= len(annotation.points)
            for later, iou in zip(group[index + 1 :], ious, strict=True)
        ):
            yield annotation.id
