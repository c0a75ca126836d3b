"""Prepare the geometry of a user's .blend scene for the label z-buffer."""

import numpy as np

from ..geometry.clipping import clip_triangles
from ..geometry.mesh import Mesh, compute_face_normals
from ..geometry.rotations import normalize_vectors
from .types import Camera, Environment

NEAR_CLIP = 0.01  # metres; the renderer clips the environment at the same distance
_GUARD_BAND = 8  # pixels around the image that are not clipped


def merge_occluders(environment: Environment, occluders: Mesh | None, camera: Camera) -> Mesh:
    """Return ``occluders`` followed by the part of ``environment`` that ``camera`` sees.

    The rasterizer skips a triangle that extends behind the camera, as a floor or a wall often
    does, so the triangles are clipped. They have flat normals that face the camera.
    """
    mesh, planes = environment.mesh, _compute_frustum_planes(camera)
    is_candidate = np.ones(len(mesh.faces), bool)
    for plane in planes:
        is_candidate &= (mesh.vertices @ plane[:3] >= -plane[3])[mesh.faces].any(1)
    triangles = mesh.vertices[mesh.faces[is_candidate]].astype(float)
    for plane in planes:
        triangles = clip_triangles(triangles, plane)
    vertices = triangles.reshape(-1, 3)
    faces = np.arange(len(vertices), dtype=np.int32).reshape(-1, 3)
    normals = normalize_vectors(compute_face_normals(vertices, faces))
    normals[((camera.position - triangles[:, 0]) * normals).sum(1) < 0] *= -1
    normals = normals.repeat(3, axis=0)
    if occluders:
        faces = np.concatenate([occluders.faces, faces + len(occluders.vertices)])
        vertices = np.concatenate([occluders.vertices, vertices])
        normals = np.concatenate([occluders.normals, normals])
    return Mesh(vertices.astype(np.float32), faces, normals.astype(np.float32))


def _compute_frustum_planes(camera: Camera) -> np.ndarray:
    """Return the near plane and the four side planes (5, 4) in world space, positive inside."""
    x, y, depth = camera.projection
    width, height = camera.size
    return np.array([
        depth - (0, 0, 0, NEAR_CLIP),
        x + _GUARD_BAND * depth,
        y + _GUARD_BAND * depth,
        (width + _GUARD_BAND) * depth - x,
        (height + _GUARD_BAND) * depth - y,
    ])  # fmt: skip
