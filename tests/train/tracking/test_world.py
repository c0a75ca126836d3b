"""Camera motion, the ground plane and ground contacts, against ground truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pettrack_train.core.kinematics import Bones, quaternions_to_matrices
from pettrack_train.core.time_series import find_runs
from pettrack_train.core.world import CAMERA_MOTIONS, find_contact_intervals
from pettrack_train.io.track_file import open_sequence
from pettrack_train.tracking.world import trajectory
from pettrack_train.tracking.world.stage import ensure_world, estimate_world
from support.tracks import SKELETON
from support.world import PAW_POINTS, RATE, generate_clip, write_noisy_track


@pytest.fixture
def load_noisy_sequence(tmp_path):
    """A function that returns the result of ``write_noisy_track`` as a sequence in memory."""

    def load_sequence(*clips, **options):
        with open_sequence(write_noisy_track(tmp_path, *clips, **options)) as sequence:
            arrays = sequence.get_pose_arrays() | {"background_flow": sequence.background_flow}
            loaded = {name: array[:] for name, array in arrays.items() if array is not None}
        for array in loaded.values():
            array.flags.writeable = False  # a stage must not modify its input
        return replace(sequence, **loaded)

    return load_sequence


def get_world_points(sequence):
    return sequence.world.transform_points(sequence.keypoints_3d[:])


def get_camera_motions(sequence):
    return {CAMERA_MOTIONS[index] for index in sequence.world.camera_motion}


def measure_travel(sequence):
    return np.linalg.norm(np.ptp(get_world_points(sequence)[[0, -1], 0, 0, :2], axis=0))


def measure_foot_sliding(sequence):
    paws = get_world_points(sequence)[:, 0, PAW_POINTS]
    intervals = find_contact_intervals(sequence.world.contacts[:, 0])
    return [np.linalg.norm(np.ptp(paws[interval], axis=0)) for interval in intervals]


@pytest.mark.parametrize(
    ("animal", "gait", "camera", "azimuth"),
    [
        ("horse", "walk", "fixed", 80),
        ("horse", "canter", "panning", 80),
        ("dog", "gallop", "following", 80),
        ("horse", "trot", "treadmill", 80),
        ("dog", "trot", "treadmill", 170),
        ("cat", "walk", "following", -50),
    ],
)
def test_paws_are_locked_to_ground_and_travel_is_correct(
    load_noisy_sequence, animal, gait, camera, azimuth
):
    clip = generate_clip(animal, gait, camera, azimuth=azimuth)
    result = estimate_world(load_noisy_sequence(clip))
    height, contacts = clip.body.withers_height, result.world.contacts[:, 0]
    assert get_camera_motions(result) == {camera} and result.world.grounded.all()
    assert np.mean(contacts == clip.contacts) > 0.9
    assert measure_travel(result) == pytest.approx(clip.travel, rel=0.06)
    assert np.median(measure_foot_sliding(result)) < 0.003 * height
    paw_heights = get_world_points(result)[:, 0, PAW_POINTS, 2] / height
    assert np.abs(paw_heights[contacts] - 0.03).max() < 0.02 and paw_heights.min() > 0
    up_cosines = (result.world.world_to_camera * clip.world_to_camera)[:, :3, 2].sum(axis=1)
    assert up_cosines.min() > np.cos(np.radians(3))
    points, rotations = result.keypoints_3d[:, 0], quaternions_to_matrices(result.rotations[:, 0])
    rigid_points = Bones(SKELETON, clip.body.rest).compute_keypoints(rotations, points[:, 0])
    np.testing.assert_allclose(rigid_points, points, atol=1e-4)


def test_fixed_camera_and_standing_paws_do_not_move(load_noisy_sequence):
    result = estimate_world(load_noisy_sequence(generate_clip("horse", "stand", "fixed")))
    assert np.ptp(result.world.world_to_camera, axis=0).max() < 1e-9
    assert result.world.contacts.all() and max(measure_foot_sliding(result)) < 0.005


@pytest.mark.parametrize("limp", [0, 15])
@pytest.mark.parametrize("camera", ["following", "treadmill"])
def test_vertical_motion_of_head_withers_and_pelvis_is_preserved(load_noisy_sequence, camera, limp):
    clip = generate_clip("horse", "trot", camera, 120, limp=limp)
    result = estimate_world(load_noisy_sequence(clip))
    topline = [SKELETON.keypoint_names.index(name) for name in ("poll", "withers", "pelvis")]
    errors = (get_world_points(result)[:, 0] - clip.points)[:, topline, 2]
    stride_frames = np.diff([run.start for run in find_runs(clip.contacts[:, 0])][1:]).mean()
    window = np.hanning(len(errors))
    harmonic = window * np.exp(2j * np.pi * np.arange(len(errors)) / stride_frames)
    assert np.abs(2 * harmonic @ (errors - errors.mean(axis=0)) / window.sum()).max() < 0.0015


def test_slow_motion_has_same_contacts(load_noisy_sequence):
    clip = generate_clip("horse", "trot", "treadmill")
    result = estimate_world(load_noisy_sequence(clip, slowdown=8))
    assert np.mean(result.world.contacts[:, 0] == clip.contacts) > 0.9
    assert measure_travel(result) == pytest.approx(clip.travel, rel=0.06)


@pytest.mark.parametrize("scale", [0.8, 1.3])
def test_wrong_height_of_bystander_does_not_affect_other_animal(
    load_noisy_sequence, tmp_path, scale
):
    near = generate_clip("horse", "walk", "fixed")
    # An animal whose height is underestimated by 20% is placed 20% nearer, off the ground.
    origin = np.linalg.inv(near.world_to_camera)[0, :3, 3]
    results = []
    for factor in (1, scale):
        far_points = origin + factor * (near.points + np.array([0, -1.5, 0]) - origin)
        far = replace(near, points=far_points, body=near.body.rescale(factor))
        sequence = load_noisy_sequence(near, far)
        (tmp_path / "track.h5").unlink()
        results.append(estimate_world(sequence))
        assert results[-1].bodies == sequence.bodies and sequence.rank_animals() == [0, 1]
    height = near.body.withers_height
    expected, actual = (get_world_points(result)[:, 0] for result in results)
    assert np.abs(actual - expected).mean() < 0.01 * height
    contacts = results[1].world.contacts
    assert actual[:, PAW_POINTS, 2][contacts[:, 0]].max() < 0.04 * height
    assert np.mean(contacts[:, 1] == near.contacts) > 0.9


@pytest.mark.parametrize("background", [True, False])
def test_each_shot_has_new_origin(load_noisy_sequence, background):
    clip = generate_clip("horse", "walk", "fixed", 120)[np.r_[80:120, 0:40]]
    shots = np.repeat([0, 1], 40)
    result = estimate_world(load_noisy_sequence(clip, background=background, shots=shots))
    assert result.shots.tolist() == shots.tolist()
    assert np.abs(get_world_points(result)[[0, 40], 0, 0, :2]).max() < 0.05
    assert np.mean(result.world.contacts[:, 0] == clip.contacts) > 0.9


@pytest.mark.parametrize(("roll", "confidence"), [(70, 0.9), (0, 0.1)], ids=["lying", "occluded"])
def test_shot_without_ground_has_no_contacts_and_unchanged_poses(
    load_noisy_sequence, roll, confidence
):
    clip, rolled = generate_clip("horse", "stand", "fixed"), np.eye(4)
    rolled[:3, :3] = Rotation.from_euler("z", roll, degrees=True).as_matrix()
    clip = replace(clip, world_to_camera=rolled @ clip.world_to_camera)
    sequence = load_noisy_sequence(clip, confidence=confidence)
    result = estimate_world(sequence)
    assert not result.world.grounded.any() and not result.world.contacts.any()
    assert np.isfinite(get_world_points(result)).all()
    np.testing.assert_array_equal(result.keypoints_3d[:], sequence.keypoints_3d)


def test_poses_are_unchanged_without_refinement(load_noisy_sequence):
    sequence = load_noisy_sequence(generate_clip("horse", "walk", "fixed"))
    result = estimate_world(sequence, refine_poses=False)
    np.testing.assert_array_equal(result.keypoints_3d[:], sequence.keypoints_3d)
    assert 0.55 < result.world.contacts.mean() < 0.7


@pytest.mark.parametrize(
    ("animal", "gait", "camera"), [("horse", "walk", "fixed"), ("dog", "gallop", "following")]
)
def test_track_without_flow_gets_world_from_paws_and_is_not_modified(
    tmp_path, animal, gait, camera
):
    clip = generate_clip(animal, gait, camera)
    path = write_noisy_track(tmp_path, clip, background=False) / "track.h5"
    content = path.read_bytes()
    with open_sequence(str(tmp_path)) as sequence:
        result = ensure_world(sequence)
    assert get_camera_motions(result) == {camera}
    assert measure_travel(result) == pytest.approx(clip.travel, rel=0.08)
    assert path.read_bytes() == content and sequence.world is None
    assert ensure_world(result) is result


def test_windowed_trajectory_matches_single_window(load_noisy_sequence, monkeypatch):
    clip = generate_clip("horse", "trot", "following", 120, limp=0)
    sequence = load_noisy_sequence(clip)
    expected = get_world_points(estimate_world(sequence))
    monkeypatch.setattr(trajectory, "_WINDOW_SECONDS", 70 / RATE)
    monkeypatch.setattr(trajectory, "_OVERLAP_SECONDS", 40 / RATE)
    errors = get_world_points(estimate_world(sequence)) - expected
    assert 0 < np.abs(errors).max() < 0.01 * clip.travel
    assert np.abs(np.diff(errors[:, 0, 0], axis=0)).max() < 0.005, "no seam"


@pytest.mark.parametrize("frame_count", [1, 2, 3, 5])
def test_short_sequence_has_finite_world(load_noisy_sequence, frame_count):
    clip = generate_clip("dog", "gallop", "following")[:frame_count]
    result = estimate_world(load_noisy_sequence(clip))
    assert np.isfinite(get_world_points(result)).all()
    np.testing.assert_allclose(np.linalg.det(result.world.world_to_camera), 1)
