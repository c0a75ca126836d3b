"""Find a rig's tail bones and the tail's centerline, in any rest pose."""

import numpy as np

from ..spatial import find_nearest, get_edges
from .measurements import RigMeasurements
from .point_cloud import PointCloud
from .template import Template

_TIP_RADIUS = 0.2  # of the neighbourhood in which the tip's sharpness is measured


def find_tail_chain(measurements: RigMeasurements, tail_bone: int | None = None) -> list[int]:
    """Return the tail's bones from root to tip. ``tail_bone`` is one of them, if it is known."""
    cloud, ancestry = measurements.cloud, measurements.cloud.ancestry
    hind_x, front_x = measurements.leg_x_range
    is_candidate = ~ancestry[:, measurements.bone_legs >= 0].any(1) & (cloud.subtree_areas > 0)
    is_rear = cloud.heads[:, 0] < hind_x + 0.15 * (front_x - hind_x)
    if tail_bone is None:
        x, _, z = cloud.bone_centroids.T
        is_off_trunk = (x < measurements.rump_x) | (z > 1 + 0.1 * measurements.trunk_depth)
        seeds = is_candidate & is_rear & is_off_trunk & (cloud.bone_areas > 0)
    else:
        seeds = np.arange(len(cloud.heads)) == tail_bone
    descendants, ancestors = seeds @ ancestry, seeds @ ancestry.T
    members = is_candidate & (descendants | ancestors & is_rear) | seeds
    ends = np.flatnonzero(members & descendants)
    chains = [np.flatnonzero(members & ancestry[:, end]).tolist() for end in ends]
    return max(chains, key=lambda chain: (cloud.bone_areas[chain].sum(), len(chain)), default=[])


def trace_tail(measurements: RigMeasurements, template: Template, chain: list[int]) -> np.ndarray:
    """Return the centerline (N, 3) of the tail with the bones ``chain``, from trunk to tip."""
    cloud, root = (
        measurements.cloud,
        template.map_to_trunk(template.get_keypoint("tail_1"), measurements),
    )
    chain = chain[np.linalg.norm(cloud.heads[chain] - root, axis=1).argmin() :]
    polyline = cloud.heads[chain]
    if np.linalg.norm((polyline[0] - root) * (1, 1, 0.4)) > 0.15:
        polyline = np.vstack([root, polyline])
    in_tail = cloud.sum_skin_weights(cloud.ancestry[chain[0]]) > 0.3
    root_distances = compute_geodesic_distances(cloud, in_tail, polyline[0])
    if root_distances.max() <= 0:
        return np.vstack([polyline, polyline[-1] - (0.05, 0, 0)])
    # The bones give the first 80%. The rest follows the surface, as bones may end early or late.
    tip = _find_tip(cloud, root_distances / root_distances.max())
    tip_distances = compute_geodesic_distances(cloud, in_tail, tip)
    progress = root_distances / np.maximum(root_distances + tip_distances, 1e-9)
    bone_progress = progress[in_tail][find_nearest(polyline, cloud.vertices[in_tail])[0]]
    polyline = polyline[: max(1, int(np.cumprod(bone_progress < 0.8).sum()))]
    levels = np.arange(0.9, bone_progress[len(polyline) - 1] + 0.15, -0.1)[::-1]
    rings = [cloud.vertices[np.abs(progress - level) < 0.03] for level in levels]
    centers = [(ring.min(0) + ring.max(0)) / 2 for ring in rings if len(ring)]
    return np.vstack([polyline, *centers, tip])


def _find_tip(cloud: PointCloud, progress: np.ndarray) -> np.ndarray:
    """Return the vertex that maximizes ``progress`` (V,) plus its offset from its neighbours."""
    candidates, neighbours = np.flatnonzero(progress > 0.8), np.flatnonzero(progress > 0.5)
    candidates = candidates[:: 1 + len(candidates) // 500]
    neighbours = neighbours[:: 1 + len(neighbours) // 2000]
    offsets = cloud.vertices[neighbours] - cloud.vertices[candidates, None]
    weights = (np.linalg.norm(offsets, axis=2) < _TIP_RADIUS) * cloud.rig.vertex_area_fractions[
        neighbours
    ]
    means = np.einsum("ns,nsd->nd", weights, offsets) / (weights.sum(1, keepdims=True) + 1e-30)
    scores = np.linalg.norm(means, axis=1) / _TIP_RADIUS + progress[candidates]
    return cloud.vertices[candidates[scores.argmax()]]


def compute_geodesic_distances(
    cloud: PointCloud, mask: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Return each vertex's distance (V,) from ``start`` along mesh edges, by Bellman-Ford.

    Only the vertices in ``mask`` (V,) are traversed, and the others get 0. A disconnected vertex
    gets its Euclidean distance.
    """
    if not mask.any():
        return np.zeros(len(mask))
    edges = get_edges(cloud.rig.faces)
    edges = edges[mask[edges].all(1)]
    sources, targets = np.vstack([edges, edges[:, ::-1]]).T
    lengths = np.linalg.norm(cloud.vertices[sources] - cloud.vertices[targets], axis=1)
    euclidean = np.linalg.norm(cloud.vertices - start, axis=1)
    distances = np.where(mask & (euclidean < euclidean[mask].min() + 0.06), euclidean, np.inf)
    while ((relaxed := distances[sources] + lengths) < distances[targets]).any():
        np.minimum.at(distances, targets, relaxed)
    return np.where(mask, np.where(np.isfinite(distances), distances, euclidean), 0)
