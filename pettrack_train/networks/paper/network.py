"""The paper's 2D stage: VGG-19 features and a multi-stage, two-branch CNN (Cao et al., 2017)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.visibility import OUTSIDE, VISIBLE
from pettrack_train.errors import PetTrackError
from pettrack_train.models.hub import load_pretrained_weights
from pettrack_train.models.presets import VGG_STRIDE, Preset
from pettrack_train.networks.backbone import normalize_images
from pettrack_train.networks.blocks import Batch, compute_weighted_mean
from pettrack_train.networks.heatmaps import (
    decode_peaks,
    render_affinity_fields,
    render_confidence_maps,
)
from pettrack_train.networks.paper.lifter import PaperLifter
from pettrack_train.networks.pose_network import Heatmaps, Pose3D, PoseNetwork

# VGG-19 up to conv4_2: channels in multiples of ``width``, and None for max pooling.
_VGG_LAYERS = (0.5, 0.5, None, 1, 1, None, 2, 2, 2, 2, None, 4, 4)
_MIN_PEAK_PROBABILITY = 0.3  # of a keypoint that counts towards the detected box


@dataclass(frozen=True)
class PaperHeatmaps(Heatmaps):
    """Heatmaps with the outputs of all S stages, for intermediate supervision."""

    stage_confidences: Tensor
    """(B, P, S, G, G)."""
    stage_affinities: Tensor
    """(B, 2 * E, S, G, G)."""
    lifter_input: Tensor
    """The last stage's confidence maps and affinity fields, concatenated with the features."""


class PaperNetwork(PoseNetwork[PaperHeatmaps]):
    """Estimates one animal per crop and ignores the box. ``width=128`` gives the paper's sizes."""

    def __init__(self, preset: Preset, skeleton: Skeleton) -> None:
        super().__init__(skeleton)
        width, self.sigma = preset.width, preset.sigma
        keypoint_count, affinity_channels = len(skeleton.keypoint_names), 2 * len(skeleton.edges)
        self.features, channels = nn.Sequential(), 3
        for multiplier in _VGG_LAYERS:
            if multiplier is None:
                self.features.append(nn.MaxPool2d(2))
            else:
                self.features.extend(_build_conv_relu(channels, int(multiplier * width), 3))
                channels = int(multiplier * width)
        self.reduce = _build_conv_relu(channels, 2 * width, 3)
        self.reduce.extend(_build_conv_relu(2 * width, width, 3))
        stage_channels = width + keypoint_count + affinity_channels
        self.confidence, self.affinity = (
            nn.ModuleList(
                _build_branch(stage_channels if stage else width, width, outputs, stage == 0)
                for stage in range(preset.depth)
            )
            for outputs in (keypoint_count, affinity_channels)
        )
        self.lifter = PaperLifter(preset, stage_channels, preset.size // VGG_STRIDE, skeleton)

    def load_imagenet(self, source: StrPath | None) -> None:
        """Load VGG-19's ImageNet weights, in torchvision's or timm's layout."""
        weights = load_pretrained_weights("timm/vgg19.tv_in1k", source)
        try:
            self.features.load_state_dict(
                {name: weights[f"features.{name}"] for name in self.features.state_dict()}
            )
        except (KeyError, RuntimeError) as error:
            raise PetTrackError(
                f"{source or 'the hub file'} does not match the network: "
                "VGG-19's weights require width=128"
            ) from error

    def encode_images(self, images: Tensor) -> Tensor:
        return self.reduce(self.features(normalize_images(images)))

    def predict_heatmaps(self, features: Tensor, box: Tensor) -> PaperHeatmaps:
        stage_input, confidences, affinities = features, [], []
        for confidence_branch, affinity_branch in zip(self.confidence, self.affinity, strict=True):
            confidences.append(confidence_branch(stage_input))
            affinities.append(affinity_branch(stage_input))
            stage_input = torch.cat([confidences[-1], affinities[-1], features], dim=1)
        confidence = confidences[-1].detach().float().clamp(min=0)
        peaks = confidence.amax(dim=(2, 3)).clamp(max=1)
        return PaperHeatmaps(
            likelihood=confidence / (2 * math.pi * (self.sigma * confidence.shape[-1]) ** 2),
            affinity=affinities[-1].float().unflatten(1, (-1, 2)),
            visibility=torch.eye(3).to(peaks)[VISIBLE].expand(*peaks.shape, 3),
            presence=peaks.topk(max(1, peaks.shape[1] // 4)).values.mean(dim=1),
            species=torch.zeros_like(peaks[:, :1]),
            stage_confidences=torch.stack(confidences, dim=2).float(),
            stage_affinities=torch.stack(affinities, dim=2).float(),
            lifter_input=stage_input,
        )

    def detect_boxes(self, features: Tensor) -> tuple[Tensor, Tensor]:
        heatmaps = self.predict_heatmaps(features, features.new_zeros(len(features), 4))
        points, probability = decode_peaks(heatmaps.likelihood)
        is_uncertain = (probability < _MIN_PEAK_PROBABILITY)[..., None]
        top_left = points.masked_fill(is_uncertain, 1).amin(1)
        bottom_right = points.masked_fill(is_uncertain, 0).amax(1)
        return torch.cat([top_left, bottom_right], dim=-1)[:, None], heatmaps.presence[:, None]

    def lift_to_3d(self, heatmaps: PaperHeatmaps) -> Pose3D:
        return self.lifter(heatmaps.lifter_input)

    def compute_losses_2d(self, heatmaps: PaperHeatmaps, batch: Batch) -> dict[str, Tensor]:
        points, grid_size = batch["points"], heatmaps.likelihood.shape[-1]
        in_image = batch["state"] != OUTSIDE
        confidence = render_confidence_maps(points, grid_size, self.sigma)
        confidence = confidence * in_image[..., None, None]
        affinity = render_affinity_fields(points, self.edges, grid_size)
        affinity = affinity * in_image[:, self.edges].all(dim=-1)[..., None, None, None]
        # A crop without an animal has no valid keypoint, but is supervised with empty maps.
        weights = torch.maximum(batch["valid"], 1 - batch["present"][:, None])
        confidence_errors = (heatmaps.stage_confidences - confidence[:, :, None]).square()
        affinity_errors = (heatmaps.stage_affinities - affinity.flatten(1, 2)[:, :, None]).square()
        bone_errors = affinity_errors.sum(dim=(2, 3, 4)).unflatten(1, (-1, 2)).sum(dim=-1)
        return {
            "confidence": compute_weighted_mean(confidence_errors.sum(dim=(2, 3, 4)), weights),
            "affinity": compute_weighted_mean(bone_errors, weights[:, self.edges].amin(dim=-1)),
        }

    def compute_losses_3d(self, pose: Pose3D, batch: Batch) -> dict[str, Tensor]:
        return self.lifter.compute_losses(pose, batch)


def _build_conv_relu(in_channels: int, out_channels: int, kernel_size: int) -> nn.Sequential:
    layer = nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2)
    # Without normalization layers, torch's default initialization would attenuate the signal.
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(layer, nn.ReLU(inplace=True))


def _build_branch(in_channels: int, width: int, out_channels: int, is_first: bool) -> nn.Sequential:
    """Build one stage's confidence or affinity branch, with a zero-initialized output layer."""
    kernel_size, layer_count, hidden_channels = (3, 3, 4 * width) if is_first else (7, 5, width)
    branch = _build_conv_relu(in_channels, width, kernel_size)
    for _ in range(layer_count - 1):
        branch += _build_conv_relu(width, width, kernel_size)
    output_layer = nn.Conv2d(hidden_channels, out_channels, 1)
    for parameter in output_layer.parameters():
        nn.init.zeros_(parameter)
    return branch.extend(_build_conv_relu(width, hidden_channels, 1)).append(output_layer)
