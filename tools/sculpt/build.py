"""Assemble the blendshapes, skinning weights, keypoint regressors and UV layout."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np

from pettrack_synth.animal.breeds import BREEDS, MODIFIERS, SPECIES, Proportions, get_breed_names
from pettrack_synth.animal.shells import SHELL_NAMES
from pettrack_synth.animal.skeleton import (
    JOINT_COUNT,
    JOINT_PARTS,
    KEYPOINT_INDEX,
    KEYPOINT_NAMES,
    MIRROR_Y,
    SIDES,
    get_mirrored_name,
)
from pettrack_synth.geometry.mesh import compute_vertex_normals
from pettrack_synth.geometry.rotations import euler_to_matrix
from tools.sculpt.anatomy import ANATOMY
from tools.sculpt.capsule_model import JAW_OPENING, CapsuleModel, build_capsule_model
from tools.sculpt.capsules import compute_signed_distance, project_to_surface
from tools.sculpt.regressor import fit_regressor
from tools.sculpt.relief import Relief
from tools.sculpt.shells import SPHERE_POINTS, build_shells, compute_shell_weights, get_shell_faces
from tools.sculpt.skin import Skin
from tools.sculpt.unwrap import flatten_chart, merge_chart_islands, pack_charts

Shape = tuple[np.ndarray, np.ndarray]  # vertices (V, 3) and keypoints (P, 3)

_QUANTIZATION_STEP = 1 / 8192
# The proportions at which the template is meshed. Enlarged parts get more vertices and texels.
_TEMPLATE_PROPORTIONS = Proportions(
    head=1.8, bone=1.35, neck=1.25, ruff=0.9, width=1.2, brush=1.7, tail=1.3
)
_CELL_SIZE = 0.0268  # some sizes join the lips; a test checks that the skin has genus 0
_CHART_PARTS = ("trunk", "head", "tail", "front_leg", "hind_leg")


def build_skin() -> Skin:
    """Mesh the template, which is a dog."""
    return Skin(build_capsule_model(ANATOMY["dog"], _TEMPLATE_PROPORTIONS), _CELL_SIZE)


def _close_jaw(
    model: CapsuleModel, points: np.ndarray, jaw_weights: np.ndarray | float
) -> np.ndarray:
    displacement_matrix = euler_to_matrix(pitch=JAW_OPENING) - np.eye(3)
    return points + jaw_weights * ((points - model.keypoints["jaw"]) @ displacement_matrix.T)


def _fit_skin(
    skin: Skin, species: str, proportions: Proportions
) -> tuple[CapsuleModel, np.ndarray]:
    """Return a capsule model with all its landmarks, and its skin (V, 3) with the jaw closed."""
    model = build_capsule_model(ANATOMY[species], proportions)
    estimates = np.stack(list(model.surface_landmarks.values()))
    landmarks = project_to_surface(model.capsules, estimates, 12, 0.02)
    model.keypoints.update(zip(model.surface_landmarks, landmarks, strict=True))
    model.keypoints["chin"] = _close_jaw(model, model.keypoints["chin"], 1)
    return model, _close_jaw(
        model, skin.fit_to_model(model), skin.weights[:, [KEYPOINT_INDEX["jaw"]]]
    )


@cache
def _build_relief(skin: Skin, species: str) -> Relief:
    return Relief(species, skin, *_fit_skin(skin, species, Proportions()))


def sculpt_shape(skin: Skin, species: str, proportions: Proportions) -> Shape:
    """Return the vertices and keypoints of one shape, scaled to a withers height of 1."""
    model, skin_vertices = _fit_skin(skin, species, proportions)
    skin_vertices = _build_relief(skin, species).apply_to_model(model, skin_vertices)
    shells = build_shells(model)
    shells["tongue"] = _close_jaw(model, shells["tongue"], 1)
    vertices = np.concatenate([skin_vertices, *shells.values()])
    mirrored = {
        get_mirrored_name(name): point * MIRROR_Y for name, point in model.keypoints.items()
    }
    positions = mirrored | model.keypoints
    keypoints = np.stack([positions[name] for name in KEYPOINT_NAMES])
    chest = model.capsules[2]
    height = chest.ends[1, 2] + chest.radii[1, 2]
    return vertices / height, keypoints / height


def _sculpt_all_shapes(skin: Skin) -> dict[str, Shape]:
    """Sculpt each breed, each species' base shape (``dog``) and its modifiers (``dog.fat``)."""
    inputs = {name: (breed.species, breed.proportions) for name, breed in BREEDS.items()}
    for species in SPECIES:
        inputs[species] = species, Proportions()
        inputs |= {f"{species}.{name}": (species, modifier) for name, modifier in MODIFIERS.items()}
        if ANATOMY[species].hoofed:  # foals, calves and lambs have long legs
            young = replace(MODIFIERS["age"], legs=1.2, bone=0.95, belly=0.85, width=0.85, head=1.1)
            inputs[f"{species}.age"] = species, young
    return {name: sculpt_shape(skin, *arguments) for name, arguments in inputs.items()}


def _fit_regressors(shapes: dict[str, Shape], mirror_indices: np.ndarray) -> np.ndarray:
    """Return (species, P, V). Joints are fitted to all shapes, and landmarks to each species'."""

    def fit_shapes(names: Iterable[str]) -> np.ndarray:
        vertices, keypoints = zip(*(shapes[name] for name in names), strict=True)
        return fit_regressor(np.stack(vertices), np.stack(keypoints), mirror_indices)

    groups = [(species, *get_breed_names(species)) for species in SPECIES]
    regressors = np.stack(
        [fit_shapes(name for name in shapes if name.partition(".")[0] in group) for group in groups]
    )
    regressors[:, :JOINT_COUNT] = fit_shapes(shapes)[:JOINT_COUNT]
    return regressors


def _assign_charts(skin: Skin) -> np.ndarray:
    """Return each face's chart (F,): by body part and side, and on a leg by inner or outer half."""
    joint_parts = np.array([[part.endswith(name) for name in _CHART_PARTS] for part in JOINT_PARTS])
    for joint, part in (("shoulder", "front_leg"), ("hip", "hind_leg")):
        joint_parts[[KEYPOINT_INDEX[f"{side}_{joint}"] for side in SIDES]] = np.equal(
            _CHART_PARTS, part
        )
    parts = (skin.weights @ joint_parts)[skin.faces].sum(1).argmax(1)
    is_left = np.arange(len(parts)) < len(parts) // 2
    faces_left = compute_vertex_normals(skin.vertices, skin.faces)[skin.faces, 1].sum(1) > 0
    return merge_chart_islands(skin.faces, 4 * parts + 2 * is_left + ((parts >= 3) & faces_left))


def _build_uv_layout(skin: Skin, shell_starts: np.ndarray) -> dict[str, np.ndarray]:
    """Return the faces ``f``, the UV points ``vt`` and the UV faces ``ft``."""
    face_charts = _assign_charts(skin)
    faces, charts = [], []
    for chart in np.unique(face_charts):
        faces.append(skin.faces[face_charts == chart])
        indices, corners = np.unique(faces[-1], return_inverse=True)
        corners = corners.reshape(-1, 3)
        charts.append((flatten_chart(skin.vertices[indices], corners), corners))
    for name, start in zip(SHELL_NAMES, shell_starts, strict=False):
        sphere, shell_faces = SPHERE_POINTS[name], get_shell_faces(name)
        for is_front in (True, False):  # a stereographic projection of each hemisphere
            hemisphere = shell_faces[(sphere[shell_faces, 0].sum(1) > 0) == is_front]
            indices, corners = np.unique(hemisphere, return_inverse=True)
            radius = 0.17 if name.endswith("ear") else 0.13 if is_front and "eye" in name else 0.04
            disc = sphere[indices, 1:] / (1 + np.abs(sphere[indices, :1])) * radius
            disc[:, 0] *= -1 if is_front == name.startswith("right") else 1
            faces.append(hemisphere + start)
            charts.append((disc, corners.reshape(-1, 3)))
    starts = np.cumsum([0] + [len(points) for points, _ in charts])
    uv_faces = [corners + start for (_, corners), start in zip(charts, starts, strict=False)]
    return {
        "f": np.concatenate(faces).astype(np.int32),
        "vt": np.concatenate(pack_charts(charts)).astype(np.float32),
        "ft": np.concatenate(uv_faces).astype(np.int32),
    }


def _compute_mouth_mask(skin: Skin) -> np.ndarray:
    """Return a mask (V,) of the inside of the mouth, which the closed jaw hides."""
    model = build_capsule_model(ANATOMY["dog"], _TEMPLATE_PROPORTIONS)
    hinge, opening = model.keypoints["jaw"], euler_to_matrix(pitch=-JAW_OPENING)
    offsets = skin.vertices - hinge
    distances = np.where(
        skin.weights[:, KEYPOINT_INDEX["jaw"]] > 0.5,
        compute_signed_distance(model.capsules[-3:-1], hinge + offsets @ opening),
        compute_signed_distance(model.capsules[-1:], hinge + offsets @ opening.T),
    )
    forward = (offsets @ model.head_rotation[:, 0]) / model.skull_radius
    return np.clip(0.5 - distances / 0.03, 0, 1) * np.clip(forward * 4 - 2.2, 0, 1)


def _find_mirror_indices(skin: Skin, shell_starts: np.ndarray) -> np.ndarray:
    """Return the index of the mirror image of each vertex of the skin and the shells."""
    indices = [skin.mirror_indices]
    for name, sphere in SPHERE_POINTS.items():
        mirrored_name = get_mirrored_name(name)
        mirrored = sphere * MIRROR_Y if mirrored_name == name else sphere
        matches = np.linalg.norm(sphere[:, None] - mirrored, axis=2).argmin(1)
        indices.append(matches + shell_starts[SHELL_NAMES.index(mirrored_name)])
    return np.concatenate(indices)


def build_quadruped_arrays() -> dict[str, np.ndarray]:
    """Return the arrays of ``quadruped.npz``."""
    skin = build_skin()
    shapes = _sculpt_all_shapes(skin)
    vertex_counts = [len(skin.vertices), *map(len, SPHERE_POINTS.values())]
    shell_starts = np.cumsum(vertex_counts)
    mirror_indices = _find_mirror_indices(skin, shell_starts)
    vertices = np.stack([shape[0] for shape in shapes.values()])
    quantized = np.round(vertices / _QUANTIZATION_STEP).astype(np.int16)
    weights = np.concatenate([skin.weights, *map(compute_shell_weights, SHELL_NAMES)])
    sphere_points = np.concatenate([np.zeros((len(skin.vertices), 3)), *SPHERE_POINTS.values()])
    return {
        **_build_uv_layout(skin, shell_starts),
        "shape_names": np.array(list(shapes)),
        # Delta encoding: differences between consecutive vertices are small and compress well.
        "shape_steps": np.diff(quantized.transpose(0, 2, 1), prepend=np.int16(0)),
        "quantum": np.array(_QUANTIZATION_STEP),
        "weights": weights.astype(np.float32),
        "regressors": _fit_regressors(shapes, mirror_indices),
        "mirror": mirror_indices.astype(np.int32),
        "piece": np.repeat(np.arange(len(vertex_counts), dtype=np.uint8), vertex_counts),
        "piece_coordinates": sphere_points.astype(np.float32),
        "mouth": np.pad(_compute_mouth_mask(skin), (0, sum(vertex_counts[1:]))).astype(np.float32),
    }
