"""Commands that are delegated to the Blender add-on, which parses and validates their options."""

import click
import uv

from pettrack_train import synth

PASS_THROUGH_SETTINGS = {"ignore_unknown_options": True, "help_option_names": []}
_SIGINT_STATUS = 130


@click.command(context_settings=PASS_THROUGH_SETTINGS)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def generate(arguments: tuple[str, ...]) -> None:
    """Render a labelled dataset, or resume one."""
    try:
        status = synth.run_script(["--lifeline", *arguments])
    except KeyboardInterrupt:
        status = _SIGINT_STATUS
    click.get_current_context().exit(status)


@click.command(context_settings=PASS_THROUGH_SETTINGS)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def assets(arguments: tuple[str, ...]) -> None:
    """List, fetch and add animals, poses and backgrounds."""
    click.get_current_context().exit(synth.run_script(["--as-assets", *arguments]))


@click.command("install-blender")
@click.option(
    "--blender",
    metavar="PATH",
    help="Install only h5py, PyYAML and Pillow, for this Blender executable.",
)
def install_blender(blender: str | None) -> None:
    """Install Blender, for Cycles, EEVEE, rig import and AR props.

    This creates a private Python environment with the bpy module in $PETTRACK_HOME/blender, or in
    $PETTRACK_BLENDER_ENV if that is set, and prints the path of its interpreter. Other commands
    find it automatically.
    """
    status = synth.run_script(["--as-installer", uv.find_uv_bin(), blender or ""])
    click.get_current_context().exit(status)


@click.command("script-path")
def script_path() -> None:
    """Print the path of generate.py, for `blender -b -P`."""
    click.echo(synth.get_script_path())
