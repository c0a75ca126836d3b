"""The size and the accuracy of the packaged models."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import pettrack_train as pettrack
from pettrack_train.models.packaged import WEIGHTS_DIRECTORY
from support.prediction import REAL_DATA_DIRECTORY, run_cli

CHECKOUT = Path(__file__).parents[3]
FROZEN_STRIDES = CHECKOUT / "tests" / "fixtures" / "strides"
# Minimum PCKh@0.5, maximum root-relative error and maximum left-right swap rate, in percent.
RENDER_THRESHOLDS = {
    "live": {"dog": (94.8, 7.3, 10), "cat": (91.7, 8.5, 9), "horse": (95.1, 7.4, 4)},
    "fast": {"dog": (96.7, 5.0, 3.5), "cat": (90.4, 7.0, 13), "horse": (95.4, 5.6, 6)},
    "accurate": {"dog": (96.1, 5.5, 7.5), "cat": (95.1, 5.6, 8), "horse": (96.1, 5.0, 6)},
}
MIN_REAL_PCK = {"live": 80, "fast": 89.5, "accurate": 91.5}


def test_packaged_weights_are_under_60_mb():
    assert sum(path.stat().st_size for path in WEIGHTS_DIRECTORY.rglob("*.*")) < 60e6


def test_predict_finds_horse_with_default_model_and_no_boxes(horse_clips, tmp_path):
    pettrack.export_dataset(horse_clips, tmp_path / "images", "coco", limit=1)
    assert run_cli("predict", tmp_path / "images", "--out", tmp_path / "out").exit_code == 0
    (entry,) = json.loads((tmp_path / "out" / "predictions.json").read_text())
    sample = pettrack.ShardDataset(horse_clips).read(0)
    keypoints = np.reshape(entry["keypoints"], (-1, 3))
    errors = np.linalg.norm(keypoints[:, :2] - sample.keypoints_2d[0], axis=1)
    assert entry["species"] == "horse"
    assert np.mean(errors < 0.1 * sample.bbox[0, 2]) > 0.8
    assert keypoints[sample.visibility[0] == 2, 2].mean() > 0.5


@pytest.mark.parametrize("model", ["live", "fast", "accurate"])
def test_noise_image_has_no_detections(model):
    noise = np.random.default_rng(0).integers(256, size=(90, 120, 3), dtype=np.uint8)
    assert pettrack.Predictor.load(model).predict(noise) == []


@pytest.mark.parametrize("model", RENDER_THRESHOLDS)
def test_accuracy_on_frozen_renders(model):
    predictor = pettrack.Predictor.load(model)
    for species, (min_pck, max_error, max_swap_rate) in RENDER_THRESHOLDS[model].items():
        scores = pettrack.evaluate(FROZEN_STRIDES / species, model=predictor)["all"]
        assert scores["pckh_0.5"]["value"] >= min_pck, species
        assert scores["mpjpe_percent"]["value"] <= max_error, species
        assert scores["swap_rate"]["value"] <= max_swap_rate, species


@pytest.mark.parametrize(("model", "min_pck"), MIN_REAL_PCK.items())
def test_accuracy_on_real_images(model, min_pck):
    if not (labels := REAL_DATA_DIRECTORY / "animal-pose" / "annotations.json").exists():
        pytest.skip("needs the real photos of ../shared")
    scores = pettrack.evaluate(labels, model=model, limit=12, ap=False)["all"]
    assert scores["pck"]["value"] >= min_pck


def test_ridden_horse_gives_one_track_with_correct_legs(tmp_path):
    if not (labels := REAL_DATA_DIRECTORY / "auburn-walk" / "annotations.json").exists():
        pytest.skip("needs the real walks of ../shared")
    benchmark = runpy.run_path(str(CHECKOUT / "benchmarks" / "walks.py"))
    video, ground_truth, sides = next(benchmark["iter_labelled_clips"](labels))
    poses = pettrack.track(video, tmp_path, overlay=False).poses
    counts = benchmark["count_best_track_errors"](poses, ground_truth, sides)
    correct_count, point_count, swapped_count, pair_count = counts
    assert poses.species == ("horse",)
    assert correct_count > 0.97 * point_count
    assert swapped_count < 0.02 * pair_count
