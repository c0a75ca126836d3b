"""Find the annotated image that each entry of a COCO results list refers to."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from pettrack_train.io.annotations.coco import CocoFile, parse_id
from pettrack_train.io.annotations.coco_records import CocoImage
from pettrack_train.io.images.path_matching import match_path_suffixes, normalize_path, split_path


class ImageLookup:
    """Matches by ``file_name`` if present, as ``predict`` assigns new ids when it has no boxes."""

    def __init__(self, entries: list[Any], coco: CocoFile) -> None:
        self._by_id = {str(image.id): image for image in coco.images} | dict(coco.repeated_images)
        predicted_files = dict.fromkeys(
            normalize_path(str(entry["file_name"]))
            for entry in entries
            if isinstance(entry, dict) and "file_name" in entry
        )
        names = {image: normalize_path(image.file_name) for image in coco.images}
        exact = {name: name for name in names.values() if name in predicted_files}
        matches = match_path_suffixes(set(names.values()) - set(exact), predicted_files, exact)
        files = exact | matches.files
        self._by_file: dict[str | None, list[CocoImage]] = defaultdict(list)
        for image, name in names.items():
            self._by_file[files.get(name)].append(image)
        self._ambiguities = {
            split_path(name)[-1:]: cause for name, cause in sorted(matches.ambiguities.items())
        }

    def find_image(self, entry: Mapping[str, Any]) -> CocoImage | None:
        """Return the image of ``entry``, or ``None``. Raise ``ValueError`` if it is ambiguous."""
        if "file_name" not in entry:
            return self._by_id.get(str(parse_id(entry["image_id"])))
        file = normalize_path(str(entry["file_name"]))
        candidates = self._by_file.get(file, [])
        if not candidates and (cause := self._ambiguities.get(split_path(file)[-1:])):
            raise ValueError(f"its image is ambiguous: {cause}")
        if len(candidates) <= 1:
            return next(iter(candidates), None)
        image = self._by_id.get(str(parse_id(entry["image_id"])))
        if image not in candidates:
            raise ValueError(f"{entry['file_name']!r} matches several annotated images")
        return image
