"""``pettrack retarget``."""

from pathlib import Path
from typing import Any

import click

from pettrack_train.cli import options, videos


@click.command()
@click.argument("track", type=options.PATH, metavar="TRACK_DIR")
@click.option(
    "--rig",
    type=options.PATH,
    required=True,
    metavar="FILE",
    help="A skinned quadruped, as .glb, .gltf, .fbx or .blend.",
)
@click.option(
    "--out", type=options.PATH, required=True, metavar="FILE", help="A new .glb, .fbx or .blend."
)
@click.option(
    "--animal-id",
    type=click.IntRange(min=1),
    metavar="N",
    help="The animal's number in the track. Default: the most prominent one.",
)
@click.option(
    "--forward",
    metavar="AXIS",
    help="The rig's axis from tail to head, such as -y. Default: detected.",
)
@click.option("--up", metavar="AXIS", help="The rig's axis from feet to back. Default: detected.")
@videos.blender
def retarget(track: Path, rig: Path, out: Path, **arguments: Any) -> None:
    """Put a tracked animal's motion on your own rig, with its feet planted."""
    from pettrack_train.pipelines.retarget import run_retarget

    click.get_current_context().exit(run_retarget(track, rig, out, **arguments))
