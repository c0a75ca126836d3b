"""Read the user's images or video frames, with any annotated boxes and keypoints."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pettrack_train.core.messages import describe_error, format_list
from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.coco import CocoFile
from pettrack_train.io.annotations.coco_records import CocoAnnotation
from pettrack_train.io.annotations.dlc import TABLE_SUFFIXES, DlcLabels
from pettrack_train.io.annotations.keypoint_map import KeypointMap
from pettrack_train.io.annotations.keypoint_matching import match_keypoint_set
from pettrack_train.io.annotations.keypoint_sets import KeypointSet
from pettrack_train.io.image_inputs import (
    ImageInput,
    is_video_file,
    list_annotated_inputs,
    list_unannotated_inputs,
)
from pettrack_train.io.images.directory import walk_files
from pettrack_train.io.images.reader import has_image_suffix
from pettrack_train.io.video.reader import sample_frames, select_even_indices

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AnimalLabel:
    """The annotation of one animal: ``bbox`` (left, top, width, height), keypoints, or both."""

    bbox: np.ndarray | None = None
    points: np.ndarray | None = None
    """(S, 2) pixels in the order of ``keypoints``, NaN where not labelled."""
    keypoints: KeypointSet | None = None


@dataclass(frozen=True)
class AdaptationImage:
    """An (H, W, 3) uint8 RGB image. Without ``labels``, the teacher detects its animals."""

    image: np.ndarray
    labels: tuple[AnimalLabel, ...] = ()
    path: Path | None = None


type _LabelledInput = tuple[ImageInput, tuple[AnimalLabel, ...]]


def read_adaptation_images(
    source: StrPath,
    labels: StrPath | None,
    skeleton: Skeleton,
    max_unlabelled: int,
    *,
    keypoint_map: StrPath | None = None,
) -> Iterator[AdaptationImage]:
    """Yield the labelled images, then up to ``max_unlabelled`` evenly sampled others.

    Skipped keypoint names, labels and images are logged as warnings.

    Args:
        source: An image, a video, or a directory with any number of both.
        labels: A COCO file or a DeepLabCut CSV file.
        skeleton: The model's skeleton.
        max_unlabelled: The maximum number of images or frames without labels.
        keypoint_map: A YAML file that maps the keypoint names in ``labels`` to the skeleton's.
    """
    source, labels_path = Path(source), None if labels is None else Path(labels)
    if not source.exists():
        raise PetTrackError(f"no such file or directory: {source}")
    if keypoint_map is not None and labels is None:
        raise PetTrackError("--keypoint-map requires --labels")
    labelled = []
    if labels_path is not None:
        labelled = _read_labels(source, labels_path, skeleton, KeypointMap.load(keypoint_map))
        yield from _read_images(labelled)
    videos = find_videos(source)
    if not videos:
        inputs = list_unannotated_inputs(source, labels_path)
    else:
        paths = _list_files(source)
        inputs = [ImageInput(path, path.name, 0) for path in paths if has_image_suffix(path)]
        used_paths = {*videos, *(item.path for item in inputs), labels_path}
        if unused_names := [path.name for path in paths if path not in used_paths]:
            logger.warning(
                "Skipped files that are no image or video: %s", format_list(unused_names)
            )
    labelled_paths = {item.path.resolve() for item, _ in labelled if not item.path_error}
    inputs = [item for item in inputs if item.path.resolve() not in labelled_paths]
    # All images together count as one video, and leave what they do not use to the videos.
    image_count = min(len(inputs), max_unlabelled // (len(videos) + 1))
    sampled = [(inputs[index], ()) for index in select_even_indices(len(inputs), image_count)]
    yield from _read_images(sampled, allow_empty=bool(labelled or videos))
    frame_owners = np.linspace(0, len(videos), max_unlabelled - image_count, endpoint=False)
    for index, video in enumerate(videos):
        if frame_count := np.count_nonzero(frame_owners.astype(int) == index):
            yield from map(AdaptationImage, sample_frames(video, int(frame_count)))


def find_videos(source: Path) -> list[Path]:
    """Return ``source`` if it is a video, or the videos under the directory ``source``."""
    if source.is_file():
        return [source] if is_video_file(source) else []
    paths = _list_files(source)
    return [path for path in paths if not has_image_suffix(path) and is_video_file(path)]


def _list_files(source: Path) -> list[Path]:
    return sorted(walk_files(source)) if source.is_dir() else []


def read_coco_images(inputs: Sequence[ImageInput], skeleton: Skeleton) -> Iterator[AdaptationImage]:
    """Yield the images of ``inputs`` that have COCO annotations."""
    return _read_images(_convert_coco_labels(inputs, skeleton, None))


def _read_images(
    inputs: Sequence[_LabelledInput], allow_empty: bool = False
) -> Iterator[AdaptationImage]:
    """Skip unreadable images. If all are unreadable, raise unless ``allow_empty`` is set."""
    skipped_count = 0
    for item, labels in inputs:
        try:
            pixels = item.read().pixels
        except PetTrackError as error:
            skipped_count += 1
            if skipped_count == len(inputs) and not allow_empty:
                raise
            logger.warning("Skipped: %s", describe_error(error))
        else:
            yield AdaptationImage(pixels, labels, item.path)


def _read_labels(
    source: Path, path: Path, skeleton: Skeleton, keypoint_map: KeypointMap
) -> list[_LabelledInput]:
    if path.suffix.lower() == ".h5":
        raise PetTrackError(f"{path}: pass the .csv file that DeepLabCut writes beside it")
    file = DlcLabels.load(path) if path.suffix.lower() in TABLE_SUFFIXES else CocoFile.load(path)
    for note in file.notes:
        logger.warning(note)
    if isinstance(file, DlcLabels):
        labelled = _convert_dlc_labels(file, skeleton, keypoint_map)
    else:
        inputs = list_annotated_inputs(source if source.is_dir() else path.parent, file)
        labelled = _convert_coco_labels(inputs, skeleton, keypoint_map)
    if not labelled:
        raise PetTrackError(f"{path} has no labelled keypoints")
    return labelled


def _convert_coco_labels(
    inputs: Sequence[ImageInput], skeleton: Skeleton, keypoint_map: KeypointMap | None
) -> list[_LabelledInput]:
    """Pair each input with its labels. An annotation without usable keypoints gives only a box."""
    matches: dict[tuple[str, ...], tuple[list[int], KeypointSet]] = {}

    def convert_annotation(annotation: CocoAnnotation) -> AnimalLabel:
        if not len(annotation.points):
            return AnimalLabel(annotation.bbox)
        if (names := annotation.category.keypoints) not in matches:
            matches[names] = _match_columns(names, skeleton, keypoint_map)
        columns, keypoint_set = matches[names]
        is_labelled = annotation.keypoints[columns, 2:] > 0
        if not is_labelled.any():
            return AnimalLabel(annotation.bbox)
        points = np.where(is_labelled, annotation.keypoints[columns, :2], np.nan)
        return AnimalLabel(annotation.bbox, points, keypoint_set)

    return [
        (item, tuple(map(convert_annotation, animals)))
        for item in inputs
        if (animals := [animal for animal in item.annotations or () if not animal.iscrowd])
    ]


def _convert_dlc_labels(
    table: DlcLabels, skeleton: Skeleton, keypoint_map: KeypointMap
) -> list[_LabelledInput]:
    columns, keypoint_set = _match_columns(table.names, skeleton, keypoint_map)
    resolved = table.resolve_image_paths()
    labelled = []
    for index, (name, animals) in enumerate(table.keypoints_by_image.items()):
        labels = tuple(
            AnimalLabel(None, points, keypoint_set)
            for points in animals[:, columns]
            if np.isfinite(points).any()
        )
        if labels:
            path = resolved.paths.get(name, Path(name))
            item = ImageInput(path, name, index, path_error=resolved.errors.get(name))
            labelled.append((item, labels))
    return labelled


def _match_columns(
    names: Sequence[str], skeleton: Skeleton, keypoint_map: KeypointMap | None
) -> tuple[list[int], KeypointSet]:
    """Return the indices of the recognized ``names``, and the keypoint set of only those."""
    keypoint_set = match_keypoint_set(names, skeleton, keypoint_map)
    columns, valid_names = keypoint_set.filter_columns(names)
    return columns, keypoint_set.select_keypoints(valid_names)
