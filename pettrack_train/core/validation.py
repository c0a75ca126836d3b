"""Validated settings, on pydantic. Invalid values raise ``PetTrackError``."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Self

import pydantic
from pydantic_core import ErrorDetails

from pettrack_train.errors import PetTrackError

Probability = Annotated[float, pydantic.Field(ge=0, le=1)]
"""A float in [0, 1]."""
OpenFraction = Annotated[float, pydantic.Field(ge=0, lt=1)]
"""A float in [0, 1)."""
_PYDANTIC_PREFIX = "Input should "


class Settings(pydantic.BaseModel):
    """Base class of immutable settings that reject unknown names and non-finite numbers.

    Declare bounds in the field types. For a rule between fields, raise ``ValueError`` with a
    complete message from a ``pydantic.model_validator``.
    """

    model_config = pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            message = _describe_error(error.errors()[0], list(type(self).model_fields))
            raise PetTrackError(message) from error

    def replace(self, /, **changes: Any) -> Self:
        """Return a validated copy with ``changes`` applied.

        Strings are parsed as the field's type, and a dotted name such as ``augment.flip``
        addresses a field of nested settings, so ``--set`` pairs can be passed directly.
        """
        values = dict(self)
        for name, value in changes.items():
            section, _, field = name.partition(".")
            if not (field and isinstance(values.get(section), Settings)):
                values[name] = value
                continue
            try:
                values[section] = values[section].replace(**{field: value})
            except PetTrackError as error:
                raise PetTrackError(str(error).replace(field, name, 1)) from error
        return type(self)(**values)


def get_preset[T](presets: Mapping[str, T], name: str) -> T:
    """Return ``presets[name]``, or raise an error that lists the valid names."""
    if name not in presets:
        raise PetTrackError(f"unknown preset {name}; choose from {', '.join(presets)}")
    return presets[name]


def _describe_error(error: ErrorDetails, field_names: list[str]) -> str:
    """Format one pydantic error as a line that names the field and its value."""
    name = ".".join(map(str, error["loc"]))
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "missing":
        return f"the setting {name} is required"
    if error["type"] == "extra_forbidden":
        suggestions = difflib.get_close_matches(name, field_names, n=1)
        hint = f"; did you mean {suggestions[0]}?" if suggestions else ""
        return f"unknown setting {name}{hint}"
    if error["msg"].startswith(_PYDANTIC_PREFIX):
        requirement = error["msg"].removeprefix(_PYDANTIC_PREFIX).partition(", unable")[0]
        return f"{name} must {requirement}, got {error['input']!r}"
    return f"{name} is invalid: {error['msg']}, got {error['input']!r}"
