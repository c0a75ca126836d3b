"""The Lightning base module: AdamW on a schedule, weight averaging, validation and logging."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.utils.data import DataLoader

from pettrack_train.errors import PetTrackError
from pettrack_train.networks.blocks import Batch
from pettrack_train.training.run_directory import RunDirectory
from pettrack_train.training.schedule import TrainingPlan, compute_learning_rate_factor

LOG_INTERVAL_STEPS = 25


class TrainingModule(LightningModule):
    """Trains the weights of ``network`` that require a gradient.

    A subclass provides the data loader, the losses and the learning rates. With a ``run``, it also
    provides metrics on ``validation_batches``, and saves the best weights.
    """

    title = "Training"
    learning_rate_setting = "the learning rate"
    """The setting that the error message names if training diverges."""
    validation_batches: Sequence[Batch] = ()
    reloads_batches = False
    """Whether ``train_dataloader`` is called again for each round."""

    def __init__(
        self,
        network: nn.Module,
        plan: TrainingPlan,
        run: RunDirectory | None = None,
        stage: str = "",
    ) -> None:
        super().__init__()
        self.network, self.plan, self.run, self.stage = network, plan, run, stage
        # The exponential moving average (EMA). The attribute name is a checkpoint key.
        self.average = nn.ParameterList(
            nn.Parameter(weight.detach().clone(), requires_grad=False)
            for weight in (self.get_trainable_weights().values() if plan.ema else [])
        )
        self.strict_loading = False
        self._metric_sums: dict[str, list[Tensor]] = defaultdict(list)
        self._start_time = time.monotonic()

    def compute_losses(self, batch: Any) -> dict[str, Tensor]:
        """Return the weighted loss terms of ``batch``, by name."""
        raise NotImplementedError

    def get_learning_rate(self, name: str) -> float:
        """Return the peak learning rate of the weight with the state dict key ``name``."""
        raise NotImplementedError

    def compute_metric_sums(self, batch: Batch, index: int) -> dict[str, Tensor]:
        """Return (sum, count) for each metric of the validation batch at ``index``."""
        raise NotImplementedError

    def is_better(self, scores: dict[str, float], best: dict[str, float]) -> bool:
        """Return whether weights with ``scores`` replace the saved weights, which have ``best``."""
        raise NotImplementedError

    def save_weights(self) -> None:
        """Write the network's weights into the run directory."""
        raise NotImplementedError

    def get_trainable_weights(self) -> dict[str, Tensor]:
        """Return the parameters and buffers that require a gradient, by name."""
        state = self.network.state_dict(keep_vars=True)
        return {name: weight for name, weight in state.items() if weight.requires_grad}

    @contextmanager
    def use_ema_weights(self) -> Iterator[None]:
        """Give the network its averaged weights inside the block."""
        self.swap_ema_weights()
        try:
            yield
        finally:
            self.swap_ema_weights()

    @torch.no_grad()
    def swap_ema_weights(self) -> None:
        """Exchange the trainable weights with their moving average, if the plan has one."""
        for average, weight in zip(
            self.average, self.get_trainable_weights().values(), strict=False
        ):
            current = weight.clone()
            weight.copy_(average)
            average.copy_(current)

    def check_finite(self, value: float) -> None:
        """Raise if ``value`` is NaN or infinite, which means that training has diverged."""
        if not math.isfinite(value):
            raise PetTrackError(
                f"training diverged by step {self.global_step}; lower {self.learning_rate_setting}"
            )

    def configure_optimizers(self) -> Any:
        plan, weights, groups = self.plan, self.get_trainable_weights(), defaultdict(list)
        self._weights = list(weights.values())
        for name, weight in weights.items():
            weight_decay = plan.weight_decay * (weight.ndim > 1)
            groups[self.get_learning_rate(name), weight_decay].append(weight)
        optimizer = torch.optim.AdamW(
            [
                {"params": parameters, "lr": learning_rate, "weight_decay": weight_decay}
                for (learning_rate, weight_decay), parameters in groups.items()
            ],
            betas=(0.9, plan.beta2),
            foreach=True,
        )

        def compute_factor(step: int) -> float:
            schedule_step = max(step, plan.total_steps * min(1, self._get_elapsed_fraction()))
            return compute_learning_rate_factor(plan.schedule, schedule_step, plan.total_steps)

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, compute_factor)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def val_dataloader(self) -> DataLoader:
        batches: Any = self.validation_batches
        return DataLoader(batches, batch_size=None)

    def on_train_start(self) -> None:
        self._start_round()  # Lightning skips ``on_train_epoch_start`` when it resumes mid-round.

    def on_train_epoch_start(self) -> None:
        self._start_round()

    def _start_round(self) -> None:
        # Seeding each round makes dropout reproducible after resuming.
        torch.manual_seed(hash((self.plan.seed, self.global_step, self.global_rank)) % 2**63)
        self._round_start_time = self._last_step_time = time.monotonic()
        self._round_losses: list[Tensor] = []

    def training_step(self, batch: Any, index: int) -> Tensor:
        losses = self.compute_losses(batch)
        total = torch.stack([loss.float() for loss in losses.values()]).sum()
        if self.global_step % LOG_INTERVAL_STEPS == 0:
            values = {name: loss.item() for name, loss in (losses | {"total": total}).items()}
            self.check_finite(values["total"])
            self._log_scalars("loss", values)
            learning_rate = self.trainer.optimizers[0].param_groups[-1]["lr"]
            self._log_scalars("schedule", {"rate": learning_rate})
        self._round_losses.append(total.detach())
        return total

    def optimizer_step(self, *arguments: Any, **options: Any) -> None:
        super().optimizer_step(*arguments, **options)
        if self.plan.ema:
            # The decay warms up, so that the initial weights leave the average quickly.
            step_count = self.global_step + 1
            decay = min(self.plan.ema, step_count / (step_count + 9))
            with torch.no_grad():
                torch._foreach_lerp_(list(self.average), self._weights, 1 - decay)

    def on_train_batch_end(self, *_: Any) -> None:
        self._last_step_time = time.monotonic()
        self.trainer.should_stop = self._get_elapsed_fraction() >= 1

    def on_validation_start(self) -> None:
        self._metric_sums.clear()
        self.swap_ema_weights()

    def validation_step(self, batch: Batch, index: int) -> None:
        for name, sum_and_count in self.compute_metric_sums(batch, index).items():
            self._metric_sums[name].append(sum_and_count)

    def on_validation_end(self) -> None:
        sums = {name: torch.stack(rows).sum(0).tolist() for name, rows in self._metric_sums.items()}
        scores = {name: total / max(count, 1) for name, (total, count) in sums.items()}
        self.check_finite(sum(scores.values()))
        if self.run and self.trainer.is_global_zero:
            best = self.run.read_report(self.stage).get("scores")
            if best is None or self.is_better(scores, best):
                self.save_weights()
                self.run.update_report(self.stage, step=self.global_step, scores=scores)
        self.swap_ema_weights()
        self._log_scalars("validation", scores)
        step_count = len(self._round_losses)
        values = {"loss": float(sum(self._round_losses)) / max(step_count, 1)} | scores
        metrics = "".join(f"{name} {value:.3f}, " for name, value in values.items())
        view_count = step_count * self.plan.batch_size * self.trainer.world_size
        round_seconds = max(self._last_step_time - self._round_start_time, 1e-9)
        self.round_summary = (
            f"{self.title} step {self.global_step}/{self.plan.total_steps}: "
            f"{metrics}{view_count / round_seconds:.0f} views/s"
        )

    def _get_elapsed_fraction(self) -> float:
        return (time.monotonic() - self._start_time) / self.plan.time_limit_seconds

    def _log_scalars(self, group: str, values: dict[str, float]) -> None:
        if self.logger is not None:
            scalars = {f"{group}/{name}": value for name, value in values.items()}
            self.logger.log_metrics(scalars, self.global_step)


@dataclass(frozen=True)
class RandomBatches:
    """One round of batches from ``draw``, seeded by the plan's seed, the step and the rank."""

    module: TrainingModule
    draw: Callable[[np.random.Generator], Any]

    def __len__(self) -> int:
        return self.module.plan.steps_per_round

    def __iter__(self) -> Iterator[Any]:
        module = self.module
        for step in range(module.global_step, module.global_step + len(self)):
            yield self.draw(np.random.default_rng([module.plan.seed, step, module.global_rank]))
