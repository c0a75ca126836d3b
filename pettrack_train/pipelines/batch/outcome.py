"""The result of one input of a batch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from pettrack_train.pipelines.batch.records import JobRecord, SummaryRow

type Status = Literal["done", "damaged", "incomplete", "failed", "waiting"]


@dataclass(frozen=True)
class Outcome:
    """The result of one input.

    Attributes:
        video: the input path.
        folder: its output directory, or None if it has no results.
        status: ``done``; ``damaged``, with results for the readable frames; ``incomplete``, if a
            file could not be written; ``failed``, with no results; or ``waiting``, if not yet run.
        message: the errors, if there are any.
        skipped: whether an earlier run had completed it.
        rows: its measures in ``summary.csv``.
    """

    video: Path
    folder: Path | None
    status: Status
    message: str = ""
    skipped: bool = False
    rows: list[SummaryRow] = field(default_factory=list)

    @classmethod
    def from_record(cls, video: Path, directory: Path, record: JobRecord, skipped: bool) -> Self:
        """Return the outcome that the ``record`` of ``directory`` describes."""
        status: Status = "incomplete" if record.faults else "damaged" if record.stopped else "done"
        message = "; ".join(filter(None, [record.stopped, *record.faults]))
        return cls(video, directory, status, message, skipped, record.rows)

    def to_summary_rows(self) -> list[SummaryRow]:
        """Return the complete rows of ``summary.csv``; at least one."""
        # The trailing slash keeps a spreadsheet from parsing a name as a number or a date.
        common = {
            "video": f"{self.video}{'/' * self.video.is_dir()}",
            "folder": self.folder and f"{self.folder.name}/",
            "status": self.status,
            "message": self.message,
        }
        return [row | common for row in self.rows or [{}]]

    def __str__(self) -> str:
        if self.folder is None:
            return f"{self.video}: {self.status}: {self.message}"
        action = "already in" if self.skipped else "written to"
        error = f" ({self.status}: {self.message})" if self.message else ""
        return f"{self.video}: {action} {self.folder}{error}"
