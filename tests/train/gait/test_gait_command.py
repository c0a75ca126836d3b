"""``pettrack gait``: outputs, options and validation."""

import base64
import csv
import json
import re
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import pettrack_train as pettrack
from pettrack_train.gait import reasons
from pettrack_train.gait.analysis import analyze_animal
from pettrack_train.gait.onsets import detect_video_onsets
from pettrack_train.gait.report import write_footfall_diagrams
from pettrack_train.io.track_file import write_track
from pettrack_train.io.video.capture_rate import read_capture_rate
from pettrack_train.io.video.reader import Video
from support.prediction import run_cli
from support.slow_motion import write_tagged_video

MEASURES = ("lead", "stride_frequency", "stride_length", "speed", "duty_factor", "asymmetry")


def save_track(sequence, tmp_path):
    path = tmp_path / "track" / "track.h5"
    path.parent.mkdir()
    write_track(sequence, path)
    return path


def run_gait(source, out, *options):
    """Return the only animal of gait.json, the rows of strides.csv, and the text of gait.html."""
    result = run_cli("gait", source, "--out", out, *options)
    assert result.exit_code == 0, result.output
    (animal,) = json.loads((out / "gait.json").read_text())["animals"]
    assert animal["gait"] in result.output
    with (out / "strides.csv").open(newline="") as file:
        return animal, list(csv.DictReader(file)), (out / "gait.html").read_text("utf-8")


def test_track_gives_consistent_outputs_and_is_not_modified(generate_sequence, tmp_path):
    sequence, labels = generate_sequence(
        "trot", 180, frame_rate=30, limp=20, lame_limbs=["right_hind"]
    )
    path = save_track(sequence, tmp_path)
    original = path.read_bytes()
    animal, rows, html = run_gait(path.parent, tmp_path / "out")
    assert path.read_bytes() == original
    assert (animal["species"], animal["gait"], animal["lead"]) == ("horse", "trot", None)
    assert animal["speed"] == pytest.approx(labels["speed"], rel=0.02)
    assert animal["asymmetry"]["limb"] == animal["asymmetry"]["pelvis"]["min_diff"]["limb"]
    assert "stride_length" in animal["rests_on_assumed_height"] and "assumed height" in html
    for limb, duty_factor in animal["duty_factor"].items():
        ratios = [float(r["stance"]) / float(r["duration"]) for r in rows if r["limb"] == limb]
        assert np.median(ratios) == pytest.approx(duty_factor, abs=0.001)
    assert all(bool(row["carpus_range"]) <= row["limb"].endswith("front") for row in rows)
    assert "<b>right hind</b>" in html and f"{animal['stride_length']:.2f} m" in html
    assert "&lt;b&gt;é&lt;/b&gt;.mp4" in html and "<b>é" not in html
    links = re.findall(r'(?:src|href)="([^"]*)"', html)
    assert all(link.startswith("data:") for link in links)
    charts = [base64.b64decode(link.partition(",")[2]) for link in links if "svg" in link[:20]]
    assert [ElementTree.fromstring(chart).tag[-3:] for chart in charts] == ["svg"] * 3


def test_occluded_legs_give_reason_and_no_measures_or_charts(generate_sequence, tmp_path):
    sequence, _ = generate_sequence("gallop", 60)
    path = save_track(replace(sequence, confidence=0.1 * sequence.confidence[:]), tmp_path)
    animal, rows, html = run_gait(path, tmp_path / "out")
    assert animal["gait"] == "unclear"
    assert (animal["reason"], animal["advice"]) == reasons.LEGS_OCCLUDED
    assert [animal[name] for name in MEASURES] == [None] * len(MEASURES)
    assert not rows and "image/svg" not in html and reasons.LEGS_OCCLUDED.advice in html


def test_slow_motion_gives_no_speed_without_capture_rate(generate_sequence, tmp_path):
    sequence, labels = generate_sequence("canter", 240, frame_rate=120)
    path = save_track(replace(sequence, timestamps=4 * sequence.timestamps), tmp_path)
    original = path.read_bytes()
    animal, rows, _ = run_gait(path, tmp_path / "without_rate")
    assert (animal["gait"], animal["stride_frequency"], animal["speed"]) == ("canter", None, None)
    assert "--capture-rate" in animal["advice"] and {row["stance"] for row in rows} == {""}
    options = "--capture-rate", 120, "--withers-height", 0.8 * labels["withers_height"]
    animal, _, html = run_gait(path, tmp_path / "with_rate", *options)
    assert animal["stride_frequency"] == pytest.approx(1 / labels["stride_duration"], rel=0.01)
    assert animal["stride_length"] == pytest.approx(0.8 * labels["stride_length"], rel=0.05)
    assert not animal["rests_on_assumed_height"] and "assumed height" not in html
    assert path.read_bytes() == original


def test_assumed_frame_rate_gives_no_times_until_rate_is_given(generate_sequence, tmp_path):
    sequence, labels = generate_sequence("walk", 60, frame_rate=15)
    assumed = replace(sequence, timestamps=np.arange(60) / 25)
    path = save_track(assumed.with_metadata(frame_rate=25.0, assumed=("frame_rate",)), tmp_path)
    animal, rows, html = run_gait(path, tmp_path / "without_rate")
    assert (animal["gait"], animal["reason"]) == ("walk", reasons.UNKNOWN_FRAME_RATE.cause)
    for entry in (animal, *animal["sections"]):
        assert {entry[key] for key in ("start", "end", "stride_frequency", "speed")} == {None}
    columns = "touch_down", "lift_off", "duration", "stance", "swing", "speed"
    assert {row[column] for row in rows for column in columns} == {""}
    assert all(row["touch_down_frame"] and row["duty_factor"] for row in rows)
    text = re.sub(r'"data:[^"]*"', "", html)
    assert "60 frames at an unknown rate" in text and not re.search(r"\d s\b|filmed at", text)
    animal, _, _ = run_gait(path, tmp_path / "with_rate", "--capture-rate", 15)
    assert animal["stride_frequency"] == pytest.approx(1 / labels["stride_duration"], rel=0.01)


def test_track_of_damaged_video_is_reported_as_damaged(generate_sequence, tmp_path):
    sequence, _ = generate_sequence("stand", 4)
    paths = [tmp_path / "damaged.h5", tmp_path / "intact.h5"]
    write_track(sequence.with_metadata(is_complete=False), paths[0])
    write_track(sequence, paths[1])
    outcomes = pettrack.measure_gaits(paths, tmp_path / "batch", jobs=1)
    assert [outcome.status for outcome in outcomes] == ["damaged", "done"]
    result = run_cli("gait", paths[0], "--out", tmp_path / "out")
    assert result.exit_code == 1 and "cut short or damaged" in result.output
    assert (tmp_path / "out/gait.json").exists()


def test_cost_does_not_depend_on_duration_of_pause(generate_sequence, tmp_path):
    sequence, _ = generate_sequence("trot", 120, frame_rate=30)
    paused = replace(sequence, timestamps=sequence.timestamps + 36_000 * (np.arange(120) >= 60))
    animal = analyze_animal(paused, 0)
    assert [section.gait for section in animal.sections] == ["trot", "trot"]
    write_footfall_diagrams(paused, [animal], tmp_path)
    assert Image.open(tmp_path / "footfalls1.png").height < 400

    chunk_counts = []

    def iterate_silence(sample_rate, *_, **__):
        while True:
            chunk_counts.append(1)
            yield np.zeros((1, sample_rate))

    video = SimpleNamespace(has_audio=True, start_timestamp=0, iterate_audio=iterate_silence)
    assert detect_video_onsets(video, paused.timestamps).size == 0
    assert len(chunk_counts) < 60


def test_capture_rate_stored_in_track_is_applied(generate_sequence, tmp_path):
    sequence, labels = generate_sequence("trot", 120)
    slowed = replace(sequence, timestamps=2 * sequence.timestamps).with_metadata(capture_rate=60.0)
    animal, _, _ = run_gait(save_track(slowed, tmp_path), tmp_path / "out")
    assert animal["stride_frequency"] == pytest.approx(1 / labels["stride_duration"], rel=0.01)


def test_unchanged_rate_and_height_keep_stored_world(generate_sequence, tmp_path):
    sequence, labels = generate_sequence("trot", 120)
    path = save_track(sequence, tmp_path)
    baseline, baseline_rows, _ = run_gait(path, tmp_path / "baseline")
    options = "--capture-rate", 60, "--withers-height", labels["withers_height"]
    explicit, rows, _ = run_gait(path, tmp_path / "explicit", *options)
    assert rows == baseline_rows
    assert (baseline["assumed"], explicit["assumed"]) == (["withers_height"], [])


def test_missing_world_is_estimated(generate_sequence, tmp_path):
    sequence, labels = generate_sequence("walk", 110, "dog", frame_rate=30)
    path = save_track(replace(sequence, world=None), tmp_path)
    (animal,) = pettrack.measure_gait(str(path.parent), str(tmp_path / "out")).animals
    assert animal.usual.gait == "walk"
    assert animal.usual.stride_length == pytest.approx(labels["stride_length"], rel=0.05)


def test_tagged_slow_motion_is_tracked_in_real_time(horse_clips, horse_video, tmp_path):
    images = [frame.pixels for frame in Video(horse_video).frames()]
    video = write_tagged_video(tmp_path / "slow.mp4", images, "25/4", "25.000000")
    animal, _, _ = run_gait(video, tmp_path / "out", "--no-overlay")
    expected = pettrack.ShardDataset(horse_clips).read_clip(0)["stride_frequency"][0]
    assert animal["gait"] == "trot"
    assert animal["stride_frequency"] == pytest.approx(expected, rel=0.03)
    assert pettrack.Poses.load(tmp_path / "out").present.all()


@pytest.mark.parametrize(
    ("frame_rate", "tag", "expected"),
    [
        (30, "240.0", 240),
        (24, "30.0", None),
        (240, "240", None),
        (30, "inf", None),
        (30, "?", None),
    ],
)
def test_tag_is_capture_rate_only_if_well_above_frame_rate(tmp_path, frame_rate, tag, expected):
    images = np.zeros((3, 32, 32, 3), np.uint8)
    video = write_tagged_video(tmp_path / "a.mp4", images, frame_rate, tag)
    assert read_capture_rate(Video(video)) == expected


def test_invalid_input_is_reported_and_nothing_is_written(generate_sequence, tmp_path):
    track, out = save_track(generate_sequence("stand", 4)[0], tmp_path).parent, tmp_path / "out"
    (tmp_path / "other.h5").write_text("not a track")
    for arguments, message in (
        ((track, "--out", out, "--capture-rate", "nan"), "--capture-rate is in frames a second"),
        ((track, "--out", out, "--withers-height", 160), "--withers-height is in metres"),
        ((track, "--out", out, "--focal", 900), "are for a video"),
        ((track, "--out", track), "is not empty"),
        ((tmp_path / "other.h5", "--out", out), "is not a track"),
        ((tmp_path / "none.mp4", "--out", out), "there is no file"),
    ):
        result = run_cli("gait", *arguments)
        assert result.exit_code == 1 and message in result.output, result.output
    assert not out.exists() and [path.name for path in track.iterdir()] == ["track.h5"]
