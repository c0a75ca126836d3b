"""Rotations and noise against independent implementations."""

import noise
import noise.perlin
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pettrack_synth.animal.coat.noise import compute_perlin_noise
from pettrack_synth.geometry import rotations


@pytest.mark.parametrize("angle", [0, 1e-9, 0.7, 2.5, np.pi - 1e-7])
def test_conversions_agree_with_scipy(angle):
    rotvec = angle * rotations.normalize_vectors(np.random.default_rng(0).normal(size=(200, 3)))
    expected = Rotation.from_rotvec(rotvec)
    matrix = rotations.rotvec_to_matrix(rotvec)
    assert matrix == pytest.approx(expected.as_matrix(), abs=1e-12)
    wxyz = expected.as_quat(canonical=True)[:, [3, 0, 1, 2]]
    assert rotations.matrix_to_quaternion(matrix) == pytest.approx(wxyz, abs=1e-9)
    assert rotations.matrix_to_rotvec(matrix) == pytest.approx(rotvec, abs=1e-8)


def test_euler_angles_agree_with_scipy():
    angles = np.random.default_rng(1).uniform(-180, 180, (50, 3))
    expected = Rotation.from_euler("ZYX", angles * (1, -1, 1), degrees=True).as_matrix()
    assert rotations.euler_to_matrix(*angles.T) == pytest.approx(expected, abs=1e-12)


def test_perlin_noise_matches_noise_package():
    permutation = np.array(noise.perlin.BaseNoise.permutation[:256])
    permutation[180] = 19  # the package's Python table misprints the entry that its C code has
    points = np.random.default_rng(2).uniform(0, 200, (500, 3)).astype(np.float32)
    expected = [noise.pnoise3(*point) for point in points.tolist()]
    assert compute_perlin_noise(points, permutation) == pytest.approx(expected, abs=1e-4)
