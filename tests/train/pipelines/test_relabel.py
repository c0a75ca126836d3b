"""``pettrack relabel``, on tracks with known identities."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest

import pettrack_train as pettrack
from pettrack_train.core.kinematics import Bones, quaternions_to_matrices
from pettrack_train.core.pose_sequence import (
    AudioTiming,
    BodyParameters,
    PoseSequence,
    VideoMetadata,
)
from pettrack_train.io.thumbnails import create_thumbnail
from pettrack_train.io.track_file import open_sequence, write_track
from pettrack_train.io.video.reader import Video
from pettrack_train.tracking.identities.edits import Swap, assign_identities
from pettrack_train.tracking.world.stage import estimate_world
from support.clips import write_test_video
from support.prediction import run_cli
from support.tracks import SKELETON, create_poses, generate_motion, project_to_pixels

FRAME_COUNT, FIRST_FRAME = 20, 10
CORRECT_LABELS = np.array([[0, 1]] * FRAME_COUNT)


def draw_flat_frame(index):
    return np.full((240, 320, 3), (120, 8 * index, 120), np.uint8)


@pytest.fixture(scope="module")
def motions():
    return [generate_motion(FRAME_COUNT, animal) for animal in ("dog", "horse")]


def write_mislabelled_track(directory, motions, labels, **body_fields):
    """Write a track of frames 10 to 29, whose column c shows the animal ``labels[frame, c]``.

    Like the tracker, it scales all frames of a column to the height of the column's body. Each of
    ``body_fields`` has one value per column.
    """
    directory.mkdir()
    camera, frames = motions[0][0], FIRST_FRAME + np.arange(FRAME_COUNT)
    bodies, all_poses = [], []
    for column, animals in enumerate(labels.T):
        body = motions[np.bincount(animals[animals >= 0]).argmax()][1]
        bodies.append(replace(body, **{key: values[column] for key, values in body_fields.items()}))
        for animal in np.unique(animals[animals >= 0]):
            _, true_body, points, rotations = motions[animal]
            rows = np.flatnonzero(animals == animal)
            scaled = points[rows] * body.withers_height / true_body.withers_height
            poses = create_poses(column, rows, camera, scaled, rotations[rows])
            all_poses.append(replace(poses, raw_keypoints_2d=poses.keypoints_2d + 1))
    metadata = VideoMetadata("a.mp4", (320, 240), 25.0, keypoint_set="ap10k", space="camera")
    metadata = replace(metadata, first_frame=FIRST_FRAME, is_partial=True)
    sequence = PoseSequence.create(SKELETON, camera, frames / 25, metadata)
    thumbnails = np.array([create_thumbnail(draw_flat_frame(index)) for index in frames[::10]])
    sequence = replace(sequence, thumbnails=thumbnails).with_animals(bodies, all_poses)
    write_track(estimate_world(sequence, refine_poses=False), directory / "track.h5")
    return directory


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_swap_and_join_correct_every_output_and_keep_original(motions, tmp_path):
    labels = np.array([[0, 1, -1]] * 6 + [[1, 0, -1]] * 10 + [[1, -1, 0]] * 4)
    old, out = write_mislabelled_track(tmp_path / "old", motions, labels), tmp_path / "new"
    (old / "gait.json").write_text("{}")
    before, video = read_files(old), write_test_video(tmp_path / "a.mp4", draw=draw_flat_frame)
    edits = "--swap", "1,2@16", "--join", "1,3"
    result = run_cli("relabel", old, "--out", out, *edits, "--video", video)
    assert result.exit_code == 0, result.output
    assert read_files(old) == before
    poses = pettrack.Poses.load(out)
    assert poses.species == ("dog", "horse") and poses.present.all()
    assert poses.contacts.shape == (FRAME_COUNT, 2, 4) and poses.first_frame == FIRST_FRAME
    table = pd.read_csv(out / "keypoints.csv", header=[0, 1, 2, 3], index_col=0)["pettrack"]
    assert table.index.tolist() == list(range(10, 30)) and table.shape[1] == 2 * 17 * 3
    with open_sequence(out) as sequence:
        camera, bodies = sequence.camera, sequence.bodies
    for animal, (_, _, expected, _) in enumerate(motions):
        pixels = project_to_pixels(camera, expected)
        np.testing.assert_allclose(poses.keypoints_2d[:, animal], pixels, atol=1e-3)
        np.testing.assert_allclose(poses.raw_keypoints_2d[:, animal], pixels + 1, atol=1e-3)
        nose_x = pixels[:, poses.keypoint_names.index("nose"), 0]
        np.testing.assert_allclose(table[f"animal{animal + 1}", "nose", "x"], nose_x, atol=1e-3)
        points = poses.keypoints_3d[:, animal]
        errors = np.linalg.norm(points - points[:, :1] - expected + expected[:, :1], axis=2)
        assert errors.mean(axis=1).max() < 0.15 * bodies[animal].withers_height
        # BVH and glTF animate the body's bones with the stored rotations.
        animated = Bones(SKELETON, bodies[animal].rest).compute_keypoints(
            quaternions_to_matrices(poses.rotations[:, animal]), points[:, 0]
        )
        assert np.median(np.linalg.norm(animated - points, axis=2), axis=1).max() < 0.005
    assert {path.name for path in out.glob("*.bvh")} == {"animal1.bvh", "animal2.bvh"}
    entries = json.loads((out / "gait.json").read_text())["animals"]
    assert [(item["species"], item["start"]) for item in entries] == [("dog", 0.4), ("horse", 0.4)]
    overlay_levels, source_levels = (
        np.array([frame.pixels[:8, :8, 1].mean() for frame in Video(path).frames()])
        for path in (out / "overlay.mp4", video)
    )
    frame_offset = np.median(overlay_levels - source_levels[FIRST_FRAME:]) / 8
    assert frame_offset == pytest.approx(0, abs=0.45)


def test_drop_leaves_other_animal_unchanged(motions, tmp_path):
    old = write_mislabelled_track(tmp_path / "old", motions, CORRECT_LABELS)
    result = pettrack.relabel(str(old), str(tmp_path / "new"), drops=[1])
    before, after = pettrack.Poses.load(old), result.tracked.poses
    assert result.old_numbers == [2] and after.species == ("horse",)
    np.testing.assert_array_equal(after.keypoints_world, before.keypoints_world[:, 1:])
    np.testing.assert_array_equal(after.contacts, before.contacts[:, 1:])


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"drops": [1]}, [[4.5, 16.5]]),
        ({"swaps": [Swap(1, 2, FIRST_FRAME + 12)]}, [[2.25, 16.5], [4.5, 14.25]]),
    ],
)
def test_audio_timing_follows_relabelled_frames(motions, tmp_path, edits, expected):
    audio = [
        AudioTiming(0.03, None, (np.array(frames),) * 4) for frames in ([2.25, 14.25], [4.5, 16.5])
    ]
    old = write_mislabelled_track(tmp_path / "old", motions, CORRECT_LABELS, audio=audio)
    pettrack.relabel(old, tmp_path / "new", **edits)
    with h5py.File(tmp_path / "new" / "track.h5") as file:
        groups = list(file["animals"].values())
        assert [group["heard/right_hind"][()].tolist() for group in groups] == expected
        assert all(group.attrs["sound_offset"] == 0.03 for group in groups)


def test_horse_track_keeps_its_body_parameters(motions, tmp_path):
    parameters = [BodyParameters(np.float32([scale]), scale, np.ones(3)) for scale in (0.5, 2.0)]
    old = write_mislabelled_track(tmp_path / "old", motions, CORRECT_LABELS, parameters=parameters)
    pettrack.relabel(old, tmp_path / "new", drops=[1])
    assert (tmp_path / "new" / "horse.glb").exists()
    with h5py.File(old / "track.h5") as before, h5py.File(tmp_path / "new" / "track.h5") as after:
        assert after["animals/0"].attrs["scale"] == 2
        for key in ("shape", "pose", "translation"):
            np.testing.assert_allclose(after["animals/0"][key], before["animals/1"][key], atol=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_swaps_in_overlay_numbering_undo_random_identity_switches(seed):
    rng = np.random.default_rng(seed)
    labels, swaps = np.tile(np.arange(4), (30, 1)), []
    for frame in np.sort(rng.choice(30, 5, replace=False)).tolist():
        first, second = rng.choice(4, 2, replace=False).tolist()
        labels[frame:, [first, second]] = labels[frame:, [second, first]]
        swaps.insert(rng.integers(len(swaps) + 1), Swap(first + 1, second + 1, 100 + frame))
    identities = assign_identities(labels >= 0, 100, swaps, [], [])
    for number, columns in identities.items():
        assert (labels[np.arange(30), columns] == number - 1).all()


def test_swap_can_end_and_joins_are_transitive():
    present = np.ones((5, 2), bool)
    assert assign_identities(present, 0, [Swap(1, 2, 1, 2)], [], [])[1].tolist() == [0, 1, 1, 0, 0]
    joined = assign_identities(np.eye(3, dtype=bool), 0, [], [(3, 2), (1, 3)], [])
    assert {number: columns.tolist() for number, columns in joined.items()} == {1: [0, 1, 2]}


def test_invalid_edits_are_rejected_without_output(motions, tmp_path):
    old, out = write_mislabelled_track(tmp_path / "old", motions, CORRECT_LABELS), tmp_path / "new"
    other = write_test_video(tmp_path / "a.mp4", draw=lambda index: 255 - draw_flat_frame(index))
    for options, message in (
        ((), "nothing to change"),
        (("--swap", "1,3@12"), "no animal 3"),
        (("--swap", "1,1@12"), "different animals"),
        (("--swap", "1,2@9"), "frames from 10 to 29"),
        (("--swap", "1,2@15-12"), "frames from 10 to 29"),
        (("--swap", "1,2"), "not of the form 1,2@120"),
        (("--join", "1,2"), "both are in 20 frames, from frame 10"),
        (("--join", "1,2", "--drop", 2), "both joined and dropped"),
        (("--drop", 2, "--video", other), "track of another video"),
        (("--drop", 2, "--out", old), "is not empty"),
    ):
        result = run_cli("relabel", old, "--out", out, *options)
        assert result.exit_code and message in result.output
    assert not out.exists()
