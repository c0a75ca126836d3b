"""Retarget a tracked animal's motion onto the bones of a user's rig.

Each bone rotates with the tracked joints that move its part of the skin, and keeps its length.
Inverse kinematics then puts the paws on the tracked footprints, scaled to the rig's leg length.
Lengths are in the rig's normalized frame (see ``RigMeasurements``) unless stated otherwise.
"""

from dataclasses import dataclass

import numpy as np

from ...animal.motion.pose_builder import LEG_JOINTS
from ...animal.skeleton import JOINT_NAMES, JOINT_PARTS, KEYPOINT_INDEX, KEYPOINT_PARENTS, SIDES
from ...geometry.rotations import compute_azimuth, euler_to_matrix, rotvec_to_matrix
from ...utils.errors import SynthError
from ..fitting.model import RiggedAnimal
from ..fitting.standing import transform_keypoints
from ..rig import BoneMotion
from .rig_motion import project_to_rotation

_PAWS = [KEYPOINT_INDEX[f"{side}_{end}_paw"] for end in ("front", "back") for side in SIDES]
_LEG_ROOTS = [joints[-5] for joints in LEG_JOINTS]  # the shoulders and the hips
_HEAD_JOINTS = [name for name, part in zip(JOINT_NAMES, JOINT_PARTS, strict=True) if part == "head"]
_BLEND_EXPONENT = 2  # on a bone's overlap with each joint's skin; more favours the main joint
_MAX_EXTENSION = 0.985  # of a leg's length; beyond it, the body is lowered
_MAX_BODY_DROP = 0.25
_BODY_DROP_SECONDS = 0.2  # half the width of the window in which that drop is smoothed
_IK_ITERATIONS = 40
_IK_DAMPING = 0.002  # squared length; it keeps a straight leg from buckling
_MAX_IK_STEP = 0.1
_PROXIMAL_COMPLIANCE = 0.3  # of a leg's highest bone, relative to its lowest


@dataclass(frozen=True)
class TrackedMotion:
    """T frames of a tracked animal, in metres, in a world with z up and the ground at z = 0.

    Attributes:
        timestamps: (T,) in seconds.
        keypoints: (T, P, 3).
        rotations: (T, J, 3, 3) global joint rotations.
        contacts: (T, 4) whether each paw is on the ground.
        is_segment_start: (T,) true after a cut or an absence.
        rest_keypoints: (P, 3) standing, with the pelvis at the origin.
    """

    timestamps: np.ndarray
    keypoints: np.ndarray
    rotations: np.ndarray
    contacts: np.ndarray
    is_segment_start: np.ndarray
    rest_keypoints: np.ndarray


@dataclass(frozen=True)
class _Leg:
    """A leg's mapped ``bones`` from the top down, of which IK rotates the first ``ik_count``."""

    bones: list[int]
    ik_count: int
    rest_paw: np.ndarray


class _BoneHierarchy:
    """The rig's bones, with each leg relinked into one chain.

    Attributes:
        legs: The four legs.
        joint_weights: (B, J) how much each bone follows each joint.
        parents: (B,) the bone that positions each bone, or -1 if the joints do.
        drivers: (B,) the mapped leg bone whose rotation a bone shares, or the bone itself.
    """

    def __init__(self, animal: RiggedAnimal) -> None:
        placement, real_parents = animal.placement, animal.rig.parents
        cloud, bone_legs = placement.measurements.cloud, placement.measurements.bone_legs
        self.heads = cloud.heads
        overlaps = np.stack([cloud.integrate_per_bone(w) for w in animal.model.weights.T], axis=1)
        is_skinned = overlaps.any(axis=1)
        self.joint_weights = overlaps**_BLEND_EXPONENT
        self.parents, self.drivers = real_parents.copy(), np.arange(len(real_parents))
        one_hot, bone_joints = np.eye(len(JOINT_NAMES)), {b: n for n, b in placement.bones.items()}
        in_head = cloud.ancestry[
            [placement.bones[n] for n in _HEAD_JOINTS if n in placement.bones]
        ].any(axis=0)
        for bone, parent in enumerate(real_parents):
            if in_head[bone] and bone in bone_joints:
                self.joint_weights[bone] = one_hot[KEYPOINT_INDEX[bone_joints[bone]]]
            elif in_head[bone] or not is_skinned[bone]:
                self.joint_weights[bone] = self.joint_weights[parent] if parent >= 0 else one_hot[0]
            elif parent >= 0 and not is_skinned[parent]:
                self.parents[bone] = -1  # a control bone says nothing about the body's shape
        self.legs = []
        for index, joints in enumerate(LEG_JOINTS):
            mapped = {
                j: placement.bones[JOINT_NAMES[j]]
                for j in joints
                if JOINT_NAMES[j] in placement.bones
            }
            if not mapped:
                raise SynthError(f"no bone was found for the leg below {JOINT_NAMES[joints[0]]}")
            bones = list(mapped.values())
            self.joint_weights[bones] = one_hot[list(mapped)]
            self.parents[bones[1:]] = bones[:-1]
            # The other bones below the leg's top, such as toes and detached feet, are rigid.
            for bone in np.flatnonzero(
                (bone_legs == index) & ~cloud.ancestry[:, bones[0]]
            ).tolist():
                if bone not in bones:
                    self._attach_to_leg(bone, real_parents[bone], mapped, overlaps[bone])
            has_foot = max(mapped) >= joints[-2] and len(bones) > 2
            foot_count = sum(joint >= joints[-2] for joint in mapped) if has_foot else 0
            ik_count = max(len(bones) - foot_count, 2 * has_foot)
            self.legs.append(_Leg(bones, ik_count, placement.keypoints[_PAWS[index]]))
        self.joint_weights /= self.joint_weights.sum(axis=1, keepdims=True)

    def _attach_to_leg(
        self, bone: int, parent: int, mapped: dict[int, int], overlaps: np.ndarray
    ) -> None:
        """Make an unmapped ``bone`` share the rotation of one of its leg's ``mapped`` bones."""
        if parent >= 0 and self.drivers[parent] in mapped.values():
            self.drivers[bone], self.parents[bone] = self.drivers[parent], parent
            return
        main_joint = overlaps.argmax() if overlaps.any() else max(mapped)
        joint = max((joint for joint in mapped if joint <= main_joint), default=min(mapped))
        self.drivers[bone] = self.parents[bone] = mapped[joint]

    def compute_heads(self, rotations: np.ndarray, free_heads: np.ndarray) -> np.ndarray:
        """Return heads (T, B, 3) by forward kinematics. Parentless bones are at ``free_heads``."""
        heads, is_done = free_heads.copy(), self.parents < 0
        while len(bones := np.flatnonzero(~is_done & is_done[self.parents])):
            parents = self.parents[bones]
            offsets = _rotate_vectors(
                rotations[:, parents], self.heads[bones] - self.heads[parents]
            )
            heads[:, bones] = heads[:, parents] + offsets
            is_done[bones] = True
        return heads


def retarget_track_motion(animal: RiggedAnimal, motion: TrackedMotion) -> BoneMotion:
    """Return the rig's bones for ``motion``, in the axes and the units of the rig's file.

    The animal starts where the rig stands, and faces the same way.
    """
    hierarchy, measurements = _BoneHierarchy(animal), animal.placement.measurements
    rest = animal.placement.keypoints
    standing = transform_keypoints(rest, animal.standing_rotations)
    paw_heights = rest[_PAWS, 2] - rest[_PAWS, 2].min() + np.maximum(rest[_PAWS, 2].min(), 0)
    standing[:, 2] += (paw_heights - standing[_PAWS, 2]).mean()

    headings = compute_azimuth(motion.rotations[:, :4, :, 0].mean(axis=1))
    to_rig_axes = euler_to_matrix(-headings[0])
    scale = _measure_leg_height(standing) / _measure_leg_height(motion.rest_keypoints)
    # Legs whose bones start below the shoulders and the hips take shorter strides.
    top_heights = hierarchy.heads[[leg.bones[0] for leg in hierarchy.legs], 2] - paw_heights
    stride_scale = scale * min(top_heights.mean() / _measure_leg_height(standing), 1)
    scales = np.array([stride_scale, stride_scale, scale])
    tracked_rest = scales * motion.rest_keypoints
    points = scales * (motion.keypoints - motion.keypoints[0, 0] * (1, 1, 0)) @ to_rig_axes.T
    points += standing[0] * (1, 1, 0)
    points[..., 2] += paw_heights.mean() - _measure_contact_height(points, motion.contacts)
    # The rig's proportions differ from the tracked animal's, so its feet are elsewhere under it.
    offsets = (standing - standing[0]) - tracked_rest
    root = points[:, 0] - (0, 0, offsets[_PAWS, 2].mean())
    heading_rotations = euler_to_matrix(headings - headings[0])[:, None]
    targets = points[:, _PAWS] + _rotate_vectors(heading_rotations, offsets[_PAWS] * (1, 1, 0))
    targets = _lock_targets(targets, motion, paw_heights)

    joint_rotations = to_rig_axes @ motion.rotations @ animal.standing_rotations
    rotations = project_to_rotation(
        np.einsum("bj,tjmn->tbmn", hierarchy.joint_weights, joint_rotations, optimize=True)
    )
    free_heads = _blend_heads(hierarchy, rest, joint_rotations, root)
    heads = hierarchy.compute_heads(rotations[:, hierarchy.drivers], free_heads)
    drop = _compute_body_drop(hierarchy, heads, rotations, targets, motion)
    free_heads[..., 2] -= drop[:, None]
    for leg, target in zip(hierarchy.legs, targets.swapaxes(0, 1), strict=True):
        top = heads[:, leg.bones[0]] - np.outer(drop, (0, 0, 1))
        _solve_leg_ik(hierarchy, leg, rotations, target - top)
    rotations = rotations[:, hierarchy.drivers]
    heads = hierarchy.compute_heads(rotations, free_heads)
    to_file = np.linalg.inv(measurements.matrix)
    return BoneMotion(
        heads @ to_file.T + measurements.origin, to_file @ rotations @ measurements.matrix
    )


def _rotate_vectors(rotations: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (rotations @ vectors[..., None])[..., 0]


def _measure_leg_height(keypoints: np.ndarray) -> float:
    """Return the mean height of the shoulders and the hips above the paws."""
    return float((keypoints[_LEG_ROOTS, 2] - keypoints[_PAWS, 2]).mean())


def _measure_contact_height(points: np.ndarray, contacts: np.ndarray) -> float:
    """Return the height of the paws in contact, or without contacts that of the lowest point."""
    heights = points[:, _PAWS, 2][contacts] if contacts.any() else points[..., 2].min(axis=1)
    return float(np.median(heights))


def _lock_targets(
    targets: np.ndarray, motion: TrackedMotion, paw_heights: np.ndarray
) -> np.ndarray:
    """Return paw ``targets`` (T, 4, 3) that rest on the ground in contact, and never sink in."""
    targets, timestamps = targets.copy(), motion.timestamps
    for leg, in_contact in enumerate(motion.contacts.T):
        if not in_contact.any():
            continue
        is_touch_down = motion.is_segment_start | ~np.r_[False, in_contact[:-1]]
        contact_ids = np.cumsum(is_touch_down[in_contact]) - 1
        positions = targets[in_contact, leg]
        sums = np.column_stack([np.bincount(contact_ids, axis) for axis in positions.T])
        footprints = sums / np.bincount(contact_ids)[:, None]
        footprints[:, 2] = paw_heights[leg]
        for axis, corrections in enumerate((footprints[contact_ids] - positions).T):
            targets[:, leg, axis] += np.interp(timestamps, timestamps[in_contact], corrections)
    targets[..., 2] = np.maximum(targets[..., 2], paw_heights)
    return targets


def _blend_heads(
    hierarchy: _BoneHierarchy, rest: np.ndarray, joint_rotations: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """Return the bones' heads (T, B, 3) under linear blend skinning of the ``rest`` joints."""
    joints = np.repeat(root[:, None], len(JOINT_NAMES), axis=1)
    for joint, parent in enumerate(KEYPOINT_PARENTS[1 : len(JOINT_NAMES)], start=1):
        offset = joint_rotations[:, parent] @ (rest[joint] - rest[parent])
        joints[:, joint] = joints[:, parent] + offset
    translations = joints - _rotate_vectors(joint_rotations, rest[: len(JOINT_NAMES)])
    linear = np.einsum("bj,tjmn->tbmn", hierarchy.joint_weights, joint_rotations, optimize=True)
    return _rotate_vectors(linear, hierarchy.heads) + hierarchy.joint_weights @ translations


def _get_rest_levers(hierarchy: _BoneHierarchy, leg: _Leg) -> np.ndarray:
    """Return the vector from each of the leg's bones to the next, and from the last to the paw."""
    return np.diff(np.vstack([hierarchy.heads[leg.bones], leg.rest_paw]), axis=0)


def _compute_body_drop(
    hierarchy: _BoneHierarchy,
    heads: np.ndarray,
    rotations: np.ndarray,
    targets: np.ndarray,
    motion: TrackedMotion,
) -> np.ndarray:
    """Return a smooth lowering (T,) of the body that brings all footprints within reach."""
    drops = np.zeros(len(heads))
    for index, leg in enumerate(hierarchy.legs):
        levers = _get_rest_levers(hierarchy, leg)
        foot = _rotate_vectors(rotations[:, leg.bones], levers)[:, leg.ik_count :].sum(axis=1)
        span = heads[:, leg.bones[0]] - (targets[:, index] - foot)
        length = _MAX_EXTENSION * np.linalg.norm(levers[: leg.ik_count], axis=1).sum()
        max_height = np.sqrt(np.maximum(length**2 - np.square(span[:, :2]).sum(axis=1), 0))
        drops = np.maximum(drops, motion.contacts[:, index] * (span[:, 2] - max_height))
    interval = np.median(np.diff(motion.timestamps)) if len(drops) > 1 else 1
    radius = int(min(_BODY_DROP_SECONDS / max(interval, 1e-4), len(drops)))
    # A moving maximum, then a moving average of the same width, is smooth and never too small.
    for reduce in (np.max, np.mean):
        padded = np.pad(drops.clip(max=_MAX_BODY_DROP), radius, mode="edge")
        drops = reduce(np.lib.stride_tricks.sliding_window_view(padded, 2 * radius + 1), axis=1)
    return drops


def _solve_leg_ik(
    hierarchy: _BoneHierarchy, leg: _Leg, rotations: np.ndarray, target: np.ndarray
) -> None:
    """Put the paw at ``target`` (T, 3) from the leg's top, by damped least squares.

    The leg's entries of ``rotations`` (T, B, 3, 3) are updated in place.
    """
    rest_levers, bones = _get_rest_levers(hierarchy, leg), leg.bones[: leg.ik_count]
    compliance = np.geomspace(_PROXIMAL_COMPLIANCE, 1, len(bones))[:, None]
    for _ in range(_IK_ITERATIONS):
        levers = _rotate_vectors(rotations[:, leg.bones], rest_levers)
        error = target - levers.sum(axis=1)
        error /= np.maximum(np.linalg.norm(error, axis=1, keepdims=True) / _MAX_IK_STEP, 1)
        levers = levers[:, : len(bones)]
        weighted = compliance * levers
        trace = (weighted * levers).sum(axis=(1, 2))[:, None, None]
        system = (trace + _IK_DAMPING) * np.eye(3) - weighted.swapaxes(1, 2) @ levers
        force = np.linalg.solve(system, error[..., None])[:, None, :, 0]
        rotations[:, bones] = rotvec_to_matrix(np.cross(weighted, force)) @ rotations[:, bones]
