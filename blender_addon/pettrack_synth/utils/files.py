"""Atomic writes and checksums."""

import hashlib
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

PARTIAL_SUFFIX = ".partial"


@dataclass(frozen=True)
class Checksum:
    """The size and SHA-256 digest of a file. The field names are keys of ``dataset.json``."""

    bytes: int
    sha256: str


def compute_checksum(path: Path) -> Checksum:
    """Read the file ``path`` and return its checksum."""
    with path.open("rb") as file:
        return Checksum(path.stat().st_size, hashlib.file_digest(file, "sha256").hexdigest())


def detect_corruption(path: Path, expected: Checksum) -> str | None:
    """Return "missing", "truncated" or "altered", or None if ``path`` matches ``expected``."""
    if not path.is_file():
        return "missing"
    if path.stat().st_size < expected.bytes:
        return "truncated"
    return None if compute_checksum(path) == expected else "altered"


def create_partial_path(path: Path) -> Path:
    """Return a unique hidden path to write to before renaming it to ``path``.

    Stale partial files of ``path`` are deleted, so the caller must hold the lock that covers it.
    """
    for stale_path in path.parent.glob(f".{path.name}.*{PARTIAL_SUFFIX}"):
        stale_path.unlink(missing_ok=True)
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")


def fsync_file(path: Path) -> None:
    """Flush ``path`` to disk, so that a power failure after a rename cannot leave it incomplete."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_atomically(path: Path, content: bytes) -> None:
    """Create or replace the file ``path`` with ``content`` in one rename."""
    partial_path = create_partial_path(path)
    try:
        partial_path.write_bytes(content)
        fsync_file(partial_path)
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)
