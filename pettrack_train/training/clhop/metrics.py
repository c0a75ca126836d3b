"""The paper's metrics: silhouette IoU, PCK@0.1 and P-MPJPE."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from pettrack_train.evaluation.metrics import align_procrustes
from pettrack_train.models.clhop_inputs import CROP_PADDING
from pettrack_train.networks.blocks import Batch
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.clhop.parameters import CameraBodies, project_to_rays
from pettrack_train.networks.clhop.silhouette import SilhouetteRenderer
from pettrack_train.training.clhop.clips import FrameMask

# The column heading and number format of each metric.
METRIC_FORMATS = {
    "iou": ("IoU", ".2f"),
    "pck": ("PCK@0.1", ".2f"),
    "p_mpjpe": ("P-MPJPE, mm", ".0f"),
}
_PCK_THRESHOLD = 0.1  # fraction of the longer side of the horse's box
_MIN_MARKER_COUNT = 4  # fewer points barely constrain a Procrustes alignment


class ClipScorer:
    """Scores estimates of the body model ``body``."""

    def __init__(self, body: BodyModelLayer) -> None:
        self.body, self._renderer = body, SilhouetteRenderer(body.mesh.faces)

    @torch.no_grad()
    def compute_metric_sums(
        self, bodies: CameraBodies, labels: Batch, masks: Iterable[FrameMask]
    ) -> dict[str, tuple[float, int]]:
        """Return the sum and count of each metric over a clip. Missing labels give a count of 0."""
        residuals = project_to_rays(labels["blend"] @ bodies.keypoints) - labels["points"]
        is_correct = residuals.norm(dim=-1) < _PCK_THRESHOLD * labels["boxes"][:, 2:] / CROP_PADDING
        values = {
            "iou": [self._compute_iou(bodies, *mask) for mask in masks],
            "pck": is_correct[labels["confidence"] > 0].tolist(),
            "p_mpjpe": [
                1000
                * np.linalg.norm(
                    align_procrustes(predicted.numpy(), target.numpy()) - target.numpy(), axis=1
                ).mean()
                for predicted, target in self._pair_points(bodies, labels)
            ],
        }
        return {name: (float(sum(samples)), len(samples)) for name, samples in values.items()}

    def _pair_points(self, bodies: CameraBodies, labels: Batch) -> list[tuple[Tensor, Tensor]]:
        """Return each frame's predicted and true 3D points: the joints, or the valid markers."""
        if "keypoints_3d" in labels:
            joints = np.s_[:, : len(self.body.skeleton.joint_names)]
            return list(zip(bodies.keypoints[joints], labels["keypoints_3d"][joints], strict=True))
        if "mocap" not in labels:
            return []
        frames = zip(
            labels["blend"] @ bodies.keypoints,
            labels["mocap"],
            labels["mocap"].any(dim=-1),
            strict=True,
        )
        return [
            (predicted[is_valid], target[is_valid])
            for predicted, target, is_valid in frames
            if is_valid.sum() >= _MIN_MARKER_COUNT
        ]

    def _compute_iou(
        self, bodies: CameraBodies, row: int, mask: np.ndarray, camera: np.ndarray
    ) -> float:
        """Return the IoU of the full mesh at ``row`` and ``mask``, over the whole frame."""
        intrinsics, (height, width) = torch.tensor(camera).float(), mask.shape
        vertices = self.body.mesh(bodies.posed[row : row + 1]) + bodies.translation[row]
        pixels = project_to_rays(vertices) * intrinsics[0, 0] + intrinsics[:2, 2]
        rendered = self._renderer(pixels, max(height, width))[0, :height, :width].numpy() > 0.5
        return np.count_nonzero(rendered & mask) / max(np.count_nonzero(rendered | mask), 1)
