"""The output of a CLHOP network, and its conversion to bodies in camera space."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from pettrack_train.networks.body_model import BodyModelLayer, PosedBodies
from pettrack_train.networks.rotations import sixd_to_matrix


@dataclass(frozen=True)
class BodyParameters:
    """Per-frame parameters, with any leading dimensions.

    Attributes:
        shape: whitened shape coefficients.
        pose: whitened rotation vectors of the non-root joints.
        orientation: (..., 6) the root's rotation, in the 6D form of Zhou et al. (2019).
        camera: (..., 3) the crop's weak-perspective camera: log scale, and x and y translation.
    """

    shape: Tensor
    pose: Tensor
    orientation: Tensor
    camera: Tensor

    def __getitem__(self, key: Any) -> Self:
        return type(self)(*(value[key] for value in vars(self).values()))

    @classmethod
    def concatenate_frames(cls, parts: Iterable[Self]) -> Self:
        """Concatenate ``parts`` along the first dimension, on the CPU."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(torch.cat(column).cpu() for column in columns))


@dataclass(frozen=True)
class CameraBodies:
    """N posed bodies, and the ``translation`` (N, 3) that moves them into camera space."""

    posed: PosedBodies
    translation: Tensor

    @property
    def keypoints(self) -> Tensor:
        """(N, P, 3) in camera space."""
        return self.posed.keypoints + self.translation[:, None]


def compute_body_center(camera: Tensor, boxes: Tensor) -> Tensor:
    """Convert the crop's weak-perspective ``camera`` to a position in the full frame's camera.

    This is the conversion of CLIFF (Li et al., 2022). ``boxes`` (..., 3) are box vectors.
    """
    depth = 2 / (boxes[..., 2:] * camera[..., :1].clamp(-4, 4).exp())
    return torch.cat([camera[..., 1:] + boxes[..., :2] * depth, depth], dim=-1)


def pose_in_camera(body: BodyModelLayer, parameters: BodyParameters, boxes: Tensor) -> CameraBodies:
    """Pose ``body`` for each frame of ``parameters``, with all leading dimensions flattened."""
    shape, pose = body.decode_latents(
        parameters.shape.flatten(0, -2), parameters.pose.flatten(0, -2)
    )
    posed = body(shape, pose, sixd_to_matrix(parameters.orientation).flatten(0, -3))
    # The camera locates the body's center, which unlike the pelvis stays centered in the crop.
    posed_center = posed.skinning_transforms[:, 0] @ functional.pad(body.center, (0, 1), value=1.0)
    camera_center = compute_body_center(parameters.camera, boxes).flatten(0, -2)
    return CameraBodies(posed, camera_center - posed_center)


def project_to_rays(points: Tensor) -> Tensor:
    """Project ``points`` (..., 3) in camera space to normalized image coordinates (..., 2)."""
    return points[..., :2] / points[..., 2:].clamp(min=0.1)
