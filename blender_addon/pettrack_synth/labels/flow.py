"""Compute forward optical flow from the geometry of two consecutive frames."""

import numpy as np

from ..geometry.rasterizer import compute_barycentric_weights, project_points
from ..render.raster.layers import OCCLUDER_ID, Layers
from ..scene.types import Hair, Scene
from .passes import Passes

# The cubic Bernstein basis (16, 4), for points along a hair clump.
_CURVE_PARAMETERS = np.linspace(0, 1, 16)[:, None]
_CURVE_BASIS = (
    (1, 3, 3, 1) * _CURVE_PARAMETERS ** np.arange(4) * (1 - _CURVE_PARAMETERS) ** np.arange(4)[::-1]
)


def compute_flow(
    scene: Scene, next_scene: Scene | None, layers: Layers, passes: Passes
) -> np.ndarray:
    """Return (H, W, 2) float32 displacements in pixels, from ``scene`` to ``next_scene``.

    Each pixel follows the surface point that it shows, even if that is occluded in the next frame.
    The background is 0. Without ``next_scene``, all other pixels are NaN.
    """
    flow = np.zeros((*passes.mask.shape, 2), np.float32)
    rows, columns = np.nonzero(passes.depth)
    if next_scene is None:
        flow[rows, columns] = np.nan
        return flow
    camera, pixels = scene.camera, np.column_stack([columns, rows])
    rays = np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(camera.intrinsics).T
    points = (passes.depth[rows, columns, None] * rays) @ camera.world_to_camera[
        :3, :3
    ] + camera.position
    points += _compute_displacements(scene, next_scene, layers, passes.mask)[rows, columns]
    next_camera = next_scene.camera
    flow[rows, columns] = (
        project_points(next_camera.to_camera_space(points), next_camera.intrinsics) - pixels
    )
    return flow


def _compute_displacements(
    scene: Scene, next_scene: Scene, layers: Layers, mask: np.ndarray
) -> np.ndarray:
    """Return the world-space motion (H, W, 3) of each pixel's surface point, in metres."""
    camera, opaque = scene.camera, layers.opaque
    displacements = np.zeros((*mask.shape, 3))
    mesh_pairs = {
        index: (animal.skin, next_animal.skin)
        for index, (animal, next_animal) in enumerate(
            zip(scene.animals, next_scene.animals, strict=True), 1
        )
    }
    if scene.occluders and next_scene.occluders:
        mesh_pairs[OCCLUDER_ID] = scene.occluders, next_scene.occluders
    for instance_id, (mesh, next_mesh) in mesh_pairs.items():
        # The faces that follow the occluders' belong to the environment, which is static.
        is_on_mesh = (opaque.instance_id == instance_id) & (opaque.face < len(mesh.faces))
        rows, columns = np.nonzero(is_on_mesh & (mask == instance_id))
        corners, vertices = (
            mesh.faces[opaque.face[rows, columns]],
            camera.to_camera_space(mesh.vertices),
        )
        weights = compute_barycentric_weights(
            np.column_stack([columns, rows]),
            project_points(vertices, camera.intrinsics),
            vertices[:, 2],
            corners,
        )
        displacements[rows, columns] = np.einsum(
            "nc,ncd->nd", weights, (next_mesh.vertices - mesh.vertices)[corners]
        )
    for instance_id, strands in layers.hair.items():
        flat_pixels, clumps = strands.find_covered_pixels(
            (mask == instance_id) & (opaque.instance_id != instance_id)
        )
        rows, columns = np.unravel_index(flat_pixels, mask.shape)
        next_hair = next_scene.animals[instance_id - 1].hair or strands.hair
        current, following = (
            _sample_curves(hair, strands.clumps[clumps]) for hair in (strands.hair, next_hair)
        )
        # A hair pixel moves with the point of its clump that projects nearest to it.
        projected = project_points(camera.to_camera_space(current), camera.intrinsics)
        nearest = np.square(projected - np.column_stack([columns, rows])[:, None]).sum(2).argmin(1)
        displacements[rows, columns] = (following - current)[np.arange(len(nearest)), nearest]
    return displacements


def _sample_curves(hair: Hair, clumps: np.ndarray) -> np.ndarray:
    """Return (N, 16, 3) world-space points along N ``clumps``."""
    return _CURVE_BASIS @ hair.curves[:, :, clumps].T
