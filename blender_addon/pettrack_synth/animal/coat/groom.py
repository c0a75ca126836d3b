"""The groom of each species: where hair grows, its relative length and its direction."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ...geometry.mesh import apply_smoothstep, compute_face_normals, compute_vertex_normals
from ...geometry.rotations import normalize_vectors
from ..breeds import HOOFED_SPECIES
from ..quadruped import load_quadruped
from .regions import Regions, compute_mane_mask, compute_regions


@dataclass(frozen=True)
class Groom:
    """Per-triangle hair attributes of a species' base shape."""

    lengths: dict[str, np.ndarray]  # (F,) from 0 to about 1, by hair type
    face_centers: np.ndarray  # (3, F)
    # (2, F): the hair direction in the basis of two triangle edges, which holds in any pose.
    flow_coefficients: np.ndarray
    frames: np.ndarray  # (F, 3, 3); the rows are the hair direction, the bitangent and the normal


def _compute_feather_lengths(species: str, regions: Regions, normals: np.ndarray) -> np.ndarray:
    """Return the relative length (V,) of the long hair on the legs, belly, neck, tail and ears."""
    leg, z = regions["leg"], regions["z"]
    leg_backs = leg * apply_smoothstep(normals[:, 0], 0, -0.7)
    if species in HOOFED_SPECIES:
        return apply_smoothstep(z, 0.26, 0.12) * (0.6 + 0.4 * leg_backs)
    thighs = (
        apply_smoothstep(regions["x"], 0, -0.12)
        * apply_smoothstep(z, 0.9, 0.75)
        * (1 - regions["tail"])
    )
    return np.maximum.reduce(
        [
            0.7
            * leg_backs
            * apply_smoothstep(regions["leg_height"], 0.25, 0.6)
            * regions["front_leg"],
            0.9 * thighs * apply_smoothstep(z, 0.25, 0.5),
            0.8
            * apply_smoothstep(regions["underside"], 0.3, 0.9)
            * (1 - regions["head"])
            * (1 - leg),
            0.6 * regions["neck"],
            apply_smoothstep(regions["tail_fraction"], 0.05, 0.3) * (1.0 - 0.4 * normals[:, 2]),
            regions["ear"] * (0.8 if species == "dog" else 0.0),
        ]
    )


def _compute_hair_lengths(
    species: str, regions: Regions, normals: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the relative length (V,) of each hair type."""
    head, ear, leg_height = regions["head"], regions["ear"], regions["leg_height"]
    eye_distance, nose_distance = regions["eye_distance"], regions["nose_distance"]
    hair_mask = (regions["skin"] + ear) * apply_smoothstep(regions["mouth"], 0.6, 0.2)
    hair_mask *= apply_smoothstep(regions["z"], 0.01, 0.03)
    hair_mask *= apply_smoothstep(eye_distance, 0.4, 0.62) * apply_smoothstep(
        nose_distance, 0.2, 0.42
    )
    cheeks = apply_smoothstep(nose_distance, 1.2, 3.2 if species == "cat" else 2.0)
    face = 0.1 + cheeks * (0.25 + 0.4 * apply_smoothstep(regions["eye_up"], 0.6, -0.8))
    fur = (1 + head * (face - 1)) * (0.18 + 0.82 * apply_smoothstep(leg_height, 0.3, 1.3))
    fur = np.where(ear, 0.35 if species == "dog" else 0.12, fur)
    if species in HOOFED_SPECIES:
        hair_mask *= apply_smoothstep(regions["z"], 0.05, 0.06)
        fur *= 1 - 0.7 * np.maximum(head, apply_smoothstep(leg_height, 1.0, 0.7))
    muzzle = head * (1 - ear) * apply_smoothstep(eye_distance, 0.55, 1.1)
    beard = np.maximum(muzzle, regions["leg"] * apply_smoothstep(leg_height, 1.1, 0.6) * 0.8)
    ruff = apply_smoothstep(regions["neck_position"], -0.42, -0.15) * apply_smoothstep(
        leg_height, 1.1, 1.5
    )
    ruff *= apply_smoothstep(nose_distance, 2.5, 3.2) * (1 - ear)
    brow_distance = np.hypot(regions["face_lateral"] - 0.8, regions["eye_up"] - 0.75)
    return {
        "down": hair_mask,
        "fur": fur * hair_mask,
        "feather": _compute_feather_lengths(species, regions, normals) * hair_mask,
        "beard": beard * hair_mask,
        "ruff": ruff * hair_mask,
        "mane": compute_mane_mask(regions)
        * apply_smoothstep(regions["neck_position"], -0.3, -0.14),
        "dock": apply_smoothstep(regions["tail_fraction"], 0.04, 0.3),
        "tuft": apply_smoothstep(regions["tail_fraction"], 0.82, 0.92),
        "ear_rim": ear
        * regions["ear_interior"]
        * apply_smoothstep(regions["ear_fraction"], 0.75, 0.45),
        "whisker_pad": regions["whisker_pad"],
        "brow": apply_smoothstep(brow_distance, 0.3, 0.2)
        * apply_smoothstep(eye_distance, 1.3, 1.1),
    }


def _compute_flow(regions: Regions, vertices: np.ndarray) -> np.ndarray:
    """Return the hair direction (V, 3): away from the nose, down the legs, out along the tail."""
    nose = vertices[regions["nose_distance"].argmin()]
    body_droop = (1 - regions["head"]) * (0.35 + 1.2 * regions["neck"] * regions["underside"])
    droop = regions["leg"] * 3 + body_droop
    flow = normalize_vectors(vertices - nose) + droop[:, None] * (0, 0, -1)
    flow += (regions["leg"] * apply_smoothstep(regions["z"], 0.1, 0.05))[:, None] * (3, 0, 0)
    return flow + regions["ear"][:, None] * (0, 0, 6) + regions["tail"][:, None] * (-3, 0, 0)


@cache
def build_groom(species: str) -> Groom:
    """Return the groom of ``species``, which is computed once per process."""
    quadruped, regions = load_quadruped(), compute_regions(species)
    vertices, faces = quadruped.shapes[species].astype(float), quadruped.arrays["f"]
    lengths = _compute_hair_lengths(species, regions, compute_vertex_normals(vertices, faces))
    # Project the flow onto each triangle's plane by least squares.
    edges = vertices[faces[:, 1:]] - vertices[faces[:, :1]]
    gram = edges @ edges.swapaxes(1, 2) + 1e-12 * np.eye(2)
    flow = _compute_flow(regions, vertices)[faces].mean(1)
    coefficients = np.linalg.solve(gram, edges @ flow[..., None])[..., 0]
    tangents = normalize_vectors(np.einsum("fe,fed->fd", coefficients, edges))
    normals = normalize_vectors(compute_face_normals(vertices, faces))
    return Groom(
        {name: values[faces].mean(1).astype(np.float32) for name, values in lengths.items()},
        np.ascontiguousarray(vertices[faces].mean(1).T, np.float32),
        np.ascontiguousarray(coefficients.T, np.float32),
        np.stack([tangents, np.cross(normals, tangents), normals], 1).astype(np.float32),
    )
