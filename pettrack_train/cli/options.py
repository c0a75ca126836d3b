"""Options that several commands share."""

from collections.abc import Collection
from pathlib import Path

import click

PATH = click.Path(path_type=Path)
DIRECTORY = click.Path(path_type=Path, exists=True, file_okay=False)


class _KeypointSetChoice(click.Choice[str]):
    """The name of a keypoint set, or the path of a keypoints file."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if value.lower() not in self.choices and Path(value).is_file():
            return value
        return super().convert(value, param, ctx)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return f"[{'|'.join(self.choices)}|FILE]"

    def get_invalid_choice_message(self, value: str, ctx: click.Context | None) -> str:
        return f"{value!r} is neither a file nor one of {', '.join(self.choices)}."


# The choices are literals so that --help imports neither NumPy nor h5py.
KEYPOINT_SETS = _KeypointSetChoice(
    ["native", "animal-pose", "ap10k", "stanford-extra", "badja"], case_sensitive=False
)
SPLITS = click.Choice(["all", "train", "validation"], case_sensitive=False)


_ASSUMPTIONS = {
    "focal": "Assumed for 3D: the focal length is the image diagonal, unless it was "
    "estimated from an animal that passes a fixed camera (--focal).",
    "withers_height": "Assumed for 3D: each animal has the typical withers height for its shape, "
    "unless it was given (--withers-height).",
    "frame_rate": "Assumed: 25 frames a second, as the video has no frame rate (--fps).",
}


def print_assumptions(assumed: Collection[str]) -> None:
    """Print a line for each assumed value in ``assumed``, such as ``"focal"``."""
    for name, text in _ASSUMPTIONS.items():
        if name in assumed:
            click.echo(text)


def _parse_overrides(
    _: click.Context, __: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    """Convert the ``NAME=VALUE`` strings in ``pairs`` to a dictionary."""
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE")
    return {name.strip(): value.strip() for name, value in (pair.split("=", 1) for pair in pairs)}


out = click.option(
    "--out",
    type=PATH,
    required=True,
    metavar="DIR",
    help="Output directory. It must be new or empty.",
)
model = click.option(
    "--model", type=PATH, metavar="RUN", help="A run directory, or the name of a packaged model."
)
device = click.option("--device", default="auto", show_default=True, help="auto, cpu, mps or cuda.")
backbone = click.option(
    "--backbone",
    type=PATH,
    help="Local backbone weights (a file or directory), instead of a download from the model hub.",
)
teacher = click.option(
    "--teacher",
    type=PATH,
    metavar="MODEL",
    help="The model that pseudo-labels the unlabelled images.",
)
teacher_backbone = click.option(
    "--teacher-backbone", type=PATH, help="Local backbone weights for the teacher model."
)
devices = click.option(
    "--devices", type=click.IntRange(1, 64), default=1, help="GPUs or CPU processes on each node."
)
nodes = click.option(
    "--nodes", type=click.IntRange(1, 1024), default=1, help="Machines in a SLURM job."
)
detector = click.option(
    "--detector",
    metavar="PATH|own",
    help="Local DETR weights; or 'own', to use only the pose model's built-in detector.",
)
backgrounds = click.option(
    "--backgrounds",
    type=DIRECTORY,
    multiple=True,
    metavar="DIR",
    help="A directory of background photos, which should show no animals. May be repeated.",
)
focal = click.option(
    "--focal",
    type=float,
    metavar="PIXELS",
    help="Focal length. Default: from EXIF, or the image diagonal.",
)
withers_height = click.option(
    "--withers-height",
    type=float,
    metavar="METRES",
    help="Standing height at the withers. Default: typical for the animal's shape.",
)
limit = click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help="Use only the first N images."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parse_overrides,
    help="Override one training setting, such as batch=8. May be repeated.",
)
seed = click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    metavar="S",
    help="Random seed. Default: 0.",
)
