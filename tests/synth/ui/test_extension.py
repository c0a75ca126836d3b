"""The extension zips, validated by a Blender binary and installed into Blender."""

import os
import re
import tomllib
import zipfile

import pytest

from support.interpreters import get_blender_python
from support.jobs import CHECKOUT, run_successfully
from support.window import BLENDER

pytestmark = pytest.mark.system

WHEEL_TAGS = {
    "linux_x64": ("manylinux", "x86_64"),
    "macos_arm64": ("macosx", "arm64"),
    "macos_x64": ("macosx", "x86_64"),
    "windows_x64": ("win", "amd64"),
}
INSTALL_SCRIPT = """
import sys, bpy
bpy.ops.extensions.package_install_files(
    filepath=sys.argv[1], repo="user_default", enable_on_install=True
)
assert bpy.ops.pettrack.add_animal(species="cat") == {"FINISHED"}
assert "pettrack_synth" not in sys.modules
print("cache_tag", sys.implementation.cache_tag)
"""


@pytest.mark.parametrize("platform", WHEEL_TAGS)
def test_zip_is_valid_and_contains_wheels(zips, platform, tmp_path):
    environment = os.environ | {"BLENDER_USER_RESOURCES": str(tmp_path)}
    command = [BLENDER, "--command", "extension", "validate", zips[platform]]
    assert "Success" in run_successfully(command, env=environment, cwd=tmp_path)
    with zipfile.ZipFile(zips[platform]) as archive:
        names = archive.namelist()
        manifest = tomllib.loads(archive.read("blender_manifest.toml").decode())
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert manifest["version"] == project["version"]
    assert {"generate.py", "assets_manifest.yaml", "LICENSE"} <= set(names)
    wheels = sorted(name.removeprefix("wheels/") for name in names if name.endswith(".whl"))
    assert all(tag in wheel for wheel in wheels for tag in WHEEL_TAGS[platform])
    # Blender 4.2.0 takes the last of a library's wheels, whatever its Python.
    assert [(wheel.split("-")[0], wheel.split("-")[-2]) for wheel in wheels] == [
        (library, python)
        for library in ("h5py", "pillow", "pyyaml")
        for python in ("cp313", "cp311")
    ]


def test_bpy_module_installs_wheels_for_its_python(zips, tmp_path):
    blender_python = get_blender_python()
    environment = os.environ | {"BLENDER_USER_RESOURCES": str(tmp_path)}
    output = run_successfully(
        [blender_python, "-c", INSTALL_SCRIPT, zips["linux_x64"]], env=environment
    )
    (library,) = tmp_path.glob("extensions/.local/lib/*/site-packages/h5py/h5f.*.so")
    assert re.search(r"cache_tag (\S+)", output)[1] in library.name
