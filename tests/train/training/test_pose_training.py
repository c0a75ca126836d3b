"""Complete pose training runs: their outputs, resuming, and input validation."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pettrack_train.data.rendered_views import RenderedViewDataset
from pettrack_train.data.sampling import SampleOrder
from pettrack_train.errors import PetTrackError
from pettrack_train.models.description import ModelDescription
from pettrack_train.models.packaged import copy_model
from pettrack_train.models.presets import get_preset
from pettrack_train.networks.pose.dino import DinoNetwork
from pettrack_train.networks.pose.serialization import load_network
from pettrack_train.pose.predictor import Predictor
from pettrack_train.training.pose.feature_cache import FeatureCache
from pettrack_train.training.pose.train import train_pet
from pettrack_train.training.run_directory import RunDirectory
from support.without_torch import run_cli_without_torch

BLANK_IMAGE = np.zeros((9, 9, 3), np.uint8)


def train_in_subprocess(key_log_directory, kill_at_step=None, **arguments):
    """Run ``training_script.py`` in its own process group, and return its exit status."""
    script = Path(__file__).with_name("training_script.py")
    variables = {"KEY_LOG_DIRECTORY": str(key_log_directory), "KILL_AT_STEP": str(kill_at_step)}
    return subprocess.run(
        [sys.executable, script, json.dumps(arguments, default=str)],
        env=os.environ | variables,
        start_new_session=True,
        timeout=600,
    ).returncode


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_run_reduces_loss_and_writes_logs_and_only_trained_weights(trained_run, label_cache):
    for stage, tag, max_ratio in (("2d", "loss/keypoints", 0.85), ("3d", "loss/total", 0.92)):
        events = EventAccumulator(str(trained_run / "logs" / stage)).Reload()
        losses = [event.value for event in events.Scalars(tag)]
        assert np.mean(losses[-2:]) < max_ratio * losses[0]
        assert len(events.Images("overlays")) == 2
        assert (trained_run / "checkpoints" / f"{stage}-last.ckpt").stat().st_size < 4e6
    best = json.loads((trained_run / "3d.json").read_text())["scores"]["mpjpe"]
    assert best == pytest.approx(min(event.value for event in events.Scalars("validation/mpjpe")))
    submodules = {name.split(".")[0] for name in load_file(trained_run / "2d.safetensors")}
    assert submodules == {"head", "detector"}
    for source in label_cache.dataset.body_model_paths.values():
        assert (trained_run / "bodies" / source.name).read_bytes() == source.read_bytes()
    assert not (trained_run / "feature-cache").exists()


def test_killed_run_resumes_to_same_weights(tiny_dataset, small_overrides, tmp_path):
    overrides = small_overrides | {"lora_rank": 2, "steps_2d": 9, "rounds": 3}
    job = {"data": tiny_dataset, "preset": "quick", "overrides": overrides, "device": "cpu"}
    reference, resumed = tmp_path / "reference", tmp_path / "resumed"
    train_pet(out=reference, workers=0, **job)
    status = train_in_subprocess(tmp_path, kill_at_step=4, out=resumed, workers=1, **job)
    assert status == -signal.SIGKILL
    assert torch.load(resumed / "checkpoints" / "2d-last.ckpt")["global_step"] == 3
    train_pet(out=resumed, workers=1, **job)
    for name in ("2d.safetensors", "3d.safetensors"):
        actual, expected = load_file(resumed / name), load_file(reference / name)
        torch.testing.assert_close(actual, expected, atol=2e-3, rtol=0)
    actual, expected = (
        torch.load(run / "checkpoints" / "2d-last.ckpt")["state_dict"]
        for run in (resumed, reference)
    )
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    weights = load_file(reference / "2d.safetensors")
    assert all(weight.any() for name, weight in weights.items() if "lora_up" in name)
    assert len(Predictor.load(resumed).predict(BLANK_IMAGE, [[0, 0, 9, 9]])) == 1


def test_corrector_stage_caches_separate_views_and_resumes_with_its_prior(
    tiny_dataset, small_overrides, tmp_path, monkeypatch
):
    changes = {"corrects_3d": True, "cached_views_3d": 12, "steps_3d": 8, "rounds": 2}
    overrides = small_overrides | changes
    job = {"data": tiny_dataset, "preset": "quick", "overrides": overrides, "device": "cpu"}
    reference, resumed = tmp_path / "reference", tmp_path / "resumed"
    train_pet(out=reference, stage="2d", **job)
    shutil.copytree(reference, resumed)
    train_pet(out=reference, **job)
    assert train_in_subprocess(tmp_path, kill_at_step=5, out=resumed, **job) == -signal.SIGKILL
    cache_3d, cache_2d = sorted(read_all_files(resumed / "feature-cache").values(), key=len)
    assert 20 * len(cache_3d) == 12 * len(cache_2d)
    assert cache_3d[: len(cache_3d) // 12] not in cache_2d
    monkeypatch.delattr("pettrack_train.training.pose.job.train_skeleton_prior")
    train_pet(out=resumed, **job)
    weights = load_file(reference / "3d.safetensors")
    torch.testing.assert_close(load_file(resumed / "3d.safetensors"), weights, atol=2e-3, rtol=0)
    assert all(weight.any() for name, weight in weights.items() if "corrector" in name)
    (pose,) = Predictor.load(resumed).predict(BLANK_IMAGE, [[0, 0, 9, 9]])
    assert np.isfinite(pose.keypoints_3d).all()


def test_two_processes_split_epochs_log_once_and_listen_on_loopback(
    tiny_dataset, label_cache, small_overrides, tmp_path, monkeypatch, capfd
):
    overrides = small_overrides | {"cached_views": 0, "epochs_2d": 2, "rounds": 1}
    job = {"data": tiny_dataset, "out": tmp_path / "run", "overrides": overrides, "stage": "2d"}
    for name, value in {"NTASKS": "1", "PROCID": "0", "JOB_NAME": "train.sh"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)  # as in a batch script with one task
    assert train_in_subprocess(tmp_path, device="cpu", devices=2, **job) == 0
    logs = [path.read_text().splitlines() for path in tmp_path.glob("*.keys")]
    assert [len(log) for log in logs] == [22, 22]
    sample_indices = label_cache.dataset.split("train")
    expected = [f"{epoch} {index}" for epoch in range(2) for index in sample_indices]
    assert Counter(logs[0] + logs[1]) == Counter(expected)
    assert RunDirectory(tmp_path / "run").is_finished("2d")
    assert capfd.readouterr().out.count("2D step 11/11: loss") == 1
    if sys.platform == "linux":
        assert set((tmp_path / "addresses.txt").read_text().split()) == {"127.0.0.1"}


def test_3d_stage_can_run_later_and_other_changes_are_rejected(
    tiny_dataset, small_overrides, tmp_path
):
    def train_stage(stage, seed=0, **changes):
        overrides = small_overrides | changes
        train_pet(tiny_dataset, tmp_path, overrides=overrides, stage=stage, seed=seed, device="cpu")

    with pytest.raises(PetTrackError, match="no finished 2D stage"):
        train_stage("3d")
    train_stage("2d")
    with pytest.raises(PetTrackError, match=r"no 3d\.safetensors"):
        Predictor.load(tmp_path)
    weights_2d = (tmp_path / "2d.safetensors").read_bytes()
    train_stage("3d", width_3d=64)
    assert (tmp_path / "2d.safetensors").read_bytes() == weights_2d
    assert Predictor.load(tmp_path).preset.width_3d == 64

    finished_files = read_all_files(tmp_path)
    (tmp_path / "graph-fp32.onnx.zip").unlink()  # Repeating the command exports missing graphs.
    train_stage("both", width_3d=64)
    with pytest.raises(PetTrackError, match="width_3d was 64, is now 32"):
        train_stage("both")
    with pytest.raises(PetTrackError, match="seed was 0, is now 1"):
        train_stage("both", seed=1, width_3d=64)
    assert read_all_files(tmp_path) == finished_files


def test_joint_run_trains_both_stages_at_once(tiny_dataset, small_overrides, tmp_path):
    overrides = small_overrides | {"joint": True, "rounds": 1}
    train_pet(tiny_dataset, tmp_path, overrides=overrides, device="cpu")
    assert [path.name for path in (tmp_path / "logs").iterdir()] == ["2d"]
    expected_steps = overrides["steps_2d"] + overrides["steps_3d"]
    assert RunDirectory(tmp_path).read_report("3d")["step"] == expected_steps
    network = load_network(ModelDescription.load(tmp_path), tmp_path, None)
    assert network.lifter.offset.weight.any() and network.head.affinity.weight.any()


def test_packed_model_is_not_overwritten(tiny_dataset, trained_run, tmp_path):
    copy_model(trained_run, tmp_path)
    with pytest.raises(PetTrackError, match="is a finished model"):
        train_pet(tiny_dataset, tmp_path)


def test_paper_preset_trains_and_predicts_without_torch(tiny_dataset, tmp_path):
    architecture = {"size": 48, "width": 4, "depth": 2, "width_3d": 8, "pretrained": False}
    schedule = {"epochs_2d": 1, "epochs_3d": 1, "rounds": 1, "validation_views": 2}
    overrides = architecture | schedule | {"background_bank": 2}
    run = train_pet(tiny_dataset, tmp_path / "run", "paper", overrides=overrides, device="cpu")
    predictor, image = Predictor.load(run), np.full((40, 60, 3), 90, np.uint8)
    (pose,) = predictor.predict(image, [[5, 5, 40, 30]])
    assert pose.species == "animal" and np.isfinite(pose.keypoints_3d).all()
    assert predictor.predict(image) == []

    Image.fromarray(image).save(tmp_path / "image.png")
    options = ["--model", run, "--detector", "own", "--out", tmp_path / "out"]
    result = run_cli_without_torch("predict", tmp_path / "image.png", *options)
    assert "Animals: 0." in result.stdout, result.stderr


def test_feature_cache_respects_size_limit_and_resumes(label_cache, small_overrides, tmp_path):
    limits = {"cache_gigabytes": 0.0004, "views_per_sample": 99}
    preset = get_preset("quick", small_overrides | limits)
    network = DinoNetwork(preset, label_cache.skeleton, 3, None)
    views = RenderedViewDataset(
        label_cache, preset.augment, size=preset.size, padding=1.2, seed=0, background_bank=2
    )
    path, order = tmp_path / "cache" / "views.bin", SampleOrder([np.array([7])], 0)
    FeatureCache.from_views(path, network.backbone, views, order, preset)
    file_size = path.stat().st_size
    assert 3e5 < file_size <= 4e5
    os.truncate(path, file_size // 2 + 3)
    cache = FeatureCache.from_views(path, network.backbone, views, order, preset)
    assert path.stat().st_size == file_size
    for index in (0, cache.view_count - 1):
        view, cached = views[index, 7], cache[0, index]
        with torch.no_grad():
            features = network.encode_images(torch.from_numpy(view["image"])[None])[0]
        assert np.linalg.norm(cached["features"] - features.numpy()) < 0.15 * features.norm()
        np.testing.assert_array_equal(cached["points"], view["points"])


def test_corrupt_shard_is_named_before_any_output(tiny_dataset, small_overrides, tmp_path):
    data = shutil.copytree(tiny_dataset, tmp_path / "data")
    os.truncate(data / "shard-000001.h5", 1000)
    with pytest.raises(PetTrackError, match=r"shard-000001\.h5"):
        train_pet(data, tmp_path / "run", overrides=small_overrides)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["thesis.txt", "model.json"])
def test_unrelated_directory_is_not_modified(tiny_dataset, small_overrides, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(PetTrackError, match=r"not a run|not a PetTrack model"):
        train_pet(tiny_dataset, tmp_path, overrides=small_overrides)
    assert read_all_files(tmp_path) == {tmp_path / name: b"{}"}


def test_second_job_in_locked_directory_is_rejected(
    tiny_dataset, small_overrides, tmp_path, monkeypatch
):
    monkeypatch.setattr("pettrack_train.training.run_directory._LOCK_TIMEOUT_SECONDS", 0)
    with RunDirectory(tmp_path).acquire_lock(), pytest.raises(PetTrackError, match="another job"):
        train_pet(tiny_dataset, tmp_path, overrides=small_overrides)


def test_divergence_is_reported_and_writes_no_weights(tiny_dataset, small_overrides, tmp_path):
    overrides = small_overrides | {"rate_2d": 1e30}
    with pytest.raises(PetTrackError, match=r"diverged.*rate_2d"):
        train_pet(tiny_dataset, tmp_path, overrides=overrides, device="cpu")
    assert not (tmp_path / "2d.safetensors").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "huge"}, "unknown preset huge"),
        ({"device": "tpu"}, "unknown device tpu"),
        ({"device": "cuda:99"}, "no device cuda:99"),
        ({"devices": 0}, "devices must be at least 1, got 0"),
        ({"stage": "4d"}, "unknown stage 4d"),
        ({"seed": -1}, "seed must not be negative, got -1"),
    ],
)
def test_invalid_options_are_rejected(tiny_dataset, tmp_path, options, message):
    with pytest.raises(PetTrackError, match=message):
        train_pet(tiny_dataset, tmp_path / "run", **options)
