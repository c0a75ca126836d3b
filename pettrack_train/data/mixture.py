"""A weighted mixture of datasets, whose samples are indexed consecutively."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from pettrack_train.data.label_cache import LabelCache
from pettrack_train.data.labels import View
from pettrack_train.data.rendered_views import RenderedViewDataset
from pettrack_train.data.sampling import SampleKey, SampleOrder
from pettrack_train.errors import PetTrackError
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.models.augmentation import Augmentation


class DatasetMixture:
    """Verified datasets with a common skeleton.

    Args:
        paths: the dataset directories.
        weights: their proportions in a batch. The default is their training set sizes.
        extra_species: species that the model needs in addition to those of the datasets.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        weights: Sequence[float] | None = None,
        extra_species: Sequence[str] = (),
    ) -> None:
        if not paths or len({path.resolve() for path in paths}) < len(paths):
            raise PetTrackError("give each dataset once; --weights sets their proportions")
        if weights and (len(weights) != len(paths) or not all(0 < w < math.inf for w in weights)):
            raise PetTrackError(
                f"--weights takes a number above 0 for each of {len(paths)} datasets, "
                f"got {list(weights)}"
            )
        self.datasets = [ShardDataset(path) for path in paths]
        for dataset in self.datasets:
            dataset.verify()
            if not len(dataset.split("train")):
                raise PetTrackError(
                    f"{dataset.path} has one sample or clip; training needs another to validate on"
                )
            if dataset.skeleton != self.datasets[0].skeleton:
                raise PetTrackError(f"{dataset.path} and {paths[0]} have different skeletons")
        self.skeleton = self.datasets[0].skeleton
        self.label_caches = [LabelCache(dataset) for dataset in self.datasets]
        dataset_species = (label_cache.species for label_cache in self.label_caches)
        self.species = tuple(sorted(set(extra_species).union(*dataset_species)))
        self.weights = list(weights or (len(dataset.split("train")) for dataset in self.datasets))
        self.start_indices = [0, *accumulate(map(len, self.datasets[:-1]))]

    def create_sample_order(self, split: str, seed: int) -> SampleOrder:
        """Return the shuffled order of the samples in ``split``."""
        groups = [
            start + dataset.split(split)
            for start, dataset in zip(self.start_indices, self.datasets, strict=True)
        ]
        return SampleOrder(groups, seed, self.weights)

    def compute_mean_pose(self) -> np.ndarray:
        """Return the (P, 3) weighted mean pose of the training samples."""
        poses = [
            label_cache.compute_mean_pose(label_cache.dataset.split("train"))
            for label_cache in self.label_caches
        ]
        return np.average(poses, axis=0, weights=self.weights)


class MixtureViewDataset:
    """The training views of ``mixture``, all on the first dataset's background bank.

    ``cache_bytes`` is divided among the datasets by weight. ``options`` are passed to
    :class:`RenderedViewDataset`.
    """

    def __init__(
        self, mixture: DatasetMixture, augmentation: Augmentation, cache_bytes: int, **options: Any
    ) -> None:
        self._start_indices = mixture.start_indices
        self._datasets: list[RenderedViewDataset] = []
        for label_cache, weight in zip(mixture.label_caches, mixture.weights, strict=True):
            dataset = RenderedViewDataset(
                label_cache,
                augmentation,
                cache_bytes=int(cache_bytes * weight / sum(mixture.weights)),
                species=mixture.species,
                **options,
            )
            options["background_bank"] = dataset.backgrounds
            self._datasets.append(dataset)

    def __getitem__(self, key: SampleKey) -> View:
        epoch, sample_index = key
        dataset_index = bisect_right(self._start_indices, sample_index) - 1
        local_index = sample_index - self._start_indices[dataset_index]
        return self._datasets[dataset_index][epoch, local_index]
