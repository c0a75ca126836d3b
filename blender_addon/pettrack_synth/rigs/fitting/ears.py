"""Find a rig's ears: the sharpest protrusions at the back of its head."""

from dataclasses import dataclass

import numpy as np

from ...animal.skeleton import MIRROR_Y
from .measurements import RigMeasurements
from .point_cloud import PointCloud, sample_surface

SIDE_SIGNS = {"left": 1, "right": -1}  # of y
_HEAD_POINT_COUNT = 24_000
_MIN_SHARPNESS = 0.5  # offset of a tip from its neighbours' centroid, in neighbourhood radii
_SECTION_COUNT = 24
_SKULL_WIDENING_RATE = 1.45  # growth of the section width that marks the base of an ear


@dataclass(frozen=True)
class Ear:
    """One detected ear."""

    base: np.ndarray  # (3,) where it leaves the skull
    tip: np.ndarray  # (3,)
    bones: list[int]  # that move only this ear, from the root


def find_ears(
    measurements: RigMeasurements, muzzle: np.ndarray, head_length: float
) -> dict[str, Ear]:
    """Return both ears by side, or an empty dict. ``muzzle`` (3,) is the tip of the muzzle."""
    cloud, faces = measurements.cloud, measurements.cloud.rig.faces
    is_head_face = np.linalg.norm(cloud.vertices[faces[:, 0]] - muzzle, axis=1) < 2.3 * head_length
    points, vertex_indices = sample_surface(cloud.vertices, faces[is_head_face], _HEAD_POINT_COUNT)
    point_bones = cloud.rig.skin_bones[vertex_indices, 0]
    x, y, z = points.T
    distances = np.linalg.norm(points - muzzle, axis=1) / head_length
    is_candidate = (
        (distances > 0.65) & (distances < 1.85) & (measurements.bone_legs[point_bones] < 0)
    )
    is_candidate &= x < muzzle[0] - 0.4 * head_length  # behind the whiskers
    ears = {}
    for side, sign in SIDE_SIGNS.items():
        bones = _find_ear_bones(cloud, point_bones, is_candidate & (y * sign > 0), sign)
        on_bones = np.isin(point_bones, bones)
        ear = _find_hanging_ear(cloud, points[on_bones], bones, head_length) if bones else None
        is_upper_side = (y * sign > 0.05 * head_length) & (z > muzzle[2] - 0.5 * head_length)
        ear = ear or _find_erect_ear(
            points, is_candidate & is_upper_side, on_bones, bones, head_length
        )
        if ear is None:
            return {}
        ears[side] = ear
    left, right = ears.values()
    if np.linalg.norm(left.base - right.base * MIRROR_Y) > 0.25 * head_length:
        return {}
    if np.linalg.norm(left.tip - right.tip * MIRROR_Y) < 0.1 * head_length:  # symmetrize
        base, tip = (left.base + right.base * MIRROR_Y) / 2, (left.tip + right.tip * MIRROR_Y) / 2
        ears["left"] = Ear(base, tip, left.bones)
        ears["right"] = Ear(base * MIRROR_Y, tip * MIRROR_Y, right.bones)
    return ears


def _find_ear_bones(
    cloud: PointCloud, point_bones: np.ndarray, is_candidate: np.ndarray, sign: int
) -> list[int]:
    """Return the subtree on side ``sign`` that moves the most candidate points, and few others."""
    candidate_counts, total_counts = (
        cloud.ancestry @ np.bincount(bones, minlength=len(cloud.heads))
        for bones in (point_bones[is_candidate], point_bones)
    )
    is_eligible = (cloud.bone_sides == sign) & (total_counts < 0.25 * len(point_bones))
    is_eligible &= candidate_counts > np.maximum(0.4 * total_counts, 0.01 * is_candidate.sum())
    if not is_eligible.any():
        return []
    root = (candidate_counts * is_eligible).argmax()
    return np.flatnonzero(cloud.ancestry[root] & (cloud.bone_areas > 0)).tolist()


def _find_hanging_ear(
    cloud: PointCloud, points: np.ndarray, bones: list[int], head_length: float
) -> Ear | None:
    """Detect an ear that lies against the cheek, from the ``points`` that its ``bones`` move."""
    root = cloud.heads[bones[0]]
    if cloud.bone_centroids[bones[-1], 2] > root[2] - 0.05 * head_length:
        return None
    distances = np.linalg.norm(points - root, axis=1)
    base = points[distances <= np.percentile(distances, 5)].mean(0)
    return Ear(base, points[distances.argmax()], bones)


def _find_erect_ear(
    points: np.ndarray,
    is_candidate: np.ndarray,
    on_bones: np.ndarray,
    bones: list[int],
    head_length: float,
) -> Ear | None:
    """Detect an ear as the candidate point that is farthest from its neighbours' centroid."""
    indices = np.flatnonzero(is_candidate)[:: 1 + is_candidate.sum() // 1200]
    if not len(indices):
        return None
    radius, candidates, surface = 0.35 * head_length, points[indices], points[::5]
    squared = (candidates**2).sum(1)[:, None] + (surface**2).sum(1) - 2 * candidates @ surface.T
    is_neighbour = squared < radius**2
    counts = is_neighbour.sum(1)
    offsets = candidates - is_neighbour @ surface / np.maximum(counts, 1)[:, None]
    # A stray hair is sharp too, but has few neighbours.
    scores = np.linalg.norm(offsets, axis=1) / radius * (counts > 0.1 * np.median(counts))
    scores += 0.15 * on_bones[indices]  # ears have bones more often than horns do
    if scores.max() < _MIN_SHARPNESS:
        return None
    best = (scores + 0.1 * candidates[:, 2] / head_length).argmax()  # ears are above cheek tufts
    neighbours = points[np.linalg.norm(points - candidates[best], axis=1) < 0.4 * radius]
    tip = neighbours[(neighbours @ offsets[best]).argmax()]
    base = _find_ear_base(points, tip, head_length)
    return None if base is None else Ear(base, tip, bones if on_bones[indices[best]] else [])


def _find_ear_base(points: np.ndarray, tip: np.ndarray, head_length: float) -> np.ndarray | None:
    """Return the center of the spherical section around ``tip`` at which the skull begins."""
    distances = np.linalg.norm(points - tip, axis=1)
    step = min(distances.max(), head_length) / _SECTION_COUNT
    sections = [points[np.abs(distances - step * (i + 0.5)) < step] for i in range(_SECTION_COUNT)]
    sections = [section for section in sections if len(section) > 2] or [points]
    widths = np.array([np.sqrt(section.var(0).sum()) for section in sections])
    rates = (widths[2:] - widths[:-2]) / step * (np.arange(len(sections) - 2) > 2)
    is_widening = rates > _SKULL_WIDENING_RATE
    # A section that reaches the sagittal plane is on the skull, however gradually it widened.
    medial = [i for i, section in enumerate(sections) if (section[:, 1] / tip[1]).min() < 0.05]
    if is_widening[: int(1.6 * min(medial, default=_SECTION_COUNT))].any():
        return sections[is_widening.argmax()].mean(0)
    return sections[int(0.85 * min(medial))].mean(0) if medial else None
