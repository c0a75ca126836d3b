"""The trunk and paw trajectories from which a shot's world is estimated."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pettrack_train.core.kinematics import quaternions_to_matrices
from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.time_series import apply_gaussian_filter, find_segments
from pettrack_train.core.world import PAWS

_TRUNK_NAMES = ("pelvis", "chest")
MIN_SEGMENT_FRAMES = 3
_MIN_PAW_CONFIDENCE = 0.25
_CONFIDENCE_SIGMA_SECONDS = 0.2


@dataclass(frozen=True)
class LimbSegment:
    """The trunk and the paws of one animal in the N frames of a segment.

    Positions are in metres from the camera, in its axes unless :meth:`rotate` has changed them.

    Attributes:
        animal: the animal's index.
        height: its withers height in metres.
        rows: (N,) frame indices from the start of the shot.
        timestamps: (N,) seconds.
        trunk: (N, 2, 3) the pelvis and the chest.
        paws: (N, 4, 3).
        axes: (N, 3, 3) whose columns are the trunk's forward, left and up.
        is_visible: (N, 4) whether each paw is confidently detected inside the image.
    """

    animal: int
    height: float
    rows: np.ndarray
    timestamps: np.ndarray
    trunk: np.ndarray
    paws: np.ndarray
    axes: np.ndarray
    is_visible: np.ndarray

    def rotate(self, shot_rotations: np.ndarray) -> Self:
        """Return the segment in other axes, given a rotation (T, 3, 3) for each shot frame."""
        rotations = shot_rotations[self.rows]
        trunk, paws = (points @ rotations.swapaxes(1, 2) for points in (self.trunk, self.paws))
        return replace(self, trunk=trunk, paws=paws, axes=rotations @ self.axes)

    def rescale(self, factor: float) -> Self:
        """Return the segment scaled about the camera by ``factor``, which keeps its projection."""
        return replace(
            self, height=factor * self.height, trunk=factor * self.trunk, paws=factor * self.paws
        )

    def find_overlap(self, window: slice) -> slice:
        """Return the slice of the N frames that lie in ``window``, a range of shot frames."""
        return slice(*self.rows.searchsorted((window.start, window.stop)).tolist())

    def __getitem__(self, part: slice) -> Self:
        arrays: dict[str, Any] = {
            name: values[part] for name, values in vars(self).items() if np.ndim(values)
        }
        return replace(self, **arrays)


def iter_limb_segments(sequence: PoseSequence, shot: slice) -> Iterator[LimbSegment]:
    """Yield the segments of all animals in the frames ``shot``, in camera space."""
    if not set(PAWS + _TRUNK_NAMES) <= set(sequence.skeleton.keypoint_names):
        return
    for animal, present in enumerate(sequence.present[shot].T):
        frames = shot.start + np.flatnonzero(present)
        for part in find_segments(frames, sequence.timestamps[frames], sequence.shots[frames]):
            if part.stop - part.start >= MIN_SEGMENT_FRAMES:
                yield _read_segment(sequence, animal, frames[part], shot.start)


def _read_segment(
    sequence: PoseSequence, animal: int, frames: np.ndarray, shot_start: int
) -> LimbSegment:
    timestamps = sequence.timestamps[frames]
    rotations = sequence.read_keypoints(sequence.rotations, animal, frames, _TRUNK_NAMES)
    pixels = sequence.read_keypoints(sequence.keypoints_2d, animal, frames, PAWS)
    is_inside = ((pixels >= 0) & (pixels < sequence.metadata.image_size)).all(axis=2)
    confidence = sequence.read_keypoints(sequence.confidence, animal, frames, PAWS)
    confidence = apply_gaussian_filter(confidence, timestamps, _CONFIDENCE_SIGMA_SECONDS)
    return LimbSegment(
        animal=animal,
        height=sequence.bodies[animal].withers_height,
        rows=frames - shot_start,
        timestamps=timestamps,
        trunk=sequence.read_keypoints(sequence.keypoints_3d, animal, frames, _TRUNK_NAMES),
        paws=sequence.read_keypoints(sequence.keypoints_3d, animal, frames, PAWS),
        axes=quaternions_to_matrices(rotations).mean(axis=1),
        is_visible=is_inside & (confidence > _MIN_PAW_CONFIDENCE),
    )
