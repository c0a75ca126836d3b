"""A user's .blend scene as the environment."""

from dataclasses import replace

import bpy
import numpy as np
import pytest

from pettrack_synth.config.spec import load_spec
from pettrack_synth.labels.schema import label_scene
from pettrack_synth.labels.visibility import VISIBLE
from pettrack_synth.pipeline import create_renderer, generate_sample, sample_scene
from pettrack_synth.render.blender.user_scene import load_environment
from pettrack_synth.render.raster.layers import OCCLUDER_ID, rasterize_opaque
from pettrack_synth.utils.errors import SynthError
from support import blend_scenes
from support.blend_scenes import CRATE, FLOOR_CENTER, FLOOR_HALF_SIZE, FLOOR_HEIGHT


def load_scene_spec(path, cameras=(), floor_object="Floor", **overrides):
    config = {
        "scene": {"file": str(path), "floor_object": floor_object, "cameras": list(cameras)},
        "animals": ["dog"],
        "size": [96, 64],
        "coat": {"fur": 0},
        "occluders": {"share": 0},
    }
    return load_spec(overrides=config | overrides)


@pytest.fixture
def kennel_path(tmp_path):
    blend_scenes.build_kennel()
    return blend_scenes.save_scene(tmp_path / "kennel.blend")


def assert_animals_stand_clear(scene):
    vertices = np.concatenate([animal.body.vertices for animal in scene.animals])
    assert FLOOR_HEIGHT - 0.02 < vertices[:, 2].min() < FLOOR_HEIGHT + 0.25
    assert (np.abs(vertices[:, :2] - FLOOR_CENTER) < FLOOR_HALF_SIZE).all()
    assert not (np.abs(vertices - CRATE[0]) < CRATE[1]).all(1).any()


@pytest.mark.parametrize("cameras", [(), ("Ceiling",)])
def test_animals_stand_on_floor_clear_of_objects_and_in_view(kennel_path, cameras):
    spec = load_scene_spec(kennel_path, cameras, pose={"kinds": ["stand"]})
    scenes = [sample_scene(spec, index) for index in range(12)]
    for scene in scenes:
        assert_animals_stand_clear(scene)
        assert scene.animals[0].body.vertices[:, 2].min() == pytest.approx(FLOOR_HEIGHT, abs=0.02)
        assert (rasterize_opaque(scene).instance_id == 1).sum() > 5
    assert np.std([scene.animals[0].body.keypoints[0, :2] for scene in scenes], axis=0).min() > 0.3


def test_clip_stays_on_floor_and_within_bounds(kennel_path):
    clip = {"gaits": ["walk"], "treadmill": 0}
    bounds = [[8.1, -5.9], [10.2, -2.2]]
    spec = load_scene_spec(
        kennel_path, ["Ceiling"], clip_frames=6, clip=clip, placement={"bounds": bounds}
    )
    for index in range(12):
        scene = sample_scene(spec, index)
        assert_animals_stand_clear(scene)
        pelvis = scene.animals[0].body.keypoints[0, :2]
        assert (bounds[0] < pelvis).all() and (pelvis < bounds[1]).all()


def test_animals_tilt_with_sloped_floor(tmp_path):
    blend_scenes.build_kennel()
    bpy.data.objects["Floor"].rotation_euler.x = 0.2
    spec = load_scene_spec(blend_scenes.save_scene(tmp_path / "a.blend"), pose={"kinds": ["stand"]})
    normal = np.array([0, -np.sin(0.2), np.cos(0.2)])
    for index in range(4):
        vertices = sample_scene(spec, index).animals[0].body.vertices
        heights = (vertices - (*FLOOR_CENTER, FLOOR_HEIGHT - 0.05)) @ normal - 0.05
        assert heights.min() == pytest.approx(0, abs=0.02)


def test_cameras_match_blender_projection(kennel_path):
    from bpy_extras.object_utils import world_to_camera_view
    from mathutils import Vector

    spec = load_scene_spec(kennel_path, ["Ceiling", "Corner"])
    cameras = [sample_scene(spec, index).camera for index in range(2)]
    bpy_scene, point = bpy.context.scene, (9.7, -3.5, 0.8)
    bpy_scene.render.resolution_x, bpy_scene.render.resolution_y = 96, 64
    for name, camera in zip(("Ceiling", "Corner"), cameras, strict=True):
        u, v, _ = world_to_camera_view(bpy_scene, bpy.data.objects[name], Vector(point))
        x, y, depth = camera.projection @ (*point, 1)
        assert (x / depth, y / depth) == pytest.approx((96 * u - 0.5, 64 * (1 - v) - 0.5), abs=0.01)


def test_image_and_labels_agree_on_scene_objects(kennel_path):
    spec = load_scene_spec(kennel_path, ["Ceiling", "Corner"], passes=["depth", "normal"])
    renderer = create_renderer(spec, "cpu")
    for index in range(2):
        frame = generate_sample(spec, index, renderer).frame
        image, depth = frame["image"].astype(int), frame["depth"]
        assert (image[..., 3] == 255).all()
        assert set(np.unique(frame["mask"])) >= {1, OCCLUDER_ID}
        pixels = np.dstack([*np.meshgrid(range(96), range(64)), np.ones((64, 96))])
        camera_to_world = np.linalg.inv(frame["world_to_camera"])
        rays = pixels @ np.linalg.inv(frame["K"]).T @ camera_to_world[:3, :3].T
        points = rays * depth[..., None] + camera_to_world[:3, 3]
        is_crate = (np.abs(points - CRATE[0]) < np.add(CRATE[1], 1e-3)).all(2)
        is_green = (image[..., 1] > 200) & (image[..., [0, 2]].max(2) < 130)
        assert is_crate.sum() > 40
        assert (is_crate & is_green).sum() > 0.75 * (is_crate | is_green).sum()
        is_floor = (frame["mask"] == OCCLUDER_ID) & (np.abs(points[..., 2] - FLOOR_HEIGHT) < 1e-3)
        assert is_floor.mean() > 0.2
        floor_normals = frame["normal"][is_floor] @ camera_to_world[:3, :3].T
        assert np.median(floor_normals[:, 2]) == pytest.approx(1, abs=1e-3)


def test_scene_object_occludes_keypoints(kennel_path, monkeypatch):
    spec = load_scene_spec(kennel_path, ["Ceiling"])
    scene = sample_scene(spec, 0)
    assert (label_scene(scene, ())[1][0].fields["visibility"] == VISIBLE).any()
    blend_scenes.add_box("Roof", (*FLOOR_CENTER, 3), (5, 5, 0.01))
    covered = load_scene_spec(blend_scenes.save_scene(kennel_path + "2.blend"), ["Ceiling"])
    frame, (animal,) = label_scene(replace(scene, environment=load_environment(covered.config)), ())
    assert (frame["mask"] == OCCLUDER_ID).all() and VISIBLE not in animal.fields["visibility"]
    monkeypatch.setattr("pettrack_synth.pipeline._MAX_PLACEMENT_ATTEMPTS", 2)
    with pytest.raises(SynthError, match="no free, level area"):
        sample_scene(covered, 0)


def test_label_geometry_is_that_of_final_render(kennel_path, tmp_path):
    baseline_count = len(load_environment(load_scene_spec(kennel_path).config).mesh.faces)
    blend_scenes.build_kennel()
    blend_scenes.add_box("Hidden", (9, -4, 1), (0.1, 0.1, 0.1)).hide_render = True
    ball = blend_scenes.add_box("Ball", (9, -3, 1), (0.1, 0.1, 0.1))
    modifier = ball.modifiers.new("subdivision", "SUBSURF")
    modifier.levels, modifier.render_levels = 0, 2
    collection = bpy.data.collections.new("instanced")
    collection.objects.link(ball)
    bpy.ops.object.collection_instance_add(collection=collection.name, location=(1, 0, 0))
    spec = load_scene_spec(blend_scenes.save_scene(tmp_path / "b.blend"), floor_object="")
    environment = load_environment(spec.config)
    assert len(environment.mesh.faces) == baseline_count + 2 * 12 * 4**2
    assert environment.floor.vertices[environment.floor.faces, 2] == pytest.approx(FLOOR_HEIGHT)


def test_opening_runs_no_script_even_if_preferences_allow_it(tmp_path):
    blend_scenes.build_kennel()
    marker = tmp_path / "marker"
    statement = f"open({str(marker)!r}, 'w').close()"
    text = bpy.data.texts.new("startup.py")
    text.write(statement)
    text.use_module = True
    bpy.data.objects["Area"].data.driver_add("energy").driver.expression = f"{statement} or 100"
    path = blend_scenes.save_scene(tmp_path / "scripted.blend")
    bpy.ops.wm.open_mainfile(filepath=path, use_scripts=True)
    marker.unlink()  # raises unless the file's scripts can run
    paths = bpy.context.preferences.filepaths
    paths.use_scripts_auto_execute = True
    try:
        spec = load_scene_spec(path, ["Ceiling"])
        generate_sample(spec, 0, create_renderer(spec, "cpu"))
    finally:
        paths.use_scripts_auto_execute = False
    assert not marker.exists()


def test_invalid_scene_is_rejected_before_rendering(kennel_path, tmp_path):
    (tmp_path / "text.blend").write_text("not a scene")
    bpy.data.objects["Corner"].data.type = "ORTHO"
    orthographic = blend_scenes.save_scene(tmp_path / "orthographic.blend")
    tree = bpy.data.materials["Floor"].node_tree
    texture = tree.nodes.new("ShaderNodeTexImage")
    texture.image = bpy.data.images.new("tiles", 1, 1)
    texture.image.source, texture.image.filepath = "FILE", "//tiles.png"
    tree.links.new(texture.outputs[0], tree.nodes["Principled BSDF"].inputs["Base Color"])
    untextured = blend_scenes.save_scene(tmp_path / "untextured.blend")
    bpy.context.scene.unit_settings.scale_length = 0.01
    centimetres = blend_scenes.save_scene(tmp_path / "centimetres.blend")
    for arguments, message in (
        ((tmp_path / "text.blend",), "cannot be opened"),
        ((kennel_path, ["Ceilng"]), "Ceiling"),
        ((kennel_path, [], "Flor"), "Floor"),
        ((orthographic, ["Corner"]), "perspective"),
        ((untextured,), "tiles.png, which does not exist"),
        ((centimetres,), "unit scale"),
    ):
        with pytest.raises(SynthError, match=message) as error:
            create_renderer(load_scene_spec(*arguments), "cpu")
        assert "\n" not in str(error.value)
