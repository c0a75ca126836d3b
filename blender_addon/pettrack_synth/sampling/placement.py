"""Move and repose animals, and sample their positions relative to each other."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..animal.volume import restore_volume
from ..geometry.mesh import compute_vertex_normals
from ..geometry.rotations import euler_to_matrix, matrix_to_rotvec, rotvec_to_matrix
from ..scene.types import Animal

_TOUCHING_GAP = 0.05  # between two skins, in withers heights of the smallest animal
_MIN_CLEARANCE = 0.12  # between animals that are apart, in withers heights of the tallest
_COLLISION_POINT_COUNT = 500  # per animal


def transform_animal(animal: Animal, yaw: float, translation: np.ndarray) -> Animal:
    """Rotate ``animal`` by ``yaw`` degrees about its pelvis, then add ``translation`` (3,)."""
    return move_animal(animal, euler_to_matrix(yaw), translation)


def move_animal(animal: Animal, rotation: np.ndarray, translation: np.ndarray) -> Animal:
    """Apply ``rotation`` (3, 3) to ``animal`` about its pelvis, then add ``translation`` (3,)."""
    body, skin = animal.body, animal.skin
    offset = body.keypoints[0] - rotation @ body.keypoints[0] + translation
    pose = animal.pose.copy()
    pose[0] = matrix_to_rotvec(rotation @ rotvec_to_matrix(pose[0]))
    return replace(
        animal,
        pose=pose,
        translation=animal.translation + translation,
        body=replace(
            body,
            vertices=(body.vertices @ rotation.T + offset).astype(np.float32),
            keypoints=body.keypoints @ rotation.T + offset,
            rotations=rotation @ body.rotations,
        ),
        skin=replace(
            skin,
            vertices=(skin.vertices @ rotation.T + offset).astype(np.float32),
            normals=skin.normals @ rotation.T,
        ),
    )


def repose_animal(animal: Animal, pose: np.ndarray, translation: np.ndarray) -> Animal:
    """Return ``animal`` with its ``pose`` (J, 3) and ``translation`` (3,) replaced."""
    model, shape = animal.model, animal.shape
    body = model.apply_pose(shape, pose)
    vertices = restore_volume(model, shape, body, animal.withers_height, animal.volume_correction)
    normals = compute_vertex_normals(vertices, model.faces)
    skin = replace(animal.skin, vertices=vertices, normals=normals)
    at_origin = replace(animal, pose=pose, translation=np.zeros(3), body=body, skin=skin)
    return transform_animal(at_origin, 0, translation)


def place_apart(rng: np.random.Generator, animal: Animal, others: Sequence[Animal]) -> Animal:
    """Give ``animal`` a random heading, and move it in a random direction clear of ``others``."""
    animal = transform_animal(animal, rng.uniform(0, 360), np.zeros(3))
    direction = euler_to_matrix(rng.uniform(0, 360))[:, 0]
    obstacles = np.concatenate([other.body.vertices[::16, :2] for other in others])
    offsets = (obstacles[:, None] - animal.body.vertices[::16, :2]).reshape(-1, 2)
    clearance = _MIN_CLEARANCE * max(other.withers_height for other in (animal, *others))
    is_blocking = np.abs(offsets @ (-direction[1], direction[0])) < clearance
    min_distance = np.max(offsets[is_blocking] @ direction[:2], initial=0)
    return transform_animal(animal, 0, direction * (min_distance + clearance * rng.uniform(1, 5)))


def _subsample_vertices(animal: Animal) -> np.ndarray:
    return animal.body.vertices[:: max(len(animal.body.vertices) // _COLLISION_POINT_COUNT, 1)]


def place_touching(rng: np.random.Generator, animal: Animal, others: Sequence[Animal]) -> Animal:
    """Align ``animal`` roughly with ``others``, and slide it in from one side to first contact."""
    animal = transform_animal(animal, rng.choice((0, 0, 180)) + rng.normal(0, 25), np.zeros(3))
    rotation = euler_to_matrix(rng.choice((-90, 90)) + rng.normal(0, 25))
    # In these coordinates the animal slides along x.
    points = _subsample_vertices(animal) @ rotation
    obstacles = np.concatenate([_subsample_vertices(other) for other in others]) @ rotation
    gap = _TOUCHING_GAP * min(other.withers_height for other in (animal, *others))
    dx, dy, dz = obstacles.T[:, :, None] - points.T[:, None]
    squared_lateral = dy**2 + dz**2
    collides = squared_lateral < gap**2
    contact_distances = dx[collides] + np.sqrt(gap**2 - squared_lateral[collides])
    # A small animal can pass under a tall one without contact.
    distance = contact_distances.max() if collides.any() else dx.max()
    return transform_animal(animal, 0, rotation[:, 0] * distance)
