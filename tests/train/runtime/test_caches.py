"""The graph cache and the model hub's cache: integrity, concurrency and network use."""

import hashlib
import os
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save

from pettrack_train.errors import PetTrackError
from pettrack_train.models import hub
from pettrack_train.runtime.graph_cache import CHECKSUM_FILE, open_cache_entry

FILES = {"graph.onnx": b"graph", "weights.bin": bytes(range(256)) * 5000}
WEIGHTS = save({"weight": np.arange(1, 100.0)})


def write_entry(directory):
    for name, content in FILES.items():
        (directory / name).write_bytes(content)


def read_entry(directory):
    return {name: (directory / name).read_bytes() for name in FILES}


@pytest.fixture(autouse=True)
def cache_root(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "pettrack" / "graphs"


@pytest.mark.parametrize("name", [*FILES, CHECKSUM_FILE])
@pytest.mark.parametrize("damage", ["zeroed", "truncated", "deleted"])
def test_damaged_graph_entry_is_rebuilt(name, damage):
    with open_cache_entry("key", write_entry) as directory:
        content = (directory / name).read_bytes()
    (directory / name).write_bytes(content[:-2] + (bytes(2) if damage == "zeroed" else b""))
    if damage == "deleted":
        (directory / name).unlink()
    with open_cache_entry("key", write_entry) as directory:
        assert read_entry(directory) == FILES
    with open_cache_entry("key", pytest.fail) as directory:
        assert read_entry(directory) == FILES


def test_stalled_writer_does_not_block_another(cache_root):
    def write_after_other_writer(staging_directory):
        with open_cache_entry("key", write_entry) as directory:
            assert read_entry(directory) == FILES
        write_entry(staging_directory)

    with open_cache_entry("key", write_after_other_writer) as directory:
        assert read_entry(directory) == FILES
    assert len(list(cache_root.iterdir())) == 1


def test_abandoned_staging_directory_is_deleted(cache_root):
    (abandoned := cache_root / "killed.partial").mkdir(parents=True)
    os.utime(abandoned, (0, 0))
    with open_cache_entry("key", write_entry) as directory:
        assert list(cache_root.iterdir()) == [directory]


@pytest.fixture
def hub_file(tmp_path, monkeypatch):
    """The path of DETR's weights in an empty hub cache, with the checksum of ``WEIGHTS``."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setitem(hub._WEIGHTS_SHA256, hub.DETR, hashlib.sha256(WEIGHTS).hexdigest())
    snapshots = tmp_path / f"models--{hub.DETR.replace('/', '--')}" / "snapshots"
    (snapshots / hub.REVISIONS[hub.DETR]).mkdir(parents=True)
    return snapshots / hub.REVISIONS[hub.DETR] / "model.safetensors"


@pytest.mark.parametrize(
    ("cached", "expected_downloads"),
    [(WEIGHTS, []), (WEIGHTS[:-8] + bytes(8), [True]), (None, [False])],
    ids=["intact", "damaged", "missing"],
)
def test_hub_is_contacted_only_for_missing_or_damaged_weights(
    hub_file, monkeypatch, cached, expected_downloads
):
    downloads = []

    def download_file(*_, force_download, **__):
        downloads.append(force_download)
        hub_file.write_bytes(WEIGHTS)
        return str(hub_file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    if cached:
        hub_file.write_bytes(cached)
    assert hub.load_detr_weights(None)["weight"][-1] == 99
    assert downloads == expected_downloads


def test_dropped_download_names_local_option(hub_file, monkeypatch):
    class RemoteProtocolError(Exception):
        """Like the HTTP client's errors, it is not an ``OSError``."""

    def drop_connection(*_, **__):
        raise RemoteProtocolError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", drop_connection)
    with pytest.raises(PetTrackError, match=r"RemoteProtocolError.*--detector"):
        hub.load_detr_weights(None)


def test_telemetry_is_disabled_whichever_module_imports_the_libraries(tmp_path):
    environment = {key: value for key, value in os.environ.items() if "TELEMETRY" not in key}
    code = (
        "import os, pettrack_train, onnxruntime, huggingface_hub.constants as constants;"
        "print(constants.HF_HUB_DISABLE_TELEMETRY, os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"True 1\n"
    assert not list(tmp_path.iterdir())
