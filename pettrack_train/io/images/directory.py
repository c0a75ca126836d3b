"""Resolve the image paths of an annotation file, which may come from another machine."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pettrack_train.core.messages import log_note
from pettrack_train.io.images.path_matching import PathParts, match_path_suffixes, split_path


def walk_files(directory: Path) -> Iterator[Path]:
    """Yield the files under ``directory``, excluding hidden files and overlays of ``predict``.

    A subdirectory that is a symbolic link or is unreadable is yielded instead of its content.
    """
    errors: list[OSError] = []
    for parent, subdirectories, files in os.walk(directory, onerror=errors.append):
        excluded = "overlays" if "predictions.json" in files else None
        subdirectories[:] = [
            name for name in subdirectories if not name.startswith(".") and name != excluded
        ]
        links = [name for name in subdirectories if Path(parent, name).is_symlink()]
        yield from (Path(parent, name) for name in files + links if not name.startswith("."))
    yield from (Path(error.filename) for error in errors)


@dataclass(frozen=True)
class ResolvedPaths:
    """For each file name in an annotation file, either its path or an error message."""

    paths: dict[str, Path]
    errors: dict[str, str]


class ImageDirectory:
    """The root directory of an annotation file's image paths. Directory listings are cached."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._list_entries = cache(_list_entries)

    def resolve_path(self, file_name: str) -> Path | None:
        """Return the file at ``file_name``, ignoring slash style, case and Unicode form."""
        path = self._root
        try:
            for part in Path(file_name.replace("\\", "/")).parts:
                candidates = [path / part]
                if not candidates[0].exists():
                    candidates = self._list_entries(path).get(split_path(part), [])
                if len(candidates) != 1:
                    return None
                (path,) = candidates
            return path if path.is_file() else None
        except OSError, ValueError:
            return None

    def resolve_paths(self, file_names: Iterable[str]) -> ResolvedPaths:
        """Resolve each name directly, or else to the file with the longest common path suffix."""
        direct_paths = {name: self.resolve_path(name) for name in file_names}
        paths = {name: path for name, path in direct_paths.items() if path}
        unresolved = [name for name in direct_paths if name not in paths]
        if not unresolved:
            return ResolvedPaths(paths, {})
        matches = match_path_suffixes(
            unresolved,
            sorted(map(self._make_relative, walk_files(self._root))),
            {name: self._make_relative(path) for name, path in paths.items()},
            self._root.resolve().name,
        )
        if matches.files:
            name, file = next(iter(matches.files.items()))
            log_note(
                logging.getLogger(__name__),
                f"Images matched by path suffix: {len(matches.files):,}, "
                f"for example {name!r} at {self._root / file}.",
            )
        paths |= {name: self._root / file for name, file in matches.files.items()}
        errors = {
            name: f"{matches.ambiguities.get(name, f'there is no file {name!r}')} in {self._root}"
            for name in unresolved
            if name not in paths
        }
        return ResolvedPaths(paths, errors)

    def _make_relative(self, path: Path) -> str:
        absolute, root = path.absolute(), self._root.absolute()
        return str(absolute.relative_to(root) if absolute.is_relative_to(root) else absolute)


def _list_entries(directory: Path) -> dict[PathParts, list[Path]]:
    """Group the entries of ``directory`` by their case-folded name."""
    entries = defaultdict(list)
    for path in directory.iterdir():
        entries[split_path(path.name)].append(path)
    return entries
