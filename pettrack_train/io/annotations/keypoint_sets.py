"""Keypoint sets: those of public datasets, as affine combinations of the native keypoints."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import resources
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import yaml

from pettrack_train.core.messages import format_list
from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.keypoint_map import SET_KEY, SET_NAMES, KeypointMap
from pettrack_train.io.annotations.keypoint_names import normalize_keypoint_name

# The name of a set that is defined by a user's file.
USER_SET_NAME = "user"


@dataclass(frozen=True)
class PckRule:
    """A dataset's definition of the percentage of correct keypoints (PCK).

    Attributes:
        threshold: The maximum error, as a fraction of the reference length.
        reference: ``box`` for the box's longer side, or ``mask`` for the root of the mask's area.
        points: The keypoints that are scored: all ``labelled`` ones, or only ``visible`` ones.
    """

    threshold: float
    reference: str
    points: str

    def __str__(self) -> str:
        length = (
            "the box's longer side" if self.reference == "box" else "the root of the mask's area"
        )
        return f"{self.points} points within {self.threshold:g} x {length}"


@dataclass(frozen=True, eq=False)
class KeypointSet:
    """S named keypoints, each an affine combination of a skeleton's P native keypoints.

    Attributes:
        flip_index: The index of each keypoint's left-right counterpart.
        sigmas: (S,) object keypoint similarity (OKS) sigmas.
        weights: (S, P) blend weights for any species that is not in ``species_weights``.
        spellings: The index for each accepted name, by ``normalize_keypoint_name``.
        aliases: The index for each name in an annotation file, or ``None`` to drop that keypoint.
            These take precedence over ``spellings``.
    """

    name: str
    names: tuple[str, ...]
    flip_index: tuple[int, ...]
    edges: tuple[tuple[int, int], ...]
    sigmas: np.ndarray
    pck: PckRule
    weights: np.ndarray
    species_weights: Mapping[str, np.ndarray]
    spellings: Mapping[tuple[str, ...], int]
    aliases: Mapping[str, int | None] = field(default_factory=dict)

    def blend_keypoints(self, points: np.ndarray, species: str = "") -> np.ndarray:
        """Convert (..., P, C) native ``points`` to the (..., S, C) keypoints of this set."""
        return np.asarray(self.get_weights(species) @ points)

    def blend_confidence(self, confidence: np.ndarray, species: str = "") -> np.ndarray:
        """Average (..., P) native ``confidence`` to (..., S), by the absolute blend weights."""
        weights = np.abs(self.get_weights(species))
        return np.asarray(np.matvec(weights, confidence) / weights.sum(axis=1))

    def get_weights(self, species: str) -> np.ndarray:
        """Return the (S, P) blend weights of ``species``."""
        return self.species_weights.get(species, self.weights)

    def find_index(self, name: str) -> int | None:
        """Return the index of ``name`` in any accepted spelling, or ``None`` if it is unknown."""
        return self.aliases.get(name, self.spellings.get(normalize_keypoint_name(name)))

    def get_indices(self, names: Sequence[str]) -> list[int]:
        """Return the index of each name. Raise if one is unknown, or two name one keypoint."""
        if unknown := self.find_unknown_names(names):
            raise PetTrackError(f"the keypoint set {self.name} has no {format_list(unknown)}")
        indices = [index for index in map(self.find_index, names) if index is not None]
        counts = Counter(indices)
        if duplicates := [
            name for name, index in zip(names, indices, strict=True) if counts[index] > 1
        ]:
            raise PetTrackError(
                f"the keypoints {format_list(duplicates)} name one point more than once; "
                "`NAME: null` in a --keypoint-map file drops one"
            )
        return indices

    def find_unknown_names(self, names: Sequence[str]) -> list[str]:
        """Return the ``names`` that are not in this set."""
        return [name for name in names if self.find_index(name) is None]

    def filter_columns(self, names: Sequence[str]) -> tuple[list[int], list[str]]:
        """Return the indices and the values of the ``names`` that ``aliases`` does not drop."""
        columns = [
            column for column, name in enumerate(names) if self.aliases.get(name, 0) is not None
        ]
        return columns, [names[column] for column in columns]

    def select_keypoints(self, names: Sequence[str]) -> Self:
        """Return the subset with the order and the spelling of ``names``."""
        indices = self.get_indices(names)
        remap = {old: new for new, old in enumerate(indices)}
        return replace(
            self,
            names=tuple(names),
            flip_index=tuple(remap.get(self.flip_index[old], remap[old]) for old in indices),
            edges=tuple((remap[a], remap[b]) for a, b in self.edges if a in remap and b in remap),
            sigmas=self.sigmas[indices],
            weights=self.weights[indices],
            species_weights={
                species: rows[indices] for species, rows in self.species_weights.items()
            },
            spellings={key: remap[old] for key, old in self.spellings.items() if old in remap},
            aliases={name: index for index, name in enumerate(names)},
        )


def serialize_keypoint_set(source: StrPath) -> str:
    """Return a set's name unchanged, and a keypoints file as a self-contained JSON object.

    :func:`keypoint_set` accepts the result, so a track that stores it does not need the file.
    """
    if isinstance(source, str) and (source in SET_NAMES or source.startswith('{"')):
        return source
    if not Path(source).is_file():
        raise PetTrackError(
            f"unknown keypoint set {str(source)!r}; choose from {', '.join(SET_NAMES)}, "
            "or pass a keypoints file"
        )
    keypoint_map = KeypointMap.load(source)
    if not keypoint_map.names:
        raise PetTrackError(f"{source} defines no keypoints")
    targets = {name: keypoint_map.get_target(name) for name in keypoint_map.names}
    return json.dumps(targets | {SET_KEY: keypoint_map.set_name or "native"})


def keypoint_set(name: StrPath, skeleton: Skeleton | None) -> KeypointSet:
    """Return a keypoint set over ``skeleton``.

    Args:
        name: One of :data:`SET_NAMES`, or a keypoints file, which gives exactly its names in its
            order. Its surface points must be keypoints of ``skeleton``.
        skeleton: With ``None``, a public set has names, sigmas and a PCK rule, but no weights.
    """
    name = serialize_keypoint_set(name)
    if name not in SET_NAMES:
        return _build_user_set(json.loads(name), skeleton)
    if name != "native":
        return _build_public_set(name, skeleton)
    if skeleton is None:
        raise PetTrackError("the native keypoint set requires a skeleton, got None")
    return _build_native_set(skeleton)


def _build_user_set(targets: dict[str, str], skeleton: Skeleton | None) -> KeypointSet:
    """Select and rename keypoints. ``targets`` maps the user's names to keypoint names."""
    if skeleton is None:
        raise PetTrackError("a keypoints file requires a skeleton, such as predict's skeleton.json")
    source = keypoint_set(targets.pop(SET_KEY), skeleton)
    native = _build_native_set(skeleton)
    rows = []
    for name, target in targets.items():
        base = native if source.find_index(target) is None else source
        if (index := base.find_index(target)) is None:
            reason = (
                "is a surface point that this model or dataset does not have"
                if name == target
                else f"refers to {target!r}, which is not in the {source.name} set"
            )
            raise PetTrackError(f"the keypoint {name!r} {reason}")
        rows.append((base, index))
    if duplicates := [name for name, row in zip(targets, rows, strict=True) if rows.count(row) > 1]:
        raise PetTrackError(
            f"the keypoints {format_list(duplicates)} name one point more than once"
        )
    indices = {row: index for index, row in enumerate(rows)}

    def stack_weights(species: str) -> np.ndarray:
        return np.array([base.get_weights(species)[index] for base, index in rows])

    return KeypointSet(
        name=USER_SET_NAME,
        names=tuple(targets),
        flip_index=tuple(
            indices.get((base, base.flip_index[index]), indices[base, index])
            for base, index in rows
        ),
        edges=_connect_keypoints(stack_weights("").argmax(axis=1), skeleton),
        sigmas=np.array([base.sigmas[index] for base, index in rows]),
        pck=source.pck,
        weights=stack_weights(""),
        species_weights={species: stack_weights(species) for species in source.species_weights},
        spellings={
            normalize_keypoint_name(name): index
            for names in (targets.values(), targets)
            for index, name in enumerate(names)
        },
        aliases={name: index for index, name in enumerate(targets)},
    )


def _connect_keypoints(
    native_indices: np.ndarray, skeleton: Skeleton
) -> tuple[tuple[int, int], ...]:
    """Return the minimum spanning tree of some keypoints, by their distance in bones."""
    from scipy.sparse import csgraph

    adjacency = np.zeros((len(skeleton.keypoint_names),) * 2)
    adjacency[tuple(np.transpose(skeleton.edges))] = 1
    distances = csgraph.shortest_path(adjacency, directed=False)[
        np.ix_(native_indices, native_indices)
    ]
    # A distance of 0 would mean that there is no edge.
    starts, ends = csgraph.minimum_spanning_tree(distances + 1).nonzero()
    return tuple(zip(starts.tolist(), ends.tolist(), strict=True))


@cache
def _load_definitions() -> dict[str, Any]:
    return dict(yaml.safe_load(resources.files().joinpath("keypoint_sets.yaml").read_bytes()))


def _build_native_set(skeleton: Skeleton) -> KeypointSet:
    definition = _load_definitions()["native"]
    names = skeleton.keypoint_names
    sigmas = [
        min(
            definition["sigma_by_word"].get(word, definition["sigma"])
            for word in normalize_keypoint_name(name) or ("",)
        )
        for name in names
    ]
    return KeypointSet(
        name="native",
        names=names,
        flip_index=skeleton.flip_index,
        edges=skeleton.edges,
        sigmas=np.array(sigmas),
        pck=PckRule(**definition["pck"]),
        weights=np.eye(len(names)),
        species_weights={},
        spellings={
            normalize_keypoint_name(spelling): index
            # In reverse, so that a surface point does not shadow a built-in keypoint.
            for index, name in reversed(list(enumerate(names)))
            for spelling in (name, *definition["synonyms"].get(name, ()))
        },
        aliases={name: index for index, name in enumerate(names)},
    )


def _build_public_set(set_name: str, skeleton: Skeleton | None) -> KeypointSet:
    definition = _load_definitions()[set_name]
    entries = definition["points"]
    indices = {name: index for index, name in enumerate(entries)}
    mirrors = {name: entry["mirror"] for name, entry in entries.items() if "mirror" in entry}
    mirrors |= {left: right for right, left in mirrors.items()}

    def build_weights(species: str) -> np.ndarray:
        if skeleton is None:
            return np.empty((len(entries), 0))
        return np.array([_build_weight_row(entries, name, species, skeleton) for name in entries])

    species_names = {species for entry in entries.values() for species in entry.get("species", {})}
    return KeypointSet(
        name=set_name,
        names=tuple(entries),
        flip_index=tuple(indices[mirrors.get(name, name)] for name in entries),
        edges=tuple(
            (indices[a], indices[b]) for chain in definition["chains"] for a, b in pairwise(chain)
        ),
        sigmas=np.array([entry["sigma"] for entry in entries.values()]),
        pck=PckRule(**definition["pck"]),
        weights=build_weights(""),
        species_weights={species: build_weights(species) for species in species_names},
        spellings={
            normalize_keypoint_name(spelling): indices[name]
            for name, entry in entries.items()
            for spelling in (name, *entry.get("synonyms", ()))
        },
    )


def _build_weight_row(
    entries: Mapping[str, Any], name: str, species: str, skeleton: Skeleton
) -> np.ndarray:
    """Return the (P,) blend weights of the keypoint ``name``."""
    entry = entries[name]
    if "mirror" in entry:
        return _build_weight_row(entries, entry["mirror"], species, skeleton)[
            list(skeleton.flip_index)
        ]
    blend = entry.get("species", {}).get(species, entry.get("blend", {name: 1}))
    if missing := [native for native in blend if native not in skeleton.keypoint_names]:
        raise PetTrackError(f"the skeleton has no {format_list(missing)}, which {name} requires")
    return np.array([blend.get(native, 0.0) for native in skeleton.keypoint_names], dtype=float)
