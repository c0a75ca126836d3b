"""``dataset.json``: a dataset's generation metadata and its list of shards."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..migrations import migrate_metadata
from ..utils.errors import SynthError
from ..utils.files import Checksum, write_atomically
from .shard import FORMAT_VERSION

INDEX_NAME = "dataset.json"
MAX_SHARDS = 100_000
# All other top-level keys are generation metadata.
_STORAGE_KEYS = ("format_version", "count", "body_models", "files", "shards")


@dataclass(frozen=True)
class ShardEntry:
    """Shard ``index``: ``count`` samples from ``start``, with a ``checksum`` once finished."""

    index: int
    start: int
    count: int
    checksum: Checksum | None = None

    @property
    def file_name(self) -> str:
        return f"shard-{self.index:06d}.h5"

    @property
    def stop(self) -> int:
        return self.start + self.count


@dataclass(frozen=True)
class DatasetIndex:
    """The contents of ``dataset.json``.

    Attributes:
        metadata: The generator version, seed, config and assets, which determine the samples.
        shards: All planned shards, finished or not.
        body_models: The file name of each animal's body model.
        files: The checksum of each file that is not a shard, by relative path.
    """

    metadata: dict[str, Any]
    shards: tuple[ShardEntry, ...] = ()
    body_models: dict[str, str] = field(default_factory=dict)
    files: dict[str, Checksum] = field(default_factory=dict)

    @property
    def count(self) -> int:
        """The number of planned samples."""
        return self.shards[-1].stop if self.shards else 0

    def extend_to(self, count: int, shard_size: int) -> "DatasetIndex":
        """Return a copy with new shards of ``shard_size`` appended, up to ``count`` samples."""
        starts = range(self.count, count, shard_size)
        if len(self.shards) + len(starts) > MAX_SHARDS:
            raise SynthError(
                f"a dataset holds at most {MAX_SHARDS:,} shards; "
                f"increase --shard-size from {shard_size}"
            )
        new_shards = (
            ShardEntry(shard_index, start, min(shard_size, count - start))
            for shard_index, start in enumerate(starts, len(self.shards))
        )
        return replace(self, shards=(*self.shards, *new_shards))

    def trim_to(self, count: int) -> "DatasetIndex":
        """Return a copy without the trailing unfinished shards that start at or after ``count``."""
        shards = list(self.shards)
        while shards and shards[-1].start >= count and shards[-1].checksum is None:
            shards.pop()
        return replace(self, shards=tuple(shards))

    def replace_shard(self, shard: ShardEntry) -> "DatasetIndex":
        """Return a copy in which ``shard`` replaces the entry at ``shard.index``."""
        shards = (*self.shards[: shard.index], shard, *self.shards[shard.index + 1 :])
        return replace(self, shards=shards)


def _parse_shards(entries: list[dict[str, Any]]) -> Iterator[ShardEntry]:
    start = 0
    for shard_index, entry in enumerate(entries):
        checksum = Checksum(int(entry["bytes"]), entry["sha256"]) if entry["sha256"] else None
        shard = ShardEntry(shard_index, start, int(entry["count"]), checksum)
        if (entry["file"], entry["start"]) != (shard.file_name, start) or shard.count < 1:
            raise ValueError(f"shards[{shard_index}] does not follow the previous shard: {entry}")
        start = shard.stop
        yield shard


def read_index(directory: Path) -> DatasetIndex:
    """Read and validate the ``dataset.json`` in ``directory``."""
    path = directory / INDEX_NAME
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] != FORMAT_VERSION:
            raise SynthError(
                f"{path} has format_version {content['format_version']!r}, "
                f"and this generator writes {FORMAT_VERSION}; choose another --out"
            )
        for name, record in content.get("assets", {}).items():
            # The record of a rig's poses also names that rig.
            if record.keys() - {"animal"} != {"sha256", "licence", "credit"}:
                raise ValueError(f"assets.{name} must have sha256, licence and credit")
        metadata = {key: value for key, value in content.items() if key not in _STORAGE_KEYS}
        return DatasetIndex(
            metadata=migrate_metadata(metadata),
            shards=tuple(_parse_shards(content["shards"])),
            body_models=dict(content["body_models"]),
            files={name: Checksum(**entry) for name, entry in content["files"].items()},
        )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        reason = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise SynthError(f"{path} is not the index of a PetTrack dataset: {reason}") from error


def write_index(directory: Path, index: DatasetIndex) -> None:
    """Replace the ``dataset.json`` in ``directory`` atomically. The caller holds the index lock."""
    header = {
        "format_version": FORMAT_VERSION,
        "count": index.count,
        **index.metadata,
        "body_models": index.body_models,
        "files": {name: vars(checksum) for name, checksum in index.files.items()},
    }
    entries = (
        {"file": shard.file_name, "start": shard.start, "count": shard.count}
        | (vars(shard.checksum) if shard.checksum else {"bytes": None, "sha256": None})
        for shard in index.shards
    )
    # One line per shard keeps the file readable, and lets json use its C encoder.
    shard_lines = ",\n    ".join(map(json.dumps, entries))
    header_text = json.dumps(header, indent=2).removesuffix("\n}")
    text = f'{header_text},\n  "shards": [\n    {shard_lines}\n  ]\n}}\n'
    write_atomically(directory / INDEX_NAME, text.encode())
