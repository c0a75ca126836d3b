"""Vertical movement asymmetry at the trot: MinDiff and MaxDiff of the head, withers and pelvis.

An animal descends less during the stance of a painful limb, and rises less after it. Both
differences are positive when that is a right limb.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from pettrack_train.core.smoothing import apply_whittaker_smoother, downweight_outliers
from pettrack_train.gait.classification import Span
from pettrack_train.gait.limb_phase import iterate_mid_stances
from pettrack_train.gait.segments import LANDMARKS, GaitSegment

STEP_PHASES = np.linspace(-0.25, 0.25, 25)  # strides from a height minimum, for the curves
_MIN_STRIDE_COUNT = 4
_MIN_DIFFERENCE = 0.0055  # withers heights; a smaller mean difference indicates no limb
# Pass band in cycles per stride. Slower changes are head carriage or terrain.
_HIGH_PASS_CUTOFF = 0.45
_LOW_PASS_CUTOFF = 4.0
_MIN_CONFIDENCE = 0.3
# Weights in choosing the affected limb. Hind-limb lameness also causes a head nod.
_LANDMARK_WEIGHTS = {"head": 0.7, "pelvis": 1.0}


@dataclass(frozen=True)
class VerticalCycle:
    """The height of one of ``LANDMARKS`` over one stride, in millimetres.

    ``step_curves`` (2, 25) has the height at ``STEP_PHASES`` in the left and the right stance.
    """

    landmark: str
    min_diff: float
    max_diff: float
    step_curves: np.ndarray


@dataclass(frozen=True)
class Difference:
    """A ``mean`` over ``strides`` in millimetres, its 95% ``interval``, and the indicated limb."""

    mean: float
    interval: tuple[float, float]
    strides: int
    limb: str | None


@dataclass(frozen=True)
class Asymmetry:
    """``min_diff`` and ``max_diff`` for each visible landmark, and the limb that they indicate."""

    parts: dict[str, dict[str, Difference]]
    limb: str | None


def measure_vertical_cycles(
    segment: GaitSegment, span: Span, landmark: str
) -> Iterator[VerticalCycle]:
    """Yield the height differences of ``landmark`` for each complete stride of a trot ``span``."""
    assert span.phases is not None
    timestamps, column = segment.timestamps[span.frames], list(LANDMARKS).index(landmark)
    confidence = segment.landmark_confidence[span.frames, column]
    # Lameness shifts the two limbs of a pair against each other, so their mean phase is used.
    pair = span.phases[:, 2:] if landmark == "pelvis" else span.phases[:, :2]
    phases = pair.mean(axis=1) + np.round(np.mean(pair[:, 1] - pair[:, 0]) - 0.5) / 2 + 0.25
    frequency = np.ptp(phases) / np.ptp(timestamps)
    heights = 1000 * segment.landmark_heights[span.frames, column, None, None]
    uniform = np.ones((len(timestamps), 1))
    weights = downweight_outliers(heights, uniform)
    heights = apply_whittaker_smoother(heights, weights, timestamps, _LOW_PASS_CUTOFF * frequency)
    trend = apply_whittaker_smoother(heights, uniform, timestamps, _HIGH_PASS_CUTOFF * frequency)
    heights = (heights - trend).ravel()
    # Heights are sampled at fixed phases, given by the second harmonic. Per-stride extrema would
    # be biased by noise, and are undefined where lameness flattens one of them.
    delay = np.angle(-heights @ np.exp(4j * np.pi * (phases - 0.25))) / (4 * np.pi)
    for cycle, time, period in iterate_mid_stances(timestamps, phases - delay):
        minimum_phase = cycle + 0.25 + delay
        is_complete = phases[0] <= minimum_phase - 0.5 and minimum_phase + 0.75 <= phases[-1]
        frames = slice(*timestamps.searchsorted([time - period / 2, time + period]))
        if not is_complete or confidence[frames].mean() < _MIN_CONFIDENCE:
            continue
        # Alternating minima and maxima, from the left stance before this right stance.
        extrema = np.interp(minimum_phase + np.arange(-2, 4) / 4, phases, heights)
        # Comparing each extremum with the mean of its two neighbours cancels a linear trend.
        min_diff = extrema[2] - (extrema[0] + extrema[4]) / 2
        max_diff = (extrema[1] + extrema[5]) / 2 - extrema[3]
        step_phases = minimum_phase + STEP_PHASES + np.array([[0.5], [0]])
        slope = extrema[5] - extrema[1]
        curves = np.interp(step_phases, phases, heights) - slope * (step_phases - minimum_phase)
        yield VerticalCycle(landmark, min_diff, max_diff, curves - curves.mean())


def _summarize_difference(values: list[float], landmark: str, withers_height: float) -> Difference:
    """Return the mean of per-stride ``values`` with its Student's t confidence interval."""
    count, mean = len(values), float(np.mean(values))
    margin = float(special.stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / count**0.5)
    is_significant = abs(mean) > max(margin, 1000 * _MIN_DIFFERENCE * withers_height)
    limb = f"{'right' if mean > 0 else 'left'}_{'hind' if landmark == 'pelvis' else 'front'}"
    return Difference(mean, (mean - margin, mean + margin), count, limb if is_significant else None)


def summarize_asymmetry(cycles: Sequence[VerticalCycle], withers_height: float) -> Asymmetry | None:
    """Average ``cycles`` per landmark. Return None if no landmark has enough strides."""
    parts = {}
    for landmark in LANDMARKS:
        selected = [cycle for cycle in cycles if cycle.landmark == landmark]
        if len(selected) >= _MIN_STRIDE_COUNT:
            parts[landmark] = {
                name: _summarize_difference(
                    [getattr(cycle, name) for cycle in selected], landmark, withers_height
                )
                for name in ("min_diff", "max_diff")
            }
    scored_limbs = [
        (weight * abs(difference.mean), difference.limb)
        for landmark, weight in _LANDMARK_WEIGHTS.items()
        for difference in parts.get(landmark, {}).values()
        if difference.limb
    ]
    return Asymmetry(parts, max(scored_limbs)[1] if scored_limbs else None) if parts else None
