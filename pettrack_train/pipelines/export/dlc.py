"""A DeepLabCut project: ``config.yaml``, and labelled frames under ``labeled-data/``."""

import datetime
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tables  # noqa: F401  (pandas would report its absence only after all images are written)
import yaml
from PIL import Image

from pettrack_train.io.annotations.keypoint_sets import KeypointSet
from pettrack_train.pipelines.export.samples import ExportedSample

SCORER = "pettrack"
# DeepLabCut locates a directory of frames by the stem of a video, which need not exist.
VIDEO_STEM = "renders"


def write_dlc(
    samples: Iterable[ExportedSample],
    keypoint_set: KeypointSet,
    directory: Path,
    project_path: Path,
) -> None:
    """Write a project into ``directory``, which will be moved to ``project_path``.

    It is a multi-animal project if any image has more than one animal.
    """
    frame_directory = directory / "labeled-data" / VIDEO_STEM
    frame_directory.mkdir(parents=True)
    for name in ("videos", "training-datasets", "dlc-models"):
        (directory / name).mkdir()
    keypoints_by_image: dict[str, list[np.ndarray]] = {}
    for sample in samples:
        file_name = f"img{sample.sample_index:08d}.png"
        Image.fromarray(sample.image).save(frame_directory / file_name, compress_level=3)
        height, width = sample.image.shape[:2]
        keypoints_by_image[file_name] = [
            np.where(animal.keypoints[:, 2:] > 0, animal.keypoints[:, :2], np.nan)
            for animal in sample.animals
        ]
    max_animals = max(map(len, keypoints_by_image.values()))
    individuals = [f"animal{index + 1}" for index in range(max_animals)] if max_animals > 1 else []
    table = _create_table(keypoints_by_image, keypoint_set, individuals)
    table.to_csv(frame_directory / f"CollectedData_{SCORER}.csv")
    # PyTables warns that pandas' HDF5 format, which DeepLabCut requires, pickles some attributes.
    with warnings.catch_warnings(action="ignore"):
        table.to_hdf(
            frame_directory / f"CollectedData_{SCORER}.h5", key="df_with_missing", mode="w"
        )
    config = _create_config(keypoint_set, individuals, project_path, width, height)
    (directory / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def _create_table(
    keypoints_by_image: dict[str, list[np.ndarray]],
    keypoint_set: KeypointSet,
    individuals: list[str],
) -> pd.DataFrame:
    """Return DeepLabCut's label table, with one row per image."""
    shape = (len(keypoints_by_image), max(len(individuals), 1), len(keypoint_set.names), 2)
    values = np.full(shape, np.nan)
    for row, animals in zip(values, keypoints_by_image.values(), strict=True):
        row[: len(animals)] = np.reshape(animals, (-1, *shape[2:]))
    levels = {
        "scorer": [SCORER],
        **({"individuals": individuals} if individuals else {}),
        "bodyparts": list(keypoint_set.names),
        "coords": ["x", "y"],
    }
    return pd.DataFrame(
        values.reshape(len(values), -1),
        index=pd.MultiIndex.from_product(
            [["labeled-data"], [VIDEO_STEM], list(keypoints_by_image)]
        ),
        columns=pd.MultiIndex.from_product(list(levels.values()), names=list(levels)),
    )


def _create_config(
    keypoint_set: KeypointSet, individuals: list[str], project_path: Path, width: int, height: int
) -> dict[str, Any]:
    """Return the content of ``config.yaml``."""
    body_parts: dict[str, Any] = {"bodyparts": list(keypoint_set.names)}
    if individuals:
        body_parts = {
            "individuals": individuals,
            "uniquebodyparts": [],
            "multianimalbodyparts": list(keypoint_set.names),
            "bodyparts": "MULTI!",
            "default_track_method": "ellipse",
        }
    video_path = project_path / "videos" / f"{VIDEO_STEM}.mp4"
    return {
        "Task": "pettrack",
        "scorer": SCORER,
        "date": datetime.date.today().strftime("%b%d"),
        "multianimalproject": bool(individuals),
        "identity": False,
        "project_path": str(project_path),
        "engine": "pytorch",
        "video_sets": {str(video_path): {"crop": f"0, {width}, 0, {height}"}},
        **body_parts,
        "skeleton": [
            [keypoint_set.names[start], keypoint_set.names[end]]
            for start, end in keypoint_set.edges
        ],
        "skeleton_color": "black",
        "start": 0,
        "stop": 1,
        "numframes2pick": 20,
        "pcutoff": 0.6,
        "dotsize": 4,
        "alphavalue": 0.7,
        "colormap": "rainbow",
        "TrainingFraction": [0.95],
        "iteration": 0,
        "default_net_type": "resnet_50",
        "default_augmenter": "albumentations",
        "snapshotindex": -1,
        "detector_snapshotindex": -1,
        "batch_size": 8,
        "detector_batch_size": 1,
        "cropping": False,
        "x1": 0,
        "x2": width,
        "y1": 0,
        "y2": height,
        "corner2move2": [50, 50],
        "move2corner": True,
    }
