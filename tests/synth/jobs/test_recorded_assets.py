"""A resumed dataset uses the assets that it was created with."""

import numpy as np
import pytest
from PIL import Image

from pettrack_synth.assets.editing import write_entry
from pettrack_synth.assets.pose_files import add_pose, write_poses
from pettrack_synth.config.spec import load_spec
from support.jobs import assert_same_samples, build_generate_command, read_index, run_successfully

POSE = np.zeros((39, 3))


def test_repair_ignores_assets_added_later(tiny_dataset, copied_dataset, tmp_path):
    manifest = tmp_path / "manifest.yaml"
    write_poses(manifest, "beg", POSE[None], {"share": 1000})
    (tmp_path / "fur").mkdir()
    Image.new("RGB", (16, 8), "red").save(tmp_path / "fur" / "red.png")
    write_entry(manifest, "coats", "red", {"path": "fur"})
    write_entry(manifest, "skylights", "barn", {"path": "fur/red.png"})
    (copied_dataset / "shard-000001.h5").unlink()
    output = run_successfully(
        build_generate_command(copied_dataset, "--manifest", manifest, "--workers=1")
    )
    assert "ignores these newer ones: beg, red, barn" in output
    assert_same_samples(copied_dataset, tiny_dataset)
    assert read_index(copied_dataset)["assets"] == read_index(tiny_dataset)["assets"]


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: add_pose(manifest, "beg", POSE + 0.1),
        lambda manifest: write_poses(manifest, "beg", POSE[None] + 0.1, {"credit": "Zoé"}),
    ],
    ids=["appended", "replaced"],
)
def test_recorded_pose_file_version_is_restored(tmp_path, change):
    manifest = tmp_path / "manifest.yaml"
    add_pose(manifest, "beg", POSE)
    metadata = load_spec(None, manifest, 0, {}).to_metadata()
    change(manifest)
    assert load_spec(None, manifest, 0, {}).to_metadata() != metadata
    spec = load_spec(None, manifest, 0, {}, metadata)
    assert spec.to_metadata() == metadata
    np.testing.assert_array_equal(spec.asset_pools["cat"].user_poses["beg"], [POSE])
