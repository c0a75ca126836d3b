"""Identify the keypoint set of an annotation file from its keypoint names."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pettrack_train.core.messages import format_list, log_note
from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.keypoint_map import SET_KEY, KeypointMap, normalize_map_key
from pettrack_train.io.annotations.keypoint_sets import SET_NAMES, KeypointSet, keypoint_set
from pettrack_train.io.annotations.keypoint_suggestions import suggest_keypoint_name

logger = logging.getLogger(__name__)


class NoMatchingKeypointsError(PetTrackError):
    """None of an annotation file's keypoint names is in a built-in set."""


def match_keypoint_set(
    names: Sequence[str],
    skeleton: Skeleton | None,
    keypoint_map: KeypointMap | None = None,
    keypoints: StrPath | None = None,
) -> KeypointSet:
    """Return the set that contains the largest number of ``names``, with them as its ``aliases``.

    Among sets that define those names identically, the smallest is returned. Names that are not
    in the set are reported with ``log_note``. ``keypoints``, a set's name or a keypoints file,
    overrides the choice.

    Raises:
        NoMatchingKeypointsError: If no name is in the set.
        PetTrackError: If equally good sets define a name differently, and ``keypoint_map`` does
            not select one.
    """
    keypoint_map = keypoint_map or KeypointMap()
    targets = {name: target for name in names if (target := keypoint_map.get_target(name))}
    sets = [keypoint_set(name, skeleton) for name in SET_NAMES if skeleton or name != "native"]
    native_names = skeleton.keypoint_names if skeleton else ()
    _validate_targets(keypoint_map, targets, sets, native_names)
    if source := keypoints or keypoint_map.set_name:
        selected = keypoint_set(source, skeleton)
    else:
        selected = _select_set(sets, targets, keypoint_map)
    selected = add_aliases(selected, names, keypoint_map)
    unknown = selected.find_unknown_names(list(targets))
    hint = _format_map_hint(unknown, selected, native_names, keypoint_map)
    if len(unknown) == len(targets):
        missing = f"{source or 'PetTrack'} has no {format_list(unknown)}"
        cause = f"{missing}. {hint}" if targets else "the keypoint map drops them all"
        raise NoMatchingKeypointsError(f"none of the keypoints can be used: {cause}")
    if unknown:
        log_note(
            logger,
            f"Keypoints ignored because they are not in the {selected.name} set: "
            f"{format_list(unknown, len(unknown))}. {hint}",
        )
    if unused := sorted(set(keypoint_map.targets) - set(map(normalize_map_key, names))):
        log_note(
            logger,
            f"{keypoint_map.path} has names that the annotations lack: {format_list(unused)}.",
        )
    return selected


def add_aliases(
    keypoints: KeypointSet, names: Sequence[str], keypoint_map: KeypointMap
) -> KeypointSet:
    """Return a copy of ``keypoints`` that resolves each of ``names`` through ``keypoint_map``."""
    targets = {name: keypoint_map.get_target(name) for name in names}
    aliases = {
        name: keypoints.find_index(target) if target else None for name, target in targets.items()
    }
    return replace(keypoints, aliases=aliases)


def has_conflicting_definition(first: KeypointSet, second: KeypointSet, name: str) -> bool:
    """Return whether both sets contain ``name``, but with different blend weights."""
    first_index, second_index = first.find_index(name), second.find_index(name)
    if first_index is None or second_index is None:
        return False
    return not all(
        np.array_equal(
            first.get_weights(species)[first_index], second.get_weights(species)[second_index]
        )
        for species in ("", *first.species_weights, *second.species_weights)
    )


def _select_set(
    sets: Sequence[KeypointSet], targets: Mapping[str, str], keypoint_map: KeypointMap
) -> KeypointSet:
    matched = {
        candidate: {
            name for name, target in targets.items() if candidate.find_index(target) is not None
        }
        for candidate in sets
    }
    best = min(sets, key=lambda candidate: (-len(matched[candidate]), len(candidate.names)))
    if len({best.find_index(targets[name]) for name in matched[best]}) == len(best.names):
        return best
    conflicts = {
        candidate.name: [
            name
            for name, target in targets.items()
            if has_conflicting_definition(best, candidate, target)
        ]
        for candidate in sets
    }
    alternatives = {
        candidate.name: candidate
        for candidate in sets
        if conflicts[candidate.name] and not matched[candidate] < matched[best]
    }
    if not alternatives:
        if conflicts.get("native"):
            log_note(
                logger,
                f"Keypoints defined as in {best.name}, not as the native keypoints of the same "
                f"names: {format_list(conflicts['native'])}. `{SET_KEY}: native` in a "
                "--keypoint-map file changes that.",
            )
        return best
    candidates = {best.name: best} | alternatives
    conflicting_names = dict.fromkeys(
        name for set_name in alternatives for name in conflicts[set_name]
    )
    # The targets of a map are native names by default.
    if "native" in candidates and any(name in keypoint_map for name in conflicting_names):
        return candidates["native"]
    raise PetTrackError(
        f"the keypoints match the sets {' and '.join(candidates)}, which define "
        f"{format_list(conflicting_names)} differently; select one with a --keypoint-map file "
        "that has the line " + " or ".join(f"`{SET_KEY}: {name}`" for name in candidates)
    )


def _validate_targets(
    keypoint_map: KeypointMap,
    targets: Mapping[str, str],
    sets: Sequence[KeypointSet],
    native_names: Sequence[str],
) -> None:
    """Raise ``PetTrackError`` if ``keypoint_map`` maps to a name that is in none of ``sets``."""
    for name, target in targets.items():
        if name in keypoint_map and all(candidate.find_index(target) is None for candidate in sets):
            suggestion = suggest_keypoint_name(target, native_names)
            raise PetTrackError(
                f"{keypoint_map.path} maps {name!r} to {target!r}, which is in none of the sets "
                + ", ".join(candidate.name for candidate in sets)
                + (f"; did you mean {suggestion}?" if suggestion else "")
            )


def _format_map_hint(
    unknown_names: Iterable[str],
    keypoints: KeypointSet,
    native_names: Sequence[str],
    keypoint_map: KeypointMap,
) -> str:
    """Return a hint about ``--keypoint-map``, with suggested lines for ``unknown_names``."""
    used_names = {
        keypoints.names[index] for index in keypoints.aliases.values() if index is not None
    }
    lines = []
    for name in unknown_names:
        suggestion = None if name in keypoint_map else suggest_keypoint_name(name, native_names)
        if suggestion and suggestion not in used_names:
            used_names.add(suggestion)
            key = name if name.isidentifier() else json.dumps(name, ensure_ascii=False)
            lines.append(f"  {key}: {suggestion}")
    hint = "--keypoint-map takes a YAML file that maps your names to built-in names"
    return "\n".join([f"{hint}; check these suggestions:", *lines]) if lines else f"{hint}."
