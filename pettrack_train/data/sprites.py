"""Renders cropped to their opaque region, with a shared-memory cache of decoded samples."""

import mmap
import os
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pettrack_train.core import crops
from pettrack_train.data.label_cache import LabelCache
from pettrack_train.data.layers import Layer

SILHOUETTE_STEP = 4  # pixels between the sample points of a silhouette
OCCLUDER_ID = 255  # the mask value of every object that is not an animal


@dataclass(frozen=True)
class Sprite:
    """The region of a render that contains all its opaque pixels.

    Attributes:
        image: (H, W, 4) premultiplied RGBA.
        mask: (H, W) instance ids.
        corner: the (x, y) of the region's first pixel in the render.
        render_size: the width and height of the render.
        silhouettes: for each animal, (N, 2) grid points on its visible pixels, in the render.
    """

    image: np.ndarray
    mask: np.ndarray
    corner: tuple[int, int]
    render_size: tuple[int, int]
    silhouettes: list[np.ndarray]

    @cached_property
    def is_opaque(self) -> bool:
        """Whether ``image`` is a whole render that includes its background."""
        return self.image.shape[1::-1] == self.render_size and self.image[..., 3].min() == 255

    def warp_to_layer(self, matrix: np.ndarray, size: int) -> Layer:
        """Warp into a view of ``size`` pixels. ``matrix`` (2, 3) maps the render to the view.

        Of an opaque sprite, the layer has only the animals.
        """
        image = self.image
        if self.is_opaque:
            image = image * ((self.mask > 0) & (self.mask != OCCLUDER_ID))[..., None]
        sprite_matrix = np.column_stack([matrix[:, :2], matrix[:, 2] + matrix[:, :2] @ self.corner])
        return Layer.from_rgba(
            crops.warp_image(image, sprite_matrix, size, (0, 0, 0, 0)),
            [crops.transform_points(matrix, points) for points in self.silhouettes],
        )


class SpriteCache:
    """Reads sprites. Those that fit in ``max_bytes`` are decoded once for all forked workers."""

    def __init__(self, label_cache: LabelCache, max_bytes: int) -> None:
        self.label_cache, self.max_bytes = label_cache, max_bytes
        slot_bytes = 5 * int(np.prod(label_cache.render_size))  # RGBA and mask
        slot_count = min(len(label_cache.dataset), max_bytes // slot_bytes)
        self._slots = _allocate_shared_array((slot_count, slot_bytes), np.uint8)
        # Left, top, width, height, and a flag that is set once the slot is filled.
        self._regions = _allocate_shared_array((slot_count, 5), np.int32)

    def __reduce__(self) -> tuple[Any, ...]:
        return SpriteCache, (self.label_cache, self.max_bytes)

    def read(self, sample_index: int) -> Sprite:
        """Return the sprite of a sample. It may alias the cache and must not be modified."""
        has_slot = sample_index < len(self._slots)
        if has_slot and self._regions[sample_index, 4]:
            left, top, width, height, _ = self._regions[sample_index].tolist()
            image, mask = self._get_slot(sample_index, width, height)
        else:
            sample = self.label_cache.dataset.read(sample_index, ("image", "mask"))
            left, top, width, height = cv2.boundingRect(cv2.extractChannel(sample.image, 3))
            # The transparent margin absorbs the rows and columns that downsampling drops.
            region = np.s_[top : top + height + 4, left : left + width + 4]
            image = cv2.cvtColor(sample.image[region], cv2.COLOR_RGBA2mRGBA)
            mask = sample.mask[region]
            if has_slot:
                # Concurrent workers write identical bytes, and the flag is set last.
                height, width = mask.shape
                cached_image, cached_mask = self._get_slot(sample_index, width, height)
                cached_image[:], cached_mask[:] = image, mask
                self._regions[sample_index, :4] = left, top, width, height
                self._regions[sample_index, 4] = 1
        offset = SILHOUETTE_STEP // 2
        grid = mask[offset::SILHOUETTE_STEP, offset::SILHOUETTE_STEP]
        grid_origin = np.array([[left + offset], [top + offset]], float)
        silhouettes = [
            (np.array(np.nonzero(grid == index + 1)[::-1]) * SILHOUETTE_STEP + grid_origin).T
            for index in range(len(self.label_cache.get_sample_rows(sample_index)))
        ]
        return Sprite(image, mask, (left, top), self.label_cache.render_size, silhouettes)

    def _get_slot(
        self, sample_index: int, width: int, height: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the image and mask of a slot as writable views."""
        slot, area = self._slots[sample_index], width * height
        image, mask = slot[: 4 * area], slot[4 * area : 5 * area]
        return image.reshape(height, width, 4), mask.reshape(height, width)


def get_cache_memory_limit() -> int:
    """Return a third of this job's memory limit in bytes, or 0 where workers are not forked."""
    if sys.platform != "linux":
        return 0
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    cgroup_path = Path("/sys/fs/cgroup/memory.max")
    if cgroup_path.exists() and (text := cgroup_path.read_text().strip()).isdigit():
        limits.append(int(text))
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE", 0)):
        limits.append(megabytes * 2**20)
    if megabytes := int(os.environ.get("SLURM_MEM_PER_CPU", 0)):
        limits.append(megabytes * 2**20 * len(os.sched_getaffinity(0)))
    return min(limits) // 3


def _allocate_shared_array(shape: tuple[int, int], dtype: type[np.generic]) -> np.ndarray:
    """Return zeros that are shared with forked processes and use no memory until written."""
    byte_count = shape[0] * shape[1] * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, buffer=mmap.mmap(-1, max(byte_count, 1)))
