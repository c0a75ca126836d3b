"""Inject failures into running jobs, then resume them."""

import os
import resource
import signal
from contextlib import closing

import psutil
import pytest

from pettrack_synth.io.file_locks import FileLocks
from support.interpreters import get_blender_python
from support.jobs import (
    TIMEOUT_SECONDS,
    assert_same_samples,
    build_generate_command,
    is_running,
    list_finished_shards,
    read_arrays,
    run_expecting_failure,
    run_successfully,
    snapshot_directory,
    wait_until,
)

SHARD_SIZE = 4
LAST_SHARD = 5


def build_command(output_directory):
    return build_generate_command(
        output_directory, "--workers", "2", "--shard-size", str(SHARD_SIZE)
    )


def list_descendants(job):
    """Return the descendants of ``pettrack generate``: the job script, then its workers."""
    return psutil.Process(job.pid).children(recursive=True)


def find_writing_worker(job):
    """Return a worker that has an unfinished shard open."""
    for worker in list_descendants(job)[1:]:
        if any(file.path.endswith(".partial") for file in worker.open_files()):
            return worker
    return None


def assert_no_truncated_shards(output_directory):
    arrays = read_arrays(output_directory)
    assert len(arrays["image"]) == SHARD_SIZE * len(list(output_directory.glob("shard-*.h5")))


FAILURES = {
    "worker killed": (lambda job, worker: worker.kill(), 1, "worker was terminated by SIGKILL"),
    "worker crashes": (lambda job, worker: worker.send_signal(signal.SIGSEGV), 1, "SIGSEGV"),
    "Ctrl-C": (lambda job, worker: os.killpg(job.pid, signal.SIGINT), 130, "Interrupted"),
    "all killed": (lambda job, worker: os.killpg(job.pid, signal.SIGKILL), -9, ""),
    "script killed": (lambda job, worker: worker.parent().kill(), 1, "terminated by signal 9"),
    "command killed": (lambda job, worker: job.kill(), -9, "Interrupted"),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_job_interrupted_mid_shard_resumes_with_identical_samples(
    failure, start_process, output_directory, tiny_dataset
):
    inject_failure, status, cause = FAILURES[failure]
    output_directory.mkdir()
    with closing(FileLocks(output_directory)) as locks:
        # Holding one shard's lock prevents the job from finishing before the failure.
        assert locks.claim_shard(LAST_SHARD)
        job = start_process(build_command(output_directory))
        wait_until(lambda: list_finished_shards(output_directory), job)
        worker = wait_until(lambda: find_writing_worker(job), job)
        processes = list_descendants(job)
        inject_failure(job, worker)
        output, _ = job.communicate(timeout=TIMEOUT_SECONDS)

    assert job.returncode == status, output
    assert cause in output
    assert "Traceback" not in output
    wait_until(lambda: not any(map(is_running, processes)))
    assert_no_truncated_shards(output_directory)

    finished_files = {
        name: snapshot_directory(output_directory)[name]
        for name in list_finished_shards(output_directory)
    }
    run_successfully(build_command(output_directory))
    assert_same_samples(output_directory, tiny_dataset)
    assert finished_files.items() <= snapshot_directory(output_directory).items()


def test_job_killed_while_creating_directory_resumes(start_process, output_directory, tiny_dataset):
    job = start_process(build_command(output_directory))
    wait_until(output_directory.exists, job)
    os.killpg(job.pid, signal.SIGKILL)
    job.wait()
    run_successfully(build_command(output_directory))
    assert_same_samples(output_directory, tiny_dataset)


def test_write_failure_reports_cause_and_leaves_no_partial_file(
    start_process, output_directory, tiny_dataset
):
    """A file size limit simulates a full disk, which the system tests cover."""
    output_directory.mkdir()
    with closing(FileLocks(output_directory)) as locks:
        assert locks.claim_shard(LAST_SHARD)
        job = start_process(build_command(output_directory))
        wait_until(lambda: len(list_finished_shards(output_directory)) == LAST_SHARD, job)
        limit = (output_directory / "shard-000000.h5").stat().st_size // 2
        for worker in list_descendants(job)[1:]:
            worker.rlimit(resource.RLIMIT_FSIZE, (limit, limit))
    output, _ = job.communicate(timeout=TIMEOUT_SECONDS)

    assert job.returncode == 1, output
    assert "shard-000005.h5: File too large" in output
    assert not list(output_directory.glob(".*.partial"))
    assert_no_truncated_shards(output_directory)
    run_successfully(build_command(output_directory))
    assert_same_samples(output_directory, tiny_dataset)


def test_concurrent_jobs_complete_one_dataset(start_process, output_directory, tiny_dataset):
    jobs = [
        start_process(
            build_generate_command(
                output_directory, "--workers", "1", "--shard-size", size, count=count
            )
        )
        for size, count in (("3", 24), ("5", 20))
    ]
    for job in jobs:
        output, _ = job.communicate(timeout=TIMEOUT_SECONDS)
        assert job.returncode == 0, output
    assert_same_samples(output_directory, tiny_dataset)


def test_only_corrupted_files_are_regenerated(copied_dataset, tiny_dataset):
    output_directory = copied_dataset
    run_successfully(build_generate_command(output_directory, "--shard-size", "2", count=26))
    before = snapshot_directory(output_directory)
    first, second, third = (output_directory / f"shard-00000{index}.h5" for index in range(3))
    first.write_bytes(first.read_bytes()[:-100])
    content = bytearray(second.read_bytes())
    content[len(content) // 2] ^= 1
    second.write_bytes(content)
    third.unlink()
    (output_directory / "dog.npz").unlink()

    output = run_successfully(build_generate_command(output_directory, count=26))

    for name, problem in ((first, "truncated"), (second, "altered"), (third, "missing")):
        assert f"{name.name} is {problem}" in output
    after = snapshot_directory(output_directory)
    assert after["shard-000003.h5"] == before["shard-000003.h5"]
    assert after["cat.npz"] == before["cat.npz"]
    assert {name: after[name][1] for name in after} == {name: before[name][1] for name in before}


def test_config_edited_during_startup_is_rejected(tmp_path, output_directory):
    config = tmp_path / "config.yaml"
    config.write_text("ground: false\n")
    wrapper = tmp_path / "blender"
    wrapper.write_text(
        f'#!/bin/sh\n[ "$8" = --as-worker ] && echo "ground: true" > "{config}"\n'
        f'exec "{get_blender_python()}" -I "$6" "$8"\n'
    )
    wrapper.chmod(0o755)
    output = run_expecting_failure(
        build_generate_command(
            output_directory, "--config", config, "--engine=cycles", "--blender", wrapper
        )
    )
    assert "config.ground was false and is now true" in output
    assert not output_directory.exists()
