"""``pettrack export``."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from pettrack_train.core.paths import StrPath
from pettrack_train.core.progress import show_progress
from pettrack_train.data.compositing import Compositor
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.keypoint_map import SET_KEY
from pettrack_train.io.annotations.keypoint_sets import keypoint_set
from pettrack_train.io.output import create_output_directory, require_empty_directory
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.io.video.writer import write_clip
from pettrack_train.pipelines.export.samples import ExportedSample, convert_animals
from pettrack_train.pipelines.export.yolo import write_yolo

FORMATS = ("coco", "yolo", "dlc", "video")
_CAMERA_FIELDS = ("K", "distortion")


def export_dataset(
    path: StrPath,
    out: StrPath,
    format: str,
    *,
    keypoints: StrPath | None = None,
    split: str = "all",
    limit: int | None = None,
    visible_only: bool = False,
    backgrounds: Sequence[StrPath] = (),
    seed: int = 0,
) -> int:
    """Composite a dataset onto backgrounds, and write it in another tool's format.

    Args:
        path: the dataset directory.
        out: a new or empty directory.
        format: ``coco``, ``yolo``, ``dlc``, or ``video`` for one MP4 file per clip.
        keypoints: the name of a keypoint set, or a keypoints file. The default is the file that
            the dataset was generated with, or else ``native``.
        split: ``train``, ``validation`` or ``all``.
        limit: the maximum number of samples.
        visible_only: whether to leave hidden keypoints unlabelled.
        backgrounds: directories of images, which replace the built-in backgrounds and floors.
        seed: determines the backgrounds.

    Returns:
        The number of images written.
    """
    if format not in FORMATS:
        raise PetTrackError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    if limit is not None and limit < 1:
        raise PetTrackError(f"--limit must be 1 or more, got {limit}")
    out, dataset = Path(out), ShardDataset(path)
    require_empty_directory(out)
    sample_indices = dataset.split(split)[:limit].tolist()
    if not sample_indices:
        raise PetTrackError(f"{dataset.path} has no {split} samples")
    if format == "yolo" and split == "all":
        sample_indices = _include_both_splits(dataset, sample_indices)
    if format == "video" and not dataset.clip_frames:
        raise PetTrackError(f"{dataset.path} has no clips; generate them with --clip-frames")
    dataset.verify()
    compositor = Compositor(dataset, backgrounds, seed, draws_floor=format != "video")
    if format == "video":
        clip_indices = sorted({index // dataset.clip_frames for index in sample_indices})
        _export_videos(dataset, clip_indices, compositor, out)
        return len(clip_indices) * dataset.clip_frames
    if keypoints is None:
        targets = dataset.user_keypoints
        keypoints = json.dumps(targets | {SET_KEY: "native"}) if targets else "native"
    output_set = keypoint_set(keypoints, dataset.skeleton)
    species = sorted(set(dataset.read_columns(["animals/species"])["animals/species"]))
    validation_indices = set(dataset.split("validation").tolist())

    def iterate_samples() -> Iterator[ExportedSample]:
        for index in show_progress(sample_indices, "Exporting"):
            sample = dataset.read(index)
            animals = convert_animals(sample, output_set, visible_only)
            camera = {name: sample.arrays[name] for name in _CAMERA_FIELDS if name in sample.arrays}
            yield ExportedSample(
                index, index in validation_indices, compositor(sample), animals, camera
            )

    # The COCO and DeepLabCut writers are imported lazily because they need optional libraries.
    with create_output_directory(out) as directory:
        if format == "coco":
            from pettrack_train.pipelines.export.coco import write_coco

            write_coco(iterate_samples(), output_set, species, directory)
        elif format == "yolo":
            write_yolo(iterate_samples(), output_set, species, directory, out.resolve())
        else:
            from pettrack_train.pipelines.export.dlc import write_dlc

            write_dlc(iterate_samples(), output_set, directory, out.resolve())
    return len(sample_indices)


def _include_both_splits(dataset: ShardDataset, sample_indices: list[int]) -> list[int]:
    """Return as many samples as ``sample_indices``, with both splits, as YOLO training needs."""
    training, validation = (dataset.split(name).tolist() for name in ("train", "validation"))
    count = len(sample_indices)
    if not (training and validation):
        raise PetTrackError(
            f"--format yolo needs training and validation samples, and {dataset.path} has "
            f"{len(training)} and {len(validation)}; generate more scenes"
        )
    if count < 2:
        raise PetTrackError("--format yolo needs a --limit of 2 or more, for its two splits")
    validation_count = max(1, round(count * len(validation) / len(dataset)), count - len(training))
    validation_count = min(validation_count, count - 1)
    return sorted(validation[:validation_count] + training[: count - validation_count])


def _export_videos(
    dataset: ShardDataset, clip_indices: Sequence[int], compositor: Compositor, out: Path
) -> None:
    """Write each clip, with its audio, to ``clip-INDEX.mp4``."""
    with create_output_directory(out) as directory:
        for clip_index in show_progress(clip_indices, "Exporting"):
            clip, start = dataset.read_clip(clip_index), clip_index * dataset.clip_frames
            write_clip(
                directory / f"clip-{clip_index:06d}.mp4",
                (
                    compositor(dataset.read(index, ["image"]))
                    for index in range(start, start + dataset.clip_frames)
                ),
                float(clip["frame_rate"]),
                clip["sound"],
                int(clip["sound_rate"]),
            )
