"""Run generation jobs in subprocesses, and read their output with h5py alone."""

import contextlib
import hashlib
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import h5py
import numpy as np
import psutil

CHECKOUT = Path(__file__).resolve().parents[2]
SCRIPT = CHECKOUT / "blender_addon" / "generate.py"
# Differs from sys.executable in tests/blender, which run in Blender's Python.
MAIN_PYTHON = os.environ.get("PETTRACK_TEST_MAIN_PYTHON", sys.executable)
PETTRACK = [MAIN_PYTHON, "-m", "pettrack_train"]
# Detects a hang. No test asserts a duration.
TIMEOUT_SECONDS = 600


def build_generate_command(output_directory, *options, count=24):
    """Return a command that, without ``options``, renders the samples of ``tiny_dataset``."""
    return [
        *PETTRACK,
        "generate",
        "--out",
        output_directory,
        "--count",
        str(count),
        "--size",
        "96",
        *options,
    ]


def run_command(command, **popen_options):
    """Run ``command`` and return its result, with standard error merged into ``stdout``."""
    return subprocess.run(
        [str(argument) for argument in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=TIMEOUT_SECONDS,
        **popen_options,
    )


def run_successfully(command, **popen_options):
    result = run_command(command, **popen_options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def run_expecting_failure(command, **popen_options):
    result = run_command(command, **popen_options)
    assert result.returncode > 0, result.stdout
    assert "Traceback" not in result.stdout, result.stdout
    return result.stdout


def wait_until(condition, process=None):
    """Poll ``condition`` and return its first true value. Fail if ``process`` exits first."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert process is None or process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_SECONDS} s"
        time.sleep(0.005)
    return value


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def read_index(directory):
    return json.loads((directory / "dataset.json").read_text())


def list_finished_shards(directory):
    if not (directory / "dataset.json").exists():
        return []
    return [shard["file"] for shard in read_index(directory)["shards"] if shard["sha256"]]


def snapshot_directory(directory):
    """Return each file's inode and contents. Equal snapshots mean that no file was rewritten."""
    return {
        str(path.relative_to(directory)): (path.stat().st_ino, path.read_bytes())
        for path in directory.rglob("*")
        if path.is_file()
    }


def read_arrays(directory):
    """Return the arrays of all shard files in ``directory``, concatenated by name."""
    parts = defaultdict(list)
    for path in sorted(directory.glob("shard-*.h5")):
        with h5py.File(path, "r", locking=False) as shard:
            names = []
            shard.visit(names.append)
            arrays = {
                name: shard[name][()] for name in names if isinstance(shard[name], h5py.Dataset)
            }
        # Convert row indices within a shard to sample indices.
        arrays["animals/sample"] = arrays["index"][arrays["animals/sample"]]
        for name, array in arrays.items():
            parts[name].append(arrays["animals/sample"][array] if name.endswith("/row") else array)
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def assert_complete(directory):
    """Assert that the files match the index, and that no partial file remains."""
    index = read_index(directory)
    recorded = {shard["file"]: shard for shard in index["shards"]} | index["files"]
    for name, entry in recorded.items():
        content = (directory / name).read_bytes()
        assert (len(content), hashlib.sha256(content).hexdigest()) == (
            entry["bytes"],
            entry["sha256"],
        ), name
    present = {name for name in snapshot_directory(directory) if not name.startswith("slurm/")}
    assert present == {*recorded, "dataset.json", ".lock"}


def assert_same_samples(directory, reference):
    """Assert that ``directory`` is complete and has the images and labels of ``reference``."""
    assert_complete(directory)
    arrays, expected = read_arrays(directory), read_arrays(reference)
    assert arrays.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(arrays[name], array, err_msg=name)
