"""Clips: foot contacts, footfall order, camera framing and audio timing."""

import h5py
import numpy as np
import pytest

from pettrack_synth.animal.skeleton import KEYPOINT_INDEX
from pettrack_synth.config.spec import load_spec
from pettrack_synth.geometry.rasterizer import project_points
from pettrack_synth.labels.schema import label_clip, label_clip_frame
from pettrack_synth.sampling.clips import sample_clip
from pettrack_train.io.shards.dataset import ShardDataset

TOES = [KEYPOINT_INDEX[f"{s}_{end}_toe"] for end in ("front", "hind") for s in ("left", "right")]


def create_clip(frame_count, index=0, animals=("horse",), animal_count=1, **clip_config):
    config = {
        "clip_frames": frame_count,
        "animals": animals,
        "animals_per_scene": animal_count,
        "coat": {"fringe": 1},
        "clip": {"treadmill": 0, "change": 0} | clip_config,
    }
    return sample_clip(load_spec(overrides=config), index)


def stack_frame_labels(clip, key):
    frames = range(len(clip.cameras))
    return np.array([label_clip_frame(clip, frame)[f"clips/{key}"] for frame in frames])


# Clip 2 is a galloping cat, whose stance of 60 ms does not always span two frames at 25 Hz.
@pytest.mark.parametrize(("index", "frame_rate"), list(enumerate([25, 25, 40, 25, 25, 25])))
def test_feet_do_not_slide_and_animal_stays_in_frame(index, frame_rate):
    animals = ("dog", "cat", "horse")
    clip = create_clip(24, index, animals, turning=0.6, change=0.5, frame_rate=frame_rate)
    scenes, contacts = list(map(clip.build_scene, range(24))), stack_frame_labels(clip, "contacts")
    height = clip.animal.withers_height
    keypoints = np.array([scene.animals[0].body.keypoints for scene in scenes])
    displacements = np.linalg.norm(np.diff(keypoints[:, TOES], axis=0), axis=2) / height
    in_stance = contacts[1:] & contacts[:-1]
    assert in_stance.any(axis=0).all()
    assert displacements[in_stance].max() < 0.004
    assert displacements[~in_stance].mean() > 0.05
    assert keypoints[:, TOES, 2][contacts].max() < 0.08 * height
    for camera, joints in zip(clip.cameras, keypoints[:, :7], strict=True):
        pixels = project_points(camera.to_camera_space(joints), camera.intrinsics)
        assert ((pixels > 0) & (pixels < camera.size)).all()


@pytest.mark.parametrize(
    ("gait", "expected_beats"),
    [
        ("walk", [{"LH"}, {"LF"}, {"RH"}, {"RF"}]),
        ("pace", [{"LH", "LF"}, {"RH", "RF"}]),
        ("trot", [{"LF", "RH"}, {"RF", "LH"}]),
        ("canter", [{"RH"}, {"LH", "RF"}, {"LF"}]),
        ("gallop", [{"RH"}, {"LH"}, {"RF"}, {"LF"}]),
    ],
)
def test_footfall_order_matches_gait_on_both_leads(gait, expected_beats):
    """As in real horses, the touch-downs of one beat are up to 0.08 strides apart."""
    leads = set()
    for index in range(5):
        labels = label_clip(create_clip(50, index, gaits=[gait]))
        leads.add(is_right_lead := bool(labels["right_lead"]))
        names = np.array(["RF", "LF", "RH", "LH"] if is_right_lead else ["LF", "RF", "LH", "RH"])
        limbs, _ = events = np.nonzero(np.isfinite(labels["touch_down"]))
        phases = labels["touch_down"][events] / labels["stride_duration"]
        splits = 1 + np.flatnonzero(np.diff(np.sort(phases)) > 0.08)
        beats = [set(beat) for beat in np.split(names[limbs[phases.argsort()]], splits)][1:-1]
        start = expected_beats.index(beats[0])
        assert len(beats) >= len(expected_beats)
        assert beats == (expected_beats * 9)[start : start + len(beats)]
    assert leads == {False, True}


def test_gait_transition_changes_stride_frequency():
    clip = create_clip(100, gaits=["walk", "trot"], change=1)
    gaits, frequencies = (stack_frame_labels(clip, key) for key in ("gait", "stride_frequency"))
    assert {gaits[0], gaits[-1]} == {"walk", "trot"}
    assert (gaits[1:] != gaits[:-1]).sum() == 1
    assert frequencies[gaits == "trot"].mean() > 1.3 * frequencies[gaits == "walk"].mean()


def test_treadmill_fixes_body_and_camera_and_moves_stance_feet_back():
    clip = create_clip(12, gaits=["walk"], treadmill=1)
    first, last = clip.build_scene(0), clip.build_scene(11)
    np.testing.assert_allclose(first.camera.world_to_camera, last.camera.world_to_camera)
    displacements = last.animals[0].body.keypoints - first.animals[0].body.keypoints
    assert np.abs(displacements[0, :2]).max() < 1e-6
    assert label_clip(clip)["surface"] == "belt"
    assert (displacements[TOES, 0][stack_frame_labels(clip, "contacts").all(axis=0)] < -0.3).all()


def test_two_animals_pass_at_middle_of_clip():
    clip = create_clip(40, animals=["dog"], animal_count=2, gaits=["walk"])
    start, middle, end = (
        np.subtract(*(a.body.keypoints[:5, 0].mean() for a in clip.build_scene(frame).animals))
        for frame in (0, 20, 39)
    )
    assert start < -0.3
    assert abs(middle) < 0.05
    assert end > 0.3


def test_hair_is_persistent_and_follows_skin():
    clip = create_clip(10, gaits=["gallop"])
    first, last = (clip.build_scene(frame).animals[0] for frame in (0, 9))
    np.testing.assert_array_equal(first.hair.colours, last.hair.colours)
    roots = last.hair.curves[:, 0, ::100].T
    assert np.linalg.norm(last.translation - first.translation) > 1
    assert np.linalg.norm(roots[:, None] - last.skin.vertices, axis=2).min(axis=1).max() < 0.06


@pytest.mark.parametrize("index", range(4))
def test_audio_power_rises_after_every_touch_down(index):
    clip = create_clip(200, index, gaits=["trot"], frame_rate=100, treadmill=0.3)
    labels = label_clip(clip)
    assert len(labels["sound"]) == 2 * labels["sound_rate"]
    center = clip.cameras[100].to_camera_space(clip.compute_keypoints()[100].mean(axis=0))
    assert abs(labels["sound_delay"] - np.linalg.norm(center) / 343) <= 0.022
    power = np.square(np.diff(labels["sound"].astype(float), prepend=0)).reshape(200, -1).mean(1)
    contacts = stack_frame_labels(clip, "contacts").astype(int)
    onsets = np.flatnonzero((np.diff(contacts, axis=0) > 0).any(1))
    onsets = onsets[np.diff(onsets, prepend=-9) > 8]  # the first hoof of each diagonal pair
    assert len(onsets) >= 4
    for onset in onsets[(onsets > 8) & (onsets < 190)] + round(100 * labels["sound_delay"]):
        assert power[onset : onset + 4].mean() > 1.5 * power[onset - 6 : onset - 1].mean()


def test_shards_and_splits_contain_complete_clips(horse_clips):
    dataset = ShardDataset(horse_clips)
    assert len(dataset) == 64
    assert dataset.split("validation").tolist() == list(range(32))
    for shard_index, path in enumerate(sorted(horse_clips.glob("shard-*.h5"))):
        with h5py.File(path, locking=False) as shard:
            clips = {name: array[()] for name, array in shard["clips"].items()}
            assert shard["index"][0] == 32 * shard_index
        for key, expected in (("first_row", 0), ("length", 32), ("frame_rate", 25)):
            assert clips[key].tolist() == [expected]
        assert clips["contacts"].shape == (32, 4)
        assert set(clips["gait"]) == {b"trot"}
        assert clips["sound"].shape == (1, 32 * 16_000 // 25)
    np.testing.assert_array_equal(dataset.read_clip(1)["sound"], clips["sound"][0])
