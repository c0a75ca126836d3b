"""The three CLHOP networks, their training, and the commands that use horse models."""

import json
import shutil
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pettrack_train as pettrack
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.io.video.reader import Video
from pettrack_train.models.clhop_settings import FUSIONS, PRESETS
from pettrack_train.models.packaged import WEIGHTS_DIRECTORY, compute_model_fingerprint
from pettrack_train.networks.clhop.model import ClhopModel
from pettrack_train.networks.clhop.network import ClhopNetwork
from pettrack_train.training import callbacks
from pettrack_train.training.clhop.module import ClhopModule
from support.prediction import run_cli

SMALL_RUN = {"steps": 40, "rounds": 2, "batch": 6, "width": 32, "hidden": 48}
SMALL_RUN |= {"jitter": False, "occluders": False}


@pytest.mark.parametrize(("fusion", "millions"), [("image", 98), ("early", 134), ("model", 121)])
def test_paper_preset_has_published_parameter_count(fusion, millions):
    with torch.device("meta"):
        network = ClhopNetwork(PRESETS["paper"].replace(fusion=fusion), 3, 17, 114)
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    assert parameter_count / 1e6 == pytest.approx(millions, rel=0.015)


@pytest.mark.parametrize("fusion", FUSIONS)
def test_audio_affects_only_early_fusion_pose_and_model_fusion_training(fusion):
    torch.manual_seed(0)
    network = ClhopNetwork(PRESETS["default"].replace(fusion=fusion), 8, 17, 114).eval()
    visual_inputs = torch.randn(2, 5, 16, 8), torch.rand(2, 5, 3)
    (first,), (second,) = (network(*visual_inputs, torch.randn(2, 128, 32)) for _ in range(2))
    assert torch.equal(first.camera, second.camera)
    assert torch.equal(first.orientation, second.orientation)
    assert torch.equal(first.pose, second.pose) == (fusion != "early")
    assert len(network.train()(*visual_inputs, torch.randn(2, 128, 32))) == 1 + (fusion == "model")


def test_2d_training_converges_and_resumes_exactly_without_3d_labels(
    horse_clips, tmp_path, monkeypatch
):
    total_losses, compute_losses = [], ClhopModule.compute_losses

    def record_losses(module, batch):
        assert not {"keypoints_3d", "pose", "orientation"} & set(batch)
        terms = compute_losses(module, batch)
        total_losses.append(sum(terms.values()).item())
        return terms

    def interrupt_at_round_summary(message):
        if "step 20/40" in message:
            raise KeyboardInterrupt

    monkeypatch.setattr(ClhopModule, "compute_losses", record_losses)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(callbacks.logger, "info", interrupt_at_round_summary)
        pettrack.train_horse(horse_clips, tmp_path / "a", overrides=SMALL_RUN)
    shutil.copytree(tmp_path / "a" / "feature-cache", tmp_path / "b" / "feature-cache")
    runs = [
        pettrack.train_horse(horse_clips, tmp_path / name, overrides=SMALL_RUN) for name in "ab"
    ]
    assert len({(run / "network.safetensors").read_bytes() for run in runs}) == 1
    assert np.mean(total_losses[-12:-8]) < 0.6 * total_losses[0]
    result = run_cli("train", "horse", "--data", horse_clips, "--out", runs[0], "--fusion", "model")
    assert result.exit_code == 1 and "fusion was early, is now model" in result.output


def test_two_process_run_logs_curves_and_copies_pose_model(horse_clips, tmp_path, monkeypatch):
    remove_tree = shutil.rmtree

    def remove_unmapped_tree(path, *args, **kwargs):
        assert str(path) not in Path("/proc/self/maps").read_text(), "Windows would raise an error"
        remove_tree(path, *args, **kwargs)

    monkeypatch.setattr(shutil, "rmtree", remove_unmapped_tree)
    overrides = SMALL_RUN | {"encoder": "pet", "steps": 4}
    run = pettrack.train_horse(str(horse_clips), str(tmp_path), overrides=overrides, devices=2)
    events = EventAccumulator(str(run / "logs" / "regressor")).Reload()
    assert [event.step for event in events.Scalars("validation/loss")] == [2, 4]
    assert ClhopModel.load(run).pose_model_directory == run / "encoder"
    expected_fingerprint = compute_model_fingerprint(WEIGHTS_DIRECTORY / "fast")
    assert compute_model_fingerprint(run / "encoder") == expected_fingerprint
    assert not (run / "feature-cache").exists()


def test_training_rejects_dataset_without_clips(tiny_dataset, tmp_path):
    result = run_cli("train", "horse", "--data", tiny_dataset, "--out", tmp_path / "run")
    assert result.exit_code == 1 and "--clip-frames" in result.output


def test_packaged_model_recovers_trot(horse_clips, horse_video, tmp_path):
    result = run_cli("horse", horse_video, "--out", tmp_path, "--keypoints", "animal-pose")
    assert result.exit_code == 0 and "not used: it has too few beats" in result.output
    names = {"track.h5", "keypoints.csv", "overlay.mp4", "horse.glb", "gait.html", "footfalls1.png"}
    assert names < {path.name for path in tmp_path.iterdir()}
    dataset = ShardDataset(horse_clips)
    frames = zip(Video(tmp_path / "overlay.mp4").frames(), Video(horse_video).frames(), strict=True)
    for overlay, source in frames:
        resized = cv2.resize(overlay.pixels[:, :640], (256, 192), interpolation=cv2.INTER_AREA)
        mesh_mask = np.abs(resized.astype(int) - source.pixels).max(axis=2) > 25
        horse_mask = dataset.read(source.number, ["mask"]).mask == 1
        assert (mesh_mask & horse_mask).sum() > 0.7 * (mesh_mask | horse_mask).sum()
    (gait,), clip = json.loads((tmp_path / "gait.json").read_text())["horses"], dataset.read_clip(0)
    assert gait["gait"] == "trot"
    assert gait["stride_frequency"] == pytest.approx(clip["stride_frequency"][0], rel=0.03)
    with h5py.File(tmp_path / "track.h5") as file:
        keypoints, contacts = file["keypoints_2d"][:, 0], file["contacts"][:, 0]
        assert file["animals/0/pose"].shape == (32, 39, 3)
    samples = dataset.read_clip_samples(0, ["keypoints_2d", "bbox"])
    errors = np.linalg.norm(keypoints - [sample.keypoints_2d[0] for sample in samples], axis=2)
    assert np.mean(errors < 0.1 * samples[0].bbox[0, 2]) > 0.9
    assert np.mean(contacts == clip["contacts"]) > 0.7
