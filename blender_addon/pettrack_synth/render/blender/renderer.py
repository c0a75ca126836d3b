"""The Blender back end, which renders with Cycles or EEVEE in this process."""

import tempfile
from pathlib import Path

import bpy
import numpy as np
from PIL import Image, ImageFilter

from ...config.spec import GenerationSpec
from ...geometry.colour import DISPLAY_GAMMA
from ...geometry.mesh import apply_smoothstep
from ...scene.types import Scene
from ...utils.errors import SynthError
from ..raster.layers import OCCLUDER_ID, Layers
from .cycles_scene import CyclesScene
from .regions import find_covering_boxes
from .scene_builder import BlenderScene
from .settings import QUALITY_PRESETS, Quality, apply_settings, enable_gpus, set_border
from .user_scene import open_user_scene

_REGION_MARGIN = 2  # pixels, for the pixel filter
_CPU_CALL_COST = 5_000  # the overhead of one render call, in camera rays that hit nothing
_SHADOW_RESOLUTION = 160  # pixels along the longer side; the shadow is soft, so this is enough
_MIN_SHADOW_SAMPLES = 16
_SHADOW_FADE = 0.08  # fraction of the frame, so that no edge shows on a larger background
_MIN_SHADOW_ALPHA = 0.03  # a fainter shadow is dropped, as it would darken the whole frame


class BlenderRenderer:
    """Implements ``Renderer``. Constructing one discards the open .blend file.

    Args:
        spec: Its config's ``engine`` must be ``cycles`` or ``eevee``.
        device: ``cpu``, the name of a Cycles GPU back end, or ``auto`` for any GPU.
        threads: Number of render threads.
        quality: Overrides the preset that the config's ``quality`` names.
    """

    def __init__(
        self,
        spec: GenerationSpec,
        device: str = "auto",
        threads: int = 1,
        quality: Quality | None = None,
    ) -> None:
        if spec.config.scene.file:
            open_user_scene(spec.config)
        else:
            bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
        config, self._bpy_scene = spec.config, bpy.context.scene
        self._quality = quality or QUALITY_PRESETS[config.engine][config.quality]
        apply_settings(self._bpy_scene, config, self._quality, threads)
        if config.engine == "cycles":
            gpus = enable_gpus(bpy.context.preferences.addons["cycles"].preferences, device)
            self._bpy_scene.cycles.device = "GPU" if gpus else "CPU"
            self.device, self.uses_gpu = f"Cycles on {gpus or 'the CPU'}", bool(gpus)
        elif device == "auto":
            self.device, self.uses_gpu = "EEVEE on the graphics driver", True
        else:
            raise SynthError(f"--device {device} is for Cycles; EEVEE uses the graphics driver")
        self._has_user_scene = bool(config.scene.file)
        self.draws_hair_and_ground = self._quality.strand_count > 0
        self._blender_scene = (
            CyclesScene(self._bpy_scene, spec, self._quality.strand_count)
            if self.draws_hair_and_ground
            else BlenderScene(self._bpy_scene, spec)
        )
        self._temp_directory = tempfile.TemporaryDirectory(prefix="pettrack-")
        self._bpy_scene.render.filepath = str(Path(self._temp_directory.name, "frame.tga"))

    def load_scene(self, scene: Scene) -> None:
        """Update the open Blender scene to match ``scene``, without rendering it."""
        self._blender_scene.load_scene(scene)

    def render(self, scene: Scene, layers: Layers, next_scene: Scene | None = None) -> Image.Image:
        """Return the RGBA image of ``scene``, with motion blur towards ``next_scene`` in Cycles."""
        blender_scene, is_opaque = self._blender_scene, layers.opaque.instance_id > 0
        if not isinstance(blender_scene, CyclesScene):
            blender_scene.load_scene(scene)
            return self._render_regions(scene, is_opaque | self._has_user_scene)
        # A user's scene fills the frame, so only the animals' own silhouettes limit their hair.
        is_environment = (layers.opaque.instance_id == OCCLUDER_ID) & self._has_user_scene
        silhouette = is_opaque & ~is_environment
        blender_scene.load_scene(scene, silhouette, next_scene)
        with blender_scene.show_only(is_ground=False):
            image = self._render_regions(
                scene, _find_traced_region(scene, is_opaque) | self._has_user_scene
            )
        if not blender_scene.has_ground_shadow(scene):
            return image
        with blender_scene.show_only(is_ground=True):
            return Image.alpha_composite(self._render_ground_shadow(scene), image)

    def warm_up(self, scene: Scene) -> None:
        """Load the kernels and shaders that ``scene`` needs, by rendering one pixel."""
        self.load_scene(scene)
        self._render_regions(scene, np.zeros((1, 1)))

    def _render_ground_shadow(self, scene: Scene) -> Image.Image:
        """Return the shadow catcher as black RGBA, whose alpha darkens an sRGB background."""
        size, render, cycles = scene.camera.size, self._bpy_scene.render, self._bpy_scene.cycles
        sample_count = cycles.samples
        # A fixed camera's animals are small in its frame, and so are their contact shadows.
        resolution = _SHADOW_RESOLUTION * (2 if scene.camera.is_fixed else 1)
        render.resolution_percentage = min(round(100 * resolution / max(size)), 100)
        render.use_border, cycles.samples = False, max(sample_count, _MIN_SHADOW_SAMPLES)
        try:
            bpy.ops.render.render(write_still=True)
        finally:
            cycles.samples = sample_count
            render.resolution_percentage, render.use_border = 100, True
        with Image.open(render.filepath) as traced:
            blurred = traced.getchannel("A").filter(ImageFilter.GaussianBlur(0.5))
        blocked = np.asarray(blurred.resize(size, Image.Resampling.BICUBIC)) / 255
        alpha = 1 - (1 - blocked) ** (1 / DISPLAY_GAMMA)
        alpha = np.maximum(alpha - _MIN_SHADOW_ALPHA, 0) / (1 - _MIN_SHADOW_ALPHA)
        if not scene.camera.is_fixed:
            x, y = (np.linspace(0, 1, side) for side in size)
            for fraction in (x[None], y[:, None]):
                alpha *= apply_smoothstep(np.minimum(fraction, 1 - fraction), 0, _SHADOW_FADE)
        image = Image.new("RGBA", size)
        image.putalpha(Image.fromarray((255 * alpha).astype(np.uint8)))
        return image

    def _render_regions(self, scene: Scene, mask: np.ndarray) -> Image.Image:
        """Return an RGBA image of ``scene`` that is complete where ``mask`` (H, W) is nonzero."""
        size, render = scene.camera.size, self._bpy_scene.render
        self._bpy_scene.cycles.seed = scene.index % 2**31
        is_single_call = self.uses_gpu or self._quality.is_denoised
        split_cost = np.inf if is_single_call else _CPU_CALL_COST / self._quality.samples
        image = Image.new("RGBA", size)
        # An empty mask still gets one render, which the double-buffered textures require.
        for tight_box in find_covering_boxes(mask, split_cost) or [(0, 0, 1, 1)]:
            padded_box = np.add(tight_box, np.array([-1, -1, 1, 1]) * _REGION_MARGIN)
            left, top, right, bottom = np.clip(padded_box, 0, size * 2).tolist()
            set_border(render, (left, top, right, bottom), size)
            bpy.ops.render.render(write_still=True)
            with Image.open(render.filepath) as region:
                image.paste(region, (left, top))
        return image


def _find_traced_region(scene: Scene, is_opaque: np.ndarray) -> np.ndarray:
    """Return a box-shaped mask (H, W) around ``is_opaque``, with a margin for hair and blur."""
    region, (rows, columns) = np.zeros_like(is_opaque), np.nonzero(is_opaque)
    if len(rows):
        has_fringe = any(animal.hair and animal.hair.fringe for animal in scene.animals)
        extent = max(np.ptp(rows), np.ptp(columns))
        margin = int(extent * (0.3 if has_fringe else 0.08)) + 4
        top, left = max(rows.min() - margin, 0), max(columns.min() - margin, 0)
        region[top : rows.max() + margin, left : columns.max() + margin] = True
    return region
