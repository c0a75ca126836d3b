"""Read a ``--keypoints`` or ``--keypoint-map`` file: YAML from user-defined names to keypoints."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import yaml

from pettrack_train.core.paths import StrPath
from pettrack_train.errors import PetTrackError
from pettrack_train.io.text import read_text

SET_NAMES = ("native", "animal-pose", "ap10k", "stanford-extra", "badja")
SET_KEY = "keypoint_set"
_MAX_MAP_BYTES = 256 * 2**10
_NULL_VALUES = ("", "~", "null", "none")


@dataclass(frozen=True)
class KeypointMap:
    """A mapping from the keypoint names in an annotation file to built-in names.

    Attributes:
        targets: By :func:`normalize_map_key`, the built-in name, or ``None`` to drop the keypoint.
        set_name: The keypoint set that the built-in names belong to, if the file specifies it.
        names: The user-defined names that are not dropped, as written and in the file's order.
    """

    targets: Mapping[str, str | None] = field(default_factory=dict)
    set_name: str | None = None
    path: Path | None = None
    names: tuple[str, ...] = ()

    @classmethod
    def load(cls, path: StrPath | None) -> Self:
        """Read a file. ``None`` returns the identity map."""
        if path is None:
            return cls()
        text = read_text(Path(path), _MAX_MAP_BYTES).replace("\N{NO-BREAK SPACE}", " ")
        try:
            # Nodes keep names such as `on` and `01` as strings, and expose duplicate keys.
            targets, names = _parse_targets(yaml.compose(text, yaml.BaseLoader))
            if (set_name := targets.pop(SET_KEY, None)) and set_name.lower() not in SET_NAMES:
                raise ValueError(
                    f"{SET_KEY} must be one of {', '.join(SET_NAMES)}, got {set_name!r}"
                )
        except (ValueError, RecursionError, yaml.YAMLError) as error:
            raise PetTrackError(
                f"{path} is not a keypoint map: {_describe_parse_error(error)}"
            ) from error
        return cls(targets, set_name and set_name.lower(), Path(path), names)

    def __contains__(self, name: str) -> bool:
        return normalize_map_key(name) in self.targets

    def get_target(self, name: str) -> str | None:
        """Return the built-in name for ``name``. An unmapped name maps to itself."""
        return self.targets.get(normalize_map_key(name), name)


def normalize_map_key(name: str) -> str:
    """Normalize the case, whitespace and Unicode form of ``name``."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _parse_targets(root: yaml.Node | None) -> tuple[dict[str, str | None], tuple[str, ...]]:
    """Return the values of ``KeypointMap.targets`` and ``KeypointMap.names``."""
    if not isinstance(root, yaml.MappingNode):
        raise ValueError("it must have lines such as `LF_fetlock: left_front_fetlock`")
    targets: dict[str, str | None] = {}
    names = []
    for key, value in root.value:
        line = key.start_mark.line + 1
        is_surface_point = isinstance(value, yaml.MappingNode) and any(
            option.value in ("vertex_index", "position") for option, _ in value.value
        )
        if not isinstance(key.value, str) or not (is_surface_point or isinstance(value.value, str)):
            raise ValueError(
                f"line {line} must have the form `your_name: builtin_name`, "
                "`your_name: {vertex_index: N}` or `your_name: {position: [X, Y, Z]}`"
            )
        name = normalize_map_key(key.value)
        if name in targets:
            raise ValueError(f"line {line} has {key.value!r} a second time")
        # A dataset, and a model that is trained on it, store a surface point under the user's name.
        target = key.value if is_surface_point else value.value.strip()
        targets[name] = None if target.lower() in _NULL_VALUES else target
        if targets[name] and name != SET_KEY:
            names.append(key.value)
    return targets, tuple(names)


def _describe_parse_error(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        snippet = (error.problem_mark.get_snippet(indent=0) or "").partition("\n")[0]
        return f"line {error.problem_mark.line + 1}, {snippet!r}: {error.problem}"
    return (
        "it is nested too deeply"
        if isinstance(error, RecursionError)
        else " ".join(str(error).split())
    )
