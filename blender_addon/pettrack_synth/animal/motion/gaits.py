"""Gait parameters for still poses and for clips.

The two tables have different values: those of clips follow measurements of real horses and a real
dog. Changing either table changes the samples, and so requires a new generator version.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from .foot_ik import project_to_side_view, solve_leg_ik
from .pose_builder import LEG_JOINTS, PoseBuilder

# From slow to fast. In these an animal may change to an adjacent gait, turn, or use a treadmill.
STEADY_GAITS = ("walk", "pace", "trot", "canter", "gallop")
# Standard deviations between individuals.
_FRONT_LAG_STD, _DUTY_FACTOR_STD = 0.015, 0.015  # fractions of a stride
_LOG_EXCURSION_STD = 0.12


@dataclass(frozen=True)
class Gait:
    """The parameters of one stride.

    Times are fractions of the stride, lengths are in leg lengths, and angles are degrees. In the
    result of ``sample_blended_gait`` every value is an array with a trailing time axis.
    """

    footfalls: Any  # touch-down time of each leg in LEG_JOINTS, on the left lead
    duty_factors: Any  # stance duration of a front leg and of a hind leg
    half_step: Any  # half the distance that the body travels during a stance
    foot_lift: Any
    flexion: Any  # of the carpus, in the swing phase
    # Still poses only.
    pitch_amplitude: Any = 0.0  # of the trunk
    # Clips only.
    frequency: Any = 0.0  # strides per second, at the height of a horse
    # Peak-to-peak vertical motion of the head, withers and pelvis, in withers heights. The minimum
    # is at mid-stance; a negative value puts the maximum there.
    excursions: Any = (0, 0, 0)
    fetlock_extension: Any = 0.0  # under load
    spine_flexion: Any = 0.0
    asymmetry: Any = 0.0  # 1 if the body rises once per stride, and 0 if twice


# fmt: off
STILL_GAITS = {
    "walk":   Gait((0.25, 0.75, 0.0, 0.5),  (0.64, 0.64), 0.3,  0.09, 50),
    "trot":   Gait((0.0, 0.5, 0.5, 0.0),    (0.42, 0.42), 0.36, 0.2,  80),
    "canter": Gait((0.56, 0.3, 0.3, 0.0),   (0.38, 0.38), 0.42, 0.26, 90, pitch_amplitude=8),
    "gallop": Gait((0.52, 0.36, 0.14, 0.0), (0.25, 0.25), 0.48, 0.34, 100, pitch_amplitude=7),
}
_STILL_ROTARY_GALLOP = replace(STILL_GAITS["gallop"], footfalls=(0.55, 0.42, 0.0, 0.1))

_HOOFED_CLIP_GAITS = {
    "stand":  Gait((0, 0, 0, 0), (1, 1), 0, 0, 0),
    "walk":   Gait((0.25, 0.75, 0, 0.5), (0.63, 0.63), 0.42, 0.09, 50, frequency=0.88,
                   excursions=(0.067, -0.018, -0.044), fetlock_extension=8),
    "pace":   Gait((0.04, 0.54, 0, 0.5), (0.45, 0.43), 0.38, 0.16, 70, frequency=1.45,
                   excursions=(0.03, 0.035, 0.035), fetlock_extension=18),
    "trot":   Gait((0.49, -0.01, 0, 0.5), (0.43, 0.4), 0.38, 0.2, 80, frequency=1.3,
                   excursions=(0.04, 0.047, 0.05), fetlock_extension=24),
    "canter": Gait((0.42, 0.18, 0.21, 0), (0.37, 0.37), 0.4, 0.26, 90, frequency=1.61,
                   excursions=(0.177, 0.123, 0.132), fetlock_extension=26, spine_flexion=9,
                   asymmetry=1),
    "gallop": Gait((0.52, 0.36, 0.14, 0), (0.25, 0.25), 0.44, 0.34, 100, frequency=2.15,
                   excursions=(0.14, 0.09, 0.09), fetlock_extension=30, spine_flexion=9,
                   asymmetry=1),
}
_PAWED_CLIP_GAITS = {
    "stand":  _HOOFED_CLIP_GAITS["stand"],
    "walk":   Gait((0.15, 0.65, 0, 0.5), (0.6, 0.6), 0.41, 0.09, 50, frequency=0.8,
                   excursions=(0.029, -0.022, -0.015), fetlock_extension=5),
    "pace":   Gait((0.03, 0.53, 0, 0.5), (0.56, 0.51), 0.48, 0.12, 60, frequency=1.0,
                   excursions=(0.043, 0.05, 0.013), fetlock_extension=8),
    "trot":   Gait((0.45, -0.05, 0, 0.5), (0.44, 0.36), 0.46, 0.2, 80, frequency=1.38,
                   excursions=(0.052, 0.063, 0.074), fetlock_extension=12),
    "canter": replace(_HOOFED_CLIP_GAITS["canter"], frequency=1.43, half_step=0.47,
                      fetlock_extension=14, spine_flexion=22),
    "gallop": Gait((0.51, 0.33, 0, 0.18), (0.31, 0.26), 0.54, 0.3, 100, frequency=1.48,
                   excursions=(0.21, 0.115, 0.17), fetlock_extension=16, spine_flexion=28,
                   asymmetry=1),
}
# fmt: on


def get_still_gait(name: str, is_hoofed: bool) -> Gait:
    """Return the gait ``name`` for still poses. Dogs and cats use a rotary gallop."""
    return _STILL_ROTARY_GALLOP if name == "gallop" and not is_hoofed else STILL_GAITS[name]


def get_clip_gait(name: str, is_hoofed: bool) -> Gait:
    """Return the gait ``name`` for clips. A jump is a modified canter stride."""
    gaits = _HOOFED_CLIP_GAITS if is_hoofed else _PAWED_CLIP_GAITS
    return gaits["canter" if name == "jump" else name]


def _blend_footfalls(first: Gait, second: Gait, weight: np.ndarray, right_lead: bool) -> np.ndarray:
    """Interpolate the footfalls along the shortest path in phase, to (4, T)."""
    order = [1, 0, 3, 2] if right_lead else [0, 1, 2, 3]
    start, end = np.array(first.footfalls)[order], np.array(second.footfalls)[order]
    common_shift = (end[0] - start[0] + 0.5) % 1 - 0.5
    shifts = common_shift + (end - start - common_shift + 0.5) % 1 - 0.5
    return start[:, None] + shifts[:, None] * weight


def sample_blended_gait(
    rng: np.random.Generator, first: Gait, second: Gait, weight: np.ndarray, right_lead: bool
) -> Gait:
    """Interpolate from ``first`` to ``second`` by ``weight`` (T,), with individual variation."""
    values = {
        field.name: np.multiply.outer(getattr(first, field.name), 1 - weight)
        + np.multiply.outer(getattr(second, field.name), weight)
        for field in fields(Gait)
    }
    values["footfalls"] = _blend_footfalls(first, second, weight, right_lead)
    values["footfalls"][:2] += rng.normal(0, _FRONT_LAG_STD)
    values["duty_factors"] += rng.normal(0, _DUTY_FACTOR_STD)
    values["excursions"] *= np.exp(rng.normal(0, _LOG_EXCURSION_STD))
    return Gait(**values)


def apply_gait_phase(
    builder: PoseBuilder, gait: Gait, phase: np.ndarray, stride_scale: np.ndarray, is_hoofed: bool
) -> None:
    """Set the trunk and legs of ``builder`` to a still gait.

    Args:
        builder: a batch of N poses.
        gait: a result of ``get_still_gait``.
        phase: the time in the stride, from 0 to 1, (N,).
        stride_scale: a factor near 1 on the length and height of the steps, (N,).
        is_hoofed: selects a stiffer spine.
    """
    angle = 2 * np.pi * phase
    spine_flexion = gait.pitch_amplitude * (1.2 if is_hoofed else 4.0) * np.cos(angle + 0.5)
    builder.bend_spine(pitch=-spine_flexion)
    pelvis_pitch = gait.pitch_amplitude * np.cos(angle - 0.6) + 0.6 * spine_flexion
    builder.rotate_joint("pelvis", pitch=pelvis_pitch)
    for leg, joints in enumerate(LEG_JOINTS):
        duty_factor = gait.duty_factors[leg // 2]
        leg_phase = (phase - gait.footfalls[leg]) % 1
        swing_phase = np.clip((leg_phase - duty_factor) / (1 - duty_factor), 0, 1)
        # A foot moves backwards at lift-off and at touch-down, so the swing overshoots both.
        overshoot = 0.9 * (1 - 1.3 * duty_factor) * np.sin(2 * np.pi * swing_phase)
        swing_offset = -np.cos(np.pi * swing_phase) - overshoot
        stance_offset = 1 - 2 * leg_phase / duty_factor
        offset = np.where(leg_phase < duty_factor, stance_offset, swing_offset)
        forward_offset = offset * gait.half_step * stride_scale
        lift = gait.foot_lift * np.sin(np.pi * swing_phase) ** 0.7 * stride_scale

        leg_length = builder.rest_joints[joints[-5], 2]
        rest_fetlock = project_to_side_view(builder.rest_joints[joints[-2]])
        fetlock = rest_fetlock + leg_length * (forward_offset + 1j * lift)
        crouch = 0.25 * leg_length * (gait.half_step * stride_scale) ** 2
        flexion = gait.flexion * stride_scale * np.sin(np.pi * swing_phase**0.85) ** 1.5
        solve_leg_ik(builder, leg, fetlock + 1j * crouch, flexion, forward_offset)
