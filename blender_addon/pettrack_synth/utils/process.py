"""The current process, a Blender binary or a Python interpreter: its paths, CPUs and children."""

import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_MALLOC_THRESHOLD_BYTES = 32 << 20
_THREADS_DIRECTORY = Path("/proc/self/task")


def get_running_blender() -> Any:
    """Return the ``bpy`` module if this process is a Blender binary, otherwise None."""
    bpy = sys.modules.get("bpy")
    return bpy if bpy and bpy.app.binary_path else None


def format_command(*arguments: object) -> str:
    """Return ``arguments`` as one command line, quoted for this platform's shell."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join([str(argument) for argument in arguments])


def get_home_directory() -> Path:
    """Return the directory of the user's manifest, assets and private Blender environment."""
    return Path(os.environ.get("PETTRACK_HOME") or "~/.pettrack").expanduser()


def find_packaged_file(name: str) -> Path:
    """Return the file ``name``: inside the package when installed, above it in a checkout."""
    candidates = [directory / name for directory in Path(__file__).resolve().parents[1:4]]
    return next(filter(Path.exists, candidates), candidates[0])


def create_temp_directory() -> tempfile.TemporaryDirectory[str]:
    """Return a temporary directory for files that are exchanged with a subprocess."""
    return tempfile.TemporaryDirectory(prefix="pettrack-", ignore_cleanup_errors=True)


def build_worker_environment(temp_directory: str) -> dict[str, str]:
    """Return the environment variables of a subprocess that uses ``temp_directory``."""
    return {
        **os.environ,
        **dict.fromkeys(("TMPDIR", "TEMP"), temp_directory),
        # The workers occupy all CPUs, and floating-point sums must not depend on a thread count.
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        # By default glibc unmaps every freed array, and the next one causes page faults.
        **dict.fromkeys(
            ("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(_MALLOC_THRESHOLD_BYTES)
        ),
    }


@contextmanager
def limit_cpu_affinity(count: int) -> Iterator[None]:
    """Restrict this process to ``count`` CPUs inside the block, on Linux.

    ``bpy`` sizes its thread pool by the affinity at import. Without a limit, every worker has one
    busy-waiting thread per CPU. Where ``/proc`` is not mounted, there is no limit, because it
    could not be removed from the new threads.
    """
    if sys.platform != "linux" or not _THREADS_DIRECTORY.exists():
        yield
        return
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, random.sample(sorted(cpus), min(count, len(cpus))))
    try:
        yield
    finally:
        for thread in _THREADS_DIRECTORY.iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cpus)


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may run on."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
