"""The built-in species and breeds, and the proportions and hair of each breed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Proportions:
    """Scale factors applied to a species' anatomy."""

    legs: float = 1.0
    length: float = 1.0
    chest: float = 1.0
    belly: float = 1.0
    width: float = 1.0
    muscle: float = 1.0
    bone: float = 1.0
    neck: float = 1.0
    ruff: float = 1.0
    head: float = 1.0
    cheeks: float = 1.0
    muzzle: float = 1.0
    muzzle_width: float = 1.0
    eyes: float = 1.0
    ears: float = 1.0
    ear_width: float = 1.0
    ear_flap: float = 0.0  # from 0, the species' ear shape, to 1, a flat round lateral flap
    tail: float = 1.0
    brush: float = 1.0  # tail thickness


@dataclass(frozen=True)
class Breed:
    """One blendshape with its size and hair parameters. Hair lengths are in withers heights."""

    species: str
    height: float  # at the withers, in metres
    proportions: Proportions = Proportions()
    ear_fold: float = 0.0  # from 0, upright, to 1, hanging
    hair_length: float = 0.03
    sampling_weight: float = 1.0  # relative to the other breeds of the species
    # Added on the ears, chest, belly, tail and the backs of the legs; on a horse, on the feet.
    feather_length: float = 0.0
    beard_length: float = 0.0  # added on the face and the lower legs
    mane_length: float = 0.0
    tuft_length: float = 0.0  # at the tip of the tail
    max_curl: float = 0.0  # from 0 to 1


# fmt: off
BREEDS = {
    "labrador": Breed(
        "dog", 0.57,
        Proportions(ears=1.1, ear_flap=1),
        ear_fold=1, hair_length=0.035, sampling_weight=2, feather_length=0.04),
    "shepherd": Breed(
        "dog", 0.62,
        Proportions(length=1.1, width=0.92, ruff=1.12, muzzle=1.06, muzzle_width=0.88, ears=1.12,
            tail=1.15, brush=1.6),
        hair_length=0.07, sampling_weight=1.3, feather_length=0.07),
    "collie": Breed(
        "dog", 0.53,
        Proportions(length=1.05, bone=0.9, ruff=1.25, muzzle=0.97, muzzle_width=0.8, ears=0.95,
            ear_flap=0.3, brush=1.9),
        ear_fold=0.55, hair_length=0.12, sampling_weight=1.3, feather_length=0.11, max_curl=0.25),
    "greyhound": Breed(
        "dog", 0.72,
        Proportions(legs=1.22, chest=1.03, belly=0.66, width=0.8, muscle=0.92, bone=0.8,
            neck=1.25, ruff=0.72, head=0.86, cheeks=0.85, muzzle=1.17, muzzle_width=0.75,
            ears=0.7, ear_flap=0.5, tail=1.2, brush=0.55),
        ear_fold=0.6, hair_length=0.015, sampling_weight=0.8),
    "dachshund": Breed(
        "dog", 0.23,
        Proportions(legs=0.42, length=1.12, chest=0.95, muscle=0.85, bone=1.05, head=1.02,
            muzzle=1.05, muzzle_width=0.78, ears=1.4, ear_width=1.25, ear_flap=1, tail=0.8,
            brush=0.8),
        ear_fold=1, hair_length=0.04, sampling_weight=0.7, feather_length=0.04),
    "bulldog": Breed(
        "dog", 0.36,
        Proportions(legs=0.72, length=0.88, chest=1.1, belly=1.15, width=1.35, muscle=1.15,
            bone=1.25, neck=0.75, ruff=1.25, head=1.32, cheeks=1.08, muzzle=0.66,
            muzzle_width=1.12, eyes=1.05, ears=0.65, ear_flap=0.6, tail=0.3),
        ear_fold=0.7, hair_length=0.02),
    "terrier": Breed(
        "dog", 0.3,
        Proportions(legs=0.78, length=0.9, belly=1.1, bone=1.1, head=1.22, muzzle=0.8, eyes=1.1,
            ears=0.8, ear_flap=0.3, tail=0.55),
        ear_fold=0.4, hair_length=0.1, sampling_weight=1.5, beard_length=0.07, max_curl=0.7),
    "spaniel": Breed(
        "dog", 0.38,
        Proportions(legs=0.85, length=0.95, belly=1.1, bone=1.15, head=1.15, muzzle=0.86,
            ears=1.6, ear_width=1.3, ear_flap=1, tail=0.7, brush=1.3),
        ear_fold=1, hair_length=0.08, sampling_weight=1.3, feather_length=0.14, max_curl=0.55),
    "chihuahua": Breed(
        "dog", 0.2,
        Proportions(legs=0.9, length=0.9, chest=0.92, muscle=0.85, bone=0.8, ruff=0.9, head=1.4,
            cheeks=0.9, muzzle=0.72, muzzle_width=0.66, eyes=1.3, ears=1.1, ear_width=1.15,
            brush=0.8),
        hair_length=0.04, feather_length=0.06),
    "maltese": Breed(
        "dog", 0.24,
        Proportions(legs=0.66, length=0.9, chest=1.1, belly=1.35, width=1.2, muscle=1.1,
            bone=1.5, neck=0.8, ruff=1.25, head=1.5, cheeks=1.15, muzzle=0.66, muzzle_width=0.95,
            ears=0.95, ear_flap=1, tail=0.65, brush=1.9),
        ear_fold=1, hair_length=0.17, sampling_weight=1.2, feather_length=0.08,
        beard_length=0.12, max_curl=1),
    "husky": Breed(
        "dog", 0.55,
        Proportions(belly=1.1, ruff=1.25, cheeks=1.15, muzzle=0.9, muzzle_width=0.85, ears=0.8,
            tail=0.85, brush=2.0),
        hair_length=0.07, feather_length=0.06),
    "wolf": Breed(
        "dog", 0.8,
        Proportions(legs=1.12, length=1.1, width=0.92, ruff=1.3, head=1.06, cheeks=1.2,
            muzzle=1.05, muzzle_width=0.85, eyes=0.85, ears=0.8, tail=0.95, brush=1.9),
        hair_length=0.08, sampling_weight=0.4, feather_length=0.05),
    "shorthair": Breed(
        "cat", 0.25,
        Proportions(),
        hair_length=0.06, sampling_weight=4, feather_length=0.025),
    "siamese": Breed(
        "cat", 0.26,
        Proportions(legs=1.12, chest=0.88, belly=0.8, width=0.85, muscle=0.88, bone=0.85,
            neck=1.15, ruff=0.82, head=0.93, cheeks=0.85, muzzle=1.1, ears=1.25, ear_width=1.15,
            tail=1.1, brush=0.7),
        hair_length=0.045),
    "persian": Breed(
        "cat", 0.24,
        Proportions(legs=0.82, length=0.92, chest=1.12, belly=1.2, width=1.2, muscle=1.1,
            bone=1.2, neck=0.85, ruff=1.3, head=1.1, cheeks=1.15, muzzle=0.92, ears=0.7,
            tail=0.8, brush=2.0),
        hair_length=0.16, feather_length=0.1),
    "maine_coon": Breed(
        "cat", 0.33,
        Proportions(length=1.08, chest=1.08, belly=1.15, width=1.1, bone=1.12, ruff=1.25,
            cheeks=1.1, muzzle=1.06, muzzle_width=1.12, ears=1.1, brush=2.0),
        hair_length=0.14, feather_length=0.12),
    "leopard": Breed(
        "cat", 0.65,
        Proportions(length=1.08, muscle=1.12, bone=1.2, neck=1.2, head=0.88, muzzle=1.3,
            muzzle_width=1.5, eyes=0.62, ears=0.55, ear_width=0.66, ear_flap=0.45, tail=1.15),
        hair_length=0.025, sampling_weight=0.2),
    "lion": Breed(
        "cat", 1.1,
        Proportions(legs=1.08, length=1.02, chest=1.05, belly=0.88, width=0.9, muscle=1.12,
            bone=1.2, neck=1.3, head=0.95, muzzle=1.32, muzzle_width=1.5, eyes=0.56, ears=0.55,
            ear_width=0.66, ear_flap=0.45, tail=0.95, brush=0.55),
        hair_length=0.02, mane_length=0.22, tuft_length=0.08, max_curl=0.3),
    "tiger": Breed(
        "cat", 0.95,
        Proportions(length=1.15, chest=1.05, belly=0.95, width=0.92, muscle=1.15, bone=1.3,
            neck=1.25, head=0.95, cheeks=1.12, muzzle=1.26, muzzle_width=1.5, eyes=0.56,
            ears=0.5, ear_width=0.64, ear_flap=0.45, brush=0.85),
        hair_length=0.028),
    "cheetah": Breed(
        "cat", 0.8,
        Proportions(legs=1.42, length=1.08, chest=1.05, belly=0.62, width=0.72, muscle=0.88,
            bone=0.85, neck=1.4, ruff=0.75, head=0.74, muzzle=1.2, muzzle_width=1.4, eyes=0.72,
            ears=0.45, ear_width=0.66, ear_flap=0.45, tail=1.15, brush=0.85),
        hair_length=0.022),
    "warmblood": Breed(
        "horse", 1.65,
        Proportions(),
        hair_length=0.01, sampling_weight=2, mane_length=0.13),
    "thoroughbred": Breed(
        "horse", 1.62,
        Proportions(legs=1.06, belly=0.9, width=0.92, bone=0.9, neck=1.07, ruff=0.9, head=0.96),
        hair_length=0.01, mane_length=0.11),
    "arabian": Breed(
        "horse", 1.5,
        Proportions(length=0.94, belly=0.95, bone=0.9, ruff=0.95, head=0.97, muzzle=0.92,
            muzzle_width=0.88, eyes=1.15, brush=1.1),
        hair_length=0.01, mane_length=0.17),
    "draught": Breed(
        "horse", 1.75,
        Proportions(legs=0.9, chest=1.1, belly=1.1, width=1.15, muscle=1.15, bone=1.4, neck=0.94,
            ruff=1.2, head=1.08, muzzle_width=1.1),
        hair_length=0.015, feather_length=0.08, mane_length=0.2),
    "pony": Breed(
        "horse", 1.05,
        Proportions(legs=0.72, length=0.95, chest=1.05, belly=1.14, width=1.12, bone=1.2,
            neck=0.85, ruff=1.12, head=1.1, muzzle=0.9, ears=0.85, tail=0.9, brush=1.25),
        feather_length=0.04, mane_length=0.22),
    "dairy": Breed(
        "cow", 1.42,
        Proportions(),
        hair_length=0.012, tuft_length=0.16),
    "beef": Breed(
        "cow", 1.3,
        Proportions(legs=0.85, chest=1.08, width=1.15, muscle=1.18, bone=1.15, neck=0.88,
            ruff=1.2, head=1.05, muzzle=0.92),
        hair_length=0.025, tuft_length=0.16, max_curl=0.5),
    "woolly": Breed(
        "sheep", 0.7,
        Proportions(),
        hair_length=0.1, sampling_weight=2, max_curl=1),
    "shorn": Breed(
        "sheep", 0.68,
        Proportions(legs=1.1, chest=0.8, belly=0.8, width=0.75, muscle=0.8, ruff=0.7, brush=0.7),
        hair_length=0.025, max_curl=1),
}

# Blendshapes that apply to every breed. With ``age`` at 1 the animal is a puppy, kitten or foal.
MODIFIERS = {
    "age": Proportions(
        length=0.84, chest=0.9, muscle=0.9, bone=1.08, neck=0.85, ruff=0.92, head=1.22,
        muzzle=0.84, eyes=1.1, tail=0.7, brush=0.85),
    "muscle": Proportions(muscle=1.25, chest=1.05, ruff=1.15, width=1.05),
    "fat": Proportions(belly=1.25, chest=1.08, width=1.28, ruff=1.15, cheeks=1.12, muscle=1.06),
    "bone": Proportions(bone=1.3, muzzle_width=1.1),
    "legs": Proportions(legs=1.15),
    "ears": Proportions(ears=1.3, ear_width=1.15),
    "muzzle": Proportions(muzzle=1.15),
}
# fmt: on

SPECIES = tuple(dict.fromkeys(breed.species for breed in BREEDS.values()))
HOOFED_SPECIES = ("horse", "cow", "sheep")
OPT_IN_BREEDS = ("lion", "tiger", "cheetah")  # sampled only when a manifest entry names them


def get_breed_names(species: str) -> tuple[str, ...]:
    """Return the names of the breeds of ``species``. The first is its default breed."""
    return tuple(name for name, breed in BREEDS.items() if breed.species == species)
