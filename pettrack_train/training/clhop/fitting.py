"""The paper's optimization bound: the body model fitted directly to the labels."""

import numpy as np
import torch
from torch import Tensor

from pettrack_train.models.clhop_settings import HorsePreset
from pettrack_train.networks.blocks import Batch
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.clhop.losses import ClhopLoss
from pettrack_train.networks.clhop.network import MEAN_CAMERA
from pettrack_train.networks.clhop.parameters import BodyParameters
from pettrack_train.training.clhop.windows import WindowDataset
from pettrack_train.training.schedule import compute_learning_rate_factor

_LEARNING_RATES = {"shape": 0.06, "pose": 0.12, "orientation": 0.02, "camera": 0.015}


def fit_body_to_labels(
    body: BodyModelLayer, dataset: WindowDataset, step_count: int
) -> BodyParameters:
    """Minimize the 2D and 3D losses with Adam. The result has one row per frame of ``dataset``."""
    lengths = np.bincount(dataset.clip_indices)[dataset.clip_indices]
    parts = []
    for length in np.unique(lengths).tolist():
        labels = {
            name: values[lengths == length].unflatten(0, (-1, length))
            for name, values in dataset.labels.items()
        }
        parts.append(_fit_clips(body, labels | {"blend": dataset.blend}, step_count))
    frame_order = np.argsort(np.argsort(lengths, kind="stable"))
    return BodyParameters.concatenate_frames(parts)[frame_order]


def _align_to_mocap(body: BodyModelLayer, labels: Batch) -> Tensor:
    """Return the (B, T, 3, 3) rotations of the mean body onto the markers (Kabsch's method)."""
    shape, pose = body.decode_latents(0 * body.shape_mean[None], 0 * body.pose_mean[None])
    markers = labels["blend"] @ body(shape, pose, torch.eye(3)[None]).keypoints[0]
    is_valid = labels["mocap"].any(dim=-1, keepdim=True)
    mean = (is_valid * markers).sum(dim=2, keepdim=True) / is_valid.sum(dim=2, keepdim=True).clamp(
        min=1
    )
    covariance = labels["mocap"].transpose(2, 3) @ (is_valid * (markers - mean))
    left, _, right = torch.linalg.svd(covariance)
    left[..., 2] *= torch.linalg.det(left @ right)[..., None]
    return left @ right


def _fit_clips(body: BodyModelLayer, labels: Batch, step_count: int) -> BodyParameters:
    """Fit B clips of T frames, with one shape per clip, and return B * T rows."""
    clip_count, frame_count = labels["boxes"].shape[:2]
    rotation = _align_to_mocap(body, labels) if "mocap" in labels else labels["orientation"]
    variables = {
        "shape": torch.zeros(clip_count, 1, len(body.shape_mean)),
        "pose": torch.zeros(clip_count, frame_count, len(body.pose_mean)),
        "orientation": torch.cat([rotation[..., 0], rotation[..., 1]], dim=-1),
        "camera": torch.tensor(MEAN_CAMERA).repeat(clip_count, frame_count, 1),
    }
    optimizer = torch.optim.Adam(
        [
            {"params": [value.requires_grad_()], "lr": _LEARNING_RATES[name]}
            for name, value in variables.items()
        ],
        betas=(0.8, 0.95),
    )
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: compute_learning_rate_factor("cosine", step, step_count)
    )
    criterion = ClhopLoss(body, HorsePreset(supervision="3d", silhouette_windows=clip_count))
    # The expanded shape is a view, so it follows the optimizer's in-place updates.
    parameters = BodyParameters(
        **variables | {"shape": variables["shape"].expand(-1, frame_count, -1)}
    )
    for _ in range(step_count):
        losses = criterion(parameters, labels)
        torch.stack([*losses.values()]).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
    return BodyParameters(*(value.detach().flatten(0, 1) for value in vars(parameters).values()))
