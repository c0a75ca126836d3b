"""The built-in mesh, its blendshapes and its skinning."""

import io
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from pettrack_synth.animal.breeds import BREEDS, SPECIES, Proportions
from pettrack_synth.animal.joint_limits import mirror_pose
from pettrack_synth.animal.motion.pose_library import build_pose_library
from pettrack_synth.animal.quadruped import (
    QUADRUPED_PATH,
    build_shape_vector,
    load_body_model,
    load_quadruped,
)
from pettrack_synth.animal.skeleton import FLIP_INDEX, JOINT_NAMES, KEYPOINT_INDEX
from pettrack_synth.animal.volume import restore_volume
from support.jobs import run_expecting_failure
from tools.sculpt.build import build_skin, sculpt_shape

PACKAGED_BODIES = Path(__file__).parents[3] / "pettrack_train" / "weights" / "bodies"


@pytest.fixture(scope="module")
def sculptor():
    return partial(sculpt_shape, build_skin())


def test_mesh_is_closed_and_skin_has_genus_zero():
    arrays = load_quadruped().arrays
    faces = arrays["f"]
    edges = np.stack([faces, np.roll(faces, -1, 1)], -1).reshape(-1, 2)
    directed = set(map(tuple, edges.tolist()))
    assert len(directed) == len(edges)
    assert all((b, a) in directed for a, b in directed)
    count, labels = connected_components(coo_matrix((np.ones(len(edges)), edges.T)), False)
    assert len(set(labels[arrays["piece"] == 0])) == 1
    assert len(labels) - len(edges) // 2 + len(faces) == 2 * count


def test_shapes_are_symmetric_outward_facing_and_grounded():
    quadruped = load_quadruped()
    for name, vertices in quadruped.shapes.items():
        mirrored = vertices[quadruped.arrays["mirror"]] * (1, -1, 1)
        assert np.abs(mirrored - vertices).max() < 1e-3, name
        assert np.linalg.det(vertices[quadruped.arrays["f"]]).sum() > 0, name
        assert abs(vertices[:, 2].min()) < 0.012, name


def test_uv_layout_is_in_unit_square_without_flipped_triangles():
    arrays = load_quadruped().arrays
    corners = arrays["vt"][arrays["ft"]]
    areas = np.linalg.det(corners[:, 1:] - corners[:, :1]) / 2
    assert corners.min() > 0 and corners.max() < 1
    assert areas.sum() > 0.5
    assert -areas[areas < 0].sum() < 1e-3


@pytest.mark.parametrize("breed", ["bulldog", "siamese", "draught"])
def test_stored_shapes_match_sculpt_tool(sculptor, breed):
    vertices, _ = sculptor(BREEDS[breed].species, BREEDS[breed].proportions)
    assert np.abs(load_quadruped().shapes[breed] - vertices).max() < 1e-3


@pytest.mark.parametrize("species", ["dog", "cat", "horse"])
def test_regressor_generalizes_to_unseen_shape(sculptor, species):
    proportions = Proportions(legs=0.8, length=1.12, neck=1.1, head=1.1, belly=1.1, tail=0.8)
    vertices, keypoints = sculptor(species, proportions)
    errors = np.linalg.norm(load_body_model(species).regressor @ vertices - keypoints, axis=1)
    assert errors.mean() < 0.008
    assert errors.max() < 0.04


@pytest.mark.parametrize("species", SPECIES)
def test_npz_matches_reference_smal_evaluation(species):
    model, rng = load_body_model(species), np.random.default_rng(3)
    shape = rng.normal(0, 0.2, len(model.shape_names))
    pose = build_pose_library(species).sample_pose(rng, "gallop", 48, 0.5)
    smal = np.load(io.BytesIO(model.to_npz()), allow_pickle=False)
    rest = smal["v_template"] + smal["shapedirs"] @ shape
    joints = smal["J_regressor"] @ rest
    chain, expected = [], np.zeros_like(rest)
    for joint, parent in enumerate(smal["kintree_table"][0]):
        local = np.eye(4)
        local[:3, :3] = Rotation.from_rotvec(pose[joint]).as_matrix()
        local[:3, 3] = joints[joint] - (joints[parent] if parent >= 0 else 0)
        chain.append(chain[parent] @ local if parent >= 0 else local)
        transformed = (rest - joints[joint]) @ chain[-1][:3, :3].T + chain[-1][:3, 3]
        expected += smal["weights"][:, [joint]] * transformed
    body = model.apply_pose(shape, pose)
    assert np.abs(body.vertices - expected).max() < 1e-5
    assert np.abs(body.keypoints[: len(chain)] - np.array(chain)[:, :3, 3]).max() < 1e-5


@pytest.mark.parametrize("species", ["dog", "cat", "horse"])
def test_leg_landmarks_stay_on_bone_axis(species):
    model = load_body_model(species)
    for pose in build_pose_library(species).poses["gallop"][::10]:
        points = model.apply_pose(np.zeros(len(model.shape_names)), pose).keypoints
        elbow, carpus, knee = points[
            [KEYPOINT_INDEX[f"left_{n}"] for n in ("elbow", "carpus", "front_knee")]
        ]
        off_axis = np.linalg.norm(np.cross(knee - elbow, carpus - elbow))
        assert off_axis / np.linalg.norm(carpus - elbow) < 0.02 * model.withers_height


def test_mirrored_pose_mirrors_keypoints():
    model = load_body_model("dog")
    shape = build_shape_vector(model, 0.4, {"collie": 1})
    pose = build_pose_library("dog").sample_pose(np.random.default_rng(4), "curl", 48, 0.3)
    original, mirrored = (model.apply_pose(shape, p).keypoints for p in (pose, mirror_pose(pose)))
    assert mirrored[list(FLIP_INDEX)] * (1, -1, 1) == pytest.approx(original, abs=1e-3)
    rest = model.apply_shape(shape)[1]
    left = np.cross((0, 0, 1), rest[KEYPOINT_INDEX["nose"]] - rest[KEYPOINT_INDEX["tailbase"]])
    assert all(
        (rest[i] @ left > 0) for name, i in KEYPOINT_INDEX.items() if name.startswith("left")
    )


@pytest.mark.parametrize("breed", BREEDS)
def test_shape_vector_sets_withers_height(breed):
    model = load_body_model(BREEDS[breed].species)
    vertices, keypoints = model.apply_shape(build_shape_vector(model, 0.8, {breed: 1}))
    over_chest = np.abs(vertices[:, 0] - keypoints[JOINT_NAMES.index("chest"), 0] + 0.03) < 0.02
    assert vertices[over_chest, 2].max() == pytest.approx(0.8, rel=0.06)


@pytest.mark.parametrize("species", SPECIES)
def test_keypoints_and_uv_layout_match_packaged_body_models(species):
    model = load_body_model(species)
    with np.load(PACKAGED_BODIES / f"{species}.npz") as body:
        packaged = np.vstack([body["J_regressor"], body["landmark_regressor"]]) @ body["v_template"]
        np.testing.assert_array_equal(model.uv_faces, body["ft"])
        np.testing.assert_allclose(model.uv, body["vt"], atol=1e-5)
    errors = (
        np.linalg.norm(model.regressor @ model.template - packaged, axis=1) / model.withers_height
    )
    assert errors[: len(JOINT_NAMES)].max() < 0.012
    assert errors.mean() < 0.004 and errors.max() < 0.025


@pytest.mark.parametrize("species", ["dog", "cat"])
def test_restore_volume_reduces_volume_error(species):
    model = load_body_model(species)
    shape = np.zeros(len(model.shape_names))

    def compute_volume(vertices):
        return np.linalg.det(vertices[model.faces].astype(float)).sum()

    rest = model.apply_pose(shape, np.zeros((len(JOINT_NAMES), 3)))
    assert (
        np.abs(restore_volume(model, shape, rest, model.withers_height, 1) - rest.vertices).max()
        < 1e-5
    )
    bodies = [
        model.apply_pose(shape, pose) for pose in build_pose_library(species).poses["curl"][::20]
    ]
    skinned = np.array([compute_volume(body.vertices) for body in bodies]) / compute_volume(
        rest.vertices
    )
    restored = np.array(
        [compute_volume(restore_volume(model, shape, b, model.withers_height, 1)) for b in bodies]
    )
    assert (
        np.abs(restored / compute_volume(rest.vertices) - 1).mean()
        < 0.5 * np.abs(skinned - 1).mean()
    )


def test_hoof_has_flat_sole_wider_than_pastern():
    vertices = load_quadruped().shapes["warmblood"]
    x, y, z = vertices[(vertices[:, 0] > 0.5) & (vertices[:, 1] > 0)].T
    sole, pastern = z < 0.002, np.abs(z - 0.075) < 0.012
    assert np.ptp(x[sole]) > 0.07 and np.ptp(y[sole]) > 1.2 * np.ptp(y[pastern])


def test_sculpt_module_outside_checkout_exits_with_one_line(tmp_path):
    script = tmp_path / "site-packages" / "pettrack_synth" / "animal" / "sculpt.py"
    script.parent.mkdir(parents=True)
    shutil.copy(QUADRUPED_PATH.with_name("sculpt.py"), script)
    (line,) = run_expecting_failure([sys.executable, script]).splitlines()
    assert "git checkout" in line
