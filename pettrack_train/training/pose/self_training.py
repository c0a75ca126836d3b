"""A 2D training stage whose last rounds also train on pseudo-labelled real images."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pettrack_train.data.instance_crops import InstanceCrop
from pettrack_train.data.real_image_views import RealImageViewDataset
from pettrack_train.data.sampling import SampleOrder
from pettrack_train.models.description import ModelDescription
from pettrack_train.networks.pose_network import PoseNetwork
from pettrack_train.training.pose.data_loading import TrainingData, create_data_loader
from pettrack_train.training.pose.module import StageModule
from pettrack_train.training.run_directory import RunDirectory
from pettrack_train.training.self_training.pseudo_labels import label_with_student

_RAMP_FRACTION = 0.04  # fraction of the stage over which the real images' loss weight ramps up
_SAMPLING_WEIGHTS = (4, 1)  # of animals and of people


class SelfTrainingModule(StageModule):
    """Adds ``instances``, augmented by the optional albumentations ``pipeline``, to the batches.

    Instances without a teacher's labels are labelled by the network's moving average before each
    round, as in Mean Teacher (Tarvainen and Valpola, 2017).
    """

    reloads_batches = True

    def __init__(
        self,
        network: PoseNetwork,
        model: ModelDescription,
        data: TrainingData,
        run: RunDirectory,
        instances: list[InstanceCrop],
        pipeline: Any,
    ) -> None:
        super().__init__(network, model, "2d", data, run)
        self.instances, self.pipeline = instances, pipeline
        self._uses_ema_teacher = all(instance.labels is None for instance in instances)
        self._last_labelling_step = -1
        round_count = self.plan.total_steps // self.plan.steps_per_round
        first_round = min(math.ceil(self.preset.photos_from * round_count), round_count - 1)
        self.first_real_step = first_round * self.plan.steps_per_round

    def train_dataloader(self) -> Any:
        if self.global_step < self.first_real_step:
            return {"rendered": super().train_dataloader()}
        if self._uses_ema_teacher and self._last_labelling_step != self.global_step:
            with self.use_ema_weights():
                self.instances = label_with_student(self.network, self.description, self.instances)
            self._last_labelling_step = self.global_step
        preset, data = self.preset, self.data
        real_views = RealImageViewDataset(
            self.instances,
            self.description.skeleton,
            size=preset.size,
            padding=preset.padding,
            seed=self.plan.seed,
            pipeline=self.pipeline,
        )
        is_animal = np.array([instance.is_animal for instance in self.instances])
        groups = [np.flatnonzero(mask) for mask in (is_animal, ~is_animal) if mask.any()]
        real_order = SampleOrder(groups, self.plan.seed, _SAMPLING_WEIGHTS[: len(groups)])
        real_count = max(1, round(preset.photo_share * preset.batch))
        return {
            "rendered": create_data_loader(
                self, data.views, data.order, preset.batch - real_count, data.worker_count
            ),
            "real": create_data_loader(
                self, real_views, real_order, real_count, math.ceil(data.worker_count / 4)
            ),
        }

    def compute_losses(self, batch: Any) -> dict[str, Tensor]:
        network, losses = self.network, super().compute_losses(batch["rendered"])
        if real := batch.get("real"):
            heatmaps = network.predict_heatmaps(network.encode_images(real["image"]), real["box"])
            terms = network.compute_losses_2d(heatmaps, real | {"valid": real["weights"]})
            ramp_steps = _RAMP_FRACTION * self.plan.total_steps
            ramp = min(1.0, 0.1 + (self.global_step - self.first_real_step) / ramp_steps)
            losses["photos"] = (
                self.preset.photo_weight * ramp * torch.stack([*terms.values()]).sum()
            )
        return losses

    def is_better(self, scores: dict[str, float], best: dict[str, float]) -> bool:
        # Validation uses renders, so it cannot measure the gain from real images.
        return self.global_step > self.first_real_step or super().is_better(scores, best)
