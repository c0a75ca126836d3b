"""Directories of numbered images as videos."""

import pytest
from PIL import Image

from pettrack_train.errors import PetTrackError
from pettrack_train.io.video.reader import Video
from support.clips import write_test_video


def write_images(directory, names):
    for name in names:
        Image.new("RGB", (16, 16)).save(directory / f"{name}.jpg")


@pytest.mark.parametrize(
    ("pattern", "numbers", "offsets"),
    [
        ("frame{}", [7, 8, 10, 11, 15], [0, 1, 3, 4, 8]),
        ("cam2_{:04}_v1", [1, 3, 5, 6], [0, 2, 4, 5]),
        ("{}", [0, 5, 10, 20], [0, 1, 2, 4]),
        ("{}ms", [0, 33, 67, 100, 167], [0, 1, 2, 3, 5]),
        ("only{}", [3], [0]),
    ],
)
def test_timestamps_follow_file_numbers(tmp_path, pattern, numbers, offsets):
    write_images(tmp_path, map(pattern.format, numbers))
    video = Video(tmp_path, fps=15)
    assert [frame.time * 15 for frame in video.frames()] == pytest.approx(offsets)
    assert video.last_timestamp * 15 == offsets[-1] and video.stopped is None
    assert video.between(offsets[-1] / 15, None).first_frame == len(offsets) - 1


@pytest.mark.parametrize(
    ("pattern", "count", "video_name"),
    [
        ("IMG_{:04}", 10, "MVI_0011"),
        ("DSC{:05}", 30, "MOV00031"),
        ("PXL_2024_{:09}", 4, "PXL_2024_000000009"),
    ],
)
def test_camera_card_is_not_image_sequence(tmp_path, pattern, count, video_name):
    write_images(tmp_path, map(pattern.format, range(1, count + 1)))
    write_test_video(tmp_path / f"{video_name}.MP4")
    with pytest.raises(PetTrackError, match=f"{video_name}.MP4"):
        Video(tmp_path)


@pytest.mark.parametrize(
    ("pattern", "count", "video_name"),
    [("frame{:04}", 5, "walk"), ("MVI_0011_{:04}", 5, "MVI_0011"), ("{:04}", 30, "MVI_0011")],
)
def test_frames_next_to_their_source_are_image_sequence(tmp_path, pattern, count, video_name):
    write_images(tmp_path, map(pattern.format, range(count)))
    write_test_video(tmp_path / f"{video_name}.mp4")
    assert Video(tmp_path).frame_count == count
