"""Operators that save, load and edit the config."""

from pathlib import Path
from typing import Any

import yaml
from bpy.props import StringProperty
from bpy_extras.io_utils import ExportHelper, ImportHelper

from ..config.settings import Config, load_config
from ..utils.errors import SynthError
from ..utils.files import write_atomically
from .config_properties import resolve_path, split_names, write_values
from .operator import Operator
from .scene_properties import get_config_values

_FILE_FILTER = StringProperty(default="*.yaml;*.yml;*.json", options={"HIDDEN"})


def save_config(settings: Any, path: Path) -> None:
    """Validate ``settings.config``, and write it to ``path`` for ``pettrack generate --config``."""
    values = get_config_values(settings)
    load_config(None, values)
    text = yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True)
    try:
        write_atomically(path, text.encode())
    except OSError as error:
        raise SynthError(f"Cannot write {path}: {error.strerror}") from error


class SaveConfig(Operator, ExportHelper):
    """Write these settings to a file for `pettrack generate --config`"""

    bl_idname, bl_label = "pettrack.save_config", "Save Config"
    filename_ext = ".yaml"
    __annotations__ = {"filter_glob": _FILE_FILTER}

    def run(self, context: Any) -> str:
        path = resolve_path(self.filepath, "a file")
        save_config(context.scene.pettrack, path)
        return f"Saved {path}"


class LoadConfig(Operator, ImportHelper):
    """Replace these settings with those of a config file"""

    bl_idname, bl_label, bl_options = "pettrack.load_config", "Load Config", {"UNDO"}
    __annotations__ = {"filter_glob": _FILE_FILTER}

    def run(self, context: Any) -> str:
        path = resolve_path(self.filepath, "a file")
        write_values(context.scene.pettrack.config, load_config(path, {}))
        return f"Loaded {path}"


class ResetConfig(Operator):
    """Reset every value of the config to its default"""

    bl_idname, bl_label, bl_options = "pettrack.reset_config", "Reset Config", {"UNDO"}

    def run(self, context: Any) -> None:
        write_values(context.scene.pettrack.config, Config())


class ToggleName(Operator):
    """Add this name to the list, or remove it"""

    bl_idname, bl_label, bl_options = "pettrack.toggle_name", "Change List", {"UNDO"}
    __annotations__ = {
        "key": StringProperty(name="Key", description="The list's key in the config file"),
        "name": StringProperty(name="Name", description="The name to add or remove"),
    }

    def run(self, context: Any) -> None:
        section, _, key = f"config.{self.key}".rpartition(".")
        group = context.scene.pettrack.path_resolve(section)
        names = split_names(getattr(group, key))
        other_names = [name for name in names if name != self.name]
        setattr(group, key, ", ".join(other_names if self.name in names else [*names, self.name]))
