"""``dataset.json``: the mapping from samples to shards, and the checksum of every file."""

import hashlib
import json
import logging
from bisect import bisect_right
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import numpy as np

from pettrack_train.errors import PetTrackError
from pettrack_train.io.migrations.dataset_index import is_resumable

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_MAX_LISTED_FILES = 20


@dataclass(frozen=True)
class FileRecord:
    """The size in bytes and the checksum of a file. Both are None for an unfinished shard."""

    path: Path
    size: int | None
    sha256: str | None

    @classmethod
    def from_json(cls, path: Path, entry: dict[str, Any]) -> Self:
        """Create the record of ``path`` from its entry in ``dataset.json``."""
        return cls(path, None if entry["bytes"] is None else int(entry["bytes"]), entry["sha256"])

    def find_integrity_error(self) -> str | None:
        """Describe how the file differs from this record, or return None if it matches."""
        if self.size is None or self.sha256 is None:
            return "unfinished"
        if not self.path.is_file():
            return "missing"
        if (actual_size := self.path.stat().st_size) < self.size:
            return f"truncated ({actual_size:,} of {self.size:,} bytes)"
        with self.path.open("rb") as file:
            is_intact = hashlib.file_digest(file, "sha256").hexdigest() == self.sha256
        return None if is_intact else "altered (its SHA-256 differs from the recorded one)"


class DatasetIndex:
    """The parsed ``dataset.json`` of ``directory``. Parsing it opens no shard.

    If the dataset cannot be resumed, its unfinished and missing shards are excluded.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        path = directory / "dataset.json"
        if not path.is_file():
            cause = "it has no dataset.json" if directory.is_dir() else "no such directory"
            raise PetTrackError(f"{directory} is not a dataset: {cause}")
        try:
            self.info: dict[str, Any] = json.loads(path.read_bytes())
            if self.info["format_version"] != FORMAT_VERSION:
                raise PetTrackError(
                    f"{path} has format version {self.info['format_version']}; "
                    f"this PetTrack reads version {FORMAT_VERSION}"
                )
            entries = self.info["shards"]
            self.sample_count = sum(int(entry["count"]) for entry in entries)
            if not entries or self.sample_count != self.info["count"]:
                raise ValueError(
                    f"its shards hold {self.sample_count} samples, not {self.info['count']}"
                )
            self.shard_starts = [int(entry["start"]) for entry in entries]
            self._generated_ranges = [
                (start, start + int(entry["count"]))
                for start, entry in zip(self.shard_starts, entries, strict=True)
            ]
            self.shards = [
                FileRecord.from_json(directory / entry["file"], entry) for entry in entries
            ]
            self.auxiliary_files = [
                FileRecord.from_json(directory / name, entry)
                for name, entry in self.info["files"].items()
            ]
        except KeyError as error:
            raise PetTrackError(f"{path} is damaged: it lacks {error}") from error
        except (ValueError, TypeError, AttributeError) as error:
            raise PetTrackError(f"{path} is damaged: {error}") from error
        if not is_resumable(self.info):
            absent = {shard for shard in self.shards if not (shard.sha256 and shard.path.is_file())}
            if absent:
                self.exclude_shards(absent)
                message = f"{self.sample_count:,} of the {self.info['count']:,} samples"
                if not self.shards:
                    raise PetTrackError(f"{directory} has {message} of an earlier generator")
                logger.warning("%s cannot be completed; using %s", directory, message)

    def exclude_shards(self, excluded: Collection[FileRecord]) -> None:
        """Remove the shards in ``excluded``, and index the remaining samples consecutively."""
        indices = [index for index, shard in enumerate(self.shards) if shard not in excluded]
        self.shards = [self.shards[index] for index in indices]
        self._generated_ranges = [self._generated_ranges[index] for index in indices]
        counts = (stop - start for start, stop in self._generated_ranges)
        *self.shard_starts, self.sample_count = accumulate(counts, initial=0)

    def get_generated_indices(self) -> np.ndarray:
        """Return the generator's index of each sample, which exclusion does not change."""
        return np.concatenate([np.arange(*bounds) for bounds in self._generated_ranges])

    def locate_sample(self, sample_index: int) -> tuple[Path, int]:
        """Return the path of the shard that contains ``sample_index``, and its row there."""
        shard_index = bisect_right(self.shard_starts, sample_index) - 1
        return self.shards[shard_index].path, sample_index - self.shard_starts[shard_index]

    def find_integrity_errors(self) -> dict[FileRecord, str]:
        """Hash every file, and describe each that does not match its record."""
        records = self.shards + self.auxiliary_files
        with ThreadPoolExecutor(max_workers=4) as pool:
            errors = pool.map(FileRecord.find_integrity_error, records)
        return {record: error for record, error in zip(records, errors, strict=True) if error}

    def format_integrity_errors(self, errors: Mapping[FileRecord, str]) -> str:
        """Return a message that lists the result of :meth:`find_integrity_errors`."""
        lines = [
            f"  {record.path.relative_to(self.directory).as_posix()}: {error}"
            for record, error in errors.items()
        ]
        if len(lines) > _MAX_LISTED_FILES:
            lines[_MAX_LISTED_FILES:] = [f"  and {len(lines) - _MAX_LISTED_FILES:,} more files"]
        advice = (
            "Run the same `pettrack generate` command again to regenerate only these files."
            if is_resumable(self.info)
            else "An earlier generator wrote them. Restore them, or delete damaged shards to use "
            "the others."
        )
        return "\n".join([f"{self.directory} is not intact:", *lines, advice])
