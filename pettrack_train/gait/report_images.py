"""Captioned stills for the gait report: four frames of each animal, with its skeleton."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.gait.charts import format_time
from pettrack_train.gait.limbs import LIMBS
from pettrack_train.gait.result import AnimalGait
from pettrack_train.io.video.reader import Video
from pettrack_train.visualization.skeletons import PANEL_COLOR, draw_skeleton

_STILL_SIZE = np.array([480, 380])  # pixels
_CROP_SCALE = 1.25  # relative to the bounding box of the keypoints
_STILL_COUNT = 4


def _select_frames(
    animal: AnimalGait, sequence: PoseSequence, present_frames: np.ndarray
) -> list[tuple[int, str]]:
    """Return (frame, caption) pairs over a central stride, or else over the dominant gait."""
    dominant, timestamps = animal.usual, sequence.timestamps
    if dominant.strides:
        stride = dominant.strides[max(len(dominant.strides) // 2 - 2, 0)]
        phases = np.arange(_STILL_COUNT) / _STILL_COUNT
        times = stride.touch_down + stride.duration * phases
        labels = [f"{LIMBS[stride.limb].replace('_', ' ').capitalize()} lands, "]
        labels += [f"{phase:.0%} of the stride, " for phase in phases[1:]]
    else:
        section = next(section for section in animal.sections if section.gait == dominant.gait)
        times = np.linspace(section.start, section.end, 2 * _STILL_COUNT + 1)[1::2]
        labels = [""] * _STILL_COUNT
    frames = [
        int(present_frames[np.abs(timestamps[present_frames] - time).argmin()])
        for time in times
        if len(present_frames)
    ]
    return [
        (f, label + format_time(timestamps[f], sequence.metadata, 2))
        for f, label in zip(frames, labels, strict=False)
    ]


def _render_still(
    sequence: PoseSequence, animal: int, frame: int, pixels: np.ndarray | None
) -> Image.Image:
    """Draw the joints of ``animal`` on a crop of ``pixels``, or on a blank image."""
    points, skeleton = sequence.keypoints_2d[frame, animal], sequence.skeleton
    low, high = points.min(axis=0), points.max(axis=0)
    zoom = 1 / (_CROP_SCALE * (np.maximum(high - low, 1) / _STILL_SIZE).max())
    corner = (low + high - _STILL_SIZE / zoom) / 2
    crop = Image.new("RGB", _STILL_SIZE.tolist(), PANEL_COLOR)
    if pixels is not None:
        box = np.r_[corner, corner + _STILL_SIZE / zoom].round().astype(int).tolist()
        crop = Image.fromarray(pixels).crop(box).resize(crop.size, Image.Resampling.LANCZOS)
    joint_count = len(skeleton.joint_names)
    return Image.fromarray(
        draw_skeleton(
            np.array(crop),
            (points[:joint_count] + 0.5 - corner) * zoom - 0.5,
            skeleton.joint_names,
            [edge for edge in skeleton.edges if edge[1] < joint_count],
            sequence.confidence[frame, animal][:joint_count],
        )
    )


def render_stills(
    sequence: PoseSequence, animals: Sequence[AnimalGait], video: Video | None
) -> list[list[tuple[Image.Image, str]]]:
    """Return each animal's (image, caption) pairs. Without ``video`` the background is blank."""
    selections = [
        _select_frames(animal, sequence, sequence.get_present_frames(index))
        for index, animal in enumerate(animals)
    ]
    stills = {
        (index, frame): _render_still(sequence, index, frame, None)
        for index, selection in enumerate(selections)
        for frame, _ in selection
    }
    if video and stills:
        frames = [frame for _, frame in stills]
        start, stop = min(frames), max(frames) + 1
        part = video.slice_frames(sequence.first_frame + start, sequence.first_frame + stop)
        for frame, decoded in enumerate(part.frames(), start):
            for key in stills.keys() & {(index, frame) for index in range(len(animals))}:
                stills[key] = _render_still(sequence, *key, decoded.pixels)
    return [
        [(stills[index, frame], caption) for frame, caption in selection]
        for index, selection in enumerate(selections)
    ]
