"""Run a horse motion network in ONNX Runtime, with overlap-add over sliding windows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pettrack_train.core.body_model import load_body_model
from pettrack_train.core.camera import MIRROR_BODY, MIRROR_CAMERA
from pettrack_train.core.interpolation import interpolate_linear
from pettrack_train.core.kinematics import project_to_rotations
from pettrack_train.core.time_series import compute_frame_interval
from pettrack_train.errors import PetTrackError
from pettrack_train.models.horse_description import BODY_FILENAME, read_horse_description
from pettrack_train.models.motion_inputs import (
    FRAME_RATE,
    WINDOW_FRAMES,
    MotionInputs,
    compute_onset_features,
    is_facing_left,
    mirror_keypoints,
)
from pettrack_train.runtime.onnx_session import open_session

GRAPH_FILENAME = "network.onnx"
_HOP_FRAMES = WINDOW_FRAMES // 4
_MAX_UPSAMPLING = 8  # keeps the cost of a time-lapse proportional to its frame count
_LIMB_FLIP_INDEX = [1, 0, 3, 2]
# A touch-down needs a phase vector of this norm, and a phase step below this many radians.
_MIN_PHASE_NORM = 0.6
_MAX_PHASE_STEP = 2


@dataclass(frozen=True)
class MotionEstimate:
    """The body model's parameters for T frames of one horse.

    Attributes:
        shape: (S,) blendshape coefficients.
        pose: (T, J - 1, 3) rotation vectors relative to the parent joint.
        orientation: (T, 3, 3) root rotations in camera axes.
        touch_downs: for each limb, its touch-down times in seconds, if the network gives them.
        root: (T, 3) in camera space and model units, if the network gives it.
    """

    shape: np.ndarray
    pose: np.ndarray
    orientation: np.ndarray
    touch_downs: tuple[np.ndarray, ...] = ()
    root: np.ndarray | None = None


def _create_time_grid(timestamps: np.ndarray) -> np.ndarray:
    """Return uniform times near ``FRAME_RATE``, at a multiple or a fraction of the frame rate."""
    interval = compute_frame_interval(timestamps)
    ratio = interval * FRAME_RATE
    step = (
        interval / min(round(ratio), _MAX_UPSAMPLING) if ratio > 1 else interval * round(1 / ratio)
    )
    return timestamps[0] + step * np.arange(np.ceil(np.ptp(timestamps) / step - 1e-3) + 1)


def _find_touch_downs(timestamps: np.ndarray, phase: np.ndarray) -> np.ndarray:
    """Return the times at which the angle of the ``phase`` vectors (T, 2) rises through zero."""
    angles = np.arctan2(phase[:, 1], phase[:, 0])
    steps = np.diff(angles)
    is_confident = np.hypot(*phase.T) > _MIN_PHASE_NORM
    is_crossing = (angles[:-1] < 0) & (angles[1:] >= 0) & (steps < _MAX_PHASE_STEP)
    rows = np.flatnonzero(is_crossing & is_confident[1:] & is_confident[:-1])
    return timestamps[rows] - angles[rows] / steps[rows] * np.diff(timestamps)[rows]


class SequenceModel:
    """A trained motion network and its ``body_model``."""

    def __init__(self, model_directory: Path) -> None:
        description = read_horse_description(model_directory)
        if not description.get("finished"):
            raise PetTrackError(
                f"{model_directory} has not finished training; repeat its command to resume"
            )
        self.body_model = load_body_model(model_directory / BODY_FILENAME)
        self.uses_audio = bool(description["settings"].get("hearing"))
        graph_path = model_directory / GRAPH_FILENAME
        try:
            self._session = open_session(graph_path.read_bytes(), threads=1)
        except Exception as error:  # ONNX Runtime's errors have no common base class
            raise PetTrackError(f"{graph_path} is missing or damaged") from error

    def _run_window(self, features: dict[str, np.ndarray], start: int) -> list[np.ndarray]:
        """Return per-frame shape, pose, orientation and limb phases for the window at ``start``."""
        rows, flip_index = start + np.arange(WINDOW_FRAMES), self.body_model["flip_index"]
        window = {name: values.take(rows, axis=0, mode="clip") for name, values in features.items()}
        window["present"] = rows < len(features["points"])
        if is_mirrored := is_facing_left(window["points"][window["present"]]):
            window["points"] = mirror_keypoints(window["points"], flip_index)
            window["confidence"] = window["confidence"][:, flip_index]
        batch = {name: values[None].astype(np.float32) for name, values in window.items()}
        shape, pose, orientation, phases = (output[0] for output in self._session.run(None, batch))
        if is_mirrored:
            pose = pose[:, flip_index[1 : 1 + pose.shape[1]] - 1] * -MIRROR_BODY
            orientation = MIRROR_CAMERA[:, None] * orientation * MIRROR_BODY
            phases = phases[:, _LIMB_FLIP_INDEX]
        return [np.tile(shape, (WINDOW_FRAMES, 1)), pose, orientation, phases]

    def predict(self, inputs: MotionInputs, onsets: np.ndarray | None = None) -> MotionEstimate:
        """Estimate the motion in one segment. ``onsets`` are seconds on the video's clock."""
        grid = _create_time_grid(inputs.timestamps)
        features = {
            "points": interpolate_linear(inputs.points, inputs.timestamps, grid),
            "confidence": interpolate_linear(inputs.confidence, inputs.timestamps, grid),
            "beats": compute_onset_features(grid, onsets if self.uses_audio else None),
        }
        last_start = max(len(grid) - WINDOW_FRAMES, 0)
        # A Hann taper favours each window's centre, which has context on both sides.
        taper = np.hanning(WINDOW_FRAMES + 2)[1:-1]
        sums: list[np.ndarray] = []
        for start in [*range(0, last_start, _HOP_FRAMES), last_start]:
            outputs = [np.ones(WINDOW_FRAMES), *self._run_window(features, start)]
            sums = sums or [np.zeros((last_start + WINDOW_FRAMES, *o.shape[1:])) for o in outputs]
            for total, output in zip(sums, outputs, strict=True):
                total[start : start + WINDOW_FRAMES] += (output.T * taper).T
        shape, pose, orientation, phases = ((s.T / sums[0]).T[: len(grid)] for s in sums[1:])
        orientation = project_to_rotations(interpolate_linear(orientation, grid, inputs.timestamps))
        return MotionEstimate(
            shape=shape.mean(axis=0),
            pose=interpolate_linear(pose, grid, inputs.timestamps),
            orientation=inputs.view_rotations.swapaxes(1, 2) @ orientation,
            touch_downs=tuple(_find_touch_downs(grid, phase) for phase in phases.swapaxes(0, 1)),
        )
