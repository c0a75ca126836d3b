"""``pettrack train`` and ``pettrack demo``."""

from pathlib import Path
from typing import Any

import click

from pettrack_train.cli import horses, options
from pettrack_train.models.presets import PRESETS


def _parse_weights(_: click.Context, __: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else list(map(float, text.split(",")))
    except ValueError as error:
        raise click.BadParameter(f"expected comma-separated numbers, got {text!r}") from error


@click.group(commands=[horses.train])
def train() -> None:
    """Train a network on a rendered dataset."""


@train.command()
@click.option(
    "--data",
    type=options.PATH,
    required=True,
    multiple=True,
    metavar="DIR",
    help="A rendered dataset. May be repeated.",
)
@click.option(
    "--weights",
    callback=_parse_weights,
    metavar="A,B,...",
    help="Each dataset's relative weight in a batch. Default: its size.",
)
@click.option(
    "--out",
    type=options.PATH,
    metavar="RUN",
    help="A new run directory, or one to resume.",
)
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS), case_sensitive=False),
    help="Settings for training from the bare backbone. Default: fine-tune the model fast.",
)
@click.option("--from", "start", type=options.PATH, metavar="MODEL", help="A model to fine-tune.")
@click.option(
    "--unlabelled", type=options.PATH, metavar="DIR", help="Real images for self-training."
)
@options.teacher
@click.option(
    "--augmentations",
    type=options.PATH,
    metavar="FILE",
    help="An albumentations pipeline of pixel-level transforms, replacing the built-in one.",
)
@click.option(
    "--validation-labels",
    type=options.PATH,
    metavar="COCO.json",
    help="Real labelled images to score in each round.",
)
@click.option(
    "--preview",
    type=options.PATH,
    metavar="FILE",
    help="Write a contact sheet of augmented training images, instead of training.",
)
@options.overrides
@options.backgrounds
@options.backbone
@options.teacher_backbone
@options.detector
@options.device
@options.devices
@options.nodes
@click.option("--workers", type=click.IntRange(0, 256), help="Data loader processes per device.")
@options.seed
@click.option(
    "--stage",
    type=click.Choice(["both", "2d", "3d"], case_sensitive=False),
    default="both",
    help="The stages to train. Default: both.",
)
def pet(data: tuple[Path, ...], out: Path | None, preset: str | None, **arguments: Any) -> None:
    """Train a pose network. Repeating the command resumes the run."""
    from pettrack_train.training.pose.train import train_pet

    path = train_pet(data, out, preset, **arguments)
    click.echo(f"Wrote {path}" if arguments["preview"] else f"The run is in {path}")


@click.command()
@click.option(
    "--out",
    type=options.PATH,
    default="demo",
    show_default=True,
    metavar="DIR",
    help="A new directory, or a demo to resume.",
)
@options.device
@options.backbone
def demo(out: Path, **arguments: Any) -> None:
    """Generate data, train a model, predict and write a report, in a few minutes."""
    from pettrack_train.demo.steps import run_demo

    report = run_demo(out, **arguments)
    click.echo(f"Open {report.resolve().as_uri()}")
