"""Synthesize locomotion: pose a body along its motion plan, with feet that do not slide."""

from dataclasses import replace

import numpy as np

from ...geometry.rotations import euler_to_matrix, rotvec_to_matrix
from ..body import forward_kinematics
from ..joint_limits import LOWER_LIMITS, UPPER_LIMITS
from ..skeleton import KEYPOINT_INDEX
from .foot_ik import (
    TOE_JOINTS,
    project_to_side_view,
    restore_toe_pitch,
    solve_leg_ik,
    solve_toe_positions,
)
from .foot_trajectory import FootTrajectory, compute_foot_trajectory
from .measures import CONTACT_HEIGHT, detect_contacts, measure_gait
from .parameters import ClipMotion, LocomotionParameters, sample_smooth_noise
from .plan import LocomotionBody, MotionPlan, plan_motion
from .pose_builder import FRONT_LEGS, LEG_JOINTS, PoseBuilder

_SIMULATION_RATE = 240  # Hz, at which the motion is posed and measured
_MAX_SUBSTEPS = 10  # per frame
_PADDING_SECONDS = 5.0  # planned before and after the clip, so that all its strides are complete
# (factor on the stride length, pelvis roll in degrees). The first that the legs reach is used.
_STRIDE_CANDIDATES = ((1.0, 1.5), (0.85, 0.0), (0.7, 0.0), (0.55, 0.0))
_MIN_TOE_CLEARANCE = 0.5  # the toe's height during the swing, as a fraction of the fetlock's lift
_IK_SOFTNESS = 0.07  # with less, the elbow snaps straight
_MAX_CROUCH, _MIN_NECK_LEVER = 0.12, 0.15  # withers heights
_NECK, _POLL, _WITHERS = (KEYPOINT_INDEX[name] for name in ("neck_base", "poll", "withers"))


class _PlanSolver:
    """Computes poses that follow a plan. ``indices`` (T,) always index ``plan.times``."""

    def __init__(
        self,
        body: LocomotionBody,
        plan: MotionPlan,
        turn_rate: float,
        pelvis_roll: float,
        seed: int,
    ) -> None:
        self._body, self._plan, self._pelvis_roll, self._seed = body, plan, pelvis_roll, seed
        self._turn_bend = float(np.clip(0.35 * turn_rate, -25, 25))  # degrees
        rng = np.random.default_rng([seed, 1])
        self._standing_offsets = rng.normal(0, 0.035 * body.height, len(LEG_JOINTS))
        self._crouch = np.zeros((3, 1))  # metres by which the head, withers and pelvis are lowered

    def fit_crouch(self, start_time: float, end_time: float) -> bool:
        """Lower the body until the legs reach both ends of every stance in a time interval.

        Returns whether they then do, and no residual exceeded ``_MAX_CROUCH`` along the way.
        """
        times, height = self._plan.times, self._body.height
        stances = np.concatenate(self._plan.stances)
        stances = stances[(stances[:, 1] > start_time) & (stances[:, 0] < end_time)]
        indices = (times.searchsorted(stances.clip(times[1], times[-2])) - (0, 1)).ravel()
        is_feasible = True
        for _ in range(4):
            # The largest residual of the front legs, and that of the hind legs.
            residuals = self.solve_poses(indices)[2].reshape(-1, 2, 2).max((0, 2)) / height
            is_feasible &= bool(residuals.max() < _MAX_CROUCH)
            is_short = residuals > CONTACT_HEIGHT / 4
            if not is_short.any():
                return is_feasible
            self._crouch += height * (is_short * (1.2 * residuals + 0.004))[[0, 0, 1], None]
            self._crouch = self._crouch.clip(self._crouch.max() / 2, _MAX_CROUCH * height)
        return is_feasible and bool(residuals.max() < CONTACT_HEIGHT)

    def solve_poses(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return poses (T, J, 3), translations (T, 3) and the toes' stance residuals (T, 4)."""
        body, plan, rest_joints = self._body, self._plan, self._body.joints
        head_z, withers_z, pelvis_z = plan.displacement - self._crouch
        trunk_length = body.keypoints[_WITHERS, 0] - rest_joints[0, 0]
        pitch = np.degrees(np.arcsin(np.clip((withers_z - pelvis_z) / trunk_length, -0.7, 0.7)))
        translations = plan.path[indices] + np.outer(pelvis_z[indices], (0, 0, 1))
        feet = [
            compute_foot_trajectory(body, plan, leg, indices, pitch, offset)
            for leg, offset in enumerate(self._standing_offsets)
        ]
        targets = np.stack([foot.position - translations for foot in feet], 1)
        swing_phases = np.stack([foot.swing_phase for foot in feet], 1)
        max_lift = (plan.gait.foot_lift * plan.stride_scale)[indices] * body.leg_length
        lifts = max_lift[:, None] * np.sin(np.pi * swing_phases)

        builder = self._pose_trunk(indices, pitch[indices])
        for leg, foot in enumerate(feet):
            self._pose_leg(builder, leg, indices, foot, targets[:, leg], lifts[:, leg])
        builder.rotate_joint("pelvis", yaw=plan.heading[indices])
        poses = builder.build_poses()
        self._raise_poll(poses, head_z[indices] - withers_z[indices])

        # Towards mid-swing, a toe's target blends into the position that the flexed leg gives it.
        joints, rotations = forward_kinematics(rest_joints, rotvec_to_matrix(poses))
        min_heights = targets[..., 2] + _MIN_TOE_CLEARANCE * lifts
        weights = (1 - np.sin(np.pi * swing_phases)[..., None]) ** 2
        targets = weights * targets + (1 - weights) * joints[:, TOE_JOINTS]
        targets[..., 2] = np.maximum(targets[..., 2], min_heights)
        residuals = np.linalg.norm(solve_toe_positions(rest_joints, poses, targets), axis=2)
        restore_toe_pitch(rest_joints, poses, rotations[:, TOE_JOINTS])
        return poses, translations, residuals * (swing_phases == 0)

    def _pose_trunk(self, indices: np.ndarray, pitch: np.ndarray) -> PoseBuilder:
        """Return a builder that heads along +x, with the trunk, head and tail set."""
        plan, bend = self._plan, self._turn_bend
        builder = PoseBuilder(self._body.joints / self._body.height, len(indices))
        stride_angle = 2 * np.pi * plan.phase[indices]
        hind_angles = stride_angle - 2 * np.pi * plan.gait.footfalls[2:, indices]
        # The spine is most flexed as the hind feet touch down.
        flexion = plan.gait.spine_flexion[indices] * np.cos(hind_angles + 0.5).mean(0)
        builder.bend_spine(0.6 * bend, -flexion)
        roll = self._pelvis_roll * np.sin(hind_angles[0])
        builder.rotate_joint("pelvis", -0.3 * bend, pitch + flexion / 2, roll)
        self._pose_head_and_tail(builder, indices, stride_angle)
        return builder

    def _pose_head_and_tail(
        self, builder: PoseBuilder, indices: np.ndarray, stride_angle: np.ndarray
    ) -> None:
        """Give the head and tail a slow random drift, and swing the tail with the stride."""
        times, foot_lift = self._plan.times[indices], self._plan.gait.foot_lift[indices]
        rng, is_hoofed = np.random.default_rng([self._seed, 0]), self._body.hoofed
        neck_pitch = rng.normal(-12, 10) + sample_smooth_noise(rng, times, 5, 0.25)
        yaw = self._turn_bend + sample_smooth_noise(rng, times, 7 if is_hoofed else 13, 0.25)
        head_pitch = rng.normal(0 if is_hoofed else 8, 7) + sample_smooth_noise(rng, times, 4, 0.3)
        builder.set_head(yaw, neck_pitch, head_pitch, sample_smooth_noise(rng, times, 2, 0.3))
        pitch = rng.uniform(-40, -15) + 70 * foot_lift if is_hoofed else rng.uniform(-50, 70)
        curl = -72 - pitch + 100 * foot_lift if is_hoofed else rng.normal(25, 30)
        sweep = sample_smooth_noise(rng, times, 18, 0.7)
        builder.set_tail(
            pitch + 3 * np.sin(2 * stride_angle), curl, 6 * np.sin(stride_angle), sweep
        )

    def _pose_leg(
        self,
        builder: PoseBuilder,
        leg: int,
        indices: np.ndarray,
        foot: FootTrajectory,
        toe: np.ndarray,
        lift: np.ndarray,
    ) -> None:
        """Solve a leg in the side view, for a target ``lift`` (T,) metres above ``toe`` (T, 3)."""
        plan, rest_joints = self._plan, self._body.joints
        pelvis, heading = rest_joints[0], euler_to_matrix(plan.heading[indices])
        local_toe = project_to_side_view(pelvis + ((toe - pelvis)[:, None] @ heading)[:, 0])
        # During a jump, the feet rise with the withers or the pelvis.
        lift = lift + plan.jump_displacement[1 if leg in FRONT_LEGS else 2, indices]
        extension = plan.gait.fetlock_extension[indices] * foot.load
        rest_fetlock, rest_toe = rest_joints[list(LEG_JOINTS[leg][-2:])]
        pastern = project_to_side_view(rest_toe - rest_fetlock) * np.exp(1j * np.radians(extension))
        fetlock = (local_toe + 1j * lift - pastern) / self._body.height
        max_flexion = (plan.gait.flexion * plan.stride_scale)[indices]
        flexion = max_flexion * np.sin(np.pi * foot.swing_phase**0.85) ** 1.5
        solve_leg_ik(builder, leg, fetlock, flexion, foot.forward_offset, extension, _IK_SOFTNESS)

    def _raise_poll(self, poses: np.ndarray, offset: np.ndarray) -> None:
        """Pitch the neck of ``poses``, in place, so that the poll rises by ``offset`` metres."""
        body, target_z = self._body, None
        for _ in range(2):
            keypoints = body.model.compute_keypoints(body.shape, poses)
            poll, neck = keypoints[:, _POLL], keypoints[:, _NECK]
            if target_z is None:
                target_z = poll[:, 2] + offset
            lever = np.linalg.norm((poll - neck)[:, :2], axis=1).clip(_MIN_NECK_LEVER * body.height)
            pitch = poses[:, _NECK, 1] - np.clip((target_z - poll[:, 2]) / lever, -0.2, 0.2)
            poses[:, _NECK, 1] = pitch.clip(LOWER_LIMITS[_NECK, 1], UPPER_LIMITS[_NECK, 1])


def simulate_locomotion(
    rng: np.random.Generator,
    body: LocomotionBody,
    parameters: LocomotionParameters,
    frame_count: int,
    frame_rate: float,
) -> ClipMotion:
    """Synthesize ``frame_count`` frames of motion at ``frame_rate`` Hz, and measure the gait.

    The motion is simulated at a multiple of ``frame_rate``, so events are timed within a frame.
    """
    substeps = min(int(np.ceil(_SIMULATION_RATE / frame_rate)), _MAX_SUBSTEPS)
    padding = round(_PADDING_SECONDS * frame_rate) * substeps
    times = (np.arange(frame_count * substeps + 2 * padding) - padding) / (frame_rate * substeps)
    indices = padding + np.arange(frame_count * substeps)
    frame_indices = indices[::substeps]
    origin_index, duration = frame_indices[frame_count // 2], frame_count / frame_rate
    initial_state = rng.bit_generator.state
    for factor, pelvis_roll in _STRIDE_CANDIDATES:
        rng.bit_generator.state = initial_state
        candidate = replace(parameters, stride_scale=factor * parameters.stride_scale)
        plan = plan_motion(rng, body, candidate, times, origin_index)
        solver = _PlanSolver(
            body, plan, parameters.turn_rate, pelvis_roll, int(rng.integers(2**32))
        )
        if solver.fit_crouch(-1, duration + 1):
            break
    poses, translations, _ = solver.solve_poses(indices)

    keypoints = body.model.compute_keypoints(body.shape, poses) + translations[:, None]
    contacts = detect_contacts(keypoints, body)
    measures = measure_gait(times[indices], keypoints, contacts, plan.gait_names[indices], duration)
    gait_names = tuple(plan.gait_names[frame_indices])
    if parameters.treadmill:
        translations[:, :2] = plan.path[origin_index, :2]
    return ClipMotion(
        poses=poses[::substeps].copy(),
        translations=translations[::substeps].copy(),
        gaits=gait_names,
        contacts=contacts[::substeps],
        stride_frequencies=plan.frequency[frame_indices],
        touch_down_times=tuple(stances[:, 0] for stances in plan.stances),
        measures=measures | {"lame_limb": parameters.lame_limb if "trot" in gait_names else ""},
    )
