"""The interface of a pose network, for training and inference.

Positions are normalized to the crop. B is the batch size, P the keypoint count, J the joint count,
E the bone count, G the side length of a heatmap, and N the number of backbone patches.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pettrack_train.core.skeleton import Skeleton
from pettrack_train.models.weight_files import get_weight_stage
from pettrack_train.networks.blocks import Batch


@dataclass(frozen=True)
class Heatmaps:
    """The output of the 2D stage. Subclasses add the inputs of their losses and their lifter."""

    likelihood: Tensor
    """(B, P, G, G) heatmaps. One sums to about 1 if its keypoint is certainly in the crop."""
    affinity: Tensor
    """(B, E, 2, G', G') part affinity fields."""
    visibility: Tensor
    """(B, P, 3) probabilities that a keypoint is outside the image, occluded or visible."""
    presence: Tensor
    """(B,) probability that the box contains an animal."""
    species: Tensor
    """(B, C) logits. C is 1 if the network does not classify species."""


@dataclass(frozen=True)
class Pose3D:
    """The output of the 3D stage, encoded as the labels of the same names in ``data.labels``."""

    points_3d: Tensor
    rotations: Tensor
    root: Tensor
    log_height: Tensor


class PoseNetwork[HeatmapsT: Heatmaps](nn.Module, ABC):
    """A 2D stage followed by a 3D stage, the submodule ``lifter``. A ``backbone`` is frozen."""

    edges: Tensor

    def __init__(self, skeleton: Skeleton) -> None:
        super().__init__()
        self.register_buffer("edges", torch.tensor(skeleton.edges), persistent=False)

    def get_stage_weights(self, stage: str) -> dict[str, Tensor]:
        """Return the parameters and buffers that ``stage`` trains."""
        state = self.state_dict()
        return {name: state[name] for name in state if get_weight_stage(name) == stage}

    def set_trainable_stages(self, *stages: str) -> None:
        """Put ``stages`` in training mode, and freeze everything else."""
        for name, parameter in self.named_parameters():
            parameter.requires_grad_(get_weight_stage(name) in stages)
        for name, child in self.named_children():
            child.train(get_weight_stage(f"{name}.") in stages)

    def get_output_heatmaps(self, heatmaps: HeatmapsT, box: Tensor) -> Tensor:
        """Return the (B, P, G, G) heatmaps from which inference decodes the 2D keypoints."""
        return heatmaps.likelihood

    @abstractmethod
    def encode_images(self, images: Tensor) -> Tensor:
        """Return the features of (B, S, S, 3) uint8 images."""

    @abstractmethod
    def predict_heatmaps(self, features: Tensor, box: Tensor) -> HeatmapsT:
        """Run the 2D stage for the animals with the corner boxes ``box`` (B, 4)."""

    @abstractmethod
    def detect_boxes(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return (B, N, 4) candidate corner boxes of animals, and their (B, N) scores."""

    @abstractmethod
    def lift_to_3d(self, heatmaps: HeatmapsT) -> Pose3D:
        """Run the 3D stage."""

    @abstractmethod
    def compute_losses_2d(self, heatmaps: HeatmapsT, batch: Batch) -> dict[str, Tensor]:
        """Return the weighted loss terms of the 2D stage, by name."""

    @abstractmethod
    def compute_losses_3d(self, pose: Pose3D, batch: Batch) -> dict[str, Tensor]:
        """Return the weighted loss terms of the 3D stage, by name."""
