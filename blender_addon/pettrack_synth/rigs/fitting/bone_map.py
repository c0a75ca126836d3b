"""Assign a bone of the rig to each built-in joint, by position and by the surface that it moves."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ...animal.motion.pose_builder import FRONT_LEGS, HIND_LEGS, LEG_JOINTS
from ...animal.skeleton import EAR, JOINT_NAMES, SPINE, TAIL, add_side_prefix
from ..spatial import compute_arc_lengths, interpolate_polyline
from .leg_bends import compare_bend_directions, detect_bends, remove_twist_bones
from .measurements import RigMeasurements
from .skull import find_head_bone, find_jaw_bone, fit_skull
from .tail import find_tail_chain, trace_tail
from .template import Template

# The maximum distance of a bone's head from each joint of a front leg, and of a hind leg.
_LEG_MATCH_RADII = ((0.18, 0.17, 0.14, 0.095, 0.06, 0.05), (0.2, 0.15, 0.13, 0.07, 0.05))
_SPINE_MATCH_RADIUS = 0.07
_LEG_AXIS_WEIGHTS = (0.5, 0.8, 1)  # height distinguishes a leg's joints better than x or y
_SAME_BEND_RADIUS_SCALE = 1.5  # for a bone that bends in the same direction as the joint


def align_sequences(costs: np.ndarray) -> list[int | None]:
    """Match joints (rows of ``costs``) to bones (columns) in order, by dynamic programming.

    This is Needleman-Wunsch alignment, in which skipping a joint costs 1 and skipping a bone is
    free. Returns each joint's column, or None.
    """
    joint_count, bone_count = costs.shape
    totals = np.zeros((joint_count + 1, bone_count + 1))
    totals[:, 0] = np.arange(joint_count + 1)
    for i, j in np.ndindex(joint_count, bone_count):
        totals[i + 1, j + 1] = min(
            totals[i, j] + costs[i, j], totals[i, j + 1] + 1, totals[i + 1, j]
        )
    matches: list[int | None] = [None] * joint_count
    i, j = costs.shape
    while i and j:
        if totals[i, j] == totals[i, j - 1]:
            j -= 1
        elif totals[i, j] == totals[i - 1, j] + 1:
            i -= 1
        else:
            i, j = i - 1, j - 1
            matches[i] = j
    return matches


def _assign_bones(names: Sequence[str], chain: Sequence[int], costs: np.ndarray) -> dict[str, int]:
    matches = zip(names, align_sequences(costs), strict=True)
    return {name: chain[index] for name, index in matches if index is not None}


def _match_by_distance(
    names: Sequence[str],
    expected: np.ndarray,
    radii: ArrayLike,
    chain: Sequence[int],
    heads: np.ndarray,
) -> dict[str, int]:
    """Match the joints ``names`` to bones of ``chain`` within ``radii`` of ``expected``."""
    distances = np.linalg.norm(expected[:, None] - heads[list(chain)], axis=2)
    return _assign_bones(names, chain, (distances / np.reshape(radii, (-1, 1))) ** 2)


def _match_leg(measurements: RigMeasurements, template: Template, leg: int) -> dict[str, int]:
    """Match a leg's joints to bones that bend in the same way, then the rest to any bones."""
    heads, names = measurements.cloud.heads, [JOINT_NAMES[joint] for joint in LEG_JOINTS[leg]]
    chain = remove_twist_bones(_find_leg_chain(measurements, leg), heads)
    if not chain:
        return {}
    expected = np.stack(
        [template.map_to_leg(template.get_keypoint(name), leg, measurements) for name in names]
    )
    # The joints of a short leg are closer together.
    leg_scale = max(measurements.belly_height / template.measurements.belly_height, 0.8)
    radii = (
        np.where(expected[:, 2] < measurements.belly_height, leg_scale, 1)
        * _LEG_MATCH_RADII[leg // 2]
    )
    agreement = compare_bend_directions(names, heads[chain])
    distances = np.linalg.norm((expected[:, None] - heads[chain]) * _LEG_AXIS_WEIGHTS, axis=2)
    costs = (distances / radii[:, None] / np.where(agreement > 0, _SAME_BEND_RADIUS_SCALE, 1)) ** 2
    is_preferred = detect_bends(heads[chain]) & (agreement >= 0)
    is_preferred[-1] = True  # a toe may be collinear with the bone above it
    for joint, index in enumerate(align_sequences(np.where(is_preferred, costs, np.inf))):
        if index is not None:
            costs[joint, index] = -len(names)  # outweighs all other matches together
    bones = _assign_bones(names, chain, costs)

    # A bone that only leads sideways from the trunk to the leg is not one of its long bones.
    for upper, lower, span in zip(names[:2], names[1:], np.diff(expected, axis=0), strict=False):
        if upper in bones and lower in bones:
            actual_span = heads[bones[lower]] - heads[bones[upper]]
            if np.hypot(*actual_span[::2]) < 0.25 * np.hypot(*span[::2]):
                del bones[upper]
    return bones


def map_bones(measurements: RigMeasurements, template: Template) -> dict[str, int]:
    """Return the bone index of each joint for which the rig has a bone, by joint name."""
    cloud, heads = measurements.cloud, measurements.cloud.heads
    bones: dict[str, int] = {}
    for leg in range(len(LEG_JOINTS)):
        bones |= _match_leg(measurements, template, leg)
    _symmetrize_legs(measurements, bones)

    head = find_head_bone(measurements, template)
    skull = fit_skull(measurements, template, head)
    if head is not None:
        bones["head"] = head
        if (jaw := find_jaw_bone(measurements, skull, head)) is not None:
            expected = skull.get_keypoint("jaw")[None]
            bones |= _match_by_distance(["jaw"], expected, 0.4 * skull.length, [jaw], heads)
    for side, ear in skull.ears.items():
        expected = np.stack([ear.base, ear.base + 0.4 * (ear.tip - ear.base)])
        radii = np.array([0.8, 0.35]) * np.linalg.norm(ear.tip - ear.base)
        bones |= _match_by_distance(add_side_prefix(side, EAR), expected, radii, ear.bones, heads)

    if tail_chain := find_tail_chain(measurements):
        polyline = trace_tail(measurements, template, tail_chain)
        expected = interpolate_polyline(polyline, np.arange(len(TAIL)) / len(TAIL))
        radius = 0.08 * compute_arc_lengths(polyline)[-1]
        tail_bones = _match_by_distance(TAIL, expected, radius, tail_chain, heads)
        # If no bone is near a joint, the first bone is matched at any distance.
        bones |= tail_bones or _match_by_distance(TAIL, expected, 99, tail_chain[:1], heads)

    is_used = np.isin(np.arange(len(heads)), [*bones.values(), *tail_chain]) | (
        measurements.bone_legs >= 0
    )
    is_spine = ~is_used & (np.abs(heads[:, 1]) < 0.03) & (cloud.subtree_areas > 0)
    spine_chain = sorted(np.flatnonzero(is_spine).tolist(), key=lambda i: heads[i] @ (1, 0, 0.3))
    expected = estimate_spine(measurements, template, skull.get_keypoint("head"))[:-1]
    bones |= _match_by_distance(SPINE[:-1], expected, _SPINE_MATCH_RADIUS, spine_chain, heads)
    return {name: bones[name] for name in JOINT_NAMES if name in bones}


def estimate_spine(
    measurements: RigMeasurements, template: Template, head: np.ndarray
) -> np.ndarray:
    """Return the joints of ``SPINE`` (7, 3) at the template's proportions, ending at ``head``."""
    source = template.keypoints[: len(SPINE)]
    source_base, source_middle, source_head = source[4:]
    spine = template.map_to_trunk(source, measurements)
    # If the head is close to the trunk, shorten the trunk to leave room for the neck.
    overlap = max(0.0, spine[4, 0] + 0.3 * (source_head[0] - source_base[0]) - head[0])
    spine[:5, 0] -= overlap * np.linspace(0, 1, 5) ** 2
    spine[5] = (spine[4] + head) / 2 + source_middle - (source_base + source_head) / 2
    spine[6] = head
    return spine


def _find_leg_chain(measurements: RigMeasurements, leg: int) -> list[int]:
    """Return a leg's bones from the top down, without side toes, helpers and pole targets."""
    cloud, ancestry = measurements.cloud, measurements.cloud.ancestry
    in_leg = (measurements.bone_legs == leg) & (cloud.subtree_areas > 0)
    roots = np.flatnonzero(in_leg & (ancestry[in_leg].sum(0) == 1)).tolist()
    chain: list[int] = []
    # A foot that has its own root, such as an IK control, is lowest and so comes last.
    for root in sorted(roots, key=lambda bone: -cloud.heads[bone, 2]):
        ends = np.flatnonzero(in_leg & ancestry[root])
        scores = cloud.bone_areas * in_leg @ ancestry[:, ends] - cloud.bone_centroids[ends, 2]
        chain += np.flatnonzero(in_leg & ancestry[:, ends[scores.argmax()]]).tolist()
    return chain


def _symmetrize_legs(measurements: RigMeasurements, bones: dict[str, int]) -> None:
    """If two legs have equal chains, copy the mapping with more matches to the other, in place."""
    for pair in (FRONT_LEGS, HIND_LEGS):
        names = [[JOINT_NAMES[joint] for joint in LEG_JOINTS[leg]] for leg in pair]
        chains = [_find_leg_chain(measurements, leg) for leg in pair]
        left, right = (compute_arc_lengths(measurements.cloud.heads[chain]) for chain in chains)
        if len(chains[0]) == len(chains[1]) and np.abs(left - right).max() < 0.05:
            best = int(np.argmax([sum(name in bones for name in side) for side in names]))
            for name, opposite_name in zip(names[best], names[1 - best], strict=True):
                bones.pop(opposite_name, None)
                if name in bones:
                    bones[opposite_name] = chains[1 - best][chains[best].index(bones[name])]
