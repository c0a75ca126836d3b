"""The inference graph of a pose network, as it runs in torch and is exported to ONNX."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pettrack_train.core.camera import MIRROR_BODY, MIRROR_CAMERA
from pettrack_train.core.visibility import HIDDEN, VISIBLE
from pettrack_train.models.description import ModelDescription
from pettrack_train.models.presets import PATCH_SIZE
from pettrack_train.networks.heatmaps import decode_two_peaks
from pettrack_train.networks.pose_network import PoseNetwork

# The confidence of a keypoint that is certainly occluded and certainly at its heatmap's peak.
_OCCLUDED_CONFIDENCE = 0.25


class PoseGraph(nn.Module):
    """Maps B crops and their boxes to the fields of ``pose.estimator.NetworkOutputs``.

    It includes flip test-time augmentation. The network runs once per flag in ``mirror``, on the
    horizontally flipped crop if the flag is set. The outputs are flipped back and averaged, and
    the heatmaps are averaged before their peaks are decoded.

    For a single crop, ``patches`` (1, K) and ``stand_ins`` (1, N) enable the token pruning of
    :meth:`DinoBackbone.forward`.
    """

    INPUTS = ("image", "box", "mirror", "patches", "stand_ins")
    DYNAMIC_AXES: ClassVar = {"mirror": (0,), "patches": (1,)}
    OUTPUTS = (
        *("peaks", "mass", "seen", "affinity", "presence", "species"),
        *("points_3d", "rotations", "root", "log_height", "votes", "heat", "visibility"),
    )

    def __init__(self, network: PoseNetwork, model: ModelDescription) -> None:
        super().__init__()
        self.network: Any = network
        self.size = model.preset.size
        self.flip_index = list(model.skeleton.flip_index)
        children = [child for _, child in model.skeleton.edges]
        self.bone_flip_index = [children.index(self.flip_index[child]) for child in children]

    def create_example_inputs(self, int8: bool = False) -> tuple[Tensor, ...]:
        """Return inputs for tracing. The int8 graph takes one flip flag, and prunes tokens."""
        image = torch.zeros(1, self.size, self.size, 3, dtype=torch.uint8)
        box = torch.tensor([[0.1, 0.2, 0.9, 0.8]])
        if not int8:
            return image, box, torch.tensor([False, True])
        patches = torch.arange((self.size // PATCH_SIZE) ** 2)[None]
        return image, box, torch.tensor([False]), patches[:, :3], patches % 3

    def forward(
        self, image: Tensor, box: Tensor, mirror: Tensor | None = None, *pruning: Tensor
    ) -> tuple[Tensor, ...]:
        """Return ``OUTPUTS`` for uint8 crops (B, S, S, 3) and normalized corner boxes (B, 4)."""
        network, flip_index = self.network, self.flip_index
        mirror = box.new_zeros(1).bool() if mirror is None else mirror
        camera_signs, body_signs = box.new_tensor(MIRROR_CAMERA), box.new_tensor(MIRROR_BODY)

        def average_flips(outputs: Tensor, flipped_back: Tensor) -> Tensor:
            shape = (-1, len(image), *map(int, outputs.shape[1:]))
            flags = mirror.view(-1, *[1] * outputs.ndim)
            return torch.where(flags, flipped_back.reshape(shape), outputs.reshape(shape)).mean(0)

        features = network.encode_images(
            _flip_images(image, mirror), *(indices[0] for indices in pruning)
        )
        flipped_box = _flip_boxes(box)
        box = torch.where(mirror.view(-1, 1, 1), flipped_box, box).flatten(0, 1)
        heatmaps = network.predict_heatmaps(features, box)
        pose = network.lift_to_3d(heatmaps)
        likelihood = network.get_output_heatmaps(heatmaps, box)
        boxes, center_scores = network.detect_boxes(features)
        visibility = average_flips(heatmaps.visibility, heatmaps.visibility[:, flip_index])
        flipped_affinity = (
            heatmaps.affinity[:, self.bone_flip_index].flip(-1) * camera_signs[:2, None, None]
        )
        swapped_rotations = pose.rotations[:, flip_index[: pose.rotations.shape[1]]]
        if len(mirror) == 1:  # Flipping the peaks is cheaper than flipping the heatmaps.
            peaks, probability = decode_two_peaks(likelihood)
            peaks = average_flips(peaks, (peaks[:, flip_index] - 0.5) * camera_signs[:2] + 0.5)
            probability = average_flips(probability, probability[:, flip_index])
        else:
            likelihood = average_flips(likelihood, likelihood[:, flip_index].flip(-1))
            peaks, probability = decode_two_peaks(likelihood)
        return (
            peaks,
            probability,
            visibility[..., VISIBLE] + _OCCLUDED_CONFIDENCE * visibility[..., HIDDEN],
            average_flips(heatmaps.affinity, flipped_affinity),
            average_flips(heatmaps.presence, heatmaps.presence),
            average_flips(heatmaps.species, heatmaps.species).softmax(dim=-1),
            average_flips(pose.points_3d, pose.points_3d[:, flip_index] * camera_signs),
            average_flips(pose.rotations, camera_signs[:, None] * swapped_rotations * body_signs),
            average_flips(pose.root, pose.root * camera_signs),
            average_flips(pose.log_height, pose.log_height),
            average_flips(boxes, _flip_patch_grid(_flip_boxes(boxes))),
            average_flips(center_scores, _flip_patch_grid(center_scores)),
            visibility,
        )


def _flip_images(images: Tensor, flags: Tensor) -> Tensor:
    """Repeat ``images`` (B, S, S, 3) for each of ``flags``, flipped where the flag is set."""
    columns = torch.arange(int(images.shape[2]), device=images.device)
    column_order = torch.where(flags[:, None], columns.flip(0), columns)
    return images[:, :, column_order].permute(2, 0, 1, 3, 4).flatten(0, 1)


def _flip_boxes(boxes: Tensor) -> Tensor:
    left, top, right, bottom = boxes.unbind(-1)
    return torch.stack([1 - right, top, 1 - left, bottom], dim=-1)


def _flip_patch_grid(values: Tensor) -> Tensor:
    """Reverse the columns of per-patch ``values`` (B, N, ...), which are in row-major order."""
    grid_size = round(int(values.shape[1]) ** 0.5)
    return values.unflatten(1, (grid_size, grid_size)).flip(2).flatten(1, 2)
