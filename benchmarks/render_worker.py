"""Run one rendering method in its own process, for ``rendering.py``.

    python render_worker.py METHOD ADDON_DIRECTORY

Each line on standard input is a JSON list of sample indices, and an empty list ends a shard. Each
reply has the CPU seconds on all threads, from sampling to the written file, and the process's
memory. The first request only warms up.
"""

import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

RenderLoop = Callable[[Iterable[int]], None]
DEFAULT_CONFIGS: dict[str, dict[str, int]] = {"default": {}, "views": {"views": 4}}
RASTER_METHODS = ("draft", *DEFAULT_CONFIGS)


def create_pettrack_loop(spec: Any, renderer: Any, output_directory: Path) -> RenderLoop:
    """Return the loop of a ``pettrack generate`` worker."""
    from pettrack_synth.io.shard import write_shard
    from pettrack_synth.pipeline import generate_sample
    from pettrack_synth.utils.files import compute_checksum

    def render_samples(indices: Iterable[int]) -> None:
        path = output_directory / "shard.h5"
        write_shard(path, (generate_sample(spec, index, renderer) for index in indices))
        compute_checksum(path)

    return render_samples


def create_bpy_loop(spec: Any) -> RenderLoop:
    """Return a loop that renders full frames, without hair, labels or output files."""
    import bpy
    from scenes import create_blender_scene

    from pettrack_synth.sampling.stills import sample_still

    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    blender_scene = create_blender_scene(bpy.context.scene, spec)

    def render_samples(indices: Iterable[int]) -> None:
        for index in indices:
            blender_scene.load_scene(sample_still(spec, index))
            bpy.ops.render.render()

    return render_samples


def create_loop(method: str, spec: Any, output_directory: Path) -> RenderLoop:
    """Return the loop of ``method``, which writes to ``output_directory``."""
    from pettrack_synth.pipeline import create_renderer

    if method == "blenderproc":
        from blenderproc_loop import create_blenderproc_loop

        return create_blenderproc_loop(spec, output_directory)
    if method == "bare":
        return create_bpy_loop(spec)
    if method == "traced":
        from scenes import TRACED_QUALITY

        from pettrack_synth.render.blender.renderer import BlenderRenderer
        from pettrack_synth.render.blender.settings import Quality

        renderer = BlenderRenderer(spec, "cpu", quality=Quality(**TRACED_QUALITY))
        return create_pettrack_loop(spec, renderer, output_directory)
    return create_pettrack_loop(spec, create_renderer(spec, "cpu"), output_directory)


def measure_memory() -> dict[str, int]:
    """Return this process's private resident bytes, and its peak resident bytes."""
    # Shared pages are excluded, because the kernel evicts and reloads mapped libraries.
    resident, shared = map(int, Path("/proc/self/statm").read_text().split()[1:3])
    return {
        "bytes": (resident - shared) * resource.getpagesize(),
        "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
    }


def main() -> None:
    """Serve requests until standard input closes."""
    method, addon_directory = sys.argv[1:]
    # Appended last, so that BlenderProc's environment keeps its own libraries.
    sys.path.append(addon_directory)
    from scenes import load_benchmark_spec

    from pettrack_synth.config.spec import load_spec
    from pettrack_synth.sampling.stills import sample_still
    from pettrack_synth.utils.process import limit_cpu_affinity

    if method not in RASTER_METHODS:
        # One core, as in a job. Blender's idle threads would otherwise spin on the others.
        with limit_cpu_affinity(1):
            import bpy  # noqa: F401

    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    requests = map(json.loads, sys.stdin)
    last_reply_time = 0.0

    def send_reply() -> None:
        nonlocal last_reply_time
        start_time, last_reply_time = last_reply_time, time.process_time()
        reply = {"seconds": last_reply_time - start_time, **measure_memory()}
        print(json.dumps(reply), file=replies, flush=True)

    def iterate_shard_indices(indices: list[int]) -> Iterator[int]:
        while indices:
            yield from indices
            send_reply()
            indices = next(requests, [])

    if method in DEFAULT_CONFIGS:
        spec = load_spec(overrides=DEFAULT_CONFIGS[method])
    else:
        spec = load_benchmark_spec("draft" if method == "draft" else "standard")
    with tempfile.TemporaryDirectory() as output_directory:
        render_samples = create_loop(method, spec, Path(output_directory))
        # Fill the caches of poses, coats and kernels, as the first seconds of a job do.
        warm_up_indices = next(requests)
        for index in warm_up_indices:
            sample_still(spec, index // spec.config.views)
        render_samples(warm_up_indices[:2])
        send_reply()
        for indices in requests:
            render_samples(iterate_shard_indices(indices))
            send_reply()


if __name__ == "__main__":
    main()
