"""Plan a clip's motion over time: the path, the stances and the vertical motion of the body."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...geometry.mesh import apply_smoothstep
from ...geometry.rotations import euler_to_matrix
from ..body import BodyModel
from ..skeleton import JOINT_COUNT
from .gaits import Gait, get_clip_gait, sample_blended_gait
from .parameters import LocomotionParameters, sample_smooth_noise
from .pose_builder import FRONT_LEGS, HIND_LEGS, LEG_JOINTS
from .vertical_motion import (
    compute_jump_displacement,
    compute_stride_displacement,
    sample_lameness_displacement,
)

MAX_STRIDE_FREQUENCY = 6.0  # Hz
_TRANSITION_HALF_WIDTH = 0.8  # strides, between two gaits of equal frequency
_TAKE_OFF_LAG = 0.04  # strides between the two hind feet before a jump


@dataclass(frozen=True)
class LocomotionBody:
    """A body model with a fixed shape."""

    model: BodyModel
    shape: np.ndarray
    height: float  # at the withers, in metres
    hoofed: bool

    @cached_property
    def keypoints(self) -> np.ndarray:
        """The keypoints in the rest pose, (P, 3)."""
        return self.model.apply_shape(self.shape)[1]

    @property
    def joints(self) -> np.ndarray:
        """The joints in the rest pose, (J, 3)."""
        return self.keypoints[:JOINT_COUNT]

    @property
    def leg_length(self) -> float:
        """The mean height of the shoulders and hips, in metres."""
        return float(np.mean([self.joints[joints[-5], 2] for joints in LEG_JOINTS]))


@dataclass(frozen=True)
class MotionPlan:
    """A motion at T evenly spaced times, which extend beyond both ends of the clip."""

    times: np.ndarray  # (T,), seconds
    gait: Gait  # with a trailing time axis
    gait_names: np.ndarray  # (T,)
    frequency: np.ndarray  # (T,), strides per second
    phase: np.ndarray  # (T,), strides
    stride_scale: np.ndarray  # (T,)
    heading: np.ndarray  # (T,), degrees
    path: np.ndarray  # (T, 3), the translation over the ground in metres
    displacement: np.ndarray  # (3, T), vertical, of the head, withers and pelvis in metres
    jump_displacement: np.ndarray  # (3, T), the part of displacement that a jump causes
    stances: tuple[np.ndarray, ...]  # for each leg, (S, 2) touch-down and lift-off times


def _find_stances(times: np.ndarray, leg_phase: np.ndarray, duty_factor: np.ndarray) -> np.ndarray:
    """Return the complete stances (S, 2) of a leg that touches down at each integer phase."""
    strides = np.arange(np.ceil(leg_phase[0]), leg_phase[-1] - duty_factor[-1])
    touch_downs = np.interp(strides, leg_phase, times)
    return np.column_stack([touch_downs, np.interp(strides, leg_phase - duty_factor, times)])


def _insert_jump(stances: list[np.ndarray], jump_time: float, period: float) -> np.ndarray:
    """Convert the canter stride nearest to ``jump_time`` to a jump, modifying ``stances``.

    The hind feet push off together, and each leg omits one stance. ``period`` is the stride
    duration. Returns the start and end of the flight of the front and the hind legs, (2, 2).
    """
    left_touch_down, right_touch_down = (stances[leg][0, 0] for leg in HIND_LEGS)
    leading_leg = HIND_LEGS[int((right_touch_down - left_touch_down) / period % 1 < 0.5)]
    leading, trailing = stances[leading_leg], stances[sum(HIND_LEGS) - leading_leg]
    push_off = trailing[np.abs(trailing[:, 1] + period / 2 - jump_time).argmin()]
    leading[leading[:, 0].searchsorted(push_off[0])] = push_off + _TAKE_OFF_LAG * period
    flights = []
    for leg, intervals in enumerate(stances):
        omitted = intervals[:, 0].searchsorted(push_off[0] if leg in FRONT_LEGS else push_off[1])
        flights.append((intervals[omitted - 1, 1], intervals[omitted + 1, 0]))
        stances[leg] = np.delete(intervals, omitted, axis=0)
    lift_offs, touch_downs = np.reshape(flights, (2, 2, 2)).transpose(2, 0, 1)
    return np.column_stack([lift_offs.max(1), touch_downs.min(1)])


def plan_motion(
    rng: np.random.Generator,
    body: LocomotionBody,
    parameters: LocomotionParameters,
    times: np.ndarray,
    origin_index: int,
) -> MotionPlan:
    """Plan the motion at evenly spaced ``times`` (T,), in seconds.

    At ``times[origin_index]`` the pelvis is above the origin and heads along +x.
    """
    time_step, frequency_scale = times[1] - times[0], parameters.get_frequency_scale(body.height)
    first, second = (get_clip_gait(name, body.hoofed) for name in parameters.gaits)
    slow, fast = sorted(frequency_scale * gait.frequency for gait in (first, second))
    # The more the two frequencies differ, the more strides the transition takes.
    half_width = _TRANSITION_HALF_WIDTH * (fast / slow if slow else 1) ** 0.5
    weight = apply_smoothstep((times - parameters.transition_time) * slow, -half_width, half_width)
    gait = sample_blended_gait(rng, first, second, weight, parameters.right_lead)
    gait_names = np.array(parameters.gaits, object)[(weight > 0.5).astype(int)]
    frequency = np.minimum(frequency_scale * gait.frequency, MAX_STRIDE_FREQUENCY)
    phase = rng.random() + np.cumsum(frequency) * time_step
    stride_scale = parameters.stride_scale + sample_smooth_noise(rng, times, 0.02, 0.2)

    step_length = 2 * gait.half_step * stride_scale * body.leg_length
    speed = step_length * frequency / gait.duty_factors.mean(0)
    heading = parameters.turn_rate * (times - times[origin_index])
    path = np.cumsum(euler_to_matrix(heading)[..., 0] * speed[:, None], axis=0) * time_step
    path -= path[origin_index] + (*body.joints[0, :2], 0)

    trot_weight = np.interp(weight, (0, 1), [name == "trot" for name in parameters.gaits])
    lameness = sample_lameness_displacement(rng, parameters, gait, phase, body.height)
    displacement = compute_stride_displacement(gait, phase) + trot_weight * lameness
    if "stand" in parameters.gaits:
        stances = [np.array([[times[0], times[-1]]])] * len(LEG_JOINTS)
    else:
        stances = [
            _find_stances(times, phase - footfall, gait.duty_factors[leg // 2])
            for leg, footfall in enumerate(gait.footfalls)
        ]
    jump = np.zeros_like(displacement)
    if "jump" in parameters.gaits:
        flights = _insert_jump(stances, parameters.transition_time, 1 / frequency[origin_index])
        gait_names[(times < flights.min()) | (times > flights.max())] = "canter"
        jump = compute_jump_displacement(times, flights, body.height)
        displacement = jump + displacement * (1 - apply_smoothstep(jump / jump.max(), 0, 0.6))
    return MotionPlan(
        times=times,
        gait=gait,
        gait_names=gait_names,
        frequency=frequency,
        phase=phase,
        stride_scale=stride_scale,
        heading=heading,
        path=path,
        displacement=displacement * body.height,
        jump_displacement=jump * body.height,
        stances=tuple(stances),
    )
