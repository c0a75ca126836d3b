"""``pettrack gait``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pettrack_train.cli import batches, options, videos
from pettrack_train.errors import PetTrackError

if TYPE_CHECKING:
    from pettrack_train.pipelines.gait import GaitReport

capture_rate_option = click.option(
    "--capture-rate",
    "--fps",
    type=float,
    metavar="HZ",
    help="The frame rate at which slow motion was recorded. Default: from the video's metadata.",
)


def print_gait_report(report: GaitReport) -> None:
    """Print each animal's dominant gait, its asymmetry, and why any measure is missing."""
    if report.capture_rate:
        click.echo(f"Recorded at {report.capture_rate:g} fps; all times are in real time.")
    for animal_id, animal in enumerate(report.animals, start=1):
        dominant = animal.usual
        click.echo(f"Animal {animal_id}, {animal.species}: {dominant}")
        if (asymmetry := dominant.asymmetry) and asymmetry.limb:
            limb = asymmetry.limb.replace("_", " ")
            click.echo(
                f"  The trot's asymmetry indicates the {limb} limb. This is not a diagnosis."
            )
        if dominant.reason:
            click.echo(f"  {' '.join(dominant.reason)}")
        if animal.audio_alignment:
            click.echo(f"  {animal.audio_alignment}")


@click.command()
@click.argument("sources", type=options.PATH, nargs=-1, required=True, metavar="VIDEO|TRACK_DIR...")
@batches.output_option
@capture_rate_option
@videos.withers_height
@options.model
@videos.animals
@videos.focal
@videos.start
@videos.end
@videos.seeds
@videos.overlay
@batches.jobs_option
@videos.runtime
@options.device
@options.backbone
def gait(sources: tuple[Path, ...], out: Path, jobs: int | None, **values: Any) -> None:
    """Measure gait, strides and trot symmetry, in one or more videos or tracks."""
    from pettrack_train.pipelines.batch.commands import measure_gaits
    from pettrack_train.pipelines.gait import measure_gait

    if batches.is_batch(sources, out, tracks=True):
        batches.run_batch(measure_gaits, sources, out, jobs=jobs, **values)
        return
    report = measure_gait(sources[0], out, **values)
    print_gait_report(report)
    if not report.animals:
        click.echo("No animal was found.")
    sections = (section for animal in report.animals for section in animal.sections)
    if "withers_height" in report.assumed and any(s.strides or s.vertical_cycles for s in sections):
        click.echo("Stride length, speed, overreach and asymmetry depend on an assumed height.")
    options.print_assumptions(report.assumed if report.animals else ())
    click.echo(f"The report is {out / 'gait.html'}")
    if report.stopped:
        raise PetTrackError(f"{report.stopped}. The readable frames were measured.")
