"""The placement of people, tack and ground cover, and their labelling as occluders."""

from dataclasses import replace

import numpy as np
import pytest

from pettrack_synth.animal.skeleton import KEYPOINT_INDEX
from pettrack_synth.geometry.primitives import create_uniform_tile, tessellate_patches
from pettrack_synth.labels.schema import label_scene
from pettrack_synth.labels.visibility import HIDDEN, VISIBLE
from pettrack_synth.objects.clothing import sample_outfit
from pettrack_synth.objects.human_mesh import BOTH_SIDES, HumanPose, build_human
from pettrack_synth.objects.tack import build_bridle, build_saddle
from pettrack_synth.render.raster.layers import OCCLUDER_ID
from support.rendering import NO_OCCLUDERS, compute_signed_volume, sample_stills


def sample_scenes(count, animals, pose_kinds, rider=0, camera=None, **surroundings):
    """Return scenes without floating shapes, and with only the named ``surroundings``."""
    return sample_stills(
        count,
        size=128,
        animals=animals,
        coat={"fur": 0},
        pose={"kinds": pose_kinds},
        camera={"close_up": 0, "far": 0} | (camera or {}),
        occluders={"share": 1e-9, "rider": rider},  # 0 would disable the surroundings too
        surroundings=dict.fromkeys(("people", "tack", "footing", "hurdles"), 0) | surroundings,
    )


def compute_nearest_distances(points, targets):
    return np.linalg.norm(points.reshape(-1, 1, 3) - targets, axis=2).min(1)


def label_with_and_without_occluders(scene):
    return label_scene(scene, ()), label_scene(replace(scene, occluders=None), ())


def test_human_has_plausible_height_volume_and_arm_length():
    pose = HumanPose(BOTH_SIDES * (0, 0.1, -0.85), np.array([(0.3, 0.2, 0.2), (5, -0.2, 0.46)]))
    patches, hands = build_human(sample_outfit(np.random.default_rng(0), is_riding=False), pose)
    mesh = tessellate_patches(patches)
    assert 1.68 < np.ptp(mesh.vertices[:, 2]) < 1.78
    assert 0.055 < compute_signed_volume(mesh) < 0.095
    assert np.linalg.norm(hands[0] - pose.wrists[0]) < 0.1
    assert 0.55 < hands[1, 0] < 0.7


def test_tack_fits_horse_in_any_pose():
    for scene in sample_scenes(6, ["horse"], ["stand", "gallop", "graze"]):
        [horse], back = scene.animals, KEYPOINT_INDEX["back"]
        height, keypoints = horse.withers_height, horse.body.keypoints
        bridle, rings = build_bridle(horse, create_uniform_tile(0), has_browband=True)
        saddle = build_saddle(np.random.default_rng(0), horse)
        for patch in (*bridle, saddle.patches[0]):
            distances = compute_nearest_distances(patch.points, horse.skin.vertices)
            assert np.median(distances) < 0.025 * height
        nose = keypoints[[KEYPOINT_INDEX["nose"]]]
        assert compute_nearest_distances(rings[:2], nose).max() < 0.17 * height
        assert (
            0 < (saddle.seat - keypoints[back]) @ horse.body.rotations[back, :, 2] < 0.25 * height
        )


def test_rider_occludes_back_but_not_hooves():
    side_view = {"azimuth": 90, "elevation": 10, "facing": 0}
    scenes = sample_scenes(6, ["horse"], ["stand"], rider=1, camera=side_view)
    scene = next(scene for scene in scenes if scene.occluders)
    (frame, [occluded]), (_, [unoccluded]) = label_with_and_without_occluders(scene)
    indices = [KEYPOINT_INDEX["back"], KEYPOINT_INDEX["left_front_paw"]]
    assert list(unoccluded.fields["visibility"][indices]) == [VISIBLE, VISIBLE]
    assert list(occluded.fields["visibility"][indices]) == [HIDDEN, VISIBLE]
    assert (frame["mask"] == OCCLUDER_ID).mean() > 0.02


def test_bystander_stands_on_ground_and_occludes_little():
    visible_fractions = []
    for scene in sample_scenes(18, ["dog", "cat", "horse"], ["stand", "lie"], people=1, tack=0.5):
        if scene.occluders and np.ptp(scene.occluders.vertices[:, 2]) > 0.8:
            assert abs(scene.occluders.vertices[:, 2].min()) < 0.08
            (occluded, _), (unoccluded, _) = label_with_and_without_occluders(scene)
            visible_mask, full_mask = occluded["mask"] == 1, unoccluded["mask"] == 1
            assert (visible_mask <= full_mask).all()
            visible_fractions.append(visible_mask.sum() / full_mask.sum())
    assert len(visible_fractions) >= 12
    assert np.median(visible_fractions) > 0.85
    assert min(visible_fractions) > 0.3


def test_held_cat_is_raised_and_touches_holder():
    for scene in sample_scenes(4, ["cat"], ["held"], people=0.01):
        cat, holder = scene.animals[0].skin.vertices, scene.occluders.vertices
        assert np.median(cat[:, 2]) > 0.8
        assert holder[:, 2].min() < 0.08
        assert compute_nearest_distances(cat[::20], holder).min() < 0.03


def test_hurdle_is_below_jumping_horse():
    for scene in sample_scenes(4, ["horse"], ["jump"], hurdles=1):
        [horse], hurdle = scene.animals, scene.occluders.vertices
        assert horse.translation[2] > 0
        assert horse.skin.vertices[:, 2].min() > -0.1
        assert hurdle[:, 2].min() == pytest.approx(0, abs=1e-6)
        assert abs(hurdle[:, 0].mean() - horse.body.keypoints[KEYPOINT_INDEX["back"], 0]) < 0.01


@pytest.mark.parametrize(
    ("pose_kind", "expected_names"),
    [("stand", {b"grass", b"sand"}), ("lie", {b"bedding"}), ("drape", {b"bedding"})],
)
def test_ground_cover_is_labelled_and_occludes_only_low_keypoints(pose_kind, expected_names):
    names, occluded_pixel_count = set(), 0
    for scene in sample_scenes(10, ["dog"], [pose_kind], camera={"elevation": [15, 30]}, footing=1):
        (frame, [labels]), (clear_frame, [clear_labels]) = label_with_and_without_occluders(scene)
        names.add(frame["footing"].item())
        occluded_pixel_count += ((clear_frame["mask"] == 1) & (frame["mask"] == OCCLUDER_ID)).sum()
        is_occluded = labels.fields["visibility"] != clear_labels.fields["visibility"]
        heights = scene.animals[0].body.keypoints[is_occluded, 2]
        assert (heights < scene.occluders.vertices[:, 2].max()).all()
    assert names == expected_names
    assert occluded_pixel_count > 50


def test_disabling_occluders_keeps_animal_on_ground():
    for scene in sample_stills(9, pose={"kinds": ["held", "drape", "jump"]}, **NO_OCCLUDERS):
        assert scene.occluders is None
        assert not scene.ground_cover
        assert scene.animals[0].body.vertices[:, 2].min() < 1e-6


def test_touching_sets_distance_between_animals():
    def iterate_distances(touching):
        config = {"animals": ["cat"], "animals_per_scene": 2, "touching": touching, "size": 32}
        for scene in sample_stills(6, **config):
            first, second = (animal.body.vertices[::10] for animal in scene.animals)
            yield compute_nearest_distances(first, second).min()

    assert max(iterate_distances(1)) < 0.025 < min(iterate_distances(0))


def test_far_shrinks_animal_and_flash_is_at_camera():
    near, far = (
        sample_stills(1, camera={"far": p, "close_up": 0}, lights={"flash": p}, size=96)[0]
        for p in (0, 1)
    )
    near_size, far_size = (label_scene(s, ())[1][0].fields["bbox"][2:].max() for s in (near, far))
    assert far_size < 0.55 * near_size
    position = far.camera.position
    assert np.linalg.norm(far.lights[0].position - position) < 0.1 * np.linalg.norm(position)


def test_no_occluder_face_crosses_near_plane():
    close_up = {"close_up": 1, "focal": 14, "elevation": [0, 10]}
    has_vertex_behind_camera = False
    for scene in sample_scenes(8, ["cat"], ["lie"], camera=close_up, footing=1):
        depths = scene.camera.to_camera_space(scene.occluders.vertices)[:, 2]
        corner_depths = depths[scene.occluders.faces]
        assert not ((corner_depths.min(1) < 1e-3) & (corner_depths.max(1) > 0)).any()
        has_vertex_behind_camera |= (depths < 0).any()
    assert has_vertex_behind_camera
