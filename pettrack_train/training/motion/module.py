"""The batches and the Lightning module that train a sequence network."""

from collections.abc import Sequence

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor

from pettrack_train.core.skeleton import TRUNK
from pettrack_train.io.atomic import write_atomically
from pettrack_train.models.motion_inputs import (
    ONSET_CHANNELS,
    WINDOW_FRAMES,
    is_facing_left,
    mirror_keypoints,
)
from pettrack_train.models.motion_settings import SequencePreset
from pettrack_train.networks.blocks import Batch, compute_weighted_mean
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.clhop.losses import normalize_keypoints
from pettrack_train.networks.motion import SequenceNetwork
from pettrack_train.training.horse_run import STAGE, HorseTrainingModule
from pettrack_train.training.module import RandomBatches
from pettrack_train.training.motion.motions import MotionDataset
from pettrack_train.training.motion.tracked_clips import TrackedClip
from pettrack_train.training.motion.tracker_errors import TrackerErrorModel
from pettrack_train.training.run_directory import RunDirectory
from pettrack_train.training.schedule import TrainingPlan

WEIGHTS_FILENAME = "network.safetensors"
_VALIDATION_CLIP_INTERVAL = 10
_KEYPOINT_LOSS_STRIDE = 5  # frames; forward kinematics dominates the cost of a step
_CAMERA_DISTANCE_RANGE = (2.0, 25.0)  # withers heights
_AXIS_WEIGHTS = (1.5, 1.5, 1.0)  # errors in the image plane are visible in an overlay


def _collate_windows(windows: Sequence[dict[str, np.ndarray]]) -> Batch:
    return {
        name: torch.from_numpy(np.array([window[name] for window in windows], np.float32))
        for name in windows[0]
    }


def _create_validation_window(clip: TrackedClip, flip_index: np.ndarray) -> dict[str, np.ndarray]:
    """Return the first window of ``clip``, facing right and without audio."""
    frames = np.arange(WINDOW_FRAMES).clip(max=len(clip.points) - 1)
    window = {
        name: getattr(clip, name)[frames] for name in ("points", "confidence", "keypoints_3d")
    }
    if is_facing_left(clip.points):
        window["confidence"] = window["confidence"][:, flip_index]
        window |= {
            name: mirror_keypoints(window[name], flip_index) for name in ("points", "keypoints_3d")
        }
    present = np.arange(WINDOW_FRAMES) < len(clip.points)
    return window | {"beats": np.zeros((WINDOW_FRAMES, ONSET_CHANNELS)), "present": present}


class SequenceModule(HorseTrainingModule[SequencePreset]):
    """Trains on ``motions`` with the tracker errors of ``clips``. Every tenth clip validates."""

    def __init__(
        self,
        preset: SequencePreset,
        body: BodyModelLayer,
        motions: MotionDataset,
        clips: Sequence[TrackedClip],
        run: RunDirectory,
        seed: int,
    ) -> None:
        plan = TrainingPlan(
            steps=preset.steps,
            rounds=preset.rounds,
            batch_size=preset.batch,
            seed=seed,
            weight_decay=preset.weight_decay,
            gradient_clip=1.0,
            bfloat16_on_cpu=True,
        )
        super().__init__(SequenceNetwork(body, preset.width), plan, run, STAGE)
        self.preset, self.body, self.motions = preset, body, motions
        error_clips = [
            clip for index, clip in enumerate(clips) if index % _VALIDATION_CLIP_INTERVAL
        ]
        self.error_model = TrackerErrorModel(error_clips, body.skeleton)
        windows = [
            _create_validation_window(clip, np.array(body.skeleton.flip_index))
            for clip in clips[::_VALIDATION_CLIP_INTERVAL]
        ]
        self.validation_batches = [_collate_windows(windows)]

    def _compute_keypoints(self, shape: Tensor, pose: Tensor, orientation: Tensor) -> Tensor:
        """Return the (B, T, P, 3) keypoints of B windows."""
        posed = self.body(shape, pose.flatten(0, 1), orientation.flatten(0, 1))
        return posed.keypoints.unflatten(0, pose.shape[:2])

    def _sample_batch(self, rng: np.random.Generator) -> Batch:
        """Sample motion windows, and simulate their detections from a random distance."""
        batch = _collate_windows(
            [self.motions.sample_window(rng, self.preset.hearing) for _ in range(self.preset.batch)]
        )
        parameters = (batch[name].to(self.device) for name in ("shape", "pose", "orientation"))
        batch["keypoints_3d"] = self._compute_keypoints(*parameters).cpu()
        detections = []
        for keypoints in batch["keypoints_3d"].numpy():
            depth = self.body.withers_height * np.exp(rng.uniform(*np.log(_CAMERA_DISTANCE_RANGE)))
            in_camera = keypoints - keypoints[:, TRUNK].mean(axis=1, keepdims=True) + (0, 0, depth)
            points, confidence = self.error_model.simulate_detections(rng, in_camera)
            detections.append({"points": points, "confidence": confidence})
        return batch | _collate_windows(detections)

    def train_dataloader(self) -> RandomBatches:
        return RandomBatches(self, self._sample_batch)

    def _compute_residuals(self, outputs: Sequence[Tensor], batch: Batch, frames: slice) -> Tensor:
        """Return the (B, T, P, 3) keypoint errors in ``frames``, in units of the RMS radius."""
        shape, pose, orientation, _ = outputs
        keypoints = self._compute_keypoints(shape, pose[:, frames], orientation[:, frames])
        return normalize_keypoints(keypoints) - normalize_keypoints(
            batch["keypoints_3d"][:, frames]
        )

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        outputs = self.network(*(batch[name] for name in SequenceNetwork.INPUTS))
        (shape, pose, orientation, phases), present = outputs, batch["present"]
        frames = slice(self.global_step % _KEYPOINT_LOSS_STRIDE, None, _KEYPOINT_LOSS_STRIDE)

        def compute_mean_norm(residuals: Tensor, frame_weights: Tensor = present) -> Tensor:
            """Average the vector lengths of ``residuals`` (B, T, N, C)."""
            return compute_weighted_mean(residuals.norm(dim=-1).mean(dim=2), frame_weights)

        with torch.autocast(present.device.type, enabled=False):
            keypoint_residuals = self._compute_residuals(outputs, batch, frames)
            pose_residuals = pose - batch["pose"]
            orientation_residuals = (orientation - batch["orientation"]).flatten(2)[:, :, None]
            return {
                "points": compute_mean_norm(
                    keypoint_residuals * present.new_tensor(_AXIS_WEIGHTS), present[:, frames]
                ),
                "joints": compute_mean_norm(pose_residuals),
                "orientation": 0.3 * compute_mean_norm(orientation_residuals),
                "speeds": 0.7 * compute_mean_norm(pose_residuals.diff(dim=1), present[:, 1:])
                + 0.5 * compute_mean_norm(orientation_residuals.diff(dim=1), present[:, 1:]),
                "phases": 0.3 * compute_mean_norm(phases - batch["phases"]),
                "shape": 0.3 * (shape - batch["shape"]).abs().mean(),
            }

    def compute_metric_sums(self, batch: Batch, index: int) -> dict[str, Tensor]:
        outputs = self.network(*(batch[name] for name in SequenceNetwork.INPUTS))
        with torch.autocast(batch["present"].device.type, enabled=False):
            errors = self._compute_residuals(outputs, batch, slice(None)).norm(dim=-1).mean(dim=-1)
        return {"error": torch.stack([(errors * batch["present"]).sum(), batch["present"].sum()])}

    def save_weights(self) -> None:
        weights = {name: value.cpu() for name, value in self.network.state_dict().items()}
        write_atomically(self.run.path / WEIGHTS_FILENAME, save(weights))
