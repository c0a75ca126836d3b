"""Bind a user's surface points to the body models of a dataset."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..animal.body import BodyModel
from ..animal.skeleton import FLIP_INDEX, JOINT_COUNT, KEYPOINT_PARENTS
from ..assets.user_keypoints import SurfacePoint, UserKeypoints
from ..geometry.distances import find_closest_surface_point
from ..rigs.fitting.correspondence import warp_vertices
from ..utils.errors import SynthError

_MAX_SURFACE_DISTANCE = 0.5  # withers heights; a more distant position is in other units


@dataclass(frozen=True)
class SurfaceBinding:
    """S surface points on one body model.

    Attributes:
        vertex_indices: (S, 3) the corners of each point's triangle.
        weights: (S, 3) barycentric weights.
    """

    vertex_indices: np.ndarray
    weights: np.ndarray

    def interpolate_values(self, values: np.ndarray) -> np.ndarray:
        """Return per-vertex ``values`` (V, C) at the surface points, (S, C)."""
        return np.einsum("sn,snc->sc", self.weights, values[self.vertex_indices])


@dataclass(frozen=True)
class SurfaceKeypoints:
    """A keypoint file, bound to each animal of a dataset.

    Attributes:
        bindings: By animal name.
        attributes: The skeleton's description, as shards and body model files store it.
    """

    bindings: dict[str, SurfaceBinding]
    attributes: dict[str, Any]

    def get_model_arrays(self, name: str, model: BodyModel) -> dict[str, Any]:
        """Return the arrays that add the surface points to ``model.to_npz`` of animal ``name``."""
        binding = self.bindings[name]
        rows = np.zeros((len(binding.weights), len(model.template)), np.float32)
        np.add.at(rows, (np.arange(len(rows))[:, None], binding.vertex_indices), binding.weights)
        return {
            **self.attributes,
            "landmark_regressor": np.vstack([model.regressor[JOINT_COUNT:], rows]),
            "keypoint_valid": np.pad(model.keypoint_valid, (0, len(rows)), constant_values=True),
        }


def _create_binding(locations: list[tuple[np.ndarray, np.ndarray]]) -> SurfaceBinding:
    return SurfaceBinding(
        np.array([corners for corners, _ in locations], int).reshape(-1, 3),
        np.array([weights for _, weights in locations]).reshape(-1, 3),
    )


def _locate_point(
    name: str, point: SurfacePoint, animal_name: str, model: BodyModel
) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertex indices (3,) and barycentric weights (3,) of ``point`` on ``model``."""
    if point.vertex_index >= len(model.template):
        raise SynthError(
            f"keypoints: {name}.vertex_index must be below the {len(model.template)} vertices of "
            f"{animal_name}, got {point.vertex_index}"
        )
    if not point.position:
        return np.full(3, point.vertex_index), np.array([1.0, 0, 0])
    corners, weights = find_closest_surface_point(point.position, model.template, model.faces)
    distance = np.linalg.norm(weights @ model.template[corners] - point.position)
    if distance > _MAX_SURFACE_DISTANCE * model.withers_height:
        raise SynthError(
            f"keypoints: {name}.position is {distance:.3g} m from the surface of {animal_name}; "
            "give it in metres, with x forwards, y to the left and z up"
        )
    return corners, weights


def _transfer_binding(
    binding: SurfaceBinding, source: BodyModel, target: BodyModel
) -> SurfaceBinding:
    """Return the points of ``target`` that correspond to ``binding`` on ``source``."""
    if np.array_equal(source.faces, target.faces):  # the built-in species share one mesh
        return binding
    positions = binding.interpolate_values(warp_vertices(source, target))
    return _create_binding(
        [find_closest_surface_point(point, target.template, target.faces) for point in positions]
    )


def bind_user_keypoints(keypoints: UserKeypoints, models: dict[str, BodyModel]) -> SurfaceKeypoints:
    """Locate the surface points on the first of ``models``, and transfer them to the others."""
    (first_name, first_model), points = next(iter(models.items())), keypoints.surface_points
    binding = _create_binding(
        [_locate_point(name, point, first_name, first_model) for name, point in points.items()]
    )
    names = list(keypoints.keypoint_names)
    parents = binding.interpolate_values(first_model.weights).argmax(1).tolist()
    attributes = {
        "keypoint_names": names,
        "keypoint_parents": (*KEYPOINT_PARENTS, *parents),
        "flip_index": (*FLIP_INDEX, *(names.index(point.flip) for point in points.values())),
        "user_keypoint_names": list(keypoints.source_names),
        "user_keypoint_indices": [names.index(name) for name in keypoints.source_names.values()],
    }
    bindings = {name: _transfer_binding(binding, first_model, m) for name, m in models.items()}
    return SurfaceKeypoints(bindings, attributes)
