"""Sample a still scene with all its views."""

from dataclasses import replace

from ..config.spec import GenerationSpec
from ..objects.occluders import cull_near_faces
from ..scene.types import Environment, Scene
from .builder import assemble_scene, sample_animals, sample_content
from .camera import collect_vertices, sample_still_cameras
from .placement import place_apart, place_touching
from .random_streams import SeedDomain, create_scene_rng, spawn_streams
from .surroundings import raise_animal, sample_surroundings
from .world_placement import (
    get_local_cameras,
    get_world_cameras,
    place_on_floor,
    sample_placement,
    transform_scene,
)


def sample_still(
    spec: GenerationSpec, scene_index: int, environment: Environment | None = None, attempt: int = 0
) -> Scene:
    """Return scene ``scene_index``, with the cameras of its further views in ``extra_cameras``.

    Raises:
        PlacementError: The animals do not fit into ``environment``. Try the next ``attempt``.
    """
    config = spec.config
    streams = spawn_streams(
        create_scene_rng(spec.seed, SeedDomain.STILL, scene_index, attempt),
        *("layout", "animals", "camera", "lights", "occluders", "hair", "surroundings"),
    )
    first, *others = sample_animals(streams, spec, scene_index)
    raised = None if others else raise_animal(streams["surroundings"], config, first)
    animals = [raised or first]
    for animal in others:
        is_touching = streams["layout"].random() < config.touching
        place_animal = place_touching if is_touching else place_apart
        animals.append(place_animal(streams["layout"], animal, animals))
    points = collect_vertices(animals)
    is_fixed = bool(get_world_cameras(spec, environment))
    cameras = [] if is_fixed else sample_still_cameras(streams["camera"], config, animals)
    local_to_world = (
        place_on_floor(streams["layout"], spec, environment, points, cameras)
        if environment
        else sample_placement(spec, scene_index, points)
    )
    cameras = cameras or get_local_cameras(spec, local_to_world, environment)

    patches, ground_cover = sample_surroundings(
        streams["surroundings"], config, animals, cameras, is_raised=raised is not None
    )
    content = sample_content(streams, spec, animals, cameras, (points.min(0) + points.max(0)) / 2)
    scene = assemble_scene(scene_index, content, animals, cameras[0], patches)
    scene = replace(
        scene,
        occluders=scene.occluders and cull_near_faces(scene.occluders, cameras),
        ground_cover=ground_cover,
        extra_cameras=tuple(cameras[1:]),
        environment=environment,
    )
    return scene if local_to_world is None else transform_scene(spec, scene, local_to_world)
