"""A least-recently-used disk cache of ONNX graphs with their weights.

Entries are verified by checksums on every use. There is no lock: a process that misses builds the
entry privately and publishes it by a rename, so a suspended process blocks no other.
"""

import json
import logging
import os
import shutil
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pettrack_train.errors import PetTrackError
from pettrack_train.io.atomic import PARTIAL_SUFFIX, compute_digest, write_json

logger = logging.getLogger(__name__)

MAX_CACHE_ENTRIES = 10
CHECKSUM_FILE = "checksums.json"
_MAX_STAGING_AGE_SECONDS = 86_400  # an older staging directory belongs to a killed process
_CHUNK_BYTES = 2**20


@contextmanager
def open_cache_entry(key: Any, write_entry: Callable[[Path], None]) -> Iterator[Path]:
    """Yield a directory with the verified files of ``key``, which consists of JSON values.

    If the entry is missing or damaged, ``write_entry`` first fills a directory. Read the files
    inside the block, because they may be deleted afterwards.
    """
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pettrack", "graphs")
    directory = root / compute_digest(key)
    if directory.exists():
        with suppress(OSError):  # a read-only cache is usable
            os.utime(directory)
        if _is_intact(directory):
            yield directory
            return
        logger.debug("Rebuilding the damaged cache entry %s", directory)
        shutil.rmtree(directory, ignore_errors=True)
    staging_directory = root / f"{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
    try:
        staging_directory.mkdir(parents=True)
    except OSError as error:
        raise PetTrackError(
            f"cannot write {root}: {error.strerror}; set XDG_CACHE_HOME to another directory"
        ) from error
    try:
        _evict_entries(root)
        write_entry(staging_directory)
        write_json(staging_directory / CHECKSUM_FILE, _compute_checksums(staging_directory))
        try:
            staging_directory.rename(directory)
        except OSError:  # another process has published the entry, or holds the damaged one open
            directory = staging_directory
        yield directory
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _compute_checksums(directory: Path) -> dict[str, int]:
    """Return the CRC-32 of each of an entry's files, by name."""
    checksums = {path.name: 0 for path in directory.iterdir() if path.name != CHECKSUM_FILE}
    for name in checksums:
        with (directory / name).open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                checksums[name] = zlib.crc32(chunk, checksums[name])
    return checksums


def _is_intact(directory: Path) -> bool:
    try:
        expected = json.loads((directory / CHECKSUM_FILE).read_bytes())
        return bool(expected == _compute_checksums(directory))
    except OSError, ValueError:
        return False


def _evict_entries(root: Path) -> None:
    """Make room for one entry, and delete abandoned staging directories."""
    mtimes = {}
    for path in root.iterdir():
        with suppress(FileNotFoundError):  # deleted by another process
            mtimes[path] = path.stat().st_mtime
    paths = sorted(mtimes, key=mtimes.__getitem__)
    entries = [path for path in paths if path.suffix != PARTIAL_SUFFIX]
    for path in paths:
        is_abandoned = path not in entries and time.time() - mtimes[path] > _MAX_STAGING_AGE_SECONDS
        if is_abandoned or path in entries[: 1 - MAX_CACHE_ENTRIES]:
            shutil.rmtree(path, ignore_errors=True)
