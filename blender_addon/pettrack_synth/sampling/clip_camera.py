"""Sample a clip's camera trajectory: following, panning or fixed."""

import numpy as np

from ..animal.motion.parameters import sample_smooth_noise
from ..config.settings import Config
from ..geometry.rotations import compute_azimuth, compute_elevation, euler_to_matrix
from ..scene.types import Camera
from .camera import create_camera

_JOINT_MARGIN = 0.13  # withers heights around the joints that are kept in the frame
_AIM_SIGMA_SECONDS = 0.25
_PANNING_ITERATIONS = 4


def compute_aim_points(joints: np.ndarray, frame_rate: float) -> np.ndarray:
    """Return the Gaussian-smoothed bounding box centre (T, 3) of ``joints`` (T, N, 3)."""
    times = (np.arange(len(joints)) - len(joints) / 2) / frame_rate
    weights = np.exp(-0.5 * ((times[:, None] - times) / _AIM_SIGMA_SECONDS) ** 2)
    centers = (joints.min(1) + joints.max(1)) / 2
    # Removing the linear trend first avoids a lag at both ends.
    trend = np.linspace(centers[0], centers[-1], len(joints)) * (1, 1, 0)
    return trend + weights @ (centers - trend) / weights.sum(1, keepdims=True)


def _compute_framing_distance(camera: Camera, points: np.ndarray, margin: float) -> float:
    """Return how far ``camera`` must move back to see ``points`` (N, 3) and ``margin`` metres."""
    points = camera.to_camera_space(points)
    return float(((np.abs(points[:, :2]) + margin) / camera.tan_half_fov - points[:, 2:]).max())


def sample_camera_trajectory(
    rng: np.random.Generator,
    config: Config,
    camera_kind: str,
    joints: np.ndarray,
    aim_points: np.ndarray,
    withers_height: float,
) -> list[Camera]:
    """Return the camera of each of T frames.

    Args:
        rng: The random generator.
        config: Supplies the image size and the ``camera`` and ``clip`` settings.
        camera_kind: ``following``, ``panning`` or ``fixed``.
        joints: (T, N, 3) points that stay in the frame.
        aim_points: (T, 3) points that a moving camera looks at.
        withers_height: Of the tallest animal, in metres.
    """
    settings, frame_count = config.camera, len(joints)
    times = (np.arange(frame_count) - frame_count / 2) / config.clip.frame_rate
    shake_scale = 0.0 if camera_kind == "fixed" else config.clip.camera_motion
    drift_scale = shake_scale if camera_kind == "following" else 0.0
    azimuths = rng.uniform(*settings.azimuth)
    azimuths = azimuths + drift_scale * sample_smooth_noise(rng, times, 5, 0.1)
    elevation_fraction = rng.beta(1.2, 1.8 + 2.5 * withers_height)
    elevation = settings.elevation.low + np.ptp(settings.elevation) * elevation_fraction
    path_radius = np.linalg.norm(aim_points - aim_points.mean(0), axis=1).max()
    if camera_kind != "following" and path_radius > withers_height:
        elevation = max(elevation, 0)  # a distant camera would be below the ground
    if camera_kind == "fixed":
        aim_points = np.broadcast_to(aim_points.mean(0), aim_points.shape)
    elevations = np.full(frame_count, elevation)
    focal_mm = float(np.exp(rng.uniform(*np.log(settings.focal))))
    distance_factor = rng.uniform(*config.clip.room)

    def compute_required_distances(azimuths: np.ndarray, elevations: np.ndarray) -> np.ndarray:
        distances = []
        for *angles, points in zip(azimuths, elevations, joints - aim_points[:, None], strict=True):
            camera = create_camera(config.size, focal_mm, np.zeros(3), *angles)
            margin = _JOINT_MARGIN * withers_height
            distances.append(_compute_framing_distance(camera, points, margin))
        return distance_factor * np.array(distances)

    directions = euler_to_matrix(azimuths, elevations)[..., 0]
    positions = aim_points + compute_required_distances(azimuths, elevations).max() * directions
    if camera_kind == "panning":
        positions[:] = positions.mean(0) + path_radius * directions[0]
        for _ in range(_PANNING_ITERATIONS):
            offsets = positions - aim_points
            required = compute_required_distances(
                compute_azimuth(offsets), compute_elevation(offsets)
            )
            positions += max((required - np.linalg.norm(offsets, axis=1)).max(), 0) * directions[0]
        offsets = positions - aim_points
        azimuths, elevations = compute_azimuth(offsets), compute_elevation(offsets)

    # Pan and tilt shake stays within the margin that distance_factor leaves around the animals.
    focal_pixels = create_camera(config.size, focal_mm, np.zeros(3), 0, 0).focal_length
    max_shake = np.degrees((1 - 1 / distance_factor) * min(config.size) / 2 / focal_pixels)
    pan, tilt = (shake_scale * (max_shake * _sample_shake(rng, times)) for _ in range(2))
    roll = rng.uniform(-0.6, 0.6) + shake_scale * sample_smooth_noise(rng, times, 0.1, 0.5)
    jitters = np.column_stack([settings.jitter * roll, pan, tilt])
    poses = zip(positions, azimuths, elevations, jitters, strict=True)
    return [create_camera(config.size, focal_mm, *pose) for pose in poses]


def _sample_shake(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    """Return a slow drift within [-0.5, 0.5] plus a fast tremor, at ``times`` in seconds."""
    drift = 0.5 * np.tanh(sample_smooth_noise(rng, times, 1, 0.15))
    return drift + sample_smooth_noise(rng, times, 0.015, 2)
