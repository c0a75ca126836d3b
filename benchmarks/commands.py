"""Wall seconds of each command, from the shell and from Python, on a small and a large input.

    python benchmarks/commands.py [--only NAME ...] [--work DIR]

The inputs are renders of a trotting horse. The shell's time is a whole process. Python's is one
call, with its module imported, which loads its model anew. `demo` and `experiment` chain the rest.
Run it twice: the first run also fills the caches of downloads and graphs.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from tracker_speed import time_call

import pettrack_train as pettrack

SMALL, LARGE = 1, 8
_FRAMES = 16
_SCENE = {
    "size": [640, 360],
    "animals": ["horse"],
    "camera": {"azimuth": [80, 100], "elevation": [3, 10]},
    "occluders": {"share": 0},
    "clip": {"gaits": ["trot"], "turning": 0},
}


@dataclass
class Inputs:
    """Files of ``scale`` times the smallest size, which are made when first needed."""

    directory: Path
    scale: int

    @property
    def frames(self) -> int:
        return self.scale * _FRAMES

    @property
    def plural(self) -> str:
        return "s" * (self.scale > 1)

    @cached_property
    def dataset(self) -> Path:
        """Two clips, since training keeps one for validation."""
        self.directory.mkdir(parents=True, exist_ok=True)
        config, path = self.directory / "scene.yaml", self.directory / "dataset"
        config.write_text(yaml.safe_dump(_SCENE))
        pettrack.generate(path, 2 * self.frames, config=config, clip_frames=self.frames)
        return path

    @property
    def video(self) -> Path:
        return next(self._export_dataset("video", 1).glob("*.mp4"))

    @property
    def photos(self) -> Path:
        return next(self._export_dataset("coco", self.scale).rglob("*.jpg")).parent

    @property
    def track(self) -> Path:
        if not (path := self.directory / "track").exists():
            pettrack.track(self.video, path, overlay=False)
        return path

    def _export_dataset(self, export_format: str, limit: int) -> Path:
        if not (path := self.directory / export_format).exists():
            pettrack.export_dataset(self.dataset, path, export_format, limit=limit)
        return path


@dataclass(frozen=True)
class Job:
    """One job, as a command line and as a Python call. ``options`` apply to both."""

    size: str
    cli_arguments: list[Any]
    function: str
    arguments: list[Any]
    options: Mapping[str, Any] = field(default_factory=dict)
    keywords: Mapping[str, Any] = field(default_factory=dict)
    """Python-only keyword arguments, whose equivalents are in ``cli_arguments``."""

    def time_in_shell(self) -> float:
        flags = [f"--{name}={value}" for name, value in self.options.items()]
        command = [sys.executable, "-m", "pettrack_train", *map(str, self.cli_arguments), *flags]
        return time_call(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)

    def time_in_python(self) -> float:
        function = getattr(pettrack, self.function)
        function = _consume_live if self.function == "live" else function
        with redirect_stdout(sys.stderr):
            return time_call(function, *self.arguments, **self.options, **self.keywords)


def _consume_live(video: Path) -> None:
    with pettrack.live(video) as session:
        for frame in session:
            frame.to_json()


def _create_video_job(command: str, function: str) -> Callable[[Inputs, Path], Job]:
    return lambda inputs, out: Job(
        f"{inputs.frames} frames", [command, inputs.video], function, [inputs.video], {"out": out}
    )


def _create_training_job(kind: str, preset: str, inputs: Inputs, out: Path, **settings: int) -> Job:
    cli_arguments = ["train", kind, *(f"--set={name}={value}" for name, value in settings.items())]
    options = {"data": inputs.dataset, "out": out, "preset": preset}
    size = f"{2 * inputs.frames} samples, {2 * inputs.scale} steps"
    return Job(size, cli_arguments, f"train_{kind}", [], options, {"overrides": settings})


def _create_adaptation_job(inputs: Inputs, out: Path) -> Job:
    settings = {"pictures": inputs.scale, "steps": inputs.scale}
    cli_arguments = [
        "adapt",
        inputs.video,
        *(f"--{name}={value}" for name, value in settings.items()),
    ]
    options = {"out": out, "model": "live", "teacher": "live", "detector": "own"}
    keywords = {"settings": pettrack.AdaptSettings(**settings)}
    return Job(
        f"{inputs.scale} image{inputs.plural} and step{inputs.plural}",
        cli_arguments,
        "adapt",
        [inputs.video],
        options,
        keywords,
    )


JOBS: dict[str, Callable[[Inputs, Path], Job]] = {
    "generate": lambda inputs, out: Job(
        f"{inputs.frames} samples",
        ["generate"],
        "generate",
        [],
        {"out": out, "count": inputs.frames},
    ),
    "inspect": lambda inputs, out: Job(
        f"{2 * inputs.frames} samples",
        ["inspect", inputs.dataset],
        "inspect_dataset",
        [inputs.dataset],
    ),
    "export": lambda inputs, out: Job(
        f"{2 * inputs.frames} samples",
        ["export", inputs.dataset, "--format=coco", "--out", out],
        "export_dataset",
        [inputs.dataset, out, "coco"],
    ),
    "train pet": lambda inputs, out: _create_training_job(
        "pet",
        "quick",
        inputs,
        out,
        steps_2d=inputs.scale,
        steps_3d=inputs.scale,
        cached_views=12 * inputs.scale,
        cached_views_3d=0,
        validation_views=2,
        background_bank=4,
        prior_3d=0,
        rounds=1,
    ),
    "train horse": lambda inputs, out: _create_training_job(
        "horse",
        "default",
        inputs,
        out,
        steps=2 * inputs.scale,
        rounds=1,
        jitter=False,
        occluders=False,
    ),
    "predict": lambda inputs, out: Job(
        f"{inputs.scale} photo{inputs.plural}",
        ["predict", inputs.photos],
        "predict",
        [inputs.photos],
        {"out": out},
    ),
    "evaluate": lambda inputs, out: Job(
        f"{2 * inputs.scale} samples",
        ["evaluate", inputs.dataset],
        "evaluate",
        [inputs.dataset],
        {"limit": 2 * inputs.scale, "split": "all"},
    ),
    "adapt": _create_adaptation_job,
    "track": _create_video_job("track", "track"),
    "gait": _create_video_job("gait", "measure_gait"),
    "horse": _create_video_job("horse", "recover_horses"),
    "live": lambda inputs, out: Job(
        f"{inputs.frames} frames", ["live", inputs.video], "live", [inputs.video]
    ),
    "relabel": lambda inputs, out: Job(
        f"{inputs.frames} frames",
        ["relabel", inputs.track, "--drop=1"],
        "relabel",
        [inputs.track],
        {"out": out, "video": inputs.video},
        {"drops": [1]},
    ),
    "augment": lambda inputs, out: Job(
        f"{inputs.frames} frames",
        ["augment", inputs.video, "--prop=hat"],
        "augment",
        [inputs.video],
        {"out": out.with_suffix(".mp4"), "track": inputs.track},
        {"props": ["hat"]},
    ),
    "prepare": lambda inputs, out: Job(
        f"{inputs.frames} frames",
        ["prepare", inputs.video],
        "prepare_clips",
        [[inputs.video]],
        {"out": out},
    ),
    "export-model": lambda inputs, out: Job(
        model := "live" if inputs.scale == SMALL else "accurate",
        ["export-model", "--onnx", out],
        "export_model",
        [out],
        {"model": model},
    ),
}


def time_commands(names: list[str], work_directory: Path) -> Iterator[str]:
    """Time the commands, and yield each one's row as it is done."""
    yield "| Command | Small | Shell | Python | Large | Shell | Python |"
    yield "|---|---|--:|--:|---|--:|--:|"
    sizes = [Inputs(work_directory / f"inputs-{scale}", scale) for scale in (SMALL, LARGE)]
    for name in names:
        cells = [f"`{name}`"]
        for inputs in sizes:
            with tempfile.TemporaryDirectory(dir=work_directory) as temp_directory:
                shell, python = (
                    JOBS[name](inputs, Path(temp_directory, name_suffix)) for name_suffix in "ab"
                )
                cells += [
                    shell.size,
                    f"{shell.time_in_shell():.1f}",
                    f"{python.time_in_python():.1f}",
                ]
        yield f"| {' | '.join(cells)} |"


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=JOBS, metavar="NAME", default=list(JOBS))
    parser.add_argument(
        "--work", type=Path, help="a directory that keeps the inputs for another run"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        work_directory = options.work or Path(temp_directory)
        work_directory.mkdir(parents=True, exist_ok=True)
        for row in time_commands(options.only, work_directory):
            print(row, flush=True)


if __name__ == "__main__":
    main()
