"""Reading and verifying shards, and ``pettrack inspect``."""

import json
import multiprocessing
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image

from pettrack_synth.config.spec import GENERATOR_VERSION
from pettrack_train import generate
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.data.mixture import DatasetMixture
from pettrack_train.errors import PetTrackError
from pettrack_train.io.migrations.dataset_index import CURRENT_GENERATOR_VERSION
from pettrack_train.io.shards import dataset as shards
from pettrack_train.io.shards.dataset import ShardDataset
from support.prediction import SKELETON, run_cli


@pytest.fixture
def dataset_copy(tiny_dataset, tmp_path):
    return shutil.copytree(tiny_dataset, tmp_path / "data")


def count_open_files():
    return h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE)


def test_samples_match_direct_h5py_reads(crowded_dataset):
    dataset = ShardDataset(crowded_dataset)
    assert dataset.skeleton == SKELETON == Skeleton.from_dict(SKELETON.to_dict())
    assert all(path.is_file() for path in dataset.body_model_paths.values())
    read_indices = []
    for path in crowded_dataset.glob("shard-*.h5"):
        with h5py.File(path, "r", locking=False) as shard:
            for row, sample_index in enumerate(shard["index"]):
                sample, rows = dataset.read(sample_index), shard["animals/sample"][:] == row
                assert (sample.image == shard["image"][row]).all()
                assert np.array_equal(sample.keypoints_2d, shard["animals/keypoints_2d"][:][rows])
                assert sample.species.tolist() == shard["animals/species"].asstr()[:][rows].tolist()
                read_indices.append(sample_index)
    assert sorted(read_indices) == list(range(len(dataset)))
    assert list(dataset.read(0, ["bbox"]).arrays) == ["bbox"]
    with pytest.raises(IndexError):
        dataset.read(len(dataset))


def test_extended_dataset_opens_lazily_and_preserves_split(dataset_copy):
    original = ShardDataset(dataset_copy)
    info = original.info
    info["shards"] += [
        info["shards"][0] | {"file": f"shard-{shard_index:06d}.h5", "start": 8 * shard_index}
        for shard_index in range(3, 10_000)
    ]
    (dataset_copy / "dataset.json").write_text(json.dumps(info | {"count": 80_000}))
    for name in ("shard-000001.h5", "shard-000002.h5"):
        (dataset_copy / name).unlink()
    dataset = ShardDataset(dataset_copy)
    assert (len(dataset), dataset.skeleton) == (80_000, SKELETON)
    train, validation = dataset.split("train"), dataset.split("validation")
    assert sorted([*train, *validation]) == list(range(80_000))
    assert validation[validation < 24].tolist() == original.split("validation").tolist() != []
    with pytest.raises(PetTrackError, match=r"shard-009999\.h5: it is missing"):
        dataset.read(79_999)


def test_open_files_are_bounded(dataset_copy, monkeypatch):
    monkeypatch.setattr(shards, "MAX_OPEN_SHARDS", 2)
    dataset, initial_count = ShardDataset(dataset_copy), count_open_files()
    for sample_index in np.random.default_rng(0).integers(24, size=30):
        assert dataset.read(sample_index, ["index"]).index == sample_index
        assert count_open_files() <= initial_count + 2


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_open_dataset_is_readable_in_child_processes(tiny_dataset, method):
    dataset = ShardDataset(tiny_dataset)
    expected = [dataset.read(sample_index).image for sample_index in range(24)]
    with multiprocessing.get_context(method).Pool(2) as pool:
        samples = pool.map(dataset.read, range(24))
    assert np.array_equal([sample.image for sample in samples], expected)


def test_commands_report_every_damaged_shard(dataset_copy, tmp_path):
    first, second, third = sorted(dataset_copy.glob("shard-*.h5"))
    first.write_bytes(first.read_bytes()[:-1])
    altered = bytearray(second.read_bytes())
    altered[len(altered) // 2] ^= 1
    second.write_bytes(altered)
    third.unlink()
    out = tmp_path / "out"
    for command in (["inspect"], ["evaluate"], ["export", "--format", "yolo", "--out", out]):
        result = run_cli(*command, dataset_copy)
        assert result.exit_code == 1
        for path, error in ((first, "truncated"), (second, "altered"), (third, "missing")):
            assert f"{path.name}: {error}" in result.stderr
    assert not out.exists()


@pytest.mark.parametrize(
    ("corrupt_index", "message"),
    [
        (lambda info: info["shards"][1].update(sha256=None), "shard-000001.h5: unfinished"),
        (lambda info: info["shards"].pop(), "its shards hold 16 samples, not 24"),
        (lambda info: info.update(format_version=2), "has format version 2"),
        (lambda info: info.pop("files"), "it lacks 'files'"),
    ],
)
def test_invalid_index_is_rejected(dataset_copy, corrupt_index, message):
    info = json.loads((dataset_copy / "dataset.json").read_bytes())
    corrupt_index(info)
    (dataset_copy / "dataset.json").write_text(json.dumps(info))
    result = run_cli("inspect", dataset_copy)
    assert (result.exit_code, message in result.stderr) == (1, True)


def test_inspect_reports_statistics_and_never_overwrites_sheet(crowded_dataset, tmp_path):
    statistics = json.loads(run_cli("inspect", crowded_dataset, "--json").stdout)
    assert (statistics["samples"], statistics["shards"], statistics["size"]) == (6, 2, [128, 80])
    assert sum(statistics["species"].values()) == sum(statistics["pose_kinds"].values()) == 18
    sheet, unlabelled_sheet = tmp_path / "sheet.png", tmp_path / "unlabelled.png"
    assert "all intact" in run_cli("inspect", crowded_dataset, "--sheet", sheet).stdout
    run_cli("inspect", crowded_dataset, "--sheet", unlabelled_sheet, "--no-labels")
    assert (
        0.005 < (np.array(Image.open(sheet)) != np.array(Image.open(unlabelled_sheet))).mean() < 0.5
    )
    original_bytes = unlabelled_sheet.read_bytes()
    assert "exists" in run_cli("inspect", crowded_dataset, "--sheet", unlabelled_sheet).stderr
    assert unlabelled_sheet.read_bytes() == original_bytes


def mark_shard_unfinished(directory, shard_index, **metadata):
    info = json.loads((directory / "dataset.json").read_bytes()) | metadata
    info["shards"][shard_index].update(bytes=None, sha256=None)
    (directory / info["shards"][shard_index]["file"]).unlink()
    (directory / "dataset.json").write_text(json.dumps(info))


def test_inspect_describes_finished_shards_of_stopped_job(dataset_copy, tmp_path):
    mark_shard_unfinished(dataset_copy, 0)
    result = run_cli("inspect", dataset_copy, "--sheet", tmp_path / "sheet.png", "--json")
    assert result.exit_code == 1 and "shard-000000.h5: unfinished" in result.stderr
    statistics = json.loads(result.stdout)
    assert (statistics["samples"], statistics["validation_samples"]) == (16, 1)
    assert Image.open(tmp_path / "sheet.png").size > (320, 320)


def test_finished_shards_of_earlier_generator_are_usable(dataset_copy, tiny_dataset, caplog):
    assert CURRENT_GENERATOR_VERSION == GENERATOR_VERSION
    mark_shard_unfinished(dataset_copy, 1, generator_version=1)
    (dataset,) = DatasetMixture([dataset_copy]).datasets
    assert "using 16 of the 24 samples" in caplog.text
    assert (dataset.read(8).image == ShardDataset(tiny_dataset).read(16).image).all()
    assert [dataset.read(index).index for index in dataset.split("validation")] == [0, 20]
    assert run_cli("inspect", dataset_copy).exit_code == 0


def test_default_read_includes_render_passes(tmp_path):
    generate(tmp_path, 1, size=32, passes=["depth"], workers=1)
    sample = ShardDataset(tmp_path).read(0)
    assert sample.depth.shape == (32, 32) and (sample.depth[sample.mask == 1] > 0).all()
    with pytest.raises(AttributeError, match="no 'uv'"):
        _ = sample.uv
