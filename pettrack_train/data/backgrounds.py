"""A bank of precomputed backgrounds, from which each training view takes a crop."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pettrack_train.core import crops
from pettrack_train.core.paths import StrPath
from pettrack_train.data.textures import draw_background
from pettrack_train.errors import PetTrackError
from pettrack_train.io.images.reader import find_images, read_image
from pettrack_train.io.migrations.datasets import remove_courtyard_dog

logger = logging.getLogger(__name__)

_EAGER_CHECK_COUNT = 64  # images per directory; the others are checked when they are used
_BANK_IMAGE_SCALE = 1.35  # side of a bank image / side of a view
_USER_IMAGE_PROBABILITY = 0.7  # of choosing a user's image rather than a panorama


def find_background_images(directories: Sequence[StrPath]) -> list[Path]:
    """List the images under ``directories``, each of which must contain at least one."""
    paths = []
    for directory in directories:
        matches = find_images(Path(directory))
        matches[:_EAGER_CHECK_COUNT] = [
            path for path in matches[:_EAGER_CHECK_COUNT] if _try_read_image(path) is not None
        ]
        if not matches:
            raise PetTrackError(f"no background images in {directory}")
        paths += matches
    return paths


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def _try_read_image(path: Path) -> np.ndarray | None:
    try:
        return read_image(path).pixels
    except PetTrackError as error:
        _warn_once(f"Skipped a background: {error}")
        return None


def read_background(paths: Sequence[Path], index: int) -> np.ndarray:
    """Read the first readable image from ``paths[index]`` on, cyclically, as (H, W, 3) RGB."""
    for offset in range(len(paths)):
        if (image := _try_read_image(paths[(index + offset) % len(paths)])) is not None:
            return image
    raise PetTrackError(f"none of the {len(paths):,} background images can be read")


def read_panoramas(dataset_directory: Path) -> list[np.ndarray]:
    """Read the equirectangular RGB panoramas of a dataset."""
    paths = sorted(dataset_directory.glob("backgrounds/panorama-*.jpg"))
    return [remove_courtyard_dog(read_image(path).pixels) for path in paths]


def render_panorama_view(
    panorama: np.ndarray, size: int, yaw: float, pitch: float, field_of_view: float
) -> np.ndarray:
    """Render a (size, size, 3) pinhole view of an equirectangular ``panorama``.

    Angles are in radians, and a positive ``pitch`` looks up.
    """
    offsets = (np.arange(size, dtype=np.float32) * 2 + 1 - size) / size * np.tan(field_of_view / 2)
    rays = np.stack([*np.meshgrid(offsets, offsets), np.ones((size, size))], axis=-1)
    rotation = Rotation.from_euler("xy", (pitch, yaw)).as_matrix()
    x, y, z = np.moveaxis((rays @ rotation.T).astype(np.float32), -1, 0)
    height, width = panorama.shape[:2]
    columns = (np.arctan2(x, z) / (2 * np.pi) + 0.5) * width - 0.5
    rows = np.clip((np.arctan2(y, np.hypot(x, z)) / np.pi + 0.5) * height - 0.5, 0, height - 1)
    return cv2.remap(panorama, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


class BackgroundBank:
    """Views of a dataset's panoramas, crops of the user's images and procedural textures.

    Args:
        dataset_directory: the dataset whose panoramas are used.
        image_paths: the user's background images.
        size: side of a sampled background, in pixels.
        image_count: number of images in the bank.
        procedural_fraction: expected fraction of them that are procedural.
        seed: determines the images.
    """

    def __init__(
        self,
        dataset_directory: Path,
        image_paths: Sequence[Path],
        size: int,
        image_count: int,
        procedural_fraction: float,
        seed: int,
    ) -> None:
        self.size = size
        side = round(size * _BANK_IMAGE_SCALE)
        panoramas = read_panoramas(dataset_directory)
        path_order = np.random.default_rng(seed).permutation(len(image_paths)).tolist()

        def create_image(index: int) -> np.ndarray:
            rng = np.random.default_rng([seed, index])
            if rng.random() < procedural_fraction or not (panoramas or image_paths):
                return draw_background(rng, side)
            if image_paths and (not panoramas or rng.random() < _USER_IMAGE_PROBABILITY):
                image = read_background(image_paths, path_order[index % len(image_paths)])
                return sample_square_crop(rng, image, side)
            # Yaw, pitch and field of view.
            angles = np.radians([rng.uniform(0, 360), rng.normal(-12, 15), rng.uniform(45, 110)])
            return render_panorama_view(panoramas[rng.integers(len(panoramas))], side, *angles)

        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            self.images = np.fromiter(
                pool.map(create_image, range(image_count)),
                np.dtype((np.uint8, (side, side, 3))),
                image_count,
            )

    def sample_background(self, rng: np.random.Generator) -> np.ndarray:
        """Return a random (size, size, 3) crop, which may alias the bank's memory."""
        image_draw, x_draw, y_draw, flip_draw = rng.random(4)
        offset_count = self.images.shape[1] - self.size + 1
        left, top = int(x_draw * offset_count), int(y_draw * offset_count)
        image = self.images[int(image_draw * len(self.images))]
        crop = image[top : top + self.size, left : left + self.size]
        return cv2.flip(crop, 1) if flip_draw < 0.5 else crop


def sample_square_crop(rng: np.random.Generator, image: np.ndarray, size: int) -> np.ndarray:
    """Resize a random square, 45 to 100% of the shorter side of ``image``, to ``size``."""
    extent = np.array(image.shape[1::-1]) - 1
    side = max(extent.min() * rng.uniform(0.45, 1), 1e-3)
    corner = rng.random(2) * (extent - side)
    matrix = crops.create_crop_matrix(np.r_[corner, corner + side], size)
    return crops.warp_image(image, matrix, size)
