"""Postures in which the animal sits, lies or is carried.

Each function sets the controls of a ``PoseSampler``. Angles are degrees.
"""

import numpy as np

from .pose_builder import FRONT_LEGS, HIND_LEGS
from .pose_sampler import (
    FRONT_FLAT,
    FRONT_LOOSE,
    FRONT_RAISED,
    FRONT_REACHING,
    FRONT_TUCKED,
    HIND_FOLDED,
    HIND_LOOSE,
    HIND_SEATED,
    STANDING,
    PoseSampler,
    blend_pitches,
)


def sample_sit(sampler: PoseSampler) -> None:
    """Sitting on the haunches, with the front legs straight."""
    spine_pitch = (
        sampler.sample_uniform(-48, -18)
        if sampler.species == "cat"
        else sampler.sample_uniform(-28, 0)
    )
    sampler.bend_spine(sampler.sample_normal(0, 10), spine_pitch)
    sampler.rotate_joint("pelvis", pitch=55, roll=sampler.sample_normal(0, 5))
    sampler.sample_legs(FRONT_LEGS, sampler.choose_pitches(0.08, FRONT_RAISED, (14, 0, 0, 0, 0)), 5)
    sampler.sample_legs(FRONT_LEGS[:1], (14, 0, 0, 0, 0), 5)
    sampler.sample_legs(
        HIND_LEGS,
        HIND_SEATED,
        4,
        yaw=sampler.sample_uniform(5, 25),
        abduction=sampler.sample_uniform(4, 18),
    )
    sampler.level_feet()
    sampler.sample_gaze(24)
    if sampler.species == "cat":
        sampler.set_tail(
            sampler.sample_uniform(-25, 0),
            sampler.sample_uniform(15, 35),
            sampler.sample_uniform(0, 85),
            sampler.sample_uniform(-30, 140),
        )
    else:
        sampler.sample_resting_tail()


def sample_lie(sampler: PoseSampler) -> None:
    """Lying on the sternum, with the pelvis upright or rolled to the right."""
    is_rolled = sampler.sample_uniform(0, 1) < (0.9 if sampler.is_hoofed else 0.6)
    roll_fraction = is_rolled * sampler.sample_uniform(0.45, 1) * (0.6 if sampler.is_hoofed else 1)
    sampler.rotate_joint("pelvis", pitch=sampler.sample_normal(4, 3), roll=75 * roll_fraction)
    sampler.bend_spine(
        sampler.sample_normal(0, 14) + 22 * roll_fraction,
        -18 * roll_fraction + sampler.sample_normal(-4, 4),
        -55 * roll_fraction,
    )
    tuck_probability = {"cat": 0.3, "dog": 0.1}.get(sampler.species, 0.85)
    for leg in FRONT_LEGS:
        pitches = sampler.choose_pitches(tuck_probability, FRONT_TUCKED, FRONT_FLAT)
        sampler.sample_legs([leg], pitches, 5, yaw=sampler.sample_normal(0, 12))
    for leg, abduction in zip(HIND_LEGS, (-18, -5), strict=True):
        pitches = blend_pitches(
            roll_fraction * sampler.sample_uniform(0.1, 1), HIND_FOLDED, HIND_LOOSE
        )
        sampler.sample_legs(
            [leg],
            pitches,
            7,
            yaw=(1 - roll_fraction) * sampler.sample_uniform(5, 25),
            abduction=abduction * roll_fraction + 10 * (1 - roll_fraction),
        )
    is_dozing = sampler.sample_uniform(0, 1) < 0.22
    neck_pitch = np.where(is_dozing, sampler.sample_uniform(-70, -45), sampler.sample_normal(8, 14))
    sampler.set_head(
        sampler.sample_normal(0, 42 * sampler.flexibility),
        neck_pitch,
        sampler.sample_normal(6, 12),
        sampler.sample_normal(0, 12 * sampler.flexibility),
    )
    sampler.sample_resting_tail()


def sample_lie_flat(sampler: PoseSampler) -> None:
    """Lying flat on the right side."""
    sampler.rotate_joint("pelvis", roll=sampler.sample_normal(84, 7))
    sampler.bend_spine(
        sampler.sample_normal(5, 6),
        sampler.sample_uniform(-55, 15) * sampler.flexibility,
        sampler.sample_uniform(-40, 10),
    )
    for leg in range(4):
        extended, flexed = (
            (FRONT_LOOSE, FRONT_RAISED) if leg in FRONT_LEGS else (HIND_LOOSE, HIND_FOLDED)
        )
        pitches = blend_pitches(sampler.sample_uniform(-0.3, 0.75), extended, flexed) - (
            15 if leg in FRONT_LEGS else 0
        )
        sampler.sample_legs([leg], pitches, 16, abduction=6 if leg % 2 else -16)
    uprightness = np.clip(sampler.sample_uniform(-0.7, 1.4), 0, 1)
    sampler.set_head(
        sampler.sample_normal(-5, 28) - 35 * uprightness,
        sampler.sample_normal(-12, 18),
        sampler.sample_normal(-8, 20),
        sampler.sample_normal(0, 15),
        uprightness,
    )
    sampler.sample_resting_tail()


def sample_curl(sampler: PoseSampler) -> None:
    """Curled up. The spine bends in the ground plane, so its yaw and pitch depend on the roll."""
    roll, curvature = (
        sampler.sample_uniform(25, 80) * sampler.flexibility,
        sampler.sample_uniform(0.6, 1) * sampler.flexibility,
    )
    sampler.rotate_joint("pelvis", roll=roll)
    spine_pitch = -95 * curvature * np.sin(np.radians(roll))
    sampler.bend_spine(
        105 * curvature * np.cos(np.radians(roll)), spine_pitch, sampler.sample_normal(-10, 10)
    )
    sampler.sample_legs(
        FRONT_LEGS,
        sampler.choose_pitches(0.55, FRONT_TUCKED, (-5, 80, 20, -25, -45)) + spine_pitch,
        10,
        abduction=-5,
    )
    sampler.sample_legs(
        HIND_LEGS,
        blend_pitches(sampler.sample_uniform(0, 0.4), HIND_FOLDED, HIND_LOOSE),
        9,
        abduction=-8,
    )
    sampler.set_head(
        sampler.sample_uniform(15, 100),
        sampler.sample_uniform(-60, -5),
        sampler.sample_normal(-12, 14),
        sampler.sample_normal(20, 22),
        sampler.sample_uniform(0.5, 1),
    )
    sampler.set_tail(-5, 20, sampler.sample_uniform(-70, -25), sampler.sample_uniform(-160, -60))


def sample_roll(sampler: PoseSampler) -> None:
    """Lying on the back."""
    sampler.rotate_joint("pelvis", roll=sampler.sample_uniform(115, 168))
    sampler.bend_spine(
        sampler.sample_normal(0, 30 * sampler.flexibility),
        sampler.sample_normal(-5, 10),
        sampler.sample_normal(-15, 22),
    )
    for leg in FRONT_LEGS:
        sampler.sample_legs(
            [leg], sampler.choose_pitches(0.7, (-15, 75, -20, -65, -85), FRONT_REACHING), 16
        )
    sampler.sample_legs(
        HIND_LEGS,
        blend_pitches(
            sampler.sample_uniform(0, 1), (-15, -25, -10, -50, -70), (45, -15, 50, 0, -20)
        ),
        14,
        18,
        20,
    )
    sampler.set_head(
        sampler.sample_normal(0, 35),
        sampler.sample_normal(-30, 15),
        sampler.sample_normal(-10, 25),
        sampler.sample_normal(-25, 30),
        0,
    )
    sampler.sample_resting_tail()


def sample_groom(sampler: PoseSampler) -> None:
    """Seated, with the head turned to the flank or to a raised paw."""
    sample_sit(sampler)
    sampler.bend_spine(sampler.sample_uniform(0, 45), sampler.sample_uniform(-25, 0))
    sampler.rotate_joint(
        "pelvis", pitch=sampler.sample_uniform(-20, 5), roll=sampler.sample_uniform(0, 25)
    )
    sampler.sample_legs(
        FRONT_LEGS[:1], sampler.choose_pitches(0.45, (35, 135, 60, 10, -20), STANDING), 10
    )
    sampler.sample_legs(
        HIND_LEGS[:1],
        sampler.choose_pitches(0.35, (125, 105, 115, 70, 50), HIND_SEATED),
        9,
        yaw=25,
        abduction=15,
    )
    sampler.set_head(
        sampler.sample_uniform(10, 130),
        sampler.sample_uniform(-55, -5),
        sampler.sample_uniform(-65, -20),
        sampler.sample_normal(0, 20),
    )


def sample_crouch(sampler: PoseSampler) -> None:
    """Crouching on all four feet."""
    depth = sampler.sample_uniform(0.55, 1)
    sampler.bend_spine(sampler.sample_normal(0, 18), sampler.sample_uniform(-40, -10))
    sampler.sample_legs(FRONT_LEGS, blend_pitches(depth, STANDING, (-42, 62, 52, 10, 0)), 6)
    sampler.sample_legs(
        HIND_LEGS, blend_pitches(depth, STANDING, HIND_FOLDED), 5, yaw=8, abduction=8
    )
    sampler.level_feet()
    sampler.sample_gaze(-14)
    sampler.sample_resting_tail()


def sample_loaf(sampler: PoseSampler) -> None:
    """Lying on the sternum with an arched back, tucked paws and the tail along the right side."""
    sampler.rotate_joint(
        "pelvis", pitch=sampler.sample_uniform(14, 26), roll=sampler.sample_uniform(0, 14)
    )
    sampler.bend_spine(
        sampler.sample_normal(0, 16), sampler.sample_uniform(-48, -30), sampler.sample_normal(-5, 5)
    )
    for leg in FRONT_LEGS:
        sampler.sample_legs(
            [leg],
            sampler.choose_pitches(0.75, (-35, 84, -75, -110, -130), (-45, 84, 82, 28, 0)),
            3,
            yaw=-12,
        )
    sampler.sample_legs(
        HIND_LEGS,
        HIND_SEATED,
        3,
        yaw=sampler.sample_uniform(2, 14),
        abduction=sampler.sample_uniform(6, 16),
    )
    sampler.set_head(
        sampler.sample_normal(0, 32),
        sampler.sample_normal(-18, 13),
        sampler.sample_normal(6, 12),
        sampler.sample_normal(0, 8),
    )
    sampler.set_tail(
        sampler.sample_uniform(-35, -10),
        sampler.sample_uniform(15, 35),
        sampler.sample_uniform(45, 85),
        sampler.sample_uniform(70, 130),
    )


def sample_sprawl(sampler: PoseSampler) -> None:
    """Lying on the side or the belly, with the legs extended forwards and backwards."""
    roll_fraction = (sampler.sample_uniform(0, 1) < 0.7) * sampler.sample_uniform(0.6, 1.15)
    sampler.rotate_joint("pelvis", roll=85 * roll_fraction)
    sampler.bend_spine(
        sampler.sample_normal(0, 10),
        sampler.sample_uniform(-15, 30) * roll_fraction,
        -sampler.sample_uniform(0, 60) * roll_fraction,
    )
    for leg in FRONT_LEGS:
        sampler.sample_legs(
            [leg],
            blend_pitches(sampler.sample_uniform(0, 1), FRONT_FLAT, FRONT_REACHING),
            10,
            abduction=sampler.sample_normal(0, 8),
        )
    pitches = blend_pitches(
        sampler.sample_uniform(0, 0.7) * roll_fraction, (-65, -40, -60, -70, -70), HIND_LOOSE
    )
    sampler.sample_legs(
        HIND_LEGS, pitches, 10, yaw=20 * (roll_fraction == 0), abduction=18 * (roll_fraction == 0)
    )
    is_awake = sampler.sample_uniform(0, 1) < 0.5
    neck_pitch = np.where(is_awake, sampler.sample_normal(0, 14), sampler.sample_uniform(-45, -15))
    sampler.set_head(
        sampler.sample_normal(0, 35),
        neck_pitch,
        sampler.sample_normal(10, 14),
        sampler.sample_normal(0, 14),
        np.where(is_awake, 1, 0.3),
    )
    sampler.sample_resting_tail()


def sample_drape(sampler: PoseSampler) -> None:
    """Lying on a raised surface, with the front legs hanging over its edge."""
    roll_fraction = sampler.sample_uniform(0, 1)
    sampler.rotate_joint("pelvis", pitch=sampler.sample_normal(4, 3), roll=65 * roll_fraction)
    sampler.bend_spine(
        sampler.sample_normal(0, 10), sampler.sample_normal(-8, 5), -55 * roll_fraction
    )
    sampler.sample_legs(
        FRONT_LEGS[:1],
        blend_pitches(sampler.sample_uniform(0.2, 1), (40, 35, 10, -10, -10), FRONT_FLAT),
        6,
    )
    sampler.sample_legs(FRONT_LEGS[1:], (35, 15, 0, -15, -15), 6)
    sampler.sample_legs(
        HIND_LEGS, HIND_SEATED, 5, yaw=12 * (1 - roll_fraction), abduction=12 - 12 * roll_fraction
    )
    sampler.set_head(
        sampler.sample_normal(0, 35),
        sampler.sample_uniform(-55, 10),
        sampler.sample_normal(0, 14),
        sampler.sample_normal(0, 12),
    )
    sampler.sample_resting_tail()


def sample_held(sampler: PoseSampler) -> None:
    """Carried with the chest raised and the legs hanging, or cradled on the back."""
    is_cradled = sampler.sample_uniform(0, 1) < 0.3
    pitch = np.where(is_cradled, sampler.sample_uniform(115, 150), sampler.sample_uniform(20, 75))
    sampler.rotate_joint("pelvis", pitch=pitch, roll=sampler.sample_normal(0, 12))
    sampler.bend_spine(sampler.sample_normal(0, 18), sampler.sample_uniform(-45, -10))
    for leg in FRONT_LEGS:
        sampler.sample_legs(
            [leg],
            blend_pitches(sampler.sample_uniform(0, 1), FRONT_LOOSE, FRONT_RAISED) + 0.65 * pitch,
            12,
        )
    sampler.sample_legs(
        HIND_LEGS,
        blend_pitches(sampler.sample_uniform(0, 0.8), HIND_LOOSE, HIND_FOLDED) + 0.6 * pitch,
        10,
        12,
        10,
    )
    neck_pitch = np.where(
        is_cradled, sampler.sample_uniform(-40, -10), sampler.sample_normal(15, 14)
    )
    sampler.set_head(
        sampler.sample_normal(0, 50),
        neck_pitch,
        sampler.sample_normal(0, 14),
        sampler.sample_normal(0, 14),
        ~is_cradled,
    )
    sampler.set_tail(
        sampler.sample_uniform(-100, -50),
        sampler.sample_normal(10, 30),
        sampler.sample_normal(0, 20),
        sampler.sample_normal(0, 30),
    )
