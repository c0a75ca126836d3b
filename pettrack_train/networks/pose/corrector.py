"""An image-conditioned residual correction of the skeleton prior's pose (``corrects_3d``)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pettrack_train.core.skeleton import Skeleton

# These gains give each kind of correction a similar effect on the keypoints per training step.
_GLOBAL_GAIN = 0.6
_BONE_GAIN = 0.1
_POINT_GAIN = 0.15


class Corrector(nn.Module):
    """Applies a global linear transform, then bone offsets along the tree, then point offsets."""

    parents: Tensor
    ancestors: Tensor

    def __init__(self, width: int, skeleton: Skeleton) -> None:
        super().__init__()
        ancestors = torch.eye(len(skeleton.keypoint_names))
        for parent, child in skeleton.edges:
            ancestors[child] += ancestors[parent]
        parents = torch.tensor(skeleton.keypoint_parents).clamp(min=0)
        self.register_buffer("ancestors", ancestors, persistent=False)
        self.register_buffer("parents", parents, persistent=False)
        self.embed = nn.Linear(6, width)
        self.whole = nn.Linear(width, 9)  # the global 3 x 3 transform
        self.local = nn.Linear(width, 6)  # the bone offset and the point offset
        for weight in (*self.whole.parameters(), *self.local.parameters()):
            nn.init.zeros_(weight)

    def embed_pose(self, pose: Tensor) -> Tensor:
        """Embed the position and bone direction of each keypoint of ``pose`` (B, P, 3)."""
        directions = functional.normalize(pose - pose[:, self.parents], dim=-1)
        return self.embed(2 * torch.cat([pose - pose.mean(1, keepdim=True), directions], dim=-1))

    def forward(self, pose: Tensor, tokens: Tensor) -> Tensor:
        """Correct root-relative ``pose`` (B, P, 3), given a summary token and P keypoint tokens."""
        transform = self.whole(tokens[:, 0]).float().unflatten(-1, (3, 3))
        bone_offsets, point_offsets = self.local(tokens[:, 1:]).float().chunk(2, dim=-1)
        pose = pose + _GLOBAL_GAIN * pose @ transform + _BONE_GAIN * self.ancestors @ bone_offsets
        pose = pose + _POINT_GAIN * point_offsets
        return pose - pose[:, :1]
