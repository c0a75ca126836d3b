"""Train the skeleton prior on reprojected 3D labels with simulated 2D detection errors."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from pettrack_train.core.visibility import OUTSIDE, VISIBLE
from pettrack_train.data.label_cache import LabelCache
from pettrack_train.data.mixture import DatasetMixture
from pettrack_train.networks.blocks import compute_weighted_mean
from pettrack_train.networks.pose.skeleton_prior import SkeletonPrior
from pettrack_train.training.hardware import Hardware
from pettrack_train.training.module import RandomBatches, TrainingModule
from pettrack_train.training.schedule import TrainingPlan
from pettrack_train.training.trainer import fit_module

_BATCH_SIZE = 128
_LEARNING_RATE = 2e-3
# Std of the viewpoint change about x, y and z. It is small, so the occlusion labels stay valid.
_ROTATION_STD_DEGREES = (4.0, 10.0, 7.0)


class _PriorModule(TrainingModule):
    title = "Skeleton prior"

    def __init__(self, prior: SkeletonPrior, plan: TrainingPlan, mixture: DatasetMixture) -> None:
        super().__init__(prior, plan)
        self.training_rows = [
            (labels, labels.find_rows(labels.dataset.split("train")))
            for labels in mixture.label_caches
        ]
        self.probabilities = np.divide(mixture.weights, sum(mixture.weights))

    def train_dataloader(self) -> RandomBatches:
        def sample_batch(rng: np.random.Generator) -> list[Tensor]:
            dataset_index = rng.choice(len(self.training_rows), p=self.probabilities)
            labels, rows = self.training_rows[dataset_index]
            return _simulate_detections(labels, rng.choice(rows, _BATCH_SIZE), rng)

        return RandomBatches(self, sample_batch)

    def get_learning_rate(self, name: str) -> float:
        return _LEARNING_RATE

    def compute_losses(self, batch: list[Tensor]) -> dict[str, Tensor]:
        *inputs, target, valid = batch
        errors = self.network(*inputs) - target
        mean_errors = (errors * valid[..., None]).sum(dim=1) / valid.sum(dim=1, keepdim=True)
        centered_norms = (errors - mean_errors[:, None]).norm(dim=-1)
        root_relative_norms = (errors + 1e-6).norm(dim=-1)
        return {"points": compute_weighted_mean(centered_norms + 0.3 * root_relative_norms, valid)}


def train_skeleton_prior(
    prior: SkeletonPrior, mixture: DatasetMixture, steps: int, seed: int
) -> None:
    """Train ``prior`` in place on the CPU, on the labels of the training split of ``mixture``."""
    for buffer in prior.buffers():
        buffer.requires_grad_()
    plan = TrainingPlan(steps, rounds=1, batch_size=_BATCH_SIZE, seed=seed)
    fit_module(_PriorModule(prior, plan, mixture), Hardware(torch.device("cpu")))
    for buffer in prior.buffers():
        buffer.requires_grad_(False)


def _simulate_detections(
    labels: LabelCache, rows: np.ndarray, rng: np.random.Generator
) -> list[Tensor]:
    """Project the animals in ``rows`` from perturbed viewpoints, and add detection errors.

    Returns:
        The four inputs of :class:`SkeletonPrior`, its (B, P, 3) target, and a (B, P) validity mask.
    """
    arrays, flip_index, count = labels.arrays, np.array(labels.skeleton.flip_index), len(rows)
    is_flipped = rng.random((count, 1)) < 0.5
    selection = rows[:, None], np.where(is_flipped, flip_index, np.arange(len(flip_index)))
    valid, state = arrays["keypoint_valid"][selection].astype(bool), arrays["visibility"][selection]
    points = np.where(valid[..., None], arrays["keypoints_3d"][selection], 0)
    points[..., 0] *= np.where(is_flipped, -1, 1)
    in_image = valid & (state != OUTSIDE)
    center = (points * in_image[..., None]).sum(1, keepdims=True)
    center /= np.maximum(in_image.sum(1), 1)[:, None, None]
    rotations = Rotation.from_rotvec(rng.normal(0, _ROTATION_STD_DEGREES, (count, 3)), degrees=True)
    rotated = (points - center) @ rotations.as_matrix()
    target = (rotated - rotated[:, :1]) / arrays["withers_height"][rows, None, None]
    distance = np.maximum(center[..., 2:], 1e-3) * rng.lognormal(0, 0.2, (count, 1, 1))
    projected = rotated[..., :2] / np.maximum(1 + rotated[..., 2:] / distance, 0.2)
    scale = _compute_rms_radius(projected, in_image)

    # The constants below match the errors of the default preset on held-out renders.
    swap_probability = rng.choice((0.02, 0.02, 0.05, 0.2, 0.6), (count, 1))
    has_counterpart = in_image[:, flip_index] & (flip_index != np.arange(len(flip_index)))
    is_swapped = (rng.random(state.shape) < swap_probability) & has_counterpart
    projected = np.where(is_swapped[..., None], projected[:, flip_index], projected)
    noise_std = np.where(state == VISIBLE, 0.05, 0.09) * rng.lognormal(0, 0.75, state.shape)
    noise_std *= rng.lognormal(0, 0.45, (count, 1))
    noise = rng.standard_normal(projected.shape)
    for parent, child in labels.skeleton.edges:  # Errors are correlated along the skeleton.
        noise[:, child] = 0.7 * (noise[:, parent] + noise[:, child])
    projected = projected + (scale[:, None] * noise_std)[..., None] * noise
    peak_std = noise_std * rng.lognormal(0, 0.4, state.shape) + 0.08 * is_swapped
    peak_probability = 1 - np.exp(-0.027 / (peak_std**2 + 0.0034))
    in_image_noise, visible_noise = rng.beta(0.5, 2, (2, *state.shape))
    in_image = np.abs(in_image - in_image_noise * np.where(in_image, 0.15, 0.7))
    visible = in_image * np.abs((state == VISIBLE) - visible_noise)
    batch = projected, peak_probability, in_image, visible, target, valid
    return [torch.tensor(array, dtype=torch.float32) for array in batch]


def _compute_rms_radius(points: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the (B,) RMS distance of ``points`` (B, P, 2) in ``mask`` from their centroid."""
    weights = (mask / np.maximum(mask.sum(1, keepdims=True), 1))[..., None]
    centroid = (points * weights).sum(1, keepdims=True)
    return np.sqrt(((points - centroid) ** 2 * weights).sum((1, 2)))
