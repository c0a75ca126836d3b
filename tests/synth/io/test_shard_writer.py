"""The layout, checksums and memory use of written shards."""

import tracemalloc

import h5py
import numpy as np
import pytest

from pettrack_synth.animal import skeleton
from pettrack_synth.io.shard import write_shard
from pettrack_synth.labels.sample import AnimalLabels, Sample
from pettrack_synth.utils.errors import SynthError


def create_sample(index, names=("dog",)):
    image = np.random.default_rng(index).integers(0, 8, (64, 96, 4), dtype=np.uint8)
    animals = tuple(
        AnimalLabels(
            name,
            {"bbox": np.full(4, index, np.float32), "pose_kind": "écoute"},
            {"shape": np.full(len(name), index, np.float32)},
        )
        for name in names
    )
    return Sample(index, {"image": image, "K": np.eye(3) * index}, animals)


def test_row_indices_link_animals_to_samples_and_bodies(tmp_path):
    names_by_sample = [("dog",), ("horse", "dog", "horse"), ("dog",)]
    samples = [create_sample(10 + row, names) for row, names in enumerate(names_by_sample)]
    write_shard(tmp_path / "shard.h5", samples)

    with h5py.File(tmp_path / "shard.h5") as shard:
        assert list(shard["index"]) == [10, 11, 12]
        np.testing.assert_array_equal(shard["image"], [s.frame["image"] for s in samples])
        assert list(shard["animals/sample"]) == [0, 1, 1, 1, 2]
        assert list(shard["animals/name"].asstr()) == ["dog", "horse", "dog", "horse", "dog"]
        assert list(shard["animals/bbox"][:, 0]) == [10, 11, 11, 11, 12]
        assert shard["animals/pose_kind"].asstr()[4] == "écoute"
        assert list(shard["bodies/dog/row"]) == [0, 2, 4]
        assert list(shard["bodies/horse/row"]) == [1, 3]
        assert shard["bodies/horse/shape"].shape == (2, 5)
        assert tuple(shard.attrs["keypoint_names"]) == skeleton.KEYPOINT_NAMES
        assert tuple(shard.attrs["flip_index"]) == skeleton.FLIP_INDEX


def test_rendered_arrays_are_checksummed_in_chunks_of_one_frame(tiny_dataset):
    with h5py.File(tiny_dataset / "shard-000000.h5", locking=False) as shard:
        names = []
        shard.visit(names.append)
        arrays = [shard[name] for name in names if isinstance(shard[name], h5py.Dataset)]
        assert all(array.fletcher32 and array.compression in (None, "gzip") for array in arrays)
        assert all(a.chunks == (1, *a.shape[1:]) for a in arrays if a.ndim > 1)
        assert shard["image"].compression == "gzip"


@pytest.mark.parametrize(
    ("shape", "dtype"), [((65, 67), "u1"), ((40, 41), "f4"), ((30, 31, 3), "f2"), ((4099,), "i2")]
)
def test_compressed_rows_round_trip(tmp_path, shape, dtype):
    rows = np.random.default_rng(0).uniform(0, 255, (20, *shape)).astype(dtype, order="F")
    rows[3] = 0
    samples = [Sample(index, {"values": row}, ()) for index, row in enumerate(rows)]
    write_shard(tmp_path / "shard.h5", samples)

    with h5py.File(tmp_path / "shard.h5") as shard:
        assert shard["values"].compression == "gzip"
        np.testing.assert_array_equal(shard["values"], rows)


def test_bit_flip_fails_checksum(tmp_path):
    path = tmp_path / "shard.h5"
    write_shard(path, [create_sample(1)])
    with h5py.File(path) as shard:
        offset = shard["K"].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)
    with h5py.File(path) as shard, pytest.raises(OSError, match="filter"):
        shard["K"][0]


def test_memory_is_independent_of_shard_size(tmp_path):
    tracemalloc.start()
    write_shard(tmp_path / "shard.h5", map(create_sample, range(400)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * create_sample(0).frame["image"].nbytes / 5


def test_overlong_text_is_rejected(tmp_path):
    with pytest.raises(SynthError, match="longer than 64 bytes"):
        write_shard(tmp_path / "shard.h5", [create_sample(0, ["é" * 33])])
