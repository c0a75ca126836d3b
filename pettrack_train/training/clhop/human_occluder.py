"""A synthetic occluder: a stick figure that walks between the camera and the horse.

Lengths are fractions of the person's height, and points are (forward, up).
"""

import cv2
import numpy as np

_LIGHT_SKIN, _DARK_SKIN = np.array([(235, 195, 170), (95, 60, 45)])
_HIP_HEIGHT, _SHOULDER_HEIGHT, _HEAD_HEIGHT = 0.5, 0.76, 0.92
_LEG_LENGTHS, _ARM_LENGTHS = (0.24, 0.23), (0.17, 0.17)


def _pose_limb(
    root_height: float, lengths: tuple[float, float], swing: float, bend: float
) -> np.ndarray:
    """Return the (3, 2) joints of a two-bone limb. ``swing`` and ``bend`` are in radians."""
    angles = np.array([swing, swing + bend])
    bones = np.column_stack([np.sin(angles), -np.cos(angles)]) * np.array(lengths)[:, None]
    return np.cumsum([(0, root_height), *bones], axis=0)


def _create_strokes(phase: float) -> list[tuple[str, float, np.ndarray]]:
    """Return the material, width and polyline of each body part, from back to front."""
    legs = [
        _pose_limb(
            _HIP_HEIGHT, _LEG_LENGTHS, 0.1 + 0.4 * np.sin(angle), -0.1 - 0.7 * max(np.cos(angle), 0)
        )
        for angle in (phase + np.pi, phase)
    ]
    arm = _pose_limb(_SHOULDER_HEIGHT, _ARM_LENGTHS, -0.4 * np.sin(phase), 0.6)
    return [
        *(("trousers", 0.1, leg) for leg in legs),
        *(("boots", 0.06, leg[2] + [(0, 0), (0.08, 0)]) for leg in legs),
        ("hair", 0.13, np.array([(0, _HEAD_HEIGHT), (0.01, _HEAD_HEIGHT + 0.01)])),
        ("skin", 0.09, np.array([(0.035, _HEAD_HEIGHT), (0.025, _HEAD_HEIGHT - 0.05)])),
        ("coat", 0.2, np.array([(0, _HIP_HEIGHT + 0.05), (0, _SHOULDER_HEIGHT)])),
        ("sleeve", 0.07, arm),
        ("skin", 0.055, arm[[2, 2]]),
    ]


def draw_walking_person(rng: np.random.Generator, crops: np.ndarray, box: np.ndarray) -> None:
    """Draw into ``crops`` (T, H, W, 3) in place, over the horse's ``box`` (4,) in pixels.

    The position and gait phase are random, so they carry no information about the horse's pose.
    """
    left, top, right, bottom = box
    origin = left + (right - left) * rng.uniform(0.15, 0.85), bottom + 0.03 * (bottom - top)
    height = (bottom - top) * rng.uniform(0.9, 1.1)
    scale = height * np.array([rng.choice([-1, 1]), -1])
    coat_color = rng.uniform(20, 220, 3)
    colors = {
        "coat": coat_color,
        "sleeve": 0.75 * coat_color,
        "trousers": rng.uniform(20, 140) + rng.uniform(0, 50, 3),
        "boots": rng.uniform(15, 45, 3),
        "hair": rng.uniform(20, 130) * np.array([1, 0.75, 0.5]),
        "skin": _LIGHT_SKIN + rng.random() * (_DARK_SKIN - _LIGHT_SKIN),
    }
    phases = rng.uniform(0, 2 * np.pi) + rng.uniform(0.2, 0.35) * np.arange(len(crops))
    for crop, phase in zip(crops, phases, strict=True):
        for material, width, polyline in _create_strokes(phase):
            pixels = np.rint(origin + scale * polyline).astype(np.int32)
            thickness = max(round(width * height), 1)
            cv2.polylines(crop, [pixels], False, colors[material].tolist(), thickness, cv2.LINE_AA)
