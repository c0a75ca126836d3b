"""``train horse`` without ``--preset`` trains the packaged design wherever that is possible."""

import json

import pytest

from pettrack_train.training import horse


@pytest.fixture
def calls(monkeypatch):
    names = []
    for name in ("train_clhop", "train_sequence"):
        monkeypatch.setattr(horse, name, lambda *_, name=name: names.append(name))
    return names


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "train_sequence"),
        ({"fusion": "image", "overrides": {"steps": 5}}, "train_sequence"),
        ({"preset": "default"}, "train_clhop"),
        ({"supervision": "2d"}, "train_clhop"),
        ({"overrides": {"encoder": "pet"}}, "train_clhop"),
    ],
)
def test_options_select_network(horse_clips, tmp_path, calls, options, expected):
    horse.train_horse(horse_clips, tmp_path, **options)
    assert calls == [expected]


def test_existing_clhop_run_is_resumed_as_clhop(horse_clips, tmp_path, calls):
    description = {"format": "pettrack-horse-1", "settings": {}, "channels": 48}
    (tmp_path / "horse.json").write_text(json.dumps(description))
    horse.train_horse(horse_clips, tmp_path)
    assert calls == ["train_clhop"]
