"""Interpolate mesh attributes at visible pixels. Vectors are columns (3, N)."""

import math
from collections.abc import Iterator

import numpy as np

from ...geometry.columns import normalize_columns, to_columns, transform_columns
from ...geometry.mesh import Mesh
from ...scene.types import Camera

_BATCH_PIXELS = 1 << 14  # small enough for the intermediate arrays to stay in the CPU cache


class Fragments:
    """N pixels of one mesh, with perspective-correct barycentric weights.

    Args:
        mesh: The visible mesh.
        projected: (3, V) pixel x, pixel y and 1 / z of its vertices.
        camera: The camera that projected them.
        pixels: (N,) flat pixel indices.
        faces: (N,) triangle at each pixel.

    Attributes:
        points: (3, N) positions in world space.
        to_camera: (3, N) unit view vectors.
    """

    def __init__(
        self,
        mesh: Mesh,
        projected: np.ndarray,
        camera: Camera,
        pixels: np.ndarray,
        faces: np.ndarray,
    ) -> None:
        self.mesh, self.pixels, self.faces = mesh, pixels, faces
        self._corners = np.ascontiguousarray(mesh.faces.take(faces, axis=0).T, np.intp)
        rows = pixels // camera.size[0]
        centers = np.array([pixels - rows * camera.size[0], rows, np.ones_like(rows)], np.float32)
        x, y, inverse_depth = projected.take(self._corners, axis=1, mode="clip")
        x -= centers[0]
        y -= centers[1]
        areas = np.array([x[i] * y[j] - x[j] * y[i] for i, j in ((1, 2), (2, 0), (0, 1))])
        # On a sliver triangle, rounding can put the pixel centre slightly outside.
        areas = np.abs(areas) + np.float32(1e-12)
        weights = areas * inverse_depth
        weight_sums = weights.sum(0)
        self._weights = weights / weight_sums
        pixel_to_ray = camera.world_to_camera[:3, :3].T @ np.linalg.inv(camera.intrinsics)
        rays = pixel_to_ray.astype(np.float32) @ centers
        depths = areas.sum(0) / weight_sums
        self.points = camera.position.astype(np.float32)[:, None] + rays * depths
        self.to_camera = -normalize_columns(rays)

    def interpolate_attributes(self, values: np.ndarray) -> np.ndarray:
        """Return the per-vertex ``values`` (C, V) at the pixels, (C, N)."""
        result = values.take(self._corners[0], axis=1, mode="clip") * self._weights[0]
        for corner, weight in zip(self._corners[1:], self._weights[1:], strict=True):
            result += values.take(corner, axis=1, mode="clip") * weight
        return result

    def sample_texture(self) -> np.ndarray:
        """Return the texture's RGB (3, N), with wrapping and bilinear filtering as in Cycles."""
        height, width = self.mesh.texture.shape[:2]
        corner_uv = to_columns(self.mesh.uv.take(self.faces, axis=0).reshape(-1, 6))
        uv = (corner_uv.reshape(3, 2, -1) * self._weights[:, None]).sum(0)
        size = np.array([[width], [height]], np.float32)
        coordinates = (uv - np.floor(uv)) * size + np.float32(0.5)
        column, row = coordinates.astype(np.intp)
        u_weight, v_weight = coordinates - np.floor(coordinates)
        # Table lookups wrap indices faster than the modulo operator.
        columns = np.arange(-1, width + 1) % width
        row_starts = np.arange(-1, height + 1) % height * width
        neighbours = columns.take(column), columns[1:].take(column)
        texels = self.mesh.texture.reshape(-1, 4)

        def interpolate_row(starts: np.ndarray) -> np.ndarray:
            left, right = (to_columns(texels.take(starts + c, axis=0)[:, :3]) for c in neighbours)
            return left + (right - left) * u_weight

        lower = interpolate_row(row_starts.take(row))
        upper = interpolate_row(row_starts[1:].take(row))
        return lower + (upper - lower) * v_weight


def iterate_fragments(
    mesh: Mesh, camera: Camera, pixels: np.ndarray, faces: np.ndarray
) -> Iterator[Fragments]:
    """Yield, in batches, the flat ``pixels`` (N,) at which ``mesh`` shows ``faces`` (N,)."""
    with np.errstate(all="ignore"):  # no drawn triangle has a vertex in the camera plane
        projected = transform_columns(camera.projection, to_columns(mesh.vertices))
        projected[2] = 1 / projected[2]
        projected[:2] *= projected[2]
    count = math.ceil(len(pixels) / _BATCH_PIXELS)
    for batch in zip(np.array_split(pixels, count), np.array_split(faces, count), strict=True):
        yield Fragments(mesh, projected, camera, *batch)
