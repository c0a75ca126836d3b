"""People who ride, lead, stroke, hold or stand beside an animal. Azimuths are in degrees."""

import numpy as np

from ..animal.skeleton import KEYPOINT_INDEX
from ..geometry.primitives import Patch, create_uniform_tile
from ..geometry.rotations import euler_to_matrix, normalize_vectors
from ..scene.types import Animal
from .clothing import BLACK, LEATHER, sample_colour, sample_outfit
from .human_mesh import ANKLE_HEIGHT, BOTH_SIDES, HumanPose, build_human
from .tack import build_bridle, build_rope, build_saddle

_STANDING_HIP_HEIGHT, _CROUCHING_HIP_HEIGHT = 0.9, 0.36  # metres
_MIN_CLEARANCE = 0.27  # metres between a standing person's axis and the animals
_MIN_ANGLE_FROM_CAMERA = 55  # degrees around the animal
_MAX_CROUCH_WITHERS_HEIGHT = 0.75  # metres; a person crouches to stroke a lower animal
_HAND_LENGTH = 0.15  # metres from the wrist to the finger pads
_RELAXED_WRISTS = BOTH_SIDES * (0.04, 0.23, -0.08)


def build_rider(rng: np.random.Generator, horse: Animal) -> list[Patch]:
    """Return a rider with saddle, bridle and reins, scaled to the height of ``horse``."""
    saddle = build_saddle(rng, horse)
    leather = create_uniform_tile(sample_colour(rng, (BLACK, LEATHER)))
    bridle, bit_rings = build_bridle(horse, leather, has_browband=True)
    scale = np.clip(horse.withers_height / 1.6, 0.5, 1.08) * rng.uniform(0.94, 1.02)
    rotation = horse.body.rotations[KEYPOINT_INDEX["back"]]
    is_forward_seat = horse.pose_kind in ("jump", "gallop")
    lean = rng.uniform(35, 65) if is_forward_seat else rng.normal(3, 6)
    ankle_z = -0.58 if is_forward_seat else -0.7
    ankle = (rng.uniform(-0.02, 0.12), saddle.half_width / scale + 0.06, ankle_z)
    wrist = (0.3 + 0.006 * lean, 0.08, rng.uniform(0.12, 0.22) - 0.002 * lean)
    pose = HumanPose(BOTH_SIDES * ankle, BOTH_SIDES * wrist, lean, rng.normal(0, 20), 0.8)
    body, hands = build_human(sample_outfit(rng, is_riding=True), pose)
    hips = saddle.seat + scale * rotation @ (0, 0, 0.08 + 0.06 * is_forward_seat)
    hands = hips + scale * hands @ rotation.T
    reins = build_rope(hands, bit_rings[:2], rng.uniform(0.01, 0.14), 0.008 * scale, leather)
    body = [patch.apply_transform(scale * rotation, hips) for patch in body]
    return [*saddle.patches, *bridle, reins, *body]


def _find_clear_position(
    obstacles: np.ndarray, start: np.ndarray, azimuth: float, clearance: float
) -> np.ndarray:
    """Return the ground point along ``azimuth`` from ``start`` that clears ``obstacles`` (N, 3)."""
    rotation = euler_to_matrix(azimuth)
    forward, lateral, _ = ((obstacles - start) @ rotation).T
    distances = forward + np.sqrt(np.maximum(clearance**2 - lateral**2, 0))
    distance = np.max(distances[np.abs(lateral) < clearance], initial=0)
    return (start + rotation[:, 0] * distance) * (1, 1, 0)


def _find_top_of_back(animal: Animal) -> np.ndarray:
    vertices = animal.skin.vertices[::4]
    distances = np.linalg.norm(vertices - animal.body.keypoints[KEYPOINT_INDEX["back"]], axis=1)
    nearby = vertices[distances < distances.min() + 0.15 * animal.withers_height]
    return nearby[nearby[:, 2].argmax()]


def _sample_ankles(rng: np.random.Generator, hip_height: float) -> np.ndarray:
    """Return the ankles (2, 3) of a person on the ground, relative to the hips."""
    stride = rng.normal(0, 0.14) * np.array([[1, 0, 0], [-1, 0, 0]])
    return BOTH_SIDES * (0, rng.uniform(0.09, 0.16), ANKLE_HEIGHT - hip_height) + stride


def build_bystander(
    rng: np.random.Generator,
    animal: Animal,
    obstacles: np.ndarray,
    camera_azimuth: float,
    lead_ring: np.ndarray | None,
) -> list[Patch]:
    """Return a person who leads, strokes or stands beside ``animal``.

    Args:
        rng: The random generator.
        animal: The animal that the person attends to.
        obstacles: (N, 3) points that the person keeps clear of.
        camera_azimuth: Direction from the animal to the camera, which stays unobstructed.
        lead_ring: (3,) point to which a lead is attached, or None for no lead.
    """
    azimuth = camera_azimuth + rng.uniform(_MIN_ANGLE_FROM_CAMERA, 360 - _MIN_ANGLE_FROM_CAMERA)
    withers = animal.body.keypoints[KEYPOINT_INDEX["withers"]]
    is_stroking = lead_ring is None and rng.random() < 0.55
    is_crouching = is_stroking and withers[2] < _MAX_CROUCH_WITHERS_HEIGHT
    clearance = _MIN_CLEARANCE + (0.2 * is_crouching if is_stroking else rng.uniform(0, 0.4))
    hip_height = _CROUCHING_HIP_HEIGHT if is_crouching else _STANDING_HIP_HEIGHT
    scale = rng.uniform(0.92, 1.07)
    anchor = withers if lead_ring is None else lead_ring
    hips = _find_clear_position(obstacles, anchor, azimuth, clearance)
    hips[2] = scale * hip_height
    rotation = euler_to_matrix(azimuth + 180 + rng.normal(0, 15 if is_stroking else 60))
    wrists = _RELAXED_WRISTS + rng.normal(0, 0.03, (2, 3))
    ankles = _sample_ankles(rng, hip_height)
    if is_stroking:
        back = (_find_top_of_back(animal) - hips) @ rotation / scale
        shoulder = np.array([0.25 * is_crouching, -0.17, 0.4])
        wrists[1] = back + _HAND_LENGTH * normalize_vectors(shoulder - back)
    elif lead_ring is not None or rng.random() < 0.5:
        wrists[1] = rng.normal((0.25, -0.15, 0.15), 0.06)
    if is_crouching:
        ankles[:, 0], wrists[0] = 0.1, (0.35, 0.16, 0.15)
    lean = 42 if is_crouching else rng.normal(2, 4)
    pose = HumanPose(ankles, wrists, lean, head_yaw=rng.normal(0, 25), knee_splay=0.3)
    body, hands = build_human(sample_outfit(rng, is_riding=False), pose)
    patches = [patch.apply_transform(scale * rotation, hips) for patch in body]
    if lead_ring is not None:
        hand = hips + scale * rotation @ hands[1]
        sag, radius = rng.uniform(0.02, 0.22), 0.003 + 0.004 * animal.withers_height
        tile = create_uniform_tile(sample_colour(rng))
        patches.append(build_rope(lead_ring, hand, sag, radius, tile))
    return patches


def build_holder(rng: np.random.Generator, animal: Animal, camera_azimuth: float) -> list[Patch]:
    """Return a person who faces ``camera_azimuth`` and holds the raised ``animal`` from below."""
    azimuth, height = camera_azimuth + rng.normal(0, 25), animal.withers_height
    vertices, rotation = animal.skin.vertices[::8], euler_to_matrix(azimuth)
    supports = animal.body.keypoints[[KEYPOINT_INDEX["pelvis"], KEYPOINT_INDEX["chest"]]]
    is_trunk = np.linalg.norm(vertices[:, None] - supports, axis=2).min(1) < 0.5 * height
    hips = _find_clear_position(vertices[is_trunk], supports.mean(0), azimuth + 180, 0.12)
    hips[2] = _STANDING_HIP_HEIGHT
    wrists = (supports - hips) @ rotation + np.array([0.2, 0, -0.3]) * height
    wrists = wrists[np.argsort(-wrists[:, 1])] + BOTH_SIDES * (0, 0.05, 0)
    ankles = _sample_ankles(rng, _STANDING_HIP_HEIGHT)
    pose = HumanPose(ankles, wrists, lean=-4, head_yaw=rng.normal(0, 25))
    body, _ = build_human(sample_outfit(rng, is_riding=False), pose)
    return [patch.apply_transform(rotation, hips) for patch in body]
