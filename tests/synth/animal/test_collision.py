"""Collision resolution, measured on the skinned mesh instead of the collision spheres."""

import numpy as np
import pytest

from pettrack_synth.animal.joint_limits import LOWER_LIMITS, UPPER_LIMITS
from pettrack_synth.animal.motion.collision import resolve_collisions
from pettrack_synth.animal.motion.pose_library import build_pose_library
from pettrack_synth.animal.motion.postures import LYING_POSTURES
from pettrack_synth.animal.quadruped import load_body_model
from pettrack_synth.animal.skeleton import JOINT_NAMES, JOINT_PARTS, KEYPOINT_INDEX

LOWER_LEGS = [
    KEYPOINT_INDEX[n] for n in JOINT_NAMES if n.endswith(("carpus", "hock", "fetlock", "toe"))
]


def iterate_original_and_resolved(species, kinds, count):
    model, rng = load_body_model(species), np.random.default_rng(0)
    shape = np.zeros(len(model.shape_names))
    for kind in kinds * count:
        pose = build_pose_library(species).sample_pose(rng, kind, 48, 0.6)
        resolved = resolve_collisions(model, shape, pose, kind)
        assert (resolved >= LOWER_LIMITS - 1e-9).all() and (resolved <= UPPER_LIMITS + 1e-9).all()
        yield model.apply_pose(shape, pose), model.apply_pose(shape, resolved)


def compute_winding_numbers(points, triangles):
    """Return the generalized winding number of `triangles` (F, 3, 3) at `points` (N, 3)."""
    a, b, c = (triangles[None, :, corner] - points[:, None] for corner in range(3))
    la, lb, lc = (np.linalg.norm(vectors, axis=-1) for vectors in (a, b, c))
    denominator = la * lb * lc + (a * b).sum(-1) * lc + (b * c).sum(-1) * la + (c * a).sum(-1) * lb
    return np.arctan2((a * np.cross(b, c)).sum(-1), denominator).sum(1) / (2 * np.pi)


@pytest.mark.parametrize("species", ["cat", "dog"])
def test_resolve_collisions_reduces_limb_intersections(species):
    model = load_body_model(species)
    parts = list(dict.fromkeys(JOINT_PARTS))

    dominant_joints = model.weights.argmax(1)
    probes = np.concatenate(
        [np.resize(np.flatnonzero(dominant_joints == j)[::7], 5) for j in LOWER_LEGS]
    )

    def count_enclosed_probes(body):
        count = 0
        for part in set(parts) - {"trunk"}:
            others = body.vertices[probes[np.array(JOINT_PARTS)[dominant_joints[probes]] != part]]
            triangles = body.vertices[model.faces[model.face_parts == parts.index(part)]]
            is_near = ((others > triangles.min((0, 1))) & (others < triangles.max((0, 1)))).all(1)
            count += (compute_winding_numbers(others[is_near], triangles) > 0.6).sum()
        return count

    pairs = iterate_original_and_resolved(species, ["curl", "lie_flat", "groom"], 12)
    before, after = np.sum(
        [[count_enclosed_probes(body) for body in pair] for pair in pairs], axis=0
    )
    assert before >= 15 and after <= before / 4


@pytest.mark.parametrize("species", ["cat", "dog", "horse"])
def test_lying_trunk_is_grounded_and_tail_stays_above_ground(species):
    model = load_body_model(species)
    part = np.array(JOINT_PARTS)[model.weights.argmax(1)]

    def measure_clearances(body):
        z = body.vertices[:, 2] / model.withers_height
        floor = z[part != "tail"].min()
        return z[part == "trunk"].min() - floor, floor - z[part == "tail"].min()

    kinds = [kind for kind in LYING_POSTURES if kind in build_pose_library(species).poses]
    clearances = np.array(
        [
            [measure_clearances(body) for body in pair]
            for pair in iterate_original_and_resolved(species, kinds, 4)
        ]
    )
    (gap_before, _), (gap, tail_depth) = np.percentile(clearances, 85, axis=0)
    assert gap < min(0.06, gap_before / 2) and tail_depth < 0.02


def test_valid_pose_and_user_pose_are_unchanged():
    model = load_body_model("dog")
    shape, standing = np.zeros(len(model.shape_names)), np.zeros((len(JOINT_NAMES), 3))
    np.testing.assert_array_equal(resolve_collisions(model, shape, standing, "stand"), standing)
    crossed = standing.copy()
    crossed[[KEYPOINT_INDEX["left_shoulder"], KEYPOINT_INDEX["right_shoulder"]], 0] = -0.2, 0.2
    np.testing.assert_array_equal(resolve_collisions(model, shape, crossed, "my_trick"), crossed)
    assert np.abs(resolve_collisions(model, shape, crossed, "stand") - crossed).max() > 0.02
