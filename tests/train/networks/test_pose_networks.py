"""Heatmap encoding and decoding, the LoRA backbone, and the paper's network."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import try_to_load_from_cache
from safetensors.torch import save_file
from torch import nn

from pettrack_train.errors import PetTrackError
from pettrack_train.models import hub
from pettrack_train.models.presets import get_preset
from pettrack_train.networks import heatmaps
from pettrack_train.networks.backbone import DinoBackbone, merge_lora
from pettrack_train.networks.paper.network import PaperNetwork
from pettrack_train.networks.pose.detection_head import compute_detection_targets
from pettrack_train.networks.pose.dino import DinoNetwork
from pettrack_train.networks.pose.keypoint_head import compute_box_mask
from pettrack_train.pose.detections import merge_box_predictions
from pettrack_train.training.schedule import compute_learning_rate_factor

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.mark.parametrize(("grid_size", "sigma"), [(32, 0.02), (46, 0.02), (64, 0.015)])
def test_peak_decoding_has_sub_cell_precision_and_ignores_second_peak(grid_size, sigma):
    points = 0.1 + 0.3 * torch.rand(4, 50, 2)
    first = heatmaps.render_confidence_maps(points, grid_size, sigma)
    second = heatmaps.render_confidence_maps(points + 0.5, grid_size, sigma)
    likelihood = (0.7 * first + 0.3 * second) / first.sum(dim=(2, 3), keepdim=True)
    decoded, probability = heatmaps.decode_peaks(likelihood)
    assert (decoded - points).abs().max() * grid_size < 0.05
    np.testing.assert_allclose(probability, 0.7, atol=0.02)


def test_separable_cross_entropy_matches_dense_cross_entropy():
    logits, points = torch.randn(3, 5, 16, 16), torch.rand(3, 5, 2)
    target = heatmaps.render_confidence_maps(points, 16, 0.05).flatten(2)
    expected = nn.functional.cross_entropy(
        logits.flatten(2).mT, (target / target.sum(-1, keepdim=True)).mT, reduction="none"
    )
    log_heatmaps = logits.flatten(2).log_softmax(-1).view_as(logits)
    actual = heatmaps.compute_heatmap_cross_entropy(log_heatmaps, points, 0.05)
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


def test_affinity_field_points_along_bone():
    points = torch.tensor([[[0.75, 0.3], [0.25, 0.3]]])
    field = heatmaps.render_affinity_fields(points, torch.tensor([[0, 1]]), 10)[0, 0]
    expected = torch.zeros(2, 10, 10)
    expected[0, 2:4, 2:8] = -1
    np.testing.assert_allclose(field, expected, atol=1e-6)


def test_box_mask_is_covered_fraction_of_each_cell():
    mask = compute_box_mask(torch.tensor([[0.25, 0.0, 1.0, 0.5]]), 2)
    np.testing.assert_allclose(mask.flatten(), [0.5, 1, 0, 0])


def test_detection_targets_decode_to_original_boxes():
    boxes = np.array([[0.05, 0.1, 0.6, 0.9], [0.4, 0.3, 0.95, 0.8], [0.8, 0.02, 0.86, 0.07]])
    padded = torch.tensor(np.vstack([boxes, np.zeros((2, 4))]), dtype=torch.float32)
    patch_boxes, scores = compute_detection_targets(torch.stack([padded, 0 * padded]), 16)
    decoded, _ = merge_box_predictions(patch_boxes[0].numpy(), scores[0].numpy())
    np.testing.assert_allclose(decoded[decoded[:, 0].argsort()], boxes, atol=1e-5)
    assert not len(merge_box_predictions(patch_boxes[1].numpy(), scores[1].numpy()).boxes)


@torch.no_grad()
def test_backbone_matches_timm_and_lora_merge_preserves_output():
    images = torch.randint(256, (2, 56, 56, 3))
    backbone = DinoBackbone("small", 56, [11], None).eval()
    backbone.add_lora(4, 9)
    repository = hub.DINOV2["small"]
    path = try_to_load_from_cache(
        repository, "model.safetensors", revision=hub.REVISIONS[repository]
    )
    reference = timm.create_model(
        repository.removeprefix("timm/"), True, pretrained_cfg_overlay={"file": path}, img_size=56
    ).eval()
    mean, std = (torch.tensor(reference.pretrained_cfg[key]) for key in ("mean", "std"))
    standardized = ((images / 255 - mean) / std).permute(0, 3, 1, 2)
    expected = reference.forward_features(standardized)[:, 1:]
    np.testing.assert_allclose(backbone(images), expected, atol=1e-4)

    adapters = [weight for name, weight in backbone.named_parameters() if "lora_up" in name]
    assert len(adapters) == 3 * 4
    for weight in adapters:
        weight.normal_(0, 0.05)
    adapted = backbone(images)
    merge_lora(backbone)
    assert (adapted - expected).abs().max() > 0.1
    np.testing.assert_allclose(backbone(images), adapted, atol=1e-3)
    assert not any("lora" in name for name in backbone.state_dict())


def test_backbone_loads_from_directory_and_rejects_invalid_files(tmp_path):
    path = tmp_path / "model.safetensors"
    with pytest.raises(PetTrackError, match="no backbone weights at"):
        DinoBackbone("small", 56, [11], tmp_path)
    pretrained = hub.load_pretrained_weights(hub.DINOV2["small"], None)
    weights = {name: weight.half() for name, weight in pretrained.items()}
    save_file(weights | {"norm.bias": torch.full((384,), 7.0)}, path)
    assert (DinoBackbone("small", 56, [11], tmp_path).vit.norm.bias == 7).all()
    save_file({"other": torch.zeros(1)}, path)
    with pytest.raises(PetTrackError, match="does not contain the weights of timm/vit_small"):
        DinoBackbone("small", 56, [11], path)
    torch.save({"object": tmp_path}, tmp_path / "pickled.pth")
    with pytest.raises(PetTrackError, match="not a valid weights file"):
        DinoBackbone("small", 56, [11], tmp_path / "pickled.pth")


def test_largest_preset_stores_under_25_mb(label_cache, monkeypatch):
    create_model = timm.create_model
    monkeypatch.setattr(hub, "load_pretrained_weights", lambda *_: {})
    monkeypatch.setattr(
        timm, "create_model", lambda name, img_size, **_: create_model(name, img_size=img_size)
    )
    with torch.device("meta"):
        network = DinoNetwork(get_preset("accurate"), label_cache.skeleton, 5, None)
    weights = network.get_stage_weights("2d") | network.get_stage_weights("3d")
    assert 10e6 < 2 * sum(weight.numel() for weight in weights.values()) < 25e6


def test_paper_preset_has_published_shapes_and_schedule(label_cache):
    preset, keypoint_count = get_preset("paper"), len(label_cache.skeleton.keypoint_names)
    with torch.device("meta"):
        network = PaperNetwork(preset, label_cache.skeleton)
        features = network.encode_images(torch.zeros(2, 368, 368, 3, dtype=torch.uint8))
        outputs = network.predict_heatmaps(features, torch.zeros(2, 4))
        latent = network.lifter.encoder(outputs.lifter_input)
    assert features.shape == (2, 128, 46, 46)
    assert outputs.stage_confidences.shape == (2, keypoint_count, 6, 46, 46)
    assert outputs.stage_affinities.shape == (2, 2 * (keypoint_count - 1), 6, 46, 46)
    assert latent.shape == (2, 1024, 1, 1)
    learning_rates = [
        preset.rate_2d * compute_learning_rate_factor(preset.schedule, epoch, 100)
        for epoch in (0, 19, 20, 99)
    ]
    assert learning_rates == [1e-4, 1e-4, 5e-5, 1e-4 / 16]


@torch.no_grad()
def test_paper_features_match_vgg19(label_cache, tmp_path):
    vgg = timm.create_model("vgg19", mlp_ratio=0.001, num_classes=0).eval()
    save_file(vgg.state_dict(), tmp_path / "vgg.safetensors")
    network = PaperNetwork(get_preset("paper", {"depth": 1, "width_3d": 8}), label_cache.skeleton)
    network.load_imagenet(tmp_path / "vgg.safetensors")
    images = torch.randn(1, 3, 32, 32)
    torch.testing.assert_close(network.features(images), vgg.features[:23](images))


def test_narrow_paper_network_overfits_from_random_weights(tiny_dataset):
    architecture = {"size": 64, "width": 16, "depth": 2, "width_3d": 32, "sigma": 0.08}
    preset = get_preset("paper", architecture | {"rate_2d": 1.5e-3, "rate_3d": 3e-3})
    overfit_views = runpy.run_path(str(BENCHMARKS / "paper_overfit.py"))["overfit_views"]
    scores = overfit_views(tiny_dataset, preset, 4, 300, torch.device("cpu"))
    assert scores["before"]["pck"] < 0.1
    assert scores["after"]["pck"] > 0.8
    assert scores["after"]["mpjpe"] < scores["before"]["mpjpe"] / 2
