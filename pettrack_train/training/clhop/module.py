"""The batches and the Lightning module that train a CLHOP network."""

import copy
import math

import numpy as np
import torch
from torch import Tensor

from pettrack_train.models.clhop_settings import HorsePreset
from pettrack_train.networks.blocks import Batch
from pettrack_train.networks.clhop.losses import ClhopLoss
from pettrack_train.networks.clhop.model import ClhopModel
from pettrack_train.training.clhop.variants import apply_color_jitter
from pettrack_train.training.clhop.windows import WindowDataset
from pettrack_train.training.horse_run import STAGE, HorseTrainingModule
from pettrack_train.training.module import RandomBatches
from pettrack_train.training.run_directory import RunDirectory
from pettrack_train.training.schedule import TrainingPlan

_VALIDATION_BATCH_COUNT = 8


def _sample_audio(
    rng: np.random.Generator, dataset: WindowDataset, frames: np.ndarray, preset: HorsePreset
) -> Tensor:
    """Return the augmented (B, steps, bands) spectrograms of the windows around ``frames``."""
    # Audio is dropped where draw < 1: 25% becomes another frame's, 45% noise and 30% silence.
    draw = rng.random(len(frames)) / max(preset.sound_dropout, 1e-9)
    frames = dataset.get_next_clip_frames(frames) if preset.shuffled_sound else frames
    random_frames = rng.integers(len(dataset.clip_indices), size=len(frames))
    audio = dataset.get_audio(np.where(draw < 0.25, random_frames, frames))
    audio[torch.from_numpy((draw >= 0.25) & (draw < 1))] = 0
    if preset.hiss and not preset.uses_resnet:
        audio = audio * torch.exp(0.4 * torch.randn(len(audio), 1, audio.shape[2]))  # band gains
    noise = 0.3 * torch.rand(len(audio), 1, 1) * torch.randn_like(audio)
    is_noisy = (draw < 0.7) | ((draw >= 1) & preset.hiss)
    return audio + noise * torch.from_numpy(is_noisy)[:, None, None]


def sample_batch(
    rng: np.random.Generator, dataset: WindowDataset, frames: np.ndarray, preset: HorsePreset
) -> Batch:
    """Sample augmented windows whose centers are among ``frames``."""
    centers, variants = rng.choice(frames, preset.batch), rng.choice(preset.variants, preset.batch)
    is_cached = np.isin(variants, preset.cached_variants)
    batch = dataset.get_batch(centers, np.where(is_cached, variants, "plain").tolist())
    features = batch["features"].numpy()
    for row in np.flatnonzero(~is_cached):
        features[row] = apply_color_jitter(rng, features[row])
    excluded = (
        ("keypoints_3d", "orientation", "pose", "mocap") if preset.supervision == "2d" else ()
    )
    batch = {name: values for name, values in batch.items() if name not in excluded}
    return batch | {"sound": _sample_audio(rng, dataset, centers, preset)}


class ClhopModule(HorseTrainingModule[HorsePreset]):
    """Trains ``model`` on ``dataset``, and validates on every ``validation_every``-th clip."""

    def __init__(
        self,
        model: ClhopModel,
        dataset: WindowDataset,
        run: RunDirectory,
        seed: int,
        world_size: int,
    ) -> None:
        preset = model.preset
        is_validation = dataset.clip_indices % preset.validation_every == 0
        training_frames = np.flatnonzero(~is_validation)
        epoch_steps = math.ceil(preset.epochs * len(training_frames) / preset.batch / world_size)
        plan = TrainingPlan(
            steps=epoch_steps or preset.steps,
            rounds=preset.rounds,
            batch_size=preset.batch,
            seed=seed,
            schedule="constant" if preset.epochs else "cosine",
            weight_decay=preset.weight_decay,
            gradient_clip=1.0,
        )
        super().__init__(model.network, plan, run, STAGE)
        self.model, self.preset = model, preset
        self.dataset, self.training_frames = dataset, training_frames
        # The copy moves to the training device, and model.body stays on the CPU.
        self.criterion = ClhopLoss(copy.deepcopy(model.body), preset)
        rng = np.random.default_rng(seed)
        self.validation_batches = [
            sample_batch(rng, dataset, np.flatnonzero(is_validation), preset)
            for _ in range(_VALIDATION_BATCH_COUNT)
        ]

    def train_dataloader(self) -> RandomBatches:
        return RandomBatches(
            self, lambda rng: sample_batch(rng, self.dataset, self.training_frames, self.preset)
        )

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the loss terms, averaged over the two estimates of model fusion."""
        estimates = self.network(batch["features"], batch["boxes"], batch["sound"])
        with torch.autocast(batch["boxes"].device.type, enabled=False):
            losses = [self.criterion(estimate, batch) for estimate in estimates]
        return {name: torch.stack([terms[name] for terms in losses]).mean() for name in losses[0]}

    def compute_metric_sums(self, batch: Batch, index: int) -> dict[str, Tensor]:
        total = torch.stack([*self.compute_losses(batch).values()]).sum()
        return {"loss": torch.stack([total, torch.ones_like(total)])}

    def save_weights(self) -> None:
        self.model.save_weights(self.run.path)
