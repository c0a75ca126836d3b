"""A human mesh, 1.72 m tall, posed by two-bone inverse kinematics from its wrists and ankles."""

from dataclasses import dataclass

import numpy as np

from ..geometry.primitives import Patch, build_tube
from ..geometry.rotations import euler_to_matrix, normalize_vectors
from .clothing import Outfit

ANKLE_HEIGHT = 0.07  # metres
BOTH_SIDES = np.array([[1, 1, 1], [1, -1, 1]])  # times a left point, gives it and its mirror image
_THIGH_LENGTH, _UPPER_ARM_LENGTH = 0.43, 0.28  # metres; the lower bones are as long
# Horizontal rings from the bottom up, in metres: x, z, half depth, half width.
_TRUNK_RINGS = np.array([
    (0, -0.09, 0.02, 0.04), (-0.015, -0.03, 0.115, 0.165), (-0.01, 0.07, 0.11, 0.165),
    (0.005, 0.18, 0.095, 0.14), (0.012, 0.33, 0.118, 0.16), (0, 0.45, 0.095, 0.18),
    (-0.01, 0.51, 0.065, 0.14), (-0.005, 0.545, 0.05, 0.055), (0.01, 0.63, 0.046, 0.046),
])  # fmt: skip
_HEAD_RINGS = np.array([
    (0.05, -0.035, 0.01, 0.01), (0.04, -0.02, 0.05, 0.04), (0.025, 0.02, 0.08, 0.062),
    (0.022, 0.06, 0.098, 0.072), (0.012, 0.1, 0.095, 0.076), (0.01, 0.14, 0.092, 0.073),
    (0.005, 0.175, 0.062, 0.05), (0, 0.19, 0, 0),
])  # fmt: skip
_HAT_RINGS = np.array([
    (0.035, 0.118, 0.13, 0.092), (0.008, 0.128, 0.114, 0.093), (0.005, 0.17, 0.102, 0.084),
    (0, 0.205, 0.065, 0.055), (0, 0.218, 0, 0),
])  # fmt: skip
_LONG_HAIR_RINGS = np.array([
    (-0.075, -0.14, 0.02, 0.07), (-0.045, -0.02, 0.06, 0.095), (-0.025, 0.1, 0.088, 0.09),
    (-0.005, 0.175, 0.075, 0.064), (0, 0.2, 0, 0),
])  # fmt: skip
# Position along the limb (0 at the root, 1 at the middle joint, 2 at the end), radius in metres.
_LEG_PROFILE = np.array([
    (-0.12, 0.05), (0.1, 0.092), (0.5, 0.08), (0.9, 0.06), (1.1, 0.056), (1.35, 0.06), (1.8, 0.044),
    (2.04, 0.042),
])  # fmt: skip
_ARM_PROFILE = np.array([
    (-0.15, 0.02), (0.05, 0.055), (0.5, 0.049), (0.9, 0.041), (1.2, 0.042), (2, 0.027),
])  # fmt: skip
# Distance from the ankle or wrist, and radius, in metres.
_SHOE_PROFILE = np.array([
    (-0.07, 0.005), (-0.05, 0.042), (0.04, 0.047), (0.15, 0.034), (0.19, 0.005),
])  # fmt: skip
_FINGER_PROFILE = np.array([(0.085, 0.014), (0.13, 0.01), (0.165, 0.008), (0.175, 0.002)])


@dataclass(frozen=True)
class HumanPose:
    """A pose in metres relative to the hips, with x forward, y left and z up.

    Attributes:
        ankles: (2, 3) left and right targets.
        wrists: (2, 3) left and right targets.
        lean: Forward pitch of the trunk in degrees.
        head_yaw: Rotation of the head to the left in degrees.
        knee_splay: Lateral component of the knees' pole vectors.
    """

    ankles: np.ndarray
    wrists: np.ndarray
    lean: float = 0.0
    head_yaw: float = 0.0
    knee_splay: float = 0.1


def _solve_two_bone_ik(
    roots: np.ndarray, targets: np.ndarray, bone_length: float, poles: np.ndarray
) -> np.ndarray:
    """Return the joints (2, 3, 3) of two limbs that bend towards ``poles`` (2, 3)."""
    axes = normalize_vectors(targets - roots)
    distances = np.linalg.norm(targets - roots, axis=1, keepdims=True)
    half_spans = np.minimum(distances / 2, 0.995 * bone_length)
    bends = normalize_vectors(poles - axes * (poles * axes).sum(1, keepdims=True))
    middle_joints = roots + half_spans * axes + np.sqrt(bone_length**2 - half_spans**2) * bends
    return np.stack([roots, middle_joints, roots + 2 * half_spans * axes], 1)


def _build_limbs(
    joints: np.ndarray,
    profile: np.ndarray,
    tile: np.ndarray,
    seam_direction: tuple[float, float, float],
    side_count: int,
) -> Patch:
    """Return tubes with the radii of ``profile`` along the two limbs ``joints`` (2, 3, 3)."""
    root, middle, end = joints.swapaxes(0, 1)[:, :, None]
    upper = np.minimum(profile[:, :1], 1) * (middle - root)
    lower = np.maximum(profile[:, :1] - 1, 0) * (end - middle)
    return build_tube(root + upper + lower, profile[:, 1], tile, seam_direction, side_count)


def _loft_rings(rings: np.ndarray, tile: np.ndarray) -> Patch:
    """Return the surface through horizontal ``rings`` (N, 4), with its seam at the back."""
    patch = build_tube(np.outer(rings[:, 1], (0, 0, 1)), rings[:, 2:], tile, (-1.0, 0, 0.01), 10)
    patch.points[..., 0] += rings[:, :1]
    return patch


def _build_hands(wrists: np.ndarray, directions: np.ndarray, tile: np.ndarray) -> list[Patch]:
    """Return palms and fingers at ``wrists`` (2, 3), along the forearms' ``directions`` (2, 3)."""
    palms = wrists[:, None] + np.array([[-0.01], [0.04], [0.095]]) * directions[:, None]
    forward = directions[:, None, None]
    lateral = normalize_vectors(np.cross(forward, (0.2, 0.1, 1)))
    distances, fan = _FINGER_PROFILE[:, :1], np.array([-0.24, -0.08, 0.08, 0.24])[:, None, None]
    offsets = forward + fan * lateral + 12 * distances**2 * np.cross(forward, lateral)
    fingers = wrists[:, None, None] + distances * offsets
    return [
        build_tube(palms, ((0.02, 0.026), (0.02, 0.042), (0.013, 0.04)), tile, side_count=6),
        build_tube(fingers, _FINGER_PROFILE[:, 1], tile, side_count=4),
    ]


def build_human(outfit: Outfit, pose: HumanPose) -> tuple[list[Patch], np.ndarray]:
    """Return the patches of a person, and the hands' grip points (2, 3), relative to the hips."""
    trunk_rotation = euler_to_matrix(pitch=-pose.lean)
    head_rotation = euler_to_matrix(pose.head_yaw, -0.3 * pose.lean)
    neck = trunk_rotation @ (0.01, 0, 0.6)
    hips, knee_poles = BOTH_SIDES * (0, 0.085, 0), BOTH_SIDES * (1, pose.knee_splay, 0.2)
    legs = _solve_two_bone_ik(hips, pose.ankles, _THIGH_LENGTH, knee_poles)
    shoulders = BOTH_SIDES * (0, 0.175, 0.46) @ trunk_rotation.T
    elbow_poles = BOTH_SIDES * (-0.7, 0.4, -0.6)
    arms = _solve_two_bone_ik(shoulders, pose.wrists, _UPPER_ARM_LENGTH, elbow_poles)
    forearm_directions = normalize_vectors(arms[:, 2] - arms[:, 1])
    soles = legs[:, None, 2] + (0, 0, -0.025)
    feet = soles + _SHOE_PROFILE[:, :1] * BOTH_SIDES[:, None] * (1, 0.2, 0)
    patches = [
        _loft_rings(_TRUNK_RINGS, outfit.trunk).apply_transform(trunk_rotation, np.zeros(3)),
        _loft_rings(_HEAD_RINGS, outfit.face).apply_transform(head_rotation, neck),
        _build_limbs(legs, _LEG_PROFILE, outfit.leg, (0.05, 1, 0), side_count=8),
        _build_limbs(arms, _ARM_PROFILE, outfit.arm, (0.05, 1, 0.2), side_count=6),
        build_tube(feet, _SHOE_PROFILE[:, 1], outfit.shoe, side_count=6),
        *_build_hands(arms[:, 2], forearm_directions, outfit.skin),
    ]
    if outfit.has_hat or outfit.has_long_hair:
        headwear = _loft_rings(_HAT_RINGS if outfit.has_hat else _LONG_HAIR_RINGS, outfit.headwear)
        patches.append(headwear.apply_transform(head_rotation, neck))
    return patches, arms[:, 2] + 0.08 * forearm_directions
