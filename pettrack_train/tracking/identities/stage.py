"""The relabelling stage: rebuild a sequence's animals from corrected identities."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pettrack_train.core.kinematics import Bones, matrices_to_quaternions, quaternions_to_matrices
from pettrack_train.core.pose_sequence import AnimalPoses, AudioTiming, Body, PoseSequence
from pettrack_train.core.world import PAWS
from pettrack_train.pose.skeleton_fit import fit_poses
from pettrack_train.tracking.identities.edits import ABSENT


def apply_identities(sequence: PoseSequence, identities: Sequence[np.ndarray]) -> PoseSequence:
    """Return a sequence with one animal for each of ``identities``.

    An identity (T,) holds its source animal, or ``ABSENT``, for each frame. It takes the body of
    the source with the most frames, and the other sources' poses are fitted to that body. The
    world is kept unless a pose had to be refitted.
    """
    primaries = [int(np.bincount(sources[sources != ABSENT]).argmax()) for sources in identities]
    pairs = list(zip(identities, primaries, strict=True))
    bodies = [
        replace(sequence.bodies[primary], audio=_merge_audio_timing(sequence, sources, primary))
        for sources, primary in pairs
    ]

    def iter_relabeled_poses() -> Iterator[AnimalPoses]:
        for animal, (sources, primary) in enumerate(pairs):
            for source in set(sources.tolist()) - {ABSENT}:
                for poses in sequence.iter_poses(source, np.flatnonzero(sources == source)):
                    body = bodies[animal]
                    fitted = poses if source == primary else refit_to_body(sequence, poses, body)
                    yield replace(fitted, animal=animal)

    result = sequence.with_animals(bodies, iter_relabeled_poses())
    is_unchanged = all(np.isin(sources, (primary, ABSENT)).all() for sources, primary in pairs)
    if not (sequence.world and is_unchanged):
        return result
    contacts = sequence.world.contacts[:, primaries] & result.present[..., None]
    return replace(result, world=replace(sequence.world, contacts=contacts))


def refit_to_body(sequence: PoseSequence, poses: AnimalPoses, body: Body) -> AnimalPoses:
    """Fit the bones of ``body`` to the 2D keypoints of ``poses``, which may be another animal's."""
    points, rotations = fit_poses(
        Bones(sequence.skeleton, body.rest / body.withers_height),
        sequence.camera,
        poses.keypoints_2d,
        poses.confidence,
        poses.keypoints_3d / sequence.bodies[poses.animal].withers_height,
        quaternions_to_matrices(poses.rotations),
    )
    quaternions = matrices_to_quaternions(rotations)
    return replace(poses, keypoints_3d=body.withers_height * points, rotations=quaternions)


def _merge_audio_timing(
    sequence: PoseSequence, sources: np.ndarray, primary: int
) -> AudioTiming | None:
    """Collect the audio-timed touch-downs of each source in the frames that it contributes."""
    aligned = {
        source: audio
        for source in sorted(set(sources.tolist()) - {ABSENT})
        if (audio := sequence.bodies[source].audio) and audio.touch_down_frames
    }
    if not aligned:
        return sequence.bodies[primary].audio
    # A touch-down in a gap belongs to the source of the next frame that has one.
    present_frames = np.flatnonzero(sources != ABSENT)
    events: list[list[float]] = [[] for _ in PAWS]
    for source, audio in aligned.items():
        for limb, frames in enumerate(audio.touch_down_frames):
            rows = present_frames.searchsorted(frames.round()).clip(max=len(present_frames) - 1)
            events[limb] += frames[sources[present_frames[rows]] == source].tolist()
    reference = aligned.get(primary) or next(iter(aligned.values()))
    return replace(reference, touch_down_frames=tuple(map(np.sort, events)))
