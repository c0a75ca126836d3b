"""Compute keypoint visibility flags, with COCO's values, by a depth test."""

import numpy as np

from ..animal.body import BODY_PARTS
from ..animal.skeleton import JOINT_PARTS, KEYPOINT_PARENTS
from ..geometry.rasterizer import project_points
from ..render.raster.layers import OpaqueLayer
from ..scene.types import Animal, Camera
from .passes import Passes

OUTSIDE, HIDDEN, VISIBLE = range(3)

_SURFACE_TOLERANCE = (
    0.01  # withers heights by which a visible surface point may lie behind the skin
)
_TRUNK = BODY_PARTS.index("trunk")
# The body part of each joint, and for each other keypoint that of its parent joint.
_KEYPOINT_PARTS = np.array([
    BODY_PARTS.index(JOINT_PARTS[index if index < len(JOINT_PARTS) else parent])
    for index, parent in enumerate(KEYPOINT_PARENTS)
])  # fmt: skip
_IS_LEG_KEYPOINT = np.char.endswith(np.take(BODY_PARTS, _KEYPOINT_PARTS), "leg")


def compute_visibility(
    animal: Animal, instance_id: int, camera: Camera, passes: Passes, opaque: OpaqueLayer
) -> np.ndarray:
    """Return the flags (K,) of ``animal``, which has ``instance_id`` in the mask.

    A keypoint is visible if nothing occludes it except the tissue that it lies in.
    """
    points = camera.to_camera_space(animal.body.keypoints).astype(np.float32)
    pixels = np.rint(project_points(points, camera.intrinsics))
    in_frame = (points[:, 2] > 0) & (pixels >= 0).all(1) & (pixels < camera.size).all(1)
    columns, rows = np.where(in_frame[:, None], pixels, 0).astype(int).T
    front_ids, depth_behind = passes.mask[rows, columns], points[:, 2] - passes.depth[rows, columns]
    on_skin = (opaque.instance_id[rows, columns] == instance_id) & (front_ids == instance_id)
    front_parts = animal.model.face_parts[opaque.face[rows, columns] * on_skin]
    is_same_part = front_parts == _KEYPOINT_PARTS
    is_adjacent = is_same_part | (front_parts == _TRUNK) | (_KEYPOINT_PARTS == _TRUNK)
    # A ray can run a long way inside a leg that points at the camera.
    factors = np.where(is_same_part & _IS_LEG_KEYPOINT, 3.5, np.where(is_adjacent, 1.5, 0.5))
    tolerance = animal.body.skin_distances * factors
    # Depth is sampled at the pixel centre, so allow two pixels for steep surfaces.
    tolerance += 2 * points[:, 2] / camera.focal_length
    is_unoccluded = np.isin(front_ids, (0, instance_id)) | (depth_behind < 0)
    is_visible = np.where(on_skin, depth_behind < tolerance, is_unoccluded)
    return np.where(in_frame, np.where(is_visible, VISIBLE, HIDDEN), OUTSIDE).astype(np.uint8)


def compute_surface_visibility(
    animal: Animal, instance_id: int, points: np.ndarray, camera: Camera, opaque: OpaqueLayer
) -> np.ndarray:
    """Return the flags (S,) of world-space ``points`` (S, 3) on the rendered skin of ``animal``."""
    points = camera.to_camera_space(points)
    pixels = np.rint(project_points(points, camera.intrinsics))
    in_frame = (points[:, 2] > 0) & (pixels >= 0).all(1) & (pixels < camera.size).all(1)
    columns, rows = np.where(in_frame[:, None], pixels, 0).astype(int).T
    front_ids, depth_behind = (
        opaque.instance_id[rows, columns],
        points[:, 2] - opaque.depth[rows, columns],
    )
    # Depth is sampled at the pixel centre, so allow two pixels for steep surfaces.
    tolerance = _SURFACE_TOLERANCE * animal.withers_height + 2 * points[:, 2] / camera.focal_length
    is_visible = (front_ids == 0) | (depth_behind < tolerance * (front_ids == instance_id))
    return np.where(in_frame, np.where(is_visible, VISIBLE, HIDDEN), OUTSIDE).astype(np.uint8)
