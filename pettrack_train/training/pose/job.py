"""The inputs of a pose training run, and the training of one stage on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from pettrack_train.core.paths import StrPath
from pettrack_train.data.instance_crops import InstanceCrop
from pettrack_train.data.mixture import DatasetMixture, MixtureViewDataset
from pettrack_train.data.pipeline_file import read_pipeline
from pettrack_train.data.sampling import SampleOrder
from pettrack_train.data.sprites import get_cache_memory_limit
from pettrack_train.errors import PetTrackError
from pettrack_train.io.atomic import compute_digest, write_atomically
from pettrack_train.io.output import create_output_file
from pettrack_train.models.description import ModelDescription
from pettrack_train.models.packaged import compute_model_fingerprint, copy_files, find_body_files
from pettrack_train.models.presets import Preset
from pettrack_train.models.provenance import describe_dataset, list_training_datasets
from pettrack_train.networks.backbone import merge_lora
from pettrack_train.networks.paper.network import PaperNetwork
from pettrack_train.networks.pose.dino import DinoNetwork
from pettrack_train.networks.pose.serialization import (
    build_network,
    load_for_fine_tuning,
    load_stage,
)
from pettrack_train.networks.pose_network import PoseNetwork
from pettrack_train.pose.estimator import Estimator
from pettrack_train.training.callbacks import log_progress
from pettrack_train.training.hardware import Hardware
from pettrack_train.training.pose import report, validation
from pettrack_train.training.pose.data_loading import TrainingData, collate_fixed_batches
from pettrack_train.training.pose.feature_cache import FeatureCache
from pettrack_train.training.pose.module import StageModule
from pettrack_train.training.pose.self_training import SelfTrainingModule
from pettrack_train.training.pose.skeleton_prior import train_skeleton_prior
from pettrack_train.training.run_directory import RunDirectory
from pettrack_train.training.self_training.pseudo_labels import label_instances
from pettrack_train.training.self_training.unlabelled_images import UnlabelledImages
from pettrack_train.training.trainer import fit_module

_LABEL_STATISTICS_VIEWS = 256
_PREVIEW_VIEWS = 24


@dataclass(frozen=True)
class TrainingJob:
    """The validated inputs of ``train_pet``. ``teacher`` and ``parent`` are model directories."""

    mixture: DatasetMixture
    backgrounds: list[Path]
    augmentations: Path | None
    unlabelled_images: UnlabelledImages | None
    teacher: Path | None
    parent: Path | None
    backbone: StrPath | None
    teacher_backbone: StrPath | None
    hardware: Hardware
    worker_count: int
    seed: int
    validation_labels: Path | None

    def describe_model(self, preset: Preset, stages: Sequence[str]) -> ModelDescription:
        """Return the description of the model to train, with fingerprints of all inputs."""
        mixture = self.mixture
        first_dataset, *other_datasets = map(describe_dataset, mixture.datasets)
        self._validate_skeletons()
        if self.parent:
            other_datasets += list_training_datasets(ModelDescription.load(self.parent))
        pipeline = self._read_pipeline(preset)
        background_names = [path.name for path in self.backgrounds]
        source = first_dataset | {
            "more_data": other_datasets or None,
            "weights": mixture.weights if len(mixture.datasets) > 1 else None,
            "backgrounds": compute_digest(background_names) if background_names else None,
            "augmentations": pipeline and compute_digest(pipeline.to_dict()),
            "from": self.parent and compute_model_fingerprint(self.parent),
            "seed": self.seed,
            "processes": self.hardware.process_count,
        }
        sources = dict.fromkeys(stages, source)
        if "2d" in sources:
            sources["2d"] = source | {
                "unlabelled": self.unlabelled_images
                and self.unlabelled_images.compute_fingerprint(),
                "teacher": self.teacher and compute_model_fingerprint(self.teacher),
            }
        return ModelDescription(
            preset, mixture.skeleton, mixture.species, mixture.compute_mean_pose(), sources
        )

    def format_summary(self, model: ModelDescription, stages: Sequence[str]) -> str:
        """Describe the device, the data, the starting weights and the length of each stage."""
        preset, hardware, mixture = model.preset, self.hardware, self.mixture
        if hardware.device.type == "cuda":
            device = torch.cuda.get_device_name(hardware.device)
        else:
            device = f"{hardware.device.type}, {torch.get_num_threads()} threads"
        order = mixture.create_sample_order("train", self.seed)
        data = TrainingData(None, order, [], 0, hardware.process_count)
        stage_lengths = [
            f"{'+'.join(group).upper()}, {data.create_plan(preset, *group).total_steps:,} steps"
            for group in ([stages] if preset.joint else [[stage] for stage in stages])
        ]
        start = f"the model {self.parent}" if self.parent else f"the {preset.backbone} backbone"
        return (
            f"Device: {device}; processes: {hardware.process_count}\n"
            f"Data: {len(order):,} training samples, {len(model.skeleton.keypoint_names)} "
            f"keypoints, from {', '.join(str(dataset.path) for dataset in mixture.datasets)}\n"
            f"Start: {start}\n"
            f"Stages: {'; '.join(stage_lengths)}; batch size {preset.batch}"
        )

    def write_preview(self, preset: Preset, path: Path) -> None:
        """Write a contact sheet of the first augmented training views to the new file ``path``."""
        image_format = Image.registered_extensions().get(path.suffix.lower())
        if image_format not in ("PNG", "JPEG", "WEBP"):
            raise PetTrackError(f"--preview requires a .png, .jpg or .webp file, got {path}")
        with create_output_file(path) as staging_path:
            data = self._create_data(preset.replace(validation_views=1), "2d")
            (batch,) = collate_fixed_batches(data.views, data.order, _PREVIEW_VIEWS, _PREVIEW_VIEWS)
            sheet = validation.draw_label_sheet(batch, self.mixture.skeleton)
            Image.fromarray(sheet).save(staging_path, image_format)

    def train_stage(
        self, run: RunDirectory, model: ModelDescription, stage: str
    ) -> ModelDescription:
        """Train ``stage`` to its end, and return ``model`` with the backbone's fingerprint."""
        preset, network = model.preset, self._create_network(run, model, stage)
        if isinstance(network, DinoNetwork):
            model = replace(model, backbone=network.backbone.fingerprint)
        instances = self._extract_real_instances(model) if stage == "2d" else []
        data = self._create_data(preset, stage)
        if self.hardware.is_main_process:
            self._write_metadata(run, model)
        is_frozen_on_cpu = not preset.lora_rank and self.hardware.device.type == "cpu"
        uses_cache = preset.cached_views and is_frozen_on_cpu and not self.hardware.is_launched
        if isinstance(network, DinoNetwork) and uses_cache:
            data = self._cache_features(data, network, run, model, stage)
        has_initial_weights = self.parent or run.get_checkpoint_path(stage).exists()
        if (stage == "3d" or preset.joint) and not has_initial_weights:
            self._initialize_lifter(network, data, preset)
        module: StageModule
        if instances:
            pipeline = self._read_pipeline(preset)
            module = SelfTrainingModule(network, model, data, run, instances, pipeline)
        else:
            module = StageModule(network, model, stage, data, run)
        fit_module(module, self.hardware)
        if preset.joint:
            run.update_report("3d", **run.read_report("2d"))
        if (stage == "3d" or preset.joint) and self.hardware.is_main_process:
            self._report_comparison(run, model, data)
        return model

    def _validate_skeletons(self) -> None:
        skeleton = self.mixture.skeleton
        if self.teacher and ModelDescription.load(self.teacher).skeleton != skeleton:
            raise PetTrackError(f"the model {self.teacher} and the data have different skeletons")
        if self.parent and (parent := ModelDescription.load(self.parent)).skeleton != skeleton:
            if parent.skeleton.joint_names != skeleton.joint_names:
                raise PetTrackError(f"the model {self.parent} and the data have different joints")
            if parent.preset.is_paper or parent.preset.prior_3d:
                raise PetTrackError(
                    f"the data has other keypoints than {self.parent}, which requires a starting "
                    "model with a DINOv2 backbone and prior_3d=0, such as --from fast"
                )

    def _report_comparison(
        self, run: RunDirectory, model: ModelDescription, data: TrainingData
    ) -> None:
        """Score the baselines on the validation data, and log them beside the saved weights."""
        batches, baselines = data.validation_batches, {}
        if self.parent:
            network = load_for_fine_tuning(model, self.parent, self.backbone)
            scores = report.score_network(network, batches, self.hardware.device)
            if labels := self.validation_labels:
                scores["real_pck"] = validation.score_real_images(network, model, labels)
            baselines["starting model"] = scores
        baselines["mean pose"] = report.score_mean_pose(model, batches)
        run.update_report("3d", baselines=baselines)
        log_progress(run, report.format_comparison(run.read_report("3d")["scores"], baselines))

    def _create_network(
        self, run: RunDirectory, model: ModelDescription, stage: str
    ) -> PoseNetwork:
        """Return the network with the weights that ``stage`` starts from."""
        torch.manual_seed(self.seed)
        if self.parent:
            network = load_for_fine_tuning(model, self.parent, self.backbone)
        else:
            network = build_network(model, self.backbone)
        if stage == "3d":
            load_stage(network, run.path, "2d")
            merge_lora(network)
        elif isinstance(network, PaperNetwork) and model.preset.pretrained and not self.parent:
            network.load_imagenet(self.backbone)
        return network

    def _initialize_lifter(self, network: PoseNetwork, data: TrainingData, preset: Preset) -> None:
        """Set the paper lifter's label statistics, or train the skeleton prior."""
        if isinstance(network, PaperNetwork):
            (batch,) = collate_fixed_batches(
                data.views, data.order, _LABEL_STATISTICS_VIEWS, _LABEL_STATISTICS_VIEWS
            )
            network.lifter.set_label_statistics(batch)
        elif isinstance(network, DinoNetwork) and network.lifter.prior is not None:
            steps = preset.prior_3d * data.create_plan(preset, "3d").total_steps
            train_skeleton_prior(network.lifter.prior, self.mixture, steps, data.order.seed)

    def _extract_real_instances(self, model: ModelDescription) -> list[InstanceCrop]:
        """Return the crops of the unlabelled images, with pseudo-labels if there is a teacher."""
        if self.unlabelled_images is None:
            return []
        if self.teacher is None:
            return self.unlabelled_images.extract_instances(model.preset.size)
        device = str(self.hardware.device)
        teacher = Estimator.load(self.teacher, device, self.teacher_backbone, "fp32")
        instances = self.unlabelled_images.extract_instances(max(teacher.size, model.preset.size))
        return label_instances(teacher, instances, model.species)

    def _read_pipeline(self, preset: Preset) -> Any:
        return self.augmentations and read_pipeline(self.augmentations, preset.size)

    def _create_data(self, preset: Preset, stage: str) -> TrainingData:
        augmentation, seed = preset.augment, self.seed
        if stage == "3d" and preset.cached_views_3d:
            # Views that only the 3D stage uses do not have to train the detection head.
            augmentation, seed = augmentation.replace(empty=0, scene=0), seed + 1
        # On a CPU the network is much slower than decoding, so a sample cache would not help.
        is_cuda = self.hardware.device.type == "cuda"
        views = MixtureViewDataset(
            self.mixture,
            augmentation,
            get_cache_memory_limit() // self.hardware.devices if is_cuda else 0,
            size=preset.size,
            padding=preset.padding,
            seed=seed,
            background_paths=self.backgrounds,
            background_bank=preset.background_bank,
            pipeline=self._read_pipeline(preset),
        )
        validation_order = self.mixture.create_sample_order("validation", seed)
        return TrainingData(
            views,
            self.mixture.create_sample_order("train", seed),
            collate_fixed_batches(views, validation_order, preset.validation_views, preset.batch),
            self.worker_count,
            self.hardware.process_count,
            self.validation_labels,
        )

    @torch.no_grad()
    def _cache_features(
        self,
        data: TrainingData,
        network: DinoNetwork,
        run: RunDirectory,
        model: ModelDescription,
        stage: str,
    ) -> TrainingData:
        """Replace ``data`` with a fixed set of its views and their backbone features."""
        preset, seed = model.preset, data.order.seed
        if stage == "3d" and preset.cached_views_3d:
            preset = preset.replace(cached_views=preset.cached_views_3d)
        # The key omits what differs between the stages, so that they can share one file.
        settings = {name: value for name, value in preset.to_dict().items() if "_3d" not in name}
        source = model.sources[stage] | {"unlabelled": None, "teacher": None}
        path = run.cache_directory / f"{compute_digest([settings, source, seed])}.bin"
        cache = FeatureCache.from_views(path, network.backbone, data.views, data.order, preset)
        return replace(
            data,
            views=cache,
            order=SampleOrder([np.arange(cache.view_count)], seed),
            validation_batches=[
                batch | {"features": network.encode_images(batch["image"]).half()}
                for batch in data.validation_batches
            ],
            worker_count=0,
        )

    def _write_metadata(self, run: RunDirectory, model: ModelDescription) -> None:
        """Write ``model.json``, the body models and the user's augmentation pipeline."""
        model.save(run.path)
        body_files = {}
        # A body model has one landmark per keypoint, so it fits only its own skeleton.
        if self.parent and ModelDescription.load(self.parent).skeleton == model.skeleton:
            body_files = find_body_files(self.parent)
        for dataset in reversed(self.mixture.datasets):
            body_files |= dataset.body_model_paths
        copy_files(body_files.values(), run.path / "bodies")
        if self.augmentations:
            write_atomically(run.path / "augmentations.yaml", self.augmentations.read_bytes())
