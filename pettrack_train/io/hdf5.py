"""Create HDF5 files so that a full disk raises ``OSError``.

After a failed write, the HDF5 library cannot close the file, and crashes the process at exit.
"""

import io
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py


class _ErrorDeferringFile(io.FileIO):
    """A file that reports success for every write, and keeps the first error in ``error``."""

    error: OSError | None = None

    def write(self, data: Buffer, /) -> int:
        view, written = memoryview(data).cast("B"), 0
        while written < len(view) and not self.error:
            try:
                written += super().write(view[written:])
            except OSError as error:
                self.error = error
        return len(view)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0


@contextmanager
def create_hdf5_file(path: Path) -> Iterator[h5py.File]:
    """Yield a new HDF5 file. If a write fails, delete it and raise when the block ends."""
    with _ErrorDeferringFile(path, "x+") as stream, h5py.File(stream, "w") as file:
        yield file
    if stream.error:
        path.unlink()
        raise OSError(stream.error.errno, stream.error.strerror, str(path))
