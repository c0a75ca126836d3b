"""Place animals on the floor of a user's scene, by rejection sampling.

The animals are given in local coordinates, in which they stand on z = 0 near the origin.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..geometry.mesh import Mesh, compute_face_normals
from ..geometry.rotations import euler_to_matrix, normalize_vectors
from ..scene.types import Camera, Environment

_MAX_TRIALS = 150
_PRISM_SIDES = 16
_CLEARANCE = 0.04  # around the animals, for their hair, as a fraction of their height
# The floor may deviate from a plane by this fraction of the animals' height, up to the maximum.
_FLOOR_TOLERANCE = 0.02
_MAX_FLOOR_TOLERANCE = 0.02  # metres
_PROBE_COUNT = 48  # points that are tested for being visible, and for having floor under them
_MIN_UNOCCLUDED_FRACTION = 0.4  # of the probes inside the frame
# The fraction of the probes that a fixed camera must have in its frame, at the first trial and at
# the last. A clip's path may not fit completely.
_IN_FRAME_FRACTIONS = (0.95, 0.3)
_UP = np.array([0.0, 0, 1])


def _build_bounding_prism(points: np.ndarray, bottom: float) -> tuple[Mesh, np.ndarray]:
    """Return a convex vertical prism around ``points`` (N, 3), from the height ``bottom``.

    Returns:
        The mesh, whose first ``_PRISM_SIDES`` vertices are the bottom ring, and its face planes
        (S + 2, 4), which are negative inside.
    """
    count, top = _PRISM_SIDES, points[:, 2].max()
    margin = _CLEARANCE * top
    angles = 2 * np.pi * np.arange(count) / count
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    offsets = (points[:, :2] @ normals.T).max(0) + margin
    pairs = np.column_stack([np.arange(count), np.roll(np.arange(count), -1)])
    ring = np.linalg.solve(normals[pairs], offsets[pairs, None])[..., 0]
    vertices = np.concatenate([np.insert(ring, 2, z, axis=1) for z in (bottom, top + margin)])
    start, end = pairs.T
    sides = [(start, end, end + count), (start, end + count, start + count)]
    caps = [(0 * start[1:-1] + k, start[1:-1] + k, end[1:-1] + k) for k in (0, count)]
    faces = np.concatenate([np.column_stack(corners) for corners in sides + caps])
    side_planes = np.column_stack([normals, np.zeros(count), -offsets])
    return Mesh(vertices, faces), np.r_[side_planes, [[0, 0, -1, bottom], [0, 0, 1, -top - margin]]]


def _sample_floor_points(
    rng: np.random.Generator,
    environment: Environment,
    fixed_cameras: Sequence[Camera],
    bounds: np.ndarray | None,
) -> np.ndarray:
    """Return up to ``_MAX_TRIALS`` points on the floor: within ``bounds``, in view, or anywhere."""
    floor, count = environment.floor, _MAX_TRIALS
    if bounds is not None:
        above_floor = floor.vertices[:, 2].max() + 1
        origins = np.insert(rng.uniform(*bounds, (count, 2)), 2, above_floor, axis=1)
        directions = np.tile(-_UP, (count, 1))
    elif fixed_cameras:
        cameras = [fixed_cameras[i] for i in rng.integers(len(fixed_cameras), size=count).tolist()]
        pixels = np.insert(rng.random((count, 2)) * cameras[0].size, 2, 1, axis=1)
        inverses = np.linalg.inv([camera.projection[:, :3] for camera in cameras])
        origins = np.array([camera.position for camera in cameras])
        directions = normalize_vectors(np.einsum("nab,nb->na", inverses, pixels))
    else:
        areas = np.linalg.norm(compute_face_normals(floor.vertices, floor.faces), axis=1)
        faces = floor.faces[rng.choice(len(areas), count, p=areas / areas.sum())]
        return np.einsum("nc,ncd->nd", rng.dirichlet((1, 1, 1), count), floor.vertices[faces])
    distances = environment.floor_collider.cast_rays(origins, directions)
    is_hit = np.isfinite(distances)
    return origins[is_hit] + distances[is_hit, None] * directions[is_hit]


def _fit_floor_plane(
    environment: Environment, position: np.ndarray, offsets: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Fit a plane to the floor at the horizontal ``offsets`` (N, 3) from ``position``.

    Returns:
        The plane's point at ``position`` and its normal, or None if the floor has a hole there or
        deviates from the plane by more than ``tolerance``.
    """
    lift = np.linalg.norm(offsets, axis=1).max()
    origins = position + offsets + lift * _UP
    heights = lift - environment.floor_collider.cast_rays(origins, np.tile(-_UP, (len(origins), 1)))
    if not np.isfinite(heights).all():
        return None
    design = offsets + _UP
    slope_x, slope_y, height = coefficients = np.linalg.lstsq(design, heights, rcond=None)[0]
    if np.abs(design @ coefficients - heights).max() > tolerance:
        return None
    return position + height * _UP, normalize_vectors(np.array([-slope_x, -slope_y, 1]))


def _is_visible(
    environment: Environment, camera: Camera, points: np.ndarray, min_in_frame: float
) -> bool:
    """Return whether enough of ``points`` (N, 3) are in the frame, and enough of those in sight."""
    in_frame = camera.is_in_view(camera.to_camera_space(points))
    if in_frame.mean() < min_in_frame:
        return False
    # A close-up may contain none of the points.
    offsets = points[in_frame | ~in_frame.any()] - camera.position
    origins = np.broadcast_to(camera.position, offsets.shape)
    distances = environment.collider.cast_rays(origins, normalize_vectors(offsets))
    return bool(np.mean(distances > np.linalg.norm(offsets, axis=1)) >= _MIN_UNOCCLUDED_FRACTION)


def _has_collision(
    environment: Environment, prism: Mesh, planes: np.ndarray, pose: np.ndarray
) -> bool:
    """Return whether ``prism`` at the local-to-world ``pose`` crosses or contains any surface."""
    placed = prism.apply_transform(pose[:3, :3], pose[:3, 3])
    if environment.collider.intersects_mesh(placed):
        return True
    vertices = environment.mesh.vertices
    is_near = ((vertices > placed.vertices.min(0)) & (vertices < placed.vertices.max(0))).all(1)
    local_vertices = (vertices[is_near] - pose[:3, 3]) @ pose[:3, :3]
    return bool((local_vertices @ planes[:, :3].T + planes[:, 3] < 0).all(1).any())


def sample_floor_placement(
    rng: np.random.Generator,
    environment: Environment,
    points: np.ndarray,
    cameras: Sequence[Camera],
    are_fixed: bool,
    bounds: np.ndarray | None = None,
) -> np.ndarray | None:
    """Return a rigid local-to-world transform (4, 4), or None if no trial finds one.

    With it, the animals stand on the floor, touch no other surface, and are seen by all cameras.

    Args:
        rng: The random generator.
        environment: The user's scene.
        points: (N, 3) vertices of the animals in local coordinates; for a clip, of all frames.
        cameras: In world coordinates if ``are_fixed``. Otherwise they are in local coordinates,
            and move with the animals.
        are_fixed: Whether the cameras are part of the scene.
        bounds: (2, 2) lower and upper corner of the region that must contain ``points``.
    """
    tolerance = min(_FLOOR_TOLERANCE * points[:, 2].max(), _MAX_FLOOR_TOLERANCE)
    prism, planes = _build_bounding_prism(points, bottom=tolerance)
    probes = points[rng.integers(len(points), size=_PROBE_COUNT)]
    center = (points.min(0) + points.max(0)) / 2 * (1, 1, 0)
    footprint = (np.r_[prism.vertices[:_PRISM_SIDES], probes] - center) * (1, 1, 0)
    positions = _sample_floor_points(rng, environment, cameras if are_fixed else (), bounds)
    min_fractions = are_fixed * np.linspace(*_IN_FRAME_FRACTIONS, len(positions))
    for position, min_in_frame in zip(positions, min_fractions, strict=True):
        heading = euler_to_matrix(rng.uniform(0, 360))
        plane = _fit_floor_plane(environment, position, footprint @ heading.T, tolerance)
        if plane is None:
            continue
        origin, normal = plane
        left = normalize_vectors(np.cross(normal, heading[:, 0]))
        rotation = np.column_stack([np.cross(left, normal), left, normal])
        pose = np.eye(4)
        pose[:3] = np.column_stack([rotation, origin - rotation @ center])
        if bounds is not None:
            ground_points = (points @ rotation.T + pose[:3, 3])[:, :2]
            if (ground_points < bounds[0]).any() or (ground_points > bounds[1]).any():
                continue
        world_probes, world_to_local = probes @ rotation.T + pose[:3, 3], np.linalg.inv(pose)
        views = (
            c if are_fixed else replace(c, world_to_camera=c.world_to_camera @ world_to_local)
            for c in cameras
        )
        is_visible = all(_is_visible(environment, c, world_probes, min_in_frame) for c in views)
        if is_visible and not _has_collision(environment, prism, planes, pose):
            return pose
    return None
