"""The default motion stage: correct leg swaps, smooth, and fit a skeleton of constant bones."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from pettrack_train.core.body_model import fit_skin, load_body_model
from pettrack_train.core.crops import corners_to_bbox
from pettrack_train.core.estimates import EstimateStore, PoseEstimates
from pettrack_train.core.kinematics import Bones, matrices_to_quaternions
from pettrack_train.core.pose_sequence import AnimalPoses, Body, PoseSequence
from pettrack_train.core.threads import SERIAL_POOL, ThreadPool
from pettrack_train.core.time_series import iter_blocks
from pettrack_train.tracking.config import TrackConfig
from pettrack_train.tracking.motion.filtering import (
    smooth_keypoints_2d,
    smooth_log_depth,
    smooth_poses_3d,
)
from pettrack_train.tracking.motion.fitting import (
    FIT_BLOCK_FRAMES,
    fit_skeleton,
    measure_body,
    place_keypoints,
)
from pettrack_train.tracking.motion.left_right import correct_leg_swaps
from pettrack_train.tracking.tracker import Tracker
from pettrack_train.tracking.withers_heights import apply_withers_heights


def estimate_motion(sequence: PoseSequence, tracker: Tracker, config: TrackConfig) -> PoseSequence:
    """Replace the ``estimates`` of ``sequence`` by bodies and their camera-space poses."""
    bodies = [create_body(store, tracker) for store in sequence.estimates]
    with ThreadPool(tracker.threads) as pool:
        poses = (fit_track(sequence, animal, body, pool) for animal, body in enumerate(bodies))
        fitted = sequence.with_animals(bodies, chain.from_iterable(poses))
    return apply_withers_heights(fitted, config)


def create_body(store: EstimateStore, tracker: Tracker) -> Body:
    """Measure a track's bones, and fit its species' body model, or else the closest, to them."""
    estimates, files = store.sample_confident(), tracker.body_files
    bones, species, height = measure_body(estimates, tracker.estimator.model, None)
    paths = [files[species]] if species in files else files.values()
    fits = (fit_skin(load_body_model(path), height * bones.rest) for path in paths)
    skin, _ = min(fits, key=lambda fit: fit[1])
    return Body(species, height, height * bones.rest, skin)


def fit_track(
    sequence: PoseSequence, animal: int, body: Body, pool: ThreadPool = SERIAL_POOL
) -> Iterator[AnimalPoses]:
    """Yield the poses of ``body`` for ``sequence.estimates[animal]``, block by block."""
    skeleton, camera = sequence.skeleton, sequence.camera
    bones = Bones(skeleton, body.rest / body.withers_height)

    def iter_smoothed_blocks() -> Iterator[tuple[PoseEstimates, PoseEstimates]]:
        for window, keep_mask in sequence.estimates[animal].iter_windows():
            raw = correct_leg_swaps(window, skeleton)
            smoothed = smooth_keypoints_2d(smooth_poses_3d(raw, skeleton), skeleton)
            smoothed = place_keypoints(smoothed, camera, partial(smooth_log_depth, smoothed))
            rows = np.flatnonzero(keep_mask)
            for block in iter_blocks(len(rows), FIT_BLOCK_FRAMES):
                yield raw[rows[block]], smoothed[rows[block]]

    def fit_block(block: tuple[PoseEstimates, PoseEstimates]) -> AnimalPoses:
        raw, smoothed = block
        fitted = fit_skeleton(smoothed, bones, camera)
        return AnimalPoses(
            animal=animal,
            frames=raw.frames,
            bbox=corners_to_bbox(raw.boxes),
            keypoints_2d=smoothed.keypoints_2d,
            confidence=raw.confidence,
            keypoints_3d=body.withers_height * fitted.keypoints_3d,
            rotations=matrices_to_quaternions(fitted.rotations),
            raw_keypoints_2d=raw.keypoints_2d,
        )

    return pool.map(fit_block, iter_smoothed_blocks())
