"""Time rendering methods against each other, and a long-running worker against a new one.

The workers alternate in short batches on the same scenes, so that other load affects all equally.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from render_worker import RASTER_METHODS
from scenes import select_scene_indices

import pettrack_synth
from pettrack_synth.utils.errors import SynthError
from pettrack_synth.utils.launcher import get_private_environment
from pettrack_synth.utils.process import build_worker_environment

BATCH_SIZE = 3  # samples
LONG_RUN_SHARD_COUNT = 20


class RenderWorker:
    """A running ``render_worker.py`` for ``method``, in the interpreter ``python``."""

    def __init__(self, method: str, python: str | Path = sys.executable) -> None:
        script = Path(__file__).with_name("render_worker.py")
        self._method = method
        self._process = subprocess.Popen(
            [python, script, method, Path(pettrack_synth.__file__).parents[1]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=build_worker_environment(tempfile.gettempdir()),
        )

    def render(self, indices: Sequence[int]) -> dict[str, float]:
        """Render the samples ``indices``, or end the shard if there are none; return the reply."""
        assert self._process.stdin and self._process.stdout
        print(json.dumps(list(indices)), file=self._process.stdin, flush=True)
        if not (reply := self._process.stdout.readline()):
            raise SynthError(f"the {self._method} worker failed; its error is printed above")
        return json.loads(reply)

    def close(self) -> None:
        """Close the worker's input, and wait for it to exit."""
        self._process.communicate()


def time_interleaved(
    workers: Sequence[RenderWorker], indices: Sequence[int]
) -> list[dict[str, float]]:
    """Return each worker's mean CPU seconds per sample on ``indices``, and its final memory."""
    batches = [indices[start : start + BATCH_SIZE] for start in range(0, len(indices), BATCH_SIZE)]
    rounds = [[worker.render(batch) for worker in workers] for batch in (*batches, [])]
    return [
        {**replies[-1], "seconds": sum(reply["seconds"] for reply in replies) / len(indices)}
        for replies in zip(*rounds, strict=True)
    ]


def compare_renderers(scene_count: int, blenderproc_python: Path | None) -> dict[str, float]:
    """Return each method's CPU seconds per sample, excluding start-up."""
    environment = get_private_environment()
    if not environment.is_complete:
        raise SynthError("the rendering benchmark requires bpy; run `pettrack install-blender`")
    pythons = {"blenderproc": blenderproc_python} if blenderproc_python else {}
    for method in ("bare", "traced", "draft"):
        pythons[method] = Path(sys.executable) if method in RASTER_METHODS else environment.python
    indices = select_scene_indices(scene_count)
    with ExitStack() as stack:
        workers = []
        for method, python in pythons.items():
            workers.append(stack.enter_context(closing(RenderWorker(method, python))))
            workers[-1].render(indices)
        results = time_interleaved(workers, indices)
    return {method: result["seconds"] for method, result in zip(pythons, results, strict=True)}


def compare_views(scene_count: int) -> dict[str, float]:
    """Return the default config's CPU seconds per sample, with one view and with four."""
    indices = range(4 * scene_count)
    with closing(RenderWorker("default")) as one_view, closing(RenderWorker("views")) as four_views:
        one_view.render(indices[:scene_count])
        four_views.render(indices)
        default, views = time_interleaved([one_view, four_views], indices)
    return {"default": default["seconds"], "views": views["seconds"]}


def compare_ages(sample_count: int) -> dict[str, Any]:
    """Compare time and memory after a run of ``sample_count`` and of one a tenth as long."""
    size = sample_count // LONG_RUN_SHARD_COUNT
    with closing(RenderWorker("default")) as short, closing(RenderWorker("default")) as long:
        for worker, shard_count in ((short, 1), (long, LONG_RUN_SHARD_COUNT - 1)):
            worker.render(range(size))
            for shard_index in range(shard_count):
                worker.render(range(shard_index * size, (shard_index + 1) * size))
                worker.render([])
        results = time_interleaved([short, long], range(sample_count, sample_count + size))
    metrics = {key: [result[key] for result in results] for key in results[0]}
    return {"samples": [2 * size, LONG_RUN_SHARD_COUNT * size], **metrics}
