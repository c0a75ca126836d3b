import contextlib
import os
import shutil
import signal
import subprocess

import pytest


@pytest.fixture
def output_directory(tmp_path):
    """A dataset path with characters that are special to a shell, a glob or a format string."""
    return tmp_path / "my data [1] $HOME; {é}"


@pytest.fixture
def copied_dataset(tiny_dataset, output_directory):
    return shutil.copytree(tiny_dataset, output_directory)


@pytest.fixture
def start_process():
    """A function that starts a command in a new process group, as a shell does."""
    processes = []

    def start_command(command):
        process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        processes.append(process)
        return process

    yield start_command
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()
