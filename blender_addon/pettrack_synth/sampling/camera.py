"""Sample the cameras of a still scene, on a sphere around the animals. Angles are in degrees."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..animal.motion.postures import LYING_POSTURES
from ..animal.skeleton import KEYPOINT_INDEX
from ..config.settings import CameraConfig, Config
from ..geometry.rotations import compute_azimuth, euler_to_matrix
from ..scene.types import SENSOR_WIDTH_MM, Animal, Camera
from ..utils.schema import FloatRange

_FAR_DISTANCE_FACTORS = (2, 4)
_GAZE_STDS = (10, 40)  # degrees from the head's direction, with and without eye contact
_VIEW_JITTER = 0.25  # fraction of the azimuth step between two views
# From axes whose x points from the subject to the camera, to OpenCV's right, down and forward.
_TO_OPENCV = np.array([[0.0, 1, 0], [0, 0, -1], [-1, 0, 0]])


def collect_vertices(animals: Sequence[Animal]) -> np.ndarray:
    """Return every fourth vertex (N, 3) of ``animals``, for framing and bounds."""
    return np.concatenate([animal.body.vertices[::4] for animal in animals]).astype(float)


def create_camera(
    size: tuple[int, int],
    focal_mm: float,
    position: np.ndarray,
    azimuth: float,
    elevation: float,
    jitter: Iterable[float] = (),
) -> Camera:
    """Return a camera at ``position`` that looks opposite to ``azimuth`` and ``elevation``.

    ``jitter`` is a further roll, pan and tilt. ``size`` is the image width and height in pixels.
    """
    rotation = euler_to_matrix(*jitter) @ (_TO_OPENCV @ euler_to_matrix(azimuth, elevation).T)
    focal = focal_mm / SENSOR_WIDTH_MM * max(size)
    world_to_camera = np.eye(4)
    world_to_camera[:3] = np.column_stack([rotation, -rotation @ position])
    intrinsics = np.array([[focal, 0, (size[0] - 1) / 2], [0, focal, (size[1] - 1) / 2], [0, 0, 1]])
    return Camera(size, intrinsics, world_to_camera)


def _sample_view_direction(
    rng: np.random.Generator, config: CameraConfig, animal: Animal, is_close_up: bool
) -> tuple[float, float]:
    """Return the azimuth and elevation from ``animal`` to the camera."""
    # Photographers look down on small or lying animals, and horizontally at a horse.
    beta = (1.0 if animal.pose_kind in LYING_POSTURES else 1.8) + 2.5 * animal.withers_height
    elevation = config.elevation.low + np.ptp(config.elevation) * rng.beta(1.2, beta)
    azimuth = rng.uniform(*config.azimuth)
    gaze = animal.body.rotations[KEYPOINT_INDEX["head"], :, 0]
    gaze_azimuth = compute_azimuth(gaze) + rng.normal(0, rng.choice(_GAZE_STDS))
    gaze_azimuth = config.azimuth.low + (gaze_azimuth - config.azimuth.low) % 360
    facing_probability = config.facing ** (0.4 if is_close_up else 1)
    if rng.random() < facing_probability and gaze_azimuth <= config.azimuth.high:
        gaze_elevation = np.degrees(np.arcsin(gaze[2]))
        return gaze_azimuth, np.clip((elevation + gaze_elevation) / 2, *config.elevation)
    return azimuth, elevation


def _sample_camera(
    rng: np.random.Generator, config: CameraConfig, size: tuple[int, int], animals: Sequence[Animal]
) -> Camera:
    """Return a camera that frames all ``animals``, or a single animal's head and shoulders."""
    subject = points = collect_vertices(animals)
    is_close_up = rng.random() < config.close_up and len(animals) == 1
    if is_close_up:
        indices = [KEYPOINT_INDEX[name] for name in ("nose", "poll", "head")]
        nose, poll, head = animals[0].body.keypoints[indices]
        radius = np.linalg.norm(nose - head) * rng.uniform(1.0, 2.4)
        subject = points[np.linalg.norm(points - (nose + poll) / 2, axis=1) < radius]
    azimuth, elevation = _sample_view_direction(rng, config, animals[0], is_close_up)
    rotation = _TO_OPENCV @ euler_to_matrix(azimuth, elevation).T

    focal_mm = np.exp(rng.uniform(*np.log(config.focal)))
    tan_half_fov = np.array(size) / 2 / (focal_mm / SENSOR_WIDTH_MM * max(size))
    subject = subject @ rotation.T
    center = (subject.min(0) + subject.max(0)) / 2
    subject -= center
    # At these distances, the positive and the negative frustum planes touch the subject.
    positive = (subject[:, :2] / tan_half_fov - subject[:, 2:]).max(0)
    negative = (-subject[:, :2] / tan_half_fov - subject[:, 2:]).max(0)
    center[:2] += (positive - negative) / 2 * tan_half_fov
    distance = ((positive + negative) / 2).max() * rng.uniform(*config.distance)
    has_default_distance = config.distance == CameraConfig().distance
    if rng.random() < config.far and has_default_distance and not is_close_up:
        distance *= rng.uniform(*_FAR_DISTANCE_FACTORS)
    min_distance = (center[2] - points @ rotation[2]).max() + 0.3 * np.abs(subject).max()
    distance = max(distance, min_distance)
    offset = rng.uniform(-1, 1, 2) * config.aim_offset * 2 * tan_half_fov * distance
    position = (center + np.array((*offset, -distance))) @ rotation

    # Roll gets the full jitter; pan and tilt are scaled by the field of view.
    jitter = rng.uniform(-1, 1, 3) * config.jitter * (1, *(0.5 * np.arctan(tan_half_fov)))
    return create_camera(size, focal_mm, position, azimuth, elevation, jitter)


def sample_view_config(
    rng: np.random.Generator, config: Config, first_camera: Camera, view_index: int
) -> CameraConfig:
    """Return the settings of a further view. The views divide ``camera.azimuth`` evenly."""
    low, high = config.camera.azimuth
    first_azimuth = compute_azimuth(-first_camera.world_to_camera[2, :3])
    start = (first_azimuth - (low + high) / 2 + 180) % 360 - 180 + (high - low) / 2
    step = (view_index + rng.uniform(-_VIEW_JITTER, _VIEW_JITTER)) / config.views * (high - low)
    azimuth = low + float((start + step) % (high - low)) if high > low else low
    return replace(config.camera, azimuth=FloatRange(azimuth, azimuth), facing=0.0)


def sample_still_cameras(
    rng: np.random.Generator, config: Config, animals: Sequence[Animal]
) -> list[Camera]:
    """Return one camera for each of ``config.views``."""
    cameras = [_sample_camera(rng, config.camera, config.size, animals)]
    for view_index in range(1, config.views):
        view_config = sample_view_config(rng, config, cameras[0], view_index)
        cameras.append(_sample_camera(rng, view_config, config.size, animals))
    return cameras


def find_closest_camera(cameras: Sequence[Camera], animal: Animal) -> Camera:
    """Return the camera in whose image ``animal`` is largest."""
    pelvis = animal.body.keypoints[0]
    return max(cameras, key=lambda c: c.focal_length / np.linalg.norm(c.position - pelvis))
