"""Coat patterns, pattern blending and user textures."""

import numpy as np
import pytest
from PIL import Image

from pettrack_synth.animal.breeds import SPECIES
from pettrack_synth.animal.coat.canvas import TEXTURE_SIZE, Canvas, build_atlas
from pettrack_synth.animal.coat.painting import paint_coat, read_texture
from pettrack_synth.animal.coat.patterns import PATTERNS
from pettrack_synth.config.spec import load_spec
from pettrack_synth.utils.errors import SynthError


def write_solid_image(path, colour):
    Image.new("RGB", (64, 64), colour).save(path)
    return path


@pytest.mark.parametrize("species", SPECIES)
def test_patterns_have_valid_albedo(species):
    rng = np.random.default_rng(0)
    for pattern in PATTERNS:
        texture = paint_coat(species, [pattern], rng, has_harness=True)
        assert texture.shape == (TEXTURE_SIZE, TEXTURE_SIZE, 4)
        assert texture[..., :3].min() > 0 and texture[..., :3].max() < 1


def test_socks_cover_only_lower_legs():
    canvas = Canvas("horse", np.random.default_rng(1))
    PATTERNS["socks"](canvas)
    white = canvas.colour.min(0) > 0.5
    assert white.any()
    assert canvas["z"][white].max() < 0.56


def test_blended_coats_form_patches(tmp_path):
    sources = [
        write_solid_image(tmp_path / "red.png", "red"),
        write_solid_image(tmp_path / "blue.png", "blue"),
    ]
    red, _, blue, _ = paint_coat("dog", sources, np.random.default_rng(2)).reshape(-1, 4).T
    fraction = (red / (red + blue))[build_atlas().texels]
    assert (fraction > 0.9).mean() > 0.2 and (fraction < 0.1).mean() > 0.2
    assert np.median(np.abs(np.diff(fraction))) < 0.02


def test_read_texture_handles_bit_depth_and_exif_orientation(tmp_path):
    grey = np.repeat(np.linspace(20, 230, TEXTURE_SIZE).astype(np.uint8)[:, None], TEXTURE_SIZE, 1)
    Image.fromarray(grey).convert("RGB").save(tmp_path / "plain.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(grey[::-1]).save(tmp_path / "turned.png", exif=exif)
    expected = read_texture(tmp_path / "plain.png")
    assert expected[0, 0] == pytest.approx(((230 / 255 + 0.055) / 1.055) ** 2.4, abs=0.05)
    assert read_texture(tmp_path / "deep.png") == pytest.approx(expected)
    assert read_texture(tmp_path / "turned.png") == pytest.approx(expected)


def test_texture_directory_is_sampled_and_fingerprinted(tmp_path):
    (tmp_path / "my coats").mkdir()
    image = write_solid_image(tmp_path / "my coats" / "GREEN.PNG", "green")
    manifest = tmp_path / "manifest.yaml"
    manifest.write_text("coats:\n  mine: {path: my coats, species: [cat], credit: Me}\n")
    spec = load_spec(None, manifest, 0, {})
    assert image in spec.asset_pools["cat"].coats
    assert image not in spec.asset_pools["dog"].coats
    before = spec.to_metadata()["assets"]["coat/mine"]
    assert before["credit"] == "Me"
    image.write_text("not an image")
    assert spec.to_metadata()["assets"]["coat/mine"] != before
    with pytest.raises(SynthError, match=r"GREEN\.PNG"):
        spec.validate_textures()


def test_big_cats_use_breed_coats_and_are_opt_in(tmp_path):
    def compute_dark_fraction(breed):
        texture = paint_coat("cat", ["piebald"], np.random.default_rng(0), breed=breed)
        body = texture.reshape(-1, 4)[build_atlas().texels[: build_atlas().head.start]]
        assert np.median(body[:, 0] / body[:, 2]) > 1.5
        return (body[:, 0] < 0.1).mean()

    assert compute_dark_fraction("lion") < 0.04
    assert all(
        0.08 < compute_dark_fraction(breed) < 0.5 for breed in ("tiger", "cheetah", "leopard")
    )
    manifest = tmp_path / "manifest.yaml"
    manifest.write_text("animals:\n  pet: {species: cat}\n")
    pools = load_spec(None, manifest, 0, {"animals": ["cat", "pet", "tiger"]}).asset_pools
    assert pools["pet"].breeds == pools["cat"].breeds
    assert (pools["tiger"].species, pools["tiger"].breeds) == ("cat", ("tiger",))


def test_eyelids_keep_coat_colour_and_are_sometimes_closed(tmp_path):
    blue, eye = write_solid_image(tmp_path / "blue.png", "blue"), build_atlas().shells["left_eye"]
    forward, _, up = build_atlas().shell_coordinates[:, eye]
    is_closed = []
    for seed in range(30):
        texture = paint_coat("cat", [blue], np.random.default_rng(seed)).reshape(-1, 4)
        shell = texture[build_atlas().texels[eye]]
        is_coat = shell[:, 2] > 20 * shell[:, 1]
        assert is_coat[(forward > 0) & (up > 0.93)].all()
        is_closed.append(is_coat[(forward > 0.9) & (up > 0)].all())
    assert 0 < np.mean(is_closed) < 0.4
