"""The small closed meshes (eyes, ears, nose, tongue) that are embedded in the built-in skin."""

import numpy as np

# The ``piece`` array of quadruped.npz is 0 for a skin vertex, and else 1 + an index into this.
SHELL_NAMES = (
    "left_eye",
    "right_eye",
    "left_ear",
    "right_ear",
    "left_nostril",
    "right_nostril",
    "nose",
    "tongue",
)
EAR_SHELL_IDS = (1 + SHELL_NAMES.index("left_ear"), 1 + SHELL_NAMES.index("right_ear"))


def compute_ear_fraction(sphere_points: np.ndarray) -> np.ndarray:
    """Map points (N, 3) of an ear's unit sphere to their position along the ear, (N,).

    The result is 0 where the ear leaves the skull, 1 at its tip, and negative inside the skull.
    """
    return 1 - 1.25 * np.arccos(sphere_points[:, 2]) / np.pi
