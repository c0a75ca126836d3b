"""Images from the raster engine agree with their labels."""

from dataclasses import replace

import numpy as np
import pytest

from pettrack_synth.config.spec import load_spec
from pettrack_synth.geometry.rasterizer import rasterize_triangles
from pettrack_synth.pipeline import create_renderer, render_scene, sample_scene
from support.rendering import NO_OCCLUDERS, compute_iou, generate_samples, stack_images


@pytest.mark.parametrize("size", [(368, 368), (400, 250), (251, 399)])
def test_keypoints_reproject_and_mesh_silhouette_matches_image(size):
    config = {"size": size, "passes": ["vertices"], **NO_OCCLUDERS}
    spec = load_spec(None, None, 0, config)
    for sample in generate_samples(range(3), **config):
        [animal], frame = sample.animals, sample.frame
        pixels = animal.fields["keypoints_3d"].astype(float) @ frame["K"].T
        assert np.abs(pixels[:, :2] / pixels[:, 2:] - animal.fields["keypoints_2d"]).max() < 0.01
        pixels = animal.body["vertices"] @ frame["K"].T
        faces = sample_scene(spec, sample.index).animals[0].model.faces
        silhouette = (
            rasterize_triangles(pixels[:, :2] / pixels[:, 2:], pixels[:, 2], faces, size).face >= 0
        )
        is_opaque = frame["image"][..., 3] > 127
        iou = compute_iou(silhouette, is_opaque)
        assert compute_iou(silhouette, frame["mask"] == 1) >= 0.97
        assert iou >= 0.97
        shifted = [np.roll(silhouette, step, axis) for step in (-1, 1) for axis in (0, 1)]
        assert iou > max(compute_iou(mask, is_opaque) for mask in shifted)


def test_image_is_independent_of_previous_samples():
    config = {"size": 96, "animals_per_scene": [1, 2]}
    in_sequence = stack_images(generate_samples(range(5), **config))
    np.testing.assert_array_equal(stack_images(generate_samples([4], **config))[0], in_sequence[4])


def test_mask_and_uv_pass_index_animal_textures():
    config = {"size": 200, "animals": ["dog"], "animals_per_scene": 2, "passes": ["uv"]}
    spec = load_spec(None, None, 0, config | NO_OCCLUDERS)
    scene = sample_scene(spec, 0)
    textures = np.zeros((2, 64, 64, 4), np.float32)
    textures[0, :32, :, 0] = textures[0, 32:, :, 1] = textures[1, ..., 2] = 0.7
    textures[..., 3] = 1
    animals = tuple(
        replace(animal, hair=None, skin=replace(animal.skin, texture=texture, specular=0))
        for animal, texture in zip(scene.animals, textures, strict=True)
    )
    frame = render_scene(spec, replace(scene, animals=animals), create_renderer(spec)).frame
    expected_channel = np.where(frame["mask"] == 2, 2, frame["uv"][..., 1] > 0.5)
    is_correct = frame["image"][..., :3].argmax(-1) == expected_channel
    assert is_correct[frame["mask"] == 1].mean() > 0.95
    assert is_correct[frame["mask"] == 2].mean() > 0.95


def test_normal_pass_matches_depth_gradient():
    [sample] = generate_samples([0], animals=["horse"], passes=["depth", "normal"], **NO_OCCLUDERS)
    frame = sample.frame
    rows, columns = np.mgrid[:368, :368]
    rays = np.stack([columns, rows, np.ones_like(rows)], -1) @ np.linalg.inv(frame["K"]).T
    gradient_y, gradient_x = np.gradient(rays * frame["depth"][..., None], axis=(0, 1))
    is_animal = frame["mask"] == 1
    normals = np.cross(gradient_y, gradient_x)[is_animal]
    lengths = np.linalg.norm(normals, axis=1) + 1e-30
    assert np.median((normals * frame["normal"][is_animal]).sum(1) / lengths) > 0.99


def test_ground_is_rendered_only_as_shadow_below_animal():
    camera = {"elevation": 30, "distance": 1.6, "close_up": 0}
    config = {"size": 96, "ground": True, "camera": camera, "pose": {"kinds": ["stand"]}}
    frame = generate_samples([0], **config, **NO_OCCLUDERS)[0].frame
    shadow_alpha = frame["image"][..., 3] * (frame["mask"] == 0)
    animal_rows = np.nonzero(frame["mask"])[0]
    assert (shadow_alpha > 50).sum() > 0.2 * len(animal_rows)
    assert np.average(np.arange(96), weights=shadow_alpha.sum(1)) > animal_rows.mean()
    assert np.median(shadow_alpha) < 30
