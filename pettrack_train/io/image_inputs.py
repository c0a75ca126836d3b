"""List the images to process, from one image, a directory or a COCO file."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pettrack_train.core.messages import format_list, log_note
from pettrack_train.core.paths import StrPath
from pettrack_train.core.source_names import redact_source
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.coco import CocoFile
from pettrack_train.io.annotations.coco_records import CocoAnnotation, CocoImage, Id
from pettrack_train.io.images.directory import ImageDirectory, ResolvedPaths, walk_files
from pettrack_train.io.images.path_matching import split_path
from pettrack_train.io.images.reader import RAW_SUFFIXES, LoadedImage, has_image_suffix, read_image

# An annotation tool may have rounded the image size.
_SIZE_TOLERANCE_PIXELS = 1.5


@dataclass(frozen=True)
class ImageInput:
    """One image to process.

    Attributes:
        annotations: The animals whose boxes are used. With ``None``, the model detects animals.
        annotated_size: The width and height according to the annotation file.
        path_error: Why ``file_name`` could not be resolved, if it could not.
    """

    path: Path
    file_name: str
    image_id: Id
    annotations: Sequence[CocoAnnotation] | None = None
    annotated_size: tuple[float, float] | None = None
    path_error: str | None = None

    def read(self) -> LoadedImage:
        """Read the image. Raise ``PetTrackError`` if it is missing or not of ``annotated_size``."""
        if self.path_error:
            raise PetTrackError(self.path_error)
        image = read_image(self.path)
        height, width = image.pixels.shape[:2]
        size = self.annotated_size
        if size and max(abs(size[0] - width), abs(size[1] - height)) > _SIZE_TOLERANCE_PIXELS:
            raise PetTrackError(
                f"{self.path} is {width}x{height} when upright, but the COCO file says "
                f"{size[0]:g}x{size[1]:g}: its annotations are for another size or rotation"
            )
        return image


def validate_image_source(source: Path) -> None:
    """Raise ``PetTrackError`` if ``source`` does not exist or is a video."""
    if not source.exists():
        raise PetTrackError(f"there is no file or directory {redact_source(source)}")
    if source.is_file() and not has_image_suffix(source) and is_video_file(source):
        raise PetTrackError(f"{source} is a video: use `pettrack track`")


def is_video_file(path: Path) -> bool:
    """Return whether ``path`` decodes as a video. Camera RAW files, which may, are excluded."""
    from pettrack_train.io.video.reader import is_video

    return path.suffix.lower() not in RAW_SUFFIXES and is_video(path)


def list_unannotated_inputs(source: Path, labels: Path | None = None) -> list[ImageInput]:
    """List the image ``source``, or the images under it, with ids from 1 in path order.

    Files that are not images, other than the annotation file ``labels``, are reported as a note.
    """
    if source.is_file():
        return [ImageInput(source, source.name, 1)]
    inputs: list[ImageInput] = []
    skipped_by_suffix = defaultdict(list)
    for path in sorted(walk_files(source)):
        name = path.relative_to(source).as_posix()
        if has_image_suffix(path):
            inputs.append(ImageInput(path, name, len(inputs) + 1))
        elif labels is None or path.resolve() != labels.resolve():
            skipped_by_suffix[path.suffix.lower()].append(name)
    skipped = "; ".join(map(format_list, skipped_by_suffix.values()))
    if RAW_SUFFIXES & set(skipped_by_suffix):
        skipped += " (export RAW files as JPEG or TIFF)"
    if not inputs:
        raise PetTrackError(
            f"there are no images in {source}{f', only {skipped}' if skipped else ''}"
        )
    if skipped:
        log_note(logging.getLogger(__name__), f"Skipped files that are not images: {skipped}.")
    return inputs


def list_annotated_inputs(
    source: StrPath, coco: CocoFile, *, use_boxes: bool = True
) -> list[ImageInput]:
    """List the annotated images of ``coco``. A missing image raises only when it is read.

    Args:
        source: The root directory of the file names, or a single image to select.
        coco: The annotations.
        use_boxes: Whether to attach the annotations, so that their boxes replace detection.
    """
    source = Path(source)
    if not coco.annotations:
        raise PetTrackError(" ".join([f"{coco.path} has no annotations.", *coco.notes]))
    groups = {image: group for image, group in coco.group_by_image().items() if group}
    if source.is_file():
        images = _find_image_records(source, list(groups), coco.path)
        resolved = ResolvedPaths({image.file_name: source for image in images}, {})
    else:
        images = list(groups)
        resolved = ImageDirectory(source).resolve_paths(image.file_name for image in coco.images)
    if not any(image.file_name in resolved.paths for image in images):
        raise PetTrackError(
            f"{resolved.errors[images[0].file_name]}; "
            f"the file_name values of {coco.path} are relative to that directory"
        )
    return [
        ImageInput(
            path=resolved.paths.get(image.file_name, source / image.file_name),
            file_name=image.file_name,
            image_id=image.id,
            annotations=groups[image] if use_boxes else None,
            annotated_size=image.size,
            path_error=resolved.errors.get(image.file_name),
        )
        for image in images
    ]


def _find_image_records(
    path: Path, images: Sequence[CocoImage], coco_path: Path
) -> list[CocoImage]:
    """Return the records among ``images`` that refer to the file ``path``."""
    path_parts = split_path(str(path.absolute()))
    parts_by_image = {image: split_path(image.file_name) for image in images}
    if suffixes := [
        parts for parts in parts_by_image.values() if path_parts[-len(parts) :] == parts
    ]:
        longest_suffix = max(suffixes, key=len)
        return [image for image, parts in parts_by_image.items() if parts == longest_suffix]
    is_under_coco_directory = path.resolve().is_relative_to(coco_path.resolve().parent)
    root = ImageDirectory((coco_path if is_under_coco_directory else path).parent)
    paths = root.resolve_paths(image.file_name for image in images).paths
    names = {name for name, candidate in paths.items() if candidate.samefile(path)}
    if not names:
        raise PetTrackError(f"{coco_path} has no annotation for {path}")
    return [image for image in images if image.file_name in names]
