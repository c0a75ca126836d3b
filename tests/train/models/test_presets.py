"""Presets, their overrides, and their validation."""

import json
from pathlib import Path

import pytest

from pettrack_synth.config.spec import load_spec
from pettrack_train.errors import PetTrackError
from pettrack_train.models.description import ModelDescription
from pettrack_train.models.packaged import find_model
from pettrack_train.models.presets import PRESETS, Preset, get_preset


@pytest.mark.parametrize("name", PRESETS)
def test_preset_round_trips_through_json(name):
    assert (
        Preset().apply_overrides(json.loads(json.dumps(PRESETS[name].to_dict()))) == PRESETS[name]
    )


def test_overrides_are_parsed_from_strings():
    overrides = {"rate_2d": "1e-5", "pretrained": "false", "augment.cut": "0.5", "steps_2d": "7"}
    preset = get_preset("paper", overrides)
    assert (preset.rate_2d, preset.pretrained, preset.augment.cut) == (1e-5, False, 0.5)
    assert (preset.steps_2d, preset.epochs_2d, preset.epochs_3d) == (7, 0, 100)
    assert get_preset("tuned", {"feature_blocks": "3,5"}).feature_blocks == (3, 5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"step_2d": 1}, "unknown setting step_2d; did you mean steps_2d"),
        ({"batch": "many"}, "batch must be a valid integer, got 'many'"),
        ({"batch": 0}, "batch must be greater than 0"),
        ({"rate_2d": "nan"}, "rate_2d must be a finite number"),
        ({"size": 225}, "size must be a multiple of 14"),
        ({"width": 100}, "width must be a multiple of 32"),
        ({"feature_blocks": "12"}, "feature_blocks.0 must be less than or equal to 11"),
        ({"backbone": "large"}, "backbone must be 'small', 'base' or 'vgg19'"),
        ({"steps_3d": 0}, "steps_3d or epochs_3d"),
        ({"augment.cut": 2}, "augment.cut must be less than or equal to 1"),
    ],
)
def test_invalid_setting_is_rejected_by_name(overrides, message):
    with pytest.raises(PetTrackError, match=message):
        get_preset("default", overrides)


@pytest.mark.parametrize("name", ["paper", "quick"])
def test_setting_missing_from_model_json_takes_architecture_default(name, tmp_path):
    content = json.loads((find_model("live") / "model.json").read_bytes())
    content["settings"] = get_preset(name).to_dict()
    del content["settings"]["augment.place"], content["settings"]["augment.feather"]
    (tmp_path / "model.json").write_text(json.dumps(content))
    assert ModelDescription.load(tmp_path).preset == get_preset(name)


@pytest.mark.parametrize("name", ["accurate", "fast", "live"])
def test_preset_matches_packaged_model(name):
    packaged = ModelDescription.load(find_model(name)).preset
    assert packaged.replace(rounds=PRESETS[name].rounds) == PRESETS[name]


@pytest.mark.parametrize("name", ["general", "strides", "sprints"])
def test_training_data_configs_are_valid(name):
    spec = load_spec(Path(__file__).parents[3] / "configs" / f"{name}.yaml", None, 0, {})
    assert {"dog", "cat", "horse"} <= set(spec.config.animals)
