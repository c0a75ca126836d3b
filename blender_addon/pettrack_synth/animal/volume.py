"""Restore the volume that linear blend skinning loses at strongly bent joints."""

from functools import cache

import numpy as np

from ..geometry.columns import cross_columns, dot_columns, to_columns
from ..geometry.mesh import compute_vertex_normals
from .body import BodyModel, PosedBody
from .skeleton import JOINT_COUNT, JOINT_PARTS, KEYPOINT_PARENTS

_MAX_OFFSET_SCALE = 1.5  # factor on a vertex's distance from its bones
_MAX_INFLATION = 0.04  # withers heights, along the trunk's normals


@cache
def _compute_bone_offsets(model: BodyModel) -> np.ndarray:
    """Return each vertex's offset (3, V) from the bones that move it, in withers heights."""
    keypoints = model.template_keypoints
    blended_offsets = np.zeros(model.template.shape)
    for joint in range(JOINT_COUNT):
        indices = np.flatnonzero(model.weights[:, joint])
        bone = keypoints[KEYPOINT_PARENTS.index(joint)] - keypoints[joint]
        offsets = model.template[indices] - keypoints[joint]
        offsets -= np.clip(offsets @ bone / (bone @ bone + 1e-12), 0, 1)[:, None] * bone
        blended_offsets[indices] += model.weights[indices, joint, None] * offsets
    return to_columns(blended_offsets / model.withers_height)


@cache
def _compute_trunk_normals(model: BodyModel) -> np.ndarray:
    """Return the vertex normals (3, V), scaled by each vertex's skinning weight on the trunk."""
    trunk_weights = model.weights @ np.equal(JOINT_PARTS, "trunk")
    return to_columns(compute_vertex_normals(model.template, model.faces) * trunk_weights[:, None])


def _compute_volume(vertices: np.ndarray, faces: np.ndarray) -> float:
    """Return the signed volume of a closed mesh with ``vertices`` (3, V)."""
    first, second, third = (vertices.take(corner, axis=1) for corner in faces.T)
    return float(dot_columns(first, cross_columns(second, third)).sum()) / 6


def restore_volume(
    model: BodyModel, shape: np.ndarray, body: PosedBody, height: float, strength: float
) -> np.ndarray:
    """Return the vertices (V, 3) of ``body`` with a fraction of the lost volume restored.

    Each vertex is first moved back to its rest distance from its bones. The volume that is still
    missing is then added by inflating the trunk along its normals.

    Args:
        model: the body model that produced ``body``.
        shape: its blendshape coefficients, (B,).
        body: the skinned mesh.
        height: the withers height in metres.
        strength: the fraction of the correction to apply, from 0 to 1.
    """
    if not strength:
        return body.vertices
    joint_rotations = body.rotations.reshape(-1, 9).T.astype(np.float32)
    blended = (joint_rotations @ model.weights.T).reshape(3, 3, -1)
    rest_offsets = _compute_bone_offsets(model)
    offsets = (blended * rest_offsets).sum(1)
    ratios = dot_columns(rest_offsets, rest_offsets) / (dot_columns(offsets, offsets) + 1e-12)
    scales = np.minimum(np.sqrt(ratios), _MAX_OFFSET_SCALE)
    vertices = to_columns(body.vertices) + offsets * (scales - 1) * np.float32(height)

    normals = (blended * _compute_trunk_normals(model)).sum(1)
    inflation = normals * np.float32(_MAX_INFLATION * height)
    min_volume = _compute_volume(vertices, model.faces)
    max_volume = _compute_volume(vertices + inflation, model.faces)
    rest_volume = _compute_volume(to_columns(model.apply_shape(shape)[0]), model.faces)
    fraction = np.float32(np.clip((rest_volume - min_volume) / (max_volume - min_volume), 0, 1))
    return body.vertices + strength * ((vertices + fraction * inflation).T - body.vertices)
