"""A complete workflow with mouse and keyboard input in a Blender window.

Blender does not expose the positions of buttons, so they are pixel coordinates. Each step saves a
screenshot in the test's directory.
"""

import dataclasses
import os

import h5py
import numpy as np
import pytest

from pettrack_synth.assets.manifest import load_manifest
from pettrack_synth.assets.pose_files import read_poses
from pettrack_synth.config.settings import Config, load_config
from support.jobs import list_finished_shards, read_index, run_successfully
from support.window import BLENDER, open_window

pytestmark = pytest.mark.system

PREFERENCES = """
import bpy
preferences = bpy.context.preferences
preferences.view.show_splash = preferences.inputs.use_mouse_continuous = False
preferences.view.filebrowser_display_type = "SCREEN"
preferences.system.use_region_overlap = False
preferences.system.viewport_aa = "FXAA"
bpy.ops.wm.save_userpref()
"""
VIEWPORT = (400, 700)
VIEWPORT_BOX = (60, 90, 680, 780)
HEADER, LEFT, MIDDLE, RIGHT = 830, 800, 895, 960
DOG = "bpy.data.objects['Dog']"


@pytest.fixture
def window(zips, tmp_path):
    (tmp_path / "user").mkdir()
    environment = os.environ | {
        "BLENDER_USER_RESOURCES": str(tmp_path / "user"),
        "PETTRACK_HOME": str(tmp_path / "home"),
    }
    install = ["--command", "extension", "install-file", "-r", "user_default", "-e"]
    for arguments in (["-b", "--python-expr", PREFERENCES], [*install, zips["linux_x64"]]):
        run_successfully([BLENDER, *arguments], env=environment, cwd=tmp_path)
    with open_window(tmp_path, environment) as window:
        yield window


def capture_viewport(window, name):
    window.move_pointer(*VIEWPORT)
    screenshot = window.take_screenshot()
    screenshot.save(window.directory / f"{name}.png")
    return np.array(screenshot.crop(VIEWPORT_BOX), int)


def count_changed_pixels(before, after):
    return (abs(before - after).max(2) > 25).sum()


def edit_animal_shape(window):
    window.move_pointer(*VIEWPORT)
    window.press_keys("Delete", "n")
    window.click_at(1044, 210)
    window.click_at(MIDDLE, 128)
    window.press_keys("d")
    window.wait_until("'Dog' in bpy.data.objects")
    window.evaluate_expression("frame_dog()")
    adult = capture_viewport(window, "adult")
    window.drag_to(LEFT, 217, RIGHT)
    assert window.evaluate_expression(f"{DOG}.pettrack.age") > 0.3
    assert count_changed_pixels(adult, capture_viewport(window, "puppy")) > 10_000
    window.press_keys("ctrl+z")
    assert window.evaluate_expression(f"{DOG}.pettrack.age") == 0
    assert count_changed_pixels(adult, capture_viewport(window, "undone")) < 5000

    window.toggle_panel(HEADER, 186)  # Build
    window.toggle_panel(HEADER, 264)  # Coat
    window.click_at(MIDDLE, 368)  # Show Textures
    unblended = capture_viewport(window, "unblended")
    window.drag_to(LEFT, 321, RIGHT)
    assert count_changed_pixels(unblended, capture_viewport(window, "blended")) > 2000
    window.toggle_panel(HEADER, 264)


def pose_animal(window):
    window.toggle_panel(HEADER, 238)  # Pose
    window.click_at(MIDDLE, 536)
    assert window.evaluate_expression(f"{DOG}.mode") == "POSE"
    window.move_pointer(*VIEWPORT)
    window.press_keys("a", "r", "z", "3", "0", "Return")
    window.click_at(MIDDLE, 556)
    window.press_keys("Return")
    window.take_screenshot().save(window.directory / "posed.png")
    window.wait_until("(DIRECTORY / 'home' / 'manifest.yaml').exists()")
    manifest = load_manifest(window.directory / "home" / "manifest.yaml")
    (pose,) = read_poses(manifest.poses["my_poses"].path)
    np.testing.assert_allclose(abs(pose[0]), (0, 0, np.radians(30)), atol=1e-3)
    window.click_at(MIDDLE, 536)
    window.toggle_panel(HEADER, 97)  # Animal


def save_config(window):
    window.toggle_panel(HEADER, 190)  # Config
    sections = [name for name, value in vars(Config()).items() if dataclasses.is_dataclass(value)]
    camera_y = 279 + 26 * sections.index("camera")
    window.toggle_panel(HEADER, camera_y)
    window.enter_text(925, camera_y + 31, "70")  # the minimum azimuth
    window.take_screenshot().save(window.directory / "camera.png")
    window.click_at(930, 221)  # Save
    window.take_screenshot().save(window.directory / "browser.png")
    window.enter_text(600, 49, str(window.directory))
    window.move_pointer(600, 400)
    window.press_keys("Return")
    window.wait_until("(DIRECTORY / 'untitled.yaml').exists()")
    assert load_config(window.directory / "untitled.yaml", {}).camera.azimuth == (70, 180)
    window.toggle_panel(HEADER, 190)


def start_and_cancel_job(window):
    window.click_at(MIDDLE, 367)  # Generate
    window.take_screenshot().save(window.directory / "rejected.png")
    assert window.evaluate_expression("get_session().job") is None
    window.press_keys("Escape")
    window.enter_text(930, 249, str(window.directory / "data"))
    window.enter_text(950, 272, "1")
    window.click_at(MIDDLE, 367)
    window.wait_until("not get_session().job.is_running")
    assert list_finished_shards(window.directory / "data"), window.evaluate_expression(
        "get_session().job.output"
    )
    window.enter_text(950, 272, "300")
    window.enter_text(950, 318, "1")
    window.click_at(MIDDLE, 367)
    window.wait_until("(get_session().job.progress or {}).get('done', 0) > 1")
    window.take_screenshot().save(window.directory / "running.png")
    window.click_at(MIDDLE, 390)  # Cancel
    window.wait_until("get_session().job.is_cancelled and not get_session().job.is_running")


def step_through_samples(window):
    window.click_at(MIDDLE, 156)
    window.wait_until("get_session().preview.caption.startswith('0:')")
    window.move_pointer(*VIEWPORT)
    first = np.array(window.take_screenshot(), int)
    window.click_at(962, 156)
    window.wait_until("get_session().preview.caption.startswith('1:')")
    capture_viewport(window, "preview")
    assert (
        count_changed_pixels(first[170:400], np.array(window.take_screenshot(), int)[170:400])
        > 3000
    )


def test_workflow_from_installation_to_disabling(window):
    edit_animal_shape(window)
    pose_animal(window)
    save_config(window)
    start_and_cancel_job(window)
    step_through_samples(window)
    window.evaluate_expression(
        "bpy.ops.preferences.addon_disable(module='bl_ext.user_default.pettrack_synth')"
    )
    capture_viewport(window, "disabled")
    assert (
        window.evaluate_expression(
            "[name for name in dir(bpy.types) if 'pettrack' in name.lower()]"
        )
        == []
    )
    assert "Traceback" not in window.read_log()


def test_kennel_project_with_rig_keypoints_and_scene(window):
    window.move_pointer(*VIEWPORT)
    window.press_keys("Delete", "n")
    window.click_at(1044, 210)
    window.toggle_panel(HEADER, 97)  # Animal
    window.evaluate_expression("export_dog(DIRECTORY / 'rex.glb'), build_kennel()")
    window.evaluate_expression("bpy.ops.pettrack.add_rig(filepath=str(DIRECTORY / 'rex.glb'))")
    window.wait_until("not get_session().rig.task", timeout=300)
    window.evaluate_expression("bpy.ops.pettrack.use_rig(), bpy.ops.pettrack.add_rig_mesh()")
    window.evaluate_expression("frame_dog()")

    window.toggle_panel(HEADER, 457)  # Environment
    window.click_at(MIDDLE, 488)  # Use This Scene
    window.toggle_panel(HEADER, 429)  # Keypoints
    window.enter_text(950, 483, "ribs_right")
    window.click_at(845, 532)  # Click on Mesh
    window.click_at(450, 410)
    window.enter_text(950, 483, "snout")
    window.evaluate_expression("bpy.ops.pettrack.add_builtin_keypoint(keypoint='nose')")
    capture_viewport(window, "kennel")

    window.evaluate_expression("setattr(bpy.context.scene.pettrack.config, 'size', (96, 96))")
    window.enter_text(930, 249, str(window.directory / "data"))
    window.enter_text(950, 272, "2")
    window.enter_text(950, 318, "1")
    window.click_at(MIDDLE, 367)  # Generate
    window.wait_until("not get_session().job.is_running", timeout=300)
    output = window.evaluate_expression("get_session().job.output")
    assert list_finished_shards(window.directory / "data"), output
    assert read_index(window.directory / "data")["config"]["scene"]["floor_object"] == "Floor"
    with h5py.File(window.directory / "data" / "shard-000000.h5") as shard:
        assert list(shard.attrs["user_keypoint_names"]) == ["ribs_right", "snout"]
        assert list(shard["animals/name"].asstr()) == ["rex", "rex"]
        camera_positions = np.linalg.inv(shard["world_to_camera"])[:, :3, 3]
        np.testing.assert_allclose(camera_positions, [(0, 0, 3)] * 2, atol=1e-5)
        assert (shard["mask"][:] == 1).any(axis=(1, 2)).all()

    window.evaluate_expression("bpy.ops.pettrack.open_sample()")
    assert window.evaluate_expression("bpy.context.scene.name") == "Sample 0"
    capture_viewport(window, "sample")
    window.evaluate_expression("bpy.ops.pettrack.show_rig('INVOKE_DEFAULT', name='rex')")
    capture_viewport(window, "rig")
    assert window.evaluate_expression("len(bpy.context.window_manager.windows)") == 2
    assert "Traceback" not in window.read_log()
