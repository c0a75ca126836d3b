"""Assign shards to idle workers, in cooperation with other jobs on the same dataset."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ..io.dataset_directory import DatasetDirectory
from ..io.index import ShardEntry, read_index
from ..utils.files import Checksum, create_partial_path, detect_corruption
from ..utils.progress import ProgressBar
from .worker_pool import WorkerPool, WorkerProcess


def _claim_next_shard(
    dataset: DatasetDirectory, pending: deque[ShardEntry], progress: ProgressBar
) -> ShardEntry | None:
    """Lock and remove the first shard of ``pending`` that still needs rendering.

    Shards that another job has locked stay in ``pending``; those it has finished are dropped.
    """
    for _ in range(len(pending)):
        shard = pending.popleft()
        if not dataset.locks.claim_shard(shard.index):
            pending.append(shard)
            continue
        checksum = read_index(dataset.path).shards[shard.index].checksum
        # A pending shard with a checksum was corrupted. Another job may have repaired it since.
        if checksum is None or (
            shard.checksum and detect_corruption(dataset.path / shard.file_name, checksum)
        ):
            return shard
        dataset.locks.release_shard(shard.index)
        progress.total -= shard.count
    return None


def render_shards(
    pool: WorkerPool, dataset: DatasetDirectory, shards: Sequence[ShardEntry]
) -> None:
    """Return when this job or another has finished all of ``shards``. ``pool`` is then closed."""
    pending = deque(shards)
    idle_workers = deque(pool.workers)
    assignments: dict[WorkerProcess, tuple[ShardEntry, Path]] = {}
    progress = ProgressBar("Rendering", sum(shard.count for shard in shards))
    try:
        with closing(pool), closing(progress):
            while pending or assignments:
                while idle_workers and (shard := _claim_next_shard(dataset, pending, progress)):
                    worker = idle_workers.popleft()
                    path = dataset.path / shard.file_name
                    partial_path = create_partial_path(path)
                    assignments[worker] = shard, partial_path
                    worker.send_request(
                        f"rendering {path}",
                        "render_shard",
                        path=str(partial_path.absolute()),
                        start=shard.start,
                        count=shard.count,
                    )
                if not (event := pool.poll()):
                    continue
                worker, message = event
                if message["event"] == "sample":
                    progress.update()
                else:
                    shard, partial_path = assignments[worker]
                    dataset.commit_shard(shard, partial_path, Checksum(**message["result"]))
                    dataset.locks.release_shard(shard.index)
                    del assignments[worker]
                    idle_workers.append(worker)
    finally:
        for _, partial_path in assignments.values():
            partial_path.unlink(missing_ok=True)
