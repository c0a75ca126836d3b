"""The command-line options of a generation job."""

import argparse
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from ..utils.errors import SynthError

MAX_COUNT = 10_000_000
MAX_SHARD_SIZE = 100_000
MAX_WORKERS = 512
MAX_PARTS = 10_000
DEVICES = ("auto", "cpu", "optix", "cuda", "hip", "metal", "oneapi")
# Options that override the top-level config key of the same name.
_CONFIG_KEYS = (
    "keypoints",
    "size",
    "animals",
    "passes",
    "quality",
    "engine",
    "clip_frames",
    "animations",
    "views",
)


@dataclass(frozen=True)
class SlurmOptions:
    """The values of the ``--slurm-*`` options."""

    jobs: int = 16
    partition: str | None = None
    account: str | None = None
    time: int = 240  # minutes
    gpus: int = 0
    detach: bool = False


@dataclass(frozen=True)
class JobOptions:
    """The parsed options of ``pettrack generate``. ``--help`` describes each one.

    Attributes:
        overrides: Top-level config keys that were set on the command line.
        part: The one-based index of this job's part, and the number of parts.
        lifeline: Stop when standard input closes, which it does when the parent process dies.
    """

    output_directory: Path
    count: int
    overrides: dict[str, Any]
    slurm: SlurmOptions | None
    seed: int = 0
    config: Path | None = None
    manifest: Path | None = None
    workers: int | None = None
    shard_size: int | None = None
    device: str = "auto"
    blender: str | None = None
    save_blend: int | None = None
    part: tuple[int, int] = (1, 1)
    lifeline: bool = False


class ArgumentParser(argparse.ArgumentParser):
    """An argument parser that raises one-line errors instead of printing the usage."""

    def error(self, message: str) -> NoReturn:
        raise SynthError(f"{message} (see --help)")


def create_int_parser(low: int, high: int) -> Callable[[str], int]:
    """Return an argparse type for the integers in [``low``, ``high``]."""

    def parse_int(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,20}", text) or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"{text!r} is not an integer from {low:,} to {high:,}")
        return int(text)

    return parse_int


def _parse_path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text)


def _parse_size(text: str) -> list[int]:
    if not (match := re.fullmatch(r"([0-9]{1,9})(?:[xX]([0-9]{1,9}))?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 368 or 640x480")
    return [int(match[1]), int(match[2] or match[1])]


def _parse_names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(names):
        raise argparse.ArgumentTypeError(f"{text!r} is not a comma-separated list of names")
    return names


def _parse_part(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_PARTS:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not I/N with I from 1 to N, and N at most {MAX_PARTS:,}"
        )
    return int(match[1]), int(match[2])


def _parse_slurm_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.,+@-]*", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name that SLURM accepts")
    return text


def _add_dataset_options(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument_group("dataset").add_argument
    add_argument(
        "--out",
        dest="output_directory",
        type=_parse_path,
        required=True,
        metavar="DIR",
        help="output directory: a new or an existing dataset",
    )
    add_argument(
        "--count",
        type=create_int_parser(1, MAX_COUNT),
        required=True,
        metavar="N",
        help="total number of samples",
    )
    add_argument(
        "--seed",
        type=create_int_parser(0, 2**63 - 1),
        metavar="S",
        help="random seed (default: 0)",
    )
    add_argument(
        "--config", type=_parse_path, metavar="FILE", help="YAML config; options override its keys"
    )
    add_argument(
        "--manifest",
        type=_parse_path,
        metavar="FILE",
        help="asset manifest, merged over the built-in one",
    )
    add_argument("--size", type=_parse_size, metavar="N|WxH", help="image size in pixels")
    add_argument(
        "--animals", type=_parse_names, metavar="NAME,...", help="names from `pettrack assets list`"
    )
    add_argument(
        "--keypoints",
        type=lambda text: str(_parse_path(text).absolute()),
        metavar="FILE",
        help="YAML file of your keypoints: renamed built-in points and new surface points",
    )
    add_argument(
        "--passes",
        type=_parse_names,
        metavar="NAME,...",
        help="additional outputs: depth, normal, uv, vertices",
    )
    add_argument(
        "--clip-frames",
        type=create_int_parser(0, MAX_COUNT),
        metavar="T",
        help="render clips of T frames with audio; --count is then in frames",
    )
    add_argument(
        "--animations",
        type=_parse_names,
        metavar="NAME,...",
        help="animations of an imported rig to play in clips",
    )
    add_argument(
        "--views",
        type=create_int_parser(1, MAX_COUNT),
        metavar="N",
        help="calibrated cameras per scene; each view is one sample",
    )
    add_argument(
        "--quality",
        choices=("draft", "standard", "high"),
        help="render quality; standard and high select cycles unless an engine is set",
    )
    add_argument(
        "--engine",
        choices=("raster", "cycles", "eevee"),
        help="renderer; raster (the default) needs no Blender. Labels do not depend on it",
    )
    add_argument(
        "--save-blend",
        type=create_int_parser(0, MAX_COUNT - 1),
        metavar="INDEX",
        help="also write this sample, or its whole clip, as sample-INDEX.blend; needs Blender",
    )


def _add_execution_options(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument_group("execution").add_argument
    add_argument(
        "--workers",
        type=create_int_parser(1, MAX_WORKERS),
        metavar="W",
        help="worker processes (default: one per CPU, and at most 4 on a GPU)",
    )
    add_argument(
        "--shard-size",
        type=create_int_parser(1, MAX_SHARD_SIZE),
        metavar="N",
        help="samples per new shard (default: up to 250, and fewer to keep all workers busy)",
    )
    add_argument(
        "--device",
        choices=DEVICES,
        help="Cycles device (default: auto, a GPU if there is one and otherwise the CPU)",
    )
    add_argument(
        "--blender",
        metavar="PATH",
        help="Blender 4.2 or newer, for cycles and eevee (default: the one on PATH, or else that "
        "of `pettrack install-blender`)",
    )
    # cli/main.py handles --debug before this parser runs.
    add_argument("--debug", action="store_true", help="print tracebacks and the workers' output")
    add_argument("--lifeline", action="store_true", help=argparse.SUPPRESS)


def _add_cluster_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("clusters")
    exclusive_group = group.add_mutually_exclusive_group()
    exclusive_group.add_argument(
        "--part", type=_parse_part, metavar="I/N", help="render only part I of N, counted from 1"
    )
    exclusive_group.add_argument(
        "--slurm", action="store_true", help="submit the shards as a SLURM job array"
    )
    group.add_argument(
        "--slurm-jobs",
        type=create_int_parser(1, MAX_PARTS),
        metavar="N",
        help=f"maximum number of tasks, each with --workers CPUs (default: {SlurmOptions.jobs})",
    )
    for option in ("--slurm-partition", "--slurm-account"):
        group.add_argument(
            option, type=_parse_slurm_name, metavar="NAME", help="default: the cluster's"
        )
    group.add_argument(
        "--slurm-time",
        type=create_int_parser(5, 365 * 24 * 60),
        metavar="MINUTES",
        help=f"time limit of a task, after which it is requeued (default: {SlurmOptions.time})",
    )
    group.add_argument(
        "--slurm-gpus",
        type=create_int_parser(0, 1),
        metavar="0|1",
        help="GPUs per task (default: 0)",
    )
    group.add_argument("--slurm-detach", action="store_true", help="return after submitting")


def parse_options(arguments: Sequence[str]) -> JobOptions:
    """Parse the command-line ``arguments`` of ``pettrack generate``."""
    parser = ArgumentParser(
        prog="pettrack generate",
        usage="%(prog)s --out DIR --count N [options]",
        description="Render a labelled dataset. Repeating the command resumes or repairs it, "
        "and a larger --count extends it.",
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    _add_dataset_options(parser)
    _add_execution_options(parser)
    _add_cluster_options(parser)
    values = vars(parser.parse_args(arguments))
    overrides = {key: values.pop(key) for key in _CONFIG_KEYS if key in values}
    slurm_keys = [key for key in values if key.startswith("slurm_")]
    slurm_values = {key.removeprefix("slurm_"): values.pop(key) for key in slurm_keys}
    slurm = SlurmOptions(**slurm_values) if values.pop("slurm", False) else None
    if slurm_values and not slurm:
        parser.error(f"--slurm-{next(iter(slurm_values))} requires --slurm")
    return JobOptions(overrides=overrides, slurm=slurm, **values)


def build_task_arguments(options: JobOptions, part: tuple[int, int], workers: int) -> list[str]:
    """Return the arguments with which a cluster node renders ``part`` of the job ``options``."""
    values = {
        "out": options.output_directory.absolute(),
        "count": options.count,
        "seed": options.seed,
        "config": options.config and options.config.absolute(),
        "manifest": options.manifest and options.manifest.absolute(),
        "workers": workers,
        "device": options.device,
        "blender": options.blender,
        "part": f"{part[0]}/{part[1]}",
    }
    for key, value in options.overrides.items():
        separator = "x" if key == "size" else ","
        values[key] = separator.join(map(str, value)) if isinstance(value, list) else value
    return [
        f"--{key.replace('_', '-')}={value}" for key, value in values.items() if value is not None
    ]
