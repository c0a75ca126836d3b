"""Rasterize a scene into the layers from which both its labels and its image are computed."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ...animal.body import BodyModel
from ...geometry.columns import project_columns, to_columns
from ...geometry.mesh import Mesh, is_closed_mesh
from ...geometry.rasterizer import compute_signed_areas, rasterize_triangles
from ...scene.environment import merge_occluders
from ...scene.types import Scene
from .strands import Strands, rasterize_strands

OCCLUDER_ID = 255


@dataclass(frozen=True)
class OpaqueLayer:
    """The nearest opaque surface at each pixel.

    Attributes:
        meshes: The rasterized meshes by instance id.
        instance_id: (H, W) uint8; 0 is the background.
        face: (H, W) triangle index within that instance's mesh, or -1.
        depth: (H, W) z in metres, or 0.
    """

    meshes: dict[int, Mesh]
    instance_id: np.ndarray
    face: np.ndarray
    depth: np.ndarray


@dataclass(frozen=True)
class Layers:
    """The opaque layer, and separately the hair by instance id, as labels refer to the skin."""

    opaque: OpaqueLayer
    hair: dict[int, Strands]


@cache
def _is_closed_model(model: BodyModel) -> bool:
    return is_closed_mesh(model.template, model.faces)


def rasterize_opaque(scene: Scene) -> OpaqueLayer:
    """Rasterize the skins and the occluders, with back-face culling for closed skins."""
    meshes = {index: animal.skin for index, animal in enumerate(scene.animals, 1)}
    if scene.environment:
        meshes[OCCLUDER_ID] = merge_occluders(scene.environment, scene.occluders, scene.camera)
    elif scene.occluders:
        meshes[OCCLUDER_ID] = scene.occluders
    projected, faces, face_indices, vertex_offset = [], [], [], 0
    for instance_id, mesh in meshes.items():
        points = project_columns(scene.camera.projection, to_columns(mesh.vertices))
        indices = np.arange(len(mesh.faces))
        if instance_id != OCCLUDER_ID and _is_closed_model(scene.animals[instance_id - 1].model):
            indices = np.flatnonzero(compute_signed_areas(points[:2], mesh.faces) < 0)
        projected.append(points)
        faces.append(mesh.faces.take(indices, axis=0) + vertex_offset)
        face_indices.append(indices)
        vertex_offset += len(mesh.vertices)
    points = np.concatenate(projected, 1)
    buffer = rasterize_triangles(points[:2].T, points[2], np.concatenate(faces), scene.camera.size)
    # The last entry of each lookup table is for the background, whose face is -1.
    id_table = np.repeat(np.array([*meshes, 0], np.uint8), [*map(len, face_indices), 1])
    face_table = np.concatenate([*face_indices, [-1]], dtype=np.int32)
    face = buffer.face.astype(np.intp)
    return OpaqueLayer(meshes, id_table.take(face), face_table.take(face), buffer.depth)


def rasterize_layers(scene: Scene) -> Layers:
    """Rasterize the opaque meshes and the hair of ``scene``."""
    opaque = rasterize_opaque(scene)
    hair = {
        index: rasterize_strands(animal, opaque.instance_id == index, opaque.depth, scene.camera)
        for index, animal in enumerate(scene.animals, 1)
        if animal.hair
    }
    return Layers(opaque, hair)
