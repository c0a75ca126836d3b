"""Configs and manifests: valid input is parsed, and errors name the invalid key."""

import dataclasses
import re

import numpy as np
import pytest
import yaml

from pettrack_synth.animal.breeds import BREEDS
from pettrack_synth.config.settings import Config, load_config
from pettrack_synth.config.spec import load_spec
from pettrack_synth.utils.errors import SynthError
from support.jobs import CHECKOUT


def write_yaml(directory, text, encoding="utf-8"):
    path = directory / "my café.yaml"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("camra: {}", "unknown key 'camra'; did you mean 'camera'"),
        ("camera: {focus: 3}", "'camera.focus'"),
        ("camera: {focal: [90, 30]}", "camera.focal must be [low, high] with low <= high"),
        ("camera: {elevation: [0, 120]}", "camera.elevation must be in [-90, 90]"),
        ("camera: {jitter: .nan}", "camera.jitter must be in"),
        ("camera: 5", "camera must be a mapping"),
        ("coat: {blend: yes}", "coat.blend must be a number"),
        ("lights: {count: 1.5}", "lights.count must be an integer"),
        ("lights: {count: 0, sky_strength: 0}", "the scene is unlit"),
        ("size: [1, 2, 3]", "size must be one number or two"),
        ("quality: best", "unknown quality 'best'"),
        ("animations: [Run]", "animations requires clip_frames above 0"),
        ("{together: true, animals: [dog, dog, dog, dog, dog, cat]}", "at most 5 animals, got 6"),
        ("animals: []", "at least one animal"),
        ("animals: [dgo]", "unknown animal 'dgo'; did you mean 'dog'"),
        ("animals: [horse]\npose: {kinds: [sit]}", "no pose is left for horse"),
        ("pose: {kinds: [fly]}", "pose.kinds 'fly'"),
        ("ground: true\nground: false", "line 2: duplicate key 'ground'"),
        ("size: !!python/object/apply:os.getpid []", "line 1"),
        ("size: 64\nquality:\xa0high\nground: true", "line 2: a no-break space"),
        ("quality:", "quality has no value"),
        ("size: '64.5'", "size must be an integer"),
        ("- a", "must be a mapping"),
        ("a: " + "[" * 5000, "nested deeper"),
        ("#" * 1_000_001, "larger than the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_config_error_names_cause(tmp_path, text, message):
    with pytest.raises(SynthError, match=re.escape(message)):
        load_spec(write_yaml(tmp_path, text), None, 0, {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_is_read_in_any_unicode_encoding(tmp_path, encoding):
    text = "# größe\r\nsize: [96, 64]\r\ncamera:\r\n  focal: 50\r\n  aim_offset: 1e-2\r\n"
    config = load_config(write_yaml(tmp_path, text, encoding), {"animals": ["cat"]})
    assert (config.size, config.camera.focal, config.animals) == ((96, 64), (50, 50), ("cat",))
    assert config.camera.aim_offset == 0.01


def test_numbers_and_keywords_are_coerced(tmp_path):
    text = "size: [96.0, '64']\nquality: High\ncamera: {azimuth: [045, 090], jitter: '0.5'}"
    config = load_config(write_yaml(tmp_path, text), {})
    assert (config.size, config.quality) == ((96, 64), "high")
    assert (config.camera.azimuth, config.camera.jitter) == ((45, 90), 0.5)


def test_config_round_trips_through_metadata(tmp_path):
    spec = load_spec(None, None, 0, {"size": (96, 64), "passes": ["uv", "depth"]})
    path = write_yaml(tmp_path, yaml.safe_dump(spec.to_metadata()["config"]))
    assert load_config(path, {}) == spec.config


def test_fuzzed_configs_raise_only_synth_error(tmp_path):
    text = yaml.safe_dump(load_spec(None, None, 0, {}).to_metadata()["config"])
    rng, rejected_count = np.random.default_rng(0), 0
    for _ in range(120):
        start = rng.integers(len(text))
        character = rng.choice(list(":-[]{}&*!%'\n\t9e.?"))
        mutated = text[:start] + character + text[start + rng.integers(3) :]
        try:
            load_config(write_yaml(tmp_path, mutated), {})
        except SynthError:
            rejected_count += 1
    assert 60 < rejected_count < 120


def test_manual_documents_every_key():
    manual = (CHECKOUT / "docs" / "reference" / "config.md").read_text()
    for key, value in dataclasses.asdict(Config()).items():
        for name in [f"{key}.{inner}" for inner in value] if isinstance(value, dict) else [key]:
            assert f"`{name}`" in manual


def test_manifest_lists_every_breed_and_determines_asset_pool(tmp_path):
    assets = load_spec(None, None, 0, {}).manifest.animals.values()
    assert {breed for animal in assets for breed in animal.breeds} == set(BREEDS)
    text = "animals:\n  pug: {species: dog, breeds: [bulldog]}\ncoats:\n  brindle: null\n"
    pool = load_spec(None, write_yaml(tmp_path, text), 0, {"animals": ["pug"]}).asset_pools["pug"]
    assert pool.breeds == ("bulldog",)
    assert "solid" in pool.coats and "brindle" not in pool.coats


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pets: {}", "unknown manifest section 'pets'"),
        ("animals: {../up: {species: dog}}", "must be text of letters"),
        ("animals: {dog: {species: dog, breeds: [pony]}}", "unknown breed of dog 'pony'"),
        ("coats: {mine: {}}", "needs either 'path' or 'pattern'"),
        ("coats: {mine: {path: nowhere}}", "nowhere is not a directory"),
        ("coats: {mine: {pattern: plaid}}", "unknown pattern of mine 'plaid'"),
    ],
)
def test_invalid_manifest_error_names_cause(tmp_path, text, message):
    with pytest.raises(SynthError, match=re.escape(message)):
        load_spec(None, write_yaml(tmp_path, text), 0, {})


@pytest.mark.parametrize(
    "path",
    [*sorted(CHECKOUT.glob("benchmarks/*.yaml")), *sorted(CHECKOUT.glob("configs/*.yaml"))],
    ids=lambda path: path.name,
)
def test_repository_configs_are_valid(path):
    # The pet paper has only cats and dogs.
    expected = {"cat", "dog"} if path.name == "paper.yaml" else {"horse"}
    assert expected <= load_spec(path).asset_pools.keys()
