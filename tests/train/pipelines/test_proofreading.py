"""``quality.json``, ``keypoints.slp``, and ``relabel`` with ``--split`` and ``--from``."""

import json
from dataclasses import replace

import numpy as np
import pytest
import sleap_io

import pettrack_train as pettrack
from pettrack_train.core.pose_sequence import DiscardedTrack, PoseSequence, VideoMetadata
from pettrack_train.pipelines.outputs import write_outputs
from pettrack_train.tracking.identities.edits import Split, assign_identities
from support.prediction import run_cli
from support.tracks import SKELETON, create_poses, generate_motion, project_to_pixels

FIRST_FRAME, FRAME_COUNT, GAP = 10, 12, [4, 5]
DISCARDED_TRACK = DiscardedTrack(11, 12, 2, 0.6, "too_short")


@pytest.fixture(scope="module", params=["native", "ap10k"])
def track(request, tmp_path_factory):
    """Two dogs side by side. The first has a gap, and low confidence in its last frame."""
    camera, body, points, rotations = generate_motion(FRAME_COUNT)
    frames = np.arange(FRAME_COUNT)
    rows = np.delete(frames, GAP)
    first = create_poses(0, rows, camera, points[rows], rotations[rows], 0.8)
    first.confidence[-1] = 0.3
    second = create_poses(1, frames, camera, points + np.array([1.5, 0, 0]), rotations, 0.8)
    metadata = VideoMetadata("a.mp4", (320, 240), 25.0, keypoint_set=request.param)
    metadata = replace(metadata, first_frame=FIRST_FRAME, is_partial=True)
    sequence = PoseSequence.create(SKELETON, camera, frames / 25, metadata)
    sequence = replace(sequence, discarded_tracks=(DISCARDED_TRACK,))
    directory = tmp_path_factory.mktemp("track")
    assert not write_outputs(sequence.with_animals([body] * 2, [first, second]), directory, None)
    return directory


def load_project(directory):
    return sleap_io.load_slp(str(directory / "keypoints.slp"), open_videos=False)


def get_instance(labels, row, name):
    (frame,) = (item for item in labels if item.frame_idx == FIRST_FRAME + row)
    (instance,) = (item for item in frame.instances if item.track.name == name)
    return frame, instance


def apply_project(labels, track, tmp_path):
    sleap_io.save_slp(labels, str(tmp_path / "edited.slp"))
    return run_cli("relabel", track, "--from", tmp_path / "edited.slp", "--out", tmp_path / "out")


def test_quality_report_and_suggestions_use_video_frame_indices(track):
    report = json.loads((track / "quality.json").read_text())
    keys = "frame_count", "gaps", "low_confidence_frames"
    actual = [[animal[key] for key in keys] for animal in report["animals"]]
    assert actual == [[10, [[14, 15]], [21]], [12, [], []]]
    assert [item.frame_idx for item in load_project(track).suggestions] == [16, 21]


def test_unedited_project_changes_nothing(track, tmp_path):
    assert apply_project(load_project(track), track, tmp_path).exit_code == 0
    for name in ("keypoints.csv", "quality.json"):
        assert (tmp_path / "out" / name).read_text() == (track / name).read_text()
    report = json.loads((tmp_path / "out" / "quality.json").read_text())
    assert report["discarded_tracks"] == [vars(DISCARDED_TRACK)]


def test_moved_hidden_and_added_points_reach_2d_and_3d(track, tmp_path):
    labels = load_project(track)
    skeleton, animal = labels.skeleton, labels.tracks[0]
    nose = [name.lower() for name in skeleton.node_names].index("nose")
    frame, prediction = get_instance(labels, 1, "animal1")
    moved = prediction.numpy()
    moved[nose] += (0, 6)
    moved[-1] = np.nan
    frame.instances.append(sleap_io.Instance.from_numpy(moved, skeleton, animal))
    added = get_instance(labels, 3, "animal1")[1].numpy() + np.array([30, 0])
    frame, _ = get_instance(labels, 4, "animal2")
    frame.instances.append(sleap_io.Instance.from_numpy(added, skeleton, animal))
    result = apply_project(labels, track, tmp_path)
    assert result.exit_code == 0, result.output
    corrected = load_project(tmp_path / "out")
    _, instance = get_instance(corrected, 1, "animal1")
    np.testing.assert_allclose(instance.numpy()[:-1], moved[:-1], atol=1e-3)
    assert instance.points["score"][[nose, -1]] == pytest.approx([1, 0])
    np.testing.assert_allclose(get_instance(corrected, 4, "animal1")[1].numpy(), added, atol=1e-3)
    poses = pettrack.Poses.load(tmp_path / "out")
    column = poses.keypoint_names.index("nose")
    projected = project_to_pixels(generate_motion(1)[0], poses.keypoints_3d[[1, 4], 0, column])
    # Bones are rigid, so the 3D nose follows only part of its 6 pixels.
    np.testing.assert_allclose(projected, poses.keypoints_2d[[1, 4], 0, column], atol=3)


def test_swapped_deleted_and_new_tracks_are_applied(track, tmp_path):
    labels = load_project(track)
    first, second = (get_instance(labels, 0, name)[1] for name in ("animal1", "animal2"))
    first.track, second.track = second.track, first.track
    labels.labeled_frames.remove(get_instance(labels, 2, "animal1")[0])
    labels.tracks.append(sleap_io.Track("visitor"))
    get_instance(labels, 11, "animal2")[1].track = labels.tracks[-1]
    assert apply_project(labels, track, tmp_path).exit_code == 0
    before, after = (pettrack.Poses.load(path).keypoints_2d for path in (track, tmp_path / "out"))
    expected = np.concatenate([before, np.full_like(before[:, :1], np.nan)], axis=1)
    expected[0], expected[2], expected[11] = expected[0, [1, 0, 2]], np.nan, expected[11, [0, 2, 1]]
    np.testing.assert_array_equal(after, expected)


def test_project_without_predictions_changes_only_its_frames(track, tmp_path):
    labels = load_project(track)
    frame, prediction = get_instance(labels, 4, "animal2")
    points = prediction.numpy() + 2
    frame.instances = [sleap_io.Instance.from_numpy(points, labels.skeleton, prediction.track)]
    labels.labeled_frames = [frame]
    assert apply_project(labels, track, tmp_path).exit_code == 0
    before, after = (pettrack.Poses.load(path) for path in (track, tmp_path / "out"))
    np.testing.assert_array_equal(after.present, before.present)
    assert np.flatnonzero((after.keypoints_2d > before.keypoints_2d).any(axis=(1, 2, 3))) == [4]


def test_split_starts_new_animal(track, tmp_path):
    assert run_cli("relabel", track, "--split", "2@17", "--out", tmp_path).exit_code == 0
    before, after = pettrack.Poses.load(track), pettrack.Poses.load(tmp_path)
    assert after.present.sum(axis=0).tolist() == [10, 7, 5]
    np.testing.assert_array_equal(after.keypoints_2d[7:, 2], before.keypoints_2d[7:, 1])


def test_splits_are_numbered_in_order_and_can_be_joined():
    identities = assign_identities(
        np.ones((3, 1), bool), 0, [], [(1, 3)], [], [Split(1, 1), Split(1, 2)]
    )
    actual = {number: columns.tolist() for number, columns in identities.items()}
    assert actual == {1: [0, -1, 0], 2: [-1, 0, -1]}


def test_invalid_corrections_are_rejected_without_output(track, tmp_path):
    for options, message in (
        (("--split", "1@10"), "cannot be split at frame 10"),
        (("--split", "3@12"), "no animal 3"),
        (("--split", "1"), "not of the form 1@120"),
        (("--from", track / "track.h5"), "not a SLEAP project"),
        (("--from", track / "quality.json"), "not a SLEAP project"),
        (("--from", tmp_path / "missing.slp"), "no such file"),
        (("--from", track / "keypoints.slp", "--drop", 1), "cannot be combined"),
    ):
        result = run_cli("relabel", track, "--out", tmp_path / "out", *options)
        assert result.exit_code and message in result.output
    labels = load_project(track)
    get_instance(labels, 0, "animal2")[1].track = labels.tracks[0]
    assert "two instances of animal 1 in frame 10" in apply_project(labels, track, tmp_path).output
    labels[0].frame_idx = 99
    assert "labels frame 99" in apply_project(labels, track, tmp_path).output
    assert not (tmp_path / "out").exists()
