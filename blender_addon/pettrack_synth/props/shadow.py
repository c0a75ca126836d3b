"""Compute the props' shadow on a body per vertex, which is free of sampling noise.

Points on a prop are splatted into a small shadow map for the sun and for each of several sky
directions. All coordinates are in camera space.
"""

from itertools import product

import numpy as np

from ..geometry.colour import DISPLAY_GAMMA
from ..geometry.mesh import apply_smoothstep, compute_face_normals
from ..geometry.rotations import compute_shortest_rotation, normalize_vectors
from .frame_state import IMAGE_UP

SUN_STRENGTH, SKY_COLOUR = 2.2, (0.42, 0.44, 0.47)  # in Blender's units
_SUN_TILT = np.array([-0.3, 0, -0.55])  # left of and behind the camera
_SKY_DIRECTION_COUNT = 12
_SURFACE_SAMPLE_COUNT = 6000
_MAP_SIZE, _MAP_BORDER = 24, 3  # texels
_UNOCCLUDED_LIGHT = 0.3  # indirect light, in the units of SUN_STRENGTH
_FADE_DISTANCE = 1.2  # prop diameters; a shadow that far away would be misplaced on the animal
_GRAZING_COSINE = 0.25  # shadows fade near the silhouette, which is only approximately fitted


class SurfaceSamples:
    """Deterministic, area-uniform samples of ``faces``, which follow the mesh as it deforms."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        areas = np.linalg.norm(compute_face_normals(vertices, faces), axis=1)
        cumulative = np.cumsum(areas, dtype=float)
        strata = np.linspace(0, cumulative[-1], _SURFACE_SAMPLE_COUNT)
        self._corners = faces[np.searchsorted(cumulative, strata)]
        self._weights = np.random.default_rng(0).dirichlet(np.ones(3), _SURFACE_SAMPLE_COUNT)

    def compute_points(self, vertices: np.ndarray) -> np.ndarray:
        """Return the samples (M, 3) for the vertex positions ``vertices`` (V, 3)."""
        return np.einsum("nk,nkc->nc", self._weights, vertices[self._corners])


def compute_sun_direction(up: np.ndarray) -> np.ndarray:
    """Return the unit direction (3,) to the sun, given the vertical ``up`` (3,)."""
    return normalize_vectors(up + _SUN_TILT - up * (up @ _SUN_TILT))


def _compute_directional_lights(up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return directions (L, 3) and strengths (L,): the sun, then a Fibonacci hemisphere of sky."""
    indices = np.arange(_SKY_DIRECTION_COUNT)
    heights, angles = (indices + 0.5) / _SKY_DIRECTION_COUNT, indices * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt(1 - heights**2)
    sky = np.column_stack([radii * np.cos(angles), -heights, radii * np.sin(angles)])
    sky = sky @ compute_shortest_rotation(IMAGE_UP, up).T
    sky_strengths = np.full(len(sky), 2 * np.pi * np.mean(SKY_COLOUR) / len(sky))
    return np.vstack([compute_sun_direction(up), sky]), np.r_[SUN_STRENGTH, sky_strengths]


def _compute_occlusion(
    caster: np.ndarray, vertices: np.ndarray, direction: np.ndarray
) -> np.ndarray:
    """Return the fraction (V,) of light from ``direction`` that the points ``caster`` block."""
    center = caster.mean(0)
    diameter = 2 * np.linalg.norm(caster - center, axis=1).max()
    to_map = compute_shortest_rotation(IMAGE_UP, direction)[:, [0, 2, 1]] * (_MAP_SIZE / diameter)
    map_center = np.array([1, 1, 0]) * (_MAP_SIZE / 2 + _MAP_BORDER)
    points, receivers = ((p - center) @ to_map + map_center for p in (caster, vertices))
    depth_map = np.full((_MAP_SIZE + 2 * _MAP_BORDER + 1,) * 2, np.inf)
    np.minimum.at(depth_map, tuple(points[:, :2].round().astype(int).T), points[:, 2])
    in_map = (np.abs(receivers - map_center)[:, :2] < _MAP_SIZE / 2 + 1).all(1)
    receivers, occlusion = receivers[in_map], np.zeros(len(vertices))
    fade_texels = _FADE_DISTANCE * _MAP_SIZE
    for offset in product((-1, 0, 1), repeat=2):  # filter with a quadratic B-spline
        texels = receivers[:, :2].round().astype(int) + offset
        distances = np.abs(receivers[:, :2] - texels)
        weights = np.where(distances < 0.5, 0.75 - distances**2, (1.5 - distances) ** 2 / 2).prod(1)
        depth_behind = receivers[:, 2] - depth_map[tuple(texels.T)]
        fade = apply_smoothstep(depth_behind, fade_texels, fade_texels / 4)
        occlusion[in_map] += weights * depth_behind.clip(0, 1) * fade
    return occlusion


def compute_shadow_opacity(
    vertices: np.ndarray, normals: np.ndarray, casters: list[np.ndarray], up: np.ndarray
) -> np.ndarray:
    """Return the opacity (V,) of the black that, composited over the video, forms the shadow.

    Args:
        vertices: (V, 3) receiving vertices.
        normals: (V, 3) their unit normals.
        casters: The surface samples (M, 3) of each prop.
        up: (3,) vertical direction.
    """
    view_cosines = -np.einsum("vc,vc->v", normals, normalize_vectors(vertices))
    is_front = view_cosines > 0
    directions, strengths = _compute_directional_lights(up)
    unshadowed = strengths[:, None] * (directions @ normals[is_front].T).clip(0)
    shadowed = unshadowed.copy()
    for caster, (index, direction) in product(casters, enumerate(directions)):
        shadowed[index] *= 1 - _compute_occlusion(caster, vertices[is_front], direction)
    ratios = (shadowed.sum(0) + _UNOCCLUDED_LIGHT) / (unshadowed.sum(0) + _UNOCCLUDED_LIGHT)
    opacity = np.zeros(len(vertices))
    opacity[is_front] = 1 - ratios ** (1 / DISPLAY_GAMMA)
    return opacity * apply_smoothstep(view_cosines, 0, _GRAZING_COSINE)
