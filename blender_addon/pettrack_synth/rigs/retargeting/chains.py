"""Identify the legs, spine, neck and tail of a motion capture skeleton from its motion.

``positions`` is always ``MocapTake.positions``, (T, N, 3).
"""

import itertools
import re
from dataclasses import dataclass

import numpy as np

from ...animal.skeleton import compute_ancestry
from ...geometry.rotations import normalize_vectors
from ...utils.errors import SynthError
from ..readers.bvh import MocapTake

Chain = list[int]  # joint indices of a take
_MIN_UPRIGHTNESS = 0.5  # cosine between a leg and the vertical
_MIN_HEAD_SCORE = 1


@dataclass(frozen=True)
class JointChains:
    """The chains of a take. The spine runs forwards, and the others away from the trunk."""

    up: np.ndarray  # (3,)
    legs: list[Chain]  # left front, right front, left hind, right hind
    spine: Chain
    neck: Chain
    tail: Chain


def find_joint_chains(take: MocapTake) -> JointChains:
    """Return the chains of ``take``.

    Raises:
        SynthError: it does not have four legs, or its head cannot be identified.
    """
    ancestry, positions = compute_ancestry(take.parents), take.positions
    leaves = np.flatnonzero(ancestry.sum(1) == 1)
    paths = [np.flatnonzero(ancestry[:, leaf]).tolist() for leaf in leaves]
    axes = np.vstack([np.eye(3), -np.eye(3)])
    candidates = [(up, _find_legs(positions @ up, paths)) for up in axes]
    up, legs = max(candidates, key=lambda candidate: _score_uprightness(positions, *candidate))
    if _score_uprightness(positions, up, legs) < _MIN_UPRIGHTNESS:
        raise SynthError("cannot find four legs that reach the ground; it must be a quadruped's")

    def find_common_ancestor(first: int, second: int) -> int:
        return int(np.flatnonzero(ancestry[:, first] & ancestry[:, second])[-1])

    def sum_pair_distances(order: tuple[Chain, ...]) -> float:
        return sum(_compute_mean_distance(positions, order[i][0], order[i + 1][0]) for i in (0, 2))

    legs = list(min(itertools.permutations(legs), key=sum_pair_distances))
    roots = [leg[0] for leg in legs]
    forward = normalize_vectors(np.array([1, 1, -1, -1]) @ positions[:, roots])
    girdles = [find_common_ancestor(*roots[:2]), find_common_ancestor(*roots[2:])]
    is_spine = ancestry[:, girdles].any(1) & ancestry[find_common_ancestor(*girdles)]
    is_appendage = ~ancestry[:, roots].any(1) & ~ancestry[roots].any(0)
    appendages = [[joint for joint in path if is_appendage[joint]] for path in paths]
    ends = [
        _find_end_chain(positions, appendages, roots[0], forward),
        _find_end_chain(positions, appendages, roots[2], -forward),
    ]
    score = _score_head_direction(take, up, forward, legs, ends)
    if abs(score) < _MIN_HEAD_SCORE:
        raise SynthError(
            "cannot distinguish its head from its tail; name those joints Head and Tail"
        )
    if score < 0:
        legs, ends, forward = legs[2:] + legs[:2], ends[::-1], -forward
    left = np.cross(up, forward)[:, None]
    for pair in (slice(0, 2), slice(2, 4)):
        legs[pair] = sorted(legs[pair], key=lambda leg: -(positions[:, leg] * left).sum(2).mean())
    spine = sorted(
        np.flatnonzero(is_spine).tolist(), key=lambda i: (positions[:, i] * forward).sum()
    )
    return JointChains(up, legs, spine, *ends)


def _compute_mean_distance(positions: np.ndarray, first: int, second: int) -> float:
    return float(np.linalg.norm(positions[:, first] - positions[:, second], axis=1).mean())


def _find_legs(heights: np.ndarray, paths: list[Chain]) -> list[Chain]:
    """Return the four lowest of the root-to-leaf ``paths``, without their common joints."""
    legs: list[Chain] = []
    for path in sorted(paths, key=lambda path: (heights[:, path[-1]].mean(), -len(path))):
        new_joints = set(path).difference(*legs) if legs else path[2:]
        if len(new_joints) >= 4 and len(legs) < 4:
            legs.append(path)
    return [[joint for joint in leg if sum(joint in other for other in legs) == 1] for leg in legs]


def _score_uprightness(positions: np.ndarray, up: np.ndarray, legs: list[Chain]) -> float:
    """Return the minimum over four legs of the 75th percentile of their cosine with ``up``."""
    if len(legs) < 4 or min(map(len, legs)) < 3:
        return -1
    directions = [normalize_vectors(positions[:, leg[0]] - positions[:, leg[-1]]) for leg in legs]
    return min(np.percentile(direction @ up, 75) for direction in directions)


def _find_end_chain(
    positions: np.ndarray, chains: list[Chain], origin: int, direction: np.ndarray
) -> Chain:
    """Return the longest chain that ends beyond the joint ``origin`` in ``direction`` (T, 3)."""
    offsets = ((positions - positions[:, [origin]]) * direction[:, None]).sum(2).mean(0)
    chains = [chain for chain in chains if len(chain) > 1 and offsets[chain[-1]] > 0]
    return max(
        chains, key=lambda chain: _compute_mean_distance(positions, chain[0], chain[-1]), default=[]
    )


def _score_head_direction(
    take: MocapTake, up: np.ndarray, forward: np.ndarray, legs: list[Chain], ends: list[Chain]
) -> float:
    """Return a sum of cues that is positive if the first of the two ``ends`` is the head.

    An animal travels forwards, its toes point forwards, and its head is higher than its tail.
    """
    positions = take.positions
    trunk_length = _compute_mean_distance(positions, legs[0][0], legs[2][0])
    travel = (np.diff(positions[:, legs[0][0]], axis=0) * forward[1:]).sum() / trunk_length
    feet = positions[:, [leg[-1] for leg in legs]]
    in_contact = feet @ up <= np.percentile(feet @ up, 30, axis=0)
    soles = feet - positions[:, [leg[-3] for leg in legs]]
    toe_offset = (soles * forward[:, None]).sum(2)[in_contact].mean() / trunk_length
    if all(ends):
        first, second = ((positions[:, end[0 if len(end) < 3 else -2]] @ up).mean() for end in ends)
        height_score = np.tanh((first - second) / trunk_length * 4)
    else:
        height_score = bool(ends[0]) - bool(ends[1])

    def score_joint_names(pattern: str) -> int:
        in_first, in_second = (any(re.search(pattern, take.names[i]) for i in end) for end in ends)
        return in_first - in_second

    motion_score = 1.5 * np.tanh(travel) + np.tanh(20 * toe_offset) + 0.7 * height_score
    return float(motion_score + score_joint_names("head|neck|skull") - score_joint_names("tail"))
