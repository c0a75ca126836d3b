"""Output files and directories that are staged under a lock and never overwrite user data."""

import shutil
from collections.abc import Generator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock, Timeout

from pettrack_train.core.paths import StrPath
from pettrack_train.errors import PetTrackError
from pettrack_train.io.atomic import compute_digest

STAGING_NAME = ".unfinished"
# Lower-case patterns of the entries that a killed job, a file manager or a file system creates.
_IGNORED_ENTRIES = (
    f"{STAGING_NAME}*",
    *(".ds_store", "._*", ".localized", ".fseventsd", ".spotlight-v100", ".trash*", "icon\r"),
    *("thumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *(".directory", "lost+found", ".nfs*", "@eadir", ".gitkeep", ".ipynb_checkpoints"),
)
# The workers of a killed job hold its lock until they detect that their parent has exited.
_LOCK_TIMEOUT_SECONDS = 8


def require_empty_directory(directory: StrPath) -> None:
    """Raise ``PetTrackError`` if ``directory`` is a file or contains user files."""
    directory = Path(directory)
    hint = "--out must be a new or empty directory"
    if directory.exists() and not directory.is_dir():
        raise PetTrackError(f"{directory} is a file; {hint}")
    for path in directory.iterdir() if directory.exists() else ():
        if not any(fnmatch(path.name.lower(), pattern) for pattern in _IGNORED_ENTRIES):
            raise PetTrackError(f"{directory} is not empty (it contains {path.name}); {hint}")


def _require_new_file(path: Path) -> None:
    if path.exists(follow_symlinks=False):
        raise PetTrackError(f"{path} exists already; the output must be a new file")


@contextmanager
def create_output_file(path: StrPath) -> Generator[Path]:
    """Yield a staging path, and rename that file to ``path`` if the block succeeds."""
    path = Path(path)
    _require_new_file(path)
    # The file name is hashed because it may already have the maximum length.
    staging = path.with_name(f"{STAGING_NAME}-{compute_digest(path.name)}")
    with _lock_directory(staging, path):
        _require_new_file(path)
        yield staging / "result"
        _require_new_file(path)
        (staging / "result").rename(path)


@contextmanager
def create_output_directory(directory: StrPath) -> Generator[Path]:
    """Yield a staging directory, and move its entries into ``directory`` if the block succeeds."""
    directory = Path(directory)
    require_empty_directory(directory)
    with lock_staging_directory(directory) as staging:
        require_empty_directory(directory)
        yield staging
        for path in list(staging.iterdir()):
            path.replace(directory / path.name)


@contextmanager
def lock_staging_directory(directory: Path) -> Generator[Path]:
    """Lock ``directory`` against other jobs, and yield a hidden temporary directory inside it."""
    existed = directory.exists()
    try:
        with _lock_directory(directory / STAGING_NAME, directory) as staging:
            yield staging
    except BaseException:
        if not existed:
            with suppress(OSError):
                directory.rmdir()
        raise


@contextmanager
def _lock_directory(staging: Path, target: Path) -> Generator[Path]:
    """Create, lock and finally delete ``staging``, replacing one that a killed job left."""
    lock_path = staging.with_name(f"{staging.name}.lock")
    lock = FileLock(lock_path, timeout=_LOCK_TIMEOUT_SECONDS)
    try:
        staging.parent.mkdir(parents=True, exist_ok=True)
        # Without file locks, an existing directory may belong to a running job, so mkdir fails.
        with suppress(OSError, NotImplementedError):
            try:
                lock.acquire()
            except Timeout:
                raise PetTrackError(f"another job is writing {target}") from None
        if lock.is_locked and staging.exists():
            shutil.rmtree(staging)
        staging.mkdir()
    except OSError as error:
        lock.release()
        raise PetTrackError(f"cannot write {error.filename}: {error.strerror}") from error
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        with suppress(OSError):
            lock_path.unlink()
        lock.release()
