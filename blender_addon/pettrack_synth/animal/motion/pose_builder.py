"""Build a batch of poses from animator-style controls. Angles are degrees from the rest pose."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ...geometry.rotations import euler_to_matrix, matrix_to_rotvec, rotvec_to_matrix
from ..body import forward_kinematics
from ..joint_limits import LOWER_LIMITS, UPPER_LIMITS, clamp_pose
from ..skeleton import (
    FRONT_LEG,
    HIND_LEG,
    KEYPOINT_INDEX,
    PARENTS,
    SIDES,
    SPINE,
    TAIL,
    add_side_prefix,
)

# The joint indices of the left front, right front, left hind and right hind leg, from the top.
# The last five of each are shoulder or hip, elbow or stifle, carpus or hock, fetlock and toe.
LEG_JOINTS = tuple(
    tuple(KEYPOINT_INDEX[name] for name in add_side_prefix(side, leg))
    for leg in (FRONT_LEG, HIND_LEG)
    for side in SIDES
)
FRONT_LEGS, HIND_LEGS = (0, 1), (2, 3)  # indices into LEG_JOINTS

_PITCH, _ROLL = 1, 2  # indices into (yaw, pitch, roll)
_TRUNK_JOINTS = [KEYPOINT_INDEX[name] for name in SPINE[:4]]


class PoseBuilder:
    """A mutable batch of N poses. Every angle argument is a scalar or an array (N,).

    Args:
        rest_joints: joint positions in the rest pose, (J, 3), in withers heights.
        count: the number of poses, N.
    """

    def __init__(self, rest_joints: np.ndarray, count: int) -> None:
        self.rest_joints, self.count = rest_joints, count
        self._euler_angles = np.zeros((count, len(rest_joints), 3))
        self._leg_pitches = np.zeros((count, len(rest_joints)))
        self.set_head()
        self.set_tail()

    def _stack_values(self, *values: ArrayLike) -> np.ndarray:
        return np.stack([np.broadcast_to(value, self.count) for value in values], -1).astype(float)

    def rotate_joint(
        self, joint: str, yaw: ArrayLike = 0, pitch: ArrayLike = 0, roll: ArrayLike = 0
    ) -> None:
        """Add Euler angles to the parent-relative rotation of ``joint``."""
        self._euler_angles[:, KEYPOINT_INDEX[joint]] += self._stack_values(yaw, pitch, roll)

    def bend_spine(self, yaw: ArrayLike = 0, pitch: ArrayLike = 0, roll: ArrayLike = 0) -> None:
        """Add Euler angles to the spine, divided equally among the loin, back and chest."""
        angles = self._stack_values(yaw, pitch, roll)
        self._euler_angles[:, _TRUNK_JOINTS[1:]] += angles[:, None] / 3

    def set_leg(
        self, leg: int, pitches: Sequence[ArrayLike], yaw: ArrayLike = 0, abduction: ArrayLike = 0
    ) -> None:
        """Set one leg.

        Args:
            leg: an index into ``LEG_JOINTS``.
            pitches: the pitch of each of its last five bones, relative to the ground.
            yaw: the outward rotation at the shoulder or hip.
            abduction: the rotation away from the opposite leg.
        """
        joints, sign = LEG_JOINTS[leg][-5:], -1 if leg % 2 else 1
        self._leg_pitches[:, joints] = self._stack_values(*pitches)
        self._euler_angles[:, joints[0]] = sign * self._stack_values(yaw, 0, abduction)

    def set_head(
        self,
        yaw: ArrayLike = 0,
        neck_pitch: ArrayLike = 0,
        head_pitch: ArrayLike = 0,
        roll: ArrayLike = 0,
        uprightness: ArrayLike = 1,
    ) -> None:
        """Orient the neck and head relative to the ground (``uprightness`` 1) or the chest (0)."""
        self._head_controls = self._stack_values(yaw, neck_pitch, head_pitch, roll, uprightness)

    def set_tail(
        self, pitch: ArrayLike = 0, curl: ArrayLike = 0, yaw: ArrayLike = 0, sweep: ArrayLike = 0
    ) -> None:
        """Orient the tail relative to the ground.

        ``pitch`` and ``yaw`` apply at its root; ``curl`` and ``sweep`` are added towards its tip.
        """
        self._tail_controls = self._stack_values(pitch, curl, yaw, sweep)

    def level_feet(self) -> None:
        """Pitch the pelvis until the lowest front toe and the lowest hind toe are level."""
        shoulder, hip = self.rest_joints[[LEG_JOINTS[0][1], LEG_JOINTS[2][0]]]
        for _ in range(4):
            toe_heights = self.compute_joints()[:, [joints[-1] for joints in LEG_JOINTS], 2]
            difference = toe_heights[:, HIND_LEGS].min(1) - toe_heights[:, FRONT_LEGS].min(1)
            self.rotate_joint(
                "pelvis", pitch=np.degrees(difference / np.linalg.norm(shoulder - hip))
            )

    def compute_joints(self) -> np.ndarray:
        """Return the joint positions (N, J, 3), without the head and tail controls."""
        return forward_kinematics(self.rest_joints, self._compute_local_rotations())[0]

    def _compute_local_rotations(self) -> np.ndarray:
        """Convert the ground-relative leg pitches to parent-relative rotations (N, J, 3, 3)."""
        angles = self._euler_angles.copy()
        trunk_pitches = angles[:, _TRUNK_JOINTS, _PITCH].cumsum(1)
        for leg, joints in enumerate(LEG_JOINTS):
            parent_pitch = trunk_pitches[:, -1 if leg in FRONT_LEGS else 0]
            pitches = self._leg_pitches[:, joints]
            if leg in FRONT_LEGS:  # the scapula takes 40% of the shoulder's swing
                scapula_pitch = np.clip(0.4 * (pitches[:, 1] - parent_pitch), -22, 25)
                pitches[:, 0] = parent_pitch + scapula_pitch
            for joint, pitch in zip(joints, pitches.T, strict=True):
                low, high = -np.degrees([UPPER_LIMITS[joint, 1], LOWER_LIMITS[joint, 1]])
                angles[:, joint, _PITCH] = np.clip(pitch - parent_pitch, low, high)
                parent_pitch = parent_pitch + angles[:, joint, _PITCH]
        return euler_to_matrix(*np.moveaxis(angles, -1, 0))

    def build_poses(self) -> np.ndarray:
        """Return parent-relative rotation vectors (N, J, 3), within the joint limits."""
        poses = clamp_pose(matrix_to_rotvec(self._compute_local_rotations()))
        rotations = forward_kinematics(self.rest_joints, rotvec_to_matrix(poses))[1]

        def orient_joint(name: str, target: np.ndarray, weight: ArrayLike = 1) -> None:
            joint = KEYPOINT_INDEX[name]
            parent = rotations[:, PARENTS[joint]]
            rotvec = matrix_to_rotvec(parent.swapaxes(1, 2) @ target)
            poses[:, joint] = np.clip(rotvec * weight, LOWER_LIMITS[joint], UPPER_LIMITS[joint])
            rotations[:, joint] = parent @ rotvec_to_matrix(poses[:, joint])

        yaw, neck_pitch, head_pitch, roll, uprightness = self._head_controls.T
        chest = rotations[:, KEYPOINT_INDEX["chest"]]
        heading = euler_to_matrix(np.degrees(np.arctan2(chest[:, 1, 0], chest[:, 0, 0] + 0.2)))
        chest_to_heading = matrix_to_rotvec(chest.swapaxes(1, 2) @ heading)
        frame = chest @ rotvec_to_matrix(chest_to_heading * uprightness[:, None])
        middle_pitch = 0.75 * neck_pitch + 0.25 * head_pitch
        orient_joint("neck_base", frame @ euler_to_matrix(0.55 * yaw, neck_pitch), (0.5, 0.85, 0.6))
        orient_joint("neck_middle", frame @ euler_to_matrix(0.7 * yaw, middle_pitch, 0.3 * roll))
        orient_joint("head", frame @ euler_to_matrix(yaw, head_pitch, roll))

        pitch, curl, yaw, sweep = self._tail_controls.T
        pelvis_roll = self._euler_angles[:, 0, _ROLL]
        for name, fraction in zip(TAIL, np.linspace(0, 1, len(TAIL)), strict=True):
            target = euler_to_matrix(
                yaw + fraction * sweep, -pitch - fraction**0.7 * curl, pelvis_roll
            )
            orient_joint(name, target)
        return poses
