"""Visibility flags, masks, boxes and body parameters describe what the camera sees."""

from dataclasses import replace

import numpy as np
import pytest

from pettrack_synth.animal.skeleton import KEYPOINT_INDEX, KEYPOINT_NAMES
from pettrack_synth.geometry.primitives import tessellate_patches
from pettrack_synth.geometry.rasterizer import project_points, rasterize_triangles
from pettrack_synth.geometry.rotations import euler_to_matrix
from pettrack_synth.labels.schema import label_scene
from pettrack_synth.labels.visibility import HIDDEN, OUTSIDE, VISIBLE
from pettrack_synth.objects.occluders import Superquadric
from pettrack_synth.render.raster.layers import OCCLUDER_ID
from support.rendering import NO_OCCLUDERS, sample_stills


def create_rest_pose_scene(name, azimuth):
    """Return a full view from ``azimuth`` degrees of the animal ``name`` in its rest pose."""
    camera = {"azimuth": azimuth, "elevation": 5, "focal": 100, "close_up": 0, "distance": 1.4}
    [scene] = sample_stills(
        1,
        animals=[name],
        camera=camera | {"jitter": 0},
        coat={"fur": 0},
        pose={"kinds": ["stand"], "components": 1},
        shape={"variation": 0},
        **NO_OCCLUDERS,
    )
    [animal] = scene.animals
    body = animal.model.apply_pose(animal.shape, np.zeros_like(animal.pose))
    skin = replace(animal.skin, vertices=body.vertices)
    return replace(scene, animals=(replace(animal, body=body, skin=skin, hair=None),))


def compute_visibility_by_name(scene):
    _, [labels] = label_scene(scene, ())
    return dict(zip(KEYPOINT_NAMES, labels.fields["visibility"], strict=True))


@pytest.mark.parametrize("name", ["dog", "cat", "horse"])
def test_only_near_side_is_visible_in_side_view(name):
    visibility = compute_visibility_by_name(create_rest_pose_scene(name, 90))
    proximal = ("eye", "shoulder", "elbow", "hip", "stifle")
    distal = ("carpus", "hock", "hind_toe", "front_paw")
    assert {visibility[f"left_{point}"] for point in proximal + distal} == {VISIBLE}
    assert {visibility[f"right_{point}"] for point in proximal} == {HIDDEN}


@pytest.mark.parametrize("name", ["dog", "cat", "horse"])
def test_face_is_visible_from_front_and_hidden_from_behind(name):
    front, back = (compute_visibility_by_name(create_rest_pose_scene(name, a)) for a in (0, 180))
    assert [front[point] for point in ("nose", "left_eye", "right_eye")] == [VISIBLE] * 3
    assert (back["nose"], front["tailbase"], front["pelvis"]) == (HIDDEN,) * 3


@pytest.mark.parametrize("name", ["dog", "cat", "horse"])
def test_occluder_hides_exactly_the_keypoints_behind_it(name):
    scene = create_rest_pose_scene(name, 50)
    indices = [KEYPOINT_INDEX["left_hock"], KEYPOINT_INDEX["left_back_paw"]]
    hock, paw = scene.animals[0].body.keypoints[indices]
    center = (hock + paw) / 2 + 0.15 * (scene.camera.position - (hock + paw) / 2)
    axes = euler_to_matrix(50) * np.linalg.norm(hock - paw) * (0.05, 0.18, 0.55)
    box = Superquadric(center, axes, (0.1, 0.1), np.zeros((32, 32, 3))).to_patch()
    before = compute_visibility_by_name(scene)
    after = compute_visibility_by_name(replace(scene, occluders=tessellate_patches([box])))
    changed = {point for point in before if before[point] != after[point]}
    leg_points = ("hock", "hind_fetlock", "hind_toe", "back_knee", "back_paw")
    assert changed == {f"left_{point}" for point in leg_points}
    assert {after[point] for point in changed} == {HIDDEN}


def test_visibility_boxes_and_masks_agree_in_crowded_scenes():
    config = {"animals_per_scene": [2, 5], "occluders": {"share": 1}, "size": (160, 96)}
    hidden_by_animal_count = 0
    for scene in sample_stills(8, camera={"distance": 0.8}, **config):
        frame, animals = label_scene(scene, ("depth",))
        assert ((frame["depth"] > 0) == (frame["mask"] > 0)).all()
        for instance_id, labels in enumerate(animals, 1):
            pixels, visibility = np.rint(labels.fields["keypoints_2d"]), labels.fields["visibility"]
            in_frame = ((pixels >= 0) & (pixels < (160, 96))).all(1)
            assert ((visibility == OUTSIDE) == ~in_frame).all()
            columns, rows = pixels[in_frame].astype(int).T
            front_ids = frame["mask"][rows, columns]
            is_behind = frame["depth"][rows, columns] < labels.fields["keypoints_3d"][in_frame, 2]
            is_occluded = ~np.isin(front_ids, (0, instance_id)) & is_behind
            assert (visibility[in_frame][is_occluded] == HIDDEN).all()
            hidden_by_animal_count += (is_occluded & (front_ids != OCCLUDER_ID)).sum()
            x, y, width, height = labels.fields["bbox"].astype(int)
            mask = frame["mask"] == instance_id
            assert mask[y : y + height, x : x + width].sum() == mask.sum()
    assert hidden_by_animal_count > 20


def test_mask_exceeds_mesh_silhouette_only_with_fringe():
    def iterate_area_ratios(**coat):
        for scene in sample_stills(12, animals=["horse"], coat=coat, **NO_OCCLUDERS):
            camera, skin = scene.camera, scene.animals[0].skin
            points = camera.to_camera_space(skin.vertices)
            pixels = project_points(points, camera.intrinsics)
            buffer = rasterize_triangles(pixels, points[:, 2], skin.faces, camera.size)
            yield (buffer.face >= 0).sum() / (label_scene(scene, ())[0]["mask"] == 1).sum()

    assert min(iterate_area_ratios()) > 0.985
    assert min(iterate_area_ratios(fringe=1)) < 0.97


def test_stored_shape_pose_and_translation_reproduce_vertices():
    [scene] = sample_stills(1, animals_per_scene=3)
    for animal, labels in zip(scene.animals, label_scene(scene, ("vertices",))[1], strict=True):
        body = labels.body
        world = animal.model.apply_pose(body["shape"], body["pose"]).vertices + body["translation"]
        assert np.abs(scene.camera.to_camera_space(world) - body["vertices"]).max() < 1e-4
