"""2D and 3D metrics on rendered datasets."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pettrack_train.errors import PetTrackError
from pettrack_train.evaluation.metrics import align_procrustes
from pettrack_train.evaluation.shard_scores import MIN_BOX_SIDE, compute_body_length
from pettrack_train.evaluation.tables import build_report_tables
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.models.provenance import describe_dataset
from pettrack_train.pipelines.evaluate import evaluate
from support.prediction import SKELETON, OracleModel

NAMES, JOINTS = SKELETON.keypoint_names, len(SKELETON.joint_names)


def get_score_values(group):
    return {key: score["value"] for key, score in group.items() if isinstance(score, dict)}


@pytest.mark.parametrize("seed", range(10))
def test_procrustes_matches_scipy_and_never_reflects(seed):
    points, target = np.random.default_rng(seed).normal(size=(2, 12, 3))
    centered_points, centered_target = points - points.mean(axis=0), target - target.mean(axis=0)
    rotated = Rotation.align_vectors(centered_target, centered_points)[0].apply(centered_points)
    expected = rotated * (rotated * centered_target).sum() / (rotated**2).sum() + target.mean(
        axis=0
    )
    assert align_procrustes(points, target) == pytest.approx(expected)
    assert np.abs(align_procrustes(points * (-1, 1, 1), points) - points).mean() > 0.1


@pytest.mark.parametrize("seed", range(5))
def test_body_length_is_pose_invariant(seed):
    rest = np.random.default_rng(seed).normal(size=(len(NAMES), 3))
    rotations, posed = Rotation.random(JOINTS, random_state=seed), rest.copy()
    for parent, child in SKELETON.edges:
        posed[child] = posed[parent] + rotations[parent].apply(rest[child] - rest[parent])
    length = np.linalg.norm(rest[NAMES.index("nose")] - rest[NAMES.index("tailbase")])
    wxyz = np.roll(rotations.as_quat(), 1, axis=1)
    assert compute_body_length(posed, wxyz, SKELETON) == pytest.approx(length)


def test_ground_truth_scores_perfectly_at_any_root_position(crowded_dataset):
    model = OracleModel(crowded_dataset, transform_3d=lambda points: points + 3)
    report = evaluate(crowded_dataset, model=model)
    scores = get_score_values(report["all"])
    assert (scores["pckh_0.1"], scores["pck_visible"], scores["swap_rate"]) == (100, 100, 0)
    assert (scores["mpjpe_mm"], scores["pa_mpjpe_percent"]) == pytest.approx((0, 0), abs=0.01)
    assert scores["mean_pose_mpjpe_mm"] > scores["mean_pose_pa_mpjpe_mm"] > 10
    sides = np.concatenate([sample.bbox[:, 2:].max(axis=1) for sample in model.samples])
    assert report["all"]["animals"] == (sides >= MIN_BOX_SIDE).sum()
    assert sum(group["animals"] for group in report["species"].values()) == report["all"]["animals"]
    assert "100.0 (100.0-100.0)" in str(build_report_tables(report)[0])


def test_known_errors_give_expected_scores(tiny_dataset):
    def shift_non_root_points(points):
        return points + np.where(np.arange(len(points))[:, None], (0.03, 0, 0.04), 0)

    model = OracleModel(tiny_dataset, lambda points: np.add(points, (3, 4)), shift_non_root_points)
    scores = get_score_values(evaluate(tiny_dataset, model=model, limit=10)["all"])
    assert scores["mpjpe_mm"] == pytest.approx(50 * (JOINTS - 1) / JOINTS, abs=0.01)
    hits = [
        0.5 * np.linalg.norm(points[NAMES.index("nose")] - points[NAMES.index("poll")]) >= 5
        for sample in model.samples[:10]
        for points, visibility, box in zip(
            sample.keypoints_2d, sample.visibility, sample.bbox, strict=True
        )
        if max(box[2:]) >= MIN_BOX_SIDE
        for _ in range(np.count_nonzero(visibility))
    ]
    assert 0 < scores["pckh_0.5"] == pytest.approx(100 * np.mean(hits), abs=0.01)


def test_only_pa_mpjpe_ignores_rotation_and_scale(tiny_dataset):
    rotation = Rotation.from_euler("y", 40, degrees=True)
    model = OracleModel(tiny_dataset, transform_3d=lambda points: 1.3 * rotation.apply(points))
    report = evaluate(tiny_dataset, model=model, split="validation")
    assert report["samples"] == 2
    assert (
        get_score_values(report["all"])["pa_mpjpe_mm"]
        < 0.01
        < 5
        < get_score_values(report["all"])["mpjpe_percent"]
    )


@pytest.mark.parametrize("as_first_dataset", [True, False])
@pytest.mark.parametrize(("shards", "held_out"), [(3, [0, 20]), (2, [0, *range(16, 24)])])
def test_training_samples_are_excluded(tiny_dataset, tmp_path, shards, held_out, as_first_dataset):
    info = json.loads((tiny_dataset / "dataset.json").read_bytes())
    before_extending = info | {"shards": info["shards"][:shards], "count": 8 * shards}
    (tmp_path / "dataset.json").write_text(json.dumps(before_extending))
    record = describe_dataset(ShardDataset(tmp_path)) | {"more_data": None}
    other_record = {"samples": 24, "dataset": "0" * 16}
    model = OracleModel(tiny_dataset)
    model.description = SimpleNamespace(sources={"2d": other_record})
    assert evaluate(tiny_dataset, model=model, limit=3)["split"] == "all"
    model.description.sources["3d"] = (
        record if as_first_dataset else other_record | {"more_data": [record]}
    )
    all_report = evaluate(tiny_dataset, model=model, split="all", limit=3)
    assert (all_report["samples"], all_report["notes"][0]) == (
        3,
        "The model trained on 2 of these samples.",
    )
    model.samples = [model.samples[index] for index in held_out]  # Any other sample raises.
    report = evaluate(tiny_dataset, model=model)
    assert (report["samples"], report["split"]) == (len(held_out), "held-out")
    assert f"{24 - len(held_out)} samples that the model trained on" in report["notes"][0]


def test_coco_options_are_rejected_for_dataset(tiny_dataset):
    with pytest.raises(PetTrackError, match="--no-boxes cannot be used with a dataset"):
        evaluate(tiny_dataset, boxes=False)
