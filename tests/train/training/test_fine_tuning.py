"""Fine-tuning a packaged model with ``train pet``: defaults, feedback and new keypoints."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import pettrack_train as pettrack
from pettrack_train.core.body_model import load_body_model
from pettrack_train.models.description import ModelDescription
from pettrack_train.models.packaged import compute_model_fingerprint, find_model
from pettrack_train.models.presets import PRESETS
from pettrack_train.pose.detr_detector import DetrDetector
from pettrack_train.training.pose.defaults import resolve_settings, select_default_parent
from pettrack_train.training.pose.report import format_comparison
from pettrack_train.training.self_training.unlabelled_images import UnlabelledImages
from support.prediction import run_cli
from support.without_torch import run_cli_without_torch

CPU = torch.device("cpu")
SHORT_SCHEDULE = {
    **{"steps_2d": 1, "steps_3d": 1, "rounds": 1, "batch": 2},
    **{"validation_views": 2, "background_bank": 2},
}


@pytest.mark.parametrize("preset", [None, "fast", "accurate"])
@pytest.mark.parametrize("parent", [None, PRESETS["fast"]])
def test_batch_size_fits_cpu_unless_overridden(preset, parent):
    assert resolve_settings(preset, {}, parent, CPU).batch <= 16
    assert resolve_settings(preset, {"batch": "192"}, parent, CPU).batch == 192


@pytest.mark.parametrize(("gigabytes", "expected"), [(80, 192), (8, 24)])
def test_batch_size_fits_gpu_memory(monkeypatch, gigabytes, expected):
    properties = SimpleNamespace(total_memory=gigabytes * 1e9)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    assert resolve_settings("accurate", {}, None, torch.device("cuda")).batch == expected


def test_bare_backbone_is_default_only_for_other_designs_and_their_runs(trained_run, tmp_path):
    assert select_default_parent(tmp_path, {"steps_2d": 5}, "both") == find_model("fast")
    assert select_default_parent(tmp_path, {"width": 64}, "both") is None
    assert select_default_parent(tmp_path, {}, "2d") is None
    assert select_default_parent(trained_run, {}, "both") is None


def test_default_fine_tunes_fast_averages_weights_and_reports(tiny_dataset, horse_clips, tmp_path):
    pettrack.export_dataset(horse_clips, tmp_path / "real", "coco", limit=1)
    run, fast = tmp_path / "run", find_model("fast")
    settings = [f"--set={name}={value}" for name, value in SHORT_SCHEDULE.items()]
    options = ["--validation-labels", tmp_path / "real" / "annotations.json", "--device", "cpu"]
    result = run_cli("train", "pet", "--data", tiny_dataset, "--out", run, *options, *settings)
    assert result.exit_code == 0, result.output
    log = (run / "train.log").read_text()
    for text in (
        "Device: cpu",
        "2D+3D, 2 steps",
        "loss",
        "real_pck",
        "starting model",
        "mean pose",
    ):
        assert text in result.output and text in log
    assert ModelDescription.load(run).sources["2d"]["from"] == compute_model_fingerprint(fast)

    report = json.loads((run / "3d.json").read_text())
    baselines = report["baselines"]
    assert report["scores"]["real_pck"] > 0.9 and baselines["starting model"]["real_pck"] > 0.9
    assert baselines["starting model"]["mpjpe"] == pytest.approx(report["scores"]["mpjpe"], rel=0.3)
    assert 0 < baselines["mean pose"]["mpjpe"] < 1

    # Vectors are stored in float32, so half of each step from the starting model is measurable.
    name = "head.embed.bias"
    start, saved = (load_file(model / "2d.safetensors")[name] for model in (fast, run))
    state = torch.load(run / "checkpoints" / "2d-last.ckpt")["state_dict"]
    averages = [value for key, value in state.items() if key.startswith("average.")]
    unblended = start + 2 * (saved - start)
    assert (saved - start).abs().max() > 1e-5
    assert any(
        value.shape == start.shape and torch.allclose(value, unblended, atol=1e-6, rtol=0)
        for value in averages
    )


def test_surface_keypoints_start_at_nearest_builtin_and_run_without_torch(
    horse_clips, horse_video, tmp_path
):
    sample = pettrack.ShardDataset(horse_clips).read(0)
    names = pettrack.ShardDataset(horse_clips).skeleton.keypoint_names
    body = load_body_model(pettrack.ShardDataset(horse_clips).body_model_paths["horse"])
    rest = np.vstack([body["J_regressor"], body["landmark_regressor"]]) @ body["v_template"]
    position = rest[names.index("nose")].tolist()
    keypoints = tmp_path / "keypoints.yaml"
    keypoints.write_text(f"neck_top: withers\nmuzzle: {{position: {position}}}\n")
    data = tmp_path / "data"
    pettrack.generate(data, 4, animals="horse", size=64, keypoints=keypoints, workers=1)
    overrides = SHORT_SCHEDULE | dict.fromkeys(("rate_2d", "rate_3d", "lora_rate"), 1e-9)
    run = pettrack.train_pet(data, tmp_path / "run", start="live", overrides=overrides)

    pettrack.export_dataset(horse_clips, tmp_path / "images", "coco", limit=1)
    (image_path,) = (tmp_path / "images" / "images").iterdir()
    image = np.array(Image.open(image_path).convert("RGB"))
    predictor = pettrack.Predictor.load(run)
    assert predictor.skeleton.keypoint_names == (*names, "muzzle")
    (pose,) = predictor.predict(image, sample.bbox)
    (original,) = pettrack.Predictor.load("live").predict(image, sample.bbox)
    expected = original.keypoints_2d[[*range(len(names)), names.index("nose")]]
    np.testing.assert_allclose(pose.keypoints_2d, expected, atol=0.01)
    errors_3d = np.linalg.norm(pose.keypoints_3d[:-1] - original.keypoints_3d, axis=1)
    assert errors_3d.mean() < 0.05 * original.withers_height
    assert pettrack.evaluate(data, model=predictor, split="all", limit=1)["all"]["animals"] == 1

    options = ["--model", run, "--keypoints", keypoints, "--end", 0.2, "--no-overlay"]
    result = run_cli_without_torch("track", horse_video, "--out", tmp_path / "track", *options)
    assert result.returncode == 0, result.stderr
    for name in ("keypoints.csv", "keypoints_3d.csv"):
        table = (tmp_path / "track" / name).read_text()
        assert "neck_top" in table and "muzzle" in table and "withers" not in table


def test_report_names_metrics_that_are_worse_than_baseline():
    baselines = {"starting model": {"pck": 0.8, "mpjpe": 0.3}, "mean pose": {"mpjpe": 0.15}}
    report = format_comparison({"pck": 0.7, "mpjpe": 0.2}, baselines)
    assert "worse than the starting model in: PCK@0.1." in report
    assert "worse than the mean pose in: 3D error." in report
    assert "worse" not in format_comparison({"pck": 0.9, "mpjpe": 0.1}, baselines)


def test_preview_writes_contact_sheet_without_training(tiny_dataset, tmp_path):
    command = ["train", "pet", "--data", tiny_dataset, "--set", "background_bank=2"]
    assert run_cli(*command, "--preview", tmp_path / "sheet.png").exit_code == 0
    assert [path.name for path in tmp_path.iterdir()] == ["sheet.png"]
    sheet = np.array(Image.open(tmp_path / "sheet.png"))
    assert sheet.shape[:2] == (6 * 224, 8 * 224) and sheet.std() > 20
    assert "exists already" in run_cli(*command, "--preview", tmp_path / "sheet.png").output
    assert "requires --out" in run_cli(*command).output


def test_missing_and_empty_unlabelled_images_are_skipped_and_named(horse_clips, tmp_path, caplog):
    pettrack.export_dataset(horse_clips, tmp_path, "coco", limit=3)
    missing, empty, _ = sorted((tmp_path / "images").iterdir())
    missing.unlink()
    empty.write_bytes(b"")
    images = UnlabelledImages(tmp_path, DetrDetector("own", "cpu"))
    assert images.compute_fingerprint()
    assert len(images.extract_instances(168)) == 1
    assert missing.name in caplog.text and empty.name in caplog.text
