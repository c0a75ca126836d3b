"""Apply the instances of a proofread project: first their identities, then their keypoints."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from pettrack_train.core.camera import solve_translation
from pettrack_train.core.crops import compute_bounding_box, corners_to_bbox
from pettrack_train.core.pose_sequence import AnimalPoses, PoseSequence
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.keypoint_sets import KeypointSet
from pettrack_train.tracking.identities.edits import ABSENT
from pettrack_train.tracking.identities.stage import refit_to_body

# (S, 2) pixels, NaN where hidden, by frame index and by animal number. Other frames are unchanged.
type Instances = Mapping[int, Mapping[int, np.ndarray]]

_MAX_MATCH_DISTANCE = 0.5  # median over the keypoints, in longer sides of the tracked box
_MIN_DISPLACEMENT = 0.01  # pixels; a smaller one is a rounding error


def match_instances(
    sequence: PoseSequence, instances: Instances, keypoints: KeypointSet
) -> dict[int, np.ndarray]:
    """Return by animal number the source animal (T,) of each frame, by Hungarian matching.

    The source is ``ABSENT`` where the number has no instance, or one that the user added.
    """
    identities = defaultdict[int, np.ndarray](lambda: np.full(sequence.frame_count, ABSENT))
    for animal in range(len(sequence.bodies)):
        identities[animal + 1][sequence.present[:, animal]] = animal
        identities[animal + 1][list(instances)] = ABSENT
    for frame, animals in instances.items():
        numbers, sources = list(animals), np.flatnonzero(sequence.present[frame])
        pixels, boxes = sequence.keypoints_2d[frame], sequence.bbox[frame]
        costs = np.zeros((len(numbers), len(sources)))
        for row, column in np.ndindex(costs.shape):
            source = sources[column]
            tracked = keypoints.blend_keypoints(pixels[source], sequence.bodies[source].species)
            distances = np.linalg.norm(animals[numbers[row]] - tracked, axis=1)
            costs[row, column] = np.nanmedian(distances) / max(*boxes[source, 2:], 1)
        rows, columns = linear_sum_assignment(costs.clip(max=_MAX_MATCH_DISTANCE))
        for row, column in zip(rows, columns, strict=True):
            if costs[row, column] < _MAX_MATCH_DISTANCE:
                identities[numbers[row]][frame] = sources[column]
    matched = {
        number: sources for number, sources in identities.items() if (sources != ABSENT).any()
    }
    for frame, animals in instances.items():
        if unmatched := animals.keys() - matched.keys():
            raise PetTrackError(
                f"animal {min(unmatched)} of the project, in frame {sequence.first_frame + frame}, "
                "matches no tracked animal in any frame; track it with --seed-box"
            )
    return dict(sorted(matched.items()))


def apply_keypoints(
    sequence: PoseSequence,
    original: PoseSequence,
    identities: Mapping[int, np.ndarray],
    instances: Instances,
    keypoints: KeypointSet,
) -> PoseSequence:
    """Refit the poses whose instances were edited or added. Drop the world if there are any.

    Args:
        sequence: ``original`` after ``identities`` were applied.
        original: the track from which the project was written.
        identities: the result of :func:`match_instances`.
        instances: the project's instances.
        keypoints: their keypoint set.
    """
    corrections = [
        poses
        for animal, (number, sources) in enumerate(identities.items())
        for poses in _iter_corrected_poses(
            sequence,
            animal,
            {frame: animals[number] for frame, animals in instances.items() if number in animals},
            sources,
            [keypoints.get_weights(body.species) for body in original.bodies],
        )
    ]
    return replace(sequence.with_poses(corrections), world=None) if corrections else sequence


def _iter_corrected_poses(
    sequence: PoseSequence,
    animal: int,
    targets: Mapping[int, np.ndarray],
    sources: np.ndarray,
    source_weights: Sequence[np.ndarray],
) -> Iterator[AnimalPoses]:
    """Yield a pose for each frame of ``targets`` that differs from the animal's tracked one."""
    present_frames = sequence.get_present_frames(animal)
    for frame, target in targets.items():
        # An added instance starts from the pose of the nearest frame.
        is_added = sources[frame] == ABSENT
        nearest = present_frames[np.abs(present_frames - frame).argmin()] if is_added else frame
        weights = source_weights[sources[nearest]]
        offsets = target - weights @ sequence.keypoints_2d[nearest, animal]
        distances = np.linalg.norm(offsets, axis=1)
        if not is_added and (distances < _MIN_DISPLACEMENT).all():
            continue
        poses = replace(sequence.read_poses(animal, np.array([nearest])), frames=np.array([frame]))
        shift = np.nanmedian(offsets, axis=0) * is_added
        # The smallest displacement of the native keypoints that gives the set's points.
        displacement = np.linalg.lstsq(weights, np.nan_to_num(offsets - shift))[0]
        pixels = poses.keypoints_2d + shift + displacement
        confidence = poses.confidence * (not is_added)
        confidence[:, weights[np.isnan(distances)].any(axis=0)] = 0
        is_placed = (distances >= _MIN_DISPLACEMENT) | (is_added & np.isfinite(distances))
        confidence[:, weights[is_placed].any(axis=0)] = 1
        poses = replace(poses, keypoints_2d=pixels, confidence=confidence)
        if is_added:
            poses = _place_added_pose(poses, sequence.camera)
        yield refit_to_body(sequence, poses, sequence.bodies[animal])


def _place_added_pose(poses: AnimalPoses, camera: np.ndarray) -> AnimalPoses:
    """Move the box and the 3D keypoints of one frame's ``poses`` to its 2D keypoints."""
    pixels, root = poses.keypoints_2d, poses.keypoints_3d[:, 0]
    relative = poses.keypoints_3d - root[:, None]
    translation = solve_translation(camera, relative, pixels, poses.confidence, root)
    return replace(
        poses,
        bbox=corners_to_bbox(compute_bounding_box(pixels[0], 0))[None],
        keypoints_3d=relative + translation[:, None],
        raw_keypoints_2d=None if poses.raw_keypoints_2d is None else pixels,
    )
