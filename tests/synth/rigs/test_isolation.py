"""A rig affects only the datasets that name it, and its UV labels are continuous."""

from dataclasses import replace

import numpy as np
import pytest

from pettrack_synth.assets.editing import write_entry
from pettrack_synth.assets.pose_files import write_poses
from pettrack_synth.config.spec import load_spec
from pettrack_synth.pipeline import create_renderer, generate_sample
from pettrack_synth.rigs.atlas import pack_uv_atlas
from pettrack_synth.rigs.fitting.autodetect import detect_manifest_entry


def add_rig(manifest, rig, **pose_settings):
    rig.save(manifest.with_name("rex.npz"))
    entry = detect_manifest_entry(rig, (), "dog", forward=(1, 0, 0), up=(0, 0, 1))[0]
    write_entry(manifest, "animals", "rex", entry | {"path": "rex.npz"})
    write_poses(manifest, "rex_clips", np.zeros((2, 39, 3)), pose_settings)


def list_animals_with_clips(manifest, config, metadata=None):
    pools = load_spec(None, manifest, 0, config, metadata).asset_pools
    return [name for name, pool in pools.items() if "rex_clips" in pool.pose_kinds]


@pytest.mark.parametrize("pose_settings", [{"animal": "rex"}, {}])
def test_rig_poses_apply_to_rig_and_on_request_to_its_species(manifest, wolf, pose_settings):
    add_rig(manifest, wolf.rig, **pose_settings)
    assert load_spec(None, manifest).to_metadata() == load_spec().to_metadata()
    config = {"animals": ["dog", "horse", "rex"]}
    assert list_animals_with_clips(manifest, config) == ["rex"]
    config["pose"] = {"kinds": ["stand", "rex_clips"]}
    assert list_animals_with_clips(manifest, config) == ["dog", "rex"]


def test_resumed_dataset_keeps_recorded_scope_of_rig_poses(manifest, wolf):
    add_rig(manifest, wolf.rig)
    config = {"animals": ["horse", "rex"]}
    metadata = load_spec(None, manifest, 0, config).to_metadata()
    assert list_animals_with_clips(manifest, config, metadata) == ["rex"]
    del metadata["assets"]["poses/rex_clips"]["animal"]
    assert list_animals_with_clips(manifest, config, metadata) == ["horse", "rex"]
    assert load_spec(None, manifest, 0, config, metadata).to_metadata() == metadata


@pytest.mark.parametrize("has_layout", [True, False])
def test_uv_pass_of_rig_is_continuous(manifest, wolf, has_layout):
    uv, (width, height) = pack_uv_atlas(wolf.rig.vertices, wolf.rig.faces)
    texture = np.zeros((height, width, 3), np.uint8)
    source_uv = 0.5 * wolf.rig.uv if has_layout else None
    add_rig(manifest, replace(wolf.rig, uv=uv, texture=texture, source_uv=source_uv))
    config = {"animals": ["rex"], "size": 128, "passes": ["uv"], "occluders": {"share": 0}}
    spec = load_spec(None, manifest, 0, config)
    frame = generate_sample(spec, 0, create_renderer(spec)).frame
    is_inside = (frame["mask"][:, 1:] > 0) & (frame["mask"][:, :-1] > 0)
    steps = np.linalg.norm(np.diff(frame["uv"], axis=1), axis=2)[is_inside]
    assert np.mean(steps < 0.03) > 0.85
    assert (frame["uv"].max() <= 0.5) == has_layout
