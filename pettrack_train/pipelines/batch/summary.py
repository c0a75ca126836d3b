"""Writer of a batch's ``summary.csv``, which never overwrites a user's edits.

``docs/formats/track.md`` describes the columns.
"""

import csv
import hashlib
import io
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pettrack_train.errors import PetTrackError
from pettrack_train.io.atomic import write_atomically, write_json
from pettrack_train.pipelines.batch.records import SummaryRow

SUMMARY_FILE_NAME = "summary.csv"
# The SHA-256 of the current summary and of the previous one, in case a write was interrupted.
CHECKSUM_FILE_NAME = ".summary.json"
_FORMULA_PREFIXES = tuple("=+-@\N{FULLWIDTH EQUALS SIGN}")


def verify_summary(output_directory: Path) -> str | None:
    """Return the checksum of the existing summary, if any. Raise if the user has edited it."""
    path = output_directory / SUMMARY_FILE_NAME
    if not path.exists():
        return None
    with suppress(OSError, TypeError, ValueError):
        checksum = hashlib.sha256(path.read_bytes()).hexdigest()
        if checksum in json.loads((output_directory / CHECKSUM_FILE_NAME).read_bytes()):
            return checksum
    raise PetTrackError(f"{path} has been edited and would be overwritten; rename or move it")


def write_summary(
    output_directory: Path, columns: Sequence[str], rows: Iterable[SummaryRow]
) -> None:
    """Replace the summary by ``rows``."""
    text = io.StringIO()
    csv.writer(text).writerow(columns)
    # Quoting keeps a spreadsheet that splits at semicolons from starting a cell inside a name.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_escape_formula(row.get(column)) for column in columns] for row in rows)
    content = text.getvalue().encode("utf-8-sig", "replace")
    checksums = verify_summary(output_directory), hashlib.sha256(content).hexdigest()
    write_json(output_directory / CHECKSUM_FILE_NAME, list(filter(None, checksums)))
    write_atomically(output_directory / SUMMARY_FILE_NAME, content)


def _escape_formula(value: Any) -> Any:
    """Prefix text that a spreadsheet would evaluate with an apostrophe (CSV injection)."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(_FORMULA_PREFIXES)
    return f"'{value}" if is_formula else value
