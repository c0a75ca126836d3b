"""A textured ground and a far wall, as a moving camera would see them."""

import cv2
import numpy as np

_TILE_PIXELS = 512
_TILE_METRES = 8.0  # the side of the ground texture for an animal 1 m tall
_WALL_REPEATS = 5
_GROUND_COLORS = ((96, 122, 62), (178, 158, 122), (128, 126, 122), (120, 96, 70))
_BELT_COLOR = (48, 48, 52)
_BELT_HALF_SIDES = (1.6, 0.45)  # withers heights


class Backdrop:
    """The plane z = 0, inside a cylindrical wall textured with a panorama."""

    def __init__(
        self,
        rng: np.random.Generator,
        panorama: np.ndarray,
        radius: float,
        height: float,
        belt: bool,
    ) -> None:
        """``radius`` and the animal's ``height`` are in metres. ``belt`` adds a treadmill."""
        self._radius, self._height, self._belt = radius, height, belt
        self._wall = panorama[: round(0.55 * len(panorama))].astype(np.float32)
        frequencies = np.hypot(
            *np.meshgrid(np.fft.fftfreq(_TILE_PIXELS), np.fft.rfftfreq(_TILE_PIXELS), indexing="ij")
        )
        noise = np.fft.irfft2(
            np.fft.rfft2(rng.normal(size=(_TILE_PIXELS, _TILE_PIXELS))) / (frequencies + 0.004)
        )
        ground = (1 + 0.2 * noise / noise.std())[..., None] * rng.choice(_GROUND_COLORS)
        self._levels = [ground.astype(np.float32)]
        while len(self._levels[-1]) > 1:
            half = (len(self._levels[-1]) // 2,) * 2
            self._levels.append(cv2.resize(self._levels[-1], half, interpolation=cv2.INTER_AREA))

    def render_view(
        self, size: tuple[int, int], camera: np.ndarray, pose: np.ndarray
    ) -> np.ndarray:
        """Ray-cast an RGB image for intrinsics ``camera`` and the world-to-camera ``pose``."""
        origin = (-pose[:3, 3] @ pose[:3, :3]).astype(np.float32)
        columns, rows = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size))
        to_world = (pose[:3, :3].T @ np.linalg.inv(camera)).astype(np.float32)
        x, y, z = (row[0] * columns + row[1] * rows + row[2] for row in to_world)
        square, half = x * x + y * y, x * origin[0] + y * origin[1]
        inside = np.float32(self._radius**2 - origin[:2] @ origin[:2])
        wall_depth = (np.sqrt(half * half + square * inside) - half) / square
        depth = np.minimum(wall_depth, origin[2] / np.maximum(-z, 1e-6))
        x, y, z = (
            start + depth * direction for start, direction in zip(origin, (x, y, z), strict=True)
        )

        per_radian = _WALL_REPEATS * self._wall.shape[1] / (2 * np.pi)
        up = len(self._wall) - 1 - z * (per_radian / self._radius)
        image = _sample_texture(self._wall, np.arctan2(y, x) * per_radian, up.clip(0))
        ground_rows = np.flatnonzero((depth < wall_depth).any(1))
        if len(ground_rows):
            row_range = slice(ground_rows[0], None)
            # The geometric mean of the length and the width of a pixel's footprint.
            footprint = (
                depth[row_range] * np.sqrt(depth[row_range] / origin[2]) / np.float32(camera[0, 0])
            )
            ground = self._shade_ground(x[row_range], y[row_range], footprint)
            np.copyto(image[row_range], ground, where=(depth < wall_depth)[row_range, :, None])
        return image.clip(0, 255).astype(np.uint8)

    def _shade_ground(self, x: np.ndarray, y: np.ndarray, footprint: np.ndarray) -> np.ndarray:
        """Sample the mipmapped texture at the level of ``footprint``, in metres per pixel."""
        tile = np.float32(_TILE_METRES * self._height)
        blur = np.log2(footprint * _TILE_PIXELS / tile).clip(0, len(self._levels) - 1)
        ground = np.zeros((*x.shape, 3), np.float32)
        for index, level in enumerate(self._levels):
            weight = (1 - np.abs(blur - index)).clip(0)
            rows = np.flatnonzero(weight.any(1))
            if len(rows):
                row_range = slice(rows[0], rows[-1] + 1)
                u, v = (axis[row_range] / tile * len(level) - 0.5 for axis in (x, y))
                ground[row_range] += weight[row_range, :, None] * _sample_texture(level, u, v)
        if self._belt:
            half_length, half_width = np.multiply(_BELT_HALF_SIDES, self._height)
            ground[(np.abs(x - 0.3 * self._height) < half_length) & (np.abs(y) < half_width)] = (
                _BELT_COLOR
            )
        return ground


def _sample_texture(texture: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    coordinates = (axis.astype(np.float32) for axis in (columns, rows))
    return cv2.remap(texture, *coordinates, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
