"""Per-vertex scalar fields of the built-in mesh, from which coats and hair are defined."""

from functools import cache

import numpy as np

from ...geometry.mesh import apply_smoothstep, compute_vertex_normals
from ...geometry.rotations import normalize_vectors
from ..quadruped import load_body_model, load_quadruped
from ..shells import EAR_SHELL_IDS, SHELL_NAMES, compute_ear_fraction
from ..skeleton import JOINT_PARTS, KEYPOINT_NAMES

Regions = dict[str, np.ndarray]


def compute_mane_mask(regions: Regions) -> np.ndarray:
    """Return a mask that is 1 where a horse's mane and forelock grow."""
    crest = apply_smoothstep(regions["crest"], 0.72, 0.88)
    crest *= (
        apply_smoothstep(regions["face_forward"], -0.1, -0.3) * regions["head"]
        + 1
        - regions["head"]
    )
    forelock = apply_smoothstep(regions["poll_distance"], 0.75, 0.5)
    forelock *= apply_smoothstep(regions["face_lateral"], 0.5, 0.3)
    return np.maximum(crest, forelock) * (1 - regions["ear"])


def _compute_concavity(vertices: np.ndarray, normals: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return band-pass-filtered mean curvature (V,), from -1 on ridges to 1 in grooves."""
    starts, ends = faces.ravel(), np.roll(faces, 1, 1).ravel()
    degree = np.bincount(starts)
    directions = normalize_vectors(vertices[ends] - vertices[starts])
    levels = [np.bincount(starts, (directions * normals[starts]).sum(1)) / degree]
    for _ in range(14):  # iterations of Laplacian smoothing
        levels.append((levels[-1] + np.bincount(starts, levels[-1][ends]) / degree) / 2)
    return np.tanh(16 * (levels[2] - levels[-1]))


def _compute_marking_regions(regions: Regions) -> Regions:
    """Return the masks of a dog's or cat's face, and the order in which white markings spread."""
    lateral, up, forward = regions["face_lateral"], regions["eye_up"], regions["eye_forward"]
    head = regions["head"]
    front = apply_smoothstep(forward, -1.2, -0.3) * head
    muzzle = apply_smoothstep(up + 0.3 * lateral**2, -0.7, -1.15) * apply_smoothstep(
        forward, -1.5, 0
    )
    eye_rings = apply_smoothstep(regions["eye_distance"] + 0.2 * up, 0.72, 0.5)
    blaze = (0.85 - 0.45 * lateral - 0.22 * up) * (0.6 + 0.4 * front) * (1 - regions["ear"])
    belly = 0.35 + 0.6 * regions["underside"] - 0.3 * regions["spine"]
    body = np.maximum(belly, 1.12 - 0.6 * regions["leg_height"])
    body = (body + 0.12 * regions["neck"] + 0.1 * regions["front_leg"]) * (1 - regions["tail"])
    tail_tip = apply_smoothstep(regions["tail_fraction"], 0.75, 1)
    whisker_pad = apply_smoothstep(np.hypot(lateral - 0.55, up + 1.2), 0.3, 0.2)
    return {
        "pale_face": np.maximum(muzzle * head, 0.75 * eye_rings),
        "whisker_pad": whisker_pad * apply_smoothstep(forward, -0.1, 0.1) * regions["skin"],
        "whiteness": body + head * (blaze - body) + 0.45 * tail_tip,
    }


def _compute_head_regions(vertices: np.ndarray, keypoints: dict[str, np.ndarray]) -> Regions:
    """Return the coordinates of the face and the ears.

    ``nose_distance`` and ``face_forward`` are in units of the distance from the eyes to the nose.
    The other lengths are in units of half the distance between the eyes.
    """
    arrays = load_quadruped().arrays
    x, y, z = vertices.T
    left_side = np.stack([x, np.abs(y), z], 1)
    eye, nose = keypoints["left_eye"], keypoints["nose"]
    half_eye_span = eye[1]
    face_axis = nose - eye * (1, 0, 1)
    face_length = np.linalg.norm(face_axis)
    face_up = np.cross(normalize_vectors(face_axis), (0, 1, 0))
    nostril = vertices[arrays["piece"] == 1 + SHELL_NAMES.index("left_nostril")].mean(0)
    is_ear = np.isin(arrays["piece"], EAR_SHELL_IDS)
    ear_opening = apply_smoothstep(
        normalize_vectors(arrays["piece_coordinates"][:, :2])[:, 0], 0.3, 0.8
    )
    ear_fraction = compute_ear_fraction(arrays["piece_coordinates"])
    return {
        "ear": is_ear,
        "ear_interior": is_ear * ear_opening * apply_smoothstep(ear_fraction, 0.95, 0.8),
        "ear_fraction": is_ear * ear_fraction,
        "eye_distance": np.linalg.norm(left_side - eye, axis=1) / half_eye_span,
        "nose_distance": np.linalg.norm(left_side - nose, axis=1) / face_length,
        "poll_distance": np.linalg.norm(left_side - keypoints["poll"], axis=1) / half_eye_span,
        "nostril_distance": np.linalg.norm(left_side - nostril, axis=1) / half_eye_span,
        "face_forward": (vertices - eye) @ face_axis / face_length**2,
        "face_lateral": np.abs(y) / half_eye_span,
        "face_up": (vertices - nose) @ face_up / half_eye_span,
        "eye_forward": (x - eye[0]) / half_eye_span,
        "eye_up": (z - eye[2]) / half_eye_span,
        "mouth": arrays["mouth"],
    }


@cache
def compute_regions(species: str) -> Regions:
    """Return named masks and coordinates (V,) of the base shape of ``species``.

    Masks range from 0 to 1. Lengths on the body are in withers heights.
    """
    arrays, vertices = load_quadruped().arrays, load_quadruped().shapes[species]
    regressed = load_body_model(species).regressor @ vertices
    keypoints = dict(zip(KEYPOINT_NAMES, regressed, strict=True))
    fields = _compute_head_regions(vertices, keypoints)
    normals = compute_vertex_normals(vertices, arrays["f"])
    x, y, z = vertices.T
    head, tail, leg, front_leg = (
        arrays["weights"] @ np.char.endswith(JOINT_PARTS, suffix)
        for suffix in ("head", "tail", "leg", "front_leg")
    )
    back_x, chest_x, neck_x = (keypoints[name][0] for name in ("back", "chest", "neck_base"))
    neck_axis = normalize_vectors(keypoints["head"] - keypoints["neck_base"])
    neck_position = (vertices - keypoints["neck_middle"]) @ neck_axis
    neck = apply_smoothstep(x, chest_x, neck_x) * apply_smoothstep(neck_position, -0.32, -0.22)
    breast = apply_smoothstep(x, back_x, neck_x) * apply_smoothstep(normals[:, 0], 0.1, 0.7)
    belly = np.maximum(-normals[:, 2], breast * (1 - head)) * (1 - fields["ear"])
    inner_leg = 0.6 * leg * apply_smoothstep(normals[:, 1] * np.sign(y), 0, -0.8)
    limb = (
        apply_smoothstep(z, 0.75, 0.45)
        * np.clip(2.5 * leg + np.abs(y) * 4 - 0.3, 0, 1)
        * (1 - tail)
    )
    toe = np.where(x[:, None] > back_x, keypoints["left_front_toe"], keypoints["left_hind_toe"])
    tail_root = keypoints["tail_1"]
    tail_distance = np.linalg.norm(np.stack([x, np.abs(y), z], 1) - tail_root, axis=1)
    fields |= {
        "x": x,
        "y": y,
        "z": z,
        "head": head,
        "tail": tail,
        "tail_fraction": tail * tail_distance / np.linalg.norm(keypoints["tail_tip"] - tail_root),
        "leg": leg,
        "front_leg": front_leg,
        # 0 at the sole and 1 at the elbow. The head and the tail are out of any marking's range.
        "leg_height": z / keypoints["left_elbow"][2] + 2 * (head + tail),
        "spine": normals[:, 2] * (1 - leg),
        "underside": np.maximum(belly, inner_leg),
        "stripe_phase": x + limb * (0.6 - z) * np.sign(x - back_x) + neck * (z - 0.85) * 0.6,
        "neck": neck * ((1 - leg) * (1 - tail) * (1 - head)),
        "neck_position": neck_position,
        "crest": neck * (1 - leg) * (normals @ np.cross(neck_axis, (0, 1, 0))),
        "saddle_offset": x - back_x - 0.06,
        "skin": arrays["piece"] == 0,
        "concavity": _compute_concavity(vertices, normals, arrays["f"]) * (arrays["piece"] == 0),
        "toe_lateral": np.abs(y) - toe[:, 1],
        "toe_forward": x - toe[:, 0],
    }
    fields |= _compute_marking_regions(fields)
    return {name: field.astype(np.float32) for name, field in fields.items()}
