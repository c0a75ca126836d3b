"""Apply a species' brush strokes, eye sockets and hooves to the skin of any of its breeds."""

import numpy as np

from pettrack_synth.animal.skeleton import KEYPOINT_INDEX, MIRROR_Y
from pettrack_synth.geometry.distances import compute_polyline_distances
from pettrack_synth.geometry.mesh import apply_smoothstep, compute_vertex_normals
from tools.sculpt.capsule_model import CapsuleModel
from tools.sculpt.shells import EYE_DEPTH, compute_eye_axes
from tools.sculpt.skin import Skin
from tools.sculpt.strokes import STROKES, Stroke

# The landmarks to which the skin is aligned, and the radius of each in skull radii.
_FEATURE_RADII = {"left_eye": 0.4, "nose": 0.45}
_HOOF_HEIGHT = 0.052


def _compute_falloff(distances: np.ndarray, radius: float) -> np.ndarray:
    return np.exp(-((distances / radius) ** 2))


class Relief:
    """A species' strokes, bound to the ``vertices`` (V, 3) of its ``base`` shape."""

    def __init__(self, species: str, skin: Skin, base: CapsuleModel, vertices: np.ndarray) -> None:
        self._skin, self._base = skin, base
        # Multiplying by these factors (V, 3) maps each vertex to the left side, and back.
        self._side_signs = np.where(vertices[:, 1:2] < 0, MIRROR_Y, 1.0)
        self._side_signs[skin.mirror_indices == np.arange(len(vertices)), 1] = 0
        self._left_vertices = vertices * self._side_signs
        self._body_strokes, self._head_strokes = STROKES[species]
        jaw = skin.weights[:, KEYPOINT_INDEX["jaw"]]
        flank = apply_smoothstep(
            np.abs(compute_vertex_normals(vertices, skin.faces)[:, 1]), 0.2, 0.7
        )
        self._masks = {"all": np.ones_like(jaw), "flank": flank, "jaw": jaw, "skull": 1 - jaw}

    def apply_to_model(self, model: CapsuleModel, vertices: np.ndarray) -> np.ndarray:
        """Return the skin ``vertices`` (V, 3) of ``model`` with the relief.

        A stroke that translates the eyes or the nose also updates ``model.keypoints``.
        """
        base, scale, rotation = self._base, model.skull_radius, model.head_rotation
        aligned = vertices = self._align_features(model, vertices)
        muscle_scale = min(model.proportions.muscle / model.proportions.belly, 1.25)
        for stroke in self._body_strokes:
            strength = muscle_scale if stroke.mask == "flank" else 1.0
            vertices = self._apply_stroke(
                vertices, stroke, self._left_vertices, np.eye(3), strength
            )
        head_points = base.to_head_frame(self._left_vertices)
        for stroke in self._head_strokes:
            vertices = self._apply_stroke(vertices, stroke, head_points, rotation, scale)
            for name in _FEATURE_RADII if stroke.mask == "all" else ():
                distance = compute_polyline_distances(
                    base.to_head_frame(base.keypoints[name][None]), stroke.path
                )
                shift = (
                    scale
                    * _compute_falloff(distance, stroke.radius)
                    * (rotation @ stroke.translation)
                )
                model.keypoints[name] = model.keypoints[name] + shift
        # Remove detail that is finer than the mesh.
        displacement = vertices - aligned
        vertices = aligned + (displacement + self._skin.neighbour_mean @ displacement) / 2
        vertices = self._add_eye_sockets(model, vertices)
        return self._add_hooves(model, vertices) if model.anatomy.hoofed else vertices

    def _align_features(self, model: CapsuleModel, vertices: np.ndarray) -> np.ndarray:
        """Move the same vertices to the eyes and nose in every breed, so one texture fits all."""
        base, proportions = self._base, model.proportions
        skull_scale = model.skull_radius / base.skull_radius
        for name, radius in _FEATURE_RADII.items():
            is_eye = name == "left_eye"
            offsets = self._left_vertices - base.keypoints[name]
            distances = np.linalg.norm(offsets, axis=1)[:, None] / base.skull_radius
            feature_scale = (proportions.eyes if is_eye else proportions.muzzle_width) ** 0.7
            targets = model.keypoints[name] + offsets * skull_scale * feature_scale
            errors = targets - vertices * self._side_signs
            weights = _compute_falloff(distances, 0.5 * radius)
            mean_error = (weights * errors).sum(0) / weights.sum()
            shifts = _compute_falloff(distances, 1.5 * radius) * mean_error * (1, is_eye, 1)
            shifts += _compute_falloff(distances, 0.7 * radius) * (errors - shifts)
            vertices = vertices + shifts * self._side_signs
        return vertices

    def _apply_stroke(
        self,
        vertices: np.ndarray,
        stroke: Stroke,
        points: np.ndarray,
        axes: np.ndarray,
        scale: float,
    ) -> np.ndarray:
        """Apply ``stroke``, given the vertices as ``points`` in its frame, which has ``axes``."""
        points = points if len(stroke.path[0]) == 3 else points[:, ::2]
        weights = _compute_falloff(compute_polyline_distances(points, stroke.path), stroke.radius)
        weights = (weights * self._masks[stroke.mask])[:, None]
        for _ in range(stroke.smoothing_iterations):
            vertices = vertices + 0.7 * weights * (self._skin.neighbour_mean @ vertices - vertices)
        normals = compute_vertex_normals(vertices, self._skin.faces)
        for _ in range(2):  # unsmoothed normals would make an inflated crease self-intersect
            normals = self._skin.neighbour_mean @ normals
        translation = (axes @ stroke.translation) * self._side_signs
        return vertices + scale * weights * (stroke.inflation * normals + translation)

    def _add_eye_sockets(self, model: CapsuleModel, vertices: np.ndarray) -> np.ndarray:
        """Flatten the skin around each eye to the plane of the eye's rim."""
        axes = compute_eye_axes(model)
        local = (vertices * self._side_signs - model.keypoints["left_eye"]) @ np.linalg.inv(axes).T
        weights = apply_smoothstep(np.hypot(local[:, 1], local[:, 2]), 1.9, 0.95)
        weights *= apply_smoothstep(np.abs(local[:, 0]), 2.2, 1.2)
        depths = weights * (local[:, 0] + EYE_DEPTH)
        return vertices - depths[:, None] * axes[:, 0] * self._side_signs

    def _add_hooves(self, model: CapsuleModel, vertices: np.ndarray) -> np.ndarray:
        """Shape each foot as an oblique truncated cone with a flat sole."""
        left = vertices * self._side_signs
        radii = 0.92 * np.array(model.anatomy.foot[:2]) * model.proportions.bone**0.8
        for toe in (model.keypoints["left_front_toe"], model.keypoints["left_hind_toe"]):
            is_foot = (left[:, 2] < 1.5 * _HOOF_HEIGHT) & (np.abs(left[:, 0] - toe[0]) < 0.2)
            heights = left[is_foot, 2:] / _HOOF_HEIGHT
            levels = np.maximum(heights - 0.3 * apply_smoothstep(heights, 1, 0.3), 0)
            centers = toe[:2] + (0.017 - 0.02 * levels) * (1, 0)
            offsets = (left[is_foot, :2] - centers) / radii
            norms = np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-9
            wall = np.where(levels > 0, 1 - 0.24 * levels, np.minimum(norms / 0.72, 1))
            hoof = np.hstack([centers + offsets / norms * wall * radii, levels * _HOOF_HEIGHT])
            left[is_foot] += apply_smoothstep(heights, 1.4, 1.05) * (hoof - left[is_foot])
        return left * self._side_signs
