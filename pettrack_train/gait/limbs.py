"""The order of the limb axis in all gait arrays, and the joint angles of each limb."""

import numpy as np

from pettrack_train.core.skeleton import Skeleton

LIMBS = ("left_front", "right_front", "left_hind", "right_hind")
LEFT_FRONT, RIGHT_FRONT, LEFT_HIND, RIGHT_HIND = range(4)
# The measured joints of each limb pair, from proximal to distal.
JOINTS = {
    "front": ("shoulder", "elbow", "carpus", "fetlock"),
    "hind": ("hip", "stifle", "hock", "fetlock"),
}
# The keypoints of JOINTS with one neighbour at each end. {0} is the side.
_CHAIN_TEMPLATES = {
    "front": "{0}_scapula {0}_shoulder {0}_elbow {0}_carpus {0}_front_fetlock {0}_front_toe",
    "hind": "loin {0}_hip {0}_stifle {0}_hock {0}_hind_fetlock {0}_hind_toe",
}
# (limb, joint): True where flexion moves the distal segment forwards.
_FLEXES_FORWARDS = np.array([[0, 1, 0, 0]] * 2 + [[1, 0, 1, 0]] * 2, bool)


def get_limb_chains(skeleton: Skeleton) -> np.ndarray:
    """Return the keypoint indices (4, 6) of each limb's chain, from proximal to distal."""
    chains = (
        _CHAIN_TEMPLATES[pair].format(side).split()
        for side, pair in (limb.split("_") for limb in LIMBS)
    )
    return np.array([[skeleton.keypoint_names.index(name) for name in chain] for chain in chains])


def compute_joint_angles(chain_points: np.ndarray) -> np.ndarray:
    """Compute the angles of ``JOINTS`` in the sagittal plane.

    Args:
        chain_points: (T, 4, 6, 3) keypoints of :func:`get_limb_chains`, in the trunk's axes.

    Returns:
        (T, 4, 4) angles in degrees, on the flexor side of each joint. 180 is a straight joint.
    """
    sagittal = chain_points[..., 0] + 1j * chain_points[..., 2]
    proximal = sagittal[..., :-2] - sagittal[..., 1:-1]
    distal = sagittal[..., 2:] - sagittal[..., 1:-1]
    caudal_angles = np.angle(distal * proximal.conj(), deg=True) % 360
    return np.where(_FLEXES_FORWARDS, 360 - caudal_angles, caudal_angles)
