"""Stride and asymmetry measures, against the generator's ground truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pettrack_train.core.world import PAWS
from pettrack_train.gait import reasons
from pettrack_train.gait.analysis import analyze_animal
from pettrack_train.gait.limbs import LIMBS, compute_joint_angles
from support.tracks import SKELETON


@pytest.mark.parametrize("species", ["horse", "dog"])
@pytest.mark.parametrize("gait", ["walk", "pace", "trot", "canter", "gallop"])
def test_strides_are_measured_with_subframe_precision(generate_sequence, species, gait):
    frame_count = 110 if gait == "walk" else 70
    sequence, labels = generate_sequence(
        gait, frame_count, species, frame_rate=30, seed=len(gait), noise_std=0.5
    )
    (section,) = analyze_animal(sequence, 0).sections
    assert (section.gait, section.lead or "") == (gait, labels["lead"])
    assert section.stride_frequency == pytest.approx(1 / labels["stride_duration"], rel=0.01)
    assert section.stride_length == pytest.approx(labels["stride_length"], rel=0.02)
    assert section.speed == pytest.approx(labels["speed"], rel=0.02)
    assert list(section.duty_factor.values()) == pytest.approx(labels["duty_factor"], abs=0.06)
    errors = [
        np.nanmin(np.abs(labels[event][stride.limb] - getattr(stride, event)))
        for stride in section.strides
        for event in ("touch_down", "lift_off")
    ]
    assert len(errors) >= 16 and np.mean(errors) < 0.02


def test_overreach_is_distance_from_front_footprint_to_next_hind_footprint(generate_sequence):
    sequence, labels = generate_sequence("walk", 110, frame_rate=30)
    paw_indices = [SKELETON.keypoint_names.index(name) for name in PAWS]
    paw_x = labels["clip"].compute_keypoints()[:, paw_indices, 0]
    strides = [s for s in analyze_animal(sequence, 0).usual.strides if s.overreach is not None]
    assert {stride.limb for stride in strides} == {2, 3}
    for stride in strides:
        # At the walk, the front foot is in stance 0.4 strides before the hind foot lands.
        before, after = 30 * (stride.touch_down + stride.duration * np.array([-0.4, 0.3]))
        expected = paw_x[round(after), stride.limb] - paw_x[round(before), stride.limb - 2]
        assert stride.overreach == pytest.approx(expected, abs=0.02)


def test_flexed_joint_has_angle_below_180():
    points = np.tile(np.linspace((0, 0, 1), (0, 0, 0), 6), (1, 4, 1, 1))
    backwards = Rotation.from_euler("y", 40, degrees=True)
    for limb, rotation in ((0, backwards), (2, backwards.inv())):
        pivot = points[0, limb, 3]
        points[0, limb, 4:] = pivot + rotation.apply(points[0, limb, 4:] - pivot)
    assert points[0, 0, 5, 0] < 0 < points[0, 2, 5, 0], "a carpus flexes backwards, a hock forwards"
    expected = np.full((1, 4, 4), 180.0)
    expected[0, [0, 2], 2] = 140
    np.testing.assert_allclose(compute_joint_angles(points), expected)


@pytest.mark.parametrize(("seed", "limb"), list(enumerate([None, *LIMBS])))
def test_asymmetry_is_measured_and_identifies_lame_limb(generate_sequence, seed, limb):
    lameness = {"limp": 15, "lame_limbs": [limb]} if limb else {}
    sequence, labels = generate_sequence(
        "trot", 230, frame_rate=30, seed=seed, noise_std=0.2, **lameness
    )
    asymmetry = analyze_animal(sequence, 0).usual.asymmetry
    assert asymmetry.limb == limb
    for name in ("min_diff", "max_diff"):
        differences = [part[name] for part in asymmetry.parts.values()]
        assert [d.mean for d in differences] == pytest.approx(labels[name], abs=3)
        assert all(d.interval[0] < d.mean < d.interval[1] for d in differences)


def test_frontal_view_gives_asymmetry_but_no_stances(generate_sequence):
    sequence, _ = generate_sequence(
        "trot", 200, frame_rate=30, azimuth=5, limp=20, lame_limbs=["left_front"]
    )
    section = analyze_animal(sequence, 0).usual
    assert (section.gait, section.reason) == ("trot", reasons.NOT_SIDE_VIEW)
    assert section.asymmetry.limb == "left_front"
    assert (section.stride_length, section.duty_factor) == (None, None)


def test_short_trot_gives_no_asymmetry(generate_sequence):
    sequence, _ = generate_sequence("trot", 60, frame_rate=30)
    section = analyze_animal(sequence, 0).usual
    assert (section.gait, section.reason) == ("trot", reasons.TROT_TOO_SHORT)
    assert section.asymmetry is None


@pytest.mark.parametrize("species", ["horse", "dog"])
def test_jump_is_detected_between_two_canters(generate_sequence, species):
    sequence, labels = generate_sequence("jump", 150, species, frame_rate=30)
    sections = analyze_animal(sequence, 0).sections
    assert [(section.gait, section.lead) for section in sections] == [
        (gait, labels["lead"]) for gait in ("canter", "jump", "canter")
    ]
    flight = np.flatnonzero(np.array(labels["clip"].motion.gaits) == "jump")[[0, -1]] / 30
    assert [sections[1].start, sections[1].end] == pytest.approx(flight, abs=0.15)


def test_no_stride_is_reported_in_absent_or_occluded_frames(generate_sequence):
    sequence, labels = generate_sequence("trot", 240, frame_rate=30)
    present, confidence = sequence.present.copy(), sequence.confidence[:]
    present[60:90] = False
    confidence[150:200] = 0.05
    animal = analyze_animal(replace(sequence, present=present, confidence=confidence), 0)
    assert [section.gait for section in animal.sections] == ["trot", "trot", "unclear", "trot"]
    assert animal.sections[2].reason == reasons.LEGS_OCCLUDED
    events = 30 * np.array([(s.touch_down, s.lift_off) for s in animal.usual.strides])
    touch_downs = 30 * labels["touch_down"]
    visible_count = sum(
        ((touch_downs > start) & (touch_downs < stop - 23)).sum()
        for start, stop in ((6, 60), (96, 150), (206, 240))
    )
    assert len(events) >= visible_count > 12
    assert not ((events > 60) & (events < 89) | (events > 155) & (events < 195)).any()
