"""An anchor-free detection head, as in CenterNet: each patch predicts a score and a box."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from pettrack_train.models.presets import ATTENTION_HEAD_SIZE, Preset
from pettrack_train.networks import blocks
from pettrack_train.networks.heatmaps import compute_grid_centers

_CENTER_SIGMA = 0.2  # std of the target center score, as a fraction of the box size
_OCTAVES = 3


class DetectionHead(nn.Module):
    """Predicts a center score and the offsets to the four box sides, for every patch."""

    def __init__(self, preset: Preset, channels: int) -> None:
        super().__init__()
        width = ATTENTION_HEAD_SIZE * math.ceil(preset.width / ATTENTION_HEAD_SIZE / 2)
        self.dropout = preset.dropout
        self.embed = nn.Linear(channels, width)
        self.place = nn.Linear(2 * (1 + 2 * _OCTAVES), width)  # the position embedding
        self.blocks = blocks.build_transformer(
            width, max(1, preset.depth - 1), preset.attention - 1, is_grid=True
        )
        self.out = nn.Linear(width, 5)
        nn.init.zeros_(self.out.weight)
        self.out.bias.data = torch.tensor([-2.0, -1, -1, 1, 1])

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return corner boxes (B, N, 4) and center logits (B, N), for ``features`` (B, N, C)."""
        centers = compute_grid_centers(math.isqrt(features.shape[1]), features)
        if self.training:
            features = blocks.drop_features(features, self.dropout)
        tokens = self.embed(features) + self.place(
            blocks.encode_fourier_features(centers - 0.5, _OCTAVES)
        )
        outputs = self.out(self.blocks(tokens)).float()
        return centers.repeat(1, 2) + outputs[..., 1:] / 4, outputs[..., 0]


def compute_detection_targets(boxes: Tensor, grid_size: int) -> tuple[Tensor, Tensor]:
    """Return each patch's box (B, N, 4) and score (B, N), for zero-padded ``boxes`` (B, A, 4)."""
    sizes = boxes[..., 2:] - boxes[..., :2]
    centers = (boxes[..., :2] + boxes[..., 2:]) / 2
    sigma = (_CENTER_SIGMA * sizes).clamp(min=0.5 / grid_size)
    offsets = (compute_grid_centers(grid_size, boxes) - centers[:, :, None]) / sigma[:, :, None]
    distances = offsets.square().sum(dim=-1)
    scores = (-0.5 * (distances - distances.amin(dim=-1, keepdim=True))).exp()
    scores, box_indices = (scores * (sizes[..., :1] > 0)).max(dim=1)
    return boxes.gather(1, box_indices[..., None].expand(-1, -1, 4)), scores


def compute_detection_losses(boxes: Tensor, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Return the score and box losses against the boxes ``labels`` (B, A, 4).

    Patches are weighted by the inverse box size, so small animals count as much as large ones.
    """
    target_boxes, target_scores = compute_detection_targets(labels, math.isqrt(logits.shape[1]))
    sizes = (target_boxes[..., 2:] - target_boxes[..., :2]).clamp(min=0.08)  # limits the weights
    size_weights = sizes.prod(dim=-1).rsqrt()
    box_errors = ((boxes - target_boxes).abs() / sizes.repeat(1, 1, 2)).mean(dim=-1)
    entropy = functional.binary_cross_entropy_with_logits(logits, target_scores, reduction="none")
    return {
        "heat": 2 * (entropy * (1 + target_scores * (size_weights - 1))).mean(),
        "box": 2 * blocks.compute_weighted_mean(box_errors, target_scores * size_weights),
    }
