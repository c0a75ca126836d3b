"""Lift 2D keypoints to 3D without image features, as in Martinez et al. (ICCV 2017).

A few thousand images cover too few poses and viewpoints to learn depth. This network trains on
labels alone, so every step can use a new, noisy projection of a skeleton.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTH = 384
_BLOCK_COUNT = 2


class SkeletonPrior(nn.Module):
    """A residual MLP. Its weights are buffers, so the 3D stage's optimizer does not update them."""

    def __init__(self, keypoint_count: int) -> None:
        super().__init__()
        hidden_sizes = [(_WIDTH, _WIDTH)] * 2 * _BLOCK_COUNT
        sizes = [(5 * keypoint_count, _WIDTH), *hidden_sizes, (_WIDTH, 3 * keypoint_count + 1)]
        for index, size in enumerate(sizes):
            layer = nn.Linear(*size)
            self.register_buffer(f"weight_{index}", layer.weight.detach())
            self.register_buffer(f"bias_{index}", layer.bias.detach())

    def forward(
        self, points: Tensor, peak_probability: Tensor, in_image: Tensor, visible: Tensor
    ) -> Tensor:
        """Return (B, P, 3) root-relative keypoints, in withers heights.

        Args:
            points: (B, P, 2) keypoints, with any offset and scale.
            peak_probability: (B, P) heatmap probability around each keypoint.
            in_image: (B, P) probability that a keypoint is inside the image.
            visible: (B, P) probability that a keypoint is visible.
        """
        weights = (in_image / in_image.sum(dim=1, keepdim=True).clamp(min=1e-3))[..., None]
        centered = points - (points * weights).sum(dim=1, keepdim=True)
        std = (centered.square() * weights).sum(dim=(1, 2), keepdim=True).sqrt().clamp(min=1e-3)
        normalized = centered / std * in_image[..., None]
        # The constants center the inputs and scale the outputs to their typical values.
        states = torch.stack([(peak_probability - 0.7) * in_image, in_image - 1, visible - 0.5], -1)
        hidden = self._apply_layer(0, torch.cat([2 * normalized, states], dim=-1).flatten(1))
        for block in range(_BLOCK_COUNT):
            inner = self._apply_layer(2 * block + 1, functional.layer_norm(hidden, (_WIDTH,)))
            hidden = hidden + self._apply_layer(2 * block + 2, functional.gelu(inner))
        outputs = self._apply_layer(2 * _BLOCK_COUNT + 1, hidden).float()
        offsets, scale = outputs[:, :-1].unflatten(1, (-1, 3)), outputs[:, -1, None, None]
        points_3d = functional.pad(normalized * (0.4 + 0.2 * scale), (0, 1)) + 0.3 * offsets
        return points_3d - points_3d[:, :1]

    def _apply_layer(self, index: int, inputs: Tensor) -> Tensor:
        weight, bias = self.get_buffer(f"weight_{index}"), self.get_buffer(f"bias_{index}")
        return functional.linear(inputs, weight, bias)
