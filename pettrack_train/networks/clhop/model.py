"""A CLHOP network with its body model: saving, loading and sliding-window inference."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from pettrack_train.core.spectrogram import extract_patches
from pettrack_train.errors import PetTrackError
from pettrack_train.io.atomic import write_atomically, write_json
from pettrack_train.io.migrations.horse_models import needs_packaged_encoder, upgrade_weight_names
from pettrack_train.models.clhop_settings import WINDOW_FRAMES, HorsePreset
from pettrack_train.models.horse_description import (
    BODY_FILENAME,
    CLHOP_FORMAT,
    DESCRIPTION_FILENAME,
    PACKAGED_HORSE_MODEL,
    read_horse_description,
)
from pettrack_train.models.packaged import DEFAULT_VIDEO_MODEL, WEIGHTS_DIRECTORY, copy_model
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.clhop.network import ClhopNetwork
from pettrack_train.networks.clhop.parameters import BodyParameters

WEIGHTS_FILENAME = "network.safetensors"
_POSE_MODEL_SUBDIRECTORY = "encoder"


def find_pose_model(run_directory: Path) -> Path:
    """Return the run's copy of its pose model, or else the packaged model for video."""
    directory = run_directory / _POSE_MODEL_SUBDIRECTORY
    return (
        directory
        if (directory / "model.json").exists()
        else WEIGHTS_DIRECTORY / DEFAULT_VIDEO_MODEL
    )


@dataclass
class ClhopModel:
    """The content of a CLHOP model directory. ``network`` is initialized randomly.

    Attributes:
        channels: the last dimension of a frame's features.
        projection: the PCA projection of ``encoder=dino``; empty for other encoders.
        pose_model_directory: the pose model whose outputs are the features of ``encoder=pet``.
        backbone_fingerprint: of the DINOv2 weights of ``encoder=dino``.
    """

    preset: HorsePreset
    body: BodyModelLayer
    channels: int
    projection: np.ndarray
    pose_model_directory: Path
    backbone_fingerprint: str | None

    def __post_init__(self) -> None:
        self.network = ClhopNetwork(
            self.preset, self.channels, len(self.body.shape_mean), len(self.body.pose_mean)
        )

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Load the model in ``directory`` onto the CPU."""
        description, path = read_horse_description(directory), directory / WEIGHTS_FILENAME
        if description["format"] != CLHOP_FORMAT:
            raise PetTrackError(f"{directory} holds a sequence model, not a CLHOP model")
        try:
            weights = upgrade_weight_names(load_file(path))
            model = cls(
                HorsePreset(**description["settings"]),
                BodyModelLayer(directory / BODY_FILENAME),
                description["channels"],
                projection=weights.pop("projection").numpy(),
                pose_model_directory=PACKAGED_HORSE_MODEL / _POSE_MODEL_SUBDIRECTORY
                if needs_packaged_encoder(description)
                else find_pose_model(directory),
                backbone_fingerprint=description.get("backbone"),
            )
            model.network.load_state_dict(weights)
        except (OSError, SafetensorError, KeyError, RuntimeError) as error:
            raise PetTrackError(f"{path} is missing, damaged or from another model") from error
        return model

    def save_description(self, directory: Path, **metadata: Any) -> None:
        """Write ``horse.json`` with ``metadata``, the body model, and any pose model."""
        description = {
            "format": CLHOP_FORMAT,
            "settings": self.preset.model_dump(),
            "channels": self.channels,
            "backbone": self.backbone_fingerprint,
        }
        write_json(directory / DESCRIPTION_FILENAME, description | metadata)
        write_atomically(directory / BODY_FILENAME, self.body.path.read_bytes())
        if self.preset.encoder == "pet":
            copy_model(self.pose_model_directory, directory / _POSE_MODEL_SUBDIRECTORY)

    def save_weights(self, directory: Path) -> None:
        """Write the weights, with matrices in float16."""
        weights = {
            name: (value.half() if value.ndim > 1 else value).cpu().contiguous()
            for name, value in self.network.state_dict().items()
        }
        weights["projection"] = torch.tensor(self.projection, dtype=torch.float32).contiguous()
        write_atomically(directory / WEIGHTS_FILENAME, save(weights))

    @torch.no_grad()
    def predict(
        self,
        features: np.ndarray,
        boxes: np.ndarray,
        window_indices: np.ndarray,
        log_mel: np.ndarray,
        patch_starts: np.ndarray,
    ) -> BodyParameters:
        """Return the parameters of the center frame of each of N windows.

        Args:
            features: (T, ...) encoded crops.
            boxes: (T, 3) box vectors.
            window_indices: (N, WINDOW_FRAMES) indices into ``features`` and ``boxes``.
            log_mel: (steps, bands) spectrogram.
            patch_starts: (N,) the first row in ``log_mel`` of each window's patch.
        """
        network, estimates = self.network.eval(), []
        device, batch_size = (
            next(network.parameters()).device,
            4 if self.preset.uses_resnet else 128,
        )
        for start in range(0, len(window_indices), batch_size):
            rows = window_indices[start : start + batch_size]
            patches = extract_patches(log_mel, patch_starts[start : start + batch_size])
            inputs = (features[rows], boxes[rows].astype(np.float32), patches)
            (estimate,) = network(*(torch.from_numpy(array).to(device) for array in inputs))
            estimates.append(estimate[:, WINDOW_FRAMES // 2])
        return BodyParameters.concatenate_frames(estimates)
