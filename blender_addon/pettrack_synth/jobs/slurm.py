"""Submit a job's shards as a SLURM job array, in which each task renders one ``--part``."""

import importlib.util
import logging
import math
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..io.index import ShardEntry, read_index
from ..utils.errors import SynthError
from ..utils.launcher import build_host_command
from ..utils.process import get_running_blender
from ..utils.progress import ProgressBar, format_count
from .options import JobOptions, build_task_arguments

logger = logging.getLogger(__name__)

_LOG_DIRECTORY_NAME = "slurm"
_GIGABYTES_PER_WORKER = 2
_MIN_POLL_SECONDS = 2.0
_MAX_POLL_SECONDS = 30.0
_POLL_BACKOFF_FACTOR = 1.05
_MAX_LOG_LINES = 6


@dataclass(frozen=True)
class ArrayTask:
    """A callable that submitit runs on a node. It runs ``command`` as a subprocess."""

    command: list[str]

    def __call__(self) -> None:
        # With --lifeline, the subprocess stops when this process dies and the pipe closes.
        with subprocess.Popen(self.command, stdin=subprocess.PIPE) as process:
            if status := process.wait():
                raise SystemExit(status)

    def checkpoint(self) -> Any:
        """Tell submitit to requeue the task on pre-emption or timeout. The job then resumes."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def validate_cluster(options: JobOptions) -> None:
    """Raise ``SynthError`` if the job ``options`` cannot be submitted from this process."""
    if get_running_blender():
        raise SynthError("--slurm does not run inside Blender; use `pettrack generate --blender`")
    if not importlib.util.find_spec("submitit"):
        raise SynthError(f"--slurm needs submitit: {sys.executable} -m pip install submitit")
    if not shutil.which("sbatch"):
        raise SynthError("--slurm needs sbatch, which is not on PATH; run it on a login node")
    # SLURM expands these characters in a log path, or they break a line of the batch script.
    if match := re.search(r"[%\\'\x00-\x1f]", str(options.output_directory.resolve())):
        raise SynthError(f"--slurm cannot write its logs to a path that contains {match[0]!r}")


def _submit_array(options: JobOptions, parts: Sequence[int], part_count: int, workers: int) -> Any:
    """Submit one task with ``workers`` CPUs for each of ``parts``, and return submitit's jobs."""
    import submitit

    assert options.slurm
    log_directory = options.output_directory / _LOG_DIRECTORY_NAME
    executor = submitit.SlurmExecutor(log_directory, max_num_timeout=100)
    executor.update_parameters(
        job_name="pettrack",
        partition=options.slurm.partition,
        account=options.slurm.account,
        time=options.slurm.time,
        ntasks_per_node=1,
        cpus_per_task=workers,
        mem=f"{_GIGABYTES_PER_WORKER * workers}G",
        gres="gpu:1" if options.slurm.gpus else None,
        array_parallelism=len(parts),
        stderr_to_stdout=True,
        additional_parameters={"requeue": True},
    )
    command = [*build_host_command(), "--lifeline"]
    tasks = [
        ArrayTask(command + build_task_arguments(options, (part, part_count), workers))
        for part in parts
    ]
    try:
        return executor.submit_array(tasks)
    except submitit.core.utils.FailedJobError as error:
        raise SynthError(f"SLURM rejected the job: {str(error).strip()}") from error


def _is_queued(array_id: str) -> bool:
    """Return whether a task of ``array_id`` is pending or running, or ``squeue`` failed."""
    result = subprocess.run(
        ["squeue", "--noheader", "--me", "--all", "--format=%F"], capture_output=True, text=True
    )
    return result.returncode != 0 or array_id in result.stdout.split()


def _get_mtime(directory: Path, shard: ShardEntry) -> int:
    """Return the modification time of ``shard`` in nanoseconds, or 0 if it is missing."""
    path = directory / shard.file_name
    return path.stat().st_mtime_ns if path.exists() else 0


def _wait_for_array(
    array_id: str, directory: Path, initial_mtimes: dict[ShardEntry, int]
) -> list[ShardEntry]:
    """Show progress until ``array_id`` leaves the queue, and return the unfinished shards.

    A repaired shard keeps its checksum, so completion is detected against ``initial_mtimes``.
    """
    unfinished = list(initial_mtimes)
    poll_seconds = _MIN_POLL_SECONDS
    absence_count = 0
    with closing(ProgressBar("Rendering", sum(shard.count for shard in unfinished))) as progress:
        # A task that is being requeued may be missing from one listing.
        while absence_count < (2 if unfinished else 1):
            time.sleep(poll_seconds)
            poll_seconds = min(poll_seconds * _POLL_BACKOFF_FACTOR, _MAX_POLL_SECONDS)
            absence_count = 0 if _is_queued(array_id) else absence_count + 1
            entries = read_index(directory).shards
            finished = {
                shard
                for shard in unfinished
                if entries[shard.index].checksum
                and _get_mtime(directory, shard) != initial_mtimes[shard]
            }
            unfinished = [shard for shard in unfinished if shard not in finished]
            progress.update(sum(shard.count for shard in finished))
    return unfinished


def render_on_cluster(options: JobOptions, shards: Sequence[ShardEntry], workers: int) -> None:
    """Submit ``shards`` with ``workers`` per task, and wait unless ``--slurm-detach`` is set.

    An interrupt cancels the array.
    """
    assert options.slurm
    directory = options.output_directory
    part_count = min(options.slurm.jobs, math.ceil(len(shards) / workers))
    parts = sorted({shard.index % part_count + 1 for shard in shards})
    initial_mtimes = {shard: _get_mtime(directory, shard) for shard in shards}
    jobs = _submit_array(options, parts, part_count, workers)
    array_id = jobs[0].job_id.partition("_")[0]
    logger.info(
        "Submitted SLURM job %s with %s; logs are in %s.",
        array_id,
        format_count(len(jobs), "task"),
        directory / _LOG_DIRECTORY_NAME,
    )
    if options.slurm.detach:
        return
    try:
        unfinished = _wait_for_array(array_id, directory, initial_mtimes)
    except BaseException:
        subprocess.run(["scancel", array_id], check=False)
        raise
    if unfinished:
        job = jobs[parts.index(unfinished[0].index % part_count + 1)]
        log = (job.stdout() or "The task never started.").strip().splitlines()[-_MAX_LOG_LINES:]
        raise SynthError(
            f"SLURM job {array_id} ended with {format_count(len(unfinished), 'shard')} unfinished; "
            f"repeat the command to resume. From {job.paths.stdout}:\n  " + "\n  ".join(log)
        )
