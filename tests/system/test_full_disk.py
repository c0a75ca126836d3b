"""A disk that really fills up under a running job."""

import contextlib
import shutil
import subprocess

import pytest

from pettrack_synth.io.file_locks import FileLocks
from support.jobs import (
    TIMEOUT_SECONDS,
    assert_same_samples,
    build_generate_command,
    list_finished_shards,
    read_arrays,
    run_expecting_failure,
    run_successfully,
    wait_until,
)

pytestmark = pytest.mark.system


@pytest.fixture
def small_disk(tmp_path):
    run_successfully(["mount", "-t", "tmpfs", "-o", "size=64M", "pettrack-test", tmp_path])
    yield tmp_path
    run_successfully(["umount", "--lazy", tmp_path])


def test_oversized_job_is_rejected_before_writing(small_disk):
    output = run_expecting_failure(build_generate_command(small_disk / "data", count=20_000))
    assert "not enough disk space" in output
    assert "67.1 MB free" in output
    assert not list(small_disk.iterdir())


def test_job_stops_on_full_disk_and_resumes(small_disk, tiny_dataset):
    out, filler = small_disk / "data", small_disk / "filler"
    command = build_generate_command(out, "--shard-size=8")
    out.mkdir()
    # A claim on the last shard holds the job back until the disk is nearly full.
    locks = FileLocks(out)
    assert locks.claim_shard(2)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        with contextlib.closing(locks):
            wait_until(lambda: len(list_finished_shards(out)) == 2, job)
            free_bytes = (out / "shard-000000.h5").stat().st_size // 2
            filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - free_bytes))
        _, output = job.communicate(timeout=TIMEOUT_SECONDS)

    assert job.returncode == 1
    assert "shard-000002.h5: No space left on device" in output
    assert "Traceback" not in output
    assert list(read_arrays(out)["index"]) == list(range(16))
    filler.unlink()
    run_successfully(command)
    assert_same_samples(out, tiny_dataset)
