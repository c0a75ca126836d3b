"""Place a scene in the world: within ``placement.bounds`` and in view of the fixed cameras.

Scenes are sampled in a local frame, with the first animal at the origin on z = 0. A rigid
transform ``local_to_world`` (4, 4) then moves the finished scene.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..config.spec import GenerationSpec
from ..geometry.rotations import euler_to_matrix
from ..scene.types import Animal, Camera, Environment, Scene
from ..utils.errors import SynthError
from .floor_placement import sample_floor_placement
from .placement import move_animal
from .random_streams import SeedDomain, create_rng

_CANDIDATE_COUNT = 200
_MAX_POINT_COUNT = 400  # of the animals' points that are tested for each candidate
_MIN_VISIBLE_FRACTION = 0.7  # of those points, in every view; more is not preferred
_GROUND_GRID_SIZE = 96  # cells along each side
_MAX_RANGE = 6  # horizontal distance of animals from a camera without bounds, in camera heights
_MIN_CAMERA_HEIGHT = 0.01  # metres


class PlacementError(SynthError):
    """The sampled animals do not fit into the user's scene. Other animals might."""


@lru_cache(maxsize=1)
def get_fixed_cameras(spec: GenerationSpec) -> tuple[Camera, ...]:
    """Return the cameras of ``camera.calibration`` in world space."""
    return tuple(
        Camera(c.size, c.intrinsics, c.world_to_camera, c.distortion, is_fixed=True)
        for c in spec.calibrations
    )


def _intersect_ground(camera: Camera) -> np.ndarray:
    """Return points (N, 2) that enclose the ground that ``camera`` sees within its range."""
    nodes = np.meshgrid(*(np.linspace(0, side - 1, _GROUND_GRID_SIZE) for side in camera.size))
    rays, _ = camera.compute_rays(np.stack(nodes, -1).reshape(-1, 2))
    directions = rays @ camera.world_to_camera[:3, :3]
    directions = directions[directions[:, 2] < 0]
    offsets = directions[:, :2] / -directions[:, 2:]  # camera heights
    ranges = np.linalg.norm(offsets, axis=1, keepdims=True)
    max_range = max(_MAX_RANGE, 3 * ranges.min(initial=np.inf))
    return camera.position[:2] + camera.position[2] * offsets / np.maximum(ranges / max_range, 1)


@lru_cache(maxsize=1)
def find_ground_cells(spec: GenerationSpec) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres (N, 2) and the size (2,) of the ground cells on which animals may stand.

    These are the cells within ``placement.bounds`` that the largest number of fixed cameras see.

    Raises:
        SynthError: A camera is not above the ground, or no camera sees any cell.
    """
    cameras, bounds = get_fixed_cameras(spec), spec.config.placement.bounds
    for calibration, camera in zip(spec.calibrations, cameras, strict=True):
        if camera.position[2] < _MIN_CAMERA_HEIGHT:
            raise SynthError(
                f"camera.calibration: {calibration.name} is at z = {camera.position[2]:.2f} m, "
                "but the world must have z up and the ground at z = 0"
            )
    extent = np.array(bounds) if bounds else np.concatenate(list(map(_intersect_ground, cameras)))
    if not len(extent):
        raise SynthError("camera.calibration: no camera sees the ground at z = 0")
    low, cell_size = extent.min(0), np.ptp(extent, axis=0) / _GROUND_GRID_SIZE
    centers = low + (np.indices((_GROUND_GRID_SIZE,) * 2).reshape(2, -1).T + 0.5) * cell_size
    points = np.column_stack([centers, np.zeros(len(centers))])
    view_counts = np.zeros(len(points))
    for camera in cameras:
        view_counts += camera.is_in_view(camera.to_camera_space(points))
    if cameras and not view_counts.any():
        raise SynthError(f"no camera of camera.calibration sees placement.bounds {bounds}")
    return centers[view_counts == view_counts.max()], cell_size


def sample_placement(
    spec: GenerationSpec, scene_index: int, points: np.ndarray
) -> np.ndarray | None:
    """Return ``local_to_world`` for a scene, or None if nothing constrains its position.

    Headings and positions are drawn at random until the local ``points`` (N, 3) are all within the
    bounds and mostly in view. If they never are, as on a long clip's path, the best draw is used.
    """
    cameras, bounds = get_fixed_cameras(spec), np.array(spec.config.placement.bounds)
    if not (cameras or bounds.size):
        return None
    rng = create_rng(spec.seed, SeedDomain.PLACEMENT, scene_index)
    centers, cell_size = find_ground_cells(spec)
    pivot = (points.min(0) + points.max(0)) / 2 * (1, 1, 0)
    view_points = points[:: max(len(points) // _MAX_POINT_COUNT, 1)]
    weights = np.ones(len(centers))
    if not bounds.size:  # uniform in the image, as most of the visible ground can be very distant
        depths = cameras[0].to_camera_space(np.column_stack([centers, 0 * weights]))[:, 2]
        weights = np.abs(depths) ** -3.0
    best_cost, best_transform = np.inf, np.eye(4)
    for center in rng.choice(centers, _CANDIDATE_COUNT, p=weights / weights.sum()):
        rotation = euler_to_matrix(rng.uniform(0, 360))
        position = center + rng.uniform(-0.5, 0.5, 2) * cell_size
        translation = np.r_[position, 0] - rotation @ pivot
        cost = 0.0
        if bounds.size:
            xy = (points @ rotation.T + translation)[:, :2]
            cost += 10 * np.mean(((xy < bounds.min(0)) | (xy > bounds.max(0))).any(1))
        for camera in cameras:
            points_camera = camera.to_camera_space(view_points @ rotation.T + translation)
            cost += max(_MIN_VISIBLE_FRACTION - camera.is_in_view(points_camera).mean(), 0)
        if cost < best_cost:
            best_cost = cost
            best_transform[:3] = np.column_stack([rotation, translation])
        if cost == 0:
            break
    return best_transform


def transform_camera(camera: Camera, transform: np.ndarray) -> Camera:
    """Return ``camera`` moved by the rigid ``transform`` (4, 4)."""
    return replace(camera, world_to_camera=camera.world_to_camera @ np.linalg.inv(transform))


def get_world_cameras(spec: GenerationSpec, environment: Environment | None) -> tuple[Camera, ...]:
    """Return the fixed cameras of ``camera.calibration`` or of ``scene.cameras``, if any."""
    return get_fixed_cameras(spec) or (environment.cameras if environment else ())


def place_on_floor(
    rng: np.random.Generator,
    spec: GenerationSpec,
    environment: Environment,
    points: np.ndarray,
    sampled_cameras: Sequence[Camera],
) -> np.ndarray:
    """Return ``local_to_world`` for the animals' vertices ``points`` (N, 3) in a user's scene.

    ``sampled_cameras`` are in the local frame, and are used only if there are no fixed ones.

    Raises:
        PlacementError: No free position was found that all cameras see.
    """
    fixed_cameras, corners = get_world_cameras(spec, environment), spec.config.placement.bounds
    cameras, bounds = fixed_cameras or sampled_cameras, np.sort(corners, 0) if corners else None
    pose = sample_floor_placement(rng, environment, points, cameras, bool(fixed_cameras), bounds)
    if pose is None:
        width, length = np.sort(np.ptp(points[:, :2], axis=0))
        raise PlacementError(
            f"the floor of {spec.config.scene.file} has no free, level area in sight of every "
            f"camera for animals that need {length:.1f} x {width:.1f} m; check scene.floor_object, "
            "the cameras and placement.bounds, or use smaller animals or shorter clips"
        )
    return pose


def get_local_cameras(
    spec: GenerationSpec, local_to_world: np.ndarray | None, environment: Environment | None = None
) -> list[Camera]:
    """Return the fixed cameras, if any, in the local frame of ``local_to_world``."""
    if local_to_world is None:
        return []
    world_to_local = np.linalg.inv(local_to_world)
    return [transform_camera(c, world_to_local) for c in get_world_cameras(spec, environment)]


def _transform_animal(animal: Animal, rotation: np.ndarray, translation: np.ndarray) -> Animal:
    pelvis, hair = animal.body.keypoints[0], animal.hair
    animal = move_animal(animal, rotation, rotation @ pelvis + translation - pelvis)
    if hair is None:
        return animal
    curves = np.einsum("ab,bpn->apn", rotation, hair.curves) + translation[:, None, None]
    normals = (rotation @ hair.normals).astype(np.float32)
    return replace(animal, hair=replace(hair, curves=curves.astype(np.float32), normals=normals))


def transform_scene(
    spec: GenerationSpec, scene: Scene, local_to_world: np.ndarray, view_index: int = 0
) -> Scene:
    """Return the local ``scene`` in world space. Fixed cameras get their exact calibration."""
    rotation, translation = local_to_world[:3, :3], local_to_world[:3, 3]
    occluders = scene.occluders and replace(
        scene.occluders,
        vertices=(scene.occluders.vertices @ rotation.T + translation).astype(np.float32),
        normals=(scene.occluders.normals @ rotation.T).astype(np.float32),
    )
    lights = tuple(
        replace(
            light,
            position=rotation @ light.position + translation,
            target=rotation @ light.target + translation,
        )
        for light in scene.lights
    )
    local_cameras = (scene.camera, *scene.extra_cameras)
    cameras = get_world_cameras(spec, scene.environment)[view_index:][: len(local_cameras)]
    cameras = cameras or tuple(transform_camera(c, local_to_world) for c in local_cameras)
    return replace(
        scene,
        animals=tuple(_transform_animal(a, rotation, translation) for a in scene.animals),
        occluders=occluders,
        lights=() if scene.environment else lights,
        camera=cameras[0],
        extra_cameras=cameras[1:],
    )
