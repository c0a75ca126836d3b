"""Messages for the user: notes about the input, and one-line descriptions of exceptions."""

import logging
from collections.abc import Collection, Generator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

from pettrack_train.errors import PetTrackError

MAX_LISTED_ITEMS = 20

_collected_notes = ContextVar[list[str] | None]("collected_notes", default=None)


def log_note(logger: logging.Logger, message: str) -> None:
    """Report input that was skipped or changed: as a warning, or to :func:`collect_notes`."""
    notes = _collected_notes.get()
    if notes is None:
        logger.warning(message)
    else:
        notes.append(message)


@contextmanager
def collect_notes() -> Generator[list[str]]:
    """Yield a list that receives the block's :func:`log_note` messages instead of the log.

    This is for commands that return their notes as part of the result.
    """
    notes: list[str] = []
    with _collected_notes.set(notes):
        yield notes


def format_list(items: Collection[object], max_items: int = MAX_LISTED_ITEMS) -> str:
    """Join the ``repr`` of the first ``max_items`` items, followed by the number omitted."""
    suffix = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(map(repr, islice(items, max_items))) + suffix


def describe_error(error: BaseException) -> str:
    """Return a one-line description of ``error``, and log its traceback at the DEBUG level.

    The description starts with the exception's type, unless the message is written for users:
    that of a ``PetTrackError``, or the ``strerror`` of an operating system or FFmpeg error.
    """
    logging.getLogger(__name__).debug("Handled exception:", exc_info=error)
    if system_message := getattr(error, "strerror", None):
        return str(system_message)
    message = " ".join(str(error).split())
    if isinstance(error, PetTrackError):
        return message
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
