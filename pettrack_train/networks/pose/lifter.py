"""The 2D-to-3D lifter: a transformer over one token per keypoint."""

import torch
from torch import nn
from torch.nn import functional

from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.visibility import OUTSIDE, VISIBLE
from pettrack_train.models.presets import Preset
from pettrack_train.networks.blocks import build_transformer, drop_features, encode_fourier_features
from pettrack_train.networks.heatmaps import decode_peaks
from pettrack_train.networks.pose.corrector import Corrector
from pettrack_train.networks.pose.keypoint_head import KeypointHeadOutput
from pettrack_train.networks.pose.skeleton_prior import SkeletonPrior
from pettrack_train.networks.pose_network import Pose3D
from pettrack_train.networks.rotations import sixd_to_matrix

_OCTAVES = 4
_INITIAL_LOG_CROP_WIDTH = 0.6  # of the crop's width in withers heights
_INITIAL_LOG_HEIGHT = -0.5  # of the withers height in metres
_PRIOR_WEIGHT = 0.8  # weight of the skeleton prior's pose in the blended 3D keypoints


class Lifter(nn.Module):
    """Predicts a 3D pose from the heatmap peaks and the features pooled under each heatmap."""

    def __init__(self, preset: Preset, channels: int, skeleton: Skeleton) -> None:
        super().__init__()
        width, keypoint_count = preset.width_3d, len(skeleton.keypoint_names)
        self.joint_count, self.dropout = len(skeleton.joint_names), preset.dropout
        self.appearance = nn.Linear(channels + preset.width, width)
        self.geometry = nn.Linear(2 * (1 + 2 * _OCTAVES) + 4, width)
        self.summary = nn.Linear(preset.width, width)
        self.identity = nn.Parameter(0.5 * torch.randn(1 + keypoint_count, width))
        self.blocks = build_transformer(width, preset.depth_3d, preset.depth_3d, is_grid=False)
        self.offset = nn.Linear(width, 3)
        self.rotation = nn.Linear(width, 6)
        self.whole = nn.Linear(width, 2)  # the logarithms of crop width and withers height
        for weight in (self.offset.weight, self.offset.bias, self.whole.weight):
            nn.init.zeros_(weight)
        self.whole.bias.data = torch.tensor([_INITIAL_LOG_CROP_WIDTH, _INITIAL_LOG_HEIGHT])
        self.prior = SkeletonPrior(keypoint_count) if preset.prior_3d else None
        self.corrector = Corrector(width, skeleton) if preset.corrects_3d else None

    def forward(self, heatmaps: KeypointHeadOutput) -> Pose3D:
        """Return the pose in the crop's view frame."""
        points, probability = decode_peaks(heatmaps.likelihood)
        points, visibility = points - 0.5, heatmaps.visibility_logits.softmax(dim=-1)
        appearance = torch.cat(
            [heatmaps.attention @ heatmaps.features, heatmaps.keypoint_tokens], dim=-1
        )
        if self.training:
            appearance = drop_features(appearance, 2 * self.dropout)
        geometry = torch.cat(
            [encode_fourier_features(2 * points, _OCTAVES), visibility, probability[..., None]], -1
        )
        tokens = 0.5 * self.appearance(appearance) + self.geometry(geometry)
        prior_pose = None
        # Without a corrector, the transformer trains independently of the prior.
        if self.prior is not None and (self.corrector is not None or not self.training):
            in_image = 1 - visibility[..., OUTSIDE]
            prior_pose = self.prior(points, probability, in_image, visibility[..., VISIBLE])
            if self.corrector is not None:
                tokens = tokens + self.corrector.embed_pose(prior_pose)
        tokens = torch.cat([self.summary(heatmaps.box_token)[:, None], tokens], dim=1)
        tokens = self.blocks(tokens + self.identity)

        log_width, log_height = self.whole(tokens[:, 0]).float().unbind(-1)
        # The peaks give x and y up to scale, so the transformer predicts a residual.
        planar = points * (1 - visibility[..., OUTSIDE, None]) * log_width.exp()[:, None, None]
        points_3d = functional.pad(planar, (0, 1)) + self.offset(tokens[:, 1:]).float() / 2
        if prior_pose is not None:
            if self.corrector is not None:
                prior_pose = self.corrector(prior_pose, tokens)
            points_3d = points_3d + _PRIOR_WEIGHT * (prior_pose + points_3d[:, :1] - points_3d)
        return Pose3D(
            points_3d=points_3d - points_3d[:, :1],
            rotations=sixd_to_matrix(self.rotation(tokens[:, 1 : 1 + self.joint_count]).float()),
            root=torch.cat([points_3d[:, 0, :2], log_width[:, None]], dim=-1),
            log_height=log_height,
        )
