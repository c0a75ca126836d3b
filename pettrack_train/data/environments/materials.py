"""Tileable procedural textures for floors and backdrops.

Each ``_draw_*`` function returns a float (TEXTURE_SIZE, TEXTURE_SIZE, 3) RGB image in 0-255.
Lengths are in texels. The coefficients were chosen by eye.
"""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

TEXTURE_SIZE = 256
VARIANTS_PER_MATERIAL = 32
_Y, _X = np.mgrid[:TEXTURE_SIZE, :TEXTURE_SIZE].astype(np.float32)

_GRASS_COLORS = ((92, 120, 58), (110, 134, 68), (76, 98, 56), (128, 138, 80), (150, 140, 98))
_SOIL_COLORS = ((186, 166, 134), (146, 124, 100), (112, 94, 76), (200, 190, 170), (140, 134, 126))
_WOOD_COLORS = ((168, 120, 72), (196, 156, 104), (112, 72, 44), (140, 92, 56), (136, 124, 110))
_FABRIC_COLORS = (
    *((222, 218, 210), (196, 182, 158), (150, 136, 116), (128, 128, 130), (52, 50, 54)),
    *((96, 66, 48), (58, 74, 116), (140, 44, 44), (92, 108, 84), (150, 170, 196), (204, 160, 164)),
)


def _sample_noise(
    rng: np.random.Generator, exponent: float, max_period: float = TEXTURE_SIZE, aspect: float = 1.0
) -> np.ndarray:
    """Synthesize unit-variance noise whose amplitude spectrum falls as 1 / f ** ``exponent``.

    The spectrum is flat for periods over ``max_period``. ``aspect`` elongates features along y.
    """
    y_frequency = np.fft.fftfreq(TEXTURE_SIZE)[:, None] * aspect
    x_frequency = np.fft.rfftfreq(TEXTURE_SIZE)
    amplitude = (y_frequency**2 + x_frequency**2 + max_period**-2) ** (-exponent / 2)
    spectrum = amplitude * rng.standard_normal((*amplitude.shape, 2)).view(complex)[..., 0]
    spectrum[0, 0] = 0
    noise = np.fft.irfft2(spectrum).astype(np.float32)
    return noise / noise.std()


def _sample_color(
    rng: np.random.Generator, palette: tuple[tuple[int, int, int], ...]
) -> np.ndarray:
    color = np.multiply(palette[rng.integers(len(palette))], rng.lognormal(0, 0.025, 3))
    return np.asarray(color * rng.lognormal(0, 0.12), np.float32)


def _blend_colors(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Interpolate from ``first`` to ``second`` by ``weight``, which is clipped to [0, 1]."""
    return first + np.clip(weight, 0, 1)[..., None] * (second - first)


def _apply_shading(color: np.ndarray, log_gain: np.ndarray) -> np.ndarray:
    return color * np.exp(log_gain)[..., None]


def _compute_relief(height_map: np.ndarray) -> np.ndarray:
    """Return the unit-variance y gradient of ``height_map``, which approximates top lighting."""
    gradient = np.roll(height_map, -1, 0) - np.roll(height_map, 1, 0)
    return gradient / gradient.std()


def _draw_grass(rng: np.random.Generator) -> np.ndarray:
    first, second = _sample_color(rng, _GRASS_COLORS), _sample_color(rng, _GRASS_COLORS)
    turf = _blend_colors(first, second, 0.5 + 0.4 * _sample_noise(rng, 1.3))
    soil = _sample_color(rng, _SOIL_COLORS)
    turf = _blend_colors(turf, soil, 0.5 * _sample_noise(rng, 1.1) - rng.uniform(0, 1.2))
    return _apply_shading(turf, 0.1 * _sample_noise(rng, 0.9, 40))


def _draw_blades(rng: np.random.Generator) -> np.ndarray:
    """Draw upright grass as a gray gain map with mean 128, at twice the resolution."""
    image = np.full((2 * TEXTURE_SIZE, 2 * TEXTURE_SIZE), 90, np.uint8)
    length, angle_std = rng.uniform(10, 26), rng.uniform(0.25, 0.7)
    for gray_level in np.linspace(95, 175, 8):
        bases = rng.uniform(-length, 2 * TEXTURE_SIZE + length, (2200, 2))
        angles = rng.normal(0, angle_std, len(bases))
        tips = bases + length * np.column_stack([np.sin(angles), -np.cos(angles)])
        cv2.polylines(
            image, list(np.stack([bases, tips], 1).astype(np.int32)), False, (gray_level,)
        )
    gray = cv2.resize(image, (TEXTURE_SIZE, TEXTURE_SIZE), interpolation=cv2.INTER_AREA)
    gain = gray[..., None] * np.full(3, 128 / gray.mean())
    return _apply_shading(gain, 0.1 * _sample_noise(rng, 2, 20))


def _draw_sand(rng: np.random.Generator) -> np.ndarray:
    first, second = _sample_color(rng, _SOIL_COLORS), _sample_color(rng, _SOIL_COLORS)
    soil = _blend_colors(first, second, 0.2 + 0.15 * _sample_noise(rng, 1.3))
    relief = _compute_relief(np.abs(_sample_noise(rng, 2.4, rng.uniform(12, 40))))
    return _apply_shading(soil, rng.uniform(0.03, 0.14) * relief + 0.05 * _sample_noise(rng, 0.5))


def _draw_paving(rng: np.random.Generator) -> np.ndarray:
    stone = _sample_color(rng, ((128, 126, 124), (168, 162, 152), (92, 92, 96), (206, 196, 176)))
    slab_size = TEXTURE_SIZE // rng.choice((1, 2, 4))
    is_seam = ((_Y % slab_size < 2) | (_X % slab_size < 2)) * (rng.random() < 0.6)
    grain = rng.uniform(0.02, 0.12) * _sample_noise(rng, 0.3)
    return _apply_shading(stone, grain + 0.05 * _sample_noise(rng, 1.4) - 0.35 * is_seam)


def _draw_boards(rng: np.random.Generator) -> np.ndarray:
    board_width = TEXTURE_SIZE // rng.choice((4, 8, 16))
    board_index = (_X // board_width).astype(int)
    board_y = (_Y + rng.integers(TEXTURE_SIZE, size=TEXTURE_SIZE)[board_index]) % TEXTURE_SIZE
    grain = _sample_noise(rng, 1.0, 30, 14)[board_y.astype(int), _X.astype(int)]
    is_seam = (_X % board_width < 1) | (board_y < 1)
    tones = rng.normal(0, 0.08, TEXTURE_SIZE)[board_index]
    return _apply_shading(_sample_color(rng, _WOOD_COLORS), 0.07 * grain + tones - 0.35 * is_seam)


def _draw_carpet(rng: np.random.Generator) -> np.ndarray:
    fibers = rng.uniform(0.04, 0.12) * _sample_noise(rng, rng.uniform(0.2, 1.2), 6)
    color = _sample_color(rng, _FABRIC_COLORS[:7])
    return _apply_shading(color, fibers + 0.035 * _sample_noise(rng, 1.5))


def _draw_fabric_pattern(rng: np.random.Generator) -> np.ndarray:
    """Draw unshaded fabric: solid, striped, checked or floral."""
    base, first, second = (_sample_color(rng, _FABRIC_COLORS) for _ in range(3))
    period, style_draw = TEXTURE_SIZE // rng.choice((4, 8, 16)), rng.random()
    profile = np.repeat(rng.choice((0, 0, 0.4, 0.8), 8), period // 8)
    stripes = np.tile(profile, (TEXTURE_SIZE, TEXTURE_SIZE // period))
    if style_draw < 0.5:
        return np.tile(base, (TEXTURE_SIZE, TEXTURE_SIZE, 1))
    if style_draw < 0.65:
        return _blend_colors(base, first, stripes)
    if style_draw < 0.78:
        return _blend_colors(_blend_colors(base, first, stripes), second, 0.7 * stripes.T)
    petals, leaves = (np.tile(_sample_noise(rng, 5, 22)[::2, ::2], (2, 2)) for _ in range(2))
    return _blend_colors(_blend_colors(base, first, 3 * petals - 2), second, 3 * leaves - 3.5)


def _draw_cloth(rng: np.random.Generator, crease_strength: float) -> np.ndarray:
    """Draw a fabric pattern that is displaced and shaded by a height map of folds."""
    bulges, ridges = _sample_noise(rng, 4, 150), _sample_noise(rng, 4.5, 110, 0.4)
    ridges = cv2.remap(ridges, _X, _Y + 14 * bulges, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
    height_map = np.sqrt(ridges**2 + 0.02) + 0.8 * bulges
    x, y = _X + 7 * crease_strength * bulges, _Y + 9 * crease_strength * height_map
    cloth = cv2.remap(_draw_fabric_pattern(rng), x, y, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
    folds = 0.22 * np.tanh(_compute_relief(height_map)) - 0.25 * np.exp(-6 * np.abs(ridges))
    weave = rng.uniform(0.01, 0.06) * _sample_noise(rng, 0.2)
    return _apply_shading(cloth, crease_strength * folds + weave)


def _draw_upholstery(rng: np.random.Generator) -> np.ndarray:
    seam_distance = np.abs(_X - TEXTURE_SIZE / 2)
    seam_shadow = 0.7 * np.exp(-seam_distance / 2) + 0.25 * np.exp(-seam_distance / 18)
    return _apply_shading(_draw_cloth(rng, rng.uniform(0.1, 0.4)), -seam_shadow)


def _draw_wall(rng: np.random.Generator) -> np.ndarray:
    """Draw a painted wall with a skirting board and a door."""
    paint = _sample_color(rng, ((214, 208, 196), (196, 182, 156), (170, 174, 176), (120, 108, 96)))
    trim = _sample_color(rng, (*_WOOD_COLORS, *((226, 224, 218),) * 5))
    door_left, door_width, skirting_height = rng.uniform((0, 0, 14), (TEXTURE_SIZE, 140, 36))
    # Signed distance, positive inside the door or the skirting board.
    distance = np.minimum(_X - door_left, door_left + door_width - _X)
    distance = np.maximum(distance, _Y - TEXTURE_SIZE + skirting_height)
    grooves = 0.4 * np.exp(-np.abs(distance) / 1.5) + 0.2 * np.exp(-np.abs(distance - 9) / 1.5)
    wall = _blend_colors(paint, trim, distance)
    return _apply_shading(wall, 0.06 * _sample_noise(rng, 3) - grooves)


def _draw_trees(rng: np.random.Generator) -> np.ndarray:
    """Draw a tree line or a hedge under the sky."""
    height = 1 - _Y / TEXTURE_SIZE
    zenith = _sample_color(rng, ((120, 160, 214), (164, 190, 222), (214, 218, 224)))
    clouds = 0.25 * _sample_noise(rng, 2, aspect=0.3)
    sky = _blend_colors(np.array((222, 228, 234)), zenith, height + clouds)
    crowns, leaves = _sample_noise(rng, 2.6, 70), _sample_noise(rng, 0.9, 14)
    first, second = _sample_color(rng, _GRASS_COLORS), _sample_color(rng, _GRASS_COLORS)
    green = _blend_colors(first, second, 0.5 + 0.5 * _sample_noise(rng, 2, 90))
    log_gain = 0.22 * _compute_relief(crowns) + 0.2 * crowns + 0.28 * leaves - rng.uniform(0.3, 0.9)
    haze = np.array(rng.uniform(0, 0.45) ** 2)
    foliage = _blend_colors(_apply_shading(green, log_gain), sky, haze)
    tree_height = rng.uniform(0.3, 1.15) ** 2
    return _blend_colors(sky, foliage, 8 * (1 - height / tree_height) + crowns + 0.8 * leaves)


MATERIALS: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
    "grass": _draw_grass,
    "blades": _draw_blades,
    "sand": _draw_sand,
    "paving": _draw_paving,
    "boards": _draw_boards,
    "carpet": _draw_carpet,
    "bedding": lambda rng: _draw_cloth(rng, rng.uniform(0.5, 1.2)),
    "upholstery": _draw_upholstery,
    "wall": _draw_wall,
    "trees": _draw_trees,
}


@cache
def get_material(name: str, variant: int) -> np.ndarray:
    """Return a deterministic uint8 RGB texture. It is cached and must not be modified."""
    rng = np.random.default_rng([variant, *name.encode()])
    return cv2.convertScaleAbs(MATERIALS[name](rng).astype(np.float32))


def sample_material(rng: np.random.Generator, name: str) -> np.ndarray:
    """Return a random variant of the material ``name``."""
    return get_material(name, int(rng.integers(VARIANTS_PER_MATERIAL)))
