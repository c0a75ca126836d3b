"""Image crops of horses in a video, as input for CLHOP regressors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pettrack_train.core.crops import compute_iou, crop_image
from pettrack_train.core.progress import show_progress
from pettrack_train.core.time_series import find_segments
from pettrack_train.errors import PetTrackError
from pettrack_train.io.video.reader import Video
from pettrack_train.models.clhop_inputs import compute_crop_geometry
from pettrack_train.models.clhop_settings import CROP_SIZE

_MIN_BOX_IOU = 0.3  # between consecutive boxes; a smaller overlap is treated as a cut


@dataclass(frozen=True)
class CropSegment:
    """T ``frames`` of one horse, with the outputs of :func:`compute_crop_geometry` for each."""

    horse_index: int
    frames: np.ndarray
    matrices: np.ndarray
    boxes: np.ndarray
    prompts: np.ndarray

    @classmethod
    def from_boxes(
        cls, horse_index: int, frames: np.ndarray, corners: np.ndarray, camera: np.ndarray
    ) -> Self:
        """Compute the crops of the boxes ``corners`` (T, 4), given the intrinsics ``camera``."""
        columns = zip(*(compute_crop_geometry(box, camera) for box in corners), strict=True)
        return cls(horse_index, frames, *map(np.array, columns))


def split_crop_segments(
    frames: np.ndarray, timestamps: np.ndarray, corners: np.ndarray
) -> list[np.ndarray]:
    """Return the row indices of each segment of N boxes. A jump of the box counts as a cut."""
    is_jump = compute_iou(corners[1:], corners[:-1]) < _MIN_BOX_IOU
    segments = find_segments(frames, timestamps, np.r_[0, is_jump.cumsum()])
    return [np.arange(segment.start, segment.stop) for segment in segments]


def iterate_crops(
    video: Video, segments: Sequence[CropSegment]
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Decode ``video`` once, and yield (segment index, row in the segment, crop) in frame order."""
    requests = defaultdict(list)
    for segment_index, segment in enumerate(segments):
        for row, frame_index in enumerate(segment.frames.tolist()):
            requests[frame_index].append((segment_index, row))
    for frame in show_progress(video.frames(), "Cropping", video.frame_count):
        for segment_index, row in requests.pop(frame.number, ()):
            matrix = segments[segment_index].matrices[row]
            yield segment_index, row, crop_image(frame.pixels, matrix, CROP_SIZE)
    if requests:
        raise PetTrackError(f"{video.path} has no frame {min(requests)}, counting from 0")
