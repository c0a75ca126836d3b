"""A differentiable SMAL-style body model: shape blendshapes and linear blend skinning.

Lengths are in metres. B bodies have J joints, P keypoints, V vertices and S shape coefficients.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from pettrack_train.core.body_model import load_body_model
from pettrack_train.core.kinematics import Bones
from pettrack_train.core.shaped_body import get_skeleton
from pettrack_train.errors import PetTrackError
from pettrack_train.networks.rotations import rotvec_to_matrix

_PRIOR_KEYS = {"pose_mean", "pose_covariance", "shape_mean", "shape_covariance"}
_MIN_PRIOR_STDS = {"pose": 0.015, "shape": 0.005}
_COARSE_VOXEL_SIZE = 0.05  # withers heights


@dataclass(frozen=True)
class PosedBodies:
    """The output of :class:`BodyModelLayer`.

    Attributes:
        shape: (B, S).
        local_rotations: (B, J, 3, 3) relative to the parent joint.
        skinning_transforms: (B, J, 3, 4) from the rest pose to this pose.
        keypoints: (B, P, 3), with the pelvis at its rest position.
    """

    shape: Tensor
    local_rotations: Tensor
    skinning_transforms: Tensor
    keypoints: Tensor

    def __getitem__(self, rows: slice | Tensor) -> Self:
        return type(self)(*(value[rows] for value in vars(self).values()))


class SkinnedMesh(nn.Module):
    """The vertices ``vertex_indices`` of a body model, with ``faces`` that index that subset."""

    def __init__(
        self, arrays: dict[str, np.ndarray], vertex_indices: np.ndarray, faces: np.ndarray
    ) -> None:
        super().__init__()
        basis = np.concatenate([arrays["v_template"][..., None], arrays["shapedirs"]], axis=2)
        self.shape_basis = _create_buffer(basis[vertex_indices])
        self.weights = _create_buffer(arrays["weights"][vertex_indices])
        self.faces = _create_buffer(faces, torch.int64)

    def forward(self, posed: PosedBodies) -> Tensor:
        """Return the (B, V, 3) vertices."""
        rest = _apply_blendshapes(self.shape_basis, posed.shape)
        transforms = (self.weights @ posed.skinning_transforms.flatten(2)).unflatten(2, (3, 4))
        return (transforms[..., :3] * rest[:, :, None]).sum(dim=-1) + transforms[..., 3]


class BodyModelLayer(nn.Module):
    """The body model in the ``.npz`` file ``path``, with its Gaussian shape and pose priors.

    ``marker_regressor`` (M, V) defines surface markers, which follow the skeleton's keypoints.

    Attributes:
        mesh: the full mesh.
        coarse_mesh: a decimated mesh for fast silhouettes.
        center: (3,) the center of the template's bounding box.
    """

    def __init__(self, path: Path, marker_regressor: np.ndarray | None = None) -> None:
        super().__init__()
        self.path, arrays = path, load_body_model(path)
        if not arrays.keys() >= _PRIOR_KEYS:
            raise PetTrackError(f"{path} has no priors; take the body from a dataset of clips")
        self.skeleton = get_skeleton(arrays)
        self.withers_height = float(arrays["withers_height"])
        self.mesh = SkinnedMesh(arrays, np.arange(len(arrays["weights"])), arrays["f"])
        self.coarse_mesh = SkinnedMesh(arrays, *_cluster_vertices(arrays))
        basis = self.mesh.shape_basis.numpy()
        self.center = _create_buffer((basis[..., 0].min(axis=0) + basis[..., 0].max(axis=0)) / 2)
        self.joint_basis = _create_buffer(np.tensordot(arrays["J_regressor"], basis, 1))
        # A landmark is linear in the skinning transforms, so it needs no posed mesh.
        homogeneous_basis = np.insert(basis, 3, np.eye(1, basis.shape[2]), axis=1)
        regressor = arrays["landmark_regressor"]
        if marker_regressor is not None:
            if marker_regressor.shape[1] != len(basis):
                raise PetTrackError(
                    f"the markers are on a body of {marker_regressor.shape[1]:,} vertices, and "
                    f"{path} has {len(basis):,}; use the same --body as for prepare"
                )
            regressor = np.concatenate([regressor, marker_regressor])
        landmark_weights = regressor[:, None] * arrays["weights"].T
        self.landmark_basis = _create_buffer(np.tensordot(landmark_weights, homogeneous_basis, 1))
        joint_count = len(self.skeleton.parents)
        bones = Bones(self.skeleton, np.zeros((len(self.skeleton.keypoint_names), 3)))
        self.ancestor_matrix = _create_buffer(bones.chains[:joint_count, :joint_count])
        self.shape_mean, self.shape_scale = _create_prior(arrays, "shape")
        self.pose_mean, self.pose_scale = _create_prior(arrays, "pose")

    def decode_latents(self, shape_latent: Tensor, pose_latent: Tensor) -> tuple[Tensor, Tensor]:
        """Map whitened parameters to shape (..., S) and non-root rotation vectors (..., J-1, 3)."""
        pose = self.pose_mean + pose_latent @ self.pose_scale
        return self.shape_mean + shape_latent @ self.shape_scale, pose.unflatten(-1, (-1, 3))

    def forward(self, shape: Tensor, pose: Tensor, orientation: Tensor) -> PosedBodies:
        """Apply forward kinematics to ``pose`` (B, J-1, 3) and ``orientation`` (B, 3, 3).

        ``shape`` is (N, S), where N divides B. Each row applies to B / N consecutive bodies.
        """
        rest_landmarks = _apply_blendshapes(self.landmark_basis, shape)
        bodies_per_shape = len(pose) // len(shape)
        shape = shape.repeat_interleave(bodies_per_shape, dim=0)
        local_rotations = torch.cat([orientation[:, None], rotvec_to_matrix(pose)], dim=1)
        parents, chain = [0, *self.skeleton.parents[1:]], list(local_rotations.unbind(1))
        for joint in range(1, len(parents)):
            chain[joint] = chain[parents[joint]] @ chain[joint]
        rotations, rest = torch.stack(chain, dim=1), _apply_blendshapes(self.joint_basis, shape)
        bones = (rotations[:, parents] * (rest - rest[:, parents])[:, :, None]).sum(dim=-1)
        joints = rest[:, :1] + self.ancestor_matrix @ bones
        translations = joints - (rotations * rest[:, :, None]).sum(dim=-1)
        transforms = torch.cat([rotations, translations[..., None]], dim=-1)
        landmarks = torch.einsum(
            "nbjac,nljc->nbla", transforms.unflatten(0, (-1, bodies_per_shape)), rest_landmarks
        )
        keypoints = torch.cat([joints, landmarks.flatten(0, 1)], dim=1)
        return PosedBodies(shape, local_rotations, transforms, keypoints)


def _create_buffer(values: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return a module buffer that is excluded from the state dict."""
    return nn.Buffer(torch.tensor(values, dtype=dtype), persistent=False)


def _create_prior(arrays: dict[str, np.ndarray], name: str) -> tuple[Tensor, Tensor]:
    """Return the mean of the prior ``name``, and the square root of its regularized covariance."""
    variances, axes = np.linalg.eigh(arrays[f"{name}_covariance"].astype(float))
    # The symmetric square root is unique, whereas eigenvector signs depend on the machine.
    scale = axes * np.sqrt(variances.clip(0) + _MIN_PRIOR_STDS[name] ** 2) @ axes.T
    return _create_buffer(arrays[f"{name}_mean"]), _create_buffer(scale)


def _apply_blendshapes(basis: Tensor, shape: Tensor) -> Tensor:
    """Combine ``basis`` (..., 1 + S), a template and its blendshapes, with ``shape`` (B, S)."""
    return torch.einsum("...s,bs->b...", basis, nn.functional.pad(shape, (1, 0), value=1.0))


def _cluster_vertices(arrays: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Decimate by merging vertices with the same voxel and joint. Return indices and faces."""
    voxels = np.floor(arrays["v_template"] / (_COARSE_VOXEL_SIZE * arrays["withers_height"]))
    keys = np.column_stack([voxels, arrays["weights"].argmax(axis=1)])
    _, vertex_indices, clusters = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    faces = clusters.ravel()[arrays["f"]]
    return vertex_indices, faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
