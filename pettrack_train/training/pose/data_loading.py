"""The data loaders and the step count of a pose training stage."""

import math
import signal
import sys
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any

import cv2
import torch
from torch.utils.data import DataLoader, default_collate

from pettrack_train.data.sampling import ResumableBatchSampler, SampleOrder
from pettrack_train.models.presets import Preset
from pettrack_train.networks.blocks import Batch
from pettrack_train.training.module import TrainingModule
from pettrack_train.training.schedule import TrainingPlan

# The epoch seeds the augmentation. This offset gives the 3D stage views that the 2D stage has not
# trained on, so that it sees the 2D errors of inference.
_FIRST_EPOCH_3D = 1_000_000


@dataclass(frozen=True)
class TrainingData:
    """A dataset of ``views`` by sample key, their sampling order, and fixed validation batches."""

    views: Any
    order: SampleOrder
    validation_batches: list[Batch]
    worker_count: int
    process_count: int
    validation_labels: Path | None = None
    """A COCO file of real images that each validation also scores."""

    def create_plan(self, preset: Preset, *stages: str) -> TrainingPlan:
        """Return the plan that trains ``stages`` together, for the sum of their steps."""
        steps_per_epoch = len(self.order) / (preset.batch * self.process_count)
        stage_steps = {
            "2d": math.ceil(preset.epochs_2d * steps_per_epoch) or preset.steps_2d,
            "3d": math.ceil(preset.epochs_3d * steps_per_epoch) or preset.steps_3d,
        }
        return TrainingPlan(
            steps=sum(stage_steps[stage] for stage in stages),
            rounds=preset.rounds,
            batch_size=preset.batch,
            seed=self.order.seed,
            schedule=preset.schedule,
            weight_decay=preset.weight_decay,
            beta2=0.999 if preset.is_paper else 0.98,
            ema=preset.ema,
            gradient_clip=None if preset.is_paper else 2.0,
            bfloat16_on_cpu=not preset.is_paper,
        )


def create_data_loader(
    module: TrainingModule, views: Any, order: SampleOrder, batch_size: int, worker_count: int
) -> DataLoader:
    """Return this process's loader of ``views``. Each round starts at the step of ``module``."""
    sampler = ResumableBatchSampler(
        order,
        batch_size,
        module.plan.steps_per_round,
        lambda: module.global_step,
        module.global_rank,
        module.trainer.world_size,
        _FIRST_EPOCH_3D if module.stage == "3d" else 0,
    )
    return DataLoader(
        views,
        batch_sampler=sampler,
        num_workers=worker_count,
        persistent_workers=worker_count > 0 and not module.reloads_batches,
        pin_memory=module.device.type == "cuda",
        generator=torch.Generator(),
        worker_init_fn=_initialize_worker,
        # Forked workers share the labels and backgrounds, which other start methods would copy.
        multiprocessing_context="fork" if worker_count and sys.platform == "linux" else None,
    )


def collate_fixed_batches(
    views: Any, order: SampleOrder, view_count: int, batch_size: int
) -> list[Batch]:
    """Return the first ``view_count`` views in ``order``, in batches of up to ``batch_size``."""
    key_batches = batched(order.get_keys(0, view_count), batch_size, strict=False)
    return [default_collate([views[key] for key in keys]) for keys in key_batches]


def _initialize_worker(worker_id: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The main process finishes its step on Ctrl-C.
    cv2.setNumThreads(0)
