"""Either kind of horse model applied to a clip's crops, so that both are evaluated alike.

An estimator is called with a clip and its (T, H, W, 3) crops. It reads only the clip's times,
boxes, prompts and sound, and never its keypoints, masks or ground truth.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from pettrack_train.core.camera import create_intrinsics, pixels_to_rays
from pettrack_train.core.crops import unit_to_pixels
from pettrack_train.core.paths import StrPath
from pettrack_train.core.spectrogram import compute_log_mel
from pettrack_train.gait.onsets import detect_onsets
from pettrack_train.horse.motion import estimate_body_motion
from pettrack_train.models.clhop_settings import CROP_SIZE
from pettrack_train.models.horse_description import BODY_FILENAME
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.clhop.parameters import CameraBodies, pose_in_camera
from pettrack_train.runtime.motion_model import SequenceModel
from pettrack_train.runtime.torch_clhop import ClhopRunner
from pettrack_train.tracking.motion.fitting import stack_estimates
from pettrack_train.tracking.tracker import Tracker
from pettrack_train.training.clhop.clips import Clip


class ClhopEstimator:
    """A CLHOP model, with a separate shape for each frame."""

    def __init__(
        self,
        model_directory: Path,
        marker_regressor: np.ndarray | None,
        device: str,
        backbone: StrPath | None,
    ) -> None:
        self._runner = ClhopRunner(model_directory, device, backbone)
        self.body = BodyModelLayer(self._runner.body_path, marker_regressor)

    def __call__(self, clip: Clip, crops: np.ndarray) -> CameraBodies:
        features = self._runner.encode_crops(crops, clip.prompts)
        log_mel = compute_log_mel(clip.sound, clip.times[-1])
        parameters = self._runner.predict_segment(features, clip.boxes, clip.times, log_mel)
        return pose_in_camera(self.body, parameters, torch.from_numpy(clip.boxes).float())


class SequenceEstimator:
    """A sequence model on the keypoints that the packaged tracker detects in each crop."""

    def __init__(
        self,
        model_directory: Path,
        marker_regressor: np.ndarray | None,
        device: str,
        backbone: StrPath | None,
    ) -> None:
        self._model = SequenceModel(model_directory)
        self.body = BodyModelLayer(model_directory / BODY_FILENAME, marker_regressor)
        self._pose_estimator = Tracker(device=device, backbone=backbone).estimator

    def __call__(self, clip: Clip, crops: np.ndarray) -> CameraBodies:
        detections = []
        for crop, box, prompt in zip(crops, clip.boxes, clip.prompts, strict=True):
            focal = CROP_SIZE / box[2]
            camera = create_intrinsics(focal, (CROP_SIZE - 1) / 2 - focal * box[:2])
            (detection,) = self._pose_estimator.estimate_poses(
                crop, [unit_to_pixels(prompt, CROP_SIZE)], camera
            )
            detections.append(replace(detection, points=pixels_to_rays(camera, detection.points)))
        estimates = stack_estimates(detections, range(len(crops)), clip.times.tolist())
        # The keypoints are rays, so the intrinsics are the identity.
        motion = estimate_body_motion(self._model, estimates, np.eye(3), detect_onsets(clip.sound))
        shape, pose, orientation, root = (
            torch.tensor(values, dtype=torch.float32)
            for values in (motion.shape[None], motion.pose, motion.orientation, motion.root)
        )
        posed = self.body(shape, pose, orientation)
        return CameraBodies(posed, root - posed.keypoints[:, 0])
