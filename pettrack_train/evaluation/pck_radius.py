"""The PCK radius of each annotated animal, from its box or its mask."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.coco_records import CocoAnnotation
from pettrack_train.io.annotations.keypoint_sets import PckRule
from pettrack_train.io.images.directory import ImageDirectory


def compute_pck_radii(
    annotations: Sequence[CocoAnnotation], rule: PckRule, mask_root: Path
) -> tuple[np.ndarray, int]:
    """Return the (A,) radii in pixels, and how many use ``area`` because they lack a mask."""
    if rule.reference == "box":
        return rule.threshold * np.array(
            [annotation.bbox[2:].max() for annotation in annotations]
        ), 0
    directory = ImageDirectory(mask_root)
    mask_areas = [_measure_mask_area(annotation, directory) for annotation in annotations]
    areas = [
        area or annotation.area for area, annotation in zip(mask_areas, annotations, strict=True)
    ]
    return rule.threshold * np.sqrt(areas), mask_areas.count(0)


def _measure_mask_area(annotation: CocoAnnotation, directory: ImageDirectory) -> float:
    """Return the area in pixels of the segmentation or the image's mask file; 0 without either."""
    try:
        if annotation.segmentation:
            return _measure_segmentation_area(annotation.segmentation)
        if name := annotation.image.mask_file:
            if not (path := directory.resolve_path(name)):
                raise ValueError(f"there is no file {name!r}")
            with Image.open(path) as mask:
                return float(np.count_nonzero(np.asarray(mask.convert("L"))))
    except (OSError, ValueError, TypeError, KeyError, Image.DecompressionBombError) as error:
        raise PetTrackError(
            f"cannot read the mask of annotation {annotation.id}: {error}"
        ) from error
    return 0


def _measure_segmentation_area(segmentation: object) -> float:
    """Return the area of COCO polygons (by the shoelace formula) or of a run-length encoding."""
    if isinstance(segmentation, list):
        polygons = (np.array(polygon, float).reshape(-1, 2).T for polygon in segmentation)
        return sum(abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2 for x, y in polygons)
    if not isinstance(segmentation, dict):
        raise ValueError("segmentation must be polygons or a run-length encoding")
    if isinstance(segmentation["counts"], list):
        return float(sum(segmentation["counts"][1::2]))
    from pycocotools import mask

    return float(mask.area(segmentation))
