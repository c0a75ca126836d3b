"""Paint the feet, mane and harness over any coat pattern."""

from functools import cache

import numpy as np

from ...geometry.mesh import apply_smoothstep
from ..breeds import HOOFED_SPECIES
from .canvas import Canvas, compute_texel_regions
from .colours import sample_colour
from .regions import compute_mane_mask

_TOE_WIDTHS = {"dog": 0.022, "cat": 0.028}  # withers heights
_HOOF_HEIGHT = 0.052  # withers heights


@cache
def _compute_mane_and_tail_mask() -> np.ndarray:
    regions = compute_texel_regions("horse")
    tail = apply_smoothstep(regions["tail_fraction"], 0.04, 0.14)
    return np.maximum(compute_mane_mask(regions), tail)


def paint_horse_mane(canvas: Canvas) -> None:
    """Paint a horse's mane and tail black, in a shade of the body colour, or flaxen."""
    body_colour = np.median(canvas.colour[:, ::97], axis=1)
    colours = (
        sample_colour(canvas, "black black seal"),
        body_colour * canvas.sample_uniform(0.4, 1),
        sample_colour(canvas, "cream white fawn"),
    )
    probabilities = (0.15, 0.55, 0.3) if body_colour[2] > 0.15 else (0.55, 0.38, 0.07)
    canvas.paint_mask(colours[canvas.rng.choice(3, p=probabilities)], _compute_mane_and_tail_mask())


def paint_lion_mane(canvas: Canvas) -> None:
    """Darken a lion's mane, most strongly towards the shoulders."""
    mask = apply_smoothstep(canvas["neck_position"], -0.42, -0.25)
    mask *= apply_smoothstep(canvas["leg_height"], 1.1, 1.5)
    mask *= apply_smoothstep(canvas["nose_distance"], 2.4, 5)
    canvas.paint_mask(
        sample_colour(canvas, "agouti liver seal") * canvas.sample_uniform(0.7, 1.5), mask
    )


@cache
def _compute_foot_masks(species: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the texel indices of the feet, the mask of hooves or pads, and the mask of clefts."""
    regions = compute_texel_regions(species)
    texels = np.flatnonzero(regions["z"] < 0.1)
    z, lateral, forward = (regions[name][texels] for name in ("z", "toe_lateral", "toe_forward"))
    if species in HOOFED_SPECIES:
        hoof = apply_smoothstep(z - 0.18 * forward, _HOOF_HEIGHT - 0.002, _HOOF_HEIGHT - 0.008)
        cleft = apply_smoothstep(np.abs(lateral), 0.007, 0.002) * (species != "horse")
        return texels, hoof, hoof * np.maximum(cleft, 0.6 * apply_smoothstep(z, 0.012, 0))
    cleft_distance = np.abs((np.clip(lateral / _TOE_WIDTHS[species], -1.5, 1.5) + 0.5) % 1 - 0.5)
    clefts = apply_smoothstep(cleft_distance, 0.26, 0.04) * apply_smoothstep(
        forward - 0.5 * z, -0.025, 0.005
    )
    toe_pads, main_pad = (
        apply_smoothstep(cleft_distance, 0.1, 0.25),
        apply_smoothstep(forward, 0.002, -0.006),
    )
    pads = np.where(forward > 0.008, toe_pads, main_pad)
    return texels, pads * apply_smoothstep(z, 0.01, 0.004), clefts


def paint_feet(canvas: Canvas) -> None:
    """Paint hooves, or toes and pads. They are pale where the hair is white."""
    texels, hairless, clefts = _compute_foot_masks(canvas.species)
    fur = canvas.colour.take(texels, axis=1)
    is_hoofed = canvas.species in HOOFED_SPECIES
    pale = (
        sample_colour(canvas, "fawn") * 0.6
        if is_hoofed
        else sample_colour(canvas, "pink pink slate")
    )
    dark = sample_colour(canvas, "slate seal agouti") * 0.7
    skin = dark[:, None] + np.outer(pale - dark, apply_smoothstep(fur[2], 0.2, 0.4))
    skin *= np.exp(0.25 * canvas.atlas.grain.take(texels))
    shading = 1 - canvas.sample_uniform(0.55, 0.85) * clefts
    canvas.colour[:, texels] = (fur + hairless * (skin - fur)) * shading


def _sample_cloth_colour(canvas: Canvas) -> np.ndarray:
    if canvas.sample_bernoulli(0.6):
        return canvas.rng.random(3) ** 3 * 0.7
    return sample_colour(canvas, "black seal liver white")


def _compute_strap_mask(offset: np.ndarray, half_width: float) -> np.ndarray:
    return apply_smoothstep(np.abs(offset), 1.25 * half_width, 0.75 * half_width)


def paint_harness(canvas: Canvas) -> None:
    """Paint a collar or a halter and, on some dogs and horses, a rug."""
    if canvas.species in HOOFED_SPECIES:
        forward = canvas["face_forward"]
        noseband = _compute_strap_mask(forward - 0.6, 0.04)
        headpiece = _compute_strap_mask(forward + 0.27, 0.03)
        cheek_strap = _compute_strap_mask(canvas["face_up"] + 0.9, 0.09) * (forward < 0.62)
        straps = np.maximum(np.maximum(noseband, headpiece), cheek_strap)
        face = canvas["head"] * (1 - canvas["ear"])
        canvas.paint_cloth(_sample_cloth_colour(canvas) * 0.5, straps * face)
    else:
        offset = canvas["neck_position"] - canvas.sample_uniform(-0.04, 0.03)
        collar = _compute_strap_mask(offset, canvas.sample_uniform(0.012, 0.026))
        canvas.paint_cloth(
            _sample_cloth_colour(canvas), collar * apply_smoothstep(canvas["neck"], 0.4, 0.6)
        )
    if canvas.species in ("dog", "horse") and canvas.sample_bernoulli(0.18):
        trunk = (
            (1 - canvas["head"]) * (1 - canvas["tail"]) * apply_smoothstep(canvas["leg"], 0.5, 0.2)
        )
        rug = _compute_strap_mask(canvas["saddle_offset"], canvas.sample_uniform(0.2, 0.5))
        rug *= apply_smoothstep(canvas["z"], 0.56, 0.58)
        canvas.paint_cloth(_sample_cloth_colour(canvas), apply_smoothstep(rug, 0.45, 0.55) * trunk)
