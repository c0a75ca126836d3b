"""The world-space signals that gait analysis reads from one segment of a pose sequence."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pettrack_train.core.kinematics import project_to_rotations, quaternions_to_matrices
from pettrack_train.core.pose_sequence import AnimalPoses, PoseSequence
from pettrack_train.core.skeleton import TRUNK
from pettrack_train.core.smoothing import apply_whittaker_smoother
from pettrack_train.core.time_series import apply_gaussian_filter, normalize_vectors
from pettrack_train.core.world import PAWS
from pettrack_train.gait.classification import FootTrajectories
from pettrack_train.gait.limbs import compute_joint_angles, get_limb_chains

# The body parts whose height is measured, and the keypoints that are averaged for each.
LANDMARKS = {
    "head": ("poll", "head", "left_eye", "right_eye", "left_ear", "right_ear"),
    "withers": ("withers",),
    "pelvis": ("pelvis",),
}
_KEYPOINT_NAMES = (*PAWS, *(name for names in LANDMARKS.values() for name in names))
_HEADING_SIGMA = 0.25  # seconds
_DISTANCE_CUTOFF = 0.4  # Hz; noise in a landmark's camera distance would appear as asymmetry
_MIN_UPRIGHT_PELVIS_HEIGHT = 0.6  # above the lowest paw, as a fraction of that at rest


@dataclass(frozen=True)
class GaitSegment:
    """T frames of one animal with no gap or cut, in world coordinates and metres.

    Attributes:
        paws: (T, 4, 3).
        trunk: (T, 3) mean of the trunk keypoints.
        camera_positions: (T, 3).
        pitch: (T,) trunk pitch in degrees, positive nose up.
        joint_angles: (T, 4, 4) from :func:`compute_joint_angles`.
        landmark_heights: (T, 3) in the order of ``LANDMARKS``.
        landmark_confidence: (T, 3).
        side_view: (T,) 1 for a camera perpendicular to the flank, 0 for one in front or above.
        is_grounded: whether the ground plane is known.
    """

    timestamps: np.ndarray
    feet: FootTrajectories
    paws: np.ndarray
    trunk: np.ndarray
    camera_positions: np.ndarray
    pitch: np.ndarray
    joint_angles: np.ndarray
    landmark_heights: np.ndarray
    landmark_confidence: np.ndarray
    side_view: np.ndarray
    is_grounded: bool
    withers_height: float


def _extract_signals(sequence: PoseSequence, poses: AnimalPoses) -> tuple[np.ndarray, ...]:
    """Reduce one block of ``poses`` to camera-space signals.

    Returns:
        The unit rays, distances and confidence of ``_KEYPOINT_NAMES``; the trunk's centre and
        axes; and the joint angles.
    """
    indices = [sequence.skeleton.keypoint_names.index(name) for name in _KEYPOINT_NAMES]
    # The tracker's smoothing blurs stance transitions and attenuates asymmetry.
    pixels = poses.keypoints_2d if poses.raw_keypoints_2d is None else poses.raw_keypoints_2d
    points = poses.keypoints_3d
    rays = np.insert(pixels[:, indices], 2, 1, axis=2) @ np.linalg.inv(sequence.camera).T
    trunk_rotations = quaternions_to_matrices(poses.rotations[:, TRUNK])
    trunk_axes = project_to_rotations(trunk_rotations.mean(axis=1))
    return (
        normalize_vectors(rays),
        np.linalg.norm(points[:, indices], axis=2),
        poses.confidence[:, indices],
        points[:, TRUNK].mean(axis=1),
        trunk_axes,
        compute_joint_angles(points[:, get_limb_chains(sequence.skeleton)] @ trunk_axes[:, None]),
    )


def _reduce_landmarks(values: np.ndarray, reduce: Callable[..., np.ndarray]) -> np.ndarray:
    """Reduce ``values`` (T, len(_KEYPOINT_NAMES)) to one column for each of ``LANDMARKS``."""
    groups = ([_KEYPOINT_NAMES.index(name) for name in names] for names in LANDMARKS.values())
    return np.column_stack([reduce(values[:, columns], axis=1) for columns in groups])


def read_gait_segment(sequence: PoseSequence, animal: int, frames: np.ndarray) -> GaitSegment:
    """Read the ``frames`` of one segment of ``animal``. ``sequence`` must have a world."""
    world, body, timestamps = sequence.world, sequence.bodies[animal], sequence.timestamps[frames]
    assert world is not None
    blocks = [_extract_signals(sequence, poses) for poses in sequence.iter_poses(animal, frames)]
    rays, distances, confidence, trunk_camera, trunk_axes, joint_angles = map(
        np.concatenate, zip(*blocks, strict=True)
    )
    uniform = np.ones_like(distances)
    smoothed = apply_whittaker_smoother(distances[..., None], uniform, timestamps, _DISTANCE_CUTOFF)
    distances[:, len(PAWS) :] = smoothed[:, len(PAWS) :, 0]
    # The fitted skeleton supplies only the distance. The direction comes from the 2D keypoints.
    points = world.transform_points(rays * distances[..., None], frames)
    paws, heights = points[:, : len(PAWS)], _reduce_landmarks(points[..., 2], np.mean)
    trunk = world.transform_points(trunk_camera, frames)
    camera_positions = world.transform_points(np.zeros_like(trunk_camera), frames)
    forward = world.transform_rotations(trunk_axes, frames)[..., 0]
    heading = apply_gaussian_filter(forward * (1, 1, 0), timestamps, _HEADING_SIGMA)
    heading = normalize_vectors(heading)
    paw_offsets = (paws - trunk[:, None]) / body.withers_height
    is_grounded = bool(world.grounded[frames].all())
    rest_pelvis_height = body.rest[0, 2] - body.rest[:, 2].min()
    pelvis_height = (heights[:, 2] - paws[..., 2].min(axis=1)) / rest_pelvis_height
    return GaitSegment(
        timestamps=timestamps,
        feet=FootTrajectories(
            timestamps=timestamps,
            forward_offsets=np.einsum("tlc,tc->tl", paw_offsets, heading),
            heights=paw_offsets[..., 2],
            confidence=confidence[:, : len(PAWS)],
            is_upright=is_grounded & (pelvis_height > _MIN_UPRIGHT_PELVIS_HEIGHT),
        ),
        paws=paws,
        trunk=trunk,
        camera_positions=camera_positions,
        pitch=np.degrees(np.arcsin(forward[:, 2].clip(-1, 1))),
        joint_angles=joint_angles,
        landmark_heights=heights,
        landmark_confidence=_reduce_landmarks(confidence, np.max),
        side_view=np.abs(np.cross(heading, normalize_vectors(trunk - camera_positions))[:, 2]),
        is_grounded=is_grounded,
        withers_height=body.withers_height,
    )
