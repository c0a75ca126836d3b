"""The paper's 3D stage: a strided convolutional encoder and two residual MLP branches."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pettrack_train.core.skeleton import Skeleton
from pettrack_train.models.presets import Preset
from pettrack_train.networks.blocks import Batch, compute_weighted_mean
from pettrack_train.networks.pose_network import Pose3D
from pettrack_train.networks.rotations import (
    compute_quaternion_angle,
    matrix_to_quaternion,
    quaternion_to_matrix,
)

# The paper's lambda. At 1, both loss terms are of order 1 for an untrained network.
_ROTATION_WEIGHT = 1.0
_MIN_LABEL_STD = 0.01
# The keypoints and joints that each branch predicts.
_BRANCH_SLICES = {"root": slice(1), "pose": slice(1, None)}


class _Branch(nn.Module):
    """A residual MLP that predicts standardized positions and quaternions."""

    position_statistics: Tensor
    quaternion_statistics: Tensor

    def __init__(self, width: int, depth: int, position_count: int, quaternion_count: int) -> None:
        super().__init__()
        self.pairs = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
            for _ in range(depth)
        )
        self.positions = nn.Linear(width, 3 * position_count)
        self.quaternions = nn.Linear(width, 4 * quaternion_count)
        self.register_buffer("position_statistics", torch.ones(2, position_count, 3))
        self.register_buffer("quaternion_statistics", torch.ones(2, quaternion_count, 4))

    def forward(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        for pair in self.pairs:
            latent = latent + pair(latent)
        mean, std = self.position_statistics
        positions = mean + std * self.positions(latent).unflatten(-1, (-1, 3))
        mean, std = self.quaternion_statistics
        quaternions = mean + std * self.quaternions(latent).unflatten(-1, (-1, 4))
        return positions, quaternion_to_matrix(functional.normalize(quaternions, dim=-1))


class PaperLifter(nn.Module):
    """One branch predicts the root in the view frame, the other the pose in the root's frame."""

    log_height: Tensor

    def __init__(self, preset: Preset, channels: int, grid_size: int, skeleton: Skeleton) -> None:
        super().__init__()
        latent_size, width = preset.width_3d, preset.width_3d // 4
        self.encoder = nn.Sequential()
        while grid_size > 1:
            # With padding 2 the grid never shrinks below 2 x 2, so the last layer has no padding.
            kernel, padding, out_channels = (4, 2, width) if grid_size > 2 else (2, 0, latent_size)
            self.encoder.append(nn.Conv2d(channels, out_channels, kernel, 2, padding, bias=False))
            self.encoder.extend([nn.BatchNorm2d(out_channels), nn.LeakyReLU(0.2)])
            channels, grid_size = out_channels, (grid_size + 2 * padding - kernel) // 2 + 1
            width = latent_size // 2 if grid_size < 16 else width
        keypoint_count, joint_count = len(skeleton.keypoint_names), len(skeleton.joint_names)
        self.root = _Branch(latent_size, preset.depth_3d, 1, 1)
        self.pose = _Branch(latent_size, preset.depth_3d, keypoint_count - 1, joint_count - 1)
        self.register_buffer("log_height", torch.zeros(()))

    def forward(self, inputs: Tensor) -> Pose3D:
        """Lift the concatenated confidence maps, affinity fields and features (B, C, G, G)."""
        latent = self.encoder(inputs).flatten(1)
        root, root_rotation = self.root(latent)
        points, rotations = self.pose(latent)
        with torch.autocast(latent.device.type, enabled=False):
            return Pose3D(
                points_3d=functional.pad(
                    points @ root_rotation[:, 0].transpose(-1, -2), (0, 0, 1, 0)
                ),
                rotations=torch.cat([root_rotation, root_rotation @ rotations], dim=1),
                root=root[:, 0],
                log_height=self.log_height.expand(len(latent)),
            )

    def set_label_statistics(self, batch: Batch) -> None:
        """Store the mean and std of each label in ``batch``, and the mean log withers height."""
        positions, quaternions = _to_root_frame(
            batch["root"], batch["points_3d"], batch["rotations"]
        )
        position_statistics = _compute_mean_and_std(positions, batch["valid"])
        quaternion_statistics = _compute_mean_and_std(quaternions, batch["joint_valid"])
        for name, rows in _BRANCH_SLICES.items():
            getattr(self, name).position_statistics.copy_(position_statistics[:, rows])
            getattr(self, name).quaternion_statistics.copy_(quaternion_statistics[:, rows])
        self.log_height.copy_(compute_weighted_mean(batch["log_height"], batch["present"]))

    def compute_losses(self, pose: Pose3D, batch: Batch) -> dict[str, Tensor]:
        """Return each branch's standardized squared position error and quaternion distance."""
        positions, quaternions = _to_root_frame(pose.root, pose.points_3d, pose.rotations)
        target_positions, target_quaternions = _to_root_frame(
            batch["root"], batch["points_3d"], batch["rotations"]
        )
        std = torch.cat([self.root.position_statistics[1], self.pose.position_statistics[1]])
        errors = ((positions - target_positions) / std).square().mean(dim=-1)
        angles = _ROTATION_WEIGHT * compute_quaternion_angle(quaternions, target_quaternions) / 2
        losses = {}
        for name, rows in _BRANCH_SLICES.items():
            losses[name] = compute_weighted_mean(errors[:, rows], batch["valid"][:, rows])
            losses[f"{name}_angle"] = compute_weighted_mean(
                angles[:, rows], batch["joint_valid"][:, rows]
            )
        return losses


def _to_root_frame(root: Tensor, points: Tensor, rotations: Tensor) -> tuple[Tensor, Tensor]:
    """Return positions and quaternions: the root's unchanged, and the others in its frame."""
    root_rotation = rotations[:, :1]
    positions = torch.cat([root[:, None], points[:, 1:] @ root_rotation[:, 0]], dim=1)
    relative_rotations = root_rotation.transpose(-1, -2) @ rotations[:, 1:]
    return positions, matrix_to_quaternion(torch.cat([root_rotation, relative_rotations], dim=1))


def _compute_mean_and_std(values: Tensor, valid: Tensor) -> Tensor:
    """Return the (2, K, D) mean and std of ``values`` (B, K, D) where ``valid`` (B, K) is 1."""
    weights = (valid / valid.sum(dim=0).clamp(min=1))[..., None]
    mean = (values * weights).sum(dim=0)
    std = ((values - mean).square() * weights).sum(dim=0).sqrt()
    return torch.stack([mean, std.clamp(min=_MIN_LABEL_STD)])
