"""The dataclasses of a scene. World space is in metres, with z up and the ground at z = 0."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from ..animal.body import BodyModel, PosedBody
from ..geometry.distortion import compute_max_radius, distort_points, undistort_points
from ..geometry.mesh import Mesh

SENSOR_WIDTH_MM = 36.0  # focal lengths in millimetres refer to this, along the longer image side
_MAX_FIELD_RADIUS = 5.0  # tangent of the widest angle from the axis that a distorting lens sees


@dataclass(frozen=True)
class HairStyle:
    """The parameters from which an animal's hair is generated.

    Attributes:
        lengths: Length in withers heights of each kind of hair that the groom defines.
        curl: From 0 for straight hair to 1 for wool.
        mane_side: 1 if the mane falls to the left, -1 if to the right.
    """

    lengths: dict[str, float]
    curl: float
    mane_side: int


@dataclass(frozen=True)
class Hair:
    """N hair clumps in world space, which are composited over the rendered skin.

    Attributes:
        curves: (3, 4, N) cubic Bézier control points, from root to tip.
        normals: (3, N) skin normals at the roots.
        widths: (N,) clump widths at the roots in metres; 0 for a single hair.
        colours: (3, N) linear RGB.
        root_colours: (3, N) linear RGB of the skin at the roots.
        is_long: (N,) mask of the clumps that are drawn even where their root is occluded.
        fringe: Fraction of a clump's length that may extend beyond the skin's silhouette.
    """

    curves: np.ndarray
    normals: np.ndarray
    widths: np.ndarray
    colours: np.ndarray
    root_colours: np.ndarray
    is_long: np.ndarray
    fringe: float


@dataclass(frozen=True)
class Animal:
    """One animal, posed in world space.

    Attributes:
        name: Its name in the manifest.
        species: The species whose skeleton and poses it uses.
        pose_kind: The posture or gait.
        withers_height: In metres.
        model: The body model that ``shape``, ``pose`` and ``translation`` parameterize.
        shape: Blendshape weights.
        pose: (J, 3) local joint rotations as rotation vectors.
        translation: (3,) offset in metres.
        body: The posed body model, which the labels describe.
        skin: The rendered mesh.
        hair: The rendered hair, if any.
        volume_correction: Fraction of the volume lost in skinning that ``skin`` restores.
        hair_style: None for a user's rig, which gets no hair or tack.
        has_rider: Whether a rider is added to the scene.
    """

    name: str
    species: str
    pose_kind: str
    withers_height: float
    model: BodyModel
    shape: np.ndarray
    pose: np.ndarray
    translation: np.ndarray
    body: PosedBody
    skin: Mesh
    hair: Hair | None = None
    volume_correction: float = 0.0
    hair_style: HairStyle | None = None
    has_rider: bool = False


@dataclass(frozen=True)
class Camera:
    """A camera with OpenCV's axes and lens model, and pixel centres on integers.

    Attributes:
        size: Image width and height in pixels.
        intrinsics: (3, 3) camera matrix.
        world_to_camera: (4, 4) rigid transform.
        distortion: OpenCV's coefficients k1, k2, p1, p2, k3 and so on; empty for a pinhole.
        is_fixed: Whether the camera is given, as opposed to sampled to frame the animals.
    """

    size: tuple[int, int]
    intrinsics: np.ndarray
    world_to_camera: np.ndarray
    distortion: tuple[float, ...] = ()
    is_fixed: bool = False

    @property
    def position(self) -> np.ndarray:
        """(3,) optical centre in world space."""
        return -self.world_to_camera[:3, 3] @ self.world_to_camera[:3, :3]

    @property
    def focal_length(self) -> float:
        """Focal length in pixels."""
        return self.intrinsics[0, 0]

    @property
    def tan_half_fov(self) -> np.ndarray:
        """(2,) tangents of half the horizontal and vertical fields of view."""
        return np.array(self.size) / 2 / self.focal_length

    @property
    def projection(self) -> np.ndarray:
        """(3, 4) matrix from world space to homogeneous pixel coordinates, without distortion."""
        return self.intrinsics @ self.world_to_camera[:3]

    def to_camera_space(self, points: np.ndarray) -> np.ndarray:
        """Transform ``points`` (..., 3) from world space to camera space."""
        return points @ self.world_to_camera[:3, :3].T + self.world_to_camera[:3, 3]

    @cached_property
    def _max_radius(self) -> float:
        """The largest undistorted normalized radius at which the lens model holds."""
        if not any(self.distortion):
            return np.inf
        return compute_max_radius(self.distortion, _MAX_FIELD_RADIUS)

    def project_to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Project camera-space ``points`` (..., 3) to pixels (..., 2), with distortion."""
        normalized = distort_points(points[..., :2] / points[..., 2:], self.distortion)
        return normalized @ self.intrinsics[:2, :2].T + self.intrinsics[:2, 2]

    def is_in_view(self, points: np.ndarray) -> np.ndarray:
        """Return a mask (...) of the camera-space ``points`` (..., 3) that are in the image."""
        with np.errstate(all="ignore"):
            pixels = np.rint(self.project_to_pixels(points))
            radii = np.linalg.norm(points[..., :2], axis=-1) / points[..., 2]
        in_frame = ((pixels >= 0) & (pixels < self.size)).all(-1)
        return in_frame & (points[..., 2] > 0) & (radii <= self._max_radius)

    def compute_rays(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the camera-space rays (..., 3) of ``pixels`` (..., 2), with z = 1.

        The second result is a mask (...) of the pixels at which the lens model is invertible.
        """
        normalized = (pixels - self.intrinsics[:2, 2]) @ np.linalg.inv(self.intrinsics[:2, :2]).T
        rays, is_valid = undistort_points(normalized, self.distortion, self._max_radius)
        return np.concatenate([rays, np.ones_like(rays[..., :1])], -1), is_valid


@dataclass(frozen=True)
class Light:
    """A point light or a spot light.

    Attributes:
        position: (3,) in world space.
        target: (3,) point at which the light is aimed.
        colour: (3,) linear RGB of a white surface at ``target`` that faces the light.
        radius: Radius of the source in metres, which softens shadows.
        cone_angle: Full angle of a spot light in radians, or None for a point light.
    """

    position: np.ndarray
    target: np.ndarray
    colour: np.ndarray
    radius: float
    cone_angle: float | None


@dataclass(frozen=True)
class Skylight:
    """One panorama's contribution to the environment light.

    Attributes:
        name: Its name in the manifest.
        strength: Mean radiance; 1 makes a white surface white.
        rotation: Rotation about z, as a fraction of 360 degrees.
    """

    name: str
    strength: float
    rotation: float


class Collider(Protocol):
    """Spatial queries on one mesh."""

    def cast_rays(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return the distance (N,) along each unit direction to the first hit, or infinity."""
        ...

    def intersects_mesh(self, mesh: Mesh) -> bool:
        """Return whether any triangle of ``mesh`` crosses a triangle of this mesh."""
        ...


@dataclass(frozen=True, eq=False)
class Environment:
    """What sampling and labelling need of a user's scene. Blender itself renders the scene.

    Attributes:
        mesh: Every surface that the camera can see, including the floor.
        floor: The faces of the floor object on which an animal can stand.
        collider: Queries on ``mesh``.
        floor_collider: Queries on ``floor``.
        cameras: Those that ``scene.cameras`` names.
    """

    mesh: Mesh
    floor: Mesh
    collider: Collider
    floor_collider: Collider
    cameras: tuple[Camera, ...]


@dataclass(frozen=True)
class Scene:
    """Everything that is rendered and labelled for one sample.

    Attributes:
        index: The sample index.
        animals: Animal ``k`` has the instance id ``k + 1``.
        occluders: All other geometry as one mesh, if there is any.
        camera: The camera that is rendered.
        lights: Sorted by decreasing strength. The first is the key light.
        skylights: The panoramas that are summed to the environment light.
        ground_cover: ``grass``, ``sand`` or ``bedding`` if ``occluders`` has that around the feet.
        extra_cameras: The cameras of a still's second and later views.
        background: An image file that is composited behind everything, with contact shadows.
        environment: The user's .blend scene, whose lights and world replace the sampled ones.
    """

    index: int
    animals: tuple[Animal, ...]
    occluders: Mesh | None
    camera: Camera
    lights: tuple[Light, ...]
    skylights: tuple[Skylight, ...]
    ground_cover: str = ""
    extra_cameras: tuple[Camera, ...] = ()
    background: Path | None = None
    environment: Environment | None = None

    @property
    def meshes(self) -> dict[str, Mesh]:
        """The opaque meshes, under names that are the same in every scene."""
        skins = {f"skin {index}": animal.skin for index, animal in enumerate(self.animals)}
        return {"occluders": self.occluders, **skins} if self.occluders else skins
