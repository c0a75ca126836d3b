"""Analytic diffuse lighting: spherical harmonics, direct lights and sphere ambient occlusion.

Points and normals are columns (3, N).
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ...animal.body import BodyModel
from ...geometry.columns import dot_columns, to_columns
from ...geometry.mesh import Mesh, apply_smoothstep
from ...geometry.rotations import normalize_vectors
from ...scene.types import Animal, Light

SPOT_BLEND = 0.5  # fraction of a spot light's cone over which it fades, as in Blender
_BATCH_POINTS = 1024  # small enough for the intermediate arrays to stay in the CPU cache
_GROUND_OCCLUSION_HEIGHT = 4.0  # in radii of the largest occlusion sphere


def _evaluate_sh_basis(directions: np.ndarray) -> np.ndarray:
    """Return the real spherical harmonics (9, N) up to order 2, with a mean square of 1."""
    x, y, z = directions
    terms = (np.ones_like(x), x, y, z, x * y, y * z, x * z, x * x - y * y, 3 * z * z - 1)
    scales = np.sqrt(np.array([1, 3, 3, 3, 15, 15, 15, 3.75, 1.25], np.float32))
    return np.stack(terms) * scales[:, None]


@cache
def _compute_irradiance_projection(height: int, width: int) -> np.ndarray:
    """Return the matrix (9, height * width) from an equirectangular map to its irradiance.

    The result is in spherical harmonics, after Ramamoorthi and Hanrahan (2001).
    """
    latitude, longitude = np.meshgrid(
        ((np.arange(height) + 0.5) / height - 0.5) * np.pi,
        (0.5 - (np.arange(width) + 0.5) / width) * 2 * np.pi,
        indexing="ij",
    )
    cosine = np.cos(latitude)
    directions = [cosine * np.cos(longitude), cosine * np.sin(longitude), np.sin(latitude)]
    basis = _evaluate_sh_basis(np.reshape(directions, (3, -1)))
    cosine_lobe = np.repeat([1, 2 / 3, 1 / 4], [1, 3, 5])
    return basis * cosine_lobe[:, None] * (cosine / cosine.sum()).ravel()


@cache
def _compute_sphere_weights(model: BodyModel) -> np.ndarray:
    """Return the normalized weights (J, N) of every third vertex in each joint's sphere."""
    weights = model.weights[::3].T ** 2
    return weights / np.maximum(weights.sum(1, keepdims=True), 1e-9)


def fit_occlusion_spheres(animals: Sequence[Animal]) -> np.ndarray:
    """Return a sphere (S, 4), as centre and radius, inside the skin around each joint."""
    spheres = []
    for animal in animals:
        weights, vertices = _compute_sphere_weights(animal.model), animal.body.vertices[::3].copy()
        centers = weights @ vertices
        variances = weights @ dot_columns(vertices.T, vertices.T) - (centers**2).sum(1)
        spheres.append(np.column_stack([centers, 0.75 * np.sqrt(np.maximum(variances, 0))]))
    return np.concatenate(spheres).astype(np.float32)


def compute_direct_light(
    light: Light, points: np.ndarray, normals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the unshadowed Lambertian intensity (N,) of ``light``, and directions (3, N) to it."""
    axis = (light.position - light.target).astype(np.float32)
    to_light = light.position.astype(np.float32)[:, None] - points
    squared_distances = dot_columns(to_light, to_light)
    to_light /= np.sqrt(squared_distances)
    intensity = dot_columns(to_light, normals).clip(0, np.inf) * (axis @ axis) / squared_distances
    if light.cone_angle is not None:
        edge = float(np.cos(light.cone_angle / 2))
        cosines = normalize_vectors(axis) @ to_light
        intensity *= apply_smoothstep(cosines, edge, edge + SPOT_BLEND * (1 - edge))
    return intensity, to_light


def compute_sphere_occlusion(
    points: np.ndarray, normals: np.ndarray, spheres: np.ndarray
) -> np.ndarray:
    """Return the summed form factors (N,) of ``spheres`` (S, 4): r^2 max(cos, 0) / distance^2."""
    centers, squared_radii = spheres[:, :3], spheres[:, 3] ** 2
    # Each (S, N) array is one product of homogeneous coordinates, and in units of the radii.
    scales, ones = 1 / (squared_radii[:, None] + 1e-9), np.ones_like(squared_radii)
    distance_rows = np.column_stack([-2 * centers, ones, (centers * centers).sum(1)]) * scales
    distance_columns = np.vstack([points, dot_columns(points, points), np.ones_like(points[0])])
    height_rows = np.column_stack([centers, -ones]) * np.sqrt(scales)
    height_columns = np.vstack([normals, dot_columns(normals, points)])
    weights, occlusion = squared_radii * scales[:, 0], np.empty_like(points[0])
    for start in range(0, len(occlusion), _BATCH_POINTS):
        batch = slice(start, start + _BATCH_POINTS)
        distances = distance_rows @ distance_columns[:, batch]
        distances.clip(1, np.inf, out=distances)
        distances *= np.sqrt(distances)
        factors = height_rows @ height_columns[:, batch]
        factors.clip(0, np.inf, out=factors)
        factors /= distances
        occlusion[batch] = weights @ factors
    return occlusion


def compute_ambient_light(
    mesh: Mesh, environment_map: np.ndarray, fill_lights: Sequence[Light], spheres: np.ndarray
) -> np.ndarray:
    """Return the linear RGB (3, V) that a white surface reflects at the vertices of ``mesh``.

    ``environment_map`` (H, W, 3) and ``fill_lights`` are attenuated by ambient occlusion from
    ``spheres`` (S, 4), and cast no shadows.
    """
    points, normals = to_columns(mesh.vertices), to_columns(mesh.normals)
    projection = _compute_irradiance_projection(*environment_map.shape[:2])
    coefficients = projection @ environment_map.reshape(-1, 3)
    radiance = np.maximum(coefficients.T.astype(np.float32) @ _evaluate_sh_basis(normals), 0)
    for light in fill_lights:
        intensity, _ = compute_direct_light(light, points, normals)
        radiance += light.colour.astype(np.float32)[:, None] * intensity
    radiance *= 0.12 + 0.88 * np.exp(-2.3 * compute_sphere_occlusion(points, normals, spheres))
    # The ground under an animal is in its shadow, and reflects little light upwards.
    proximity = np.exp(-np.abs(points[2]) / (_GROUND_OCCLUSION_HEIGHT * spheres[:, 3].max()))
    radiance *= 1 - 0.4 * (1 - normals[2]) * proximity
    return radiance
