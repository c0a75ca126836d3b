"""Fit the position, orientation and scale of a prop to a tracked body at rest."""

from dataclasses import dataclass, replace

import numpy as np

from ..animal.skeleton import EAR, JOINT_NAMES, JOINT_PARTS, KEYPOINT_INDEX, SIDES, add_side_prefix
from ..geometry.primitives import compute_unit_circle
from ..geometry.rasterizer import compute_barycentric_weights
from ..geometry.rotations import euler_to_matrix
from ..io.track_reader import TrackedBody

_CROWN_FRACTION = 0.08  # from the poll towards the eyes
_MAX_RIM_RADIUS = 0.37  # head widths; also the radius at which the skull's slope is measured
_MAX_RIM_DEPTH = 0.25  # head widths below the crown
_FLANK_ANGLE = 40  # degrees from the vertical
_MIN_SKINNING_WEIGHT = 0.1
_IS_TRUNK_JOINT = np.equal(JOINT_PARTS, "trunk") & (np.char.find(JOINT_NAMES, "neck") < 0)
SKULL_JOINTS = [KEYPOINT_INDEX["head"], KEYPOINT_INDEX["neck_middle"]]
EAR_JOINTS = {side: [KEYPOINT_INDEX[name] for name in add_side_prefix(side, EAR)] for side in SIDES}


@dataclass(frozen=True)
class MountAdjustment:
    """The user's change to a prop's mount. The axes are the animal's at rest: x forward, z up.

    Attributes:
        offset: (3,) in metres.
        rotation: Yaw, pitch and roll in degrees, about the mount's origin.
    """

    offset: tuple[float, ...] = (0, 0, 0)
    rotation: tuple[float, ...] = (0, 0, 0)


NO_ADJUSTMENT = MountAdjustment()


@dataclass(frozen=True)
class Mount:
    """A prop's local coordinate system on the body at rest.

    Attributes:
        origin: (3,) in metres.
        axes: (3, 3) with the prop's axes as columns.
        scale: Metres per prop unit.
        joint: Index of the joint that the prop follows.
    """

    origin: np.ndarray
    axes: np.ndarray
    scale: float
    joint: int

    def compute_transform(self, skinning_transforms: np.ndarray) -> np.ndarray:
        """Return the transform (3, 4) from prop units to the pose ``skinning_transforms``."""
        joint = skinning_transforms[self.joint]
        return np.column_stack([joint[:, :3] @ self.axes * self.scale, joint @ (*self.origin, 1)])

    def apply_adjustment(self, adjustment: MountAdjustment) -> "Mount":
        """Return the mount rotated about its origin, and then moved."""
        axes = euler_to_matrix(*adjustment.rotation) @ self.axes
        return replace(self, origin=self.origin + adjustment.offset, axes=axes)

    def lower_by(self, depth: float) -> "Mount":
        """Return the mount moved ``depth`` metres down its z axis."""
        return replace(self, origin=self.origin - depth * self.axes[:, 2])


def _get_rest_keypoints(body: TrackedBody, *names: str) -> np.ndarray:
    return body.rest_keypoints[[KEYPOINT_INDEX[name] for name in names]]


def get_skinned_vertex_mask(body: TrackedBody, joints: list[int]) -> np.ndarray:
    """Return a mask (V,) of the vertices that ``joints`` move noticeably."""
    return (body.weights * np.isin(body.joint_indices, joints)).sum(1) > _MIN_SKINNING_WEIGHT


def get_ear_mask(body: TrackedBody) -> np.ndarray:
    """Return a mask (V,) of the vertices of both ears."""
    return get_skinned_vertex_mask(body, EAR_JOINTS["left"] + EAR_JOINTS["right"])


def _get_trunk_mask(body: TrackedBody) -> np.ndarray:
    return _IS_TRUNK_JOINT[body.joint_indices[:, 0]]


def compute_body_length(body: TrackedBody) -> float:
    """Return the distance in metres from the pelvis to the base of the neck."""
    return float(np.linalg.norm(np.subtract(*_get_rest_keypoints(body, "neck_base", "pelvis"))))


def compute_head_width(body: TrackedBody) -> float:
    """Return the width of the skull in metres, without the ears."""
    is_head = body.joint_indices[:, 0] == KEYPOINT_INDEX["head"]
    return float(np.ptp(body.vertices[is_head & ~get_ear_mask(body), 1]))


def compute_trunk_half_width(body: TrackedBody) -> float:
    """Return half the width of the trunk in metres."""
    return float(np.ptp(body.vertices[_get_trunk_mask(body), 1])) / 2


def _cast_vertical_ray(vertices: np.ndarray, faces: np.ndarray, xy: np.ndarray) -> float:
    """Return the maximum z of the mesh at ``xy`` (2,), or -inf if the ray misses."""
    corners = vertices[faces, :2]
    faces = faces[((corners.min(1) <= xy) & (xy <= corners.max(1))).all(1)]
    with np.errstate(all="ignore"):
        weights = compute_barycentric_weights(
            xy[None], vertices[:, :2], np.ones(len(vertices)), faces
        )
        heights = (weights * vertices[faces, 2]).sum(1)
    return float(heights[(weights > -1e-6).all(1)].max(initial=-np.inf))


def _measure_skin_heights(
    body: TrackedBody, vertex_mask: np.ndarray, origin: np.ndarray, axes: np.ndarray, radius: float
) -> np.ndarray:
    """Return the z of the masked skin in the frame (``origin``, ``axes``), or -inf for a miss.

    The rays form a ring of ``radius`` metres. With ``radius`` 0 there is one.
    """
    vertices = (body.vertices - origin) @ axes
    faces = body.faces[vertex_mask[body.faces].all(1)]
    ring = radius * compute_unit_circle(16 if radius else 1)
    return np.array([_cast_vertical_ray(vertices, faces, xy) for xy in ring])


def _project_onto_skin(
    body: TrackedBody, vertex_mask: np.ndarray, point: np.ndarray, axes: np.ndarray
) -> np.ndarray:
    """Move ``point`` along the z of ``axes`` onto the masked skin, unless that ray misses."""
    [height] = _measure_skin_heights(body, vertex_mask, point, axes, radius=0)
    return point + axes[:, 2] * (height if np.isfinite(height) else 0)


def _fit_head_mount(body: TrackedBody, scale: float, rim_radius: float) -> Mount:
    """Return a mount tangent to the crown, lowered until a ring of ``rim_radius`` touches it."""
    width, axes = compute_head_width(body), np.eye(3)
    max_radius = _MAX_RIM_RADIUS * width
    skull = get_skinned_vertex_mask(body, SKULL_JOINTS) & ~get_ear_mask(body)
    poll, *eyes = _get_rest_keypoints(body, "poll", "left_eye", "right_eye")
    crown = (1 - _CROWN_FRACTION) * poll + _CROWN_FRACTION * np.mean(eyes, 0)
    origin = _project_onto_skin(body, skull, crown, axes)
    for _ in range(4):  # half steps, because a full step overshoots on a dome
        heights = _measure_skin_heights(body, skull, origin, axes, max_radius).clip(-width)
        slope = np.arctan2(heights[0] - heights[len(heights) // 2], 2 * max_radius)
        axes = axes @ euler_to_matrix(pitch=np.degrees(slope) / 2)
    heights = _measure_skin_heights(body, skull, origin, axes, min(rim_radius, max_radius))
    mount = Mount(origin, axes, scale, KEYPOINT_INDEX["head"])
    return mount.lower_by(min(-heights.min(), _MAX_RIM_DEPTH * width))


def fit_joint_mount(body: TrackedBody, name: str, scale: float, base_radius: float = 0) -> Mount:
    """Return the mount above joint ``name``, for a prop with a base of ``base_radius`` metres."""
    if name == "head":
        return _fit_head_mount(body, scale, base_radius)
    joint = KEYPOINT_INDEX[name]
    mask = (
        _get_trunk_mask(body) if _IS_TRUNK_JOINT[joint] else get_skinned_vertex_mask(body, [joint])
    )
    origin = _project_onto_skin(body, mask, body.rest_keypoints[joint], np.eye(3))
    # The skin of a leg joint can lie entirely below the joint.
    return Mount(np.maximum(origin, body.rest_keypoints[joint]), np.eye(3), scale, joint)


def fit_wing_mount(body: TrackedBody, scale: float) -> tuple[Mount, np.ndarray]:
    """Return the mount behind the shoulder blades, and the left wing's root (3,) in prop units."""
    trunk, spine = _get_trunk_mask(body), _get_rest_keypoints(body, "back", "chest").mean(0)
    origin = _project_onto_skin(body, trunk, spine, np.eye(3))
    center = origin - (0, 0, compute_trunk_half_width(body))
    flank = _project_onto_skin(body, trunk, center, euler_to_matrix(roll=-_FLANK_ANGLE))
    return Mount(origin, np.eye(3), scale, KEYPOINT_INDEX["back"]), (flank - origin) / scale
