"""Mesh primitives, segment distances and colour conversions, compared with closed forms."""

import numpy as np
import pytest

from pettrack_synth.geometry.colour import linear_to_srgb_bytes, srgb_bytes_to_linear
from pettrack_synth.geometry.distances import compute_polyline_distances, compute_segment_distances
from pettrack_synth.geometry.primitives import (
    build_capsule,
    build_tube,
    create_uniform_tile,
    tessellate_patches,
)
from support.rendering import compute_signed_volume


def test_tube_has_outward_normals_and_cylinder_volume():
    ends = np.random.default_rng(0).normal(size=(2, 3))
    tube = build_tube(ends.repeat(2, 0), (0, 0.2, 0.2, 0), create_uniform_tile(0.5), side_count=64)
    expected = np.pi * 0.2**2 * np.linalg.norm(ends[1] - ends[0])
    assert compute_signed_volume(tessellate_patches([tube])) == pytest.approx(expected, rel=0.01)


def test_capsule_has_outward_normals_and_expected_volume():
    capsule = build_capsule((1, 2, 3), (1, 5, 7), 0.2, (1, 1, 1))
    expected = np.pi * 0.2**2 * (5 + 4 / 3 * 0.2)
    assert compute_signed_volume(capsule) == pytest.approx(expected, rel=0.02)


def test_segment_distances_clamp_to_end_points():
    points, path = np.array([[-3.0, 4], [1, 2], [7, 0]]), np.array([[0.0, 0], [4, 0], [4, 0]])
    distances, fractions = compute_segment_distances(points, path[:-1], path[1:])
    assert distances[:, 0] == pytest.approx([5, 2, 3])
    assert fractions == pytest.approx(np.array([[0, 0], [0.25, 0], [1, 0]]))
    assert compute_polyline_distances(points, path) == pytest.approx([5, 2, 3])
    assert compute_polyline_distances(points, path[0]) == pytest.approx([5, 5**0.5, 7])


def test_srgb_bytes_round_trip():
    encoded = np.arange(256, dtype=np.uint8)
    linear = srgb_bytes_to_linear(encoded)
    assert linear[128] == pytest.approx(0.21586, abs=1e-5)
    np.testing.assert_array_equal(linear_to_srgb_bytes(linear), encoded)
