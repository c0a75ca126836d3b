"""Run a generation job: validate, plan, estimate, render and report."""

import base64
import logging
import math
import time
from contextlib import closing
from dataclasses import replace

from ..assets.manifest import load_manifest
from ..config.spec import GenerationSpec, load_spec
from ..io.dataset_directory import DatasetDirectory, load_compatible_index, read_recorded_metadata
from ..io.index import ShardEntry, read_index
from ..sampling.priors import compute_priors
from ..utils.errors import SynthError
from ..utils.files import detect_corruption
from ..utils.launcher import find_blender
from ..utils.process import get_cpu_count
from ..utils.progress import format_bytes, format_count, format_duration
from . import planning, slurm
from .blend_export import export_sample
from .earlier_generator import finalize_earlier_dataset, is_earlier_generator
from .options import JobOptions
from .scheduler import render_shards
from .worker_pool import WorkerPool, build_start_arguments, build_worker_command

logger = logging.getLogger(__name__)

_MAX_DEFAULT_GPU_WORKERS = 4  # each worker keeps a copy of the scene in GPU memory


def run_job(options: JobOptions) -> None:
    """Create, resume, extend or repair the dataset in ``options.output_directory``."""
    if options.slurm:
        slurm.validate_cluster(options)
    metadata = read_recorded_metadata(options.output_directory)
    if is_earlier_generator(metadata):
        if options.save_blend is not None:
            raise SynthError(
                "--save-blend cannot reproduce samples of an earlier generator version"
            )
        finalize_earlier_dataset(options)
    else:
        spec = load_spec(
            options.config, options.manifest, options.seed, options.overrides, metadata
        )
        options = _round_count(options, spec)
        _validate_save_blend(options)
        _generate_dataset(options, spec)
        if (index := options.save_blend) is not None:
            path = options.output_directory / f"sample-{index}.blend"
            export_sample(
                spec,
                options.config,
                options.manifest,
                options.overrides,
                index,
                path,
                options.blender,
            )
            logger.info("Saved %s.", path)
    _log_summary(options)


def _validate_save_blend(options: JobOptions) -> None:
    """Raise ``SynthError`` before rendering if ``--save-blend`` would fail afterwards."""
    if options.save_blend is None:
        return
    if options.save_blend >= options.count:
        raise SynthError(
            f"--save-blend must be below --count {options.count}, got {options.save_blend}"
        )
    find_blender(options.blender)


def _round_up(value: int, multiple: int) -> int:
    return multiple * math.ceil(value / multiple)


def _get_scene_size(spec: GenerationSpec) -> int:
    """Return the number of samples of one scene: all frames of all views."""
    return (spec.config.clip_frames or 1) * spec.config.views


def _round_count(options: JobOptions, spec: GenerationSpec) -> JobOptions:
    """Return ``options`` with ``count`` rounded up to complete clips or multi-view scenes."""
    count = _round_up(options.count, _get_scene_size(spec))
    if count != options.count:
        unit, group = ("frames", "clips") if spec.config.views == 1 else ("images", "scenes")
        logger.info("--count is in %s; rounded up to %s for complete %s.", unit, count, group)
    return replace(options, count=count)


def _generate_dataset(options: JobOptions, spec: GenerationSpec) -> None:
    """Render the job's pending shards, and restore the dataset's auxiliary files.

    Nothing is written until the workers have started and the estimate fits on the disk.
    """
    start_time = time.monotonic()
    directory = options.output_directory
    metadata = spec.to_metadata()
    worker_command = build_worker_command(spec, options.blender)
    if options.blender and not spec.requires_blender and options.save_blend is None:
        logger.warning("--blender is unused: the raster engine needs no Blender. See --engine.")
    index = load_compatible_index(directory, metadata).trim_to(options.count)
    _warn_about_unused_assets(options, spec)

    worker_count = options.workers or (1 if options.slurm else get_cpu_count())
    node_count = options.slurm.jobs if options.slurm else options.part[1]
    shard_size = options.shard_size or planning.compute_default_shard_size(
        options.count - index.count, worker_count * node_count
    )
    shard_size = _round_up(shard_size, _get_scene_size(spec))
    index = index.extend_to(options.count, shard_size)
    corrupted = planning.find_corrupted_shards(index, options)
    shards = planning.select_pending_shards(index, options, corrupted)
    needs_files = not index.files or any(
        detect_corruption(directory / name, checksum) for name, checksum in index.files.items()
    )

    worker_count = max(min(worker_count, len(shards)), 1)
    # A cluster's login node only computes the estimate, and may lack the GPU of the other nodes.
    device = "auto" if options.slurm else options.device
    threads = 1 if options.slurm else max(get_cpu_count() // worker_count, 1)
    start_arguments = build_start_arguments(
        spec, options.config, options.manifest, options.overrides, device, threads
    )
    with closing(WorkerPool(worker_command, start_arguments)) as pool:
        if shards or needs_files:
            spec.validate_textures()
            device = _start_workers(pool, options, spec, worker_count)
        contents = _build_auxiliary_files(pool, spec) if needs_files else {}
        if shards:
            cost = planning.estimate_cost(pool, shards)
            planning.require_disk_space(directory, cost, sum(map(len, contents.values())))
            if options.slurm:
                _log_estimate(cost, shards, min(worker_count * node_count, len(shards)), "SLURM")
            else:
                elapsed = time.monotonic() - start_time
                _log_estimate(cost, shards, len(pool.workers), device, elapsed)

        with closing(DatasetDirectory(directory, metadata, options.count, shard_size)) as dataset:
            if needs_files:
                dataset.add_files(contents, {name: f"{name}.npz" for name in spec.asset_pools})
            # Another job may have planned or finished shards in the meantime.
            shards = planning.select_pending_shards(read_index(directory), options, corrupted)
            if shards and options.slurm:
                pool.close()
                slurm.render_on_cluster(options, shards, worker_count)
            elif shards:
                pool.grow_to(1)
                render_shards(pool, dataset, shards)


def _start_workers(
    pool: WorkerPool, options: JobOptions, spec: GenerationSpec, worker_count: int
) -> str:
    """Start up to ``worker_count`` workers, and return the description of their device."""
    if options.slurm:
        worker_count = 1
    # With a Blender engine, the first worker finds the device, which can limit the worker count.
    reply = pool.grow_to(worker_count if spec.config.engine == "raster" else 1)[0]
    if reply["uses_gpu"] and not options.workers:
        worker_count = min(worker_count, _MAX_DEFAULT_GPU_WORKERS)
    if reply["uses_gpu"] and spec.config.engine == "cycles":
        logger.info("%s: compiling or loading kernels, which can take minutes.", reply["device"])
    pool.grow_to(worker_count)
    return reply["device"]


def _build_auxiliary_files(pool: WorkerPool, spec: GenerationSpec) -> dict[str, bytes]:
    """Return the contents of the body models and background panoramas, by relative path."""
    pool.workers[0].send_request("reading the panoramas", "encode_panoramas")
    contents = {}
    for name, assets in spec.asset_pools.items():
        arrays = compute_priors(assets) if spec.config.clip_frames else {}
        if spec.surface_keypoints:
            arrays |= spec.surface_keypoints.get_model_arrays(name, assets.model)
        contents[f"{name}.npz"] = assets.model.to_npz(**arrays)
    for name, encoded in pool.wait_for_replies(1)[0].items():
        contents[f"backgrounds/panorama-{name}.jpg"] = base64.b64decode(encoded)
    return contents


def _warn_about_unused_assets(options: JobOptions, spec: GenerationSpec) -> None:
    """Warn about the user's assets that were added or changed after the dataset was created."""
    used_assets = set(spec.manifest.entries)
    names = [
        asset.name
        for asset in load_manifest(options.manifest).entries
        if getattr(asset, "path", "") and asset not in used_assets
    ]
    if names:
        logger.warning(
            "%s continues with its original assets, and ignores these newer ones: %s.",
            options.output_directory,
            ", ".join(names),
        )


def _log_estimate(
    cost: planning.CostEstimate,
    shards: list[ShardEntry],
    worker_count: int,
    device: str,
    elapsed_seconds: float = 0,
) -> None:
    seconds = elapsed_seconds + cost.compute_remaining_seconds(shards, worker_count)
    logger.info(
        "Rendering %s into %s with %s (%s): about %s%s and %s.",
        format_count(cost.sample_count, "sample"),
        format_count(len(shards), "shard"),
        format_count(worker_count, "worker"),
        device,
        format_duration(seconds),
        f" ({format_duration(elapsed_seconds)} so far)" if elapsed_seconds else "",
        format_bytes(cost.byte_count),
    )


def _log_summary(options: JobOptions) -> None:
    index = read_index(options.output_directory)
    checksums = [shard.checksum for shard in index.shards if shard.checksum]
    sample_count = sum(shard.count for shard in index.shards if shard.checksum)
    note = ""
    if sample_count < index.count:
        note = (
            f" {format_count(index.count - sample_count, 'sample')} of other jobs are unfinished."
        )
    elif sample_count > options.count:
        note = " A smaller --count removes nothing."
    logger.info(
        "%s holds %s in %s (%s).%s",
        options.output_directory,
        format_count(sample_count, "sample"),
        format_count(len(checksums), "shard"),
        format_bytes(sum(checksum.bytes for checksum in checksums)),
        note,
    )
