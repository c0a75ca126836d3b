"""Sample what surrounds the animals of a still scene: people, tack and ground cover."""

from collections.abc import Sequence

import numpy as np

from ..animal.breeds import HOOFED_SPECIES
from ..animal.motion.postures import LYING_POSTURES, RIDDEN_POSTURES, SEATED_POSTURES
from ..config.settings import Config
from ..geometry.primitives import Patch, create_uniform_tile
from ..geometry.rotations import compute_azimuth
from ..objects.clothing import sample_colour
from ..objects.ground_cover import build_bedding, build_grass, build_hurdle, build_sand, build_seat
from ..objects.people import build_bystander, build_holder, build_rider
from ..objects.tack import build_boots, build_bridle, build_collar
from ..scene.types import Animal, Camera
from .placement import transform_animal

_MAX_HELD_WITHERS_HEIGHT = 0.7  # metres
_HOLDING_HEIGHT = 1.0  # metres above the ground
_LEAD_PROBABILITY = 0.7  # for an upright animal with a person and a halter or collar
_GRASS_PROBABILITY = 0.7  # as opposed to sand
_MIN_PERSON_DISTANCE = 0.3  # from any camera, relative to the first camera's distance


def raise_animal(rng: np.random.Generator, config: Config, animal: Animal) -> Animal | None:
    """Return a single ``animal`` raised into a person's arms or over a hurdle, or else None."""
    settings, kind, height = config.surroundings, animal.pose_kind, animal.withers_height
    if not config.occluders.is_enabled:
        return None
    if kind == "held" and settings.people and height < _MAX_HELD_WITHERS_HEIGHT:
        return transform_animal(animal, 0, np.array([0, 0, _HOLDING_HEIGHT - 0.4 * height]))
    if kind == "jump" and animal.species in ("horse", "dog") and rng.random() < settings.hurdles:
        return transform_animal(animal, 0, np.array([0, 0, height * rng.uniform(0.2, 0.45)]))
    return None


def _sample_tack(
    rng: np.random.Generator, animal: Animal, probability: float
) -> tuple[list[Patch], np.ndarray | None]:
    """Return the rider and tack of ``animal``, and the attachment point (3,) for a lead, if any."""
    has_tack = rng.random() < probability * {"cat": 0.4, "sheep": 0.2}.get(animal.species, 1)
    if animal.has_rider:
        return build_rider(rng, animal) + (build_boots(rng, animal) if has_tack else []), None
    if not (has_tack and animal.hair_style):
        return [], None
    if animal.species not in HOOFED_SPECIES:
        return build_collar(rng, animal)
    tile = create_uniform_tile(sample_colour(rng))
    halter, rings = build_bridle(animal, tile, has_browband=False)
    return halter, rings[2]


def _sample_ground_cover(
    rng: np.random.Generator, animals: Sequence[Animal], probability: float, camera_azimuth: float
) -> tuple[list[Patch], str]:
    """Return the geometry under ``animals``, and its name for ``Scene.ground_cover``."""
    first = animals[0]
    draped = [animal for animal in animals if animal.pose_kind == "drape"]
    if draped and probability:
        return [build_seat(rng, animal) for animal in draped], "bedding"
    if rng.random() >= probability:
        return [], ""
    is_resting = first.pose_kind in (*LYING_POSTURES, *SEATED_POSTURES)
    if is_resting and first.species not in HOOFED_SPECIES:
        return [build_bedding(rng, first)], "bedding"
    if rng.random() < _GRASS_PROBABILITY:
        return [build_grass(rng, animal, camera_azimuth) for animal in animals], "grass"
    return [build_sand(rng, animal) for animal in animals], "sand"


def sample_surroundings(
    rng: np.random.Generator,
    config: Config,
    animals: Sequence[Animal],
    cameras: Sequence[Camera],
    is_raised: bool,
) -> tuple[list[Patch], str]:
    """Return the geometry around ``animals``, and the name for ``Scene.ground_cover``.

    People stand out of the first camera's line of sight. ``is_raised`` says that ``raise_animal``
    moved the animal, which then gets a holder or a hurdle.
    """
    if not config.occluders.is_enabled:
        return [], ""
    settings, first = config.surroundings, animals[0]
    tack_rng, ground_rng, people_rng = rng.spawn(3)
    to_camera = cameras[0].position - first.body.keypoints[0]
    azimuth = float(compute_azimuth(to_camera))
    tack = [_sample_tack(tack_rng, animal, settings.tack) for animal in animals]
    patches = [patch for animal_patches, _ in tack for patch in animal_patches]
    if is_raised and first.pose_kind == "held":
        return patches + build_holder(people_rng, first, azimuth), ""
    if is_raised:
        return patches + build_hurdle(ground_rng, first), ""
    if people_rng.random() < settings.people:
        obstacles = np.concatenate([animal.body.vertices[::16] for animal in animals])
        is_upright = first.pose_kind in (*RIDDEN_POSTURES, "turn", "sit")
        lead_ring = tack[0][1] if is_upright and people_rng.random() < _LEAD_PROBABILITY else None
        person = build_bystander(people_rng, first, obstacles, azimuth, lead_ring)
        points = np.concatenate([patch.points.reshape(-1, 3) for patch in person])
        distance = min(np.linalg.norm(points - camera.position, axis=1).min() for camera in cameras)
        if distance > _MIN_PERSON_DISTANCE * np.linalg.norm(to_camera):
            patches += person
    ground, ground_cover = _sample_ground_cover(ground_rng, animals, settings.footing, azimuth)
    return patches + ground, ground_cover
