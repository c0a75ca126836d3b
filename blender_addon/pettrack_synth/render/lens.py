"""Render a distorting lens by resampling the image of a pinhole camera with a wider view."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..scene.types import Camera

_GRID_SIZE = 257  # nodes along each side at which the lens model is inverted
_MAX_PIXEL_RATIO = 4.0  # of the pinhole image to the output image
_MARGIN = 2  # pixels around the pinhole image, which stay outside every bilinear footprint


@dataclass(frozen=True)
class LensMap:
    """Where each pixel of a distorted image lies in a pinhole image.

    Attributes:
        size: Width and height of the pinhole image.
        intrinsics: (3, 3) camera matrix of the pinhole image.
        coordinates: (H, W, 2) float32 pinhole x and y.
        nearest: (H, W) flat index of the nearest pinhole pixel.
        is_valid: (H, W) mask of the pixels that the lens model maps to a ray.
    """

    size: tuple[int, int]
    intrinsics: np.ndarray
    coordinates: np.ndarray
    nearest: np.ndarray
    is_valid: np.ndarray

    def to_pinhole(self, camera: Camera) -> Camera:
        """Return the pinhole camera at the pose of ``camera``."""
        return replace(camera, size=self.size, intrinsics=self.intrinsics, distortion=())

    def remap_nearest(self, array: np.ndarray) -> np.ndarray:
        """Resample the pinhole labels ``array`` (h, w, ...) to (H, W, ...) without blending."""
        remapped = array.reshape(-1, *array.shape[2:]).take(self.nearest, axis=0)
        remapped[~self.is_valid] = 0
        return remapped

    def remap_image(self, image: np.ndarray) -> np.ndarray:
        """Resample the pinhole RGBA ``image`` bilinearly, with premultiplied alpha."""
        output = np.zeros((*self.nearest.shape, 4), np.uint8)
        # Most of a frame is transparent, so only pixels next to opaque ones are interpolated.
        is_near = np.pad(image[..., 3] > 0, 1)
        is_near = is_near[:-2] | is_near[1:-1] | is_near[2:]
        is_near = is_near[:, :-2] | is_near[:, 1:-1] | is_near[:, 2:]
        mask = is_near.take(self.nearest) & self.is_valid
        coordinates = self.coordinates[mask]
        columns, rows = coordinates.astype(np.intp).T
        x_weights, y_weights = (coordinates % 1).T
        sums = np.zeros((len(rows), 4), np.float32)
        for dy, row_weights in enumerate((1 - y_weights, y_weights)):
            for dx, column_weights in enumerate((1 - x_weights, x_weights)):
                texels = image[rows + dy, columns + dx]
                alpha = row_weights * column_weights * texels[:, 3]
                sums[:, :3] += texels[:, :3] * alpha[:, None]
                sums[:, 3] += alpha
        sums[:, :3] /= np.maximum(sums[:, 3:], 1e-6)
        output[mask] = np.rint(sums)
        return output


def _compute_interpolation_matrix(pixel_count: int) -> np.ndarray:
    """Return the weights (pixel_count, _GRID_SIZE) of linear interpolation from the grid nodes."""
    positions = np.linspace(0, _GRID_SIZE - 1, pixel_count)
    return np.maximum(1 - np.abs(positions[:, None] - np.arange(_GRID_SIZE)), 0)


@lru_cache(maxsize=8)
def _build_lens_map(
    size: tuple[int, int], intrinsics: tuple[float, ...], distortion: tuple[float, ...]
) -> LensMap:
    camera = Camera(size, np.reshape(intrinsics, (3, 3)), np.eye(4), distortion)
    nodes = np.stack(np.meshgrid(*(np.linspace(0, side - 1, _GRID_SIZE) for side in size)), -1)
    rays, is_valid = camera.compute_rays(nodes)
    low, high = rays[..., :2].min((0, 1)), rays[..., :2].max((0, 1))
    # The focal lengths are kept, and so the resolution at the centre, unless the view is very wide.
    focals = np.diag(camera.intrinsics)[:2]
    pixel_ratio = np.prod(focals * (high - low)) / np.prod(size)
    focals = focals * min(1, (_MAX_PIXEL_RATIO / pixel_ratio) ** 0.5)
    center = _MARGIN - focals * low
    width, height = (np.ceil(focals * (high - low)).astype(int) + 2 * _MARGIN + 1).tolist()
    pinhole = np.array([[focals[0], 0, center[0]], [0, focals[1], center[1]], [0, 0, 1]])

    column_weights, row_weights = map(_compute_interpolation_matrix, size)
    planes = [*np.moveaxis(rays[..., :2] * focals + center, -1, 0), is_valid]
    x, y, validity = row_weights @ np.array(planes) @ column_weights.T
    nearest = (np.rint(y) * width + np.rint(x)).astype(np.int32)
    coordinates = np.stack([x, y], -1).astype(np.float32)
    return LensMap((width, height), pinhole, coordinates, nearest, validity > 0.999)


def get_lens_map(camera: Camera) -> LensMap | None:
    """Return the cached map of ``camera``, or None if it has neither distortion nor skew."""
    if not (any(camera.distortion) or camera.intrinsics[0, 1]):
        return None
    intrinsics = tuple(camera.intrinsics.ravel().tolist())
    return _build_lens_map(tuple(camera.size), intrinsics, tuple(camera.distortion))
