"""A progress bar, and formatting of counts, durations and sizes."""

import json
import os
import shutil
import sys
import time

# If this variable is "json", progress is written as JSON lines that start with PROGRESS_PREFIX.
PROGRESS_VARIABLE = "PETTRACK_PROGRESS"
PROGRESS_PREFIX = "pettrack-progress "
_BAR_WIDTH = 24  # characters
_INTERACTIVE_INTERVAL_SECONDS = 0.1
_LOG_INTERVAL_SECONDS = 30.0


def format_count(count: int, noun: str) -> str:
    """Return ``count`` with the singular or plural of ``noun``: "1 shard", "1,000 shards"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_duration(seconds: float) -> str:
    """Return ``seconds`` in s, min, h or days, whichever is the most readable."""
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 100 * 60:
        return f"{seconds / 60:.0f} min"
    hours = seconds / 3600
    return f"{hours:.1f} h" if hours < 48 else f"{hours / 24:.1f} days"


def format_bytes(byte_count: float) -> str:
    """Return ``byte_count`` in kB, MB, GB or TB."""
    for unit, factor in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if byte_count >= factor:
            return f"{byte_count / factor:,.1f} {unit}"
    return f"{byte_count / 1e3:.0f} kB"


class ProgressBar:
    """Reports completed items, their rate and the remaining time on standard error.

    A terminal gets a bar that is redrawn in place, and a log file gets a line every 30 seconds.

    Attributes:
        total: Number of items to complete. It may be lowered while the bar is shown.
    """

    def __init__(self, label: str, total: int) -> None:
        self.total = total
        self._label = label
        self._completed = 0
        self._start_time = self._draw_time = time.monotonic()
        self._is_json = os.environ.get(PROGRESS_VARIABLE) == "json"
        self._is_terminal = sys.stderr.isatty() and not self._is_json
        self._interval = _LOG_INTERVAL_SECONDS
        if self._is_terminal or self._is_json:
            self._interval = _INTERACTIVE_INTERVAL_SECONDS
            self._print_state()

    def update(self, count: int = 1) -> None:
        """Add ``count`` completed items."""
        self._completed += count
        if time.monotonic() - self._draw_time >= self._interval:
            self._print_state()

    def _print_state(self) -> None:
        self._draw_time = time.monotonic()
        filled = _BAR_WIDTH * self._completed // self.total if self.total else _BAR_WIDTH
        line = f"{self._label} [{'#' * filled:-<{_BAR_WIDTH}}] {self._completed:,}/{self.total:,}"
        remaining_seconds = None
        if self._completed and self._draw_time > self._start_time:
            items_per_second = self._completed / (self._draw_time - self._start_time)
            line += f"  {items_per_second:.1f}/s"
            if self._completed < self.total:
                remaining_seconds = (self.total - self._completed) / items_per_second
                line += f"  {format_duration(remaining_seconds)} left"
        if self._is_json:
            state = {
                "label": self._label.strip(),
                "done": self._completed,
                "total": self.total,
                "left": remaining_seconds,
            }
            line = PROGRESS_PREFIX + json.dumps(state)
        elif self._is_terminal:
            width = shutil.get_terminal_size().columns - 1
            line = f"\r{line:<{width}.{width}}"
        # One write, so that a signal cannot separate the line from its newline.
        sys.stderr.write(line if self._is_terminal else f"{line}\n")
        sys.stderr.flush()

    def close(self) -> None:
        """Draw the final state and end the line."""
        self._print_state()
        if self._is_terminal:
            print(file=sys.stderr)
