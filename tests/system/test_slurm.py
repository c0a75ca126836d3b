"""Job arrays on a real one-node SLURM."""

import re
import signal
import subprocess

import pytest

from pettrack_synth.io.file_locks import FileLocks
from support.jobs import (
    CHECKOUT,
    TIMEOUT_SECONDS,
    assert_same_samples,
    build_generate_command,
    list_finished_shards,
    run_expecting_failure,
    run_successfully,
    wait_until,
)

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def cluster():
    """The command prefix that runs a command on the cluster's login node."""
    hold = ["sh", "-c", 'echo "$SLURM_CONF"; cat']
    with subprocess.Popen(
        [CHECKOUT / "scripts" / "local-slurm.sh", *hold],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        config = process.stdout.readline().strip()
        assert config, "the cluster did not start"
        enter = ["nsenter", f"--target={process.pid}", "--net", "--uts"]
        yield [*enter, "env", f"SLURM_CONF={config}"]


def start_process(command):
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_job_array_matches_local_job(cluster, tmp_path, tiny_dataset):
    out = tmp_path / 'a "b" $(touch made); #c'
    options = ["--slurm", "--slurm-jobs=2", "--slurm-partition=normal", "--slurm-time=17"]
    output = run_successfully([*cluster, *build_generate_command(out, *options)], cwd=tmp_path)
    assert "with 2 tasks" in output
    assert_same_samples(out, tiny_dataset)
    assert [path.name for path in tmp_path.iterdir()] == [out.name]
    tasks = run_successfully([*cluster, "squeue", "-h", "--states=all", "--format=%P %l %T"])
    assert tasks.splitlines() == ["normal 17:00 COMPLETED"] * 2

    (out / "shard-000001.h5").write_bytes(b"lost")
    assert "with 1 task;" in run_successfully([*cluster, *build_generate_command(out, *options)])
    assert_same_samples(out, tiny_dataset)


@pytest.mark.parametrize("cause", ["pre-emption", "time limit"])
def test_stopped_task_is_requeued_and_resumes(cause, cluster, tmp_path, tiny_dataset):
    out = tmp_path / "data"
    out.mkdir()
    # A claim on its last shard keeps the task running until it is stopped.
    locks = FileLocks(out)
    assert locks.claim_shard(2)
    options = ["--slurm", "--slurm-jobs=1", "--slurm-gpus=1", "--slurm-time=10", "--shard-size=8"]
    with start_process([*cluster, *build_generate_command(out, *options)]) as job:
        wait_until(lambda: len(list_finished_shards(out)) == 2, job)
        task, gpus = run_successfully([*cluster, "squeue", "-h", "--format=%i %b"]).split()
        assert "gpu:1" in gpus
        if cause == "pre-emption":
            run_successfully([*cluster, "srun", "--partition=urgent", "--exclusive", "true"])
        else:
            # The warning that SLURM sends shortly before the limit.
            run_successfully([*cluster, "scancel", "--signal=USR2", task])
        show = [*cluster, "scontrol", "show", "job", task]
        wait_until(
            lambda: re.search("JobState=PENDING.*Restarts=1", run_successfully(show), re.S), job
        )
        locks.close()
        # SLURM would hold a requeued job back for two minutes. Restarted at once, it can be
        # taken for the run that is still being cleared away.
        run_successfully([*cluster, "scontrol", "update", f"JobId={task}", "StartTime=now+8"])
        output, _ = job.communicate(timeout=TIMEOUT_SECONDS)
    assert job.returncode == 0, output
    assert_same_samples(out, tiny_dataset)


def test_failed_task_reports_its_log(cluster, tmp_path):
    options = ["--slurm", "--engine=cycles", "--device=metal"]
    output = run_expecting_failure(
        [*cluster, *build_generate_command(tmp_path / "data", *options, count=1)]
    )
    assert "ended with 1 shard unfinished" in output
    assert "metal" in output.lower()


def test_rejected_submission_reports_slurm_error(cluster, tmp_path):
    options = ["--slurm", "--slurm-partition=absent"]
    output = run_expecting_failure(
        [*cluster, *build_generate_command(tmp_path / "data", *options, count=1)]
    )
    assert "invalid partition" in output.lower()


def test_ctrl_c_cancels_the_array(cluster, tmp_path):
    with start_process(
        [*cluster, *build_generate_command(tmp_path / "data", "--slurm", count=2000)]
    ) as job:
        wait_until(lambda: "Submitted" in job.stdout.readline(), job)
        job.send_signal(signal.SIGINT)
        job.communicate(timeout=TIMEOUT_SECONDS)
    assert job.returncode == 130
    assert not run_successfully([*cluster, "squeue", "-h", "--states=pending,running"])
