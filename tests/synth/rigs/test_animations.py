"""Playback of a rig's animations in clips."""

from dataclasses import replace

import numpy as np
import pytest

from pettrack_synth.animal.body import forward_kinematics
from pettrack_synth.animal.motion.foot_ik import TOE_JOINTS
from pettrack_synth.assets.editing import write_entry
from pettrack_synth.config.spec import load_spec
from pettrack_synth.geometry.rotations import euler_to_matrix, rotvec_to_matrix
from pettrack_synth.labels.schema import label_clip
from pettrack_synth.rigs.fitting.autodetect import detect_manifest_entry
from pettrack_synth.rigs.fitting.template import convert_to_rig
from pettrack_synth.rigs.rig import Animation, BoneMotion, load_rig
from pettrack_synth.sampling.clips import sample_clip
from pettrack_synth.utils.errors import SynthError
from pettrack_synth.utils.npz import read_arrays, write_arrays

TO_FILE_FRAME = 50 * euler_to_matrix(90, 0, 90)
BASE_CONFIG = {"shape": {"variation": 0}, "size": 32}


@pytest.fixture(scope="module")
def trot():
    """A clip of the built-in dog trotting, at 120 Hz."""
    clip = {"frame_rate": 120, "gaits": ["trot"], "turning": 0, "treadmill": 0}
    config = {"animals": ["dog"], "clip_frames": 130, "clip": clip, **BASE_CONFIG}
    return sample_clip(load_spec(None, None, 0, config), 0)


@pytest.fixture(scope="module")
def animated_manifest(trot, tmp_path_factory):
    """A manifest whose rig has that trot, and one in-place stride of it, as animations."""
    model, shape, motion = trot.animal.model, trot.animal.shape, trot.motion
    vertices, rest = model.apply_shape(shape)
    joints, rotations = forward_kinematics(rest[:39], rotvec_to_matrix(motion.poses))
    rotations = TO_FILE_FRAME @ rotations @ np.linalg.inv(TO_FILE_FRAME)
    stride = round(120 * float(motion.measures["stride_duration"])) + 1
    travelling = (joints + motion.translations[:, None]) @ TO_FILE_FRAME.T
    in_place = (joints + motion.translations[:, None] * (0, 0, 1)) @ TO_FILE_FRAME.T
    animations = (
        Animation("Long trot", 129 / 120, BoneMotion(travelling, rotations)),
        Animation("Stride", (stride - 1) / 120, BoneMotion(in_place[:stride], rotations[:stride])),
    )
    rig = replace(
        convert_to_rig(model),
        vertices=vertices @ TO_FILE_FRAME.T,
        heads=rest[:39] @ TO_FILE_FRAME.T,
        texture=np.zeros((64, 64, 3), np.uint8),
        uv=0.1 + 0.8 * model.uv[model.uv_faces],
        animations=animations,
    )
    manifest = tmp_path_factory.mktemp("animated") / "manifest.yaml"
    for name, saved in (("rex", rig), ("statue", replace(rig, animations=()))):
        saved.save(manifest.with_name(f"{name}.npz"))
    values = detect_manifest_entry(rig, (), "dog", trot.animal.withers_height)[0]
    for name in ("rex", "statue"):
        write_entry(manifest, "animals", name, {**values, "path": f"{name}.npz"})
    return manifest


def play_animation(manifest, name, frames, **clip):
    config = {"animals": ["rex"], "animations": [name], "clip_frames": frames, **BASE_CONFIG}
    return sample_clip(load_spec(None, manifest, 0, config | {"clip": {"treadmill": 0, **clip}}), 0)


def test_playback_reproduces_joint_positions(trot, animated_manifest):
    clip = play_animation(animated_manifest, "long TROT", 65, frame_rate=60)
    assert clip.motion.gaits == ("Long trot",) * 65
    start = min(
        range(0, 64), key=lambda k: np.abs(clip.motion.poses[0] - trot.motion.poses[k]).sum()
    )
    expected = trot.compute_keypoints()[start::2, :39]
    errors = clip.compute_keypoints()[: len(expected), :39] - expected
    errors[..., :2] -= errors[..., :2].mean((0, 1))
    assert np.linalg.norm(errors, axis=2).mean() < 0.04 * trot.animal.withers_height


@pytest.mark.parametrize("treadmill", [0, 1])
def test_in_place_loop_gains_root_motion(trot, animated_manifest, treadmill):
    clip, expected = (
        play_animation(animated_manifest, "Stride", 60, treadmill=treadmill),
        label_clip(trot),
    )
    labels = label_clip(clip)
    assert labels["stride_duration"] == pytest.approx(expected["stride_duration"], rel=0.03)
    assert labels["speed"] == pytest.approx(expected["speed"], rel=0.1)
    np.testing.assert_allclose(labels["duty_factor"], expected["duty_factor"], atol=0.12)
    points = clip.compute_keypoints()
    travelled = (points[-1, 0, 0] - points[0, 0, 0]) / (59 / 25)
    assert travelled == pytest.approx(
        expected["speed"] * (1 - treadmill), abs=0.1 * float(expected["speed"])
    )
    assert 0 < points[:, TOE_JOINTS, 2].min() < 0.06 * clip.animal.withers_height


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"animations": ["Walk"]}, "rex has no animation Walk; it has Long trot, Stride"),
        ({"animations": ["Stride", "Walk"]}, "none of the animals has the animation Walk"),
        ({"animals": ["rex", "cat"]}, "cat is built in"),
        ({"animals": ["statue"]}, "statue has no animations.*--replace"),
        ({"clip_frames": 0}, "animations requires clip_frames above 0"),
    ],
)
def test_unavailable_animation_is_rejected(animated_manifest, config, message):
    defaults = {"animals": ["rex"], "animations": ["Stride"], "clip_frames": 5}
    with pytest.raises(SynthError, match=message):
        load_spec(None, animated_manifest, 0, defaults | config)


def test_rig_with_corrupt_animations_is_rejected(animated_manifest, tmp_path):
    arrays = read_arrays(animated_manifest.with_name("rex.npz"))
    write_arrays(tmp_path / "cut.npz", arrays | {"animation_frames": np.array([1, 2])})
    with pytest.raises(SynthError, match="not a baked rig"):
        load_rig(tmp_path / "cut.npz")
