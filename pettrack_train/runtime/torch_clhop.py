"""Inference with a CLHOP model directory, behind a NumPy interface."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from pettrack_train.core.paths import StrPath
from pettrack_train.core.spectrogram import get_patch_starts
from pettrack_train.models.clhop_inputs import get_window_indices
from pettrack_train.networks.clhop.model import ClhopModel
from pettrack_train.networks.clhop.parameters import BodyParameters, pose_in_camera
from pettrack_train.runtime.motion_model import MotionEstimate
from pettrack_train.runtime.torch_crop_encoders import create_crop_encoder
from pettrack_train.runtime.torch_devices import select_device


class ClhopRunner:
    """A trained CLHOP model and its crop encoder on ``device``.

    Attributes:
        body_path: the body model's file.
        pose_model_directory: the pose model that was current when the run was trained.
        uses_audio: whether inference takes audio, which only early fusion does.
        encode_crops: maps crops (T, CROP_SIZE, CROP_SIZE, 3) and prompts (T, 4) to features.
    """

    def __init__(self, model_directory: Path, device: str, backbone: StrPath | None) -> None:
        model = self.model = ClhopModel.load(model_directory)
        model.network.to(select_device(device))
        self.body_path, self.pose_model_directory = model.body.path, model.pose_model_directory
        self.uses_audio = model.preset.fusion == "early"
        self.encode_crops = create_crop_encoder(
            model.preset, model.pose_model_directory, device, backbone, model.backbone_fingerprint
        )
        self.encode_crops.projection = model.projection

    def predict_segment(
        self, features: np.ndarray, boxes: np.ndarray, timestamps: np.ndarray, log_mel: np.ndarray
    ) -> BodyParameters:
        """Return the network's output for each of T consecutive frames."""
        window_indices, patch_starts = get_window_indices(timestamps), get_patch_starts(timestamps)
        return self.model.predict(features, boxes, window_indices, log_mel, patch_starts)

    def estimate_motion(
        self, segments: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], log_mel: np.ndarray
    ) -> MotionEstimate:
        """Estimate one horse's motion, with a single shape, over all frames of its segments.

        Args:
            segments: the features (T, ...), box vectors (T, 3) and timestamps (T,) of each.
            log_mel: the video's spectrogram, from ``compute_log_mel``.
        """
        body, poses, orientations, roots = self.model.body, [], [], []
        estimates = [self.predict_segment(*segment, log_mel) for segment in segments]
        mean_shape = torch.cat([estimate.shape for estimate in estimates]).mean(dim=0)
        for estimate, (_, boxes, _) in zip(estimates, segments, strict=True):
            shape, pose = body.decode_latents(mean_shape, estimate.pose)
            estimate = replace(estimate, shape=mean_shape[None])
            bodies = pose_in_camera(body, estimate, torch.from_numpy(boxes).float())
            poses.append(pose)
            orientations.append(bodies.posed.local_rotations[:, 0].clone())
            roots.append(bodies.keypoints[:, 0].clone())
        return MotionEstimate(
            shape.numpy(),
            torch.cat(poses).numpy(),
            torch.cat(orientations).numpy(),
            root=torch.cat(roots).numpy(),
        )
