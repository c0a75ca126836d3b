"""``pettrack bench``. The benchmarks import the add-on, so they run in a subprocess."""

import subprocess
import sys

import click

from pettrack_train import synth
from pettrack_train.cli.generate import PASS_THROUGH_SETTINGS


@click.command(context_settings=PASS_THROUGH_SETTINGS)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def bench(arguments: tuple[str, ...]) -> None:
    """Measure the speed of rendering, loading and tracking."""
    command = [sys.executable, str(synth.get_benchmarks_path() / "table.py"), *arguments]
    click.get_current_context().exit(subprocess.run(command, check=False).returncode)
