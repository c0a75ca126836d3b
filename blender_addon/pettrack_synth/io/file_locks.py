"""Inter-process locks for the jobs that write to one directory.

Each lock is a byte range of one empty file. The operating system releases it when its process
terminates, even by SIGKILL, and it is effective across the nodes of a network file system.
"""

import errno
import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..utils.errors import SynthError

LOCK_NAME = ".lock"
# Byte 0 locks the index, byte 1 + i locks shard i, and each running job locks one job slot.
_INDEX_OFFSET = 0
_SHARDS_OFFSET = 1
_JOBS_OFFSET = 1 << 24
_JOB_SLOT_COUNT = 1 << 24
_RETRY_SECONDS = 0.02

if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, offset: int, length: int, locked: bool) -> None:
        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, length)
else:
    import fcntl

    def _set_lock(descriptor: int, offset: int, length: int, locked: bool) -> None:
        operation = fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN
        fcntl.lockf(descriptor, operation, length, offset)


class FileLocks:
    """The locks that this process holds on ``directory``."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / LOCK_NAME
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)

    def _try_lock(self, offset: int, length: int = 1) -> bool:
        """Lock ``length`` bytes at ``offset`` without blocking, and return whether it succeeded."""
        try:
            _set_lock(self._descriptor, offset, length, locked=True)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return False
            raise SynthError(
                f"cannot lock {self._path}: {error.strerror}. "
                "Choose a directory on a file system that supports locks."
            ) from error
        return True

    @contextmanager
    def lock_index(self) -> Iterator[None]:
        """Wait for and hold the lock that gives exclusive write access to ``dataset.json``."""
        while not self._try_lock(_INDEX_OFFSET):
            time.sleep(_RETRY_SECONDS)
        try:
            yield
        finally:
            _set_lock(self._descriptor, _INDEX_OFFSET, 1, locked=False)

    def register_job(self) -> bool:
        """Register this process as a running job, and return whether it is the only one.

        Call it once, while holding the index lock.
        """
        is_only_job = self._try_lock(_JOBS_OFFSET, _JOB_SLOT_COUNT)
        if is_only_job:
            _set_lock(self._descriptor, _JOBS_OFFSET, _JOB_SLOT_COUNT, locked=False)
        while not self._try_lock(_JOBS_OFFSET + secrets.randbelow(_JOB_SLOT_COUNT)):
            pass
        return is_only_job

    def claim_shard(self, shard_index: int) -> bool:
        """Lock shard ``shard_index``, or return False if another job holds its lock."""
        return self._try_lock(_SHARDS_OFFSET + shard_index)

    def release_shard(self, shard_index: int) -> None:
        """Unlock shard ``shard_index``."""
        _set_lock(self._descriptor, _SHARDS_OFFSET + shard_index, 1, locked=False)

    def close(self) -> None:
        """Release all locks."""
        os.close(self._descriptor)
