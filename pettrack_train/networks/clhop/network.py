"""The CLHOP regressor, in its image-only, early-fusion and model-fusion variants."""

from itertools import pairwise

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from pettrack_train.core.spectrogram import MEL_BAND_COUNT, PATCH_STEPS, STEPS_PER_FRAME
from pettrack_train.errors import PetTrackError
from pettrack_train.models.clhop_settings import WINDOW_FRAMES, HorsePreset
from pettrack_train.networks.clhop.parameters import BodyParameters
from pettrack_train.networks.heatmaps import compute_grid_centers

RESNET_NAME = "timm/resnet50.a1_in1k"
MEAN_CAMERA = (-0.4, 0.0, 0.0)  # log scale, x, y
_BOX_CHANNELS = 32  # the box vector is zero-padded so that GroupNorm's groups divide the width
_REGRESSOR_ITERATIONS = 3
_SIDE_VIEW = (-1.0, 0, 0, 0, 0, -1.0)  # 6D rotation: upright, with the left side to the camera


class _IterativeRegressor(nn.Module):
    """Iterative error feedback, as in HMR (Kanazawa et al., 2018), over a whole window."""

    def __init__(self, input_size: int, output_size: int, preset: HorsePreset) -> None:
        super().__init__()
        self.input_projection = nn.Linear(input_size, preset.hidden)
        self.feedback = nn.Linear(output_size, preset.hidden)
        self.hidden_layers = nn.Sequential(
            nn.GELU(),
            nn.Dropout(preset.dropout),
            nn.Linear(preset.hidden, preset.hidden),
            nn.GELU(),
        )
        self.out = nn.Linear(preset.hidden, output_size)
        self.out.weight.data *= 0.05
        self.out.bias.data *= 0

    def forward(self, features: Tensor) -> Tensor:
        embedding = self.input_projection(features.flatten(1))
        estimate = self.out(self.hidden_layers(embedding))
        for _ in range(_REGRESSOR_ITERATIONS - 1):
            estimate = estimate + self.out(self.hidden_layers(embedding + self.feedback(estimate)))
        return estimate


def _build_mlp(channels: int, width: int) -> nn.Module:
    """Build a two-layer perceptron with batch-normalized input and output."""
    return nn.Sequential(
        nn.BatchNorm1d(channels, 1e-3),
        nn.Linear(channels, 2 * width),
        nn.GELU(),
        nn.Linear(2 * width, width),
        nn.BatchNorm1d(width),
    )


class _AttentionPool(nn.Module):
    """Pools patch tokens with learned queries, each into a soft-argmax position and 3 values."""

    def __init__(self, channels: int, width: int, query_count: int = 32) -> None:
        super().__init__()
        self.queries = nn.Linear(channels, query_count, bias=False)
        self.position_bias = nn.Linear(4, query_count, bias=False)
        self.value_projection = nn.Parameter(torch.randn(query_count, channels, 3) / channels**0.5)
        self.out = _build_mlp(5 * query_count, width)

    def forward(self, tokens: Tensor) -> Tensor:
        positions = 4 * compute_grid_centers(round(tokens.shape[1] ** 0.5), tokens) - 2
        bias = self.position_bias(torch.cat([positions, positions**2], dim=1)).T
        attention = (3 * self.queries.weight @ tokens.transpose(1, 2) + bias).softmax(dim=-1)
        values = torch.einsum("bqc,qck->bqk", attention @ tokens, self.value_projection)
        return self.out(torch.cat([attention @ positions, 0.5 * values], dim=-1).flatten(1))


class _ResNetEncoder(nn.Module):
    """ResNet-50 on (B, H, W, 3) images in 0-255."""

    def __init__(self) -> None:
        super().__init__()
        self.resnet = timm.create_model(RESNET_NAME.removeprefix("timm/"), num_classes=0)

    def forward(self, inputs: Tensor) -> Tensor:
        # ImageNet's mean and standard deviation, averaged over the channels.
        return self.resnet(((inputs - 115) / 58).permute(0, 3, 1, 2))


class _ResNetAudioEncoder(_ResNetEncoder):
    """ResNet-50 on (B, steps, bands) audio: per window if ``is_shared``, else per frame."""

    def __init__(self, is_shared: bool) -> None:
        super().__init__()
        self.step_count = PATCH_STEPS - (0 if is_shared else (WINDOW_FRAMES - 1) * STEPS_PER_FRAME)

    def forward(self, inputs: Tensor) -> Tensor:
        patches = inputs.unfold(1, self.step_count, STEPS_PER_FRAME).transpose(2, 3)
        features = self.resnet(patches.flatten(0, 1)[:, None].expand(-1, 3, -1, -1))
        return features.unflatten(0, patches.shape[:2]).expand(-1, WINDOW_FRAMES, -1).flatten(1)


class _ConvAudioEncoder(nn.Module):
    """Four temporal convolutions of stride 2 on (B, steps, bands) spectrograms."""

    def __init__(self, width: int) -> None:
        super().__init__()
        channels = (MEL_BAND_COUNT, 16, 32, 48, 48)
        self.layers = nn.Sequential()
        for in_channels, out_channels in pairwise(channels):
            convolution = nn.Conv1d(in_channels, out_channels, 5, stride=2, padding=2)
            self.layers.extend([convolution, nn.GroupNorm(4, out_channels), nn.GELU()])
        self.out = nn.Linear(channels[-1] * PATCH_STEPS // 16, WINDOW_FRAMES * width)

    def forward(self, log_mel: Tensor) -> Tensor:
        return self.out(self.layers(log_mel.transpose(1, 2)).flatten(1))


class ClhopNetwork(nn.Module):
    """Regresses body parameters for B windows of T = ``WINDOW_FRAMES`` frames.

    ``channels`` is the last dimension of a frame's features. ``shape_size`` and ``pose_size`` are
    the lengths of the body model's parameter vectors.
    """

    def __init__(self, preset: HorsePreset, channels: int, shape_size: int, pose_size: int) -> None:
        super().__init__()
        self.preset, self.shape_size = preset, shape_size
        width, temporal_width = preset.width, preset.width + _BOX_CHANNELS
        build_head = _AttentionPool if preset.encoder == "dino" else _build_mlp
        self.image_encoder = _ResNetEncoder() if preset.uses_resnet else build_head(channels, width)
        self.temporal = nn.Sequential()
        for _ in range(2):
            convolution = nn.Conv1d(temporal_width, temporal_width, preset.kernel, padding="same")
            self.temporal.extend([nn.GroupNorm(32, temporal_width), nn.ReLU(), convolution])
        self.visual = nn.Linear(temporal_width, width)
        self.shape_and_camera = _IterativeRegressor(
            WINDOW_FRAMES * width, shape_size + 3 * WINDOW_FRAMES, preset
        )
        self.pose = _IterativeRegressor(WINDOW_FRAMES * width, WINDOW_FRAMES * pose_size, preset)
        self.orientation_head = nn.Linear(width, 6)
        self.orientation_head.weight.data *= 0.05
        self.orientation_head.bias.data = torch.tensor(_SIDE_VIEW)
        if preset.fusion != "image":
            self.audio_encoder = (
                _ResNetAudioEncoder(preset.shared_sound)
                if preset.uses_resnet
                else _ConvAudioEncoder(width)
            )
        if preset.fusion == "early":
            self.fuse = nn.Sequential(
                nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, width)
            )

    def load_imagenet_weights(self, weights: dict[str, Tensor]) -> None:
        """Initialize each ResNet from the state dict of an ImageNet classifier."""
        trunk = {name: value for name, value in weights.items() if not name.startswith("fc.")}
        try:
            for module in self.children():
                if isinstance(module, _ResNetEncoder):
                    module.resnet.load_state_dict(trunk)
        except RuntimeError as error:
            raise PetTrackError(f"the backbone file lacks the weights of {RESNET_NAME}") from error

    def forward(self, features: Tensor, boxes: Tensor, log_mel: Tensor) -> list[BodyParameters]:
        """Run on ``features`` (B, T, ...), ``boxes`` (B, T, 3) and ``log_mel`` (B, steps, bands).

        Returns:
            One (B, T) estimate. In training, model fusion adds one whose pose comes from audio.
        """
        frames = self.image_encoder(features.flatten(0, 1).float()).unflatten(
            0, (-1, WINDOW_FRAMES)
        )
        frames = torch.cat([frames, functional.pad(boxes, (0, _BOX_CHANNELS - 3))], dim=-1)
        visual = self.visual(frames + self.temporal(frames.transpose(1, 2)).transpose(1, 2))
        shape, camera = self.shape_and_camera(visual).float().tensor_split([self.shape_size], dim=1)
        camera = 0.2 * camera.view(-1, WINDOW_FRAMES, 3) + boxes.new_tensor(MEAN_CAMERA)
        pose_inputs = [visual]
        if self.preset.fusion == "early":
            fused = self.fuse(
                torch.cat([visual, self.audio_encoder(log_mel).view_as(visual)], dim=-1)
            )
            pose_inputs = [visual + fused if self.preset.fusion_residual else fused]
        elif self.preset.fusion == "model" and self.training:
            pose_inputs.append(self.audio_encoder(log_mel))
        poses = [
            self.pose(inputs).float().view(len(visual), WINDOW_FRAMES, -1) for inputs in pose_inputs
        ]
        shape = shape[:, None].expand(-1, WINDOW_FRAMES, -1)
        orientation = self.orientation_head(visual).float()
        return [BodyParameters(shape, pose, orientation, camera) for pose in poses]
