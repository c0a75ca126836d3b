"""End-to-end tests of successful generation jobs."""

import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

from support.blend_renders import render_blend_alpha
from support.interpreters import call_in_blender
from support.jobs import (
    PETTRACK,
    SCRIPT,
    assert_complete,
    assert_same_samples,
    build_generate_command,
    list_finished_shards,
    read_arrays,
    read_index,
    run_expecting_failure,
    run_successfully,
    snapshot_directory,
)


def test_index_describes_dataset(tiny_dataset):
    assert_complete(tiny_dataset)
    index = read_index(tiny_dataset)
    assert (index["count"], index["seed"], index["config"]["size"]) == (24, 0, [96, 96])
    assert index["generator_version"]
    assert "CC0" in json.dumps(index["assets"])
    assert [(shard["start"], shard["count"]) for shard in index["shards"]] == [
        (0, 8),
        (8, 8),
        (16, 8),
    ]
    assert index["body_models"].keys() == {"dog", "cat", "horse"}
    for file in index["body_models"].values():
        assert np.load(tiny_dataset / file)["v_template"].shape[1] == 3
    panoramas = list(tiny_dataset.glob("backgrounds/panorama-*.jpg"))
    assert len(panoramas) == 8
    for path in panoramas:
        with Image.open(path) as panorama:
            assert np.asarray(panorama).std() > 5
    np.testing.assert_array_equal(read_arrays(tiny_dataset)["index"], np.arange(24))


def test_small_job_uses_all_workers(output_directory, tiny_dataset):
    output = run_successfully(
        build_generate_command(output_directory, "--workers", "2", "--device", "cpu")
    )
    assert "Rendering 24 samples into 2 shards with 2 workers (raster on the CPU)" in output
    assert "24/24" in output
    assert_same_samples(output_directory, tiny_dataset)


def test_larger_count_extends_and_smaller_count_removes_nothing(output_directory, tiny_dataset):
    run_successfully(
        build_generate_command(output_directory, "--workers", "1", "--shard-size", "5", count=7)
    )
    initial_shards = {
        name: snapshot_directory(output_directory)[name]
        for name in list_finished_shards(output_directory)
    }
    run_successfully(build_generate_command(output_directory, "--workers", "1"))
    assert_same_samples(output_directory, tiny_dataset)
    complete_snapshot = snapshot_directory(output_directory)
    assert initial_shards.items() <= complete_snapshot.items()

    assert "Rendering" not in run_successfully(build_generate_command(output_directory))
    assert "removes nothing" in run_successfully(build_generate_command(output_directory, count=3))
    assert snapshot_directory(output_directory) == complete_snapshot


def test_parts_combine_to_complete_dataset(output_directory, tiny_dataset):
    options = ("--workers", "1", "--shard-size", "5", "--part")
    output = run_successfully(build_generate_command(output_directory, *options, "2/2"))
    assert list_finished_shards(output_directory) == ["shard-000001.h5", "shard-000003.h5"]
    assert "14 samples of other jobs are unfinished" in output
    run_successfully(build_generate_command(output_directory, *options, "1/2"))
    assert_same_samples(output_directory, tiny_dataset)


def test_options_reach_shard_and_terminal_shows_progress_bar(tmp_path):
    """Runs ``generate.py`` directly, with paths relative to another working directory."""
    (tmp_path / "config.yaml").write_text("animals_per_scene: 2\nsize: [32, 32]\n")
    options = "--out data --count 2 --workers 1 --seed 5 --size 80x48 --animals cat --config"
    options += " config.yaml --passes depth,normal,uv,vertices --quality standard --device cpu"
    master_fd, slave_fd = pty.openpty()
    subprocess.run(
        [sys.executable, SCRIPT, *options.split()], cwd=tmp_path, stderr=slave_fd, check=True
    )
    os.close(slave_fd)
    assert b"\rRendering [########################] 2/2" in os.read(master_fd, 65536)
    os.close(master_fd)

    index = read_index(tmp_path / "data")
    assert (index["seed"], index["config"]["quality"]) == (5, "standard")
    with h5py.File(tmp_path / "data" / "shard-000000.h5") as shard:
        assert shard["image"].shape == (2, 48, 80, 4)
        assert shard["depth"].shape == shard["normal"].shape[:3] == shard["uv"].shape[:3]
        assert list(shard["animals/sample"]) == [0, 0, 1, 1]
        assert list(shard["animals/name"].asstr()) == ["cat"] * 4
        assert len(shard["bodies/cat/vertices"]) == 4


def test_moved_dataset_can_be_resumed(copied_dataset, tmp_path):
    moved = shutil.move(copied_dataset, tmp_path / "elsewhere")
    assert "holds 24 samples in 3 shards" in run_successfully(build_generate_command(moved))


def test_script_path_and_help():
    assert Path(run_successfully([*PETTRACK, "script-path"]).strip()) == SCRIPT
    assert "--slurm-partition" in run_successfully([*PETTRACK, "generate", "--help"])


def test_assets_list_merges_user_manifest(tmp_path):
    manifest = tmp_path / "manifest.yaml"
    manifest.write_text("animals:\n  rex: {species: dog, licence: MIT, credit: A. Breeder}\n")
    output = run_successfully([*PETTRACK, "assets", "list", "--manifest", manifest])
    rows = [line.split(maxsplit=3) for line in output.splitlines()]
    assert ["animal", "rex", "MIT", "A. Breeder"] in rows
    assert ["animal", "horse"] in [row[:2] for row in rows]


def test_save_blend_writes_sample_beside_raster_dataset(output_directory):
    command = build_generate_command(output_directory, "--save-blend", "2", count=2)
    assert "--save-blend must be below --count 2, got 2" in run_expecting_failure(command)
    assert not output_directory.exists()

    run_successfully(build_generate_command(output_directory, "--save-blend", "1", count=2))
    coverage = call_in_blender(render_blend_alpha, output_directory / "sample-1.blend")
    is_foreground = read_arrays(output_directory)["mask"][1] > 0
    assert np.mean((coverage > 0.5) == is_foreground) > 0.97
    assert is_foreground.mean() > 0.1
