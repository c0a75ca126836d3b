"""The video commands keep partial results, and report errors and assumptions."""

from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import pettrack_train as pettrack
from pettrack_train.io.video.reader import Video
from support.clips import write_silent_video
from support.prediction import REAL_DATA_DIRECTORY, run_cli


@pytest.fixture(scope="module")
def frames(horse_video):
    return [frame.pixels for frame in Video(horse_video).frames()][:8]


@pytest.mark.parametrize(
    ("command", "writer", "description", "failed_file"),
    [
        ("track", "write_overlay", "the overlay", "overlay.mp4"),
        ("track", "write_dlc_predictions", "the tables", "keypoints.csv"),
        ("horse", "write_glb", "horse.glb", "horse.glb"),
    ],
)
def test_failed_output_keeps_track_and_other_outputs(
    frames, tmp_path, monkeypatch, command, writer, description, failed_file
):
    def fail_after_partial_write(*arguments, **_):
        path = next(argument for argument in arguments if isinstance(argument, Path))
        (path / failed_file if path.is_dir() else path).write_text("half")
        raise ValueError("no such codec")

    monkeypatch.setattr(f"pettrack_train.pipelines.outputs.{writer}", fail_after_partial_write)
    result = run_cli(
        command, write_silent_video(tmp_path / "a.mp4", frames[:3]), "--out", tmp_path / "out"
    )
    assert (
        result.exit_code == 1
        and f"{description} could not be written: ValueError: no such codec" in result.output
    )
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert {"overlay.mp4", "keypoints.csv", failed_file} - names == {failed_file}
    assert pettrack.Poses.load(tmp_path / "out").present.sum() == 3


def test_damaged_frame_has_empty_row_and_tracking_continues(frames, tmp_path):
    with av.open(tmp_path / "a.avi", "w") as container:
        stream = container.add_stream("mjpeg", 25, width=256, height=192, pix_fmt="yuvj420p")
        stream.codec_context.bit_rate = 10**7
        for index, pixels in enumerate(frames):
            (packet,) = stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24"))
            packet.update(bytes(packet.size) if index == 3 else bytes(packet))
            container.mux(packet)
    result = run_cli("track", tmp_path / "a.avi", "--out", tmp_path / "out", "--no-overlay")
    assert result.exit_code == 1 and "damaged at frame 3" in result.output
    assert np.flatnonzero(~pettrack.Poses.load(tmp_path / "out").present).tolist() == [3]


def test_frame_directory_has_assumed_rate_without_fps(frames, tmp_path):
    (tmp_path / "frames").mkdir()
    for index in range(3):
        Image.fromarray(frames[index]).save(tmp_path / "frames" / f"{9 + index}.png")
    command = ["track", tmp_path / "frames", "--no-overlay", "--model", "live", "--out"]
    assumed, explicit = (
        run_cli(*command, tmp_path / "a", "--animals", 2),
        run_cli(*command, tmp_path / "b", "--fps", 50),
    )
    assert "Assumed: 25 frames a second" in assumed.output and "Only 1 of the 2" in assumed.output
    assert "frames a second" not in explicit.output and "Only" not in explicit.output
    assert pettrack.Poses.load(tmp_path / "b").time.tolist() == [0, 0.02, 0.04]


def test_augment_identifies_video_by_content(frames, tmp_path):
    pettrack.track(
        write_silent_video(tmp_path / "a.mp4", frames[:2]), tmp_path / "track", overlay=False
    )
    transcoded = write_silent_video(
        tmp_path / "b.mp4", [frame.pixels for frame in Video(tmp_path / "a.mp4").frames()]
    )
    other = write_silent_video(tmp_path / "elsewhere.mp4", frames[6:]).replace(tmp_path / "a.mp4")
    options = ["--prop", "hat", "--track", tmp_path / "track", "--out", tmp_path / "hat.mp4"]
    rejected = run_cli("augment", other, *options)
    assert rejected.exit_code == 1 and "the track of another video" in rejected.output
    assert run_cli("augment", transcoded, *options).exit_code == 0


@pytest.mark.parametrize("options", [[], ["--no-refine"]])
def test_horse_command_rejects_camel(tmp_path, options):
    if not (video := REAL_DATA_DIRECTORY.parent / "inputs" / "video" / "camel.mp4").exists():
        pytest.skip("needs the videos of ../shared")
    result = run_cli("horse", video, "--out", tmp_path, *options)
    assert result.exit_code == 1 and "no horse was found" in result.output
