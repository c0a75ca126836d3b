"""Stance detection: the touch-down and lift-off time of each foot, at sub-frame precision.

A foot's speed near either event is below the tracker's noise. So the foot is timed at several
distances from its footprint, and those times are extrapolated to distance zero.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import interpolate

from pettrack_train.core.smoothing import apply_whittaker_smoother, downweight_outliers
from pettrack_train.gait.classification import Span
from pettrack_train.gait.limb_phase import iterate_mid_stances
from pettrack_train.gait.segments import GaitSegment

_TIMING_DISTANCES = np.linspace(0.05, 0.15, 4)  # stride lengths from the footprint
# Time is linear in distance ** exponent: 1 for constant speed, 0.5 for constant acceleration.
_DISTANCE_EXPONENT = 0.75
_PATH_CUTOFF = 5.0  # cycles per stride
_PHASES = np.linspace(-0.5, 0.5, 201)  # strides from mid-stance
_MID_STANCE_INDEX = len(_PHASES) // 2
_IS_MID_STANCE = np.abs(_PHASES) < 0.06  # the samples that define the footprint
_EVENT_PHASES = np.linspace(-0.15, 0.15, 9)  # strides from an event; the foot must be visible
_MIN_CONFIDENCE = 0.3
_DUTY_FACTOR_RANGE = (0.08, 0.9)
_MIN_STRIDE_LENGTH = 0.2  # withers heights


@dataclass(frozen=True)
class Stance:
    """The interval from one foot's touch-down to its lift-off.

    Attributes:
        limb: index into ``LIMBS``.
        cycle: index of the limb's stride within its span.
        touch_down: seconds.
        lift_off: seconds.
        period: the stride period from the limb phase, in seconds.
        position: (2,) world x and y of the footprint, in metres.
        direction: (2,) unit vector of travel.
    """

    limb: int
    cycle: int
    touch_down: float
    lift_off: float
    period: float
    position: np.ndarray
    direction: np.ndarray


def _estimate_departure_phase(path: np.ndarray) -> float:
    """Return the strides from mid-stance until the foot moves forwards or up, or NaN.

    ``path`` (N, 2) is the foot's forward and vertical offset from mid-stance onwards.
    """
    distances = np.linalg.norm(path.clip(min=0), axis=1)
    last_index = int(np.argmax(distances >= _TIMING_DISTANCES[-1]))
    monotonic = np.minimum.accumulate(distances[last_index::-1])[::-1]
    if not monotonic[0] < _TIMING_DISTANCES[0] < _TIMING_DISTANCES[-1] <= monotonic[-1]:
        return np.nan
    phases = np.interp(_TIMING_DISTANCES, monotonic, _PHASES[_MID_STANCE_INDEX:][: last_index + 1])
    return float(np.polyfit(_TIMING_DISTANCES**_DISTANCE_EXPONENT, phases, 1)[1])


def _project_foot_path(paw: np.ndarray, camera: np.ndarray, travel: np.ndarray) -> np.ndarray:
    """Intersect the camera rays to a foot with the vertical plane of travel through its footprint.

    This replaces the estimated depth, which is the least accurate coordinate.

    Args:
        paw: (N, 3) world positions of the foot at ``_PHASES``.
        camera: (N, 3) world positions of the camera.
        travel: (2,) horizontal trunk displacement over one stride.

    Returns:
        (N, 2) forward and vertical offsets from the footprint, in stride lengths.
    """
    normal = np.array([-travel[1], travel[0], 0])
    rays = paw - camera
    ray_scales = (paw[_IS_MID_STANCE].mean(axis=0) - camera) @ normal / (rays @ normal)
    stride_length = np.linalg.norm(travel)
    axes = np.array([[*travel / stride_length, 0], [0, 0, 1]])
    path = (camera + ray_scales[:, None] * rays) @ axes.T / stride_length
    return path - path[_IS_MID_STANCE].mean(axis=0)


def detect_stances(segment: GaitSegment, span: Span, frequency: float) -> Iterator[Stance]:
    """Yield the fully visible stances of ``span``, ordered by limb. ``frequency`` is in Hz."""
    assert span.phases is not None
    span_times = segment.timestamps[span.frames]
    padded_range = span_times[[0, -1]] + np.array([-1, 1]) / frequency
    frames = slice(*segment.timestamps.searchsorted(padded_range))
    timestamps, confidence = segment.timestamps[frames], segment.feet.confidence[frames].T.copy()
    weights = downweight_outliers(segment.paws[frames], confidence.T + 0.02)
    paws = apply_whittaker_smoother(
        segment.paws[frames], weights, timestamps, _PATH_CUTOFF * frequency
    )
    trunk = interpolate.CubicSpline(timestamps, segment.trunk[frames, :2])
    camera = interpolate.CubicSpline(timestamps, segment.camera_positions[frames])
    for limb in range(4):
        paw = interpolate.CubicSpline(timestamps, paws[:, limb], extrapolate=False)
        for cycle, mid_stance, period in iterate_mid_stances(span_times, span.phases[:, limb]):
            sample_times = mid_stance + period * _PHASES
            bounds = sample_times[[0, -1]].clip(timestamps[0], timestamps[-1])
            travel = np.diff(trunk(bounds), axis=0)[0] * period / np.ptp(bounds)
            stride_length = np.linalg.norm(travel)
            if stride_length < _MIN_STRIDE_LENGTH * segment.withers_height:
                continue
            path = _project_foot_path(paw(sample_times), camera(sample_times.clip(*bounds)), travel)
            # A touch-down is a departure in reversed time and direction.
            phase_before = _estimate_departure_phase(path[_MID_STANCE_INDEX::-1] * (-1, 1))
            phase_after = _estimate_departure_phase(path[_MID_STANCE_INDEX:])
            events = mid_stance - phase_before * period, mid_stance + phase_after * period
            event_times = np.add.outer(events, period * _EVENT_PHASES)
            event_confidence = np.interp(event_times, timestamps, confidence[limb]).mean(axis=1)
            if (
                event_confidence.min() > _MIN_CONFIDENCE
                and _DUTY_FACTOR_RANGE[0] < phase_before + phase_after < _DUTY_FACTOR_RANGE[1]
            ):
                position = paw(sample_times[_IS_MID_STANCE])[:, :2].mean(axis=0)
                yield Stance(limb, cycle, *events, period, position, travel / stride_length)
