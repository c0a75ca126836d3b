"""A rig's surface as uniformly sampled points, which makes measurements independent of meshing."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...animal.skeleton import MIRROR_Y, compute_ancestry
from ...geometry.mesh import compute_face_normals
from ..rig import Rig

_POINT_COUNT = 16_000


@dataclass(frozen=True, eq=False)
class PointCloud:
    """N surface points, V vertices and B bones of a rig, in one coordinate frame."""

    points: np.ndarray  # (N, 3)
    point_bones: np.ndarray  # (N,) the bone with the largest weight at each point
    vertices: np.ndarray  # (V, 3)
    heads: np.ndarray  # (B, 3)
    rig: Rig  # in its source file's frame

    @classmethod
    def from_rig(cls, rig: Rig) -> Self:
        """Sample the surface of ``rig`` deterministically."""
        vertices = rig.vertices.astype(float)
        points, indices = sample_surface(vertices, rig.faces, _POINT_COUNT)
        return cls(points, rig.skin_bones[indices, 0], vertices, rig.heads.astype(float), rig)

    def apply_transform(self, matrix: np.ndarray, origin: np.ndarray) -> Self:
        """Return a copy with each position p mapped to ``matrix @ (p - origin)``."""
        points, vertices, heads = (
            (array - origin) @ matrix.T for array in (self.points, self.vertices, self.heads)
        )
        return replace(self, points=points, vertices=vertices, heads=heads)

    def integrate_per_bone(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of ``values`` (V,) for each bone (B,), weighted by area and skinning."""
        weighted = self.rig.skin_weights * (self.rig.vertex_area_fractions * values)[:, None]
        return np.bincount(self.rig.skin_bones.ravel(), weighted.ravel(), len(self.heads))

    @cached_property
    def ancestry(self) -> np.ndarray:
        """(B, B): ``[a, b]`` is True if bone ``a`` is ``b`` or an ancestor of ``b``."""
        return compute_ancestry(self.rig.parents)

    @cached_property
    def bone_areas(self) -> np.ndarray:
        """The fraction of the surface that each bone moves directly, (B,)."""
        return self.integrate_per_bone(np.ones(len(self.vertices)))

    @cached_property
    def subtree_areas(self) -> np.ndarray:
        """The fraction of the surface that each bone and its descendants move, (B,)."""
        return self.ancestry @ self.bone_areas

    @cached_property
    def bone_centroids(self) -> np.ndarray:
        """The centroid of the surface that each bone moves, or else its head, (B, 3)."""
        sums = np.stack([self.integrate_per_bone(axis) for axis in self.vertices.T], 1)
        areas = self.bone_areas[:, None]
        return np.where(areas > 0, sums / np.maximum(areas, 1e-30), self.heads)

    @cached_property
    def bone_sides(self) -> np.ndarray:
        """The sign of y for each bone of a paired body part, and 0 for the others, (B,)."""
        y = self.vertices[:, 1]
        offsets = self.integrate_per_bone(y)
        sides = np.sign(offsets) * (np.abs(offsets) > 0.65 * self.integrate_per_bone(np.abs(y)))
        # A tail that lies to one side is not paired: it has no similar branch at its mirror image.
        lateral = np.flatnonzero(sides)
        heads, areas = self.heads[lateral], self.subtree_areas[lateral]
        depths, size = self.ancestry.sum(0)[lateral], np.ptp(self.points, axis=0).max()
        is_pair = (sides[lateral, None] != sides[lateral]) & (depths[:, None] == depths)
        is_pair &= np.abs(np.log(areas[:, None] / areas)) < 0.4
        is_pair &= np.linalg.norm(heads[:, None] - heads * MIRROR_Y, axis=2) < 0.06 * size
        # A foot with no deforming ancestor (an IK control) may be anywhere in a stride.
        is_detached = (self.bone_areas @ self.ancestry)[lateral] <= self.bone_areas[lateral]
        return sides * self.ancestry[lateral[is_pair.any(1) | is_detached]].any(0)

    def sum_skin_weights(self, bone_mask: np.ndarray) -> np.ndarray:
        """Return each vertex's total skinning weight (V,) on the bones in ``bone_mask`` (B,)."""
        return (self.rig.skin_weights * bone_mask[self.rig.skin_bones]).sum(1).astype(float)

    def cast_ray(self, origin: np.ndarray, direction: np.ndarray) -> np.ndarray | None:
        """Return the point at which a ray first exits the mesh, or None if it does not."""
        # A ray in the sagittal plane would run exactly along the seam of a mirrored mesh.
        origin = origin + np.array([0, 1e-6, 0])
        a, b, c = np.moveaxis(self.vertices[self.rig.faces] - origin, 1, 0)
        volumes = np.stack([np.cross(p, q) @ direction for p, q in ((a, b), (b, c), (c, a))])
        is_hit = (volumes >= 0).all(0) & (volumes.sum(0) > 0)
        distances = np.einsum("nd,nd->n", a, np.cross(b, c))[is_hit] / volumes.sum(0)[is_hit]
        distances = distances[distances > 0]
        return origin + direction * distances.min() if len(distances) else None


def sample_surface(
    vertices: np.ndarray, faces: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return ``count`` area-stratified surface points, and the nearest corner vertex of each."""
    areas = np.linalg.norm(compute_face_normals(vertices, faces), axis=1).cumsum()
    faces = faces[np.searchsorted(areas, (np.arange(count) + 0.5) / count * areas[-1])]
    barycentric = np.random.default_rng(0).dirichlet((1, 1, 1), count)
    points = np.einsum("nc,ncd->nd", barycentric, vertices[faces])
    return points, faces[np.arange(count), barycentric.argmax(1)]


def estimate_midplane(points: np.ndarray, normal: np.ndarray) -> float:
    """Return the offset along ``normal`` of the plane between the flanks (the midhinge).

    The quartiles ignore the legs and the tail, which may lie to one side.
    """
    return np.percentile(points @ normal, (25, 75)).mean()
