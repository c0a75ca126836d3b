"""The horse sequence network: dilated temporal convolutions from 2D keypoints to body motion."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pettrack_train.core.skeleton import TRUNK
from pettrack_train.models.motion_inputs import ONSET_CHANNELS, WINDOW_FRAMES
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.rotations import sixd_to_matrix

_DILATIONS = (1, 2, 4, 8, 16, 3, 1)  # the receptive field is 35 frames in each direction
# A keypoint's weight rises linearly from 0 to 1 between these confidences.
_MIN_CONFIDENCE, _FULL_CONFIDENCE = 0.03, 0.25
_SCALE_SMOOTHING_FRAMES = 10
_BONE_LENGTH_EPSILON = 0.1  # in units of the keypoints' RMS radius


class _DilatedBlock(nn.Module):
    """A pre-norm residual block whose convolution of kernel size 3 is a linear layer."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Linear(3 * width, width)
        self.out = nn.Linear(width, width)
        self.out.weight.data *= 0.3

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        current = self.norm(features) * present
        padded = functional.pad(current, (0, 0, self.dilation, self.dilation))
        taps = [padded[:, :WINDOW_FRAMES], current, padded[:, 2 * self.dilation :]]
        return features + self.out(functional.gelu(self.mix(torch.cat(taps, dim=-1))))


class SequenceNetwork(nn.Module):
    """Regresses the parameters of ``body`` for B windows of T = ``WINDOW_FRAMES`` frames."""

    INPUTS = ("points", "confidence", "beats", "present")
    OUTPUTS = ("shape", "pose", "orientation", "phases")

    def __init__(self, body: BodyModelLayer, width: int) -> None:
        super().__init__()
        self.output_sizes = [len(body.shape_mean), len(body.pose_mean), 6, 8]
        self.parents = [max(parent, 0) for parent in body.skeleton.keypoint_parents]
        self.input_projection = nn.Linear(5 * len(body.skeleton.keypoint_names), width)
        self.onset_projection = nn.Linear(ONSET_CHANNELS, width, bias=False)
        self.blocks = nn.ModuleList(_DilatedBlock(width, dilation) for dilation in _DILATIONS)
        self.out = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, sum(self.output_sizes)))
        side_view = torch.tensor([1.0, 0, 0, 0, 0, 1])  # a 6D rotation
        output_mean = torch.cat([body.shape_mean, body.pose_mean, 0.1 * side_view, torch.zeros(8)])
        self.output_mean = nn.Buffer(output_mean, persistent=False)
        frames = torch.arange(WINDOW_FRAMES)
        distances = (frames[:, None] - frames) / _SCALE_SMOOTHING_FRAMES
        self.smoothing_kernel = nn.Buffer(torch.exp(-0.5 * distances**2) + 1e-6, persistent=False)

    def _encode_keypoints(self, points: Tensor, confidence: Tensor, present: Tensor) -> Tensor:
        """Return (B, T, 5P): normalized positions, bone directions and confidences."""
        centered = points - points[:, :, TRUNK].mean(dim=2, keepdim=True)
        reliability = (confidence - _MIN_CONFIDENCE) / (_FULL_CONFIDENCE - _MIN_CONFIDENCE)
        reliability = reliability.clamp(0, 1)
        weights = (reliability + 0.1) * present
        squared_radii = (centered.square().sum(dim=-1) * weights).sum(
            dim=-1
        ) @ self.smoothing_kernel
        scale = (squared_radii / (weights.sum(dim=-1) @ self.smoothing_kernel) + 1e-12).sqrt()
        positions = centered / scale[..., None, None]
        # Normalizing makes short bones as informative about joint angles as long ones.
        bones = positions - positions[:, :, self.parents]
        bones = bones / (bones.square().sum(dim=-1, keepdim=True) + _BONE_LENGTH_EPSILON**2).sqrt()
        geometry = torch.cat([positions, bones], dim=-1) * reliability[..., None]
        return torch.cat([geometry.flatten(2), 0.5 * (confidence - 0.7)], dim=-1)

    def forward(
        self, points: Tensor, confidence: Tensor, onset_features: Tensor, present: Tensor
    ) -> tuple[Tensor, ...]:
        """Run the network. Its first and last layers stay in float32 under autocast.

        Args:
            points: (B, T, P, 2), as in ``MotionInputs``.
            confidence: (B, T, P).
            onset_features: (B, T, ONSET_CHANNELS).
            present: (B, T), 0 in the padding of a short window.

        Returns:
            The shape (B, S), rotation vectors (B, T, J-1, 3), orientation (B, T, 3, 3), and stride
            phase of each limb (B, T, 4, 2). A phase is a vector that points to (1, 0) at
            touch-down, and whose length is its confidence.
        """
        present = present[..., None]
        with torch.autocast(points.device.type, enabled=False):
            features = self.input_projection(self._encode_keypoints(points, confidence, present))
            features = features + self.onset_projection(onset_features)
        for block in self.blocks:
            features = block(features, present)
        with torch.autocast(points.device.type, enabled=False):
            outputs = self.output_mean + 0.2 * self.out(features)
            shape, pose, orientation, phases = outputs.split(self.output_sizes, -1)
            return (
                (shape * present).sum(dim=1) / present.sum(dim=1),
                pose.reshape(len(pose), WINDOW_FRAMES, -1, 3),
                sixd_to_matrix(orientation),
                3 * phases.reshape(-1, WINDOW_FRAMES, 4, 2),
            )
