"""Resolve the starting model and the settings of ``train pet`` for a device."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from pettrack_train.errors import PetTrackError
from pettrack_train.models.description import DESCRIPTION_FILE, ModelDescription
from pettrack_train.models.packaged import DEFAULT_VIDEO_MODEL, find_model
from pettrack_train.models.presets import NETWORK_SETTINGS, PATCH_SIZE, Preset, get_preset

_FINE_TUNING = {
    **{"rate_2d": 3e-4, "rate_3d": 4e-4, "lora_rate": 1e-4},
    **{"rounds": 5, "compile": False, "parent_weight": 0.5},
}
_CPU_SCHEDULE = {
    **{"batch": 8, "steps_2d": 225, "steps_3d": 225, "ema": 0.95},
    **{"validation_views": 64, "background_bank": 128},
}
_GPU_SCHEDULE = {
    **{"batch": 32, "steps_2d": 750, "steps_3d": 750, "ema": 0.99},
    **{"validation_views": 256, "background_bank": 512},
}
# New keypoints must move away from their initial weights, which averaging would partly undo.
_NEW_KEYPOINTS = {"rate_2d": 1e-3, "parent_weight": 0.0}

_MAX_CPU_BATCH_SIZE = 16
_GPU_MEMORY_FRACTION = 0.7  # of the total, for activations
# Training memory per token, channel and LoRA block: ``fast`` takes 85 MB per view in float32.
_BYTES_PER_ACTIVATION = 123
_BACKBONE_CHANNELS = {"small": 384, "base": 768}


def select_default_parent(
    run_directory: Path | None, overrides: Mapping[str, Any], stage: str
) -> Path | None:
    """Return the model to fine-tune if neither a preset nor a starting model is given.

    The result is None, for training from the bare backbone, if ``overrides`` or ``stage`` describe
    another design than the packaged one, or if the run was started from the bare backbone.
    """
    if run_directory and (run_directory / DESCRIPTION_FILE).exists():
        sources = ModelDescription.load(run_directory).sources
        if not sources.get("2d", {}).get("from"):
            return None
    if stage != "both" or overrides.keys() & {*NETWORK_SETTINGS, "pretrained"}:
        return None
    return find_model(None, DEFAULT_VIDEO_MODEL)


def resolve_settings(
    preset: str | None,
    overrides: Mapping[str, Any],
    parent: Preset | None,
    device: torch.device,
    has_new_keypoints: bool = False,
) -> Preset:
    """Combine the settings in order of precedence: ``overrides``, the device's limits, ``preset``.

    A ``parent`` model fixes the architecture. Without ``preset``, a parent of the packaged design
    gets the fine-tuning schedule for ``device``, and any other parent keeps its own settings.
    """
    if parent is None:
        settings = get_preset(preset or "default")
    elif preset:
        settings = get_preset(preset, {name: getattr(parent, name) for name in NETWORK_SETTINGS})
    elif parent.joint and parent.lora_rank:
        schedule = _GPU_SCHEDULE if device.type == "cuda" else _CPU_SCHEDULE
        new_keypoints = _NEW_KEYPOINTS if has_new_keypoints else {}
        settings = parent.apply_overrides(_FINE_TUNING | schedule | new_keypoints)
    else:
        settings = parent
    if "batch" not in overrides:
        max_batch_size = _compute_max_batch_size(settings.apply_overrides(overrides), device)
        settings = _limit_batch_size(settings, max_batch_size)
    settings = settings.apply_overrides(overrides)
    for name in NETWORK_SETTINGS if parent else ():
        if getattr(settings, name) != (value := getattr(parent, name)):
            raise PetTrackError(f"{name} cannot be set with --from, whose model has {name}={value}")
    if settings.parent_weight and parent is None:
        raise PetTrackError(f"parent_weight={settings.parent_weight} requires --from")
    return settings


def _compute_max_batch_size(settings: Preset, device: torch.device) -> int:
    if device.type != "cuda":
        return _MAX_CPU_BATCH_SIZE
    if not settings.lora_rank:  # A frozen backbone stores no activations, and VGG's batch is small.
        return settings.batch
    block_count = max(settings.feature_blocks) + 1 - settings.lora_from
    token_count = (settings.size // PATCH_SIZE) ** 2
    activation_count = block_count * token_count * _BACKBONE_CHANNELS[settings.backbone]
    memory = _GPU_MEMORY_FRACTION * torch.cuda.get_device_properties(device).total_memory
    return max(2, int(memory / (_BYTES_PER_ACTIVATION * activation_count)))


def _limit_batch_size(settings: Preset, max_batch_size: int) -> Preset:
    """Reduce a larger batch, and scale Adam's learning rates by the square root of the ratio."""
    if settings.batch <= max_batch_size:
        return settings
    scale = math.sqrt(max_batch_size / settings.batch)
    return settings.replace(
        batch=max_batch_size,
        rate_2d=scale * settings.rate_2d,
        rate_3d=scale * settings.rate_3d,
        lora_rate=scale * settings.lora_rate,
    )
