"""Two orthographic views of an animal on its ground plane: a three-quarter view and a top view."""

from collections import deque
from dataclasses import dataclass
from itertools import compress

import cv2
import numpy as np

from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.skeleton import TRUNK
from pettrack_train.core.world import PAWS
from pettrack_train.io.annotations.keypoint_sets import KeypointSet
from pettrack_train.visualization.skeletons import Color, get_keypoint_color
from pettrack_train.visualization.video_skeletons import (
    SUBPIXEL_BITS,
    SkeletonDrawer,
    draw_circles,
    draw_label,
    draw_lines,
    to_fixed_point,
)

_AZIMUTH = np.radians(90 - 28)  # of the three-quarter view, from the animal's heading
_ELEVATION = np.radians(18)
_HEADING_TIME_CONSTANT = 1.0  # seconds
_VIEW_WIDTHS = (1.15, 1.8)  # of the two views, in lengths of the animal at rest
# Metres. The spacing that is nearest to a third of the withers height is used.
_GRID_SPACINGS = np.array([0.05, 0.1, 0.25, 0.5, 1])
_GROUND_COLOR = (52, 60, 58)
_GRID_COLOR = (88, 98, 94)
_SHADOW_COLOR = (24, 26, 28)
_MAX_FOOTPRINTS = 24


@dataclass(frozen=True)
class _OrthographicCamera:
    """Maps ``width`` metres around ``center`` to ``size`` pixels. ``axes`` (3, 2): right, down."""

    center: np.ndarray
    axes: np.ndarray
    width: float
    size: int

    def project_points(self, points: np.ndarray) -> np.ndarray:
        """Return the pixels (..., 2) of world ``points`` (..., 3)."""
        return ((points - self.center) @ self.axes / self.width + 0.5) * self.size

    def project_ground_points(self, points: np.ndarray) -> np.ndarray:
        """Return the pixels of the ground vertically below ``points``."""
        return self.project_points(points * (1, 1, 0))


class WorldView:
    """Draws the views of one animal. It keeps state, so frames must be drawn in order."""

    def __init__(self, sequence: PoseSequence, animal: int, keypoint_set: KeypointSet) -> None:
        assert sequence.world is not None
        self._sequence, self._world = sequence, sequence.world
        self._animal, self._body = animal, sequence.bodies[animal]
        self._keypoint_set = keypoint_set
        spacing_errors = np.abs(np.log(3 * _GRID_SPACINGS / self._body.withers_height))
        self._grid_spacing = _GRID_SPACINGS[spacing_errors.argmin()]
        self._footprints = deque[tuple[np.ndarray, Color]](maxlen=_MAX_FOOTPRINTS)
        self._drawer = SkeletonDrawer(keypoint_set.names, keypoint_set.edges, outline=False)
        self._previous_frame: int | None = None
        self._heading, self._camera_side = np.zeros(2), 1.0

    def draw(self, canvas: np.ndarray, frame: int) -> None:
        """Draw both views of ``frame`` on ``canvas`` (2 * size, size, 3), one above the other."""
        frames, height = slice(frame, frame + 1), self._body.withers_height
        points_camera = self._sequence.keypoints_3d[frames, self._animal].astype(float)
        points = self._world.transform_points(points_camera, frames)[0]
        self._update_state(frame, points, self._world.transform_points(np.zeros((1, 3)), frames)[0])
        azimuth = np.arctan2(*self._heading[::-1]) + self._camera_side * _AZIMUTH
        to_viewer = np.array([np.cos(azimuth), np.sin(azimuth), 0])
        right = np.array([-to_viewer[1], to_viewer[0], 0])
        tilted_up = np.array([0, 0, np.cos(_ELEVATION)]) - np.sin(_ELEVATION) * to_viewer
        center = points[TRUNK].mean(axis=0)
        # The view follows the animal upwards only when it is well above the ground.
        center[2] = max(0.5 * height, center[2] - 0.8 * height)
        is_grounded, size = self._world.grounded[frame], canvas.shape[1]
        title = f"{100 * self._grid_spacing:g} cm grid" if is_grounded else "no ground"
        keypoints = self._keypoint_set.blend_keypoints(points, self._body.species)
        for panel, up, width, label in (
            (canvas[:size], tilted_up, _VIEW_WIDTHS[0], title),
            (canvas[size:], -to_viewer, _VIEW_WIDTHS[1], "from above"),
        ):
            width *= np.ptp(self._body.rest, axis=0).max()
            camera = _OrthographicCamera(center, np.column_stack([right, -up]), width, size)
            if is_grounded:
                self._draw_ground(panel, camera, keypoints)
            self._drawer.draw(panel, camera.project_points(keypoints))
            draw_label(panel, f"{self._animal + 1}: {label}")

    def _update_state(self, frame: int, points: np.ndarray, camera_position: np.ndarray) -> None:
        """Smooth the heading and record new footprints. A cut resets both, and the viewed side."""
        sequence, previous = self._sequence, self._previous_frame
        heading = (points[TRUNK][-1] - points[0])[:2]
        is_new_contact = self._world.contacts[frame, self._animal]
        if previous is None or sequence.shots[previous] != sequence.shots[frame]:
            self._footprints.clear()
            self._heading, to_camera = heading, camera_position - points[0]
            self._camera_side = np.copysign(
                1, heading[0] * to_camera[1] - heading[1] * to_camera[0]
            )
        else:
            elapsed = sequence.timestamps[frame] - sequence.timestamps[previous]
            self._heading += min(elapsed / _HEADING_TIME_CONSTANT, 1) * (heading - self._heading)
            is_new_contact = is_new_contact & ~self._world.contacts[previous, self._animal]
        self._footprints += [
            (points[sequence.skeleton.keypoint_names.index(name)], get_keypoint_color(name))
            for name in compress(PAWS, is_new_contact)
        ]
        self._previous_frame = frame

    def _draw_ground(
        self, panel: np.ndarray, camera: _OrthographicCamera, keypoints: np.ndarray
    ) -> None:
        """Draw the grid, the shadow of the skeleton and the recent footprints."""
        lines = _create_grid_lines(camera.center, self._grid_spacing, camera.width)
        lines = camera.project_ground_points(lines)
        hull = cv2.convexHull(to_fixed_point(lines.reshape(-1, 2)))
        cv2.fillConvexPoly(panel, hull, _GROUND_COLOR, shift=SUBPIXEL_BITS)
        draw_lines(panel, lines, _GRID_COLOR)
        shadow = camera.project_ground_points(keypoints)[self._drawer.edges]
        draw_lines(panel, shadow, _SHADOW_COLOR, 2)
        for color in sorted({color for _, color in self._footprints}):
            positions = np.array([point for point, other in self._footprints if other == color])
            centers = camera.project_ground_points(positions)
            draw_circles(panel, centers, max(camera.size // 70, 2), color)


def _create_grid_lines(center: np.ndarray, spacing: float, radius: float) -> np.ndarray:
    """Return the end points (N, 2, 3) of the world's grid lines in a square around ``center``."""
    count = int(radius / spacing)
    along_y = np.zeros((2 * count + 1, 2, 3))
    along_y[..., 0] = spacing * np.arange(-count, count + 1)[:, None]
    along_y[..., 1] = -radius, radius
    lines = np.stack([along_y, along_y[..., [1, 0, 2]]]) + center
    for axis in (0, 1):
        lines[axis, ..., axis] += spacing * np.round(center[axis] / spacing) - center[axis]
    return lines.reshape(-1, 2, 3)
