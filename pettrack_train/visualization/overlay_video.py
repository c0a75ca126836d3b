"""``overlay.mp4``: poses on the video's frames, with world-space panels beside them."""

from collections.abc import Callable, Iterator
from itertools import compress, islice
from pathlib import Path

import cv2
import numpy as np

from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.progress import show_progress
from pettrack_train.core.threads import ThreadPool, resolve_thread_count
from pettrack_train.io.annotations.keypoint_sets import KeypointSet
from pettrack_train.io.video.reader import Video
from pettrack_train.io.video.writer import FAST_ENCODER_OPTIONS, TimedImage, write_video_like
from pettrack_train.visualization.skeletons import PANEL_COLOR
from pettrack_train.visualization.video_skeletons import SkeletonDrawer, draw_label
from pettrack_train.visualization.world_view import WorldView

# Draws in place on (canvas, frame index, scale of the canvas relative to the video).
type Painter = Callable[[np.ndarray, int, float], None]

_IMAGE_SIZE_RANGE = (640, 1280)  # pixels, of the longer side
_MAX_PANEL_SIZE = 360  # pixels
_MAX_PANEL_COLUMNS = 2
_PREFETCH_FRAMES = 4


def make_skeleton_painter(sequence: PoseSequence, keypoint_set: KeypointSet) -> Painter:
    """Return a painter that draws each animal's 2D skeleton, ID and species."""
    drawer = SkeletonDrawer(keypoint_set.names, keypoint_set.edges)

    def paint_skeletons(canvas: np.ndarray, frame: int, scale: float) -> None:
        for animal in np.flatnonzero(sequence.present[frame]):
            species = sequence.bodies[animal].species
            pixels = keypoint_set.blend_keypoints(sequence.keypoints_2d[frame, animal], species)
            confidence = keypoint_set.blend_confidence(sequence.confidence[frame, animal], species)
            drawer.draw(canvas, (pixels + 0.5) * scale - 0.5, confidence)
            corner = np.nan_to_num(sequence.bbox[frame, animal, :2]) * scale
            draw_label(canvas, f"{animal + 1} {species}", corner.tolist())

    return paint_skeletons


def write_overlay(
    video: Video,
    sequence: PoseSequence,
    keypoint_set: KeypointSet,
    paint: Painter,
    output_directory: Path,
    threads: int | None = None,
) -> None:
    """Write ``overlay.mp4`` with the timing and audio of ``video``.

    With more than one of ``threads``, decoding, drawing and encoding run concurrently.
    """
    scale = float(np.clip(max(video.size), *_IMAGE_SIZE_RANGE) / max(video.size))
    width, height = (4 * int(np.ceil(side * scale / 4)) for side in video.size)
    panel_size = min(height // 2, _MAX_PANEL_SIZE)
    animals = range(len(sequence.bodies) if sequence.world else 0)
    views = [WorldView(sequence, animal, keypoint_set) for animal in animals]
    column_count = min(max(len(views), 1), _MAX_PANEL_COLUMNS)
    blank = np.full((height, width + column_count * panel_size, 3), PANEL_COLOR, np.uint8)

    def draw_frames(images: Iterator[TimedImage]) -> Iterator[TimedImage]:
        for (timestamp, pixels), frame in zip(images, range(sequence.frame_count), strict=False):
            canvas = blank.copy()
            image = canvas[: pixels.shape[0], : pixels.shape[1]]
            image[:] = pixels
            paint(image, frame, scale)
            present_views = compress(views, sequence.present[frame])
            for column, view in enumerate(islice(present_views, column_count)):
                left = width + column * panel_size
                view.draw(canvas[: 2 * panel_size, left : left + panel_size], frame)
            # Every text differs, so draw_label's cache would not help.
            text, font = f"frame {sequence.first_frame + frame}", cv2.FONT_HERSHEY_SIMPLEX
            panels = canvas[:, width:]
            cv2.putText(panels, text, (4, height - 6), font, 0.4, (255, 255, 255), 1, cv2.LINE_AA)
            yield timestamp, canvas

    with ThreadPool(resolve_thread_count(threads)) as pool:
        resized = ((f.timestamp, _resize_image(f.pixels, scale)) for f in video.frames())
        drawn = pool.prefetch(
            draw_frames(pool.prefetch(resized, _PREFETCH_FRAMES)), _PREFETCH_FRAMES
        )
        frames = show_progress(drawn, "Drawing", sequence.frame_count)
        write_video_like(output_directory / "overlay.mp4", frames, video, FAST_ENCODER_OPTIONS)


def _resize_image(pixels: np.ndarray, scale: float) -> np.ndarray:
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return pixels if scale == 1 else cv2.resize(pixels, None, None, scale, scale, method)
