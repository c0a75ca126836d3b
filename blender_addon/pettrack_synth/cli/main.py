"""The entry point of ``generate.py``: logging, signals, dispatch and exit status.

The first argument selects a role, such as ``--as-worker``; without one, a generation job runs.
Role modules are imported lazily, because a stock Blender must first find their libraries.
"""

import importlib
import io
import json
import logging
import os
import signal
import sys
import threading
from typing import NoReturn, TextIO

from ..render.blender.loading import require_bpy
from ..utils import requirements
from ..utils.errors import SynthError, describe_error
from ..utils.launcher import PROBE_PREFIX, BlenderInfo
from ..utils.process import get_running_blender

logger = logging.getLogger(__name__)

# The module and function of each role. The function is called with the remaining arguments.
_ROLES = {
    "--as-worker": ("..jobs.worker", "serve_requests"),
    "--as-assets": (".asset_commands", "run_assets"),
    "--as-baker": ("..importers.baking", "bake_rig_in_process"),
    "--as-props": (".prop_server", "run_props"),
    "--as-retarget": ("..importers.retarget", "run_retarget"),
    "--as-retargeter": ("..importers.retarget", "retarget_in_process"),
    "--as-motions": (".motions", "run_motions"),
    "--as-installer": (".install_blender", "run_installer"),
}
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Interrupted(BaseException):
    """Raised in the main thread on a stop signal, whose number is ``args[0]``."""


def _raise_interrupted(signal_number: int, _frame: object) -> NoReturn:
    # Ignore further signals, so that a second Ctrl-C cannot abort the cleanup.
    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, signal.SIG_IGN)
    raise _Interrupted(signal_number)


def _stop_when_stdin_closes() -> None:
    while os.read(0, 1024):
        pass
    signal.raise_signal(signal.SIGTERM)


def _configure_logging(is_debug: bool, info_stream: TextIO) -> None:
    """Send the package's INFO records to ``info_stream``, and all others to standard error."""
    info_handler = logging.StreamHandler(info_stream)
    info_handler.addFilter(lambda record: record.levelno == logging.INFO)
    error_handler = logging.StreamHandler(sys.stderr)
    error_handler.addFilter(lambda record: record.levelno != logging.INFO)
    package_logger = logging.getLogger(__name__.removesuffix(".cli.main"))
    package_logger.handlers = [info_handler, error_handler]
    package_logger.propagate = False
    package_logger.setLevel(logging.DEBUG if is_debug else logging.INFO)


def _print_blender_info() -> NoReturn:
    """Print the report that ``launcher.probe_blender`` reads, and exit."""
    require_bpy()
    info = BlenderInfo(
        requirements.PYTHON_VERSION,
        requirements.add_library_directory(),
        requirements.find_missing_requirements(),
    )
    print(f"\n{PROBE_PREFIX}{json.dumps(vars(info))}", flush=True)
    os._exit(0)  # bpy can hang at interpreter shutdown


def _run_role(role: str, arguments: list[str]) -> None:
    """Run ``role``, which is the first of ``arguments``, or a generation job."""
    if role == "--as-probe":
        _print_blender_info()
    requirements.require_libraries()
    if role in _ROLES:
        module, function = _ROLES[role]
        getattr(importlib.import_module(module, __package__), function)(*arguments[1:])
        return
    from ..jobs.options import parse_options
    from ..jobs.runner import run_job

    options = parse_options(arguments)
    if options.lifeline:
        threading.Thread(target=_stop_when_stdin_closes, daemon=True).start()
    run_job(options)


def main() -> int:
    """Run the command line of ``generate.py``, and return its exit status."""
    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, _raise_interrupted)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An asset's credit may not fit the locale's encoding, and the sidebar reads UTF-8.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    arguments = sys.argv[1:]
    if get_running_blender():  # Blender's own arguments come before "--"
        arguments = arguments[arguments.index("--") + 1 :] if "--" in arguments else []
    is_debug = "--debug" in arguments
    arguments = [argument for argument in arguments if argument != "--debug"]
    role = arguments[0] if arguments else ""
    # The installer's standard output is only a path, for scripts to read.
    _configure_logging(is_debug, sys.stderr if role == "--as-installer" else sys.stdout)
    try:
        _run_role(role, arguments)
    except (SynthError, OSError) as error:
        logger.error("Error: %s", describe_error(error))
        return 1
    except _Interrupted as interrupt:
        stop_signal = signal.Signals(interrupt.args[0])
        logger.error("Interrupted (%s). Repeat the command to resume.", stop_signal.name)
        return 128 + stop_signal
    return 0
