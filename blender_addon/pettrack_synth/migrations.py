"""Convert data that earlier releases stored to the current formats."""

from typing import Any

# Version of the meaning of the config keys in dataset.json. Files without it have version 1.
CONFIG_VERSION = 2


def migrate_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """Return the generation ``metadata`` of a ``dataset.json`` at ``CONFIG_VERSION``.

    In version 1, ``engine: cycles`` with ``quality: draft`` selects the raster engine.
    """
    if "config_version" in metadata or "config" not in metadata:
        return metadata
    config = metadata["config"]
    if (config.get("engine"), config.get("quality")) == ("cycles", "draft"):
        config = {**config, "engine": "raster"}
    return {**metadata, "config": config, "config_version": CONFIG_VERSION}


def omit_unset_keys(config: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON ``config`` without those empty keys that version 1 lacks.

    A dataset that uses none of them then has equal metadata under both versions.
    """
    camera = {key: v for key, v in config["camera"].items() if v or key != "calibration"}
    sections = ("placement", "background", "scene")
    unset = [key for key in sections if not any(config[key].values())]
    unset += [] if config["keypoints"] else ["keypoints"]
    return {key: v for key, v in (config | {"camera": camera}).items() if key not in unset}
