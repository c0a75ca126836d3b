"""The config's panels, generated from its dataclasses: one per section, with a row per key."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import bpy

from ..assets.manifest import Manifest, load_manifest
from ..config.settings import Config
from ..config.spec import list_pose_kinds
from ..utils.errors import SynthError, describe_error
from .config_properties import PAIR_PROPERTIES, format_label, iterate_fields, split_names
from .scene_properties import get_manifest_path
from .widgets import Panel

# The config keys that have a menu, and the function that lists each menu's names.
_MENU_CHOICES: dict[str, Callable[[Manifest], Iterable[str]]] = {
    "animals": lambda manifest: manifest.animals,
    "pose.kinds": list_pose_kinds,
}


def _get_menu_id(key: str) -> str:
    return f"PETTRACK_MT_{key.replace('.', '_')}"


def _create_menu(key: str) -> type:
    """Return a menu class that toggles the manifest's names in the config's list ``key``."""

    def draw(self: Any, context: Any) -> None:
        settings = context.scene.pettrack
        selected_names = split_names(settings.config.path_resolve(key))
        try:
            names = _MENU_CHOICES[key](load_manifest(get_manifest_path(settings)))
        except SynthError as error:
            self.layout.label(text=describe_error(error), icon="ERROR")
            return
        for name in names:
            icon = "CHECKBOX_HLT" if name in selected_names else "CHECKBOX_DEHLT"
            button = self.layout.operator("pettrack.toggle_name", text=name, icon=icon)
            button.key, button.name = key, name

    attributes = {
        "bl_label": format_label(key),
        "bl_description": "Choose from the manifest",
        "draw": draw,
    }
    return type(_get_menu_id(key), (bpy.types.Menu,), attributes)


def _draw_fields(layout: Any, group: Any, dataclass_type: Any, prefix: str) -> None:
    """Draw the properties of ``group`` that mirror the leaf fields of ``dataclass_type``."""
    for field, field_type in iterate_fields(dataclass_type):
        if dataclasses.is_dataclass(field_type):
            continue
        is_flag_set = isinstance(getattr(group, field.name), set)
        row = layout.column(align=True) if is_flag_set else layout.row(align=True)
        if field_type in PAIR_PROPERTIES:
            row.prop(group, field.name, index=0, text=format_label(field.name))
            row.prop(group, field.name, index=1, text="")
        else:
            row.prop(group, field.name)
        if prefix + field.name in _MENU_CHOICES:
            row.menu(_get_menu_id(prefix + field.name), text="", icon="DOWNARROW_HLT")


class ConfigPanel(Panel):
    bl_idname, bl_label, bl_options = "PETTRACK_PT_config", "Config", {"DEFAULT_CLOSED"}

    def draw(self, context: Any) -> None:
        row = self.layout.row(align=True)
        row.operator("pettrack.load_config", text="Load", icon="FILE_FOLDER")
        row.operator("pettrack.save_config", text="Save", icon="FILE_TICK")
        row.operator("pettrack.reset_config", text="", icon="LOOP_BACK")


def _create_section_panel(section: str, dataclass_type: Any) -> type:
    """Return the panel class of the config's ``section``, which is "" for the top-level keys."""

    def draw(self: Any, context: Any) -> None:
        config = context.scene.pettrack.config
        group = getattr(config, section) if section else config
        _draw_fields(self.get_form_layout(), group, dataclass_type, section and f"{section}.")

    attributes = {
        "bl_label": format_label(section or "general"),
        "bl_parent_id": ConfigPanel.bl_idname,
        "bl_options": {"DEFAULT_CLOSED"},
        "draw": draw,
    }
    return type(f"PETTRACK_PT_config_{section or 'general'}", (Panel,), attributes)


def create_config_classes() -> list[type]:
    """Return the config's menu and panel classes, in registration order."""
    section_panels = [
        _create_section_panel(field.name, field_type)
        for field, field_type in iterate_fields(Config)
        if dataclasses.is_dataclass(field_type)
    ]
    menus = map(_create_menu, _MENU_CHOICES)
    return [*menus, ConfigPanel, _create_section_panel("", Config), *section_panels]
