"""Strongly augmented views of real images, for self-training on a teacher's pseudo-labels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pettrack_train.core import crops
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.data.framing import Framing
from pettrack_train.data.instance_crops import InstanceCrop
from pettrack_train.data.labels import View, create_empty_labels, create_view_labels, pad_boxes
from pettrack_train.data.layers import sample_occluders
from pettrack_train.data.photometric import PhotometricAugmenter
from pettrack_train.data.textures import draw_background
from pettrack_train.models.augmentation import Augmentation

STRONG_AUGMENTATION = Augmentation(
    scene=0.15, roll=14, box_jitter=0.06, patches=0.5, colour=1.5, grey=0.1, low_resolution=0.35
)
_MAX_SCENE_ZOOM = 2.5  # width of a scene view / width of a crop view
_OCCLUDER_TEXTURE_COUNT = 16
_MIN_BOX_SIDE = 0.04  # unit coordinates


class RealImageViewDataset:
    """Views of ``instances``, indexed by (epoch, instance index).

    The arguments and arrays are those of ``RenderedViewDataset``. Each view also has ``weights``
    (P,), the loss weights of its keypoints. A view of a person is a negative example for the
    detector and the presence output.
    """

    def __init__(
        self,
        instances: Sequence[InstanceCrop],
        skeleton: Skeleton,
        *,
        size: int,
        padding: float,
        seed: int,
        augmentation: Augmentation = STRONG_AUGMENTATION,
        pipeline: Any = None,
    ) -> None:
        self.instances, self.skeleton, self.augmentation = instances, skeleton, augmentation
        self.size, self.padding, self.seed = size, padding, seed
        self._augment_pixels = PhotometricAugmenter(augmentation, size, pipeline)
        rng = np.random.default_rng(seed)
        self._textures = [draw_background(rng, size) for _ in range(_OCCLUDER_TEXTURE_COUNT)]

    def __getitem__(self, key: tuple[int, int]) -> View:
        rng, instance = np.random.default_rng([self.seed, *key, 1]), self.instances[key[1]]
        framing, source = self._sample_framing(rng, instance), instance.image
        image = crops.warp_image(source, framing.matrix, self.size)
        occluders = []
        if rng.random() < self.augmentation.patches:
            texture = self._textures[rng.integers(len(self._textures))]
            occluders = [sample_occluders(rng, texture, framing.box, max_radius=0.2)]
            occluders[0].composite_onto(image)
        image = self._augment_pixels(rng, image)
        source_mask = np.full(source.shape[:2], 255, np.uint8)
        image[crops.warp_image(source_mask, framing.matrix, self.size, (0,)) == 0] = (
            crops.FILL_COLOR
        )
        view = {
            "image": image,
            "box": crops.pixels_to_unit(framing.box, self.size).astype(np.float32),
            "boxes": self._transform_boxes(instance.animal_boxes, framing.matrix),
        }
        if instance.labels is None or instance.keypoint_weights is None:
            view |= create_empty_labels(self.skeleton)
            return view | {
                "weights": view["valid"],
                "present": view["present"] + instance.is_animal,
            }
        order = list(self.skeleton.flip_index) if framing.is_mirrored else slice(None)
        view["weights"] = instance.keypoint_weights[order].astype(np.float32)
        return view | create_view_labels(
            instance.labels, self.skeleton, framing, occluders, self.size
        )

    def _sample_framing(self, rng: np.random.Generator, instance: InstanceCrop) -> Framing:
        augmentation = self.augmentation
        is_mirrored, is_scene = (
            rng.random() < augmentation.mirror,
            rng.random() < augmentation.scene,
        )
        angle = math.radians(rng.normal(0, augmentation.roll / (3 if is_scene else 1)))
        rotation = crops.create_roll_matrix(angle, is_mirrored)
        box = _rotate_box(instance.box, rotation)
        jitter = rng.normal(0, augmentation.box_jitter, 4).clip(-0.2, 0.2)
        box = crop_box = box + np.tile(box[2:] - box[:2], 2) * jitter
        if is_scene:
            margin = (_MAX_SCENE_ZOOM ** rng.random() - 1) * crops.get_longer_side(box)
            top_left_margin = margin * rng.random(2)
            crop_box = box + np.r_[-top_left_margin, margin - top_left_margin]
        crop = crops.create_crop_matrix(crop_box, self.size, self.padding)
        return Framing(
            matrix=np.column_stack([crop[0, 0] * rotation, crop[:, 2]]),
            is_mirrored=is_mirrored,
            image_box=np.array([0, 0, self.size, self.size]) - 0.5,
            box=crops.transform_box(crop, box),
            is_scene=is_scene,
        )

    def _transform_boxes(self, boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """Map ``boxes`` (N, 4) to the view's unit coordinates, and drop those outside it."""
        boxes = np.reshape([_rotate_box(box, matrix[:, :2]) for box in boxes], (-1, 4))
        boxes = crops.pixels_to_unit(boxes + np.tile(matrix[:, 2], 2), self.size).clip(0, 1)
        return pad_boxes(boxes[(boxes[:, 2:] - boxes[:, :2]).min(axis=1) > _MIN_BOX_SIDE])


def _rotate_box(box: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Return the bounding box of the ellipse inscribed in ``box``, after ``linear`` (2, 2).

    Transforming the corners instead would overestimate the box of a rotated animal.
    """
    half_extent = np.linalg.norm(linear * (box[2:] - box[:2]) / 2, axis=1)
    return np.tile(linear @ (box[:2] + box[2:]) / 2, 2) + np.r_[-half_extent, half_extent]
