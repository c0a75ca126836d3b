"""The input and the output of locomotion synthesis."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

_REFERENCE_HEIGHT = 1.6  # metres; the withers height for which gait frequencies are given
_FREQUENCY_EXPONENT = 0.35  # allometric scaling of stride frequency with 1 / height


@dataclass(frozen=True)
class LocomotionParameters:
    """The motion that is requested for a clip."""

    gaits: tuple[str, str]  # before and after transition_time
    transition_time: float  # seconds
    right_lead: bool
    stride_scale: float
    frequency_scale: float
    turn_rate: float  # degrees per second, positive to the left
    treadmill: bool
    lame_limb: str = ""  # such as "left_front"; empty for a sound animal
    # MinDiff at the trot in metres: of the head for a front limb, of the pelvis for a hind limb.
    min_diff: float = 0.0

    def get_frequency_scale(self, height: float) -> float:
        """Return the factor on a gait's stride frequency at a withers ``height`` in metres."""
        return self.frequency_scale * (_REFERENCE_HEIGHT / height) ** _FREQUENCY_EXPONENT


@dataclass(frozen=True)
class ClipMotion:
    """The motion of T frames. At the middle frame the pelvis is above the origin, heading +x."""

    poses: np.ndarray  # (T, J, 3)
    translations: np.ndarray  # (T, 3), metres
    gaits: tuple[str, ...]  # the gait's name in each frame
    contacts: np.ndarray  # (T, 4), in the order of LEG_JOINTS
    stride_frequencies: np.ndarray  # (T,), Hz
    touch_down_times: tuple[np.ndarray, ...]  # for each leg, seconds
    measures: dict[str, Any] = field(default_factory=dict)  # by the name of a ``clips/`` array


def sample_smooth_noise(
    rng: np.random.Generator, times: np.ndarray, std: float, frequency: float
) -> np.ndarray:
    """Return a sum of three random sinusoids at ``times`` (T,), near ``frequency`` Hz."""
    frequencies = frequency * rng.uniform(0.4, 1.6, (3, 1))
    phases = rng.random((3, 1))
    return std * (2 / 3) ** 0.5 * np.sin(2 * np.pi * (frequencies * times + phases)).sum(0)
