"""The tracker's detections on rendered clips, some of which have a synthetic occluder."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pettrack_train.core.camera import project_points
from pettrack_train.core.interpolation import interpolate_linear
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.data.compositing import Compositor
from pettrack_train.data.textures import draw_background
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.io.shards.sample import ShardSample
from pettrack_train.io.video.reader import Video
from pettrack_train.io.video.writer import write_clip
from pettrack_train.models.motion_inputs import MotionInputs
from pettrack_train.tracking.config import TrackConfig
from pettrack_train.tracking.motion.left_right import correct_leg_swaps
from pettrack_train.tracking.tracker import Tracker

# A wall hides all four legs, and a post passes in front of part of the horse.
_OCCLUDER_PROBABILITIES = {"none": 0.45, "wall": 0.35, "post": 0.2}
_WALL_TOP_KEYPOINTS = ("left_elbow", "right_elbow", "left_stifle", "right_stifle")
_WALL_SECONDS = 1.0
_WALL_SWEEP_FRAMES = 3  # an instant appearance would be detected as a cut
_MIN_TRACKED_FRACTION = 0.8  # of a clip's frames
_MAX_MEDIAN_ERROR = 0.25  # fraction of the horse's size; above it, the track is of another object


@dataclass(frozen=True)
class TrackedClip:
    """T frames, in the virtual cameras of :class:`MotionInputs`.

    Attributes:
        points: (T, P, 2) detected keypoints, as rays.
        confidence: (T, P).
        is_occluded: (T, P) whether the true keypoint is behind the occluder.
        keypoints_3d: (T, P, 3) ground truth.
    """

    points: np.ndarray
    confidence: np.ndarray
    is_occluded: np.ndarray
    keypoints_3d: np.ndarray


def _sample_occluder_boxes(
    rng: np.random.Generator,
    occluder: str,
    samples: list[ShardSample],
    skeleton: Skeleton,
    frame_rate: float,
) -> np.ndarray:
    """Return the (T, 4) integer corners of ``occluder``. A wall is centered in time."""
    points = np.array([sample.keypoints_2d[0] for sample in samples])
    (height, width), frame_count = samples[0].image.shape[:2], len(samples)
    boxes = np.tile([0.0, 0, 0, height], (frame_count, 1))
    if occluder == "wall":
        top_indices = [skeleton.keypoint_names.index(name) for name in _WALL_TOP_KEYPOINTS]
        wall_frames = _WALL_SECONDS * frame_rate
        elapsed = np.arange(frame_count) - (frame_count - wall_frames) / 2
        edges = np.column_stack([elapsed + 1 - wall_frames, elapsed + _WALL_SWEEP_FRAMES])
        boxes[:, ::2] = width * edges / _WALL_SWEEP_FRAMES
        boxes[:, 1] = np.median(points[:, top_indices, 1].mean(axis=1))
    elif occluder == "post":
        corner, extent = points.min(axis=(0, 1)), np.ptp(points, axis=(0, 1))
        path = np.linspace(rng.uniform(-0.1, 1.1), rng.uniform(-0.1, 1.1), frame_count)
        centers, half_width = corner[0] + extent[0] * path, extent[0] * rng.uniform(0.05, 0.22)
        boxes[:, ::2] = centers[:, None] + half_width * np.array([-1, 1])
        boxes[:, 1] = corner[1] + extent[1] * rng.uniform(-0.2, 0.4)
    return boxes.clip(0, (width, height) * 2).astype(int)


def write_occluded_clip(
    dataset: ShardDataset, compositor: Compositor, clip_index: int, occluder: str, path: Path
) -> tuple[list[ShardSample], np.ndarray]:
    """Write a clip as a video with audio, behind ``occluder``: ``none``, ``wall`` or ``post``.

    Returns:
        The clip's samples, and the (T, 4) corners of the occluder.
    """
    rng, clip = np.random.default_rng(clip_index), dataset.read_clip(clip_index)
    samples = dataset.read_clip_samples(clip_index, ("image", "K", "keypoints_2d", "keypoints_3d"))
    frame_rate = float(clip["frame_rate"])
    boxes = _sample_occluder_boxes(rng, occluder, samples, dataset.skeleton, frame_rate)
    images = np.array([compositor(sample) for sample in samples])
    texture = draw_background(rng, max(images.shape[1:3]))
    for image, (left, top, right, bottom) in zip(images, boxes, strict=True):
        image[top:bottom, left:right] = texture[top:bottom, left:right]
    write_clip(path, images, frame_rate, clip["sound"], int(clip["sound_rate"]))
    return samples, boxes


def track_clip(
    tracker: Tracker, dataset: ShardDataset, compositor: Compositor, clip_index: int
) -> TrackedClip | None:
    """Track a clip's first horse behind a random occluder. Return None if tracking fails."""
    rng = np.random.default_rng([clip_index, 1])
    occluder = rng.choice(list(_OCCLUDER_PROBABILITIES), p=list(_OCCLUDER_PROBABILITIES.values()))
    with tempfile.TemporaryDirectory() as temp_directory:
        path = Path(temp_directory, "clip.mp4")
        samples, boxes = write_occluded_clip(dataset, compositor, clip_index, occluder, path)
        camera = samples[0].K.astype(float)
        sequence = tracker.detect_and_associate(
            Video(path), TrackConfig(animals=1, focal=camera[0, 0])
        )
    if not sequence.estimates or len(sequence.estimates[0]) < _MIN_TRACKED_FRACTION * len(samples):
        return None
    estimates, frames = (
        correct_leg_swaps(sequence.estimates[0][:], tracker.skeleton),
        np.arange(len(samples)),
    )
    # In a gap, keypoints are interpolated and everything else is taken from the next detection.
    estimates = replace(
        estimates[estimates.frames.searchsorted(frames).clip(max=len(estimates) - 1)],
        keypoints_2d=interpolate_linear(estimates.keypoints_2d, estimates.frames, frames),
    )
    keypoints_3d = np.array([sample.keypoints_3d[0] for sample in samples], float)
    keypoints_3d = keypoints_3d[:, : len(tracker.skeleton.keypoint_names)]  # no surface points
    pixels = project_points(camera, keypoints_3d)
    if (
        np.median(np.abs(estimates.keypoints_2d - pixels))
        > _MAX_MEDIAN_ERROR * np.ptp(pixels, axis=1).mean()
    ):
        return None
    inputs = MotionInputs.from_detections(estimates, camera)
    return TrackedClip(
        inputs.points,
        inputs.confidence,
        is_occluded=((pixels >= boxes[:, None, :2]) & (pixels < boxes[:, None, 2:])).all(axis=2),
        keypoints_3d=keypoints_3d @ inputs.view_rotations.swapaxes(1, 2),
    )
