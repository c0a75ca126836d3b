"""A SMAL-style body model: linear blendshapes, regressed joints and linear blend skinning.

Array shapes use V vertices, F faces, B blendshapes, J joints and P keypoints. Lengths are metres.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..geometry.columns import dot_columns
from ..geometry.rotations import rotvec_to_matrix
from ..utils.npz import encode_arrays
from .skeleton import (
    FLIP_INDEX,
    JOINT_COUNT,
    JOINT_NAMES,
    JOINT_PARTS,
    KEYPOINT_NAMES,
    KEYPOINT_PARENTS,
    PARENTS,
    compute_ancestry,
)

BODY_PARTS = tuple(dict.fromkeys(JOINT_PARTS))
_JOINT_DEPTHS = compute_ancestry(PARENTS).sum(0)
# For each depth in the skeleton below the pelvis: its joints, and their parents.
_JOINT_LEVELS = [
    (np.flatnonzero(depth == _JOINT_DEPTHS), np.compress(depth == _JOINT_DEPTHS, PARENTS))
    for depth in np.unique(_JOINT_DEPTHS)[1:]
]


@dataclass(frozen=True)
class PosedBody:
    """The output of ``BodyModel.apply_pose``."""

    vertices: np.ndarray  # (V, 3)
    keypoints: np.ndarray  # (P, 3); the first J are the joints
    rotations: np.ndarray  # (J, 3, 3), global
    skin_distances: np.ndarray  # (P,) mean distance from a keypoint to its regressor's vertices


def forward_kinematics(
    rest_joints: np.ndarray, local_rotations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compose parent-relative rotations along the skeleton. The pelvis does not translate.

    Args:
        rest_joints: joint positions in the rest pose, (J, 3).
        local_rotations: parent-relative rotation matrices, (..., J, 3, 3).

    Returns:
        Joint positions (..., J, 3) and global rotations (..., J, 3, 3).
    """
    rotations = local_rotations.copy()
    joints = np.broadcast_to(rest_joints, local_rotations.shape[:-1]).copy()
    bones = (rest_joints - rest_joints.take(PARENTS, axis=0))[..., None]
    for children, parents in _JOINT_LEVELS:
        parent_rotations = rotations.take(parents, axis=-3)
        offsets = parent_rotations @ bones.take(children, axis=0)
        joints[..., children, :] = joints.take(parents, axis=-2) + offsets[..., 0]
        rotations[..., children, :, :] = parent_rotations @ rotations.take(children, axis=-3)
    return joints, rotations


@dataclass(frozen=True, eq=False)
class BodyModel:
    """A mesh parameterized by shape coefficients (B,) and a pose of rotation vectors (J, 3)."""

    template: np.ndarray  # (V, 3)
    shape_names: tuple[str, ...]
    blendshapes: np.ndarray  # (B, V, 3) vertex offsets
    withers_height: float
    faces: np.ndarray  # (F, 3)
    uv: np.ndarray  # (U, 2)
    uv_faces: np.ndarray  # (F, 3) indices into uv
    weights: np.ndarray  # (V, J) skinning weights
    # (P, V). Joints are regressed from the rest mesh, and landmarks from the posed mesh.
    regressor: np.ndarray
    # (P,). False for a keypoint that the animal lacks, or whose position is only estimated.
    keypoint_valid: np.ndarray = field(default_factory=lambda: np.ones(len(KEYPOINT_NAMES), bool))
    # (F, 3, 2). The layout that labels use, if ``uv`` is only a per-triangle texture atlas.
    label_uv: np.ndarray | None = None

    @cached_property
    def face_parts(self) -> np.ndarray:
        """The index in ``BODY_PARTS`` of each triangle, (F,)."""
        joint_in_part = np.equal.outer(JOINT_PARTS, BODY_PARTS)
        return (self.weights @ joint_in_part)[self.faces].sum(1).argmax(1)

    @cached_property
    def template_keypoints(self) -> np.ndarray:
        """The keypoints of the template in the rest pose, (P, 3)."""
        return self._regress_keypoints(self.template)

    @cached_property
    def _sparse_regressor(self) -> tuple[np.ndarray, np.ndarray]:
        """Each keypoint's vertex indices (P, N) and their weights (P, N), zero-padded."""
        max_count = np.count_nonzero(self.regressor, axis=1).max()
        indices = np.argsort(self.regressor == 0, axis=1, kind="stable")[:, :max_count]
        return indices, np.take_along_axis(self.regressor, indices, 1).astype(float)

    def _regress_keypoints(self, vertices: np.ndarray) -> np.ndarray:
        indices, weights = self._sparse_regressor
        return np.einsum("pn,pnc->pc", weights, vertices.take(indices, axis=0))

    def apply_shape(self, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rest-pose vertices (V, 3) and keypoints (P, 3) of ``shape`` (B,)."""
        vertices = self.template + np.tensordot(shape.astype(np.float32), self.blendshapes, 1)
        return vertices, self._regress_keypoints(vertices)

    def apply_pose(self, shape: np.ndarray, pose: np.ndarray) -> PosedBody:
        """Evaluate the model by linear blend skinning.

        Args:
            shape: blendshape coefficients, (B,).
            pose: parent-relative rotation vectors in radians, (J, 3). As in SMAL, the first
                rotates the body about its pelvis.
        """
        vertices, keypoints = self.apply_shape(shape)
        indices, weights = self._sparse_regressor
        offsets = vertices.T.take(indices, axis=1) - keypoints.T[..., None]
        distances = np.sqrt(dot_columns(offsets, offsets))
        skin_distances = (distances * (weights != 0)).sum(1) / (weights != 0).sum(1)

        joints, rotations = forward_kinematics(keypoints[:JOINT_COUNT], rotvec_to_matrix(pose))
        translations = joints - np.einsum("jab,jb->ja", rotations, keypoints[:JOINT_COUNT])
        transforms = np.concatenate([rotations.reshape(-1, 9), translations], 1)
        blended = (self.weights @ transforms.astype(np.float32)).T
        rotated = [dot_columns(blended[row : row + 3], vertices.T) for row in (0, 3, 6)]
        posed = np.ascontiguousarray((rotated + blended[9:]).T)
        landmarks = self._regress_keypoints(posed)[JOINT_COUNT:]
        return PosedBody(posed, np.concatenate([joints, landmarks]), rotations, skin_distances)

    def compute_keypoints(self, shape: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Return the keypoints (T, P, 3) of ``poses`` (T, J, 3) without skinning the mesh."""
        vertices, keypoints = self.apply_shape(shape)
        rest_joints = keypoints[:JOINT_COUNT]
        joints, rotations = forward_kinematics(rest_joints, rotvec_to_matrix(poses))
        indices, weights = (array[JOINT_COUNT:] for array in self._sparse_regressor)
        joint_weights = weights[..., None] * self.weights[indices]
        vertex_offsets = vertices[indices][:, :, None] - rest_joints
        offsets = np.einsum("pnj,pnjc->pjc", joint_weights, vertex_offsets)
        rotated_offsets = np.einsum("tjab,pjb->tpa", rotations, offsets, optimize=True)
        return np.concatenate([joints, joint_weights.sum(1) @ joints + rotated_offsets], 1)

    def to_npz(self, **extra_arrays: np.ndarray) -> bytes:
        """Serialize the model under SMAL's key names. Equal models give equal bytes."""
        arrays = {
            "v_template": self.template,
            "f": self.faces,
            "shapedirs": np.ascontiguousarray(self.blendshapes.transpose(1, 2, 0)),
            "posedirs": np.zeros((len(self.template), 3, 9 * (JOINT_COUNT - 1)), np.int8),
            "weights": self.weights,
            "J_regressor": self.regressor[:JOINT_COUNT],
            "J": self.template_keypoints[:JOINT_COUNT].round(5),
            "kintree_table": np.array([PARENTS, range(JOINT_COUNT)], np.int32),
            "landmark_regressor": self.regressor[JOINT_COUNT:],
            "vt": self.uv,
            "ft": self.uv_faces,
            "shape_names": self.shape_names,
            "joint_names": JOINT_NAMES,
            "keypoint_names": KEYPOINT_NAMES,
            "keypoint_parents": KEYPOINT_PARENTS,
            "flip_index": FLIP_INDEX,
            "withers_height": self.withers_height,
        }
        if not self.keypoint_valid.all():
            arrays["keypoint_valid"] = self.keypoint_valid
        if self.label_uv is not None:
            arrays["vt"], corners = np.unique(
                self.label_uv.reshape(-1, 2), return_inverse=True, axis=0
            )
            arrays["ft"] = corners.reshape(-1, 3).astype(np.int32)
        return encode_arrays(arrays | extra_arrays)
