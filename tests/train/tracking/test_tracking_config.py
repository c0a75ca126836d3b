"""Validation of the options that the video commands share."""

import pickle

import pytest

from pettrack_train.errors import PetTrackError
from pettrack_train.tracking.config import TrackConfig, TrackOptions, create_config
from pettrack_train.tracking.seeds import Seed


def test_keyword_types_list_every_config_field():
    derived_fields = {"withers_heights_by_animal"}  # from a mapping in withers_height
    assert TrackOptions.__optional_keys__ | derived_fields == set(TrackConfig.model_fields)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"animals": 0}, "--animals must be from 1 to 16, got 0"),
        ({"focal": float("nan")}, "--focal is in pixels"),
        ({"withers_height": 160}, "--withers-height is in metres"),
        ({"space": "image"}, "space must be 'world' or 'camera'"),
        ({"overlays": False}, "did you mean overlay"),
        ({"thresholds": {"max_age": -1}}, "max_age must be greater than or equal to 0"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(PetTrackError, match=message):
        create_config(options)


def test_config_survives_pickling():
    config = create_config({"seeds": [Seed(1, 0, (0, 0, 9, 9))], "thresholds": {"max_age": 2}})
    assert pickle.loads(pickle.dumps(config)) == config
