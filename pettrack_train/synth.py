"""Run the Blender add-on's commands in a subprocess. This package never imports the add-on."""

import importlib.util
import logging
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from pettrack_train.errors import PetTrackError

logger = logging.getLogger(__name__)


def _find_packaged_path(checkout_path: str) -> Path:
    """Return ``checkout_path`` of the repository, which a wheel has in the add-on's package."""
    spec = importlib.util.find_spec("pettrack_synth")
    if spec is None or spec.origin is None:
        raise PetTrackError("the pettrack_synth package is missing; reinstall PetTrack")
    package = Path(spec.origin).parent
    wheel_path = package / Path(checkout_path).name
    return wheel_path if wheel_path.exists() else package.parents[1] / checkout_path


def get_script_path() -> Path:
    """Return this installation's ``generate.py``, for ``blender -b -P``."""
    return _find_packaged_path("blender_addon/generate.py")


def get_benchmarks_path() -> Path:
    """Return the directory of this installation's benchmark scripts."""
    return _find_packaged_path("benchmarks")


def build_script_command(*arguments: str) -> list[str]:
    """Return the command that runs ``generate.py`` with ``arguments`` in this Python.

    ``--debug`` is added if DEBUG logging is enabled.
    """
    debug_flag = ["--debug"] if logger.isEnabledFor(logging.DEBUG) else []
    return [sys.executable, "-P", str(get_script_path()), *debug_flag, *arguments]


def run_script(arguments: Sequence[str]) -> int:
    """Run ``generate.py`` with ``arguments`` on this terminal, and return its exit status."""
    # With --lifeline, the script stops when this pipe closes, so it cannot outlive this process.
    with subprocess.Popen(build_script_command(*arguments), stdin=subprocess.PIPE) as process:
        try:
            status = process.wait()
        except KeyboardInterrupt:
            process.communicate()
            raise
    if status < 0:
        raise PetTrackError(
            f"the generator was terminated by signal {-status}; repeat the command to resume"
        )
    return status


def generate(out: str | Path, count: int, **options: object) -> None:
    """Render, resume or extend a dataset.

    Args:
        out: The dataset's directory.
        count: Total number of samples.
        **options: Options of ``pettrack generate``, for example ``size=(640, 480)``,
            ``animals=["dog", "cat"]`` or ``shard_size=100``. None selects the default.

    Raises:
        PetTrackError: The job failed. It has printed the cause on standard error.
    """
    arguments = ["--lifeline"]
    for name, value in {"out": out, "count": count, **options}.items():
        if isinstance(value, list | tuple):
            separator = {"size": "x", "part": "/"}.get(name, ",")
            value = separator.join(map(str, value))
        if value is not None and value is not False:
            flag = f"--{name.replace('_', '-')}"
            arguments.append(flag if value is True else f"{flag}={value}")
    if run_script(arguments):
        raise PetTrackError(f"generating {out} failed; the cause is printed above")
