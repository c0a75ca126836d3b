"""Augmented training views of rendered samples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pettrack_train.core import crops
from pettrack_train.data.backgrounds import BackgroundBank
from pettrack_train.data.framing import MIN_SILHOUETTE_POINTS, sample_framing
from pettrack_train.data.label_cache import LabelCache
from pettrack_train.data.labels import (
    AnimalLabels,
    View,
    create_empty_labels,
    create_view_labels,
    pad_boxes,
)
from pettrack_train.data.layers import Layer, apply_uneven_lighting, feather_edges, sample_occluders
from pettrack_train.data.photometric import PhotometricAugmenter
from pettrack_train.data.scene_sampler import SceneLayer, SceneSampler
from pettrack_train.data.sprites import SILHOUETTE_STEP, SpriteCache
from pettrack_train.models.augmentation import Augmentation

_MAX_OCCLUDED_FRACTION = 0.5  # of the target's silhouette


class RenderedViewDataset:
    """Views indexed by (epoch, sample index). Each depends only on that key and ``seed``.

    A view has the labels of :mod:`pettrack_train.data.labels`, ``image`` (size, size, 3) uint8,
    ``box`` (4,) for the target animal, and zero-padded ``boxes`` for all visible animals.

    Args:
        label_cache: the dataset's labels.
        augmentation: the probabilities and strengths of the augmentations.
        size: side of a view, in pixels.
        padding: side of a crop divided by the longer side of the animal's box.
        seed: determines the augmentations and the background bank.
        background_paths: the user's background images.
        background_bank: an existing bank, or the number of images for a new one.
        cache_bytes: memory for decoded samples.
        species: the model's species. The default is the dataset's.
        pipeline: a result of ``read_pipeline``, in place of the built-in photometric pipeline.
    """

    def __init__(
        self,
        label_cache: LabelCache,
        augmentation: Augmentation,
        *,
        size: int,
        padding: float,
        seed: int,
        background_paths: Sequence[Path] = (),
        background_bank: int | BackgroundBank = 256,
        cache_bytes: int = 0,
        species: Sequence[str] = (),
        pipeline: Any = None,
    ) -> None:
        self.label_cache, self.augmentation = label_cache, augmentation
        self.size, self.padding, self.seed = size, padding, seed
        if isinstance(background_bank, int):
            background_bank = BackgroundBank(
                label_cache.dataset.path,
                background_paths,
                size,
                image_count=background_bank,
                procedural_fraction=augmentation.procedural,
                seed=seed,
            )
        self.backgrounds, self.species = background_bank, species or label_cache.species
        self.sprites = SpriteCache(label_cache, cache_bytes)
        self._augment_pixels = PhotometricAugmenter(augmentation, size, pipeline)
        self._head_indices = label_cache.skeleton.get_subtree("head")
        self._scenes = SceneSampler(self.sprites, background_bank, augmentation)

    def __getitem__(self, key: tuple[int, int]) -> View:
        epoch, sample_index = key
        rng = np.random.default_rng([self.seed, epoch, sample_index])
        if rng.random() < self.augmentation.empty:
            return self._create_empty_view(rng)
        sprite = self.sprites.read(sample_index)
        point_counts = np.array([len(points) for points in sprite.silhouettes])
        visible_animals = np.flatnonzero(point_counts >= MIN_SILHOUETTE_POINTS)
        if not len(visible_animals):
            return self._create_empty_view(rng)
        animal_index = int(visible_animals[rng.integers(len(visible_animals))])
        row = self.label_cache.get_sample_rows(sample_index)[animal_index]
        animal = AnimalLabels.from_label_cache(self.label_cache, row, self.species)
        is_in_image = animal.visibility[self._head_indices] > 0
        framing = sample_framing(
            rng,
            self.augmentation,
            sprite.silhouettes[animal_index],
            sprite,
            head_keypoints=animal.keypoints_2d[self._head_indices][is_in_image],
            size=self.size,
            padding=self.padding,
        )
        target = sprite.warp_to_layer(framing.matrix, self.size)
        silhouette = target.silhouettes[animal_index]
        backdrop = None
        if sprite.is_opaque:
            backdrop = crops.warp_image(sprite.image[..., :3].copy(), framing.matrix, self.size)
        image, scene = self._scenes.sample_scene(
            rng, framing, row, target, silhouette[:, 1].max(), backdrop
        )
        silhouette = silhouette[crops.is_inside_box(silhouette, framing.image_box)]
        background, foreground = _split_by_depth(scene, silhouette)
        if rng.random() < self.augmentation.dapple:
            target = apply_uneven_lighting(rng, target, self.backgrounds.sample_background(rng))
        if rng.random() < self.augmentation.feather:
            target = feather_edges(rng, target)
        layers = [*background, target, *foreground]
        view = self._composite_view(rng, image, layers, framing.image_box, framing.box)
        # Half the spacing of the silhouette points in the view.
        margin = SILHOUETTE_STEP / 2 * float(np.hypot(*framing.matrix[:, 0]))
        view["boxes"] = self._compute_visible_boxes(layers, framing.image_box, margin)
        skeleton = self.label_cache.skeleton
        return view | create_view_labels(animal, skeleton, framing, foreground, self.size)

    def _create_empty_view(self, rng: np.random.Generator) -> View:
        """Create a negative example, with a box on the background or on flat shapes."""
        center = (self.size - 1) / 2
        half_extent = rng.permutation([1, rng.uniform(0.4, 1)]) * self.size / 2
        box = center + np.concatenate([-half_extent, half_extent]) / self.padding
        image_half_extent = half_extent if rng.random() < 0.5 else np.full(2, self.size / 2)
        image_box = center + np.concatenate([-image_half_extent, image_half_extent])
        layers = [
            sample_occluders(rng, self._scenes.sample_background(rng), box, max_radius=0.5)
            for _ in range(rng.integers(3))
        ]
        view = self._composite_view(
            rng, self._scenes.sample_empty_scene(rng), layers, image_box, box
        )
        return view | {"boxes": pad_boxes([])} | create_empty_labels(self.label_cache.skeleton)

    def _composite_view(
        self,
        rng: np.random.Generator,
        image: np.ndarray,
        layers: list[Layer],
        image_box: np.ndarray,
        box: np.ndarray,
    ) -> View:
        """Composite ``layers`` onto ``image``, augment it, and pad it outside ``image_box``."""
        for layer in layers:
            layer.composite_onto(image)
        image = self._augment_pixels(rng, image)
        left, top, right, bottom = (max(0, round(edge + 0.5)) for edge in image_box.tolist())
        margins = (top, self.size - bottom, left, self.size - right)
        if any(margins) and right > left and bottom > top:
            region = image[top:bottom, left:right]
            image = cv2.copyMakeBorder(
                region, *margins, cv2.BORDER_CONSTANT, value=crops.FILL_COLOR
            )
        return {"image": image, "box": crops.pixels_to_unit(box, self.size).astype(np.float32)}

    def _compute_visible_boxes(
        self, layers: list[Layer], image_box: np.ndarray, margin: float
    ) -> np.ndarray:
        """Return the unit box of each animal's unoccluded part. ``layers`` is back to front."""
        boxes = []
        for index, layer in enumerate(layers):
            for points in layer.silhouettes:
                is_visible = crops.is_inside_box(points, image_box)
                for occluder in layers[index + 1 :]:
                    is_visible &= ~occluder.is_opaque_at(points)
                if is_visible.sum() >= MIN_SILHOUETTE_POINTS:
                    box = crops.compute_bounding_box(points[is_visible], margin)
                    boxes.append(crops.pixels_to_unit(box, self.size))
        return pad_boxes(boxes)


def _split_by_depth(
    scene: list[SceneLayer], silhouette: np.ndarray
) -> tuple[list[Layer], list[Layer]]:
    """Return the layers behind and in front of the target, whose points are ``silhouette``.

    A foreground layer is moved behind the target if it would occlude too much of it.
    """
    background, foreground, is_occluded = [], [], np.zeros(len(silhouette), bool)
    for layer, is_in_front in scene:
        would_be_occluded = is_occluded | layer.is_opaque_at(silhouette)
        if is_in_front and would_be_occluded.sum() <= _MAX_OCCLUDED_FRACTION * len(silhouette):
            is_occluded = would_be_occluded
            foreground.append(layer)
        else:
            background.append(layer)
    return background, foreground
