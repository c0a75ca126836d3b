"""Blender's render settings: quality presets, engine and device."""

from dataclasses import dataclass
from typing import Any

import bpy

from ...config.settings import Config
from ...utils.errors import SynthError
from .compat import get_eevee_id
from .regions import Box

_GPU_BACKENDS = ("OPTIX", "CUDA", "HIP", "METAL", "ONEAPI")  # in order of preference
_UNDENOISED_SAMPLE_FACTOR = 4  # for a Blender that is built without OpenImageDenoise
_HIGH_QUALITY_SAMPLES = 64  # from here on, the slow denoiser is a small part of the time
_MIN_INTERIOR_BOUNCES = 4


@dataclass(frozen=True)
class Quality:
    """Sampling and denoising parameters.

    Attributes:
        samples: Samples per pixel.
        bounces: Maximum number of indirect bounces in Cycles.
        strand_count: Curves per hair clump in Cycles. With 0, the meshes have simple materials,
            and the pipeline composites the hair and the ground shadow.
        is_denoised: Whether to apply OpenImageDenoise.
    """

    samples: int
    bounces: int = 0
    strand_count: int = 0
    is_denoised: bool = False


QUALITY_PRESETS = {
    "cycles": {
        "draft": Quality(8, bounces=3, strand_count=4, is_denoised=True),
        "standard": Quality(24, bounces=5, strand_count=8, is_denoised=True),
        "high": Quality(96, bounces=10, strand_count=16, is_denoised=True),
    },
    "eevee": {"draft": Quality(2), "standard": Quality(4), "high": Quality(32)},
}


def configure_transparent_render(scene: Any, quality: Quality) -> None:
    """Configure ``scene`` for repeated, cropped RGBA renders without post-processing."""
    render, cycles = scene.render, scene.cycles
    render.resolution_percentage = 100
    render.film_transparent = render.use_persistent_data = True
    render.use_border = render.use_crop_to_border = True
    render.use_compositing = render.use_sequencer = False
    scene.view_settings.view_transform = "Standard"
    cycles.samples = scene.eevee.taa_render_samples = quality.samples
    cycles.max_bounces = quality.bounces
    cycles.use_denoising = cycles.use_adaptive_sampling = cycles.use_light_tree = False


def apply_settings(scene: Any, config: Config, quality: Quality, threads: int) -> None:
    """Configure ``scene`` to render the samples of ``config`` on ``threads`` threads."""
    view_transform = scene.view_settings.view_transform
    configure_transparent_render(scene, quality)
    render, cycles = scene.render, scene.cycles
    render.engine = "CYCLES" if config.engine == "cycles" else get_eevee_id()
    render.resolution_x, render.resolution_y = config.size
    render.dither_intensity = 0
    render.threads_mode, render.threads = "FIXED", threads
    if hasattr(render.image_settings, "media_type"):  # Blender 5; a user's file may save video
        render.image_settings.media_type = "IMAGE"
    render.image_settings.file_format, render.image_settings.color_mode = "TARGA_RAW", "RGBA"
    cycles.caustics_reflective = cycles.caustics_refractive = False
    cycles.sample_clamp_direct, cycles.sample_clamp_indirect = 8, 2
    cycles.filter_width = render.filter_size = 1.2
    if quality.strand_count:
        cycles.diffuse_bounces = cycles.glossy_bounces = quality.bounces
        cycles.transmission_bounces = quality.bounces
        cycles.sample_clamp_direct, cycles.sample_clamp_indirect = 0, 4
    if quality.is_denoised and _has_denoiser():
        cycles.use_denoising, cycles.denoiser = True, "OPENIMAGEDENOISE"
        cycles.denoising_prefilter = "FAST"
        cycles.denoising_quality = "HIGH" if quality.samples >= _HIGH_QUALITY_SAMPLES else "FAST"
    elif quality.is_denoised:
        cycles.samples *= _UNDENOISED_SAMPLE_FACTOR
    if config.scene.file:
        scene.view_settings.view_transform = view_transform
        render.film_transparent, cycles.use_light_tree = False, True
        cycles.max_bounces = max(quality.bounces, _MIN_INTERIOR_BOUNCES)


def _has_denoiser() -> bool:
    import _cycles

    return bool(_cycles.with_openimagedenoise)


def set_border(render: Any, box: Box, size: tuple[int, int]) -> None:
    """Limit the ``render`` settings to ``box`` of an image of ``size`` (width, height)."""
    (width, height), (left, top, right, bottom) = size, box
    # Blender counts rows from the bottom, and rounds each edge down to a pixel.
    render.border_min_x, render.border_max_x = (left + 0.25) / width, (right + 0.25) / width
    render.border_min_y = (height - bottom + 0.25) / height
    render.border_max_y = (height - top + 0.25) / height


def enable_gpus(preferences: Any, requested: str) -> str | None:
    """Enable the GPUs of one Cycles back end, and return a description, or None for the CPU.

    Args:
        preferences: The Cycles add-on's preferences.
        requested: ``cpu``, a back end's name, or ``auto`` for the first back end with a GPU.

    Raises:
        SynthError: ``requested`` names a back end that has no GPU.
    """
    supported = [entry[0] for entry in preferences.get_device_types(bpy.context)]
    for backend in _GPU_BACKENDS:
        if backend not in supported or requested not in ("auto", backend.lower()):
            continue
        devices = preferences.get_devices_for_type(backend)
        if names := [device.name for device in devices if device.type == backend]:
            preferences.compute_device_type = backend
            for device in devices:
                device.use = device.type == backend
            return f"{backend} ({', '.join(names)})"
    if requested not in ("auto", "cpu"):
        raise SynthError(f"Cycles finds no {requested} device; use --device auto or cpu")
    return None
