"""``PoseSequence``, its segments and its file."""

import tracemalloc
from dataclasses import replace

import h5py
import numpy as np
import pytest

from pettrack_train.core.pose_sequence import (
    AudioTiming,
    BodyParameters,
    PoseSequence,
    VideoMetadata,
)
from pettrack_train.core.time_series import find_segments, iter_blocks
from pettrack_train.errors import PetTrackError
from pettrack_train.io.track_file import Track, open_sequence, write_track
from support.tracks import SKELETON, create_poses, generate_motion

METADATA = VideoMetadata("a.mp4", (320, 240), 25.0, ("focal",), first_frame=7, is_partial=True)


@pytest.fixture(scope="module")
def motion():
    return generate_motion(4)


@pytest.fixture
def sequence(motion):
    """Six frames, in four of which a dog is present."""
    camera, body, points, rotations = motion
    poses = create_poses(0, np.array([0, 1, 3, 4]), camera, points, rotations)
    empty = PoseSequence.create(SKELETON, camera, np.arange(6) / 25, METADATA)
    return empty.with_animals([body], [poses])


@pytest.mark.parametrize(
    ("frames", "frame_rate", "shots", "expected"),
    [
        ([0, 1, 7, 8], 25, [0, 0, 0, 0], [(0, 4)]),
        ([0, 1, 8, 9], 25, [0, 0, 0, 0], [(0, 2), (2, 4)]),
        ([0, 1, 50, 51], 240, [0, 0, 0, 0], [(0, 4)]),
        ([0, 1, 2, 3], 1, [0, 0, 0, 1], [(0, 3), (3, 4)]),
        ([], 25, [], []),
    ],
)
def test_segments_end_at_cuts_and_long_absences(frames, frame_rate, shots, expected):
    segments = find_segments(np.array(frames), np.array(frames) / frame_rate, np.array(shots))
    assert [(segment.start, segment.stop) for segment in segments] == expected


@pytest.mark.parametrize(
    ("timestamps", "expected_starts"),
    [([0, 0.04, 0.08, 1, 1.04], [0, 3]), ([0, 0.04, 0.08, 0.3, 0.34], [0]), ([0, 3600], [0, 1])],
)
def test_segments_end_at_pauses_between_consecutive_frames(timestamps, expected_starts):
    frames = np.arange(len(timestamps))
    segments = find_segments(frames, np.array(timestamps), 0 * frames)
    assert [segment.start for segment in segments] == expected_starts


def test_derived_sequences_leave_original_unchanged(sequence):
    before = sequence.keypoints_3d[:]
    moved = replace(sequence.read_poses(0, np.array([1])), frames=np.array([2]))
    filled, scaled = sequence.with_poses([moved]), sequence.scale_animals({0: 2})
    np.testing.assert_array_equal(filled.keypoints_3d[2], before[1])
    np.testing.assert_array_equal(scaled.keypoints_3d[:], 2 * before)
    assert scaled.bodies[0].withers_height == 2 * sequence.bodies[0].withers_height
    np.testing.assert_array_equal(sequence.keypoints_3d[:], before)
    assert filled.present[2, 0] and not sequence.present[2, 0] and np.isnan(before[2]).all()


def test_track_file_round_trip(sequence, tmp_path):
    parameters = BodyParameters(np.float32([0.5, -1]), 1.25, np.array([0.1, 0, 0.9]))
    audio = AudioTiming(0.03, None, tuple(np.array([0.5 + limb]) for limb in range(4)))
    body = replace(sequence.bodies[0], parameters=parameters, audio=audio)
    write_track(replace(sequence, bodies=(body,)), tmp_path / "track.h5")
    with Track.open(tmp_path) as track:
        assert track.sequence.metadata == METADATA and track.sequence.skeleton == SKELETON
        for name, expected in sequence.get_pose_arrays().items():
            np.testing.assert_array_equal(track.file[name], expected[:])
        joints = sequence.keypoints_3d[:, :, : len(SKELETON.joint_names)]
        np.testing.assert_array_equal(track.file["joints_3d"], joints)
        translation = joints[:, 0, 0] / 1.25 - parameters.rest_root
        np.testing.assert_allclose(track.file["animals/0/translation"], translation, atol=1e-6)
        assert track.file["animals/0/heard/left_hind"][()] == 2.5 and track.file.attrs["used_sound"]
        (loaded,) = track.bodies
    np.testing.assert_allclose(loaded.parameters.rest_root, parameters.rest_root, atol=1e-5)
    np.testing.assert_array_equal(loaded.audio.touch_down_frames, audio.touch_down_frames)
    np.testing.assert_array_equal(loaded.skin.vertices, body.skin.vertices)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [({"format": "other-1"}, "has the format other-1"), ({}, "is not a track")],
)
def test_rejected_file_is_closed(tmp_path, attributes, message):
    with h5py.File(tmp_path / "track.h5", "w") as file:
        file.attrs.update(attributes)
    open_count = h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE)
    # The captured traceback keeps the reader's variables alive, so only an explicit close passes.
    with pytest.raises(PetTrackError, match=message) as error, open_sequence(tmp_path):
        pass
    assert error.tb and h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE) == open_count


def test_long_sequence_is_streamed(motion, tmp_path):
    camera, body, points, rotations = motion
    frames, repeated = np.arange(10_240), np.zeros(256, int)
    poses = create_poses(0, frames[:256], camera, points[repeated], rotations[repeated])
    blocks = (replace(poses, frames=frames[block]) for block in iter_blocks(len(frames), 256))
    tracemalloc.start()
    sequence = PoseSequence.create(SKELETON, camera, frames / 25, METADATA)
    write_track(sequence.with_animals([body], blocks).scale_animals({0: 2}), tmp_path / "track.h5")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 0.1 * (tmp_path / "track.h5").stat().st_size
