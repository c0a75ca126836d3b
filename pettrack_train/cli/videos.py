"""``pettrack track`` and ``pettrack augment``, and the options that video commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pettrack_train.cli import batches, options, values
from pettrack_train.errors import PetTrackError

if TYPE_CHECKING:
    from pettrack_train.pipelines.result import Tracked

SPACES = click.Choice(["world", "camera"], case_sensitive=False)

video = click.argument("video", type=options.PATH)
animals = click.option(
    "--animals", type=int, metavar="N", help="Maximum number of animals in the video."
)
keypoints = click.option(
    "--keypoints",
    type=options.KEYPOINT_SETS,
    default="native",
    help="Keypoint set of the tables and the overlay. Default: native.",
)
focal = click.option(
    "--focal", type=float, metavar="PIXELS", help="Focal length. Default: the frame's diagonal."
)
withers_height = click.option(
    "--withers-height",
    multiple=True,
    callback=values.parse_withers_heights,
    metavar="[N=]METRES",
    help="Standing height at the withers of the most prominent animal, or of animal N. "
    "May be repeated. Default: typical for each animal's shape.",
)
fps = click.option(
    "--fps",
    type=float,
    metavar="F",
    help="A constant frame rate that replaces the video's timestamps.",
)
space = click.option(
    "--space",
    type=SPACES,
    default="world",
    help="Coordinate frame of the 3D table and the animations. Default: world.",
)
start = click.option(
    "--start",
    callback=values.parse_seconds,
    metavar="S",
    help="Start at this time, in seconds or minutes:seconds.",
)
end = click.option(
    "--end", callback=values.parse_seconds, metavar="S", help="Stop before this time."
)
seeds = click.option(
    "--seed-box",
    "seeds",
    multiple=True,
    callback=values.parse_seeds,
    metavar="A@FRAME:X,Y,W,H",
    help="Track the animal in this box of frame FRAME as animal A. May be repeated.",
)
overlay = click.option("--overlay/--no-overlay", default=True, help="Whether to write overlay.mp4.")
runtime = click.option(
    "--runtime",
    type=click.Choice(["auto", "int8", "onnx", "bf16", "fp32"], case_sensitive=False),
    default="auto",
    help="Inference back end. Default: int8 in ONNX Runtime on a CPU, and fp32 in torch on a GPU.",
)
blender = click.option(
    "--blender",
    metavar="PATH",
    help="A Blender 4.2 or newer. Default: the one on PATH, or that of install-blender.",
)


def track_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add an option to ``command`` for each user-facing field of ``TrackConfig``."""
    decorators = (
        *(animals, keypoints, focal, fps, withers_height, start, end, seeds, space),
        *(overlay, runtime, options.device, options.backbone),
    )
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def print_summary(result: Tracked, out: Path, expected_count: int | None) -> None:
    """Print the tracked animals and the assumptions, then raise if the video was damaged."""
    for number, (species, frame_count) in enumerate(result.animals, start=1):
        click.echo(f"Animal {number}: {species}, in {frame_count:,} of {result.frames:,} frames")
    if expected_count and 0 < len(result.animals) < expected_count:
        click.echo(
            f"Only {len(result.animals)} of the {expected_count} animals of --animals were found."
        )
    if result.animals and result.frames_without_ground:
        click.echo(
            f"No ground plane was found in {result.frames_without_ground:,} frames, in which no "
            "animal stands on visible paws. These frames have no contacts."
        )
    if result.animals:
        options.print_assumptions(result.assumed)
    else:
        click.echo(f"No animal was found in {result.frames:,} frames.")
    click.echo(f"Results are in {out}")
    if result.stopped:
        raise PetTrackError(f"{result.stopped}. The results cover the readable frames.")


@click.command()
@click.argument("videos", type=options.PATH, nargs=-1, required=True)
@batches.output_option
@options.model
@track_options
@batches.jobs_option
def track(videos: tuple[Path, ...], out: Path, jobs: int | None, **arguments: Any) -> None:
    """Track animals in 2D and 3D in one video, several videos or a directory of videos."""
    from pettrack_train.pipelines.batch.commands import track_videos
    from pettrack_train.pipelines.track import track

    if batches.is_batch(videos, out, tracks=False):
        batches.run_batch(track_videos, videos, out, jobs=jobs, **arguments)
    else:
        print_summary(track(videos[0], out, **arguments), out, arguments["animals"])


@click.command()
@video
@click.option(
    "--prop",
    "props",
    multiple=True,
    required=True,
    metavar="NAME",
    help="hat, helmet, jetpack, wings, rider, or FILE.glb. May be repeated.",
)
@click.option(
    "--out",
    type=options.PATH,
    required=True,
    metavar="FILE.mp4",
    help="Output file. It must be new.",
)
@click.option("--joint", metavar="NAME", help="The joint that a GLB is attached to. Default: head.")
@click.option("--scale", type=float, default=1.0, help="Scale factor of all props. Default: 1.")
@click.option(
    "--offset",
    callback=values.parse_vector,
    default="0,0,0",
    metavar="X,Y,Z",
    help="Move the props forwards, left and up on their joints, in metres.",
)
@click.option(
    "--rotation",
    callback=values.parse_vector,
    default="0,0,0",
    metavar="YAW,PITCH,ROLL",
    help="Rotate the props on their joints, in degrees: to the left, nose up, and to the right.",
)
@click.option(
    "--animal-id",
    type=click.IntRange(min=1),
    metavar="N",
    help="Attach the props only to this animal of the track. Default: all.",
)
@click.option(
    "--track",
    type=options.PATH,
    metavar="DIR",
    help="A saved track of this video, to skip tracking.",
)
@options.model
@animals
@focal
@fps
@blender
@options.device
@options.backbone
def augment(video: Path, out: Path, **arguments: Any) -> None:
    """Render 3D props onto the animals in a video."""
    from pettrack_train.pipelines.augment import augment

    print_summary(augment(video, out, **arguments), out, arguments["animals"])
