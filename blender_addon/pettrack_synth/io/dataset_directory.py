"""A dataset directory that concurrent jobs can create, resume, extend and repair."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..utils.errors import SynthError
from ..utils.files import (
    PARTIAL_SUFFIX,
    Checksum,
    compute_checksum,
    detect_corruption,
    write_atomically,
)
from .file_locks import LOCK_NAME, FileLocks
from .index import INDEX_NAME, DatasetIndex, ShardEntry, read_index, write_index

_MAX_REPORTED_DIFFERENCES = 5
_MAX_VALUE_LENGTH = 70  # characters
# Files that the system, or a job that was killed before it wrote the index, may leave behind.
_IGNORED_PATTERNS = (
    "lost+found",
    ".DS_Store",
    "Thumbs.db",
    "desktop.ini",
    LOCK_NAME,
    f".{INDEX_NAME}.*{PARTIAL_SUFFIX}",
)


def _format_value(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:_MAX_VALUE_LENGTH]}..."


def describe_differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    """Yield a message for each leaf at which the JSON values ``old`` and ``new`` differ.

    ``key`` is the dotted path of the two values.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            child_key = f"{key}.{name}" if key else name
            yield from describe_differences(old.get(name), new.get(name), child_key)
    elif old != new:
        yield f"{key} was {_format_value(old)} and is now {_format_value(new)}"


def read_recorded_metadata(path: Path) -> dict[str, Any] | None:
    """Return the generation metadata of the dataset at ``path``, or None if there is none."""
    return read_index(path).metadata if (path / INDEX_NAME).is_file() else None


def load_compatible_index(path: Path, metadata: dict[str, Any]) -> DatasetIndex:
    """Return the index at ``path``, or an empty one for a new dataset. Nothing is written.

    Raises:
        SynthError: ``path`` contains other files, or a dataset with other ``metadata``.
    """
    if path.exists() and not path.is_dir():
        raise SynthError(f"--out must be a directory, but {path} is a file")
    # List the directory before looking for the index, which another job may be creating.
    children = path.iterdir() if path.exists() else ()
    names = [child.name for child in children if not any(map(child.match, _IGNORED_PATTERNS))]
    if not (path / INDEX_NAME).exists():
        if names:
            raise SynthError(
                f"{path} is neither empty nor a dataset (it holds {min(names)!r} "
                f"but no {INDEX_NAME}); choose another --out"
            )
        return DatasetIndex(metadata)
    index = read_index(path)
    if index.metadata.get("config") == metadata.get("config") and index.metadata.get(
        "cycles_version"
    ) != metadata.get("cycles_version"):
        raise SynthError(
            f"{path} was rendered by another version of the cycles engine, so new images would "
            "look different; its finished shards remain usable. Choose another --out"
        )
    if differences := list(describe_differences(index.metadata, metadata)):
        lines = differences[:_MAX_REPORTED_DIFFERENCES]
        if len(differences) > len(lines):
            lines.append(f"and {len(differences) - len(lines)} more")
        raise SynthError(
            f"{path} holds a dataset with other settings:\n  "
            + "\n  ".join(lines)
            + "\nUse its settings to continue it, or choose another --out."
        )
    return index


class DatasetDirectory:
    """A dataset that is open for writing.

    Opening creates the dataset at ``path`` with ``metadata`` if necessary, and plans shards of
    ``shard_size`` up to ``count`` samples. If no other job is running, it also removes partial
    shards and the unfinished shards beyond ``count``.
    """

    def __init__(self, path: Path, metadata: dict[str, Any], count: int, shard_size: int) -> None:
        load_compatible_index(path, metadata)  # validate before creating the lock file
        path.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.locks = FileLocks(path)
        with self.locks.lock_index():
            index = stored_index = load_compatible_index(path, metadata)
            if self.locks.register_job():
                index = index.trim_to(count)
                for stale_path in path.glob(f".shard-*{PARTIAL_SUFFIX}"):
                    stale_path.unlink(missing_ok=True)
            index = index.extend_to(count, shard_size)
            if index != stored_index:
                write_index(path, index)

    def add_files(self, contents: dict[str, bytes], body_models: dict[str, str]) -> None:
        """Write the auxiliary files that are missing or corrupted, and record them in the index.

        Args:
            contents: The bytes of each file, by relative path.
            body_models: The file name of each animal's body model.
        """
        with self.locks.lock_index():
            stored_index = read_index(self.path)
            checksums = dict(stored_index.files)
            for name, content in contents.items():
                path = self.path / name
                if name not in checksums or detect_corruption(path, checksums[name]):
                    path.parent.mkdir(exist_ok=True)
                    write_atomically(path, content)
                    checksums[name] = compute_checksum(path)
            index = replace(stored_index, files=checksums, body_models=body_models)
            if index != stored_index:
                write_index(self.path, index)

    def commit_shard(self, shard: ShardEntry, partial_path: Path, checksum: Checksum) -> None:
        """Rename ``partial_path`` to the file of ``shard``, and record its ``checksum``."""
        with self.locks.lock_index():
            # If the process is killed after the rename, the shard is only rendered again.
            partial_path.replace(self.path / shard.file_name)
            index = read_index(self.path).replace_shard(replace(shard, checksum=checksum))
            write_index(self.path, index)

    def close(self) -> None:
        """Release all locks."""
        self.locks.close()
