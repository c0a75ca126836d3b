"""Options and output that ``track``, ``gait`` and ``horse`` share for batches of videos."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from pettrack_train.cli import options
from pettrack_train.errors import PetTrackError

output_option = click.option(
    "--out",
    type=options.PATH,
    required=True,
    metavar="DIR",
    help="A new or empty directory. For a batch, also that of an earlier run to resume.",
)
jobs_option = click.option(
    "--jobs",
    type=int,
    metavar="N",
    help="Videos to process concurrently. Default: the number of cores, up to 8.",
)


def is_batch(paths: Sequence[Path], out: Path, tracks: bool) -> bool:
    """Return whether ``paths`` are several inputs. With ``tracks``, a track counts as an input."""
    from pettrack_train.pipelines.batch.inputs import is_single_input

    return len(paths) > 1 or not is_single_input(paths[0], out, tracks)


def run_batch(command: Callable[..., Any], paths: Sequence[Path], out: Path, **values: Any) -> None:
    """Call the batch function ``command``, and raise at the end if any input did not complete."""
    try:
        outcomes = command(paths, out, **values)
    except KeyboardInterrupt:
        click.echo("\nFinished videos are kept. Repeat the command to resume.", err=True)
        raise
    skipped_count = sum(outcome.skipped for outcome in outcomes)
    skipped = f", {skipped_count:,} of them finished before" if skipped_count else ""
    click.echo(f"The summary of {len(outcomes):,} videos{skipped} is {out / 'summary.csv'}")
    if failures := [outcome for outcome in outcomes if outcome.status != "done"]:
        counts = Counter(outcome.status for outcome in failures)
        summary = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        raise PetTrackError(f"{summary}; the first is {failures[0]}")
