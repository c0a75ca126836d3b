"""Paint a complete coat: blended patterns or user textures, tonal variation, then features."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ...geometry.colour import srgb_to_linear
from ...utils.errors import SynthError
from .big_cats import BIG_CAT_COATS
from .canvas import TEXTURE_SIZE, Canvas, build_atlas
from .face import paint_face
from .features import paint_feet, paint_harness, paint_horse_mane, paint_lion_mane
from .patterns import PATTERNS, add_white_markings

MAX_TEXTURE_SIDE = 8192  # pixels
_MOTTLING = {"sheep": 2.0, "horse": 0.45, "cow": 0.6}  # fine noise amplitude, relative to a dog's
_GROOVE_DARKENING = {"horse": 0.42, "cat": 0.4}  # log albedo, between muscles
# Per-channel exponents of the tone: more pigment makes hair both darker and redder.
_PIGMENT_EXPONENTS = np.array([0.88, 1, 1.15], np.float32)


@lru_cache(maxsize=64)
def read_texture(path: Path) -> np.ndarray:
    """Read an sRGB image in the built-in UV layout, and return linear RGB per texel, (3, N)."""
    try:
        with Image.open(path) as file:
            if max(file.size) > MAX_TEXTURE_SIDE:
                raise ValueError(f"a side must be at most {MAX_TEXTURE_SIDE} px, got {file.size}")
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):  # Pillow clips 16-bit greyscale instead of scaling it
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert("RGB").resize((TEXTURE_SIZE, TEXTURE_SIZE))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise SynthError(f"cannot read the texture {path}: {error}") from error
    srgb = np.asarray(image, np.float32) / 255
    return srgb_to_linear(srgb[::-1].reshape(-1, 3)[build_atlas().texels].T)


def _paint_layer(species: str, breed: str, source: str | Path, rng: np.random.Generator) -> Canvas:
    canvas = Canvas(species, rng)
    if isinstance(source, Path):
        canvas.colour[:] = read_texture(source)
    elif breed in BIG_CAT_COATS:
        BIG_CAT_COATS[breed](canvas)
    else:
        PATTERNS[source](canvas)
        add_white_markings(canvas)
    return canvas


def _vary_tone(canvas: Canvas) -> None:
    """Modulate the albedo with noise, hair grain and the grooves between muscles."""
    mottling = _MOTTLING.get(canvas.species, 1.0)
    tone = canvas.sample_noise(
        patch=canvas.sample_uniform(0.08, 0.22),
        blotch=canvas.sample_uniform(0.05, 0.17),
        spot=mottling * canvas.sample_uniform(0.04, 0.12),
        fleck=mottling * canvas.sample_uniform(0.02, 0.07),
    )
    tone += mottling * canvas.sample_uniform(0.05, 0.14) * canvas.atlas.grain
    darkening = _GROOVE_DARKENING.get(canvas.species, 0.3) * canvas.sample_uniform(0.5, 1.2)
    tone -= darkening * canvas["concavity"]
    # Multiple scattering in white hair reduces the contrast.
    tone *= 1 - 0.75 * canvas.colour[2]
    for channel, exponent in zip(canvas.colour, _PIGMENT_EXPONENTS, strict=True):
        channel *= np.exp(exponent * tone)


def paint_coat(
    species: str,
    sources: Sequence[str | Path],
    rng: np.random.Generator,
    *,
    breed: str = "",
    has_mane: bool = False,
    has_harness: bool = False,
) -> np.ndarray:
    """Return a linear RGBA texture, (TEXTURE_SIZE, TEXTURE_SIZE, 4).

    Args:
        species: one of ``SPECIES``.
        sources: names in ``PATTERNS`` or image paths. Each is blended over the previous ones
            through a Perlin noise mask.
        rng: the source of all variation.
        breed: for a breed in ``BIG_CAT_COATS``, its coat replaces every named pattern.
        has_mane: paint a lion's mane.
        has_harness: paint a collar or a halter.
    """
    canvas = _paint_layer(species, breed, sources[0], rng)
    for source in sources[1:]:
        mask = canvas.sample_patch_mask()
        canvas.paint_mask(_paint_layer(species, breed, source, rng).colour, mask)
    if species == "horse":
        paint_horse_mane(canvas)
    if has_mane:
        paint_lion_mane(canvas)
    _vary_tone(canvas)
    paint_feet(canvas)
    if has_harness:
        paint_harness(canvas)
    paint_face(canvas, is_big_cat=breed in BIG_CAT_COATS)
    return canvas.to_texture()
