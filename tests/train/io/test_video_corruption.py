"""Truncated and corrupt videos yield their readable frames and report the missing ones."""

import numpy as np
import pytest

from pettrack_train.errors import PetTrackError
from pettrack_train.io.video.reader import Video, is_video, sample_frames
from support.clips import (
    BEEP_TIME,
    CONSTANT_RATE_TIMESTAMPS,
    decode_frame_index,
    draw_frame,
    find_beep_times,
    find_packet_spans,
    transcode_video,
    write_test_video,
    zero_bytes,
)

AUDIO = {"codec": "libmp3lame", "rate": 44_100}
CONTAINERS = {
    "a.mp4": {"muxer": {"movflags": "faststart"}, "sound": AUDIO},
    "fragments.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "a.mkv": {"sound": AUDIO},
    "live.webm": {"codec": "libvpx", "muxer": {"live": "1"}},
    "a.avi": {"codec": "mpeg4", "sound": AUDIO},
    "a.wmv": {"codec": "wmv2"},
    "a.flv": {"sound": AUDIO},
    "a.MTS": {"sound": {"codec": "ac3"}},
    "a.mpg": {"codec": "mpeg2video"},
}
NO_B_FRAMES = {"bf": "0", "g": "5"}


def draw_noisy_frame(frame_index):
    pixels = draw_frame(frame_index)
    pixels[:32, 32:] = np.random.default_rng(frame_index).integers(0, 256, (32, 96, 1))
    return pixels


@pytest.mark.parametrize("name", CONTAINERS)
def test_truncation_is_reported_only_for_truncated_file(tmp_path, name):
    path = write_test_video(tmp_path / name, draw=draw_noisy_frame, **CONTAINERS[name])
    content = path.read_bytes()
    video = Video(path)
    assert len(list(video.frames())) == 30 and video.stopped is None
    for fraction in np.random.default_rng(0).uniform([0.4, 0.6, 0.8], [0.6, 0.8, 0.99]):
        path.write_bytes(content[: int(fraction * len(content)) | 1])
        video = Video(path)
        count = len(list(video.frames()))
        assert count == pytest.approx(30 * fraction, abs=6)
        assert video.stopped.startswith(f"{path} is cut short: it stops after frame {count - 1},")
    assert len(list(transcode_video(video).frames())) == count


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_missing_last_frame_is_reported_as_truncation(tmp_path, name):
    path = write_test_video(tmp_path / name, "mjpeg", muxer=CONTAINERS[name].get("muxer", {}))
    path.write_bytes(path.read_bytes()[: find_packet_spans(path)[-2][1]])
    video = Video(path)
    assert len(list(video.frames())) == 29
    assert video.stopped == f"{path} is cut short: it stops after frame 28, at 1.16 s"


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
@pytest.mark.parametrize("trailer", [bytes(999), b"Recorded by a camera, which signs its files"])
def test_camera_trailer_is_not_an_error(tmp_path, name, trailer):
    path = write_test_video(tmp_path / name, **CONTAINERS[name])
    path.write_bytes(path.read_bytes() + trailer)
    video = Video(path)
    assert len(list(video.frames())) == 30 and video.stopped is None


@pytest.mark.parametrize("corrupt_index", [9, 28, 29])
@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mjpeg")]
)
def test_corrupt_packet_loses_one_frame_and_is_reported(tmp_path, name, codec, corrupt_index):
    path = write_test_video(
        tmp_path / name, codec, encoder=NO_B_FRAMES, sound={"codec": "pcm_s16le"}
    )
    video = Video(zero_bytes(path, *find_packet_spans(path)[corrupt_index]))
    frames = list(video.frames())
    np.testing.assert_allclose([frame.time for frame in frames], CONSTANT_RATE_TIMESTAMPS / 1000)
    assert [frame.number for frame in frames if frame.lost] == [corrupt_index]
    assert (
        decode_frame_index(frames[corrupt_index]) == corrupt_index - 1
        and decode_frame_index(frames[20]) == 20
    )
    assert video.stopped == f"{path} is damaged at frame {corrupt_index}, counting from 0"
    assert find_beep_times(transcode_video(video)) == pytest.approx([BEEP_TIME], abs=0.005)


def test_corrupt_first_frame_loses_frames_until_next_keyframe(tmp_path):
    path = write_test_video(tmp_path / "a.mp4", encoder=NO_B_FRAMES)
    video = Video(zero_bytes(path, *find_packet_spans(path)[0]))
    assert [decode_frame_index(frame) for frame in video.frames()] == [5] * 5 + list(range(5, 30))
    assert "frames 0 to 4," in video.stopped and is_video(path)


@pytest.mark.parametrize("name", ["a.mkv", "a.MTS", "a.avi", "a.flv", "live.webm"])
def test_zeroed_container_range_is_reported(tmp_path, name):
    path = write_test_video(tmp_path / name, draw=draw_noisy_frame, **CONTAINERS[name])
    size = path.stat().st_size
    video = Video(zero_bytes(path, size // 2, size * 6 // 10))
    assert len(list(video.frames())) > 12 and "is damaged" in video.stopped


def test_recording_that_starts_mid_gop_is_complete(tmp_path):
    path = write_test_video(tmp_path / "a.ts", draw=draw_noisy_frame, encoder=NO_B_FRAMES)
    path.write_bytes(path.read_bytes()[path.stat().st_size // 10 // 188 * 188 :])
    video = Video(path)
    assert (
        list(map(decode_frame_index, video.frames())) == list(range(5, 30))
        and video.stopped is None
    )


def test_raw_stream_with_leading_b_frames_is_complete(tmp_path):
    path = write_test_video(tmp_path / "a.m2v", "mpeg2video", encoder={"bf": "2", "g": "9"})
    content = path.read_bytes()
    path.write_bytes(content[content.index(b"\0\0\1\xb3", 1) :])
    video = Video(path)
    np.testing.assert_allclose(
        [frame.time for frame in video.frames()], CONSTANT_RATE_TIMESTAMPS[:21] / 1000
    )
    assert video.stopped is None


def test_sample_frames_skips_corrupt_frame_and_warns(tmp_path, caplog):
    path = write_test_video(tmp_path / "a.avi", "mjpeg")
    zero_bytes(path, *find_packet_spans(path)[14])
    greens = [pixels[-1, -1, 1] for pixels in sample_frames(path, 3)]
    assert greens == pytest.approx([draw_frame(index)[-1, -1, 1] for index in (0, 15, 29)], abs=2)
    assert "damaged at frame 14" in caplog.text


def test_random_corruption_gives_frames_or_pettrack_error(tmp_path):
    rng = np.random.default_rng(0)
    readable_count = 0
    for name, options in CONTAINERS.items():
        path = write_test_video(tmp_path / name, **options)
        original = np.frombuffer(path.read_bytes(), np.uint8)
        for _ in range(4):
            content = original.copy()
            content[rng.integers(len(content), size=5)] = rng.integers(256, size=5)
            path.write_bytes(content.tobytes())
            try:
                video = Video(path)
            except PetTrackError:
                continue
            frames = list(video.frames())
            assert (np.diff([frame.time for frame in frames]) > 0).all()
            assert {frame.pixels.shape[1::-1] for frame in frames} == {video.size}
            assert video.has_audio or video.sound(8000) is None
            readable_count += 1
    assert readable_count > 25
