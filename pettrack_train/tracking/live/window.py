"""The preview window of ``live``. It uses Tk, because the headless OpenCV build has no GUI."""

import cv2
import numpy as np

from pettrack_train.core.skeleton import Skeleton
from pettrack_train.errors import PetTrackError
from pettrack_train.tracking.live.result import LiveFrame
from pettrack_train.visualization.skeletons import draw_skeleton

_MAX_SIDE_PIXELS = 960


class PreviewWindow:
    """Displays frames with their skeletons. Closing it, Q or Escape clears ``is_open``."""

    def __init__(self) -> None:
        try:
            import tkinter
        except ImportError as error:
            raise PetTrackError(
                "--window requires a Python with Tk; on Debian and Ubuntu, install python3-tk"
            ) from error
        try:
            self._root = tkinter.Tk()
        except tkinter.TclError as error:
            raise PetTrackError(f"--window cannot open a window: {error}") from error
        self.is_open = True
        self._image = tkinter.PhotoImage(master=self._root)
        tkinter.Label(self._root, image=self._image, borderwidth=0).pack()
        self._root.protocol("WM_DELETE_WINDOW", self._request_close)
        for key in ("q", "Q", "<Escape>"):
            self._root.bind(key, self._request_close)

    def show_frame(self, frame: LiveFrame, skeleton: Skeleton) -> None:
        """Display ``frame``, and process pending window events."""
        pixels = _draw_poses(frame, skeleton)
        height, width = pixels.shape[:2]
        self._image.configure(
            data=f"P6 {width} {height} 255 ".encode() + pixels.tobytes(), format="ppm"
        )
        self._root.title(f"PetTrack: frame {frame.number}, {1000 * frame.latency:.0f} ms")
        self._root.update()

    def close(self) -> None:
        """Destroy the window."""
        self._root.destroy()

    def _request_close(self, *_: object) -> None:
        self.is_open = False


def _draw_poses(frame: LiveFrame, skeleton: Skeleton) -> np.ndarray:
    scale = min(_MAX_SIDE_PIXELS / max(frame.pixels.shape[:2]), 1)
    canvas = cv2.resize(frame.pixels, None, fx=scale, fy=scale)
    for track_id, pose in frame.animals.items():
        canvas = draw_skeleton(
            canvas,
            (pose.keypoints_2d + 0.5) * scale - 0.5,
            skeleton.keypoint_names,
            skeleton.edges,
            pose.confidence,
            bbox=pose.bbox * scale,
            label=f"{track_id} {pose.species}",
        )
    return canvas
