"""Match paths that were written under another root to files, by their longest common suffix.

These functions work on strings and do not access the file system.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote

_MAX_SUFFIX_PARTS = 16

type PathParts = tuple[str, ...]
# For each file, the names that match it, with the number of trailing parts in common.
type _Candidates = dict[str, list[tuple[int, str]]]


@dataclass(frozen=True)
class SuffixMatches:
    """The file of each matched name, and an error message for each ambiguous name."""

    files: dict[str, str]
    ambiguities: dict[str, str]


def normalize_path(file_name: str) -> str:
    """Return ``file_name`` with forward slashes, in Unicode NFC form."""
    return str(PurePosixPath(unicodedata.normalize("NFC", file_name).replace("\\", "/")))


def split_path(file_name: str) -> PathParts:
    """Split ``file_name`` into case-folded parts, which compare as on Windows and macOS."""
    return PurePosixPath(normalize_path(file_name).casefold()).parts


def match_path_suffixes(
    names: Iterable[str], files: Iterable[str], resolved: Mapping[str, str], root_name: str = ""
) -> SuffixMatches:
    """Assign each name the file with the longest common suffix, if that is unique both ways.

    Args:
        names: The paths to match.
        files: The existing files, relative to the root directory.
        resolved: The files of the names that resolve directly. A name in the same directory as
            one of those refers to a deleted file, and is not matched.
        root_name: The name of the root directory.
    """
    index = _SuffixIndex(files)
    resolved_directories = {split_path(name)[:-1] for name in resolved}
    candidates: _Candidates = defaultdict(list)
    ambiguities = {}
    for name in names:
        if split_path(name)[:-1] in resolved_directories:
            continue
        length, matches = index.find_matches(name)
        if len(matches) > 1:
            ambiguities[name] = (
                f"{name!r} matches several files, such as {matches[0]!r} and {matches[1]!r}"
            )
        elif matches:
            candidates[matches[0]].append((length, name))
    resolved_files = set(resolved.values())
    assigned: dict[str, str] = {}
    for file, pairs in _exclude_sibling_roots(candidates, root_name).items():
        max_length = max((length for length, _ in pairs), default=0)
        best_names = [name for length, name in pairs if length == max_length]
        if len(set(map(split_path, best_names))) > 1:
            ambiguities |= {
                name: f"{name!r} is one of several paths that match {file!r}" for name in best_names
            }
        elif file not in resolved_files:
            assigned |= dict.fromkeys(best_names, file)
    return SuffixMatches(assigned, ambiguities)


class _SuffixIndex:
    """Files by every suffix of their paths, for lookups in constant time."""

    def __init__(self, files: Iterable[str]) -> None:
        self._by_path: dict[PathParts, list[str]] = defaultdict(list)
        self._by_suffix: dict[PathParts, list[str]] = defaultdict(list)
        self._directory_suffixes: set[PathParts] = set()
        for file in files:
            parts = split_path(file)
            self._by_path[parts].append(file)
            self._directory_suffixes.update(_iterate_suffixes(parts[:-1]))
            for suffix in _iterate_suffixes(parts):
                self._by_suffix[suffix].append(file)

    def find_matches(self, name: str) -> tuple[int, list[str]]:
        """Return the length of the longest indexed suffix of ``name``, and the files with it."""
        # Annotation servers write URLs, and Label Studio puts a local path after "?d=".
        for variant in (name, unquote(name.rpartition("?d=")[2].partition("?")[0])):
            parts = split_path(variant)
            if suffix := next(filter(self._by_suffix.get, _iterate_suffixes(parts)), None):
                files = self._by_path.get(suffix) or self._by_suffix[suffix]
                return len(suffix), [] if self._is_in_other_directory(
                    parts, len(suffix), files[0]
                ) else files
        return 0, []

    def _is_in_other_directory(self, parts: PathParts, suffix_length: int, file: str) -> bool:
        """Return whether ``parts`` is a missing file of another directory of the same tree."""
        if len(parts) == suffix_length:
            return False
        name_prefix, file_prefix = parts[:-suffix_length], split_path(file)[:-suffix_length]
        are_siblings = bool(file_prefix) and name_prefix[-2:-1] == file_prefix[-2:-1]
        return are_siblings or parts[-suffix_length - 1 : -1] in self._directory_suffixes


def _exclude_sibling_roots(candidates: _Candidates, root_name: str) -> _Candidates:
    """If the root is ``day1`` and some names contain it, drop base-name matches from ``day2``."""
    root = split_path(root_name)
    directories = {
        name: split_path(name)[:-1] for pairs in candidates.values() for _, name in pairs
    }
    root_parents = {parts[:-1] for parts in directories.values() if root and parts[-1:] == root}
    excluded = {
        name
        for name, parts in directories.items()
        if parts and parts[:-1] in root_parents and parts[-1:] != root
    }
    return {
        file: [(length, name) for length, name in pairs if length > 1 or name not in excluded]
        for file, pairs in candidates.items()
    }


def _iterate_suffixes(parts: PathParts) -> Iterator[PathParts]:
    """Yield the suffixes of ``parts``, longest first."""
    return (parts[-length:] for length in range(min(len(parts), _MAX_SUFFIX_PARTS), 0, -1))
