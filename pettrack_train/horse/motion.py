"""Stages that turn horse tracks into posed meshes of a parametric body model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pettrack_train.core.camera import pixels_to_rays, project_points
from pettrack_train.core.crops import corners_to_bbox
from pettrack_train.core.estimates import EstimateStore, PoseEstimates
from pettrack_train.core.kinematics import matrices_to_quaternions, quaternions_to_matrices
from pettrack_train.core.pose_sequence import AnimalPoses, PoseSequence
from pettrack_train.core.shaped_body import ShapedBody, get_skeleton
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.errors import PetTrackError
from pettrack_train.horse.regressors import HorseFit, Regressor, SequenceRegressor
from pettrack_train.io.video.reader import Video
from pettrack_train.runtime.motion_model import MotionEstimate, SequenceModel
from pettrack_train.tracking.motion.filtering import smooth_keypoints_2d, smooth_log_depth
from pettrack_train.tracking.motion.fitting import fit_skeleton, place_keypoints
from pettrack_train.tracking.motion.left_right import correct_leg_swaps
from pettrack_train.tracking.tracker import Tracker

# Confidence is raised to this power, because occluded legs can have a confidence of 0.5.
_CONFIDENCE_EXPONENT = 5
_APPENDAGE_WEIGHT = 0.1  # of the head and tail keypoints in solving for the translation
# The robust kernel of the refinement has a radius of base + gain * confidence ** exponent.
_BASE_RADIUS = 0.02  # withers heights
_RADIUS_GAIN = 1.5  # withers heights
_KEYPOINT_WEIGHT = 0.2  # of the 2D keypoints, relative to their weight in the tracker's own fit


def find_horse_indices(species: Sequence[str], video: Video) -> list[int]:
    """Return the indices of the horses. ``animal``, from a model without species, counts as one."""
    if indices := [index for index, name in enumerate(species) if name in ("horse", "animal")]:
        return indices
    others = f", only what looks most like: {', '.join(species)}" if species else ""
    raise PetTrackError(f"no horse was found in {video.path}{others}")


def select_horses(sequence: PoseSequence, tracker: Tracker, video: Video) -> PoseSequence:
    """Keep the tracks of horses, and correct their left-right leg swaps."""
    species = list(map(tracker.classify_species, sequence.estimates))
    stores = (sequence.estimates[index] for index in find_horse_indices(species, video))
    corrected = tuple(correct_track_legs(store, sequence.skeleton) for store in stores)
    return replace(sequence, estimates=corrected)


def correct_track_legs(store: EstimateStore, skeleton: Skeleton) -> EstimateStore:
    """Return a copy of ``store`` with :func:`correct_leg_swaps` applied to each window."""
    corrected = EstimateStore()
    for window, keep_mask in store.iter_windows():
        corrected.append(correct_leg_swaps(window, skeleton)[keep_mask])
    return corrected


def estimate_horse_motion(
    sequence: PoseSequence,
    video: Video,
    regressor: Regressor,
    use_audio: bool,
    refine: bool,
) -> PoseSequence:
    """Replace the estimates of ``sequence`` by bodies and poses from ``regressor``.

    Args:
        sequence: the output of :func:`select_horses`.
        video: the frames of ``sequence``.
        regressor: the horse model.
        use_audio: whether the regressor may use the video's audio.
        refine: whether to fit the regressed poses to the 2D keypoints.
    """
    fits = regressor.fit_horses(sequence, video, use_audio)
    height = float(regressor.body_model["withers_height"])
    shaped_bodies = [ShapedBody(regressor.body_model, fit.shape) for fit in fits]
    bodies = [
        replace(body.to_body(height), audio=fit.alignment.to_timing(sequence.timestamps))
        for body, fit in zip(shaped_bodies, fits, strict=True)
    ]
    poses = (
        AnimalPoses(
            animal=horse,
            frames=raw.frames,
            bbox=corners_to_bbox(raw.boxes),
            keypoints_2d=project_points(sequence.camera, posed.keypoints_3d),
            confidence=raw.confidence,
            keypoints_3d=height * posed.keypoints_3d,
            rotations=matrices_to_quaternions(posed.rotations),
            raw_keypoints_2d=raw.keypoints_2d,
        )
        for horse, arguments in enumerate(zip(shaped_bodies, fits, sequence.estimates, strict=True))
        for raw, posed in iterate_camera_poses(*arguments, sequence.camera, refine)
    )
    return replace(sequence, skeleton=get_skeleton(regressor.body_model)).with_animals(
        bodies, poses
    )


def iterate_camera_poses(
    body: ShapedBody, fit: HorseFit, store: EstimateStore, camera: np.ndarray, refine: bool
) -> Iterator[tuple[PoseEstimates, PoseEstimates]]:
    """Place a horse's regressed poses in camera space, window by window.

    Yields:
        Consecutive estimates of ``store``, and the same with the ``keypoints_3d`` and
        ``rotations`` of the posed ``body``, in withers heights.
    """
    row_count = 0
    for window, keep_mask in store.iter_windows():
        start = row_count - int(keep_mask.argmax())
        rows = slice(start, start + len(window))
        row_count += int(keep_mask.sum())
        rotations = body.compute_global_rotations(fit.orientation[rows], fit.pose[rows])
        root = np.zeros((len(window), 3)) if fit.root is None else fit.root[rows] / body.height
        posed = replace(
            smooth_keypoints_2d(window, body.skeleton),
            keypoints_3d=body.compute_keypoints(rotations, root),
            rotations=rotations,
        )
        if fit.root is None:
            posed = _solve_translation(body, posed, camera)
        posed = posed[keep_mask]
        yield window[keep_mask], _refine_poses(body, posed, camera) if refine else posed


def _solve_translation(body: ShapedBody, poses: PoseEstimates, camera: np.ndarray) -> PoseEstimates:
    """Translate root-relative ``poses`` onto their confident 2D keypoints, with smooth depth."""
    weights = poses.confidence**_CONFIDENCE_EXPONENT + 1e-9
    for name in ("head", "tail_1"):
        weights[:, body.skeleton.get_subtree(name)] *= _APPENDAGE_WEIGHT
    weighted = replace(poses, confidence=weights)
    placed = place_keypoints(weighted, camera, partial(smooth_log_depth, poses))
    return replace(poses, keypoints_3d=placed.keypoints_3d)


def _refine_poses(body: ShapedBody, poses: PoseEstimates, camera: np.ndarray) -> PoseEstimates:
    """Fit ``poses`` to their 2D keypoints, down-weighting distant ones of low confidence."""
    points, rays = poses.keypoints_3d, pixels_to_rays(camera, poses.keypoints_2d)
    squared_errors = np.square(points[..., :2] - rays * points[..., 2:]).sum(axis=2)
    radii = _BASE_RADIUS + _RADIUS_GAIN * poses.confidence**_CONFIDENCE_EXPONENT
    weights = _KEYPOINT_WEIGHT * poses.confidence / (1 + squared_errors / radii**2) ** 4
    fitted = fit_skeleton(replace(poses, confidence=weights), body.bones, camera)
    keypoints = body.compute_keypoints(fitted.rotations, fitted.keypoints_3d[:, 0])
    return replace(fitted, keypoints_3d=keypoints)


def update_landmarks(sequence: PoseSequence, body_model: dict[str, np.ndarray]) -> PoseSequence:
    """Recompute the surface keypoints from the skinned mesh, as needed after foot locking."""

    def iterate_updated_poses() -> Iterator[AnimalPoses]:
        for horse, body in enumerate(sequence.bodies):
            assert body.parameters is not None
            shaped_body, height = ShapedBody(body_model, body.parameters.shape), body.withers_height
            for poses in sequence.iter_poses(horse):
                rotations = quaternions_to_matrices(poses.rotations)
                points = shaped_body.compute_keypoints(rotations, poses.keypoints_3d[:, 0] / height)
                yield replace(poses, keypoints_3d=height * points)

    return sequence.with_poses(iterate_updated_poses())


def estimate_body_motion(
    model: SequenceModel, estimates: PoseEstimates, camera: np.ndarray, onsets: np.ndarray | None
) -> MotionEstimate:
    """Return the unrefined parameters, with ``root``, for one segment of one horse."""
    store = EstimateStore()
    store.append(correct_leg_swaps(estimates, get_skeleton(model.body_model)))
    fit = SequenceRegressor(model).fit_horse(store, camera, onsets)
    body = ShapedBody(model.body_model, fit.shape)
    windows = iterate_camera_poses(body, fit, store, camera, refine=False)
    root = body.height * np.concatenate([posed.keypoints_3d[:, 0] for _, posed in windows])
    return MotionEstimate(fit.shape, fit.pose[:], fit.orientation[:], root=root)
