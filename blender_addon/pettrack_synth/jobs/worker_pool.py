"""Start worker processes, send them requests and receive their replies.

The add-on has its own pool because a stock Blender has no loky, and because a worker may be
another interpreter or a Blender binary, which ``multiprocessing`` cannot start.
"""

import contextlib
import json
import logging
import queue
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..config.spec import GenerationSpec
from ..utils import launcher
from ..utils.errors import SynthError
from ..utils.process import build_worker_environment, create_temp_directory
from .worker import REPLY_PREFIX, Message

logger = logging.getLogger(__name__)

_MAX_LOG_LINES = 8
_MAX_LOG_LINE_LENGTH = 1000  # characters
_POLL_TIMEOUT_SECONDS = 0.2
_CYCLES_PROGRESS_PREFIXES = ("Fra:", "Saved:", "Time:", " Time:")
_SIGKILL_STATUS = -9


def build_start_arguments(
    spec: GenerationSpec,
    config: Path | None,
    manifest: Path | None,
    overrides: Message,
    device: str,
    threads: int,
) -> Message:
    """Return the arguments of a worker's ``start`` request.

    The worker loads ``config``, ``manifest`` and ``overrides`` itself, and checks that they give
    ``spec``. ``device`` and ``threads`` are passed to its renderer.
    """
    return {
        "config": config and str(config.absolute()),
        "manifest": manifest and str(manifest.absolute()),
        "overrides": overrides,
        "metadata": spec.to_metadata(),
        "device": device,
        "threads": threads,
    }


def build_worker_command(spec: GenerationSpec, blender: str | None) -> list[str]:
    """Return the command that starts a worker: in Blender only if ``spec`` requires it."""
    if spec.requires_blender:
        return [*launcher.find_blender(blender), "--as-worker"]
    if blender is not None:
        launcher.build_binary_command(blender)  # raises if it is not a program
    return [*launcher.build_host_command(), "--as-worker"]


class WorkerProcess:
    """A subprocess that runs ``command``. Its replies are put on ``events`` with this object.

    Attributes:
        activity: What the current request does, for error messages.
    """

    def __init__(self, command: Sequence[str], events: "queue.SimpleQueue[Any]") -> None:
        self._temp_directory = create_temp_directory()
        self.activity = ""
        self._log: deque[str] = deque(maxlen=_MAX_LOG_LINES)
        self._process: Any = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=build_worker_environment(self._temp_directory.name),
            encoding="utf-8",
            errors="replace",
        )
        self._log_reader = threading.Thread(target=self._read_log, daemon=True)
        self._log_reader.start()
        threading.Thread(target=self._read_replies, args=(events,), daemon=True).start()

    def _read_log(self) -> None:
        for line in map(str.rstrip, self._process.stderr):
            if line and not line.startswith(_CYCLES_PROGRESS_PREFIXES):
                logger.debug("Worker %d: %s", self._process.pid, line)
                self._log.append(line[:_MAX_LOG_LINE_LENGTH])

    def _read_replies(self, events: "queue.SimpleQueue[Any]") -> None:
        for line in self._process.stdout:
            if line.startswith(REPLY_PREFIX) and line.endswith("\n"):
                events.put((self, json.loads(line.removeprefix(REPLY_PREFIX))))
        events.put((self, {"event": "exited"}))

    def send_request(self, activity: str, method: str, **arguments: Any) -> None:
        """Ask the worker to call ``method`` with ``arguments``. ``activity`` describes the call."""
        self.activity = activity
        request = json.dumps({"method": method, "arguments": arguments})
        with contextlib.suppress(OSError):  # _read_replies reports a worker that has exited
            print(request, file=self._process.stdin, flush=True)

    def send_start_request(self, arguments: Message) -> None:
        """Ask the worker to load a spec. ``arguments`` come from ``build_start_arguments``."""
        self.send_request(
            "starting a worker", "start", temp_directory=self._temp_directory.name, **arguments
        )

    def describe_exit(self) -> str:
        """Wait for the process, and return its exit status or signal with its last output."""
        status = self._process.wait()
        self._log_reader.join(timeout=2)
        description = f"the worker exited with status {status}"
        if status < 0:
            name = signal.Signals(-status).name
            description = f"the worker was terminated by {name} ({signal.strsignal(-status)})"
        if status == _SIGKILL_STATUS:
            description += ", possibly because memory ran out"
        return (
            "\n  ".join([f"{description}. Last output:", *self._log]) if self._log else description
        )

    def stop(self) -> None:
        """Kill the process and remove its temporary directory."""
        # Closing standard input also stops a Blender that a wrapper script started.
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._process.kill()
        self._process.wait()
        self._temp_directory.cleanup()


class WorkerPool:
    """Workers that run ``command`` and get ``start_arguments``. Any failure raises an error."""

    def __init__(self, command: Sequence[str], start_arguments: Message) -> None:
        self._command = command
        self._start_arguments = start_arguments
        self._events: queue.SimpleQueue[tuple[WorkerProcess, Message]] = queue.SimpleQueue()
        self.workers: list[WorkerProcess] = []

    def grow_to(self, size: int) -> list[Message]:
        """Start workers until there are ``size``, and return the new ones' ``start`` replies."""
        new_count = size - len(self.workers)
        for _ in range(new_count):
            worker = WorkerProcess(self._command, self._events)
            self.workers.append(worker)
            worker.send_start_request(self._start_arguments)
        return self.wait_for_replies(new_count)

    def poll(self) -> tuple[WorkerProcess, Message] | None:
        """Return the next message and its worker, or None after a short timeout.

        Raises:
            SynthError: A worker reported an error or exited.
        """
        try:
            worker, message = self._events.get(timeout=_POLL_TIMEOUT_SECONDS)
        except queue.Empty:
            return None
        if message["event"] == "exited":
            raise SynthError(f"while {worker.activity}: {worker.describe_exit()}")
        if message["event"] == "failed":
            logger.debug("The worker's traceback:\n%s", message["traceback"])
            raise SynthError(f"while {worker.activity}: {message['cause']}")
        return worker, message

    def wait_for_replies(self, count: int) -> list[Message]:
        """Wait until ``count`` requests are complete, and return their results."""
        results: list[Message] = []
        while len(results) < count:
            event = self.poll()
            if event and event[1]["event"] == "done":
                results.append(event[1]["result"])
        return results

    def close(self) -> None:
        """Stop all workers."""
        while self.workers:
            self.workers.pop().stop()
