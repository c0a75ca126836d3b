"""The ground plane under a rendered animal: its projection, shadows and ground cover."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from pettrack_train.core.crops import create_roll_matrix
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.data.label_cache import LabelCache
from pettrack_train.data.layers import Layer, apply_gain

# All lengths are in withers heights.
MIN_CAMERA_HEIGHT = 0.04  # the plane is lowered until the camera is this far above it
_SHADOW_MAP_RADIUS = 2.4
_SHADOW_MAP_SIZE = 96  # texels
_BONE_WIDTHS = {
    "pelvis": 0.32,
    "loin": 0.32,
    "back": 0.36,
    "chest": 0.36,
    "neck": 0.22,
    "head": 0.22,
}
_LIMB_WIDTH = 0.08


@dataclass(frozen=True)
class GroundPlane:
    """A frame with its origin under an animal: x right, y away from the camera, z up.

    Attributes:
        projection: (3, 4) from this frame, in withers heights, to the pixels of the view.
        joints: (J, 3) the animal's joints in this frame.
        withers_height: in metres.
        size: side of the view, in pixels.
    """

    projection: np.ndarray
    joints: np.ndarray
    withers_height: float
    size: int

    @classmethod
    def from_labels(cls, label_cache: LabelCache, row: int, matrix: np.ndarray, size: int) -> Self:
        """Create the plane of the animal at ``row``. ``matrix`` (2, 3) maps render to view."""
        arrays, sample_index = label_cache.arrays, label_cache.arrays["sample"][row]
        intrinsics = label_cache.intrinsics[sample_index]
        if label_cache.has_distortion:
            root_3d, root_2d = arrays["keypoints_3d"][row, 0], arrays["keypoints_2d"][row, 0]
            intrinsics = align_principal_point(intrinsics, root_3d, root_2d)
        return cls.from_joints(
            arrays["keypoints_3d"][row, : len(label_cache.skeleton.joint_names)],
            arrays["joint_valid"][row],
            float(arrays["withers_height"][row]),
            np.vstack([matrix, (0, 0, 1)]) @ intrinsics,
            label_cache.world_to_camera[sample_index],
            size,
        )

    @classmethod
    def from_joints(
        cls,
        joints_camera: np.ndarray,
        is_valid: np.ndarray,
        height: float,
        view_intrinsics: np.ndarray,
        world_to_camera: np.ndarray,
        size: int,
    ) -> Self:
        """Create the plane under ``joints_camera`` (J, 3), of an animal ``height`` metres tall."""
        rotation = world_to_camera[:3, :3]
        camera_position = -world_to_camera[:3, 3] @ rotation
        joints = joints_camera @ rotation + camera_position
        joints = np.where(is_valid[:, None], joints, joints[0])
        plane_z = min(0, camera_position[2] - MIN_CAMERA_HEIGHT * height)
        origin = np.r_[joints.mean(axis=0)[:2], plane_z]
        offset = origin - camera_position
        axes = np.eye(3)
        axes[:2, :2] = create_roll_matrix(math.atan2(offset[1], offset[0]) - math.pi / 2, False)
        plane_to_camera = rotation @ np.column_stack([axes, offset / height])
        return cls(
            view_intrinsics @ plane_to_camera, (joints - origin) @ axes / height, height, size
        )

    @property
    def animal_radius(self) -> float:
        """The largest horizontal distance of a joint from the origin."""
        return float(np.linalg.norm(self.joints[:, :2], axis=1).max())

    @property
    def origin_depth(self) -> float:
        """The depth of the origin in camera space."""
        return float(self.projection[2, 3])

    def project_points(self, points: np.ndarray) -> np.ndarray:
        """Project ``points`` (..., 3) to pixels. Points behind the camera land outside the view."""
        homogeneous = points @ self.projection[:, :3].T + self.projection[:, 3]
        return np.clip(homogeneous[..., :2] / np.maximum(homogeneous[..., 2:], 1e-3), -1e4, 1e4)

    def compute_pixel_scale(self, point: np.ndarray) -> float:
        """Return the pixels per withers height at ``point`` (3,), by a finite difference in x."""
        step = self.project_points(np.add(point, (0.1, 0, 0))) - self.project_points(point)
        return 10 * float(np.linalg.norm(step))

    def compute_homography(
        self, origin: np.ndarray, u_axis: np.ndarray, v_axis: np.ndarray
    ) -> np.ndarray:
        """Return the (3, 3) map from (u, v) to the pixel of ``origin + u u_axis + v v_axis``."""
        return self.projection @ np.vstack([np.column_stack([u_axis, v_axis, origin]), (0, 0, 1)])

    def warp_texture(self, texture: np.ndarray, homography: np.ndarray, border: int) -> np.ndarray:
        """Warp ``texture`` into the view, with the OpenCV border mode ``border``."""
        return cv2.warpPerspective(texture, homography, (self.size,) * 2, borderMode=border)

    def compute_line_distance(self, origin: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Return the (size, size) signed distance in pixels from a line on the ground.

        The line passes through ``origin`` along ``direction``. The camera's side is positive.
        """
        normal = np.array([-direction[1], direction[0], 0])
        line = -np.linalg.inv(self.compute_homography(origin, direction, normal))[1]
        x_slope, y_slope, intercept = (line / max(np.hypot(*line[:2]), 1e-12)).tolist()
        coordinates = np.arange(self.size, dtype=np.float32)
        return (y_slope * coordinates + intercept)[:, None] + x_slope * coordinates


def align_principal_point(
    intrinsics: np.ndarray, point: np.ndarray, pixel: np.ndarray
) -> np.ndarray:
    """Shift ``intrinsics`` so that ``point`` (3,) projects to ``pixel`` (2,).

    The result approximates a camera with lens distortion near that point.
    """
    shifted = intrinsics.copy()
    shifted[:2, 2] += np.nan_to_num(pixel - intrinsics[:2] @ point / point[2])
    return shifted


def draw_ground_shadow(
    rng: np.random.Generator,
    image: np.ndarray,
    ground: GroundPlane,
    skeleton: Skeleton,
    is_sunny: bool,
) -> None:
    """Darken ``image`` in place with the cast and contact shadows of the animal's bones."""
    texel_size, joints = 2 * _SHADOW_MAP_RADIUS / _SHADOW_MAP_SIZE, ground.joints
    heading = rng.normal(0, 1.3)
    light_slope = rng.uniform(0.2, 1.1) * np.array([math.sin(heading), math.cos(heading)])
    cast_map, contact_map = np.zeros((2, _SHADOW_MAP_SIZE, _SHADOW_MAP_SIZE), np.uint8)
    # Texel coordinates with 4 fractional bits.
    contact_points, cast_points = (
        (16 * (points + _SHADOW_MAP_RADIUS) / texel_size).astype(int).tolist()
        for points in (joints[:, :2], joints[:, :2] + joints[:, 2:] * light_slope)
    )
    # Lower bones are drawn last because their contact shadows are darker.
    for joint in np.argsort(-joints[:, 2]).tolist():
        parent = max(skeleton.parents[joint], 0)
        width = _BONE_WIDTHS.get(skeleton.joint_names[joint].split("_")[0], _LIMB_WIDTH)
        thickness = round(width / texel_size)
        clearance = max(joints[[joint, parent], 2].mean() - width / 2, 0)
        cv2.line(cast_map, cast_points[joint], cast_points[parent], (255,), thickness, shift=4)
        start, end = contact_points[joint], contact_points[parent]
        cv2.line(contact_map, start, end, (255 / (1 + 4 * clearance),), thickness + 1, shift=4)
    sigma, opacity = (0.6, rng.uniform(0.35, 0.6)) if is_sunny else (2.5, rng.uniform(0.1, 0.4))
    light = 1 - cv2.GaussianBlur(cast_map, (0, 0), sigma) * np.float32(opacity / 255)
    light *= 1 - cv2.GaussianBlur(contact_map, (0, 0), 1.3) * np.float32(
        rng.uniform(0.5, 0.8) / 255
    )
    corner = np.array([-_SHADOW_MAP_RADIUS, -_SHADOW_MAP_RADIUS, 0])
    homography = ground.compute_homography(corner, *(texel_size * np.eye(2, 3)))
    shadow_map = cv2.convertScaleAbs(1 - light, alpha=255)
    shadow = ground.warp_texture(shadow_map, homography, cv2.BORDER_CONSTANT)
    image[:] = apply_gain(image, ~shadow[: image.shape[0], : image.shape[1]])


def sample_ground_cover(
    rng: np.random.Generator, image: np.ndarray, ground: GroundPlane, depth: float, is_grass: bool
) -> Layer:
    """Cut grass blades or low mounds out of ``image``, in front of the joints near the ground.

    ``depth`` is the height of the cover, in withers heights.
    """
    alpha = np.zeros(image.shape[:2], np.uint8)
    footprints = ground.joints[ground.joints[:, 2] < 0.1 + depth] * (1, 1, 0)
    bases = np.repeat(footprints, 14 if is_grass else 1, axis=0)
    bases[:, :2] += rng.normal((0, -0.08), (0.07, 0.025), (len(bases), 2))
    if is_grass:
        blades = depth * rng.normal((0, 0, 0.8), (0.3, 0.1, 0.3), bases.shape)
        endpoints, width = (bases, bases + blades), 1.0
    else:
        half_lengths = rng.normal((0.08, 0, 0), (0.03, 0.02, 0.01), bases.shape)
        endpoints = (bases - half_lengths, bases + half_lengths)
        width = 2 * depth * ground.compute_pixel_scale(np.zeros(3))
    lines = ground.project_points(np.stack(endpoints, axis=1)).astype(np.int32)
    cv2.polylines(alpha, list(lines), False, (255,), int(np.clip(width, 1, 40)), cv2.LINE_AA)
    alpha = alpha if is_grass else cv2.blur(alpha, (3, 3))
    return Layer(apply_gain(image, alpha), alpha)
