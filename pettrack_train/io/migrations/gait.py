"""The ``horses`` key of ``gait.json``, which programs written for version 0.1.0 read."""

from typing import Any


def convert_to_horse_entry(entry: dict[str, Any]) -> dict[str, Any]:
    """Return an entry of ``animals``, or one of its sections, with ``stand`` as ``standing``."""
    converted = entry | {"gait": "standing" if entry["gait"] == "stand" else entry["gait"]}
    if "sections" in entry:
        converted["sections"] = list(map(convert_to_horse_entry, entry["sections"]))
    return converted
