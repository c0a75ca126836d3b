"""The throughput of the training loader, against a baseline albumentations pipeline on PNG files.

    python benchmarks/loader.py DATASET [--views 600] [--size 368]

Both create the same number of views of the same samples on one thread, with the same augmentations
at the same probabilities. Neither renders target heatmaps. Start-up time is excluded.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from pettrack_train.data.label_cache import LabelCache
from pettrack_train.data.photometric import import_albumentations
from pettrack_train.data.rendered_views import RenderedViewDataset
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.models.augmentation import Augmentation

BACKGROUND_COUNT = 32
ROUND_COUNT = 6
COMMON_AUGMENTATION = Augmentation(place=0, camouflage=0, dapple=0, feather=0)
"""The augmentations that both loaders implement."""


class BaselinePipeline:
    """PNG renders and JPEG backgrounds on disk, augmented as in albumentations' documentation."""

    def __init__(self, views: RenderedViewDataset, sample_count: int, directory: Path) -> None:
        library = import_albumentations()
        self.directory, self.sample_count, self.label_cache = (
            directory,
            sample_count,
            views.label_cache,
        )
        self.augmentation, size = views.augmentation, views.size
        self.rng = np.random.default_rng(0)
        for index in range(sample_count):
            image = self.label_cache.dataset.read(index, ["image"]).image
            cv2.imwrite(str(directory / f"{index}.png"), cv2.cvtColor(image, cv2.COLOR_RGBA2BGRA))
        for index, background in enumerate(views.backgrounds.images):
            cv2.imwrite(str(directory / f"{index}.jpg"), background[..., ::-1])
        augmentation = self.augmentation
        self.geometry = library.Compose(
            [
                library.Resize(size, size),
                library.HorizontalFlip(p=augmentation.mirror),
                library.Affine(
                    scale=(0.8, 1.4), translate_percent=(-0.1, 0.1), rotate=(-25, 25), p=1
                ),
            ],
            keypoint_params=library.KeypointParams("xy", remove_invisible=False),
            seed=0,
        )
        self.background = library.Compose(
            [library.RandomCrop(size, size), library.HorizontalFlip(), library.ColorJitter(p=1)],
            seed=0,
        )
        self.shadow = library.Compose(
            [library.RandomShadow(num_shadows_limit=(1, 1), p=augmentation.shadow)], seed=0
        )
        self.photometric = library.Compose(
            [
                library.CoarseDropout((1, 3), fill="random_uniform", p=augmentation.patches),
                library.GaussianBlur(sigma_limit=(0.6, 2.4), p=augmentation.blur),
                library.MotionBlur(p=augmentation.motion_blur),
                library.Downscale((0.25, 0.6), p=augmentation.low_resolution),
                library.GaussNoise((0.004, 0.035), p=augmentation.noise),
                library.ColorJitter(p=1),
                library.ToGray(p=augmentation.grey),
                library.ImageCompression(quality_range=(25, 91), p=augmentation.jpeg),
            ],
            seed=0,
        )

    def __call__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a view of a sample and its keypoints."""
        background = cv2.imread(str(self.directory / f"{self.rng.integers(BACKGROUND_COUNT)}.jpg"))
        image = self.background(image=cv2.cvtColor(background, cv2.COLOR_BGR2RGB))["image"]
        image = self.shadow(image=image)["image"]
        companion_count = (self.rng.random() < self.augmentation.companions) * (
            1 + (self.rng.random() < 0.3)
        )
        for sample_index in (*self.rng.integers(self.sample_count, size=companion_count), index):
            render = cv2.imread(str(self.directory / f"{sample_index}.png"), cv2.IMREAD_UNCHANGED)
            points = self.label_cache.arrays["keypoints_2d"][
                self.label_cache.get_sample_rows(sample_index).start
            ]
            transformed = self.geometry(
                image=cv2.cvtColor(render, cv2.COLOR_BGRA2RGBA), keypoints=points
            )
            alpha = transformed["image"][..., 3].astype(np.float32) / 255
            color = cv2.cvtColor(transformed["image"], cv2.COLOR_RGBA2RGB)
            image = cv2.blendLinear(color, image, alpha, 1 - alpha)
        return self.photometric(image=image)["image"], transformed["keypoints"]


def measure_throughput(dataset: Path, views: int = 600, size: int = 368) -> dict[str, float]:
    """Return views per CPU second: ``albumentations``, ``shards`` and ``memory``.

    ``shards`` decodes a sample for each view; ``memory`` is a later epoch of a run on CUDA,
    which caches decoded samples.
    """
    label_cache = LabelCache(ShardDataset(dataset))
    sample_count = min(views, len(label_cache.dataset))
    shards, memory = (
        RenderedViewDataset(
            label_cache,
            COMMON_AUGMENTATION,
            size=size,
            padding=1.2,
            seed=0,
            background_bank=BACKGROUND_COUNT,
            cache_bytes=cache_bytes,
        )
        for cache_bytes in (0, 2**30)
    )
    for index in range(min(len(label_cache.dataset), 2000)):
        memory.sprites.read(index)
    thread_count = cv2.getNumThreads()
    with tempfile.TemporaryDirectory() as directory:
        baseline = BaselinePipeline(shards, sample_count, Path(directory))
        loaders: dict[str, Callable[[int], object]] = {
            "albumentations": lambda view_index: baseline(view_index % sample_count),
            "shards": lambda view_index: shards[divmod(view_index, sample_count)],
            "memory": lambda view_index: memory[divmod(view_index, sample_count)],
        }
        seconds = dict.fromkeys(loaders, 0.0)
        cv2.setNumThreads(0)
        # Interleaving the loaders distributes any background load evenly over them.
        for view_indices in np.array_split(np.arange(views), ROUND_COUNT):
            for name, loader in loaders.items():
                start = time.process_time()
                for view_index in view_indices.tolist():
                    loader(view_index)
                seconds[name] += time.process_time() - start
        cv2.setNumThreads(thread_count)
    return {name: views / elapsed for name, elapsed in seconds.items()}


def main() -> None:
    """Print the rates and their ratios."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--views", type=int, default=600)
    parser.add_argument("--size", type=int, default=368)
    rates = measure_throughput(**vars(parser.parse_args()))
    for name, rate in rates.items():
        print(f"{name:15}{rate:6.0f} views per CPU second  {rate / rates['albumentations']:.2f}x")


if __name__ == "__main__":
    main()
