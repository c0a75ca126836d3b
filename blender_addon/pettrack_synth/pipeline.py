"""The generation pipeline: sample a scene, render it and label it."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np
from PIL import Image

from .config.input_files import read_background
from .config.spec import GenerationSpec
from .labels.lens import distort_sample
from .labels.sample import Sample
from .labels.schema import create_sample, label_clip, label_clip_frame, label_lens, label_view
from .labels.surface_keypoints import add_surface_keypoints
from .render.base import Renderer
from .render.blender.loading import require_bpy
from .render.lens import get_lens_map
from .render.raster.ground_shadow import render_ground_shadow
from .render.raster.layers import rasterize_layers
from .render.raster.renderer import RasterRenderer
from .render.raster.strands import composite_hair
from .sampling.clips import Clip, sample_clip
from .sampling.random_streams import SeedDomain, create_rng
from .sampling.stills import sample_still
from .sampling.world_placement import PlacementError
from .scene.types import Scene

_MAX_PLACEMENT_ATTEMPTS = 60  # draws of animals and cameras for one group in a user's scene


def create_renderer(spec: GenerationSpec, device: str = "auto", threads: int = 1) -> Renderer:
    """Return the back end for ``spec.config.engine``.

    Args:
        spec: The config, assets and seed.
        device: ``cpu``, a Cycles GPU back end, or ``auto`` for any GPU. Raster ignores it.
        threads: Number of render threads. Raster ignores it.
    """
    if spec.requires_blender:
        require_bpy()
    if spec.config.engine == "raster":
        return RasterRenderer(spec)
    from .render.blender.renderer import BlenderRenderer

    return BlenderRenderer(spec, device, threads)


@lru_cache(maxsize=1)
def sample_group(spec: GenerationSpec, group_index: int) -> Clip | Scene:
    """Return the clip, or the still with all its views, that consecutive samples share."""
    sample = sample_clip if spec.config.clip_frames else sample_still
    if not spec.config.scene.file:
        return sample(spec, group_index)
    require_bpy()
    from .render.blender.user_scene import load_environment

    environment = load_environment(spec.config)
    for attempt in range(_MAX_PLACEMENT_ATTEMPTS - 1):
        with suppress(PlacementError):
            return sample(spec, group_index, environment, attempt)
    return sample(spec, group_index, environment, _MAX_PLACEMENT_ATTEMPTS - 1)


def sample_scene(spec: GenerationSpec, index: int) -> Scene:
    """Return the scene of sample ``index``: one view of a still, or one frame of a clip."""
    config = spec.config
    group_index, offset = divmod(index, config.group_size)
    group = sample_group(spec, group_index)
    if isinstance(group, Clip):
        scene = group.build_scene(offset)
    else:
        scene = replace(group, index=index, camera=(group.camera, *group.extra_cameras)[offset])
    if not spec.backgrounds:
        return scene
    scene_index, view_index = divmod(index // (config.clip_frames or 1), config.views)
    paths = spec.backgrounds[view_index]
    rng = create_rng(spec.seed, SeedDomain.BACKGROUND, scene_index)
    return replace(scene, background=paths[rng.integers(len(paths))])


_get_default_renderer = lru_cache(maxsize=1)(create_renderer)
_get_background = lru_cache(maxsize=4)(read_background)


def render_scene(
    spec: GenerationSpec,
    scene: Scene,
    renderer: Renderer | None = None,
    next_scene: Scene | None = None,
) -> Sample:
    """Render and label ``scene`` as its camera sees it.

    Args:
        spec: Supplies the engine, the passes and the skylights.
        scene: From ``sample_scene``, with any fields replaced.
        renderer: By default, one from ``create_renderer(spec)`` that later calls reuse.
        next_scene: The next frame, for motion blur and ``flow``. The default is the clip's next
            frame, unless the camera or the meshes of ``scene`` were replaced; flow is then NaN.
    """
    renderer, camera = renderer or _get_default_renderer(spec), scene.camera
    has_motion_blur = spec.config.engine == "cycles" and spec.config.clip_frames
    if "flow" in spec.config.passes or has_motion_blur:
        next_scene = next_scene or _find_next_scene(spec, scene)
    if lens := get_lens_map(camera):
        next_scene = next_scene and replace(next_scene, camera=lens.to_pinhole(next_scene.camera))
        sample = _render_pinhole(
            spec, replace(scene, camera=lens.to_pinhole(camera)), renderer, next_scene
        )
        sample = distort_sample(sample, lens, camera)
    else:
        sample = _render_pinhole(spec, scene, renderer, next_scene)
    sample.frame.update(label_lens(camera))
    if scene.background:
        background = _get_background(scene.background, tuple(camera.size))
        sample.image[:] = Image.alpha_composite(background, Image.fromarray(sample.image))
    return sample


def _find_next_scene(spec: GenerationSpec, scene: Scene) -> Scene | None:
    """Return the frame that follows ``scene`` in its clip; None if it is the last or was edited."""
    if (scene.index + 1) % spec.config.clip_frames == 0:
        return None
    original = sample_scene(spec, scene.index)
    is_unedited = (
        np.array_equal(scene.camera.projection, original.camera.projection)
        and scene.meshes.keys() == original.meshes.keys()
        and all(
            np.array_equal(mesh.vertices, original.meshes[name].vertices)
            for name, mesh in scene.meshes.items()
        )
    )
    return sample_scene(spec, scene.index + 1) if is_unedited else None


def _render_pinhole(
    spec: GenerationSpec, scene: Scene, renderer: Renderer, next_scene: Scene | None
) -> Sample:
    """Render a ``scene`` without distortion, composite hair and ground shadow, and label it."""
    layers = rasterize_layers(scene)
    image = renderer.render(scene, layers, next_scene)
    if not renderer.draws_hair_and_ground:
        image = composite_hair(image, layers.hair)
        if spec.config.ground or scene.background:
            image = Image.alpha_composite(render_ground_shadow(scene), image)
    pixels = np.array(image)
    packed_pixels = pixels.view("<u4")
    packed_pixels *= packed_pixels >= 1 << 24  # zero RGB where alpha is 0, to compress better
    sample = create_sample(scene, pixels, spec.config.passes, layers, next_scene)
    if spec.surface_keypoints:
        sample = add_surface_keypoints(sample, scene, spec.surface_keypoints, layers.opaque)
    return sample


def generate_sample(spec: GenerationSpec, index: int, renderer: Renderer) -> Sample:
    """Sample, render and label sample ``index`` of the dataset that ``spec`` defines."""
    config = spec.config
    sample = render_scene(spec, sample_scene(spec, index), renderer)
    sequence_index, frame = divmod(index, config.clip_frames or 1)
    if config.views > 1:
        sample.frame.update(label_view(*divmod(sequence_index, config.views)))
    group = sample_group(spec, index // config.group_size)
    if isinstance(group, Clip):
        sample.frame.update(label_clip_frame(group, frame))
        if frame == 0:
            sample.clip.update(label_clip(group))
    return sample
