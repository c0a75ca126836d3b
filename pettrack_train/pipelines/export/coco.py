"""COCO keypoints: ``annotations.json`` and ``images/``."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from pettrack_train.io.annotations.keypoint_sets import KeypointSet
from pettrack_train.pipelines.export.samples import ExportedAnimal, ExportedSample


def write_coco(
    samples: Iterable[ExportedSample],
    keypoint_set: KeypointSet,
    species: Sequence[str],
    directory: Path,
) -> None:
    """Write ``samples`` with one category per species. Ids start at 1, as pycocotools requires."""
    (directory / "images").mkdir()
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for sample in samples:
        file_name, image_id = f"images/{sample.sample_index:08d}.jpg", sample.sample_index + 1
        Image.fromarray(sample.image).save(directory / file_name, quality=95)
        height, width = sample.image.shape[:2]
        images.append(
            {"id": image_id, "file_name": file_name, "width": width, "height": height}
            | {name: values.tolist() for name, values in sample.camera.items()}
        )
        for animal in sample.animals:
            ids = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": species.index(animal.species) + 1,
            }
            annotations.append(ids | _create_annotation(animal))
    category = {
        "supercategory": "animal",
        "keypoints": list(keypoint_set.names),
        "skeleton": [[start + 1, end + 1] for start, end in keypoint_set.edges],
        "sigmas": keypoint_set.sigmas.tolist(),
        "flip_index": list(keypoint_set.flip_index),
    }
    content = {
        "info": {"description": f"Rendered by PetTrack, with {keypoint_set.name} keypoints"},
        "licenses": [],
        "images": images,
        "annotations": annotations,
        "categories": [
            {"id": category_id, "name": name, **category}
            for category_id, name in enumerate(species, start=1)
        ],
    }
    with (directory / "annotations.json").open("w") as file:
        json.dump(content, file)


def _create_annotation(animal: ExportedAnimal) -> dict[str, Any]:
    rle = coco_mask.encode(np.asfortranarray(animal.mask, dtype=np.uint8))
    return {
        "bbox": animal.bbox.tolist(),
        "area": int(animal.mask.sum()),
        "iscrowd": 0,
        "keypoints": [
            value for x, y, flag in animal.keypoints.tolist() for value in (x, y, int(flag))
        ],
        "keypoints_3d": np.nan_to_num(animal.keypoints_3d).round(7).tolist(),
        "num_keypoints": int(np.count_nonzero(animal.keypoints[:, 2])),
        "segmentation": {"size": rle["size"], "counts": rle["counts"].decode()},
    }
