"""The body model layer, silhouette renderer, camera conversion, losses and spectrogram."""

import math

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.stats import triang

from pettrack_synth.animal.quadruped import load_body_model
from pettrack_train.core import spectrogram
from pettrack_train.core.kinematics import quaternions_to_matrices
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.clhop.losses import apply_geman_mcclure, compute_acceleration_loss
from pettrack_train.networks.clhop.parameters import compute_body_center
from pettrack_train.networks.clhop.silhouette import SilhouetteRenderer
from pettrack_train.networks.rotations import rotvec_to_matrix
from pettrack_train.training.clhop.pseudo_labels import merge_boxes


@pytest.fixture(scope="module")
def body(horse_clips):
    return BodyModelLayer(horse_clips / "horse.npz")


def test_body_model_matches_generator_within_100_micrometres(body):
    rng, reference = np.random.default_rng(0), load_body_model("horse")
    for _ in range(3):
        shape, pose = rng.normal(0, 0.3, len(reference.shape_names)), rng.normal(0, 0.5, (39, 3))
        rotvecs = torch.tensor(pose[None]).float()
        posed = body(
            torch.tensor(shape[None]).float(), rotvecs[:, 1:], rotvec_to_matrix(rotvecs[:, 0])
        )
        expected = reference.apply_pose(shape, pose)
        np.testing.assert_allclose(body.mesh(posed)[0], expected.vertices, atol=1e-4, rtol=0)
        np.testing.assert_allclose(posed.keypoints[0], expected.keypoints, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("mesh_name", "min_iou"), [("mesh", 0.95), ("coarse_mesh", 0.92)])
def test_silhouette_matches_rendered_alpha(body, horse_clips, mesh_name, min_iou):
    dataset, mesh = ShardDataset(horse_clips), getattr(body, mesh_name)
    sample, clip = dataset.read(7), dataset.read_clip(0)
    shape, pose = (torch.tensor(clip[f"bodies/horse/{name}"][7:8]) for name in ("shape", "pose"))
    orientation = torch.tensor(quaternions_to_matrices(sample.rotations[:, 0])).float()
    posed = body(shape, pose[:, 1:], orientation)
    vertices = mesh(posed) - posed.keypoints[:, :1] + torch.tensor(sample.keypoints_3d[0, 0])
    pixels = vertices @ torch.tensor(sample.K[:2].T).float() / vertices[..., 2:]
    actual = SilhouetteRenderer(mesh.faces)(pixels, 256)[0, :192].numpy() > 0.5
    expected = sample.image[..., 3] / 255 > 0.5
    assert (actual & expected).sum() / (actual | expected).sum() > min_iou


def test_silhouette_has_exact_area_and_passes_gradcheck():
    torch.manual_seed(0)
    renderer = SilhouetteRenderer(torch.tensor([[0, 2, 1], [0, 3, 2]]))
    quad = torch.tensor([[[2.2, 1.3], [9.4, 2.1], [8.7, 9.6], [1.1, 8.2]]], dtype=torch.float64)
    x, y = quad[0].T
    assert renderer(quad, 12).sum() == pytest.approx((x @ y.roll(-1) - y @ x.roll(-1)) / 2)
    assert renderer(quad.flip(1), 12).sum() == 0
    weights = torch.rand(12, 12)
    for offset in (0, -4.3, 6.1):  # the last two cross the image border
        shifted = (quad + offset).requires_grad_()
        assert torch.autograd.gradcheck(
            lambda pixels: (renderer(pixels, 12) * weights).sum(), shifted
        )


def test_full_frame_camera_matches_weak_perspective_crop_camera():
    scale, shift, box = 0.7, np.array([0.2, -0.1]), np.array([0.3, 0.15, 0.25])
    center = compute_body_center(torch.tensor([np.log(scale), *shift]), torch.tensor(box)).numpy()
    point = np.array([0.5, 0.4, 0.0])
    in_crop = ((point + center)[:2] / center[2] - box[:2]) / (box[2] / 2)
    np.testing.assert_allclose(in_crop, scale * (point[:2] + shift))


def test_geman_mcclure_is_quadratic_near_zero_and_saturates():
    small, large = apply_geman_mcclure(torch.tensor([1.0, 1e8]), 50).tolist()
    assert small == pytest.approx(1, rel=1e-3) and large == pytest.approx(2500, rel=1e-3)


def test_acceleration_loss_is_squared_second_difference():
    times = torch.arange(5.0)[None, :, None]
    assert compute_acceleration_loss(3 * times + 1) == 0
    assert compute_acceleration_loss(times**2) == 4


@pytest.fixture
def impulse_waveform():
    """Two seconds of weak noise, with a burst at one second."""
    rng = np.random.default_rng(0)
    waveform = rng.normal(0, 0.01, 32_000)
    waveform[16_000:16_200] += rng.normal(0, 0.5, 200)
    return waveform


def test_log_mel_is_gain_invariant_and_centers_patches(impulse_waveform):
    loud, quiet = (spectrogram.compute_log_mel(gain * impulse_waveform, 2) for gain in (1, 0.05))
    np.testing.assert_allclose(loud, quiet, atol=0.02)
    (patch,) = spectrogram.extract_patches(loud, spectrogram.get_patch_starts(np.array([1.0])))
    assert abs(patch.mean(axis=1).argmax() - spectrogram.PATCH_STEPS // 2) <= 1
    assert not spectrogram.compute_log_mel(0 * impulse_waveform, 2).any()
    assert not spectrogram.compute_log_mel(None, 2).any()


def test_spectral_subtraction_removes_noise_and_keeps_impulse(impulse_waveform):
    denoised = spectrogram.subtract_noise(impulse_waveform)
    assert denoised[:15_000].std() < 0.004 and denoised[16_000:16_200].std() > 0.45


def test_mel_filter_bank_matches_slaney_definition():
    def hertz_to_mels(hertz):
        return 3 * hertz / 200 if hertz < 1000 else 15 + 27 * math.log(hertz / 1000, 6.4)

    mel_step = hertz_to_mels(8000) / 33
    edges = [
        brentq(lambda hertz, mels=index * mel_step: hertz_to_mels(hertz) - mels, 0, 8001)
        for index in range(34)
    ]
    frequencies = np.arange(257) * 16_000 / 512
    expected = [
        triang.pdf(frequencies, (peak - low) / (high - low), low, high - low)
        for low, peak, high in zip(edges, edges[1:], edges[2:], strict=False)
    ]
    filter_bank = spectrogram.create_mel_filter_bank()
    assert filter_bank.dtype == np.float32
    np.testing.assert_allclose(filter_bank, expected, rtol=1e-6, atol=1e-12)


def test_mask_box_is_merged_only_if_it_overlaps_and_is_large_enough():
    keypoints = np.array([[10.0, 10], [50, 20], [30, 40]])
    for mask_box, expected in (
        (np.array([5.0, 15, 45, 50]), ([5, 10, 50, 50], True)),
        (np.array([60.0, 10, 90, 40]), ([10, 10, 50, 40], False)),
        (np.array([20.0, 15, 40, 35]), ([10, 10, 50, 40], False)),
        (None, ([10, 10, 50, 40], False)),
    ):
        box, has_mask = merge_boxes(keypoints, mask_box)
        assert (box.tolist(), has_mask) == expected
    assert merge_boxes(keypoints[:2], None) is None
