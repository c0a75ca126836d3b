"""Render the animals' shadow on the plane z = 0, as a shadow catcher does."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageFilter

from ...geometry.colour import DISPLAY_GAMMA
from ...geometry.columns import to_columns, transform_columns
from ...geometry.mesh import apply_smoothstep
from ...geometry.rasterizer import NEAR_PLANE, project_points, rasterize_triangles
from ...geometry.rotations import normalize_vectors
from ...scene.types import Light, Scene
from .lighting import compute_sphere_occlusion, fit_occlusion_spheres

_GRID_SIZE = 92  # cells along the longer image side; the shadow is soft, so this is enough
_CROP_SCALE = 2.6  # side of a fixed camera's grid, relative to the animals' bounding box
_MIN_LIGHT_SINE = 0.1  # of the elevation; a lower light casts no longer shadow
_MIN_OCCLUSION = 0.08  # fainter ambient occlusion is dropped, as it would darken the whole frame
_FADE_CELLS = 8  # the shadow fades at the border, so no edge shows on a larger background


def _compute_occlusion(scene: Scene, projection: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the ambient occlusion (H, W) of the ground, on a grid of ``size`` (W, H)."""
    rows, columns = np.indices(size[::-1]).reshape(2, -1)
    cell_to_ground = np.linalg.inv(projection[:, [0, 1, 3]])
    x, y, inverse_depth = cell_to_ground @ (columns, rows, np.ones_like(rows))
    cells = np.flatnonzero(inverse_depth > 1e-3)  # below the horizon
    points = (np.array([x, y, 0 * x])[:, cells] / inverse_depth[cells]).astype(np.float32)
    normals = np.zeros_like(points)
    normals[2] = 1
    form_factors = compute_sphere_occlusion(points, normals, fit_occlusion_spheres(scene.animals))
    occlusion = np.zeros(len(rows), np.float32)
    occlusion[cells] = 1 - np.exp(-1.6 * form_factors)
    return np.maximum(occlusion - _MIN_OCCLUSION, 0).reshape(size[::-1]) / (1 - _MIN_OCCLUSION)


def _compute_planar_shadow(
    scene: Scene, light: Light, projection: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """Return the animals projected onto the ground (H, W) along the axis of ``light``, blurred."""
    x, y, z = normalize_vectors(light.position - light.target)
    to_ground = np.diag([1.0, 1, 0, 1])
    to_ground[:2, 2] = -np.array([x, y]) / max(z, _MIN_LIGHT_SINE)
    silhouette = np.zeros(size[::-1], bool)
    for skin in (animal.skin for animal in scene.animals):
        points = transform_columns(projection @ to_ground, to_columns(skin.vertices))
        faces_light = (skin.normals @ (x, y, z) > -0.3).take(skin.faces[:, 0])
        pixels, faces = (points[:2] / points[2]).T, skin.faces.compress(faces_light, axis=0)
        silhouette |= rasterize_triangles(pixels, points[2], faces, size).face >= 0
    angular_radius = light.radius / np.linalg.norm(light.position - light.target)
    blur = ImageFilter.GaussianBlur(float(0.4 + 0.2 * _GRID_SIZE * angular_radius))
    return np.asarray(Image.fromarray(silhouette * np.uint8(255)).filter(blur)) / np.float32(255)


def render_ground_shadow(scene: Scene) -> Image.Image:
    """Return a black RGBA image whose alpha darkens an sRGB background by the animals' shadow."""
    camera = scene.camera
    if not camera.is_fixed:
        return _render_shadow_grid(scene)
    # The animals fill only a part of the frame, so the grid covers a square around them.
    vertices = np.concatenate([animal.skin.vertices[::8] for animal in scene.animals])
    points = camera.to_camera_space(np.concatenate([vertices, vertices * (1, 1, 0)]))
    pixels = project_points(np.maximum(points, (-np.inf, -np.inf, NEAR_PLANE)), camera.intrinsics)
    low, high = np.clip([pixels.min(0), pixels.max(0)], 0, camera.size)
    side = min(round(_CROP_SCALE * (high - low).max()) + 2, round(1.25 * max(camera.size)))
    left, top = np.rint((low + high - side) / 2).astype(int).tolist()
    intrinsics = camera.intrinsics - [[0, 0, left], [0, 0, top], [0, 0, 0]]
    crop_scene = replace(scene, camera=replace(camera, size=(side, side), intrinsics=intrinsics))
    image = Image.new("RGBA", camera.size)
    image.paste(_render_shadow_grid(crop_scene), (left, top))
    return image


def _render_shadow_grid(scene: Scene) -> Image.Image:
    """Return the shadow, computed on a coarse grid over the camera's complete frame."""
    camera, lights = scene.camera, scene.lights
    image = Image.new("RGBA", camera.size)
    if camera.position[2] <= 0:
        return image
    width, height = (max(round(side * _GRID_SIZE / max(camera.size)), 2) for side in camera.size)
    scale = np.array([width, height]) / camera.size
    pixel_to_cell = np.eye(3)
    pixel_to_cell[:2] = np.column_stack([np.diag(scale), (scale - 1) / 2])
    projection = pixel_to_cell @ camera.intrinsics @ camera.world_to_camera[:3]

    irradiances = [
        light.colour.mean() * abs(normalize_vectors(light.position - light.target)[2])
        for light in lights
    ]
    ambient = sum(skylight.strength for skylight in scene.skylights) + sum(irradiances[1:])
    blocked = ambient * _compute_occlusion(scene, projection, (width, height))
    if lights:
        shadow = _compute_planar_shadow(scene, lights[0], projection, (width, height))
        blocked += irradiances[0] * shadow
    transmitted = np.clip(1 - blocked / (ambient + sum(irradiances[:1]) + 1e-9), 0, 1)
    row_fade, column_fade = (
        apply_smoothstep(np.minimum(cells, cells[::-1]), 0, _FADE_CELLS)
        for cells in (np.arange(height), np.arange(width))
    )
    alpha = 255 * (1 - transmitted ** (1 / DISPLAY_GAMMA)) * row_fade[:, None] * column_fade
    coarse_alpha = Image.fromarray(alpha.astype(np.uint8))
    image.putalpha(coarse_alpha.resize(camera.size, Image.Resampling.BILINEAR))
    return image
