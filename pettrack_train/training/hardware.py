"""The devices and processes of a training job."""

import os
from dataclasses import dataclass

import torch

from pettrack_train.errors import PetTrackError

_MAX_LOADER_WORKERS = 16


@dataclass(frozen=True)
class Hardware:
    """One process for each of ``devices`` devices, on each of ``nodes`` machines."""

    device: torch.device
    devices: int = 1
    nodes: int = 1

    def __post_init__(self) -> None:
        for name, count in (("devices", self.devices), ("nodes", self.nodes)):
            if count < 1:
                raise PetTrackError(f"{name} must be at least 1, got {count}")
        gpu_count = {"cuda": torch.cuda.device_count(), "mps": 1}.get(self.device.type)
        if gpu_count is not None and (self.device.index or 0) + self.devices > gpu_count:
            raise PetTrackError(
                f"devices={self.devices} from {self.device} exceeds torch's {gpu_count} GPUs"
            )
        _, world_size = _get_rank_and_world_size()
        if (self.is_launched or self.nodes > 1) and world_size != self.process_count:
            raise PetTrackError(
                f"{self.devices} devices on {self.nodes} nodes need {self.process_count} tasks of "
                f"srun or torchrun, but this job has {world_size}"
            )

    @property
    def process_count(self) -> int:
        """The number of training processes on all nodes."""
        return self.devices * self.nodes

    @property
    def is_launched(self) -> bool:
        """Whether an external launcher (srun or torchrun) runs the command once per process."""
        return self.process_count > 1 and _get_rank_and_world_size()[1] > 1

    @property
    def is_main_process(self) -> bool:
        """Whether this is the process that writes the run directory."""
        return not self.is_launched or _get_rank_and_world_size()[0] == 0

    def get_loader_worker_count(self) -> int:
        """Return the default number of data loader workers per device."""
        if self.device.type == "cpu":
            return 0
        cores_per_device = (os.process_cpu_count() or 1) // self.devices
        return min(_MAX_LOADER_WORKERS, max(1, cores_per_device - 1))


def _get_rank_and_world_size() -> tuple[int, int]:
    """Read the environment of torchrun or srun.

    A SLURM batch script is one process regardless of its task count, so only a job step counts.
    """
    for rank, world_size in (("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")):
        if rank in os.environ and world_size in os.environ:
            return int(os.environ[rank]), int(os.environ[world_size])
    return 0, 1
