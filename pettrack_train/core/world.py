"""The world frame of a pose sequence: camera poses, the ground and ground contacts."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pettrack_train.core.time_series import find_runs

PAWS = ("left_front_paw", "right_front_paw", "left_back_paw", "right_back_paw")  # contact order
CAMERA_MOTIONS = ("fixed", "panning", "following", "treadmill")
FIXED, PANNING, FOLLOWING, TREADMILL = range(len(CAMERA_MOTIONS))
type Space = Literal["world", "camera"]
_ALL_FRAMES = slice(None)


@dataclass(frozen=True, eq=False)
class World:
    """T frames of A animals. Units are metres, z is up and the ground is at z = 0.

    Attributes:
        world_to_camera: (T, 4, 4). Each shot has its own origin and heading.
        contacts: (T, A, 4) whether each of ``PAWS`` is in ground contact: the foot-locking mask.
        grounded: (T,) false in shots without a ground plane, where z is the camera's up axis.
        camera_motion: (T,) indices into ``CAMERA_MOTIONS``. On a treadmill, the world frame
            moves with the belt.
    """

    world_to_camera: np.ndarray
    contacts: np.ndarray
    grounded: np.ndarray
    camera_motion: np.ndarray

    def transform_points(
        self, points: np.ndarray, frames: slice | np.ndarray = _ALL_FRAMES
    ) -> np.ndarray:
        """Transform ``points`` (N, ..., 3) of N ``frames`` from camera to world space."""
        return camera_to_world(self.world_to_camera[frames], points)

    def transform_rotations(
        self, rotations: np.ndarray, frames: slice | np.ndarray = _ALL_FRAMES
    ) -> np.ndarray:
        """Transform ``rotations`` (N, ..., 3, 3) of N ``frames`` from camera to world axes."""
        inverses = self.world_to_camera[frames, :3, :3]
        return np.asarray(np.einsum("tab,t...ac->t...bc", inverses, rotations))


def camera_to_world(world_to_camera: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply the inverses of rigid transforms (T, 4, 4) to ``points`` (T, ..., 3)."""
    rows = points.reshape(len(points), math.prod(points.shape[1:-1]), 3)
    rows = rows - world_to_camera[:, None, :3, 3]
    return np.asarray(rows @ world_to_camera[:, :3, :3]).reshape(points.shape)


def find_contact_intervals(contacts: np.ndarray) -> list[tuple[slice, int]]:
    """Return (frames, limb) for each maximal run of ground contact in ``contacts`` (T, 4)."""
    return [(run, limb) for limb, mask in enumerate(contacts.T) for run in find_runs(mask)]
