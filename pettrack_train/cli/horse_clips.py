"""``pettrack prepare``, ``evaluate-horse`` and ``experiment``."""

import json
from pathlib import Path
from typing import Any

import click

from pettrack_train.cli import models, options, videos
from pettrack_train.models.clhop_settings import OCCLUDERS, PRESETS

body_option = click.option(
    "--body",
    type=options.PATH,
    metavar="FILE.npz",
    help="The body model. Default: that of rendered clips, or else the packaged one.",
)


@click.command()
@click.argument("sources", type=options.PATH, nargs=-1, required=True, metavar="VIDEO...")
@options.out
@click.option(
    "--labels",
    type=options.PATH,
    multiple=True,
    metavar="COCO.json",
    help="Keypoints and masks from another tool, once per video. Default: the tracker's keypoints.",
)
@models.keypoint_map_option
@body_option
@click.option(
    "--test-share",
    type=float,
    default=0.0,
    metavar="FRACTION",
    help="Write this fraction of each horse's videos, such as 0.2, to DIR/test.",
)
@click.option(
    "--horse",
    "horses",
    multiple=True,
    metavar="NAME",
    help="The horse in a video, once per video. Default: all videos show the same horse.",
)
@options.model
@videos.focal
@videos.fps
@options.device
@options.backbone
def prepare(sources: tuple[Path, ...], out: Path, **kwargs: Any) -> None:
    """Cut horse videos into training clips for `train horse`."""
    from pettrack_train.training.clhop.prepare import prepare_clips

    click.echo(f"Wrote {prepare_clips(sources, out, **kwargs):,} clips to {out}")


@click.command("evaluate-horse")
@click.argument("clips", type=options.PATH)
@click.option(
    "--model",
    type=options.PATH,
    metavar="RUN",
    help="A run of `train horse`. Default: the packaged model.",
)
@click.option(
    "--occluder",
    type=click.Choice(OCCLUDERS, case_sensitive=False),
    default="human",
    show_default=True,
    help="The synthetic occluder for the second row of scores.",
)
@options.as_json
@options.device
@options.backbone
def evaluate_horse(clips: Path, as_json: bool, **kwargs: Any) -> None:
    """Score a horse network on prepared or rendered clips."""
    from pettrack_train.training.clhop import evaluate

    report = evaluate.evaluate_horse(clips, **kwargs)
    click.echo(
        json.dumps(report, indent=1) if as_json else str(evaluate.create_report_table(report))
    )


@click.command()
@click.option(
    "--out",
    type=options.PATH,
    required=True,
    metavar="DIR",
    help="A new directory, or one to resume.",
)
@click.option(
    "--data", type=options.PATH, metavar="DIR", help="Training clips. Default: generate them."
)
@click.option(
    "--test-data",
    type=options.PATH,
    multiple=True,
    metavar="DIR",
    help="Test clips with 3D labels. May be repeated. Default: the test directory of --data.",
)
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS), case_sensitive=False),
    default="default",
    show_default=True,
    help="The paper's method on a small network, or the paper's network.",
)
@body_option
@click.option(
    "--clips", type=click.IntRange(2, 10**5), default=384, help="Training clips. Default: 384."
)
@click.option(
    "--test-clips",
    type=click.IntRange(2, 1000),
    default=24,
    help="Clips per test set. Default: 24.",
)
@click.option(
    "--frames", type=click.IntRange(5, 500), default=24, help="Frames per clip. Default: 24."
)
@click.option(
    "--seeds", type=click.IntRange(1, 100), default=3, help="Training runs per method. Default: 3."
)
@options.overrides
@options.device
@options.backbone
def experiment(out: Path, **kwargs: Any) -> None:
    """Measure whether hoof audio improves 3D horse pose estimation."""
    from pettrack_train.training.clhop.experiment import run_experiment

    click.echo(run_experiment(out, **kwargs))
