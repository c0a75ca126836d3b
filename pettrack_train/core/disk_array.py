"""Arrays in temporary files, which keep memory use independent of a video's length."""

import mmap
import os
import tempfile
import weakref
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import DTypeLike

from pettrack_train.core.time_series import iter_blocks
from pettrack_train.errors import PetTrackError


class FrameArray(Protocol):
    """A read-only array with frames on axis 0: an ndarray, an HDF5 dataset or a DiskArray.

    Index it with integers, slices and at most one strictly increasing index array.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""

    def __getitem__(self, key: Any, /) -> np.ndarray: ...


class DiskArray:
    """A growable array in an anonymous temporary file, which is deleted with the object."""

    def __init__(self, row_shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape = (0, *row_shape)
        self._dtype = np.dtype(dtype)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @classmethod
    def from_array(cls, source: FrameArray) -> Self:
        """Copy ``source`` block by block, as float32."""
        copy = cls(source.shape[1:], np.float32)
        for block in iter_blocks(source.shape[0]):
            copy.append(source[block])
        return copy

    def append(self, rows: np.ndarray) -> None:
        """Append ``rows`` (N, *row_shape) along axis 0."""
        content = np.asarray(rows, self._dtype).tobytes()
        try:
            with os.fdopen(self._file.fileno(), "ab", closefd=False) as file:
                file.write(content)
        except OSError as error:
            raise PetTrackError(
                f"cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}; "
                "set TMPDIR to another directory"
            ) from error
        self.shape = (self.shape[0] + len(rows), *self.shape[1:])

    def __getitem__(self, key: Any, /) -> np.ndarray:
        return np.array(self._map_file()[key])

    def __setitem__(self, key: Any, values: np.ndarray) -> None:
        self._map_file()[key] = values

    def _map_file(self) -> np.ndarray:
        """Map the file for one access. A persistent mapping would keep its pages resident."""
        buffer = None if 0 in self.shape else mmap.mmap(self._file.fileno(), 0)
        return np.ndarray(self.shape, self._dtype, buffer)
