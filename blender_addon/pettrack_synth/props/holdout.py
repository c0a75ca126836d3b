"""The fitted body as a holdout: it occludes the props behind it, and receives their shadow."""

from dataclasses import dataclass

import numpy as np

from ..animal.skeleton import KEYPOINT_INDEX, TAIL
from ..geometry.mesh import compute_vertex_normals
from ..geometry.rasterizer import NEAR_PLANE
from ..io.track_reader import TrackedBody
from .attachments import PosedProp
from .frame_state import FrameState
from .mounts import EAR_JOINTS, SKULL_JOINTS, get_ear_mask, get_skinned_vertex_mask
from .shadow import compute_shadow_opacity

_MIN_TIP_CONFIDENCE = 0.5  # below this, the fitted ear or tail is unreliable
_BASE_TOLERANCE = 0.02  # prop units; skin this far below a prop's base counts as inside it
# The joints of each appendage, by the keypoint at its tip.
_APPENDAGE_JOINTS = {
    **{f"{side}_ear_tip": joints for side, joints in EAR_JOINTS.items()},
    "tail_tip": [KEYPOINT_INDEX[name] for name in TAIL[1:]],
}


@dataclass(frozen=True)
class Holdout:
    """A posed body in camera space.

    Attributes:
        vertices: (V, 3) positions.
        displacements: (V, 3) motion during the exposure.
        shadow: (V,) opacity of the props' shadow.
    """

    vertices: np.ndarray
    displacements: np.ndarray
    shadow: np.ndarray


def _is_inside_prop(prop: PosedProp, vertices: np.ndarray) -> np.ndarray:
    """Return a mask (V,) of the ``vertices`` in the bounding cylinder above the prop's base."""
    transform = prop.transforms[1]
    to_local = np.linalg.inv(transform[:, :3]).T
    surface, local = ((p - transform[:, 3]) @ to_local for p in (prop.surface_points, vertices))
    radius = np.linalg.norm(surface[:, :2], axis=1).max()
    return (local[:, 2] > -_BASE_TOLERANCE) & (np.linalg.norm(local[:, :2], axis=1) < radius)


def compute_holdout(
    body: TrackedBody, state: FrameState, props: list[PosedProp], up: np.ndarray
) -> Holdout:
    """Return the posed ``body``, with unreliable parts moved behind ``props``.

    Ears and tails are fitted too coarsely to cut holes that the real ones would fill. The ears and
    the top of the skull therefore go behind headwear, and a low-confidence ear or tail goes behind
    every prop. Vertices move along their view rays, which preserves the silhouette. ``up`` (3,) is
    the vertical in camera space.
    """
    vertices = body.skin_vertices(state.transforms)
    normals = compute_vertex_normals(vertices, body.faces)
    shadow = compute_shadow_opacity(vertices, normals, [p.surface_points for p in props], up)
    is_unreliable = np.zeros(len(vertices), bool)
    for tip, joints in _APPENDAGE_JOINTS.items():
        if state.confidence[KEYPOINT_INDEX[tip]] < _MIN_TIP_CONFIDENCE:
            is_unreliable |= get_skinned_vertex_mask(body, joints)
    is_ear, is_skull = get_ear_mask(body), get_skinned_vertex_mask(body, SKULL_JOINTS)
    depths = np.maximum(vertices[:, 2], NEAR_PLANE)
    target_depths = depths.copy()
    for prop in props:
        is_behind = is_unreliable.copy()
        if prop.is_headwear:
            is_behind |= is_ear | (is_skull & _is_inside_prop(prop, vertices))
        target_depths[is_behind] = np.maximum(target_depths[is_behind], prop.bounds[:, 2].max())
    scales = (target_depths / depths)[:, None]
    displacements = body.skin_vertices(state.transform_deltas)
    return Holdout(scales * vertices, scales * displacements, shadow * ~is_unreliable)
