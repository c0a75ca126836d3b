"""Geometric augmentation: the roll, flip, simulated image border and crop of a view.

Boxes are corners (left, top, right, bottom).
"""

import math
from dataclasses import dataclass

import numpy as np

from pettrack_train.core import crops
from pettrack_train.data.sprites import OCCLUDER_ID, SILHOUETTE_STEP, Sprite
from pettrack_train.models.augmentation import Augmentation

MIN_SILHOUETTE_POINTS = 6  # an animal with fewer counts as invisible
_OUTWARD_SIGNS = np.array([-1.0, -1.0, 1.0, 1.0])
_UNBOUNDED_BOX = _OUTWARD_SIGNS * 1e6
_MIN_CLOSE_UP_HEAD_SIZE = 28  # pixels of the render
_MAX_TRUNCATED_OCCLUDER_WIDTH = 0.06  # fraction of the sprite's height, enough for a leash

type TruncatedEdge = tuple[np.ndarray, np.ndarray]
"""The outward normal (2,) and the endpoints (2, 2) of a cut along the border of a render."""


@dataclass(frozen=True)
class Framing:
    """The geometry of a view of one animal, in the view's pixels.

    Attributes:
        matrix: (2, 3) from the pixels of the source image.
        is_mirrored: whether ``matrix`` includes a horizontal flip.
        image_box: the simulated image. The view is padded outside it.
        box: the animal's visible part, jittered like an annotator's or a detector's box.
        is_scene: whether the view shows the full image instead of a crop around ``box``.
    """

    matrix: np.ndarray
    is_mirrored: bool
    image_box: np.ndarray
    box: np.ndarray
    is_scene: bool


def sample_framing(
    rng: np.random.Generator,
    augmentation: Augmentation,
    silhouette: np.ndarray,
    sprite: Sprite,
    head_keypoints: np.ndarray,
    size: int,
    padding: float,
) -> Framing:
    """Sample the framing of one animal of ``sprite``.

    ``silhouette`` (N, 2) and ``head_keypoints`` (K, 2) are in the render's pixels. The view is
    ``size`` pixels wide, and ``padding`` times the longer side of the animal's box.
    """
    is_mirrored, is_tumbled, is_close_up, is_cut, is_scene = (
        rng.random() < getattr(augmentation, name)
        for name in ("mirror", "tumble", "close_up", "cut", "scene")
    )
    edges = find_truncated_edges(sprite)
    angle = math.radians(rng.normal(0, augmentation.roll / 3 if edges else augmentation.roll))
    if is_tumbled and not edges:
        angle = rng.uniform(-math.pi, math.pi)
    rotation = crops.create_roll_matrix(angle, is_mirrored)
    points = silhouette @ rotation.T

    limits = [_exclude_truncated_edges(edges, rotation)] if edges else []
    head_size = np.ptp(head_keypoints, axis=0).max() if len(head_keypoints) else 0
    if is_close_up and head_size > _MIN_CLOSE_UP_HEAD_SIZE:
        head_box = crops.compute_bounding_box(head_keypoints @ rotation.T)
        limits.append(_sample_margins(rng, head_box, 0.1, 1.1))
    elif is_cut and not edges:
        limits.append(_sample_truncation(rng, crops.compute_bounding_box(points)))
    image_box = _UNBOUNDED_BOX
    for limit in limits:
        keep_mask = crops.is_inside_box(points, limit)
        if keep_mask.sum() >= MIN_SILHOUETTE_POINTS:
            image_box, points = crops.intersect_boxes(image_box, limit), points[keep_mask]

    box = crops.compute_bounding_box(points, SILHOUETTE_STEP / 2)
    if is_scene:
        borders = _sample_scene_box(rng, box)
    else:  # each border is close to the animal with probability 0.3
        close_borders = _sample_margins(rng, box, 0, 0.25)
        borders = np.where(rng.random(4) < 0.3, close_borders, _UNBOUNDED_BOX)
    image_box = crops.intersect_boxes(image_box, borders)
    jitter = rng.normal(0.2 * augmentation.box_jitter, augmentation.box_jitter, 4).clip(-0.25, 0.5)
    box = box + _OUTWARD_SIGNS * np.tile(box[2:] - box[:2], 2) * jitter
    box = crops.intersect_boxes(box, image_box)

    crop_box, crop_padding = (image_box, 1.0) if is_scene else (box, padding)
    crop = crops.create_crop_matrix(crop_box, size, crop_padding)
    view_box = np.array([0, 0, size, size]) - 0.5
    return Framing(
        matrix=np.column_stack([crop[0, 0] * rotation, crop[:, 2]]),
        is_mirrored=is_mirrored,
        image_box=crops.intersect_boxes(crops.transform_box(crop, image_box), view_box),
        box=crops.transform_box(crop, box),
        is_scene=is_scene,
    )


def sample_companion_matrix(
    rng: np.random.Generator, framing: Framing, silhouette: np.ndarray, roll_std_degrees: float
) -> np.ndarray:
    """Sample a (2, 3) matrix that moves ``silhouette`` (N, 2) near the framed animal."""
    angle = math.radians(rng.normal(0, roll_std_degrees))
    rotation = crops.create_roll_matrix(angle, rng.random() < 0.5)
    source_box = crops.compute_bounding_box(silhouette @ rotation.T, SILHOUETTE_STEP / 2)
    box, image_box = framing.box, framing.image_box
    side = crops.get_longer_side(box) * math.exp(rng.normal(-0.1, 0.3))
    if framing.is_scene and rng.random() < 0.7:
        center = image_box[:2] + rng.uniform(0.05, 0.95, 2) * (image_box[2:] - image_box[:2])
    else:  # on a flattened ellipse; the boxes touch at a distance of 1
        bearing, distance = rng.uniform(0, 2 * math.pi), rng.uniform(0.35, 0.9)
        offset = distance * np.array([math.cos(bearing), 0.6 * math.sin(bearing)])
        center = (box[:2] + box[2:]) / 2 + offset * (box[2:] - box[:2] + side) / 2
    scale = side / crops.get_longer_side(source_box)
    translation = center - scale * (source_box[:2] + source_box[2:]) / 2
    return np.column_stack([scale * rotation, translation])


def find_truncated_edges(sprite: Sprite) -> list[TruncatedEdge]:
    """Find the borders of the render that cut through an animal or a wide occluder."""
    mask, (left, top) = sprite.mask, sprite.corner
    edges = []
    for instance_ids, axis, coordinate, sign in (
        (mask[:, 0], 0, left, -1),
        (mask[:, -1], 0, left + mask.shape[1] - 1, 1),
        (mask[0], 1, top, -1),
        (mask[-1], 1, top + mask.shape[0] - 1, 1),
    ):
        indices = np.flatnonzero(instance_ids)
        if coordinate in (0, sprite.render_size[axis] - 1) and (
            (instance_ids[indices] != OCCLUDER_ID).any()
            or len(indices) > _MAX_TRUNCATED_OCCLUDER_WIDTH * len(mask)
        ):
            endpoints = np.full((2, 2), float(coordinate))
            endpoints[:, 1 - axis] = indices[[0, -1]] + sprite.corner[1 - axis]
            edges.append((sign * np.eye(2)[axis], endpoints))
    return edges


def _exclude_truncated_edges(edges: list[TruncatedEdge], rotation: np.ndarray) -> np.ndarray:
    """Return a box that excludes the rotated ``edges``, which would show as straight cuts."""
    box = _UNBOUNDED_BOX.copy()
    for normal, endpoints in edges:
        rotated_normal = rotation @ normal
        axis = int(np.abs(rotated_normal).argmax())
        coordinates = endpoints @ rotation[axis]
        if rotated_normal[axis] > 0:
            box[2 + axis] = coordinates.min()
        else:
            box[axis] = coordinates.max()
    return box


def _sample_margins(
    rng: np.random.Generator, box: np.ndarray, low: float, high: float
) -> np.ndarray:
    """Move each edge of ``box`` outward by ``low`` to ``high`` times its longer side."""
    return box + _OUTWARD_SIGNS * crops.get_longer_side(box) * rng.uniform(low, high, 4)


def _sample_truncation(rng: np.random.Generator, box: np.ndarray) -> np.ndarray:
    """Sample an image box that cuts one or two sides off ``box``, most often the bottom."""
    # Cumulative probabilities of the left, top and right sides.
    sides = np.searchsorted((0.25, 0.33, 0.58), rng.random(rng.integers(1, 3)))
    depths = np.tile(box[2:] - box[:2], 2) * rng.uniform(0.05, 0.45, 4)
    if np.ptp(sides) == 2:  # full cuts on opposite sides would leave only a strip
        depths /= 2
    image_box = _UNBOUNDED_BOX.copy()
    image_box[sides] = (box - _OUTWARD_SIGNS * depths)[sides]
    return image_box


def _sample_scene_box(rng: np.random.Generator, box: np.ndarray) -> np.ndarray:
    """Sample an image box that contains ``box`` and is up to 6.7 times as large."""
    extent = box[2:] - box[:2]
    aspect = np.array([math.exp(rng.normal(0.15, 0.35)), 1.0])
    margin = aspect * (extent / aspect).max() * math.exp(1.9 * rng.random() ** 1.5) - extent
    top_left_margin = margin * rng.random(2)
    return np.concatenate([box[:2] - top_left_margin, box[2:] + margin - top_left_margin])
