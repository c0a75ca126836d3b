"""Coat patterns. Each function paints the whole animal, with randomly drawn parameters."""

from collections.abc import Callable

import numpy as np

from ...geometry.mesh import apply_smoothstep
from ..breeds import HOOFED_SPECIES
from .canvas import Canvas
from .colours import sample_colour
from .face import compute_face_line_mask


def _paint_solid(canvas: Canvas, palette: str = "") -> np.ndarray:
    """Paint one colour from ``palette``, usually with countershading, and return that colour."""
    base = sample_colour(canvas, palette)
    canvas.fill_colour(base)
    if canvas.sample_bernoulli(0.7):
        paler = base ** canvas.sample_uniform(0.88 if base[0] < 0.05 else 0.62, 0.95)
        canvas.paint_mask(
            paler, apply_smoothstep(canvas["underside"] - 0.6 * canvas["spine"], -0.3, 0.8)
        )
    if canvas.species == "dog" and canvas.sample_bernoulli(0.5):
        canvas.paint_mask(base ** canvas.sample_uniform(1.1, 1.6), canvas["ear"])
    if canvas.species == "horse":
        canvas.darken_mask(
            apply_smoothstep(canvas["leg_height"], 1.2, 0.5), canvas.sample_uniform(0, 0.6)
        )
    return base


def _paint_tabby(canvas: Canvas) -> None:
    """Paint ticked hair with thin broken stripes or broad swirls, barred legs and face lines."""
    head = canvas.atlas.head
    base = _paint_solid(canvas, "agouti agouti agouti grey ginger ginger ginger fawn")
    is_red = base[0] > 0.3
    dark = (
        base ** canvas.sample_uniform(1.35, 1.7) * 1.1
        if is_red
        else sample_colour(canvas, "black seal")
    )
    canvas.paint_mask(
        base**0.4 * 0.9, canvas["pale_face"][head] * canvas.sample_uniform(0.5, 1), head
    )

    is_swirled = canvas.sample_bernoulli(0.25)
    phase_std = 2.6 if is_swirled else canvas.sample_uniform(0.9, 1.6)
    phase_noise = canvas.sample_noise(blotch=phase_std, spot=0.8, fleck=0.45)
    frequency = canvas.sample_uniform(25, 40) if is_swirled else canvas.sample_uniform(60, 90)
    stripes = np.sin(canvas["stripe_phase"] * frequency + phase_noise)
    stripes += canvas.sample_noise(spot=canvas.sample_uniform(0.2, 0.55)) + 1.1 * apply_smoothstep(
        canvas["spine"], 0.6, 1
    )
    mask = apply_smoothstep(stripes, -0.3, 1.2) * (1 - 0.7 * np.clip(canvas["underside"], 0, 1))
    mask *= apply_smoothstep(canvas["nose_distance"], 2.2, 4.0) * (1 - canvas["ear"])
    opacity = canvas.sample_uniform(0.65, 1)
    canvas.paint_mask(dark, mask * opacity)

    line_breaks = apply_smoothstep(canvas.sample_noise(spot=0.7, fleck=0.6)[head], -1.6, 0.6)
    crown = apply_smoothstep(canvas["eye_up"][head], 0.5, 1.8)
    crown *= apply_smoothstep(canvas["face_lateral"][head], 1.3, 0.4)
    lines = np.maximum(compute_face_line_mask(canvas.species, "tabby"), 0.55 * crown)
    canvas.paint_mask(dark, lines * line_breaks * opacity, head)
    ticking_std = 0.07 if is_red else canvas.sample_uniform(0.12, 0.3)
    canvas.colour *= np.exp(canvas.atlas.ticking * np.float32(ticking_std))


def _paint_brindle(canvas: Canvas) -> None:
    _paint_solid(canvas, "chestnut ginger fawn liver")
    dark = sample_colour(canvas, "black seal")
    canvas.paint_mask(dark, apply_smoothstep(canvas.sample_noise(streak=1, fleck=0.4), -0.7, 0.7))


def _paint_spotted(canvas: Canvas) -> None:
    _paint_solid(
        canvas, "fawn ginger grey" if canvas.species == "cat" else "white white cream grey"
    )
    noise = canvas.sample_noise(spot=1, blotch=canvas.sample_uniform(0, 0.5))
    threshold = canvas.sample_uniform(0.55, 1.2)
    spots = apply_smoothstep(noise, threshold, threshold + 0.3)
    canvas.paint_mask(sample_colour(canvas, "black black seal liver"), spots)


def _add_white_areas(canvas: Canvas, extent: float) -> None:
    """Paint white outwards from the paws, chest and muzzle; ``extent`` 1 covers most of it."""
    patch_std = 0.05
    noise = canvas.sample_noise(patch=patch_std, blotch=0.4 * patch_std, spot=0.02, fleck=0.015)
    mask = apply_smoothstep(canvas["whiteness"] + noise + extent, 0.97, 1.03)
    canvas.paint_mask(sample_colour(canvas, "white"), mask)


def _paint_piebald(canvas: Canvas) -> None:
    if canvas.species in HOOFED_SPECIES:
        _paint_solid(canvas, "black black seal liver chestnut ginger fawn")
        field = canvas.sample_noise(patch=1, blotch=0.35, fleck=0.08) + canvas.sample_uniform(
            -0.6, 1.1
        )
        field += (
            0.8 * (canvas["underside"] + canvas["leg"])
            - canvas.sample_uniform(0, 2.5) * canvas["head"]
        )
        canvas.paint_mask(sample_colour(canvas, "white"), apply_smoothstep(field, -0.08, 0.08))
        if canvas.sample_bernoulli(0.6):
            _add_blaze(canvas)
        return
    if canvas.species == "cat" and canvas.sample_bernoulli(0.5):
        _paint_tabby(canvas)
    else:
        _paint_solid(canvas, "black black black seal liver chestnut ginger fawn")
    if canvas.sample_bernoulli(0.3):  # tricolour
        colour = sample_colour(canvas, "black ginger")
        canvas.paint_mask(
            colour, apply_smoothstep(canvas.sample_noise(patch=1, spot=0.3), -0.2, 0.2)
        )
    noise = canvas.sample_noise(patch=0.25, blotch=0.08, fleck=0.02) + canvas.sample_uniform(
        0.2, 0.6
    )
    field = canvas["whiteness"] + (1 - canvas["head"] * np.float32(0.6)) * noise
    canvas.paint_mask(sample_colour(canvas, "white"), apply_smoothstep(field, 0.72, 0.78))


def _paint_tortoiseshell(canvas: Canvas) -> None:
    canvas.fill_colour(sample_colour(canvas, "black black seal slate"))
    field = (
        canvas.sample_noise(patch=0.6, blotch=0.7, spot=0.4, fleck=0.4) + 0.4 * canvas.atlas.ticking
    )
    canvas.paint_mask(
        sample_colour(canvas, "ginger ginger fawn") * 0.7, apply_smoothstep(field, 0, 2)
    )


def _paint_points(canvas: Canvas) -> None:
    """Paint dark extremities, as on a Siamese cat, a bay horse or a black-faced sheep."""
    species = canvas.species
    _paint_solid(
        canvas, "chestnut chestnut liver liver fawn" if species == "horse" else "cream white fawn"
    )
    radius = {"cat": 2.4, "sheep": 3.0, "dog": 1.3}.get(species, 0.6)
    if species == "cat":
        canvas.darken_mask(
            apply_smoothstep(canvas["spine"] - canvas["neck"], -0.6, 1),
            canvas.sample_uniform(0.1, 0.7),
        )
    face = apply_smoothstep(canvas["nose_distance"], radius * 1.15, radius * 0.4) * canvas["head"]
    legs = apply_smoothstep(canvas["leg_height"], canvas.sample_uniform(0.6, 1.0), 0.4) * (
        species != "dog"
    )
    ears_and_tail = np.maximum(canvas["ear"], canvas["tail"] * (species in ("cat", "horse")))
    mask = np.maximum(np.maximum(face, legs), ears_and_tail)
    canvas.paint_mask(sample_colour(canvas, "black seal"), mask)


def _paint_dapple(canvas: Canvas) -> None:
    base = _paint_solid(canvas, "grey grey grey slate")
    field = np.abs(canvas.sample_noise(spot=0.6, fleck=0.5)) + canvas.sample_noise(patch=0.6)
    mask = apply_smoothstep(field, -0.9, 0.9) * apply_smoothstep(canvas["leg_height"], 0.5, 1.2)
    canvas.paint_mask(base**0.25 * 0.85, mask)


def _paint_saddle(canvas: Canvas) -> None:
    """Paint a dark back on a light body, from a shepherd's saddle to black and tan."""
    _paint_solid(canvas, "ginger ginger chestnut fawn cream white")
    extent = canvas.sample_uniform(0.1, 1.1)
    body = canvas["z"] - 0.75 + 0.55 * extent - 0.55 * canvas["underside"]
    body -= 0.5 * (1 - extent) * canvas["neck"]
    muzzle_distance = canvas["nose_distance"] - 1.05 + canvas["face_up"]
    face = 0.2 * np.minimum(muzzle_distance, canvas["eye_distance"] + extent - 1)
    field = body + canvas["head"] * (face + canvas["ear"] - body)
    field += canvas.sample_noise(blotch=0.03, fleck=0.02)
    field[canvas.atlas.head] -= 0.3 * compute_face_line_mask(canvas.species, "brow_spots")
    softness = canvas.sample_uniform(0.04, 0.14)
    dark = sample_colour(canvas, "black black black seal slate agouti")
    canvas.paint_mask(dark, apply_smoothstep(field, -softness, softness))


def _add_socks(canvas: Canvas) -> None:
    heights = (
        canvas.sample_uniform(0.15, 0.7)
        * canvas.rng.uniform(0.6, 1.3, 4)
        * (canvas.rng.random(4) < 0.78)
    )
    leg_indices = 2 * (canvas["front_leg"] > 0.5) + (canvas["y"] > 0)
    white = sample_colour(canvas, "white")
    field = canvas["leg_height"] - heights.astype(np.float32).take(leg_indices)
    canvas.paint_mask(white, apply_smoothstep(field + canvas.sample_noise(spot=0.025), 0.02, -0.02))


def _add_blaze(canvas: Canvas) -> None:
    min_width = canvas.sample_uniform(0.1, 0.35)
    width = min_width + canvas.sample_uniform(0, 0.3) * np.clip(canvas["face_forward"], -0.4, 1.2)
    field = canvas["face_lateral"] - width + canvas.sample_noise(spot=0.04)
    mask = apply_smoothstep(field, 0.05, -0.05) * canvas["head"]
    mask *= apply_smoothstep(canvas["poll_distance"], 0.5, 0.8)
    mask *= apply_smoothstep(canvas["face_up"], -0.5, -0.3)
    canvas.paint_mask(sample_colour(canvas, "white"), mask)


def _paint_socks(canvas: Canvas) -> None:
    _paint_solid(canvas, "black black seal liver chestnut ginger slate")
    _add_socks(canvas)


def _paint_blaze(canvas: Canvas) -> None:
    if canvas.species in HOOFED_SPECIES:
        _paint_socks(canvas)
        _add_blaze(canvas)
    else:
        browns = " liver chestnut ginger" if canvas.species == "dog" else ""
        _paint_solid(canvas, "black black black seal slate" + browns)
        _add_white_areas(canvas, canvas.sample_uniform(0.2, 0.5))


def add_white_markings(canvas: Canvas) -> None:
    """Randomly add white socks, a blaze or a bib to a painted pattern."""
    if canvas.species in HOOFED_SPECIES:
        for add_marking in (_add_socks, _add_blaze):
            if canvas.sample_bernoulli(0.25):
                add_marking(canvas)
    elif canvas.sample_bernoulli(0.3):
        _add_white_areas(canvas, canvas.sample_uniform(0.08, 0.45))


PATTERNS: dict[str, Callable[[Canvas], object]] = {
    "solid": _paint_solid,
    "tabby": _paint_tabby,
    "brindle": _paint_brindle,
    "spotted": _paint_spotted,
    "piebald": _paint_piebald,
    "tortoiseshell": _paint_tortoiseshell,
    "points": _paint_points,
    "dapple": _paint_dapple,
    "saddle": _paint_saddle,
    "socks": _paint_socks,
    "blaze": _paint_blaze,
}

# The sampling weight of each (species, pattern). The default is 1.
PATTERN_WEIGHTS: dict[tuple[str, str], float] = {
    ("dog", "solid"): 6,
    ("dog", "piebald"): 3,
    ("dog", "saddle"): 3,
    ("dog", "blaze"): 2,
    ("dog", "tortoiseshell"): 0.3,
    ("dog", "brindle"): 0.6,
    ("cat", "tabby"): 7,
    ("cat", "solid"): 4,
    ("cat", "piebald"): 3,
    ("cat", "blaze"): 3,
    ("cat", "tortoiseshell"): 1.5,
    ("cat", "spotted"): 0.3,
    ("cat", "socks"): 0.5,
    ("horse", "solid"): 5,
    ("horse", "points"): 4,
    ("horse", "blaze"): 2,
    ("horse", "spotted"): 0.3,
    ("cow", "solid"): 4,
    ("cow", "piebald"): 4,
    ("sheep", "solid"): 6,
    ("sheep", "points"): 3,
}
