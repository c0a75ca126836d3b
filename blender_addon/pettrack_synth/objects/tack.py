"""Bridles, saddles, boots and collars. A taut strap follows the convex hull of a body section."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ..animal.body import BodyModel
from ..animal.skeleton import KEYPOINT_INDEX, SIDES
from ..geometry.primitives import Patch, build_tube, compute_unit_circle, create_uniform_tile
from ..geometry.rotations import normalize_vectors
from ..scene.types import Animal
from .clothing import BLACK, CLOTH_COLOURS, LEATHER, WHITE, sample_cloth_tile, sample_colour

_RING_SIZE = 20  # points in a ring, which starts at the top and runs down the right side
_RIGHT, _BOTTOM, _LEFT = _RING_SIZE // 4, _RING_SIZE // 2, 3 * _RING_SIZE // 4
_CLOSED_RING = np.r_[:_RING_SIZE, 0]
_UPPER_HALF = np.arange(-_RIGHT, _RIGHT + 1)
_STRAP_RADIUS = 0.0065  # withers heights
_SECTION_FRACTION = 0.14  # of a body part's vertices, nearest to a ring's plane


@dataclass(frozen=True)
class Saddle:
    """A saddle with its pad and girth.

    Attributes:
        patches: The geometry in world space.
        seat: (3,) point on which the rider sits.
        half_width: Half the width of the horse's trunk in metres.
    """

    patches: list[Patch]
    seat: np.ndarray
    half_width: float


@cache
def _find_joint_vertices(model: BodyModel, joint_names: tuple[str, ...]) -> np.ndarray:
    """Return the indices of the vertices whose largest skinning weight is in ``joint_names``."""
    joints = [KEYPOINT_INDEX[name] for name in joint_names]
    return np.flatnonzero(np.isin(model.weights.argmax(1), joints))


def _fit_rings(
    animal: Animal,
    joint_names: tuple[str, ...],
    centers: np.ndarray,
    up: np.ndarray,
    margin: ArrayLike,
) -> np.ndarray:
    """Return convex rings (N, _RING_SIZE, 3) around cross-sections of a body part.

    Args:
        animal: The posed animal.
        joint_names: The joints whose skin is enclosed.
        centers: (N, 3) collinear points. Each ring is perpendicular to their line.
        up: (3,) approximate direction of each ring's first point.
        margin: Distance from the skin in withers heights, broadcast to (N, _RING_SIZE).
    """
    axis = normalize_vectors(centers[-1] - centers[0])
    up = normalize_vectors(up - axis * (axis @ up))
    plane_axes, directions = np.array([up, np.cross(axis, up)]), compute_unit_circle(_RING_SIZE)
    vertices = animal.skin.vertices[_find_joint_vertices(animal.model, joint_names)] - centers[0]
    plane_distances = np.abs(vertices @ axis - ((centers - centers[0]) @ axis)[:, None])
    count = max(int(_SECTION_FRACTION * len(vertices)), min(24, len(vertices) - 1))
    sections = (vertices @ plane_axes.T)[np.argpartition(plane_distances, count)[:, :count]]
    midpoints = (sections.min(1, keepdims=True) + sections.max(1, keepdims=True)) / 2
    # The support function gives the hull's half-planes, and each ray stops at the nearest one.
    supports = ((sections - midpoints) @ directions.T).max(1)
    radii = (supports[:, None] / np.maximum(directions @ directions.T, 1e-3)).min(2)
    radii += np.asarray(margin) * animal.withers_height
    return centers[:, None] + (midpoints + radii[..., None] * directions) @ plane_axes


def _interpolate_keypoints(
    animal: Animal, start_name: str, end_name: str, fractions: ArrayLike
) -> np.ndarray:
    start, end = animal.body.keypoints[[KEYPOINT_INDEX[start_name], KEYPOINT_INDEX[end_name]]]
    return start + np.reshape(fractions, (-1, 1)) * (end - start)


def _get_joint_axes(animal: Animal, joint_name: str) -> np.ndarray:
    """Return the joint's forward, left and up directions in world space, as rows."""
    return animal.body.rotations[KEYPOINT_INDEX[joint_name]].T


def build_rope(
    start: np.ndarray, end: np.ndarray, sag: float, radius: float, tile: np.ndarray
) -> Patch:
    """Return parabolic ropes from ``start`` to ``end`` (..., 3); ``sag`` is relative to length."""
    t = np.linspace(0, 1, 7)[:, None]
    path = start[..., None, :] + t * (end - start)[..., None, :]
    path[..., 2:] -= 4 * sag * np.linalg.norm(end - start, axis=-1).mean() * t * (1 - t)
    return build_tube(path, radius, tile, side_count=4)


def build_bridle(
    animal: Animal, tile: np.ndarray, has_browband: bool
) -> tuple[list[Patch], np.ndarray]:
    """Return a bridle or halter, and its attachment points (3, 3): left, right, under the jaw."""
    centers = _interpolate_keypoints(animal, "poll", "nose", (0.03, 0.13, 0.3, 0.5, 0.68, 0.8))
    head_forward, _, head_up = _get_joint_axes(animal, "head")
    up, axis = head_up + head_forward, centers[-1] - centers[0]
    rings = _fit_rings(animal, ("head", "jaw"), centers, up, _STRAP_RADIUS / 3)
    radius, cheeks = _STRAP_RADIUS * animal.withers_height, [_LEFT - 1, _RIGHT + 1]
    last_ring = 5 if has_browband else 4
    patches = [
        build_tube(rings[[0, 4]][:, _CLOSED_RING], radius, tile, axis, side_count=4),
        build_tube(rings[: last_ring + 1, cheeks].swapaxes(0, 1), radius, tile, up, side_count=4),
    ]
    if has_browband:
        patches.append(build_tube(rings[1, _UPPER_HALF], radius, tile, axis, side_count=4))
    return patches, rings[last_ring, [*cheeks, _BOTTOM]]


def build_saddle(rng: np.random.Generator, horse: Animal) -> Saddle:
    """Return a saddle fitted to the back of ``horse``."""
    height, (forward, left, up) = horse.withers_height, _get_joint_axes(horse, "back")
    offsets = np.array([-0.12, -0.075, -0.04, 0.05, 0.15, 0.2, 0.22])
    centers = horse.body.keypoints[KEYPOINT_INDEX["back"]] + height * offsets[:, None] * forward
    trunk_joints = ("loin", "back", "chest", "left_scapula", "right_scapula")
    rings = _fit_rings(horse, trunk_joints, centers, up, 0.008)
    outward = height * normalize_vectors(rings - rings.mean(1, keepdims=True))
    seat_profile = np.outer((0, 0.075, 0.02, 0.035, 0), np.exp(-((_UPPER_HALF / 1.6) ** 2)))
    thickness = 0.004 + seat_profile + 0.008 * np.c_[[0, 1, 1, 1, 0]]
    shell = rings[1:6, _UPPER_HALF] + thickness[..., None] * outward[1:6, _UPPER_HALF]
    # The flaps hang from the front of the seat only.
    with_flaps = shell[:, [1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9]]
    with_flaps[:2, :3], with_flaps[:2, -3:] = shell[:2, 3:4], shell[:2, -4:-3]
    leather = create_uniform_tile(sample_colour(rng, (BLACK, LEATHER)))
    pad = sample_cloth_tile(rng, sample_colour(rng, (WHITE,) * 6 + CLOTH_COLOURS))
    girth = rings[4] + np.array([-0.03, 0.015])[:, None, None] * height * forward
    patches = [
        Patch(rings[:, _UPPER_HALF], pad, is_closed=False),
        Patch(with_flaps, leather, is_closed=False),
        Patch(girth[:, _RIGHT - 1 : _LEFT + 2], leather, is_closed=False),
    ]
    return Saddle(patches, shell[2, _RIGHT], float(np.ptp(rings[3] @ left)) / 2)


def build_boots(rng: np.random.Generator, horse: Animal) -> list[Patch]:
    """Return boots on the front cannon bones, and with probability 0.5 on the hind ones too."""
    tile = sample_cloth_tile(rng, sample_colour(rng, (WHITE, BLACK) * 4 + CLOTH_COLOURS))
    cannons = (("carpus", "front_fetlock"), ("hock", "hind_fetlock"))[: rng.integers(1, 3)]
    patches = []
    for upper_joint, fetlock in cannons:
        for side in SIDES:
            joints = f"{side}_{upper_joint}", f"{side}_{fetlock}"
            centers = _interpolate_keypoints(horse, *joints, (0.3, 0.35, 0.9, 0.97))
            forward = _get_joint_axes(horse, joints[0])[0]
            rings = _fit_rings(horse, joints, centers, forward, np.c_[[0, 0.005, 0.005, 0]])
            patches.append(Patch(rings[:, ::2], tile))
    return patches


def build_collar(rng: np.random.Generator, animal: Animal) -> tuple[list[Patch], np.ndarray]:
    """Return a collar with a tag, and the attachment point (3,) for a lead."""
    fractions = 0.55 + np.array([-1, 1]) * rng.uniform(0.04, 0.08)
    centers = _interpolate_keypoints(animal, "neck_base", "head", fractions)
    forward, _, up = _get_joint_axes(animal, "neck_middle")
    rings = _fit_rings(animal, ("neck_base", "neck_middle"), centers, up - forward, 0.006)
    tag_offsets = animal.withers_height * np.outer((0, 0.015, 0.04, 0.055), (0, 0, -1))
    tag_radii = animal.withers_height * np.array([0.003, 0.02, 0.02, 0.003])
    brass = create_uniform_tile((0.5, 0.45, 0.3))
    tag = build_tube(rings[0, _BOTTOM] + tag_offsets, tag_radii, brass, (1, 0, 0), side_count=6)
    return [Patch(rings, create_uniform_tile(sample_colour(rng))), tag], rings[0, 0]
