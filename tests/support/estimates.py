"""Network estimates simulated from ground-truth motion."""

import numpy as np
from scipy.spatial.transform import Rotation

from pettrack_train.core.estimates import EstimateStore, PoseEstimates
from support.tracks import project_to_pixels


def create_estimates(camera, points, rotations, frame_rate=25, noise=0.0):
    """Return estimates of camera-space ``points``. A ``noise`` of 1 is typical of the network."""
    rng, (frame_count, keypoint_count, _) = np.random.default_rng(0), points.shape
    pixels, frames = project_to_pixels(camera, points), np.arange(frame_count)
    rotation_errors = Rotation.from_rotvec(rng.normal(0, 0.12 * noise, rotations.shape[:-1]))
    return PoseEstimates(
        frames=frames,
        timestamps=frames / frame_rate,
        shots=np.zeros(frame_count, int),
        boxes=np.zeros((frame_count, 4)),
        scores=np.full(frame_count, 0.9),
        keypoints_2d=pixels + rng.normal(0, 0.7 * noise, pixels.shape),
        confidence=np.full((frame_count, keypoint_count), 0.8),
        left_right_scores=np.full((frame_count, keypoint_count), 0.2),
        keypoints_3d=points - points[:, :1] + rng.normal(0, 0.05 * noise, points.shape),
        root=points[:, 0],
        rotations=rotation_errors.as_matrix() @ rotations,
        log_height=np.zeros(frame_count),
        species_probabilities=np.ones((frame_count, 1)),
    )


def create_store(estimates):
    store = EstimateStore()
    store.append(estimates)
    return store
