"""Validation of COCO files."""

import copy
import json

import numpy as np
import pytest

from pettrack_train.errors import PetTrackError
from pettrack_train.evaluation.coco_scores import score_coco
from pettrack_train.io.annotations import coco
from pettrack_train.io.annotations.coco import CocoFile
from support.prediction import make_noisy_results, make_random_coco

INVALID_VALUES = (
    None,
    True,
    -1,
    0,
    1.5,
    1e300,
    float("nan"),
    "",
    "x",
    [],
    [[1], 2],
    [1, 2],
    {},
    {1: 2},
)


@pytest.fixture
def content():
    return make_random_coco(np.random.default_rng(0), image_count=2)


def load_coco(directory, content):
    (directory / "labels.json").write_text(json.dumps(content))
    return CocoFile.load(directory / "labels.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_file_loads_in_windows_encodings(tmp_path, content, encoding):
    content["categories"][0]["name"] = "Schäferhund"
    (tmp_path / "a.json").write_text(json.dumps(content, ensure_ascii=False), encoding=encoding)
    first = CocoFile.load(tmp_path / "a.json").annotations[0]
    assert first.category.name == "Schäferhund"
    assert first.keypoints.ravel().tolist() == content["annotations"][0]["keypoints"]


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("bbox", [1, 2, 3], "bbox must be 4 numbers, got 3"),
        ("bbox", [1, 2, -3, 4], "width and height above 0"),
        ("keypoints", [1, 2, 2], "keypoints must be 60 numbers, got 3"),
        ("keypoints", [1, 2, 0.7] * 20, "0, 1 or 2"),
        ("keypoints", [None, 2, 2] * 20, "must have x and y"),
        ("image_id", 99, "image_id 99 is not in the file"),
        ("id", 0, "id 0 is used twice"),
    ],
)
def test_invalid_record_is_named_in_error(tmp_path, content, field, value, message):
    content["annotations"][1][field] = value
    with pytest.raises(PetTrackError, match=rf"labels\.json .* annotations\[1\].*{message}"):
        load_coco(tmp_path, content)


def test_non_coco_file_is_rejected(tmp_path, content, monkeypatch):
    with pytest.raises(PetTrackError, match="must be an object with images"):
        load_coco(tmp_path, [content])
    (tmp_path / "cut.json").write_text(json.dumps(content)[:200])
    with pytest.raises(PetTrackError, match=r"cut\.json is not JSON"):
        CocoFile.load(tmp_path / "cut.json")
    monkeypatch.setattr(coco, "MAX_JSON_BYTES", 100)
    with pytest.raises(PetTrackError, match="is larger than"):
        load_coco(tmp_path, content)


def test_mutated_values_are_scored_or_rejected_without_traceback(tmp_path, content):
    rng, error_count = np.random.default_rng(0), 0
    content["results"] = make_noisy_results(content, rng, 1)
    for _ in range(250):
        mutated = copy.deepcopy(content)
        record = mutated[rng.choice(["images", "annotations", "categories", "results"])][0]
        field = rng.choice(list(record))
        record[field] = INVALID_VALUES[rng.integers(len(INVALID_VALUES))]
        if rng.random() < 0.1:
            del record[field]
        try:
            report = score_coco(load_coco(tmp_path, mutated), mutated["results"], ap=False)
            json.dumps(report, allow_nan=False)
        except PetTrackError:
            error_count += 1
    assert 50 < error_count < 250
