"""DETR (Carion et al., ECCV 2020) with a ResNet-50 backbone, for inference only."""

import math
from typing import ClassVar

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from pettrack_train.core.paths import StrPath
from pettrack_train.models import hub
from pettrack_train.networks.backbone import normalize_images

_WIDTH = 256
_HEAD_COUNT = 8
_LAYER_COUNT = 6
_QUERY_COUNT = 100
_CLASS_COUNT = 92  # COCO's category IDs, and "no object"


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            nn.Linear(_WIDTH, _WIDTH) for _ in range(4)
        )

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        projections = self.q_proj(queries), self.k_proj(keys), self.v_proj(values)
        shape = (len(queries), -1, _HEAD_COUNT, _WIDTH // _HEAD_COUNT)
        query, key, value = (projection.view(shape).transpose(1, 2) for projection in projections)
        attended = functional.scaled_dot_product_attention(query, key, value)
        return self.out_proj(attended.transpose(1, 2).flatten(2))


class _Layer(nn.Module):
    def __init__(self, is_decoder: bool) -> None:
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = _Attention(), nn.LayerNorm(_WIDTH)
        if is_decoder:
            self.encoder_attn, self.encoder_attn_layer_norm = _Attention(), nn.LayerNorm(_WIDTH)
        self.fc1, self.fc2 = nn.Linear(_WIDTH, 8 * _WIDTH), nn.Linear(8 * _WIDTH, _WIDTH)
        self.final_layer_norm = nn.LayerNorm(_WIDTH)

    def forward(self, tokens: Tensor, positions: Tensor, *memory: Tensor) -> Tensor:
        """Update ``tokens``. In a decoder, ``memory`` holds the encoder's keys and values."""
        queries = tokens + positions
        tokens = self.self_attn_layer_norm(tokens + self.self_attn(queries, queries, tokens))
        if memory:
            tokens = tokens + self.encoder_attn(tokens + positions, *memory)
            tokens = self.encoder_attn_layer_norm(tokens)
        return self.final_layer_norm(tokens + self.fc2(self.fc1(tokens).relu()))


class Detr(nn.Module):
    """The pretrained COCO detector, with the weights from ``source`` or the model hub."""

    INPUTS = ("image",)
    OUTPUTS = ("chances", "boxes")
    DYNAMIC_AXES: ClassVar = {"image": (1, 2)}

    def __init__(self, source: StrPath | None) -> None:
        super().__init__()
        arrays = hub.load_detr_weights(source)
        with torch.device("meta"):
            self.resnet = timm.create_model("resnet50", num_classes=0, global_pool="")
            self.embed = nn.Conv2d(2048, _WIDTH, 1)
            self.encoder = nn.ModuleList(_Layer(is_decoder=False) for _ in range(_LAYER_COUNT))
            self.decoder = nn.ModuleList(_Layer(is_decoder=True) for _ in range(_LAYER_COUNT))
            self.queries = nn.Parameter(torch.empty(_QUERY_COUNT, _WIDTH))
            self.norm, self.classes = nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _CLASS_COUNT)
            self.box = nn.ModuleList(nn.Linear(_WIDTH, size) for size in (_WIDTH, _WIDTH, 4))
        try:
            weights = {name: torch.from_numpy(array) for name, array in arrays.items()}
            self.load_state_dict(weights, assign=True)
        except RuntimeError as error:
            raise hub.create_mismatch_error(hub.DETR, source) from error
        self.eval()

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return each query's class probabilities and box, for (B, H, W, 3) uint8 images."""
        logits, boxes = self.predict(normalize_images(image))
        return logits.softmax(dim=-1), boxes

    def predict(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return class logits (B, 100, 92) and normalized center-size boxes (B, 100, 4).

        ``images`` (B, 3, H, W) are standardized.
        """
        grid = self.embed(self.resnet(images))
        tokens, positions = grid.flatten(2).transpose(1, 2), _encode_positions(grid[0, 0])
        for layer in self.encoder:
            tokens = layer(tokens, positions)
        objects = tokens.new_zeros(len(images), _QUERY_COUNT, _WIDTH)
        for layer in self.decoder:
            objects = layer(objects, self.queries, tokens + positions, tokens)
        objects = self.norm(objects)
        first, second, last = self.box
        return self.classes(objects), last(second(first(objects).relu()).relu()).sigmoid()


def _encode_positions(grid: Tensor) -> Tensor:
    """Return the (H * W, 256) sinusoidal position encoding, y then x, of an (H, W) grid."""
    count = _WIDTH // 4
    ones = torch.ones_like(grid)
    positions = torch.stack([ones.cumsum(0), ones.cumsum(1)], dim=-1).flatten(0, 1)
    normalized = positions / positions[-1]
    angles = normalized[..., None] * 2 * math.pi
    phases = angles / 10_000 ** (torch.arange(count).to(grid) / count)
    return torch.stack([phases.sin(), phases.cos()], dim=-1).flatten(1)
