"""``model.json``: the architecture of a pose model and the provenance of its training."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.errors import PetTrackError
from pettrack_train.io.atomic import write_json
from pettrack_train.io.migrations.models import ADAPTED_HEAD, migrate_description
from pettrack_train.models.presets import STAGES, Preset, get_preset

FORMAT = "pettrack-pet-1"
DESCRIPTION_FILE = "model.json"


@dataclass(frozen=True)
class ModelDescription:
    """Everything except the weights that is required to rebuild a pose network."""

    preset: Preset
    skeleton: Skeleton
    species: tuple[str, ...]
    mean_pose: np.ndarray
    """(P, 3) mean training pose in the root joint's frame, in withers heights."""
    sources: dict[str, dict[str, Any]]
    """For each started stage: fingerprints of its inputs, its seed and its process count."""
    adaptations: tuple[dict[str, Any], ...] = ()
    """The settings and statistics of each ``pettrack adapt`` run."""
    has_adapted_head: bool = False
    """Whether the model has the second keypoint head of ``io.migrations.models``."""
    backbone: str | None = None
    """The fingerprint of the pretrained backbone weights, if recorded."""

    @classmethod
    def load(cls, directory: StrPath) -> Self:
        """Read ``model.json`` from a model directory."""
        path = Path(directory, DESCRIPTION_FILE)
        if not path.is_file():
            cause = f"it has no {path.name}" if path.parent.is_dir() else "no such directory"
            raise PetTrackError(f"{directory} is not a trained model: {cause}")
        try:
            values = migrate_description(json.loads(path.read_bytes()))
            if values["format"] != FORMAT:
                raise PetTrackError(f"{path} has the format {values['format']}, expected {FORMAT}")
            # A missing setting takes the default of the model's architecture.
            is_paper = values["settings"].get("backbone") == "vgg19"
            return cls(
                preset=get_preset("paper" if is_paper else "default", values["settings"]),
                skeleton=Skeleton.from_dict(values["skeleton"]),
                species=tuple(values["species"]),
                mean_pose=np.array(values["mean_pose"], float),
                sources=dict(values["sources"]),
                adaptations=tuple(values["adaptations"]),
                has_adapted_head=bool(values["has_adapted_head"]),
                backbone=values["backbone"],
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise PetTrackError(f"{path} is corrupt or not a PetTrack model: {error!r}") from error

    def to_dict(self) -> dict[str, Any]:
        """Return the content of ``model.json``."""
        return {
            "format": FORMAT,
            "settings": self.preset.to_dict(),
            "species": self.species,
            "sources": self.sources,
            "adaptations": self.adaptations,
            "has_adapted_head": self.has_adapted_head,
            "backbone": self.backbone,
            "skeleton": self.skeleton.to_dict(),
            "mean_pose": self.mean_pose.astype(float).round(5).tolist(),
        }

    def save(self, directory: Path) -> None:
        """Write ``model.json`` into ``directory``."""
        write_json(directory / DESCRIPTION_FILE, self.to_dict())

    def get_species_name(self, probabilities: np.ndarray) -> str:
        """Return the most probable species, or ``animal`` for the paper's network."""
        return "animal" if self.preset.is_paper else self.species[probabilities.argmax()]

    @property
    def weight_stages(self) -> tuple[str, ...]:
        """The stems of the model's weight files, in loading order."""
        return (*STAGES, ADAPTED_HEAD) if self.has_adapted_head else STAGES
