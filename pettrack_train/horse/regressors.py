"""The interface of horse models, and its implementation for the motion network."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from pettrack_train.core.disk_array import DiskArray, FrameArray
from pettrack_train.core.estimates import EstimateStore
from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.shaped_body import get_skeleton
from pettrack_train.core.world import PAWS
from pettrack_train.gait.audio_alignment import AUDIO_DISABLED, AudioAlignment, align_audio
from pettrack_train.gait.onsets import detect_video_onsets
from pettrack_train.io.video.reader import Video
from pettrack_train.models.motion_inputs import MotionInputs
from pettrack_train.runtime.motion_model import SequenceModel
from pettrack_train.tracking.motion.fitting import place_keypoints

_MIN_HOOF_CONFIDENCE = 0.3  # below it, a touch-down is the network's extrapolation


@dataclass(frozen=True)
class HorseFit:
    """A regressor's output for the N rows of one horse's ``EstimateStore``.

    The first four attributes are those of :class:`MotionEstimate`.
    """

    shape: np.ndarray
    pose: FrameArray
    orientation: FrameArray
    root: FrameArray | None
    alignment: AudioAlignment


class Regressor(Protocol):
    """A horse model.

    Attributes:
        body_model: the arrays of its parametric body model.
        pose_model_directory: the pose model that produced its training crops, if it uses crops.
    """

    body_model: dict[str, np.ndarray]
    pose_model_directory: Path | None

    def fit_horses(self, sequence: PoseSequence, video: Video, use_audio: bool) -> list[HorseFit]:
        """Return the parameters of each track in ``sequence.estimates``."""


class SequenceRegressor:
    """Runs the motion network on keypoints, and again with audio if that matches the hooves."""

    pose_model_directory: Path | None = None

    def __init__(self, model: SequenceModel) -> None:
        self._model = model
        self.body_model = model.body_model

    def fit_horses(self, sequence: PoseSequence, video: Video, use_audio: bool) -> list[HorseFit]:
        """Return the parameters of each track in ``sequence.estimates``."""
        onsets = detect_video_onsets(video, sequence.timestamps) if use_audio else None
        fits = [self.fit_horse(store, sequence.camera, onsets) for store in sequence.estimates]
        disabled = AudioAlignment(ignored=AUDIO_DISABLED)
        return fits if use_audio else [replace(fit, alignment=disabled) for fit in fits]

    def fit_horse(
        self, store: EstimateStore, camera: np.ndarray, onsets: np.ndarray | None
    ) -> HorseFit:
        """Estimate one horse's motion, and align the audio ``onsets`` with its touch-downs."""
        fit, touch_downs, distance = self._run_network(store, camera, None)
        alignment = align_audio(touch_downs, onsets, distance)
        if self._model.uses_audio and not alignment.ignored:
            fit = replace(self._run_network(store, camera, alignment.onsets)[0], shape=fit.shape)
        return replace(fit, alignment=alignment)

    def _run_network(
        self, store: EstimateStore, camera: np.ndarray, onsets: np.ndarray | None
    ) -> tuple[HorseFit, list[np.ndarray], float]:
        """Return the fit, each limb's visible touch-downs, and the camera distance in metres."""
        skeleton = get_skeleton(self.body_model)
        pose = DiskArray((len(skeleton.joint_names) - 1, 3), float)
        orientation = DiskArray((3, 3), float)
        shapes, weights, depths = [], [], []
        touch_downs: list[list[float]] = [[] for _ in PAWS]
        for window, keep_mask in store.iter_windows():
            motion = self._model.predict(MotionInputs.from_detections(window, camera), onsets)
            selected = window[keep_mask]
            pose.append(motion.pose[keep_mask])
            orientation.append(motion.orientation[keep_mask])
            shapes.append(motion.shape)
            weights.append(selected.scores.sum())
            depths.append(place_keypoints(selected[:1], camera).keypoints_3d[0, 0, 2])
            for name, times, limb_times in zip(PAWS, motion.touch_downs, touch_downs, strict=True):
                confidence = selected.confidence[:, skeleton.keypoint_names.index(name)]
                confidence = np.interp(times, selected.timestamps, confidence, left=0, right=0)
                limb_times.extend(times[confidence > _MIN_HOOF_CONFIDENCE])
        shape = np.average(shapes, axis=0, weights=weights)
        return (
            HorseFit(shape, pose, orientation, None, AudioAlignment()),
            list(map(np.array, touch_downs)),
            float(np.median(depths) * self.body_model["withers_height"]),
        )
