"""Ultralytics YOLO-pose: ``data.yaml``, and ``images/`` and ``labels/`` for each split."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from pettrack_train.io.annotations.keypoint_sets import KeypointSet
from pettrack_train.pipelines.export.samples import ExportedAnimal, ExportedSample


def write_yolo(
    samples: Iterable[ExportedSample],
    keypoint_set: KeypointSet,
    species: Sequence[str],
    directory: Path,
    dataset_path: Path,
) -> None:
    """Write one class per species into ``directory``, which will be moved to ``dataset_path``."""
    for name in ("train/images", "train/labels", "val/images", "val/labels"):
        (directory / name).mkdir(parents=True)
    for sample in samples:
        split_directory = directory / ("val" if sample.is_validation else "train")
        stem, image_size = f"{sample.sample_index:08d}", np.array(sample.image.shape[1::-1])
        Image.fromarray(sample.image).save(split_directory / "images" / f"{stem}.jpg", quality=95)
        lines = [
            f"{species.index(animal.species)} {_format_label(animal, image_size)}\n"
            for animal in sample.animals
        ]
        (split_directory / "labels" / f"{stem}.txt").write_text("".join(lines))
    config = {
        "path": str(dataset_path),
        "train": "train/images",
        "val": "val/images",
        "names": dict(enumerate(species)),
        "kpt_shape": [len(keypoint_set.names), 3],
        "flip_idx": list(keypoint_set.flip_index),
        "kpt_names": {class_id: list(keypoint_set.names) for class_id in range(len(species))},
        "kpt_oks_sigmas": keypoint_set.sigmas.tolist(),
        # sleap-io reads the names and edges from these two keys.
        "node_names": list(keypoint_set.names),
        "skeleton": [list(edge) for edge in keypoint_set.edges],
    }
    text = yaml.safe_dump(config, sort_keys=False, default_flow_style=None)
    (directory / "data.yaml").write_text(text)


def _format_label(animal: ExportedAnimal, image_size: np.ndarray) -> str:
    """Format the box center, box size and keypoints as fractions of ``image_size`` (W, H)."""
    corner, extent = animal.bbox[:2], animal.bbox[2:]
    box = np.r_[(corner + extent / 2) / image_size, extent / image_size]
    points = (animal.keypoints[:, :2] / image_size).clip(0, 1)
    keypoint_fields = (
        f"{x:.6f} {y:.6f} {flag:.0f}" if flag else "0 0 0"
        for (x, y), flag in zip(points, animal.keypoints[:, 2], strict=True)
    )
    return " ".join([*(f"{value:.6f}" for value in box), *keypoint_fields])
