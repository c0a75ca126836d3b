"""``pettrack adapt``."""

from pathlib import Path
from typing import Any

import click

from pettrack_train.cli import models, options
from pettrack_train.training.adaptation.settings import AdaptSettings

_COUNT = click.IntRange(min=1)
_DEFAULTS = AdaptSettings()


@click.command(context_settings={"show_default": True})
@click.argument("source", type=options.PATH, metavar="INPUT")
@click.option(
    "--out",
    type=options.PATH,
    required=True,
    metavar="RUN",
    help="Output model directory. It must be new or empty.",
)
@options.model
@options.teacher
@click.option(
    "--labels",
    type=options.PATH,
    metavar="FILE",
    help="Keypoint labels: a COCO file, or DeepLabCut's CollectedData CSV file.",
)
@models.keypoint_map_option
@click.option("--minutes", default=_DEFAULTS.minutes, help="Time limit for labelling and training.")
@click.option(
    "--pictures",
    type=_COUNT,
    default=_DEFAULTS.pictures,
    help="Maximum number of unlabelled images or frames.",
)
@click.option("--views", type=_COUNT, help="Maximum number of distinct augmented views.")
@click.option("--steps", type=_COUNT, help="Maximum number of training steps.")
@options.seed
@options.device
@options.backbone
@options.teacher_backbone
@options.detector
def adapt(source: Path, out: Path, **arguments: Any) -> None:
    """Fine-tune a model on your own images or video."""
    from pettrack_train.training.adaptation.adapt import adapt

    names = arguments.keys() & AdaptSettings.model_fields.keys()
    settings = AdaptSettings(**{name: arguments.pop(name) for name in names})
    result = adapt(source, out, settings=settings, **arguments)
    click.echo(
        f"Animals: {result.animals}, of which labelled: {result.labelled_animals}. "
        f"Points labelled by the model: {result.trusted_points}. Steps: {result.steps_taken}."
    )
    click.echo(f"Use the adapted model with --model {out}")
