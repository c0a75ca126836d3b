"""Inverse kinematics of the legs: an analytic side-view solver and an iterative 3D refinement."""

import numpy as np

from ...geometry.rotations import matrix_to_rotvec, rotvec_to_matrix
from ..body import forward_kinematics
from ..joint_limits import LOWER_LIMITS, UPPER_LIMITS
from .pose_builder import FRONT_LEGS, LEG_JOINTS, PoseBuilder

TOE_JOINTS = [joints[-1] for joints in LEG_JOINTS]
_MAX_COSINE = 0.99  # keeps the two-link chain away from its singularity at full extension
_ITERATION_COUNT = 8
_DAMPING = 0.04  # leg lengths
_MAX_STEP = 0.2  # radians per iteration


def project_to_side_view(points: np.ndarray) -> np.ndarray:
    """Return ``points`` (..., 3) as complex numbers x + iz."""
    return points[..., 0] + 1j * points[..., 2]


def solve_leg_ik(
    builder: PoseBuilder,
    leg: int,
    fetlock: np.ndarray,
    flexion: np.ndarray,
    forward_offset: np.ndarray,
    fetlock_extension: np.ndarray | float = 0,
    softness: float = 0,
) -> None:
    """Set one leg by two-link inverse kinematics in the side view.

    The carpus or hock is bent by a prescribed angle, which makes the lower leg one rigid link.

    Args:
        builder: a batch of N poses.
        leg: an index into ``LEG_JOINTS``.
        fetlock: the target position as x + iz in withers heights, (N,).
        flexion: the swing-phase flexion of the carpus or hock in degrees, (N,).
        forward_offset: the foot's offset from mid-stance in leg lengths, (N,).
        fetlock_extension: degrees added to the pastern's pitch.
        softness: the width of a softplus limit on the extension (soft IK); 0 is a hard limit.
    """
    joints, is_front = LEG_JOINTS[leg][-5:], leg in FRONT_LEGS
    upper, middle, cannon = np.diff(project_to_side_view(builder.rest_joints[list(joints[:4])]))
    hock_extension = 45 * np.abs(forward_offset) * np.where(forward_offset < 0, 1.2, 0.3)
    cannon_angle = -flexion if is_front else 0.6 * flexion - hock_extension
    lower = middle + cannon * np.exp(1j * np.radians(cannon_angle))
    for _ in range(2 if is_front else 1):  # the shoulder moves with the scapula
        span = fetlock - project_to_side_view(builder.compute_joints()[:, joints[0]])
        cosine = (abs(upper) ** 2 + abs(span) ** 2 - abs(lower) ** 2) / (2 * abs(upper) * abs(span))
        if softness:
            cosine = _MAX_COSINE - softness * np.logaddexp(0, (_MAX_COSINE - cosine) / softness)
        angle = np.arccos(np.clip(cosine, -1, _MAX_COSINE)) * (-1 if is_front else 1)
        posed_upper = span / abs(span) * abs(upper) * np.exp(1j * angle)
        upper_pitch = np.angle(posed_upper / upper, deg=True)
        middle_pitch = np.angle((span - posed_upper) / lower, deg=True)
        cannon_pitch = middle_pitch + cannon_angle
        swing_weight = np.minimum(flexion / 30, 1)
        swing_pastern = swing_weight * (cannon_pitch - 0.6 * flexion)
        pastern = swing_pastern + (1 - swing_weight) * 0.5 * cannon_pitch
        foot_pitches = pastern + fetlock_extension, swing_weight * pastern
        builder.set_leg(leg, (upper_pitch, middle_pitch, cannon_pitch, *foot_pitches))


def solve_toe_positions(
    rest_joints: np.ndarray, poses: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Move the toes to ``targets`` by damped least squares, within the joint limits.

    Args:
        rest_joints: joint positions in the rest pose, (J, 3).
        poses: rotation vectors (T, J, 3), which are modified in place.
        targets: toe positions, (T, 4, 3).

    Returns:
        The residuals, target minus toe, (T, 4, 3).
    """
    for _ in range(_ITERATION_COUNT):
        joints, rotations = forward_kinematics(rest_joints, rotvec_to_matrix(poses))
        residuals = (targets - joints[:, TOE_JOINTS])[..., None]
        for leg, chain in enumerate(LEG_JOINTS):
            # The variables are the pitch of each joint above the toe, and the shoulder or hip roll.
            indices = np.array([*chain[:-1], chain[-5]])
            axes = [1] * (len(chain) - 1) + [0]
            lower, upper = LOWER_LIMITS[indices, axes], UPPER_LIMITS[indices, axes]
            angles = poses[:, indices, axes]
            world_axes = np.moveaxis(rotations[:, indices, :, axes], 0, 1)
            jacobian = np.cross(world_axes, joints[:, chain[-1:]] - joints[:, indices])
            descent = (jacobian @ residuals[:, leg])[..., 0]
            jacobian[np.where(descent > 0, angles >= upper, angles <= lower)] = 0
            damping = (_DAMPING * rest_joints[chain[-5], 2]) ** 2 * np.eye(3)
            gram = jacobian.swapaxes(1, 2) @ jacobian + damping
            step = (jacobian @ np.linalg.solve(gram, residuals[:, leg]))[..., 0]
            poses[:, indices, axes] = np.clip(
                angles + step.clip(-_MAX_STEP, _MAX_STEP), lower, upper
            )
    return targets - forward_kinematics(rest_joints, rotvec_to_matrix(poses))[0][:, TOE_JOINTS]


def restore_toe_pitch(
    rest_joints: np.ndarray, poses: np.ndarray, target_rotations: np.ndarray
) -> None:
    """Pitch the toes of ``poses``, in place, towards global ``target_rotations`` (T, 4, 3, 3)."""
    rotations = forward_kinematics(rest_joints, rotvec_to_matrix(poses))[1][:, TOE_JOINTS]
    correction = matrix_to_rotvec(rotations.swapaxes(2, 3) @ target_rotations)[..., 1]
    limits = LOWER_LIMITS[TOE_JOINTS, 1], UPPER_LIMITS[TOE_JOINTS, 1]
    poses[:, TOE_JOINTS, 1] = np.clip(poses[:, TOE_JOINTS, 1] + correction, *limits)
