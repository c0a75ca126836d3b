"""Assign each input a unique output directory name that is stable across runs."""

import os
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, count
from pathlib import Path

from pettrack_train.io.track_file import TRACK_FILE_NAME
from pettrack_train.pipelines.batch.records import BatchInput, JobRecord

_MAX_NAME_BYTES = 200  # file systems allow 255


def assign_names(
    inputs: Sequence[BatchInput], records: Mapping[str, JobRecord], reserved_names: Collection[str]
) -> list[str]:
    """Return each input's directory name: that of its earlier results, or an unused one.

    Args:
        inputs: the inputs of this run.
        records: the records of earlier runs, by directory name.
        reserved_names: names that are in use and have no record.
    """
    names_by_path = defaultdict(list)
    for name, record in records.items():
        names_by_path[record.place].append(name)
    names = [
        next((n for n in names_by_path[item.path_digest] if item.matches_record(records[n])), "")
        for item in inputs
    ]
    used_names = set(map(_normalize_name, chain(names, reserved_names)))
    recorded_names = {_normalize_name(name): name for name in records}
    preferences = [_list_preferred_names(item.path) for item in inputs]
    counts = Counter(name for options in preferences for name in set(map(_normalize_name, options)))
    # The recorded names of the form BASE_N, by normalised base and then by content digest.
    numbered_names: dict[str, dict[str, deque[str]]] = defaultdict(lambda: defaultdict(deque))
    for normalized, name in recorded_names.items():
        base, _, suffix = normalized.rpartition("_")
        if suffix.isdecimal() and normalized not in used_names:
            numbered_names[base][records[name].content].append(name)
    # Inputs with the same base share one counter, so that no suffix is tried twice.
    suffixes: dict[str, Iterator[int]] = defaultdict(lambda: count(1))

    def iterate_candidates(item: BatchInput, options: list[str]) -> Iterator[str]:
        yield from (name for name in options if counts[_normalize_name(name)] == 1)
        base = _normalize_name(options[0])
        while numbered_names[base] and (matches := numbered_names[base][item.content_digest]):
            yield matches.popleft()
        for suffix in suffixes[base]:
            yield f"{options[0]}_{suffix}"

    for index, (item, options) in enumerate(zip(inputs, preferences, strict=True)):
        candidates = iterate_candidates(item, options)
        names[index] = names[index] or next(
            name
            for name in (recorded_names.get(_normalize_name(c), c) for c in candidates)
            if _normalize_name(name) not in used_names
            and (name not in records or item.matches_record(records[name]))
        )
        used_names.add(_normalize_name(names[index]))
    return names


def _list_preferred_names(path: Path) -> list[str]:
    """Return the stem of ``path``, its name with the suffix, and its stem after its parent's."""
    path = Path(os.path.normpath(path.absolute()))
    path = path.parent if path.name == TRACK_FILE_NAME else path
    stem = path.name if path.is_dir() else path.stem
    names = stem, path.name.replace(".", "_"), f"{path.parent.name}_{stem}"
    truncated = (name.encode(errors="replace")[:_MAX_NAME_BYTES] for name in names)
    # A leading dot would hide the directory, and Windows drops trailing dots and spaces.
    return [name.decode(errors="ignore").strip(". ") or "video" for name in truncated]


def _normalize_name(name: str) -> str:
    """Normalise ``name`` as the case-insensitive file systems of Windows and macOS do."""
    return unicodedata.normalize("NFC", name).casefold()
