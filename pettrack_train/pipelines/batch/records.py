"""``job.json``: the record of an output directory's input and settings, used to resume."""

import hashlib
import json
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pettrack_train.core.source_names import redact_source
from pettrack_train.io.atomic import compute_digest
from pettrack_train.io.track_file import TRACK_FILE_NAME, is_track
from pettrack_train.io.video.image_sequence import list_numbered_frames

logger = logging.getLogger(__name__)

RECORD_FILE_NAME = "job.json"
type SummaryRow = dict[str, Any]


@dataclass(frozen=True)
class JobRecord:
    """The content of ``job.json``. The field names are its keys.

    Attributes:
        video: the input path as it was supplied.
        place: the input's ``path_digest``.
        stamp: the input's ``stat_digest``.
        content: the input's ``content_digest``.
        settings: everything else that determines the results.
        files: the names of the files that were written.
        rows: the input's rows of ``summary.csv``.
        stopped: where the video is truncated or damaged, if it is.
        faults: one error message for each file that could not be written.
    """

    video: str
    place: str
    stamp: str
    content: str
    settings: dict[str, Any]
    files: list[str]
    rows: list[SummaryRow]
    stopped: str | None
    faults: list[str]

    def is_complete(self, directory: Path) -> bool:
        """Return whether every output was written and still exists in ``directory``."""
        return not self.faults and all((directory / name).exists() for name in self.files)


def read_records(output_directory: Path) -> dict[str, JobRecord]:
    """Return the records in the subdirectories of ``output_directory``, by subdirectory name."""
    records = {}
    for path in sorted(output_directory.glob(f"*/{RECORD_FILE_NAME}")):
        try:
            records[path.parent.name] = JobRecord(**json.loads(path.read_bytes()))
        except OSError, TypeError, ValueError:
            logger.debug("%s is not a job record", path, exc_info=True)
    return records


class BatchInput:
    """A video, image sequence or track, with digests that identify it.

    Attributes:
        path: the path to read.
        public_path: ``path`` without credentials, for messages and files.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.public_path = Path(redact_source(path))
        self.path_digest = compute_digest(str(path.resolve()))

    @cached_property
    def files(self) -> list[Path]:
        """The files that a job reads."""
        if not self.path.is_dir():
            return [self.path] if self.path.is_file() else []
        if is_track(self.path):
            return [self.path / TRACK_FILE_NAME]
        return list_numbered_frames(self.path)

    @property
    def byte_count(self) -> int:
        """The total size of ``files``."""
        return sum(file.stat().st_size for file in self.files if file.exists())

    @cached_property
    def stat_digest(self) -> str:
        """A cheap digest of path, sizes and times. It also changes when a file is only copied."""
        stats = [file.stat() for file in self.files if file.exists()]
        values = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
        return compute_digest([self.path_digest, *values])

    @cached_property
    def content_digest(self) -> str:
        """A digest of the bytes of ``files``."""
        return compute_digest(list(map(_hash_file, self.files)))

    def matches_record(self, record: JobRecord) -> bool:
        """Return whether ``record`` was produced from this input, at any path."""
        return record.stamp == self.stat_digest or record.content == self.content_digest


def _hash_file(path: Path) -> str | None:
    """Return the SHA-256 of a file, or None if it is unreadable, which the job then reports."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
