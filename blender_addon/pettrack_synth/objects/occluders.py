"""Textured superquadrics that float between the camera and the animals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..config.settings import OccluderConfig
from ..geometry.mesh import Mesh
from ..geometry.primitives import TILE_SIZE, Patch
from ..geometry.rotations import euler_to_matrix
from ..scene.types import Camera

_RING_COUNT, _SEGMENT_COUNT = 11, 12
_BAR_PROBABILITY = 0.45  # of an elongated shape across the view, like a post, rail or lead
_NEAR_CLIP_FRACTION = 0.02  # of a camera's distance from the origin; beyond Blender's near plane


@dataclass(frozen=True)
class Superquadric:
    """A textured superellipsoid.

    Attributes:
        center: (3,) in world space.
        axes: (3, 3) with the semi-axes as columns.
        exponents: Latitude and longitude exponents, from 0 for a box to 1 for an ellipsoid.
        tile: The texture tile.
    """

    center: np.ndarray
    axes: np.ndarray
    exponents: tuple[float, float]
    tile: np.ndarray

    def to_patch(self) -> Patch:
        """Return the surface as a grid in world space."""
        v, u = np.meshgrid(
            np.linspace(0, 1, _RING_COUNT),
            np.arange(_SEGMENT_COUNT) / _SEGMENT_COUNT,
            indexing="ij",
        )
        radius, z = _evaluate_superellipse(np.pi * (v - 0.5), self.exponents[0])
        x, y = radius * _evaluate_superellipse(2 * np.pi * u, self.exponents[1])
        return Patch(np.stack([x, y, z], -1), self.tile).apply_transform(self.axes, self.center)


def _evaluate_superellipse(angles: np.ndarray, exponent: float) -> np.ndarray:
    coordinates = np.round([np.cos(angles), np.sin(angles)], 9)
    return np.sign(coordinates) * np.abs(coordinates) ** exponent


def _sample_pattern_tile(rng: np.random.Generator) -> np.ndarray:
    """Return a tile of stripes, checks or white noise in two random colours."""
    colour = (rng.random(3) * rng.random() + rng.random()) ** 3 / 8 * 0.8 + rng.random() ** 4 * 0.5
    contrast = rng.random()
    v, u = np.mgrid[:TILE_SIZE, :TILE_SIZE] / TILE_SIZE
    u_wave, v_wave = (np.sin(2 * np.pi * rng.integers(1, 9) * axis) for axis in (u, v))
    pattern = (u_wave > 0, v_wave > 0, u_wave * v_wave > 0, rng.random(u.shape))[rng.integers(4)]
    second_colour = colour + contrast * (rng.random(3) ** 2 * rng.random() - colour)
    return colour + pattern[..., None] * (second_colour - colour)


def sample_superquadrics(
    rng: np.random.Generator, config: OccluderConfig, camera: Camera, points: np.ndarray
) -> list[Superquadric]:
    """Return shapes that are nearer to ``camera`` than all of the world-space ``points`` (N, 3)."""
    if rng.random() >= config.share:
        return []
    points_camera = camera.to_camera_space(points)
    min_depth, tan_half_fov = points_camera[:, 2].min(), camera.tan_half_fov.max()
    camera_to_world = camera.world_to_camera[:3, :3].T
    shapes = []
    for _ in range(rng.integers(config.count.low, config.count.high + 1)):
        target = points_camera[rng.integers(len(points))]
        image_point = target[:2] / target[2] + rng.normal(0, 0.25 * tan_half_fov, 2)
        sizes = rng.uniform(*config.size) * rng.uniform(0.5, 1, 3)
        rotation = euler_to_matrix(*rng.uniform(-180, 180, 3))
        if rng.random() < _BAR_PROBABILITY:
            sizes *= (rng.uniform(0.05, 0.4),) * 2 + (5,)
            yaw = rng.choice((0, 90)) + rng.normal(0, 18)
            rotation = euler_to_matrix(yaw, 90 + rng.normal(0, 8))
        sizes *= tan_half_fov
        depth = min_depth * rng.uniform(0.8, 1) / (1 + np.abs(rotation[2]) @ sizes)
        shape = Superquadric(
            center=camera.position + camera_to_world @ (*image_point, 1.0) * depth,
            axes=camera_to_world @ rotation * sizes * depth,
            exponents=tuple(rng.choice((0.15, 0.5, 1.0), 2)),
            tile=_sample_pattern_tile(rng),
        )
        shapes.append(shape)
    return shapes


def cull_near_faces(mesh: Mesh, cameras: Sequence[Camera]) -> Mesh:
    """Remove the faces of ``mesh`` that cross the near plane of any of ``cameras``.

    The rasterizer skips such a face, whereas Blender clips it, so image and labels would differ.
    """
    keep_mask = np.ones(len(mesh.faces), bool)
    for camera in cameras:
        depths = camera.to_camera_space(mesh.vertices)[:, 2][mesh.faces]
        near_plane = _NEAR_CLIP_FRACTION * np.linalg.norm(camera.position)
        keep_mask &= (depths >= near_plane).all(1) | (depths <= 0).all(1)
    return replace(mesh, faces=mesh.faces[keep_mask], uv=mesh.uv[keep_mask])
