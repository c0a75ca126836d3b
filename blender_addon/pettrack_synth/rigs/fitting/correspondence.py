"""Dense correspondence between the surfaces of two body models."""

import numpy as np

from ...animal.body import BodyModel
from ...animal.quadruped import load_quadruped
from ...animal.shells import EAR_SHELL_IDS
from ...animal.skeleton import JOINT_COUNT, PARENTS
from ..spatial import find_nearest

_MAX_WELD_DISTANCE = 0.06  # in UV space; more distant corners are in different charts


def map_to_builtin_uv(model: BodyModel, builtin: BodyModel) -> np.ndarray:
    """Return the UV (F, 3, 2) on ``builtin`` that corresponds to each corner of ``model``."""
    arrays = load_quadruped().arrays
    has_coat = np.isin(arrays["piece"], (0, *EAR_SHELL_IDS)) & (arrays["mouth"] < 0.5)
    candidates = np.flatnonzero(has_coat[builtin.faces].all(1))[::2]
    corners = warp_vertices(model, builtin)[model.faces]
    centers = builtin.template[builtin.faces[candidates]].mean(1)
    matches = candidates[find_nearest(corners.mean(1).astype(np.float32), centers)[0]]
    triangles, uv = builtin.template[builtin.faces[matches]], builtin.uv[builtin.uv_faces[matches]]
    inverse_edges = np.linalg.pinv(triangles[:, 1:] - triangles[:, :1], 1e-3)
    coordinates = np.clip((corners - triangles[:, :1]) @ inverse_edges, -1, 2)
    return uv[:, :1] + coordinates @ (uv[:, 1:] - uv[:, :1])


def transfer_builtin_layout(model: BodyModel, builtin: BodyModel) -> np.ndarray:
    """Return UVs (F, 3, 2) for ``model`` that are continuous except at the seams of ``builtin``."""
    uv = map_to_builtin_uv(model, builtin).reshape(-1, 2)
    vertices = model.faces.ravel()
    # The corners at a vertex that lie in the same chart as its first corner get their mean.
    _, first_corners, groups = np.unique(vertices, return_index=True, return_inverse=True)
    is_near = np.linalg.norm(uv - uv[first_corners][groups], axis=1) < _MAX_WELD_DISTANCE
    groups = np.unique(2 * groups + is_near, return_inverse=True)[1]
    means = np.stack([np.bincount(groups, axis) / np.bincount(groups) for axis in uv.T], 1)[groups]
    is_welded = np.linalg.norm(uv - means, axis=1, keepdims=True) < _MAX_WELD_DISTANCE
    return np.where(is_welded, means, uv).clip(0, 1).reshape(-1, 3, 2).astype(np.float32)


def warp_vertices(source: BodyModel, target: BodyModel) -> np.ndarray:
    """Return the vertices of ``source``, with each joint's bounding box mapped to ``target``'s."""
    warped = np.zeros(source.template.shape)
    for joint in range(JOINT_COUNT):
        if (weights := source.weights[:, joint]).any():
            # A joint that moves no vertex of the target is represented by its nearest ancestor.
            target_joint = joint
            while target_joint and not target.weights[:, target_joint].any():
                target_joint = PARENTS[target_joint]
            source_center, source_size = _compute_joint_box(source, joint)
            target_center, target_size = _compute_joint_box(target, target_joint)
            normalized = (source.template - source_center) / source_size
            warped += weights[:, None] * (normalized * target_size + target_center)
    return warped


def _compute_joint_box(model: BodyModel, joint: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the center and size of the bounding box of the vertices that ``joint`` dominates."""
    weights = model.weights[:, joint]
    vertices = model.template[weights >= 0.5 * weights.max()]
    padding = 0.01 * np.ptp(model.template[:, 2])
    return (vertices.min(0) + vertices.max(0)) / 2, np.ptp(vertices, axis=0) + padding
