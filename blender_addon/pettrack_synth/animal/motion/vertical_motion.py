"""Vertical displacement caused by the stride, by lameness and by a jump.

Each public function returns displacements (3, T) of the head, withers and pelvis, in withers
heights.
"""

import numpy as np

from .gaits import Gait
from .parameters import LocomotionParameters

_PEAK_LOAD_DELAY = 0.02  # strides after mid-stance
# The left and the right leg that support the head, the withers and the pelvis.
_SUPPORTING_LEGS = np.array([[0, 1], [0, 1], [2, 3]])
# The asymmetry of the head, withers and pelvis per unit of lameness; a negative value indicates
# the opposite side. Hind-limb lameness causes a head nod as if the front limb of the same side
# were lame, and the withers distinguish the two (Rhodin et al., 2018).
_LAMENESS_GAINS = {"front": (1.0, 0.1, -0.1), "hind": (0.5, -0.45, 1.0)}
_MAX_DIFF_RATIO_RANGE = (0.3, 1.0)  # MaxDiff / MinDiff
_STRIDE_ASYMMETRY_STDS = np.array([0.004, 0.0015, 0.0015])  # withers heights, also when sound
_MAX_MIN_DIFF = 0.04  # withers heights; above this a stride has only one minimum
_GRAVITY = 9.81  # m/s^2
_JUMP_HEIGHT_FRACTION = 0.65  # of the ballistic height for the flight time
_MAX_JUMP_HEIGHT = 0.34  # withers heights


def _compute_load_angles(gait: Gait, phase: np.ndarray) -> np.ndarray:
    """Return each leg's stride phase (4, T), in radians from its peak load."""
    mid_stance = gait.footfalls + np.repeat(gait.duty_factors, 2, axis=0) / 2
    return 2 * np.pi * (phase - mid_stance - _PEAK_LOAD_DELAY)


def compute_stride_displacement(gait: Gait, phase: np.ndarray) -> np.ndarray:
    """Return the displacement of a sound animal at ``phase`` (T,), which counts strides."""
    angles = _compute_load_angles(gait, phase)[_SUPPORTING_LEGS]
    # 0.8 is the amplitude of the mean of two cosines that are a fifth of a stride apart.
    first_harmonic = np.cos(angles).mean(1) / 0.8
    second_harmonic = np.cos(2 * angles).mean(1)
    waveform = gait.asymmetry * first_harmonic + (1 - gait.asymmetry) * second_harmonic
    return -gait.excursions / 2 * waveform


def sample_lameness_displacement(
    rng: np.random.Generator,
    parameters: LocomotionParameters,
    gait: Gait,
    phase: np.ndarray,
    height: float,
) -> np.ndarray:
    """Return the left-right asymmetry of a trot, for a withers ``height`` in metres.

    The body descends less during the stance of a lame limb (MinDiff), and rises less after it
    (MaxDiff). Random stride-to-stride asymmetry is added for sound animals too.
    """
    differences = np.zeros((2, 3, 1))
    max_diff_ratio = rng.uniform(*_MAX_DIFF_RATIO_RANGE)
    if parameters.lame_limb:
        side, limb_pair = parameters.lame_limb.split("_")
        severity = min(parameters.min_diff / height, _MAX_MIN_DIFF) * (1 if side == "right" else -1)
        differences[..., 0] = severity * np.outer((1, max_diff_ratio), _LAMENESS_GAINS[limb_pair])
    strides = np.arange(np.floor(phase[0]), phase[-1] + 1)
    stride_noise = rng.normal(size=(2, 3, len(strides))) * _STRIDE_ASYMMETRY_STDS[:, None]
    noise = np.apply_along_axis(lambda values: np.interp(phase, strides, values), 2, stride_noise)
    min_diff, max_diff = differences + noise
    right_angles = _compute_load_angles(gait, phase)[_SUPPORTING_LEGS[:, 1]]
    return (min_diff * np.cos(right_angles) - max_diff * np.sin(right_angles)) / 2


def compute_jump_displacement(times: np.ndarray, flights: np.ndarray, height: float) -> np.ndarray:
    """Return the arcs of a jump at ``times`` (T,), for a withers ``height`` in metres.

    ``flights`` (2, 2) holds the start and end time of the flight of the front and the hind legs.
    """
    durations = np.diff(flights, axis=1)
    peak = _JUMP_HEIGHT_FRACTION * _GRAVITY * durations.min() ** 2 / 8 / height
    progress = np.clip((times - flights[:, :1]) / durations, 0, 1)
    return (min(peak, _MAX_JUMP_HEIGHT) * np.abs(np.sin(np.pi * progress)) ** 1.5)[[0, 0, 1]]
