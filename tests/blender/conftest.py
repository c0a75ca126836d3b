"""Fixtures and hooks for the tests that import bpy."""

import atexit
import os
import signal
import sys

import pytest


@pytest.fixture(scope="session", autouse=True)
def _isolate_user_directories(tmp_path_factory):
    """Point the user's manifest, assets and cache at empty directories."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PETTRACK_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


def pytest_configure():
    """Restore SIGINT, which a shell's background job ignores and subprocesses would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_sessionfinish(session):
    """Skip interpreter finalization: under pytest, bpy's audio thread blocks it indefinitely."""

    def exit_immediately():
        sys.stdout.flush()
        os._exit(session.exitstatus)

    atexit.register(exit_immediately)
