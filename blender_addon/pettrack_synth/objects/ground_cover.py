"""Geometry on the ground under an animal: grass, sand, bedding, a seat or a hurdle."""

import numpy as np

from ..animal.skeleton import JOINT_PARTS, KEYPOINT_INDEX
from ..geometry.primitives import (
    TILE_SIZE,
    TILE_V,
    Patch,
    build_tube,
    compute_unit_circle,
    create_uniform_tile,
)
from ..geometry.rotations import compute_azimuth, euler_to_matrix
from ..scene.types import Animal
from .clothing import BRIGHT_COLOURS, WHITE, sample_cloth_tile, sample_colour

_GRASS_COLOURS = ((0.1, 0.19, 0.035), (0.16, 0.24, 0.05), (0.27, 0.26, 0.1))
_SAND_COLOURS = ((0.48, 0.38, 0.24), (0.29, 0.21, 0.13), (0.36, 0.33, 0.28))
_TUFT_COUNT, _BLADES_PER_TUFT, _HEAP_COUNT = 20, 12, 10
_GRASS_LENGTH_RANGE = (0.04, 0.16)  # metres
_MAX_CONTACT_HEIGHT = 0.06  # withers heights above the lowest vertex
_CUSHION_RING_RADII = np.array([0.0, 0.25, 0.45, 0.6, 0.72, 0.83, 0.92, 0.98, 1.0])
_CUSHION_SEGMENT_COUNT = 28


def _sample_contact_points(rng: np.random.Generator, animal: Animal, count: int) -> np.ndarray:
    """Return ``count`` points (count, 3) on the ground under the lowest vertices of ``animal``."""
    vertices = animal.skin.vertices[::4]
    max_z = vertices[:, 2].min() + _MAX_CONTACT_HEIGHT * animal.withers_height
    return rng.choice(vertices[vertices[:, 2] < max_z], count) * (1, 1, 0)


def build_grass(rng: np.random.Generator, animal: Animal, camera_azimuth: float) -> Patch:
    """Return tufts around the feet, as billboards that face ``camera_azimuth`` in degrees."""
    height = animal.withers_height
    length = min(rng.uniform(*_GRASS_LENGTH_RANGE), 0.25 * height)
    tufts = _sample_contact_points(rng, animal, _TUFT_COUNT)
    tufts += rng.normal(0, 0.09 * height, tufts.shape) * (1, 1, 0)
    roots = np.repeat(tufts, _BLADES_PER_TUFT, 0)
    roots += rng.normal(0, 0.3 * length, roots.shape) * (1, 1, 0)
    tips = roots + length * rng.normal((0, 0, 0.8), (0.3, 0.3, 0.2), roots.shape)
    half_width = euler_to_matrix(camera_azimuth)[:, 1] * (0.001 + 0.003 * height)
    edge_offsets = np.array([[-1, 1], [-0.2, 0.2]])[..., None] * half_width
    tile = (0.7 + 1.1 * TILE_V[..., None]) * sample_colour(rng, _GRASS_COLOURS)
    return Patch(np.stack([roots, tips], 1)[:, :, None] + edge_offsets, tile, is_closed=False)


def build_sand(rng: np.random.Generator, animal: Animal) -> Patch:
    """Return low heaps of sand around the feet."""
    sizes = animal.withers_height * rng.uniform((0.06, 0.015), (0.13, 0.04), (_HEAP_COUNT, 2))
    widths, heights = sizes.T[..., None, None]
    jitter = rng.uniform(0.75, 1.25, (_HEAP_COUNT, 4, 9))
    radii = np.array([[1], [0.55], [0.25], [0]]) * jitter * widths
    z = np.array([[0], [0.45], [0.9], [1]]) * heights * np.ones(9)
    heaps = np.concatenate([radii[..., None] * compute_unit_circle(9), z[..., None]], -1)
    tile = sample_colour(rng, _SAND_COLOURS) * rng.lognormal(0, 0.15, (TILE_SIZE, TILE_SIZE, 1))
    return Patch(heaps + _sample_contact_points(rng, animal, _HEAP_COUNT)[:, None, None], tile)


def _build_cushion(
    rng: np.random.Generator,
    center: np.ndarray,
    axes: np.ndarray,
    heights: np.ndarray,
    exponent: float,
) -> Patch:
    """Return a cloth height field over concentric superellipses.

    Args:
        rng: Source of the cloth's colour and pattern.
        center: (3,) centre; its z is ignored.
        axes: (2, 3) semi-axes of the outline.
        heights: (rings, segments) z in metres, from the centre outwards.
        exponent: Of the superellipse: 2 is an ellipse, and larger values approach a rectangle.
    """
    directions = compute_unit_circle(_CUSHION_SEGMENT_COUNT)
    outline = directions / np.linalg.norm(directions, exponent, axis=1, keepdims=True)
    points = center * (1, 1, 0) + _CUSHION_RING_RADII[:, None, None] * outline @ axes
    points[..., 2] = heights
    tile = sample_cloth_tile(rng, sample_colour(rng) * 0.8 + 0.04, 0.3)
    return Patch(points[::-1], tile.swapaxes(0, 1))


def build_bedding(rng: np.random.Generator, animal: Animal) -> Patch:
    """Return a creased blanket, or a bed with a rim, under a resting ``animal``."""
    height = animal.withers_height
    low, high = np.percentile(animal.skin.vertices[::8, :2], (2, 98), axis=0)
    radii = (high - low) * rng.uniform(0.6, 0.8) + 0.15 * height
    grid = _CUSHION_RING_RADII[:, None, None] * compute_unit_circle(_CUSHION_SEGMENT_COUNT)
    x_frequency, y_frequency, phase = rng.normal(0, 5, (3, 4, 1, 1))
    folds = np.abs(np.sin(x_frequency * grid[..., 0] + y_frequency * grid[..., 1] + phase)).mean(0)
    has_rim = rng.random() < 0.4
    profile = [0.05, 0.05, 0.05, 0.07, 0.2, 0.3, 0.27, 0.15, 0] if has_rim else [0.07] * 8 + [0]
    heights = height * np.c_[profile] * (0.8 + 0.3 * folds if has_rim else 0.1 + 2.2 * folds**2)
    center, axes = np.r_[(low + high) / 2, 0], np.eye(2, 3) * radii[:, None]
    return _build_cushion(rng, center, axes, heights, exponent=2 if has_rim else 4)


def build_seat(rng: np.random.Generator, animal: Animal) -> Patch:
    """Return a seat under the trunk of an ``animal`` whose front legs hang over its edge."""
    height, keypoints = animal.withers_height, animal.body.keypoints
    pelvis, chest = keypoints[[KEYPOINT_INDEX["pelvis"], KEYPOINT_INDEX["chest"]]]
    rotation = euler_to_matrix(compute_azimuth(chest - pelvis))
    forward = rotation[:, 0]
    spine_joints = [KEYPOINT_INDEX[name] for name in ("loin", "back", "chest")]
    spine_weights = animal.model.weights[:, spine_joints].sum(1)
    trunk = animal.skin.vertices[spine_weights >= 0.6 * spine_weights.max()]
    top = max(trunk[:, 2].min() + 0.05 * height, 0.05 * height)
    is_front_leg = np.char.endswith(JOINT_PARTS, "front_leg")
    edge = (keypoints[: len(is_front_leg)][is_front_leg] @ forward).min() - 0.02 * height
    half_length = np.linalg.norm(chest - pelvis) / 2 + height * rng.uniform(0.3, 0.5)
    center = pelvis + forward * (edge - half_length - pelvis @ forward)
    axes = rotation.T[:2] * np.c_[[half_length, height * rng.uniform(0.6, 1)]]
    heights = top * np.c_[[1, 1, 1, 1, 1, 1, 0.97, 0.8, 0]]
    return _build_cushion(rng, center, axes, heights, exponent=6)


def build_hurdle(rng: np.random.Generator, animal: Animal) -> list[Patch]:
    """Return striped poles between two posts, under an ``animal`` that jumps along +x."""
    height, vertices = animal.withers_height, animal.skin.vertices
    x = animal.body.keypoints[KEYPOINT_INDEX["back"], 0]
    distances = np.abs(vertices[:, 0] - x)
    belly_z = vertices[distances < distances.min() + 0.12 * height, 2].min()
    top = belly_z - height * rng.uniform(0.06, 0.15)
    pole_heights = top * np.linspace(1, 0.25, rng.integers(2, 5))
    half_width = height * rng.uniform(0.7, 1)
    poles = [[(x, side * half_width, z) for side in (-1, 1)] for z in pole_heights]
    posts = [[(x, side * half_width, z) for z in (0, top + 0.3 * height)] for side in (-1, 1)]
    stripes = np.where(TILE_V[..., None] * 7 % 2 < 1, WHITE, sample_colour(rng, BRIGHT_COLOURS))
    return [
        build_tube(poles, 0.03 * height, stripes, side_count=6),
        build_tube(posts, 0.04 * height, create_uniform_tile(WHITE), (1, 1, 0), side_count=4),
    ]
