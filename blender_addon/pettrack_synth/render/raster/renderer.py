"""The raster back end, which shades with NumPy and does not import bpy."""

from PIL import Image

from ...config.spec import GenerationSpec
from ...scene.types import Scene
from ..skylights import EnvironmentMaps
from .layers import Layers
from .shading import shade_scene


class RasterRenderer:
    """Shades one sample per pixel, with a shadow map for the key light. Implements ``Renderer``."""

    device = "raster on the CPU"
    uses_gpu = draws_hair_and_ground = False

    def __init__(self, spec: GenerationSpec) -> None:
        self._environment_maps = EnvironmentMaps(spec.manifest.skylights)

    def render(self, scene: Scene, layers: Layers, next_scene: Scene | None = None) -> Image.Image:
        """Return the RGBA image of the opaque surfaces of ``scene``."""
        return shade_scene(
            scene, layers.opaque, self._environment_maps.blend_skylights(scene.skylights)
        )

    def warm_up(self, scene: Scene) -> None:
        """Do nothing: this back end has no kernels or shaders to load."""
