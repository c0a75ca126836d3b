"""The Lightning module of one stage of a pose network's training."""

from typing import Any

import torch
from lightning.pytorch.loggers import TensorBoardLogger
from torch import Tensor
from torch.utils._triton import has_triton

from pettrack_train.models.description import ModelDescription
from pettrack_train.models.presets import STAGES
from pettrack_train.models.weight_files import get_weight_stage
from pettrack_train.networks.blocks import Batch
from pettrack_train.networks.pose.dino import DinoNetwork
from pettrack_train.networks.pose.serialization import save_stage
from pettrack_train.networks.pose_network import Heatmaps, Pose3D, PoseNetwork
from pettrack_train.training.module import TrainingModule
from pettrack_train.training.pose import validation
from pettrack_train.training.pose.data_loading import TrainingData, create_data_loader
from pettrack_train.training.run_directory import RunDirectory


class StageModule(TrainingModule):
    """Trains the 2D or the 3D stage. With ``joint=true``, the 2D stage trains both."""

    network: PoseNetwork
    run: RunDirectory

    def __init__(
        self,
        network: PoseNetwork,
        model: ModelDescription,
        stage: str,
        data: TrainingData,
        run: RunDirectory,
    ) -> None:
        self.trained_stages = STAGES if model.preset.joint else (stage,)
        network.set_trainable_stages(*self.trained_stages)
        super().__init__(network, data.create_plan(model.preset, *self.trained_stages), run, stage)
        self.description, self.preset = model, model.preset
        self.data, self.validation_batches = data, data.validation_batches
        self.title = "+".join(self.trained_stages).upper()
        self.learning_rate_setting = f"rate_{stage}"
        # A checkpoint is loaded later, so these are the starting model's also when resuming.
        self._parent_weights = {
            name: weight.detach().clone()
            for name, weight in self.get_trainable_weights().items()
            if self.preset.parent_weight and get_weight_stage(name) == "2d"
        }

    def on_fit_start(self) -> None:
        compiles = self.preset.compile and self.stage == "2d" and self.device.type == "cuda"
        if compiles and isinstance(self.network, DinoNetwork) and has_triton():
            for block in self.network.backbone.vit.blocks:
                block.compile(dynamic=False)

    def train_dataloader(self) -> Any:
        data = self.data
        return create_data_loader(
            self, data.views, data.order, self.plan.batch_size, data.worker_count
        )

    def get_learning_rate(self, name: str) -> float:
        if ".lora_" in name:
            return self.preset.lora_rate
        return self.preset.rate_3d if get_weight_stage(name) == "3d" else self.preset.rate_2d

    def forward(self, batch: Batch) -> tuple[Heatmaps, Pose3D | None]:
        """Run the 2D stage, and the 3D stage if it is being trained."""
        network = self.network
        with torch.set_grad_enabled(torch.is_grad_enabled() and "2d" in self.trained_stages):
            if "features" in batch:
                features = batch["features"].float()
            else:
                features = network.encode_images(batch["image"])
            heatmaps = network.predict_heatmaps(features, batch["box"])
        return heatmaps, network.lift_to_3d(heatmaps) if "3d" in self.trained_stages else None

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        heatmaps, pose = self(batch)
        trains_2d = "2d" in self.trained_stages
        losses = self.network.compute_losses_2d(heatmaps, batch) if trains_2d else {}
        if pose is not None:
            with torch.autocast(self.device.type, enabled=False):
                losses |= self.network.compute_losses_3d(pose, batch)
        return losses

    def compute_metric_sums(self, batch: Batch, index: int) -> dict[str, Tensor]:
        with torch.compiler.set_stance("force_eager"):  # Each new batch size would recompile.
            heatmaps, pose = self(batch)
        self.check_finite(heatmaps.likelihood.sum().item())
        if (
            index == 0
            and self.trainer.is_global_zero
            and isinstance(self.logger, TensorBoardLogger)
        ):
            sheet = validation.draw_overlay_sheet(heatmaps, pose, batch, self.description.skeleton)
            self.logger.experiment.add_image("overlays", sheet, self.global_step, dataformats="HWC")
        sums = validation.compute_metric_sums(heatmaps, pose, batch)
        if index == 0 and (labels := self.data.validation_labels):
            real_pck = validation.score_real_images(self.network, self.description, labels)
            sums["real_pck"] = torch.tensor([real_pck, 1.0])
        return sums

    @torch.no_grad()
    def on_validation_start(self) -> None:
        """Average the weights that are validated and saved with the starting model's."""
        weights = self._get_validated_weights()
        self._unblended_weights = {name: weights[name].clone() for name in self._parent_weights}
        for name, parent_weight in self._parent_weights.items():
            weights[name].lerp_(parent_weight.to(self.device), self.preset.parent_weight)
        super().on_validation_start()

    @torch.no_grad()
    def on_validation_end(self) -> None:
        super().on_validation_end()
        weights = self._get_validated_weights()
        for name, weight in self._unblended_weights.items():
            weights[name].copy_(weight)

    def _get_validated_weights(self) -> dict[str, Tensor]:
        """Return the moving average, or without one the trainable weights, by name."""
        weights = self.get_trainable_weights()
        return dict(zip(weights, self.average, strict=True)) if self.plan.ema else weights

    def is_better(self, scores: dict[str, float], best: dict[str, float]) -> bool:
        if "mpjpe" in scores:
            return scores["mpjpe"] <= best["mpjpe"]
        return scores["pck"] + scores["pck_fine"] >= best["pck"] + best["pck_fine"]

    def save_weights(self) -> None:
        for stage in reversed(self.trained_stages):
            save_stage(self.network, self.run.path, stage)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Remove the frozen weights from ``checkpoint``."""
        checkpoint["state_dict"] = {
            name: weight
            for name, weight in checkpoint["state_dict"].items()
            if name.startswith("average.")
            or get_weight_stage(name.removeprefix("network.")) in self.trained_stages
        }
