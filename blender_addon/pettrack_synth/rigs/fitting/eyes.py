"""Find a rig's eyes as separate meshes, as dark spots in its texture, or as holes in its mesh."""

import numpy as np

from ...animal.skeleton import MIRROR_Y, SIDES
from ...geometry.mesh import compute_vertex_normals
from ...geometry.rotations import normalize_vectors
from ..atlas import enumerate_texels
from ..spatial import find_nearest, get_edges, label_components
from .ears import SIDE_SIGNS
from .point_cloud import PointCloud
from .skull import Skull

_MAX_ASYMMETRY = 0.12  # skull lengths between one eye and the mirror image of the other
_PRIOR_STD = 0.2  # skull lengths
_MIN_DARKNESS = 0.4  # 1 - brightness / median brightness


def find_eyes(cloud: PointCloud, skull: Skull) -> dict[str, np.ndarray]:
    """Return the positions of both eyes by side, or an empty dict."""
    for detect in (_detect_eyeballs, _detect_painted_eyes, _detect_eye_holes):
        eyes = detect(cloud, skull)
        if len(eyes) == 2:
            asymmetry = np.linalg.norm(eyes["left"] - eyes["right"] * MIRROR_Y)
            if asymmetry < _MAX_ASYMMETRY * skull.length:
                return eyes
    return {}


def _compute_eye_prior(points: np.ndarray, skull: Skull, side: str) -> np.ndarray:
    """Return a Gaussian score (N,) from 0 to 1 for an eye at each of ``points`` (N, 3)."""
    distances, *other_distances = (
        np.linalg.norm(points - skull.get_keypoint(name), axis=1)
        for name in (f"{side}_eye", "nose", "chin", f"{side}_ear")
    )
    is_on_side = points[:, 1] * SIDE_SIGNS[side] > 0.35 * skull.get_keypoint("left_eye")[1]
    is_possible = is_on_side & (distances < np.min(other_distances, 0))
    return is_possible * np.exp(-0.5 * (distances / (_PRIOR_STD * skull.length)) ** 2)


def _compute_eye_normal(skull: Skull, side: str) -> np.ndarray:
    """Return the template's surface normal at an eye, mapped to the rig."""
    cloud = skull.template.measurements.cloud
    vertex = find_nearest(skull.template.get_keypoint(f"{side}_eye")[None], cloud.vertices)[0][0]
    return normalize_vectors(
        skull.matrix @ compute_vertex_normals(cloud.vertices, cloud.rig.faces)[vertex]
    )


def _detect_eyeballs(cloud: PointCloud, skull: Skull) -> dict[str, np.ndarray]:
    vertices, vertex_areas = cloud.vertices, cloud.rig.vertex_area_fractions
    components = label_components(len(vertices), get_edges(cloud.rig.faces))
    labels = np.unique(components, return_inverse=True)[1]
    areas = np.maximum(np.bincount(labels, vertex_areas), 1e-30)
    centers = np.stack([np.bincount(labels, vertex_areas * axis) / areas for axis in vertices.T], 1)
    squared_radii = ((vertices - centers[labels]) ** 2).sum(1)
    radii = np.sqrt(np.bincount(labels, vertex_areas * squared_radii) / areas)
    # A ball or a disc has much more area for its radius than an eyelash or a whisker.
    compactness = areas / np.maximum(radii, 1e-9) ** 2
    is_eligible = (areas > 5e-5) & (radii < 0.3 * skull.length) & (compactness > 0.5)
    eyes = {}
    for side in SIDES:
        scores = is_eligible * _compute_eye_prior(centers, skull, side)
        if scores.max() > 0.15:
            best, normal = (scores * compactness).argmax(), _compute_eye_normal(skull, side)
            hit = cloud.cast_ray(centers[best] - 0.3 * radii[best] * normal, normal)
            eyes[side] = centers[best] if hit is None else hit
    return eyes


def _detect_painted_eyes(cloud: PointCloud, skull: Skull) -> dict[str, np.ndarray]:
    rig, triangles = cloud.rig, cloud.vertices[cloud.rig.faces]
    is_head = (
        np.linalg.norm(triangles.mean(1) - skull.get_keypoint("nose"), axis=1) < 1.3 * skull.length
    )
    pixel_indices, face_indices, barycentric = enumerate_texels(rig.uv[is_head], rig.texture_size)
    points = np.einsum("nc,ncd->nd", barycentric, triangles[is_head][face_indices])
    brightness = rig.texture.reshape(-1, 3).take(pixel_indices, axis=0, mode="clip").max(1) + 10.0
    eyes = {}
    for side in SIDES:
        prior = _compute_eye_prior(points, skull, side)
        if not (prior > 0.2).any():
            continue
        darkness = 1 - brightness / np.median(brightness[prior > 0.2])
        scores = prior * np.where(darkness > _MIN_DARKNESS, darkness, 0) ** 2
        if scores.max() > 0.08:
            center = points[scores.argmax()]
            for _ in range(5):  # mean shift
                distances = np.linalg.norm(points - center, axis=1) / skull.length
                weights = (distances < 0.1) * darkness.clip(0) ** 3 + 1e-12
                center = weights @ points / weights.sum()
            # Unlike a mask or a stripe, an eye is surrounded by a brighter ring.
            if np.mean(darkness[(distances > 0.14) & (distances < 0.24)] > _MIN_DARKNESS) < 0.3:
                eyes[side] = center
    return eyes


def _detect_eye_holes(cloud: PointCloud, skull: Skull) -> dict[str, np.ndarray]:
    vertices = cloud.vertices
    edges, counts = np.unique(np.sort(get_edges(cloud.rig.faces)), axis=0, return_counts=True)
    labels = label_components(len(vertices), edges[counts == 1])
    boundary = np.unique(edges[counts == 1])
    eyes = {}
    for side in SIDES:
        prior = _compute_eye_prior(vertices[boundary], skull, side)
        if prior.max(initial=0) > 0.6:
            loop = vertices[labels == labels[boundary[prior.argmax()]]]
            if 0.03 < np.ptp(loop, axis=0).max() / skull.length < 0.3:
                eyes[side] = loop.mean(0)
    return eyes
