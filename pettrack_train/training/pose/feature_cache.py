"""A disk cache of views with their backbone features, so that a CPU encodes each view once."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch.utils.data import default_collate

from pettrack_train.core.progress import ProgressBar
from pettrack_train.data.sampling import SampleKey, SampleOrder
from pettrack_train.errors import PetTrackError
from pettrack_train.models.presets import Preset
from pettrack_train.networks.backbone import BackboneGraph, DinoBackbone
from pettrack_train.networks.onnx_export import export_template, get_weight_arrays
from pettrack_train.runtime.onnx_runner import OnnxRunner

_CHUNK_VIEWS = 8


@dataclass(frozen=True)
class FeatureCache:
    """A file of ``view_count`` fixed-size records, each with the labels and features of a view."""

    path: Path
    dtype: np.dtype
    view_count: int

    @classmethod
    def from_views(
        cls, path: Path, backbone: DinoBackbone, views: Any, order: SampleOrder, preset: Preset
    ) -> Self:
        """Cache the first ``views`` in ``order``, up to the limits in ``preset``.

        Complete records in an existing file are reused. The frozen ``backbone`` runs in int8, whose
        noise is smaller than that of the head's dropout.
        """
        graph = BackboneGraph(backbone)
        example = torch.zeros(1, preset.size, preset.size, 3, dtype=torch.uint8)
        template = export_template(graph, (example,), int8=True)
        runner = OnnxRunner(template, lambda: get_weight_arrays(graph), backbone.fingerprint)

        def create_records(start: int, stop: int) -> np.ndarray:
            keys = [order.get_keys(index, index + 1)[0] for index in range(start, stop)]
            batch = default_collate([views[key] for key in keys])
            arrays = {name: tensor.numpy() for name, tensor in batch.items()}
            arrays["features"] = runner(arrays.pop("image"))["tokens"].astype(np.float16)
            fields = [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()]
            return np.rec.fromarrays(list(arrays.values()), dtype=fields)

        dtype = create_records(0, 1).dtype
        capacity = int(preset.cache_gigabytes * 1e9) // dtype.itemsize
        view_count = min(preset.cached_views, preset.views_per_sample * len(order), capacity)
        if view_count == 0:
            raise PetTrackError(f"cache_gigabytes={preset.cache_gigabytes} is less than one view")
        path.parent.mkdir(exist_ok=True)
        cached_count = min(
            view_count, path.stat().st_size // dtype.itemsize if path.exists() else 0
        )
        required_bytes = (view_count - cached_count) * dtype.itemsize
        free_bytes = shutil.disk_usage(path.parent).free
        if required_bytes > free_bytes:
            raise PetTrackError(
                f"the feature cache requires {required_bytes / 1e9:.1f} GB, but {path.parent} has "
                f"{free_bytes / 1e9:.1f} GB free; lower cache_gigabytes"
            )
        title = f"Features ({view_count * dtype.itemsize / 1e9:.1f} GB)"
        progress_bar = ProgressBar(desc=title, total=view_count, initial=cached_count, unit="view")
        try:
            with path.open("ab") as file, progress_bar:
                file.truncate(cached_count * dtype.itemsize)
                for start in range(cached_count, view_count, _CHUNK_VIEWS):
                    records = create_records(start, min(start + _CHUNK_VIEWS, view_count))
                    file.write(records.tobytes())
                    progress_bar.update(len(records))
        except OSError as error:
            raise PetTrackError(f"cannot write {path}: {error.strerror}") from error
        return cls(path, dtype, view_count)

    def __getitem__(self, key: SampleKey) -> dict[str, np.ndarray]:
        """Return the view for the key (epoch, record index). It is the same in every epoch."""
        (record,) = np.fromfile(self.path, self.dtype, 1, offset=key[1] * self.dtype.itemsize)
        return {name: np.array(record[name]) for name in self.dtype.names or ()}
