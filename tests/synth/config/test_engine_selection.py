"""Which engine a config selects, when Blender is required, and the migration of stored configs."""

import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from pettrack_synth.config.settings import load_config
from pettrack_synth.config.spec import load_spec
from pettrack_synth.migrations import migrate_metadata
from pettrack_synth.pipeline import create_renderer, generate_sample
from pettrack_synth.utils.errors import SynthError
from support.jobs import assert_same_samples, build_generate_command, read_index, run_successfully


def load_spec_with_skylight(directory, entry):
    manifest_path = directory / "manifest.yaml"
    manifest_path.write_text(json.dumps({"skylights": {"barn": entry}}))
    return load_spec(None, manifest_path, 0, {"size": 32, "animals": ["cat"]})


@pytest.mark.parametrize(
    ("config", "expected_engine"),
    [
        ({}, "raster"),
        ({"quality": "draft"}, "raster"),
        ({"quality": "standard"}, "cycles"),
        ({"quality": "High"}, "cycles"),
        ({"engine": "cycles", "quality": "draft"}, "cycles"),
        ({"engine": "eevee", "quality": "high"}, "eevee"),
    ],
)
def test_engine_selection(config, expected_engine):
    spec = load_spec(None, None, 0, config)
    assert spec.config.engine == expected_engine
    assert spec.requires_blender == (expected_engine != "raster")


def test_raster_rejects_quality_above_draft():
    with pytest.raises(SynthError, match="quality high requires engine cycles or eevee"):
        load_config(None, {"engine": "raster", "quality": "high"})


def test_raster_renders_png_skylight_without_bpy(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "bpy", None)
    Image.new("RGB", (64, 32), "orange").save(tmp_path / "barn.png")
    spec = load_spec_with_skylight(tmp_path, {"path": "barn.png"})
    assert generate_sample(spec, 0, create_renderer(spec)).frame["image"].any()


def test_hdr_16_bit_and_resized_skylights_require_blender(tmp_path):
    (tmp_path / "barn.hdr").write_bytes(b"#?RADIANCE\n")
    Image.fromarray(np.zeros((32, 64), np.uint16)).save(tmp_path / "16-bit.png")
    Image.new("RGB", (100, 50)).save(tmp_path / "resized.jpg")
    for name in ("barn.hdr", "16-bit.png", "resized.jpg"):
        assert load_spec_with_skylight(tmp_path, {"path": name}).requires_blender


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"blender": "citi.exr"}, "'citi.exr'; choose from city.exr"),
        ({"path": "square.png"}, "got 64x64"),
    ],
)
def test_invalid_skylight_is_rejected(tmp_path, entry, message):
    Image.new("RGB", (64, 64)).save(tmp_path / "square.png")
    with pytest.raises(SynthError, match=message):
        create_renderer(load_spec_with_skylight(tmp_path, entry))


def test_current_cycles_draft_metadata_is_not_migrated():
    metadata = load_spec(None, None, 0, {"engine": "cycles"}).to_metadata()
    assert migrate_metadata(metadata) == metadata


def test_dataset_with_version_1_config_resumes_with_raster(tiny_dataset, tmp_path):
    directory = shutil.copytree(tiny_dataset, tmp_path / "dataset")
    index = read_index(directory)
    del index["config_version"]
    index["config"]["engine"] = "cycles"
    index["shards"][-1].update(bytes=None, sha256=None)
    (directory / index["shards"][-1]["file"]).unlink()
    (directory / "dataset.json").write_text(json.dumps(index))

    run_successfully(build_generate_command(directory, "--workers=1"))
    assert_same_samples(directory, tiny_dataset)
    assert read_index(directory)["config"]["engine"] == "raster"
