"""``pettrack bench``: run the benchmarks beside this file, and print Markdown tables."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata, util
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import tracker_tables

from pettrack_synth.jobs.options import ArgumentParser, create_int_parser
from pettrack_synth.utils import process as process_utils
from pettrack_synth.utils.errors import SynthError, describe_error
from pettrack_synth.utils.launcher import get_private_environment
from pettrack_train.errors import PetTrackError

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
TRACKER_PARTS = {"tracker": "the tracker", "scaling": "the tracker on larger videos"}
PARTS = ("render", "flatness", "loader", *TRACKER_PARTS)
REQUIRED_MODULES = {"loader": ("albumentations", "torch")} | dict.fromkeys(
    TRACKER_PARTS, ("onnxruntime",)
)
RENDERER_LABELS = {
    "blenderproc": "BlenderProc 2.8, 4 samples per pixel",
    "bare": "Bare bpy loop, the same, with no labels or files",
    "traced": "PetTrack, the same settings",
    "draft": "PetTrack `--engine raster`",
}
VIEW_LABELS = {"default": "One view of each scene", "views": "`--views 4`"}
LOADER_LABELS = {
    "albumentations": "Plain albumentations on PNG files",
    "shards": "PetTrack, from shards",
    "memory": "PetTrack, samples kept in memory",
}
MAX_LOADER_SAMPLES = 120
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def _log_progress(message: str) -> None:
    print(f"{message} ...", file=sys.stderr, flush=True)


def _measure_loader(scenes: int) -> dict[str, float]:
    import loader

    with tempfile.TemporaryDirectory() as directory:
        job = ["generate", "--out", directory, "--count", str(min(2 * scenes, MAX_LOADER_SAMPLES))]
        if subprocess.call([sys.executable, "-m", "pettrack_train", *job], stdout=sys.stderr):
            raise SynthError("the loader has no samples; the cause is printed above")
        return loader.measure_throughput(Path(directory), views=10 * scenes)


def _measure_on_all_cores(part: str, options: argparse.Namespace) -> Any:
    """Run a tracker benchmark in a new process, whose libraries use every core."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(process_utils.get_cpu_count())))
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_measure_tracker, part, options).result()


def _measure_tracker(part: str, options: argparse.Namespace) -> Any:
    import tracker_speed

    clips, frames = options.clip or [], 2 * options.scenes
    if part == "scaling":
        return tracker_speed.measure_scaling(clips, frames)
    return tracker_speed.compare_with_peers(
        clips, frames, options.rounds, options.peers, options.earlier
    )


def _select_parts(options: argparse.Namespace) -> Sequence[str]:
    """Return the benchmarks to run, after validating their requirements."""
    parts = options.only or PARTS
    unavailable = [
        part for part in parts if not all(map(util.find_spec, REQUIRED_MODULES.get(part, ())))
    ]
    if unavailable and options.only:
        raise SynthError(f"--only {unavailable[0]} needs PetTrack's 'bench' extra")
    if unavailable:
        print(f"Skipping {', '.join(unavailable)}: they need the 'bench' extra.", file=sys.stderr)
    for name in ("blenderproc", "peers", "earlier"):
        if (python := getattr(options, name)) and not python.is_file():
            raise SynthError(f"--{name}: {python} is not a Python")
    for clip in options.clip or ():
        if not clip.exists():
            raise SynthError(f"--clip: there is no file {clip}")
    if "render" in parts and not get_private_environment().is_complete:
        raise SynthError("the render benchmark needs Blender: run `pettrack install-blender`")
    return [part for part in parts if part not in unavailable]


def run_benchmarks(options: argparse.Namespace) -> dict[str, Any]:
    """Run the selected benchmarks, and return their results by name."""
    parts = _select_parts(options)
    results: dict[str, Any] = {"machine": _describe_machine()}
    if {"render", "flatness"} & set(parts):
        # Imported late, because NumPy reads THREAD_VARIABLES on import.
        import rendering
    if "render" in parts:
        _log_progress("Measuring the renderers")
        results["render"] = rendering.compare_renderers(
            options.scenes, options.blenderproc and options.blenderproc.absolute()
        )
        results["views"] = rendering.compare_views(options.scenes)
    if "flatness" in parts:
        _log_progress("Measuring a long run")
        results["flatness"] = rendering.compare_ages(options.long_run)
    if "loader" in parts:
        _log_progress("Measuring the loader")
        results["loader"] = _measure_loader(options.scenes)
    for part, name in TRACKER_PARTS.items():
        if part in parts:
            _log_progress(f"Measuring {name}")
            results[part] = _measure_on_all_cores(part, options)
    return results


def _describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    installed = [name for name in ("numpy", "onnxruntime") if util.find_spec(name)]
    packages = (f"{name} {metadata.version(name)}" for name in installed)
    versions = ", ".join([f"Python {platform.python_version()}", *packages])
    return (
        f"{(names or [platform.machine()])[0]}, {process_utils.get_cpu_count()} cores, {versions}"
    )


def _format_rates(heading: str, labels: dict[str, str], rates: dict[str, float]) -> Iterator[str]:
    yield f"\n| {heading} | CPU ms each | A CPU second | Ratio |\n|---|--:|--:|--:|"
    baseline = next(iter(rates.values()))
    for name, rate in rates.items():
        yield f"| {labels[name]} | {1000 / rate:.1f} | {rate:.1f} | {rate / baseline:.2f} |"


def format_results(results: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of the Markdown tables for ``results``."""
    yield results["machine"]
    if seconds := results.get("render"):
        yield from _format_rates("Samples", RENDERER_LABELS, {n: 1 / s for n, s in seconds.items()})
        if "blenderproc" not in seconds:
            script = BENCHMARK_DIRECTORY / "install-blenderproc.sh"
            yield f"\nTo compare with BlenderProc, see {script}"
    if seconds := results.get("views"):
        yield from _format_rates(
            "Default config", VIEW_LABELS, {n: 1 / s for n, s in seconds.items()}
        )
    if run := results.get("flatness"):
        yield "\n| One worker | At sample {:,} | At sample {:,} | Change |".format(*run["samples"])
        yield "|---|--:|--:|--:|"
        for label, key, unit in (
            ("CPU ms a sample", "seconds", 1e-3),
            ("Allocated memory, MB", "bytes", 1e6),
        ):
            early, late = run[key]
            yield f"| {label} | {early / unit:.0f} | {late / unit:.0f} | {late / early - 1:+.1%} |"
        yield f"| Peak resident memory, MB | | {run['peak_bytes'][1] / 1e6:.0f} | |"
    if rates := results.get("loader"):
        yield from _format_rates("Training views", LOADER_LABELS, rates)
    if seconds := results.get("tracker"):
        yield from tracker_tables.format_comparison(seconds["clips"])
        yield from tracker_tables.format_photo_time(seconds["predict"])
    if videos := results.get("scaling"):
        yield from tracker_tables.format_scaling(videos)


def _parse_absolute_path(path: str) -> Path:
    return Path(path).absolute()


def main() -> None:
    """Parse the options, measure and print."""
    parser = ArgumentParser(
        prog="pettrack bench", description="Measure speed on this machine's CPU."
    )
    add = parser.add_argument
    add("--only", action="append", choices=PARTS, help="run this part; may be repeated")
    add("--blenderproc", type=Path, metavar="PYTHON", help="a Python that has BlenderProc 2.8")
    add(
        "--peers",
        type=_parse_absolute_path,
        metavar="PYTHON",
        help="a Python that has DeepLabCut 3",
    )
    add(
        "--earlier",
        type=_parse_absolute_path,
        metavar="PYTHON",
        help="a Python that has another PetTrack version, to compare predict",
    )
    add(
        "--clip",
        type=Path,
        action="append",
        metavar="VIDEO",
        help="a video to track; may be repeated",
    )
    add(
        "--rounds",
        type=create_int_parser(1, 100),
        default=3,
        metavar="N",
        help="tracker rounds (default: 3)",
    )
    add(
        "--scenes",
        type=create_int_parser(1, 1000),
        default=60,
        metavar="N",
        help="scenes per renderer; clips have twice as many frames (default: 60)",
    )
    add(
        "--long-run",
        type=create_int_parser(20, 10**5),
        default=2000,
        metavar="N",
        help="samples in the flatness run (default: 2000)",
    )
    add("--json", action="store_true", help="print the figures as JSON")
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    try:
        options = parser.parse_args()
        if sys.platform != "linux":
            raise SynthError("the benchmarks run on Linux only")
        results = run_benchmarks(options)
    except (SynthError, PetTrackError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Error: {describe_error(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
    print(json.dumps(results, indent=2) if options.json else "\n".join(format_results(results)))


if __name__ == "__main__":
    main()
