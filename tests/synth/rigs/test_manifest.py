"""Editing a user's manifest, and adding poses from files."""

import os
import sys

import numpy as np
import pytest
import yaml

from pettrack_synth.animal.joint_limits import mirror_pose
from pettrack_synth.animal.motion.pose_library import build_pose_library
from pettrack_synth.assets.editing import write_entry
from pettrack_synth.assets.manifest import get_user_manifest_path, load_manifest
from pettrack_synth.assets.pose_files import add_pose
from pettrack_synth.config.spec import load_spec
from pettrack_synth.sampling.stills import sample_still
from pettrack_synth.utils.errors import SynthError
from support.jobs import SCRIPT, run_successfully

COATS = "coats:\n  brindle: null  # too dark\n"
LAYOUTS = [
    "",
    "# mine",
    COATS,
    f"poses:\n# none yet\n{COATS}",
    f"poses: {{}}  # none yet\n{COATS}",
    f"poses:\n    # first\n    a: {{path: a.npz}}  # été\n\n# next\n{COATS}",
    f"poses:\n  beg:\n    path: old.npz\n    kinds:\n      - x\n  # 2\n  a: {{path: a}}\n{COATS}",
    '{"coats": {"brindle": null}, "poses": {"a": {"path": "a.npz"}}}',
    "---\nposes:\n  a:\n    path: a\n    credit: |\n      two\n      lines\n",
]


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("text", LAYOUTS)
def test_write_entry_preserves_entries_and_comments(tmp_path, text, windows):
    file, entry = tmp_path / "m.yaml", {"path": "b é.npz", "credit": "A: b # c"}
    file.write_text(text, "utf-8-sig" if windows else "utf-8", newline="\r\n" if windows else "\n")
    write_entry(file, "poses", "beg", entry)
    before, after = yaml.safe_load(text) or {}, file.read_text("utf-8-sig")
    assert yaml.safe_load(after) == {
        **before,
        "poses": {**(before.get("poses") or {}), "beg": entry},
    }
    assert all(line[line.index("#") :] in after for line in text.splitlines() if "#" in line)
    assert file.read_bytes().startswith(b"\xef\xbb\xbf") == windows
    assert file.read_bytes().count(b"\r\n") == after.count("\n") * (windows and "\n" in text)


def test_uneditable_manifest_is_unchanged(tmp_path):
    file = tmp_path / "m.yaml"
    file.write_text(COATS, "utf-16")
    with pytest.raises(SynthError, match="save it as UTF-8"):
        add_pose(file, "beg", np.zeros((39, 3)))
    assert file.read_text("utf-16") == COATS and not list(tmp_path.rglob("*.npz"))


def test_user_pose_applies_to_all_species(manifest):
    poses = build_pose_library("dog").poses["sit"][:2]
    assert [add_pose(manifest, "beg", pose) for pose in poses] == [1, 2]
    settings = {"animals": ["horse", "cat"], "pose": {"kinds": ["beg"], "spread": 0}}
    spec = load_spec(None, manifest, 0, settings)
    for index in range(4):
        (animal,) = sample_still(spec, index).animals
        legs = np.concatenate([poses, mirror_pose(poses)])[:, 17:] - animal.pose[17:]
        assert animal.pose_kind == "beg" and np.abs(legs).max((1, 2)).min() < 1e-5
    before = spec.to_metadata()["assets"]["poses/beg"]
    add_pose(manifest, "beg", poses[0])
    assert load_spec(None, manifest, 0, settings).to_metadata()["assets"]["poses/beg"] != before


def test_species_specific_pose_does_not_affect_others(manifest):
    add_pose(manifest, "beg", np.zeros((39, 3)), "dog")
    modified, baseline = (load_spec(None, file, 0, {}).asset_pools for file in (manifest, None))
    assert (
        modified["cat"].pose_kinds == baseline["cat"].pose_kinds
        and "beg" in modified["dog"].pose_kinds
    )


@pytest.mark.parametrize(
    ("name", "pose", "message"),
    [
        ("beg", np.zeros((38, 3)), "39 x 3"),
        ("beg", np.full((39, 3), np.nan), "finite"),
        ("sit", np.zeros((39, 3)), "built-in kind"),
        ("dog_poses", np.zeros((39, 3)), "built-in pose library"),
    ],
)
def test_invalid_pose_is_rejected(manifest, name, pose, message):
    with pytest.raises(SynthError, match=message):
        add_pose(manifest, name, pose)
    assert not manifest.exists()


def test_user_manifest_is_read_only_by_default(tmp_path, monkeypatch):
    monkeypatch.setenv("PETTRACK_HOME", str(tmp_path))
    add_pose(get_user_manifest_path(), "beg", np.zeros((39, 3)))
    (tmp_path / "other.yaml").touch()
    assert "beg" in load_manifest(None).poses
    assert "beg" not in load_manifest(tmp_path / "other.yaml").poses


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (None, "cannot read"),
        ({"vertices": np.zeros((3, 3))}, "not a baked rig"),
        ({"vertices": np.array([print], object)}, "plain arrays"),
    ],
)
def test_invalid_rig_file_is_rejected(tmp_path, arrays, message):
    if arrays:
        np.savez(tmp_path / "r.npz", **arrays)
    (tmp_path / "m.yaml").write_text("animals: {r: {path: r.npz, species: dog, forward: x, up: Z}}")
    with pytest.raises(SynthError, match=message):
        load_spec(None, tmp_path / "m.yaml", 0, {"animals": ["r"]})


def test_list_prints_non_ascii_credit_in_ascii_locale(manifest):
    write_entry(manifest, "coats", "mine", {"pattern": "solid", "credit": "Zoé"})
    command = [sys.executable, SCRIPT, "--as-assets", "list", "--manifest", manifest]
    assert "Zoé" in run_successfully(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
