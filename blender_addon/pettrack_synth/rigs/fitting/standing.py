"""Repose a rig from its rest pose to the built-in standing pose, and vary its proportions."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from ...animal.motion.foot_ik import TOE_JOINTS
from ...animal.motion.pose_builder import LEG_JOINTS
from ...animal.skeleton import (
    JOINT_COUNT,
    JOINT_NAMES,
    KEYPOINT_INDEX,
    KEYPOINT_PARENTS,
    PARENTS,
    SPINE,
    TAIL,
)
from ...geometry.rotations import euler_to_matrix, normalize_vectors, rotvec_to_matrix
from .placement import KeypointPlacement


def transform_keypoints(keypoints: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Apply a global linear map (J, 3, 3) about each joint to ``keypoints`` (P, 3)."""
    result = keypoints.copy()
    for child, parent in enumerate(KEYPOINT_PARENTS[1:], 1):
        result[child] = result[parent] + matrices[parent] @ (keypoints[child] - keypoints[parent])
    return result


def blend_matrices(weights: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Return each vertex's blend (V, 3, 3) of ``matrices`` (J, 3, 3), by ``weights`` (V, J)."""
    return (weights @ matrices.reshape(-1, 9)).reshape(-1, 3, 3)


def transform_vertices(
    vertices: np.ndarray, keypoints: np.ndarray, weights: np.ndarray, matrices: np.ndarray
) -> np.ndarray:
    """Deform ``vertices`` (V, 3) by linear blend skinning, with ``transform_keypoints``'s maps."""
    joints = transform_keypoints(keypoints, matrices)[:JOINT_COUNT]
    translations = joints - np.einsum("jab,jb->ja", matrices, keypoints[:JOINT_COUNT])
    return (
        np.einsum("vab,vb->va", blend_matrices(weights, matrices), vertices)
        + weights @ translations
    )


def _compute_swing(
    source: np.ndarray, target: np.ndarray, tolerance_degrees: float = 0
) -> np.ndarray:
    """Return the smallest rotation that brings ``source`` within a tolerance of ``target``."""
    source, target = normalize_vectors(source), normalize_vectors(target)
    axis = np.cross(source, target)
    angle = np.arctan2(np.linalg.norm(axis), source @ target)
    return rotvec_to_matrix(normalize_vectors(axis) * max(0, angle - np.radians(tolerance_degrees)))


def compute_standing_rotations(placement: KeypointPlacement) -> np.ndarray:
    """Return the global rotations (J, 3, 3) that bring the rig to the template's pose.

    Each bone is corrected only to within a tolerance, so the rig keeps its characteristic stance.
    """
    source, target, skull = placement.keypoints, placement.template.keypoints, placement.skull
    rotations = np.tile(np.eye(3), (JOINT_COUNT, 1, 1))

    def align_bone(
        start: int, end: int, initial: np.ndarray, tolerance_degrees: float
    ) -> np.ndarray:
        direction = initial @ (source[end] - source[start])
        return _compute_swing(direction, target[end] - target[start], tolerance_degrees) @ initial

    neck, head, jaw, nose, chin = (
        KEYPOINT_INDEX[name] for name in ("neck_base", "head", "jaw", "nose", "chin")
    )
    rotations[neck:head] = align_bone(neck, head, np.eye(3), 15)
    head_joints = _find_joints("head", "jaw", "ear_root", "ear_middle")
    rotations[head_joints] = _compute_swing(skull.forward, target[nose] - target[head], 10)
    if "jaw" in placement.bones:  # close the mouth
        opening = np.linalg.norm(source[nose] - source[chin]) - np.linalg.norm(
            skull.get_keypoint("nose") - skull.get_keypoint("chin")
        )
        angle = np.degrees(opening / (np.linalg.norm(source[chin] - source[jaw]) + 1e-6))
        rotations[jaw] = rotations[head] @ euler_to_matrix(pitch=np.clip(angle, 0, 25))
    if placement.tail_bones:
        for joint, end in pairwise(KEYPOINT_INDEX[name] for name in (*TAIL, "tail_tip")):
            # The tip of a thick tail may lie far from its axis.
            tolerance = 60 if end == KEYPOINT_INDEX["tail_tip"] else 0
            rotations[joint] = align_bone(joint, end, rotations[PARENTS[joint]], tolerance)
    for joints in LEG_JOINTS:
        top, *_, fetlock, toe = joints[-5:]
        leg_rotation = align_bone(top, fetlock, np.eye(3), 8)
        for joint in range(top, fetlock):
            rotations[joint] = align_bone(joint, joint + 1, leg_rotation, 30)
        if source[toe, 2] > 0.1:  # a raised foot follows the leg; one on the ground stays flat
            rotations[[fetlock, toe]] = rotations[fetlock - 1]

    # Pitch the whole body so that the front and hind soles are level.
    toes = transform_keypoints(source, rotations)[TOE_JOINTS]
    soles = toes - np.minimum(source[TOE_JOINTS, 2:], 0.08) * (0, 0, 1)
    ground_direction = (soles[:2] - soles[2:]).sum(0) * (1, 0, 1)
    return _compute_swing(ground_direction, np.array([1.0, 0, 0])) @ rotations


def _find_joints(*suffixes: str) -> list[int]:
    return [joint for joint, name in enumerate(JOINT_NAMES) if name.endswith(suffixes)]


def _scale_joints(matrix: ArrayLike, *suffixes: str) -> np.ndarray:
    """Return maps (J, 3, 3): ``matrix`` for the joints with one of ``suffixes``, else identity."""
    matrices = np.tile(np.eye(3), (JOINT_COUNT, 1, 1))
    matrices[_find_joints(*suffixes)] = matrix
    return matrices


def build_proportion_maps(keypoints: np.ndarray) -> dict[str, np.ndarray]:
    """Return the per-joint linear maps (J, 3, 3) of each procedural blendshape at weight 1."""
    neck_axis = normalize_vectors(
        keypoints[KEYPOINT_INDEX["head"]] - keypoints[KEYPOINT_INDEX["neck_base"]]
    )
    ears, lower_legs = ("ear_root", "ear_middle"), ("elbow", "carpus", "stifle", "hock")
    return {
        "legs": _scale_joints(np.diag([1, 1, 1.2]), *lower_legs),
        "length": _scale_joints(np.diag([1.15, 1, 1]), *SPINE[:3]),
        "fat": _scale_joints(np.diag([1, 1.22, 1.12]), *SPINE[:5]),
        "bone": _scale_joints(np.diag([1.2, 1.2, 1]), *lower_legs, "fetlock", "toe"),
        "neck": _scale_joints(np.eye(3) + 0.22 * np.outer(neck_axis, neck_axis), *SPINE[4:6]),
        "head": _scale_joints(1.12 * np.eye(3), "head", "jaw", *ears),
        "ears": _scale_joints(1.25 * np.eye(3), *ears),
        "tail": _scale_joints(np.diag([1.25, 1.1, 1.25]), *TAIL),
    }
