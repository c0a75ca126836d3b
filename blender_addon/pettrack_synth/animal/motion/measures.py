"""Ground-truth gait measures: footfall times, stride parameters, lead, MinDiff and MaxDiff."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from ..skeleton import KEYPOINT_INDEX, SIDES
from .foot_ik import TOE_JOINTS
from .plan import MAX_STRIDE_FREQUENCY, LocomotionBody
from .pose_builder import FRONT_LEGS, HIND_LEGS

CONTACT_HEIGHT = 0.001  # withers heights above a toe's rest height
# The keypoints whose vertical symmetry is measured, and the legs that support each.
_MARKER_LEGS = {"poll": FRONT_LEGS, "withers": FRONT_LEGS, "pelvis": HIND_LEGS}
_ASYMMETRIC_GAITS = ("canter", "gallop", "jump")


def detect_contacts(keypoints: np.ndarray, body: LocomotionBody) -> np.ndarray:
    """Return which toes touch the ground, (T, 4), for world-space ``keypoints`` (T, P, 3)."""
    return keypoints[:, TOE_JOINTS, 2] - body.joints[TOE_JOINTS, 2] <= CONTACT_HEIGHT * body.height


def measure_gait(
    times: np.ndarray,
    keypoints: np.ndarray,
    contacts: np.ndarray,
    gaits: np.ndarray,
    duration: float,
) -> dict[str, Any]:
    """Return the gait measures, by the names of the shard's ``clips/`` arrays.

    Stride parameters are medians over the complete strides outside a jump, or NaN without one.

    Args:
        times: seconds, (T,).
        keypoints: positions relative to the ground in metres, (T, P, 3).
        contacts: whether each toe touches the ground, (T, 4).
        gaits: the gait's name at each time, (T,).
        duration: the clip's length in seconds, which sets the padded length of the event arrays.
    """
    transitions = np.diff(contacts.astype(int), axis=0).T
    touch_downs = [1 + np.flatnonzero(row == 1) for row in transitions]
    lift_offs = [1 + np.flatnonzero(row == -1) for row in transitions]
    durations, lengths, duty_factors = [], [], []
    for leg, toe in enumerate(TOE_JOINTS):
        strides = [
            (start, end)
            for start, end in pairwise(touch_downs[leg])
            if "jump" not in gaits[start + 1 : end - 1]
        ]
        durations += [times[end] - times[start] for start, end in strides]
        lengths += [math.dist(keypoints[start, toe], keypoints[end, toe]) for start, end in strides]
        duty_factors.append([contacts[start:end, leg].mean() for start, end in strides])
    pelvis_steps = np.linalg.norm(np.diff(keypoints[:, 0, :2], axis=0), axis=1)
    stances = list(map(_pair_events, touch_downs, lift_offs))
    asymmetries = [
        _measure_asymmetry(
            keypoints[:, KEYPOINT_INDEX[name], 2], [stances[leg] for leg in legs], gaits == "trot"
        )
        for name, legs in _MARKER_LEGS.items()
    ]
    min_diff_mm, max_diff_mm = 1000 * np.array(asymmetries, np.float32).T
    max_event_count = math.ceil(duration * MAX_STRIDE_FREQUENCY) + 2
    return {
        "touch_down": _compute_event_times(times, touch_downs, max_event_count),
        "lift_off": _compute_event_times(times, lift_offs, max_event_count),
        "duty_factor": np.array(list(map(_compute_median, duty_factors)), np.float32),
        "stride_duration": _compute_median(durations),
        "stride_length": _compute_median(lengths),
        "speed": np.float32(pelvis_steps.sum() / np.ptp(times) if len(pelvis_steps) else np.nan),
        "lead": _detect_lead(touch_downs[0], touch_downs[1], np.isin(gaits, _ASYMMETRIC_GAITS)),
        "min_diff": min_diff_mm,
        "max_diff": max_diff_mm,
    }


def _compute_median(values: list[float]) -> np.float32:
    return np.float32(np.median(values) if values else np.nan)


def _compute_event_times(times: np.ndarray, events: list[np.ndarray], max_count: int) -> np.ndarray:
    """Return the midpoint of each event's sample and the previous one, NaN-padded to (4, N)."""
    padded = np.full((len(events), max_count), np.nan)
    for row, indices in zip(padded, events, strict=True):
        row[: len(indices)] = (times[indices - 1] + times[indices])[:max_count] / 2
    return padded


def _pair_events(touch_downs: np.ndarray, lift_offs: np.ndarray) -> np.ndarray:
    """Return the start and end index (S, 2) of each complete stance."""
    lift_offs = lift_offs[lift_offs > touch_downs[0]] if len(touch_downs) else touch_downs
    return np.column_stack([touch_downs[: len(lift_offs)], lift_offs])


def _detect_lead(left: np.ndarray, right: np.ndarray, has_lead: np.ndarray) -> str:
    """Return the side of the front foot that touches down second, or "" in a symmetric gait.

    ``left`` and ``right`` are touch-down indices. ``has_lead`` (T,) marks the asymmetric gaits.
    """
    indices = np.concatenate([left, right])
    is_right = np.repeat([False, True], [len(left), len(right)])[indices.argsort()]
    indices = np.sort(indices)
    intervals = np.diff(indices)
    suggests_right = (intervals[:-1] < intervals[1:]) == is_right[1:-1]
    votes = suggests_right[has_lead[indices[:-2]] & has_lead[indices[2:]]]
    return SIDES[int(votes.mean() > 0.5)] if len(votes) else ""


def _measure_asymmetry(
    heights: np.ndarray, stances: list[np.ndarray], is_trot: np.ndarray
) -> tuple[float, float]:
    """Return MinDiff and MaxDiff of a marker's ``heights`` (T,), as right minus left.

    MinDiff compares the minima during the left and right ``stances``, and MaxDiff the maxima
    before them. Each step is compared with the mean of its two neighbours, which cancels drift.
    """
    steps = sorted(
        (start, end, sign)
        for sign, intervals in zip((-1, 1), stances, strict=True)
        for start, end in intervals
        if is_trot[start:end].all()
    )
    signs = np.array([sign for *_, sign in steps])
    minima = np.array([heights[start:end].min() for start, end, _ in steps])
    midpoints = [(start + end) // 2 for start, end, _ in steps]
    maxima = np.array([heights[start : end + 1].max() for start, end in pairwise(midpoints)])
    return _compute_side_difference(minima, signs), _compute_side_difference(maxima, signs[1:])


def _compute_side_difference(values: np.ndarray, signs: np.ndarray) -> float:
    deviations = values[1:-1] - (values[:-2] + values[2:]) / 2
    return float(np.mean(signs[1:-1] * deviations)) if len(deviations) else math.nan
