"""The directory of a training run: its lock, checkpoints and stage reports."""

import json
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pettrack_train.errors import PetTrackError
from pettrack_train.io.atomic import PARTIAL_SUFFIX, write_json

LOG_FILE = "train.log"
SIGTERM_MESSAGE = "training was stopped by SIGTERM; the same command resumes it"
# The data loader workers of a killed run hold its lock for up to 5 seconds.
_LOCK_TIMEOUT_SECONDS = 8
_MAX_LISTED_CHANGES = 4


@dataclass(frozen=True)
class RunDirectory:
    """The files of one training run, under ``path``."""

    path: Path

    @property
    def cache_directory(self) -> Path:
        """The directory of cached features, which is deleted after training."""
        return self.path / "feature-cache"

    def get_checkpoint_path(self, stage: str) -> Path:
        """Return the path of the latest checkpoint of ``stage``."""
        return self.path / "checkpoints" / f"{stage}-last.ckpt"

    def read_report(self, stage: str) -> dict[str, Any]:
        """Return the ``step`` and ``scores`` of a stage's best weights, and ``finished``."""
        path = self.path / f"{stage}.json"
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (ValueError, TypeError) as error:
            raise PetTrackError(f"{path} is corrupt: {error}") from error

    def update_report(self, stage: str, **values: Any) -> None:
        """Merge ``values`` into the report of ``stage``."""
        write_json(self.path / f"{stage}.json", self.read_report(stage) | values)

    def is_finished(self, stage: str) -> bool:
        """Return whether ``stage`` has completed all of its steps."""
        return bool(self.read_report(stage).get("finished"))

    def has_started(self, description_file: str) -> bool:
        """Return whether ``description_file`` exists. If not, raise unless the run is empty."""
        if self.path.exists() and not self.path.is_dir():
            raise PetTrackError(f"{self.path} is a file, not a directory")
        if (self.path / description_file).exists():
            return True
        names = {path.name for path in self.path.glob("*") if path.suffix != PARTIAL_SUFFIX}
        if any(not name.startswith(".") for name in names - {self.cache_directory.name, LOG_FILE}):
            raise PetTrackError(f"{self.path} is not empty and not a run; choose another directory")
        return False

    def validate_unchanged(self, stored: Mapping[str, Any], requested: Mapping[str, Any]) -> None:
        """Raise if a value in ``requested`` differs from the one that the run started with."""
        changes = [
            f"{name} was {stored.get(name)}, is now {value}"
            for name, value in requested.items()
            if stored.get(name) != value
        ]
        if len(changes) > _MAX_LISTED_CHANGES:
            changes[_MAX_LISTED_CHANGES:] = ["and more"]
        if changes:
            raise PetTrackError(
                f"{self.path} holds another run ({'; '.join(changes)}); choose another directory"
            )

    @contextmanager
    def acquire_lock(self, is_main_process: bool = True) -> Iterator[None]:
        """Raise ``PetTrackError`` on SIGTERM, and lock the directory if ``is_main_process``."""
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                previous_handler = signal.signal(signal.SIGTERM, _raise_on_sigterm)
                stack.callback(signal.signal, signal.SIGTERM, previous_handler)
            try:
                if is_main_process:
                    self.path.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(FileLock(self.path / ".lock", _LOCK_TIMEOUT_SECONDS))
            except Timeout as error:
                raise PetTrackError(f"another job is training in {self.path}") from error
            except OSError as error:
                raise PetTrackError(f"cannot write in {self.path}: {error.strerror}") from error
            yield


def _raise_on_sigterm(*_: object) -> None:
    raise PetTrackError(SIGTERM_MESSAGE)
