"""Position every keypoint on a rig: by user override, else at its bone, else from the template."""

from dataclasses import dataclass, field

import numpy as np

from ...animal.motion.pose_builder import FRONT_LEGS, LEG_JOINTS
from ...animal.skeleton import JOINT_NAMES, KEYPOINT_INDEX, KEYPOINT_NAMES, SIDES, SPINE, TAIL
from ...geometry.distances import compute_segment_distances
from ...geometry.rotations import euler_to_matrix, normalize_vectors
from ..spatial import compute_pitch_between, find_nearest, interpolate_polyline
from .bone_map import estimate_spine
from .eyes import find_eyes
from .measurements import RigMeasurements
from .skull import Skull, find_jaw_bone, fit_skull
from .tail import find_tail_chain, trace_tail
from .template import Template


@dataclass(eq=False)
class KeypointPlacement:
    """The keypoints of a rig in its normalized frame. An invalid keypoint holds an estimate."""

    measurements: RigMeasurements
    template: Template
    skull: Skull
    bones: dict[str, int]  # bone index by joint name
    overrides: dict[str, np.ndarray | None]  # from the manifest; None marks a keypoint as invalid
    keypoints: np.ndarray = field(default_factory=lambda: np.zeros((len(KEYPOINT_NAMES), 3)))
    invalid_reasons: dict[str, str] = field(default_factory=dict)  # by keypoint name

    @property
    def tail_bones(self) -> list[int]:
        """The bones that are mapped to tail joints, from the root."""
        return [self.bones[name] for name in TAIL if name in self.bones]

    def get_keypoint(self, name: str) -> np.ndarray:
        """Return a view (3,) of the keypoint ``name``."""
        return self.keypoints[KEYPOINT_INDEX[name]]

    def set_keypoint(self, name: str, estimate: np.ndarray, invalid_reason: str = "") -> None:
        """Set ``name`` to its override or its bone, or else to ``estimate``.

        ``invalid_reason`` marks the keypoint as invalid if the estimate is used.
        """
        if (override := self.overrides.get(name)) is not None:
            estimate, invalid_reason = override, ""
        elif name in self.bones:
            estimate, invalid_reason = self.measurements.cloud.heads[self.bones[name]], ""
        if name in self.overrides and override is None:
            invalid_reason = "disabled in the manifest"
        self.keypoints[KEYPOINT_INDEX[name]] = estimate
        if invalid_reason:
            self.invalid_reasons[name] = invalid_reason

    def snap_to_midline(self, point: np.ndarray) -> np.ndarray:
        """Return the surface point in the sagittal plane that is nearest to ``point``."""
        midline = self.measurements.cloud.points[self.measurements.midline_mask] * (1, 0, 1)
        return midline[find_nearest(point[None], midline)[0][0]]

    def project_to_surface(self, origin: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Return where a ray from ``origin`` along ``offset`` exits the mesh, if that is near."""
        hit = self.measurements.cloud.cast_ray(origin, normalize_vectors(offset))
        if hit is not None and np.linalg.norm(hit - origin) < 4 * np.linalg.norm(offset) + 0.1:
            return hit
        return self.snap_to_midline(origin + offset)


def place_keypoints(
    measurements: RigMeasurements,
    template: Template,
    bones: dict[str, int],
    overrides: dict[str, np.ndarray | None],
) -> KeypointPlacement:
    """Position all keypoints. ``overrides`` are in the normalized frame."""
    skull = fit_skull(measurements, template, bones.get("head"))
    placement = KeypointPlacement(measurements, template, skull, bones, overrides)
    for place_part in (_place_head, _place_ears, _place_spine, _place_tail):
        place_part(placement)
    for leg in range(len(LEG_JOINTS)):
        _place_leg(placement, leg)
    return placement


def _place_head(placement: KeypointPlacement) -> None:
    measurements, skull, cloud = (
        placement.measurements,
        placement.skull,
        placement.measurements.cloud,
    )
    reason = "" if "head" in placement.bones else "no bone was found for the head"
    placement.set_keypoint("head", skull.get_keypoint("head"), reason)
    placement.set_keypoint("jaw", skull.get_keypoint("jaw"), "no bone")
    placement.set_keypoint("nose", placement.snap_to_midline(skull.get_keypoint("nose")))
    offset = 0.5 * (skull.get_keypoint("poll") - skull.center)
    placement.set_keypoint(
        "poll", placement.project_to_surface(skull.center + offset, offset), reason
    )

    jaw_bone = placement.bones.get("jaw") or find_jaw_bone(
        measurements, skull, placement.bones.get("head", 0)
    )
    if jaw_bone is None:
        is_jaw = (
            np.linalg.norm(cloud.points - skull.get_keypoint("chin"), axis=1) < 0.25 * skull.length
        )
    else:  # the mouth may be open
        is_jaw = cloud.ancestry[jaw_bone, cloud.point_bones]
    jaw_points = cloud.points[is_jaw & measurements.midline_mask] * (1, 0, 1)
    chin_direction = euler_to_matrix(pitch=-45) @ skull.forward
    chin = max(jaw_points, key=chin_direction.dot, default=skull.get_keypoint("chin"))
    placement.set_keypoint("chin", chin, reason)
    eyes = find_eyes(cloud, skull)
    for side in SIDES:
        eye = eyes.get(side, skull.get_keypoint(f"{side}_eye"))
        placement.set_keypoint(f"{side}_eye", eye, "" if eyes else "no eye was found")


def _place_ears(placement: KeypointPlacement) -> None:
    skull = placement.skull
    for side in SIDES:
        ear, base_name, tip_name = skull.ears.get(side), f"{side}_ear", f"{side}_ear_tip"
        reason = "" if ear else "no ear was found"
        placement.set_keypoint(
            base_name, ear.base if ear else skull.get_keypoint(base_name), reason
        )
        placement.set_keypoint(tip_name, ear.tip if ear else skull.get_keypoint(tip_name), reason)
        base, tip = placement.get_keypoint(base_name), placement.get_keypoint(tip_name)
        placement.set_keypoint(f"{side}_ear_root", base, "no bone")
        placement.set_keypoint(f"{side}_ear_middle", base + 0.4 * (tip - base), "no bone")


def _place_spine(placement: KeypointPlacement) -> None:
    template = placement.template
    spine = estimate_spine(placement.measurements, template, placement.get_keypoint("head"))
    for name, point in zip(SPINE[:-1], spine, strict=False):
        placement.set_keypoint(name, point)
    # The withers and throat keep their position relative to the neck's axis.
    source_base, base = template.get_keypoint("neck_base"), placement.get_keypoint("neck_base")
    source_axis, axis = (
        template.get_keypoint("head") - source_base,
        placement.get_keypoint("head") - base,
    )
    rotation = euler_to_matrix(pitch=compute_pitch_between(source_axis, axis))
    for name in ("withers", "throat"):
        source_offset = template.get_keypoint(name) - source_base
        fraction = source_offset @ source_axis / (source_axis @ source_axis)
        offset = rotation @ (source_offset - fraction * source_axis)
        placement.set_keypoint(name, placement.project_to_surface(base + fraction * axis, offset))


def _place_tail(placement: KeypointPlacement) -> None:
    measurements, template = placement.measurements, placement.template
    if placement.tail_bones:
        polyline = trace_tail(
            measurements, template, find_tail_chain(measurements, placement.tail_bones[-1])
        )
        points, reason = interpolate_polyline(polyline, np.arange(6) / 5), ""
    else:
        root = template.map_to_trunk(template.get_keypoint("tail_1"), measurements)
        points, reason = root - np.arange(6)[:, None] * (0.005, 0, 0), "no tail was found"
    for name, point in zip((*TAIL, "tail_tip"), points, strict=True):
        placement.set_keypoint(name, point, reason)
    offset = template.get_keypoint("tailbase") - template.get_keypoint("tail_1")
    placement.set_keypoint(
        "tailbase", placement.project_to_surface(placement.get_keypoint("tail_1"), offset)
    )


def _place_leg(placement: KeypointPlacement, leg: int) -> None:
    measurements, template, joints = (
        placement.measurements,
        placement.template,
        list(LEG_JOINTS[leg]),
    )
    names, source = [JOINT_NAMES[joint] for joint in joints], template.keypoints[joints]
    expected = np.stack([template.map_to_leg(point, leg, measurements) for point in source])
    # The height of a joint without a bone is interpolated between the joints that have one.
    mapped = [index for index, name in enumerate(names) if name in placement.bones]
    errors = (
        measurements.cloud.heads[[placement.bones[names[index]] for index in mapped], 2]
        - expected[mapped, 2]
    )
    corrections = np.interp(np.arange(len(names)), [-1, *mapped, len(names)], [0, *errors, 0])
    for name, point, correction in zip(names, expected, corrections, strict=True):
        z = max(point[2] + correction, 0.5 * point[2])
        if z < measurements.free_leg_height:
            point = (
                point
                + measurements.compute_leg_center(leg, z)
                - measurements.compute_leg_center(leg, point[2])
            )
        placement.set_keypoint(name, np.array([*point[:2], z]), "no bone")
        if name not in placement.overrides:
            _move_inside_leg(measurements, leg, placement.get_keypoint(name))

    prefix = f"{SIDES[leg % 2]}_{'front' if leg in FRONT_LEGS else 'back'}"
    for name in (f"{prefix}_elbow", f"{prefix}_knee"):
        distances, fractions = compute_segment_distances(
            template.get_keypoint(name)[None], source[:-1], source[1:]
        )
        segment = distances.argmin()
        start, end = placement.keypoints[joints[segment : segment + 2]]
        placement.set_keypoint(name, start + fractions[0, segment] * (end - start))
    paw = template.map_to_leg(template.get_keypoint(f"{prefix}_paw"), leg, measurements)
    placement.set_keypoint(f"{prefix}_paw", paw)


def _move_inside_leg(measurements: RigMeasurements, leg: int, joint: np.ndarray) -> None:
    """Move ``joint`` (3,), in place, to the center of the lower leg if it lies outside it."""
    if joint[2] < measurements.free_leg_height:
        joint[2] = max(joint[2], 0.01)
        section, center = (
            measurements.slice_leg(leg, joint[2]),
            measurements.compute_leg_center(leg, joint[2]),
        )
        is_outside = np.abs(joint - center)[:2] > 0.42 * np.ptp(section[:, :2], axis=0)
        joint[:2] = np.where(is_outside, center[:2], joint[:2])
