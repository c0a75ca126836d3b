"""The eyes, ears, nose and tongue: deformed spheres that are too fine for the skin's mesh."""

import numpy as np
from numpy.typing import ArrayLike

from pettrack_synth.animal.shells import SHELL_NAMES, compute_ear_fraction
from pettrack_synth.animal.skeleton import JOINT_COUNT, KEYPOINT_INDEX, MIRROR_Y, get_mirrored_name
from pettrack_synth.geometry.mesh import apply_smoothstep
from pettrack_synth.geometry.rotations import euler_to_matrix, normalize_vectors
from tools.sculpt.capsule_model import CapsuleModel
from tools.sculpt.capsules import interpolate_linearly

EYE_DEPTH = 0.22  # of an eye's rim behind its landmark, in half widths of the eye
_EYELID_SCALE = 1.15  # an eye's shell includes the eyelids, and is larger than the eye by this
_EAR_JOINT_FRACTION = 0.24  # the position of an ear's second joint along its length


def _build_uv_sphere(ring_count: int, segment_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices and faces of a unit sphere with its poles on z."""
    polar, azimuth = np.meshgrid(
        np.linspace(0, np.pi, ring_count + 2)[1:-1],
        np.arange(segment_count) * 2 * np.pi / segment_count,
        indexing="ij",
    )
    rings = np.stack(
        [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    )
    grid = np.arange(ring_count * segment_count).reshape(ring_count, segment_count)
    grid = np.vstack(
        [np.full(segment_count, grid.size), grid, np.full(segment_count, grid.size + 1)]
    )
    shifted = np.roll(grid, -1, 1)
    upper = np.stack([grid[:-2], grid[1:-1], shifted[1:-1]], -1)
    lower = np.stack([grid[1:-1], shifted[2:], shifted[1:-1]], -1)
    faces = np.concatenate([upper, lower]).reshape(-1, 3)
    return np.vstack([rings.reshape(3, -1).T, (0, 0, 1), (0, 0, -1)]), faces


_SPHERES = {
    name: _build_uv_sphere(15, 16) if name.endswith("ear") else _build_uv_sphere(7, 12)
    for name in SHELL_NAMES
}
SPHERE_POINTS = {name: points for name, (points, _) in _SPHERES.items()}


def get_shell_faces(name: str) -> np.ndarray:
    """Return the outward-facing triangles (F, 3) of the shell ``name``."""
    faces = _SPHERES[name][1]
    return faces[:, ::-1] if name.startswith("right") else faces


def compute_shell_weights(name: str) -> np.ndarray:
    """Return the skinning weights (V, J) of the shell ``name``."""
    weights = np.zeros((len(SPHERE_POINTS[name]), JOINT_COUNT))
    if name.endswith("ear"):
        fractions = compute_ear_fraction(SPHERE_POINTS[name])
        past_root = np.clip(fractions / 0.12 + 0.6, 0, 1)
        past_middle = np.clip((fractions - _EAR_JOINT_FRACTION) / 0.3 + 0.5, 0, 1)
        weights[:, KEYPOINT_INDEX["head"]] = 1 - past_root
        weights[:, KEYPOINT_INDEX[f"{name}_root"]] = past_root * (1 - past_middle)
        weights[:, KEYPOINT_INDEX[f"{name}_middle"]] = past_root * past_middle
    else:
        weights[:, KEYPOINT_INDEX["jaw" if name == "tongue" else "head"]] = 1
    return weights


def compute_eye_axes(model: CapsuleModel) -> np.ndarray:
    """Return the left eye shell's depth, width and height semi-axes, as columns (3, 3)."""
    head = model.anatomy.head
    scale = model.proportions.eyes * model.skull_radius * _EYELID_SCALE
    width, height = np.multiply(head.eye_size, scale)
    return (
        model.head_rotation
        @ euler_to_matrix(head.eye_yaw, 4, head.eye_slant)
        * (width, width, height)
    )


def _build_eye(model: CapsuleModel) -> np.ndarray:
    """Return a shallow dome whose upper eyelid protrudes slightly."""
    x, y, z = SPHERE_POINTS["left_eye"].T
    depth = x * (0.34 + 0.1 * apply_smoothstep(z, 0.3, 0.7)) - EYE_DEPTH - 0.04
    return model.keypoints["left_eye"] + np.stack([depth, y, z], 1) @ compute_eye_axes(model).T


def build_shells(model: CapsuleModel) -> dict[str, np.ndarray]:
    """Return each shell's vertices, and add the ear's joints and tip to ``model.keypoints``."""
    head, muzzle_width = model.anatomy.head, model.proportions.muzzle_width
    scale, rotation, nose_tip = model.skull_radius, model.head_rotation, model.keypoints["nose"]

    def build_ellipsoid(
        name: str, center: np.ndarray, axes: np.ndarray, radii: ArrayLike
    ) -> np.ndarray:
        return center + (SPHERE_POINTS[name] * np.asarray(radii) * scale) @ axes.T

    nose_radii = np.multiply(head.nose, muzzle_width**0.7)
    nose_center = nose_tip - rotation[:, 0] * scale * max(nose_radii[0] * 0.55 - 0.02, 0.02)
    x, _, z = SPHERE_POINTS["nose"].T
    nose_taper = np.stack([1 - 0.15 * x, 1.08 + head.nose_taper * z, 1 - 0.15 * z], 1)
    if head.nostril > head.nose[1]:  # no nose pad: the nostrils open in the skin
        nostril_offset = np.array([-0.42, 0.78, 0.1]) * (head.muzzle[1][0] * muzzle_width)
        nostril_axes, nostril_radii = euler_to_matrix(48, 12, 50), np.array([0.4, 1.15, 0.6])
    else:
        nostril_offset = nose_radii * (0.33, 0.47, -0.08)
        nostril_axes, nostril_radii = euler_to_matrix(24, -5, 20), np.array([0.5, 1.15, 0.85])
    jaw = model.capsules[-1]
    jaw_length = np.linalg.norm(jaw.ends[1] - jaw.ends[0])
    tongue_radii = jaw_length / scale * 0.42, jaw.radii[1, 1] / scale * 0.85, 0.07
    tongue_center = jaw.to_world(np.array([0.68]), np.array([[0.0, 0, 1]]))[0]
    shells = {
        "left_eye": _build_eye(model),
        "left_ear": _build_ear(model),
        "left_nostril": build_ellipsoid(
            "left_nostril",
            nose_tip + rotation @ nostril_offset * scale,
            rotation @ nostril_axes,
            nostril_radii * head.nostril * muzzle_width**0.7,
        ),
        "nose": build_ellipsoid("nose", nose_center, rotation, nose_radii * nose_taper),
        "tongue": build_ellipsoid("tongue", tongue_center, jaw.frame.T, tongue_radii),
    }
    return {
        name: shells[name] if name in shells else shells[get_mirrored_name(name)] * MIRROR_Y
        for name in SHELL_NAMES
    }


def _build_ear(model: CapsuleModel) -> np.ndarray:
    """Return a cupped leaf shape. In its own frame it opens towards x, and z is its length."""
    head, proportions, scale = model.anatomy.head, model.proportions, model.skull_radius
    sphere, flap = SPHERE_POINTS["left_ear"], proportions.ear_flap
    fractions = compute_ear_fraction(sphere)
    clipped = np.clip(fractions, 0, 1)
    triangle = (1 - clipped**1.35) ** 0.8
    leaf = np.abs(np.sin(np.pi * (0.16 + 0.84 * clipped))) ** 0.75
    outline = interpolate_linearly(
        interpolate_linearly(triangle, leaf, head.ear_leaf), 1.15 * leaf**0.65, flap
    )
    root_taper = np.minimum(1, 1 + 1.6 * fractions)
    width = head.ear_size[0] * proportions.ear_width * scale * outline * root_taper
    length = head.ear_size[1] * proportions.ears * scale * (1 + 0.28 * flap)
    depth, lateral = normalize_vectors(sphere[:, :2]).T
    curvature = (0.85 - 0.65 * flap) * (lateral**2 - 0.6)
    curvature += 0.1 * flap * clipped * np.sin(4.5 * lateral)  # a hanging ear has soft folds
    thickness = 0.13 + 0.2 * (1 - flap) * (1 - clipped) * (depth < 0)
    heights = (fractions + 0.7 * np.minimum(fractions, 0)) * length
    local = np.stack([width * (curvature + thickness * depth), width * lateral, heights], 1)
    tilt = euler_to_matrix(pitch=head.pitch * 0.25) @ euler_to_matrix(roll=-head.ear_lean)
    axes = tilt @ euler_to_matrix(head.ear_yaw + flap * (68 - head.ear_yaw))
    base = model.keypoints["left_ear"]
    model.keypoints.update(
        left_ear_root=base,
        left_ear=base + axes[:, 2] * 0.1 * length,
        left_ear_middle=base + axes[:, 2] * _EAR_JOINT_FRACTION * length,
        left_ear_tip=base + axes[:, 2] * length,
    )
    return base + local @ axes.T
