"""The world stage: estimate the camera's motion, the ground and the contacts of every shot."""

from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.threads import ThreadPool
from pettrack_train.core.world import PAWS, World
from pettrack_train.tracking.world.foot_locking import correct_depth, lock_feet
from pettrack_train.tracking.world.shot import ShotSolution, solve_shot


def estimate_world(
    sequence: PoseSequence, *, refine_poses: bool = True, threads: int = 1
) -> PoseSequence:
    """Return ``sequence`` with a new ``world``.

    Args:
        sequence: poses in camera space.
        refine_poses: whether to correct the poses' depths and lock their feet.
        threads: the number of threads that refit the poses.
    """
    with ThreadPool(threads) as pool:
        shots = _solve_shots(sequence)
        pairs = [(shot, grounded) for shot in shots for grounded in shot.grounded_segments]
        if refine_poses:
            poses = (correct_depth(sequence, *pair, pool) for pair in pairs)
            corrected = sequence.with_poses(chain.from_iterable(poses))
            poses = (lock_feet(corrected, *pair) for pair in pairs)
            sequence = corrected.with_poses(chain.from_iterable(poses))
    contacts = np.zeros((*sequence.present.shape, len(PAWS)), bool)
    is_grounded = np.zeros(sequence.frame_count, bool)
    for shot, grounded in pairs:
        contacts[shot.frames][grounded.segment.rows, grounded.segment.animal] = grounded.contacts
        is_grounded[shot.frames] = True
    world = World(
        world_to_camera=np.concatenate([shot.world_to_camera for shot in shots]),
        contacts=contacts,
        grounded=is_grounded,
        camera_motion=np.concatenate([shot.motion for shot in shots]).astype(np.uint8),
    )
    return replace(sequence, world=world)


def ensure_world(sequence: PoseSequence) -> PoseSequence:
    """Return ``sequence`` if it has a world, and otherwise estimate one."""
    return sequence if sequence.world else estimate_world(sequence)


def _solve_shots(sequence: PoseSequence) -> list[ShotSolution]:
    cuts = np.flatnonzero(np.diff(sequence.shots)) + 1
    edges = [0, *cuts.tolist(), sequence.frame_count]
    return [solve_shot(sequence, slice(start, stop)) for start, stop in pairwise(edges)]
