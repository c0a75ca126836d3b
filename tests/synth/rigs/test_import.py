"""Import glTF, FBX and .blend files with Blender (`assets add`), and generate from them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pettrack_synth.animal.quadruped import load_body_model
from pettrack_synth.animal.skeleton import KEYPOINT_INDEX, KEYPOINT_NAMES
from pettrack_synth.assets.manifest import load_manifest
from pettrack_synth.assets.pose_files import read_poses
from pettrack_synth.config.spec import load_spec
from pettrack_synth.importers.add_asset import AddOptions, add_asset, update_rig
from pettrack_synth.rigs.fitting.model import load_animal
from pettrack_synth.rigs.retargeting.playback import build_playbacks
from pettrack_synth.sampling.stills import sample_still
from pettrack_synth.utils.errors import SynthError
from support.interpreters import build_environment, get_blender_python
from support.jobs import CHECKOUT, PETTRACK, read_arrays, run_expecting_failure, run_successfully


@pytest.fixture(scope="module")
def rig_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")
    script = CHECKOUT / "tests" / "blender" / "write_rig_files.py"
    run_successfully([get_blender_python(), script, directory], env=build_environment())
    return directory


@pytest.fixture(scope="module")
def rig_manifest(rig_directory, tmp_path_factory):
    manifest = tmp_path_factory.mktemp("added") / "à moi" / "manifest.yaml"
    options = ["--name", "rex", "--manifest", manifest, "--licence", "MIT", "--credit", "Zoé"]
    run_successfully(
        [*PETTRACK, "assets", "add", rig_directory / "Médor 1.glb", *options, "--up", "z"]
    )
    return manifest


def assert_matches_builtin_dog(animal):
    builtin, model = load_body_model("dog"), animal.model
    expected, actual = (m.regressor @ m.template / m.withers_height for m in (builtin, model))
    assert model.keypoint_valid.sum() >= 60
    assert np.linalg.norm(expected - actual, axis=1)[model.keypoint_valid].max() < 0.05


def test_glb_import_keeps_texture_shape_key_and_animation(rig_manifest):
    assets = load_manifest(rig_manifest)
    animal = load_animal(assets.animals["rex"])
    model = animal.model
    assert_matches_builtin_dog(animal)
    assert animal.asset.forward == (0, 1, 0) and model.withers_height < 1
    with Image.open(rig_manifest.parent / "assets" / "rex.rig.png") as image:
        assert np.asarray(image).std() > 10

    texture = animal.coat.base_texture
    column, row = (model.uv[model.uv_faces[:, 0]] * texture.shape[1::-1]).astype(int).T
    x = model.template[model.faces[:, 0], 0] / model.withers_height
    assert (texture[row, column][x < 0.3, :3].argmax(1) == 0).all()
    assert (texture[row, column][x > 0.55, :3].argmax(1) == 2).all()

    wide = model.blendshapes[model.shape_names.index("key.wide")]
    np.testing.assert_allclose(wide, model.template * (0, 0.25, 0), atol=0.004)
    swing = read_poses(Path(assets.poses["rex_clips"].path))[:, KEYPOINT_INDEX["left_shoulder"], 1]
    assert swing.min() == pytest.approx(-0.8, abs=0.2) and swing.max() == pytest.approx(0, abs=0.05)
    [playback] = build_playbacks(animal, (animal.animations[0].name,))
    played = playback.evaluate_frames(np.linspace(0, playback.duration, 50, endpoint=False))[0]
    assert np.ptp(played[:, KEYPOINT_INDEX["left_shoulder"], 1]) == pytest.approx(
        np.ptp(swing), abs=0.05
    )


def test_generate_labels_rig_and_records_credit(rig_manifest, tmp_path):
    directory = shutil.copytree(rig_manifest.parent, tmp_path / "moved")
    manifest, output_directory = directory / rig_manifest.name, tmp_path / "out"
    update_rig(manifest, "rex", {"points": {"chin": None}, "bones": {"left_carpus": None}})
    options = ["--count", "3", "--size", "96", "--animals", "rex", "--manifest", manifest]
    run_successfully([*PETTRACK, "generate", "--out", output_directory, "--workers", "1", *options])
    arrays = read_arrays(output_directory)
    valid = arrays["animals/keypoint_valid"]
    assert (
        not valid[:, [KEYPOINT_INDEX["chin"], KEYPOINT_INDEX["left_carpus"]]].any()
        and valid[:, :7].all()
    )
    assert (arrays["animals/joint_valid"] == valid[:, :39]).all()
    for image, points, visibility in zip(
        arrays["image"], arrays["animals/keypoints_2d"], arrays["animals/visibility"], strict=True
    ):
        column, row = np.rint(points[visibility == 2]).astype(int).T
        assert (image[row, column, 3] > 0).mean() > 0.8
    index = json.loads((output_directory / "dataset.json").read_text("utf-8"))
    assert {"animal/rex", "poses/rex_clips"} <= index["assets"].keys()
    assert index["assets"]["animal/rex"]["credit"] == "Zoé"
    with np.load(output_directory / index["body_models"]["rex"]) as body:
        assert tuple(body["keypoint_names"]) == KEYPOINT_NAMES


def test_coat_blend_covers_patches(rig_manifest):
    fractions = []
    for blend in (0, 1):
        spec = load_spec(None, rig_manifest, 0, {"animals": ["rex"], "coat": {"blend": blend}})
        base_texture = spec.asset_pools["rex"].rig.coat.base_texture
        textures = [sample_still(spec, i).animals[0].skin.texture for i in range(4)]
        fractions.append(np.mean(np.abs(np.stack(textures) - base_texture).max(3) > 0.1))
    assert fractions[0] == 0 and 0.2 < fractions[1] < 0.8


def test_mirrored_blend_file_is_imported_without_running_scripts(rig_directory, manifest):
    add_asset(rig_directory / "mirrored.blend", "pet", manifest, AddOptions(species="dog"))
    asset = load_manifest(manifest).animals["pet"]
    assert_matches_builtin_dog(load_animal(asset))
    assert dict(asset.bones)["left_elbow"] == f"Os.{KEYPOINT_INDEX['right_elbow']:03}"
    assert not (rig_directory / "script ran").exists()


def test_transparent_fbx_without_uvs_gets_builtin_coats(rig_directory, manifest):
    add_asset(rig_directory / "BARE.FBX", "pet", manifest, AddOptions(species="dog"))
    spec = load_spec(None, manifest, 0, {"animals": ["pet"]})
    assert_matches_builtin_dog(spec.asset_pools["pet"].rig)
    colours = [sample_still(spec, i).animals[0].skin.texture[..., :3].mean() for i in range(4)]
    assert np.ptp(colours) > 0.05


@pytest.mark.parametrize(
    ("file", "name", "message"),
    [
        ("statue.blend", "pet", "no mesh that an armature moves"),
        ("cut.glb", "pet", "Blender cannot open it"),
        ("absent.glb", "pet", "is not a file"),
        ("dog.obj", "pet", "cannot add this kind"),
        ("cut.glb", "dog", "is taken"),
        ("cut.glb", "tiger", "Blender cannot open it"),
        ("cut.glb", "../pet", "must be text"),
    ],
)
def test_invalid_input_writes_nothing(rig_directory, manifest, file, name, message):
    (rig_directory / "cut.glb").write_bytes((rig_directory / "Médor 1.glb").read_bytes()[:5000])
    with pytest.raises(SynthError, match=message):
        add_asset(rig_directory / file, name, manifest, AddOptions())
    assert not manifest.parent.exists()


def test_rejected_update_leaves_manifest_unchanged(rig_manifest):
    before = rig_manifest.read_bytes()
    with pytest.raises(SynthError, match="did you mean"):
        update_rig(rig_manifest, "rex", {"bones": {"head": "Os.0066"}})
    assert rig_manifest.read_bytes() == before


def test_cli_reports_unknown_rig_without_traceback(rig_manifest):
    assert "did you mean 'rex'" in run_expecting_failure(
        [*PETTRACK, "assets", "check", "rexx", "--manifest", rig_manifest]
    )
