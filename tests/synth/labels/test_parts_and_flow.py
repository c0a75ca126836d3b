"""The body-part mask and forward optical flow."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from pettrack_synth.animal.body import BODY_PARTS
from pettrack_synth.animal.skeleton import KEYPOINT_INDEX
from pettrack_synth.config.spec import load_spec
from pettrack_synth.geometry.mesh import Mesh
from pettrack_synth.geometry.rasterizer import project_points
from pettrack_synth.labels.schema import label_scene
from pettrack_synth.pipeline import render_scene, sample_scene
from pettrack_synth.render.raster.layers import OCCLUDER_ID, rasterize_layers
from pettrack_synth.scene.environment import Environment

SIDE_VIEW = {"camera": {"azimuth": 90, "elevation": 5}, "occluders": {"share": 0}}


def load_clip_spec(seed=0, **config):
    passes = ["parts", "flow", "depth", "uv"]
    config = {"animals": ["horse"], "size": [160, 120], "clip_frames": 8, "passes": passes} | config
    return load_spec(seed=seed, overrides=config)


@pytest.fixture(scope="module")
def spec():
    return load_clip_spec(**SIDE_VIEW)


def test_part_indices_are_as_documented():
    legs = [f"{side}_{leg}_leg" for leg in ("front", "hind") for side in ("left", "right")]
    assert list(BODY_PARTS) == ["trunk", "head", "tail", *legs]


def test_parts_cover_animal_and_agree_with_keypoints():
    spec = load_clip_spec(size=[384, 288], coat={"fringe": 1}, **SIDE_VIEW)
    scene = sample_scene(spec, 0)
    layers = rasterize_layers(scene)
    frame, (labels,) = label_scene(scene, ["parts"], layers)
    np.testing.assert_array_equal(frame["parts"] > 0, frame["mask"] == 1)
    expected = {
        "back": "trunk",
        "jaw": "head",
        "left_carpus": "left_front_leg",
        "left_hock": "left_hind_leg",
    }
    for name, part in expected.items():
        column, row = np.rint(labels.fields["keypoints_2d"][KEYPOINT_INDEX[name]]).astype(int)
        assert frame["parts"][row, column] == 1 + BODY_PARTS.index(part)
    hair_parts = frame["parts"][(frame["mask"] == 1) & (layers.opaque.instance_id == 0)]
    assert np.bincount(hair_parts).argmax() == 1 + BODY_PARTS.index("tail")


def test_flow_maps_skin_to_same_texture_coordinates(spec):
    first, second = (render_scene(spec, sample_scene(spec, index)).frame for index in (2, 3))
    rows, columns = np.nonzero(first["uv"].any(-1))
    targets = (np.column_stack([columns, rows]) + first["flow"][rows, columns]).astype(np.float32)
    warped = cv2.remap(second["uv"], targets[None], None, cv2.INTER_LINEAR)[0]
    error, baseline = (
        np.median(np.linalg.norm(uv - first["uv"][rows, columns], axis=1))
        for uv in (warped, second["uv"][rows, columns])
    )
    assert error < 0.1 * baseline
    assert np.isfinite(first["flow"]).all() and not first["flow"][first["mask"] == 0].any()


def test_flow_of_translation_is_exact_on_skin_hair_and_occluders():
    scene = sample_scene(
        load_clip_spec(1, size=[384, 288], coat={"fringe": 1}, occluders={"share": 1}), 0
    )
    offset, (animal,) = np.array([0.1, -0.05, 0.02]), scene.animals
    moved = replace(
        animal,
        skin=animal.skin.apply_transform(translation=offset),
        hair=replace(animal.hair, curves=animal.hair.curves + offset[:, None, None]),
    )
    occluders = scene.occluders.apply_transform(translation=offset)
    frame, _ = label_scene(
        scene, ["flow", "depth"], next_scene=replace(scene, animals=(moved,), occluders=occluders)
    )
    assert ((frame["mask"] == 1) & (rasterize_layers(scene).opaque.instance_id == 0)).any()
    assert set(np.unique(frame["mask"])) == {0, 1, OCCLUDER_ID}
    rows, columns = np.nonzero(frame["mask"])
    pixels = np.column_stack([columns, rows, np.ones(len(rows))])
    points = frame["depth"][rows, columns, None] * pixels @ np.linalg.inv(frame["K"]).T
    expected = project_points(points + frame["world_to_camera"][:3, :3] @ offset, frame["K"])
    np.testing.assert_allclose(frame["flow"][rows, columns], expected - pixels[:, :2], atol=0.01)


def test_flow_is_nan_without_next_frame(spec):
    scene = sample_scene(spec, 0)
    edited = replace(
        scene,
        camera=replace(scene.camera, intrinsics=scene.camera.intrinsics * [[0.9], [0.9], [1]]),
    )
    for frame in (render_scene(spec, source).frame for source in (edited, sample_scene(spec, 7))):
        np.testing.assert_array_equal(np.isnan(frame["flow"]).all(-1), frame["mask"] > 0)


def test_environment_is_static_behind_moving_occluders():
    scene = sample_scene(load_clip_spec(1, occluders={"share": 1}, camera={"elevation": 40}), 0)
    floor = Mesh(np.array([[-90.0, -90, 0], [90, -90, 0], [0, 90, 0]]), np.array([[0, 1, 2]]))
    scene = replace(scene, environment=Environment(floor, floor, None, None, ()))
    next_scene = replace(
        scene, occluders=scene.occluders.apply_transform(translation=(0.1, 0.1, 0))
    )
    layers = rasterize_layers(scene)
    frame, _ = label_scene(scene, ["flow"], layers, next_scene)
    is_occluder = frame["mask"] == OCCLUDER_ID
    is_floor = layers.opaque.face >= len(scene.occluders.faces)
    speeds = np.linalg.norm(frame["flow"], axis=-1)
    assert speeds[is_occluder & is_floor].max() < 1e-3 < speeds[is_occluder & ~is_floor].min()
