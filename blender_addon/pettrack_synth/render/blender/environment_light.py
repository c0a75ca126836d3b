"""High-dynamic-range environment maps for Cycles, with the exposure of the raster engine's."""

from collections.abc import Mapping
from pathlib import Path

import bpy
import numpy as np

from ...assets.manifest import SkylightAsset
from ...geometry.colour import DISPLAY_GAMMA
from ..skylights import EnvironmentMaps, load_environment_map
from .images import open_image, read_pixels

_MAP_WIDTH = 256  # pixels; the panorama only lights the scene, and is never visible
_MAX_RADIANCE = 30  # relative to the mean; a brighter sun would overexpose the animal


def _load_hdr_map(asset: SkylightAsset) -> np.ndarray:
    """Return ``asset`` with its sun, scaled to the mean colour of ``load_environment_map``."""
    studio_lights = Path(bpy.utils.system_resource("DATAFILES"), "studiolights", "world")
    with open_image(asset.path or str(studio_lights / asset.blender)) as image:
        gamma = 1 if image.is_float else DISPLAY_GAMMA
        pixels = np.maximum(np.nan_to_num(read_pixels(image, _MAP_WIDTH)), 0) ** gamma + 1e-6
    pixels = np.minimum(pixels, _MAX_RADIANCE * pixels.mean())
    return pixels * (load_environment_map(asset).mean((0, 1)) / pixels.mean((0, 1)))


def load_hdr_maps(assets: Mapping[str, SkylightAsset]) -> EnvironmentMaps:
    """Return the high-dynamic-range maps of ``assets``."""
    return EnvironmentMaps(assets, _load_hdr_map)
