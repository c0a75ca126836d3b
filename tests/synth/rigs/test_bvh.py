"""BVH takes that are generated from built-in poses, with other axes and uninformative names."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pettrack_synth.animal.motion.pose_library import build_pose_library
from pettrack_synth.animal.quadruped import load_body_model
from pettrack_synth.animal.skeleton import JOINT_NAMES, KEYPOINT_INDEX, KEYPOINT_PARENTS, PARENTS
from pettrack_synth.config.spec import load_spec
from pettrack_synth.importers.add_asset import AddOptions, add_asset
from pettrack_synth.rigs.readers.bvh import read_bvh
from pettrack_synth.rigs.retargeting.mocap import retarget_mocap
from pettrack_synth.utils.errors import SynthError

Y_UP = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])
ENDS = [
    KEYPOINT_INDEX[name] for name in KEYPOINT_INDEX if name.endswith(("nose", "paw", "tail_tip"))
]


def compute_joints(poses):
    model = load_body_model("dog")
    return np.stack(
        [model.apply_pose(np.zeros(len(model.shape_names)), p).keypoints[:39] for p in poses]
    )


def format_bvh(poses, axes, order, travel):
    """Return BVH text in centimetres, and the order in which it lists the joints."""
    model = load_body_model("dog")
    rest, joint_order = 100 * model.regressor @ model.template @ axes.T, []

    def format_joint(joint):
        joint_order.append(joint)
        offset = " ".join(map(str, rest[joint] - rest[PARENTS[joint]] * (joint > 0)))
        position_channels = "" if joint else "Xposition Yposition Zposition "
        lines = [f"{'JOINT' if joint else 'ROOT'} n {joint}", "{", f"OFFSET {offset}"]
        rotation_channels = " ".join(f"{axis}rotation" for axis in order)
        lines.append(f"CHANNELS {3 if joint else 6} {position_channels}{rotation_channels}")
        for child in (j for j in range(39) if PARENTS[j] == joint):
            lines += format_joint(child)
        for end in (end for end in ENDS if KEYPOINT_PARENTS[end] == joint):
            lines += ["End Site", "{", f"OFFSET {' '.join(map(str, rest[end] - rest[joint]))}", "}"]
        return [*lines, "}"]

    lines = ["HIERARCHY", *format_joint(0), "MOTION", f"Frames: {len(poses)}", "Frame Time: 0.04"]
    for index, pose in enumerate(poses):
        angles = Rotation.from_rotvec(pose[joint_order] @ axes.T).as_euler(order, degrees=True)
        root = rest[0] + index * travel * axes[:, 0]
        lines.append(" ".join(map(str, [*root, *angles.ravel()])))
    return "\n".join(lines) + "\n", joint_order


@pytest.mark.parametrize("order", ["ZXY", "XYZ", "YZX"])
def test_read_bvh_respects_channel_order(tmp_path, order):
    poses = build_pose_library("dog").poses["gallop"][:3]
    text, joint_order = format_bvh(poses, Y_UP, order, 0)
    (tmp_path / "t.bvh").write_text(text.lower(), "utf-8-sig", newline="\r\n")
    take = read_bvh(tmp_path / "t.bvh")
    actual = take.positions[:, [bool(name) for name in take.names]]
    np.testing.assert_allclose(
        actual, 100 * compute_joints(poses)[:, joint_order] @ Y_UP.T, atol=1e-3
    )


@pytest.mark.parametrize(("axes", "travel"), [(Y_UP, 5), (np.diag([-1.0, -1, 1]), 0)])
def test_imported_take_recovers_source_poses(tmp_path, manifest, axes, travel):
    poses = build_pose_library("dog").poses["walk"][:30]
    (tmp_path / "t.BVH").write_text(format_bvh(poses, axes, "ZXY", travel)[0])
    add_asset(tmp_path / "t.BVH", "amble", manifest, AddOptions())
    pools = load_spec(None, manifest, 0, {}).asset_pools
    assert not pools["horse"].user_poses
    actual = pools["dog"].user_poses["amble"]
    legs = np.s_[:, KEYPOINT_INDEX["left_scapula"] :]
    error = np.linalg.norm(compute_joints(actual) - compute_joints(poses), axis=2)[legs].mean()
    standing = np.linalg.norm(compute_joints(0 * poses[:1]) - compute_joints(poses), axis=2)[
        legs
    ].mean()
    assert error < 0.02 and error < 0.4 * standing


def test_twist_joints_do_not_change_poses(tmp_path):
    text, joint_order = format_bvh(build_pose_library("dog").poses["walk"][:30], Y_UP, "ZXY", 5)
    (tmp_path / "t.bvh").write_text(text)
    take = read_bvh(tmp_path / "t.bvh")
    names, parents, positions = list(take.names), list(take.parents), take.positions
    # Lengthen the thighs, so that their midpoints are near the built-in stifles.
    for side in ("left", "right"):
        stifle, hock = (
            names.index(f"n {KEYPOINT_INDEX[f'{side}_{name}']}") for name in ("stifle", "hock")
        )
        positions[:, stifle] += 0.6 * (positions[:, hock] - positions[:, stifle])
    split_joints = [
        j for j in joint_order if JOINT_NAMES[j].endswith(("elbow", "carpus", "stifle", "hock"))
    ]
    for position in sorted((names.index(f"n {joint}") for joint in split_joints), reverse=True):
        parent_index = parents[position]
        positions = np.insert(
            positions, position, positions[:, [parent_index, position]].mean(1), axis=1
        )
        parents = [parent + (parent >= position) for parent in parents]
        parents[position : position + 1] = parent_index, position
        names.insert(position, "twist")
    twisted = replace(take, names=names, parents=np.array(parents), positions=positions)
    np.testing.assert_allclose(retarget_mocap(twisted), retarget_mocap(take), atol=1e-4)


def test_rig_options_are_rejected_for_mocap(tmp_path, manifest):
    (tmp_path / "t.bvh").touch()
    with pytest.raises(SynthError, match="--height has no effect"):
        add_asset(tmp_path / "t.bvh", "take", manifest, AddOptions(height=0.5))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text[:-200], "each frame must have"),
        (lambda text: text.replace("Frames: 2", "Frames: 3"), "declares 3 frames"),
        (lambda text: text.replace("}", "", 1), "matching braces"),
        (lambda text: text.replace("Zrotation", "Wrotation", 1), "malformed"),
        (lambda text: text.rsplit(" ", 1)[0] + " x", "malformed"),
        (lambda text: "", "not BVH"),
        (
            lambda text: "HIERARCHY\nROOT a\n{\nCHANNELS 1 Xposition\n}\nMOTION\nFrames: 1\nT\n1",
            "four legs",
        ),
    ],
)
def test_malformed_take_is_rejected(tmp_path, manifest, corrupt, message):
    (tmp_path / "t.bvh").write_text(corrupt(format_bvh(np.zeros((2, 39, 3)), Y_UP, "ZXY", 0)[0]))
    with pytest.raises(SynthError, match=message):
        add_asset(tmp_path / "t.bvh", "take", manifest, AddOptions())
    assert not manifest.exists()
