"""One animal's per-frame network outputs, from which a motion stage estimates its poses."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pettrack_train.core.disk_array import DiskArray
from pettrack_train.core.time_series import find_segments

WINDOW_SECONDS = 16.0
# Context on each side of a window. It exceeds the settling time of the 0.5 Hz depth smoother,
# the stride model's amplitude window and the motion network's input window.
OVERLAP_SECONDS = 4.0
_EXACT_FIELDS = ("frames", "timestamps", "shots")  # all others are stored as float32


@dataclass(frozen=True, eq=False)
class PoseEstimates:
    """N frames of one animal with P keypoints and J joints. 3D lengths are in withers heights.

    Attributes:
        frames: (N,) increasing frame indices.
        timestamps: (N,) seconds.
        shots: (N,) shot indices.
        boxes: (N, 4) corners in pixels.
        scores: (N,) detection scores.
        keypoints_2d: (N, P, 2) pixels.
        confidence: (N, P) in [0, 1].
        left_right_scores: (N, P) the network's preference for each point's side over its mirror's.
        keypoints_3d: (N, P, 3) in camera axes. The network's are relative to the root.
        root: (N, 3) the network's root position, used where the 2D points do not constrain it.
        rotations: (N, J, 3, 3) global joint rotations in camera axes.
        log_height: (N,) log of the typical withers height in metres.
        species_probabilities: (N, C).
    """

    frames: np.ndarray
    timestamps: np.ndarray
    shots: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    keypoints_2d: np.ndarray
    confidence: np.ndarray
    left_right_scores: np.ndarray
    keypoints_3d: np.ndarray
    root: np.ndarray
    rotations: np.ndarray
    log_height: np.ndarray
    species_probabilities: np.ndarray

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})


class EstimateStore:
    """One animal's :class:`PoseEstimates` for a whole video, on disk.

    Attributes:
        frames: the frame index of each estimate, in memory.
        scores: its detection score.
    """

    def __init__(self) -> None:
        self._timestamps: list[float] = []
        self.frames: list[int] = []
        self.scores: list[float] = []

    def __len__(self) -> int:
        return len(self._timestamps)

    def append(self, estimates: PoseEstimates) -> None:
        """Add estimates that are later than all stored ones."""
        columns = vars(estimates)
        dtype = [
            (name, values.dtype if name in _EXACT_FIELDS else np.float32, values.shape[1:])
            for name, values in columns.items()
        ]
        if not self._timestamps:
            self._records = DiskArray((), dtype)
        self._records.append(np.array(list(zip(*columns.values(), strict=True)), dtype))
        self._timestamps += estimates.timestamps.tolist()
        self.frames += estimates.frames.tolist()
        self.scores += estimates.scores.tolist()

    def __getitem__(self, rows: slice | Sequence[int] | np.ndarray) -> PoseEstimates:
        records = self._records[rows]
        columns = {
            name: records[name].copy() if name in _EXACT_FIELDS else records[name].astype(float)
            for name in records.dtype.names or ()
        }
        return PoseEstimates(**columns)

    def sample_confident(self, count: int = 200) -> PoseEstimates:
        """Return the higher-scoring half of ``2 * count`` evenly spaced estimates."""
        rows = np.linspace(0, len(self) - 1, min(len(self), 2 * count)).round().astype(int)
        estimates = self[rows]
        return estimates[estimates.scores >= np.median(estimates.scores)]

    def iter_windows(self) -> Iterator[tuple[PoseEstimates, np.ndarray]]:
        """Yield overlapping windows, each within one segment, for non-causal filters.

        Yields:
            A window's N estimates and a mask (N,) that excludes its context. Every estimate is
            selected by exactly one mask.
        """
        timestamps, start = self._timestamps, 0
        while start < len(self):
            stop = bisect_left(timestamps, timestamps[start] + WINDOW_SECONDS)
            context_start = bisect_left(timestamps, timestamps[start] - OVERLAP_SECONDS)
            context_stop = bisect_right(timestamps, timestamps[stop - 1] + OVERLAP_SECONDS)
            window = self[context_start:context_stop]
            keep_mask = np.isin(np.arange(context_start, context_stop), np.arange(start, stop))
            for segment in find_segments(window.frames, window.timestamps, window.shots):
                if keep_mask[segment].any():
                    yield window[segment], keep_mask[segment]
            start = stop
