"""Workers on a system without ``/proc``, and on a full disk."""

import io
import os
import shutil
import sys

import pytest

from pettrack_synth.jobs import worker
from pettrack_synth.utils import process
from pettrack_synth.utils.errors import describe_error


@pytest.mark.skipif(sys.platform != "linux", reason="CPU affinity is limited only on Linux")
def test_cpu_affinity_is_unchanged_without_proc(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "_THREADS_DIRECTORY", tmp_path / "proc" / "self" / "task")
    cpus = os.sched_getaffinity(0)
    with process.limit_cpu_affinity(1):
        assert os.sched_getaffinity(0) == cpus
    assert os.sched_getaffinity(0) == cpus


def test_worker_attributes_failure_to_full_temp_directory(tmp_path, monkeypatch):
    handler = worker._RequestHandler(io.StringIO())
    handler._temp_directory = str(tmp_path)
    assert handler.find_full_disk() is None
    full_usage = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: full_usage)
    assert describe_error(handler.find_full_disk()) == f"{tmp_path}: No space left on device"
