"""``--start`` and ``--end``: a range has the full video's frames, timestamps and audio."""

import numpy as np
import pytest
from PIL import Image

from pettrack_train.errors import PetTrackError
from pettrack_train.io.video import decoder
from pettrack_train.io.video.reader import Video
from support.clips import (
    BEEP_TIME,
    VARIABLE_RATE_TIMESTAMPS,
    decode_frame_index,
    draw_frame,
    find_beep_times,
    find_packet_spans,
    transcode_video,
    write_test_video,
    zero_bytes,
)

LONG_TIMESTAMPS = 40 * np.arange(42)
OPEN_GOP = {"g": "6", "x264-params": "scenecut=0:open-gop=1:b-adapt=0:bframes=2"}
ENCODINGS = {
    "a.mp4": ("libx264", LONG_TIMESTAMPS, {"g": "6"}),
    "open.mp4": ("libx264", LONG_TIMESTAMPS, OPEN_GOP),
    "uneven.mkv": ("libx264", VARIABLE_RATE_TIMESTAMPS, {"g": "6"}),
    "a.ts": ("libx264", LONG_TIMESTAMPS, OPEN_GOP),
    "hevc.mp4": ("libx265", LONG_TIMESTAMPS, {"g": "6"}),
    "a.mpg": ("mpeg2video", None, {"g": "6", "bf": "2"}),
    "sparse.mpg": ("libx264", None, {"g": "6"}),
    "a.avi": ("mpeg4", None, {"g": "6", "bf": "2"}),
    "plain.h264": ("libx264", None, {"g": "6", "bf": "0"}),
    "open.h264": ("libx264", None, OPEN_GOP),
}


def describe_frames(video):
    return [
        (video.first_frame + f.number, f.time, decode_frame_index(f), f.lost)
        for f in video.frames()
    ]


@pytest.mark.parametrize("name", ENCODINGS)
def test_range_has_same_frames_as_full_video(tmp_path, name):
    codec, timestamps, encoder = ENCODINGS[name]
    timing = {} if timestamps is None else {"timestamps": timestamps}
    video = Video(write_test_video(tmp_path / name, codec, encoder=encoder, **timing))
    all_frames = describe_frames(video)
    for first in (1, 13, 17, 18, 19, 23, len(all_frames) - 1):
        part = video.between(round(all_frames[first][1], 3), None)
        assert describe_frames(part) == all_frames[first:] and part.stopped is None
    assert (
        describe_frames(video.between(all_frames[19][1] + 0.005, all_frames[25][1]))
        == all_frames[20:25]
    )


def test_mpeg_ps_frames_with_equal_timestamps_are_evenly_spaced(tmp_path):
    video = Video(write_test_video(tmp_path / "a.mpg"))
    assert [frame.time for frame in video.frames()] == pytest.approx(np.arange(30) / 25)


def test_packets_outside_range_are_not_decoded(tmp_path, monkeypatch):
    path = write_test_video(
        tmp_path / "a.mp4", timestamps=40 * np.arange(300), draw=lambda n: draw_frame(n % 40)
    )
    video, packets, decode_packet = Video(path), [], decoder.decode_packet
    monkeypatch.setattr(
        decoder, "decode_packet", lambda *arguments: packets.append(1) or decode_packet(*arguments)
    )
    assert [decode_frame_index(frame) for frame in video.between(8, 8.2).frames()] == [
        0,
        1,
        2,
        3,
        4,
    ]
    assert len(packets) < 60


def test_skipped_frames_do_not_shift_indices(tmp_path):
    path = write_test_video(
        tmp_path / "a.avi", "mpeg4", draw=lambda n: draw_frame(max(n, 8))[:16, :16].copy()
    )
    video = Video(path)
    assert video._source.index.is_empty[:8].any()
    all_frames = [(frame.number, frame.time) for frame in video.frames()]
    part = video.between(all_frames[22][1], None)
    assert [(part.first_frame + f.number, f.time) for f in part.frames()] == all_frames[22:]


def test_only_damage_inside_range_is_reported_with_file_indices(tmp_path):
    path = write_test_video(tmp_path / "a.avi", "mjpeg")
    zero_bytes(path, *find_packet_spans(path)[20])
    for start, end, is_damaged in ((0.2, 0.8, False), (0.84, None, False), (0.8, 1, True)):
        part = Video(path).between(start, end)
        assert sum(frame.lost for frame in part.frames()) == is_damaged
        assert "frame 20," in part.stopped if is_damaged else part.stopped is None


@pytest.mark.parametrize("fps", [None, 50])
def test_audio_is_synchronized_and_ends_with_range(tmp_path, fps):
    sound = {"codec": "aac", "start": 2.0, "seconds": 2}
    path = write_test_video(
        tmp_path / "a.mp4", timestamps=100 * np.arange(40), rate=10, sound=sound
    )
    copy = transcode_video(Video(path, fps).between(2.2, 3.2))
    speed = fps / 10 if fps else 1
    assert [decode_frame_index(frame) for frame in copy.frames()] == pytest.approx(
        range(22, 32), abs=1
    )
    assert find_beep_times(copy) == pytest.approx([(2 + BEEP_TIME - 2.2) / speed], abs=0.01)
    assert len(copy.sound(1000)) == pytest.approx(1000 / speed, abs=30)


def test_frame_directory_range_uses_supplied_frame_rate(tmp_path):
    for index in range(12):
        Image.fromarray(draw_frame(index)).save(tmp_path / f"{index}.png")
    assert describe_frames(Video(tmp_path, 10).between(0.3, 0.5)) == [
        (3, 0.3, 3, False),
        (4, 0.4, 4, False),
    ]


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        (1.2, None, "no frame from 1.2 s; its last is at 1.16 s"),
        (0.01, 0.02, "no frame from 0.01 s to 0.02 s"),
        (-1, None, "--start is in seconds"),
        (float("nan"), None, "--start is in seconds"),
        (0.5, 0.5, "--end is in seconds, after the start"),
    ],
)
def test_empty_or_invalid_range_is_rejected(tmp_path, start, end, message):
    with pytest.raises(PetTrackError, match=message):
        Video(write_test_video(tmp_path / "a.mp4")).between(start, end)
