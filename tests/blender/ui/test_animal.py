"""The animal in the scene matches the body model that a job renders."""

import bpy
import numpy as np
import pytest

from pettrack_synth.animal.motion.pose_library import build_pose_library
from pettrack_synth.animal.quadruped import build_shape_vector, load_body_model
from pettrack_synth.animal.skeleton import JOINT_NAMES
from pettrack_synth.assets.manifest import load_manifest
from pettrack_synth.assets.pose_files import read_poses
from pettrack_synth.config.spec import load_spec
from pettrack_synth.sampling.stills import sample_still
from pettrack_synth.ui import sliders
from support.panels import add_animal, get_displayed_text, get_evaluated_vertices


def assert_matches_body_model(rig, mesh_object, shape, pose):
    body = load_body_model(rig["pettrack_species"]).apply_pose(shape, pose)
    vertices = get_evaluated_vertices(mesh_object)
    offset = (0, 0, np.mean(vertices[:, 2] - body.vertices[:, 2]))
    np.testing.assert_allclose(vertices, body.vertices + offset, atol=2e-4)
    heads = [rig.pose.bones[name].head for name in JOINT_NAMES]
    np.testing.assert_allclose(heads, body.keypoints[: len(heads)] + offset, atol=2e-4)


def get_shape_key_values(mesh_object):
    return np.array([key.value for key in mesh_object.data.shape_keys.key_blocks[1:]])


def get_coat_pixels(mesh_object):
    image = mesh_object.active_material.node_tree.nodes.active.image
    values = np.empty(len(image.pixels), np.float32)
    image.pixels.foreach_get(values)
    return values.reshape(-1, 4)


@pytest.mark.parametrize(
    ("species", "values", "height", "weights"),
    [
        ("dog", {"labrador": 0, "dachshund": 1, "fat": 0.7}, 0.23, {"dachshund": 1, "fat": 0.7}),
        ("cat", {"age": 1, "dog": 0.25}, 0.1625, {"shorthair": 0.75, "dog": 0.25, "age": 1}),
        ("horse", {"pony": 1, "bone": -1}, 1.35, {"warmblood": 0.5, "pony": 0.5, "bone": -1}),
    ],
)
def test_evaluated_mesh_matches_body_model(settings, species, values, height, weights):
    rig, mesh_object = add_animal(species)
    rig.pettrack.ear_droop, rig.pettrack.posture, rig.pettrack.variant = 0, "lie", 3
    for name, value in values.items():
        setattr(rig.pettrack, name, value)
    shape = build_shape_vector(load_body_model(species), height, weights)
    assert_matches_body_model(rig, mesh_object, shape, build_pose_library(species).poses["lie"][3])

    lying_vertices = get_evaluated_vertices(mesh_object)
    rig.pettrack.posture, rig.pettrack.components[1] = "rest", 1.5
    assert_matches_body_model(rig, mesh_object, shape, sliders.compute_pose(rig.pettrack, species))
    assert abs(get_evaluated_vertices(mesh_object) - lying_vertices).max() > 0.2 * height


def test_missing_opt_in_shape_key_is_tolerated_until_used(settings):
    rig, mesh_object = add_animal("cat")
    mesh_object.shape_key_remove(mesh_object.data.shape_keys.key_blocks["lion"])
    before = get_evaluated_vertices(mesh_object)
    rig.pettrack.fat = 1
    assert (
        abs(get_evaluated_vertices(mesh_object) - before).max() > 1e-3 and not rig.pettrack.problem
    )
    rig.pettrack.lion = 1
    assert "no shape key named lion" in get_displayed_text()


def test_every_slider_moves_mesh_and_keeps_it_grounded(settings):
    rig, mesh_object = add_animal("horse")
    for name in load_body_model("horse").shape_names[2:]:
        before = get_evaluated_vertices(mesh_object)
        setattr(rig.pettrack, name, 0.2)
        assert abs(get_evaluated_vertices(mesh_object) - before).max() > 1e-3, name
        assert abs(get_evaluated_vertices(mesh_object)[:, 2].min()) < 1e-3, name
    for index in range(sliders.POSE_COMPONENT_COUNT):
        before = get_evaluated_vertices(mesh_object)
        rig.pettrack.components[index] = 0.5
        assert abs(get_evaluated_vertices(mesh_object) - before).max() > 1e-3, index


def test_manual_pose_is_added_to_library(settings):
    rig, mesh_object = add_animal("dog")
    bpy.ops.pettrack.pose_by_hand()
    assert bpy.context.mode == "POSE"
    neck = rig.pose.bones["neck_base"]
    neck.rotation_mode, neck.rotation_euler = "XYZ", (0.4, 0, 0.2)
    rig.pettrack.greyhound = 1
    assert (bpy.context.mode, bpy.context.active_object) == ("POSE", rig)
    assert abs(neck.rotation_euler.x) > 0.3
    constraint = rig.pose.bones["left_carpus"].constraints.new("IK")
    constraint.target, constraint.chain_count = bpy.data.objects["Light"], 3
    bpy.ops.pettrack.add_pose(name="wave")

    (pose,) = read_poses(load_manifest(None).poses["wave"].path)
    assert np.linalg.norm(pose[JOINT_NAMES.index("left_shoulder")]) > 0.3
    assert_matches_body_model(rig, mesh_object, get_shape_key_values(mesh_object), pose)
    spec = load_spec(None, None, 0, {"animals": "dog", "pose": {"kinds": "wave"}})
    assert sample_still(spec, 0).animals[0].pose_kind == "wave"
    assert "wave" in get_displayed_text()
    with pytest.raises(RuntimeError, match="letters, digits"):
        bpy.ops.pettrack.add_pose(name="../wave")


def test_coat_is_blended_and_saved_in_blend_file(settings, tmp_path):
    rig, mesh_object = add_animal("cat")
    coats = {}
    for blend in (0, 1, 0.3):
        rig.pettrack.coat_blend = blend
        coats[blend] = get_coat_pixels(mesh_object)
    is_different = abs(coats[0] - coats[1]).max(1) > 0.1
    is_closer_to_second = abs(coats[0.3] - coats[1]).sum(1) < abs(coats[0.3] - coats[0]).sum(1)
    assert 0.1 < is_closer_to_second[is_different].mean() < 0.45
    assert sum("Coat" in image.name for image in bpy.data.images) == 1

    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "cat.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "cat.blend"))
    np.testing.assert_array_equal(get_coat_pixels(bpy.data.objects["Cat Body"]), coats[0.3])


def test_duplicate_has_independent_sliders(settings):
    rig, mesh_object = add_animal("cat")
    vertices, coat = get_evaluated_vertices(mesh_object), get_coat_pixels(mesh_object)
    for obj in bpy.data.objects:
        obj.select_set(obj in (rig, mesh_object))
    bpy.ops.object.duplicate()
    duplicate = bpy.data.objects["Cat.001"]
    duplicate.pettrack.age = duplicate.pettrack.coat_blend = 1
    assert not np.allclose(get_evaluated_vertices(duplicate.children[0]), vertices)
    assert not np.allclose(get_coat_pixels(duplicate.children[0]), coat)
    np.testing.assert_array_equal(get_evaluated_vertices(mesh_object), vertices)
    np.testing.assert_array_equal(get_coat_pixels(mesh_object), coat)


def test_undo_reverts_slider_and_added_animal(settings):
    bpy.ops.ed.undo_push()
    bpy.ops.pettrack.add_animal("EXEC_DEFAULT", True, species="cat")
    objects = bpy.data.objects
    vertices, coat = (
        get_evaluated_vertices(objects["Cat Body"]),
        get_coat_pixels(objects["Cat Body"]),
    )
    objects["Cat"].pettrack.age = objects["Cat"].pettrack.coat_blend = 1
    bpy.ops.ed.undo_push()
    bpy.ops.ed.undo()
    np.testing.assert_allclose(
        get_evaluated_vertices(bpy.data.objects["Cat Body"]), vertices, atol=1e-6
    )
    np.testing.assert_array_equal(get_coat_pixels(bpy.data.objects["Cat Body"]), coat)
    bpy.ops.ed.undo()
    assert "Cat" not in bpy.data.objects


@pytest.mark.parametrize(
    ("break_animal", "slider", "message"),
    [
        (
            lambda rig, mesh_object: setattr(rig.data.bones["jaw"], "name", "x"),
            "fat",
            "no bone named jaw",
        ),
        (lambda rig, mesh_object: mesh_object.shape_key_clear(), "fat", "no shape key named size"),
        (lambda rig, mesh_object: bpy.data.objects.remove(mesh_object), "ear_droop", "no mesh"),
        (lambda rig, mesh_object: mesh_object.data.materials.clear(), "coat_blend", "no material"),
    ],
)
def test_missing_component_is_reported(settings, break_animal, slider, message):
    rig, mesh_object = add_animal("cat")
    break_animal(rig, mesh_object)
    setattr(rig.pettrack, slider, 0.5)
    assert message in get_displayed_text()
