"""Fixtures that every suite shares."""

import os
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

import pettrack_train
from pettrack_synth.utils.launcher import get_private_environment
from pettrack_train import synth

# Before torch is imported: threads that wait for a busy core slow it many times over.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def _isolate_user_directories(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Keep the tests away from the user's own manifest, assets and cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PETTRACK_BLENDER_ENV", str(get_private_environment().directory))
        patch.setenv("PETTRACK_HOME", str(tmp_path_factory.mktemp("home")))
        # The hub's downloads stay where they are: it finds its directory from the same variable.
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(cache / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(_get_shared_directory(tmp_path_factory, "cache")))
        yield


def _get_shared_directory(factory: pytest.TempPathFactory, name: str) -> Path:
    """Return a directory that xdist workers share. Concurrent jobs in it divide the shards."""
    base = factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name


def pytest_configure() -> None:
    """A shell's background job ignores Ctrl-C, and the commands we test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def tiny_dataset(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """24 rendered samples of 96 px, in 3 shards. Copy it before changing anything."""
    directory = _get_shared_directory(tmp_path_factory, "tiny")
    synth.generate(directory, 24, size=96, shard_size=8, seed=0, workers=1)
    return directory


@pytest.fixture(scope="session")
def horse_clips(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Two clips of 32 frames, of horses that trot side-on. Copy it before changing anything."""
    config, directory = (
        Path(__file__).with_name("trot.yaml"),
        _get_shared_directory(tmp_path_factory, "trot"),
    )
    synth.generate(directory, 60, config=config, clip_frames=32, shard_size=10, workers=1)
    return directory


@pytest.fixture(scope="session")
def horse_video(horse_clips: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The first of those clips, with its audio."""
    out = tmp_path_factory.mktemp("vidéos d'été")
    pettrack_train.export_dataset(horse_clips, out, "video", limit=1)
    return out / "clip-000000.mp4"


@pytest.fixture(scope="session")
def crowded_dataset(tmp_path_factory):
    """Six rendered images that are not square, with three animals in each."""
    directory = tmp_path_factory.mktemp("crowded")
    (directory / "config.yaml").write_text("animals_per_scene: 3\n")
    synth.generate(
        directory / "data",
        6,
        size=(128, 80),
        config=directory / "config.yaml",
        shard_size=4,
        workers=1,
    )
    return directory / "data"
