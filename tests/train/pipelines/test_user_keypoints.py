"""``--keypoints FILE``: outputs have exactly the file's names, in its order."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pettrack_train as pettrack
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.keypoint_sets import keypoint_set
from pettrack_train.io.track_file import open_sequence
from pettrack_train.pipelines.outputs import write_outputs
from pettrack_train.tracking.config import TrackConfig
from support.prediction import (
    SKELETON,
    OracleModel,
    TemplateModel,
    make_exact_coco,
    run_cli,
    write_coco,
)
from support.tracks import write_ground_truth_track

TARGETS = {"snout": "nose", "LF": "left_front_paw", "RF": "right_front_paw", "01": "left_hock"}
INDICES = [SKELETON.keypoint_names.index(name) for name in TARGETS.values()]
SURFACE_POINTS = (
    "ribs_right: {position: [0, 0, 0], flip: ribs_left}\nribs_left: {vertex_index: 3}\n"
)


@pytest.fixture
def keypoints_file(tmp_path):
    lines = "".join(f"{name}: {target}\n" for name, target in TARGETS.items())
    (tmp_path / "keypoints.yaml").write_text(f"collar: null\n{lines}")
    return tmp_path / "keypoints.yaml"


def test_set_has_names_flips_and_connected_edges(keypoints_file):
    keypoints_file.write_text(SURFACE_POINTS + keypoints_file.read_text())
    count = len(SKELETON.keypoint_names)
    skeleton = replace(
        SKELETON,
        keypoint_names=(*SKELETON.keypoint_names, "ribs_left", "ribs_right"),
        keypoint_parents=(*SKELETON.keypoint_parents, 3, 3),
        flip_index=(*SKELETON.flip_index, count + 1, count),
    )
    keypoints = keypoint_set(keypoints_file, skeleton)
    assert keypoints.names == ("ribs_right", "ribs_left", *TARGETS)
    assert keypoints.flip_index == (1, 0, 2, 4, 3, 5)
    np.testing.assert_array_equal(
        keypoints.weights, np.eye(count + 2)[[count + 1, count, *INDICES]]
    )
    assert len(keypoints.edges) == 5 and set(np.ravel(keypoints.edges)) == set(range(6))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SURFACE_POINTS, "'ribs_right' is a surface point"),
        ("a: noze", "'a' refers to 'noze'"),
        ("a: nose\nb: Nose", "'a', 'b' name one point"),
        ("a: null", "defines no keypoints"),
        ("a: {flip: b}", "line 1 must have the form"),
    ],
)
def test_invalid_file_is_rejected(keypoints_file, text, message):
    keypoints_file.write_text(text)
    with pytest.raises(PetTrackError, match=message):
        keypoint_set(keypoints_file, SKELETON)


def test_predict_and_evaluate_use_file_names(tmp_path, keypoints_file):
    content = make_exact_coco(list(TARGETS.values())[::-1])
    content["categories"][0]["keypoints"] = list(TARGETS)[::-1]
    labels, model = write_coco(tmp_path, content), TemplateModel()
    result = pettrack.predict(
        tmp_path, tmp_path / "out", model=model, boxes=labels, keypoints=keypoints_file
    )
    assert result.entries[0]["keypoint_names"] == list(TARGETS)
    np.testing.assert_allclose(
        result.entries[0]["keypoints_3d"], model.template[INDICES], atol=1e-5
    )
    report = pettrack.evaluate(labels, model=model, keypoints=keypoints_file)
    assert (
        list(report["all"]["keypoints"]) == list(TARGETS) and report["all"]["pck"]["value"] == 100
    )
    stored = ("--predictions", tmp_path / "out/predictions.json", "--keypoints", keypoints_file)
    assert json.loads(run_cli("evaluate", labels, *stored, "--json").stdout) == report


def test_dataset_scores_only_file_keypoints(tiny_dataset, keypoints_file):
    offsets = np.full((len(SKELETON.keypoint_names), 1), 1000)
    offsets[INDICES] = 0
    model = OracleModel(tiny_dataset, lambda points: points + offsets)
    report = pettrack.evaluate(tiny_dataset, model=model, limit=3, keypoints=keypoints_file)
    assert report["all"]["pck"]["value"] == 100


def test_track_keeps_keypoints_after_file_is_deleted(tmp_path, keypoints_file):
    config = TrackConfig(keypoints=keypoints_file)
    keypoints_file.unlink()
    write_ground_truth_track(tmp_path / "input.h5", 3)
    for source, directory in (("input.h5", tmp_path / "a"), ("a", tmp_path / "b")):
        directory.mkdir()
        with open_sequence(tmp_path / source) as sequence:
            if source == "input.h5":
                sequence = sequence.with_metadata(keypoint_set=config.keypoints)
            assert not write_outputs(sequence, directory, None)
            expected = sequence.keypoints_2d[:, 0][:, INDICES]
        table = pd.read_csv(directory / "keypoints.csv", header=[0, 1, 2], index_col=0)
        assert list(table.columns.unique("bodyparts")) == list(TARGETS)
        np.testing.assert_allclose(table.to_numpy().reshape(3, -1, 3)[..., :2], expected, atol=1e-3)
