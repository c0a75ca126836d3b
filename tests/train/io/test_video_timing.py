"""Frames and audio keep their timestamps when read and when written."""

from fractions import Fraction

import av
import numpy as np
import pytest

from pettrack_train.errors import PetTrackError
from pettrack_train.io.video.reader import Video
from pettrack_train.io.video.writer import write_clip
from support.clips import (
    BEEP_TIME,
    CONSTANT_RATE_TIMESTAMPS,
    VARIABLE_RATE_TIMESTAMPS,
    compute_pixel_error,
    decode_frame_index,
    draw_frame,
    find_beep_times,
    transcode_video,
    write_test_video,
)

NTSC = Fraction(30_000, 1001)


def read_frame_times(video):
    return [frame.time for frame in video.frames()]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.mp4", {}),
        ("hevc.mp4", {"codec": "libx265", "form": "yuv420p10le"}),
        ("web.webm", {"codec": "libvpx-vp9"}),
        ("browser.webm", {"codec": "libvpx", "rate": 1000}),
    ],
)
def test_variable_rate_frames_keep_timestamps(tmp_path, name, options):
    video = Video(write_test_video(tmp_path / name, timestamps=VARIABLE_RATE_TIMESTAMPS, **options))
    for candidate in (video, transcode_video(video)):
        frames = list(candidate.frames())
        np.testing.assert_allclose(
            [frame.time for frame in frames], VARIABLE_RATE_TIMESTAMPS / 1000, atol=1e-4
        )
        assert (
            max(compute_pixel_error(frame.pixels, draw_frame(frame.number)) for frame in frames) < 6
        )
        assert candidate.rate == pytest.approx(3000 / 103, rel=1e-3) and candidate.frame_count == 40
        assert (
            candidate.stopped is None
            and candidate.sound(16_000) is None
            and not candidate.has_audio
        )


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.mkv", "libx264", NTSC),
        ("a.avi", "libx264", 30),
        ("b.avi", "mpeg4", 30),
        ("a.mpg", "mpeg2video", NTSC),
        ("a.h264", "libx264", 60),
        ("a.hevc", "libx265", NTSC),
        ("a.m2v", "mpeg2video", 30),
    ],
)
def test_constant_rate_frames_have_exact_rate_and_order(tmp_path, name, codec, rate):
    video = Video(write_test_video(tmp_path / name, codec, rate=rate, encoder={"bf": "2"}))
    np.testing.assert_allclose(read_frame_times(video), np.arange(30) / float(rate), atol=6e-4)
    greens = [frame.pixels[48:, 48:, 1].mean() for frame in video.frames()]
    assert (np.diff(greens) > 0).all()
    assert (video.rate, video.rate_assumed, video.stopped) == (rate, False, None)


def test_dv_has_ntsc_rate(tmp_path):
    black = np.zeros((480, 720, 3), np.uint8)
    options = {"draw": lambda _: black, "rate": NTSC, "form": "yuv411p"}
    video = Video(write_test_video(tmp_path / "a.dv", "dvvideo", **options))
    assert (video.rate, len(read_frame_times(video)), video.stopped) == (NTSC, 30, None)


def test_reordered_frames_with_decode_order_timestamps(tmp_path):
    encoder = {"x264-params": "b-adapt=0"}
    video = Video(write_test_video(tmp_path / "a.mkv", encoder=encoder, stamped_by_packet=True))
    np.testing.assert_allclose(read_frame_times(video), CONSTANT_RATE_TIMESTAMPS / 1000)
    assert video.stopped is None


@pytest.mark.parametrize(
    ("name", "codec", "encoder"),
    [("a.mjpeg", "mjpeg", {}), ("a.hevc", "libx265", {"x265-params": "vui-timing-info=0"})],
)
def test_untimed_stream_has_assumed_rate_and_accepts_fps(tmp_path, name, codec, encoder):
    path = write_test_video(tmp_path / name, codec, rate=60, encoder=encoder)
    assert (Video(path).rate, Video(path).rate_assumed) == (25, True)
    video = Video(path, fps=59.94)
    np.testing.assert_allclose(read_frame_times(video), np.arange(30) / 59.94)
    assert not video.rate_assumed


@pytest.mark.parametrize("fps", [0, -1, float("nan"), float("inf")])
def test_invalid_fps_is_rejected(tmp_path, fps):
    with pytest.raises(PetTrackError, match="frame rate must be"):
        Video(tmp_path, fps)


def test_audio_stays_synchronized_when_retimed(tmp_path):
    video = Video(write_test_video(tmp_path / "a.mp4", sound={"codec": "aac"}), fps=50)
    for candidate in (video, transcode_video(video)):
        np.testing.assert_allclose(read_frame_times(candidate), np.arange(30) / 50)
        assert find_beep_times(candidate) == pytest.approx([BEEP_TIME / 2], abs=0.005)


@pytest.mark.parametrize(
    ("name", "codec", "audio"),
    [
        ("a.mp4", "libx264", {"codec": "aac"}),
        ("a.mov", "libx264", {"codec": "pcm_s24le", "rate": 96_000, "layout": "7.1"}),
        ("b.mkv", "libx264", {"codec": "pcm_s16le", "layout": "9 channels"}),
        ("a.MTS", "libx264", {"codec": "ac3", "layout": "5.1(side)"}),
        ("a.wmv", "wmv2", {"codec": "wmav2", "rate": 44_100}),
        ("a.avi", "mjpeg", {"codec": "pcm_u8", "rate": 8000}),
        ("a.mkv", "mpeg4", {"codec": "libmp3lame", "rate": 11_025}),
        ("gap.mkv", "libx264", {"codec": "libopus", "gap": (0.1, 0.3)}),
        ("gap.ts", "libx264", {"codec": "ac3", "gap": (0.0, 0.45)}),
        ("long.mkv", "libx264", {"codec": "flac", "seconds": 4}),
    ],
)
def test_audio_is_synchronized_for_every_codec(tmp_path, name, codec, audio):
    muxer = {"pes_payload_size": "0"} if name.endswith(".ts") else {}
    video = Video(write_test_video(tmp_path / name, codec, sound=audio, muxer=muxer))
    for candidate in (video, transcode_video(video)):
        assert find_beep_times(candidate) == pytest.approx([BEEP_TIME], abs=0.008)
        assert len(candidate.sound(1000)) == pytest.approx(
            1000 * audio.get("seconds", 1.2), abs=110
        )
        assert (
            len(read_frame_times(candidate)) == 30
            and candidate.stopped is None
            and candidate.has_audio
        )


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts", "a.flv"])
@pytest.mark.parametrize("audio_lead", [-0.3, 0.3])
def test_late_start_is_not_an_error_and_copy_starts_at_zero(tmp_path, name, audio_lead):
    audio = {"codec": "aac", "start": 5000 - audio_lead}
    video = Video(
        write_test_video(
            tmp_path / name, timestamps=CONSTANT_RATE_TIMESTAMPS + 5_000_000, sound=audio
        )
    )
    copy = transcode_video(video)
    for candidate in (video, copy):
        np.testing.assert_allclose(read_frame_times(candidate), CONSTANT_RATE_TIMESTAMPS / 1000)
        assert find_beep_times(candidate) == pytest.approx([BEEP_TIME - audio_lead], abs=0.005)
        assert candidate.stopped is None
    with av.open(str(copy.path)) as file:
        assert file.start_time == 0 and file.duration < 1.6 * av.time_base


@pytest.mark.parametrize("starts", [(0, 0, 0), (900, 20, 5000)])
def test_concatenated_recordings_have_continuous_timestamps(tmp_path, starts):
    content = b""
    for start in starts:
        audio = {"codec": "ac3", "start": start}
        content += write_test_video(
            tmp_path / "a.MTS", timestamps=CONSTANT_RATE_TIMESTAMPS + 1000 * start, sound=audio
        ).read_bytes()
    (tmp_path / "a.MTS").write_bytes(content)
    video = Video(tmp_path / "a.MTS")
    for candidate in (video, transcode_video(video)):
        np.testing.assert_allclose(read_frame_times(candidate), np.arange(90) / 25)
        assert find_beep_times(candidate) == pytest.approx(
            BEEP_TIME + 1.2 * np.arange(3), abs=0.008
        )
        assert candidate.stopped is None


def test_pause_is_preserved_and_excluded_from_rate(tmp_path):
    timestamps = CONSTANT_RATE_TIMESTAMPS + 20_000 * (CONSTANT_RATE_TIMESTAMPS > 500)
    video = Video(write_test_video(tmp_path / "a.mkv", timestamps=timestamps))
    np.testing.assert_allclose(read_frame_times(video), timestamps / 1000)
    assert (video.rate, video.stopped) == (25, None)


def test_excerpt_is_written_with_matching_audio(tmp_path):
    excerpt = transcode_video(
        Video(write_test_video(tmp_path / "a.mp4", sound={"codec": "aac"})), slice(10, 20)
    )
    assert list(map(decode_frame_index, excerpt.frames()))[::9] == pytest.approx([10, 19], abs=1)
    assert excerpt.start_timestamp == 0 and find_beep_times(excerpt) == pytest.approx(
        [BEEP_TIME - 0.4], abs=0.005
    )
    assert len(excerpt.sound(1000)) == pytest.approx(400, abs=25)


def test_written_clip_has_frame_rate_and_audio(tmp_path):
    audio = np.zeros(16_000, np.int16)
    audio[8000:8400] = 20_000 * np.sin(np.arange(400) / 3)
    write_clip(str(tmp_path / "a.mp4"), map(draw_frame, range(30)), 30_000 / 1001, audio, 16_000)
    video = Video(tmp_path / "a.mp4")
    assert video.rate == NTSC and len(read_frame_times(video)) == 30
    assert find_beep_times(video) == pytest.approx([0.5], abs=0.005)
