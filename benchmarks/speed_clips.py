"""The clips on which speed is measured, all made from the start of one video."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

import pettrack_train as pettrack
from pettrack_train.io.video.reader import Video
from pettrack_train.io.video.writer import write_clip

SIZE, SIZE_4K = (640, 360), (3840, 2160)
COPY_COUNT, LENGTH_FACTOR = 5, 10


def render_dog_video(directory: Path, frames: int) -> Path:
    """Render the default input, a clip of a dog, and return its path."""
    options = {"clip_frames": frames, "size": SIZE, "animals": ["dog"], "seed": 1}
    pettrack.generate(directory / "dog", frames, **options)
    pettrack.export_dataset(directory / "dog", directory / "dog-video", "video")
    return next((directory / "dog-video").iterdir())


@dataclass(frozen=True)
class Footage:
    """Frames of 640 x 360. Each method writes a file and returns its path."""

    frames: Sequence[np.ndarray]
    rate: float

    @classmethod
    def from_video(cls, path: Path, max_frames: int) -> Footage:
        """Return a video's first frames, letterboxed to 640 x 360."""
        video = Video(path)
        images = (Image.fromarray(frame.pixels) for frame in islice(video.frames(), max_frames))
        return cls([np.array(ImageOps.pad(image, SIZE)) for image in images], float(video.rate))

    def write_baseline(self, path: Path) -> Path:
        return self._write_video(path, self.frames)

    def write_photo(self, path: Path) -> Path:
        Image.fromarray(self.frames[len(self.frames) // 2]).save(path)
        return path

    def write_4k(self, path: Path) -> Path:
        return self._write_video(path, (cv2.resize(frame, SIZE_4K) for frame in self.frames))

    def write_long(self, path: Path, length_factor: int = LENGTH_FACTOR) -> Path:
        """Write the frames ``length_factor`` times, alternating direction to avoid cuts."""
        return self._write_video(path, self._loop_frames(0, length_factor * len(self.frames)))

    def write_grid(self, path: Path) -> Path:
        """Write five copies in two rows, each with a different time offset."""
        count, blank = len(self.frames), np.zeros_like(self.frames[0])
        copies = [self._loop_frames(k * count // COPY_COUNT, count) for k in range(COPY_COUNT)]
        grids = (
            np.vstack([np.hstack(cells[:3]), np.hstack([*cells[3:], blank])])
            for cells in zip(*copies, strict=True)
        )
        return self._write_video(path, grids)

    def _loop_frames(self, start: int, count: int) -> Iterable[np.ndarray]:
        return islice(cycle([*self.frames, *self.frames[-2:0:-1]]), start, start + count)

    def _write_video(self, path: Path, images: Iterable[np.ndarray]) -> Path:
        write_clip(path, images, self.rate, np.zeros(0, np.int16), 16_000)
        return path
