"""Run ``generate.py`` in a background process, and collect its output and progress."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from ..utils.launcher import build_host_command
from ..utils.process import build_worker_environment
from ..utils.progress import PROGRESS_PREFIX, PROGRESS_VARIABLE

_MAX_OUTPUT_LINES = 40
_MAX_STDERR_LINES = 6
_ERROR_PREFIX = "Error: "
_STOP_TIMEOUT_SECONDS = 10
_MAX_KILL_ATTEMPTS = 100
_KILL_RETRY_SECONDS = 0.01


def format_options(**options: object) -> list[str]:
    """Return ``options`` as ``--name=value`` arguments, omitting those that are None."""
    return [f"--{name}={value}" for name, value in options.items() if value is not None]


class BackgroundTask:
    """One run of ``generate.py`` with ``arguments``. It removes ``temp_directory`` when it ends.

    Attributes:
        progress: The last progress report, with ``label``, ``done``, ``total`` and the seconds
            ``left``.
    """

    def __init__(
        self, arguments: Sequence[str], temp_directory: tempfile.TemporaryDirectory[str]
    ) -> None:
        self.progress: dict[str, Any] | None = None
        self.is_cancelled = False
        self._stdout_lines: deque[str] = deque(maxlen=_MAX_OUTPUT_LINES)
        self._stderr_lines: deque[str] = deque(maxlen=_MAX_STDERR_LINES)
        self._error_lines: list[str] = []
        self._process: Any = subprocess.Popen(
            [*build_host_command(), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=build_worker_environment(temp_directory.name) | {PROGRESS_VARIABLE: "json"},
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        self._reader = threading.Thread(
            target=self._read_until_exit, args=(temp_directory,), daemon=True
        )
        self._reader.start()

    def _read_until_exit(self, temp_directory: tempfile.TemporaryDirectory[str]) -> None:
        with temp_directory, self._process:
            stderr_reader = threading.Thread(target=self._read_stderr, daemon=True)
            stderr_reader.start()
            for line in map(str.rstrip, self._process.stdout):
                if line and not line.startswith("Blender "):  # its version and quit messages
                    self._stdout_lines.append(line)
            stderr_reader.join()
            self._process.wait()
            self._kill_process_group()

    def _kill_process_group(self) -> None:
        """Kill the orphans that remain if the script is stopped while it starts a subprocess."""
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):  # the group is empty
                for _ in range(_MAX_KILL_ATTEMPTS):
                    os.killpg(self._process.pid, signal.SIGKILL)
                    time.sleep(_KILL_RETRY_SECONDS)

    def _read_stderr(self) -> None:
        for line in map(str.rstrip, self._process.stderr):
            if line.startswith(PROGRESS_PREFIX):
                self.progress = json.loads(line.removeprefix(PROGRESS_PREFIX))
            elif self._error_lines or line.startswith(_ERROR_PREFIX):
                self._error_lines.append(line.removeprefix(_ERROR_PREFIX))
            else:
                self._stderr_lines.append(line)

    @property
    def is_running(self) -> bool:
        """True until the process has exited and all its output is read."""
        return self._reader.is_alive()

    @property
    def has_failed(self) -> bool:
        """Whether the process exited with a non-zero status without being cancelled."""
        return not self.is_running and not self.is_cancelled and self._process.returncode != 0

    @property
    def output(self) -> list[str]:
        """The last lines of standard output or, after a failure, the error message."""
        if not self.has_failed:
            return list(self._stdout_lines)
        status_line = f"The process exited with status {self._process.returncode}."
        return self._error_lines[:_MAX_OUTPUT_LINES] or [status_line, *self._stderr_lines]

    def cancel(self) -> None:
        """Ask the process to stop. With ``--lifeline``, closing standard input is sufficient."""
        self.is_cancelled = self.is_cancelled or self.is_running
        self._process.stdin.close()
        if "--lifeline" not in self._process.args:
            self._process.terminate()

    def close(self) -> None:
        """Cancel the process and wait for it, killing it after a timeout."""
        self.cancel()
        self._reader.join(_STOP_TIMEOUT_SECONDS)
        self._process.kill()
        self._reader.join(_STOP_TIMEOUT_SECONDS)
