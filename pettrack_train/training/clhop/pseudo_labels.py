"""One horse's keypoints and masks from another tool, and the paper's rule for combining them."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from pettrack_train.core import crops
from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.errors import PetTrackError
from pettrack_train.evaluation.coco_scores import match_annotated_set
from pettrack_train.evaluation.detections import stack_annotated_keypoints
from pettrack_train.io.annotations.coco import CocoFile, parse_id, read_json
from pettrack_train.io.annotations.coco_records import CocoAnnotation
from pettrack_train.io.annotations.keypoint_map import KeypointMap
from pettrack_train.io.annotations.keypoint_sets import KeypointSet
from pettrack_train.io.images.path_matching import normalize_path

logger = logging.getLogger(__name__)

MIN_CONFIDENCE = 0.5
_MIN_KEYPOINTS = 3
_MAX_BOX_AREA_RATIO = 2.78  # keypoint box / mask box, as in the paper


def merge_boxes(
    keypoints: np.ndarray, mask_box: np.ndarray | None
) -> tuple[np.ndarray, bool] | None:
    """Return the box of ``keypoints`` (N, 2) and ``mask_box`` (4,), and whether the mask is valid.

    The mask is ignored if the two boxes are disjoint or the keypoints' box is much larger. The
    result is None if the keypoints are too few or span no area.
    """
    if len(keypoints) < _MIN_KEYPOINTS:
        return None
    box = crops.compute_bounding_box(keypoints)
    if (area := crops.compute_box_area(box)) < 1:
        return None
    if (
        mask_box is None
        or not crops.compute_iou(box, mask_box) > 0
        or area > _MAX_BOX_AREA_RATIO * crops.compute_box_area(mask_box)
    ):
        return box, False
    return np.r_[np.minimum(box, mask_box)[:2], np.maximum(box, mask_box)[2:]], True


@dataclass(frozen=True)
class PseudoLabels:
    """One horse in T frames of a video.

    Attributes:
        frames: (T,) increasing frame indices.
        keypoints: (T, S, 3) x, y and confidence.
        blend: (S, P) from the body's keypoints to ``keypoints``.
        masks: for each frame, a COCO run-length encoding or None.
        mocap: (T, S, 3) metres in camera space, 0 where missing; None without motion capture.
    """

    frames: np.ndarray
    keypoints: np.ndarray
    blend: np.ndarray
    masks: list[Any]
    mocap: np.ndarray | None = None

    def compute_box(self, row: int) -> tuple[np.ndarray, bool] | None:
        """Apply :func:`merge_boxes` to the confident keypoints and the mask at ``row``."""
        keypoints, mask = self.keypoints[row], self.masks[row]
        mask_box = crops.bbox_to_corners(coco_mask.toBbox(mask)) if mask else None
        return merge_boxes(keypoints[keypoints[:, 2] >= MIN_CONFIDENCE, :2], mask_box)

    def decode_mask(self, row: int) -> np.ndarray:
        """Return the (H, W) boolean mask at ``row``."""
        return coco_mask.decode(self.masks[row]) > 0


def read_pseudo_labels(
    path: StrPath, skeleton: Skeleton, size: tuple[int, int], keypoint_map: StrPath | None = None
) -> PseudoLabels:
    """Read the COCO file of one video whose frames are ``size`` (width, height).

    The last number in each image's file name is its frame index, counted from 0.
    """
    coco = CocoFile.load(path, confidences=True)
    for note in coco.notes:
        logger.warning(note)
    keypoint_set = match_annotated_set(coco, skeleton, KeypointMap.load(keypoint_map))
    by_frame: dict[int, CocoAnnotation] = {}
    for annotation in coco.annotations:
        image = annotation.image
        if not (digit_runs := re.findall("[0-9]{1,9}", Path(normalize_path(image.file_name)).stem)):
            raise PetTrackError(f"{path}: the name {image.file_name} contains no frame number")
        if image.size not in (None, size):
            raise PetTrackError(f"{path} is for frames of another size than {size[0]}x{size[1]}")
        if (frame_index := int(digit_runs[-1])) in by_frame:
            raise PetTrackError(f"{path} has two animals in frame {frame_index}; keep one horse")
        by_frame[frame_index] = annotation
    annotations = [by_frame[frame_index] for frame_index in sorted(by_frame)]
    keypoints = stack_annotated_keypoints(annotations, keypoint_set)
    keypoints[..., 2] = np.minimum(keypoints[..., 2], 1)
    masks = [
        _encode_mask(annotation, *size) if annotation.segmentation else None
        for annotation in annotations
    ]
    return PseudoLabels(
        np.array(sorted(by_frame)),
        keypoints,
        keypoint_set.get_weights("horse"),
        masks,
        _read_mocap(path, annotations, keypoint_set),
    )


def _read_mocap(
    path: StrPath, annotations: list[CocoAnnotation], keypoint_set: KeypointSet
) -> np.ndarray | None:
    """Return the ``keypoints_3d`` of ``annotations`` in the order of ``keypoint_set``, if any."""
    values_by_image = {
        parse_id(entry["image_id"]): entry["keypoints_3d"]
        for entry in read_json(path)["annotations"]
        if "keypoints_3d" in entry
    }
    if not values_by_image:
        return None
    converted = []
    for annotation in annotations:
        shape = annotation.keypoints.shape
        try:
            points = np.array(
                values_by_image.get(annotation.image_id, np.zeros(shape)), float
            ).reshape(shape)
        except (ValueError, TypeError) as error:
            raise PetTrackError(
                f"{path}: keypoints_3d of annotation {annotation.id} must be {shape[0]} x 3 numbers"
            ) from error
        is_valid = np.isfinite(points).all(axis=1, keepdims=True)
        converted.append(replace(annotation, keypoints=np.where(is_valid, points, 0)))
    return stack_annotated_keypoints(converted, keypoint_set)


def _encode_mask(annotation: CocoAnnotation, width: int, height: int) -> Any:
    """Convert polygons or an uncompressed run-length encoding to a compressed one."""
    segmentation: Any = annotation.segmentation
    try:
        if isinstance(segmentation, list):
            return coco_mask.merge(coco_mask.frPyObjects(segmentation, height, width))
        if list(segmentation["size"]) != [height, width]:
            raise ValueError(f"it is not {width}x{height}")
        is_uncompressed = isinstance(segmentation["counts"], list)
        return (
            coco_mask.frPyObjects(segmentation, height, width) if is_uncompressed else segmentation
        )
    except Exception as error:  # pycocotools raises the base class
        raise PetTrackError(
            f"cannot read the mask of annotation {annotation.id}: {error}"
        ) from error
