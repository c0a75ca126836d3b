"""Skylights are read identically with and without Blender."""

from pathlib import Path

import bpy
import numpy as np
import pytest
from PIL import Image

from pettrack_synth.assets.manifest import SkylightAsset, load_manifest
from pettrack_synth.render import skylights


@pytest.mark.parametrize(
    ("name", "mode"), [("a.png", "RGB"), ("a.png", "RGBA"), ("a.png", "L"), ("a.jpg", "RGB")]
)
def test_pillow_reads_same_pixels_as_blender(tmp_path, monkeypatch, name, mode):
    pixels = np.random.default_rng(0).integers(0, 256, (64, 128, 4), np.uint8)
    Image.fromarray(pixels).convert(mode).save(tmp_path / name)
    asset = SkylightAsset(name="barn", path=str(tmp_path / name))
    assert not skylights.requires_blender(asset)
    from_pillow = skylights.load_environment_map(asset)
    monkeypatch.setattr(skylights, "requires_blender", lambda asset: True)
    np.testing.assert_array_equal(from_pillow, skylights.load_environment_map(asset))


def test_packaged_maps_match_blender_studio_lights():
    directory = Path(bpy.utils.system_resource("DATAFILES", path="studiolights/world"))
    packaged_assets = load_manifest(None).skylights.values()
    assert len(packaged_assets) == 8
    for asset in packaged_assets:
        original = SkylightAsset(name=asset.name, path=str(directory / asset.blender))
        assert skylights.requires_blender(original)
        expected = skylights.load_environment_map(original)
        np.testing.assert_allclose(skylights.load_environment_map(asset), expected, rtol=1e-3)
