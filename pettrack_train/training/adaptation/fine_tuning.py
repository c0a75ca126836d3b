"""Fine-tune the LoRA adapters, the keypoint head and the lifter on crops of real animals."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pettrack_train.data.instance_crops import InstanceCrop
from pettrack_train.data.real_image_views import STRONG_AUGMENTATION, RealImageViewDataset
from pettrack_train.data.sampling import SampleKey, SampleOrder
from pettrack_train.models.description import ModelDescription
from pettrack_train.models.presets import STAGES
from pettrack_train.networks.blocks import Batch
from pettrack_train.networks.pose.dino import DinoNetwork
from pettrack_train.training.adaptation.settings import AdaptSettings
from pettrack_train.training.hardware import Hardware
from pettrack_train.training.module import TrainingModule
from pettrack_train.training.pose.data_loading import create_data_loader
from pettrack_train.training.schedule import TrainingPlan
from pettrack_train.training.trainer import fit_module

_VIEWS_PER_ANIMAL = 60  # With many more views, the network overfits the given animals.
_MIN_STEPS = 100
# The heads' learning rate without user labels, relative to LoRA's. A lower rate limits forgetting,
# but moving a keypoint to the user's definition requires the full rate.
_HEAD_LEARNING_RATE_FACTOR = 0.15
# Added to each keypoint's loss weight. It keeps uncertain keypoints near the teacher's estimate.
_BASE_KEYPOINT_WEIGHT = 0.5
_PERSON_SAMPLING_WEIGHT = 0.1  # relative to all animals


@dataclass(frozen=True)
class _RepeatingViews:
    """A dataset whose augmentations repeat every ``period_epochs`` epochs."""

    views: RealImageViewDataset
    period_epochs: int

    def __getitem__(self, key: SampleKey) -> dict[str, np.ndarray]:
        return self.views[key[0] % self.period_epochs, key[1]]


class _FineTuningModule(TrainingModule):
    """Freezes the detection head and the classifier of presence, species and visibility.

    Those would overfit a few animals. Their losses still regularize the features that they read,
    and the teacher's 3D pose does the same for the lifter.
    """

    network: DinoNetwork

    def __init__(
        self,
        network: DinoNetwork,
        plan: TrainingPlan,
        views: Any,
        instances: list[InstanceCrop],
        learning_rate: float,
        worker_count: int,
    ) -> None:
        network.set_trainable_stages(*STAGES)
        network.detector.requires_grad_(False).eval()
        network.head.whole.requires_grad_(False)
        super().__init__(network, plan)
        self._views, self._order = views, _create_sample_order(instances, plan.seed)
        self._learning_rate, self._worker_count = learning_rate, worker_count
        self._has_user_labels = any(instance.user_keypoints for instance in instances)

    def train_dataloader(self) -> Any:
        return create_data_loader(
            self, self._views, self._order, self.plan.batch_size, self._worker_count
        )

    def get_learning_rate(self, name: str) -> float:
        factor = 1 if ".lora_" in name or self._has_user_labels else _HEAD_LEARNING_RATE_FACTOR
        return self._learning_rate * factor

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        network = self.network
        heatmaps = network.predict_heatmaps(network.encode_images(batch["image"]), batch["box"])
        pose = network.lift_to_3d(heatmaps)
        weights = batch["weights"] + _BASE_KEYPOINT_WEIGHT * batch["valid"]
        losses = network.compute_losses_2d(heatmaps, batch | {"valid": weights})
        with torch.autocast(self.device.type, enabled=False):
            return losses | network.compute_losses_3d(pose, batch)


def fine_tune_network(
    network: DinoNetwork,
    model: ModelDescription,
    instances: list[InstanceCrop],
    settings: AdaptSettings,
    time_limit_seconds: float,
    hardware: Hardware,
) -> int:
    """Train ``network`` in place on labelled ``instances``, and return the number of steps."""
    animal_count = sum(instance.is_animal for instance in instances)
    plan = TrainingPlan(
        steps=settings.steps or max(_MIN_STEPS, _VIEWS_PER_ANIMAL * animal_count // settings.batch),
        rounds=1,
        batch_size=settings.batch,
        seed=settings.seed,
        weight_decay=0,
        ema=0.98,
        gradient_clip=2.0,
        bfloat16_on_cpu=True,
        time_limit_seconds=time_limit_seconds,
    )
    views: Any = RealImageViewDataset(
        instances,
        model.skeleton,
        size=model.preset.size,
        padding=model.preset.padding,
        seed=settings.seed,
        augmentation=STRONG_AUGMENTATION.replace(scene=0.05),
    )
    if settings.views:
        views = _RepeatingViews(views, math.ceil(settings.views / len(instances)))
    worker_count = hardware.get_loader_worker_count()
    module = _FineTuningModule(network, plan, views, instances, settings.rate, worker_count)
    fit_module(module, hardware)
    module.swap_ema_weights()
    for weight in module.get_trainable_weights().values():
        module.check_finite(weight.half().abs().max().item())  # The files store float16.
    return module.global_step


def _create_sample_order(instances: list[InstanceCrop], seed: int) -> SampleOrder:
    """Return an order in which animals with user labels get at least half of the animals' views."""
    is_animal = np.array([instance.is_animal for instance in instances])
    is_labelled = np.array([instance.user_keypoints is not None for instance in instances])
    labelled_weight = max(0.5, is_labelled.sum() / is_animal.sum())
    groups = [
        (np.flatnonzero(is_labelled), labelled_weight),
        (np.flatnonzero(is_animal & ~is_labelled), 1 - labelled_weight),
        (np.flatnonzero(~is_animal), _PERSON_SAMPLING_WEIGHT),
    ]
    indices, weights = zip(*(group for group in groups if len(group[0])), strict=True)
    return SampleOrder(indices, seed, weights)
