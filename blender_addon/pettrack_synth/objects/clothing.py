"""Texture tiles for cloth, and for a person's clothes, skin and face."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ..geometry.primitives import TILE_SIZE, TILE_U, TILE_V, create_uniform_tile

# Colours are linear RGB.
BLACK, WHITE, LEATHER = (0.012, 0.012, 0.014), (0.75, 0.74, 0.7), (0.06, 0.025, 0.012)
_NAVY, _DENIM, _KHAKI = (0.012, 0.018, 0.05), (0.06, 0.1, 0.2), (0.42, 0.34, 0.22)
BRIGHT_COLOURS = ((0.4, 0.02, 0.025), (0.04, 0.12, 0.4), (0.05, 0.1, 0.04))
CLOTH_COLOURS = (
    *(BLACK, _NAVY, WHITE, WHITE, _KHAKI, (0.2, 0.2, 0.21)),
    *(*BRIGHT_COLOURS, (0.3, 0.42, 0.6), (0.6, 0.25, 0.3)),
)
_HAIR_COLOURS = (
    *(BLACK, (0.04, 0.022, 0.012), (0.12, 0.06, 0.025)),
    *((0.42, 0.29, 0.13), (0.4, 0.39, 0.37)),
)
_LIGHT_SKIN, _DARK_SKIN = np.array([0.66, 0.4, 0.3]), np.array([0.1, 0.05, 0.03])
_CREASE_VARIANT_COUNT = 16


@dataclass(frozen=True)
class Outfit:
    """A tile for each body part. The front is at u = 0.5; v runs up the trunk and down a limb."""

    trunk: np.ndarray
    arm: np.ndarray
    leg: np.ndarray
    skin: np.ndarray
    face: np.ndarray
    headwear: np.ndarray
    shoe: np.ndarray
    has_hat: bool
    has_long_hair: bool


def sample_colour(
    rng: np.random.Generator, palette: tuple[tuple[float, ...], ...] = CLOTH_COLOURS
) -> np.ndarray:
    """Return a random colour (3,) from ``palette``, with log-normal jitter."""
    return np.multiply(palette[rng.integers(len(palette))], rng.lognormal(0, 0.08, 3))


@cache
def _compute_crease_shading(variant: int) -> np.ndarray:
    """Return brightness factors (TILE_SIZE, TILE_SIZE, 1) from a sum of random plane waves."""
    rng = np.random.default_rng(variant)
    u_frequencies, v_frequencies = rng.integers(-3, 4, (7, 1, 1)), rng.uniform(2, 9, (7, 1, 1))
    phases = u_frequencies * TILE_U + v_frequencies * TILE_V + rng.random((7, 1, 1))
    waves = np.sin(2 * np.pi * phases).sum(0)
    return (1.05 - 0.4 * np.exp(-2 * np.abs(waves)) + 0.05 * waves)[..., None]


def sample_cloth_tile(
    rng: np.random.Generator, colour: np.ndarray, pattern_probability: float = 0.0
) -> np.ndarray:
    """Return a tile of creased cloth, striped or checked with ``pattern_probability``."""
    tile = create_uniform_tile(colour)
    if rng.random() < pattern_probability:
        period = rng.choice((4, 8))
        bands = (np.arange(TILE_SIZE) % period < period / 2) * 0.5
        weights = bands[:, None] + bands * rng.integers(2)
        tile = tile + weights[..., None] * (sample_colour(rng) - tile)
    return tile * _compute_crease_shading(int(rng.integers(_CREASE_VARIANT_COUNT)))


def _fill_region(tile: np.ndarray, mask: np.ndarray, colour: np.ndarray) -> np.ndarray:
    return np.where(mask[..., None], colour, tile)


def _paint_face(skin_colour: np.ndarray, hair_colour: np.ndarray) -> np.ndarray:
    """Return the tile of a head, on which v runs from under the chin to the crown."""
    lateral, tile = np.abs(TILE_U - 0.5), create_uniform_tile(skin_colour)
    for u, v, half_width, colour in (
        (0.065, 0.49, 0.03, 0.18 * skin_colour),  # eyes
        (0.07, 0.58, 0.04, 0.5 * hair_colour + 0.2 * skin_colour),  # eyebrows
        (0, 0.33, 0.03, 0.7 * skin_colour),  # nose
        (0, 0.23, 0.05, skin_colour * (0.75, 0.45, 0.45)),  # mouth
    ):
        mask = (np.abs(lateral - u) < half_width) & (np.abs(TILE_V - v) < 0.02)
        tile = _fill_region(tile, mask, colour)
    hairline = np.interp(lateral, (0.13, 0.3, 0.5), (0.68, 0.45, 0.2))
    return _fill_region(tile, hairline < TILE_V, hair_colour)


def sample_outfit(rng: np.random.Generator, is_riding: bool) -> Outfit:
    """Return a random outfit. Most riders wear riding dress: breeches, tall boots and a helmet."""
    skin = _LIGHT_SKIN + (_DARK_SKIN - _LIGHT_SKIN) * rng.random() ** 2.5
    hair = sample_colour(rng, _HAIR_COLOURS)
    has_boots = is_riding and rng.random() < 0.75
    has_jacket = has_boots and rng.random() < 0.55
    top_colour = sample_colour(rng, (BLACK, _NAVY) if has_jacket else CLOTH_COLOURS)
    top = sample_cloth_tile(rng, top_colour, 0 if has_jacket else 0.25)
    trousers = sample_colour(
        rng, (WHITE, WHITE, _KHAKI, _NAVY) if has_boots else (_DENIM, _DENIM, BLACK, _KHAKI)
    )
    shoe = sample_colour(rng, (BLACK,) if has_boots else (BLACK, LEATHER, WHITE))
    leg = sample_cloth_tile(rng, trousers)
    if has_boots:
        leg = _fill_region(leg, TILE_V > 0.52, shoe)
    elif not is_riding and rng.random() < 0.2:  # shorts
        leg = _fill_region(leg, TILE_V > 0.35, skin)
    trunk = _fill_region(top, TILE_V < 0.2, trousers)
    neckline = 0.82 + np.abs(TILE_U - 0.5) - 0.15 * has_jacket
    trunk = _fill_region(trunk, neckline < TILE_V, np.array(WHITE) if has_jacket else skin)
    sleeve_length = 1 if has_jacket else rng.choice((0.3, 0.95))
    has_hat = has_boots or rng.random() < 0.25
    if has_hat:
        headwear = create_uniform_tile(sample_colour(rng, (BLACK,) if has_boots else CLOTH_COLOURS))
    else:
        headwear = sample_cloth_tile(rng, hair).swapaxes(0, 1)
    return Outfit(
        trunk=_fill_region(trunk, TILE_V > 0.88, skin),
        arm=_fill_region(top, sleeve_length < TILE_V, skin),
        leg=leg,
        skin=create_uniform_tile(skin),
        face=_paint_face(skin, hair),
        headwear=headwear,
        shoe=create_uniform_tile(shoe),
        has_hat=has_hat,
        has_long_hair=not has_hat and rng.random() < 0.45,
    )
