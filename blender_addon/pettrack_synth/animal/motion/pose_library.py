"""Each species' library of procedural poses, and a PCA model for sampling from it."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from ...geometry.rotations import matrix_to_rotvec, rotvec_to_matrix
from ..breeds import SPECIES
from ..joint_limits import clamp_pose, mirror_pose
from ..quadruped import load_body_model
from ..skeleton import JOINT_COUNT, JOINT_NAMES, KEYPOINT_INDEX
from .pose_sampler import PoseSampler
from .postures import POSTURE_WEIGHTS, POSTURES

POSES_PER_POSTURE = 120
_USER_POSE_STD_SCALE = 0.3  # noise on a user's pose, relative to the library's deviation


@dataclass(frozen=True)
class PoseLibrary:
    """Poses by posture, and the principal components of all of them."""

    poses: dict[str, np.ndarray]  # (N, J, 3) rotation vectors
    mean: np.ndarray  # (3 J,)
    components: np.ndarray  # (3 J, 3 J), as rows in order of decreasing variance
    component_stds: np.ndarray  # (3 J,)

    @classmethod
    def from_poses(cls, poses: dict[str, np.ndarray]) -> Self:
        """Fit the PCA to ``poses``."""
        rows = np.concatenate(list(poses.values())).reshape(-1, 3 * JOINT_COUNT)
        variances, eigenvectors = np.linalg.eigh(np.cov(rows.T))
        components = eigenvectors.T[::-1]
        # An eigenvector's sign is arbitrary. Fixing it makes samples equal across machines.
        signs = np.sign(components @ np.sqrt(np.arange(rows.shape[1])))
        stds = np.sqrt(np.maximum(variances[::-1], 0))
        return cls(poses, rows.mean(0), components * signs[:, None], stds)

    def decode_pose(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the pose (J, 3) with the leading PCA ``coefficients``, within the joint limits."""
        pose = self.mean + coefficients @ self.components[: len(coefficients)]
        return clamp_pose(pose.reshape(-1, 3))

    def sample_pose(
        self, rng: np.random.Generator, kind: str | None, component_count: int, std_scale: float
    ) -> np.ndarray:
        """Draw a pose (J, 3) from a Gaussian in PCA space, and mirror it with probability 0.5.

        Args:
            rng: the random generator.
            kind: a posture. The Gaussian is centered on one of its poses and has its covariance.
                None selects the single Gaussian that is fitted to all postures.
            component_count: the number of principal components to keep.
            std_scale: a factor on the posture's standard deviation.
        """
        if kind is None:
            coefficients = rng.normal(size=component_count) * self.component_stds[:component_count]
        else:
            rows = self.poses[kind].reshape(len(self.poses[kind]), -1)
            noise = rng.normal(size=len(rows)) @ (rows - rows.mean(0)) / np.sqrt(len(rows))
            sample = rows[rng.integers(len(rows))] + std_scale * noise
            coefficients = self.components[:component_count] @ (sample - self.mean)
        pose = self.decode_pose(coefficients)
        return mirror_pose(pose) if rng.random() < 0.5 else pose

    def perturb_pose(
        self, rng: np.random.Generator, poses: np.ndarray, std_scale: float
    ) -> np.ndarray:
        """Draw one of a user's ``poses`` (N, J, 3), add noise, and mirror it with probability 0.5.

        The noise has the library's covariance, scaled by ``std_scale``. The pose is not projected
        onto the components, and keeps any excess over the joint limits that it already had.
        """
        pose = poses[rng.integers(len(poses))]
        coefficients = rng.normal(size=len(self.component_stds)) * self.component_stds
        noise = _USER_POSE_STD_SCALE * std_scale * (coefficients @ self.components).reshape(-1, 3)
        clamped = clamp_pose(pose)
        pose = pose - clamped + clamp_pose(clamped + noise)
        return mirror_pose(pose) if rng.random() < 0.5 else pose


def get_posture_weights(species: str) -> dict[str, float]:
    """Return the sampling weight of each posture that ``species`` has."""
    column = SPECIES.index(species)
    return {posture: row[column] for posture, row in POSTURE_WEIGHTS.items() if row[column]}


@cache
def build_pose_library(species: str) -> PoseLibrary:
    """Generate the pose library of ``species``. The seeds are fixed, so it is deterministic."""
    model = load_body_model(species)
    rest_joints = model.template_keypoints[:JOINT_COUNT] / model.withers_height
    poses = {}
    for posture in get_posture_weights(species):
        rng = np.random.default_rng(list(f"{species} {posture}".encode()))
        sampler = PoseSampler(species, rest_joints, POSES_PER_POSTURE, rng)
        POSTURES[posture](sampler)
        sampler.sample_ears_and_jaw()
        poses[posture] = sampler.build_poses()
    return PoseLibrary.from_poses(poses)


def fold_ears(pose: np.ndarray, fold: float, flap: float) -> np.ndarray:
    """Return ``pose`` (J, 3) with drooping ears.

    ``fold`` ranges from 0, upright, to 1, hanging. ``flap`` is ``Proportions.ear_flap``: flaps
    fold sideways, and pointed ears fold forwards.
    """
    azimuth = np.radians(28 + 40 * flap)
    axis = np.array([-np.sin(azimuth), np.cos(azimuth), 0.0])
    left_fold = np.zeros_like(pose)
    left_fold[KEYPOINT_INDEX["left_ear_root"]] = axis * np.radians(68) * fold**2
    left_fold[KEYPOINT_INDEX["left_ear_middle"]] = axis * np.radians(88) * min(1.0, 1.8 * fold)
    ear_joints = [KEYPOINT_INDEX[name] for name in JOINT_NAMES if "_ear_" in name]
    fold_rotations = rotvec_to_matrix((left_fold + mirror_pose(left_fold))[ear_joints])
    damped_rotations = rotvec_to_matrix(pose[ear_joints] * (1 - 0.5 * fold))
    folded = pose.copy()
    folded[ear_joints] = matrix_to_rotvec(damped_rotations @ fold_rotations)
    return clamp_pose(folded)
