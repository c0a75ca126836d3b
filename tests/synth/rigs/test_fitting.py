"""Axes, bone map and landmarks, against the ground truth of built-in breeds."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from pettrack_synth.animal.motion.pose_library import build_pose_library
from pettrack_synth.animal.skeleton import FLIP_INDEX, JOINT_NAMES, KEYPOINT_INDEX, KEYPOINT_NAMES
from pettrack_synth.rigs.atlas import enumerate_texels, pack_uv_atlas
from pettrack_synth.rigs.fitting.autodetect import detect_manifest_entry
from pettrack_synth.rigs.retargeting.rig_motion import retarget_rig_motion
from pettrack_synth.rigs.rig import BoneMotion
from pettrack_synth.rigs.spatial import label_components
from pettrack_synth.utils.errors import SynthError


def compute_keypoint_errors(animal, keypoints):
    """Return the error of each valid keypoint, in the normalized frame."""
    placement = animal.placement
    distances = np.linalg.norm(
        placement.measurements.normalize_points(keypoints) - placement.keypoints, axis=1
    )
    return distances[animal.model.keypoint_valid]


@pytest.mark.parametrize(
    ("seed", "breed"), list(enumerate(["labrador", "greyhound", "siamese", "pony", "beef"]))
)
def test_fit_is_invariant_to_rotation_scale_and_mirroring(make_rig, fit_rig, seed, breed):
    mirrored = seed % 2
    matrix = Rotation.random(random_state=seed).as_matrix() * 10.0 ** (seed - 2) * (-1) ** mirrored
    source = make_rig(breed, matrix)
    animal = fit_rig(source.rig, source.species)
    # In a mirror, the bones that were the left ones are on the animal's right.
    expected = source.keypoints[list(FLIP_INDEX)] if mirrored else source.keypoints
    assert animal.model.keypoint_valid.sum() >= 60
    assert (
        compute_keypoint_errors(animal, expected).max() < 0.07
        and compute_keypoint_errors(animal, expected).mean() < 0.01
    )
    assert 0.15 < animal.model.withers_height < 2.2


def test_misleading_bone_names_are_ignored(wolf):
    names = [JOINT_NAMES[mirrored_index] for mirrored_index in FLIP_INDEX[:39]]
    names[KEYPOINT_INDEX["head"]], names[KEYPOINT_INDEX["tail_1"]] = "tail_1", "head"
    entry, _ = detect_manifest_entry(replace(wolf.rig, bone_names=np.array(names)), ())
    assert (entry["forward"], entry["up"], entry["species"]) == ("+x", "+z", "dog")
    assert entry["bones"]["left_elbow"] == "right_elbow" and entry["bones"]["head"] == "tail_1"


def test_reversed_forward_axis_gives_warning(wolf):
    assert (
        "points to its tail" in detect_manifest_entry(wolf.rig, (), "dog", forward=(-1, 0, 0))[1][0]
    )


def test_non_standing_rest_pose_is_reposed(make_rig, fit_rig):
    pose = np.zeros((39, 3))
    pose[KEYPOINT_INDEX["left_shoulder"], 1], pose[KEYPOINT_INDEX["right_hip"], 1] = -0.4, -0.35
    pose[KEYPOINT_INDEX["tail_2"], 2] = 0.9
    source = make_rig("husky", pose=pose)
    animal = fit_rig(source.rig, "dog")
    assert compute_keypoint_errors(animal, source.keypoints).max() < 0.08
    standing = animal.model.regressor @ animal.model.template / animal.model.withers_height
    assert abs(standing[KEYPOINT_INDEX["tail_tip"], 1]) < 0.06
    assert (
        abs(
            standing[KEYPOINT_INDEX["left_front_paw"], 0]
            - standing[KEYPOINT_INDEX["right_front_paw"], 0]
        )
        < 0.15
    )


def test_joints_without_bones_are_invalid(wolf, fit_rig):
    source = wolf
    removed = [
        KEYPOINT_INDEX[n] for n in JOINT_NAMES if "_ear_" in n or n.endswith(("jaw", "carpus"))
    ]
    remaining = np.setdiff1d(range(39), removed)
    replacement = np.arange(39)
    for bone in removed:
        replacement[bone] = replacement[source.rig.parents[bone]]
    new_indices = np.r_[np.searchsorted(remaining, replacement), -1]
    rig = replace(
        source.rig,
        bone_names=source.rig.bone_names[remaining],
        heads=source.rig.heads[remaining],
        parents=new_indices[source.rig.parents[remaining]],
        skin_bones=new_indices[source.rig.skin_bones],
    )
    animal = fit_rig(rig, "dog")
    assert np.flatnonzero(~animal.model.keypoint_valid).tolist() == removed
    assert compute_keypoint_errors(animal, source.keypoints).max() < 0.07


def insert_twist_bones(rig, fractions):
    """Split each long bone of the legs at `fractions` of its length."""
    names, heads, parents, new_indices = [], [], [], {-1: -1}
    for bone, parent in enumerate(rig.parents):
        parent_index = new_indices[parent]
        if JOINT_NAMES[bone].endswith(("elbow", "carpus", "stifle", "hock", "fetlock")):
            for fraction in fractions:
                names.append(f"twist{len(names)}")
                heads.append(rig.heads[parent] + fraction * (rig.heads[bone] - rig.heads[parent]))
                parents.append(parent_index)
                parent_index = len(parents) - 1
        new_indices[bone] = len(parents)
        names.append(rig.bone_names[bone])
        heads.append(rig.heads[bone])
        parents.append(parent_index)
    skin_bones = np.array([new_indices[bone] for bone in range(len(rig.parents))])[rig.skin_bones]
    arrays = {"bone_names": names, "heads": heads, "parents": parents, "skin_bones": skin_bones}
    return replace(rig, **{key: np.array(value) for key, value in arrays.items()})


@pytest.mark.parametrize("fractions", [[1 / 2], [1 / 3, 2 / 3], [0.6]])
@pytest.mark.parametrize("breed", ["wolf", "pony"])
def test_bone_map_skips_twist_bones(make_rig, breed, fractions):
    source = make_rig(breed)
    heads = source.rig.heads.copy()
    # Rigs often have these joints lower, which puts a twist bone at their expected position.
    for joint, name in enumerate(JOINT_NAMES):
        if name.endswith(("elbow", "stifle")):
            heads[joint] += 0.25 * (heads[joint + 1] - heads[joint])
    rig = insert_twist_bones(replace(source.rig, heads=heads), fractions)
    bones = detect_manifest_entry(rig, (), source.species)[0]["bones"]
    legs = JOINT_NAMES[KEYPOINT_INDEX["left_scapula"] :]
    assert [bones[name] for name in legs] == [f"b{KEYPOINT_INDEX[name]}" for name in legs]


def test_manifest_overrides_take_effect(wolf, fit_rig):
    source = wolf
    nose = source.keypoints[KEYPOINT_INDEX["nose"]] + (-0.03, 0, 0.01)
    baseline = fit_rig(source.rig, "dog")
    animal = fit_rig(source.rig, "dog", height=2.0, points={"nose": nose.tolist(), "chin": None})
    assert (
        not animal.model.keypoint_valid[KEYPOINT_INDEX["chin"]]
        and baseline.model.keypoint_valid[KEYPOINT_INDEX["chin"]]
    )
    points = animal.model.regressor @ animal.model.template
    scale = np.ptp(animal.model.template[:, 2]) / np.ptp(source.rig.vertices[:, 2])
    assert scale == pytest.approx(2 / baseline.model.withers_height, rel=0.02)
    expected = (nose - source.keypoints[KEYPOINT_INDEX["head"]]) * scale
    np.testing.assert_allclose(
        points[KEYPOINT_INDEX["nose"]] - points[KEYPOINT_INDEX["head"]], expected, atol=0.01
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"forward": "-x"}, "not on the animal's|behind the pelvis"),
        ({"bones": {"left_elbow": f"b{KEYPOINT_INDEX['right_elbow']}"}}, "left_elbow is not on"),
        ({"bones": {"head": "b66"}}, "unknown bone for head"),
        ({"points": {"nose": [300, 0, 0]}}, "far from the animal"),
        ({"up": "x"}, "right angles"),
    ],
)
def test_invalid_overrides_are_rejected(wolf, fit_rig, changes, message):
    with pytest.raises(SynthError, match=message):
        fit_rig(wolf.rig, "dog", **changes)


def test_turned_head_is_rejected(make_rig, fit_rig):
    pose = np.zeros((39, 3))
    pose[KEYPOINT_INDEX["neck_middle"], 2] = 0.8
    with pytest.raises(SynthError, match="turned to one side"):
        fit_rig(make_rig("wolf", pose=pose).rig, "dog")


def test_mesh_with_single_bone_is_rejected(wolf):
    rig = wolf.rig
    with pytest.raises(SynthError, match="legs"):
        detect_manifest_entry(replace(rig, skin_bones=0 * rig.skin_bones), ())


def test_sampled_shapes_vary_and_keep_landmarks_on_surface(wolf, fit_rig):
    animal, rng = fit_rig(wolf.rig, "dog"), np.random.default_rng(0)
    tips = [
        KEYPOINT_INDEX[name] for name in KEYPOINT_NAMES if name.endswith(("nose", "tip", "withers"))
    ]
    ratios = []
    for pose in build_pose_library("dog").poses["gallop"][:8]:
        shape = animal.sample_shape(rng, 1)
        body, rest = animal.model.apply_pose(shape, pose), animal.model.apply_shape(shape)[1]
        distances = np.linalg.norm(body.vertices[:, None] - body.keypoints[tips], axis=2).min(0)
        assert distances.max() < 0.03 * animal.compute_withers_height(shape)
        ratios.append(
            rest[KEYPOINT_INDEX["left_hip"], 2] / (rest[KEYPOINT_INDEX["chest"], 0] - rest[0, 0])
        )
    assert np.ptp(ratios) > 0.1 * np.mean(ratios)
    np.testing.assert_allclose(animal.sample_shape(rng, 0), 0)


def test_retargeted_motion_recovers_source_poses(make_rig, fit_rig):
    matrix = Rotation.random(random_state=7).as_matrix()
    source, poses = make_rig("wolf", 50 * matrix), build_pose_library("dog").poses["trot"][:5]
    animal, rig = fit_rig(source.rig, "dog"), source.rig
    rotations = matrix @ Rotation.from_rotvec(poses.reshape(-1, 3)).as_matrix() @ matrix.T
    rotations, heads = rotations.reshape(5, 39, 3, 3), np.tile(rig.heads, (5, 1, 1))
    for bone, parent in list(enumerate(rig.parents))[1:]:
        heads[:, bone] = heads[:, parent] + rotations[:, parent] @ (
            rig.heads[bone] - rig.heads[parent]
        )
        rotations[:, bone] = rotations[:, parent] @ rotations[:, bone]
    distances = np.degrees(
        np.linalg.norm(retarget_rig_motion(animal, BoneMotion(heads, rotations)) - poses, axis=2)
    )
    assert distances.mean() < 5 < 0.5 * np.degrees(np.linalg.norm(poses, axis=2)).mean()


@pytest.mark.parametrize("seed", range(3))
def test_atlas_triangles_have_disjoint_texels(seed):
    rng = np.random.default_rng(seed)
    vertices = rng.normal(size=(900, 3)) * rng.lognormal(size=(900, 1))
    uv, size = pack_uv_atlas(vertices, rng.permutation(900).reshape(-1, 3))
    pixel_indices, face, barycentric = enumerate_texels(uv, size)
    assert (
        len(set(pixel_indices.tolist())) == len(pixel_indices)
        and pixel_indices.max() < size[0] * size[1]
    )
    inside = barycentric[:, 0] > 1e-4
    actual = np.einsum("nc,ncd->dn", barycentric[inside], uv[face[inside]] * size) - 0.5
    np.testing.assert_allclose(actual[::-1], np.divmod(pixel_indices[inside], size[0]), atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_label_components_matches_scipy(seed):
    edges = np.random.default_rng(seed).integers(300, size=(200, 2))
    labels = connected_components(coo_matrix((np.ones(200), edges.T), (300, 300)))[1]
    actual = label_components(300, edges)
    assert (np.equal.outer(actual, actual) == np.equal.outer(labels, labels)).all()
