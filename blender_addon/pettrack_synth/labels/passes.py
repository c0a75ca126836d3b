"""Compute the per-pixel labels: instance mask, depth, normals and UV coordinates."""

from dataclasses import dataclass

import numpy as np

from ..geometry.rasterizer import compute_barycentric_weights, project_points
from ..geometry.rotations import normalize_vectors
from ..render.raster.layers import OCCLUDER_ID, Layers, OpaqueLayer
from ..scene.types import Scene


@dataclass(frozen=True)
class Passes:
    """Per-pixel labels. All are 0 on the background.

    Attributes:
        mask: (H, W) uint8 instance ids.
        depth: (H, W) z in metres.
        normal: (H, W, 3) unit normals in camera space, or None if not requested.
        uv: (H, W, 2) texture coordinates of the animals' skin, or None if not requested.
    """

    mask: np.ndarray
    depth: np.ndarray
    normal: np.ndarray | None
    uv: np.ndarray | None


def _interpolate_attributes(layer: OpaqueLayer, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Return the normals (H, W, 3) and UV coordinates (H, W, 2) of the opaque meshes."""
    camera = scene.camera
    normal, uv = (np.zeros((*layer.depth.shape, size), np.float32) for size in (3, 2))
    for instance_id, mesh in layer.meshes.items():
        rows, columns = np.nonzero(layer.instance_id == instance_id)
        faces, vertices = layer.face[rows, columns], camera.to_camera_space(mesh.vertices)
        corners, pixels = mesh.faces[faces], project_points(vertices, camera.intrinsics)
        queries = np.stack([columns, rows], 1)
        weights = compute_barycentric_weights(queries, pixels, vertices[:, 2], corners)
        normals = normalize_vectors(np.einsum("nc,ncd->nd", weights, mesh.normals[corners]))
        normal[rows, columns] = normals @ camera.world_to_camera[:3, :3].T
        if instance_id != OCCLUDER_ID:
            label_uv = scene.animals[instance_id - 1].model.label_uv
            corner_uv = (mesh.uv if label_uv is None else label_uv)[faces]
            uv[rows, columns] = np.einsum("nc,ncd->nd", weights, corner_uv)
    return normal, uv


def compute_passes(layers: Layers, scene: Scene, with_attributes: bool) -> Passes:
    """Merge the opaque layer and the hair. ``with_attributes`` adds ``normal`` and ``uv``."""
    opaque, camera = layers.opaque, scene.camera
    mask, depth = opaque.instance_id.copy(), opaque.depth.copy()
    normal, uv = _interpolate_attributes(opaque, scene) if with_attributes else (None, None)
    for instance_id, strands in layers.hair.items():
        # Hair is labelled only outside its animal's skin; over that skin, the skin is labelled.
        flat_pixels, clumps = strands.find_covered_pixels(opaque.instance_id != instance_id)
        pixels = np.unravel_index(flat_pixels, mask.shape)
        mask[pixels], depth[pixels] = instance_id, strands.depths[clumps]
        if normal is not None and uv is not None:
            normals = strands.hair.normals[:, strands.clumps[clumps]]
            normal[pixels], uv[pixels] = (camera.world_to_camera[:3, :3] @ normals).T, 0
    return Passes(mask, depth, normal, uv)
