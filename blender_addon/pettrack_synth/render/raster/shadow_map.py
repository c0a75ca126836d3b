"""Shadow mapping with percentage-closer filtering."""

import numpy as np

from ...geometry.columns import project_columns, to_columns
from ...geometry.rasterizer import NEAR_PLANE, compute_signed_areas, rasterize_triangles
from ...geometry.rotations import compute_azimuth, compute_elevation, euler_to_matrix
from ...scene.types import Light, Scene

_TEXEL_SIZE = 2.0  # image pixels, measured on the animals
_NORMAL_BIAS = 0.6  # texels; prevents self-shadowing


class ShadowMap:
    """A depth map from ``light``. It covers the animals' visible parts; all else is unshadowed."""

    def __init__(self, scene: Scene, light: Light) -> None:
        camera = scene.camera
        points = np.concatenate([animal.skin.vertices[::8] for animal in scene.animals])
        points_camera = camera.to_camera_space(points)
        limits = 1.1 * camera.tan_half_fov * points_camera[:, 2:]
        in_frame = (np.abs(points_camera[:, :2]) < limits).all(1)
        points = points[in_frame] if in_frame.any() else points

        axis = light.target - light.position
        rotation = euler_to_matrix(compute_azimuth(axis), compute_elevation(axis)).T[[1, 2, 0]]
        points_light = (points - light.position) @ rotation.T
        image_points = points_light[:, :2] / np.maximum(points_light[:, 2:], NEAR_PLANE)
        distance, extent = np.linalg.norm(axis), 1.1 * np.ptp(image_points, axis=0) + 1e-3
        pixel_metres = np.abs(points_camera[:, 2]).mean() / camera.focal_length
        focal = min(distance / (_TEXEL_SIZE * pixel_metres), max(camera.size) / extent.max())
        self._size = np.ceil(extent * focal).astype(int) + 4
        cx, cy = self._size / 2 - focal * (image_points.min(0) + image_points.max(0)) / 2
        linear = np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1]]) @ rotation
        self._projection = np.column_stack([linear, -linear @ light.position])
        self._bias_metres = np.float32(_NORMAL_BIAS * distance / focal)
        self._depth = self._rasterize_back_faces(scene).ravel()

    def _rasterize_back_faces(self, scene: Scene) -> np.ndarray:
        """Return the depth of the back faces, which have the same silhouette and are unlit."""
        projected, faces, vertex_offset = [], [], 0
        for mesh in scene.meshes.values():
            points = project_columns(self._projection, to_columns(mesh.vertices))
            is_back_face = compute_signed_areas(points[:2], mesh.faces) > 0
            projected.append(points)
            faces.append(mesh.faces.compress(is_back_face, axis=0) + vertex_offset)
            vertex_offset += len(mesh.vertices)
        points, size = np.concatenate(projected, 1), tuple(self._size)
        buffer = rasterize_triangles(points[:2].T, points[2], np.concatenate(faces), size)
        depth = np.where(buffer.face < 0, np.float32(np.inf), buffer.depth)
        depth[[0, -1]] = depth[:, [0, -1]] = np.inf  # lookups outside the map clamp to its border
        return depth

    def compute_visibility(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return the fraction (N,) of the light that reaches ``points`` with ``normals`` (3, N)."""
        projected = project_columns(self._projection, points + self._bias_metres * normals)
        coordinates = np.clip(projected[:2], 0, (self._size[:, None] - 1.001).astype(np.float32))
        corner, width = np.floor(coordinates), int(self._size[0])
        x_weight, y_weight = coordinates - corner
        indices = corner[1].astype(np.intp) * width + corner[0].astype(np.intp)
        a, b, c, d = (
            (self._depth[offset:].take(indices) > projected[2]).astype(np.float32)
            for offset in (0, 1, width, width + 1)
        )
        upper, lower = a + (b - a) * x_weight, c + (d - c) * x_weight
        return upper + (lower - upper) * y_weight
