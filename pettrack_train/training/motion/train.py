"""``pettrack train horse --preset sequence``.

Under srun or torchrun, every rank runs this code. The main process alone writes the training data
to the run's cache. All ranks then read it from there.
"""

import io
import shutil
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from pettrack_train.core.paths import StrPath
from pettrack_train.core.progress import show_progress
from pettrack_train.data.compositing import Compositor
from pettrack_train.errors import PetTrackError
from pettrack_train.io.atomic import write_atomically, write_json
from pettrack_train.io.migrations.horse_models import upgrade_weight_names
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.models.horse_description import (
    BODY_FILENAME,
    DESCRIPTION_FILENAME,
    SEQUENCE_FORMAT,
)
from pettrack_train.models.motion_settings import SequencePreset
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.motion import SequenceNetwork
from pettrack_train.runtime.motion_model import GRAPH_FILENAME
from pettrack_train.tracking.tracker import Tracker
from pettrack_train.training.hardware import Hardware
from pettrack_train.training.horse_run import STAGE, is_run_finished
from pettrack_train.training.motion.module import WEIGHTS_FILENAME, SequenceModule
from pettrack_train.training.motion.motions import MotionDataset, generate_motions
from pettrack_train.training.motion.tracked_clips import TrackedClip, track_clip
from pettrack_train.training.run_directory import RunDirectory
from pettrack_train.training.trainer import fit_module

_COMPLETE_MARKER = "complete"
_STALL_TIMEOUT_SECONDS = 1800  # without a new file in the cache
_POLL_INTERVAL_SECONDS = 0.5


def train_sequence(
    dataset: ShardDataset,
    compositor: Compositor,
    data_fingerprint: str,
    run: RunDirectory,
    preset: SequencePreset,
    backbone: StrPath | None,
    hardware: Hardware,
    seed: int,
) -> None:
    """Train or resume on generated motions, with the tracker's errors on ``dataset``."""
    if is_run_finished(run, SEQUENCE_FORMAT, preset, data_fingerprint, seed):
        return
    cache = run.cache_directory
    description = {
        "format": SEQUENCE_FORMAT,
        "settings": preset.model_dump(),
        "data": data_fingerprint,
        "seed": seed,
    }
    with run.acquire_lock(hardware.is_main_process):
        if hardware.is_main_process:
            write_json(run.path / DESCRIPTION_FILENAME, description)
            tracker = Tracker(device=str(hardware.device), backbone=backbone)
            _write_tracked_clips(cache, dataset, compositor, tracker)
            generate_motions(cache, next(iter(dataset.body_model_paths)), preset.motions)
            (cache / _COMPLETE_MARKER).touch()
        _wait_for_cache(cache)
        clips, body = _read_tracked_clips(cache), BodyModelLayer(cache / BODY_FILENAME)
        if len(clips) < 2:
            raise PetTrackError(
                f"training needs 2 tracked clips, and {dataset.path} gives {len(clips)}"
            )
        torch.manual_seed(seed)
        module = SequenceModule(preset, body, MotionDataset(cache, body.skeleton), clips, run, seed)
        fit_module(module, hardware)
        if hardware.is_main_process:
            _export_model(module)
            write_json(run.path / DESCRIPTION_FILENAME, description | {"finished": True})
            run.get_checkpoint_path(STAGE).unlink()
            (run.path / WEIGHTS_FILENAME).unlink()
            shutil.rmtree(cache)


def _write_tracked_clips(
    cache: Path, dataset: ShardDataset, compositor: Compositor, tracker: Tracker
) -> None:
    """Track each clip that has no file in ``cache``. A failed clip gets an empty file."""
    for index in show_progress(range(len(dataset) // dataset.clip_frames), "Tracking clips"):
        if not (path := cache / f"tracked-{index:06d}.npz").exists():
            clip, content = track_clip(tracker, dataset, compositor, index), io.BytesIO()
            np.savez_compressed(content, **vars(clip) if clip else {})
            write_atomically(path, content.getvalue())


def _read_tracked_clips(cache: Path) -> list[TrackedClip]:
    files = (np.load(io.BytesIO(path.read_bytes())) for path in sorted(cache.glob("tracked-*.npz")))
    return [TrackedClip(**file) for file in files if file]


def _wait_for_cache(cache: Path) -> None:
    """Block until the main process has completed ``cache``, or raise if it stops adding files."""
    file_count, deadline = -1, 0.0
    while not (cache / _COMPLETE_MARKER).exists():
        if (current_count := len(list(cache.glob("*")))) != file_count:
            file_count, deadline = current_count, time.monotonic() + _STALL_TIMEOUT_SECONDS
        elif time.monotonic() > deadline:
            raise PetTrackError(f"rank 0 wrote nothing to {cache} for {_STALL_TIMEOUT_SECONDS} s")
        time.sleep(_POLL_INTERVAL_SECONDS)


def _export_model(module: SequenceModule) -> None:
    """Write the best weights as an ONNX graph, and the body model, to the run directory."""
    directory = module.run.path
    graph: Any = io.BytesIO()
    module.network.load_state_dict(upgrade_weight_names(load_file(directory / WEIGHTS_FILENAME)))
    example = tuple(module.validation_batches[0][name][:1] for name in SequenceNetwork.INPUTS)
    options: Any = {"input_names": SequenceNetwork.INPUTS, "output_names": SequenceNetwork.OUTPUTS}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.network.cpu(), example, f=graph, dynamo=False, opset_version=20, **options
        )
    write_atomically(directory / GRAPH_FILENAME, graph.getvalue())
    write_atomically(directory / BODY_FILENAME, module.body.path.read_bytes())
