"""Adjust a pose so that limbs do not intersect and a resting body touches the ground.

The body is approximated by spheres, each attached to one joint. Damped least squares on the
joints' rotation vectors reduces three residuals: the overlap of two spheres, a sphere's depth
below the ground, and the height of a sphere that should bear weight. Lengths are normalized by
the vertical extent of the rest-pose keypoints.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ...geometry.rotations import normalize_vectors, rotvec_to_matrix
from ..body import BodyModel, forward_kinematics
from ..joint_limits import LOWER_LIMITS, UPPER_LIMITS, clamp_pose
from ..skeleton import JOINT_COUNT, JOINT_NAMES, JOINT_PARTS, PARENTS, SPINE, compute_ancestry
from .postures import LYING_POSTURES, POSTURE_WEIGHTS, SEATED_POSTURES

_MAX_ITERATIONS = 8
_GROUNDING_ITERATIONS = 4  # later iterations only resolve penetration
_TOLERANCE, _DAMPING = 0.012, 0.004
_MAX_STEP = 0.45  # radians
# Collision radius / fitted radius. Soft tissue compresses, and a limb's spheres leave gaps.
_RADIUS_SCALES, _LIMB_RADIUS_SCALE = {"trunk": 0.6, "head": 1.0}, 1.25
# A paw below this height is pulled to the ground, in a lying and in a seated posture.
_LYING_PAW_HEIGHT, _SEATED_PAW_HEIGHT = 0.35, 0.1
_GROUNDING_WEIGHT = 0.3  # relative to the penetration residuals
_SLICE_LENGTH, _MAX_SLICES = 1.5, 6  # radii of a bone's skin per sphere; spheres per bone
_MIN_SLICE_VERTICES, _SLICE_SAMPLE_COUNT = 6, 24

_BASE_NAMES = [name.removeprefix("left_").removeprefix("right_") for name in JOINT_NAMES]
_IS_TRUNK, _IS_TAIL = np.isin(_BASE_NAMES, SPINE[:4]), np.equal(JOINT_PARTS, "tail")
_IS_TOE = np.char.endswith(_BASE_NAMES, "toe")
_IS_FIXED = np.isin(_BASE_NAMES, ("jaw", "ear_root", "ear_middle", "scapula"))
# The inverse cost of changing each component of the pose, (J, 3).
_MOBILITY = np.select([_IS_FIXED, _IS_TRUNK, _IS_TAIL], [0, 0.15, 3], 1.0)[:, None] * (
    UPPER_LIMITS > LOWER_LIMITS
)
_ANCESTORS = compute_ancestry(PARENTS).T.copy()  # row j marks the joints that move joint j


@dataclass(frozen=True)
class SphereModel:
    """S collision spheres that are fitted to one shape."""

    rest_joints: np.ndarray  # (J, 3)
    joint_indices: np.ndarray  # (S,) the joint to which each sphere is attached
    offsets: np.ndarray  # (S, 3) from that joint
    radii: np.ndarray  # (S,)
    pairs: np.ndarray  # (2, N) the spheres that can collide
    min_distances: np.ndarray  # (N,) between the centers of each pair

    def apply_pose(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the sphere centers (S, 3), joints (J, 3) and global rotations (J, 3, 3)."""
        joints, rotations = forward_kinematics(self.rest_joints, rotvec_to_matrix(pose))
        offsets = (rotations[self.joint_indices] @ self.offsets[..., None])[..., 0]
        return joints[self.joint_indices] + offsets, joints, rotations


@cache
def _slice_skin(model: BodyModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut each bone's skin into slices. Return their joints, vertex indices and axes."""
    dominant_joints, slices = model.weights.argmax(1), []
    # A fetlock moves too few vertices to estimate a radius, so they are assigned to the toe.
    dominant_joints += np.char.endswith(_BASE_NAMES, "fetlock")[dominant_joints]
    for joint in np.flatnonzero(~_IS_FIXED):
        indices = np.flatnonzero(dominant_joints == joint)
        if len(indices) < _MIN_SLICE_VERTICES:
            continue
        variances, axes = np.linalg.eigh(np.cov(model.template[indices].T))
        axis = np.eye(3)[0] if _IS_TRUNK[joint] else axes[:, 2] * np.sign(axes[:, 2].sum())
        positions = model.template[indices] @ axis
        slice_length = _SLICE_LENGTH * np.sqrt(max(variances[:2].sum(), 1e-12))
        max_count = 1 if _IS_TRUNK[joint] else _MAX_SLICES
        count = int(np.clip(np.ptp(positions) // slice_length, 1, max_count))
        bins = np.digitize(
            positions, np.linspace(positions.min(), positions.max(), count + 1)[1:-1]
        )
        for members in (indices[bins == index] for index in np.unique(bins)):
            if len(members) >= _MIN_SLICE_VERTICES:
                samples = np.linspace(0, len(members) - 1, _SLICE_SAMPLE_COUNT).astype(int)
                slices.append((joint, members[samples], axis))
    joint_indices, vertex_indices, slice_axes = map(np.array, zip(*slices, strict=True))
    return joint_indices, vertex_indices, slice_axes


@cache
def _find_collision_pairs(model: BodyModel) -> np.ndarray:
    """Return the sphere pairs (2, N) of different body parts, except at a part's attachment."""
    joint_indices = _slice_skin(model)[0]
    pairs = np.array(np.triu_indices(len(joint_indices), 1))
    pair_joints = joint_indices[pairs]
    parts = np.array(JOINT_PARTS)[pair_joints]
    path_lengths = (_ANCESTORS[pair_joints[0]] ^ _ANCESTORS[pair_joints[1]]).sum(1)
    has_part_root = np.isin(_BASE_NAMES, ("elbow", "stifle", "head", "tail_1"))[pair_joints].any(0)
    is_attached = (parts == "trunk").any(0) & (path_lengths < 4 + 2 * has_part_root)
    return pairs[:, (parts[0] != parts[1]) & ~is_attached]


def fit_spheres(model: BodyModel, shape: np.ndarray) -> SphereModel:
    """Fit one sphere to each slice of the skin of ``shape`` (B,)."""
    vertices, keypoints = model.apply_shape(shape)
    size = np.ptp(keypoints[:, 2])
    joint_indices, vertex_indices, axes = _slice_skin(model)
    points, rest_joints = vertices[vertex_indices] / size, keypoints[:JOINT_COUNT] / size
    centers = points.mean(1)
    points -= centers[:, None]
    radial = points - points @ axes[..., None] * axes[:, None]
    radii = np.sqrt((radial * radial).sum((1, 2)) / _SLICE_SAMPLE_COUNT)
    scales = [_RADIUS_SCALES.get(JOINT_PARTS[joint], _LIMB_RADIUS_SCALE) for joint in joint_indices]
    pairs = _find_collision_pairs(model)
    rest_distances = np.linalg.norm(centers[pairs[0]] - centers[pairs[1]], axis=1)
    min_distances = np.minimum((radii * scales)[pairs].sum(0), 0.8 * rest_distances)
    offsets = centers - rest_joints[joint_indices]
    return SphereModel(rest_joints, joint_indices, offsets, radii, pairs, min_distances)


def _compute_rotation_axes(pose: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """Return the world axis of each rotation vector component, as columns (J, 3, 3).

    This is the global rotation times the right Jacobian of SO(3).
    """
    angle = np.maximum(np.linalg.norm(pose, axis=1), 1e-3)[:, None, None]
    skew = np.cross(np.eye(3), pose[:, None])
    second_order = (angle - np.sin(angle)) / angle**3 * skew @ skew
    return rotations @ (np.eye(3) - (1 - np.cos(angle)) / angle**2 * skew + second_order)


def _solve_step(
    pose: np.ndarray, jacobian: np.ndarray, residuals: np.ndarray, mobility: np.ndarray
) -> np.ndarray:
    """Return the damped least-squares step (J, 3) for ``jacobian`` (R, 3 J) and ``residuals``."""
    descent = (residuals @ jacobian).reshape(-1, 3)
    is_at_limit = np.where(descent > 0, pose >= UPPER_LIMITS, pose <= LOWER_LIMITS)
    weighted = jacobian * (mobility * ~is_at_limit).ravel()
    gram = weighted @ jacobian.T + _DAMPING * np.eye(len(residuals))
    return (np.linalg.solve(gram, residuals) @ weighted).reshape(-1, 3)


def resolve_collisions(
    model: BodyModel, shape: np.ndarray, pose: np.ndarray, kind: str
) -> np.ndarray:
    """Return ``pose`` (J, 3) with its self-collisions and ground contacts corrected.

    ``kind`` is the posture's name. A user's pose, whose ``kind`` is not built in, is unchanged.
    """
    if kind not in (*POSTURE_WEIGHTS, "mixed"):
        return pose
    spheres = fit_spheres(model, shape)
    joint_indices, (first, second) = spheres.joint_indices, spheres.pairs
    is_trunk, is_tail = _IS_TRUNK[joint_indices], _IS_TAIL[joint_indices]
    is_lying, is_seated = kind in LYING_POSTURES and is_trunk.any(), kind in SEATED_POSTURES
    supports = np.flatnonzero(is_trunk if is_lying else ~is_tail)
    is_tail_tip = is_tail & (joint_indices == joint_indices[is_tail].max(initial=0))
    is_resting = is_trunk & is_lying | is_tail_tip & (is_lying or is_seated)
    paw_height = (
        _LYING_PAW_HEIGHT if is_lying and kind != "roll" else _SEATED_PAW_HEIGHT * is_seated
    )
    mobility = _MOBILITY.copy()
    mobility[0] *= (is_lying, is_lying, 0)
    for iteration in range(_MAX_ITERATIONS):
        centers, joints, rotations = spheres.apply_pose(pose)
        heights = centers[:, 2] - spheres.radii
        lowest = supports[heights[supports].argmin()]
        heights -= heights[lowest]
        separations = centers[first] - centers[second]
        overlaps = spheres.min_distances - np.sqrt((separations * separations).sum(1))
        colliding = np.flatnonzero(overlaps > 0)
        bears_weight = is_resting | _IS_TOE[joint_indices] & (heights < paw_height)
        grounded = np.flatnonzero(
            (heights < 0) | bears_weight & (iteration < _GROUNDING_ITERATIONS)
        )
        weights = np.r_[
            np.ones(len(colliding)), np.where(heights[grounded] < 0, 1, _GROUNDING_WEIGHT)
        ]
        residuals = np.r_[overlaps[colliding], -heights[grounded]] * weights
        if np.abs(residuals).max(initial=0) < _TOLERANCE:
            break

        # Each residual is the distance of a sphere from a reference sphere along a direction.
        subjects = np.r_[first[colliding], grounded]
        references = np.r_[second[colliding], np.full(len(grounded), lowest)]
        up = np.tile((0, 0, 1.0), (len(grounded), 1))
        directions = np.vstack([normalize_vectors(separations[colliding]), up]) * weights[:, None]
        subject_arms, reference_arms = (
            (centers[indices, None] - joints) * _ANCESTORS[joint_indices[indices], :, None]
            for indices in (subjects, references)
        )
        moments = np.cross(subject_arms - reference_arms, directions[:, None])
        jacobian = (moments.swapaxes(0, 1) @ _compute_rotation_axes(pose, rotations)).swapaxes(0, 1)
        step = _solve_step(pose, jacobian.reshape(len(residuals), -1), residuals, mobility)
        step *= min(1, _MAX_STEP / (1 + iteration / 3) / max(np.abs(step).max(), 1e-9))
        pose = clamp_pose(pose + step)
    return pose
