"""The rasterizer, compared with ray casting."""

import numpy as np
import pytest

from pettrack_synth.geometry.rasterizer import project_points, rasterize_triangles


def test_faces_and_depths_match_ray_casting():
    rng = np.random.default_rng(0)
    corners = rng.uniform(-1, 1, (30, 1, 3)) + rng.normal(0, 0.4, (30, 3, 3)) + (0, 0, 4)
    intrinsics = np.array([[70, 0, 23.5], [0, 70, 15.5], [0, 0, 1]])
    points, faces = corners.reshape(-1, 3), np.arange(90).reshape(30, 3)
    actual = rasterize_triangles(project_points(points, intrinsics), points[:, 2], faces, (48, 32))
    rows, columns = np.mgrid[:32, :48]
    rays = np.stack([columns, rows, np.ones_like(rows)], -1) @ np.linalg.inv(intrinsics).T
    weights = np.einsum("tab,yxa->yxtb", np.linalg.inv(corners), rays)
    depths = np.where((weights > 0).all(-1), 1 / weights.sum(-1), np.inf)
    is_hit = np.isfinite(depths.min(-1))
    assert 0.3 < is_hit.mean() < 1
    assert (actual.face == np.where(is_hit, depths.argmin(-1), -1)).all()
    assert actual.depth == pytest.approx(np.where(is_hit, depths.min(-1), 0), abs=1e-4)
