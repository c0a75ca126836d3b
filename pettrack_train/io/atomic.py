"""Atomic file writes, and digests of JSON values."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from pettrack_train.errors import PetTrackError

PARTIAL_SUFFIX = ".partial"


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """Write ``content`` to a temporary file and rename it, so ``path`` is never incomplete."""
    temp_path = path.with_name(f"{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temp_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temp_path.replace(path)
    except OSError as error:
        raise PetTrackError(f"cannot write {path}: {error.strerror}") from error


def write_json(path: Path, values: Any) -> None:
    """Write ``values`` to ``path`` as JSON, atomically."""
    write_atomically(path, json.dumps(values, indent=1).encode() + b"\n")


def compute_digest(values: Any) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of JSON-serializable ``values``."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
