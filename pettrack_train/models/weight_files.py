"""The weight files of a pose model, as NumPy arrays."""

from pathlib import Path

import numpy as np
from PIL import Image
from safetensors import SafetensorError
from safetensors.numpy import load_file

from pettrack_train.core.paths import StrPath
from pettrack_train.errors import PetTrackError
from pettrack_train.io.migrations.models import ADAPTED_HEAD
from pettrack_train.models import hub
from pettrack_train.models.description import DESCRIPTION_FILE, ModelDescription
from pettrack_train.models.graph_template import GraphTemplate
from pettrack_train.models.presets import PATCH_SIZE

# Key prefixes in the state dict of a ``PoseGraph``.
_NETWORK_PREFIX = "network."
_BACKBONE_PREFIX = "network.backbone.vit."


def get_weight_stage(name: str) -> str | None:
    """Return the stage that trains the state dict key ``name``; None for the frozen backbone."""
    if name.startswith("backbone.") and ".lora_" not in name:
        return None
    return {"lifter": "3d", ADAPTED_HEAD: ADAPTED_HEAD}.get(name.partition(".")[0], "2d")


def find_weight_file(directory: Path, stage: str) -> Path:
    """Return the path of a stage's weights, or raise if the file does not exist."""
    path = directory / f"{stage}.safetensors"
    if not path.is_file():
        raise PetTrackError(f"{directory} has no {path.name}: its training is incomplete")
    return path


def read_stage_weights(directory: Path, stage: str) -> dict[str, np.ndarray]:
    """Read the weights that ``stage`` trained."""
    path = find_weight_file(directory, stage)
    try:
        return load_file(path)
    except (OSError, TypeError, SafetensorError) as error:
        raise PetTrackError(f"{path} is corrupt: {error}") from error


def create_stage_mismatch_error(directory: Path, stage: str) -> PetTrackError:
    """Return the error for a stage's weight file with unexpected keys or shapes."""
    path = find_weight_file(directory, stage)
    return PetTrackError(f"{path} does not match the network that {DESCRIPTION_FILE} describes")


def load_graph_weights(
    template: GraphTemplate, model: ModelDescription, directory: Path, backbone: StrPath | None
) -> dict[str, np.ndarray]:
    """Return the backbone's and the trained weights, validated against ``template``."""
    weights = {} if model.preset.is_paper else _load_backbone_weights(model, backbone)
    for stage in model.weight_stages:
        for name, array in read_stage_weights(directory, stage).items():
            weights[_NETWORK_PREFIX + name] = array
    if mismatch := template.find_mismatched_weight(weights):
        if mismatched_stage := get_weight_stage(mismatch.removeprefix(_NETWORK_PREFIX)):
            raise create_stage_mismatch_error(directory, mismatched_stage)
        raise hub.create_mismatch_error(hub.DINOV2[model.preset.backbone], backbone)
    return weights


def _load_backbone_weights(
    model: ModelDescription, source: StrPath | None
) -> dict[str, np.ndarray]:
    pretrained = hub.load_pretrained_weights(hub.DINOV2[model.preset.backbone], source, "np")
    hub.validate_backbone(hub.compute_weights_fingerprint(pretrained), model.backbone, source)
    if "pos_embed" in pretrained:
        grid_size = model.preset.size // PATCH_SIZE
        pretrained["pos_embed"] = _resize_position_embedding(pretrained["pos_embed"], grid_size)
    weights = {}
    for name, array in pretrained.items():
        layer, _, parameter = name.rpartition(".")
        # A layer with a LoRA adapter stores its frozen weights under the second key.
        weights[_BACKBONE_PREFIX + name] = array
        weights[f"{_BACKBONE_PREFIX}{layer}.base.{parameter}"] = array
    return weights


def _resize_position_embedding(embedding: np.ndarray, grid_size: int) -> np.ndarray:
    """Resample a (1, 1 + N, C) embedding bicubically to ``grid_size`` squared patches, as timm."""
    class_token, patches = embedding[0, :1], embedding[0, 1:].astype(np.float32)
    channels = patches.T.reshape(patches.shape[1], round(len(patches) ** 0.5), -1)
    resized = [
        Image.fromarray(channel).resize((grid_size, grid_size), Image.Resampling.BICUBIC)
        for channel in channels
    ]
    return np.vstack([class_token, np.array(resized).reshape(len(channels), -1).T])[None]
