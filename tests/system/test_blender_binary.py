"""Jobs in a real Blender, which has another Python and NumPy than ours, and no h5py."""

import os

import numpy as np
import pytest

from support.jobs import (
    CHECKOUT,
    PETTRACK,
    SCRIPT,
    assert_complete,
    build_generate_command,
    read_arrays,
    run_expecting_failure,
    run_successfully,
)

pytestmark = pytest.mark.system

BLENDER = CHECKOUT / "scripts" / "chroot-blender.sh"
IN_BLENDER = [BLENDER, "-b", "--python-exit-code", "1", "-P", SCRIPT, "--"]


@pytest.fixture(scope="module")
def popen_options(tmp_path_factory):
    """Subprocess options for a fresh Blender profile with the add-on's libraries installed."""
    home = tmp_path_factory.mktemp("blender")
    popen_options = {
        "cwd": home,
        "env": os.environ | {"BLENDER_USER_RESOURCES": str(home / "user")},
    }
    output = run_expecting_failure([*IN_BLENDER, "--out", "data", "--count", "1"], **popen_options)
    assert "this Blender lacks h5py" in output
    assert not (home / "data").exists()
    assert "pettrack install-blender --blender" in output
    run_successfully([*PETTRACK, "install-blender", "--blender", BLENDER], **popen_options)
    return popen_options


def assert_same_labels(directory, reference):
    assert_complete(directory)
    arrays, expected = read_arrays(directory), read_arrays(reference)
    assert arrays.keys() == expected.keys()
    assert list(arrays["animals/name"]) == list(expected["animals/name"])
    name = "animals/keypoints_2d"
    np.testing.assert_allclose(arrays[name], expected[name], atol=0.01)
    assert np.mean(arrays["mask"] == expected["mask"]) > 0.999
    opaque, masked = arrays["image"][..., 3] > 127, arrays["mask"] > 0
    assert (opaque & masked).sum() / (opaque | masked).sum() > 0.9
    difference = arrays["image"][..., :3].astype(int) - expected["image"][..., :3]
    assert abs(difference[opaque].mean()) < 5


def test_job_runs_inside_blender(popen_options, tiny_dataset):
    options = ["--out", "inside", "--count", "24", "--size", "96", "--workers", "2"]
    assert "24/24" in run_successfully([*IN_BLENDER, *options], **popen_options)
    assert_same_labels(popen_options["cwd"] / "inside", tiny_dataset)
    assert "seed was 0" in run_expecting_failure(
        [*IN_BLENDER, *options, "--seed", "1"], **popen_options
    )


def test_blender_binary_extends_dataset_of_cli(popen_options, tiny_dataset):
    out = popen_options["cwd"] / "continued"
    run_successfully(build_generate_command(out, count=4))
    options = ["--out", out, "--count", "24", "--size", "96"]
    run_successfully([*IN_BLENDER, *options], **popen_options)
    assert_same_labels(out, tiny_dataset)


def test_cycles_in_blender_binary_matches_bpy_module(popen_options, tmp_path):
    options = ["--engine", "cycles", "--workers", "1"]
    run_successfully(build_generate_command(tmp_path / "module", *options, count=2))
    command = build_generate_command(tmp_path / "binary", *options, "--blender", BLENDER, count=2)
    run_successfully(command, **popen_options)
    assert_same_labels(tmp_path / "binary", tmp_path / "module")
