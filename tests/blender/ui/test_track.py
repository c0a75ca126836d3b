"""An imported track reproduces the joint positions in the file."""

import bpy
import h5py
import numpy as np
import pytest

from pettrack_synth.animal.skeleton import JOINT_NAMES
from support.panels import add_animal, get_evaluated_vertices
from support.track_files import write_camera_track, write_uniform_video, write_world_track


def get_joint_positions(rig, frame):
    """Return the joints (J, 3) of ``rig`` at ``frame``, in camera coordinates."""
    bpy.context.scene.frame_set(frame)
    x, y, z = np.array([rig.matrix_world @ rig.pose.bones[name].head for name in JOINT_NAMES]).T
    return np.column_stack([x, -z, y])


def test_track_is_imported_with_rig_and_camera(settings, tmp_path):
    joints = write_camera_track(tmp_path / "track.h5", gait="gallop")
    bpy.ops.pettrack.import_track(filepath=str(tmp_path / "track.h5"))
    rig = bpy.data.objects["Dog"]
    for frame, expected in enumerate(joints, start=1):
        np.testing.assert_allclose(get_joint_positions(rig, frame), expected, atol=1e-4)
    x, y, z = get_evaluated_vertices(rig.children[0]).T
    distances = np.linalg.norm(np.column_stack([x, -z, y])[:, None] - joints[-1], axis=2)
    assert distances.min(axis=0).max() < 0.15 and "Track Camera" in bpy.data.objects


def test_track_animates_existing_animal_and_keeps_previous_action(settings, tmp_path):
    joints = write_camera_track(tmp_path / "track.h5", absent=[3])
    rig, _ = add_animal("cat")
    rig.keyframe_insert("location")
    previous_action = rig.animation_data.action
    bpy.ops.pettrack.import_track(filepath=str(tmp_path / "track.h5"), onto_animal=True)
    for frame in (0, 4, 7):
        np.testing.assert_allclose(get_joint_positions(rig, frame + 1), joints[frame], atol=1e-4)
    assert previous_action.use_fake_user and rig.animation_data.action != previous_action


@pytest.mark.parametrize("options", [{}, {"space": "CAMERA"}])
def test_world_track_is_imported_with_moving_camera(settings, tmp_path, options):
    joints, world_to_camera = write_world_track(tmp_path)
    bpy.ops.pettrack.import_track(filepath=str(tmp_path / "track.h5"), **options)
    rig, camera = bpy.data.objects["Dog"], bpy.data.objects["Track Camera"]
    for frame in (0, 4, 9):
        bpy.context.scene.frame_set(frame + 1)
        to_camera = np.linalg.inv(np.array(camera.matrix_world) * (1, -1, -1, 1))
        heads = np.array([rig.matrix_world @ rig.pose.bones[name].head for name in JOINT_NAMES])
        np.testing.assert_allclose(
            heads @ to_camera[:3, :3].T + to_camera[:3, 3], joints[frame], atol=1e-3
        )
        at_origin = [[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
        expected = at_origin if options else world_to_camera[frame]
        np.testing.assert_allclose(to_camera, expected, atol=1e-3)


def test_invalid_track_file_is_rejected(settings, tmp_path):
    (tmp_path / "track.h5").write_text("time,x,y")
    with pytest.raises(RuntimeError, match="is not a track"):
        bpy.ops.pettrack.import_track(filepath=str(tmp_path / "track.h5"))


def test_video_is_shown_behind_track_camera(settings, tmp_path):
    path = tmp_path / "result" / "track.h5"
    path.parent.mkdir()
    frame_count = len(write_camera_track(path))
    with h5py.File(path, "r+") as file:
        file.attrs.update(video="walk.mp4", size=(64, 48), frame_rate=29.97, first_frame=3)
    write_uniform_video(tmp_path / "walk.mp4", (64, 48))
    write_uniform_video(tmp_path / "other.mp4", (32, 32))
    with pytest.raises(RuntimeError, match=r"has the size \(32, 32\)"):
        bpy.ops.pettrack.import_track(filepath=str(path), video=str(tmp_path / "other.mp4"))
    assert "Dog" not in bpy.data.objects

    bpy.ops.pettrack.import_track(filepath=str(path))
    scene = bpy.context.scene
    (background,) = scene.camera.data.background_images
    assert (background.clip.name, background.clip.frame_offset) == ("walk.mp4", 3)
    assert (scene.render.resolution_x, scene.frame_end) == (64, frame_count)
    assert scene.render.fps / scene.render.fps_base == pytest.approx(29.97)
