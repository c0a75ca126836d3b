"""``pettrack train pet``: train the 2D stage and then the 3D stage, or both jointly."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pettrack_train.core.messages import collect_notes
from pettrack_train.core.paths import StrPath
from pettrack_train.data.backgrounds import find_background_images
from pettrack_train.data.mixture import DatasetMixture
from pettrack_train.errors import PetTrackError
from pettrack_train.evaluation.coco_scores import match_annotated_set
from pettrack_train.io.annotations.coco import CocoFile
from pettrack_train.io.atomic import compute_digest
from pettrack_train.io.image_inputs import list_annotated_inputs
from pettrack_train.models.description import DESCRIPTION_FILE, ModelDescription
from pettrack_train.models.graph_template import GRAPH_FILES
from pettrack_train.models.packaged import find_model
from pettrack_train.models.presets import STAGES, Preset
from pettrack_train.networks.pose.serialization import write_graphs
from pettrack_train.pose.detr_detector import DetrDetector
from pettrack_train.runtime.torch_devices import select_device
from pettrack_train.training.callbacks import log_progress
from pettrack_train.training.hardware import Hardware
from pettrack_train.training.pose.defaults import resolve_settings, select_default_parent
from pettrack_train.training.pose.job import TrainingJob
from pettrack_train.training.run_directory import RunDirectory
from pettrack_train.training.self_training.unlabelled_images import UnlabelledImages

# These settings do not affect the trained weights, so they may change when a run resumes.
_MUTABLE_SETTINGS = ("lowest_score", "group_peaks", "fit_3d", "compile")


def train_pet(
    data: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    preset: str | None = None,
    *,
    weights: Sequence[float] | None = None,
    unlabelled: StrPath | None = None,
    teacher: StrPath | None = None,
    start: StrPath | None = None,
    overrides: Mapping[str, Any] | None = None,
    backgrounds: Sequence[StrPath] = (),
    augmentations: StrPath | None = None,
    backbone: StrPath | None = None,
    teacher_backbone: StrPath | None = None,
    detector: StrPath | None = None,
    device: str = "auto",
    devices: int = 1,
    nodes: int = 1,
    workers: int | None = None,
    seed: int = 0,
    stage: str = "both",
    validation_labels: StrPath | None = None,
    preview: StrPath | None = None,
) -> Path:
    """Train a pose network and export its ONNX graphs. Repeating the call resumes the run.

    Without ``preset`` and ``start``, this fine-tunes the packaged model ``fast``.

    Args:
        data: One or several rendered datasets.
        out: The run directory. Only ``preview`` does not require it.
        preset: The name of the settings. Without ``start``, it trains from the bare backbone.
        weights: Each dataset's relative weight in a batch. The default is its size.
        unlabelled: A directory of real images, for self-training in the last rounds.
        teacher: The model that pseudo-labels those images. The default is the network itself.
        start: A model to fine-tune. It determines the architecture.
        overrides: Settings to replace, by name.
        backgrounds: Directories of images to composite behind the renders.
        augmentations: A file with an albumentations pipeline of pixel-level transforms.
        backbone: A file or directory of backbone weights that replaces the model hub's.
        teacher_backbone: The same for the teacher's backbone.
        detector: The same for DETR's weights, or ``own`` to train without DETR.
        device: ``auto``, ``cpu``, ``mps``, ``cuda`` or ``cuda:N``.
        devices: The number of processes on each node.
        nodes: The number of machines.
        workers: The number of data loader processes per device.
        seed: The seed of the initial weights, the sample order and the augmentation.
        stage: ``both``, or ``2d`` followed by ``3d`` in a later call.
        validation_labels: A COCO file of real labelled images, which each round also scores.
        preview: A new image file for a contact sheet of augmented views, instead of training.

    Returns:
        The run directory, or the path of the preview.
    """
    if out is None and preview is None:
        raise PetTrackError("train pet requires --out, unless --preview is given")
    overrides, run_path = overrides or {}, None if out is None else Path(out)
    parent_directory = None if start is None else find_model(start)
    if start is None and preset is None:
        parent_directory = select_default_parent(run_path, overrides, stage)
    parent = ModelDescription.load(parent_directory) if parent_directory else None
    hardware = Hardware(select_device(device), devices, nodes)
    paths = [Path(data)] if isinstance(data, str | os.PathLike) else list(map(Path, data))
    mixture = DatasetMixture(paths, weights, parent.species if parent else ())
    if parent:
        has_new_keypoints = set(mixture.skeleton.keypoint_names) - {*parent.skeleton.keypoint_names}
        settings = resolve_settings(
            preset, overrides, parent.preset, hardware.device, bool(has_new_keypoints)
        )
    else:
        settings = resolve_settings(preset, overrides, None, hardware.device)
    if stage not in ("both", *STAGES):
        raise PetTrackError(f"unknown stage {stage}; choose from both, 2d, 3d")
    if settings.joint and stage != "both":
        raise PetTrackError(f"joint=true requires --stage both, got {stage}")
    for name, value in (("seed", seed), ("workers", workers or 0)):
        if value < 0:
            raise PetTrackError(f"{name} must not be negative, got {value}")
    _validate_self_training(settings, stage, unlabelled, teacher)
    if validation_labels is not None:  # Reject unusable labels before the first round.
        coco = CocoFile.load(validation_labels)
        with collect_notes():
            match_annotated_set(coco, mixture.skeleton)
            list_annotated_inputs(coco.path.parent, coco)
    job = TrainingJob(
        unlabelled_images=(
            UnlabelledImages(Path(unlabelled), DetrDetector(detector, device))
            if unlabelled
            else None
        ),
        mixture=mixture,
        backgrounds=find_background_images(backgrounds),
        augmentations=None if augmentations is None else Path(augmentations),
        teacher=None if teacher is None else find_model(teacher),
        parent=parent_directory,
        backbone=backbone,
        teacher_backbone=teacher_backbone,
        hardware=hardware,
        worker_count=hardware.get_loader_worker_count() if workers is None else workers,
        seed=seed,
        validation_labels=None if validation_labels is None else Path(validation_labels),
    )
    if preview is not None:
        job.write_preview(settings, Path(preview))
        return Path(preview)
    assert run_path is not None
    return _train_stages(job, RunDirectory(run_path), settings, stage)


def _train_stages(job: TrainingJob, run: RunDirectory, settings: Preset, stage: str) -> Path:
    """Train the unfinished stages that ``stage`` selects, and export the finished model."""
    _validate_run_directory(run)
    if stage == "3d" and not run.is_finished("2d"):
        raise PetTrackError(f"{run.path} has no finished 2D stage, which --stage 3d requires")
    hardware = job.hardware
    stages = STAGES if stage == "both" else (stage,)
    requested = job.describe_model(settings, stages)
    with run.acquire_lock(hardware.is_main_process):
        model = _merge_with_stored_model(run, requested)
        if hardware.is_main_process and not all(map(run.is_finished, stages)):
            log_progress(run, job.format_summary(model, stages))
        for name in stages:
            if not run.is_finished(name):
                model = job.train_stage(run, model, name)
        if hardware.is_main_process and run.is_finished("3d"):
            shutil.rmtree(run.cache_directory, ignore_errors=True)
            if not (run.path / GRAPH_FILES["onnx"]).exists():
                write_graphs(ModelDescription.load(run.path), run.path, job.backbone)
    return run.path


def _validate_self_training(
    settings: Preset, stage: str, unlabelled: StrPath | None, teacher: StrPath | None
) -> None:
    if unlabelled is None:
        if teacher is not None:
            raise PetTrackError("--teacher requires --unlabelled")
    elif settings.is_paper:
        raise PetTrackError("--unlabelled requires a DINOv2 backbone, got vgg19")
    elif stage == "3d":
        raise PetTrackError("--unlabelled requires the 2D stage, got --stage 3d")
    elif settings.batch < 2:
        raise PetTrackError(f"--unlabelled requires batch of at least 2, got {settings.batch}")


def _validate_run_directory(run: RunDirectory) -> None:
    """Raise unless the directory is new, empty, or a training run of a pose network."""
    if run.has_started(DESCRIPTION_FILE):
        ModelDescription.load(run.path)
        has_training_state = (run.path / "logs").exists() or run.read_report("2d")
        if (run.path / "2d.safetensors").exists() and not has_training_state:
            raise PetTrackError(f"{run.path} is a finished model; choose another directory")


def _merge_with_stored_model(run: RunDirectory, requested: ModelDescription) -> ModelDescription:
    """Return the description to resume with. Raise if it conflicts with the trained weights."""
    started = {
        stage
        for stage in STAGES
        if (run.path / f"{stage}.safetensors").exists() or run.get_checkpoint_path(stage).exists()
    }
    if "2d" not in started:
        return requested
    stored = ModelDescription.load(run.path)
    started &= stored.sources.keys()

    def get_immutable_values(model: ModelDescription) -> dict[str, Any]:
        settings = {
            name: value
            for name, value in model.preset.to_dict().items()
            if name not in _MUTABLE_SETTINGS and ("3d" in started or not name.endswith("_3d"))
        }
        skeleton = compute_digest(model.skeleton.to_dict())
        return settings | {"species": model.species, "skeleton": skeleton}

    run.validate_unchanged(get_immutable_values(stored), get_immutable_values(requested))
    for stage in started & set(requested.sources):
        run.validate_unchanged(stored.sources[stage], requested.sources[stage])
    return replace(stored, preset=requested.preset, sources=stored.sources | requested.sources)
