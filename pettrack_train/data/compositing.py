"""Compositing of full samples onto backgrounds, for evaluation and export."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from pettrack_train.core.paths import StrPath
from pettrack_train.data.backgrounds import (
    BackgroundBank,
    find_background_images,
    read_background,
    sample_square_crop,
)
from pettrack_train.data.environments.environment import Environment
from pettrack_train.data.environments.ground_plane import (
    MIN_CAMERA_HEIGHT,
    GroundPlane,
    align_principal_point,
    draw_ground_shadow,
)
from pettrack_train.data.environments.materials import sample_material
from pettrack_train.data.layers import Layer
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.io.shards.sample import LABEL_FIELDS, ShardSample

_CLIPS_PER_BANK = 128  # a still image counts as a clip
_MAX_BACKGROUND_SIZE = 768  # pixels; larger backgrounds are upsampled
_FLOOR_IMAGE_FRACTION = 0.4  # the bottom of a user's image, which textures the floor
# The floor fades out between these multiples of the farthest animal's distance from the camera.
_FLOOR_FADE_RANGE = (1.6, 2.2)


class Compositor:
    """Gives each still image or clip a background that depends only on its index and ``seed``.

    Args:
        dataset: the source of the samples.
        background_directories: the user's images, which alone texture the backdrop and a floor.
            The default is the dataset's panoramas and procedural textures.
        seed: determines the backgrounds.
        draws_floor: whether the default backgrounds also get a floor with shadows.
    """

    def __init__(
        self,
        dataset: ShardDataset,
        background_directories: Sequence[StrPath] = (),
        seed: int = 0,
        draws_floor: bool = False,
    ) -> None:
        self._dataset, self._seed = dataset, seed
        self._image_paths = find_background_images(background_directories)
        self._draws_floor = draws_floor or bool(self._image_paths)
        self._banks: dict[int, BackgroundBank] = {}
        self._textures: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def __call__(self, sample: ShardSample) -> np.ndarray:
        """Return ``sample.image`` on its background, as (H, W, 3) uint8 RGB."""
        if sample.is_opaque:
            return sample.image[..., :3].copy()
        height, width = sample.image.shape[:2]
        clip_index = sample.sample_index // (self._dataset.clip_frames or 1)
        if clip_index not in self._textures:
            self._textures = {clip_index: self._sample_textures(clip_index, width, height)}
        backdrop, floor_texture = self._textures[clip_index]
        image = backdrop.copy()
        if self._draws_floor:
            labels = self._read_labels(sample.sample_index)
            image = _draw_floor(image, floor_texture, labels)
            for index in range(len(labels.bbox)):
                # Every animal and frame of a clip draws the same light direction.
                rng = np.random.default_rng([self._seed, clip_index, 2])
                ground = _create_ground_plane(labels, index, max(height, width))
                draw_ground_shadow(rng, image, ground, self._dataset.skeleton, is_sunny=False)
        Layer.from_rgba(cv2.cvtColor(sample.image, cv2.COLOR_RGBA2mRGBA)).composite_onto(image)
        return image

    def _read_labels(self, sample_index: int) -> ShardSample:
        optional_fields = ["distortion"] if self._dataset.has_distortion else []
        return self._dataset.read(
            sample_index, ("world_to_camera", *LABEL_FIELDS, *optional_fields)
        )

    def _sample_textures(
        self, clip_index: int, width: int, height: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a clip's (height, width, 3) backdrop and its floor texture."""
        rng, side = np.random.default_rng([self._seed, clip_index]), max(height, width)
        if self._image_paths:
            source = read_background(self._image_paths, int(rng.integers(len(self._image_paths))))
            square = sample_square_crop(rng, source, side)
            floor_source = source[int((1 - _FLOOR_IMAGE_FRACTION) * len(source)) :]
            floor_texture = sample_square_crop(rng, floor_source, side)
        else:
            bank = self._get_bank(clip_index // _CLIPS_PER_BANK, min(side, _MAX_BACKGROUND_SIZE))
            square = np.array(Image.fromarray(bank.sample_background(rng)).resize((side, side)))
            floor_texture = (
                self._sample_floor_material(rng, clip_index) if self._draws_floor else square
            )
        left, top = (side - width) // 2, (side - height) // 2
        return square[top : top + height, left : left + width], floor_texture

    def _sample_floor_material(self, rng: np.random.Generator, clip_index: int) -> np.ndarray:
        """Choose a floor as training does, for the first animal in the clip's first frame."""
        sample = self._dataset.read(clip_index * (self._dataset.clip_frames or 1))
        ground_cover = str(sample.arrays.get("footing", ""))
        ground = _create_ground_plane(sample, 0, max(sample.mask.shape))
        environment = Environment.sample_for_animal(
            rng, ground, str(sample.species[0]), ground_cover
        )
        return sample_material(rng, environment.floor)

    def _get_bank(self, bank_index: int, size: int) -> BackgroundBank:
        if bank_index not in self._banks:
            seed = int(np.random.default_rng([self._seed, bank_index, 1]).integers(2**31))
            bank = BackgroundBank(
                self._dataset.path, (), size, image_count=32, procedural_fraction=0.2, seed=seed
            )
            self._banks = {bank_index: bank}
        return self._banks[bank_index]


def _create_ground_plane(labels: ShardSample, animal_index: int, size: int) -> GroundPlane:
    intrinsics = labels.K
    if "distortion" in labels.arrays:
        intrinsics = align_principal_point(
            intrinsics, labels.keypoints_3d[animal_index, 0], labels.keypoints_2d[animal_index, 0]
        )
    return GroundPlane.from_joints(
        labels.joints_3d[animal_index],
        labels.joint_valid[animal_index],
        float(labels.withers_height[animal_index]),
        intrinsics,
        labels.world_to_camera,
        size,
    )


def _draw_floor(backdrop: np.ndarray, texture: np.ndarray, labels: ShardSample) -> np.ndarray:
    """Return ``backdrop`` (H, W, 3) with ``texture`` tiled over the world's ground plane.

    The texture is fixed in the world, so it follows the camera's motion in a clip.
    """
    rotation, animal_height = labels.world_to_camera[:3, :3], float(labels.withers_height[0])
    camera_position = -labels.world_to_camera[:3, 3] @ rotation
    rows, columns = np.indices(backdrop.shape[:2])
    pixels = np.dstack([columns, rows, np.ones_like(rows)])
    rays = pixels @ (np.linalg.inv(labels.K).T @ rotation)
    camera_height = max(camera_position[2], MIN_CAMERA_HEIGHT * animal_height)
    offsets = rays * (camera_height / np.maximum(-rays[..., 2:], 1e-4))
    # One tile spans four withers heights.
    texels = (camera_position[:2] + offsets[..., :2]) * len(texture) / (4 * animal_height)
    texels = (texels % (2 * len(texture))).astype(np.float32)
    floor = cv2.remap(
        texture, texels[..., 0], texels[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )
    animal_distance = np.linalg.norm(labels.joints_3d[:, 0], axis=1).max() + animal_height
    distances = np.linalg.norm(offsets, axis=2) / animal_distance
    weight = np.interp(distances, _FLOOR_FADE_RANGE, (1, 0)).astype(np.float32)
    return cv2.blendLinear(cv2.GaussianBlur(floor, (1, 3), 0.6), backdrop, weight, 1 - weight)
