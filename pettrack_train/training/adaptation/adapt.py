"""``pettrack adapt``: fine-tune a model on the user's images, and save it as a new model."""

import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from pettrack_train.core.paths import StrPath
from pettrack_train.core.progress import show_progress
from pettrack_train.errors import PetTrackError
from pettrack_train.io.output import create_output_directory, require_empty_directory
from pettrack_train.models import packaged
from pettrack_train.models.description import ModelDescription
from pettrack_train.models.presets import STAGES
from pettrack_train.networks.pose.dino import DinoNetwork
from pettrack_train.networks.pose.serialization import (
    load_for_fine_tuning,
    save_stage,
    write_graphs,
)
from pettrack_train.pose.detr_detector import DetrDetector
from pettrack_train.pose.estimator import Estimator
from pettrack_train.pose.predictor import Predictor
from pettrack_train.runtime.torch_devices import cpu_has_bfloat16, select_device
from pettrack_train.training.adaptation.fine_tuning import fine_tune_network
from pettrack_train.training.adaptation.inputs import (
    AdaptationImage,
    find_videos,
    read_adaptation_images,
)
from pettrack_train.training.adaptation.instances import collect_instances
from pettrack_train.training.adaptation.settings import AdaptSettings
from pettrack_train.training.hardware import Hardware
from pettrack_train.training.self_training.pseudo_labels import PSEUDO_LABEL_WEIGHT

_LABELLING_FRACTION = 0.45  # fraction of the time limit during which unlabelled images are read
_SAVING_SECONDS = 3.0  # reserved for writing the weights
# A frozen backbone gets LoRA adapters of this rank on its last blocks.
_LORA_RANK = 16
_LORA_BLOCK_COUNT = 6


@dataclass(frozen=True)
class Adaptation:
    """The statistics of an adaptation, as stored in ``model.json``."""

    animals: int
    labelled_animals: int
    """The number of animals with the user's keypoints."""
    trusted_points: int
    """The number of confident pseudo-labels."""
    steps_taken: int


def adapt(
    source: StrPath,
    out: StrPath,
    *,
    model: StrPath | None = None,
    teacher: StrPath | None = None,
    labels: StrPath | None = None,
    keypoint_map: StrPath | None = None,
    settings: AdaptSettings | None = None,
    device: str = "auto",
    backbone: StrPath | None = None,
    teacher_backbone: StrPath | None = None,
    detector: StrPath | None = None,
) -> Adaptation:
    """Fine-tune a copy of a model on real images, with pseudo-labels and optional user labels.

    Args:
        source: An image, a video, or a directory with any number of both.
        out: A new or empty directory for the adapted model.
        model: A run directory or the name of a packaged model. The default is ``fast`` if there
            is a video, and otherwise ``accurate``.
        teacher: The model that pseudo-labels the images. The default is ``accurate`` for a packaged
            model with the hub's backbone, and otherwise ``model`` itself.
        labels: A COCO file or a DeepLabCut CSV file with labels for some images.
        keypoint_map: A YAML file that maps the keypoint names in ``labels`` to PetTrack's.
        settings: The time limit and the optimizer settings.
        device: ``auto``, ``cpu``, ``mps``, ``cuda`` or ``cuda:N``.
        backbone: A file or directory of backbone weights that replaces the model hub's.
        teacher_backbone: The same for the teacher's backbone.
        detector: The same for DETR's weights, or ``own`` to use only the built-in detector.
    """
    start_time, settings = time.monotonic(), settings or AdaptSettings()
    is_video_source = bool(find_videos(Path(source)))
    default = packaged.DEFAULT_VIDEO_MODEL if is_video_source else packaged.DEFAULT_IMAGE_MODEL
    original = packaged.find_model(model, default)
    require_empty_directory(Path(out))
    if teacher is None and (backbone or original.parent != packaged.WEIGHTS_DIRECTORY):
        teacher, teacher_backbone = original, backbone
    predictor = load_teacher(teacher, device, teacher_backbone, detector)
    images = read_adaptation_images(
        source, labels, predictor.skeleton, settings.pictures, keypoint_map=keypoint_map
    )
    with create_output_directory(Path(out)) as directory:
        return adapt_to_images(
            images, original, predictor, directory, settings, start_time, device, backbone
        )


def load_teacher(
    model: StrPath | None,
    device: str = "auto",
    backbone: StrPath | None = None,
    detector: StrPath | None = None,
) -> Predictor:
    """Load a predictor that runs in torch, in bfloat16 if the CPU supports it."""
    runtime = "bf16" if select_device(device).type == "cpu" and cpu_has_bfloat16() else "fp32"
    estimator = Estimator.load(packaged.find_model(model), device, backbone, runtime)
    return Predictor(estimator, DetrDetector(detector, device))


def adapt_to_images(
    images: Iterable[AdaptationImage],
    original: Path,
    teacher: Predictor,
    output_directory: Path,
    settings: AdaptSettings,
    start_time: float,
    device: str = "auto",
    backbone: StrPath | None = None,
) -> Adaptation:
    """Label ``images``, fine-tune the model in ``original``, and write it to ``output_directory``.

    The time limit counts from ``start_time``, a value of ``time.monotonic()``.
    """
    model, time_limit = _describe_adapted_model(original), 60 * settings.minutes
    if teacher.skeleton != model.skeleton:
        raise PetTrackError(f"the teacher and the model {original} have different skeletons")
    torch.manual_seed(settings.seed)
    network = load_for_fine_tuning(model, original, backbone)
    assert isinstance(network, DinoNetwork)
    instances = collect_instances(
        teacher,
        show_progress(images, "Labelling"),
        model.species,
        size=max(model.preset.size, teacher.preset.size),
        deadline=start_time + _LABELLING_FRACTION * time_limit,
    )
    weights = [item.keypoint_weights for item in instances if item.keypoint_weights is not None]
    if not weights:
        raise PetTrackError("the teacher finds no animal in the input; give boxes with --labels")
    if not np.any(weights):
        raise PetTrackError("the teacher has no confident keypoint; label images with --labels")
    # Export before training, so that the time limit covers it. The graphs hold no weights.
    write_graphs(model, output_directory, backbone)
    remaining_seconds = start_time + time_limit - _SAVING_SECONDS - time.monotonic()
    if remaining_seconds <= 0:
        raise PetTrackError(f"labelling took all of {settings.minutes:g} minutes; raise --minutes")
    hardware = Hardware(select_device(device))
    step_count = fine_tune_network(network, model, instances, settings, remaining_seconds, hardware)
    result = Adaptation(
        animals=len(weights),
        labelled_animals=sum(item.user_keypoints is not None for item in instances),
        trusted_points=int(np.sum(np.array(weights) == PSEUDO_LABEL_WEIGHT)),
        steps_taken=step_count,
    )
    adaptations = (*model.adaptations, asdict(result) | settings.model_dump())
    model = replace(model, adaptations=adaptations, backbone=network.backbone.fingerprint)
    model.save(output_directory)
    for stage in STAGES:
        save_stage(network, output_directory, stage)
    packaged.copy_files(packaged.find_body_files(original).values(), output_directory / "bodies")
    return result


def _describe_adapted_model(original: Path) -> ModelDescription:
    """Return the description of the model in ``original``, with LoRA and one keypoint head."""
    model = ModelDescription.load(original)
    preset = model.preset
    if preset.is_paper:
        raise PetTrackError(f"adapt requires a DINOv2 backbone, but {original} has vgg19")
    if not preset.lora_rank:
        first_block = max(0, max(preset.feature_blocks) + 1 - _LORA_BLOCK_COUNT)
        preset = preset.replace(lora_rank=_LORA_RANK, lora_from=first_block)
    return replace(model, preset=preset, has_adapted_head=False)
