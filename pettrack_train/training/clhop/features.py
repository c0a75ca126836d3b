"""An on-disk cache of the encoded crops of every clip."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pettrack_train.core.paths import StrPath
from pettrack_train.core.progress import show_progress
from pettrack_train.io.atomic import PARTIAL_SUFFIX, write_atomically
from pettrack_train.io.video.reader import select_even_indices
from pettrack_train.models.clhop_settings import HorsePreset
from pettrack_train.models.horse_description import DESCRIPTION_FILENAME, read_horse_description
from pettrack_train.models.packaged import compute_model_fingerprint
from pettrack_train.networks.clhop.model import find_pose_model
from pettrack_train.runtime.torch_crop_encoders import (
    DINO_COMPONENT_COUNT,
    CropEncoder,
    DinoEncoder,
    create_crop_encoder,
)
from pettrack_train.training.clhop.clips import ClipSource
from pettrack_train.training.clhop.variants import read_variant
from pettrack_train.training.run_directory import RunDirectory

_PCA_CLIP_COUNT = 48


@dataclass(frozen=True)
class FeatureCache:
    """The outputs of ``encoder``, in files whose paths start with ``prefix``."""

    encoder: CropEncoder
    prefix: Path

    @classmethod
    def open(
        cls,
        preset: HorsePreset,
        source: ClipSource,
        run: RunDirectory,
        device: str,
        backbone: StrPath | None,
    ) -> Self:
        """Create the preset's encoder for ``run``. Any PCA projection is fitted to ``source``."""
        pose_model = find_pose_model(run.path)
        stored = (
            read_horse_description(run.path) if (run.path / DESCRIPTION_FILENAME).exists() else {}
        )
        encoder = create_crop_encoder(preset, pose_model, device, backbone, stored.get("backbone"))
        fingerprint = encoder.backbone_fingerprint or compute_model_fingerprint(pose_model)
        prefix = run.cache_directory / f"{preset.encoder}-{fingerprint}"
        if isinstance(encoder, DinoEncoder):
            if not (path := Path(f"{prefix}-{source.fingerprint}.projection")).exists():
                clip_indices = select_even_indices(len(source), _PCA_CLIP_COUNT)
                first_crops = np.array([source.read_crops(index)[0] for index in clip_indices])
                write_atomically(path, encoder.fit_projection(first_crops).tobytes())
            encoder.projection = np.fromfile(path, np.float32).reshape(-1, DINO_COMPONENT_COUNT)
        return cls(encoder, prefix)

    def load_features(
        self, source: ClipSource, prompts: Sequence[np.ndarray], variant: str
    ) -> np.ndarray:
        """Return the memory-mapped features of all frames, and compute them if they are missing.

        ``prompts`` has the (T, 4) unit boxes of each clip of ``source``.
        """
        path = Path(f"{self.prefix}-{source.fingerprint}-{variant}.npy")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            temp_path = path.with_suffix(f".{os.getpid()}{PARTIAL_SUFFIX}")
            starts = np.cumsum([0, *map(len, prompts)]).tolist()
            for index in show_progress(range(len(source)), f"Features ({variant})"):
                crops = read_variant(source, index, variant, prompts[index])
                features = self.encoder(crops, prompts[index])
                if index == 0:
                    shape = (starts[-1], *features.shape[1:])
                    table = np.lib.format.open_memmap(temp_path, "w+", features.dtype, shape)
                table[starts[index] : starts[index + 1]] = features
            table.flush()
            del table  # Windows cannot rename a memory-mapped file
            temp_path.replace(path)
        return np.asarray(np.load(path, mmap_mode="r"))
