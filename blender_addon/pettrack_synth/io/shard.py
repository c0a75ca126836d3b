"""Stream samples into one HDF5 shard."""

import itertools
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np

from ..labels.sample import Sample
from ..labels.schema import SKELETON_ATTRIBUTES, iterate_rows
from ..utils.errors import SynthError

FORMAT_VERSION = 1
_MAX_TEXT_BYTES = 64
_MIN_COMPRESSED_ROW_BYTES = 4096
_BUFFER_BYTES = 65536
_SCALARS_PER_CHUNK = 64
_COMPRESSION_LEVEL = 1
_FLETCHER_MODULUS = 65535


def _compute_fletcher32(data: bytes) -> bytes:
    """Return HDF5's Fletcher-32 checksum of ``data``, which must have a non-zero byte."""
    words = np.frombuffer(data + bytes(len(data) % 2), ">u2")
    sums = np.cumsum(words, dtype=np.int64)
    # The sums are in ones' complement, so a multiple of the modulus is stored as the modulus.
    totals = np.array([sums[-1], (sums % _FLETCHER_MODULUS).sum()])
    return ((totals - 1) % _FLETCHER_MODULUS + 1).astype("<u2").tobytes()


def _encode_chunk(row: np.ndarray) -> bytes:
    """Apply HDF5's shuffle, deflate and Fletcher-32 filters to ``row``, faster than HDF5 does."""
    byte_planes = np.ascontiguousarray(row).view(np.uint8).reshape(-1, row.itemsize).T
    # Run-length matching is faster, and on one channel it compresses as well as a full search.
    strategy = zlib.Z_RLE if row.ndim == 2 else zlib.Z_DEFAULT_STRATEGY
    compressor = zlib.compressobj(_COMPRESSION_LEVEL, strategy=strategy)
    compressed = compressor.compress(np.ascontiguousarray(byte_planes).data) + compressor.flush()
    return compressed + _compute_fletcher32(compressed)


class _BufferedDataset:
    """An HDF5 dataset that grows by rows. Small rows are buffered, as each h5py call is slow."""

    def __init__(self, file: h5py.File, name: str, row: np.ndarray) -> None:
        is_compressed = row.nbytes >= _MIN_COMPRESSED_ROW_BYTES
        self._dataset = file.create_dataset(
            name,
            shape=(0, *row.shape),
            maxshape=(None,) * (1 + row.ndim) if row.size == 0 else (None, *row.shape),
            dtype=row.dtype,
            chunks=(1, *(max(n, 1) for n in row.shape)) if row.ndim else (_SCALARS_PER_CHUNK,),
            compression="gzip" if is_compressed else None,
            compression_opts=_COMPRESSION_LEVEL if is_compressed else None,
            shuffle=is_compressed and row.itemsize > 1,
            fletcher32=True,
            track_times=False,
        )
        self._is_compressed = is_compressed
        self._rows: list[np.ndarray] = []
        self._row_count = 0

    def append_row(self, row: np.ndarray) -> None:
        self._rows.append(row)
        if len(self._rows) * row.nbytes >= _BUFFER_BYTES:
            self.flush_rows()

    def flush_rows(self) -> None:
        if not self._rows:
            return
        dataset, start = self._dataset, self._row_count
        self._row_count += len(self._rows)
        dataset.resize(self._row_count, axis=0)
        if self._is_compressed:
            for index, row in enumerate(self._rows, start):
                # HDF5 does not validate the data type and the shape of an encoded chunk.
                values = np.broadcast_to(np.asarray(row, dataset.dtype), dataset.chunks[1:])
                dataset.id.write_direct_chunk((index, *[0] * row.ndim), _encode_chunk(values))
        else:
            dataset[start:] = np.stack(self._rows)
        self._rows.clear()


def _encode_text(name: str, text: str) -> np.ndarray:
    """Return ``text`` with a fixed length, as HDF5 cannot checksum variable-length strings."""
    if len(text.encode()) > _MAX_TEXT_BYTES:
        raise SynthError(f"{name} {text!r} is longer than {_MAX_TEXT_BYTES} bytes")
    return np.array(text.encode(), dtype=h5py.string_dtype("utf-8", _MAX_TEXT_BYTES))


def write_shard(target: Path | BinaryIO, samples: Iterable[Sample]) -> None:
    """Write each of ``samples`` to ``target`` as it arrives, in constant memory."""
    # Without a chunk cache, a full disk fails the write that hit it, and not the final close.
    with h5py.File(target, "w", locking=False, rdcc_nbytes=0) as file:
        remaining = iter(samples)
        first = list(itertools.islice(remaining, 1))
        attributes = SKELETON_ATTRIBUTES | (first[0].attributes if first else {})
        file.attrs.update(format_version=FORMAT_VERSION, **attributes)
        datasets: dict[str, _BufferedDataset] = {}
        for name, value in iterate_rows(itertools.chain(first, remaining)):
            row = _encode_text(name, value) if isinstance(value, str) else np.asarray(value)
            if name not in datasets:
                datasets[name] = _BufferedDataset(file, name, row)
            datasets[name].append_row(row)
        for dataset in datasets.values():
            dataset.flush_rows()
