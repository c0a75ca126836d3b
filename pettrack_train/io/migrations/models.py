"""Compatibility with pose model directories and preset names of earlier releases."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

PRESET_ALIASES = {"tuned": "fast", "tuned-base": "accurate"}
# The attribute name and weight file stem of a second keypoint head, which ``adapt`` trained in
# early releases. It predicts the 2D keypoints, while the first head feeds the 3D lifter.
ADAPTED_HEAD = "adapted"


def migrate_description(values: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a ``model.json`` with the keys that earlier releases omitted."""
    has_adaptations = bool(values.get("adaptations"))
    return {"adaptations": (), "has_adapted_head": has_adaptations, "backbone": None} | values


def find_equivalent_model(
    description: Mapping[str, Any],
    candidates: Mapping[Path, Mapping[str, Any]],
    network_settings: tuple[str, ...],
) -> Path | None:
    """Find a model whose ONNX graphs also fit a model that was stored without graphs.

    Args:
        description: The ``model.json`` content of the model without graphs.
        candidates: The ``model.json`` content of models with graphs, by directory.
        network_settings: The names of the settings that define the architecture.

    Returns:
        The directory of the first candidate with the same architecture, or None.
    """

    def get_architecture(values: Mapping[str, Any]) -> tuple[Any, ...]:
        settings = [values["settings"][name] for name in network_settings]
        return settings, values["skeleton"], len(values["species"]), values["has_adapted_head"]

    architecture = get_architecture(description)
    matches = (path for path in candidates if get_architecture(candidates[path]) == architecture)
    return next(matches, None)
