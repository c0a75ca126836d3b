"""Equivalent layers that export to faster ONNX operators, with dynamic int8 quantization.

Computations on weights alone stay in the graph. ONNX Runtime folds them into constants once.
"""

import copy
from typing import Any

import torch
from timm.models.vision_transformer import Block as VitBlock
from torch import Tensor, nn

from pettrack_train.models.presets import ATTENTION_HEAD_SIZE
from pettrack_train.networks.backbone import LoraLinear
from pettrack_train.networks.blocks import Attention

# Weights use 7 bits, because 8 bits overflow on processors without VNNI.
_MAX_QUANTIZED_WEIGHT = 64
# Narrower layers stay in float32: they are cheap, and they read or output coordinates.
_MIN_QUANTIZED_WIDTH = 96
_GELU_MINIMUM = -0.17  # the global minimum of GELU


class _QuantizedMatMul(torch.autograd.Function):
    """Multiply dynamically quantized tokens by an int8 matrix with one scale per column."""

    @staticmethod
    def forward(_: Any, tokens: Tensor, matrix: Tensor, scales: Tensor) -> Tensor:
        return tokens @ (matrix * scales)

    @staticmethod
    def symbolic(graph: Any, tokens: Any, matrix: Any, scales: Any) -> Any:
        quantized, scale, zero_point = graph.op("DynamicQuantizeLinear", tokens, outputs=3)
        product = graph.op("MatMulInteger", quantized, matrix, zero_point)
        float_product = graph.op("Cast", product, to_i=torch.onnx.TensorProtoDataType.FLOAT)
        return graph.op("Mul", float_product, graph.op("Mul", scale, scales))


class _ReshapeTokens(torch.autograd.Function):
    """Reshape each token with one operator, where torch would export several shape operators."""

    @staticmethod
    def forward(_: Any, tokens: Tensor, *shape: int) -> Tensor:
        return tokens.reshape(len(tokens), -1, *shape)

    @staticmethod
    def symbolic(graph: Any, tokens: Any, *shape: int) -> Any:
        target_shape = graph.op("Constant", value_t=torch.tensor([0, -1, *shape]))
        return graph.op("Reshape", tokens, target_shape)


class _Linear(nn.Module):
    """A linear layer, its LoRA adapter and its output gain, fused into one matrix."""

    def __init__(self, layer: nn.Module, int8: bool) -> None:
        super().__init__()
        self.layer: Any = layer
        base: Any = layer.base if isinstance(layer, LoraLinear) else layer
        self.base = base
        self.int8 = int8 and min(base.weight.shape) >= _MIN_QUANTIZED_WIDTH
        self.gain: Tensor | None = None
        # Normalize each GELU output token before quantization. All tokens share one int8 scale,
        # and a few of DINOv2's are 1,000 times larger than the rest, which would round to zero.
        self.normalizes_tokens = False

    def forward(self, tokens: Tensor) -> Tensor:
        matrix, bias = self.base.weight.T, self.base.bias
        if self.layer is not self.base:
            matrix = matrix + self.layer.lora_down.T @ self.layer.lora_up.T
        if self.gain is not None:
            matrix, bias = matrix * self.gain, bias * self.gain
        if not self.int8:
            return tokens @ matrix + bias
        scales = matrix.abs().amax(dim=0) / _MAX_QUANTIZED_WEIGHT + 1e-30
        quantized = (matrix / scales).round().to(torch.int8)
        if not self.normalizes_tokens:
            return _QuantizedMatMul.apply(tokens, quantized, scales) + bias
        magnitude = tokens.amax(dim=-1, keepdim=True) + 2 * abs(_GELU_MINIMUM)
        product = _QuantizedMatMul.apply(tokens * magnitude.reciprocal(), quantized, scales)
        return product * magnitude + bias


class _Attention(nn.Module):
    """Self-attention over a dynamic number of tokens, with few memory copies."""

    def __init__(self, qkv: nn.Module, project: nn.Module, head_count: int, head_size: int) -> None:
        super().__init__()
        self.qkv, self.project = qkv, project
        self.head_count, self.head_size = head_count, head_size

    def forward(self, tokens: Tensor, attn_mask: Tensor | None = None, **_: Any) -> Tensor:
        heads = _ReshapeTokens.apply(self.qkv(tokens), 3 * self.head_count, self.head_size)
        queries, keys, values = heads.transpose(1, 2).split(self.head_count, dim=1)
        scores = queries @ keys.transpose(2, 3) * self.head_size**-0.5
        weights = (scores if attn_mask is None else scores + attn_mask).softmax(dim=-1)
        attended = (weights @ values).transpose(1, 2)
        return self.project(_ReshapeTokens.apply(attended, self.head_count * self.head_size))


def convert_to_onnx_layers(graph: nn.Module, int8: bool) -> nn.Module:
    """Return a copy of ``graph`` that uses this module's layers and shares the original weights."""
    shared_weights = {id(weight): weight for weight in graph.state_dict(keep_vars=True).values()}
    converted = copy.deepcopy(graph, shared_weights)
    _replace_layers(converted, int8)
    return converted


def _replace_layers(module: Any, int8: bool) -> None:
    for name, child in list(module.named_children()):
        if isinstance(child, nn.Linear | LoraLinear):
            setattr(module, name, _Linear(child, int8))
        elif isinstance(child, Attention):
            head_count = child.project.in_features // ATTENTION_HEAD_SIZE
            _replace_layers(child, int8)
            attention = _Attention(child.qkv, child.project, head_count, ATTENTION_HEAD_SIZE)
            setattr(module, name, attention)
        else:
            _replace_layers(child, int8)
    if isinstance(module, VitBlock):
        _fuse_vit_block(module)


def _fuse_vit_block(block: Any) -> None:
    """Fold a timm block's LayerScale into its linear layers, and replace its attention."""
    attention = block.attn
    attention.proj.gain, block.mlp.fc2.gain = block.ls1.gamma, block.ls2.gamma
    block.ls1 = block.ls2 = nn.Identity()
    block.mlp.fc2.normalizes_tokens = True
    block.attn = _Attention(attention.qkv, attention.proj, attention.num_heads, attention.head_dim)
