"""The result of pose estimation for one animal."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Pose:
    """One animal in one image, with P keypoints and J joints in the order of the skeleton."""

    bbox: np.ndarray
    """Left, top, width and height, in pixels."""
    score: float
    """Confidence in [0, 1] that the animal exists and that its keypoints are correct."""
    species: str
    """A species of the training set, or ``animal`` for the paper's network."""
    keypoints_2d: np.ndarray
    """(P, 2) pixel coordinates."""
    confidence: np.ndarray
    """(P,) values in [0, 1]; low for uncertain, occluded and out-of-frame keypoints."""
    keypoints_3d: np.ndarray
    """(P, 3) camera coordinates, in metres."""
    rotations: np.ndarray
    """(J, 4) global joint rotations in the camera frame, as wxyz quaternions."""
    withers_height: float
    """In metres: the caller's value, or else the network's estimate."""
    focal: float
    """Focal length in pixels: the caller's value, or else the image diagonal."""
