"""Read a user's keypoint file: built-in keypoints under other names, and new surface points."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..animal.skeleton import KEYPOINT_NAMES
from ..utils.errors import SynthError
from ..utils.schema import bounded_field, create_unknown_name_error, parse_dataclass, read_yaml

MAX_SURFACE_POINTS = 256
_MAX_NAME_BYTES = 64


@dataclass(frozen=True)
class SurfacePoint:
    """A point on the body model's surface. Exactly one of the first two attributes is set.

    Attributes:
        vertex_index: A vertex of the body model, or -1.
        position: Metres in the rest pose; the nearest point of the surface is used.
        flip: The surface point that this one becomes in a mirrored image.
    """

    vertex_index: int = bounded_field(-1, 0, 10_000_000)
    position: tuple[float, ...] = bounded_field((), -100, 100)
    flip: str = ""


@dataclass(frozen=True)
class UserKeypoints:
    """The contents of a keypoint file.

    Attributes:
        source_names: For each of the user's names, in order, its name in ``keypoint_names``.
        surface_points: By name, in order. Every ``flip`` is set, and is symmetric.
    """

    source_names: dict[str, str]
    surface_points: dict[str, SurfacePoint]

    @property
    def keypoint_names(self) -> tuple[str, ...]:
        """The keypoints that a dataset stores: the built-in ones, then the surface points."""
        return (*KEYPOINT_NAMES, *self.surface_points)


def read_user_keypoints(path: Path) -> UserKeypoints:
    """Read and validate the YAML file ``path``."""
    entries = read_yaml(path)
    try:
        return _parse_entries(entries)
    except SynthError as error:
        raise SynthError(f"{path}: {error}") from error


def _parse_entries(entries: dict[object, object]) -> UserKeypoints:
    if (keypoint_set := entries.pop("keypoint_set", "native")) != "native":
        raise SynthError(f"keypoint_set must be native for generation, got {keypoint_set!r}")
    source_names, surface_points = {}, {}
    for key, value in entries.items():
        name = str(key)
        if isinstance(key, bool) or key is None or not 0 < len(name.encode()) <= _MAX_NAME_BYTES:
            raise SynthError(f"a name must be text of 1 to {_MAX_NAME_BYTES} bytes, got {key!r}")
        if isinstance(value, dict):
            source_names[name], surface_points[name] = name, _parse_surface_point(name, value)
        elif value in KEYPOINT_NAMES:
            source_names[name] = str(value)
        elif value is not None:
            raise create_unknown_name_error(f"keypoint for {name}", value, KEYPOINT_NAMES)
    if not source_names:
        raise SynthError("it defines no keypoint")
    if len(surface_points) > MAX_SURFACE_POINTS:
        raise SynthError(
            f"it has {len(surface_points)} surface points and the limit is {MAX_SURFACE_POINTS}"
        )
    return UserKeypoints(source_names, _complete_flips(surface_points))


def _parse_surface_point(name: str, values: dict[object, object]) -> SurfacePoint:
    if name in KEYPOINT_NAMES:
        raise SynthError(f"the surface point {name} has a built-in keypoint's name; rename it")
    point = parse_dataclass(SurfacePoint, values, f"{name}.")
    if ("vertex_index" in values) == ("position" in values):
        raise SynthError(f"{name} needs either vertex_index or position")
    if "position" in values and len(point.position) != 3:
        raise SynthError(f"{name}.position must have 3 numbers, got {len(point.position)}")
    return point


def _complete_flips(points: dict[str, SurfacePoint]) -> dict[str, SurfacePoint]:
    """Make ``flip`` symmetric. A point that is in no pair flips to itself."""
    flips: dict[str, str] = {}
    for name, point in points.items():
        if not point.flip:
            continue
        if point.flip not in points:
            raise create_unknown_name_error(f"surface point in {name}.flip", point.flip, points)
        for source, target in ((name, point.flip), (point.flip, name)):
            if flips.setdefault(source, target) != target:
                raise SynthError(f"{source} flips to both {flips[source]} and {target}")
    return {name: replace(point, flip=flips.get(name, name)) for name, point in points.items()}
