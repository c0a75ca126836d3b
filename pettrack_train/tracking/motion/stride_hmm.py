"""A hidden Markov model of a stride, which decides which leg of a pair is ahead.

One frame shows the distance between two legs accurately, and their sides poorly. Striding legs
change order whenever they meet, so weak per-frame evidence accumulates over a segment. The hidden
state is (stride frequency, lead offset, phase).
"""

import numpy as np
from scipy import ndimage

_PHASES = (np.arange(32) + 0.5) / 32  # cycles
_FREQUENCIES = np.geomspace(0.5, 3.6, 16)  # Hz
# The mean lead: 0 in a symmetric gait, between 0 and 1 in a gallop, and 1 at rest.
_OFFSETS = np.array([-1, -0.6, -0.4, -0.2, 0, 0.2, 0.4, 0.6, 1])[:, None]
_LEADS = _OFFSETS + (1 - np.abs(_OFFSETS)) * np.sin(2 * np.pi * _PHASES)
_OFFSET_LOG_PRIOR = -0.3 * np.minimum(np.abs(_OFFSETS), 0.6)  # favours symmetric gaits
_SIGMA_SEPARATION = 0.25  # amplitudes
_MAX_SEPARATION = 1.1  # amplitudes
_OUTLIER_LIKELIHOOD = 0.05
_EVIDENCE_WEIGHT = 2.0  # with less, a short canter can be swapped throughout
_AMPLITUDE_WINDOW_SECONDS = 3.0
_AMPLITUDE_PERCENTILE = 85
_FREQUENCY_DRIFT, _OFFSET_DRIFT = 0.03, 0.01  # probability per frame of each neighbouring state
_SIGMA_PHASE = 0.45 / len(_PHASES)  # cycles per frame
_SIGMA_RELATIVE_ADVANCE = 0.12
_MIN_PROBABILITY = 1e-30  # products of smaller values are denormal, and therefore slow


def estimate_left_lead(
    separation: np.ndarray, evidence: np.ndarray, is_valid: np.ndarray, frame_interval: float
) -> np.ndarray:
    """Return the posterior mean (T,) of the left leg's lead, by the forward-backward algorithm.

    Args:
        separation: (T,) the distance between the legs along the body, in any unit.
        evidence: (T,) positive where the network takes the left leg to be ahead.
        is_valid: (T,) the frames whose observations count.
        frame_interval: seconds.

    Returns:
        From -1 (the right leg is a full amplitude ahead) to 1.
    """
    window = min(len(separation), round(_AMPLITUDE_WINDOW_SECONDS / frame_interval))
    amplitude = ndimage.percentile_filter(separation, _AMPLITUDE_PERCENTILE, window) + 1e-9
    observed = np.minimum(separation / amplitude, _MAX_SEPARATION)[:, None, None]
    residuals = (observed - np.abs(_LEADS)) / _SIGMA_SEPARATION
    log_evidence = _EVIDENCE_WEIGHT * evidence[:, None, None] * np.tanh(2 * _LEADS)
    likelihoods = np.exp(-0.5 * residuals**2) + _OUTLIER_LIKELIHOOD
    likelihoods *= np.exp(log_evidence + _OFFSET_LOG_PRIOR)
    likelihoods[~is_valid] = 1
    phase_transitions = _build_phase_transitions(frame_interval)
    frequency_transitions = _build_drift_transitions(len(_FREQUENCIES), _FREQUENCY_DRIFT)
    offset_transitions = _build_drift_transitions(len(_OFFSETS), _OFFSET_DRIFT)

    def apply_drift(message: np.ndarray) -> np.ndarray:
        drifted = frequency_transitions @ message.reshape(len(message), -1) / message.sum()
        return np.asarray(offset_transitions @ drifted.reshape(message.shape))

    forward = np.ones((len(_FREQUENCIES), *_LEADS.shape))
    backward, forward_messages = np.ones_like(forward), []
    for likelihood in likelihoods:
        forward = apply_drift(forward @ phase_transitions) * likelihood
        forward_messages.append(forward.astype(np.float32))
    leads, reverse_transitions = np.zeros(len(separation)), phase_transitions.swapaxes(1, 2).copy()
    for frame in reversed(range(len(separation))):
        posterior = (forward_messages[frame] * backward).sum(axis=0)
        leads[frame] = np.vdot(_LEADS, posterior) / posterior.sum()
        backward = apply_drift(backward * likelihoods[frame]) @ reverse_transitions
    return leads


def _build_drift_transitions(state_count: int, probability: float) -> np.ndarray:
    """Return the transition matrix of a random walk over ordered states."""
    neighbors = np.eye(state_count, k=1) + np.eye(state_count, k=-1)
    transitions = np.eye(state_count) + probability * neighbors + 1e-5
    return np.asarray(transitions / transitions.sum(axis=1, keepdims=True))


def _build_phase_transitions(frame_interval: float) -> np.ndarray:
    """Return (frequencies, phases, phases) transition matrices for one frame."""
    advance = _FREQUENCIES[:, None, None] * frame_interval
    errors = (_PHASES - _PHASES[:, None] - advance + 0.5) % 1 - 0.5
    transitions = np.exp(-0.5 * (errors / (_SIGMA_PHASE + _SIGMA_RELATIVE_ADVANCE * advance)) ** 2)
    transitions[transitions < _MIN_PROBABILITY] = 0
    return np.asarray(transitions / transitions.sum(axis=2, keepdims=True))
