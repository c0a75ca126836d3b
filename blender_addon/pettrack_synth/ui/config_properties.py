"""Generate Blender property groups from the config's dataclasses, and copy values both ways."""

import ast
import dataclasses
import inspect
import itertools
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import bpy
import numpy as np

from ..render.blender.compat import get_path_property_options
from ..utils.errors import SynthError
from ..utils.schema import FloatRange, IntRange

PAIR_PROPERTIES: dict[Any, Any] = {
    FloatRange: bpy.props.FloatVectorProperty,
    IntRange: bpy.props.IntVectorProperty,
    tuple[int, int]: bpy.props.IntVectorProperty,
}
_NAME_LIST_TYPE = tuple[str, ...]  # edited as comma-separated text
_CORNERS_TYPE = tuple[tuple[float, ...], ...]  # edited as the text "x, y; x, y"
_SCALAR_PROPERTIES: dict[Any, Any] = {
    bool: bpy.props.BoolProperty,
    int: bpy.props.IntProperty,
    float: bpy.props.FloatProperty,
    str: bpy.props.StringProperty,
    _NAME_LIST_TYPE: bpy.props.StringProperty,
    _CORNERS_TYPE: bpy.props.StringProperty,
}


def format_label(name: str) -> str:
    """Return the identifier ``name`` in title case."""
    return "UV" if name == "uv" else name.replace("_", " ").title()


def create_enum_items(names: typing.Iterable[str]) -> list[tuple[str, str, str]]:
    """Return the ``items`` of an ``EnumProperty`` whose identifiers are ``names``."""
    return [(name, format_label(name), "") for name in names]


def iterate_fields(dataclass_type: Any) -> Iterator[tuple[dataclasses.Field[Any], Any]]:
    """Yield each field of ``dataclass_type`` with its resolved type."""
    field_types = typing.get_type_hints(dataclass_type)
    return ((field, field_types[field.name]) for field in dataclasses.fields(dataclass_type))


def split_names(text: str) -> list[str]:
    """Return the names in the comma-separated ``text``."""
    return [name.strip() for name in text.split(",") if name.strip()]


def resolve_path(text: str, description: str) -> Path:
    """Return the absolute path in the field ``text``. ``description`` names it if it is empty."""
    if not text:
        raise SynthError(f"Choose {description} first")
    if text.startswith("//") and not bpy.data.filepath:
        raise SynthError(f"{text} is relative to a .blend file that is not saved yet")
    return Path(bpy.path.abspath(text)).expanduser().resolve()


def _read_field_docstrings(dataclass_type: type) -> dict[str, str]:
    """Return the docstring below each field, from the source, because Python discards them."""
    (definition,) = ast.parse(inspect.getsource(dataclass_type)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): ast.literal_eval(docstring.value)
        for field, docstring in itertools.pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(docstring, ast.Expr)
    }


def _convert_to_blender(field_type: Any, value: Any) -> Any:
    if field_type == _NAME_LIST_TYPE:
        return ", ".join(value)
    if field_type == _CORNERS_TYPE:
        return "; ".join(", ".join(map(str, corner)) for corner in value)
    return set(value) if isinstance(value, tuple) and field_type not in PAIR_PROPERTIES else value


def _convert_from_blender(field_type: Any, value: Any) -> Any:
    if field_type == _NAME_LIST_TYPE:
        return split_names(value)
    if field_type == _CORNERS_TYPE:
        return [split_names(corner) for corner in value.split(";") if corner.strip()]
    if field_type in PAIR_PROPERTIES:
        return [_convert_from_blender(None, item) for item in value]
    if isinstance(value, float):
        # Blender stores float32. Its shortest decimal representation restores 0.15 exactly.
        return float(str(np.float32(value)))
    return sorted(value) if isinstance(value, set) else value


def _create_property(field: dataclasses.Field[Any], field_type: Any, description: str) -> Any:
    bounds = () if field_type == _CORNERS_TYPE else field.metadata.get("bounds", ())
    arguments = {
        "name": format_label(field.name),
        "description": description,
        "default": _convert_to_blender(field_type, field.default),
        "options": set(),
        **dict(zip(("min", "max"), bounds, strict=False)),
    }
    if path_kind := field.metadata.get("path"):
        arguments["subtype"] = "DIR_PATH" if path_kind == "directory" else "FILE_PATH"
        arguments["options"] = get_path_property_options()
    if field_type is float and bounds == (0, 1):
        arguments["subtype"] = "FACTOR"
    if field_type in PAIR_PROPERTIES:
        return PAIR_PROPERTIES[field_type](size=2, **arguments)
    if field_type in _SCALAR_PROPERTIES:
        return _SCALAR_PROPERTIES[field_type](**arguments)
    if typing.get_origin(field_type) is not Literal:  # a tuple of literals
        arguments["options"] = {"ENUM_FLAG"}
        field_type = typing.get_args(field_type)[0]
    return bpy.props.EnumProperty(items=create_enum_items(typing.get_args(field_type)), **arguments)


def create_group(name: str, properties: dict[str, Any]) -> type:
    """Return a ``PropertyGroup`` subclass ``name`` with ``properties``."""
    return type(name, (bpy.types.PropertyGroup,), {"__annotations__": properties})


def create_property_groups(dataclass_type: Any, prefix: str = "") -> list[type]:
    """Return the groups of the nested dataclasses, then that of ``dataclass_type``.

    ``prefix`` is prepended to the config keys that the tooltips show.
    """
    groups: list[type] = []
    properties = {}
    docstrings = _read_field_docstrings(dataclass_type)
    for field, field_type in iterate_fields(dataclass_type):
        key = prefix + field.name
        if dataclasses.is_dataclass(field_type):
            groups += create_property_groups(field_type, f"{key}.")
            properties[field.name] = bpy.props.PointerProperty(type=groups[-1])
        else:
            words = docstrings.get(field.name, dataclass_type.__doc__).replace("``", "").split()
            description = f"{' '.join(words)}\nIn the config file: {key}"
            properties[field.name] = _create_property(field, field_type, description)
    return [*groups, create_group(f"PetTrack{dataclass_type.__name__}", properties)]


def _read_value(group: Any, field: dataclasses.Field[Any], field_type: Any) -> Any:
    """Return the property ``field`` of ``group``. Paths are made absolute."""
    value = _convert_from_blender(field_type, getattr(group, field.name))
    if "path" not in field.metadata or not value:
        return value
    if isinstance(value, list):
        return [str(resolve_path(path, field.name)) for path in value]
    return str(resolve_path(value, field.name))


def read_values(group: Any, dataclass_type: Any) -> dict[str, Any]:
    """Return the unvalidated values of ``group``, which mirrors ``dataclass_type``, as for YAML."""
    return {
        field.name: read_values(getattr(group, field.name), field_type)
        if dataclasses.is_dataclass(field_type)
        else _read_value(group, field, field_type)
        for field, field_type in iterate_fields(dataclass_type)
    }


def write_values(group: Any, instance: Any) -> None:
    """Set the properties of ``group`` to the fields of the dataclass ``instance``."""
    for field, field_type in iterate_fields(type(instance)):
        value = getattr(instance, field.name)
        if dataclasses.is_dataclass(field_type):
            write_values(getattr(group, field.name), value)
        else:
            setattr(group, field.name, _convert_to_blender(field_type, value))
