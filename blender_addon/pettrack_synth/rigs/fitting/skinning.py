"""Skinning weights of a rig on the built-in skeleton.

The rig's weights assign each vertex to a body part: a leg, the tail, the head, the jaw or an ear.
Within a part the weights are recomputed, so that it bends exactly at the built-in joints.
"""

from collections.abc import Sequence

import numpy as np

from ...animal.motion.pose_builder import FRONT_LEGS, LEG_JOINTS
from ...animal.skeleton import EAR, JOINT_COUNT, KEYPOINT_INDEX, SIDES, SPINE, TAIL, add_side_prefix
from ...geometry.distances import compute_segment_distances
from ...geometry.mesh import apply_smoothstep
from ...geometry.rotations import normalize_vectors
from ..spatial import compute_arc_lengths
from .measurements import LEG_SIGNS
from .placement import KeypointPlacement
from .tail import compute_geodesic_distances, find_tail_chain

_MIN_WEIGHT = 1e-3


def compute_skin_weights(placement: KeypointPlacement) -> np.ndarray:
    """Return weights (V, J) whose rows sum to 1."""
    vertices = placement.measurements.cloud.vertices
    weights = np.zeros((len(vertices), JOINT_COUNT))
    unassigned = np.ones(len(vertices))
    if placement.tail_bones:
        unassigned -= _assign_tail_weights(placement, weights)
    unassigned *= 1 - _assign_head_weights(placement, weights, unassigned)
    leg_masks = _compute_leg_masks(placement) * unassigned
    for joints, mask in zip(LEG_JOINTS, leg_masks, strict=True):
        polyline = placement.keypoints[list(joints)]
        polyline = np.vstack([polyline, polyline[-1] + (0.1, 0, -0.05)])  # the toe's bone
        weights[:, joints] = mask[:, None] * _split_by_bisectors(vertices, polyline, 0.45, 0.07)
    trunk_mask = np.maximum(unassigned - leg_masks.sum(0), 0)
    spine_weights = _split_by_bisectors(vertices, placement.keypoints[: len(SPINE)], 0.8, 0.2)
    weights[:, : len(SPINE) - 1] = trunk_mask[:, None] * spine_weights
    weights[weights < _MIN_WEIGHT] = 0
    return weights / weights.sum(1, keepdims=True)


def _compute_chain_weights(transitions: np.ndarray) -> np.ndarray:
    """Convert how far (0 to 1) each vertex is past N inner joints to N + 1 segment weights."""
    cumulative = np.pad(transitions.cumprod(1), ((0, 0), (1, 1)), constant_values=(1, 0))
    return -np.diff(cumulative, axis=1)


def _split_by_bisectors(
    vertices: np.ndarray, polyline: np.ndarray, softness: float, max_width: float
) -> np.ndarray:
    """Return weights on the segments of ``polyline``, split at the planes that bisect its bends.

    The half-width of each blend is ``softness`` times the shorter segment, up to ``max_width``.
    """
    segments = np.diff(polyline, axis=0)
    lengths = np.linalg.norm(segments, axis=1)
    normals = normalize_vectors(normalize_vectors(segments[:-1]) + normalize_vectors(segments[1:]))
    widths = np.clip(softness * np.minimum(lengths[:-1], lengths[1:]), 0.015, max_width)
    offsets = ((vertices[:, None] - polyline[1:-1]) * normals).sum(2)
    return _compute_chain_weights(apply_smoothstep(offsets / widths, -1, 1))


def _sum_subtree_weights(placement: KeypointPlacement, joint_names: Sequence[str]) -> np.ndarray:
    """Return the rig's weight (V,) on the bones of ``joint_names`` and their descendants."""
    cloud = placement.measurements.cloud
    bones = [placement.bones[name] for name in joint_names if name in placement.bones]
    return cloud.sum_skin_weights(cloud.ancestry[bones].any(0))


def _assign_tail_weights(placement: KeypointPlacement, weights: np.ndarray) -> np.ndarray:
    """Fill the tail's columns of ``weights``, and return the tail's mask (V,)."""
    cloud = placement.measurements.cloud
    polyline = np.stack([placement.get_keypoint(name) for name in (*TAIL, "tail_tip")])
    distances, fractions = compute_segment_distances(cloud.vertices, polyline[:-1], polyline[1:])
    segments = distances.argmin(1)
    positions = segments + fractions[np.arange(len(segments)), segments]  # from 0 to 5
    root_bone = find_tail_chain(placement.measurements, placement.tail_bones[0])[0]
    mask = cloud.sum_skin_weights(cloud.ancestry[root_bone])
    mask *= apply_smoothstep(positions * compute_arc_lengths(polyline)[-1], 0, 0.3)
    mask *= np.maximum(
        apply_smoothstep(distances.min(1), 0.25, 0.12), apply_smoothstep(positions, 0.7, 1.3)
    )
    # Automatic weights also bind the buttocks to a hanging tail; geodesic distance excludes them.
    tip_distances = compute_geodesic_distances(cloud, mask > 0, polyline[-1])
    root_vertices = np.argsort(np.linalg.norm(cloud.vertices - polyline[0], axis=1) + (mask == 0))[
        :30
    ]
    length = np.median(tip_distances[root_vertices])
    mask *= apply_smoothstep(tip_distances - length, 0.15, 0.03)
    positions = np.minimum(positions, len(TAIL) * (1 - tip_distances / (length + 1e-9)) + 0.7)
    transitions = apply_smoothstep(positions[:, None] - np.arange(1, len(TAIL)), -0.5, 0.5)
    weights[:, [KEYPOINT_INDEX[name] for name in TAIL]] = mask[:, None] * _compute_chain_weights(
        transitions
    )
    return mask


def _assign_head_weights(
    placement: KeypointPlacement, weights: np.ndarray, unassigned: np.ndarray
) -> np.ndarray:
    """Fill the head's, jaw's and ears' columns of ``weights``, and return the head's mask (V,)."""
    vertices, skull, head = (
        placement.measurements.cloud.vertices,
        placement.skull,
        placement.get_keypoint("head"),
    )
    normal = normalize_vectors(
        normalize_vectors(head - placement.get_keypoint("neck_middle")) + skull.forward
    )
    offsets = (vertices - head) @ normal / skull.length
    proximity = apply_smoothstep(
        np.linalg.norm(vertices - skull.center, axis=1) / skull.length, 1.6, 1.2
    )
    rig_mask = _sum_subtree_weights(placement, ["head"]) * apply_smoothstep(offsets, -0.65, -0.15)
    mask = np.maximum(rig_mask, proximity * apply_smoothstep(offsets, 0, 0.3))
    joint_weights = {"jaw": _sum_subtree_weights(placement, ["jaw"])}
    for side in SIDES:
        axis = np.stack(
            [placement.get_keypoint(f"{side}_ear"), placement.get_keypoint(f"{side}_ear_tip")]
        )
        distances, fractions = (
            array[:, 0] for array in compute_segment_distances(vertices, axis[:1], axis[1:])
        )
        if f"{side}_ear_tip" not in placement.invalid_reasons:
            mask = np.maximum(
                mask, apply_smoothstep(distances / compute_arc_lengths(axis)[-1], 0.9, 0.5)
            )
        ear = _sum_subtree_weights(placement, add_side_prefix(side, EAR)) * apply_smoothstep(
            fractions, 0, 0.25
        )
        outer_ear = ear * apply_smoothstep(fractions, 0.25, 0.55)
        joint_weights |= {f"{side}_ear_root": ear - outer_ear, f"{side}_ear_middle": outer_ear}
    joint_weights["head"] = np.maximum(1 - sum(joint_weights.values()), 0)
    for name, values in joint_weights.items():
        weights[:, KEYPOINT_INDEX[name]] = values * mask * unassigned
    return mask


def _compute_leg_masks(placement: KeypointPlacement) -> np.ndarray:
    """Return the degree to which each vertex belongs to each leg, (4, V)."""
    measurements, vertices = placement.measurements, placement.measurements.cloud.vertices
    polylines = [placement.keypoints[list(joints)] for joints in LEG_JOINTS]
    distances = np.stack(
        [compute_segment_distances(vertices, line[:-1], line[1:])[0].min(1) for line in polylines]
    )
    below_belly = apply_smoothstep(
        vertices[:, 2], measurements.belly_height, 0.7 * measurements.belly_height
    )
    masks = []
    for leg, sign in enumerate(LEG_SIGNS):
        distance = distances[leg] / (measurements.trunk_depth * (1 if leg in FRONT_LEGS else 1.3))
        on_side = apply_smoothstep(vertices[:, 1] * sign / measurements.half_width, -0.05, 0.4)
        # The rig's weights count only near the leg. The shoulder and thigh always follow it.
        rig_mask = measurements.cloud.sum_skin_weights(
            measurements.bone_legs == leg
        ) * apply_smoothstep(distance, 0.7, 0.3)
        upper = np.maximum(rig_mask, 0.9 * apply_smoothstep(distance, 0.5, 0.15)) * on_side
        lower = (distances.argmin(0) == leg) * apply_smoothstep(distance, 1.0, 0.7)
        masks.append(upper + below_belly * (lower - upper))
    return np.stack(masks) / np.maximum(sum(masks), 1)
