"""Read a directory of numbered images as a video."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from fractions import Fraction
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from pettrack_train.errors import PetTrackError
from pettrack_train.io.images.reader import find_images, read_image
from pettrack_train.io.video.container import validate_frame_size
from pettrack_train.io.video.decoder import DecodedFrame
from pettrack_train.io.video.packet_index import DEFAULT_FRAME_RATE


def list_numbered_frames(directory: str | Path) -> list[Path]:
    """List the images directly in ``directory`` with a number in their name, in natural order."""
    paths = (path for path in find_images(directory) if path.parent == Path(directory))
    return sorted((path for path in paths if len(_split_digits(path)) > 1), key=_split_digits)


def _split_digits(path: Path) -> list[str | int]:
    """Split the stem into alternating text and integers, so that 2 sorts before 10."""
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _compute_frame_offsets(paths: list[Path]) -> list[int]:
    """Return each image's time in frame intervals, so that missing numbers leave gaps.

    The counter is the number in the names that increases throughout, with the smallest range. If
    it never steps by 1, as with milliseconds, its usual smallest step is one interval. Names
    without such a counter are consecutive frames.
    """
    fields = zip(
        *([int(digits) for digits in re.findall(r"\d+", path.stem)] for path in paths), strict=False
    )
    candidates = ([after - before for before, after in pairwise(field)] for field in fields)
    steps = min((steps for steps in candidates if steps and min(steps) > 0), key=sum, default=None)
    if steps is None:
        return list(range(len(paths)))
    unit = 1 if 1 in steps else sorted(steps)[len(steps) // 10]
    return list(accumulate((max(round(step / unit), 1) for step in steps), initial=0))


class ImageSequence:
    """Numbered images, with the interface of ``VideoDecoder``.

    Timestamps follow the numbers. An image that is unreadable, or differs in size from the
    first, is a lost frame.
    """

    rate = DEFAULT_FRAME_RATE
    rate_assumed = True
    is_truncated = has_audio = False
    container_error_timestamp = None
    start_timestamp = Fraction(0)

    def __init__(self, directory: Path) -> None:
        self.paths = list_numbered_frames(directory)
        first = next(
            (pixels for pixels in map(_read_pixels, self.paths) if pixels is not None), None
        )
        if first is None:
            raise PetTrackError(f"{directory} contains no numbered frames that can be read")
        self.size = first.shape[1], first.shape[0]
        validate_frame_size(directory, *self.size)
        self.metadata: dict[str, str] = {}
        self.frame_count = len(self.paths)
        self._timestamps = [offset / self.rate for offset in _compute_frame_offsets(self.paths)]
        self.last_timestamp = self._timestamps[-1]

    def count_frames_before(self, timestamp: Fraction) -> int:
        """Return the number of frames that precede ``timestamp``, in seconds."""
        return bisect_left(self._timestamps, timestamp)

    def read(self, first: int = 0) -> Iterator[DecodedFrame]:
        """Yield the frames in order, starting at the frame index ``first``."""
        for index, pixels in enumerate(map(_read_pixels, self.paths[first:]), start=first):
            is_valid = pixels is not None and pixels.shape[1::-1] == self.size
            yield DecodedFrame(self._timestamps[index], pixels if is_valid else None, not is_valid)


def _read_pixels(path: Path) -> np.ndarray | None:
    try:
        return read_image(path).pixels
    except PetTrackError:
        return None
