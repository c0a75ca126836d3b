"""Retarget motion capture to the built-in skeleton by matching bone directions.

A BVH file's rest pose is arbitrary, so no rotation is measured relative to it.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from ...animal.motion.pose_builder import FRONT_LEGS, LEG_JOINTS
from ...animal.skeleton import JOINT_COUNT, KEYPOINT_INDEX, PARENTS, TAIL
from ...geometry.rotations import normalize_vectors, rotvec_to_matrix
from ..fitting.bone_map import align_sequences
from ..fitting.leg_bends import detect_bends
from ..fitting.template import build_template
from ..readers.bvh import MocapTake
from ..spatial import compute_arc_lengths, interpolate_polyline
from .chains import find_joint_chains
from .rig_motion import convert_to_poses, project_to_rotation

_LEFT = np.array([0.0, 1, 0])
_LEG_MATCH_RADIUS = 0.15  # leg lengths


def _build_frame(direction: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Return rotations (..., 3, 3) with x along ``direction`` and y nearest to ``left``."""
    x = normalize_vectors(direction)
    z = normalize_vectors(np.cross(x, left))
    return np.stack([x, np.cross(z, x), z], -1)


def _resample_polylines(polylines: np.ndarray, fractions: ArrayLike) -> np.ndarray:
    return np.stack([interpolate_polyline(polyline, fractions) for polyline in polylines])


def retarget_mocap(take: MocapTake, species: str = "dog") -> np.ndarray:
    """Return the pose of each frame of ``take``, (T, J, 3). ``species`` is the captured animal."""
    chains, rest = find_joint_chains(take), build_template(species).keypoints
    x_axis = np.roll(chains.up, 1)
    positions = take.positions @ np.stack([x_axis, np.cross(chains.up, x_axis), chains.up], 1)
    legs = [
        _locate_leg_joints(positions[:, chain], rest[list(joints[-5:])])
        for chain, joints in zip(chains.legs, LEG_JOINTS, strict=True)
    ]
    rotations = dict(enumerate(_compute_trunk_rotations(positions[:, chains.spine], legs, rest)))
    pelvis, chest = rotations[KEYPOINT_INDEX["pelvis"]], rotations[KEYPOINT_INDEX["chest"]]

    def align_chain(keypoints: Sequence[int], polylines: np.ndarray, base: np.ndarray) -> None:
        """Point each bone along its segment of ``polylines``, without twist about ``base``."""
        for segment, (joint, end) in enumerate(pairwise(keypoints)):
            frame = _build_frame(polylines[:, segment + 1] - polylines[:, segment], base[..., 1])
            rotations[joint] = frame @ _build_frame(rest[end] - rest[joint], _LEFT).T

    for leg, (joints, polylines) in enumerate(zip(LEG_JOINTS, legs, strict=True)):
        align_chain(joints[-5:], polylines, chest if leg in FRONT_LEGS else pelvis)
        # Skeletons differ in how they model toes, so the foot is calibrated to be flat in stance.
        foot, heights = rotations[joints[-2]], polylines[:, -2, 2]
        pitches = np.arcsin(foot[heights <= np.percentile(heights, 30), 2, 0].clip(-1, 1))
        rotations[joints[-2]] = foot @ rotvec_to_matrix(np.median(pitches) * _LEFT)
    if len(chains.neck) > 2:
        neck = positions[:, chains.neck]
        lengths = compute_arc_lengths(neck[0])
        head = 1 + np.abs(lengths[1:-1] / max(lengths[-1], 1e-12) - 0.5).argmin()
        neck = np.hstack([_resample_polylines(neck[:, : head + 1], (0, 0.5, 1)), neck[:, -1:]])
        align_chain(
            [KEYPOINT_INDEX[name] for name in ("neck_base", "neck_middle", "head", "nose")],
            neck,
            chest,
        )
    if chains.tail:
        tail = _resample_polylines(positions[:, chains.tail], np.arange(6) / 5)
        align_chain([KEYPOINT_INDEX[name] for name in (*TAIL, "tail_tip")], tail, pelvis)
    for joint in range(1, JOINT_COUNT):
        rotations.setdefault(joint, rotations[PARENTS[joint]])
    stacked = np.stack([rotations[joint] for joint in range(JOINT_COUNT)], 1)
    return convert_to_poses(project_to_rotation(stacked))


def _remove_non_joints(polylines: np.ndarray) -> np.ndarray:
    """Remove a leg's twist joints, and end segments that are empty or longer than the previous."""
    polylines = polylines[:, detect_bends(polylines).any(0)]
    while polylines.shape[1] > 4:
        previous_length, last_length = np.diff(compute_arc_lengths(polylines[0]))[-2:]
        if 0 < last_length <= previous_length:
            break
        polylines = polylines[:, :-1]
    return polylines


def _locate_leg_joints(polylines: np.ndarray, rest_joints: np.ndarray) -> np.ndarray:
    """Locate five built-in ``rest_joints`` (5, 3) on a leg's ``polylines`` (T, N, 3), as (T, 5, 3).

    Joints are matched by their arc length from the tip of the foot.
    """
    polylines = _remove_non_joints(polylines)
    rest_polyline = np.vstack([rest_joints, rest_joints[-1] + (0.04, 0, 0)])
    rest_lengths = compute_arc_lengths(rest_polyline[::-1])[:0:-1]
    fractions = rest_lengths / rest_lengths[0]
    lengths = compute_arc_lengths(polylines[0, ::-1])[::-1]
    min_cost, joint_lengths = np.inf, fractions * lengths[0]
    # The chain may begin with a clavicle or a scapula, so three joints are tried as its top.
    for leg_length in lengths[:3][lengths[:3] > 0]:
        costs = ((fractions[:, None] - lengths / leg_length) / _LEG_MATCH_RADIUS) ** 2
        matches = list(enumerate(align_sequences(costs)))
        cost = sum(1 if j is None else costs[i, j] for i, j in matches)
        if cost < min_cost:
            min_cost = cost
            joint_lengths = np.array(
                [fractions[i] * leg_length if j is None else lengths[j] for i, j in matches]
            )
    return _resample_polylines(polylines, 1 - joint_lengths / lengths[0])


def _compute_trunk_rotations(
    spine: np.ndarray, legs: list[np.ndarray], rest: np.ndarray
) -> list[np.ndarray]:
    """Return the global rotations (T, 3, 3) of the pelvis, loin, back and chest."""
    roots = [leg[:, 0] for leg in legs]
    axis = roots[0] + roots[1] - roots[2] - roots[3]
    rest_axis = (rest[KEYPOINT_INDEX["left_shoulder"]] - rest[KEYPOINT_INDEX["left_hip"]]) * (
        1,
        0,
        1,
    )
    thirds = np.diff(_resample_polylines(spine, np.arange(4) / 3), axis=1)
    girdles = []
    for left_leg, segment in ((2, thirds[:, 0]), (0, thirds[:, 2])):
        left = normalize_vectors(roots[left_leg] - roots[left_leg + 1])
        frame = _build_frame(np.cross(left, np.cross(axis, left)), left)
        # The spine's median curvature depends on the skeleton, so only its variation is used.
        pitches = np.arcsin(np.clip((normalize_vectors(segment) * frame[..., 2]).sum(1), -1, 1))
        flexion = rotvec_to_matrix(np.outer(np.median(pitches) - pitches, _LEFT))
        girdles.append(frame @ flexion @ _build_frame(rest_axis, _LEFT).T)
    pelvis, chest = girdles
    return [project_to_rotation(pelvis + weight * (chest - pelvis)) for weight in np.arange(4) / 3]
