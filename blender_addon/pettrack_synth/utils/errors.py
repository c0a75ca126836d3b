"""The exception that is reported without a traceback, and its conversion to a message."""

import logging
import os

logger = logging.getLogger(__name__)


class SynthError(Exception):
    """Invalid input or a failed job. The message names the cause."""


def describe_error(error: BaseException) -> str:
    """Return the message that reports ``error`` to the user, and log its traceback at DEBUG."""
    logger.debug("Reporting %s", type(error).__name__, exc_info=error)
    if not (isinstance(error, OSError) and error.errno):
        return str(error)
    reason = os.strerror(error.errno)
    return f"{error.filename}: {reason}" if error.filename else reason
