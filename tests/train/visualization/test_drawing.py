"""Skeleton, label and mesh drawing, and the colour space of written video."""

import av
import numpy as np
import pytest

from pettrack_train.core.kinematics import quaternions_to_matrices
from pettrack_train.io.track_file import open_sequence
from pettrack_train.io.video.writer import write_clip
from pettrack_train.visualization.meshes import make_mesh_painter
from pettrack_train.visualization.skeletons import LEFT_COLOR, RIGHT_COLOR
from pettrack_train.visualization.video_skeletons import SkeletonDrawer, draw_label
from support.tracks import project_to_pixels, write_ground_truth_track


def test_keypoints_are_drawn_at_their_position_and_low_confidence_is_hollow():
    canvas = np.zeros((400, 600, 3), np.uint8)
    points = np.array([[40, 300], [450, 50], [np.nan, np.nan], [1e12, -1e12], [550, 300]])
    drawer = SkeletonDrawer(["L_F_Paw", "Right eye", "nose", "tail", "left_ear"], [(0, 2)])
    drawer.draw(canvas, points, np.array([1, 1, 1, 1, 0.1]))
    assert (tuple(canvas[300, 40]), tuple(canvas[50, 450])) == (LEFT_COLOR, RIGHT_COLOR)
    rows, columns = np.nonzero(canvas[:, :250].any(axis=-1))
    assert (columns.mean(), rows.mean()) == pytest.approx((40, 300), abs=0.5)
    assert not canvas[300, 550].any() and canvas[290:310, 540:560].any()


@pytest.mark.parametrize(
    ("corner", "is_visible"), [((-9, -9), True), ((50, 20), True), ((99, 0), False)]
)
def test_label_is_clipped_to_canvas(corner, is_visible):
    canvas = np.zeros((30, 60, 3), np.uint8)
    draw_label(canvas, "1 horse", corner)
    assert (canvas.max() > 100) == is_visible


def test_mesh_covers_its_projected_vertices(tmp_path):
    write_ground_truth_track(tmp_path / "track.h5", 2, room=1.3)
    canvas = np.zeros((240, 320, 3), np.uint8)
    with open_sequence(tmp_path) as sequence:
        make_mesh_painter(sequence)(canvas, 0, 1)
        body, rotations = sequence.bodies[0], quaternions_to_matrices(sequence.rotations[0, 0])
        joints = sequence.keypoints_3d[0, 0, : len(rotations)]
    vertices = body.skin.pose_vertices(body.rest, joints, rotations)
    pixels = project_to_pixels(sequence.camera, vertices)
    x, y = pixels.round().astype(int).T
    rows, columns = np.nonzero(canvas.any(axis=2))
    assert canvas[y, x].any(axis=1).mean() > 0.99
    assert (np.ptp(columns), np.ptp(rows)) == pytest.approx(np.ptp(pixels, axis=0), abs=2)


def test_written_colors_round_trip_through_bt709(tmp_path):
    colors = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    image = colors.repeat(15, axis=0).repeat(15, axis=1)
    write_clip(tmp_path / "a.mp4", [image], 25, np.zeros(0, np.int16), 16_000)
    with av.open(tmp_path / "a.mp4") as file:
        decoded = next(file.decode(video=0)).to_ndarray(format="rgb24", src_colorspace="ITU709")
    assert np.abs(decoded[7::15, 7::15].astype(int) - colors).max() <= 6
