"""Shard planning, time estimates and comparison of dataset metadata."""

import math
import sys
from contextlib import closing

import pytest

from pettrack_synth.config.spec import load_spec
from pettrack_synth.io.dataset_directory import (
    DatasetDirectory,
    describe_differences,
    load_compatible_index,
)
from pettrack_synth.io.index import DatasetIndex
from pettrack_synth.jobs import runner
from pettrack_synth.jobs.options import parse_options
from pettrack_synth.jobs.planning import CostEstimate, compute_default_shard_size
from pettrack_synth.utils.files import compute_checksum, create_partial_path
from support.jobs import read_index, run_successfully

METADATA = {"seed": 0}


@pytest.mark.parametrize("worker_count", [1, 2, 7, 64])
@pytest.mark.parametrize("sample_count", [1, 9, 64, 501, 100_000])
def test_default_shard_size_balances_workers(sample_count, worker_count):
    size = compute_default_shard_size(sample_count, worker_count)
    shards_per_worker = math.ceil(math.ceil(sample_count / size) / worker_count)
    assert size <= 250
    assert shards_per_worker * size < sample_count / worker_count + shards_per_worker


def test_remaining_time_is_that_of_busiest_worker():
    shards = DatasetIndex(METADATA).extend_to(210, 100).shards
    cost = CostEstimate(210, byte_count=0, seconds_per_sample=2.0, probed_count=8)
    assert [cost.compute_remaining_seconds(shards, worker_count) for worker_count in (1, 2, 3)] == [
        404,
        204,
        184,
    ]


def test_default_shard_size_limits_shard_count():
    assert compute_default_shard_size(10_000_000, 16) == 1000


def test_smaller_count_drops_only_unfinished_shards(tmp_path):
    with closing(DatasetDirectory(tmp_path, METADATA, 100, 10)) as dataset:
        partial_path = tmp_path / "partial"
        partial_path.write_bytes(b"samples 30 to 39")
        dataset.commit_shard(
            load_compatible_index(tmp_path, METADATA).shards[3],
            partial_path,
            compute_checksum(partial_path),
        )
    create_partial_path(tmp_path / "shard-000009.h5").write_bytes(b"of a killed job")
    DatasetDirectory(tmp_path, METADATA, 55, 10).close()
    assert not list(tmp_path.glob(".*.partial"))
    assert read_index(tmp_path)["count"] == 60
    DatasetDirectory(tmp_path, METADATA, 5, 10).close()
    assert read_index(tmp_path)["count"] == 40


def test_smaller_count_keeps_shards_of_running_job(tmp_path):
    other_job = (
        "import pathlib, sys;"
        "from pettrack_synth.io.dataset_directory import DatasetDirectory;"
        f"DatasetDirectory(pathlib.Path(sys.argv[1]), {METADATA}, 5, 10)"
    )
    with closing(DatasetDirectory(tmp_path, METADATA, 100, 10)):
        run_successfully([sys.executable, "-c", other_job, tmp_path])
    assert read_index(tmp_path)["count"] == 100


def test_differences_name_changed_key():
    old = {"assets": {"dog": {"sha256": "a"}, "cat": {"sha256": "b"}}}
    new = {"assets": {"dog": {"sha256": "a"}, "cat": {"sha256": "c"}}, "seed": 1}
    assert list(describe_differences(old, new)) == [
        'assets.cat.sha256 was "b" and is now "c"',
        "seed was null and is now 1",
    ]


def test_count_is_rounded_to_all_frames_of_all_views():
    spec = load_spec(overrides={"clip_frames": 4, "views": 3})
    assert runner._round_count(parse_options(["--out=data", "--count=13"]), spec).count == 24
