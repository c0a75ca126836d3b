"""The ``paper`` preset implements the method of the CLHOP paper."""

import numpy as np
import pytest
import torch

import pettrack_train as pettrack
from pettrack_train.models.clhop_settings import PRESETS, HorsePreset
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.clhop.losses import ClhopLoss
from pettrack_train.networks.clhop.network import ClhopNetwork, _ResNetAudioEncoder
from pettrack_train.networks.clhop.parameters import (
    BodyParameters,
    compute_body_center,
    pose_in_camera,
)
from pettrack_train.runtime.torch_crop_encoders import CropEncoder
from pettrack_train.training.clhop.clips import RenderedClips
from pettrack_train.training.clhop.features import FeatureCache
from pettrack_train.training.clhop.module import sample_batch
from pettrack_train.training.clhop.windows import WindowDataset

PAPER = PRESETS["paper"]


@pytest.fixture(scope="module")
def windows(horse_clips, tmp_path_factory):
    cache = FeatureCache(CropEncoder(), tmp_path_factory.mktemp("features") / "crops")
    return WindowDataset(RenderedClips(horse_clips), cache, ["plain"], mask_size=224)


def test_losses_match_equations_3_and_4(horse_clips, windows):
    body, batch = (
        BodyModelLayer(horse_clips / "horse.npz"),
        windows.get_batch(np.array([9]), ["plain"]),
    )
    batch["has_mask"][0, 1] = 0
    scale, shift, rotation = 0.7, torch.tensor([0.1, -0.05]), batch["orientation"]
    camera = torch.tensor([np.log(scale), *shift]).float().expand(1, 5, 3)
    orientation = torch.cat([rotation[..., 0], rotation[..., 1]], dim=-1)
    estimate = BodyParameters(torch.zeros(1, 5, 17), torch.zeros(1, 5, 114), orientation, camera)
    criterion = ClhopLoss(body, PAPER.replace(robust=1e5))
    terms, bodies = criterion(estimate, batch), pose_in_camera(body, estimate, batch["boxes"])

    samples = [pettrack.ShardDataset(horse_clips).read(index) for index in range(7, 12)]
    keypoints = bodies.keypoints.numpy()
    pixels = keypoints @ samples[0].K[:2].T / keypoints[..., 2:]
    residuals = pixels - [sample.keypoints_2d[0] for sample in samples]
    mean_square = np.average(
        (residuals**2).sum(axis=2), weights=batch["confidence"][0].numpy() ** 2
    )
    assert terms["keypoints"].item() == pytest.approx(0.001 * mean_square, rel=1e-3)

    centers = compute_body_center(camera, batch["boxes"])[0]
    centered = body.mesh(bodies.posed) + (bodies.translation - centers)[:, None]
    vertices = centered + torch.tensor([*shift, 2 * 5000 / (224 * scale)])
    silhouettes = criterion.renderer(5000 * vertices[..., :2] / vertices[..., 2:] + 111.5, 224)
    frame_losses = (0.5 * (silhouettes - batch["masks"][0] / 255) ** 2).sum(dim=(1, 2))
    expected = 1e-4 * frame_losses[[0, 2, 3, 4]].sum().item()
    assert terms["silhouette"].item() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("has_residual", [False, True])
def test_image_bypasses_early_fusion_layers_only_with_residual(has_residual):
    network = ClhopNetwork(HorsePreset(fusion_residual=has_residual), 8, 17, 114).eval()
    network.fuse[0].weight.data *= 0
    poses = [
        network(torch.randn(1, 5, 16, 8), torch.rand(1, 5, 3), torch.zeros(1, 128, 32))[0].pose
        for _ in range(2)
    ]
    assert torch.equal(*poses) != has_residual and not PAPER.fusion_residual


def test_audio_patches_are_centered_on_frames_unless_shared():
    class CenterStep(torch.nn.Module):
        def forward(self, images):
            return images[:, 0, images.shape[2] // 2, :2]

    step_indices = torch.arange(128.0)[None, :, None].expand(1, -1, 32)
    for is_shared, expected in ((PAPER.shared_sound, [56, 60, 64, 68, 72]), (True, [64] * 5)):
        with torch.device("meta"):
            encoder = _ResNetAudioEncoder(is_shared)
        encoder.resnet = CenterStep()
        assert encoder(step_indices).view(5, 2).T.tolist() == [expected] * 2


def test_batch_has_unaugmented_audio_and_new_jitter_per_window(windows):
    preset, frames = PAPER.apply_overrides({"jitter": True, "batch": 12}), np.array([9])
    batch = sample_batch(np.random.default_rng(0), windows, frames, preset)
    assert (batch["sound"] == windows.get_audio(frames)).all()
    unaugmented = windows.get_batch(frames, ["plain"])["features"][0]
    jittered = [
        crops.numpy().tobytes() for crops in batch["features"] if not crops.equal(unaugmented)
    ]
    assert len(set(jittered)) == len(jittered) > 3 and preset.cached_variants == ("plain",)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"dropout": "1.2"}, "dropout must be less than 1, got '1.2'"),
        ({"sound_dropout": 1.5}, "sound_dropout must be less than or equal to 1, got 1.5"),
        ({"steps": 0}, "steps or epochs must be positive"),
        ({"kernel": 4}, "kernel must be odd, got 4"),
        ({"width": 96}, "width must be 2048 with encoder=resnet50, got 96"),
    ],
)
def test_invalid_override_names_setting_and_value(overrides, message):
    with pytest.raises(pettrack.PetTrackError, match=message):
        PAPER.apply_overrides(overrides)
