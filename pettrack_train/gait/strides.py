"""Temporal, spatial and angular measures of each limb's strides."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from operator import attrgetter

import numpy as np

from pettrack_train.core.interpolation import interpolate_linear
from pettrack_train.gait.limbs import LEFT_HIND
from pettrack_train.gait.segments import GaitSegment
from pettrack_train.gait.stances import Stance

STRIDE_PHASES = np.linspace(0, 1, 51)  # strides from touch-down at which curves are sampled
# Overreach pairs a hind touch-down with a front touch-down this many strides earlier.
_OVERREACH_LAG_RANGE = (0.25, 1.25)


@dataclass(frozen=True)
class Stride:
    """One limb from a touch-down to the next, in seconds and metres. None is not measured.

    Attributes:
        limb: index into ``LIMBS``.
        duration: time to the next touch-down, or the stride period if that was not detected.
        length: distance from this footprint to the next.
        overreach: distance of a hind footprint ahead of the ipsilateral front footprint.
        angles: (51, 4) angles of the limb's ``JOINTS`` at ``STRIDE_PHASES``, in degrees.
        foot_height: (51,) height at ``STRIDE_PHASES`` above the median height in stance.
    """

    limb: int
    touch_down: float
    lift_off: float
    duration: float
    length: float | None
    overreach: float | None
    angles: np.ndarray | None
    foot_height: np.ndarray | None

    @property
    def stance(self) -> float:
        """The stance duration in seconds."""
        return self.lift_off - self.touch_down

    @property
    def swing(self) -> float:
        """The swing duration in seconds."""
        return self.duration - self.stance

    @property
    def duty_factor(self) -> float:
        """The stance duration as a fraction of the stride duration."""
        return self.stance / self.duration

    @property
    def speed(self) -> float | None:
        """The speed in metres per second."""
        return None if self.length is None else self.length / self.duration


def _compute_overreach(hind: Stance, front_stances: Sequence[Stance]) -> float | None:
    """Return the distance of the ``hind`` footprint ahead of the preceding front footprint."""
    min_lag, max_lag = np.multiply(_OVERREACH_LAG_RANGE, hind.period)
    index = bisect_left(front_stances, hind.touch_down - min_lag, key=attrgetter("touch_down")) - 1
    if index < 0 or hind.touch_down - front_stances[index].touch_down > max_lag:
        return None
    return float((hind.position - front_stances[index].position) @ hind.direction)


def _measure_stride(
    segment: GaitSegment, stance: Stance, next_stance: Stance | None, overreach: float | None
) -> Stride:
    """Measure the stride that starts with ``stance``."""
    limb, start = stance.limb, stance.touch_down
    duration, length, angles, height = stance.period, None, None, None
    if (
        next_stance
        and next_stance.cycle == stance.cycle + 1
        and next_stance.touch_down > stance.lift_off
    ):
        duration = next_stance.touch_down - start
        length = float(np.linalg.norm(next_stance.position - stance.position))
    if start + duration <= segment.timestamps[-1]:
        sample_times = start + duration * STRIDE_PHASES
        angles = interpolate_linear(segment.joint_angles[:, limb], segment.timestamps, sample_times)
        height = interpolate_linear(segment.paws[:, limb, 2], segment.timestamps, sample_times)
        height -= np.median(height[STRIDE_PHASES * duration <= stance.lift_off - start])
    return Stride(limb, start, stance.lift_off, duration, length, overreach, angles, height)


def measure_strides(segment: GaitSegment, stances: Sequence[Stance]) -> list[Stride]:
    """Return one stride for each of a span's ``stances``, sorted by touch-down time."""
    by_limb = [[stance for stance in stances if stance.limb == limb] for limb in range(4)]
    strides = []
    for limb, limb_stances in enumerate(by_limb):
        front_stances = by_limb[limb - LEFT_HIND] if limb >= LEFT_HIND else []
        for stance, next_stance in zip_longest(limb_stances, limb_stances[1:]):
            overreach = _compute_overreach(stance, front_stances)
            strides.append(_measure_stride(segment, stance, next_stance, overreach))
    return sorted(strides, key=attrgetter("touch_down"))
