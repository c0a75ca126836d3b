"""The state of one tracked animal in one frame: its pose, its motion blur and the ground."""

from dataclasses import dataclass

import numpy as np

from ..io.track_reader import TrackReader

IMAGE_UP = np.array([0.0, -1, 0])  # in camera space
_CONFIDENCE_RADIUS_SECONDS = 0.15  # confidence is averaged over this window to avoid flicker


@dataclass(frozen=True)
class FrameState:
    """One animal in one frame.

    Attributes:
        time: Timestamp in seconds.
        time_step: Seconds since the previous frame; 0 after a cut or an absence.
        exposure: Exposure time in seconds.
        transforms: (J, 3, 4) skinning transforms from the rest pose to camera space.
        transform_deltas: (J, 3, 4) change of ``transforms`` during the exposure.
        confidence: (K,) smoothed keypoint confidence.
        camera_to_world: (3, 4), or None where the ground plane is unknown.
    """

    time: float
    time_step: float
    exposure: float
    transforms: np.ndarray
    transform_deltas: np.ndarray
    confidence: np.ndarray
    camera_to_world: np.ndarray | None


def _get_camera_to_world(track: TrackReader, frame: int) -> np.ndarray | None:
    if track.world_to_camera is None or not track.grounded[frame]:
        return None
    return np.linalg.inv(track.world_to_camera[frame])[:3]


def get_up_direction(track: TrackReader, frame: int) -> np.ndarray:
    """Return the world's up (3,) in camera space, or the image's where the ground is unknown."""
    camera_to_world = _get_camera_to_world(track, frame)
    return IMAGE_UP if camera_to_world is None else camera_to_world[2, :3]


def _limit_velocity(velocities: list[np.ndarray], rest_keypoints: np.ndarray) -> np.ndarray:
    """Average the backward and forward ``velocities`` (J, 3, 4) with van Leer's limiter.

    The result stays near the slower one, so that a discontinuity in the track causes no streak.
    """
    joint_count = len(velocities[0])
    joints = np.column_stack([rest_keypoints[:joint_count], np.ones(joint_count)])
    speeds = [np.linalg.norm(np.einsum("jab,jb->ja", v, joints)) + 1e-9 for v in velocities]
    return np.average(velocities, 0, np.reciprocal(speeds))


def compute_frame_state(
    track: TrackReader, animal_index: int, frame: int, exposure: float
) -> FrameState:
    """Return the state of an animal that is present in ``frame``. ``exposure`` is in seconds."""
    body, times = track.bodies[animal_index], track.timestamps
    is_present = track.present[:, animal_index]
    neighbours = [
        other
        for other in (frame - 1, frame + 1)
        if 0 <= other < len(times) and is_present[other] and track.shot[other] == track.shot[frame]
    ]
    transforms, *neighbour_transforms = (
        body.compute_skinning_transforms(*track.read_pose(animal_index, index))
        for index in (frame, *neighbours)
    )
    velocities = [
        (other_transforms - transforms) / (times[other] - times[frame])
        for other, other_transforms in zip(neighbours, neighbour_transforms, strict=True)
    ]
    velocity = _limit_velocity(velocities, body.rest_keypoints) if velocities else 0 * transforms
    radius = round(_CONFIDENCE_RADIUS_SECONDS * track.frame_rate)
    window = slice(max(frame - radius, 0), frame + radius + 1)
    return FrameState(
        time=times[frame],
        time_step=times[frame] - times[frame - 1] if frame - 1 in neighbours else 0.0,
        exposure=exposure,
        transforms=transforms,
        transform_deltas=exposure * velocity,
        confidence=track.read_confidence(animal_index, window)[is_present[window]].mean(0),
        camera_to_world=_get_camera_to_world(track, frame),
    )
