"""Transformer blocks and tensor operations that the network heads share."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from pettrack_train.models.presets import ATTENTION_HEAD_SIZE

type Batch = dict[str, Tensor]


class Attention(nn.Module):
    """Pre-norm multi-head self-attention over (B, N, ``width``) tokens."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.project = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        """Return the residual to add to ``tokens``."""
        heads = self.qkv(tokens).unflatten(-1, (3, -1, ATTENTION_HEAD_SIZE)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads.unbind())
        return self.project(attended.transpose(1, 2).flatten(2))


class Block(nn.Module):
    """Residual layers: an optional depthwise convolution, optional self-attention, and an MLP."""

    def __init__(self, width: int, is_grid: bool, has_attention: bool) -> None:
        super().__init__()
        self.local = nn.Conv2d(width, width, 3, padding=1, groups=width) if is_grid else None
        self.attention = Attention(width) if has_attention else None
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """Update (B, N, ``width``) tokens, which form a square grid if ``is_grid`` is set."""
        if self.local is not None:
            grid_size = math.isqrt(tokens.shape[1])
            grid = tokens.unflatten(1, (grid_size, grid_size)).permute(0, 3, 1, 2)
            tokens = tokens + self.local(grid).permute(0, 2, 3, 1).flatten(1, 2)
        if self.attention is not None:
            tokens = tokens + self.attention(tokens)
        return tokens + self.mlp(tokens)


def build_transformer(width: int, depth: int, attention_depth: int, is_grid: bool) -> nn.Sequential:
    """Stack ``depth`` blocks and a layer norm. The first ``attention_depth`` have attention."""
    blocks = (Block(width, is_grid, index < attention_depth) for index in range(depth))
    return nn.Sequential(*blocks, nn.LayerNorm(width))


def encode_fourier_features(positions: Tensor, octaves: int) -> Tensor:
    """Append sines and cosines to ``positions`` (..., D): (..., D * (1 + 2 * ``octaves``))."""
    frequencies = math.pi * 2.0 ** torch.arange(octaves, device=positions.device)
    phases = (positions[..., None] * frequencies).flatten(-2)
    return torch.cat([positions, phases.sin(), phases.cos()], dim=-1)


def drop_features(tokens: Tensor, probability: float) -> Tensor:
    """Drop channels of (B, N, C) ``tokens`` with ``probability``, and tokens with half of it."""
    batch_size, token_count, channels = tokens.shape
    channel_mask = functional.dropout(tokens.new_ones(batch_size, 1, channels), probability)
    token_mask = functional.dropout(tokens.new_ones(batch_size, token_count, 1), probability / 2)
    return tokens * channel_mask * token_mask


def compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return the mean of ``values`` under ``weights`` of the same shape; 0 if all weights are 0."""
    return (values * weights).sum() / weights.sum().clamp(min=1e-6)
