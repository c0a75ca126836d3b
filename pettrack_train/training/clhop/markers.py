"""Surface markers: labelled points that are barycentric combinations of a body's vertices."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import yaml
from pydantic import BeforeValidator, NonNegativeFloat, NonNegativeInt, model_validator

from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.validation import Settings
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.keypoint_map import KeypointMap

type Markers = dict[str, list[tuple[int, float]]]
"""For each marker's name, its vertex indices with their weights, which sum to 1."""


class _MarkerEntry(Settings):
    """A surface point of a keypoints file. It may list several vertices, with ``weights``."""

    vertex_index: Annotated[
        list[NonNegativeInt],
        BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    ] = []  # noqa: RUF012
    weights: list[NonNegativeFloat] | None = None
    position: tuple[float, float, float] | None = None
    flip: str | None = None

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if bool(self.vertex_index) == bool(self.position):
            raise ValueError("it needs either vertex_index or position")
        if self.weights is not None and (
            len(self.weights) != len(self.vertex_index) or not any(self.weights)
        ):
            raise ValueError(f"weights must have one value per vertex_index, got {self.weights}")
        return self


def read_markers(path: StrPath | None, template: np.ndarray) -> Markers:
    """Return the surface points of a keypoints file, on the rest vertices ``template`` (V, 3)."""
    if path is None:
        return {}
    KeypointMap.load(path)  # validates the file's size and structure
    markers = {}
    for name, value in yaml.load(Path(path).read_text("utf-8-sig"), yaml.BaseLoader).items():
        if isinstance(value, Mapping):
            try:
                markers[name] = _resolve_marker(value, template)
            except PetTrackError as error:
                raise PetTrackError(f"{path}: the marker {name!r}: {error}") from error
    return markers


def _resolve_marker(options: Mapping[str, Any], template: np.ndarray) -> list[tuple[int, float]]:
    entry = _MarkerEntry(**options)
    if entry.position:
        return [(int(np.linalg.norm(template - entry.position, axis=1).argmin()), 1.0)]
    if max(entry.vertex_index) >= len(template):
        raise PetTrackError(f"vertex_index must be below {len(template)}, got {entry.vertex_index}")
    weights = np.array(entry.weights or [1.0] * len(entry.vertex_index))
    return list(zip(entry.vertex_index, (weights / weights.sum()).tolist(), strict=True))


def append_markers(skeleton: Skeleton, markers: Markers) -> Skeleton:
    """Return ``skeleton`` with ``markers`` as further keypoints, in the order of the body layer."""
    if taken := set(markers) & set(skeleton.keypoint_names):
        raise PetTrackError(f"the marker {min(taken)!r} has the name of a built-in keypoint")
    count = len(skeleton.keypoint_names)
    return replace(
        skeleton,
        keypoint_names=(*skeleton.keypoint_names, *markers),
        keypoint_parents=(*skeleton.keypoint_parents, *[0] * len(markers)),
        flip_index=(*skeleton.flip_index, *range(count, count + len(markers))),
    )


def create_marker_regressor(markers: Markers, vertex_count: int) -> np.ndarray:
    """Return the (M, V) matrix from a body's vertices to ``markers``."""
    regressor = np.zeros((len(markers), vertex_count), np.float32)
    for row, pairs in zip(regressor, markers.values(), strict=True):
        for vertex_index, weight in pairs:
            row[vertex_index] += weight
    return regressor
