"""Coarse measurements of a standing rig: its legs, and the height and width of its trunk."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ...geometry.rotations import normalize_vectors
from ...utils.errors import SynthError
from .point_cloud import PointCloud, estimate_midplane

LEG_SIGNS = (1, -1, 1, -1)  # of y, for the left front, right front, left hind and right hind leg
_MAX_LATERAL_OFFSET = 0.04  # of the neck and head from the sagittal plane
_NOT_STANDING_MESSAGE = (
    "cannot find four legs that bones move; the rest pose must be a quadruped standing on its "
    "feet. If it is one, specify the up and forward axes"
)


@dataclass(frozen=True, eq=False)
class RigMeasurements:
    """A rig in the normalized frame: it faces +x, +y is its left, the ground is z = 0 and the
    lowest point of its back is z = 1. A ``leg`` argument is an index into ``LEG_SIGNS``."""

    cloud: PointCloud
    matrix: np.ndarray  # (3, 3), from the source file's frame
    origin: np.ndarray  # (3,), in the source file's frame
    bone_legs: np.ndarray  # (B,) the leg to which each bone belongs, or -1
    belly_height: float
    half_width: float  # of the trunk

    @property
    def trunk_depth(self) -> float:
        """The vertical extent of the trunk."""
        return 1 - self.belly_height

    @property
    def free_leg_height(self) -> float:
        """The height below which the legs are clear of the trunk."""
        return 0.85 * self.belly_height

    def normalize_points(self, points: np.ndarray) -> np.ndarray:
        """Convert ``points`` (..., 3) from the source file's frame."""
        return (points - self.origin) @ self.matrix.T

    def get_leg_points(self, leg: int) -> np.ndarray:
        """Return the surface points (N, 3) of a leg."""
        points = self.cloud.points[self.bone_legs[self.cloud.point_bones] == leg]
        # Automatic weights can leak to the opposite leg.
        return points[points[:, 1] * LEG_SIGNS[leg] > 0]

    def slice_leg(self, leg: int, z: float) -> np.ndarray:
        """Return a leg's surface points at the height ``z``, capped at ``free_leg_height``."""
        points = self.get_leg_points(leg)
        distances = np.abs(points[:, 2] - min(z, self.free_leg_height))
        return points[distances <= max(0.03 * self.belly_height, np.sort(distances)[:12][-1])]

    def compute_leg_center(self, leg: int, z: float) -> np.ndarray:
        """Return the center (3,) of a leg's cross-section at the height ``z``."""
        section = self.slice_leg(leg, z)
        return np.array([*(section.min(0) + section.max(0))[:2] / 2, z])

    @cached_property
    def leg_x_range(self) -> tuple[float, float]:
        """The x of the hind legs and of the front legs, where they leave the trunk."""
        x = [self.compute_leg_center(leg, 1)[0] for leg in range(4)]
        return (x[2] + x[3]) / 2, (x[0] + x[1]) / 2

    @cached_property
    def rump_x(self) -> float:
        """The x of the back of the thighs."""
        minima = []
        for points in map(self.get_leg_points, (2, 3)):
            distances = np.abs(points[:, 2] - self.belly_height - 0.35 * self.trunk_depth)
            minima.append(points[distances <= distances.min() + 0.2 * self.trunk_depth, 0].min())
        return float(max(minima))

    @property
    def midline_mask(self) -> np.ndarray:
        """Which surface points are near the sagittal plane, (N,)."""
        return np.abs(self.cloud.points[:, 1]) < 0.2 * self.half_width


def measure_rig(cloud: PointCloud, forward: np.ndarray, up: np.ndarray) -> RigMeasurements:
    """Measure ``cloud``, given its unit ``forward`` and ``up`` axes in the source file's frame."""
    left = np.cross(up, forward)
    if np.linalg.norm(left) < 0.5:
        raise SynthError("forward and up must be at right angles")
    left = normalize_vectors(left)
    rotation = np.stack([np.cross(left, up), left, up])
    midplane = estimate_midplane(cloud.points, left)
    aligned = cloud.apply_transform(rotation, left * midplane)
    bone_legs, feet = _find_legs(aligned)
    x, y, z = aligned.points.T
    hind_x, front_x, ground_z = feet[2:, 0].mean(), feet[:2, 0].mean(), feet[:, 2].min()
    fractions = (x - hind_x) / (front_x - hind_x)
    sections = [np.abs(fractions - center) < 0.05 for center in (0.35, 0.45, 0.55, 0.65)]
    if not all(section.any() for section in sections):
        raise SynthError(_NOT_STANDING_MESSAGE)
    height = min(z[section].max() for section in sections) - ground_z
    half_width = np.median([np.abs(y[section]).max() for section in sections])
    is_medial = np.abs(y) < 0.3 * half_width
    belly_z = min(z[section & is_medial].min(initial=ground_z + height) for section in sections[1:])
    belly_height = belly_z - ground_z
    if not 0.05 * height < belly_height < 0.95 * height or front_x - hind_x < 0.25 * height:
        raise SynthError(_NOT_STANDING_MESSAGE)
    matrix, origin = rotation / height, np.array([hind_x, midplane, ground_z]) @ rotation
    normalized = cloud.apply_transform(matrix, origin)
    return RigMeasurements(
        normalized, matrix, origin, bone_legs, belly_height / height, half_width / height
    )


def _find_legs(cloud: PointCloud) -> tuple[np.ndarray, np.ndarray]:
    """Return each bone's leg (B,) or -1, and each foot's mean x, mean y and minimum z, (4, 3)."""
    x, y, z = cloud.points.T
    sides = cloud.bone_sides[cloud.point_bones]
    if sides.all() or not sides.any():
        raise SynthError(_NOT_STANDING_MESSAGE)
    ground_z = z[sides != 0].min()
    is_low = (sides != 0) & (z <= ground_z + 0.35 * abs(np.median(z[sides == 0]) - ground_z))
    is_front = x > (x[is_low].min() + x[is_low].max()) / 2
    is_low &= y * sides > 0
    quadrants = [is_low & (sides == LEG_SIGNS[leg]) & (is_front == (leg < 2)) for leg in range(4)]
    counts = np.stack(
        [np.bincount(cloud.point_bones[mask], minlength=len(cloud.heads)) for mask in quadrants]
    )
    # A leg consists of the bones that move its lower surface, their ancestors that no other leg
    # has, and the descendants of all these.
    ancestors = ((counts == counts.max(0)) & (counts > 2)) @ cloud.ancestry.T
    members = (ancestors & (ancestors.sum(0) == 1)) @ cloud.ancestry
    bone_legs = np.where(members.any(0), members.argmax(0), -1)
    point_legs = bone_legs[cloud.point_bones]
    feet = [cloud.points[mask & (point_legs == leg)] for leg, mask in enumerate(quadrants)]
    if not all(map(len, feet)):
        raise SynthError(_NOT_STANDING_MESSAGE)
    return bone_legs, np.array([[*foot[:, :2].mean(0), foot[:, 2].min()] for foot in feet])


def validate_straight_spine(measurements: RigMeasurements) -> None:
    """Reject a bent spine or a turned head, as their landmarks are sought in the sagittal plane."""
    cloud, (hind_x, front_x) = measurements.cloud, measurements.leg_x_range
    x, y, _ = cloud.points[cloud.bone_sides[cloud.point_bones] == 0].T
    for low, high in pairwise(np.linspace(front_x - 0.5 * abs(front_x - hind_x), x.max(), 7)):
        section = y[(x >= low) & (x <= high)]
        if len(section) > 20 and abs(np.percentile(section, (10, 90)).mean()) > _MAX_LATERAL_OFFSET:
            raise SynthError(
                "its head or spine is turned to one side at rest; straighten it in Blender, "
                "then use Pose > Apply > Apply Pose as Rest Pose"
            )
