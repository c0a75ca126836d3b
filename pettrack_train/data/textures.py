"""Procedural backgrounds with the edges and detail of photos: clutter, grass, tiles and noise.

Each ``draw_*`` function returns a (size, size, 3) uint8 RGB image. The coefficients were chosen
by eye.
"""

import cv2
import numpy as np

_NATURAL_COLORS = np.array(
    [(90, 120, 50), (130, 140, 70), (140, 110, 75), (195, 175, 140), (130, 130, 130), (60, 80, 40)]
)


def draw_background(rng: np.random.Generator, size: int) -> np.ndarray:
    """Draw one texture, or two that meet at a horizon with the upper one blurred."""
    image = _draw_texture(rng, size)
    if rng.random() < 0.6:
        horizon = int(size * rng.uniform(0.25, 0.7))
        distant = cv2.GaussianBlur(_draw_texture(rng, size), (0, 0), rng.uniform(0.4, 3))
        image[:horizon] = distant[:horizon]
    return image


def _draw_texture(rng: np.random.Generator, size: int) -> np.ndarray:
    """Draw a random pattern under uneven lighting."""
    patterns = (_draw_dead_leaves, _draw_dead_leaves, _draw_strokes, _draw_tiles, _draw_clouds)
    image = patterns[rng.integers(len(patterns))](rng, size)
    gain = _sample_fractal_noise(rng, size) * rng.uniform(0.05, 0.3) + 1
    return cv2.convertScaleAbs(image * np.maximum(gain, 0)[..., None])


def _sample_palette(rng: np.random.Generator, color_count: int) -> np.ndarray:
    """Sample (color_count, 3) variations of a few natural or random base colors."""
    if rng.random() < 0.5:
        base_colors = _NATURAL_COLORS[rng.integers(len(_NATURAL_COLORS), size=2)].astype(float)
    else:
        base_colors = rng.uniform(30, 220, (5, 1)) + rng.normal(0, rng.uniform(5, 55), (5, 3))
    colors = base_colors[rng.integers(len(base_colors), size=color_count)]
    colors *= rng.lognormal(0, 0.25, (color_count, 1))
    return np.clip(colors + rng.normal(0, 6, (color_count, 3)), 0, 255)


def _sample_fractal_noise(rng: np.random.Generator, size: int) -> np.ndarray:
    """Sample (size, size) unit-variance value noise, summed over octaves."""
    persistence, resolution, amplitude = rng.uniform(0.6, 1.0), 3, 1.0
    noise: np.ndarray = rng.standard_normal((resolution, resolution), np.float32)
    while resolution < size:
        resolution, amplitude = min(2 * resolution, size), amplitude * persistence
        noise = cv2.resize(noise, (resolution, resolution), interpolation=cv2.INTER_CUBIC)
        noise = noise + amplitude * rng.standard_normal(noise.shape, np.float32)
    return noise / noise.std()


def _draw_clouds(rng: np.random.Generator, size: int) -> np.ndarray:
    """Blend two colors by fractal noise."""
    first, second = _sample_palette(rng, 2).astype(np.float32)
    weight = np.clip(0.5 + _sample_fractal_noise(rng, size) * rng.uniform(0.2, 1.5), 0, 1)
    return (first + weight[..., None] * (second - first)).astype(np.uint8)


def _draw_dead_leaves(rng: np.random.Generator, size: int) -> np.ndarray:
    """Draw the dead leaves model: overlapping shapes whose sizes follow a power law."""
    count, rectangle_probability = int(rng.integers(30, 500)), rng.random()
    colors = _sample_palette(rng, count + 1).tolist()
    image = np.full((size, size, 3), colors.pop(), np.uint8)
    radii = np.sort(size * np.minimum(0.3 / np.sqrt(count) / rng.random(count) ** 0.7, 0.4))[::-1]
    half_sizes = (radii[:, None] * rng.uniform(0.15, 1.3, (count, 2)) + 1).astype(int).tolist()
    centers = rng.integers(size, size=(count, 2)).tolist()
    shapes = zip(colors, centers, half_sizes, rng.random(count), strict=True)
    for color, (x, y), (dx, dy), draw in shapes:
        if draw < rectangle_probability:
            cv2.rectangle(image, (x - dx, y - dy), (x + dx, y + dy), color, -1)
        else:  # the same draw also gives the angle
            cv2.ellipse(image, (x, y), (dx, dy), draw * 3600, 0, 360, color, -1, cv2.LINE_AA)
    return image


def _draw_strokes(rng: np.random.Generator, size: int) -> np.ndarray:
    """Draw short lines that resemble grass, straw or twigs."""
    colors = _sample_palette(rng, 25).tolist()
    image = np.full((size, size, 3), colors.pop(), np.uint8)
    length, angle_std = size * rng.uniform(0.01, 0.12), rng.uniform(0.15, 1.5)
    for color in colors:
        starts = rng.uniform(0, size + length, (120, 2)) - (length / 2, 0)
        angles = rng.normal(0, angle_std, len(starts))
        ends = starts + length * np.stack([np.sin(angles), -np.cos(angles)], axis=1)
        lines = np.stack([starts, ends], axis=1).astype(np.int32)
        cv2.polylines(image, list(lines), False, color, 1, cv2.LINE_AA)
    return image


def _draw_tiles(rng: np.random.Generator, size: int) -> np.ndarray:
    """Draw a grid in perspective that resembles tiles, planks or cloth."""
    row_count, column_count = np.exp(rng.uniform(0.5, 3.5, 2)).astype(int)
    tiles = _sample_palette(rng, row_count * column_count).reshape(row_count, column_count, 3)
    tiles += rng.random() * (tiles.mean(axis=(0, 1)) - tiles)
    rows, columns = np.arange(size) * row_count // size, np.arange(size) * column_count // size
    image = tiles.astype(np.uint8)[rows][:, columns]
    if rng.random() < 0.7:  # dark seams
        image[np.arange(row_count) * size // row_count] //= 2
        image[:, np.arange(column_count) * size // column_count] //= 2
    affine = cv2.getRotationMatrix2D((size / 2, size / 2), rng.uniform(0, 180), rng.uniform(1, 2))
    homography = np.vstack([affine, (0, rng.uniform(-0.35, 0) / size, 1)])
    return cv2.warpPerspective(image, homography, (size, size), borderMode=cv2.BORDER_WRAP)
