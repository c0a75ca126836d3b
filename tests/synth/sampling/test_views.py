"""Multiple calibrated views of one scene."""

import json

import numpy as np
import pytest

from pettrack_synth.config.spec import load_spec
from pettrack_synth.sampling.clips import sample_clip
from pettrack_synth.sampling.stills import sample_still
from pettrack_train.io.shards.dataset import ShardDataset
from support.jobs import build_generate_command, read_arrays, run_successfully


def triangulate_point(projections, pixels):
    """Return the point (3,) at ``pixels`` (N, 2), by the direct linear transform."""
    rows = pixels[..., None] * projections[:, 2:] - projections[:, :2]
    point = np.linalg.svd(rows.reshape(-1, 4))[2][-1]
    return point[:3] / point[3]


def compute_azimuths(cameras):
    x, y, _ = -np.array([camera.world_to_camera[2, :3] for camera in cameras]).T
    return np.degrees(np.arctan2(y, x))


def test_views_triangulate_to_3d_keypoints(tmp_path):
    options = ("--views", "3", "--workers", "1", "--shard-size", "2", "--animals", "dog")
    assert "rounded up to 6 for complete scenes" in run_successfully(
        build_generate_command(tmp_path, *options, count=4)
    )
    arrays = read_arrays(tmp_path)
    assert arrays["scene"].tolist() == [0, 0, 0, 1, 1, 1]
    assert arrays["view"].tolist() == [0, 1, 2] * 2
    assert (arrays["image"][..., 3] > 0).mean((1, 2)).min() > 0.005
    for scene in (0, 1):
        rows = arrays["scene"] == scene
        poses = arrays["world_to_camera"][rows, :3]
        assert np.linalg.norm(poses[1:, 2, :3] - poses[0, 2, :3], axis=1).min() > 0.5
        pixels = arrays["animals/keypoints_2d"][rows].swapaxes(0, 1)
        world = np.array([triangulate_point(arrays["K"][rows] @ poses, views) for views in pixels])
        points_camera = world @ poses[:, :, :3].swapaxes(1, 2) + poses[:, None, :, 3]
        np.testing.assert_allclose(points_camera, arrays["animals/keypoints_3d"][rows], atol=1e-3)


@pytest.mark.parametrize("azimuth", [(-180, 180), (60, 120), (150, 210)])
def test_views_divide_azimuth_range(azimuth):
    config = {
        "views": 4,
        "size": 32,
        "animals": ["dog"],
        "camera": {"azimuth": azimuth, "jitter": 0},
    }
    spec, span = load_spec(None, None, 0, config), azimuth[1] - azimuth[0]
    for index in range(4):
        scene = sample_still(spec, index)
        offsets = np.sort(
            (compute_azimuths([scene.camera, *scene.extra_cameras]) - azimuth[0]) % 360
        )
        assert offsets[-1] <= span
        assert np.diff([*offsets, offsets[0] + span]).min() >= span / 8


def test_consecutive_clips_are_views_of_one_scene():
    config = {
        "views": 2,
        "clip_frames": 3,
        "size": 32,
        "animals": ["dog"],
        "occluders": {"share": 1},
    }
    spec = load_spec(None, None, 0, config)
    first, second, other = (sample_clip(spec, index).build_scene(2) for index in (2, 3, 4))
    assert (first.index, second.index) == (8, 11)
    for name, mesh in first.meshes.items():
        np.testing.assert_array_equal(mesh.vertices, second.meshes[name].vertices)
    np.testing.assert_array_equal(first.lights[0].position, second.lights[0].position)
    assert not np.allclose(first.animals[0].shape, other.animals[0].shape)
    assert 100 < np.ptp(compute_azimuths([first.camera, second.camera])) < 260


@pytest.mark.parametrize(
    ("config", "validation_indices"),
    [
        ({}, [0, 20, 40, 60, 80, 100, 120]),
        ({"clip_frames": 3}, [0, 1, 2, 60, 61, 62, 120, 121, 122]),
        ({"views": 4}, [0, 1, 2, 3, 80, 81, 82, 83]),
        ({"views": 2, "clip_frames": 3}, [*range(6), *range(120, 126)]),
    ],
)
def test_scene_belongs_to_one_split(tmp_path, config, validation_indices):
    shard = {"file": "shard-000000.h5", "start": 0, "count": 132, "bytes": None, "sha256": None}
    index = {"format_version": 1, "count": 132, "config": config, "files": {}, "shards": [shard]}
    (tmp_path / "dataset.json").write_text(json.dumps(index))
    dataset = ShardDataset(tmp_path)
    assert dataset.split("validation").tolist() == validation_indices
    assert sorted([*dataset.split("train"), *validation_indices]) == list(range(132))
