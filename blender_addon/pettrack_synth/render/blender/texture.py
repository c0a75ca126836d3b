"""A texture whose pixels change between renders."""

from typing import Any

import bpy
import numpy as np


class DynamicTexture:
    """Double-buffered, because Cycles with persistent data never rereads an image that it holds.

    Attributes:
        nodes: The texture nodes that display it.
    """

    def __init__(self, name: str) -> None:
        self.nodes: list[Any] = []
        self._images = [bpy.data.images.new(name, 4, 4, float_buffer=True) for _ in range(2)]

    def set_pixels(self, pixels: np.ndarray) -> None:
        """Display linear RGBA ``pixels`` (H, W, 4). Call this at most once between two renders."""
        self._images.reverse()
        image, size = self._images[0], pixels.shape[1::-1]
        if tuple(image.size) != size:
            image.scale(*size)
        image.pixels.foreach_set(np.ascontiguousarray(pixels, np.float32).ravel())
        image.update()
        for node in self.nodes:
            node.image = image
