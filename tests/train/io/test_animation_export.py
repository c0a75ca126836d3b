"""BVH and glTF export, checked by importing the files into Blender."""

import numpy as np
import pytest

from pettrack_train.io.exporters.bvh import write_bvh
from pettrack_train.io.exporters.gltf import write_glb
from pettrack_train.io.track_file import open_sequence
from pettrack_train.tracking.world.stage import estimate_world
from support.blender_files import sample_animation
from support.interpreters import call_in_blender
from support.tracks import SKELETON, write_ground_truth_track
from support.world import RATE, generate_clip, write_noisy_track


def test_bvh_keeps_frame_rate_when_timestamps_start_late(tmp_path):
    write_ground_truth_track(tmp_path / "track.h5", times=3 + np.arange(8) / 25)
    with open_sequence(tmp_path) as sequence:
        write_bvh(sequence, 0, str(tmp_path / "a.bvh"))
    assert "Frames: 8\nFrame Time: 0.04000000" in (tmp_path / "a.bvh").read_text()


@pytest.mark.parametrize("suffix", ["bvh", "glb"])
def test_blender_plays_exported_joint_positions(tmp_path, suffix):
    joints = write_ground_truth_track(tmp_path / "track.h5", gait="canter", absent=[4])
    path = tmp_path / f"a.{suffix}"
    with open_sequence(tmp_path) as sequence:
        if suffix == "bvh":
            write_bvh(sequence, 0, path)
        else:
            write_glb(sequence, path)
    frames = [0, 3, 5, 7]
    heads, _ = call_in_blender(sample_animation, path, 25, frames, SKELETON.joint_names)
    x, y, z = np.moveaxis(heads, -1, 0)
    np.testing.assert_allclose(np.stack([x, -z, y], -1), joints[frames], atol=1e-3)


@pytest.mark.parametrize("space", ["world", "camera"])
@pytest.mark.parametrize("suffix", ["bvh", "glb"])
def test_exports_are_in_selected_space_with_camera_motion(tmp_path, suffix, space):
    path, options = tmp_path / f"a.{suffix}", {"space": space} if space == "camera" else {}
    write_noisy_track(tmp_path, generate_clip("dog", "gallop", "following"))
    with open_sequence(tmp_path) as stored:
        sequence = estimate_world(stored)
        if suffix == "bvh":
            write_bvh(sequence, 0, path, **options)
        else:
            write_glb(sequence, path, **options)
        joints = sequence.keypoints_3d[:, 0, : len(SKELETON.joint_names)]
        to_scene = np.linalg.inv(sequence.world.world_to_camera)
    if space == "camera":
        to_scene[:, :3] = [[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]]
    frames = [0, 31, 59]
    heads, cameras = call_in_blender(sample_animation, path, RATE, frames, SKELETON.joint_names)
    for index, frame in enumerate(frames):
        expected = joints[frame] @ to_scene[frame, :3, :3].T + to_scene[frame, :3, 3]
        np.testing.assert_allclose(heads[index], expected, atol=1e-3)
        if suffix == "glb":
            np.testing.assert_allclose(cameras[index] * (1, -1, -1, 1), to_scene[frame], atol=1e-3)
