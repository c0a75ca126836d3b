"""Older stored formats of horse models and of prepared clips."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import numpy as np

from pettrack_train.core.camera import create_intrinsics

# Module attribute names in the weight files of version 0.1.0.
_RENAMED_ATTRIBUTES = {
    "eye": "image_encoder",
    "ear": "audio_encoder",
    "turn": "orientation_head",
    "read": "input_projection",
    "listen": "onset_projection",
    "middle": "hidden_layers",
    "find": "queries",
    "prefer": "position_bias",
    "describe": "value_projection",
}


def upgrade_weight_names[T](weights: Mapping[str, T]) -> dict[str, T]:
    """Rename the keys of a horse network's state dict. Current keys are unchanged."""
    return {
        ".".join(_RENAMED_ATTRIBUTES.get(part, part) for part in name.split(".")): value
        for name, value in weights.items()
    }


def needs_packaged_encoder(description: Mapping[str, Any]) -> bool:
    """Return whether a ``horse.json`` is of a run that did not copy its pose model.

    Such runs used the ``fast`` model of their release, which is in ``weights/horse/encoder``.
    """
    return "backbone" not in description


def upgrade_prepared_clip(arrays: Any) -> Mapping[str, np.ndarray]:
    """Complete the ``.npz`` of a clip that has no full-frame data, by treating crops as frames."""
    if "camera" in arrays:
        return arrays
    masks, boxes = arrays["masks"], arrays["boxes"]
    size = masks.shape[-1]
    cameras = [
        create_intrinsics(size / box[2], (size - 1) / 2 - size / box[2] * box[:2]) for box in boxes
    ]
    frame_data = {f"frame_mask_{index}": mask > 127 for index, mask in enumerate(masks)}
    frame_data |= {"sides": np.full(len(boxes), size), "camera": np.array(cameras)}
    return ChainMap(frame_data, arrays)
