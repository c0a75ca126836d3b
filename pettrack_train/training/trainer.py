"""Configure and run Lightning's trainer: devices, precision, checkpoints and logging."""

import io
import logging
import os
import pickle
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import Callback, ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.strategies import DDPStrategy
from torch.multiprocessing import ProcessRaisedException

from pettrack_train.errors import PetTrackError
from pettrack_train.io.atomic import write_atomically
from pettrack_train.runtime.torch_devices import cpu_has_bfloat16
from pettrack_train.training.callbacks import InterruptionCallback, ProgressCallback
from pettrack_train.training.hardware import Hardware
from pettrack_train.training.module import LOG_INTERVAL_STEPS, TrainingModule

_IGNORED_WARNINGS = (
    ".*does not have many workers",
    ".*exists and is not empty",
    ".*in eval mode at the start of training",
    ".*smaller than the logging interval",
    ".*GPU available but not used",
    ".*LeafSpec",
    "The dirpath has changed",
    "You're resuming from a checkpoint that ended before the epoch ended",
    "The `srun` command is available",
)


class _AtomicCheckpointIO(TorchCheckpointIO):
    """Writes checkpoints atomically, and loads them without executing pickled code."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        write_atomically(Path(path), buffer.getbuffer())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            return dict(torch.load(path, map_location="cpu", weights_only=True))
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise PetTrackError(f"{path} is corrupt; delete it to restart its stage") from error


class _LoopbackDDPStrategy(DDPStrategy):
    """Spawns processes on one machine that meet through a file, and listen only on loopback."""

    def __init__(self, rendezvous_path: Path) -> None:
        super().__init__(start_method="spawn")
        self._rendezvous_path = rendezvous_path

    def setup_distributed(self) -> None:
        if sys.platform != "win32":
            loopback = "lo" if sys.platform == "linux" else "lo0"
            os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
        self.set_world_ranks()
        torch.distributed.init_process_group(
            self._get_process_group_backend(),
            store=torch.distributed.FileStore(str(self._rendezvous_path), self.world_size),
            rank=self.global_rank,
            world_size=self.world_size,
        )
        super().setup_distributed()  # It keeps the initialized process group.


def fit_module(module: TrainingModule, hardware: Hardware) -> None:
    """Train ``module`` to the end of its plan, resuming from its run's checkpoint if it has one."""
    run = module.run
    checkpoint = run.get_checkpoint_path(module.stage) if run else None
    resume_path = checkpoint if checkpoint and checkpoint.exists() else None
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    interruption = InterruptionCallback()
    with (
        warnings.catch_warnings(),
        tempfile.TemporaryDirectory(prefix="pettrack-") as temp_directory,
        # Several processes would each stop at another step, so they resume from the last round.
        interruption.defer_interrupt(is_enabled=bool(run) and hardware.process_count == 1),
    ):
        warnings.filterwarnings("ignore", "|".join(_IGNORED_WARNINGS))
        trainer = _create_trainer(module, hardware, interruption, Path(temp_directory))
        try:
            trainer.fit(module, ckpt_path=resume_path)
        except ProcessRaisedException as error:
            # A spawned process reports its exception as the text of a traceback.
            _, separator, message = str(error).rpartition(f"{PetTrackError.__name__}: ")
            if separator:
                raise PetTrackError(message.strip()) from error
            raise
    if run and trainer.is_global_zero:
        run.update_report(module.stage, finished=True)
    trainer.strategy.barrier()
    if interruption.is_interrupted:
        raise KeyboardInterrupt


def _create_trainer(
    module: TrainingModule, hardware: Hardware, interruption: Callback, temp_directory: Path
) -> Trainer:
    run, plan = module.run, module.plan
    callbacks: list[Callback] = [ProgressCallback()]
    if run:
        checkpoint = run.get_checkpoint_path(module.stage)
        callbacks.append(
            ModelCheckpoint(
                checkpoint.parent,
                checkpoint.stem,
                enable_version_counter=False,
                save_on_train_epoch_end=True,
            )
        )
    # Without an external launcher, Lightning must not derive its processes from SLURM's variables.
    environment_plugins: list[Any] = [] if hardware.is_launched else [LightningEnvironment()]
    is_cuda, first_gpu = hardware.device.type == "cuda", hardware.device.index or 0
    strategy: Any = "auto"
    if hardware.is_launched:
        strategy = "ddp"
    elif hardware.process_count > 1:
        strategy = _LoopbackDDPStrategy(temp_directory / "rendezvous")
    return Trainer(
        accelerator=hardware.device.type,
        devices=[*range(first_gpu, first_gpu + hardware.devices)] if is_cuda else hardware.devices,
        num_nodes=hardware.nodes,
        strategy=strategy,
        precision=_select_precision(hardware.device, plan.bfloat16_on_cpu),
        max_epochs=plan.total_steps // plan.steps_per_round,
        gradient_clip_val=plan.gradient_clip,
        logger=(
            TensorBoardLogger(run.path / "logs", "", module.stage, default_hp_metric=False)
            if run
            else False
        ),
        log_every_n_steps=LOG_INTERVAL_STEPS,
        callbacks=[*callbacks, interruption],
        plugins=[_AtomicCheckpointIO(), *environment_plugins],
        default_root_dir=run.path if run else None,
        reload_dataloaders_every_n_epochs=int(module.reloads_batches),
        benchmark=is_cuda,
        inference_mode=False,
        num_sanity_val_steps=0,
        limit_val_batches=None if module.validation_batches else 0,
        use_distributed_sampler=False,
        enable_checkpointing=bool(run),
        enable_model_summary=False,
        enable_progress_bar=False,
    )


def _select_precision(device: torch.device, bfloat16_on_cpu: bool) -> Any:
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return "bf16-mixed" if has_bfloat16 else "16-mixed"
    use_bfloat16 = device.type == "cpu" and bfloat16_on_cpu and cpu_has_bfloat16()
    return "bf16-mixed" if use_bfloat16 else "32-true"
