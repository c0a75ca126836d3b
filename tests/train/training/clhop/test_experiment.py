"""The audio ablation experiment and its tables."""

import json

import numpy as np
import pytest

import pettrack_train as pettrack
from pettrack_train.training.clhop import experiment
from pettrack_train.training.clhop.module import ClhopModule
from pettrack_train.training.clhop.tables import TEST_SETS, TEST_VARIANTS, format_tables


def test_experiment_trains_on_2d_labels_and_tabulates_its_scores(tmp_path, monkeypatch):
    compute_losses = ClhopModule.compute_losses

    def compute_checked_losses(module, batch):
        assert not {"keypoints_3d", "pose", "orientation"} & set(batch)
        return compute_losses(module, batch)

    monkeypatch.setattr(ClhopModule, "compute_losses", compute_checked_losses)
    monkeypatch.setattr(experiment, "_FITTING_STEPS", 60)
    sizes = {"clips": 2, "test_clips": 2, "frames": 5, "seeds": 1}
    overrides = {"steps": 12, "rounds": 1, "batch": 4, "width": 32, "hidden": 32}
    text = pettrack.run_experiment(tmp_path, **sizes, overrides=overrides)
    scores = {}
    for path in tmp_path.glob("scores/*.json"):
        scores |= json.loads(path.read_text())
    errors = {method: np.mean(cases["seen plain"]["p_mpjpe"]) for method, cases in scores.items()}
    bound = errors.pop("bound")
    assert set(errors) == {"image", "early", "model", "shuffled", "misled", "mean"}
    assert bound < 0.6 * min(errors.values()) and len(set(errors.values())) == len(errors)
    assert f"| Image only | {errors['image']:.0f} |" in text
    assert len(set(map(str, scores["early"].values()))) == len(TEST_SETS) * len(TEST_VARIANTS)
    assert (tmp_path / "tables.md").read_text() == text
    with pytest.raises(pettrack.PetTrackError, match="other settings"):
        pettrack.run_experiment(tmp_path, **sizes)


def test_tables_average_over_seeds_and_test_over_clips():
    def create_scores(scale):
        scores = {"p_mpjpe": (scale * np.arange(95, 106)).tolist(), "iou": [0.5], "pck": [0.9]}
        return {f"{name} {variant}": scores for name in TEST_SETS for variant in TEST_VARIANTS}

    image_scores = [create_scores(scale) for scale in (0.9, 1, 1.1)]
    text = format_tables({"image": image_scores, "early": [create_scores(0.8)] * 3})
    assert "| Image only | 100 ± 10 |" in text
    assert "| Early fusion | -20% (0.001) |" in text
