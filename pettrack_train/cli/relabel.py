"""``pettrack relabel``."""

from pathlib import Path
from typing import Any

import click

from pettrack_train.cli import options, values, videos


@click.command()
@click.argument("track", type=options.PATH, metavar="TRACK_DIR")
@options.out
@click.option(
    "--swap",
    "swaps",
    multiple=True,
    callback=values.parse_swaps,
    metavar="A,B@FRAME[-LAST]",
    help="Exchange the identities of animals A and B from FRAME on. May be repeated.",
)
@click.option(
    "--split",
    "splits",
    multiple=True,
    callback=values.parse_splits,
    metavar="A@FRAME",
    help="From FRAME on, track A is a new animal. May be repeated.",
)
@click.option(
    "--join",
    "joins",
    multiple=True,
    callback=values.parse_joins,
    metavar="A,B",
    help="Merge tracks A and B into one animal. May be repeated.",
)
@click.option(
    "--drop",
    "drops",
    multiple=True,
    type=int,
    metavar="A",
    help="Remove animal A. May be repeated.",
)
@click.option(
    "--from",
    "corrections",
    type=options.PATH,
    metavar="FILE.slp",
    help="Take the keypoints and identities of the track's keypoints.slp, as corrected in SLEAP.",
)
@click.option("--video", type=options.PATH, help="The track's video, for the overlay.")
@click.option(
    "--keypoints", type=options.KEYPOINT_SETS, help="Keypoint set. Default: that of the track."
)
@click.option("--space", type=videos.SPACES, help="Coordinate frame. Default: that of the track.")
def relabel(
    track: Path, out: Path, swaps: list[list[int]], splits: list[list[int]], **arguments: Any
) -> None:
    """Correct a track's identities and keypoints, without tracking again."""
    from pettrack_train.pipelines.relabel import relabel
    from pettrack_train.tracking.identities.edits import Split, Swap

    arguments["swaps"] = [Swap(*fields) for fields in swaps]
    arguments["splits"] = [Split(*fields) for fields in splits]
    result = relabel(track, out, **arguments)
    for new_number, old_number in enumerate(result.old_numbers, start=1):
        if new_number != old_number:
            click.echo(f"Animal {old_number} is now animal {new_number}.")
    if not arguments["video"]:
        click.echo("The overlay is written only with --video.")
    videos.print_summary(result.tracked, out, None)
