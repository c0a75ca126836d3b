"""Mesh one capsule model, and transfer that mesh to any other capsule model."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from pettrack_synth.animal.skeleton import (
    FLIP_INDEX,
    JOINT_COUNT,
    JOINT_PARTS,
    KEYPOINT_INDEX,
    MIRROR_Y,
)
from tools.sculpt.capsule_model import CapsuleModel
from tools.sculpt.capsules import Capsule, compute_signed_distance, project_to_surface

_IS_TRUNK = np.array(JOINT_PARTS) == "trunk"
_MAX_INFLUENCES = 4  # joints per vertex, as in glTF


def _fill_ambiguous_faces(is_inside: np.ndarray) -> np.ndarray:
    """Fill every grid face whose corners alternate, as it would produce a non-manifold edge."""
    corners = [np.s_[:, :-1, :-1], np.s_[:, 1:, 1:], np.s_[:, 1:, :-1], np.s_[:, :-1, 1:]]
    while True:
        filled = is_inside.copy()
        for axis in range(3):
            source, target = np.moveaxis(is_inside, axis, 0), np.moveaxis(filled, axis, 0)
            a, b, c, d = (source[corner] for corner in corners)
            for corner in corners:
                target[corner] |= (a == b) & (c == d) & (a != c)
        if (filled == is_inside).all():
            return is_inside
        is_inside = filled


def _extract_surface_net(
    capsules: Sequence[Capsule], cell_size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices (V, 3) and quads (Q, 4) of the isosurface, by naive surface nets."""
    ends = np.concatenate([capsule.ends for capsule in capsules])
    margin = max(capsule.radii.max() for capsule in capsules) + 2 * cell_size
    low, high = ends.min(0) - margin, ends.max(0) + margin
    half_count = np.ceil(high[1] / cell_size)
    axes = (  # cells straddle y = 0, so that a ring of vertices lies in the sagittal plane
        np.arange(low[0], high[0], cell_size),
        (np.arange(-half_count, half_count) + 0.5) * cell_size,
        np.arange(-1.5 * cell_size, high[2], cell_size),
    )
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
    distances = compute_signed_distance(capsules, nodes.reshape(-1, 3)).reshape(nodes.shape[:3])
    is_inside = _fill_ambiguous_faces(distances < 0)
    quads = []
    for axis in range(3):
        edges = np.argwhere(np.diff(is_inside, axis=axis))
        u, v = np.eye(3, dtype=int)[[(axis + 1) % 3, (axis + 2) % 3]]
        ring = edges[:, None] - np.stack([u + v, v, 0 * u, u])
        quads.append(np.where(is_inside[tuple(edges.T)][:, None, None], ring, ring[:, ::-1]))
    cells, corners = np.unique(np.concatenate(quads).reshape(-1, 3), axis=0, return_inverse=True)
    vertices = nodes[tuple(cells.T)] + cell_size / 2
    return np.round(vertices, 9), corners.reshape(-1, 4)


class Skin:
    """The template mesh, with each vertex bound to the capsules near it.

    Attributes:
        vertices: (V, 3), on the capsule model from which it was meshed.
        faces: (F, 3); the first half is the left side.
        mirror_indices: the mirror image of each vertex, (V,).
        neighbour_mean: the sparse matrix (V, V) that averages each vertex's neighbours.
    """

    def __init__(self, model: CapsuleModel, cell_size: float) -> None:
        vertices, quads = _extract_surface_net(model.capsules, cell_size)
        self.mirror_indices = np.empty(len(vertices), int)
        self.mirror_indices[np.lexsort(vertices.T)] = np.lexsort((vertices * MIRROR_Y).T)
        self._left_indices = np.flatnonzero(vertices[:, 1] >= 0)
        quads = quads[vertices[quads, 1].mean(1) >= 0]
        left_faces = np.concatenate([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])
        self.faces = np.concatenate([left_faces, self.mirror_indices[left_faces[:, ::-1]]])
        quads = np.concatenate([quads, self.mirror_indices[quads[:, ::-1]]])
        edges = quads.ravel(), np.roll(quads, 1, 1).ravel()
        adjacency = sparse.csr_matrix((np.ones(quads.size), edges))
        self.neighbour_mean = sparse.diags(1 / np.asarray(adjacency.sum(1)).ravel()) @ adjacency

        self.vertices = self._relax_vertices(model, vertices, 8, cell_size)
        left_vertices = self.vertices[self._left_indices]
        self._bindings = [capsule.to_local(left_vertices) for capsule in model.capsules]
        distances = np.stack([distance for _, _, distance in self._bindings])
        scores = np.exp((distances.min(0) - distances) / (0.45 * cell_size))
        self._capsule_weights = scores / scores.sum(0)  # softmin
        self._capsule_joints = [capsule.joints for capsule in model.capsules]

    def fit_to_model(self, model: CapsuleModel) -> np.ndarray:
        """Return the vertices (V, 3) on ``model``: moved with their capsules, then relaxed."""
        left_vertices = sum(
            weights[:, None] * capsule.to_world(fractions, offsets)
            for capsule, (fractions, offsets, _), weights in zip(
                model.capsules, self._bindings, self._capsule_weights, strict=True
            )
        )
        vertices = self._relax_vertices(
            model, self._mirror_left_side(np.asarray(left_vertices)), 4, 0.015
        )
        rates = 0.6 * self.weights[:, _IS_TRUNK].sum(1, keepdims=True) ** 2
        for _ in range(5):  # smooth the seams between the trunk's capsules
            vertices = vertices + rates * (self.neighbour_mean @ vertices - vertices)
        return vertices

    @cached_property
    def weights(self) -> np.ndarray:
        """Skinning weights (V, J), diffused widely on the trunk and little on the lips and feet."""
        left_weights = np.zeros((len(self._left_indices), JOINT_COUNT))
        for (start, end), (fractions, _, _), capsule_weights in zip(
            self._capsule_joints, self._bindings, self._capsule_weights, strict=True
        ):
            left_weights[:, KEYPOINT_INDEX[start]] += capsule_weights * (1 - fractions)
            left_weights[:, KEYPOINT_INDEX[end]] += capsule_weights * fractions
        weights = np.zeros((len(self.vertices), JOINT_COUNT))
        weights[self._left_indices] += left_weights
        weights[self.mirror_indices[self._left_indices]] += left_weights[
            :, FLIP_INDEX[:JOINT_COUNT]
        ]
        weights /= weights.sum(1, keepdims=True)
        rates = 0.02 + 0.6 * weights[:, _IS_TRUNK].sum(1, keepdims=True) ** 4
        rates *= 1 - 0.8 * weights[
            :, [KEYPOINT_INDEX["left_hip"], KEYPOINT_INDEX["right_hip"]]
        ].sum(1, keepdims=True)
        for _ in range(30):
            weights += rates * (self.neighbour_mean @ weights - weights)
        weights = np.maximum(weights - np.sort(weights)[:, [-_MAX_INFLUENCES - 1]], 0)
        return weights / weights.sum(1, keepdims=True)

    def _mirror_left_side(self, left_vertices: np.ndarray) -> np.ndarray:
        right_indices = self.mirror_indices[self._left_indices]
        is_midline = right_indices == self._left_indices
        left_vertices[:, 1] = np.where(is_midline, 0, np.maximum(left_vertices[:, 1], 1e-4))
        vertices = np.empty((len(self.mirror_indices), 3))
        vertices[right_indices] = left_vertices * MIRROR_Y
        vertices[self._left_indices] = left_vertices
        return vertices

    def _relax_vertices(
        self, model: CapsuleModel, vertices: np.ndarray, iterations: int, max_step: float
    ) -> np.ndarray:
        """Alternate Laplacian smoothing with projection onto the surface of ``model``."""
        for _ in range(iterations):
            vertices = (vertices + 3 * (self.neighbour_mean @ vertices)) / 4
            projected = project_to_surface(
                model.capsules, vertices[self._left_indices], 2, max_step
            )
            vertices = self._mirror_left_side(projected)
        for rate in (0.5, -0.53) * 2:  # Taubin smoothing, which does not shrink the mesh
            vertices = vertices + rate * (self.neighbour_mean @ vertices - vertices)
        return vertices
