"""Merge the meshes that an importer found into one rig with one texture."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...geometry.colour import linear_to_srgb_bytes
from ...geometry.mesh import compute_face_normals
from ...utils.errors import SynthError
from ..atlas import enumerate_texels, pack_uv_atlas
from ..rig import MAX_INFLUENCES, MAX_SHAPE_KEYS, MAX_TRIANGLES, Rig
from ..spatial import find_nearest, get_edges

_MIN_TRIANGLES = 5000  # a coarser mesh is subdivided, so that it can bend at the built-in joints
_WELD_RESOLUTION = 1e5  # grid cells along the longest side of the bounding box
_MIN_LAYOUT_AREA = 0.02  # of the UV square; a smaller UV map only points into a palette


@dataclass(frozen=True)
class MaterialGroup:
    """The triangles of one mesh that have the same material."""

    faces: np.ndarray  # (F, 3)
    tint: np.ndarray  # (F, 3, 3) linear RGB at each corner
    opacity: float = 1.0
    image: np.ndarray | None = (
        None  # (H, W, 4) linear RGBA, multiplied by the tint; row 0 is at v = 0
    )
    uv: np.ndarray | None = None  # (F, 3, 2), at which the image is sampled
    layout_uv: np.ndarray | None = None  # (F, 3, 2), the UV map, if the mesh has one

    def sample_colours(self, face_indices: np.ndarray, barycentric: np.ndarray) -> np.ndarray:
        """Return RGBA (N, 4) at ``barycentric`` (N, 3) points of the triangles ``face_indices``."""
        colours = np.full((len(face_indices), 4), self.opacity, np.float32)
        colours[:, :3] = np.einsum("nc,ncd->nd", barycentric, self.tint[face_indices])
        if self.image is not None and self.uv is not None:
            size = self.image.shape[1::-1]
            uv = np.einsum("nc,ncd->nd", barycentric, self.uv[face_indices])
            columns, rows = (np.floor(uv * size).astype(int) % size).T
            colours *= self.image[rows, columns]
        return colours


@dataclass(frozen=True)
class SkinnedMesh:
    """One imported mesh."""

    vertices: np.ndarray  # (V, 3)
    skin_bones: np.ndarray  # (V, MAX_INFLUENCES)
    skin_weights: np.ndarray  # (V, MAX_INFLUENCES)
    material_groups: list[MaterialGroup]
    # By name: the offsets (V, 3), and the interval from which the key is sampled.
    shape_keys: dict[str, tuple[np.ndarray, tuple[float, float]]] = field(default_factory=dict)


def select_top_influences(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and values (V, MAX_INFLUENCES) of the largest ``weights`` (V, B)."""
    weights = np.pad(weights, ((0, 0), (0, max(0, MAX_INFLUENCES - weights.shape[1]))))
    bones = np.argsort(-weights, axis=1, kind="stable")[:, :MAX_INFLUENCES]
    top_weights = np.take_along_axis(weights, bones, 1)
    return np.where(top_weights > 0, bones, 0), np.maximum(top_weights, 0)


def is_inside_out(vertices: np.ndarray, faces: np.ndarray) -> bool:
    """Return whether a mesh has a negative signed volume, so that its normals point inwards."""
    return bool(np.linalg.det((vertices - vertices.mean(0))[faces]).sum() < 0)


def assemble_rig(
    meshes: Sequence[SkinnedMesh], bone_names: Sequence[str], parents: np.ndarray, heads: np.ndarray
) -> Rig:
    """Weld ``meshes``, remove their transparent triangles, and bake their colours to a texture.

    ``bone_names``, ``parents`` (B,) and ``heads`` (B, 3) describe the skeleton, as in ``Rig``.
    """
    vertices = np.concatenate([mesh.vertices for mesh in meshes]).astype(float)
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes[:-1]])
    groups = [
        replace(group, faces=group.faces + start)
        for mesh, start in zip(meshes, starts, strict=True)
        for group in mesh.material_groups
    ]
    faces = np.concatenate([group.faces for group in groups])
    if len(faces) > MAX_TRIANGLES:
        raise SynthError(
            f"it has {len(faces):,} triangles and the limit is {MAX_TRIANGLES:,}; "
            "reduce it with Blender's Decimate modifier"
        )
    if not (np.isfinite(vertices).all() and np.isfinite(heads).all() and np.ptp(vertices) > 0):
        raise SynthError("its coordinates are all equal or not all finite; export it again")
    source_faces = _find_opaque_faces(vertices, faces, groups)
    skin_bones, skin_weights = _merge_skin_weights(meshes, vertices)
    source_vertices, welded_faces = _weld_vertices(vertices, faces[source_faces])

    key_ranges = {name: key[1] for mesh in meshes for name, key in mesh.shape_keys.items()}
    key_names = list(key_ranges)[:MAX_SHAPE_KEYS]
    keys = np.zeros((len(key_names), len(vertices), 3), np.float32)
    for mesh, start in zip(meshes, starts, strict=True):
        for name in set(key_names) & set(mesh.shape_keys):
            keys[key_names.index(name), start : start + len(mesh.vertices)] = mesh.shape_keys[name][
                0
            ]
    rig = Rig(
        vertices=vertices[source_vertices].astype(np.float32),
        faces=welded_faces.astype(np.int32),
        # Until the texture is baked: each corner's barycentric position in its source triangle.
        uv=np.tile(np.eye(3)[:, 1:], (len(source_faces), 1, 1)),
        texture=np.zeros((0, 0, 3), np.uint8),
        key_names=np.array(key_names, str),
        keys=keys[:, source_vertices],
        key_ranges=np.array([key_ranges[name] for name in key_names], float).reshape(-1, 2),
        bone_names=np.array(bone_names, str),
        parents=parents.astype(np.int32),
        heads=heads.astype(np.float32),
        skin_bones=skin_bones[source_vertices].astype(np.int32),
        skin_weights=skin_weights[source_vertices].astype(np.float32),
    )
    while len(rig.faces) < _MIN_TRIANGLES:
        rig, source_faces = subdivide_rig(rig), source_faces.repeat(4)

    uv, (width, height) = pack_uv_atlas(rig.vertices, rig.faces)
    pixel_indices, face_indices, barycentric = enumerate_texels(uv, (width, height))
    source_uv = np.einsum("nc,ncd->nd", barycentric, rig.uv[face_indices])
    source_barycentric = np.column_stack([1 - source_uv.sum(1), source_uv])
    colours = _sample_colours(groups, source_faces[face_indices], source_barycentric)
    texture = np.zeros((height * width, 3), np.uint8)
    texture[pixel_indices] = linear_to_srgb_bytes(colours[:, :3])
    source_layout = _interpolate_layout(groups, source_faces, rig.uv)
    return replace(rig, uv=uv, texture=texture.reshape(height, width, 3), source_uv=source_layout)


def _interpolate_layout(
    groups: Sequence[MaterialGroup], source_faces: np.ndarray, corners: np.ndarray
) -> np.ndarray | None:
    """Return the file's UVs (F, 3, 2), or None unless it has a UV map that covers the mesh.

    ``corners`` (F, 3, 2) are barycentric positions in the triangles ``source_faces`` (F,).
    """
    layouts = [
        np.zeros((len(group.faces), 3, 2)) if group.layout_uv is None else group.layout_uv
        for group in groups
    ]
    source_uv = np.concatenate(layouts)[source_faces]
    uv = source_uv[:, :1] + corners @ (source_uv[:, 1:] - source_uv[:, :1])
    areas = np.abs(np.linalg.det(uv[:, 1:] - uv[:, :1])) / 2
    is_usable = areas.sum() > _MIN_LAYOUT_AREA and np.median(areas) > 0
    return uv.astype(np.float32) if is_usable else None


def subdivide_rig(rig: Rig) -> Rig:
    """Split each triangle into four at the midpoints of its edges."""
    edges, edge_indices = np.unique(np.sort(get_edges(rig.faces)), axis=0, return_inverse=True)
    child_corners = [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]
    faces = np.hstack([rig.faces, len(rig.vertices) + edge_indices.reshape(-1, 3)])
    uv = np.hstack([rig.uv, (rig.uv + np.roll(rig.uv, -1, 1)) / 2])
    dense = np.zeros((len(rig.vertices), len(rig.heads)), np.float32)
    np.add.at(dense, (np.arange(len(dense))[:, None], rig.skin_bones), rig.skin_weights)
    bones, weights = select_top_influences(np.vstack([dense, dense[edges].mean(1)]))
    return replace(
        rig,
        vertices=np.vstack([rig.vertices, rig.vertices[edges].mean(1)]),
        faces=faces[:, child_corners].reshape(-1, 3).astype(np.int32),
        uv=uv[:, child_corners].reshape(-1, 3, 2),
        keys=np.hstack([rig.keys, rig.keys[:, edges].mean(2)]),
        skin_bones=bones.astype(np.int32),
        skin_weights=weights / weights.sum(1, keepdims=True),
    )


def _weld_vertices(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge the vertices that a format split at seams. Return those that remain, and new faces."""
    used = np.unique(faces)
    cells = np.rint(vertices[used] / np.ptp(vertices[used], axis=0).max() * _WELD_RESOLUTION)
    _, first, inverse = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    return used[first], inverse.ravel()[np.searchsorted(used, faces)]


def _sample_colours(
    groups: Sequence[MaterialGroup], face_indices: np.ndarray, barycentric: np.ndarray
) -> np.ndarray:
    """Return RGBA (N, 4); ``face_indices`` index the concatenated faces of all ``groups``."""
    colours, start = np.zeros((len(face_indices), 4), np.float32), 0
    for group in groups:
        mask = (face_indices >= start) & (face_indices < start + len(group.faces))
        colours[mask] = group.sample_colours(face_indices[mask] - start, barycentric[mask])
        start += len(group.faces)
    return colours


def _find_opaque_faces(
    vertices: np.ndarray, faces: np.ndarray, groups: Sequence[MaterialGroup]
) -> np.ndarray:
    """Return the indices of the mostly opaque triangles, which excludes hair planes and corneas."""
    probes = np.array([[2, 2, 2], [4, 1, 1], [1, 4, 1], [1, 1, 4]]) / 6
    face_indices = np.arange(len(faces)).repeat(len(probes))
    alpha = _sample_colours(groups, face_indices, np.tile(probes, (len(faces), 1)))[:, 3]
    is_opaque = alpha.reshape(len(faces), -1).mean(1) >= 0.5
    areas = np.linalg.norm(compute_face_normals(vertices, faces), axis=1)
    if not areas.any():
        raise SynthError("its triangles have no area; export it again")
    # A mostly transparent animal is an export error, so its alpha is ignored.
    ignore_alpha = areas[is_opaque].sum() < 0.3 * areas.sum()
    return np.flatnonzero((areas > 0) & (is_opaque | ignore_alpha))


def _merge_skin_weights(
    meshes: Sequence[SkinnedMesh], vertices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return bones and normalized weights. An unweighted vertex copies the nearest weighted one."""
    bones = np.concatenate([mesh.skin_bones for mesh in meshes])
    weights = np.concatenate([mesh.skin_weights for mesh in meshes]).astype(float)
    is_weighted = weights.sum(1) > 1e-6
    if not is_weighted.any():
        raise SynthError("no vertex is weighted to a bone; parent the mesh with automatic weights")
    nearest = find_nearest(vertices[~is_weighted], vertices[is_weighted])[0]
    sources = np.arange(len(vertices))
    sources[~is_weighted] = np.flatnonzero(is_weighted)[nearest]
    return bones[sources], weights[sources] / weights[sources].sum(1, keepdims=True)
