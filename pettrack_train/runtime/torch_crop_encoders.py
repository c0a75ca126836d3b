"""Frozen encoders that compute the input features of a CLHOP network once per crop."""

from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pettrack_train.core.kinematics import global_to_local_rotations, project_to_rotations
from pettrack_train.core.paths import StrPath
from pettrack_train.models.clhop_settings import HorsePreset
from pettrack_train.models.description import ModelDescription
from pettrack_train.models.hub import validate_backbone
from pettrack_train.networks.backbone import BackboneGraph, DinoBackbone
from pettrack_train.runtime.loading import load_pose_runner, select_pose_runtime
from pettrack_train.runtime.torch_devices import select_device
from pettrack_train.runtime.torch_runner import create_runner

DINO_COMPONENT_COUNT = 48
_DINO_INPUT_SIZE = 168  # pixels
_DINO_BLOCK_INDEX = 8


class CropEncoder:
    """The identity encoder, for networks that train their own image encoder.

    Attributes:
        backbone_fingerprint: of the pretrained weights that the encoder runs, if any.
        projection: (C + 1, components) affine PCA projection, if the encoder uses one.
    """

    backbone_fingerprint: str | None = None
    projection: np.ndarray = np.empty(0, np.float32)

    def __call__(self, crops: np.ndarray, prompts: np.ndarray) -> np.ndarray:
        """Map ``crops`` (T, H, W, 3) and their unit boxes ``prompts`` (T, 4) to (T, ...)."""
        return crops


class DinoEncoder(CropEncoder):
    """DINOv2 patch tokens, reduced by whitened PCA."""

    def __init__(self, device: str, backbone: StrPath | None, fingerprint: str | None) -> None:
        dino = DinoBackbone("small", _DINO_INPUT_SIZE, [_DINO_BLOCK_INDEX], backbone)
        validate_backbone(dino.fingerprint, fingerprint, backbone)
        self.backbone_fingerprint = dino.fingerprint
        self._runner = create_runner(BackboneGraph(dino), select_device(device))

    def _compute_tokens(self, crops: np.ndarray) -> np.ndarray:
        size = (_DINO_INPUT_SIZE, _DINO_INPUT_SIZE)
        images = (cv2.resize(crop, size, interpolation=cv2.INTER_AREA) for crop in crops)
        return np.concatenate([self._runner(image[None])["tokens"] for image in images])

    def fit_projection(self, crops: np.ndarray) -> np.ndarray:
        """Return a ``projection`` onto the principal components of the tokens of ``crops``."""
        tokens = self._compute_tokens(crops)
        tokens = tokens.reshape(-1, tokens.shape[-1]).astype(float)
        variances, axes = np.linalg.eigh(np.cov(tokens.T))
        axes = (axes / np.sqrt(variances.clip(0) + 1e-6))[:, -DINO_COMPONENT_COUNT:]
        return np.vstack([axes, -tokens.mean(axis=0) @ axes]).astype(np.float32)

    def __call__(self, crops: np.ndarray, prompts: np.ndarray) -> np.ndarray:
        features = self._compute_tokens(crops) @ self.projection[:-1] + self.projection[-1]
        return features.astype(np.float16)


class PoseEncoder(CropEncoder):
    """A pose model's 2D keypoints, confidences, 3D keypoints and rotations, scaled to about 1."""

    def __init__(self, model_directory: Path, device: str, backbone: StrPath | None) -> None:
        description = self._description = ModelDescription.load(model_directory)
        runtime = select_pose_runtime(description, model_directory, device, quantize=False)
        self._runner = load_pose_runner(description, model_directory, device, backbone, runtime)

    def __call__(self, crops: np.ndarray, prompts: np.ndarray) -> np.ndarray:
        return np.array(list(map(self._encode_crop, crops, prompts, strict=True)), np.float16)

    def _encode_crop(self, crop: np.ndarray, prompt: np.ndarray) -> np.ndarray:
        image = cv2.resize(crop, (self._description.preset.size,) * 2)
        outputs = self._runner(image[None], prompt[None].astype(np.float32), np.array([False]))
        confidence = (outputs["mass"][0, :, 0] * outputs["seen"][0])[:, None]
        keypoints_2d = 4 * (outputs["peaks"][0, :, 0] - 0.5) * np.minimum(5 * confidence, 1)
        keypoints_3d = outputs["points_3d"][0] - outputs["points_3d"][0].mean(axis=0)
        (rotations,) = global_to_local_rotations(
            project_to_rotations(outputs["rotations"]), self._description.skeleton.parents
        )
        rotvecs = Rotation.from_matrix(rotations[1:]).as_rotvec()
        parts = (keypoints_2d, 2 * confidence - 1, 2 * keypoints_3d, 3 * rotations[0], 3 * rotvecs)
        return np.concatenate([part.ravel() for part in parts])


def create_crop_encoder(
    preset: HorsePreset,
    pose_model_directory: Path,
    device: str,
    backbone: StrPath | None,
    backbone_fingerprint: str | None = None,
) -> CropEncoder:
    """Create ``preset.encoder``. DINOv2's weights must match any ``backbone_fingerprint``."""
    if preset.encoder == "pet":
        return PoseEncoder(pose_model_directory, device, backbone)
    return (
        CropEncoder() if preset.uses_resnet else DinoEncoder(device, backbone, backbone_fingerprint)
    )
