"""``track`` and ``gait`` on many videos."""

import csv
import errno
import json
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

import pettrack_train as pettrack
from pettrack_train.io.video.reader import Video
from pettrack_train.pipelines.batch import names, summary, task, workers
from pettrack_train.pipelines.batch.inputs import find_inputs, is_single_input
from pettrack_train.pipelines.batch.names import assign_names
from pettrack_train.pipelines.batch.records import BatchInput, JobRecord
from support.clips import draw_frame, write_test_video
from support.interpreters import CHECKOUT
from support.prediction import run_cli
from support.world import generate_clip, write_noisy_track

FAST_OPTIONS = "--model", "live", "--no-overlay"
LONG_FRAME_COUNT = 3000


@pytest.fixture(scope="module")
def tracker():
    return pettrack.Tracker("live")


@pytest.fixture
def model_loads(tracker, monkeypatch):
    """Reuse the loaded ``tracker``, and record each request to load it."""
    calls = []
    monkeypatch.setattr(task.Task, "load_models", lambda _: calls.append(1) or tracker)
    return calls


def write_video(path, frame_count=2):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_test_video(path, timestamps=40 * np.arange(frame_count))


def write_long_image_sequence(directory):
    directory.mkdir(parents=True)
    Image.fromarray(draw_frame(0)).save(directory / "0.png")
    for index in range(1, LONG_FRAME_COUNT):
        (directory / f"{index}.png").hardlink_to(directory / "0.png")


def create_files(directory, *file_names):
    for name in file_names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(name)
    return [directory / name for name in file_names]


def read_summary(out):
    with (out / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def get_mtimes(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("*/*")}


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def start_batch(*arguments):
    command = [sys.executable, "-m", "pettrack_train", *arguments, "--jobs", "2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def find_workers(batch):
    """Return the worker processes of ``batch``, without its resource trackers."""
    children = psutil.Process(batch.pid).children()
    return [child for child in children if "--process-name" in child.cmdline()]


def test_invalid_file_fails_alone_and_rerun_skips_completed(model_loads, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "=1+1;é.MP4", 3)
    write_video(tmp_path / "day/007.mov")
    create_files(tmp_path, "bad.mp4", "notes.txt", "._007.mov")
    out = tmp_path / "results"
    first = run_cli("track", ".", "--out", "results", "--model", "live", "--jobs", 1)
    assert first.exit_code == 1 and "1 failed; the first is bad.mp4" in first.output
    rows, mtimes = read_summary(out), get_mtimes(out)
    assert [(row["video"], row["folder"], row["status"], row["frames"]) for row in rows] == [
        ("'=1+1;é.MP4", "'=1+1;é/", "done", "3"),
        ("bad.mp4", "", "failed", ""),
        (str(Path("day/007.mov")), "007/", "done", "2"),
    ]
    assert len(model_loads) == 1 and len(pettrack.Poses.load(out / "007").time) == 2
    write_video(tmp_path / "bad.mp4")
    second = run_cli("track", ".", "--out", "results", "--model", "live", "--jobs", 1)
    assert second.exit_code == 0 and "3 videos, 2 of them finished before" in second.output
    assert mtimes.items() < get_mtimes(out).items() and read_summary(out)[::2] == rows[::2]


def test_unexpected_error_names_its_type_and_logs_traceback(
    model_loads, tmp_path, monkeypatch, caplog
):
    def raise_key_error(*_):
        raise KeyError("rotations")

    monkeypatch.setattr(task, "track_into", raise_key_error)
    with caplog.at_level(logging.DEBUG, "pettrack_train"):
        (outcome,) = pettrack.track_videos(write_video(tmp_path / "a.mp4"), tmp_path / "out")
    assert (outcome.status, outcome.message) == ("failed", "KeyError: 'rotations'")
    assert "in raise_key_error" in caplog.text


def test_input_is_skipped_only_for_same_content_and_settings(model_loads, tmp_path):
    a, b = write_video(tmp_path / "in/a.mp4"), write_video(tmp_path / "in/b.mp4", 3)
    out = tmp_path / "out"

    def track_all(videos, **options):
        outcomes = pettrack.track_videos(videos, str(out), jobs=1, **{"model": "live"} | options)
        return [(outcome.folder.name, outcome.skipped) for outcome in outcomes]

    assert track_all([a, str(b), a]) == [("a", False), ("b", False)]
    mtimes = get_mtimes(out)
    changes = {"fps": 50, "model": "fast", "end": 0.03, "overlay": False, "alternate_flips": False}
    for name, value in changes.items():
        with pytest.raises(pettrack.PetTrackError, match=rf"other settings \({name}"):
            track_all([a, b], **{name: value})
    assert track_all(shutil.copytree(a.parent, tmp_path / "moved")) == [("a", True), ("b", True)]
    stat = a.stat()
    a.write_bytes(a.read_bytes().replace(b"x264", b"y264"))
    os.utime(a, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert track_all(a) == [("a_mp4", False)] and track_all(a) == [("a_mp4", True)]
    assert mtimes.items() < get_mtimes(out).items()
    assert [row["folder"] for row in read_summary(out)] == ["a/", "b/", "a_mp4/"]


def test_default_settings_match_stored_job_records():
    assert task.Task("track", task.TrackConfig(overlay=False), None).settings == {
        "command": "track",
        **dict.fromkeys(("animals", "focal", "withers_height", "fps", "start", "end", "backbone")),
        "keypoints": "native",
        "space": "world",
        "overlay": False,
        "model": "62314460984ce0f4",
        "runtime": "auto",
    }


@pytest.mark.parametrize("command", ["track", "gait", "horse"])
def test_referenced_page_documents_summary_columns(command):
    (page,) = re.findall(r"docs/\S+\.md", summary.__doc__)
    text = (CHECKOUT / page).read_text("utf-8")
    columns = task.Task(command, task.TrackConfig(), None).summary_columns
    # The page names one of the four duty factor columns.
    assert all(f"`{name.partition('_factor_')[0]}" in text for name in columns)


def test_user_files_are_never_overwritten(model_loads, tmp_path):
    a, b, out = (
        write_video(tmp_path / "a.mp4"),
        write_video(tmp_path / "b.mp4", 3),
        tmp_path / "out",
    )
    result = run_cli("track", a, b, "--out", tmp_path, *FAST_OPTIONS)
    assert result.exit_code == 1 and "is not empty" in result.output
    pettrack.track_videos([a], out, model="live", overlay=False)
    user_files = create_files(out, "B/notes.txt", "a/keypoints.csv")
    (out / "a/keypoints.h5").unlink()
    assert run_cli("track", a, b, "--out", out, *FAST_OPTIONS, "--jobs", 1).exit_code == 0
    assert [path.read_text() for path in user_files] == ["B/notes.txt", "a/keypoints.csv"]
    assert (out / "a/keypoints.h5").exists() and (out / "b_mp4/track.h5").exists()
    create_files(out, "summary.csv")
    result = run_cli("track", a, b, "--out", out, *FAST_OPTIONS)
    assert result.exit_code == 1 and "has been edited" in result.output
    assert (out / "summary.csv").read_text() == "summary.csv"


def test_colliding_names_get_distinct_directories(tmp_path):
    expected = {
        "x/a.mp4": "a_mp4",
        "x/a.mov": "a_mov",
        "x/B.mp4": "B_1",
        "x/b.mp4": "b_2",
        "day1/cam.mp4": "day1_cam",
        "day2/cam.mp4": "day2_cam",
        "x/caf\u00e9.mp4": "caf\u00e9_mp4",
        "x/cafe\u0301.avi": "cafe\u0301_avi",
        "x/summary.csv.mp4": "summary_csv_mp4",
        "x/.unfinished.mp4": "unfinished",
        "walk/track.h5": "walk",
    }
    inputs = [BatchInput(tmp_path / name) for name in expected]
    assert assign_names(inputs, {}, {"summary.csv"}) == list(expected.values())


def test_naming_cost_is_linear_and_moved_inputs_keep_numbered_names(tmp_path, monkeypatch):
    calls, normalize = [], names._normalize_name
    monkeypatch.setattr(names, "_normalize_name", lambda name: calls.append(1) or normalize(name))
    inputs = [BatchInput(tmp_path / f"{index}/cam/a.mp4") for index in range(500)]
    assert assign_names(inputs, {}, ()) == [f"a_{index + 1}" for index in range(500)]
    assert len(calls) < 20 * len(inputs)

    moved = list(map(BatchInput, create_files(tmp_path, *(f"{i}/cam/a.mp4" for i in range(200)))))
    records = {
        f"a_{200 - index}": JobRecord("", "", "", item.content_digest, {}, [], [], None, [])
        for index, item in enumerate(moved)
    }
    calls.clear()
    assert assign_names(moved, records, ()) == list(records)
    assert len(calls) < 20 * len(moved)


def test_numbered_images_never_hide_a_video(tmp_path, caplog):
    out = tmp_path / "out"
    create_files(tmp_path / "only", *(f"{index}.png" for index in range(12)))
    create_files(tmp_path / "frames", "source.mp4", *(f"{index}.png" for index in range(12)))
    create_files(
        tmp_path / "dcim", "MVI_0013.MOV", "MVI_0013.LRV", *(f"IMG_{i:04}.JPG" for i in range(13))
    )
    write_video(tmp_path / "dcim/MVI_0013.MOV")
    create_files(tmp_path / "stills", "a.mp4", "shot1.png", "shot2.png")
    create_files(tmp_path / "sets", "old/track.h5", "old/overlay.mp4")
    create_files(tmp_path / "sets/dog", "1.jpg", "2.jpg", "3.jpg", "5.jpg")
    create_files(tmp_path / "sets/favorites", "1.jpg", "4.jpg", "20.jpg", "75.jpg")
    paths = [tmp_path / name for name in ("only", "frames", "dcim", "stills", "sets")]
    assert [is_single_input(path, out, False) for path in paths] == [True] + [False] * 4
    expected = (
        "only",
        "frames",
        "frames/source.mp4",
        "dcim/MVI_0013.MOV",
        "stills/a.mp4",
        "sets/dog",
    )
    assert find_inputs(paths, out, False) == [tmp_path / name for name in expected]
    assert "13 numbered images" in caplog.messages[0]


def test_credentials_are_neither_printed_nor_stored(model_loads, tmp_path):
    video, out = write_video(tmp_path / "a.mp4"), tmp_path / "out"
    sources = "rtsp://user:s3cret@camera.invalid/s", "user:s3cret@camera.invalid/track.h5"
    result = run_cli("gait", *sources, video, "--out", out, *FAST_OPTIONS, "--jobs", 1)
    assert "2 failed" in result.output and "camera.invalid" in result.output
    assert "s3cret" not in result.output
    assert not any(b"s3cret" in path.read_bytes() for path in out.rglob("*") if path.is_file())


def test_full_disk_stops_batch_and_keeps_finished_videos(model_loads, tmp_path, monkeypatch):
    videos = [write_video(tmp_path / f"{count}.mp4", count) for count in (2, 3, 4)]
    calls, track_into = [], task.track_into

    def fail_after_first_video(*arguments):
        calls.append(1)
        if len(calls) > 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return track_into(*arguments)

    monkeypatch.setattr(task, "track_into", fail_after_first_video)
    out = tmp_path / "out"
    result = run_cli("track", *videos, "--out", out, *FAST_OPTIONS, "--jobs", 1)
    assert result.exit_code == 1 and len(calls) == 2
    assert f"3.mp4: {os.strerror(errno.ENOSPC)}" in result.output.splitlines()[-1]
    assert [row["status"] for row in read_summary(out)] == ["done", "failed", "waiting"]
    assert (out / "2/track.h5").exists()


def test_parent_waits_for_workers_with_timeout(monkeypatch):
    timeouts, wait = [], workers.wait
    monkeypatch.setattr(workers, "wait", lambda *args: timeouts.append(args[1]) or wait(*args))
    assert list(workers.run_in_processes([(0, partial(time.sleep, 0.5))], 1, 1)) == [(0, None)]
    assert len(timeouts) > 1 and max(timeouts) <= 0.5


def test_gait_on_directory_of_tracks_loads_no_model(model_loads, tmp_path):
    for gait in ("trot", "walk"):
        (tmp_path / "in" / gait).mkdir(parents=True)
        write_noisy_track(tmp_path / "in" / gait, generate_clip("horse", gait, "following", 90))
    out = tmp_path / "in" / "out"
    assert run_cli("gait", tmp_path / "in", "--out", out, "--jobs", 1).exit_code == 0
    assert not model_loads
    for row, gait in zip(read_summary(out), ("trot", "walk"), strict=True):
        (animal,) = json.loads((out / gait / "gait.json").read_text())["animals"]
        assert (row["folder"], row["animal"], row["gait"]) == (f"{gait}/", "1", gait)
        assert float(row["speed"]) == animal["speed"]
        assert float(row["duty_factor_left_hind"]) == animal["duty_factor"]["left_hind"]


def test_invalid_arguments_are_reported_and_nothing_is_written(tmp_path):
    a, out = write_video(tmp_path / "a.mp4", 5), tmp_path / "out"
    (tmp_path / "empty").mkdir()
    for arguments, message in (
        ((tmp_path / "empty",), "there is no video"),
        ((a, a, "--jobs", 0), "--jobs must be"),
        ((a, a, "--model", "absent"), "not a trained model"),
        ((a, a, "--start", "1:00", "--end", 59), "after the start at 60"),
        ((a, "--start", "soon"), "not of the form 95.5"),
        ((a, a, "--seed-box", "1@0:0,0,50,50"), "for one video"),
        ((a, "--seed-box", "0,0,50,50"), "ANIMAL@FRAME"),
        ((a, "--seed-box", "1@5:0,0,50,50"), "outside the video"),
        ((a, "--seed-box", "1@0:500,0,50,50"), "inside the 128x96 frame"),
        ((a, "--seed-box", "1@1:0,0,50,50", "--start", 0.08), "frames count from 2 to 4"),
    ):
        result = run_cli("track", *arguments, "--out", out)
        assert result.exit_code and message in result.output, result.output
    assert not out.exists()


def test_seeded_range_keeps_video_frame_indices_through_gait_and_augment(
    tracker, horse_video, tmp_path, monkeypatch
):
    images = [frame.pixels for frame in Video(horse_video).frames()]
    pair = [np.hstack([image, image[:, ::-1]]) for image in images[:14]]
    video = write_test_video(
        tmp_path / "a.mp4", timestamps=40 * np.arange(14), draw=pair.__getitem__
    )
    open_calls, original_init = [], Video.__init__
    monkeypatch.setattr(
        Video, "__init__", lambda *args: open_calls.append(1) or original_init(*args)
    )
    seeds = [pettrack.Seed(1, 10, (256, 0, 256, 192))]
    out = tmp_path / "out"
    report = pettrack.measure_gait(video, out, model=tracker, start=0.4, animals=1, seeds=seeds)
    assert len(open_calls) == 1 and report.animals[0].usual.start == pytest.approx(0.4)
    table = pettrack.Poses.load(out).to_dataframe()
    assert set(table.frame) == {10, 11, 12, 13} and (table.x > 256).all()
    np.testing.assert_allclose(table.time, table.frame / 25)
    pettrack.augment(video, tmp_path / "hat.mp4", ["hat"], track=out)
    nearest_indices = [
        np.argmin([np.abs(frame.pixels.astype(int) - image).mean() for image in pair])
        for frame in Video(tmp_path / "hat.mp4").frames()
    ]
    assert nearest_indices == [10, 11, 12, 13]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_batch_leaves_no_process_and_resumes(model_loads, tmp_path, signal_number):
    write_video(tmp_path / "in/short.mp4")
    write_long_image_sequence(tmp_path / "in/long")
    out = tmp_path / "out"
    arguments = ["track", tmp_path / "in", "--out", out, *FAST_OPTIONS]
    with start_batch(*arguments) as batch:
        assert "short.mp4: written to" in batch.stdout.readline()
        processes, children = find_workers(batch), psutil.Process(batch.pid).children()
        (os.killpg if signal_number == signal.SIGINT else os.kill)(batch.pid, signal_number)
        stderr = batch.stderr.read()
        assert batch.wait() != 0
    assert len(processes) == 2 and "Traceback" not in stderr, stderr
    assert "leaked" not in stderr or signal_number == signal.SIGKILL, stderr
    assert ("Repeat the command to resume" in stderr) == (signal_number == signal.SIGINT)
    wait_until(lambda: not any(map(is_running, children)), timeout=30)
    assert not (out / "long").exists() and read_summary(out)[0]["status"] == "waiting"
    for index in range(2, LONG_FRAME_COUNT):
        (tmp_path / f"in/long/{index}.png").unlink()
    result = run_cli(*arguments)
    assert result.exit_code == 0 and "1 of them finished before" in result.output
    assert {path.name for path in out.glob("*/")} == {"long", "short"}


def test_worker_crash_fails_only_one_video(tmp_path):
    for name in ("long1", "long2"):
        write_long_image_sequence(tmp_path / "in" / name)
    write_video(tmp_path / "in/short.mp4")
    out = tmp_path / "out"
    with start_batch("track", tmp_path / "in", "--out", out, *FAST_OPTIONS) as batch:
        # The two largest inputs start first, and each creates its directory.
        wait_until(lambda: len(list(out.glob(".unfinished/*/"))) == 2)
        first_worker, second_worker = find_workers(batch)
        first_worker.kill()
        assert "failed: the worker process died" in batch.stdout.readline()
        assert "short.mp4: written to" in batch.stdout.readline()
        assert is_running(second_worker)
        second_worker.kill()
        _, stderr = batch.communicate(timeout=120)
    assert batch.returncode == 1 and "2 failed" in stderr and "Traceback" not in stderr
    assert [row["status"] for row in read_summary(out)] == ["failed", "failed", "done"]
