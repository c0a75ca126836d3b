"""Exposure time estimation from motion blur."""

import numpy as np
import pytest

from pettrack_train.io.track_file import open_sequence
from pettrack_train.io.video.reader import Video
from pettrack_train.io.video.writer import write_clip
from pettrack_train.props.exposure import measure_exposure
from support.prop_scenes import (
    ACCELERATING_OFFSETS,
    FRAME_RATE,
    render_blurred_frames,
    write_static_track,
)


def measure_shutter_fraction(directory, shutter, slide=ACCELERATING_OFFSETS, **scene):
    write_static_track(directory / "track.h5", frames=len(slide), slide=slide, **scene)
    images = render_blurred_frames(directory / "track.h5", shutter)
    write_clip(directory / "a.mp4", images, FRAME_RATE, np.zeros(0, np.int16), 16_000)
    with open_sequence(directory) as sequence:
        return FRAME_RATE * measure_exposure(sequence, Video(directory / "a.mp4").frames())


@pytest.mark.parametrize("shutter", [0.0, 0.4, 0.8])
@pytest.mark.parametrize("breed", ["shepherd", "greyhound"])
def test_exposure_is_measured_from_accelerating_legs(tmp_path, breed, shutter):
    assert measure_shutter_fraction(tmp_path, shutter, breed=breed) == pytest.approx(
        shutter, abs=0.15
    )


def test_static_animal_gives_zero_exposure(tmp_path):
    assert measure_shutter_fraction(tmp_path, 0.8, np.zeros(5)) == 0


def test_single_frame_gives_zero_exposure(tmp_path):
    write_static_track(tmp_path / "track.h5")
    write_clip(
        tmp_path / "a.mp4", [np.zeros((160, 200, 3), np.uint8)], FRAME_RATE, np.zeros(0), 16_000
    )
    with open_sequence(tmp_path) as sequence:
        assert measure_exposure(sequence, Video(tmp_path / "a.mp4").frames()) == 0
