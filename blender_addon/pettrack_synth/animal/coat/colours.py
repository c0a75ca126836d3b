"""Hair colours, as linear RGB albedo."""

import numpy as np

from .canvas import Canvas

_COLOURS = {
    "black": (0.011, 0.01, 0.011),
    "seal": (0.032, 0.02, 0.015),
    "liver": (0.085, 0.034, 0.018),
    "chestnut": (0.2, 0.062, 0.022),
    "ginger": (0.46, 0.21, 0.08),
    "fawn": (0.48, 0.32, 0.18),
    "cream": (0.66, 0.55, 0.41),
    "white": (0.74, 0.71, 0.67),
    "grey": (0.25, 0.24, 0.235),
    "slate": (0.085, 0.082, 0.09),
    "agouti": (0.18, 0.135, 0.095),
    "pink": (0.55, 0.27, 0.25),
}
# Colours are drawn uniformly from these lists, so a repeated name is more probable.
_SPECIES_PALETTES = {
    "dog": "black black black black seal liver chestnut ginger fawn fawn cream cream white white",
    "cat": "black black black black seal ginger cream white white grey slate slate",
    "horse": "black seal seal liver liver chestnut chestnut chestnut ginger fawn white white grey",
    "cow": "black black black seal liver chestnut chestnut ginger fawn cream white",
    "sheep": "cream cream cream white white white fawn grey agouti seal",
}
_MAX_HAIR_ALBEDO = 0.82


def sample_colour(canvas: Canvas, palette: str = "") -> np.ndarray:
    """Draw a colour (3,) from ``palette``, and jitter its brightness and hue.

    ``palette`` is a space-separated list of colour names. The default is the species' palette.
    """
    names = (palette or _SPECIES_PALETTES[canvas.species]).split()
    base = np.array(_COLOURS[names[canvas.rng.integers(len(names))]])
    log_gain = canvas.rng.normal(0, 0.16) + canvas.rng.normal(0, 0.04) * np.array([1, 0, -1.5])
    colour = base * np.exp(log_gain)
    return colour * min(_MAX_HAIR_ALBEDO / colour.max(), 1)
