"""Peak grouping, smoothing, left-right correction and skeleton fitting, against ground truth."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from pettrack_train.core.kinematics import Bones
from pettrack_train.core.pose_sequence import PoseSequence, VideoMetadata
from pettrack_train.core.smoothing import (
    apply_whittaker_smoother,
    downweight_outliers,
    smooth_adaptively,
)
from pettrack_train.pose.peak_grouping import group_peaks
from pettrack_train.tracking.motion.filtering import smooth_keypoints_2d, smooth_log_depth
from pettrack_train.tracking.motion.fitting import fit_skeleton, place_keypoints
from pettrack_train.tracking.motion.left_right import correct_leg_swaps
from pettrack_train.tracking.motion.stage import fit_track
from pettrack_train.tracking.motion.stride_hmm import estimate_left_lead
from support.estimates import create_estimates, create_store
from support.tracks import SKELETON, generate_motion, project_to_pixels


@pytest.fixture(scope="module")
def walk():
    """50 frames of a walking dog, in withers heights."""
    camera, body, points, rotations = generate_motion(50)
    points, body = points / body.withers_height, body.rescale(1 / body.withers_height)
    bones = Bones(SKELETON, body.rest)
    return SimpleNamespace(
        camera=camera, body=body, bones=bones, points=points, rotations=rotations
    )


def simulate_estimates(walk, noise, translation=(0, 0, 0)):
    return create_estimates(walk.camera, walk.points + translation, walk.rotations, noise=noise)


def run_motion_stage(walk, estimates):
    """Return the frames and the 3D keypoints that the default motion stage yields."""
    metadata = VideoMetadata("a.mp4", (320, 240), 25.0)
    sequence = PoseSequence.create(SKELETON, walk.camera, estimates.timestamps, metadata)
    blocks = list(fit_track(replace(sequence, estimates=(create_store(estimates),)), 0, walk.body))
    frames = np.concatenate([block.frames for block in blocks])
    return frames, np.concatenate([block.keypoints_3d for block in blocks])


def compute_centered_error(points, ground_truth):
    errors = points - ground_truth
    return np.linalg.norm(errors - errors.mean(axis=1, keepdims=True), axis=2).mean()


def test_affinity_map_overrides_stronger_peak():
    peaks = np.array([[[0.2, 0.5], [0, 0]], [[0.2, 0.9], [0.8, 0.5]]])
    probabilities = np.array([[0.9, 0.0], [0.5, 0.3]])
    edges, affinity = np.array([[0, 1]]), np.zeros((1, 2, 8, 8))
    assert group_peaks(peaks, probabilities, affinity, edges).tolist() == [0, 0]
    affinity[0, 0, 4] = 1
    assert group_peaks(peaks, probabilities, affinity, edges).tolist() == [0, 1]


def test_bones_are_measured_from_noisy_poses(walk):
    estimates = simulate_estimates(walk, 0.3)
    measured = Bones.from_poses(SKELETON, estimates.keypoints_3d, estimates.rotations)
    assert np.linalg.norm(measured.offsets - walk.bones.offsets, axis=1).mean() < 0.012


@pytest.mark.parametrize("translation", [(0, 0, 0), (2.5, -1, 0)])
def test_fit_reduces_reprojection_error_with_constant_bone_lengths(walk, translation):
    placed = place_keypoints(simulate_estimates(walk, 1, translation), walk.camera)
    before, after = placed.keypoints_3d, fit_skeleton(placed, walk.bones, walk.camera).keypoints_3d
    error_before, error_after = (
        np.linalg.norm(project_to_pixels(walk.camera, points) - placed.keypoints_2d, axis=2).mean()
        for points in (before, after)
    )
    assert error_after < 0.3 * error_before
    error_3d = compute_centered_error(after, walk.points)
    assert error_3d < 0.5 * compute_centered_error(before, walk.points)
    lengths = np.linalg.norm(after - after[:, walk.bones.parents], axis=2)
    assert np.ptp(lengths, axis=0).max() < 1e-6


def test_smoothing_halves_acceleration_error(walk):
    estimates = simulate_estimates(walk, 1)
    raw = fit_skeleton(
        place_keypoints(estimates, walk.camera), walk.bones, walk.camera
    ).keypoints_3d
    _, smoothed = run_motion_stage(walk, estimates)
    assert compute_centered_error(smoothed, walk.points) < compute_centered_error(raw, walk.points)
    raw_error, smoothed_error = (
        compute_centered_error(np.diff(points, 2, axis=0), np.diff(walk.points, 2, axis=0))
        for points in (raw, smoothed)
    )
    assert smoothed_error < 0.5 * raw_error


def test_adaptive_smoothing_has_no_lag_and_keeps_fast_motion_at_variable_frame_rate():
    rng = np.random.default_rng(0)
    timestamps = np.cumsum(rng.uniform(0.02, 0.045, 300))
    signal = np.sin(2 * np.pi * np.outer(timestamps, (0.3, 3)))[..., None]
    noisy = signal + rng.normal(0, 0.05, signal.shape)
    noisy[150, 0] += 3
    errors = smooth_adaptively(noisy, np.ones((300, 2)), timestamps, np.arange(2)) - signal
    slow_error, fast_error = np.sqrt(np.square(errors).mean(axis=(0, 2)))
    assert slow_error < 0.025 and fast_error < 0.045
    assert abs(errors[:, 1, 0] @ np.cos(2 * np.pi * 3 * timestamps)) / 150 < 0.02


@pytest.mark.parametrize("frame_rate", [30, 240, 1000])
def test_smoother_gain_is_half_at_cutoff_for_any_frame_rate(frame_rate):
    timestamps = np.arange(20 * frame_rate + 1) / frame_rate
    signal = np.sin(2 * np.pi * 0.5 * timestamps)[:, None, None]
    smoothed = apply_whittaker_smoother(signal, np.ones((len(signal), 1)), timestamps, 0.5)
    interior = slice(5 * frame_rate, 15 * frame_rate)
    np.testing.assert_allclose(smoothed[interior], 0.5 * signal[interior], atol=0.01)


def test_brief_motion_among_identical_estimates_is_not_outlier():
    timestamps, values = np.arange(300) / 30, np.zeros((300, 1, 1))
    values[140:170, 0, 0] = np.sin(2 * np.pi * 2 * timestamps[:30])
    assert downweight_outliers(values, np.ones((300, 1))).min() > 0.9


def test_leg_swaps_in_one_third_of_frames_are_corrected(walk):
    expected = simulate_estimates(walk, 0.3)
    swapped, rng = expected.keypoints_2d.copy(), np.random.default_rng(0)
    flip = np.array(SKELETON.flip_index)
    for root in ("left_carpus", "left_hock"):
        left = SKELETON.get_subtree(root)
        legs, frames = np.r_[left, flip[left]], rng.choice(50, 20)
        swapped[np.ix_(frames, legs)] = expected.keypoints_2d[np.ix_(frames, flip[legs])]
    estimates = replace(expected, keypoints_2d=swapped.copy())
    corrected = correct_leg_swaps(estimates, SKELETON)
    error_before, error_after = (
        np.linalg.norm(points - expected.keypoints_2d, axis=2).mean()
        for points in (swapped, corrected.keypoints_2d)
    )
    assert error_after < 0.15 * error_before
    assert np.linalg.det(corrected.rotations).min() > 0.99
    np.testing.assert_array_equal(estimates.keypoints_2d, swapped)


def test_separated_standing_legs_do_not_change_sides():
    rng = np.random.default_rng(0)
    separation, evidence = rng.normal(30, 2, 100), rng.normal(-0.2, 0.4, 100)
    separation[[20, 61]] = 0
    assert estimate_left_lead(separation, evidence, np.ones(100, bool), 0.04).max() < 0


def test_windowed_motion_stage_matches_single_window(walk, monkeypatch):
    # 24 s of walking back and forth: two windows of the shipped size, neither with all frames.
    frames = np.abs((np.arange(600) + 49) % 98 - 49)
    estimates = create_estimates(walk.camera, walk.points[frames], walk.rotations[frames], noise=1)
    assert [len(window) < 600 for window, _ in create_store(estimates).iter_windows()] == [True] * 2
    output_frames, windowed = run_motion_stage(walk, estimates)
    monkeypatch.setattr("pettrack_train.core.estimates.WINDOW_SECONDS", 100)
    _, expected = run_motion_stage(walk, estimates)
    assert output_frames.tolist() == list(range(600))
    assert compute_centered_error(windowed, expected) < 0.002


@pytest.mark.parametrize("frame_rate", [30, 60, 240])
def test_depth_has_no_seam_between_windows_at_any_frame_rate(walk, frame_rate):
    # A 1 m animal at 8 m, whose apparent size has 3% noise. Four keypoints suffice.
    frame_count = 24 * frame_rate
    depths = 8 * np.exp(np.random.default_rng(0).normal(0, 0.03, frame_count))
    points = 0.3 * np.eye(4, 3) + np.outer(depths, (0, 0, 1))[:, None]
    rotations = np.tile(np.eye(3), (frame_count, 1, 1, 1))
    store = create_store(create_estimates(walk.camera, points, rotations, frame_rate))

    def estimate_depth(estimates):
        placed = place_keypoints(estimates, walk.camera, partial(smooth_log_depth, estimates))
        return placed.keypoints_3d[:, 0, 2]

    parts = [estimate_depth(window)[keep_mask] for window, keep_mask in store.iter_windows()]
    assert len(parts) > 1
    errors = np.concatenate(parts) - estimate_depth(store[:])
    assert np.abs(np.diff(errors)).max() < 0.001


@pytest.mark.parametrize(("confidence", "is_restored"), [(0.8, True), (0.3, False)])
def test_confident_leg_that_no_cutoff_follows_keeps_raw_keypoints(walk, confidence, is_restored):
    estimates, leg = simulate_estimates(walk, 1), SKELETON.get_subtree("left_hip")
    size = np.ptp(estimates.keypoints_2d[0], axis=0).max()
    estimates.keypoints_2d[::2, leg] += 0.1 * size
    estimates.confidence[:, leg] = confidence
    smoothed = smooth_keypoints_2d(estimates, SKELETON).keypoints_2d
    is_raw = np.isclose(smoothed, estimates.keypoints_2d).all(axis=(0, 2))
    assert np.flatnonzero(is_raw).tolist() == (sorted(leg) if is_restored else [])
