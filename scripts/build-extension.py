"""Build the add-on as a Blender extension: one zip for each platform, with its wheels."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PACKAGE = CHECKOUT / "blender_addon" / "pettrack_synth"
MANIFEST = "blender_manifest.toml"

# h5py 3.16 fails to import in a Blender that has loaded the system's HDF5.
LIBRARIES = ("h5py==3.15.1", "pillow", "PyYAML")
PYTHONS = ("3.11", "3.13")
# Blender's name for each platform, and pip's for the oldest system that Blender 4.2 runs on.
PLATFORMS = {
    "linux-x64": "manylinux_2_28_x86_64",
    "macos-arm64": "macosx_11_0_arm64",
    "macos-x64": "macosx_11_0_x86_64",
    "windows-x64": "win_amd64",
}


def run_python(*command: object) -> str:
    """Run this Python with arguments, and return its standard output. Exit if it fails."""
    result = subprocess.run([sys.executable, *map(str, command)], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stdout + result.stderr)
    return result.stdout


def download_wheels(directory: Path, platform: str, python: str) -> None:
    """Download the wheels for ``platform`` and ``python``. Blender bundles NumPy."""
    target = ["--platform", PLATFORMS[platform], "--python-version", python]
    pip = ["-m", "uv", "tool", "run", "--python", sys.executable, "pip"]
    run_python(
        *pip,
        "download",
        "--dest",
        directory,
        *target,
        "--no-deps",
        "--only-binary=:all:",
        *LIBRARIES,
    )


def stage_extension(directory: Path) -> None:
    """Copy the add-on, its script, its manifest and its wheels into ``directory``."""
    shutil.copytree(PACKAGE, directory, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(PACKAGE.parent / "generate.py", directory)
    shutil.copy(CHECKOUT / "assets_manifest.yaml", directory)
    manifest = (directory / MANIFEST).read_text()
    with ThreadPoolExecutor(4) as pool:
        downloads = [
            pool.submit(download_wheels, directory / "wheels", platform, python)
            for platform in tomllib.loads(manifest)["platforms"]
            for python in PYTHONS
        ]
    for download in downloads:
        download.result()
    # Blender 4.2.0 ignores a wheel's Python and installs the one whose name sorts last. A build
    # number puts the wheels for 3.13 first.
    for wheel in list((directory / "wheels").glob("*-cp313-cp313-*")):
        wheel.rename(wheel.with_name(wheel.name.replace("-cp313-", "-0-cp313-", 1)))
    wheels = [f"./wheels/{wheel.name}" for wheel in sorted((directory / "wheels").iterdir())]
    (directory / MANIFEST).write_text(f"wheels = {json.dumps(wheels, indent=2)}\n{manifest}")


def find_extension_script() -> Path:
    """Return the script behind ``blender --command extension``, which bpy has too."""
    python = Path(run_python("-m", "pettrack_train", "install-blender").strip())
    return next(python.parents[1].glob("**/addons_core/bl_pkg/cli/blender_ext.py"))


def main() -> None:
    """Build and validate the zips, then move them to ``--out``."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=CHECKOUT / "dist", help="default: dist/")
    output_directory, extension_script = parser.parse_args().out, find_extension_script()
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"Cannot create the directory {output_directory}: {error.strerror}")
    with tempfile.TemporaryDirectory() as temp_directory:
        source = Path(temp_directory, PACKAGE.name)
        stage_extension(source)
        run_python(
            extension_script,
            "build",
            "--split-platforms",
            "--source-dir",
            source,
            "--output-dir",
            temp_directory,
        )
        for zip_path in sorted(Path(temp_directory).glob("*.zip")):
            run_python(extension_script, "validate", zip_path)
            print(shutil.move(zip_path, output_directory / zip_path.name))


if __name__ == "__main__":
    main()
