"""The files of a horse model directory, and its ``horse.json``."""

import json
from pathlib import Path
from typing import Any

from pettrack_train.errors import PetTrackError
from pettrack_train.models.packaged import WEIGHTS_DIRECTORY

CLHOP_FORMAT = "pettrack-horse-1"  # a regressor on image crops
SEQUENCE_FORMAT = "pettrack-horse-sequence-1"  # a motion network on 2D keypoints
DESCRIPTION_FILENAME = "horse.json"
BODY_FILENAME = "body.npz"
PACKAGED_HORSE_MODEL = WEIGHTS_DIRECTORY / "horse"


def read_horse_description(model_directory: Path) -> dict[str, Any]:
    """Return the content of ``horse.json``, with ``format`` and ``settings`` validated."""
    path = model_directory / DESCRIPTION_FILENAME
    if not path.is_file():
        cause = f"it has no {path.name}" if model_directory.is_dir() else "no such directory"
        raise PetTrackError(f"{model_directory} is not a horse model: {cause}")
    try:
        description = dict(json.loads(path.read_bytes()))
        if description["format"] not in (CLHOP_FORMAT, SEQUENCE_FORMAT):
            raise PetTrackError(f"{path} has the unknown format {description['format']}")
        if description["format"] == CLHOP_FORMAT:
            description["channels"] = int(description["channels"])
        return description | {"settings": dict(description["settings"])}
    except (ValueError, KeyError, TypeError) as error:
        raise PetTrackError(f"{path} is damaged: {error!r}") from error
