"""The ground trajectory of a foot: fixed during a stance, and interpolated during a swing."""

from dataclasses import dataclass

import numpy as np

from ...geometry.rotations import euler_to_matrix
from .plan import LocomotionBody, MotionPlan
from .pose_builder import LEG_JOINTS

# Mid-stance lies this fraction of the way from the toe's rest position to below the leg's top.
_PIVOT_ATTRACTION = 0.6
# A foot's backward speed at lift-off and touch-down, as a fraction of that during the stance.
_RETRACTION_SPEED_RATIO = 0.35


@dataclass(frozen=True)
class FootTrajectory:
    """One foot at T times."""

    position: np.ndarray  # (T, 3) of the toe, before it is lifted
    forward_offset: np.ndarray  # (T,) from mid-stance, in leg lengths
    load: np.ndarray  # (T,) from 0 at both ends of a stance to 1 at mid-stance
    swing_phase: np.ndarray  # (T,) from 0 at lift-off to 1 at touch-down; 0 during a stance


def compute_foot_trajectory(
    body: LocomotionBody,
    plan: MotionPlan,
    leg: int,
    indices: np.ndarray,
    trunk_pitch: np.ndarray,
    standing_offset: float,
) -> FootTrajectory:
    """Return the trajectory of one foot.

    Args:
        body: the animal.
        plan: its planned motion.
        leg: an index into ``LEG_JOINTS``.
        indices: the indices into ``plan.times`` to evaluate, (T,).
        trunk_pitch: degrees, at each of ``plan.times``.
        standing_offset: the foot's forward offset in metres if the animal stands still.
    """
    pelvis, stances = body.joints[0], plan.stances[leg]
    pivot, toe = body.joints[[LEG_JOINTS[leg][0], LEG_JOINTS[leg][-1]]] - pelvis
    if plan.frequency.any():
        toe_offset = (toe[0] - pivot[0]) * (1 - _PIVOT_ATTRACTION)
    else:
        toe_offset = toe[0] - pivot[0] + standing_offset

    def compute_neutral_position(times: np.ndarray) -> np.ndarray:
        """Return the toe's position (N, 3) for a mid-stance at each of ``times`` (N,)."""
        pitch, heading, *path = (
            np.interp(times, plan.times, values)
            for values in (trunk_pitch, plan.heading, *plan.path.T)
        )
        x = (euler_to_matrix(0, pitch) @ pivot)[:, 0] + toe_offset
        local = np.column_stack(np.broadcast_arrays(x, toe[1], toe[2]))
        return (
            np.column_stack(path) + pelvis + (euler_to_matrix(heading) @ local[..., None])[..., 0]
        )

    # The cycle runs from 0 to 1 during a stance, and from 1 to 2 during the following swing.
    times = plan.times[indices]
    stance_index, cycle = np.divmod(np.interp(times, stances.ravel(), np.arange(stances.size)), 2)
    previous = stance_index.astype(int)
    following = np.minimum(previous + 1, len(stances) - 1)
    swing_phase = np.maximum(cycle - 1, 0)

    footholds = compute_neutral_position(stances.mean(1))
    start_offset = (footholds - compute_neutral_position(stances[:, 1]))[previous]
    end_offset = (footholds - compute_neutral_position(stances[:, 0]))[following]
    duty_factor = plan.gait.duty_factors[leg // 2, indices]
    overshoot = _RETRACTION_SPEED_RATIO * (1 - duty_factor) / (np.pi * duty_factor)
    progress = (1 - np.cos(np.pi * swing_phase) - overshoot * np.sin(2 * np.pi * swing_phase)) / 2
    neutral = compute_neutral_position(times)
    swing_position = neutral + start_offset + progress[:, None] * (end_offset - start_offset)
    position = np.where(swing_phase[:, None] > 0, swing_position, footholds[previous])
    forward_offset = ((position - neutral) * euler_to_matrix(plan.heading[indices])[..., 0]).sum(1)
    load = np.sin(np.pi * np.minimum(cycle, 1))
    return FootTrajectory(position, forward_offset / body.leg_length, load, swing_phase)
