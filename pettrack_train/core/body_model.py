"""Parametric body models, stored under SMAL's key names, and linear blend skinning."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pettrack_train.errors import PetTrackError

MAX_BYTES = 2**30  # uncompressed size of a body model file
_REQUIRED_KEYS = ("v_template", "f", "shapedirs", "weights", "J_regressor", "landmark_regressor")
_JOINTS_PER_VERTEX = 4
_SIGMA_KEYPOINTS = 0.009  # relative to the norm of the centred keypoints
_SIGMA_BLENDSHAPE = 0.3  # prior on each coefficient


def load_body_model(path: Path) -> dict[str, np.ndarray]:
    """Load the arrays of a body model from an ``.npz`` file, without unpickling."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES // 2**20:,} MiB")
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        if missing_keys := [key for key in _REQUIRED_KEYS if key not in arrays]:
            raise ValueError(f"it lacks {', '.join(missing_keys)}")
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise PetTrackError(f"{path} is not a body model: {error}") from error
    return arrays


@dataclass(frozen=True)
class Skin:
    """A mesh in the rest pose, for linear blend skinning.

    Attributes:
        vertices: (V, 3).
        faces: (F, 3) vertex indices.
        joints: (V, 4) the joints that move each vertex.
        weights: (V, 4) their weights, which sum to 1.
    """

    vertices: np.ndarray
    faces: np.ndarray
    joints: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_dense_weights(
        cls, vertices: np.ndarray, faces: np.ndarray, weights: np.ndarray
    ) -> Self:
        """Bind each vertex to the four joints with the largest of its ``weights`` (V, J)."""
        joints = np.argsort(-weights, axis=1, kind="stable")[:, :_JOINTS_PER_VERTEX]
        top_weights = np.take_along_axis(weights, joints, 1)
        return cls(
            vertices.astype(np.float32),
            faces.astype(np.uint32),
            np.where(top_weights > 0, joints, 0).astype(np.uint8),
            (top_weights / top_weights.sum(axis=1, keepdims=True)).astype(np.float32),
        )

    def pose_vertices(
        self, rest: np.ndarray, joints: np.ndarray, rotations: np.ndarray
    ) -> np.ndarray:
        """Return the skinned vertices (V, 3).

        Args:
            rest: (P, 3) keypoints in the rest pose, starting with the J joints.
            joints: (J, 3) posed joint positions.
            rotations: (J, 3, 3) global joint rotations.
        """
        translations = joints - np.einsum("jab,jb->ja", rotations, rest[: len(joints)])
        transforms = np.concatenate([rotations, translations[..., None]], 2, dtype=np.float32)
        per_vertex = transforms.reshape(-1, 12).take(self.joints, axis=0)
        blended = (self.weights[:, None] @ per_vertex).reshape(-1, 3, 4)
        return np.asarray(np.matvec(blended[..., :3], self.vertices) + blended[..., 3])


def fit_skin(model: dict[str, np.ndarray], rest: np.ndarray) -> tuple[Skin, float]:
    """Fit a body model's scale and blendshapes to keypoints, by ridge regression.

    Args:
        model: the result of :func:`load_body_model`.
        rest: (P, 3) target keypoints in the rest pose.

    Returns:
        The mesh, with its joints moved exactly onto ``rest``, and the norm of the regression's
        residual relative to that of the centred keypoints.
    """
    regressor = np.concatenate([model["J_regressor"], model["landmark_regressor"]])
    target, template = (
        points - points.mean(axis=0) for points in (rest, regressor @ model["v_template"])
    )
    size = np.linalg.norm(target)
    scale = float(size / np.linalg.norm(template))
    blendshapes = scale * model["shapedirs"]
    displacements = np.tensordot(regressor, blendshapes, 1)
    jacobian = (displacements - displacements.mean(axis=0)).reshape(target.size, -1) / size
    offsets = (target - scale * template).ravel() / size
    ridge = (_SIGMA_KEYPOINTS / _SIGMA_BLENDSHAPE) ** 2 * np.eye(jacobian.shape[1])
    shape = np.linalg.solve(jacobian.T @ jacobian + ridge, jacobian.T @ offsets)
    vertices = scale * model["v_template"] + blendshapes @ shape
    joints = model["J_regressor"] @ vertices
    vertices += model["weights"] @ (rest[: len(joints)] - joints)
    residual = float(np.linalg.norm(jacobian @ shape - offsets))
    return Skin.from_dense_weights(vertices, model["f"], model["weights"]), residual


def compute_vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return area-weighted unit normals (V, 3) of a triangle mesh."""
    triangles = vertices[faces]
    face_normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    sums = [np.bincount(faces.ravel(), axis.repeat(3), len(vertices)) for axis in face_normals.T]
    normals = np.column_stack(sums) + 1e-20
    return np.asarray(normals / np.linalg.norm(normals, axis=1, keepdims=True))
