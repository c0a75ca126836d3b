"""Sparse background flow: one Shi-Tomasi corner per grid cell, tracked by Lucas-Kanade.

Flow is computed in a downsampled *working image*, and stored in the frame's own pixels.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from pettrack_train.core.disk_array import FrameArray
from pettrack_train.core.time_series import iter_blocks

_WORKING_SIZE = 480  # pixels, longer side
_GRID_ROWS, _GRID_COLUMNS = 8, 10
CORNER_COUNT = _GRID_ROWS * _GRID_COLUMNS
_BOX_MARGIN = 0.08  # excluded around an animal, in longer sides of its box
_MIN_CORNER_RESPONSE = 2e-6
# The forward-backward error must be under the sum of an absolute and a relative tolerance.
_ABSOLUTE_TOLERANCE = 0.3  # working pixels
_RELATIVE_TOLERANCE = 0.05  # of the displacement
_WINDOW_SIZE = (15, 15)
_PYRAMID_LEVELS = 4
_MAX_STATIC_FLOW = 0.15  # working pixels per frame
_MIN_STATIC_FRACTION = 0.9  # of the frames


class BackgroundFlow:
    """Computes the flow outside the animals' boxes. Frames must arrive in order."""

    def __init__(self) -> None:
        self._previous_image: np.ndarray | None = None
        self._corners = np.zeros((0, 2), np.float32)

    def step(self, image: np.ndarray, boxes: Sequence[np.ndarray]) -> np.ndarray:
        """Process the next RGB ``image``, with the corners of its animals' ``boxes``.

        Returns:
            (CORNER_COUNT, 4): each corner's position in the previous frame and its displacement,
            in pixels. Unused rows are NaN.
        """
        size = np.array(image.shape[1::-1])
        working_size = np.maximum(size / get_flow_scale(image.shape[:2]), 2 * _GRID_COLUMNS)
        working_size = working_size.round().astype(int)
        stride = max(1, size.max() // (2 * _WORKING_SIZE))
        gray = cv2.cvtColor(image[::stride, ::stride], cv2.COLOR_RGB2GRAY)
        gray = cv2.resize(gray, working_size.tolist(), interpolation=cv2.INTER_AREA)
        scale, flow = size / working_size, np.full((CORNER_COUNT, 4), np.nan, np.float16)
        if self._previous_image is not None and len(self._corners):
            starts, displacements = _track_corners(self._previous_image, gray, self._corners)
            flow[: len(starts)] = np.hstack([(starts + 0.5) * scale - 0.5, displacements * scale])
        self._previous_image = gray
        self._corners = _detect_corners(gray, [box / np.tile(scale, 2) for box in boxes])
        return flow


def is_camera_static(flow: FrameArray, image_size: Sequence[int]) -> bool:
    """Return whether most corners of ``flow`` (T, CORNER_COUNT, 4) rest in nearly all frames."""
    limit, is_static = _MAX_STATIC_FLOW * get_flow_scale(image_size), []
    for block in iter_blocks(flow.shape[0]):
        distances = np.abs(flow[block][..., 2:]).max(axis=2)
        is_static += ((distances < limit).sum(axis=1) > (distances >= limit).sum(axis=1)).tolist()
    return len(is_static) > 1 and bool(np.mean(is_static[1:]) >= _MIN_STATIC_FRACTION)


def get_flow_scale(image_size: Sequence[int]) -> float:
    """Return the number of frame pixels per working pixel."""
    return max(max(image_size) / _WORKING_SIZE, 1)


def _detect_corners(gray: np.ndarray, boxes: Sequence[np.ndarray]) -> np.ndarray:
    """Return each grid cell's strongest corner outside ``boxes``, detected at half resolution."""
    response = cv2.cornerMinEigenVal(cv2.pyrDown(gray), blockSize=5)
    for box in boxes:
        margin = _BOX_MARGIN * (box[2:] - box[:2]).max() * np.array([-1, -1, 1, 1])
        left, top, right, bottom = ((box + margin) / 2).clip(0).astype(int)
        response[top : bottom + 1, left : right + 1] = 0
    height, width = np.array(response.shape) // (_GRID_ROWS, _GRID_COLUMNS)
    cells = response[: _GRID_ROWS * height, : _GRID_COLUMNS * width]
    cells = cells.reshape(_GRID_ROWS, height, _GRID_COLUMNS, width).swapaxes(1, 2)
    cells = cells.reshape(CORNER_COUNT, -1)
    y, x = np.divmod(cells.argmax(axis=1), width)
    row, column = np.divmod(np.arange(CORNER_COUNT), _GRID_COLUMNS)
    corners = 2 * np.column_stack([column * width + x, row * height + y])
    return np.asarray(corners[cells.max(axis=1) > _MIN_CORNER_RESPONSE], np.float32)


def _track_corners(
    previous: np.ndarray, current: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``starts`` that pass a forward-backward check, and their displacements."""
    ends, forward_status, _ = cv2.calcOpticalFlowPyrLK(
        previous, current, starts, starts.copy(), winSize=_WINDOW_SIZE, maxLevel=_PYRAMID_LEVELS
    )
    returns, backward_status, _ = cv2.calcOpticalFlowPyrLK(
        current, previous, ends, ends.copy(), winSize=_WINDOW_SIZE, maxLevel=_PYRAMID_LEVELS
    )
    displacements = ends - starts
    tolerance = _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * np.linalg.norm(displacements, axis=1)
    is_valid = np.logical_and(forward_status, backward_status).ravel()
    is_valid &= np.linalg.norm(returns - starts, axis=1) < tolerance
    return starts[is_valid], displacements[is_valid]
