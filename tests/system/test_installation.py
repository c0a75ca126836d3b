"""PetTrack installed away from its checkout."""

import json
import shutil
import sys
import sysconfig
import tarfile
from importlib import metadata
from pathlib import Path

import h5py
import numpy as np
import pytest
import uv
from packaging.requirements import Requirement
from PIL import Image

from pettrack_train import Poses, ShardDataset
from support.jobs import CHECKOUT, assert_complete, run_expecting_failure, run_successfully

pytestmark = pytest.mark.system

BRIEF_TRAINING = "size=56 steps_2d=2 steps_3d=2 rounds=1 batch=2 cached_views=8 validation_views=2"
UV = [uv.find_uv_bin(), "--no-config"]
RUN_MEGABYTES = 1150
"""The maximum size of the run extra on disk, without bytecode. pandas, PyTables and sleap-io, which
write DeepLabCut's and SLEAP's files, take about 330 MB of it."""


class Environment:
    """A new virtual environment that holds only what the installed PetTrack declares it needs.

    Those packages are links into the tests' own environment, as torch is gigabytes to copy.
    """

    def __init__(self, directory, source):
        self.directory = directory
        run_successfully([*UV, "venv", "--python", sys.executable, directory / "venv"])
        self.bin = directory / "venv" / "bin"
        (self.packages,) = directory.glob("venv/lib/*/site-packages")
        self.python_option = ["--python", self.bin / "python"]
        run_successfully(
            [*UV, "pip", "install", *self.python_option, "--no-deps", f"pettrack @ {source}"]
        )
        (self.bin / "uv").symlink_to(uv.find_uv_bin())

    def add_extra(self, extra):
        (pettrack,) = metadata.distributions(name="pettrack", path=[str(self.packages)])
        pending, visited = [(pettrack, extra)], set()
        while pending:
            distribution, extra = pending.pop()
            for requirement in map(Requirement, distribution.requires or ()):
                if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
                    continue
                for key in {
                    (requirement.name, extra_name) for extra_name in requirement.extras or [""]
                } - visited:
                    visited.add(key)
                    pending.append((metadata.distribution(requirement.name), key[1]))
                    self._link_distribution(pending[-1][0])
        run_successfully([*UV, "pip", "check", *self.python_option])

    def _link_distribution(self, distribution):
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            source, target = Path(sysconfig.get_path("platlib")) / name, self.packages / name
            if name.endswith(".dist-info"):  # uv ignores metadata directories that are links
                shutil.copytree(source, target, dirs_exist_ok=True)
            elif not target.exists():
                target.symlink_to(source)

    def build_command(self, arguments):
        return [self.bin / "pettrack", *arguments.split()]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built through the source distribution, which must therefore be complete too."""
    directory = tmp_path_factory.mktemp("dist")
    run_successfully([*UV, "build", "--python", sys.executable, "--out-dir", directory, CHECKOUT])
    return next(directory.glob("*.whl")).as_uri()


@pytest.fixture(params=["wheel", "git"])
def source(request, tmp_path, monkeypatch):
    """The URL to install from, with a working directory outside the checkout."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    is_git = request.param == "git"
    return f"git+{CHECKOUT.as_uri()}" if is_git else request.getfixturevalue("wheel")


def test_run_extra_predicts_and_tracks_without_torch(source, tmp_path):
    """A real install of the latest releases."""
    run_successfully([*UV, "venv", "--python", sys.executable, "env"])
    run_successfully(
        [*UV, "pip", "install", "--python", "env/bin/python", f"pettrack[run] @ {source}"]
    )
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    assert not list(packages.glob("torch*"))
    assert sum(path.stat().st_size for path in packages.rglob("*")) < RUN_MEGABYTES * 1e6
    with tarfile.open(CHECKOUT / "tests" / "released" / "0.1.0.tar.xz") as archive:
        archive.extractall(filter="data")
    dataset = ShardDataset("clips")
    ground_truth = np.array([dataset.read(index).keypoints_2d for index in range(6)])

    def build_command(arguments):
        return [tmp_path / "env" / "bin" / "pettrack", *arguments.split()]

    run_successfully(build_command("predict photos/images --out predicted"))
    (entry,) = json.loads(Path("predicted/predictions.json").read_text())
    assert entry["species"] == "horse" and Path("predicted", entry["overlay"]).is_file()
    run_successfully(build_command("track horse.mp4 --out tracked"))
    assert np.median(np.linalg.norm(Poses.load("tracked").keypoints_2d - ground_truth, axis=3)) < 3
    assert Path("tracked/overlay.mp4").is_file() and Path("tracked/keypoints.h5").is_file()
    lines = run_successfully(build_command("live horse.mp4 --model live")).splitlines()
    assert any(json.loads(line)["animals"] for line in lines if line.startswith("{"))
    run_successfully(build_command("gait horse.mp4 --out measured --model accurate --no-overlay"))
    (animal,) = json.loads(Path("measured/gait.json").read_text())["animals"]
    assert animal["species"] == "horse" and Path("measured/gait.html").is_file()
    run_successfully(build_command("horse horse.mp4 --out recovered --no-overlay"))
    assert (
        np.median(np.linalg.norm(Poses.load("recovered").keypoints_2d - ground_truth, axis=3)) < 3
    )
    for arguments in (
        "train pet --data clips",
        "track horse.mp4 --runtime fp32",
        "predict photos/images --model pet-run",
    ):
        (line,) = run_expecting_failure(build_command(f"{arguments} --out refused")).splitlines()
        assert 'pip install ".[train]"' in line and not Path("refused").exists()


def test_installed_copy_generates_trains_and_predicts(source, tmp_path, monkeypatch):
    installed = Environment(tmp_path, source)
    monkeypatch.setenv("PETTRACK_BLENDER_ENV", str(tmp_path / "blender"))
    train = installed.build_command("train pet --data data --out run --preset quick")
    train += [f"--set={setting}" for setting in BRIEF_TRAINING.split()]

    installed.add_extra("render")
    script = Path(run_successfully(installed.build_command("script-path")).strip())
    assert script.is_file()
    assert script.is_relative_to(installed.packages)
    assert "horse" in run_successfully(installed.build_command("assets list"))
    run_successfully(installed.build_command("generate --out data --count 6 --size 64"))
    assert_complete(tmp_path / "data")
    assert "'train' extra" in run_expecting_failure(train)

    installed.add_extra("train")
    run_successfully(train)
    with h5py.File("data/shard-000000.h5") as shard:
        Image.fromarray(shard["image"][0]).save("photo.png")
    run_successfully(installed.build_command("predict photo.png --model run --out results"))
    assert isinstance(json.loads(Path("results/predictions.json").read_text()), list)
    assert [path for path in Path("results").rglob("photo*") if Image.open(path).size]

    cycles = installed.build_command("generate --out traced --count 2 --size 64 --engine cycles")
    if not shutil.which("blender"):
        (line,) = run_expecting_failure(cycles).splitlines()
        assert "pettrack install-blender" in line
    run_successfully(installed.build_command("install-blender"))
    run_successfully(cycles)
    assert_complete(tmp_path / "traced")
