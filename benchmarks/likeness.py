"""The kernel inception distance (KID) between training views and real photos, by species.

    python benchmarks/likeness.py DATA COCO.json --save old.npz
    python benchmarks/likeness.py NEW_DATA COCO.json --against old.npz [--half steering]

A view is a crop of a rendered animal with all default augmentations. A real crop is the network's
input for an annotated box. Features are the class token of DINOv2-S at 224 px. KID is the unbiased
squared MMD with the kernel (x.y / d + 1) ** 3. Photos alternate, in file name order, between the
`steering` half, which is for tuning the generator, and the `held out` half. Intervals are 95%, from
a bootstrap over photos and renders, which is paired over photos for a change.
"""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from pettrack_train.core import crops
from pettrack_train.data.backgrounds import find_background_images
from pettrack_train.data.label_cache import LabelCache
from pettrack_train.data.rendered_views import RenderedViewDataset
from pettrack_train.io.annotations.coco import CocoFile
from pettrack_train.io.images.reader import locate_image, read_image
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.models.augmentation import Augmentation
from pettrack_train.networks.backbone import DinoBackbone, normalize_images

SIZE, PADDING = 224, 1.2
SPECIES = ("cat", "dog", "horse")
HALVES = ("steering", "held out")
_LAST_BLOCK = 11
_BATCH_SIZE = 8
_RESAMPLE_COUNT = 1000
_SHEET_COLUMNS, _SHEET_ROWS = 8, 5

type Crop = tuple[np.ndarray, str, int]
"""An image, its species, and the index of its source photo or render."""


@dataclass(frozen=True)
class Features:
    """The feature vector, species and source index of each crop."""

    values: np.ndarray
    species: np.ndarray
    source: np.ndarray

    def select_rows(self, mask: np.ndarray) -> Features:
        """Return the rows where ``mask`` is true."""
        return Features(self.values[mask], self.species[mask], self.source[mask])


class Encoder(nn.Module):
    """Computes the class token of DINOv2-S."""

    def __init__(self) -> None:
        super().__init__()
        self.vit = DinoBackbone("small", SIZE, [_LAST_BLOCK], None).vit.eval().bfloat16()

    @torch.inference_mode()
    def forward(self, images: Tensor) -> Tensor:
        """Return the (B, C) features of ``images`` (B, S, S, 3)."""
        return self.vit.forward_features(normalize_images(images).bfloat16())[:, 0].float()

    def encode_crops(self, labelled_crops: Iterable[Crop]) -> Features:
        """Encode crops in batches."""
        values, labels = [], []
        for batch in batched(labelled_crops, _BATCH_SIZE, strict=False):
            values.append(self(torch.from_numpy(np.stack([crop[0] for crop in batch]))).numpy())
            labels += [crop[1:] for crop in batch]
        return Features(np.concatenate(values), *map(np.array, zip(*labels, strict=True)))


def iterate_real_crops(path: Path) -> Iterator[Crop]:
    """Yield the labelled dogs, cats and horses of a COCO file."""
    photos = sorted(
        CocoFile.load(path).group_by_image().items(), key=lambda item: item[0].file_name
    )
    for index, (photo, animals) in enumerate(photos):
        pixels = read_image(locate_image(path.parent, photo.file_name)).pixels
        for animal in animals:
            if animal.category.name in SPECIES:
                matrix = crops.create_crop_matrix(crops.bbox_to_corners(animal.bbox), SIZE, PADDING)
                yield crops.warp_image(pixels, matrix, SIZE), animal.category.name, index


def iterate_training_crops(
    data: Path, backgrounds: list[Path], max_per_species: int
) -> Iterator[Crop]:
    """Yield one view of each render, up to ``max_per_species`` of each species."""
    label_cache = LabelCache(ShardDataset(data))
    augmentation, photos = Augmentation(empty=0, scene=0), find_background_images(backgrounds)
    views = RenderedViewDataset(
        label_cache, augmentation, size=SIZE, padding=PADDING, seed=0, background_paths=photos
    )
    remaining = dict.fromkeys(SPECIES, max_per_species)
    for index in range(len(label_cache.dataset)):
        view = views[0, index]
        species = label_cache.species[view["species"]]
        if view["present"] and remaining.get(species):
            remaining[species] -= 1
            yield view["image"], species, index


def sample_bootstrap_counts(rng: np.random.Generator, source: np.ndarray) -> np.ndarray:
    """Return (1 + resamples, N) weights: ones, then a cluster bootstrap by ``source`` (N,)."""
    sources, inverse = np.unique(source, return_inverse=True)
    counts = rng.multinomial(len(sources), np.full(len(sources), 1 / len(sources)), _RESAMPLE_COUNT)
    return np.vstack([np.ones(len(sources)), counts])[:, inverse]


def compute_kid(
    x: np.ndarray, y: np.ndarray, x_counts: np.ndarray, y_counts: np.ndarray
) -> np.ndarray:
    """Return the KID of the features ``x`` and ``y`` for each row of their sample weights."""

    def compute_mean_kernel(
        a: np.ndarray, b: np.ndarray, m: np.ndarray, n: np.ndarray
    ) -> np.ndarray:
        kernel = (a.astype(float) @ b.T / a.shape[1] + 1) ** 3
        pairs = 1 - np.eye(len(a)) if a is b else np.ones(kernel.shape)
        return np.asarray((m @ (kernel * pairs) * n).sum(1) / (m @ pairs * n).sum(1))

    within = compute_mean_kernel(x, x, x_counts, x_counts) + compute_mean_kernel(
        y, y, y_counts, y_counts
    )
    return within - 2 * compute_mean_kernel(x, y, x_counts, y_counts)


def _format_interval(values: np.ndarray, spec: str) -> str:
    low, high = np.percentile(values[1:], (2.5, 97.5))
    return f"{values[0]:{spec}} ({low:{spec}} to {high:{spec}})"


def print_report(
    real: Features, new: Features, old: Features | None, halves: Iterable[str]
) -> None:
    """Print a Markdown table."""
    print("| Species | Photos | Real crops | Views | KID |" + " Before | Change |" * bool(old))
    print("|---|---|--:|--:|--:|" + "--:|--:|" * bool(old))
    for species in np.unique(new.species):
        for half in halves:
            rng = np.random.default_rng(0)
            in_half = (real.source % 2 == HALVES.index(half)) if half in HALVES else True
            photos = real.select_rows((real.species == species) & in_half)
            counts = sample_bootstrap_counts(rng, photos.source)
            view_sets = [
                features.select_rows(features.species == species)
                for features in (new, old)
                if features
            ]
            kids = [
                compute_kid(
                    photos.values, views.values, counts, sample_bootstrap_counts(rng, views.source)
                )
                for views in view_sets
            ]
            cells = [species, half, len(photos.values), len(view_sets[0].values)]
            cells += [_format_interval(values, ".2f") for values in kids]
            cells += [_format_interval(kids[0] / kids[1] - 1, "+.0%")] if old else []
            print("|", " | ".join(map(str, cells)), "|")


def save_sheet(labelled_crops: list[Crop], path: Path) -> None:
    """Write a contact sheet of the first crops."""
    sheet = Image.new("RGB", (_SHEET_COLUMNS * SIZE, _SHEET_ROWS * SIZE))
    for index, crop in enumerate(labelled_crops[: _SHEET_COLUMNS * _SHEET_ROWS]):
        row, column = divmod(index, _SHEET_COLUMNS)
        sheet.paste(Image.fromarray(crop[0]), (column * SIZE, row * SIZE))
    sheet.save(path)


def main() -> None:
    """Measure one dataset."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--backgrounds", type=Path, action="append", default=[])
    parser.add_argument("--views", type=int, default=300, help="maximum views per species")
    parser.add_argument("--half", choices=HALVES, help="report only this half of the photos")
    parser.add_argument("--real", type=Path, help="an .npz cache of the photos' features")
    parser.add_argument("--save", type=Path, help="write the views' features, for --against")
    parser.add_argument("--against", type=Path, help="baseline features from --save")
    parser.add_argument("--sheet", type=Path, help="write a contact sheet of the first views")
    options = parser.parse_args()

    encoder = Encoder()
    if options.real and options.real.exists():
        real = Features(**np.load(options.real))
    else:
        real = encoder.encode_crops(iterate_real_crops(options.labels))
        if options.real:
            np.savez(options.real, **vars(real))
    views = list(iterate_training_crops(options.data, options.backgrounds, options.views))
    new = encoder.encode_crops(views)
    if options.save:
        np.savez(options.save, **vars(new))
    if options.sheet:
        save_sheet(views, options.sheet)
    old = options.against and Features(**np.load(options.against))
    print_report(real, new, old, [options.half] if options.half else [*HALVES, "all"])


if __name__ == "__main__":
    main()
