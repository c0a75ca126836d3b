"""Export one sample of a dataset as a .blend file, in a Blender worker process."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ..config.spec import GenerationSpec
from .worker import Message
from .worker_pool import WorkerPool, build_start_arguments, build_worker_command


def get_scene_name(index: int) -> str:
    """Return the name of the Blender scene of sample ``index``."""
    return f"Sample {index}"


def export_sample(
    spec: GenerationSpec,
    config: Path | None,
    manifest: Path | None,
    overrides: Message,
    index: int,
    path: Path,
    blender: str | None = None,
) -> None:
    """Write sample ``index`` of ``spec``, with all frames of its clip, to the .blend file ``path``.

    ``config``, ``manifest`` and ``overrides`` are those from which ``spec`` was loaded, and
    ``blender`` is the value of ``--blender``. A raster dataset gets Cycles' scene.
    """
    if spec.config.engine == "raster":
        overrides = {**overrides, "engine": "cycles", "quality": "standard"}
        spec = replace(spec, config=replace(spec.config, engine="cycles", quality="standard"))
    # Nothing is rendered, so Cycles needs no GPU. EEVEE accepts only "auto".
    device = "cpu" if spec.config.engine == "cycles" else "auto"
    arguments = build_start_arguments(spec, config, manifest, overrides, device, threads=1)
    with closing(WorkerPool(build_worker_command(spec, blender), arguments)) as pool:
        pool.grow_to(1)
        pool.workers[0].send_request(
            f"saving {path}",
            "save_blend",
            index=index,
            name=get_scene_name(index),
            path=str(path.absolute()),
        )
        pool.wait_for_replies(1)
