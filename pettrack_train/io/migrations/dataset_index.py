"""Datasets of earlier generator versions, which ``pettrack generate`` cannot continue."""

from collections.abc import Mapping
from typing import Any

CURRENT_GENERATOR_VERSION = 3


def is_resumable(metadata: Mapping[str, Any]) -> bool:
    """Return whether the shards that a ``dataset.json`` lacks can still be generated."""
    return metadata.get("generator_version") not in range(CURRENT_GENERATOR_VERSION)
