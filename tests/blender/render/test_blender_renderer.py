"""Cycles and EEVEE, compared with the raster engine and with a converged render."""

import sys
from dataclasses import replace

import bpy
import numpy as np
import pytest
from PIL import Image, ImageFilter

from pettrack_synth.config.spec import load_spec
from pettrack_synth.geometry.colour import srgb_to_linear
from pettrack_synth.pipeline import create_renderer, generate_sample, render_scene, sample_scene
from pettrack_synth.render.blender import renderer as blender_renderer
from pettrack_synth.render.blender.renderer import BlenderRenderer
from pettrack_synth.render.blender.settings import Quality
from support.jobs import SCRIPT, read_arrays, run_successfully
from support.rendering import NO_OCCLUDERS, compute_iou, generate_samples, stack_images


def render_with_cycles(quality, **config):
    """Return the images of samples 0 to 2, rendered with a custom ``Quality``."""
    spec = load_spec(None, None, 0, {"engine": "cycles", **config})
    renderer = BlenderRenderer(spec, "cpu", quality=quality)
    return stack_images([generate_sample(spec, index, renderer) for index in range(3)])


def composite_on_gray(images):
    alpha = images[..., 3:] / 255
    return images[..., :3] * alpha + 128 * (1 - alpha)


def test_image_is_independent_of_previous_samples():
    config = {"size": 96, "quality": "standard", "animals_per_scene": [1, 2]}
    in_sequence = stack_images(generate_samples(range(5), **config))
    [in_isolation] = stack_images(generate_samples([4], **config))
    assert np.abs(in_isolation.astype(int) - in_sequence[4]).mean() < 0.05


@pytest.mark.parametrize("quality", ["draft", "high"])
def test_raster_lighting_approximates_cycles(quality):
    config = {"size": 64, **NO_OCCLUDERS}
    raster = stack_images(generate_samples(range(4), **config))
    cycles = stack_images(generate_samples(range(4), engine="cycles", quality=quality, **config))
    assert not np.array_equal(raster, cycles)
    is_opaque = (raster[..., 3] == 255) & (cycles[..., 3] == 255)
    raster_luminance = srgb_to_linear(raster[is_opaque, :3] / 255).mean(-1)
    cycles_luminance = srgb_to_linear(cycles[is_opaque, :3] / 255).mean(-1)
    assert 0.75 < raster_luminance.mean() / cycles_luminance.mean() < 1.25
    assert np.corrcoef(raster_luminance, cycles_luminance)[0, 1] > 0.85


def test_error_against_converged_render_decreases_with_quality():
    config = {"animals": ["horse"], "camera": {"close_up": 1}, "size": 48, **NO_OCCLUDERS}
    config["coat"] = {"fur": 0}
    reference = Quality(samples=384, bounces=10, strand_count=16)
    converged = composite_on_gray(render_with_cycles(reference, **config))

    def compute_rmse(images):
        return np.sqrt(np.mean((composite_on_gray(images) - converged) ** 2))

    raster, draft, high = (
        compute_rmse(stack_images(generate_samples(range(3), **engine, **config)))
        for engine in ({}, {"engine": "cycles"}, {"quality": "high"})
    )
    assert high < 0.9 * draft
    assert draft < 0.9 * raster


def render_sample(index, edit=lambda scene: scene, **config):
    spec = load_spec(None, None, 0, {"size": 64, **NO_OCCLUDERS, **config})
    return render_scene(spec, edit(sample_scene(spec, index)), create_renderer(spec, "cpu"))


@pytest.mark.parametrize("fringe", [0, 1])
def test_hair_is_traced_as_curves_within_the_raster_labels(fringe):
    config = {"animals": ["cat"], "size": 128, "coat": {"fur": 1, "fringe": fringe}}
    raster, cycles = render_sample(1, **config), render_sample(1, engine="cycles", **config)
    assert len(bpy.data.objects["hair 0"].data.curves) > 500
    np.testing.assert_equal(cycles.frame | {"image": 0}, raster.frame | {"image": 0})
    np.testing.assert_equal(cycles.animals[0].fields, raster.animals[0].fields)
    assert compute_iou(cycles.image[..., 3] > 127, cycles.mask > 0) > 0.88


def test_image_matches_mask_with_principal_point_and_non_square_pixels():
    def edit_camera(scene):
        intrinsics = scene.camera.intrinsics * [[0.9], [0.6], [1]] + [
            [0, 0, 21],
            [0, 0, 4],
            [0] * 3,
        ]
        return replace(scene, camera=replace(scene.camera, size=(100, 56), intrinsics=intrinsics))

    sample = render_sample(0, edit_camera, engine="cycles", coat={"fur": 0})
    alpha, mask, coordinates = sample.image[..., 3] / 255, sample.mask > 0, np.indices((56, 100))
    assert compute_iou(alpha > 0.5, mask) > 0.88
    centroids = [(coordinates * weights).sum((1, 2)) / weights.sum() for weights in (alpha, mask)]
    np.testing.assert_allclose(*centroids, atol=0.3)


def test_shadow_catcher_darkens_ground_below_animal():
    config = {"engine": "cycles", "animals": ["dog"], "camera": {"elevation": 50, "distance": 1.6}}
    config |= {"pose": {"kinds": ["stand"], "mixed": 0}, "coat": {"fur": 0}}
    without, shadowed = (render_sample(0, ground=ground, **config) for ground in (False, True))
    is_shadow = (without.image[..., 3] == 0) & (shadowed.image[..., 3] > 12)
    assert is_shadow.sum() > 0.2 * (without.mask > 0).sum()
    near_animal = Image.fromarray(without.image[..., 3]).filter(ImageFilter.MaxFilter(5))
    assert not shadowed.image[np.asarray(near_animal) == 0, :3].any()
    assert not shadowed.image[[0, -1], :, 3].any()


def test_clip_frame_is_blurred_along_its_motion():
    config = {"engine": "cycles", "quality": "standard", "size": 64, "clip_frames": 3}
    spec = load_spec(None, None, 0, config | {"coat": {"fur": 0}, **NO_OCCLUDERS})
    scene, renderer = sample_scene(spec, 0), create_renderer(spec, "cpu")
    # Moving the camera sideways by 40 px per frame gives 8 px in 1/125 s at 25 frames per second.
    depth = scene.camera.to_camera_space(scene.animals[0].skin.vertices)[:, 2].mean()
    world_to_camera = scene.camera.world_to_camera.copy()
    world_to_camera[0, 3] += 40 * depth / scene.camera.focal_length
    moved = replace(scene, camera=replace(scene.camera, world_to_camera=world_to_camera))
    sharp, blurred = (
        render_scene(spec, scene, renderer, next_scene).image[..., 3].sum(0, dtype=float)
        for next_scene in (scene, moved)
    )
    errors = [
        np.abs(np.convolve(sharp, np.ones(width) / width, "same") - blurred).sum()
        for width in (1, 7, 15)
    ]
    assert errors[1] < 0.5 * min(errors[0], errors[2])


@pytest.mark.parametrize("samples", [1, 4])
def test_rendering_by_region_matches_full_frame(samples, monkeypatch):
    config = {"size": [131, 97], "animals": ["cat"]}
    monkeypatch.setattr(blender_renderer, "_CPU_CALL_COST", 300)
    by_region = render_with_cycles(Quality(samples, bounces=1), **config)
    monkeypatch.setattr(
        blender_renderer, "find_covering_boxes", lambda mask, cost: [(0, 0, 131, 97)]
    )
    full_frame = render_with_cycles(Quality(samples, bounces=1), **config)
    # Only geometry thinner than a pixel can lie outside the regions.
    assert (by_region != full_frame).any(-1).sum((1, 2)).max() <= 5
    assert full_frame[..., 3].any((1, 2)).all()


def test_eevee_matches_raster_labels_and_approximates_its_image(tmp_path):
    # EEVEE runs in a subprocess, because its graphics context outlives a reset of Blender.
    arrays = {}
    for engine in ("raster", "eevee"):
        options = ["--count=2", "--size=96", "--workers=1", f"--engine={engine}"]
        run_successfully([sys.executable, SCRIPT, "--out", tmp_path / engine, *options])
        arrays[engine] = read_arrays(tmp_path / engine)
    raster, eevee = arrays["raster"].pop("image"), arrays["eevee"].pop("image")
    np.testing.assert_equal(arrays["eevee"], arrays["raster"])
    is_foreground = arrays["raster"]["mask"] > 0
    assert compute_iou(eevee[..., 3] > 127, is_foreground) > 0.9
    colors = raster[is_foreground, :3].ravel(), eevee[is_foreground, :3].ravel()
    assert np.corrcoef(*colors)[0, 1] > 0.8
