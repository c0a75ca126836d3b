"""Find a rig's head, and register the template's head to it."""

from dataclasses import dataclass

import numpy as np

from ...animal.skeleton import KEYPOINT_INDEX, MIRROR_Y
from ...geometry.rotations import euler_to_matrix, normalize_vectors
from ..spatial import compute_pitch_between, find_nearest
from .ears import Ear, find_ears
from .measurements import RigMeasurements
from .template import Template

_ICP_ITERATIONS = 8
_PRIOR_WEIGHT = 0.01  # of the initial similarity transform in the affine fit


@dataclass(frozen=True, eq=False)
class Skull:
    """An affine map from the template's head to the rig's, and the rig's ears."""

    matrix: np.ndarray  # (3, 3)
    translation: np.ndarray  # (3,)
    template: Template
    ears: dict[str, Ear]

    def get_keypoint(self, name: str) -> np.ndarray:
        """Return the template's keypoint ``name``, mapped to the rig."""
        return self.matrix @ self.template.get_keypoint(name) + self.translation

    @property
    def length(self) -> float:
        """The distance from the head joint to the nose."""
        return float(np.linalg.norm(self.get_keypoint("nose") - self.get_keypoint("head")))

    @property
    def forward(self) -> np.ndarray:
        """The unit vector from the head joint to the nose."""
        return normalize_vectors(self.get_keypoint("nose") - self.get_keypoint("head"))

    @property
    def center(self) -> np.ndarray:
        """The center of the cranium."""
        return (self.get_keypoint("head") + self.get_keypoint("left_eye") * (1, 0, 1)) / 2


def find_muzzle_tip(measurements: RigMeasurements, template: Template) -> np.ndarray:
    """Return the midline point that is farthest in the direction of the template's face."""
    points = measurements.cloud.points[measurements.midline_mask] * (1, 0, 1)
    face_direction = normalize_vectors(
        template.get_keypoint("nose") - template.get_keypoint("head")
    )
    projections = points @ normalize_vectors(face_direction + np.array([1, 0, 0.25]))
    return points[projections > projections.max() - 0.004].mean(0)


def find_head_bone(measurements: RigMeasurements, template: Template) -> int | None:
    """Return the deepest bone that moves the face and starts well behind the muzzle, or None."""
    cloud, tip = measurements.cloud, find_muzzle_tip(measurements, template)
    distances = np.linalg.norm(cloud.heads - tip, axis=1)
    head_length = np.linalg.norm(template.get_keypoint("nose") - template.get_keypoint("head"))
    is_face = np.linalg.norm(cloud.points - tip, axis=1) < 0.6 * head_length
    is_eligible = cloud.ancestry[:, cloud.point_bones[is_face]].mean(1) > 0.7
    is_eligible &= (distances > 0.55 * head_length) & (
        cloud.heads[:, 0] > measurements.leg_x_range[1]
    )
    for bone in np.flatnonzero(is_eligible)[::-1]:
        subtree_y = cloud.points[cloud.ancestry[bone, cloud.point_bones], 1]
        if distances[bone] > np.percentile(np.abs(subtree_y), 90):
            return int(bone)
    return None


def fit_skull(measurements: RigMeasurements, template: Template, head_bone: int | None) -> Skull:
    """Register the template's head to the rig by iterative closest point (ICP).

    The fit is anchored at the muzzle's tip, and at the ears or else at ``head_bone``.
    """
    source_cloud, cloud = template.measurements.cloud, measurements.cloud
    source_tip = find_muzzle_tip(template.measurements, template)
    tip = find_muzzle_tip(measurements, template)
    source_anchor = template.get_keypoint("head")
    anchor = tip + source_anchor - source_tip if head_bone is None else cloud.heads[head_bone]
    head_length = max(np.linalg.norm(anchor - tip), np.linalg.norm(source_anchor - source_tip))
    if ears := find_ears(measurements, tip, float(head_length)):
        source_anchor = template.get_keypoint("left_ear")
        anchor = (ears["left"].base + ears["right"].base * MIRROR_Y) / 2
    source_axis, axis = source_tip - source_anchor, tip - anchor
    rotation = euler_to_matrix(pitch=compute_pitch_between(source_axis, axis))
    initial_matrix = rotation * np.hypot(*axis[::2]) / np.hypot(*source_axis[::2])

    is_head = np.isin(source_cloud.point_bones, (KEYPOINT_INDEX["head"], KEYPOINT_INDEX["jaw"]))
    source = _select_outer_points(source_cloud.points[is_head] - source_tip)
    source = source[np.linalg.norm(source, axis=1) < np.linalg.norm(source_axis)]
    target = _select_outer_points(
        cloud.points[np.linalg.norm(cloud.points - tip, axis=1) < 1.3 * np.linalg.norm(axis)]
    )
    anchors = np.array([[np.zeros(3), -source_axis], [tip, anchor]]).repeat(
        len(source) // 3, axis=1
    )
    matrix, translation = initial_matrix, tip
    for _ in range(_ICP_ITERATIONS):
        matches = target[find_nearest(source @ matrix.T + translation, target)[0]]
        matrix, translation = _fit_symmetric_affine(
            np.vstack([source, anchors[0]]), np.vstack([matches, anchors[1]]), initial_matrix
        )
    return Skull(matrix, translation - matrix @ source_tip, template, ears)


def _select_outer_points(points: np.ndarray) -> np.ndarray:
    """Return the points that are visible from the side, mirrored to y > 0: none in the mouth."""
    cells = np.floor(points[:, ::2] / np.ptp(points[:, ::2], axis=0).max() * 20)
    order = np.argsort(-np.abs(points[:, 1]), kind="stable")
    x, y, z = points[order[np.unique(cells[order], axis=0, return_index=True)[1]]].T
    return np.column_stack([x, np.abs(y), z])


def _fit_symmetric_affine(
    source: np.ndarray, target: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a mirror-symmetric affine map by least squares, regularized towards ``prior`` (3, 3)."""
    source, target = (np.concatenate([points, points * MIRROR_Y]) for points in (source, target))
    x, y = source - source.mean(0), target - target.mean(0)
    weight = _PRIOR_WEIGHT * (x**2).sum()
    matrix = (y.T @ x + weight * prior) @ np.linalg.inv(x.T @ x + weight * np.eye(3))
    return matrix, target.mean(0) - matrix @ source.mean(0)


def find_jaw_bone(measurements: RigMeasurements, skull: Skull, head_bone: int) -> int | None:
    """Return the bone that moves the underside of the muzzle and not its top, or None."""
    cloud = measurements.cloud
    offsets = (cloud.points - skull.get_keypoint("nose")) / skull.length
    is_muzzle = (offsets @ skull.forward > -0.4) & cloud.ancestry[head_bone, cloud.point_bones]
    if is_muzzle.sum() < 10:
        return None
    heights = offsets @ np.cross(skull.forward, (0, 1, 0))
    low, high = np.percentile(heights[is_muzzle], (6, 75))
    bottom_fractions, top_fractions = (
        cloud.ancestry[:, cloud.point_bones[is_muzzle & mask]].mean(1)
        for mask in (heights <= low, heights >= high)
    )
    is_eligible = (bottom_fractions > 0.3) & (top_fractions < 0.1)
    is_eligible &= (cloud.bone_sides == 0) & (cloud.bone_areas > 0)
    return int(is_eligible.argmax()) if is_eligible.any() else None
