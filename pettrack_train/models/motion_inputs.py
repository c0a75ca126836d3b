"""Inputs of the horse motion network: view-normalised 2D keypoints and audio onset features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pettrack_train.core.camera import MIRROR_CAMERA, compute_look_at_rotation, pixels_to_rays
from pettrack_train.core.estimates import PoseEstimates
from pettrack_train.core.skeleton import TRUNK

WINDOW_FRAMES = 72  # two strides of a slow walk at FRAME_RATE
FRAME_RATE = 25  # Hz
ONSET_CHANNELS = 7
_ONSET_DECAY_TIMES = np.array([0.04, 0.15])  # seconds
_MAX_ONSET_INTERVAL = 0.8  # seconds


@dataclass(frozen=True)
class MotionInputs:
    """T frames of one horse, each seen by a virtual camera that looks at its trunk.

    Attributes:
        timestamps: (T,) seconds.
        points: (T, P, 2) normalised image coordinates in the virtual camera.
        confidence: (T, P) in [0, 1].
        view_rotations: (T, 3, 3) from the real camera's axes to the virtual camera's.
    """

    timestamps: np.ndarray
    points: np.ndarray
    confidence: np.ndarray
    view_rotations: np.ndarray

    @classmethod
    def from_detections(cls, estimates: PoseEstimates, camera: np.ndarray) -> Self:
        """Normalise the 2D keypoints of ``estimates``, given the intrinsics ``camera`` (3, 3)."""
        rays = pixels_to_rays(camera, estimates.keypoints_2d)
        trunk_rays = rays[:, TRUNK].mean(axis=1)
        rotations = np.array([compute_look_at_rotation(*ray) for ray in trunk_rays])
        rotated = np.insert(rays, 2, 1, axis=2) @ rotations.swapaxes(1, 2)
        points = rotated[..., :2] / rotated[..., 2:].clip(0.1)
        return cls(estimates.timestamps, points, estimates.confidence, rotations)


def is_facing_left(points: np.ndarray) -> bool:
    """Return whether ``points`` (T, P, 2) face left on average. Such input is mirrored."""
    return bool(np.mean(points[:, TRUNK.stop - 1, 0] - points[:, 0, 0]) < 0)


def mirror_keypoints(points: np.ndarray, flip_index: np.ndarray) -> np.ndarray:
    """Mirror ``points`` (T, P, 2 or 3) horizontally, and exchange left and right keypoints."""
    return points[:, flip_index] * MIRROR_CAMERA[: points.shape[2]]


def compute_onset_features(timestamps: np.ndarray, onsets: np.ndarray | None) -> np.ndarray:
    """Encode the time since the previous audio onset and until the next one.

    Returns:
        (T, ONSET_CHANNELS): a constant 1, both intervals, and two exponential decays of each.
        All are 0 if ``onsets`` is None.
    """
    if onsets is None:
        return np.zeros((len(timestamps), ONSET_CHANNELS))
    padded = np.r_[-np.inf, onsets, np.inf]
    next_indices = padded.searchsorted(timestamps)
    intervals = np.column_stack(
        [timestamps - padded[next_indices - 1], padded[next_indices] - timestamps]
    ).clip(max=_MAX_ONSET_INTERVAL)
    decays = np.exp(-intervals[..., None] / _ONSET_DECAY_TIMES).reshape(len(timestamps), -1)
    return np.column_stack([np.ones_like(timestamps), intervals / _MAX_ONSET_INTERVAL, decays])
