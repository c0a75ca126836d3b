"""Parse YAML into frozen dataclasses, with errors that name the offending key.

The add-on has its own schema reader because a stock Blender has no pydantic, whose compiled core
would add a wheel for every platform and Python version to the extension.
"""

import dataclasses
import difflib
import re
import typing
from pathlib import Path
from typing import Any, Literal, TypeVar

import yaml

from .errors import SynthError

MAX_FILE_BYTES = 1_000_000
MAX_NESTING_DEPTH = 16
_TYPE_DESCRIPTIONS = {bool: "true or false", int: "an integer", float: "a number", str: "a string"}

T = TypeVar("T")


class FloatRange(typing.NamedTuple):
    """A closed interval of real numbers. In YAML it is ``[low, high]`` or one number."""

    low: float
    high: float


class IntRange(typing.NamedTuple):
    """A closed interval of integers. In YAML it is ``[low, high]`` or one integer."""

    low: int
    high: int


def bounded_field(default: Any, low: float, high: float) -> Any:
    """Declare a dataclass field with ``default`` whose numbers must be in [``low``, ``high``]."""
    return dataclasses.field(default=default, metadata={"bounds": (low, high)})


class _Loader(yaml.SafeLoader):
    """A safe loader that rejects duplicate keys, of which PyYAML keeps the last silently."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in keys:
                    raise yaml.MarkedYAMLError(
                        problem=f"duplicate key {key.value!r}", problem_mark=key.start_mark
                    )
                keys.add(key.value)
        return super().construct_mapping(node, deep)


def _construct_int(loader: _Loader, node: yaml.ScalarNode) -> int:
    return int(node.value) if node.value.lstrip("+-").isdigit() else loader.construct_yaml_int(node)


# PyYAML implements YAML 1.1, in which 1e-3 is a string and an angle such as 045 is octal.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)
_Loader.add_constructor("tag:yaml.org,2002:int", _construct_int)


def _describe_syntax_error(error: yaml.MarkedYAMLError) -> str:
    """Return the line number and the cause of ``error``."""
    mark = error.problem_mark
    # A no-break space is invisible, and PyYAML reports it as an error on a later line.
    if mark and (match := re.search(r"(?m)(^ *|:)\xa0", mark.buffer or "")):
        line_number = match.string.count("\n", 0, match.start()) + 1
        return f"line {line_number}: a no-break space (U+00A0) is used in place of a space"
    return f"line {mark.line + 1 if mark else '?'}: {error.problem}"


def read_yaml(path: Path) -> dict[Any, Any]:
    """Return the mapping in the YAML or JSON file ``path``. An empty file gives an empty one."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise SynthError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
        depth = 0
        for event in yaml.parse(text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING_DEPTH:
                raise SynthError(
                    f"{path} is nested deeper than the limit of {MAX_NESTING_DEPTH} levels"
                )
        content = yaml.load(text, _Loader)
    except OSError as error:
        raise SynthError(f"cannot read {path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        raise SynthError(f"{path}, {_describe_syntax_error(error)}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise SynthError(f"{path} is not YAML text: {str(error).splitlines()[0]}") from error
    return parse_mapping(content, str(path))


def parse_mapping(value: object, name: str) -> dict[Any, Any]:
    """Return ``value`` if it is a mapping, or an empty one for None. ``name`` is for the error."""
    if not isinstance(value, dict | None):
        raise SynthError(f"{name} must be a mapping of 'key: value' lines")
    return value or {}


def create_unknown_name_error(
    category: str, name: object, valid_names: typing.Iterable[str]
) -> SynthError:
    """Return the error for a ``name`` of ``category``, with the closest of ``valid_names``."""
    valid_names = list(valid_names)
    matches = difflib.get_close_matches(str(name).rpartition(".")[2].lower(), valid_names, n=1)
    hint = f"did you mean {matches[0]!r}?" if matches else f"choose from {', '.join(valid_names)}"
    return SynthError(f"unknown {category} {name!r}; {hint}")


def parse_dataclass(dataclass_type: type[T], values: object, prefix: str = "") -> T:
    """Validate the mapping ``values`` and return it as an instance of ``dataclass_type``.

    Args:
        dataclass_type: A dataclass whose fields are dataclasses, ranges, tuples, literals or
            scalars.
        values: A mapping from field names to YAML values, or None for all defaults.
        prefix: Prepended to key names in errors, such as ``"camera."``.
    """
    fields = {field.name: field for field in dataclasses.fields(typing.cast(Any, dataclass_type))}
    field_types = typing.get_type_hints(dataclass_type)
    arguments = {}
    for key, value in parse_mapping(values, prefix.rstrip(".")).items():
        if key not in fields:
            raise create_unknown_name_error("key", f"{prefix}{key}", fields)
        bounds = fields[key].metadata.get("bounds")
        arguments[key] = _parse_value(field_types[key], value, prefix + key, bounds)
    return dataclass_type(**arguments)


def _parse_value(value_type: Any, value: Any, name: str, bounds: tuple[float, float] | None) -> Any:
    """Convert ``value``, of the key ``name``, to ``value_type``."""
    if dataclasses.is_dataclass(value_type):
        return parse_dataclass(typing.cast(type, value_type), value, f"{name}.")
    if value_type in (FloatRange, IntRange, tuple[int, int]):
        pair = value if isinstance(value, list | tuple) else (value, value)
        if len(pair) != 2:
            raise SynthError(f"{name} must be one number or two, got {len(pair)}")
        item_type = float if value_type is FloatRange else int
        first, second = (_parse_scalar(item_type, item, name, bounds) for item in pair)
        if value_type == tuple[int, int]:
            return first, second
        if first > second:
            raise SynthError(
                f"{name} must be [low, high] with low <= high, got [{first:g}, {second:g}]"
            )
        return value_type(first, second)
    if typing.get_origin(value_type) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        item_type = typing.get_args(value_type)[0]
        return tuple(_parse_value(item_type, item, name, bounds) for item in items)
    return _parse_scalar(value_type, value, name, bounds)


def _parse_scalar(
    value_type: Any, value: Any, name: str, bounds: tuple[float, float] | None
) -> Any:
    """Convert ``value``, of the key ``name``, to a bool, int, float, str or ``Literal``."""
    if isinstance(value, list | dict):
        raise SynthError(f"{name} must be a single value, got {value!r}")
    if value is None:
        raise SynthError(f"{name} has no value; set one, or remove the key")
    if typing.get_origin(value_type) is Literal:
        value = value.lower() if isinstance(value, str) else value
        if value not in typing.get_args(value_type):
            raise create_unknown_name_error(name, value, typing.get_args(value_type))
        return value
    is_numeric_string = isinstance(value, str) and re.fullmatch(r"[-+]?\d+(\.\d*)?", value)
    if value_type in (int, float) and is_numeric_string:
        value = float(value)
    if value_type is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is not value_type and (value_type, type(value)) != (float, int):
        raise SynthError(f"{name} must be {_TYPE_DESCRIPTIONS[value_type]}, got {value!r}")
    if bounds and not bounds[0] <= value <= bounds[1]:
        raise SynthError(f"{name} must be in [{bounds[0]:g}, {bounds[1]:g}], got {value}")
    return value_type(value)
