"""The steps of sampling and assembling a scene that stills and clips share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..config.spec import GenerationSpec
from ..geometry.primitives import Patch, tessellate_patches
from ..objects.hair import BoundHair, pose_hair, sample_hair
from ..objects.occluders import Superquadric, sample_superquadrics
from ..scene.types import Animal, Camera, Light, Scene, Skylight
from .animals import sample_animal
from .camera import collect_vertices, find_closest_camera
from .lights import sample_flash, sample_lights, sample_skylights
from .random_streams import RandomStreams, SeedDomain, create_rng

_SAME_NAME_PROBABILITY = 0.7  # that a further animal has the first animal's name


@dataclass(frozen=True)
class SceneContent:
    """What is sampled once the animals and cameras are known, and reused by every frame.

    Attributes:
        hair: One entry for each animal.
        fringe: The config's ``coat.fringe``.
        superquadrics: The floating occluders.
        lights: Sorted by decreasing strength.
        skylights: The panoramas of the environment light.
    """

    hair: list[BoundHair | None]
    fringe: float
    superquadrics: list[Superquadric]
    lights: tuple[Light, ...]
    skylights: tuple[Skylight, ...]


def _sample_animal_names(
    rng: np.random.Generator, spec: GenerationSpec, scene_index: int
) -> Sequence[str]:
    """Return a scene's animal names. The first is stratified, so that the names are balanced."""
    config, names = spec.config, spec.config.animals
    if config.together:
        return names
    block, offset = divmod(scene_index, len(names))
    order = create_rng(spec.seed, SeedDomain.ANIMAL_ORDER, block).permutation(len(names))
    first = names[order[offset]]
    count = rng.integers(config.animals_per_scene.low, config.animals_per_scene.high + 1)
    others = (
        first if rng.random() < _SAME_NAME_PROBABILITY else names[rng.integers(len(names))]
        for _ in range(count - 1)
    )
    return [first, *others]


def sample_animals(streams: RandomStreams, spec: GenerationSpec, scene_index: int) -> list[Animal]:
    """Return the animals of scene ``scene_index``, each standing at the origin."""
    names = _sample_animal_names(streams["layout"], spec, scene_index)
    return [sample_animal(streams["animals"], spec, name) for name in names]


def sample_content(
    streams: RandomStreams,
    spec: GenerationSpec,
    animals: Sequence[Animal],
    cameras: Sequence[Camera],
    center: np.ndarray,
) -> SceneContent:
    """Sample hair, floating occluders and lighting.

    Args:
        streams: The scene's random generators.
        spec: The config and assets.
        animals: The posed animals; for a clip, at its first frame.
        cameras: The views. Occluders and lights are placed relative to the first.
        center: (3,) point at which the lights are aimed.
    """
    config, camera, rng = spec.config, cameras[0], streams["lights"]
    points = collect_vertices(animals)
    radius = float(np.linalg.norm(points - center, axis=1).max())
    skylight_names = sorted(spec.manifest.skylights)
    # The order of these draws is part of the generator version.
    if config.clip_frames:
        lights = sample_lights(rng, config.lights, camera, center, radius)
        skylights = sample_skylights(rng, config.lights, skylight_names)
    else:
        skylights = sample_skylights(rng, config.lights, skylight_names)
        lights = sample_lights(rng, config.lights, camera, center, radius)
        lights = sample_flash(rng, config.lights, camera, lights)
    all_sides = config.clip_frames > 0 or config.views > 1 or camera.is_fixed
    hair = [
        sample_hair(streams["hair"], animal, find_closest_camera(cameras, animal), all_sides)
        for animal in animals
    ]
    if camera.is_fixed:
        # Floating shapes are sized by the frame, of which the animals fill only a part.
        extent = round(2 * radius * camera.focal_length / np.linalg.norm(camera.position - center))
        camera = replace(camera, size=(min(extent, camera.size[0]), min(extent, camera.size[1])))
    superquadrics = sample_superquadrics(streams["occluders"], config.occluders, camera, points)
    return SceneContent(hair, config.coat.fringe, superquadrics, lights, skylights)


def assemble_scene(
    index: int,
    content: SceneContent,
    animals: Sequence[Animal],
    camera: Camera,
    patches: Sequence[Patch],
) -> Scene:
    """Return the scene of sample ``index``: pose the hair, and merge the occluders into a mesh.

    ``patches`` are the occluders other than ``content.superquadrics``.
    """
    animals = tuple(
        replace(animal, hair=pose_hair(hair, animal, content.fringe)) if hair else animal
        for animal, hair in zip(animals, content.hair, strict=True)
    )
    patches = [*(shape.to_patch() for shape in content.superquadrics), *patches]
    occluders = tessellate_patches(patches) if patches else None
    return Scene(index, animals, occluders, camera, content.lights, content.skylights)
