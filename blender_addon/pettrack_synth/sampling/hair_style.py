"""Sample an animal's hair lengths and the specular reflection of its coat."""

import numpy as np

from ..animal.breeds import HOOFED_SPECIES, Breed
from ..scene.types import HairStyle

_DOWN_LENGTHS = {"cat": 0.018, "dog": 0.011}  # withers heights; the shortest hair, as on the face
_MAX_SLEEK_LENGTH = 0.045  # withers heights; shorter hair lies flat and is glossy
_LION_MANE_PROBABILITY = 0.5


def sample_hair_style(rng: np.random.Generator, breed: Breed, has_fur: bool) -> HairStyle:
    """Return a style for ``breed``. Down, mane, tail and whiskers do not depend on ``has_fur``."""
    species = breed.species
    lengths = {"down": _DOWN_LENGTHS.get(species, 0.004)}
    if has_fur:
        lengths["fur"] = breed.hair_length * rng.uniform(0.45, 0.9)
        lengths["feather"] = breed.feather_length * max(rng.uniform(-0.4, 0.9), 0)
        lengths["beard"] = breed.beard_length * rng.uniform(0.3, 0.8)
    if breed.mane_length and species in HOOFED_SPECIES:
        lengths["mane"] = breed.mane_length * rng.uniform(0.5, 1.4)
        lengths["dock"] = rng.uniform(0.2, 0.34)
    elif breed.mane_length and rng.random() < _LION_MANE_PROBABILITY:
        lengths["ruff"] = breed.mane_length * rng.uniform(0.7, 1.2)
    if breed.tuft_length:
        lengths["tuft"] = breed.tuft_length
    if species == "cat":
        lengths["whiskers"] = rng.uniform(0.16, 0.26) * breed.proportions.eyes
        lengths["ear_tufts"] = 0.085 * breed.proportions.ears
    curl = breed.max_curl * rng.uniform(0.7 if species == "sheep" else 0, 1)
    return HairStyle(lengths, curl, mane_side=int(rng.choice((-1, 1))))


def sample_specular(rng: np.random.Generator, breed: Breed) -> tuple[float, float]:
    """Return the specular reflectance and the GGX roughness of a coat of ``breed``."""
    if breed.species in ("dog", "horse") and breed.hair_length < _MAX_SLEEK_LENGTH:
        return rng.uniform(0.012, 0.04), rng.uniform(0.36, 0.5)
    scale = 0.55 if breed.species == "cat" else 1
    return rng.uniform(0.008, 0.022) * scale, rng.uniform(0.45, 0.55)
