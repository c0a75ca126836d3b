"""Run a task on many inputs, into one output directory that a later run can resume."""

import errno
import logging
import os
import shutil
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from pettrack_train.core.threads import count_available_cores
from pettrack_train.errors import PetTrackError
from pettrack_train.io.atomic import write_json
from pettrack_train.io.output import lock_staging_directory, require_empty_directory
from pettrack_train.pipelines.batch import summary
from pettrack_train.pipelines.batch.inputs import find_inputs
from pettrack_train.pipelines.batch.names import assign_names
from pettrack_train.pipelines.batch.outcome import Outcome
from pettrack_train.pipelines.batch.records import (
    RECORD_FILE_NAME,
    BatchInput,
    JobRecord,
    read_records,
)
from pettrack_train.pipelines.batch.task import Task, run_in_worker
from pettrack_train.pipelines.batch.workers import run_in_processes
from pettrack_train.runtime.selection import is_cpu_device

logger = logging.getLogger(__name__)

MAX_JOBS = 256
# Upper bounds of the default process count. Each process holds a model and frames in memory.
_DEFAULT_MAX_CPU_JOBS = 8
_DEFAULT_MAX_GPU_JOBS = 2
_MIN_SUMMARY_INTERVAL = 5.0  # seconds between writes of summary.csv
_DISK_FULL_MESSAGES = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))


def run_batch(
    task: Task, paths: Sequence[Path], output_directory: Path, jobs: int | None
) -> list[Outcome]:
    """Run ``task`` in ``jobs`` processes on the inputs in ``paths``, and return their outcomes."""
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise PetTrackError(f"--jobs must be from 1 to {MAX_JOBS}, got {jobs}")
    has_summary = (output_directory / summary.CHECKSUM_FILE_NAME).exists()
    if not has_summary and not read_records(output_directory):
        require_empty_directory(output_directory)
    inputs = list(map(BatchInput, find_inputs(paths, output_directory, task.command == "gait")))
    settings = task.settings  # raises for an invalid model before anything is written
    with lock_staging_directory(output_directory) as staging_directory:
        batch = _Batch(inputs, output_directory, task.summary_columns)
        batch.require_same_settings(settings)
        pending = {index: inputs[index] for index in batch.skip_completed()}
        batch.write_summary()
        try:
            with closing(_run_jobs(task, pending, staging_directory, jobs)) as results:
                for index, result in results:
                    batch.add_result(index, result, staging_directory / str(index))
        except BaseException:
            with suppress(PetTrackError):  # the first error is the one to report
                batch.write_summary()
            raise
        batch.write_summary()
    return batch.outcomes


def _run_jobs(
    task: Task, inputs: dict[int, BatchInput], staging_directory: Path, jobs: int | None
) -> Generator[tuple[int, JobRecord | str]]:
    """Yield (index, result) pairs. The job with index i writes to ``staging_directory / i``."""
    core_count = count_available_cores()
    max_jobs = _DEFAULT_MAX_CPU_JOBS if is_cpu_device(task.config.device) else _DEFAULT_MAX_GPU_JOBS
    worker_count = min(jobs or min(core_count, max_jobs), len(inputs))
    if worker_count <= 1:
        return ((i, task.run(item, staging_directory / str(i))) for i, item in inputs.items())
    # Longest processing time first, so that few cores are idle at the end.
    order = sorted(inputs, key=lambda index: -inputs[index].byte_count)
    return run_in_processes(
        ((i, partial(run_in_worker, task, inputs[i], staging_directory / str(i))) for i in order),
        worker_count,
        thread_count=max(round(core_count / worker_count), 1),
    )


class _Batch:
    """The output directory of a batch, and the current outcome of each input."""

    def __init__(
        self, inputs: Sequence[BatchInput], directory: Path, columns: Sequence[str]
    ) -> None:
        self._directory, self._inputs = directory, inputs
        self._columns = columns
        self._records = read_records(directory)
        summary.verify_summary(directory)
        used_names = {p.name for p in directory.iterdir() if not p.is_dir() or any(p.iterdir())}
        reserved_names = (used_names - set(self._records)) | {summary.SUMMARY_FILE_NAME}
        self._names = assign_names(inputs, self._records, reserved_names)
        self.outcomes = [Outcome(item.public_path, None, "waiting") for item in inputs]
        self._completed_count = 0
        self._summary_time = 0.0

    def require_same_settings(self, settings: dict[str, Any]) -> None:
        """Raise if any earlier results were produced with other ``settings``."""
        for name, record in self._records.items():
            keys = settings | record.settings
            if different := [k for k in keys if record.settings.get(k) != settings.get(k)]:
                raise PetTrackError(
                    f"{self._directory / name} was written with other settings "
                    f"({', '.join(different)}); repeat those to resume, or choose another --out"
                )

    def skip_completed(self) -> list[int]:
        """Record the inputs that an earlier run completed, and return the others' indices."""
        for index, (item, name) in enumerate(zip(self._inputs, self._names, strict=True)):
            record, directory = self._records.get(name), self._directory / name
            if record and record.is_complete(directory):
                self._set_outcome(index, Outcome.from_record(item.path, directory, record, True))
        return [index for index, outcome in enumerate(self.outcomes) if not outcome.skipped]

    def add_result(self, index: int, result: JobRecord | str, job_directory: Path) -> None:
        """Publish the files in ``job_directory``, or record the error message ``result``.

        Raises:
            PetTrackError: if the disk is full, which would fail every further input.
        """
        path, directory = self._inputs[index].public_path, self._directory / self._names[index]
        if isinstance(result, str):
            shutil.rmtree(job_directory, ignore_errors=True)
            outcome = Outcome(path, None, "failed", result)
        else:
            _publish_results(job_directory, directory, result)
            outcome = Outcome.from_record(path, directory, result, False)
        self._set_outcome(index, outcome)
        if cause := next((text for text in _DISK_FULL_MESSAGES if text in outcome.message), None):
            raise PetTrackError(
                f"cannot write the results of {path}: {cause}. Finished videos are kept; "
                "free some space and repeat the command"
            )
        if time.monotonic() - self._summary_time > _MIN_SUMMARY_INTERVAL:
            # A locked or edited summary must not abort the batch. The final write reports it.
            with suppress(PetTrackError):
                self.write_summary()

    def write_summary(self) -> None:
        """Write the rows of inputs that only earlier runs had, then those of this run."""
        names, path_digests = set(self._names), {item.path_digest for item in self._inputs}
        earlier_outcomes = []
        for name, record in self._records.items():
            if name in names:
                continue
            outcome = Outcome.from_record(Path(record.video), self._directory / name, record, True)
            if record.place in path_digests:
                outcome = replace(outcome, message="made from an earlier file of this name")
            earlier_outcomes.append(outcome)
        rows = (row for o in earlier_outcomes + self.outcomes for row in o.to_summary_rows())
        summary.write_summary(self._directory, self._columns, rows)
        self._summary_time = time.monotonic()

    def _set_outcome(self, index: int, outcome: Outcome) -> None:
        self.outcomes[index] = outcome
        self._completed_count += 1
        logger.info("[%d of %d] %s", self._completed_count, len(self.outcomes), outcome)


def _publish_results(job_directory: Path, directory: Path, record: JobRecord) -> None:
    """Rename ``job_directory`` to ``directory``, or move only the files that the latter lacks."""
    with suppress(OSError):
        directory.rmdir()
    if not directory.exists():
        write_json(job_directory / RECORD_FILE_NAME, asdict(record))
        job_directory.rename(directory)
        return
    for name in record.files:
        if not (directory / name).exists():
            (job_directory / name).rename(directory / name)
    write_json(directory / RECORD_FILE_NAME, asdict(record))
