"""Locate Blender, and build the commands that run ``generate.py`` in a subprocess."""

import importlib.util
import json
import logging
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .errors import SynthError, describe_error
from .process import find_packaged_file, format_command, get_home_directory, get_running_blender

logger = logging.getLogger(__name__)

ENVIRONMENT_VARIABLE = "PETTRACK_BLENDER_ENV"
PROBE_PREFIX = "pettrack-blender "
_PROBE_TIMEOUT_SECONDS = 120
_SCRIPT = str(find_packaged_file("generate.py"))


@dataclass(frozen=True)
class PrivateEnvironment:
    """The virtual environment with the ``bpy`` module that ``pettrack install-blender`` creates."""

    directory: Path

    @property
    def venv_directory(self) -> Path:
        return self.directory / "bpy-venv"

    @property
    def python(self) -> Path:
        return self.venv_directory / (
            "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
        )

    @property
    def marker_path(self) -> Path:
        """The file that the installer writes last. It lists the installed requirements."""
        return self.venv_directory / "pettrack-requirements.txt"

    @property
    def is_complete(self) -> bool:
        return self.marker_path.exists() and self.python.exists()

    @property
    def command(self) -> list[str]:
        """The command that runs ``generate.py``, isolated from the caller's ``PYTHONPATH``."""
        return [str(self.python), "-I", _SCRIPT]


@dataclass(frozen=True)
class BlenderInfo:
    """What a Blender reports about its Python."""

    python_version: str
    library_directory: str
    missing_requirements: list[str]


def get_private_environment() -> PrivateEnvironment:
    """Return the environment at ``$PETTRACK_BLENDER_ENV``, or else ``$PETTRACK_HOME/blender``."""
    directory = os.environ.get(ENVIRONMENT_VARIABLE) or get_home_directory() / "blender"
    return PrivateEnvironment(Path(directory).expanduser().absolute())


def build_binary_command(executable: str) -> list[str]:
    """Return the command that runs ``generate.py`` in the Blender binary ``executable``."""
    path = shutil.which(executable)
    if path is None:
        raise SynthError(f"--blender: {executable!r} is not a program; pass Blender's executable")
    return [path, "-b", "--factory-startup", "--python-exit-code", "1", "-P", _SCRIPT, "--"]


def build_host_command() -> list[str]:
    """Return the command that runs ``generate.py`` in this Blender binary or this Python."""
    if bpy := get_running_blender():
        return build_binary_command(bpy.app.binary_path)
    return [sys.executable, "-P", _SCRIPT]


def probe_blender(command: list[str]) -> BlenderInfo:
    """Start the Blender that ``command`` runs, and return its report.

    Raises:
        SynthError: It does not start, cannot import ``bpy``, or is too old.
    """
    try:
        result = subprocess.run(
            [*command, "--as-probe"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_PROBE_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SynthError(f"{command[0]} does not start: {describe_error(error)}") from error
    for line in result.stdout.splitlines():
        if line.startswith(PROBE_PREFIX):
            return BlenderInfo(**json.loads(line.removeprefix(PROBE_PREFIX)))
    last_line = result.stderr.strip().rpartition("\n")[2].removeprefix("Error: ")
    cause = last_line or f"it exited with status {result.returncode}"
    raise SynthError(f"{command[0]} cannot be used: {cause}")


def _validate_binary(executable: str) -> list[str]:
    """Return the command for the Blender ``executable``, or raise why it cannot run the add-on."""
    command = build_binary_command(executable)
    if missing := probe_blender(command).missing_requirements:
        install = format_command("pettrack", "install-blender", "--blender", executable)
        raise SynthError(f"{executable} lacks {', '.join(missing)}; run `{install}`")
    return command


def find_blender(executable: str | None = None) -> list[str]:
    """Return the command that runs ``generate.py`` where ``bpy`` can be imported.

    The search order is ``executable`` (the value of ``--blender``), the running Blender or a
    Python with ``bpy``, ``blender`` on ``PATH``, and the private environment. A Blender on
    ``PATH`` that is too old or lacks the add-on's libraries is skipped.

    Raises:
        SynthError: ``executable`` cannot be used, or there is no usable Blender.
    """
    if executable is not None:
        return _validate_binary(executable)
    if "bpy" in sys.modules or importlib.util.find_spec("bpy"):
        return build_host_command()
    environment = get_private_environment()
    cause = "none is on PATH"
    if path := shutil.which("blender"):
        try:
            return _validate_binary(path)
        except SynthError as error:
            cause = describe_error(error)
        if environment.is_complete:
            logger.warning("using the private Blender environment: %s", cause)
    if environment.is_complete:
        return environment.command
    raise SynthError(
        "Blender 4.2 or newer is required: run `pettrack install-blender`, "
        f"or pass --blender PATH ({cause})"
    )
