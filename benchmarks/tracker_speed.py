"""Wall seconds of the whole tracker on all cores: beside its peers, and on larger videos.

`pettrack bench` calls `compare_with_peers` and `measure_scaling`, each in a process of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

from speed_clips import Footage, render_dog_video

import pettrack_train as pettrack
from pettrack_train.io.video.reader import Video

MODELS = ("fast", "live")
_WARM_UP_FRAMES, _FRAMES_PER_PEER_PASS = 8, 6


def time_call(function: Callable[..., object], *arguments: Any, **options: Any) -> float:
    """Return the wall time of a call."""
    start_time = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start_time


def _time_tracking(
    tracker: pettrack.Tracker, video: Path, overlay: bool = False
) -> tuple[float, int]:
    """Return the seconds per frame, including all input and output, and the animal count."""
    with tempfile.TemporaryDirectory() as out:
        start_time = time.perf_counter()
        tracked = pettrack.track(video, out, model=tracker, overlay=overlay)
        seconds = time.perf_counter() - start_time
    if not tracked.animals:
        raise pettrack.PetTrackError(f"no animal was found in {video.name}")
    return seconds / tracked.frames, len(tracked.animals)


def _load_warm_tracker(model: str, footage: Footage, directory: Path) -> pettrack.Tracker:
    tracker = pettrack.Tracker(model, device="cpu")
    start = Footage(footage.frames[:_WARM_UP_FRAMES], footage.rate).write_baseline(
        directory / "start.mp4"
    )
    with tempfile.TemporaryDirectory() as out:
        pettrack.track(start, out, model=tracker)
    return tracker


@contextmanager
def _start_peers(python: Path | None, passes: int) -> Iterator[Callable[[], dict[str, float]]]:
    """Yield a function that times the peer networks once. They are idle between calls."""
    if python is None:
        yield dict
        return
    command = [python, "-I", "-W", "ignore", Path(__file__).with_name("peers.py")]
    # ONNX Runtime sends telemetry by default.
    environment, pipe = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}, subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as process:

        def time_peers() -> dict[str, float]:
            assert process.stdin and process.stdout
            process.stdin.write(b"%d\n" % passes)
            process.stdin.flush()
            if not (line := process.stdout.readline()):
                raise pettrack.PetTrackError("the peers did not run; the cause is printed above")
            return dict(json.loads(line))

        yield time_peers


def _time_photo_prediction(python: Path, write_photo: Path, rounds: int) -> float:
    """Return the time of a whole `predict` process, after one that has filled the caches."""
    times = []
    for _ in range(1 + rounds):
        with tempfile.TemporaryDirectory() as out:
            command = [python, "-m", "pettrack_train", "predict", write_photo, "--out", out]
            options = {"check": True, "cwd": out, "stdout": subprocess.DEVNULL}
            times.append(time_call(subprocess.run, command, **options))
    return median(times[1:])


def compare_with_peers(
    videos: Sequence[Path], frames: int, rounds: int, peers: Path | None, earlier: Path | None
) -> dict[str, Any]:
    """Return the median seconds per frame of each model and peer, measured interleaved."""
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as temp_directory:
        directory, clips = Path(temp_directory), {}
        for index, video in enumerate(videos or [render_dog_video(directory, frames)], start=1):
            footage = Footage.from_video(video, frames)
            clips[f"{index}: {video.stem}"] = footage.write_baseline(
                directory / f"{index}-{video.stem}.mp4"
            )
        trackers = {model: _load_warm_tracker(model, footage, directory) for model in MODELS}
        with _start_peers(peers, max(1, frames // _FRAMES_PER_PEER_PASS)) as time_peers:
            for name, clip in rounds * list(clips.items()):
                for peer, seconds in time_peers().items():
                    times[name][peer].append(seconds)
                for model, tracker in trackers.items():
                    times[name][model].append(_time_tracking(tracker, clip)[0])
                    times[name][f"{model}_overlay"].append(_time_tracking(tracker, clip, True)[0])
        write_photo = footage.write_photo(directory / "photo.jpg")
        predict = {"now": _time_photo_prediction(Path(sys.executable), write_photo, rounds)}
        predict |= {"earlier": _time_photo_prediction(earlier, write_photo, 1)} if earlier else {}
    medians = {name: {k: median(v) for k, v in rows.items()} for name, rows in times.items()}
    return {"clips": medians, "predict": predict}


def _measure_in_isolation(video: Path, footage: Footage) -> dict[str, float]:
    """Track ``video`` in a fresh process, and return its time and peak memory."""
    with tempfile.TemporaryDirectory() as temp_directory:
        seconds, animals = _time_tracking(
            _load_warm_tracker(MODELS[0], footage, Path(temp_directory)), video
        )
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    source = Video(video)
    decoding = time_call(sum, (1 for _ in source.frames())) / source.frame_count
    peak = 1024 * int(status["VmHWM"].split()[0])
    return {"seconds": seconds, "decoding": decoding, "animals": animals, "peak_bytes": peak}


def measure_scaling(videos: Sequence[Path], frames: int) -> dict[str, dict[str, float]]:
    """Measure `fast` on the first video: unchanged, at 4K, tiled five times, and looped."""
    with tempfile.TemporaryDirectory() as temp_directory:
        directory, results = Path(temp_directory), {}
        footage = Footage.from_video(
            videos[0] if videos else render_dog_video(directory, frames), frames
        )
        start = Footage(footage.frames[:_WARM_UP_FRAMES], footage.rate)
        writers = {
            "plain": footage.write_baseline,
            "in_4k": footage.write_4k,
            "herd": footage.write_grid,
            "longer": footage.write_long,
        }
        for name, write_video in writers.items():
            video = write_video(directory / f"{name}.mp4")
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                results[video.stem] = process.submit(_measure_in_isolation, video, start).result()
    return results
