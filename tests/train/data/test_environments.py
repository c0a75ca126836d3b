"""Environments are drawn through the view's camera, and keep the labels consistent."""

import cv2
import numpy as np
import pytest

from pettrack_train.core.crops import create_roll_matrix, transform_points
from pettrack_train.core.visibility import HIDDEN, VISIBLE
from pettrack_train.data.environments.environment import Environment
from pettrack_train.data.environments.ground_plane import GroundPlane, draw_ground_shadow
from pettrack_train.data.environments.materials import MATERIALS, get_material
from pettrack_train.data.framing import find_truncated_edges
from pettrack_train.data.rendered_views import RenderedViewDataset
from pettrack_train.data.sprites import OCCLUDER_ID, Sprite
from pettrack_train.models.augmentation import Augmentation

SIZE = 112
DISABLED = Augmentation(**dict.fromkeys(Augmentation.model_fields, 0))


def iterate_ground_planes(label_cache):
    """Yield the row, matrix and ground plane of rolled views, half of them mirrored."""
    for row in range(24):
        linear = 0.8 * create_roll_matrix(row / 4, row % 2 == 1)
        matrix = np.column_stack([linear, SIZE / 2 - linear @ (48, 48)])
        yield row, matrix, GroundPlane.from_labels(label_cache, row, matrix, SIZE)


def test_ground_plane_projects_joints_onto_their_labels(label_cache):
    min_heights = []
    for row, matrix, ground in iterate_ground_planes(label_cache):
        expected = transform_points(
            matrix, label_cache.arrays["keypoints_2d"][row, : len(ground.joints)]
        )
        np.testing.assert_allclose(ground.project_points(ground.joints), expected, atol=0.02)
        camera_position = np.linalg.solve(ground.projection[:, :3], -ground.projection[:, 3])
        assert abs(camera_position[0]) < 1e-3 and camera_position[1] < 0 < camera_position[2]
        min_heights.append(ground.joints[:, 2].min())
    assert 0 < np.median(min_heights) < 0.1


def test_line_distance_is_positive_only_on_floor_before_the_line(label_cache):
    checked_count = 0
    for *_, ground in iterate_ground_planes(label_cache):
        distance = ground.compute_line_distance(np.array([0, 0.3, 0]), np.array([1.0, 0, 0]))
        for point, is_floor in (((0, -0.2, 0), True), ((0, 2, 0), False), ((0, 0.3, 0.5), False)):
            x, y = ground.project_points(np.array(point, float)).round().astype(int)
            if min(x, y) >= 0 and max(x, y) < SIZE and abs(distance[y, x]) > 1:
                assert (distance[y, x] > 0) == is_floor
                checked_count += 1
    assert checked_count > 30


def test_shadow_darkens_ground_under_animal_only(label_cache):
    under_trunk, at_corners = [], []
    for row, _, ground in iterate_ground_planes(label_cache):
        image, rng = np.full((SIZE, SIZE, 3), 200, np.uint8), np.random.default_rng(row)
        draw_ground_shadow(rng, image, ground, label_cache.skeleton, is_sunny=False)
        x, y = ground.project_points(ground.joints[2] * (1, 1, 0)).clip(0, SIZE - 1).astype(int)
        under_trunk.append(image[y, x, 0])
        at_corners.append(image[[0, -1], [0, -1], 0].max())
    assert np.median(under_trunk) < 160 and np.median(at_corners) >= 198


def test_environment_preserves_keypoints_and_hides_only_occluded_ones(label_cache):
    baselines, views = (
        RenderedViewDataset(
            label_cache, augmentation, size=SIZE, padding=1.2, seed=0, background_bank=2
        )
        for augmentation in (
            DISABLED,
            DISABLED.replace(place=1, patches=1, companions=0.5, shadow=1),
        )
    )
    visible_unchanged, hidden_changed = [], []
    for key in np.ndindex(2, 24):
        baselines.backgrounds.images[:] = 0
        on_black = baselines[key]["image"]
        baselines.backgrounds.images[:] = 255
        baseline, view = baselines[key], views[key]
        np.testing.assert_array_equal(view["points"], baseline["points"])
        assert (view["state"] <= baseline["state"]).all()
        x, y = np.clip(baseline["points"] * SIZE, 0, SIZE - 1).astype(int).T
        difference = cv2.absdiff(view["image"], baseline["image"]).max(axis=-1)[y, x]
        is_opaque = (on_black == baseline["image"]).all(axis=-1)[y, x]
        visible_unchanged += list(difference[is_opaque & (view["state"] == VISIBLE)] == 0)
        hidden_changed += list(
            difference[(baseline["state"] == VISIBLE) & (view["state"] == HIDDEN)] > 0
        )
    assert len(visible_unchanged) > 500 and np.mean(visible_unchanged) > 0.9
    assert len(hidden_changed) > 30 and np.mean(hidden_changed) > 0.97


def test_floor_matches_rendered_ground_cover(label_cache):
    for row, _, ground in iterate_ground_planes(label_cache):
        rng = np.random.default_rng(row)
        assert Environment.sample_for_animal(rng, ground, "cat", "sand").floor == "sand"
        assert not Environment.sample_for_animal(rng, ground, "horse", "bedding").is_outdoors
        assert Environment.sample_for_animal(rng, ground, "horse", "").is_outdoors
    assert set(label_cache.ground_covers) - {""} <= {"grass", "sand", "bedding"}
    assert len(set(label_cache.ground_covers)) > 1


@pytest.mark.parametrize("name", sorted(set(MATERIALS) - {"wall", "trees"}))
def test_floor_material_tiles_seamlessly(name):
    texture = np.mean([get_material(name, variant) for variant in range(3)], axis=0)
    for axis in (0, 1):
        gradients = np.abs(texture - np.roll(texture, 1, axis)).mean(axis=(1 - axis, 2))
        assert gradients[0] < 1.5 * gradients[1:].max()


@pytest.mark.parametrize(("occluder_width", "edge_count"), [(1, 0), (12, 1)])
def test_only_wide_occluder_counts_as_truncated(occluder_width, edge_count):
    mask = np.zeros((40, 40), np.uint8)
    mask[20:30, 5:30], mask[:20, 10 : 10 + occluder_width] = 1, OCCLUDER_ID
    sprite = Sprite(np.zeros((40, 40, 4), np.uint8), mask, (0, 0), (40, 40), [])
    assert len(find_truncated_edges(sprite)) == edge_count
