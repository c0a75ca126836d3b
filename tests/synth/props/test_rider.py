"""The rider prop's secondary motion."""

import numpy as np
import pytest

from pettrack_synth.io.track_reader import open_track
from pettrack_synth.props.attachments import BuiltinProp
from pettrack_synth.props.frame_state import compute_frame_state
from pettrack_synth.props.rider import Rider
from support.prop_scenes import write_static_track


def create_translation(x):
    return np.column_stack([np.eye(3), (x, 0, 0)])


def simulate_rider(path, **track_options):
    """Return the rider's vertices (T, V, 3) in world space."""
    to_world = np.linalg.inv(write_static_track(path, **track_options))
    with open_track(path) as track:
        rider = BuiltinProp(track.bodies[0], "rider", 1)
        states = [compute_frame_state(track, 0, frame, 0) for frame in range(len(to_world))]
    vertices = np.array([rider.apply_pose(state).mesh.vertices for state in states])
    return vertices @ to_world[:, :3, :3].swapaxes(1, 2) + to_world[:, None, :3, 3]


def test_step_response_lags_overshoots_and_settles():
    rider, offset = Rider(0.2), np.array([0.05, 0, 0])
    rider.step(0, create_translation(0))
    rest = rider.step(0.02, create_translation(0)).vertices
    top, foot = rest[:, 2].argmax(), rest[:, 2].argmin()
    vertices = np.array([rider.step(0.02, create_translation(0.05)).vertices for _ in range(149)])
    displacements = vertices + offset - rest
    np.testing.assert_allclose(displacements[:, foot], np.tile(offset, (149, 1)), atol=1e-9)
    assert displacements[0, top, 0] < 0.035
    assert displacements[:, top, 0].max() > 0.055
    np.testing.assert_allclose(displacements[-1, top], offset, atol=1e-3)


def test_constant_initial_velocity_causes_no_sway():
    rider = Rider(0.2)
    rest = rider.step(0, create_translation(0)).vertices
    for frame in range(1, 6):
        vertices = rider.step(0.04, create_translation(0.5 * frame)).vertices
        np.testing.assert_allclose(vertices, rest, atol=1e-6)


def test_camera_shake_causes_sway_only_without_world_frame(tmp_path):
    path, options = tmp_path / "a.h5", {"frames": 10, "slide": 0.03 * np.sin(np.arange(10))}
    assert np.ptp(simulate_rider(path, **options), axis=0).max() < 1e-4
    assert np.ptp(simulate_rider(path, world=False, **options), axis=0).max() > 0.02


@pytest.mark.parametrize("attitude", [(0, 35, 0), (0, 0, 30)])
def test_rider_stays_upright_on_tilted_animal(tmp_path, attitude):
    [level] = simulate_rider(tmp_path / "a.h5")
    [tilted] = simulate_rider(tmp_path / "a.h5", attitude=attitude)
    top, hips = level[:, 2].argmax(), 0
    expected, actual = level[top] - level[hips], tilted[top] - tilted[hips]
    assert np.degrees(np.arccos(expected @ actual / (expected @ expected))) < 12
