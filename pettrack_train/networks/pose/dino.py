"""The pose network on a DINOv2 backbone, and its losses."""

import torch
from torch import Tensor
from torch.nn import functional

from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.visibility import OUTSIDE, VISIBLE
from pettrack_train.models.presets import Preset
from pettrack_train.networks.backbone import DinoBackbone
from pettrack_train.networks.blocks import Batch, compute_weighted_mean
from pettrack_train.networks.heatmaps import compute_heatmap_cross_entropy, render_affinity_fields
from pettrack_train.networks.pose.detection_head import DetectionHead, compute_detection_losses
from pettrack_train.networks.pose.keypoint_head import KeypointHead, KeypointHeadOutput
from pettrack_train.networks.pose.lifter import Lifter
from pettrack_train.networks.pose_network import Pose3D, PoseNetwork


class DinoNetwork(PoseNetwork[KeypointHeadOutput]):
    """A frozen or LoRA-tuned backbone with a keypoint head, a detection head and a 3D lifter."""

    def __init__(
        self, preset: Preset, skeleton: Skeleton, species_count: int, source: StrPath | None
    ) -> None:
        super().__init__(skeleton)
        self.sigma = preset.sigma
        self.backbone = DinoBackbone(preset.backbone, preset.size, preset.feature_blocks, source)
        if preset.lora_rank:
            self.backbone.add_lora(preset.lora_rank, preset.lora_from)
        self.head = KeypointHead(preset, self.backbone.channels, skeleton, species_count)
        self.detector = DetectionHead(preset, self.backbone.channels)
        self.lifter = Lifter(preset, self.backbone.channels, skeleton)
        self.adapted: KeypointHead | None = None  # see ``io.migrations.models.ADAPTED_HEAD``

    def get_output_heatmaps(self, heatmaps: KeypointHeadOutput, box: Tensor) -> Tensor:
        output = heatmaps if self.adapted is None else self.adapted(heatmaps.features, box)
        return output.likelihood

    def encode_images(self, images: Tensor, *pruning: Tensor) -> Tensor:
        return self.backbone(images, *pruning)

    def predict_heatmaps(self, features: Tensor, box: Tensor) -> KeypointHeadOutput:
        return self.head(features, box)

    def detect_boxes(self, features: Tensor) -> tuple[Tensor, Tensor]:
        boxes, logits = self.detector(features)
        return boxes, logits.sigmoid()

    def lift_to_3d(self, heatmaps: KeypointHeadOutput) -> Pose3D:
        return self.lifter(heatmaps)

    def compute_losses_2d(self, heatmaps: KeypointHeadOutput, batch: Batch) -> dict[str, Tensor]:
        points, state, valid = batch["points"], batch["state"], batch["valid"]
        in_crop = valid * ((points >= 0) & (points <= 1)).all(dim=-1)
        # Keypoints weigh 0.2 outside the image, 0.6 if occluded and 1 if visible.
        weights = in_crop * (0.2 + 0.4 * (state != OUTSIDE) + 0.4 * (state == VISIBLE))
        keypoint_loss = compute_heatmap_cross_entropy(heatmaps.log_likelihood, points, self.sigma)
        target_affinity = render_affinity_fields(points, self.edges, heatmaps.affinity.shape[-1])
        affinity_loss = (heatmaps.affinity - target_affinity).square().mean(dim=(2, 3, 4))
        state_loss = functional.cross_entropy(
            heatmaps.visibility_logits.transpose(1, 2), state, reduction="none"
        )
        species_loss = functional.cross_entropy(
            heatmaps.species, batch["species"], ignore_index=-1, reduction="none"
        )
        presence_loss = functional.binary_cross_entropy_with_logits(
            heatmaps.presence_logits, batch["present"]
        )
        boxes, center_logits = self.detector(heatmaps.features)
        return {
            "keypoints": compute_weighted_mean(keypoint_loss, weights),
            "affinity": 10 * compute_weighted_mean(affinity_loss, valid[:, self.edges].amin(-1)),
            "state": 0.5 * compute_weighted_mean(state_loss, valid),
            "species": 0.05 * compute_weighted_mean(species_loss, batch["present"]),
            "presence": 0.2 * presence_loss,
            **compute_detection_losses(boxes, center_logits, batch["boxes"]),
        }

    def compute_losses_3d(self, pose: Pose3D, batch: Batch) -> dict[str, Tensor]:
        # Keypoints outside the image weigh 0.3.
        weights = batch["valid"] * (0.3 + 0.7 * (batch["state"] != OUTSIDE))
        errors = pose.points_3d - batch["points_3d"]
        # If the root is outside the image, its error would dominate the root-relative errors.
        weight_sums = weights.sum(dim=1).clamp(min=1e-6)[:, None, None]
        mean_errors = (errors * weights[..., None]).sum(dim=1, keepdim=True) / weight_sums
        bone_errors = errors[:, self.edges[:, 1]] - errors[:, self.edges[:, 0]]
        rotation_errors = (pose.rotations - batch["rotations"]).flatten(2)
        joint_weights = batch["joint_valid"] * weights[:, : rotation_errors.shape[1]]
        height_errors = (pose.log_height - batch["log_height"]).abs()
        return {
            "points": _compute_mean_norm(errors, weights),
            "centred": 2 * _compute_mean_norm(errors - mean_errors, weights),
            "bones": 3 * _compute_mean_norm(bone_errors, weights[:, self.edges].amin(dim=-1)),
            "rotations": 0.5 * _compute_mean_norm(rotation_errors, joint_weights),
            "root": 0.3 * _compute_mean_norm(pose.root - batch["root"], batch["present"]),
            "height": 0.1 * compute_weighted_mean(height_errors, batch["present"]),
        }


def _compute_mean_norm(vectors: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean Euclidean norm, smoothed to have a finite gradient at zero."""
    return compute_weighted_mean(torch.sqrt(vectors.square().sum(dim=-1) + 1e-6), weights)
