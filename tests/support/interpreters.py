"""Call functions in the other of the tests' two interpreters.

The main Python has ``pettrack_train`` and no bpy. Blender's Python has bpy and cannot import
``pettrack_train``. Both can import the add-on and the modules in this directory.
"""

import atexit
import functools
import os
import pickle
import subprocess
import sys
import traceback
from pathlib import Path

from pettrack_synth.utils.launcher import ENVIRONMENT_VARIABLE, get_private_environment

CHECKOUT = Path(__file__).resolve().parents[2]
MAIN_PYTHON = os.environ.get("PETTRACK_TEST_MAIN_PYTHON", sys.executable)
# Resolved at import, before fixtures change PETTRACK_HOME.
BLENDER_ENVIRONMENT = get_private_environment()


def get_blender_python():
    """Return the executable of the environment that ``pettrack install-blender`` creates."""
    assert BLENDER_ENVIRONMENT.is_complete, "run `pettrack install-blender` first"
    return str(BLENDER_ENVIRONMENT.python)


def build_environment(*import_directories):
    """Return ``os.environ`` with the add-on, ``tests`` and ``import_directories`` importable."""
    directories = (CHECKOUT, CHECKOUT / "blender_addon", CHECKOUT / "tests", *import_directories)
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, directories)),
        ENVIRONMENT_VARIABLE: str(BLENDER_ENVIRONMENT.directory),
    }


def call_in_blender(function, *args, **kwargs):
    """Return ``function(*args, **kwargs)``, evaluated in Blender's Python."""
    return _call_in_interpreter(get_blender_python(), function, args, kwargs)


def runs_in_main_python(function):
    """Decorate a module-level function that imports ``pettrack_train`` in its body.

    Calls in Blender's Python are forwarded to the main Python.
    """

    @functools.wraps(function)
    def dispatch_call(*args, **kwargs):
        if sys.executable == MAIN_PYTHON:
            return function(*args, **kwargs)
        return _call_in_interpreter(MAIN_PYTHON, dispatch_call, args, kwargs)

    return dispatch_call


def _call_in_interpreter(executable, function, args, kwargs):
    server = _start_server(executable)
    server.stdin.write(pickle.dumps((function, args, kwargs)))
    server.stdin.flush()
    result, error = pickle.load(server.stdout)
    assert error is None, error
    return result


@functools.cache
def _start_server(executable):
    server = subprocess.Popen(
        [executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=build_environment(),
    )
    atexit.register(server.kill)
    return server


def _serve_calls():
    # Blender prints to file descriptor 1, so the responses use a duplicate of it.
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek(1):
        try:
            function, args, kwargs = pickle.load(sys.stdin.buffer)
            response = pickle.dumps((function(*args, **kwargs), None))
        except Exception:
            response = pickle.dumps((None, traceback.format_exc()))
        responses.write(response)
        responses.flush()


if __name__ == "__main__":
    _serve_calls()
