"""``pettrack live``, on files and on streams that the tests serve on loopback."""

import io
import json
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Event, Thread

import av
import numpy as np
import pytest
from PIL import Image

import pettrack_train as pettrack
from pettrack_train.core.camera import create_camera
from pettrack_train.io.streams import source as sources
from pettrack_train.io.streams.latest_frame import LatestFrameReader
from pettrack_train.io.streams.source import LiveSource
from pettrack_train.io.video.reader import Video
from pettrack_train.tracking.config import TrackConfig
from pettrack_train.tracking.live.filtering import AdaptiveLowPass, PoseFilter
from support.clips import VARIABLE_RATE_TIMESTAMPS, draw_frame, write_test_video
from support.prediction import run_cli
from support.tracks import project_to_pixels

ZERO_LATENCY = {"tune": "zerolatency"}


@pytest.fixture(scope="module")
def tracker():
    return pettrack.Tracker("live")


@pytest.fixture(scope="module")
def frames(horse_video):
    return [frame.pixels for frame in Video(horse_video).frames()]


@contextmanager
def serve_stream(chunks, stall_at_end=False, content_type="video/mp2t"):
    """Send one chunk every 40 ms to one client, and yield the URL."""
    done = Event()

    class Sender(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            with suppress(ConnectionError):
                for chunk in chunks:
                    self.wfile.write(chunk)
                    done.wait(0.04)
            if stall_at_end:
                done.wait()

    with HTTPServer(("127.0.0.1", 0), Sender) as server:
        Thread(target=server.handle_request, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/live"
        finally:
            done.set()


def encode_transport_stream(directory, draw=draw_frame, count=32):
    """Return the bytes of each frame of an MPEG-TS."""
    path = write_test_video(
        directory / "a.ts", timestamps=40 * np.arange(count), draw=draw, encoder=ZERO_LATENCY
    )
    with av.open(path) as file:
        starts = [packet.pos for packet in file.demux() if packet.size]
    content = path.read_bytes()
    return [
        content[start_byte:stop_byte]
        for start_byte, stop_byte in zip([0, *starts[1:]], [*starts[1:], None], strict=True)
    ]


def decode_index(pixels):
    return round((pixels[48:, 48:, 1].mean() - 39) / 5)


def read_latest_frames(source, timeout=30):
    with closing(LatestFrameReader(LiveSource(source, timeout))) as reader:
        for received, pixels in reader.iterate_frames():
            yield received, decode_index(pixels)


def test_file_plays_in_real_time_with_its_indices_and_times(tmp_path):
    path = write_test_video(tmp_path / "a.mkv", timestamps=VARIABLE_RATE_TIMESTAMPS)
    for received, decoded_index in read_latest_frames(path):
        assert time.perf_counter() >= received.arrival_time - 0.002
        assert decoded_index == received.number and received.time == pytest.approx(
            VARIABLE_RATE_TIMESTAMPS[decoded_index] / 1000
        )
        if received.number == 39:
            break
    assert decoded_index == 39


def test_slow_consumer_gets_latest_frame(tmp_path):
    indices = []
    for received, _ in read_latest_frames(write_test_video(tmp_path / "a.mp4")):
        indices.append(received.number)
        time.sleep(0.4)
    assert len(indices) <= 7 and indices[-1] == 29


def test_slow_decoding_skips_to_next_keyframe(tmp_path, monkeypatch):
    decode_packet = sources.decode_packet
    monkeypatch.setattr(
        sources, "decode_packet", lambda *arguments: time.sleep(0.2) or decode_packet(*arguments)
    )
    path = write_test_video(tmp_path / "a.mp4", timestamps=40 * np.arange(42), encoder={"g": "38"})
    received_frames = list(LiveSource(path, 1).receive_frames(Event()))
    indices = [item.number for item in received_frames]
    assert indices[0] == 0 and 38 in indices and 37 not in indices
    assert [
        decode_index(item.frame.to_ndarray(format="rgb24")) for item in received_frames
    ] == indices
    assert [item.time for item in received_frames] == pytest.approx(np.array(indices) / 25)


def test_decoding_catches_up_after_stall(tmp_path):
    indices = []
    for received in LiveSource(
        write_test_video(tmp_path / "a.mp4", encoder={"g": "250"}), 1
    ).receive_frames(Event()):
        indices.append(received.number)
        time.sleep(0.8 * (received.number == 2))
    assert indices == list(range(30))


def test_stalled_stream_raises_timeout_error(tmp_path):
    with serve_stream(encode_transport_stream(tmp_path), stall_at_end=True) as url:
        observed = []
        with pytest.raises(pettrack.PetTrackError, match="no frame for 2 s"):
            observed.extend(read_latest_frames(url, timeout=2))
    assert observed and all(
        received.number == decoded_index for received, decoded_index in observed
    )


def test_mjpeg_stream_is_timed_by_arrival():
    def encode_part(frame_index):
        Image.fromarray(draw_frame(frame_index)).save(content := io.BytesIO(), "jpeg")
        header = f"--x\r\nContent-Type: image/jpeg\r\nContent-Length: {content.tell()}\r\n\r\n"
        return [header.encode() + content.getvalue() + b"\r\n", b"", b""]

    chunks = [chunk for frame_index in range(25) for chunk in encode_part(frame_index)]
    with serve_stream(chunks, content_type="multipart/x-mixed-replace;boundary=x") as url:
        (before, _), (last, decoded_index) = list(read_latest_frames(url))[-2:]
    assert decoded_index == last.number == 24
    assert last.time - before.time == pytest.approx(
        last.arrival_time - before.arrival_time, abs=0.001
    )


def test_camera_is_read_as_rgb_and_released(monkeypatch):
    events = []

    class Camera:
        def __init__(self, frame_index):
            events.append(frame_index)

        def isOpened(self):
            return events[-1] == 7

        def read(self):
            time.sleep(0.01)
            return True, draw_frame(3)[..., ::-1].copy()

        def release(self):
            events.append("released")

    monkeypatch.setattr(sources.cv2, "VideoCapture", Camera)
    with closing(LatestFrameReader(LiveSource(7, 30))) as reader:
        np.testing.assert_array_equal(next(reader.iterate_frames())[1], draw_frame(3))
    assert events == [7, "released"]
    with pytest.raises(pettrack.PetTrackError, match="cannot open camera 8"):
        next(read_latest_frames("8"))


def test_invalid_source_errors_omit_credentials(tmp_path):
    (tmp_path / "a.mp4").write_text("no video")
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed_socket.getsockname()[1]}"
        for source, cause in (
            (tmp_path / "b.mp4", "is not a file, a URL or a camera"),
            (tmp_path / "a.mp4", "cannot read"),
            (f"http://me:secret@{host}/a?key=secret", f"cannot read http://{host}: "),
        ):
            with pytest.raises(pettrack.PetTrackError, match=cause) as raised:
                next(read_latest_frames(source))
            assert "secret" not in str(raised.value)
    assert "--timeout must be in" in run_cli("live", tmp_path / "a.mp4", "--timeout", 0).output


def test_low_pass_reduces_jitter_and_follows_motion():
    times = np.arange(200) / 25
    ground_truth = np.stack([0 * times, 0.3 * np.sin(4 * np.pi * times)], axis=1)[..., None]
    observed = ground_truth + np.random.default_rng(0).normal(0, 0.003, ground_truth.shape)
    low_pass = AdaptiveLowPass(2, 0.01)
    errors = (np.array(list(map(low_pass, observed, times, strict=False))) - ground_truth)[
        10:, :, 0
    ]
    assert errors[:, 0].std() < 0.002 and np.abs(errors[:, 1]).max() < 0.015


def test_served_stream_gives_2d_and_3d_pose(tracker, horse_clips, frames, tmp_path):
    dataset = pettrack.ShardDataset(horse_clips)
    first = dataset.read(0)
    options = {"focal": float(first.K[0, 0]), "withers_height": float(first.withers_height[0])}
    with (
        serve_stream(encode_transport_stream(tmp_path, frames.__getitem__)) as url,
        pettrack.live(url, model=tracker, animals=1, **options) as session,
    ):
        results = list(session)
    assert results[-1].number == 31 == session.latency.frames + session.latency.dropped - 1
    assert session.latency.median == pytest.approx(np.median([item.latency for item in results]))
    for result in results:
        (pose,), ground_truth = result.animals.values(), dataset.read(result.number)
        pixel_errors = np.linalg.norm(pose.keypoints_2d - ground_truth.keypoints_2d[0], axis=1)
        assert (
            np.mean(pixel_errors < 0.1 * ground_truth.bbox[0, 2]) > 0.8 and pose.species == "horse"
        )
        reprojection_errors = np.linalg.norm(
            project_to_pixels(ground_truth.K, pose.keypoints_3d) - pose.keypoints_2d, axis=1
        )
        assert np.median(reprojection_errors) < 2
        assert pose.keypoints_3d[0, 2] == pytest.approx(
            ground_truth.keypoints_3d[0, 0, 2], rel=0.25
        )


def test_pose_filter_smooths_trunk(tracker, frames):
    camera = create_camera(frames[0].shape[1::-1])
    associator = tracker.create_live_associator(camera, TrackConfig(animals=1))
    pose_filter = PoseFilter(tracker.estimator.model, camera, 1)
    raw, smoothed = [], []
    for frame_index, pixels in enumerate(frames[:16]):
        (estimate,) = associator.step(pixels, frame_index / 25).values()
        raw.append(estimate.compute_points_camera(camera)[:4])
        smoothed.append(
            pose_filter.update(estimate, frame_index, frame_index / 25, 0).keypoints_3d[:4]
        )
    before, after = (np.abs(np.diff(item, 2, axis=0)).mean() for item in (raw, smoothed))
    assert after < 0.6 * before


@pytest.mark.parametrize(
    ("frame_index", "timestamp", "shot", "is_new_segment"),
    [
        (1, 0.04, 0, False),
        (1, 0.3, 0, False),
        (5, 0.2, 0, False),
        (8, 0.3, 0, True),
        (1, 0.04, 1, True),
    ],
)
def test_pose_filter_restarts_at_segment_boundary(
    tracker, frames, frame_index, timestamp, shot, is_new_segment
):
    camera = create_camera(frames[0].shape[1::-1])
    associator = tracker.create_live_associator(camera, TrackConfig(animals=1))
    (estimate,) = associator.step(frames[0], 0).values()
    pose_filter = PoseFilter(tracker.estimator.model, camera, 1)
    pose_filter.update(estimate, 0, 0, 0)
    shifted = replace(estimate, points=estimate.points + 0.1)
    pose = pose_filter.update(shifted, frame_index, timestamp, shot)
    assert np.array_equal(pose.keypoints_2d, shifted.points) == is_new_segment


def start_cli(*arguments):
    command = [sys.executable, "-m", "pettrack_train", "live", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("ending", ["Ctrl-C", "closed pipe"])
def test_cli_prints_only_json_and_exits_cleanly(frames, tmp_path, ending):
    path = write_test_video(
        tmp_path / "a.mp4", timestamps=500 * np.arange(120), draw=lambda index: frames[index % 2]
    )
    with start_cli(path) as live:
        lines = [json.loads(live.stdout.readline()) for _ in range(2)]
        if ending == "Ctrl-C":
            live.send_signal(signal.SIGINT)
            lines += map(json.loads, live.stdout)
        live.stdout.close()
        messages = live.stderr.read()
    assert live.returncode == 0 and messages.count("\n") == 1 and "99th percentile" in messages
    (animal,) = lines[0]["animals"]
    assert np.shape(animal["keypoints_3d"]) == (len(lines[0]["keypoint_names"]), 3)
    assert lines[1]["frame"] == lines[0]["frame"] + lines[1]["dropped"] + 1 < 100


def test_window_displays_frame_and_closes_on_key():
    pytest.importorskip("tkinter")
    if not shutil.which("xvfb-run"):
        pytest.skip("needs xvfb-run")
    script = """
import numpy as np
from pettrack_train.tracking.live.result import LiveFrame
from pettrack_train.tracking.live.window import PreviewWindow
window = PreviewWindow()
pixels = np.full((1080, 1920, 3), (9, 99, 199), np.uint8)
window.show_frame(LiveFrame(0, 0, 0, 0, {}, pixels), None)
assert window._image.get(959, 539) == (9, 99, 199) and window.is_open
window._root.focus_force()
window._root.update()
window._root.event_generate("q")
assert not window.is_open
window.close()
"""
    subprocess.run(["xvfb-run", "-a", sys.executable, "-c", script], check=True)


def test_window_without_display_is_rejected(tmp_path, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("other systems always have a screen")
    monkeypatch.delenv("DISPLAY", raising=False)
    result = run_cli("live", write_test_video(tmp_path / "a.mp4"), "--window")
    assert result.exit_code == 1 and "--window" in result.stderr and not result.stdout


def test_closed_loop_example(frames, tmp_path, monkeypatch, capsys):
    shifted = np.hstack([np.full_like(frames[0], 120), frames[0]])
    path = write_test_video(tmp_path / "a.mp4", timestamps=[0], draw=lambda _: shifted)
    monkeypatch.setattr(sys, "argv", ["closed_loop", str(path)])
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "closed_loop.py"))
    assert capsys.readouterr().out.startswith("0.00 s: in\nMedian latency")
