"""The ``pettrack assets`` commands."""

import argparse
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path

from ..animal.breeds import SPECIES
from ..assets.manifest import get_user_manifest_path, load_manifest
from ..importers.add_asset import SUFFIXES, AddOptions, add_asset, check_rig
from ..importers.fetch import fetch_assets
from ..jobs.options import ArgumentParser


def _add_command(commands: argparse._SubParsersAction, name: str, summary: str) -> ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
    default = str(get_user_manifest_path()).replace("%", "%%")
    parser.add_argument(
        "--manifest",
        type=Path,
        metavar="FILE",
        help=f"asset manifest, merged over the built-in one (default: {default})",
    )
    return parser


def _create_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="pettrack assets", description="Manage the assets that scenes are sampled from."
    )
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")
    _add_command(commands, "list", "list all assets with their licence and credit")

    add_parser = _add_command(commands, "add", "add a rig, a body model or motion capture")
    add_argument = add_parser.add_argument
    add_argument("file", type=Path, metavar="FILE", help=", ".join(SUFFIXES))
    add_argument("--name", required=True, help="its name in `generate --animals` or `pose.kinds`")
    add_argument(
        "--species",
        type=str.lower,
        choices=SPECIES,
        default="",
        help="species whose poses and coats it uses",
    )
    add_argument("--height", type=float, metavar="METRES", help="withers height")
    add_argument("--forward", metavar="AXIS", help="Blender axis from tail to head, such as -y")
    add_argument("--up", metavar="AXIS", help="Blender axis from feet to back, such as z")
    add_argument("--licence", "--license", default="", help="recorded in each dataset that uses it")
    add_argument("--credit", default="", help="attribution, recorded with the licence")
    add_argument("--no-clips", dest="clips", action="store_false", help="skip its animations")
    add_argument("--replace", action="store_true", help="overwrite an entry with the same name")

    check_parser = _add_command(commands, "check", "refit a rig and redraw its preview image")
    check_parser.add_argument("name", metavar="NAME")

    fetch_parser = _add_command(commands, "fetch", "download optional assets")
    fetch_parser.add_argument(
        "names", nargs="*", metavar="NAME", help="names from `pettrack assets list` (default: all)"
    )
    fetch_parser.add_argument(
        "--from", dest="source", type=Path, metavar="DIR", help="copy the files from this directory"
    )
    for subparser in (add_parser, fetch_parser):
        subparser.add_argument(
            "--blender",
            metavar="PATH",
            help="Blender 4.2 or newer, to import rigs (default: the one on PATH, or else that of "
            "`pettrack install-blender`)",
        )
    return parser


def _format_asset_table(manifest_path: Path | None) -> list[str]:
    manifest = load_manifest(manifest_path)
    rows = [("KIND", "NAME", "LICENCE", "CREDIT")]
    rows += [
        (asset.kind, asset.name, asset.licence, asset.credit)
        for asset in manifest.entries
        if not (asset.kind == "optional" and asset.name in manifest.animals)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _join_axis_values(arguments: Sequence[str]) -> list[str]:
    """Rewrite ``--forward -y`` as ``--forward=-y``, as argparse takes ``-y`` for an option."""
    joined: list[str] = []
    for argument in arguments:
        if joined and joined[-1] in ("--forward", "--up") and re.fullmatch("-[xyzXYZ]", argument):
            argument = f"{joined.pop()}={argument}"
        joined.append(argument)
    return joined


def run_assets(*arguments: str) -> None:
    """Run the subcommand in ``arguments``, and print its result."""
    parsed = _create_parser().parse_args(_join_axis_values(arguments))
    manifest = parsed.manifest or get_user_manifest_path()
    lines: Iterable[str]
    if parsed.command == "add":
        values = {field.name: getattr(parsed, field.name) for field in fields(AddOptions)}
        lines = add_asset(parsed.file, parsed.name, manifest, AddOptions(**values)).lines
    elif parsed.command == "check":
        lines = check_rig(manifest, parsed.name).lines
    elif parsed.command == "fetch":
        lines = fetch_assets(parsed.names, manifest, parsed.source, parsed.blender)
    else:
        lines = _format_asset_table(parsed.manifest)
    for line in lines:
        print(line, flush=True)
