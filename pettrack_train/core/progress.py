"""Progress on standard error: a bar on a terminal, and periodic lines in a pipe or a log file."""

import sys
from collections.abc import Iterable
from typing import Any, override

from tqdm import tqdm

# The interval between lines when standard error is not a terminal. A shorter job prints nothing.
LOG_INTERVAL_SECONDS = 10.0


class ProgressBar(tqdm):
    """A tqdm bar that is erased when it closes, and prints whole lines to a non-terminal."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options["leave"] = False
        if not sys.stderr.isatty():
            options.update(
                delay=LOG_INTERVAL_SECONDS,
                mininterval=LOG_INTERVAL_SECONDS,
                position=0,
                bar_format="{desc}: {n_fmt} of {total_fmt}, {remaining} left",
            )
        super().__init__(*args, **options)

    @override
    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if sys.stderr.isatty():
            return bool(super().display(msg, pos))
        if msg is None:
            print(self, file=sys.stderr, flush=True)
        return False


def show_progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Wrap ``items`` in a :class:`ProgressBar`. ``total`` defaults to ``len(items)``."""
    return ProgressBar(items, description, total)
