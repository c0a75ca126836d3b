"""The interface between scene sampling and labelling that every render back end implements."""

from typing import Protocol

from PIL import Image

from ..scene.types import Scene
from .raster.layers import Layers


class Renderer(Protocol):
    """Shades a scene. The pipeline computes the labels, so they do not depend on the back end.

    Attributes:
        device: Description of the engine and the hardware, for progress messages.
        uses_gpu: Whether each instance holds a copy of the scene in GPU memory.
        draws_hair_and_ground: If False, the pipeline composites hair and ground shadows.
    """

    device: str
    uses_gpu: bool
    draws_hair_and_ground: bool

    def render(self, scene: Scene, layers: Layers, next_scene: Scene | None = None) -> Image.Image:
        """Return the RGBA image of ``scene``. ``next_scene`` is the next frame of a clip."""
        ...

    def warm_up(self, scene: Scene) -> None:
        """Load the kernels and shaders that ``scene`` needs, so that timings exclude them."""
        ...
