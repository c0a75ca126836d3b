"""The sidebar edits the same config that the command line reads."""

import dataclasses

import bpy
import pytest
import yaml

from pettrack_synth.config.settings import Config, load_config
from pettrack_synth.ui.config_properties import create_property_groups
from pettrack_synth.utils.schema import FloatRange, bounded_field
from support.panels import draw_all_panels

EDITED_CONFIG = """
size: [640, 480]
animals: [horse, dog, dog]
passes: [uv, depth]
quality: high
ground: true
pose: {kinds: [sit, walk], components: 12}
camera: {elevation: [-12.3, 45.6], focal: 50, aim_offset: 0.123456}
lights: {count: [2, 2]}
occluders: {share: 0.7}
"""


def iterate_keys(values, prefix=""):
    for key, value in values.items():
        yield from iterate_keys(value, f"{key}.") if isinstance(value, dict) else [prefix + key]


@dataclasses.dataclass(frozen=True)
class Weather:
    """A config section."""

    rain: FloatRange = bounded_field(FloatRange(1.0, 2.0), 0, 9)
    """Millimetres an ``hour``."""


def test_properties_are_generated_from_dataclass():
    (group,) = create_property_groups(Weather, "weather.")
    bpy.utils.register_class(group)
    rain = group.bl_rna.properties["rain"]
    assert (tuple(rain.default_array), rain.hard_min, rain.hard_max) == ((1, 2), 0, 9)
    assert rain.description == "Millimetres an hour.\nIn the config file: weather.rain"
    bpy.utils.unregister_class(group)


def test_every_key_is_drawn(settings):
    drawn = {
        call["data"].path_from_id(call["property"])
        for call in draw_all_panels()
        if "data" in call and call["data"].id_data == bpy.context.scene
    }
    assert {f"pettrack.config.{key}" for key in iterate_keys(dataclasses.asdict(Config()))} <= drawn


@pytest.mark.parametrize("text", ["", EDITED_CONFIG])
def test_load_and_save_preserve_values(settings, tmp_path, text):
    (tmp_path / "in.yaml").write_text(text)
    settings.config.camera.jitter = 99
    bpy.ops.pettrack.load_config(filepath=str(tmp_path / "in.yaml"))
    bpy.ops.pettrack.save_config(filepath=str(tmp_path / "out.yaml"))
    assert load_config(tmp_path / "out.yaml", {}) == load_config(tmp_path / "in.yaml", {})


def test_edits_are_saved_and_reset_restores_defaults(settings, tmp_path):
    path = tmp_path / "my $HOME é.yaml"
    settings.config.lights.strength = (0.2, 0.9)
    for key, name in (("animals", "cat"), ("animals", "cow"), ("pose.kinds", "sit")):
        bpy.ops.pettrack.toggle_name(key=key, name=name)
    bpy.ops.pettrack.save_config(filepath=str(path))
    saved = yaml.safe_load(path.read_text())
    assert saved["lights"]["strength"] == [0.2, 0.9]
    assert (saved["animals"], saved["pose"]["kinds"]) == (["dog", "horse", "cow"], ["sit"])
    bpy.ops.pettrack.reset_config()
    bpy.ops.pettrack.save_config(filepath=str(path))
    assert load_config(path, {}) == Config()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ("quality: high\ncamra: {}", "did you mean 'camera'"),
        ("quality: high\ncamera: {focal: 5000}", "camera.focal must be in"),
        ("quality: [", "line 1"),
    ],
)
def test_invalid_file_is_reported_and_changes_nothing(settings, tmp_path, text, message):
    path = tmp_path / "config.yaml"
    if text:
        path.write_text(text)
    settings.config.quality = "standard"
    with pytest.raises(RuntimeError, match=message) as error_info:
        bpy.ops.pettrack.load_config(filepath=str(path))
    assert "Traceback" not in str(error_info.value)
    assert settings.config.quality == "standard"


def test_invalid_config_is_not_saved(settings, tmp_path):
    with pytest.raises(RuntimeError, match=r"Cannot write .*missing"):
        bpy.ops.pettrack.save_config(filepath=str(tmp_path / "missing" / "config.yaml"))
    path = tmp_path / "config.yaml"
    path.write_text("size: 64")
    settings.config.camera.focal = (100, 50)
    with pytest.raises(RuntimeError, match=r"camera\.focal must be \[low, high\]"):
        bpy.ops.pettrack.save_config(filepath=str(path))
    assert path.read_text() == "size: 64"
