"""The gait classifier, on synthetic feet that follow textbook footfall patterns."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from pettrack_train.gait import reasons
from pettrack_train.gait.classification import FootTrajectories, classify_spans

# The touch-down phase of each limb, in strides.
WALK, PACE, TROT = (0.25, 0.75, 0, 0.5), (0.03, 0.53, 0, 0.5), (0.5, 0, 0, 0.5)
CANTER, FOUR_BEAT_CANTER = (0.22, 0.44, 0, 0.22), (0.08, 0.44, 0, 0.36)
GALLOP, ROTARY_GALLOP = (0.36, 0.52, 0, 0.14), (0.33, 0.51, 0.17, 0)


def make_feet(lags, cycles, frame_rate=30.0, seed=0):
    """Return noisy feet. ``cycles`` is the cumulative stride count at each frame."""
    phases = 2 * np.pi * (np.asarray(cycles)[:, None] - np.asarray(lags))
    noise = np.random.default_rng(seed).normal(0, 0.015, (2, *phases.shape))
    offsets = 0.3 * np.cos(phases) + 0.05 * np.sin(2 * phases) + noise[0]
    heights = 0.1 * np.maximum(-np.sin(phases), 0) + noise[1]
    timestamps = np.arange(len(phases)) / frame_rate
    return FootTrajectories(timestamps, offsets, heights, np.ones_like(offsets), timestamps >= 0)


def get_span_labels(feet, is_hoofed=True):
    return [(span.gait, span.lead or span.reason) for span in classify_spans(feet, is_hoofed)]


@pytest.mark.parametrize("frames_per_stride", [7, 25, 200])
@pytest.mark.parametrize(
    ("lags", "is_hoofed", "gait", "lead"),
    [
        (WALK, True, "walk", None),
        (PACE, False, "pace", None),
        (TROT, True, "trot", None),
        (CANTER, True, "canter", "right"),
        (FOUR_BEAT_CANTER, True, "canter", "right"),
        (GALLOP, True, "gallop", "right"),
        (ROTARY_GALLOP, False, "gallop", "right"),
        (ROTARY_GALLOP, True, "gallop", None),
        ((0.4, 0.4, 0, 0), False, "gallop", None),
    ],
)
def test_gait_is_classified_at_any_frequency_and_mirroring_flips_lead(
    lags, is_hoofed, gait, lead, frames_per_stride
):
    cycles = np.arange(3 * frames_per_stride) / frames_per_stride
    assert get_span_labels(make_feet(lags, cycles), is_hoofed) == [(gait, lead)]
    mirrored = make_feet(np.array(lags)[[1, 0, 3, 2]], cycles)
    assert get_span_labels(mirrored, is_hoofed) == [(gait, lead and "left")]


def test_gait_transitions_are_located_within_one_stride():
    timestamps = np.arange(360) / 30
    cycles = np.cumsum(np.interp(timestamps, [3, 3.2, 7.5, 8.5], [0, 0.9, 0.9, 1.5])) / 30
    trot_weight = np.interp(timestamps, [7.5, 8.5], [0, 1])[:, None]
    spans = classify_spans(make_feet(WALK + trot_weight * (0.25, 0.25, 0, 0), cycles), True)
    assert [span.frames.start for span in spans[1:]] == [span.frames.stop for span in spans[:-1]]
    classified = [span for span in spans if span.gait != "unclear"]
    assert [span.gait for span in classified] == ["stand", "walk", "trot"]
    start_times = timestamps[[span.frames.start for span in classified]]
    assert start_times == pytest.approx([0, 3.1, 8], abs=1)


TROTTING = make_feet(TROT, np.arange(90) / 20)
STANDING = make_feet(TROT, np.zeros(90))
HIND_OCCLUDED = replace(TROTTING, confidence=TROTTING.confidence * (1, 1, 0.1, 0.1))


@pytest.mark.parametrize(
    ("feet", "reason"),
    [
        (HIND_OCCLUDED, reasons.LEGS_OCCLUDED),
        (replace(STANDING, confidence=STANDING.confidence * 0.1), reasons.LEGS_OCCLUDED),
        (replace(STANDING, is_upright=~STANDING.is_upright), reasons.NOT_STANDING),
        (make_feet(TROT, np.arange(18) / 20), reasons.TOO_FEW_STRIDES),
        (make_feet(TROT, np.zeros(1)), reasons.TOO_FEW_STRIDES),
        (make_feet(GALLOP, np.arange(40) * 2.2 / 3, frame_rate=3), reasons.LOW_FRAME_RATE),
        (make_feet(TROT, -np.arange(90) / 20), reasons.NOT_FORWARDS),
        (make_feet((0.75, 0.25, 0, 0.5), np.arange(90) / 30), reasons.UNKNOWN_PATTERN),
    ],
)
def test_motion_without_gait_is_unclear_with_specific_reason(feet, reason):
    assert get_span_labels(feet) == [("unclear", reason)]


def test_smoothed_noise_has_no_gait():
    rng, timestamps = np.random.default_rng(0), np.arange(240) / 30
    for sigma in np.geomspace(1, 12, 30):
        offsets, heights = ndimage.gaussian_filter1d(rng.normal(size=(2, 240, 4)), sigma, axis=1)
        offsets *= 0.15 / offsets.std()
        feet = FootTrajectories(timestamps, offsets, heights, np.ones((240, 4)), timestamps >= 0)
        assert {gait for gait, _ in get_span_labels(feet)} <= {"unclear", "stand"}
