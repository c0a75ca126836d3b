"""Gaussian priors over a moving animal's shape and pose, for training from 2D labels."""

import numpy as np

from ..animal.motion.gaits import STILL_GAITS
from ..animal.motion.pose_library import build_pose_library
from ..animal.quadruped import build_shape_vector
from ..config.settings import ShapeConfig
from ..config.spec import AssetPool
from .animals import sample_shape_weights

_SHAPE_SAMPLE_COUNT = 400
_POSE_SAMPLE_COUNTS = {
    **dict.fromkeys(("stand", "turn", "graze", "jump"), 40),
    **dict.fromkeys(STILL_GAITS, 200),
}


def _sample_shape(rng: np.random.Generator, pool: AssetPool) -> np.ndarray:
    if pool.rig:
        return pool.rig.sample_shape(rng, 1.0)
    _, weights = sample_shape_weights(rng, pool, ShapeConfig())
    return build_shape_vector(pool.model, pool.model.withers_height, weights)


def compute_priors(pool: AssetPool) -> dict[str, np.ndarray]:
    """Return ``{pose,shape}_{mean,covariance}``, which do not depend on any dataset sample."""
    rng, library = np.random.default_rng(0), build_pose_library(pool.species)
    poses = [
        library.sample_pose(rng, kind, len(library.component_stds), 0.3)[1:].ravel()
        for kind, count in _POSE_SAMPLE_COUNTS.items()
        if kind in library.poses
        for _ in range(count)
    ]
    shapes = [_sample_shape(rng, pool) for _ in range(_SHAPE_SAMPLE_COUNT)]
    arrays = {}
    for name, samples in (("pose", np.array(poses)), ("shape", np.array(shapes))):
        arrays[f"{name}_mean"] = samples.mean(0)
        arrays[f"{name}_covariance"] = np.atleast_2d(np.cov(samples.T))
    # Rounding, and adding 0 to remove negative zeros, makes the file identical on every machine.
    return {name: array.round(6).astype(np.float32) + 0 for name, array in arrays.items()}
