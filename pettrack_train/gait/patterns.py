"""Footfall patterns from the phase lags between limbs, after Hildebrand (1965, 1977).

All lags and thresholds are in strides.
"""

import numpy as np

from pettrack_train.gait.limb_phase import SAMPLES_PER_STRIDE

# (gait, lead) pairs. Index 0 is for lags that match no gait.
PATTERNS = (
    *((gait, None) for gait in ("unclear", "walk", "pace", "trot")),
    *((gait, lead) for gait in ("canter", "gallop") for lead in ("left", "right", None)),
)
# In a symmetrical gait the limbs of each pair are 0.5 apart, within a tolerance. The tolerance is
# tighter when both pairs deviate to the same side, as they do in a slow canter.
_SYMMETRY_TOLERANCE = 0.13
_SAME_SIDE_SYMMETRY_TOLERANCE = 0.09
# Class boundaries of the limb phase: the lag of a front limb after the ipsilateral hind limb.
_LIMB_PHASE_BOUNDARIES = (0.1, 0.375, 0.625, 0.9)
_SYMMETRICAL_GAITS = np.array(["pace", "walk", "trot", "unclear", "pace"])
# The lag of the front pair after the hind pair in a canter or gallop.
_PAIR_LAG_RANGE = (0.02, 0.65)
# In a canter the second hind foot and the first front foot land together, within a tolerance. It
# is tighter when they are ipsilateral, as in the rotary gallop of dogs and cats.
_CANTER_TOLERANCE = 0.085
_ROTARY_CANTER_TOLERANCE = 0.04
_MIN_LEAD_LAG = 0.03  # between the front feet; a smaller lag is a bound, which has no lead
_TRANSITION_COST = 0.6 * SAMPLES_PER_STRIDE  # mismatched samples


def _wrap_lag(lag: np.ndarray) -> np.ndarray:
    """Wrap ``lag`` to [-0.5, 0.5)."""
    return (lag + 0.5) % 1 - 0.5


def match_patterns(phases: np.ndarray, is_hoofed: bool) -> np.ndarray:
    """Return an index into ``PATTERNS`` for each row of the limb ``phases`` (N, 4)."""
    left_front, right_front, left_hind, right_hind = phases.T
    front_lag, hind_lag = _wrap_lag(left_front - right_front), _wrap_lag(left_hind - right_hind)
    left_lag, right_lag = left_hind - left_front, right_hind - right_front
    limb_phase = (left_lag + _wrap_lag(right_lag - left_lag) / 2) % 1
    pair_lag = (left_lag + (front_lag - hind_lag) / 2) % 1
    mean_lag = (np.abs(front_lag) + np.abs(hind_lag)) / 2
    is_transverse = front_lag * hind_lag > 0
    tolerance = np.where(is_transverse, _SAME_SIDE_SYMMETRY_TOLERANCE, _SYMMETRY_TOLERANCE)
    is_symmetrical = mean_lag > 0.5 - tolerance
    is_asymmetrical = (
        ~is_symmetrical & (pair_lag > _PAIR_LAG_RANGE[0]) & (pair_lag < _PAIR_LAG_RANGE[1])
    )
    # Dogs and cats gallop with opposite front and hind leads. In a hoofed animal that pattern is a
    # disunited canter or a left-right swap by the tracker, so it gets no lead.
    has_lead = (np.abs(front_lag) > _MIN_LEAD_LAG) & (is_transverse | (not is_hoofed))
    is_rotary = (front_lag * hind_lag < 0) & (not is_hoofed)
    is_canter = pair_lag - mean_lag < np.where(
        is_rotary, _ROTARY_CANTER_TOLERANCE, _CANTER_TOLERANCE
    )
    gaits = np.select(
        [is_symmetrical, ~is_asymmetrical, is_canter],
        [_SYMMETRICAL_GAITS[np.digitize(limb_phase, _LIMB_PHASE_BOUNDARIES)], "unclear", "canter"],
        "gallop",
    )
    leads = np.where(is_asymmetrical & has_lead, np.where(front_lag < 0, "left", "right"), "")
    matches = [(gaits == gait) & (leads == (lead or "")) for gait, lead in PATTERNS]
    return np.argmax(matches, axis=0)


def smooth_patterns(patterns: np.ndarray) -> np.ndarray:
    """Remove brief changes from the pattern indices (N,) by Viterbi decoding."""
    states = np.arange(len(PATTERNS))
    costs, backpointers = np.zeros(len(states)), []
    for pattern in patterns:
        switch_cost = costs.min() + _TRANSITION_COST
        backpointers.append(np.where(costs <= switch_cost, states, costs.argmin()))
        costs = np.minimum(costs, switch_cost) + (states != pattern)
    path = [costs.argmin()]
    for previous_states in backpointers[:0:-1]:
        path.append(previous_states[path[-1]])
    return np.array(path[::-1])
