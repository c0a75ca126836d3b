"""``pettrack inspect``: verify a dataset, compute its statistics and draw a contact sheet."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.visibility import VISIBLE
from pettrack_train.errors import PetTrackError
from pettrack_train.io.output import create_output_file
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.io.shards.sample import ShardSample
from pettrack_train.visualization.skeletons import draw_skeleton, make_contact_sheet

MAX_SHEET_SAMPLES = 400
_CELL_SIZE = 320  # pixels
_BACKGROUND_COLOR = (150, 155, 160)
_SHEET_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


class DamagedDatasetError(PetTrackError):
    """Some files are not intact. ``statistics`` describes the intact shards, if there are any."""

    statistics: dict[str, Any] | None = None


def inspect_dataset(
    path: StrPath, *, sheet: StrPath | None = None, sheet_samples: int = 24, labels: bool = True
) -> dict[str, Any]:
    """Verify the checksums of a dataset, and return its statistics.

    Args:
        path: the dataset directory.
        sheet: a new PNG or JPEG file for a contact sheet of samples.
        sheet_samples: the number of samples on the sheet.
        labels: whether the sheet shows skeletons.

    Raises:
        PetTrackError: if a file is unfinished or damaged. The sheet of the intact shards is still
            written, and the error has their ``statistics``.
    """
    if sheet is not None:
        _validate_sheet_options(Path(sheet), sheet_samples)
    dataset = ShardDataset(path)
    errors = dataset.index.find_integrity_errors()
    error = DamagedDatasetError(dataset.index.format_integrity_errors(errors))
    dataset.index.exclude_shards(errors)
    if not len(dataset):
        raise error
    if sheet is not None:
        image = Image.fromarray(draw_sample_sheet(dataset, sheet_samples, labels=labels))
        with create_output_file(Path(sheet)) as temp_path:
            image.save(temp_path, _SHEET_FORMATS[Path(sheet).suffix.lower()], quality=90)
    statistics = error.statistics = _compute_statistics(dataset)
    if errors:
        raise error
    return statistics


def draw_sample_sheet(
    dataset: ShardDataset, sample_count: int, *, labels: bool = True
) -> np.ndarray:
    """Return an RGB grid of evenly spaced samples. Hidden keypoints are drawn hollow."""
    indices = np.linspace(0, len(dataset) - 1, min(sample_count, len(dataset))).round().astype(int)
    cells = [
        _draw_cell(dataset.read(index), dataset.skeleton if labels else None) for index in indices
    ]
    # Of three near-square layouts, take the one with the fewest empty cells.
    min_columns = int(np.ceil(np.sqrt(len(cells))))
    column_count = min(range(min_columns, min_columns + 3), key=lambda count: -len(cells) % count)
    return make_contact_sheet(cells, column_count, _CELL_SIZE)


def _validate_sheet_options(path: Path, sample_count: int) -> None:
    if path.suffix.lower() not in _SHEET_FORMATS:
        raise PetTrackError(f"--sheet must be a .png or .jpg file, got {path}")
    if path.exists():
        raise PetTrackError(f"{path} exists; --sheet must be a new file")
    if not 1 <= sample_count <= MAX_SHEET_SAMPLES:
        raise PetTrackError(f"--sheet-samples must be 1 to {MAX_SHEET_SAMPLES}, got {sample_count}")


def _draw_cell(sample: ShardSample, skeleton: Skeleton | None) -> np.ndarray:
    """Draw one sample on a gray background, with its keypoints if ``skeleton`` is given."""
    render = Image.fromarray(sample.image)
    composite = Image.new("RGB", render.size, _BACKGROUND_COLOR)
    composite.paste(render, mask=render)
    ratio = _CELL_SIZE / max(render.size)
    size = (max(1, round(render.width * ratio)), max(1, round(render.height * ratio)))
    cell = np.array(composite.resize(size, Image.Resampling.LANCZOS))
    if skeleton is None:
        return cell
    descriptions = ", ".join(map("{} {}".format, sample.name, sample.pose_kind, strict=True))
    keypoints = (sample.keypoints_2d + 0.5) * np.divide(size, render.size) - 0.5
    keypoints[~sample.keypoint_valid.astype(bool)] = np.nan
    for index, points in enumerate(keypoints):
        cell = draw_skeleton(
            cell,
            points,
            skeleton.keypoint_names,
            skeleton.edges,
            sample.visibility[index] == VISIBLE,
            label="" if index else f"{sample.index} {descriptions}",
        )
    return cell


def _compute_statistics(dataset: ShardDataset) -> dict[str, Any]:
    fields = ("name", "species", "pose_kind", "bbox", "visibility")
    columns = dataset.read_columns(f"animals/{field}" for field in fields)
    names, species, pose_kinds, boxes, visibility = columns.values()
    height, width = dataset.read(0, ["mask"]).mask.shape
    longer_sides = boxes[:, 2:].max(axis=1)
    flag_counts = np.array([np.count_nonzero(visibility == flag) for flag in range(3)])
    outside, hidden, visible = (100 * flag_counts / flag_counts.sum()).round(1).tolist()
    return {
        "samples": len(dataset),
        "validation_samples": len(dataset.split("validation")),
        "shards": len(dataset.index.shards),
        "bytes": sum(shard.size or 0 for shard in dataset.index.shards),
        "size": [width, height],
        "seed": dataset.info.get("seed"),
        "joints": len(dataset.skeleton.joint_names),
        "keypoints": len(dataset.skeleton.keypoint_names),
        "animals": dict(Counter(names).most_common()),
        "species": dict(Counter(species).most_common()),
        "pose_kinds": dict(Counter(pose_kinds).most_common()),
        "animals_out_of_sight": int((longer_sides == 0).sum()),
        "box_side_percentiles_5_50_95": np.percentile(longer_sides, (5, 50, 95)).round().tolist(),
        "keypoint_percent": {"visible": visible, "hidden": hidden, "outside": outside},
    }
