"""Compute the body-part mask."""

import numpy as np

from ..render.raster.layers import Layers
from ..scene.types import Animal, Scene

_ROOTS_PER_BLOCK = 256


def compute_part_mask(scene: Scene, layers: Layers, mask: np.ndarray) -> np.ndarray:
    """Return (H, W) uint8: 1 + an index into ``BODY_PARTS`` on animals, and 0 elsewhere.

    ``mask`` (H, W) has the instance ids. Hair belongs to the part that it grows from.
    """
    opaque = layers.opaque
    parts = np.zeros(mask.shape, np.uint8)
    for instance_id, animal in enumerate(scene.animals, 1):
        is_animal, is_skin = mask == instance_id, opaque.instance_id == instance_id
        parts[is_animal & is_skin] = 1 + animal.model.face_parts[opaque.face[is_animal & is_skin]]
        if strands := layers.hair.get(instance_id):
            pixels, clumps = strands.find_covered_pixels(is_animal & ~is_skin)
            unique_clumps, inverse = np.unique(strands.clumps[clumps], return_inverse=True)
            roots = strands.hair.curves[:, 0, unique_clumps].T
            parts.flat[pixels] = 1 + _find_nearest_parts(animal, roots)[inverse]
    return parts


def _find_nearest_parts(animal: Animal, points: np.ndarray) -> np.ndarray:
    """Return the body part (N,) of the skin vertex nearest to each world-space point (N, 3)."""
    vertices = animal.skin.vertices.astype(float)
    vertex_parts = np.zeros(len(vertices), np.uint8)
    vertex_parts[animal.skin.faces] = animal.model.face_parts[:, None]
    squared_norms = np.square(vertices).sum(1)
    blocks = np.array_split(points, 1 + len(points) // _ROOTS_PER_BLOCK)
    nearest = [(squared_norms - 2 * block @ vertices.T).argmin(1) for block in blocks]
    return vertex_parts[np.concatenate(nearest)]
