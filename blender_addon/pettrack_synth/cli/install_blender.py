"""``pettrack install-blender``: create the private environment, or add libraries to a binary."""

import logging
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from ..io.file_locks import FileLocks
from ..utils import launcher
from ..utils.errors import SynthError, describe_error
from ..utils.files import write_atomically
from ..utils.process import format_command

logger = logging.getLogger(__name__)

# bpy 5.1 and later are built for this Python only. Blender breaks its API in major releases.
_PYTHON_VERSION = "3.13"
_REQUIREMENTS = ("bpy==5.*", "h5py", "pillow", "PyYAML")
_MARKER_CONTENT = "\n".join(_REQUIREMENTS).encode()
_CONDA_PROGRAMS = ("micromamba", "mamba", "conda")
_ERROR_LINE_COUNT = 4


def _run_tool(*command: object, directory: Path) -> None:
    """Run ``command`` in ``directory``, where no project's uv settings apply."""
    result = subprocess.run(
        [str(argument) for argument in command],
        cwd=directory,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    logger.debug("%s\n%s", format_command(*command), result.stdout)
    if result.returncode:
        output = "\n  ".join(result.stdout.strip().splitlines()[-_ERROR_LINE_COUNT:])
        raise SynthError(f"`{format_command(*command)}` failed:\n  {output}")


def _install_conda_python(directory: Path, uv_error: SynthError) -> Path:
    """Install conda-forge's Python under ``directory``, and return its executable."""
    conda = next(filter(None, map(shutil.which, _CONDA_PROGRAMS)), None)
    if conda is None:
        raise SynthError(
            f"bpy needs Python {_PYTHON_VERSION}, which uv could not supply. Put it or one of "
            f"{', '.join(_CONDA_PROGRAMS)} on PATH, and run `pettrack install-blender` again.\n"
            f"{uv_error}"
        )
    logger.info(f"uv could not supply Python {_PYTHON_VERSION}; installing it from conda-forge.")
    prefix = directory / "conda-python"
    shutil.rmtree(prefix, ignore_errors=True)
    options = ["--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"]
    _run_tool(conda, "create", *options, f"python={_PYTHON_VERSION}", directory=directory)
    return prefix / ("python.exe" if sys.platform == "win32" else "bin/python")


def _create_environment(environment: launcher.PrivateEnvironment, uv: str) -> None:
    """Create the virtual environment from scratch, and install the requirements into it."""
    directory = environment.directory
    environment.marker_path.unlink(missing_ok=True)
    shutil.rmtree(environment.venv_directory, ignore_errors=True)
    create_venv = [uv, "venv", "--no-project", environment.venv_directory, "--python"]
    logger.info(f"Creating a Python {_PYTHON_VERSION} environment in {directory}.")
    try:
        _run_tool(*create_venv, _PYTHON_VERSION, directory=directory)
    except SynthError as error:
        _run_tool(*create_venv, _install_conda_python(directory, error), directory=directory)
    logger.info(f"Installing {', '.join(_REQUIREMENTS)}.")
    install = [uv, "pip", "install", "--python", environment.python, "--only-binary", ":all:"]
    _run_tool(*install, *_REQUIREMENTS, directory=directory)


def _validate_imports(environment: launcher.PrivateEnvironment) -> None:
    """Raise ``SynthError`` unless the environment imports ``bpy`` and the add-on's libraries."""
    if missing := launcher.probe_blender(environment.command).missing_requirements:
        raise SynthError(f"{environment.python} cannot import {', '.join(missing)}")


def _is_up_to_date(environment: launcher.PrivateEnvironment) -> bool:
    if not environment.is_complete or environment.marker_path.read_bytes() != _MARKER_CONTENT:
        return False
    try:
        _validate_imports(environment)
    except SynthError as error:
        logger.info(f"Reinstalling: {describe_error(error)}")
        return False
    return True


def install_private_environment(uv: str) -> Path:
    """Create the private environment unless it is complete, and return its Python.

    The marker file is written last, so an interrupted installation is never used.
    """
    environment = launcher.get_private_environment()
    environment.directory.mkdir(parents=True, exist_ok=True)
    with closing(FileLocks(environment.directory)) as locks, locks.lock_index():
        if not _is_up_to_date(environment):
            _create_environment(environment, uv)
            _validate_imports(environment)
            write_atomically(environment.marker_path, _MARKER_CONTENT)
    logger.info("Blender is installed. Its Python is:")
    return environment.python


def install_binary_libraries(uv: str, executable: str) -> Path:
    """Install the add-on's libraries for a Blender binary, and return their directory."""
    command = launcher.build_binary_command(executable)
    info = launcher.probe_blender(command)
    directory = Path(info.library_directory)
    if info.missing_requirements:
        logger.info(f"Installing {', '.join(info.missing_requirements)}.")
        directory.mkdir(parents=True, exist_ok=True)
        install = [uv, "pip", "install", "--python", sys.executable, "--target", directory]
        install += ["--python-version", info.python_version, "--only-binary", ":all:"]
        install += ["--no-deps", "--reinstall"]
        _run_tool(*install, *info.missing_requirements, directory=directory)
        if missing := launcher.probe_blender(command).missing_requirements:
            raise SynthError(f"{executable} cannot import {', '.join(missing)} from {directory}")
    logger.info(f"{executable} has the add-on's libraries. Their directory is:")
    return directory


def run_installer(uv: str, executable: str | None = None) -> None:
    """Install with the uv binary ``uv``, and print the resulting path on standard output."""
    print(
        install_binary_libraries(uv, executable) if executable else install_private_environment(uv)
    )
