"""The DINOv2 backbone, with low-rank adaptation (LoRA; Hu et al., 2021)."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional

from pettrack_train.core.paths import StrPath
from pettrack_train.models import hub


def normalize_images(images: Tensor) -> Tensor:
    """Convert (B, H, W, 3) images in [0, 255] to (B, 3, H, W), standardized as for ImageNet."""
    statistics = [IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD]
    mean, std = 255 * torch.tensor(statistics, device=images.device)
    # Broadcast over complete rows, because ONNX Runtime is slow along an axis of length 3.
    mean, std = mean.repeat(images.shape[2]), std.repeat(images.shape[2])
    rows = (images.float().flatten(2) - mean) / std
    return rows.view(images.shape).permute(0, 3, 1, 2)


class LoraLinear(nn.Module):
    """A frozen linear layer ``base`` plus a trainable update of rank ``rank``, initially zero."""

    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base = base
        self.lora_down = nn.Parameter(torch.randn(rank, base.in_features) * base.in_features**-0.5)
        self.lora_up = nn.Parameter(torch.zeros(base.out_features, rank))

    def forward(self, tokens: Tensor) -> Tensor:
        """Apply the layer to ``tokens`` (..., C)."""
        flat_tokens = tokens.flatten(0, -2)
        low_rank = functional.linear(flat_tokens, self.lora_down)
        output = self.base(flat_tokens).addmm_(low_rank, self.lora_up.T.to(low_rank.dtype))
        return output.unflatten(0, tokens.shape[:-1])


class DinoBackbone(nn.Module):
    """A DINOv2 vision transformer that returns the concatenated patch tokens of several blocks.

    Args:
        variant: ``small`` or ``base``.
        size: Side length of the input images, in pixels.
        feature_blocks: Indices of the blocks whose outputs are returned. Later blocks are removed.
        source: A file or directory of weights that replaces the model hub's.
    """

    def __init__(
        self, variant: str, size: int, feature_blocks: Sequence[int], source: StrPath | None
    ) -> None:
        super().__init__()
        repository = hub.DINOV2[variant]
        weights = hub.load_pretrained_weights(repository, source)
        self.fingerprint = hub.compute_weights_fingerprint(weights)
        try:
            vit: Any = timm.create_model(
                repository.removeprefix("timm/"),
                pretrained=True,
                pretrained_cfg_overlay={"state_dict": weights},
                img_size=size,
                weight_init="skip",
            )
        except (RuntimeError, ValueError) as error:
            raise hub.create_mismatch_error(repository, source) from error
        self.vit: Any = vit
        self.feature_blocks = set(feature_blocks)
        self.channels: int = vit.embed_dim * len(self.feature_blocks)
        vit.blocks = vit.blocks[: max(feature_blocks) + 1]

    def forward(self, images: Tensor, *pruning: Tensor) -> Tensor:
        """Return (B, N, C) patch tokens in row-major order.

        Args:
            images: (B, S, S, 3) RGB images in [0, 255].
            pruning: Empty, or two index tensors for token pruning: the (K,) patches to process,
                and for each of the N patches the position in that list of its representative.
        """
        vit, features, attention_options = self.vit, [], {}
        tokens = vit._pos_embed(vit.patch_embed(normalize_images(images)))
        if pruning:
            patches, representatives = pruning
            tokens = tokens[:, functional.pad(patches + 1, (1, 0))]  # The class token is first.
            # Proportional attention (Bolya et al., 2023): weight a token by its patch count.
            patch_counts = (patches[:, None] == patches[representatives]).float().sum(dim=1)
            attention_options["attn_mask"] = functional.pad(patch_counts.log(), (1, 0))[None]
        for index, block in enumerate(vit.blocks):
            tokens = block(tokens, **attention_options)
            if index in self.feature_blocks:
                features.append(vit.norm(tokens))
        tokens = torch.cat(features, dim=-1)
        return tokens[:, representatives + 1] if pruning else tokens[:, 1:]

    def add_lora(self, rank: int, first_block: int) -> None:
        """Add a LoRA adapter to every linear layer, starting at block ``first_block``."""
        for block in self.vit.blocks[first_block:]:
            for name in ("attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2"):
                block.set_submodule(name, LoraLinear(block.get_submodule(name), rank))


@torch.no_grad()
def merge_lora(network: nn.Module) -> None:
    """Replace each :class:`LoraLinear` in ``network`` with the equivalent linear layer."""
    for name, module in list(network.named_modules()):
        if isinstance(module, LoraLinear):
            module.base.weight += module.lora_up @ module.lora_down
            network.set_submodule(name, module.base)


class BackboneGraph(nn.Module):
    """A backbone with the named inputs and outputs that ONNX export requires."""

    INPUTS = ("image",)
    OUTPUTS = ("tokens",)

    def __init__(self, backbone: DinoBackbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, image: Tensor) -> tuple[Tensor]:
        """Return the (B, N, C) tokens of (B, S, S, 3) uint8 images."""
        return (self.backbone(image),)
