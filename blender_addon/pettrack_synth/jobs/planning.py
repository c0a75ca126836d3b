"""Select the shards that a job renders, and estimate their time and disk space."""

import heapq
import logging
import math
import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from ..io.index import DatasetIndex, ShardEntry
from ..utils.errors import SynthError
from ..utils.files import detect_corruption
from ..utils.progress import ProgressBar, format_bytes, format_count
from .options import JobOptions
from .worker_pool import WorkerPool

logger = logging.getLogger(__name__)

_MAX_DEFAULT_SHARD_SIZE = 250  # samples, unless that exceeds _MAX_DEFAULT_SHARD_COUNT
_MAX_DEFAULT_SHARD_COUNT = 10_000
_PROBE_SAMPLE_COUNT = 8
_DISK_SAFETY_FACTOR = 1.1  # the mean size of a few samples is imprecise


def compute_default_shard_size(sample_count: int, worker_count: int) -> int:
    """Return a shard size that gives each of ``worker_count`` workers the same number of shards."""
    sample_count = max(sample_count, 1)
    shards_per_worker = math.ceil(sample_count / (worker_count * _MAX_DEFAULT_SHARD_SIZE))
    return math.ceil(sample_count / min(worker_count * shards_per_worker, _MAX_DEFAULT_SHARD_COUNT))


def _select_assigned_shards(index: DatasetIndex, options: JobOptions) -> list[ShardEntry]:
    """Return the shards of ``options.part`` that start below ``options.count``."""
    part, part_count = options.part
    return [shard for shard in index.shards[part - 1 :: part_count] if shard.start < options.count]


def find_corrupted_shards(index: DatasetIndex, options: JobOptions) -> set[ShardEntry]:
    """Verify the checksums of the job's finished shards, and log and return those that fail."""
    checksums = {
        shard: shard.checksum for shard in _select_assigned_shards(index, options) if shard.checksum
    }
    if not checksums:
        return set()
    problems = {}
    with closing(ProgressBar("Checking ", len(checksums))) as progress:
        for shard, checksum in checksums.items():
            if problem := detect_corruption(options.output_directory / shard.file_name, checksum):
                problems[shard] = problem
            progress.update()
    for shard, problem in problems.items():
        logger.warning("%s is %s, and will be rendered again.", shard.file_name, problem)
    return set(problems)


def select_pending_shards(
    index: DatasetIndex, options: JobOptions, corrupted: set[ShardEntry]
) -> list[ShardEntry]:
    """Return the job's shards that are unfinished or in ``corrupted``."""
    return [
        shard
        for shard in _select_assigned_shards(index, options)
        if not shard.checksum or shard in corrupted
    ]


@dataclass(frozen=True)
class CostEstimate:
    """The estimated cost of a list of shards.

    Attributes:
        sample_count: Samples in those shards.
        byte_count: Their size on disk.
        seconds_per_sample: Time that one worker takes for one sample.
        probed_count: Mean number of samples that a worker rendered for the estimate and reuses.
    """

    sample_count: int
    byte_count: float
    seconds_per_sample: float
    probed_count: float

    def compute_remaining_seconds(self, shards: Sequence[ShardEntry], worker_count: int) -> float:
        """Return the makespan of ``shards`` when each goes to the first idle worker."""
        loads = [0] * worker_count
        for shard in shards:
            heapq.heapreplace(loads, loads[0] + shard.count)
        return max(max(loads) - self.probed_count, 0) * self.seconds_per_sample


def estimate_cost(pool: WorkerPool, shards: Sequence[ShardEntry]) -> CostEstimate:
    """Estimate the cost of ``shards`` by rendering a few samples on all workers concurrently."""
    assignments = list(zip(pool.workers, shards, strict=False))
    for worker, shard in assignments:
        count = min(shard.count, _PROBE_SAMPLE_COUNT)
        worker.send_request(
            "rendering the first samples", "measure_samples", start=shard.start, count=count
        )
    replies = pool.wait_for_replies(len(assignments))
    means = {key: fmean(reply[key] for reply in replies) for key in replies[0]}
    sample_count = sum(shard.count for shard in shards)
    byte_count = sample_count * means["sample_bytes"] + len(shards) * means["shard_bytes"]
    return CostEstimate(sample_count, byte_count, means["seconds"], means["sample_count"])


def require_disk_space(directory: Path, cost: CostEstimate, auxiliary_bytes: int) -> None:
    """Raise ``SynthError`` unless ``cost`` and ``auxiliary_bytes`` fit in ``directory``."""
    existing_path = next(filter(Path.exists, (directory, *directory.absolute().parents)))
    free_bytes = shutil.disk_usage(existing_path).free
    required_bytes = cost.byte_count * _DISK_SAFETY_FACTOR + auxiliary_bytes
    if required_bytes > free_bytes:
        raise SynthError(
            f"not enough disk space: {format_count(cost.sample_count, 'sample')} need about "
            f"{format_bytes(required_bytes)}, and {existing_path} has {format_bytes(free_bytes)} "
            "free. Reduce --count or --size, or choose another --out."
        )
