"""Read and write ``.npz`` files without pickle, within a size limit."""

import io
import zipfile
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .errors import SynthError
from .files import write_atomically

MAX_UNPACKED_BYTES = 1 << 30


def read_arrays(path: Path, keys: Collection[str] | None = None) -> dict[str, np.ndarray]:
    """Return the arrays in the ``.npz`` file ``path``: all of them, or those named in ``keys``.

    Raises:
        SynthError: The file is unreadable, too large, or contains pickled objects.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise SynthError(f"{path} unpacks to more than the limit of 1 GiB")
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                for name in archive.namelist()
                if keys is None or name.removesuffix(".npy") in keys
            }
    except OSError as error:
        raise SynthError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise SynthError(f"{path} is not an .npz of plain arrays: {error}") from error


def encode_arrays(arrays: Mapping[str, Any]) -> bytes:
    """Return ``arrays`` as the contents of an ``.npz`` file. Equal arrays give equal bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.asarray(array), allow_pickle=False)
    return buffer.getvalue()


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write ``arrays`` to the ``.npz`` file ``path`` atomically, creating its directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, encode_arrays(arrays))
