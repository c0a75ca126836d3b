"""Invalid jobs report their cause and write nothing."""

import json
import os
import re
import sys
import sysconfig
from pathlib import Path

import pytest
from PIL import Image

from pettrack_synth.io.dataset_directory import load_compatible_index
from pettrack_synth.jobs.options import build_task_arguments, parse_options
from pettrack_synth.utils.errors import SynthError
from pettrack_train import synth
from pettrack_train.errors import PetTrackError
from support.jobs import (
    PETTRACK,
    SCRIPT,
    build_generate_command,
    read_index,
    run_command,
    run_expecting_failure,
    run_successfully,
    snapshot_directory,
)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--count 0", "--count: '0' is not an integer from 1 to 10,000,000"),
        ("--count 10000001", "--count"),
        ("--seed -1", "--seed"),
        ("--workers 0", "--workers"),
        ("--shard-size 1.5", "--shard-size"),
        ("--size 64x", "not a size such as"),
        ("--animals dog,,cat", "--animals"),
        ("--part 0/4", "I from 1 to N"),
        ("--part 5/4", "I from 1 to N"),
        ("--part 1/2 --slurm", "not allowed with"),
        ("--slurm-time 60", "--slurm-time requires --slurm"),
        ("--slurm --slurm-partition a;b", "not a name that SLURM accepts"),
        ("--out=", "the path is empty"),
        ("--colour red", "unrecognized arguments: --colour"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(SynthError, match=message):
        parse_options(["--out", "data", "--count", "1", *options.split()])


def test_cluster_task_gets_same_options(tmp_path):
    arguments = [f"--out={tmp_path}/-a b", "--count=9", "--seed=0", f"--config={tmp_path}/c.yaml"]
    arguments += [
        "--size=64x48",
        "--animals=dog,cat",
        "--passes=uv",
        "--quality=high",
        "--device=hip",
    ]
    task = build_task_arguments(parse_options([*arguments, "--slurm"]), (2, 3), workers=4)
    assert parse_options(task) == parse_options([*arguments, "--part=2/3", "--workers=4"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--animals", "unicorn"], "unicorn"),
        (["--config", "absent.yaml"], "absent.yaml"),
        (["--blender", "no-such-blender"], "'no-such-blender' is not a program"),
        (["--engine=cycles", "--blender=false"], "false cannot be used: it exited with status 1"),
        (["--engine=cycles", "--device=metal"], "(?i)metal"),
        (["--count", "1000000", "--shard-size", "1"], "at most 100,000 shards"),
        (
            ["--count", "10000000", "--size", "1024", "--passes", "depth,normal,uv", "--workers=1"],
            r"not enough disk space: 10,000,000 samples need about [\d.]+ TB",
        ),
    ],
)
def test_infeasible_job_writes_nothing(output_directory, options, message):
    assert re.search(
        message, run_expecting_failure(build_generate_command(output_directory, *options))
    )
    assert not output_directory.exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("notes.txt", "user data", "neither empty nor a dataset (it holds 'notes.txt'"),
        ("shard-000000.h5", "user data", "neither empty nor a dataset"),
        ("dataset.json", '{"rows": []}', "not the index of a PetTrack dataset"),
        ("dataset.json", '{"format_ver', "not the index of a PetTrack dataset"),
        ("dataset.json", '{"format_version": 9}', "format_version 9"),
    ],
)
def test_unrelated_directory_is_not_modified(output_directory, name, content, message):
    output_directory.mkdir()
    (output_directory / name).write_text(content)
    before = snapshot_directory(output_directory)
    assert message in run_expecting_failure(build_generate_command(output_directory))
    assert snapshot_directory(output_directory) == before


def test_output_path_that_is_a_file_is_rejected(output_directory):
    output_directory.write_text("user data")
    with pytest.raises(PetTrackError):
        synth.generate(output_directory, 1)
    assert "is a file" in run_expecting_failure(build_generate_command(output_directory))
    assert output_directory.read_text() == "user data"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--seed", "1"], "seed was 0 and is now 1"),
        (["--size", "64"], "config.size was [96, 96] and is now [64, 64]"),
        (["--passes", "depth"], 'config.passes was [] and is now ["depth"]'),
    ],
)
def test_changed_setting_is_rejected_by_name(copied_dataset, options, message):
    before = snapshot_directory(copied_dataset)
    assert message in run_expecting_failure(
        build_generate_command(copied_dataset, *options, count=30)
    )
    assert snapshot_directory(copied_dataset) == before


def test_unknown_generator_version_is_rejected(copied_dataset):
    index = read_index(copied_dataset) | {"generator_version": "older"}
    (copied_dataset / "dataset.json").write_text(json.dumps(index))
    assert 'generator_version was "older"' in run_expecting_failure(
        build_generate_command(copied_dataset, count=30)
    )


def test_changed_asset_is_rejected_by_name(tmp_path, output_directory):
    (tmp_path / "coats").mkdir()
    manifest = tmp_path / "manifest.yaml"
    manifest.write_text("coats:\n  my_coats: {path: coats}\n")
    Image.new("RGB", (8, 8), "red").save(tmp_path / "coats" / "a.png")
    run_successfully(build_generate_command(output_directory, "--manifest", manifest, count=1))
    Image.new("RGB", (8, 8), "blue").save(tmp_path / "coats" / "a.png")
    assert "my_coats" in run_expecting_failure(
        build_generate_command(output_directory, "--manifest", manifest, count=2)
    )


def test_slurm_without_sbatch_is_rejected(output_directory, tmp_path):
    output = run_expecting_failure(
        build_generate_command(output_directory, "--slurm"),
        env=os.environ | {"PATH": str(tmp_path)},
    )
    assert "needs sbatch" in output
    assert not output_directory.exists()


@pytest.fixture
def empty_environment(tmp_path):
    """The Python of an empty virtual environment, and a function that links packages into it."""
    run_successfully([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"])
    (site_packages,) = (tmp_path / "bare").glob("lib/*/site-packages")

    def link_packages(*names):
        for name in names:
            for path in Path(sysconfig.get_path("platlib")).glob(f"{name}*"):
                (site_packages / path.name).symlink_to(path)

    return tmp_path / "bare" / "bin" / "python", link_packages


def test_missing_python_packages_are_named(empty_environment, output_directory):
    python, link_packages = empty_environment
    command = [python, SCRIPT, "--out", output_directory, "--count", "1"]
    link_packages("numpy", "PIL", "pillow")
    assert f"{python} -m pip install h5py==3.15.1 PyYAML" in run_expecting_failure(command)
    link_packages("h5py", "yaml")
    no_blender = {"PATH": "", "PETTRACK_BLENDER_ENV": str(output_directory)}
    output = run_expecting_failure([*command, "--engine=cycles"], env=os.environ | no_blender)
    assert "pettrack install-blender" in output
    assert "--blender PATH" in output
    assert not output_directory.exists()


def test_missing_system_library_is_named(tmp_path, output_directory):
    (tmp_path / "libXi.so.6").touch()
    command = build_generate_command(output_directory, "--engine=cycles")
    output = run_expecting_failure(command, env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})
    assert "libXi.so.6" in output
    assert "apt-get install" in output
    assert "libxi6" in output
    assert not output_directory.exists()


def test_file_browser_metadata_is_ignored(output_directory):
    output_directory.mkdir()
    (output_directory / ".DS_Store").touch()
    assert load_compatible_index(output_directory, {}).count == 0


def test_debug_option_prints_traceback(output_directory):
    command = build_generate_command(output_directory, "--animals", "unicorn")
    assert "Traceback" not in run_command(command).stdout
    result = run_command([*PETTRACK, "--debug", *command[len(PETTRACK) :]])
    assert result.returncode == 1
    assert "Traceback" in result.stdout
    assert "Error: unknown animal 'unicorn'" in result.stdout
