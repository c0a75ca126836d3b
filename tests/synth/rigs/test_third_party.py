"""Third-party rigs. Their bone names, which the bone map does not use, are the ground truth."""

import re
from pathlib import Path

import numpy as np
import pytest

from pettrack_synth.animal.skeleton import KEYPOINT_INDEX, LANDMARK_NAMES
from pettrack_synth.assets.manifest import load_manifest
from pettrack_synth.importers.add_asset import AddOptions, add_asset
from pettrack_synth.importers.fetch import fetch_assets
from pettrack_synth.rigs.fitting.model import load_animal
from pettrack_synth.rigs.readers.bvh import read_bvh
from pettrack_synth.rigs.retargeting.chains import find_joint_chains
from pettrack_synth.utils.errors import SynthError

RIGS = Path(__file__).parents[4] / "shared" / "rigs"
pytestmark = pytest.mark.skipif(not RIGS.is_dir(), reason="no ../shared/rigs beside the checkout")

CASES = {
    "dm-control-dog/dog.glb": ("-y", "skull", "lower_arm_L", "foot_L"),
    "shiba-quander/shiba_uncompressed.glb": ("-y", "head_", "L_elbow", "L_ankle"),
    "mesh2motion-blend/rig-fox.blend": ("-y", "Head", "", "Back_Leg_Ankle_L"),
    "quaternius-ultimate/Horse.glb": ("-y", "Head", "FrontUpperLeg.L", "BackLowerLeg.L"),
    "quaternius-fbx/Cat.fbx": ("+x", "Bone.003", "", "Bone.009"),
}


def assert_valid_fit(asset, forward, *expected):
    bones, animal = dict(asset.bones), load_animal(asset)
    assert asset.forward == {"-y": (0, -1, 0), "+x": (1, 0, 0)}[forward]
    for joint, name in zip(("head", "left_elbow", "left_hock"), expected, strict=True):
        assert name in bones.get(joint, "")
    for joint, bone in bones.items():
        opposite_side = {"left": "r", "right": "l"}.get(joint.partition("_")[0])
        assert not (opposite_side and re.search(rf"(?i)(^|[._]){opposite_side}($|[._])", bone))
    get_keypoint, skin = animal.placement.get_keypoint, animal.placement.measurements.cloud.vertices
    assert all(
        animal.model.keypoint_valid[KEYPOINT_INDEX[name]]
        for name in LANDMARK_NAMES
        if "eye" not in name
    )
    assert get_keypoint("nose")[0] > skin[:, 0].max() - 0.05
    # All these animals have erect ears.
    top = skin[(skin[:, 0] > get_keypoint("withers")[0]) & (skin[:, 1] > 0), 2].max()
    assert get_keypoint("left_ear_tip")[2] > max(top - 0.04, get_keypoint("left_ear")[2] + 0.04)
    assert np.max([get_keypoint(name)[2] for name in LANDMARK_NAMES if "paw" in name]) < 0.08


@pytest.mark.parametrize("file", CASES)
def test_rig_is_fitted_without_overrides(manifest, file):
    add_asset(RIGS / file, "pet", manifest, AddOptions())
    assert_valid_fit(load_manifest(manifest).animals["pet"], *CASES[file])


def test_fetch_from_directory_adds_rig_with_credit(manifest):
    list(fetch_assets(["bicolor_cat", "kodak_photos"], manifest, RIGS.parent, None))
    assets = load_manifest(manifest)
    cat = assets.animals["bicolor_cat"]
    assert_valid_fit(cat, "-y", "Neck_Top", "l_FrontLeg_Knee", "l_HindLeg_Knee2")
    assert "kenchoo" in cat.credit and assets.poses == load_manifest(None).poses
    assert len(list((manifest.parent / "downloads" / "kodak_photos").glob("*.jpg"))) == 14


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("shiba-quander/shiba.glb", "Meshopt decoder.*without that extension"),
        ("mesh2motion-blend/fox/animation-fox-walk.blend", r"rig-fox\.blend, which is missing"),
    ],
)
def test_unusable_file_error_names_cause(manifest, file, message):
    with pytest.raises(SynthError, match=message):
        add_asset(RIGS / file, "pet", manifest, AddOptions())


def test_chains_are_found_in_real_mocap():
    take = read_bvh(RIGS / "tencent-dog-mocap" / "dog_quad_walkrun_007.bvh")
    chains = find_joint_chains(take)
    roots = [take.names[chain[0]] for chain in (*chains.legs, chains.neck)]
    assert roots == ["b_leftclav", "b_rightclav", "b_leftlegupper", "b_rightlegupper", "b__neck"]
