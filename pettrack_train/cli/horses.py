"""``pettrack horse`` and ``pettrack train horse``."""

from pathlib import Path
from typing import Any

import click

from pettrack_train.cli import batches, options, videos
from pettrack_train.cli.gait import capture_rate_option, print_gait_report
from pettrack_train.models.clhop_settings import FUSIONS, PRESETS
from pettrack_train.models.motion_settings import SEQUENCE_PRESET_NAME


@click.command()
@click.argument("sources", type=options.PATH, nargs=-1, required=True, metavar="VIDEO...")
@batches.output_option
@click.option(
    "--model",
    type=options.PATH,
    metavar="RUN",
    help="A run of `train horse`. Default: the packaged motion network.",
)
@click.option(
    "--tracker",
    type=options.PATH,
    metavar="MODEL",
    help="The pose model, as `--model` of `track`. Default: fast.",
)
@videos.animals
@videos.keypoints
@videos.focal
@capture_rate_option
@videos.withers_height
@videos.start
@videos.end
@videos.seeds
@click.option("--sound/--no-sound", default=True, help="Whether to use the video's audio.")
@click.option(
    "--refine/--no-refine",
    default=True,
    help="Whether to fit the mesh to the 2D keypoints and lock the hooves to the ground.",
)
@videos.space
@videos.overlay
@batches.jobs_option
@videos.runtime
@options.device
@options.backbone
def horse(sources: tuple[Path, ...], out: Path, jobs: int | None, **values: Any) -> None:
    """Recover the mesh, motion and gait of horses, in one or more videos."""
    from pettrack_train.pipelines.batch.commands import recover_horses_in_videos
    from pettrack_train.pipelines.horse import recover_horses

    if batches.is_batch(sources, out, tracks=False):
        batches.run_batch(recover_horses_in_videos, sources, out, jobs=jobs, **values)
        return
    result = recover_horses(sources[0], out, **values)
    print_gait_report(result.report)
    videos.print_summary(result.tracked, out, values["animals"])


@click.command("horse")
@click.option("--data", type=options.PATH, required=True, metavar="DIR", help="Clips of horses.")
@click.option(
    "--out", type=options.PATH, required=True, metavar="RUN", help="A new run, or one to resume."
)
@click.option(
    "--fusion",
    type=click.Choice(FUSIONS, case_sensitive=False),
    default="early",
    show_default=True,
    help="Audio-video fusion. image: video only. early: audio in training and inference. "
    "model: audio in training only.",
)
@click.option(
    "--supervision",
    type=click.Choice(["2d", "3d"], case_sensitive=False),
    help="3d also trains on 3D labels. Default: 3d for the sequence preset, otherwise 2d.",
)
@click.option(
    "--preset",
    type=click.Choice([*PRESETS, SEQUENCE_PRESET_NAME], case_sensitive=False),
    help="sequence is the packaged design; default and paper are CLHOP networks. "
    "Default: sequence, unless the data or another option needs CLHOP.",
)
@options.overrides
@click.option(
    "--body",
    type=options.PATH,
    metavar="FILE.npz",
    help="The body model. Default: the dataset's, or else the packaged one.",
)
@options.backgrounds
@options.backbone
@options.device
@options.devices
@options.nodes
@options.seed
def train(data: Path, out: Path, preset: str | None, **values: Any) -> None:
    """Train a horse regressor. Repeating the command resumes an interrupted run."""
    from pettrack_train.training.horse import train_horse

    click.echo(f"The run is in {train_horse(data, out, preset, **values)}")
