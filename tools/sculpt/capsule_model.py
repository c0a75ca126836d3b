"""Build the joints and capsules of one shape from a species' anatomy and a breed's proportions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from pettrack_synth.animal.breeds import Proportions
from pettrack_synth.animal.skeleton import FRONT_LEG, HIND_LEG, SPINE, TAIL, add_side_prefix
from pettrack_synth.geometry.rotations import euler_to_matrix, normalize_vectors
from tools.sculpt.anatomy import Anatomy
from tools.sculpt.capsules import Capsule, interpolate_linearly

# The mesh is fitted with the jaw open by this many degrees, so that the lips are separate surfaces.
JAW_OPENING = 24.0
_BELLY_HEIGHT = 0.58  # Proportions.legs scales the part of the body below this


@dataclass
class CapsuleModel:
    """The midline and the left side of one animal."""

    anatomy: Anatomy
    proportions: Proportions
    keypoints: dict[str, np.ndarray] = field(default_factory=dict)  # joints and interior landmarks
    # Approximate positions of the landmarks that are projected onto the surface.
    surface_landmarks: dict[str, np.ndarray] = field(default_factory=dict)
    capsules: list[Capsule] = field(default_factory=list)

    @property
    def skull_radius(self) -> float:
        """The unit of the head frame."""
        return self.anatomy.head.radius * self.proportions.head

    @property
    def head_rotation(self) -> np.ndarray:
        """The axes of the head frame, as columns."""
        return euler_to_matrix(pitch=self.anatomy.head.pitch)

    def from_head_frame(self, point: ArrayLike) -> np.ndarray:
        """Convert ``point`` (3,) from the head frame to the body frame."""
        offset = np.add(point, (0.62, 0, 0.38)) * self.skull_radius
        return self.keypoints["head"] + self.head_rotation @ offset

    def to_head_frame(self, points: np.ndarray) -> np.ndarray:
        """Convert ``points`` (N, 3) from the body frame to the head frame."""
        return (points - self.from_head_frame((0, 0, 0))) @ self.head_rotation / self.skull_radius

    def add_capsule(
        self,
        start: np.ndarray,
        end: np.ndarray,
        radii: Iterable[ArrayLike],
        joints: str,
        blend_width: float,
    ) -> None:
        """Append a capsule.

        Args:
            start: the center of its first end.
            end: the center of its second end.
            radii: for each end, one radius, (lateral, sagittal), or (axial, lateral, sagittal).
                The default axial radius is the mean of the other two.
            joints: one joint name, or one for each end separated by a space.
            blend_width: the width of its fillet.
        """
        expanded = [
            np.r_[np.mean(values), values] if np.size(values) == 2 else np.broadcast_to(values, 3)
            for values in (np.asarray(end_radii, float) for end_radii in radii)
        ]
        names = joints.split()
        self.capsules.append(
            Capsule(np.stack([start, end]), np.stack(expanded), (names[0], names[-1]), blend_width)
        )


def build_capsule_model(anatomy: Anatomy, proportions: Proportions) -> CapsuleModel:
    """Build one shape. Every shape has the same capsules in the same order."""
    model = CapsuleModel(anatomy, proportions)
    for add_part in (
        _add_joints,
        _add_trunk,
        _add_neck,
        _add_front_leg,
        _add_hind_leg,
        _add_tail,
        _add_head,
    ):
        add_part(model)
    return model


def _apply_proportions(model: CapsuleModel, point: ArrayLike) -> np.ndarray:
    """Scale the legs below the belly, and the trunk between the hips and the chest."""
    x, y, z = np.asarray(point, float)
    proportions, chest_x = model.proportions, model.anatomy.spine[3][0]
    x += np.clip(x, 0.06, chest_x) * (proportions.length - 1)
    z += (np.clip(z, 0.06, _BELLY_HEIGHT) - 0.06) * (proportions.legs - 1)
    return np.array([x, y * proportions.width**0.8, z])


def _add_joints(model: CapsuleModel) -> None:
    anatomy, keypoints = model.anatomy, model.keypoints
    names = (*SPINE, *add_side_prefix("left", FRONT_LEG + HIND_LEG), TAIL[0])
    positions = (*anatomy.spine, *anatomy.front_leg, *anatomy.hind_leg, anatomy.tail_position)
    for name, position in zip(names, positions, strict=True):
        keypoints[name] = _apply_proportions(model, position)
    for name in ("neck_middle", "head"):
        keypoints[name] = interpolate_linearly(
            keypoints["neck_base"], keypoints[name], model.proportions.neck
        )
    segment = euler_to_matrix(pitch=15) @ (-anatomy.tail_length * model.proportions.tail / 5, 0, 0)
    for index, name in enumerate((*TAIL, "tail_end")):
        keypoints[name] = keypoints[TAIL[0]] + index * segment


def _add_trunk(model: CapsuleModel) -> None:
    proportions, keypoints = model.proportions, model.keypoints
    belly, chest = proportions.belly, proportions.chest
    scales = (belly**0.4, belly, chest * belly**0.4, chest)
    centers, radii = [], []
    for name, (top, bottom, width), scale in zip(SPINE, model.anatomy.trunk, scales, strict=False):
        half_depth = (top - bottom) / 2 * scale
        top_z = _apply_proportions(model, (0, 0, top))[2]
        centers.append(np.array([keypoints[name][0], 0, top_z - half_depth]))
        radii.append(
            np.array([half_depth * 0.95, width * proportions.width * scale**0.3, half_depth])
        )
    for i in range(3):
        joints = f"{SPINE[i]} {SPINE[i + 1]}"
        model.add_capsule(centers[i], centers[i + 1], radii[i : i + 2], joints, 0.012)
    breast = keypoints["left_shoulder"] * (1, 0, 1) - (0.025, 0, 0.02)
    model.add_capsule(centers[3], breast, (radii[3][1:] * 0.8, radii[3][1] * 0.7), "chest", 0.04)
    model.surface_landmarks["tailbase"] = keypoints["tail_1"] + (-0.035, 0, 0.04)


def _add_neck(model: CapsuleModel) -> None:
    ruff, head_scale = model.proportions.ruff, model.proportions.head
    scales = np.array([ruff**0.6, ruff * head_scale**0.25, (ruff * head_scale) ** 0.6])
    radii = np.array(model.anatomy.neck) * scales[:, None]
    base, middle, head = (model.keypoints[name] for name in SPINE[4:])
    model.add_capsule(base - (0.03, 0, 0), middle, radii[:2], "neck_base", 0.05)
    model.add_capsule(middle, head, radii[1:], "neck_middle", 0.012)
    crest_offset = euler_to_matrix(pitch=90) @ normalize_vectors(head - base) * radii[1, 1]
    withers_fraction, throat_fraction = (0.55, 0) if model.anatomy.hoofed else (0.42, 0.2)
    model.surface_landmarks["withers"] = (
        interpolate_linearly(base, middle, withers_fraction) + crest_offset
    )
    model.surface_landmarks["throat"] = (
        interpolate_linearly(middle, head, throat_fraction) - crest_offset
    )


def _add_front_leg(model: CapsuleModel) -> None:
    anatomy, proportions, keypoints = model.anatomy, model.proportions, model.keypoints
    scapula, shoulder, elbow, carpus = (keypoints[f"left_{name}"] for name in FRONT_LEG[:4])
    upper_radii = np.array(anatomy.shoulder) * proportions.muscle
    forearm_radii = np.array(anatomy.forearm) * (proportions.muscle * proportions.bone) ** 0.5
    carpus_radius = anatomy.cannon * proportions.bone * 1.05
    shoulder = shoulder - np.array([upper_radii[1] * 0.4, 0, 0])
    bulge = interpolate_linearly(elbow, carpus, 0.25)
    model.add_capsule(scapula, shoulder, (upper_radii * 0.72, upper_radii), "left_scapula", 0.04)
    model.add_capsule(shoulder, elbow, (upper_radii, forearm_radii * 1.2), "left_shoulder", 0.03)
    model.add_capsule(elbow, bulge, (forearm_radii, forearm_radii * 0.95), "left_elbow", 0.015)
    model.add_capsule(bulge, carpus, (forearm_radii * 0.95, carpus_radius), "left_elbow", 0.004)
    keypoints["left_front_elbow"] = interpolate_linearly(elbow, keypoints["left_shoulder"], 0.12)
    keypoints["left_front_knee"] = interpolate_linearly(
        carpus, elbow, 0 if anatomy.hoofed else 0.28
    )
    _add_foot(model, FRONT_LEG[3:], "left_front_paw")


def _add_hind_leg(model: CapsuleModel) -> None:
    anatomy, proportions = model.anatomy, model.proportions
    hip, stifle, hock = (model.keypoints[f"left_{name}"] for name in HIND_LEG[:3])
    thigh = np.array(anatomy.thigh) * proportions.muscle ** np.array([1, 0.7])
    gaskin = np.array(anatomy.gaskin) * (proportions.muscle * proportions.bone) ** 0.5
    cannon = anatomy.cannon * proportions.bone
    top, knee = hip + np.array((0.015, -0.01, 0.02)), stifle - (gaskin[1] * 0.55, 0.008, 0)
    bulge, calf = interpolate_linearly(hip, knee, 0.35), interpolate_linearly(knee, hock, 0.4)
    heel = hock + cannon * anatomy.joint_scale * np.array([-0.8, 0, 1.1])
    model.add_capsule(top, bulge, (thigh * 0.86, thigh), "pelvis left_hip", 0.035)
    model.add_capsule(bulge, knee, (thigh, gaskin * 1.28), "left_hip", 0.012)
    model.add_capsule(knee, calf, (gaskin * 1.15, gaskin * 0.85), "left_stifle", 0.012)
    model.add_capsule(calf, hock, (gaskin * 0.85, (cannon, cannon * 1.35)), "left_stifle", 0.004)
    model.add_capsule(hock, heel, (cannon, cannon * 0.7), "left_hock", 0.012)
    model.keypoints["left_back_elbow"] = interpolate_linearly(knee, hock, 0.08)
    model.keypoints["left_back_knee"] = hock
    _add_foot(model, HIND_LEG[2:], "left_back_paw")


def _add_foot(model: CapsuleModel, joints: Sequence[str], landmark: str) -> None:
    anatomy, bone_scale, names = (
        model.anatomy,
        model.proportions.bone,
        add_side_prefix("left", joints),
    )
    top, fetlock, toe = (model.keypoints[name] for name in names)
    cannon = anatomy.cannon * bone_scale
    joint_radius, shaft_radii = cannon * anatomy.joint_scale, (cannon * 0.92, cannon * 1.08)
    up = np.array([0, 0, cannon * 0.3])
    model.add_capsule(top + up, top - up, (joint_radius, joint_radius * 0.95), names[0], 0.012)
    model.add_capsule(top, fetlock, (shaft_radii, shaft_radii), names[0], 0.008)
    model.add_capsule(fetlock, toe, (joint_radius * 0.95, joint_radius * 0.85), names[1], 0.01)
    length, width, height = np.array(anatomy.foot) * bone_scale ** np.array([0.8, 0.8, 0.3])
    sole = toe * (1, 1, 0) + (0.014, 0, 0)
    if anatomy.hoofed:
        radii = ((height * 0.4, width * 0.8, length * 0.75), (height * 0.4, width, length))
    else:
        radii = ((height * 0.85, width * 0.95, length * 0.9), (height * 0.9, width, length))
        sole += (-0.008, 0, height * 0.55)
    model.add_capsule(toe + np.array((0, 0, 0.004)), sole, radii, names[2], 0.008)
    model.keypoints[landmark] = interpolate_linearly(toe, sole, 0.35)


def _add_tail(model: CapsuleModel) -> None:
    radii = np.array(model.anatomy.tail) * model.proportions.brush ** np.array(
        [0.3, 0.8, 1, 1, 1, 1]
    )
    points = [model.keypoints[name] for name in (*TAIL, "tail_end")]
    for i, name in enumerate(TAIL):
        model.add_capsule(points[i], points[i + 1], radii[i : i + 2], name, 0.003 if i else 0.03)
    model.surface_landmarks["tail_tip"] = (
        points[5] + normalize_vectors(points[5] - points[4]) * radii[5]
    )


def _add_head(model: CapsuleModel) -> None:
    head, proportions = model.anatomy.head, model.proportions
    scale, to_body = model.skull_radius, model.from_head_frame

    def add_ellipsoid(center: ArrayLike, radii: ArrayLike, blend_width: float) -> None:
        start, end = (to_body(np.add(center, (offset, 0, 0))) for offset in (-0.02, 0.02))
        model.add_capsule(start, end, [np.multiply(radii, scale)] * 2, "head", blend_width * scale)

    brow = np.multiply(head.eye_position, (0.8, 0.75, 1)) + np.array((0, 0, 0.16))
    add_ellipsoid((0, 0, 0), head.skull, 0.25)
    add_ellipsoid(head.cheek_position, np.multiply(head.cheek, proportions.cheeks), 0.15)
    add_ellipsoid(brow, (0.3, 0.26, 0.24), 0.18)

    root_radii, tip_radii = np.array(head.muzzle) * proportions.muzzle_width ** np.array(
        [[0.6], [1]]
    )
    length, drop = head.length * proportions.muzzle, head.muzzle_drop
    end_x = length - tip_radii.mean()
    muzzle = to_body((0.5, 0, -drop * 0.8)), to_body((end_x, 0, -drop))
    model.add_capsule(*muzzle, (root_radii * scale, tip_radii * scale), "head", 0.22 * scale)
    lip = head.lip * proportions.muzzle_width
    lips = (
        to_body(
            (0.4 + 0.35 * end_x, root_radii[0] - lip * 1.15, -drop - root_radii[1] + lip * 1.1)
        ),
        to_body((length - lip * 1.15, max(tip_radii[0] - lip * 0.8, lip * 0.7), -drop - 0.22)),
    )
    model.add_capsule(*lips, (lip * scale, lip * scale), "head", 0.12 * scale)

    hinge = model.keypoints["jaw"] = to_body((0.1, 0, -head.jaw_drop[0] * 0.75))
    jaw_radii = np.array(head.jaw) * scale * proportions.muzzle_width ** np.array([[0.4], [0.8]])
    jaw_start, jaw_end, chin = (
        hinge + euler_to_matrix(pitch=-JAW_OPENING) @ (to_body(point) - hinge)
        for point in (
            (0.2, 0, -head.jaw_drop[0]),
            (length - 0.18 - sum(head.jaw[1]) / 2, 0, -head.jaw_drop[1]),
            (length - 0.2, 0, -head.jaw_drop[1] - 0.15),
        )
    )
    model.add_capsule(jaw_start, jaw_end, jaw_radii, "jaw", 0.08 * scale)
    model.surface_landmarks.update(
        chin=chin,
        nose=to_body((length - tip_radii[1] * 0.1, 0, -drop + tip_radii[1] * 0.42)),
        poll=to_body((-0.3, 0, 0.9)),
        left_eye=to_body(head.eye_position),
        left_ear=to_body(head.ear_position),
    )
