"""The steps from network estimates to fitted poses that offline and live tracking share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pettrack_train.core.camera import solve_translation
from pettrack_train.core.estimates import PoseEstimates
from pettrack_train.core.kinematics import Bones
from pettrack_train.models.description import ModelDescription
from pettrack_train.pose.estimator import Estimate
from pettrack_train.pose.skeleton_fit import fit_poses

FIT_BLOCK_FRAMES = 32  # frames that one thread fits at a time
_MIN_DEPTH = 0.05  # withers heights


def stack_estimates(
    estimates: Sequence[Estimate],
    frames: Sequence[int] | None = None,
    timestamps: Sequence[float] | None = None,
    shots: Sequence[int] | None = None,
) -> PoseEstimates:
    """Stack N estimates of one animal. ``frames``, ``timestamps`` and ``shots`` default to 0."""
    zeros = np.zeros(len(estimates))
    return PoseEstimates(
        frames=np.array(frames or zeros, int),
        timestamps=np.array(timestamps or zeros, float),
        shots=np.array(shots or zeros, int),
        boxes=np.array([estimate.box for estimate in estimates]),
        scores=np.array([estimate.score for estimate in estimates]),
        keypoints_2d=np.array([estimate.points for estimate in estimates]),
        confidence=np.array([estimate.confidence for estimate in estimates]),
        left_right_scores=np.array([estimate.left_right_score for estimate in estimates]),
        keypoints_3d=np.array([estimate.points_3d for estimate in estimates]),
        root=np.array([estimate.root for estimate in estimates]),
        rotations=np.array([estimate.rotations for estimate in estimates]),
        log_height=np.array([estimate.log_height for estimate in estimates]),
        species_probabilities=np.array([estimate.species for estimate in estimates]),
    )


def measure_body(
    estimates: PoseEstimates, model: ModelDescription, withers_height: float | None
) -> tuple[Bones, str, float]:
    """Return an animal's bones in withers heights, its species, and its height in metres.

    The height is ``withers_height`` if that is set, and otherwise the median estimate.
    """
    bones = Bones.from_poses(model.skeleton, estimates.keypoints_3d, estimates.rotations)
    species = model.get_species_name(estimates.species_probabilities.mean(axis=0))
    return bones, species, withers_height or math.exp(np.median(estimates.log_height))


def place_keypoints(
    estimates: PoseEstimates,
    camera: np.ndarray,
    filter_log_depth: Callable[[np.ndarray], np.ndarray] | None = None,
) -> PoseEstimates:
    """Translate root-relative 3D keypoints into camera space, to match the 2D keypoints.

    Depth follows from apparent size, which is noisy. If set, ``filter_log_depth`` maps the log
    depths (N, 1) to filtered ones, and each pose slides along its line of sight to that depth.
    """
    translations = solve_translation(
        camera, estimates.keypoints_3d, estimates.keypoints_2d, estimates.confidence, estimates.root
    )
    points = estimates.keypoints_3d + translations[:, None]
    if filter_log_depth:
        centers = points.mean(axis=1)
        log_depth = np.log(np.maximum(centers[:, 2:], _MIN_DEPTH))
        points += (centers * np.expm1(filter_log_depth(log_depth) - log_depth))[:, None]
    return replace(estimates, keypoints_3d=points)


def fit_skeleton(estimates: PoseEstimates, bones: Bones, camera: np.ndarray) -> PoseEstimates:
    """Fit rigid ``bones`` to the 2D keypoints, starting from camera-space 3D keypoints."""
    points, rotations = fit_poses(
        bones,
        camera,
        estimates.keypoints_2d,
        estimates.confidence,
        estimates.keypoints_3d,
        estimates.rotations,
    )
    return replace(estimates, keypoints_3d=points, rotations=rotations)
