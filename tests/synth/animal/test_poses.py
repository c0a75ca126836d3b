"""The pose library and sampling from it."""

import numpy as np
import pytest

from pettrack_synth.animal.breeds import SPECIES
from pettrack_synth.animal.joint_limits import LOWER_LIMITS, UPPER_LIMITS
from pettrack_synth.animal.motion.gaits import STILL_GAITS, apply_gait_phase, get_still_gait
from pettrack_synth.animal.motion.pose_builder import LEG_JOINTS, PoseBuilder
from pettrack_synth.animal.motion.pose_library import build_pose_library, fold_ears
from pettrack_synth.animal.quadruped import load_body_model
from pettrack_synth.animal.skeleton import JOINT_NAMES, KEYPOINT_INDEX

COMMON_POSTURES = {"walk", "trot", "canter", "gallop", "lie", "curl", "graze", "stretch", "turn"}


def compute_normalized_keypoints(species, pose):
    model = load_body_model(species)
    return model.apply_pose(np.zeros(len(model.shape_names)), pose).keypoints / model.withers_height


@pytest.mark.parametrize("species", ["dog", "cat", "horse"])
def test_library_has_distinct_poses_per_posture(species):
    poses = build_pose_library(species).poses
    assert COMMON_POSTURES | {"jump", "play"} <= set(poses)
    assert ("sit" in poses) == (species != "horse")
    distinct = [len(np.unique(kind.round(2), axis=0)) for kind in poses.values()]
    assert min(distinct) >= 10
    assert sum(distinct) >= 200


@pytest.mark.parametrize("species", SPECIES)
def test_samples_respect_joint_limits_and_hinge_axes(species):
    library, rng = build_pose_library(species), np.random.default_rng(0)
    samples = [
        library.sample_pose(rng, kind, 60, 2) for kind in (None, *library.poses) for _ in range(8)
    ]
    poses = np.stack([fold_ears(pose, rng.random(), rng.random()) for pose in samples])
    assert (poses >= LOWER_LIMITS - 1e-9).all() and (poses <= UPPER_LIMITS + 1e-9).all()
    hinges = [
        KEYPOINT_INDEX[name] for name in JOINT_NAMES if name.endswith(("elbow", "stifle", "hock"))
    ]
    assert not poses[:, hinges][..., [0, 2]].any()


def test_pca_matches_svd():
    library = build_pose_library("cat")
    rows = np.concatenate(list(library.poses.values())).reshape(-1, 3 * len(JOINT_NAMES))
    _, values, vectors = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    assert library.component_stds[:20] == pytest.approx(values[:20] / np.sqrt(len(rows) - 1))
    assert np.abs((library.components[:20] * vectors[:20]).sum(1)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("species", "kind", "point", "low", "high"),
    [
        ("dog", "stand", "pelvis", 0.75, 0.95),
        ("dog", "sit", "pelvis", 0.1, 0.4),
        ("dog", "sit", "chest", 0.6, 0.95),
        ("cat", "lie", "chest", 0.2, 0.65),
        ("horse", "graze", "nose", -0.05, 0.3),
        ("horse", "play", "left_front_paw", 0.5, 1.5),
    ],
)
def test_posture_puts_keypoint_at_expected_height(species, kind, point, low, high):
    paws = [index for name, index in KEYPOINT_INDEX.items() if name.endswith("paw")]
    points = np.stack(
        [
            compute_normalized_keypoints(species, pose)
            for pose in build_pose_library(species).poses[kind][::8]
        ]
    )
    assert low < np.median(points[:, KEYPOINT_INDEX[point], 2] - points[:, paws, 2].min(1)) < high


@pytest.mark.parametrize("gait", ["walk", "trot"])
@pytest.mark.parametrize("species", ["dog", "horse"])
def test_stance_feet_move_backwards_on_level_ground(species, gait):
    phase = np.arange(40) / 40
    builder = PoseBuilder(
        compute_normalized_keypoints(species, np.zeros((len(JOINT_NAMES), 3)))[: len(JOINT_NAMES)],
        40,
    )
    apply_gait_phase(
        builder, get_still_gait(gait, hoofed := species == "horse"), phase, np.ones(40), hoofed
    )
    joints = builder.compute_joints()
    for leg, footfall in zip(LEG_JOINTS, STILL_GAITS[gait].footfalls, strict=True):
        leg_phase = (phase - footfall) % 1
        foot = joints[np.argsort(leg_phase), leg[-2]]
        in_stance = np.sort(leg_phase) < STILL_GAITS[gait].duty_factors[0]
        assert (np.diff(foot[in_stance, 0]) < 0).all()
        assert np.ptp(foot[in_stance, 2]) < 0.04
        assert foot[~in_stance, 2].mean() > foot[in_stance, 2].mean() + 0.03
