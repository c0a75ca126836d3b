"""Read and validate a COCO file of boxes and keypoints."""

import json
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from pettrack_train.core.paths import StrPath
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.coco_records import (
    MAX_COORDINATE_PIXELS,
    CocoAnnotation,
    CocoCategory,
    CocoImage,
    Id,
)
from pettrack_train.io.annotations.coco_repairs import find_canonical_images, repair_annotations
from pettrack_train.io.text import read_text

MAX_JSON_BYTES = 512 * 2**20
MAX_KEYPOINTS = 2_000


@dataclass(frozen=True)
class CocoFile:
    """A COCO file whose references all resolve, with one record per image and per animal.

    Attributes:
        notes: Descriptions of the records that were merged, changed or dropped.
        repeated_images: The image for each id, as a string, under which it is listed again.
        unused_ids: The ids, as strings, of the file's annotations that are not in ``annotations``.
    """

    path: Path
    images: tuple[CocoImage, ...]
    annotations: tuple[CocoAnnotation, ...]
    notes: tuple[str, ...] = ()
    repeated_images: Mapping[str, CocoImage] = field(default_factory=dict)
    unused_ids: frozenset[str] = frozenset()

    @classmethod
    def load(cls, path: StrPath, confidences: bool = False) -> Self:
        """Read a COCO file.

        Args:
            path: The JSON file.
            confidences: Whether a keypoint's third number may be a score instead of 0, 1 or 2.

        Raises:
            PetTrackError: If the file is invalid. The message names the record.
        """
        content = read_json(path)
        try:
            if not isinstance(content, dict):
                raise ValueError("it must be an object with images, annotations and categories")
            images = _parse_records(content, "images", _parse_image)
            categories = _parse_records(content, "categories", _parse_category)
            annotations = _parse_records(
                content,
                "annotations",
                lambda record: _parse_annotation(record, images, categories, confidences),
            )
        except ValueError as error:
            raise PetTrackError(f"{path} is not a valid COCO file: {error}") from error
        canonical = find_canonical_images(images.values())
        repaired, notes = repair_annotations(annotations.values(), canonical)
        return cls(
            path=Path(path),
            images=tuple(dict.fromkeys(canonical.values())),
            annotations=repaired,
            notes=notes,
            repeated_images={
                str(record.id): image for record, image in canonical.items() if record is not image
            },
            unused_ids=frozenset(annotations) - {str(annotation.id) for annotation in repaired},
        )

    @property
    def categories(self) -> list[CocoCategory]:
        """The categories that have annotations."""
        return list(dict.fromkeys(annotation.category for annotation in self.annotations))

    def group_by_image(self) -> dict[CocoImage, list[CocoAnnotation]]:
        """Return the annotations of every image, including images that have none."""
        groups: dict[CocoImage, list[CocoAnnotation]] = {image: [] for image in self.images}
        for annotation in self.annotations:
            groups[annotation.image].append(annotation)
        return groups


def read_json(path: StrPath) -> Any:
    """Read a JSON file of at most :data:`MAX_JSON_BYTES`."""
    try:
        return json.loads(read_text(Path(path), MAX_JSON_BYTES))
    except json.JSONDecodeError as error:
        remainder = error.doc[error.pos : error.pos + 20]
        location = f"at {remainder!r}" if remainder else "at the end of the file"
        raise PetTrackError(f"{path} is not JSON: {error}, {location}") from error
    except (ValueError, RecursionError) as error:
        raise PetTrackError(f"{path} is not JSON: {error}") from error


def parse_numbers(value: Any, count: int, field_name: str) -> np.ndarray:
    """Convert a JSON list to ``count`` floats, with NaN for null, or raise ``ValueError``."""
    try:
        array = np.array(value, dtype=float).ravel()
    except ValueError, TypeError, OverflowError:
        raise ValueError(f"{field_name} must be {count} numbers, got {value!r:.40}") from None
    if array.size != count:
        raise ValueError(f"{field_name} must be {count} numbers, got {array.size}")
    return array


def parse_id(value: Any) -> Id:
    """Convert a JSON value to an integer or string id, or raise ``ValueError``."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, bool) or not isinstance(value, int | str):
        raise ValueError(f"an id must be an integer or a string, got {value!r:.40}")
    return value


def _parse_records[Record](
    content: Mapping[str, Any], key: str, parse: Callable[[dict[str, Any]], Record]
) -> dict[str, Record]:
    """Parse the list ``content[key]`` into a mapping by id. Identical duplicates are allowed."""
    if not isinstance(content.get(key), list):
        raise ValueError(f"it has no list of {key}")
    parsed = {}
    first_records: dict[str, Any] = {}
    for index, record in enumerate(content[key]):
        try:
            if not isinstance(record, dict):
                raise ValueError("it must be an object")
            record_id = str(parse_id(record["id"]))
            if first_records.setdefault(record_id, record) != record:
                raise ValueError(f"the id {record_id} is used twice")
            parsed[record_id] = parse(record)
        except KeyError as error:
            raise ValueError(f"{key}[{index}] has no {error}") from error
        except ValueError as error:
            raise ValueError(f"{key}[{index}]: {error}") from error
    return parsed


def _parse_string(value: Any, field_name: str) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError(f"{field_name} must be a non-empty string, got {value!r:.40}")
    return value


def _parse_name(value: Any, field_name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", _parse_string(value, field_name)).split())


def _parse_image(record: dict[str, Any]) -> CocoImage:
    width, height = parse_numbers(
        [record.get("width"), record.get("height")], 2, "width and height"
    )
    return CocoImage(
        id=parse_id(record["id"]),
        file_name=_parse_string(record["file_name"], "file_name").strip(),
        size=(width, height) if width > 0 and height > 0 else None,
        mask_file=_parse_string(record["mask_file"], "mask_file")
        if record.get("mask_file")
        else None,
        clip=None if record.get("clip") is None else str(record["clip"]),
    )


def _parse_category(record: dict[str, Any]) -> CocoCategory:
    names = record.get("keypoints") or []
    if not isinstance(names, list) or len(names) > MAX_KEYPOINTS:
        raise ValueError(f"keypoints must be a list of at most {MAX_KEYPOINTS:,} names")
    return CocoCategory(
        id=parse_id(record["id"]),
        name=_parse_name(record["name"], "name"),
        keypoints=tuple(_parse_name(name, "a keypoint name") for name in names),
    )


def _parse_annotation(
    record: dict[str, Any],
    images: Mapping[str, CocoImage],
    categories: Mapping[str, CocoCategory],
    confidences: bool,
) -> CocoAnnotation:
    image = _resolve_reference(record, "image_id", images)
    category = _resolve_reference(record, "category_id", categories)
    bbox = parse_numbers(record.get("bbox") or [0] * 4, 4, "bbox")
    if not (np.abs(bbox) <= MAX_COORDINATE_PIXELS).all() or (bbox[2:] < 0).any():
        raise ValueError(f"bbox must be x, y and a width and height above 0, got {bbox.tolist()}")
    keypoints = np.zeros((len(category.keypoints), 3))
    if record.get("keypoints") and category.keypoints:
        keypoints = parse_numbers(record["keypoints"], keypoints.size, "keypoints").reshape(-1, 3)
        visibility = keypoints[:, 2]
        if not (visibility >= 0 if confidences else np.isin(visibility, (0, 1, 2))).all():
            raise ValueError("every third number of keypoints must be 0, 1 or 2")
        keypoints[visibility == 0] = 0
        if not (np.abs(keypoints) <= MAX_COORDINATE_PIXELS).all():
            raise ValueError("an annotated keypoint must have x and y in pixels")
    (area,) = parse_numbers([record.get("area")], 1, "area")
    return CocoAnnotation(
        id=parse_id(record["id"]),
        image=image,
        category=category,
        bbox=bbox,
        area=float(area if 0 < area < np.inf else bbox[2] * bbox[3]),
        keypoints=keypoints,
        segmentation=record.get("segmentation"),
        iscrowd=record.get("iscrowd") in (1, "1"),
        image_id=image.id,
    )


def _resolve_reference[Record](
    record: dict[str, Any], key: str, targets: Mapping[str, Record]
) -> Record:
    target_id = str(parse_id(record[key]))
    if target_id not in targets:
        raise ValueError(f"its {key} {target_id} is not in the file")
    return targets[target_id]
