"""Training a CLHOP network into a run directory."""

import shutil
from pathlib import Path

import torch

from pettrack_train.core.paths import StrPath
from pettrack_train.errors import PetTrackError
from pettrack_train.models.clhop_settings import HorsePreset
from pettrack_train.models.horse_description import (
    BODY_FILENAME,
    CLHOP_FORMAT,
    PACKAGED_HORSE_MODEL,
)
from pettrack_train.models.hub import load_pretrained_weights
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.clhop.model import WEIGHTS_FILENAME, ClhopModel, find_pose_model
from pettrack_train.networks.clhop.network import RESNET_NAME
from pettrack_train.runtime.torch_crop_encoders import CropEncoder
from pettrack_train.training.clhop.clips import ClipSource
from pettrack_train.training.clhop.features import FeatureCache
from pettrack_train.training.clhop.module import ClhopModule
from pettrack_train.training.clhop.windows import WindowDataset
from pettrack_train.training.hardware import Hardware
from pettrack_train.training.horse_run import STAGE, is_run_finished
from pettrack_train.training.run_directory import RunDirectory
from pettrack_train.training.trainer import fit_module


def train_clhop(
    source: ClipSource,
    run: RunDirectory,
    preset: HorsePreset,
    body_path: StrPath | None,
    backbone: StrPath | None,
    hardware: Hardware,
    seed: int,
) -> None:
    """Validate the inputs, cache the features of ``source``, and train or resume ``run``."""
    if len(source) < 2:
        raise PetTrackError(f"{source.path} has one clip; training needs another to validate on")
    if preset.supervision == "3d" and not source.read_clip(0).ground_truth:
        raise PetTrackError(f"{source.path} has no 3D labels; use --supervision 2d")
    body = BodyModelLayer(
        Path(body_path or source.body_path or PACKAGED_HORSE_MODEL / BODY_FILENAME),
        source.marker_regressor,
    )
    if is_run_finished(run, CLHOP_FORMAT, preset, source.fingerprint, seed):
        return
    has_weights = (run.path / WEIGHTS_FILENAME).exists()
    if has_weights and (run.path / BODY_FILENAME).read_bytes() != body.path.read_bytes():
        raise PetTrackError(f"{run.path} was started with another body; choose another directory")
    with run.acquire_lock(hardware.is_main_process):
        cache = FeatureCache.open(preset, source, run, str(hardware.device), backbone)
        dataset = WindowDataset(source, cache, preset.cached_variants, preset.silhouette)
        fit_network(dataset, cache.encoder, run, preset, body, backbone, hardware, seed)
        dataset.features.clear()  # Windows cannot delete a memory-mapped file
        if hardware.is_main_process:
            shutil.rmtree(run.cache_directory)


def fit_network(
    dataset: WindowDataset,
    encoder: CropEncoder,
    run: RunDirectory,
    preset: HorsePreset,
    body: BodyModelLayer,
    backbone: StrPath | None,
    hardware: Hardware,
    seed: int,
) -> None:
    """Initialize a network, and train it on ``dataset`` from the run's last checkpoint, if any."""
    torch.manual_seed(seed)
    model = ClhopModel(
        preset,
        body,
        channels=dataset.features["plain"].shape[-1],
        projection=encoder.projection,
        pose_model_directory=find_pose_model(run.path),
        backbone_fingerprint=encoder.backbone_fingerprint,
    )
    if preset.uses_resnet and preset.pretrained:
        model.network.load_imagenet_weights(load_pretrained_weights(RESNET_NAME, backbone))
    metadata = {"data": dataset.source.fingerprint, "seed": seed, "clips": len(dataset.source)}
    if hardware.is_main_process:
        model.save_description(run.path, **metadata)
    fit_module(ClhopModule(model, dataset, run, seed, hardware.process_count), hardware)
    if hardware.is_main_process:
        model.save_description(run.path, **metadata, finished=True)
        run.get_checkpoint_path(STAGE).unlink(missing_ok=True)
