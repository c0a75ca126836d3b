"""Props attached to one animal, posed for each tracked frame."""

from dataclasses import dataclass, replace

import numpy as np

from ..animal.skeleton import JOINT_PARTS, KEYPOINT_INDEX
from ..geometry.mesh import Mesh
from ..io.track_reader import TrackedBody
from . import mounts, wearables
from .frame_state import FrameState
from .rider import Rider
from .shadow import SurfaceSamples

# The joint that each built-in prop follows.
BUILTIN_PROP_JOINTS = {
    "hat": "head",
    "helmet": "head",
    "jetpack": "back",
    "wings": "back",
    "rider": "back",
}
_RIGID_PROP_SIZE = 0.4  # body lengths along the longest side of a user's model
_GROUND_LAYER = 0.03  # prop units; geometry below the ground is compressed into this thickness


@dataclass(frozen=True)
class PosedProp:
    """A prop in one frame, in camera space.

    Attributes:
        bounds: (N, 3) points whose hull encloses the prop throughout the exposure.
        surface_points: (M, 3) samples of its surface, which cast its shadow.
        is_headwear: Whether it covers the ears.
        transforms: (3, 3, 4) from prop units, at the start, middle and end of the exposure.
    """

    bounds: np.ndarray
    surface_points: np.ndarray
    is_headwear: bool
    transforms: np.ndarray


@dataclass(frozen=True)
class PosedMeshProp(PosedProp):
    """A built-in prop's ``mesh``, and its vertices' ``displacements`` during the exposure."""

    mesh: Mesh
    displacements: np.ndarray


def _transform_points(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ transform[:, :3].T + transform[:, 3]


def _compute_exposure_transforms(mount: mounts.Mount, state: FrameState) -> np.ndarray:
    poses = (state.transforms + offset * state.transform_deltas for offset in (-0.5, 0, 0.5))
    return np.array([mount.compute_transform(pose) for pose in poses])


def _compute_ground_clearance(
    points: np.ndarray, body: TrackedBody, state: FrameState, ground_plane: np.ndarray
) -> np.ndarray:
    """Return the heights (N,) of ``points`` above ``ground_plane`` (4,), both in camera space.

    If the body penetrates the plane, the plane is wrong, and the body's lowest point is used.
    """
    normal, offset = ground_plane[:3], ground_plane[3]
    return points @ normal - min(-offset, (body.skin_vertices(state.transforms) @ normal).min())


class BuiltinProp:
    """The built-in prop ``name`` on ``body``, scaled by ``scale``. Frames must come in order."""

    def __init__(
        self,
        body: TrackedBody,
        name: str,
        scale: float,
        adjustment: mounts.MountAdjustment = mounts.NO_ADJUSTMENT,
    ) -> None:
        self._body, self._name, joint = body, name, BUILTIN_PROP_JOINTS[name]
        measure_size = mounts.compute_head_width if joint == "head" else mounts.compute_body_length
        size = scale * measure_size(body)
        if name == "wings":
            self._mount, self._wing_root = mounts.fit_wing_mount(body, size)
        elif name == "helmet":
            mount = mounts.fit_joint_mount(body, joint, size)
            self._mount = mount.lower_by(wearables.HELMET_DEPTH * size)
        else:
            self._mount = mounts.fit_joint_mount(body, joint, size, wearables.HAT_OPENING * size)
        self._mount = self._mount.apply_adjustment(adjustment)
        if name == "rider":
            self._rider = Rider(mounts.compute_trunk_half_width(body) / size)
        self._samples: SurfaceSamples | None = None
        self._previous_vertices: np.ndarray | None = None

    def _build_local_mesh(self, state: FrameState, transform: np.ndarray) -> Mesh:
        """Return the prop in prop units. ``transform`` (3, 4) takes those to camera space."""
        match self._name:
            case "hat":
                return wearables.build_hat()
            case "helmet":
                return wearables.build_helmet()
            case "jetpack":
                return wearables.build_jetpack(state.time)
            case "wings":
                return wearables.build_wings(state.time, self._wing_root)
        if state.camera_to_world is None:
            return self._rider.step(state.time_step, transform)
        to_world = state.camera_to_world @ np.vstack([transform, (0, 0, 0, 1)])
        return self._rider.step(state.time_step, to_world, up=np.array([0.0, 0, 1]))

    def _lift_above_ground(self, vertices: np.ndarray, state: FrameState) -> np.ndarray:
        """Compress the ``vertices`` below the ground onto it, preserving their vertical order."""
        if state.camera_to_world is None:
            return vertices
        plane, layer = state.camera_to_world[2], _GROUND_LAYER * self._mount.scale
        heights = np.minimum(_compute_ground_clearance(vertices, self._body, state, plane), layer)
        lifts = layer**2 / (2 * layer - heights) - heights
        return vertices + lifts[:, None] * plane[:3]

    def apply_pose(self, state: FrameState) -> PosedMeshProp:
        """Return the prop in the frame ``state``."""
        start, middle, end = transforms = _compute_exposure_transforms(self._mount, state)
        mesh = self._build_local_mesh(state, middle)
        displacements = _transform_points(end - start, mesh.vertices)
        if state.time_step and self._previous_vertices is not None:
            local_velocities = (mesh.vertices - self._previous_vertices) / state.time_step
            displacements += state.exposure * local_velocities @ middle[:, :3].T
        self._previous_vertices = mesh.vertices
        if self._samples is None:
            casts_shadow = mesh.colours[mesh.faces[:, 0], 3] < 1  # flames have emission 1
            self._samples = SurfaceSamples(mesh.vertices, mesh.faces[casts_shadow])
        vertices = self._lift_above_ground(_transform_points(middle, mesh.vertices), state)
        return PosedMeshProp(
            bounds=np.concatenate([vertices - displacements / 2, vertices + displacements / 2]),
            surface_points=self._samples.compute_points(vertices),
            is_headwear=BUILTIN_PROP_JOINTS[self._name] == "head",
            transforms=transforms,
            mesh=replace(mesh, vertices=vertices),
            displacements=displacements,
        )


@dataclass(frozen=True)
class RigidShape:
    """A user's model with a longest side of 1, standing on the origin and facing +x.

    Attributes:
        corners: (8, 3) corners of its bounding box.
        surface_points: (M, 3) samples of its surface.
    """

    corners: np.ndarray
    surface_points: np.ndarray


class RigidProp:
    """A user's model ``shape`` on ``joint`` of ``body``, scaled by ``scale``."""

    def __init__(
        self,
        body: TrackedBody,
        shape: RigidShape,
        joint: str,
        scale: float,
        adjustment: mounts.MountAdjustment = mounts.NO_ADJUSTMENT,
    ) -> None:
        self._body, self._shape = body, shape
        self._is_headwear = JOINT_PARTS[KEYPOINT_INDEX[joint]] == "head" and joint != "jaw"
        size = _RIGID_PROP_SIZE * scale * mounts.compute_body_length(body)
        heights = shape.surface_points[:, 2]
        base = shape.surface_points[heights <= heights.min() + 0.02 * np.ptp(heights), :2]
        base_radius = size * np.ptp(base, axis=0).min() / 2
        mount = mounts.fit_joint_mount(body, joint, size, base_radius)
        self._mount = mount.apply_adjustment(adjustment)

    def apply_pose(self, state: FrameState) -> PosedProp:
        """Return the prop in the frame ``state``, raised as a whole if it is below the ground."""
        shape, transforms = self._shape, _compute_exposure_transforms(self._mount, state)
        if state.camera_to_world is not None:
            plane = state.camera_to_world[2]
            points = _transform_points(transforms[1], shape.surface_points)
            min_height = _compute_ground_clearance(points, self._body, state, plane).min()
            transforms[..., 3] += max(-min_height, 0) * plane[:3]
        return PosedProp(
            bounds=np.concatenate([_transform_points(t, shape.corners) for t in transforms]),
            surface_points=_transform_points(transforms[1], shape.surface_points),
            is_headwear=self._is_headwear,
            transforms=transforms,
        )
