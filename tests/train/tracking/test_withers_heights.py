"""``--withers-height M`` and ``N=M``, on a track with a patient and a bystander."""

import json

import numpy as np
import pytest

from pettrack_train.core.pose_sequence import PoseSequence, VideoMetadata
from pettrack_train.io.track_file import write_track
from pettrack_train.tracking.config import create_config
from pettrack_train.tracking.withers_heights import apply_withers_heights
from support.prediction import run_cli
from support.tracks import SKELETON, create_poses, generate_motion


@pytest.fixture(scope="module")
def sequence():
    """Animal 2 is nearer, and so the most prominent."""
    camera, body, points, rotations = generate_motion(4)
    frames = np.arange(4)
    poses = [
        create_poses(animal, frames, camera, points + np.array([0, 0, depth]), rotations)
        for animal, depth in enumerate((2, 0))
    ]
    metadata = VideoMetadata("a.mp4", (320, 240), 25.0, assumed=("withers_height",))
    empty = PoseSequence.create(SKELETON, camera, frames / 25, metadata)
    return empty.with_animals([body] * 2, poses)


@pytest.mark.parametrize(
    ("value", "expected"), [(0.9, {1: 0.9}), ({1: 0.2}, {0: 0.2}), ({None: 1, 1: 2}, {1: 1, 0: 2})]
)
def test_only_named_animals_are_scaled(sequence, value, expected):
    result = apply_withers_heights(sequence, create_config({"withers_height": value}))
    default = sequence.bodies[0].withers_height
    for animal, body in enumerate(result.bodies):
        assert body.withers_height == expected.get(animal, default)
        scaled = sequence.keypoints_3d[:, animal] * body.withers_height / default
        np.testing.assert_allclose(result.keypoints_3d[:, animal], scaled, rtol=1e-5)
    assert bool(result.metadata.assumed) == (len(expected) < 2)


def test_gait_marks_only_assumed_heights_and_rejects_invalid_ones(sequence, tmp_path):
    write_track(sequence, track := tmp_path / "track.h5")
    for values, message in (
        (["3=1"], "names animal 3, but the track has 2"),
        (["0=1"], "not of the form"),
        (["1=tall"], "not a valid float"),
        (["1=160"], "in metres"),
        (["1=1", "1=2"], "second height"),
    ):
        options = [f"--withers-height={value}" for value in values]
        result = run_cli("gait", track, "--out", tmp_path / "out", *options)
        assert result.exit_code and message in result.output
    result = run_cli("gait", track, "--out", tmp_path / "out", "--withers-height", "1=0.7")
    assert result.exit_code == 0, result.output
    first, second = json.loads((tmp_path / "out" / "gait.json").read_text())["animals"]
    assert first["withers_height"] == 0.7 and not first["rests_on_assumed_height"]
    assert second["assumed"] == ["withers_height"]
