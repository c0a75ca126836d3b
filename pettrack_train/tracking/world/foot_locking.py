"""Apply a shot's solution to the poses: correct their depth, then remove foot sliding.

Foot locking rotates only the legs' joints, so it does not alter the vertical motion of the trunk
and the head, from which lameness is measured. Lengths are in withers heights.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from pettrack_train.core.camera import project_points
from pettrack_train.core.kinematics import Bones, matrices_to_quaternions, quaternions_to_matrices
from pettrack_train.core.pose_sequence import AnimalPoses, PoseSequence
from pettrack_train.core.skeleton import TRUNK
from pettrack_train.core.threads import ThreadPool
from pettrack_train.core.time_series import find_runs, iter_blocks
from pettrack_train.core.world import PAWS
from pettrack_train.pose.skeleton_fit import fit_poses
from pettrack_train.tracking.motion.fitting import FIT_BLOCK_FRAMES
from pettrack_train.tracking.world.ground import PAW_HEIGHT
from pettrack_train.tracking.world.shot import GroundedSegment, ShotSolution

_MAX_HEIGHT_CORRECTION = 0.06  # of a footprint; any more is taken to be uneven ground
_MAX_PAW_CORRECTION = 0.25
_REPROJECTION_WEIGHT = 0.1  # on the scale of a confidence
_TOPLINE_REPROJECTION_WEIGHT = 5.0  # lameness shows in millimetres of these keypoints' height
_TOPLINE_NAMES = ("poll", "withers", "pelvis")
_RELEASE_SECONDS = 0.07  # in which a correction fades outside a contact
_PROXIMAL_COMPLIANCE = 0.15  # of a leg's highest joint, relative to its lowest
_IK_ITERATIONS = 6
_IK_DAMPING = 0.003  # squared withers heights; it keeps a straight leg from buckling


def correct_depth(
    sequence: PoseSequence, shot: ShotSolution, grounded: GroundedSegment, pool: ThreadPool
) -> Iterator[AnimalPoses]:
    """Yield a segment's poses at their fitted depths, refitted to keep their projections."""
    segment, camera = grounded.segment, sequence.camera
    frames, height = (
        shot.frames.start + segment.rows,
        sequence.bodies[segment.animal].withers_height,
    )
    bones = Bones(sequence.skeleton, sequence.bodies[segment.animal].rest / height)
    is_topline = np.isin(sequence.skeleton.keypoint_names, _TOPLINE_NAMES)
    keypoint_weights = np.where(is_topline, _TOPLINE_REPROJECTION_WEIGHT, _REPROJECTION_WEIGHT)

    def refit_block(block: slice) -> AnimalPoses:
        poses = sequence.read_poses(segment.animal, frames[block])
        points, rotations = poses.keypoints_3d / height, quaternions_to_matrices(poses.rotations)
        pixels, weights = (
            project_points(camera, points),
            np.tile(keypoint_weights, (len(points), 1)),
        )
        centers = points[:, TRUNK].mean(axis=1, keepdims=True)
        points += (grounded.depth_scales[block, None, None] - 1) * centers
        # Skinned landmarks deviate from the rigid bones, and keep that deviation.
        deviations = points - bones.compute_keypoints(rotations, points[:, 0])
        points, rotations = fit_poses(bones, camera, pixels, weights, points, rotations, refit=True)
        quaternions = matrices_to_quaternions(rotations)
        return replace(poses, keypoints_3d=height * (points + deviations), rotations=quaternions)

    return pool.map(refit_block, iter_blocks(len(frames), FIT_BLOCK_FRAMES))


def lock_feet(
    sequence: PoseSequence, shot: ShotSolution, grounded: GroundedSegment
) -> Iterator[AnimalPoses]:
    """Yield a segment's poses with the paws in contact moved onto their footprints."""
    segment, skeleton = grounded.segment, sequence.skeleton
    frames, height = (
        shot.frames.start + segment.rows,
        sequence.bodies[segment.animal].withers_height,
    )
    bones = Bones(skeleton, sequence.bodies[segment.animal].rest / height)
    camera_rotations = shot.rotations[segment.rows]
    paws = sequence.read_keypoints(sequence.keypoints_3d, segment.animal, frames, PAWS)
    # ``segment.height`` is the animal's height at the scale of the shot.
    camera_positions = shot.positions[segment.rows, None] / segment.height
    paws = paws @ camera_rotations.swapaxes(1, 2) / height + camera_positions
    corrections = _compute_corrections(paws, grounded.contacts, segment.timestamps)
    corrections = corrections @ camera_rotations
    for block in iter_blocks(len(frames)):
        poses = sequence.read_poses(segment.animal, frames[block])
        rotations = quaternions_to_matrices(poses.rotations)
        old_bones = bones.rotate_offsets(rotations)
        for limb, paw in enumerate(map(skeleton.keypoint_names.index, PAWS)):
            _solve_leg_ik(bones, rotations, paw, corrections[block, limb])
        displacements = height * bones.chains @ (bones.rotate_offsets(rotations) - old_bones)
        quaternions = matrices_to_quaternions(rotations)
        yield replace(poses, keypoints_3d=poses.keypoints_3d + displacements, rotations=quaternions)


def _compute_corrections(
    paws: np.ndarray, contacts: np.ndarray, timestamps: np.ndarray
) -> np.ndarray:
    """Return offsets (N, 4, 3) that put world-space ``paws`` on footprints and above the ground."""
    corrections = np.zeros_like(paws)
    for limb in np.flatnonzero(contacts.any(axis=0)):
        in_contact = contacts[:, limb]
        for run in find_runs(in_contact):
            footprint = np.median(paws[run, limb], axis=0)
            height_error = PAW_HEIGHT - footprint[2]
            footprint[2] += np.clip(height_error, -_MAX_HEIGHT_CORRECTION, _MAX_HEIGHT_CORRECTION)
            corrections[run, limb] = footprint - paws[run, limb]
        contact_times, axes = timestamps[in_contact], corrections[in_contact, limb].T
        interpolated = np.column_stack([np.interp(timestamps, contact_times, x) for x in axes])
        nearest = np.interp(timestamps, contact_times, np.arange(len(contact_times))).round()
        delays = timestamps - contact_times[nearest.astype(int)]
        corrections[:, limb] = interpolated * np.exp(-((delays / _RELEASE_SECONDS) ** 2))[:, None]
    penetration = PAW_HEIGHT - (paws + corrections)[..., 2]
    corrections[..., 2] += ~contacts * penetration.clip(0, _MAX_HEIGHT_CORRECTION)
    lengths = np.linalg.norm(corrections, axis=2, keepdims=True)
    return np.asarray(corrections / np.maximum(lengths / _MAX_PAW_CORRECTION, 1))


def _solve_leg_ik(bones: Bones, rotations: np.ndarray, paw: int, offsets: np.ndarray) -> None:
    """Move the keypoint ``paw`` by ``offsets`` (N, 3), with damped least-squares IK.

    The leg's entries of ``rotations`` (N, J, 3, 3) are updated in place.
    """
    chain = np.flatnonzero(bones.chains[paw])
    # The leg starts after the last branching joint, and the toe keeps its orientation.
    branching_joints = np.flatnonzero(np.bincount(bones.parents[1 : rotations.shape[1]]) > 1)
    chain = chain[np.flatnonzero(np.isin(bones.parents[chain], branching_joints))[-1] + 1 : -1]
    joints, rest_offsets = bones.parents[chain], bones.offsets[chain]
    target = np.matvec(rotations[:, joints], rest_offsets).sum(axis=1) + offsets
    joint_compliance = np.geomspace(_PROXIMAL_COMPLIANCE, 1, len(chain))[:, None]
    for _ in range(_IK_ITERATIONS):
        levers = np.matvec(rotations[:, joints], rest_offsets)
        weighted = levers * joint_compliance
        trace = (weighted * levers).sum(axis=(1, 2))[:, None, None]
        compliance = (trace + _IK_DAMPING) * np.eye(3) - weighted.swapaxes(1, 2) @ levers
        force = np.linalg.solve(compliance, (target - levers.sum(axis=1))[..., None])[..., 0]
        updates = Rotation.from_rotvec(np.cross(weighted, force[:, None]).reshape(-1, 3))
        rotations[:, joints] = updates.as_matrix().reshape(*levers.shape, 3) @ rotations[:, joints]
