"""Triangle clipping."""

import numpy as np
import pytest

from pettrack_synth.geometry.clipping import clip_triangles


def compute_area(triangles):
    edges = triangles[:, 1:] - triangles[:, :1]
    return np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1).sum() / 2


def test_two_sides_of_plane_partition_triangles():
    triangles = np.random.default_rng(0).normal(size=(200, 3, 3))
    plane = np.array([0.3, -0.5, 0.8, 0.2])
    inside, outside = clip_triangles(triangles, plane), clip_triangles(triangles, -plane)
    assert (inside @ plane[:3] + plane[3]).min() > -1e-12
    assert (outside @ plane[:3] + plane[3]).max() < 1e-12
    assert compute_area(inside) + compute_area(outside) == pytest.approx(compute_area(triangles))
