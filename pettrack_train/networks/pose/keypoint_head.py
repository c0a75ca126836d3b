"""The 2D head: from backbone tokens and a box prompt to the heatmaps of the animal in that box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from pettrack_train.core.skeleton import Skeleton
from pettrack_train.models.presets import Preset
from pettrack_train.networks.blocks import build_transformer, drop_features, encode_fourier_features
from pettrack_train.networks.heatmaps import compute_cell_centers, compute_grid_centers
from pettrack_train.networks.pose_network import Heatmaps

_OCTAVES = 3


@dataclass(frozen=True)
class KeypointHeadOutput(Heatmaps):
    """Heatmaps with the intermediate values that the losses and the lifter read."""

    features: Tensor
    """(B, N, C) backbone tokens."""
    log_likelihood: Tensor
    visibility_logits: Tensor
    presence_logits: Tensor
    attention: Tensor
    """(B, P, N) probability of each keypoint per patch."""
    keypoint_tokens: Tensor
    """(B, P, W) head tokens, pooled with ``attention``."""
    box_token: Tensor
    """(B, W) mean head token inside the box."""


class KeypointHead(nn.Module):
    """Predicts heatmaps, part affinity fields, keypoint visibility, species and presence."""

    def __init__(self, preset: Preset, channels: int, skeleton: Skeleton, species_count: int):
        super().__init__()
        width, keypoint_count = preset.width, len(skeleton.keypoint_names)
        self.scale, self.dropout = preset.map_scale, preset.dropout
        self.visibility_logit_count, self.species_count = 3 * keypoint_count, species_count
        self.embed = nn.Linear(channels, width)
        self.prompt = nn.Linear(1 + 4 * (1 + 2 * _OCTAVES), width)
        self.blocks = build_transformer(width, preset.depth, preset.attention, is_grid=True)
        self.maps = nn.Linear(width, keypoint_count * self.scale**2)
        self.affinity = nn.Linear(width, 2 * len(skeleton.edges))
        self.local_state = nn.Parameter(torch.zeros(keypoint_count, width, 3))
        # The classifier of the box token: visibility logits, species logits, presence logit.
        self.whole = nn.Sequential(
            nn.Linear(width, width),
            nn.GELU(),
            nn.Linear(width, self.visibility_logit_count + species_count + 1),
        )
        nn.init.zeros_(self.affinity.weight)

    @torch.no_grad()
    def remap_species(self, old_species: Sequence[str], new_species: Sequence[str]) -> None:
        """Rebuild the classifier for ``new_species``. An added species starts as the old mean."""
        layer, start = self.whole[-1], self.visibility_logit_count
        for name, weight in list(layer.named_parameters()):
            old_rows = dict(zip(old_species, weight[start:-1], strict=True))
            mean_row = weight[start:-1].mean(0)
            new_rows = torch.stack([old_rows.get(species, mean_row) for species in new_species])
            setattr(layer, name, nn.Parameter(torch.cat([weight[:start], new_rows, weight[-1:]])))
        self.species_count = len(new_species)

    def forward(self, features: Tensor, box: Tensor) -> KeypointHeadOutput:
        """Process ``features`` (B, N, C) for the animals in the normalized corner boxes (B, 4)."""
        grid_size = math.isqrt(features.shape[1])
        mask = compute_box_mask(box, grid_size)
        centers = compute_grid_centers(grid_size, box).expand(box.shape[0], -1, -1)
        box_relative = (centers - box[:, None, :2]) / (box[:, None, 2:] - box[:, None, :2] + 1e-3)
        positions = encode_fourier_features(
            torch.cat([centers, box_relative.clamp(-0.5, 1.5)], dim=-1) - 0.5, _OCTAVES
        )
        tokens = self.embed(drop_features(features, self.dropout) if self.training else features)
        tokens = self.blocks(tokens + self.prompt(torch.cat([4 * mask, positions], dim=-1)))

        logits = functional.pixel_shuffle(_reshape_to_grid(self.maps(tokens)), self.scale)
        log_likelihood = logits.flatten(2).float().log_softmax(dim=-1).view(logits.shape)
        likelihood = log_likelihood.detach().exp()
        attention = self.scale**2 * functional.avg_pool2d(likelihood, self.scale).flatten(2)
        keypoint_tokens = attention @ tokens
        box_token = (tokens * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1e-3)
        class_logits = self.whole(box_token).float()
        visibility, species, presence = class_logits.split(
            [self.visibility_logit_count, self.species_count, 1], dim=-1
        )
        visibility = visibility.unflatten(-1, (-1, 3)) + torch.einsum(
            "bpw,pws->bps", keypoint_tokens, self.local_state
        )
        return KeypointHeadOutput(
            likelihood=likelihood,
            affinity=_reshape_to_grid(self.affinity(tokens)).float().unflatten(1, (-1, 2)),
            visibility=visibility.detach().softmax(dim=-1),
            presence=presence.detach().squeeze(-1).sigmoid(),
            species=species,
            features=features,
            log_likelihood=log_likelihood,
            visibility_logits=visibility,
            presence_logits=presence.squeeze(-1),
            attention=attention,
            keypoint_tokens=keypoint_tokens,
            box_token=box_token,
        )


def compute_box_mask(box: Tensor, grid_size: int) -> Tensor:
    """Return the (B, N, 1) fraction of each grid cell that the corner boxes (B, 4) cover."""
    centers = compute_cell_centers(grid_size, box)
    start = torch.maximum(centers - 0.5 / grid_size, box[:, :2, None])
    stop = torch.minimum(centers + 0.5 / grid_size, box[:, 2:, None])
    x_coverage, y_coverage = ((stop - start) * grid_size).clamp(min=0).unbind(1)
    return (y_coverage[:, :, None] * x_coverage[:, None]).flatten(1)[..., None]


def _reshape_to_grid(tokens: Tensor) -> Tensor:
    """Reshape (B, G * G, C) tokens to (B, C, G, G)."""
    grid_size = math.isqrt(tokens.shape[1])
    return tokens.transpose(1, 2).unflatten(2, (grid_size, grid_size))
