"""Rotations, crops and cameras, against SciPy and closed-form values."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from pettrack_train.core import camera, crops
from pettrack_train.networks import rotations

K = np.array([[500.0, 0, 310], [0, 500, 190], [0, 0, 1]])


@pytest.fixture
def random_rotations():
    edge_cases = Rotation.from_rotvec(np.pi * np.vstack([np.eye(3), np.zeros(3)]))
    return Rotation.concatenate([Rotation.random(200, 0), edge_cases])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_quaternions_agree_with_scipy(random_rotations, dtype):
    wxyz = torch.tensor(random_rotations.as_quat()[:, [3, 0, 1, 2]], dtype=dtype)
    matrices = torch.tensor(random_rotations.as_matrix(), dtype=dtype)
    np.testing.assert_allclose(rotations.quaternion_to_matrix(wxyz), matrices, atol=1e-6)
    actual = rotations.matrix_to_quaternion(matrices)
    np.testing.assert_allclose((actual * wxyz).sum(-1).abs(), 1, atol=1e-6)
    assert (actual[:, 0] >= 0).all()
    angles = rotations.compute_quaternion_angle(wxyz[1:], -wxyz[:-1])
    np.testing.assert_allclose(
        angles, (random_rotations[1:] * random_rotations[:-1].inv()).magnitude(), atol=1e-4
    )


def test_quaternion_angle_has_finite_gradient_at_zero():
    quaternion = torch.tensor([1.0, 0, 0, 0], requires_grad=True)
    rotations.compute_quaternion_angle(quaternion, quaternion.detach()).backward()
    assert quaternion.grad.isfinite().all()


def test_sixd_ignores_scale_and_skew(random_rotations):
    matrices = torch.tensor(random_rotations.as_matrix())
    first, second = matrices[..., 0], matrices[..., 1]
    sixd = torch.cat([3 * first, 0.5 * second + first], dim=-1)
    np.testing.assert_allclose(rotations.sixd_to_matrix(sixd), matrices, atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_warp_moves_spot_by_matrix(seed):
    rng = np.random.default_rng(seed)
    scale, spot_center = np.exp(rng.uniform(-2.2, 1)), rng.uniform(250, 350, 2)
    rows, columns = np.mgrid[:601, :703]
    squares = (columns - spot_center[0]) ** 2 + (rows - spot_center[1]) ** 2
    image = np.rint(255 * np.exp(-squares * scale**2 / 50)).astype(np.uint8)
    linear, expected = (
        scale * crops.create_roll_matrix(rng.uniform(-3, 3), seed % 2),
        rng.uniform(25, 39, 2),
    )
    view = crops.warp_image(
        image, np.column_stack([linear, expected - linear @ spot_center]), 64, (0,)
    )
    centroid = (np.mgrid[:64, :64][::-1] * view).sum(axis=(1, 2)) / view.sum()
    np.testing.assert_allclose(centroid, expected, atol=0.05)


def test_shrinking_does_not_alias():
    stripes = np.tile(np.array([0, 255, 0], np.uint8), (900, 300))
    view = crops.warp_image(
        stripes, crops.create_crop_matrix(np.array([100, 100, 803, 803]), 64), 64
    )
    assert np.abs(view[2:-2, 2:-2] - 85.0).max() < 25


def test_full_image_crop_is_letterboxed():
    image = np.random.default_rng(0).integers(256, size=(20, 32, 3), dtype=np.uint8)
    matrix = crops.create_crop_matrix(crops.bbox_to_corners(np.array([0, 0, 32, 20])), 32)
    view = crops.warp_image(image, matrix, 32)
    np.testing.assert_array_equal(view[6:26], image)
    assert (view[:6] == crops.FILL_COLOR).all() and (view[26:] == crops.FILL_COLOR).all()


def test_box_iou():
    others = np.array([[1, 1, 3, 3], [5, 5, 6, 6], [0, 0, 2, 2]])
    np.testing.assert_allclose(crops.compute_iou(np.array([0, 0, 2, 2]), others), [1 / 7, 0, 1])


@pytest.mark.parametrize("seed", range(6))
def test_view_frame_is_aligned_with_crop(seed):
    rng = np.random.default_rng(seed)
    center = rng.uniform(200, 400, 2)
    linear = rng.uniform(0.3, 2) * crops.create_roll_matrix(rng.uniform(-3, 3), seed % 2)
    frame = camera.ViewFrame.from_crop(K, np.column_stack([linear, 49.5 - linear @ center]), 100)
    ray = np.linalg.solve(K, [*center, 1])
    np.testing.assert_allclose(frame.rotation @ ray, [0, 0, np.linalg.norm(ray)], atol=1e-9)
    np.testing.assert_allclose(frame.rotation @ frame.rotation.T, np.eye(3), atol=1e-9)
    assert np.linalg.det(frame.rotation) == pytest.approx(-1 if seed % 2 else 1)
    right_pixel = center + np.linalg.solve(linear, [1, 0])
    x, y, _ = frame.rotation @ np.linalg.solve(K, [*right_pixel, 1])
    assert x > 20 * abs(y)


def test_translation_is_robust_to_outliers():
    rng = np.random.default_rng(0)
    points, translation = rng.normal(0, 0.4, (60, 3)), np.array([0.7, -0.4, 5.0])
    pixels = camera.project_points(K, points + translation)
    pixels[:5] += 80
    pixels[5:15] = 0
    weights = np.r_[np.ones(5), np.zeros(10), np.ones(45)]
    fallback = np.array([0, 0, 2.0])
    actual = camera.solve_translation(K, points, pixels, weights, fallback)
    np.testing.assert_allclose(actual, translation, atol=0.02)
    unconstrained = camera.solve_translation(K, points, pixels, 0 * weights, fallback)
    np.testing.assert_allclose(unconstrained, fallback)


def test_fixed_point_crop_matches_floating_point_warp():
    rng = np.random.default_rng(0)
    rows, columns = np.mgrid[:90, :120]
    image = np.dstack([2 * columns, 2 * rows, rows + columns]).astype(np.uint8)
    for _ in range(20):
        corner = rng.uniform(5, 25, 2)
        box = np.concatenate([corner, corner + rng.uniform(5, 50)])
        matrix = crops.create_crop_matrix(box, 24)
        actual = crops.crop_image(image, matrix, 24).astype(int)
        assert np.abs(actual - crops.warp_image(image, matrix, 24)).max() <= 1
