"""The built-in animal of a species, measured like a rig, as a prior on keypoint positions."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ...animal.body import BodyModel
from ...animal.quadruped import load_body_model
from ...animal.skeleton import JOINT_COUNT, JOINT_NAMES, KEYPOINT_INDEX, PARENTS
from ..readers.assemble import select_top_influences
from ..rig import Rig
from .measurements import RigMeasurements, measure_rig
from .point_cloud import PointCloud

_EXTRAPOLATION = 9  # trunk depths; beyond the trunk, lengths scale with its depth


@dataclass(frozen=True, eq=False)
class Template:
    """A species' base shape, in its normalized frame."""

    measurements: RigMeasurements
    keypoints: np.ndarray  # (P, 3)
    withers_height: float

    def get_keypoint(self, name: str) -> np.ndarray:
        """Return the position (3,) of the keypoint ``name``."""
        return self.keypoints[KEYPOINT_INDEX[name]]

    def map_to_trunk(self, points: np.ndarray, target: RigMeasurements) -> np.ndarray:
        """Map ``points`` (..., 3) to the trunk of ``target``, piecewise linearly on each axis."""
        x, y, z = np.moveaxis(points, -1, 0)
        source_x, source_z = _get_trunk_knots(self.measurements)
        target_x, target_z = _get_trunk_knots(target)
        y = y * (target.half_width / self.measurements.half_width)
        return np.stack([np.interp(x, source_x, target_x), y, np.interp(z, source_z, target_z)], -1)

    def map_to_leg(self, point: np.ndarray, leg: int, target: RigMeasurements) -> np.ndarray:
        """Map ``point`` (3,) to a leg of ``target``, blending into the trunk above the belly."""
        source, in_trunk = self.measurements, self.map_to_trunk(point, target)
        offset = point - source.compute_leg_center(leg, point[2])
        scale = (target.trunk_depth / source.trunk_depth, target.half_width / source.half_width, 0)
        in_leg = target.compute_leg_center(leg, in_trunk[2]) + offset * scale
        weight = np.clip((point[2] - source.belly_height) / (0.6 * source.trunk_depth), 0, 1)
        return in_leg + weight * (in_trunk - in_leg)


def _get_trunk_knots(measurements: RigMeasurements) -> tuple[list[float], list[float]]:
    rump_x, front_x = measurements.rump_x, measurements.leg_x_range[1]
    margin = _EXTRAPOLATION * measurements.trunk_depth
    return [rump_x - margin, rump_x, front_x, front_x + margin], [
        0,
        measurements.belly_height,
        1 + margin,
    ]


def convert_to_rig(model: BodyModel) -> Rig:
    """Return the template of ``model`` as an untextured rig whose bones are the joints."""
    skin_bones, skin_weights = select_top_influences(model.weights)
    return Rig(
        vertices=model.template,
        faces=model.faces,
        uv=model.uv[model.uv_faces],
        texture=np.full((1, 1, 3), 128, np.uint8),
        key_names=np.array([], str),
        keys=np.zeros((0, len(model.template), 3), np.float32),
        key_ranges=np.zeros((0, 2)),
        bone_names=np.array(JOINT_NAMES),
        parents=np.array(PARENTS),
        heads=model.template_keypoints[:JOINT_COUNT],
        skin_bones=skin_bones,
        skin_weights=skin_weights,
    )


def measure_builtin_rig(rig: Rig) -> RigMeasurements:
    """Measure a ``rig`` that faces +x and has +z up."""
    forward, _, up = np.eye(3)
    return measure_rig(PointCloud.from_rig(rig), forward, up)


@cache
def build_template(species: str) -> Template:
    """Return the template of ``species``, which is measured once per process."""
    model = load_body_model(species)
    measurements = measure_builtin_rig(convert_to_rig(model))
    keypoints = measurements.normalize_points(model.regressor @ model.template)
    return Template(
        measurements, keypoints, model.withers_height * float(measurements.matrix[2, 2])
    )
