"""The sidebar's animal, keypoints and scene reach the dataset, and samples reach the scene."""

from pathlib import Path

import bpy
import numpy as np
import pytest
import yaml
from mathutils import Vector

from pettrack_synth.config.spec import load_spec
from pettrack_synth.pipeline import sample_scene
from pettrack_synth.ui.keypoint_operators import find_vertex
from pettrack_synth.ui.scene_properties import get_config_values
from support.panels import add_animal, get_displayed_text, get_evaluated_vertices


def load_sidebar_spec(settings):
    return load_spec(None, None, settings.seed, get_config_values(settings))


def read_keypoint_file(settings):
    return yaml.safe_load(Path(settings.config.keypoints).read_text())


def test_slider_animal_is_sampled_with_its_shape_and_coat(settings):
    rig, mesh_object = add_animal("dog")
    rig.pettrack.labrador, rig.pettrack.dachshund, rig.pettrack.fat = 0, 1, 0.5
    bpy.ops.pettrack.use_animal(name="waldi")
    assert settings.config.animals == "waldi"
    spec = load_sidebar_spec(settings)
    expected_shape = [key.value for key in mesh_object.data.shape_keys.key_blocks[1:]]
    for index in range(2):
        (animal,) = sample_scene(spec, index).animals
        np.testing.assert_allclose(animal.shape, expected_shape, atol=1e-3)
    assert [path.name for path in spec.asset_pools["waldi"].coats] == ["waldi.coat.png"]

    bpy.ops.pettrack.use_animal(name="fritz")
    assert settings.config.animals == "waldi, fritz"
    with pytest.raises(RuntimeError, match="horse is taken"):
        bpy.ops.pettrack.use_animal(name="horse")


def test_clicked_keypoints_are_written_with_flip_pairs(settings):
    rig, mesh_object = add_animal("dog")
    rig.location.x = 5
    vertices = get_evaluated_vertices(mesh_object)
    indices = {}
    for side, sign in (("left", 1), ("right", -1)):
        origin = Vector((5, sign, 0.42))
        hit, indices[side] = find_vertex(bpy.context, origin, Vector((0, -sign, 0)))
        assert hit == mesh_object
        np.testing.assert_allclose(vertices[indices[side], ::2], (0, 0.42), atol=0.03)
        assert sign * vertices[indices[side], 1] > 0.03
        settings.keypoint_name = f"ribs_{side}"
        bpy.ops.pettrack.add_surface_keypoint(mesh=hit.name, vertex_index=indices[side])
    assert find_vertex(bpy.context, Vector((0, 1, 0.4)), Vector((0, -1, 0))) is None
    settings.keypoint_name = "snout"
    bpy.ops.pettrack.add_builtin_keypoint(keypoint="nose")

    assert list(read_keypoint_file(settings).items()) == [
        ("ribs_left", {"vertex_index": indices["left"], "flip": "ribs_right"}),
        ("ribs_right", {"vertex_index": indices["right"], "flip": "ribs_left"}),
        ("snout", "nose"),
    ]
    assert "ribs_right" in get_displayed_text()
    bpy.context.view_layer.update()
    marker_position = bpy.data.objects["ribs_left"].matrix_world.translation
    np.testing.assert_allclose(marker_position, vertices[indices["left"]] + (5, 0, 0), atol=1e-4)
    load_sidebar_spec(settings)

    bpy.ops.pettrack.remove_keypoint(name="ribs_left")
    assert read_keypoint_file(settings)["ribs_right"] == {"vertex_index": indices["right"]}
    assert "ribs_left" not in bpy.data.objects


def test_open_scene_becomes_environment_without_slider_animal(settings):
    _, mesh_object = add_animal("cat")
    bpy.ops.pettrack.use_scene()
    config = load_sidebar_spec(settings).config
    assert (config.engine, config.scene.floor_object) == ("cycles", "Cube")
    assert config.scene.cameras == ("Camera",)
    assert not mesh_object.hide_render and not bpy.data.filepath
    with bpy.data.libraries.load(config.scene.file) as (_, appended):
        appended.objects = ["Cat Body", "Cube"]
    assert [obj.hide_render for obj in appended.objects] == [True, False]


def test_config_paths_are_relative_to_blend_file(settings, tmp_path):
    settings.config.keypoints, settings.config.camera.calibration = "//points.yaml", "//a.yaml"
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "project.blend"))
    values = get_config_values(bpy.context.scene.pettrack)
    assert values["keypoints"] == str(tmp_path / "points.yaml")
    assert values["camera"]["calibration"] == [str(tmp_path / "a.yaml")]


def test_clip_opens_as_scene_that_can_be_scrubbed(settings):
    config = settings.config
    config.size, config.clip_frames, config.animals, settings.sample = (48, 48), 3, "dog", 4
    spec = load_sidebar_spec(settings)
    bpy.ops.pettrack.open_sample()
    scene = bpy.context.scene
    assert (scene.name, scene.frame_current, scene.frame_end) == ("Sample 4", 2, 3)
    assert scene.pettrack.config.clip_frames == 3
    assert "Cube" in bpy.data.scenes["Scene"].objects
    for frame in (1, 3):
        scene.frame_set(frame)
        expected = sample_scene(spec, 2 + frame)
        vertices = get_evaluated_vertices(scene.objects["skin 0"])
        np.testing.assert_allclose(vertices, expected.animals[0].skin.vertices, atol=1e-4)
        np.testing.assert_allclose(
            scene.camera.matrix_world.translation, expected.camera.position, atol=1e-4
        )
