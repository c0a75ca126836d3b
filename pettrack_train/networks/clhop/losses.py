"""The CLHOP loss terms, which both training and direct optimization use."""

from torch import Tensor, nn
from torch.nn import functional

from pettrack_train.models.clhop_settings import CROP_SIZE, HorsePreset
from pettrack_train.networks.blocks import Batch, compute_weighted_mean
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.clhop.parameters import (
    BodyParameters,
    CameraBodies,
    compute_body_center,
    pose_in_camera,
    project_to_rays,
)
from pettrack_train.networks.clhop.silhouette import SilhouetteRenderer
from pettrack_train.networks.rotations import rotvec_to_matrix

_CROP_FOCAL_LENGTH = 5000  # crop pixels, as in the paper


def apply_geman_mcclure(squared_errors: Tensor, scale: float) -> Tensor:
    """Apply the Geman-McClure robust function, which saturates at ``scale`` squared."""
    return scale**2 * squared_errors / (scale**2 + squared_errors)


def compute_acceleration_loss(values: Tensor) -> Tensor:
    """Return the mean squared second difference of ``values`` (B, T, ...) along T."""
    differences = values[:, 2:] - 2 * values[:, 1:-1] + values[:, :-2]
    return differences.square().sum() / max(differences.numel(), 1)


def normalize_keypoints(keypoints: Tensor) -> Tensor:
    """Center ``keypoints`` (..., P, 3), and scale them to a unit RMS radius."""
    centered = keypoints - keypoints.mean(dim=-2, keepdim=True)
    return centered / centered.square().sum(dim=-1).mean(dim=-1).sqrt()[..., None, None]


class ClhopLoss(nn.Module):
    """Keypoint, silhouette, prior and smoothness terms, and 3D terms if ``supervision=3d``."""

    def __init__(self, body: BodyModelLayer, preset: HorsePreset) -> None:
        super().__init__()
        self.body, self.preset = body, preset
        self.mesh = body.mesh if preset.uses_resnet else body.coarse_mesh
        self.renderer = SilhouetteRenderer(self.mesh.faces)

    def forward(self, estimate: BodyParameters, batch: Batch) -> dict[str, Tensor]:
        """Return the weighted terms for a (B, T) ``estimate``."""
        preset, window_shape = self.preset, estimate.pose.shape[:2]
        bodies = pose_in_camera(self.body, estimate, batch["boxes"])
        centers = compute_body_center(estimate.camera, batch["boxes"])
        rays = project_to_rays(batch["blend"] @ bodies.keypoints).unflatten(0, window_shape)
        residuals = (rays - batch["points"]) * CROP_SIZE / batch["boxes"][..., None, 2:]
        errors = apply_geman_mcclure(residuals.square().sum(dim=-1), preset.robust)
        if preset.paper_losses:
            # Convert to frame pixels. The robust scale is thereby converted too.
            errors = errors * (batch["sides"][..., None] / CROP_SIZE) ** 2
        rotations = bodies.posed.local_rotations.unflatten(0, window_shape)
        terms = {
            "keypoints": preset.keypoint_weight
            * compute_weighted_mean(errors, batch["confidence"] ** 2),
            "shape": preset.shape_weight * estimate.shape.square().mean(),
            "pose": preset.pose_weight * estimate.pose.square().mean(),
            "smooth pose": preset.smooth_pose_weight
            * compute_acceleration_loss(rotations[:, :, 1:]),
            "smooth turn": preset.smooth_turn_weight
            * compute_acceleration_loss(rotations[:, :, 0]),
            "smooth place": preset.smooth_place_weight * compute_acceleration_loss(centers),
        }
        if preset.silhouette_weight:
            silhouette_loss = self._compute_silhouette_loss(
                bodies, centers.flatten(0, 1), estimate.camera.flatten(0, 1), batch
            )
            terms["silhouette"] = preset.silhouette_weight * silhouette_loss
        if preset.supervision == "3d":
            terms |= (_compute_mocap_loss if "mocap" in batch else _compute_3d_losses)(
                bodies, batch
            )
        return terms

    def _compute_silhouette_loss(
        self, bodies: CameraBodies, centers: Tensor, cameras: Tensor, batch: Batch
    ) -> Tensor:
        """Return the smooth L1 loss, scaled to a sum over the pixels of a full-size crop."""
        frame_count, size = batch["masks"].shape[1:3]
        rows = slice(None)
        if self.preset.silhouette_windows:
            rows = slice(
                frame_count // 2, frame_count * self.preset.silhouette_windows, frame_count
            )
        boxes, masks, has_mask = (
            batch[name].flatten(0, 1)[rows] for name in ("boxes", "masks", "has_mask")
        )
        translation = bodies.translation[rows]
        if self.preset.paper_losses:
            boxes = boxes.new_tensor([0, 0, CROP_SIZE / _CROP_FOCAL_LENGTH]).expand_as(boxes)
            translation = translation - centers[rows] + compute_body_center(cameras[rows], boxes)
        rays = project_to_rays(self.mesh(bodies.posed[rows]) + translation[:, None])
        pixels = ((rays - boxes[:, None, :2]) / boxes[:, None, 2:] + 0.5) * size - 0.5
        errors = functional.smooth_l1_loss(
            self.renderer(pixels, size), masks / 255, reduction="none"
        )
        errors = errors.mean(dim=(1, 2))
        if self.preset.paper_losses:
            return CROP_SIZE**2 * frame_count * (errors * has_mask).mean()
        return CROP_SIZE**2 * compute_weighted_mean(errors, has_mask)


def _compute_3d_losses(bodies: CameraBodies, batch: Batch) -> dict[str, Tensor]:
    """Compare rotations, and 3D keypoints up to scale, which an image does not determine."""
    target = normalize_keypoints(batch["keypoints_3d"].flatten(0, 1))
    residuals, rotations = (
        normalize_keypoints(bodies.keypoints) - target,
        bodies.posed.local_rotations,
    )
    return {
        "points": (residuals.square().sum(dim=-1) + 1e-6).sqrt().mean(),
        "joints": 2
        * (rotations[:, 1:] - rotvec_to_matrix(batch["pose"].flatten(0, 1))).square().mean(),
        "orientation": (rotations[:, 0] - batch["orientation"].flatten(0, 1)).square().mean(),
    }


def _compute_mocap_loss(bodies: CameraBodies, batch: Batch) -> dict[str, Tensor]:
    """Compare the markers that motion capture has in each frame, up to scale and translation."""
    target = batch["mocap"].flatten(0, 1)
    is_valid = target.any(dim=-1, keepdim=True).float()
    counts = is_valid.sum(dim=1, keepdim=True).clamp(min=1)

    def normalize_valid(points: Tensor) -> Tensor:
        centered = is_valid * (points - (is_valid * points).sum(dim=1, keepdim=True) / counts)
        return centered / (centered.square().sum(dim=(1, 2), keepdim=True) / counts + 1e-8).sqrt()

    residuals = normalize_valid(batch["blend"] @ bodies.keypoints) - normalize_valid(target)
    distances = (residuals.square().sum(dim=-1) + 1e-6).sqrt()
    return {"points": compute_weighted_mean(distances, is_valid[..., 0])}
