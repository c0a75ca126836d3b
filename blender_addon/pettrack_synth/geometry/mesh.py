"""The triangle mesh type, and operations on vertices and faces."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from .columns import cross_columns, normalize_columns


def _create_empty() -> np.ndarray:
    return np.empty(0, np.float32)


@dataclass(frozen=True)
class Mesh:
    """A triangle mesh. Scenes hold textured meshes with normals; AR props have vertex colours.

    An array attribute that a mesh does not use is empty.

    Attributes:
        vertices: (V, 3) positions.
        faces: (F, 3) vertex indices, counter-clockwise when seen from outside.
        normals: (V, 3) unit vertex normals.
        uv: (F, 3, 2) texture coordinates of the face corners.
        texture: (H, W, 4) linear RGBA, with row 0 at v = 0.
        colours: (V, 4) linear RGB and emission strength.
        specular: Specular reflectance, as a fraction of the incident light.
        roughness: GGX roughness of the specular lobe.
        glossy_faces: (F,) mask of the faces with a wet material: eyes, nose and tongue.
    """

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray = field(default_factory=_create_empty)
    uv: np.ndarray = field(default_factory=_create_empty)
    texture: np.ndarray = field(default_factory=_create_empty)
    colours: np.ndarray = field(default_factory=_create_empty)
    specular: float = 0.0
    roughness: float = 0.5
    glossy_faces: np.ndarray | None = None

    def apply_transform(self, linear: ArrayLike = 1.0, translation: ArrayLike = 0.0) -> "Mesh":
        """Return a copy, without normals, transformed by ``linear`` and then ``translation``.

        ``linear`` is a (3, 3) matrix, three scale factors or one scale factor.
        """
        matrix = np.asarray(linear) if np.ndim(linear) == 2 else np.eye(3) * np.asarray(linear)
        vertices = self.vertices @ matrix.T + np.asarray(translation)
        return replace(self, vertices=vertices, normals=_create_empty())


def concatenate_meshes(meshes: Sequence[Mesh]) -> Mesh:
    """Return one mesh with the vertices, faces, UV coordinates and colours of all ``meshes``."""
    offsets = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])]).tolist()
    faces = [mesh.faces + offset for mesh, offset in zip(meshes, offsets, strict=True)]
    return Mesh(
        vertices=np.concatenate([mesh.vertices for mesh in meshes]),
        faces=np.concatenate(faces),
        uv=np.concatenate([mesh.uv for mesh in meshes]),
        colours=np.concatenate([mesh.colours for mesh in meshes]),
    )


def compute_face_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the outward normals (F, 3), each with a length of twice its triangle's area."""
    a, b, c = (vertices.take(faces[:, corner], axis=0) for corner in range(3))
    return np.cross(b - a, c - a)


def compute_vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the area-weighted unit vertex normals (V, 3)."""
    corners = faces.T.astype(np.intp, order="C")
    a, b, c = np.ascontiguousarray(vertices.T).take(corners, axis=1).swapaxes(0, 1)
    weights = np.tile(cross_columns(b - a, c - a), 3)
    sums = np.array([np.bincount(corners.ravel(), axis, len(vertices)) for axis in weights])
    return np.ascontiguousarray(normalize_columns(sums).T, vertices.dtype)


def is_closed_mesh(vertices: np.ndarray, faces: np.ndarray) -> bool:
    """Return whether the mesh is watertight and faces outwards, so back faces can be culled."""
    starts = faces.astype(np.int64)
    ends = np.roll(starts, 1, axis=1)
    edges = np.sort(starts * len(vertices) + ends, axis=None)
    reversed_edges = np.sort(ends * len(vertices) + starts, axis=None)
    signed_volume = (compute_face_normals(vertices, faces) * vertices[faces[:, 0]]).sum()
    return np.array_equal(edges, reversed_edges) and bool(signed_volume > 0)


def apply_smoothstep(value: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map ``value`` to [0, 1] by a cubic Hermite ramp from ``low`` to ``high``, in either order."""
    ramp = ((value - low) * np.float32(1 / (high - low))).clip(0, 1)
    slope = ramp * -2
    slope += 3
    ramp *= ramp
    ramp *= slope
    return ramp
