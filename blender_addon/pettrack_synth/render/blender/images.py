"""Read image files with Blender, which decodes OpenEXR and Radiance HDR."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np


@contextmanager
def open_image(path: str) -> Iterator[Any]:
    """Load ``path`` as a Blender image, and remove the data-block on exit."""
    image = bpy.data.images.load(path)
    try:
        yield image
    finally:
        bpy.data.images.remove(image)


def read_pixels(image: Any, width: int) -> np.ndarray:
    """Resize ``image`` to ``width`` and return RGB (width / 2, width, 3), row 0 at the bottom."""
    if width != image.size[0]:
        image.scale(width, width // 2)
    pixels = np.empty((width // 2, width, 4), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    return pixels[..., :3]
