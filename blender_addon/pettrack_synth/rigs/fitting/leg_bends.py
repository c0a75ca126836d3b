"""Detect where a leg bends, which distinguishes its joints from twist bones."""

import numpy as np

from ...geometry.rotations import normalize_vectors
from ..spatial import compute_arc_lengths

_MIN_BEND_DEGREES = 4.0
_MIN_DIRECTED_BEND_DEGREES = 15.0  # the direction of a smaller bend is not informative
_COINCIDENCE_TOLERANCE = 1e-3  # points closer than this fraction of the length count as one
_TWIST_LENGTH_TOLERANCE = 0.01  # relative; collinear segments of equal length are twist bones
_BEND_DIRECTIONS = {"elbow": -1, "stifle": 1, "hock": -1}  # 1 if the joint points forwards


def detect_bends(polylines: np.ndarray) -> np.ndarray:
    """Return whether each point of ``polylines`` (..., N, 3) is an end or a bend, (..., N)."""
    lengths = compute_arc_lengths(polylines.reshape(-1, *polylines.shape[-2:])[0])
    tolerance = _COINCIDENCE_TOLERANCE * lengths[-1]
    previous = np.searchsorted(lengths, lengths - tolerance) - 1
    following = np.searchsorted(lengths, lengths + tolerance, "right")
    incoming = normalize_vectors(polylines - polylines.take(previous, -2, mode="clip"))
    outgoing = normalize_vectors(polylines.take(following, -2, mode="clip") - polylines)
    is_bent = (incoming * outgoing).sum(-1) < np.cos(np.radians(_MIN_BEND_DEGREES))
    return is_bent | (previous < 0) | (following == len(lengths))


def remove_twist_bones(chain: list[int], heads: np.ndarray) -> list[int]:
    """Remove from ``chain`` the bones that divide a straight section into equal segments.

    A completely straight leg is unchanged, as those bones are then its only joints.
    """
    if len(chain) < 3:
        return chain
    is_straight = ~detect_bends(heads[chain])[1:-1]
    lengths = np.diff(compute_arc_lengths(heads[chain]))
    is_twist = is_straight & np.isclose(lengths[:-1], lengths[1:], _TWIST_LENGTH_TOLERANCE, atol=0)
    return chain if is_straight.all() else np.delete(chain, 1 + np.flatnonzero(is_twist)).tolist()


def compare_bend_directions(joint_names: list[str], polyline: np.ndarray) -> np.ndarray:
    """Compare the side-view bend of each of J joints with that at each point of ``polyline``.

    Returns (J, N): 1 for the same direction, -1 for the opposite, and 0 if either is undefined.
    """
    directions = normalize_vectors(np.diff(polyline, axis=0))
    sines = np.zeros(len(polyline))
    sines[1:-1] = np.cross(directions[:-1], directions[1:])[:, 1]
    actual = np.sign(sines) * (np.abs(sines) > np.sin(np.radians(_MIN_DIRECTED_BEND_DEGREES)))
    expected = [_BEND_DIRECTIONS.get(name.partition("_")[2], 0) for name in joint_names]
    return np.outer(expected, actual)
