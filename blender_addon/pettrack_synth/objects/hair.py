"""Distribute hair clumps on an animal at the density that a camera needs, and pose them."""

from dataclasses import dataclass

import numpy as np

from ..animal.coat.groom import Groom, build_groom
from ..geometry.columns import (
    cross_columns,
    dot_columns,
    normalize_columns,
    to_columns,
    transform_columns,
)
from ..scene.types import Animal, Camera, Hair, HairStyle
from . import hair_clumps
from .hair_clumps import HairClumps

_MIN_LENGTH_PIXELS = 1.6  # the coat texture represents shorter hair
_CLUMP_WIDTH_PIXELS = 2.0
_MAX_CLUMPS_PER_PIXEL = 20  # of one kind, per pixel of the image's longer side
# Each row: the style lengths that are summed, the generator, the minimum number of layers over
# the skin, and the minimum length as a fraction of the longest.
_HAIR_KINDS = (
    (("down", "fur", "feather", "beard", "ruff"), hair_clumps.sample_fur, 0.8, 0.0),
    (("mane",), hair_clumps.sample_mane, 20.0, 0.3),
    (("dock", "tuft"), hair_clumps.sample_tail_hair, 3.0, 0.3),
)
_SAG_PROFILE = np.array([0.08, 0.42, 1], np.float32)[:, None]  # by Bézier point after the root
_WHITE_ALBEDO = 0.8


@dataclass(frozen=True)
class BoundHair:
    """N hair clumps bound to skin triangles, so that they follow any pose.

    Attributes:
        clumps: The curves, in the tangent frames of their triangles.
        groom: The species' hair directions.
        barycentric_weights: (3, N) position of each root in its triangle.
        root_colours: (3, N) linear RGB of the skin at each root.
    """

    clumps: HairClumps
    groom: Groom
    barycentric_weights: np.ndarray
    root_colours: np.ndarray


def _compute_face_coverage(
    animal: Animal, camera: Camera, all_sides: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each face's area (F,) to cover in pixels, and its pixels per withers height (F,)."""
    vertices = transform_columns(camera.world_to_camera[:3], to_columns(animal.skin.vertices))
    a, b, c = (vertices.take(corner, axis=1, mode="clip") for corner in animal.skin.faces.T)
    normals = cross_columns(b - a, c - a)
    double_area = np.sqrt(dot_columns(normals, normals)) + np.float32(1e-20)
    scale = np.float32(camera.focal_length) / np.maximum(a[2], 0.1 * animal.withers_height)
    weights = np.full(1, 0.7, np.float32)
    if not all_sides:
        # Faces near the silhouette get the most hair, and back faces none.
        facing = -dot_columns(normals, normalize_columns(a)) / double_area
        in_frame = np.maximum(np.abs(a[0]), np.abs(a[1])) * scale < 0.55 * max(camera.size)
        weights = np.minimum(5 * facing + 1.3, 1.6 - 2 * facing)
        weights = np.clip(weights, 0.7 * (facing > 0), 1.3) * in_frame
    return 0.5 * double_area * scale * scale * weights, scale * np.float32(animal.withers_height)


def _sample_clumps(
    rng: np.random.Generator, animal: Animal, style: HairStyle, camera: Camera, all_sides: bool
) -> list[HairClumps]:
    """Return the clumps of each kind of hair in ``style``, by stratified sampling of the faces."""
    groom, groups = build_groom(animal.species), []
    areas, scale = _compute_face_coverage(animal, camera, all_sides)
    max_count = _MAX_CLUMPS_PER_PIXEL * max(camera.size) * (3 if all_sides else 1)
    for names, sample_kind, min_layers, min_fraction in _HAIR_KINDS:
        terms = [style.lengths[n] * groom.lengths[n] for n in names if n in style.lengths]
        if not terms:
            continue
        lengths = np.sum(terms, 0)
        pixel_lengths = lengths * scale
        min_length = np.maximum(_MIN_LENGTH_PIXELS, min_fraction * pixel_lengths.max())
        layers = min_layers + 14 * lengths  # longer hair forms a deeper coat
        clump_areas = _CLUMP_WIDTH_PIXELS * (pixel_lengths + 2)
        face_counts = layers * areas * (pixel_lengths > min_length) / clump_areas
        cumulative = np.cumsum(face_counts, dtype=float)
        if count := int(min(cumulative[-1], max_count)):
            strata = (np.arange(count) + rng.random(count)) * cumulative[-1] / count
            faces = np.searchsorted(cumulative, strata)
            groups.append(sample_kind(rng, groom, style, faces, lengths.take(faces)))
    if length := style.lengths.get("whiskers"):
        groups += hair_clumps.sample_whiskers(rng, groom, length, rng.choice((0, 0.6, 1, 1)))
    if length := style.lengths.get("ear_tufts"):
        groups.append(hair_clumps.sample_ear_tufts(rng, groom, length, int(rng.integers(16, 50))))
    return groups


def sample_hair(
    rng: np.random.Generator, animal: Animal, camera: Camera, all_sides: bool
) -> BoundHair | None:
    """Return the hair of ``animal``, or None if it has none that is long enough to draw.

    Args:
        rng: The random generator.
        animal: Its ``hair_style`` sets the kinds and lengths, and its texture the colours.
        camera: Sets the density.
        all_sides: Whether to cover the faces that ``camera`` cannot see too.
    """
    style, skin = animal.hair_style, animal.skin
    groups = _sample_clumps(rng, animal, style, camera, all_sides) if style else []
    if not groups:
        return None
    clumps = hair_clumps.concatenate_clumps(groups)
    weights = rng.standard_exponential((3, len(clumps.faces)), np.float32)
    weights /= weights.sum(0)
    corner_uv = to_columns(skin.uv.take(clumps.faces, axis=0).reshape(-1, 6)).reshape(3, 2, -1)
    size = len(skin.texture)
    columns, rows = ((corner_uv * weights[:, None]).sum(0) * size).astype(np.intp)
    texels = to_columns(skin.texture.reshape(-1, 4).take(rows * size + columns, axis=0))
    # An alpha below 1 marks painted cloth, which has no hair.
    if (is_cloth := texels[3] < 1).any():
        clumps = clumps.apply_mask(~is_cloth)
        weights, texels = weights[:, ~is_cloth], texels[:, ~is_cloth]
    return BoundHair(clumps, build_groom(animal.species), weights, texels[:3])


def pose_hair(hair: BoundHair, animal: Animal, fringe: float) -> Hair:
    """Return ``hair`` in world space on the posed ``animal``, sagging under gravity."""
    clumps, skin, weights = hair.clumps, animal.skin, hair.barycentric_weights
    height = np.float32(animal.withers_height)
    corners = skin.faces.take(clumps.faces, axis=0).T
    points = to_columns(skin.vertices).take(corners, axis=1)
    roots = (points * weights).sum(1)
    normals = normalize_columns((to_columns(skin.normals).take(corners, axis=1) * weights).sum(1))
    edges = points[:, 1:] - points[:, :1]
    flow = (edges * hair.groom.flow_coefficients.take(clumps.faces, axis=1)).sum(1)
    bitangents = normalize_columns(cross_columns(normals, flow))
    axes = (cross_columns(bitangents, normals), bitangents, normals)
    terms = [axis[:, None] * offset for axis, offset in zip(axes, clumps.curves, strict=True)]
    offsets = terms[0] + terms[1] + terms[2]
    # Short fur rests on upward-facing skin, which cancels the normal component of gravity.
    gravity = normals * (np.maximum(normals[2], 0) * ~clumps.is_long)
    gravity[2] -= 1
    offsets += (gravity * clumps.sag)[:, None] * _SAG_PROFILE
    curves = np.concatenate([roots[:, None], roots[:, None] + offsets * height], 1)
    np.maximum(curves[2], np.minimum(roots[2], 0), out=curves[2])  # stay above the ground
    colours = hair.root_colours * clumps.brightness
    colours += clumps.whiteness * (_WHITE_ALBEDO - colours)
    widths = clumps.widths * height
    return Hair(curves, normals, widths, colours, hair.root_colours, clumps.is_long, fringe)
