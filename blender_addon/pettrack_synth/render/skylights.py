"""Load a manifest's panoramas, as low-resolution environment maps and as background images."""

import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ..assets.manifest import SkylightAsset
from ..assets.panoramas import ENVIRONMENT_MAP_SHAPE, compute_working_width, requires_blender
from ..geometry.colour import DISPLAY_GAMMA
from ..scene.types import Skylight
from ..utils.errors import SynthError
from ..utils.schema import create_unknown_name_error

PANORAMA_DIRECTORY = Path(__file__).with_name("panoramas")
_SUN_CLIP_PERCENTILE = 95  # brighter pixels are clipped, as a sun would cause fireflies
_WHITE_BALANCE_EXPONENT = 0.7  # 1 would remove the colour cast completely
_MEDIAN_EXPOSURE = 0.2  # linear value that a background's median is scaled to
_JPEG_QUALITY = 92


def _get_packaged_path(asset: SkylightAsset, suffix: str) -> Path:
    """Return the packaged file with ``suffix`` that was derived from ``asset.blender``."""
    names = sorted(f"{path.stem}.exr" for path in PANORAMA_DIRECTORY.glob("*.npy"))
    if asset.blender not in names:
        raise create_unknown_name_error(
            f"panorama in skylights.{asset.name}.blender", asset.blender, names
        )
    return (PANORAMA_DIRECTORY / asset.blender).with_suffix(suffix)


def _validate_size(asset: SkylightAsset, width: int, height: int) -> None:
    if height < ENVIRONMENT_MAP_SHAPE[0] or width != 2 * height:
        raise SynthError(
            f"skylight {asset.name}: {asset.path} must be a panorama twice as wide as high and "
            f"at least {ENVIRONMENT_MAP_SHAPE[1]} pixels wide, got {width}x{height}"
        )


def _read_with_blender(asset: SkylightAsset) -> np.ndarray:
    from .blender.images import open_image, read_pixels

    with open_image(asset.path) as image:
        _validate_size(asset, *image.size)
        pixels = read_pixels(image, compute_working_width(image.size[0]))
        return np.maximum(pixels, 0) ** (1 if image.is_float else DISPLAY_GAMMA)


def read_panorama(asset: SkylightAsset) -> np.ndarray:
    """Return the file ``asset.path`` as linear RGB (H, 2H, 3), with row 0 at the bottom."""
    if requires_blender(asset):
        return _read_with_blender(asset)
    with Image.open(asset.path) as image:
        _validate_size(asset, *image.size)
        pixels = np.asarray(image.convert("RGB"))[::-1]
    return (pixels * np.float32(1 / 255)) ** DISPLAY_GAMMA


def load_environment_map(asset: SkylightAsset) -> np.ndarray:
    """Return ``asset`` as a white-balanced (16, 32, 3) map of mean 1, with its sun clipped."""
    if not asset.path:
        return np.load(_get_packaged_path(asset, ".npy"))
    pixels = read_panorama(asset)
    pixels = np.minimum(pixels, np.percentile(pixels[::8, ::8], _SUN_CLIP_PERCENTILE))
    rows, columns = ENVIRONMENT_MAP_SHAPE
    cells = pixels.reshape(rows, -1, columns, pixels.shape[1] // columns, 3)
    environment_map = cells.mean((1, 3)) + 1e-6
    environment_map /= environment_map.mean((0, 1)) ** _WHITE_BALANCE_EXPONENT
    return environment_map / environment_map.mean()


def load_background_jpeg(asset: SkylightAsset) -> bytes:
    """Return ``asset`` as an upright, tone-mapped (Reinhard) JPEG file."""
    if not asset.path:
        return _get_packaged_path(asset, ".jpg").read_bytes()
    pixels = read_panorama(asset)[::-1]
    pixels = pixels * (_MEDIAN_EXPOSURE / (np.median(pixels[::8, ::8]) + 1e-6))
    tone_mapped = np.minimum(1.15 * pixels / (1 + pixels), 1)
    image = Image.fromarray((tone_mapped ** (1 / DISPLAY_GAMMA) * 255).astype(np.uint8))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=_JPEG_QUALITY)
    return buffer.getvalue()


class EnvironmentMaps:
    """The environment maps of a manifest's skylights."""

    def __init__(
        self,
        assets: Mapping[str, SkylightAsset],
        load_map: Callable[[SkylightAsset], np.ndarray] = load_environment_map,
    ) -> None:
        self._maps = {name: load_map(asset) for name, asset in assets.items()}

    def blend_skylights(self, skylights: Sequence[Skylight]) -> np.ndarray:
        """Return the sum (H, 2H, 3) of ``skylights``, each scaled and rotated about z."""
        maps = []
        for skylight in skylights:
            shift = int(skylight.rotation * self._maps[skylight.name].shape[1])
            maps.append(skylight.strength * np.roll(self._maps[skylight.name], shift, axis=1))
        return np.sum(maps, axis=0)
