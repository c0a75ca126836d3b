"""Prop mounts on every breed, checked with Blender's ray caster, and their ground contact."""

import bpy  # noqa: F401  (importing it makes mathutils available)
import numpy as np
import pytest
from mathutils.bvhtree import BVHTree

from pettrack_synth.animal.breeds import BREEDS
from pettrack_synth.animal.skeleton import JOINT_NAMES, KEYPOINT_INDEX
from pettrack_synth.geometry.rasterizer import project_points, rasterize_triangles
from pettrack_synth.io.track_reader import open_track
from pettrack_synth.props.attachments import BuiltinProp, RigidProp, RigidShape
from pettrack_synth.props.frame_state import FrameState, compute_frame_state
from pettrack_synth.props.mounts import compute_body_length, compute_head_width, fit_joint_mount
from pettrack_synth.props.wearables import HAT_OPENING
from support.prop_scenes import CAMERA_MATRIX, IMAGE_SIZE, build_breed_body, write_static_track


def create_rest_state(time=0.0):
    transforms = np.tile(np.eye(4)[:3], (len(JOINT_NAMES), 1, 1))
    return FrameState(time, 0, 0, transforms, 0 * transforms, np.ones(len(KEYPOINT_INDEX)), None)


def build_skin_bvh(body, *substrings):
    """Return a BVH of the skin of the joints whose names contain one of ``substrings``."""
    is_selected = [any(text in name for text in substrings) for name in JOINT_NAMES]
    faces = body.faces[np.take(is_selected, body.joint_indices[:, 0])[body.faces].all(1)]
    return BVHTree.FromPolygons(body.vertices.tolist(), faces.tolist())


@pytest.mark.parametrize("breed", BREEDS)
def test_hat_rim_touches_skull_above_eyes(breed):
    body = build_breed_body(breed)
    transform = BuiltinProp(body, "hat", 1).apply_pose(create_rest_state()).transforms[1]
    width = compute_head_width(body)
    origin, axis = transform[:, 3], transform[:, 2] / width
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    rim = [(HAT_OPENING * np.cos(angle), HAT_OPENING * np.sin(angle), 0, 1) for angle in angles]
    skull = build_skin_bvh(body, "head", "neck")
    for point in rim @ transform.T:
        is_inside_skull = skull.ray_cast(point, axis)[0] is not None
        assert is_inside_skull or skull.find_nearest(point)[3] < 0.04 * width
    assert (body.rest_keypoints[KEYPOINT_INDEX["left_eye"]] - origin) @ axis < -0.05 * width


@pytest.mark.parametrize("breed", BREEDS)
def test_wings_touch_ribs_and_clear_neck_and_head(breed):
    body = build_breed_body(breed)
    wings, length = BuiltinProp(body, "wings", 1), compute_body_length(body)
    ribs, neck = build_skin_bvh(body, "back", "chest"), build_skin_bvh(body, "neck", "head", "ear")
    for time in np.arange(4) * 0.156:
        points = wings.apply_pose(create_rest_state(time)).surface_points[::10]
        assert min(ribs.find_nearest(point)[3] for point in points) < 0.03 * length
        assert min(neck.find_nearest(point)[3] for point in points) > 0.15 * length


def test_wings_have_visible_area_from_front(tmp_path):
    def measure_area(view):
        write_static_track(tmp_path / "a.h5", view=view, distance=12)
        with open_track(tmp_path / "a.h5") as track:
            wings = BuiltinProp(track.bodies[0], "wings", 1)
            mesh = wings.apply_pose(compute_frame_state(track, 0, 0, 0)).mesh
        pixels, depths = project_points(mesh.vertices, CAMERA_MATRIX), mesh.vertices[:, 2]
        return (rasterize_triangles(pixels, depths, mesh.faces, IMAGE_SIZE).face >= 0).sum()

    assert measure_area((0, 0, 0)) > 0.5 * measure_area((0, 89, 0))


@pytest.mark.parametrize("name", ["wings", "rider", "jetpack", "hat", "rigid"])
def test_prop_stays_above_ground_when_animal_lies_on_its_side(tmp_path, name):
    def measure_min_height(world):
        options = {"attitude": (0, 0, 100), "view": (30, 40, 10), "world": world}
        plane = np.linalg.inv(write_static_track(tmp_path / "a.h5", **options)[0])[2]
        with open_track(tmp_path / "a.h5") as track:
            if name == "rigid":
                cube = np.random.default_rng(0).uniform(0, 1, (200, 3)) - (0.5, 0.5, 0)
                prop = RigidProp(track.bodies[0], RigidShape(cube, cube), "back", 3)
            else:
                prop = BuiltinProp(track.bodies[0], name, 3)
            bounds = prop.apply_pose(compute_frame_state(track, 0, 0, 0)).bounds
        return (bounds @ plane[:3]).min() + plane[3]

    assert measure_min_height(world=False) < -0.03
    assert -1e-5 < measure_min_height(world=True) < 0.03


@pytest.mark.parametrize("breed", ["labrador", "shorthair"])
def test_every_joint_has_mount_above_it(breed):
    body = build_breed_body(breed)
    for name in JOINT_NAMES:
        offset = fit_joint_mount(body, name, 1).origin - body.rest_keypoints[KEYPOINT_INDEX[name]]
        assert offset[2] >= 0, name
        assert np.linalg.norm(offset) < 0.5 * compute_body_length(body), name
