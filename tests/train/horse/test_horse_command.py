"""``pettrack horse``: its track, and the options that it has in common with track and gait."""

import csv
import json
import shutil
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import pettrack_train as pettrack
from pettrack_train.gait import reasons
from pettrack_train.horse.clhop_regressor import read_audio_without_pauses
from pettrack_train.io.video.reader import Video
from pettrack_train.io.video.writer import write_clip
from pettrack_train.models.horse_description import BODY_FILENAME, PACKAGED_HORSE_MODEL
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.rotations import rotvec_to_matrix
from pettrack_train.runtime.motion_model import SequenceModel
from support.prediction import run_cli
from support.slow_motion import write_tagged_video
from support.tracks import project_to_pixels


@pytest.fixture(scope="module")
def images(horse_video):
    return [frame.pixels for frame in Video(horse_video).frames()]


@pytest.fixture(scope="module")
def tracker():
    return pettrack.Tracker()


def write_silent_video(path, images):
    write_clip(path, images, 25, np.zeros(640 * len(images), np.int16), 16_000)
    return path


def read_gait_json(directory):
    return json.loads((directory / "gait.json").read_text())


@pytest.mark.parametrize("refine", [True, False])
def test_body_parameters_reproduce_poses(horse_clips, images, tracker, tmp_path, refine):
    video, out = write_silent_video(tmp_path / "a.mp4", images[:10]), tmp_path / "out"
    pettrack.recover_horses(video, out, tracker=tracker, refine=refine, overlay=False)
    with pettrack.Track.open(out) as track:
        group, camera = track.file["animals/0"], track.file["K"][()]
        shape, pose, translation = (
            torch.tensor(group[key][()]) for key in ("shape", "pose", "translation")
        )
        scale = group.attrs["scale"]
    body = BodyModelLayer(PACKAGED_HORSE_MODEL / BODY_FILENAME)
    posed = body(shape.expand(10, -1), pose[:, 1:], rotvec_to_matrix(pose[:, 0]))
    poses = pettrack.Poses.load(out)
    points = poses.keypoints_3d[:, 0]
    expected = scale * (posed.keypoints + translation[:, None]).numpy()
    np.testing.assert_allclose(expected, points, atol=1e-4)
    contacts = poses.contacts[:, 0]
    expected_contacts = pettrack.ShardDataset(horse_clips).read_clip(0)["contacts"][:10]
    assert poses.grounded.all() and contacts.any()
    assert 0.2 < contacts.mean() < 0.7 and np.mean(contacts == expected_contacts) > 0.8
    is_unmoved = np.allclose(project_to_pixels(camera, points), poses.keypoints_2d[:, 0], atol=0.01)
    assert is_unmoved != refine


@pytest.mark.parametrize(("tag", "options"), [("25.0", ()), ("", ("--capture-rate", 25))])
def test_slow_motion_is_measured_in_real_time_and_agrees_with_gait(
    horse_clips, images, tmp_path, tag, options
):
    video, out = write_tagged_video(tmp_path / "slow.mp4", images, "25/4", tag), tmp_path / "horse"
    result = run_cli("horse", video, "--out", out, "--no-overlay", *options)
    assert result.exit_code == 0, result.output
    report = read_gait_json(out)
    expected = pettrack.ShardDataset(horse_clips).read_clip(0)["stride_frequency"][0]
    assert report["capture_rate"] == 25 and report["horses"] == report["animals"]
    assert report["animals"][0]["stride_frequency"] == pytest.approx(expected, rel=0.03)
    pettrack.measure_gait(out, tmp_path / "gait")
    assert read_gait_json(tmp_path / "gait") == report
    assert (tmp_path / "gait/strides.csv").read_text() == (out / "strides.csv").read_text()


def test_untagged_slow_motion_gives_no_speed(images, tracker, tmp_path):
    video = write_tagged_video(tmp_path / "slow.mp4", images, "25/3", "")
    result = pettrack.recover_horses(video, tmp_path / "out", tracker=tracker, overlay=False)
    (section,) = result.gaits
    assert (section.gait, section.speed) == ("trot", None)
    assert section.reason == reasons.SUSPECTED_SLOW_MOTION


def test_standing_horse_is_written_under_both_keys(images, tracker, tmp_path, monkeypatch):
    calls, predict = [], SequenceModel.predict
    monkeypatch.setattr(SequenceModel, "predict", lambda *args: calls.append(1) or predict(*args))
    video, out = write_silent_video(tmp_path / "a.mp4", images[:1] * 15), tmp_path / "out"
    pettrack.recover_horses(video, out, tracker=tracker, overlay=False)
    (animal,), (horse,) = (read_gait_json(out)[key] for key in ("animals", "horses"))
    assert (animal["gait"], animal["sections"][0]["gait"]) == ("stand", "stand")
    assert (horse["gait"], horse["sections"][0]["gait"]) == ("standing", "standing")
    assert len(calls) == 1, "without usable audio, the network runs once"


def test_seeded_range_keeps_video_frame_indices_and_can_be_relabelled(images, tracker, tmp_path):
    pair = [np.hstack([image, image[:, ::-1]]) for image in images[:20]]
    video, out = write_silent_video(tmp_path / "a.mp4", pair), tmp_path / "out"
    seeds = [pettrack.Seed(1, 10, (256, 0, 256, 192)), pettrack.Seed(2, 10, (0, 0, 256, 192))]
    options = {"start": 0.4, "end": 0.72, "seeds": seeds, "animals": 2, "overlay": False}
    poses = pettrack.recover_horses(video, out, tracker=tracker, **options).tracked.poses
    assert poses.first_frame == 10 and poses.time == pytest.approx(np.arange(10, 18) / 25)
    center_x = np.nanmean(poses.keypoints_2d[..., 0], axis=(0, 2))
    assert center_x[0] > 256 > center_x[1]
    assert {"animal2.bvh", "horse.glb", "footfalls2.png"} <= {path.name for path in out.iterdir()}

    relabelled = pettrack.relabel(out, tmp_path / "relabelled", drops=[1]).tracked.poses
    np.testing.assert_array_equal(relabelled.keypoints_3d[:, 0], poses.keypoints_3d[:, 1])
    assert read_gait_json(tmp_path / "relabelled")["horses"] == read_gait_json(out)["horses"][1:]
    names = {path.name for path in (tmp_path / "relabelled").iterdir()}
    assert names == {path.name for path in out.iterdir()} - {"animal2.bvh", "footfalls2.png"}


def test_clhop_audio_omits_pauses_and_stays_synchronized():
    def iterate_clock_audio(sample_rate, start, mono):
        return (np.full((1, sample_rate), second, np.float32) for second in count(start))

    video = SimpleNamespace(start_timestamp=0, iterate_audio=iterate_clock_audio)
    timestamps = np.array([0.5, 1.5, 36_000.25, 36_001.25])
    waveform, audio_times = read_audio_without_pauses(video, timestamps)
    assert len(waveform) < 10 * 16_000
    assert waveform[(16_000 * audio_times).astype(int)].tolist() == [0, 1, 36_000, 36_001]


def test_batch_writes_summary_and_resumes_only_with_same_settings(images, tmp_path):
    (tmp_path / "in").mkdir()
    shutil.copy(write_silent_video(tmp_path / "in/a.mp4", images[:5]), tmp_path / "in/b.mp4")
    arguments = "horse", tmp_path / "in", "--out", tmp_path / "out", "--no-overlay", "--jobs", 1
    result = run_cli(*arguments)
    assert result.exit_code == 0, result.output
    with (tmp_path / "out/summary.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["folder"], row["status"], row["species"]) for row in csv.DictReader(file)]
    assert rows == [("a/", "done", "horse"), ("b/", "done", "horse")]
    assert (tmp_path / "out/b/horse.glb").exists()
    assert "2 of them finished before" in run_cli(*arguments).output
    assert "other settings (refine)" in run_cli(*arguments, "--no-refine").output
