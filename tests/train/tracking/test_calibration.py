"""Background optical flow and focal length calibration."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from pettrack_train.core import crops
from pettrack_train.core.camera import compute_look_at_rotation, create_intrinsics
from pettrack_train.core.pose_sequence import PoseSequence, VideoMetadata
from pettrack_train.tracking.motion.focal import calibrate_focal_length, estimate_focal_length
from pettrack_train.tracking.optical_flow import CORNER_COUNT, BackgroundFlow
from support.estimates import create_estimates, create_store
from support.tracks import SKELETON, project_to_pixels
from support.world import RATE, SIZE, generate_clip


@pytest.mark.parametrize("size", [(300, 200), (1080, 1920)])
def test_flow_measures_background_in_frame_pixels(size):
    texture = np.random.default_rng(0).integers(0, 255, (60, 60, 3), np.uint8)
    before = cv2.resize(texture, size, interpolation=cv2.INTER_CUBIC)
    after = cv2.warpAffine(before, np.array([[1, 0, 6.5], [0, 1, -2.0]]), size)
    after[50:150, 100:200] = before[50:150, 100:200]
    flow, box = BackgroundFlow(), np.array([100.0, 50, 200, 150])
    assert np.isnan(flow.step(before, [box])).all()
    rows = flow.step(after, [box]).astype(float)
    rows = rows[np.isfinite(rows[:, 0])]
    assert len(rows) > 40 and not crops.is_inside_box(rows[:, :2], box).any()
    np.testing.assert_allclose(np.median(rows[:, 2:], axis=0), (6.5, -2), atol=0.1)


@pytest.mark.parametrize("size", [(8, 6), (640, 4)])
def test_blank_or_tiny_image_has_no_flow(size):
    flow, blank = BackgroundFlow(), np.zeros((*size[::-1], 3), np.uint8)
    assert np.isnan([flow.step(blank, []), flow.step(blank, [])]).all()


def simulate_store(clip, assumed_camera):
    """Return the estimates of an exact network that sees each crop along the wrong ray."""
    points = clip.points_camera / clip.body.withers_height
    pixels = project_to_pixels(clip.camera, points)
    boxes = np.hstack([pixels.min(axis=1), pixels.max(axis=1)])
    errors = np.array(
        [
            compute_look_at_rotation(*center / assumed_camera[0, 0]).T
            @ compute_look_at_rotation(*center / clip.camera[0, 0])
            for center in (boxes[:, :2] + boxes[:, 2:]) / 2 - assumed_camera[:2, 2]
        ]
    )
    rotations = (errors @ clip.world_to_camera[:, :3, :3])[:, None] @ clip.rotations
    estimates = create_estimates(clip.camera, points, rotations, RATE)
    keypoints_3d = estimates.keypoints_3d @ errors.swapaxes(1, 2)
    return create_store(replace(estimates, boxes=boxes, keypoints_3d=keypoints_3d))


@pytest.mark.parametrize(
    ("gait", "azimuth", "assumed_factor", "expected_factor"),
    [("walk", 35, 2.2, 1), ("walk", 35, 1, 1), ("walk", 90, 2.2, 2.2), ("stand", 35, 2.2, 2.2)],
)
def test_focal_length_is_estimated_only_from_approaching_animal(
    gait, azimuth, assumed_factor, expected_factor
):
    clip = generate_clip("horse", gait, "fixed", 150, azimuth=azimuth)
    assumed = create_intrinsics(assumed_factor * clip.camera[0, 0], clip.camera[:2, 2])
    focal = estimate_focal_length(simulate_store(clip, assumed), assumed)
    assert focal == pytest.approx(expected_factor * clip.camera[0, 0], rel=0.25)


def test_calibration_replaces_only_assumed_focal_length_and_keeps_its_input():
    clip = generate_clip("horse", "walk", "fixed", 150, azimuth=35)
    assumed = create_intrinsics(2.2 * clip.camera[0, 0], clip.camera[:2, 2])
    store, metadata = simulate_store(clip, assumed), VideoMetadata("a.mp4", SIZE, RATE, ("focal",))
    sequence = PoseSequence.create(SKELETON, assumed, store[:].timestamps, metadata)
    static_flow = np.zeros((150, CORNER_COUNT, 4))
    sequence = replace(sequence, estimates=(store,), background_flow=static_flow)
    before = store[:].rotations
    calibrated = calibrate_focal_length(sequence)
    assert calibrated.camera[0, 0] == pytest.approx(clip.camera[0, 0], rel=0.25)
    true_rotations = clip.world_to_camera[:, None, :3, :3] @ clip.rotations
    error = np.abs(calibrated.estimates[0][:].rotations - true_rotations).mean()
    assert error < 0.5 * np.abs(before - true_rotations).mean()
    np.testing.assert_array_equal(store[:].rotations, before)
    assert calibrate_focal_length(sequence.with_metadata(assumed=())).camera is assumed
