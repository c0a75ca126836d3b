"""Detect a rig's forward and up axes from its shape."""

import re

import numpy as np

from ...geometry.rotations import normalize_vectors
from ...utils.errors import SynthError
from ..spatial import find_nearest
from .measurements import RigMeasurements, measure_rig
from .point_cloud import PointCloud, estimate_midplane

_SYMMETRY_ITERATIONS = 12
_MIN_HEAD_SCORE = 1.5  # the magnitude of score_head_direction that decides the forward axis


def find_axes(
    cloud: PointCloud, forward: np.ndarray | None = None, up: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the forward and up axes in the source file's frame, detecting those that are None."""
    if forward is not None and up is not None:
        return forward, up
    lateral = _find_symmetry_normal(cloud)
    for name, axis in (("forward", forward), ("up", up)):
        if axis is not None and abs(axis @ lateral) > 0.5:
            raise SynthError(f"{name} points to the animal's side, got {axis.tolist()}")
    if up is None:
        up = _snap_to_axis(_find_up(cloud, lateral), 8 if np.abs(lateral).max() == 1 else 0)
    if forward is None:
        forward = normalize_vectors(np.cross(lateral, up))
        score = score_head_direction(measure_rig(cloud, forward, up))
        if abs(score) < _MIN_HEAD_SCORE:
            raise SynthError("cannot distinguish its head from its tail; specify --forward")
        forward = forward * np.sign(score)
    return forward, up


def _snap_to_axis(direction: np.ndarray, max_degrees: float) -> np.ndarray:
    """Return the coordinate axis within ``max_degrees`` of ``direction``, or else ``direction``."""
    axis = np.sign(direction) * (np.arange(3) == np.abs(direction).argmax())
    return axis if axis @ direction > np.cos(np.radians(max_degrees)) else direction


def _find_symmetry_normal(cloud: PointCloud) -> np.ndarray:
    """Return the normal of the surface's plane of reflection symmetry, refined by ICP."""
    points = cloud.points - cloud.points.mean(0)
    probes, surface = points[::25], points[::2]

    def match_reflections(normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = probes @ normal - estimate_midplane(surface, normal)
        return find_nearest(probes - 2 * offsets[:, None] * normal, surface)

    covariance = np.cov(cloud.vertices.T, aweights=cloud.rig.vertex_area_fractions)
    candidates = [*np.eye(3), *np.linalg.eigh(covariance)[1].T]
    normal = min(candidates, key=lambda candidate: match_reflections(candidate)[1].mean())
    for _ in range(_SYMMETRY_ITERATIONS):
        # The midpoints of mirror pairs lie in the plane. Legs in mid-stride are outliers.
        indices, distances = match_reflections(normal)
        midpoints = (probes + surface[indices])[distances <= np.percentile(distances, 70)]
        normal = np.linalg.eigh(np.cov(midpoints.T))[1][:, 0]
    return _snap_to_axis(normal, 2)


def _find_up(cloud: PointCloud, lateral: np.ndarray) -> np.ndarray:
    """Return the normal of the ground: the limbs' longest side-view hull edge off the trunk."""
    in_plane = normalize_vectors(np.cross(lateral, np.eye(3)[np.abs(lateral).argmin()]))
    rotation = np.stack([in_plane, lateral, np.cross(in_plane, lateral)])
    aligned = cloud.apply_transform(rotation, lateral * estimate_midplane(cloud.points, lateral))
    is_limb = aligned.bone_sides[aligned.point_bones] != 0
    if is_limb.all() or not is_limb.any():
        raise SynthError("cannot find legs: the rig needs bones for the trunk and for each leg")
    limbs, trunk = aligned.points[is_limb][:, ::2], aligned.points[~is_limb][:, ::2]
    angles = np.radians(np.arange(0, 360, 0.5))
    directions = np.stack([np.cos(angles), np.sin(angles)], 1)
    supports = limbs[(limbs[::2] @ directions.T).argmax(0) * 2]
    edges = np.roll(supports, 4, 0) - np.roll(supports, -4, 0)
    clearances = (supports * directions).sum(1) - np.percentile(
        trunk[::8] @ directions.T, 90, axis=0
    )
    best = (np.linalg.norm(edges, axis=1) * clearances.clip(0)).argmax()
    tangent = normalize_vectors(edges[best])
    down = directions[best] - tangent * (tangent @ directions[best])
    return -normalize_vectors(down @ rotation[::2])


def _score_ratio(first: float, second: float) -> float:
    """Return a score from -1 to 1 that is positive if ``first`` exceeds ``second``."""
    return float(np.tanh(2 * np.log((first + 1e-3) / (second + 1e-3))))


def score_head_direction(measurements: RigMeasurements) -> float:
    """Return a sum of cues, each from -1 to 1, that is positive if the head is at +x."""
    cloud, (hind_x, front_x) = measurements.cloud, measurements.leg_x_range
    min_x, max_x = hind_x - 0.6 * measurements.trunk_depth, front_x + 0.6 * measurements.trunk_depth
    points = cloud.points[measurements.bone_legs[cloud.point_bones] < 0]
    ends = points[points[:, 0] > max_x], points[points[:, 0] < min_x]
    vertex_x = cloud.vertices[:, 0]
    leg_depths = [np.ptp(measurements.slice_leg(leg, 1)[:, 0]) for leg in range(4)]
    toes = [
        measurements.compute_leg_center(leg, 0.02) - measurements.compute_leg_center(leg, 0.14)
        for leg in range(4)
    ]

    def score_bone_names(pattern: str) -> float:
        is_match = np.array(
            [bool(re.search(pattern, name.lower())) for name in cloud.rig.bone_names]
        )
        x = cloud.heads[is_match & (cloud.bone_areas > 0), 0]
        return float(np.sign(np.median(x) - (hind_x + front_x) / 2)) if len(x) else 0.0

    return (
        float(np.tanh(np.mean(toes, 0)[0] / 0.025))  # toes point forwards
        + _score_ratio(sum(leg_depths[2:]), sum(leg_depths[:2]))  # thighs exceed forearms
        # A head is wider than a tail, has more area, and has more vertices.
        + _score_ratio(*(np.ptp(end[:, 1]) if len(end) else 0 for end in ends))
        + _score_ratio(*(len(end) / len(cloud.points) for end in ends))
        + _score_ratio(np.mean(vertex_x > max_x), np.mean(vertex_x < min_x))
        + (score_bone_names("head|skull|neck|jaw") - score_bone_names("tail")) / 4
    )
