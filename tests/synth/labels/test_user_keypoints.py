"""Renamed built-in keypoints and surface points, from a keypoint file."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
import yaml

from pettrack_synth.animal.quadruped import load_body_model
from pettrack_synth.animal.skeleton import KEYPOINT_INDEX, KEYPOINT_NAMES
from pettrack_synth.assets.editing import write_entry
from pettrack_synth.config.spec import load_spec
from pettrack_synth.geometry.distances import find_closest_surface_point
from pettrack_synth.pipeline import create_renderer, generate_sample
from pettrack_synth.rigs.fitting.autodetect import detect_manifest_entry
from pettrack_synth.rigs.fitting.template import convert_to_rig
from pettrack_synth.utils.errors import SynthError
from support.jobs import build_generate_command, read_arrays, run_successfully

BUILTIN_COUNT = len(KEYPOINT_NAMES)
KEYPOINTS = {
    "ribs_left": {"position": [0.25, 0.1, 0.42], "flip": "ribs_right"},
    "snout": "nose",
    "marker": None,
    "ribs_right": {"position": [0.25, -0.1, 0.42]},
    "spot": {"vertex_index": 2210},
}


def write_keypoints(directory, entries):
    path = directory / "keypoints.yaml"
    path.write_text(yaml.safe_dump(entries, sort_keys=False))
    return str(path)


def test_generate_stores_surface_points_after_builtin_keypoints(tmp_path):
    options = ["--keypoints", write_keypoints(tmp_path, KEYPOINTS), "--passes", "vertices"]
    options += ["--animals", "dog", "--workers", "1"]
    run_successfully(build_generate_command(tmp_path / "data", *options, count=2))
    with h5py.File(next((tmp_path / "data").glob("shard-*.h5"))) as shard:
        attributes = {key: np.asarray(value).tolist() for key, value in shard.attrs.items()}
    assert attributes["keypoint_names"] == [*KEYPOINT_NAMES, "ribs_left", "ribs_right", "spot"]
    assert attributes["flip_index"][BUILTIN_COUNT:] == [BUILTIN_COUNT + i for i in (1, 0, 2)]
    assert attributes["keypoint_parents"][BUILTIN_COUNT] == KEYPOINT_INDEX["back"]
    assert attributes["user_keypoint_names"] == ["ribs_left", "snout", "ribs_right", "spot"]
    assert attributes["user_keypoint_indices"][:2] == [BUILTIN_COUNT, KEYPOINT_INDEX["nose"]]

    arrays = read_arrays(tmp_path / "data")
    points, vertices = arrays["animals/keypoints_3d"], arrays["bodies/dog/vertices"]
    np.testing.assert_allclose(points[:, -1], vertices[:, 2210], atol=1e-5)
    with np.load(tmp_path / "data" / "dog.npz") as body:
        assert body["keypoint_names"].tolist() == attributes["keypoint_names"]
        np.testing.assert_allclose(
            body["landmark_regressor"][-3:] @ vertices, points[:, -3:], atol=1e-5
        )
    projected = points @ arrays["K"].swapaxes(1, 2)
    expected = projected[..., :2] / projected[..., 2:]
    np.testing.assert_allclose(arrays["animals/keypoints_2d"], expected, atol=1e-3)
    assert arrays["animals/keypoint_valid"].shape == arrays["animals/visibility"].shape


@pytest.mark.parametrize(("azimuth", "expected"), [(90, [2, 1]), (-90, [1, 2])])
def test_only_near_side_point_is_visible_on_all_animals(tmp_path, azimuth, expected):
    manifest, rig = tmp_path / "manifest.yaml", convert_to_rig(load_body_model("cow"))
    rig = replace(rig, faces=rig.faces[::-1], uv=0.5 * rig.uv, texture=np.zeros((8, 8, 3), "u1"))
    rig.save(tmp_path / "rig.npz")
    entry = detect_manifest_entry(rig, (), "cow", forward=(1, 0, 0), up=(0, 0, 1))[0]
    write_entry(manifest, "animals", "rig", entry | {"path": "rig.npz"})
    camera = {"azimuth": azimuth, "elevation": 10, "close_up": 0, "facing": 0, "far": 0}
    config = {"animals": ["dog", "horse", "rig"], "size": 96, "camera": camera}
    config |= {"pose": {"kinds": ["stand"], "mixed": 0}, "occluders": {"share": 0}}
    spec = load_spec(
        None, manifest, 0, config | {"keypoints": write_keypoints(tmp_path, KEYPOINTS)}
    )
    renderer = create_renderer(spec)
    animals = [generate_sample(spec, index, renderer).animals[0] for index in range(8)]
    assert {animal.name for animal in animals} == {"dog", "horse", "rig"}
    for animal in animals:
        assert animal.fields["visibility"][BUILTIN_COUNT:-1].tolist() == expected, animal.name


def test_keypoint_file_changes_no_image_or_builtin_label(tmp_path):
    configs = {"size": 48}, {"size": 48, "keypoints": write_keypoints(tmp_path, KEYPOINTS)}
    specs = [load_spec(None, None, 0, config) for config in configs]
    baseline, extended = (generate_sample(spec, 0, create_renderer(spec)) for spec in specs)
    np.testing.assert_equal(extended.frame, baseline.frame)
    for key in ("keypoints_3d", "visibility"):
        actual = extended.animals[0].fields[key][:BUILTIN_COUNT]
        np.testing.assert_array_equal(actual, baseline.animals[0].fields[key])


def test_closest_surface_point_matches_dense_sampling():
    rng = np.random.default_rng(0)
    vertices, faces = rng.normal(size=(12, 3)), np.arange(12).reshape(4, 3)
    samples = (rng.dirichlet((0.3, 0.3, 0.3), 20_000) @ vertices[faces]).reshape(-1, 3)
    for point in rng.normal(size=(30, 3)):
        corners, weights = find_closest_surface_point(point, vertices, faces)
        assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
        distance = np.linalg.norm(weights @ vertices[corners] - point)
        assert -1e-9 <= np.linalg.norm(samples - point, axis=1).min() - distance < 0.02


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({}, "defines no keypoint"),
        ({"snout": "nsoe"}, "did you mean 'nose'"),
        ({"snout": [1, 2, 3]}, "unknown keypoint for snout"),
        ({"nose": {"vertex_index": 1}}, "built-in keypoint's name"),
        ({"a": {}}, "either vertex_index or position"),
        ({"a": {"vertex_index": -1}}, r"a.vertex_index must be in \[0"),
        ({"a": {"vertex_index": 99_999}}, "must be below the .* vertices of dog"),
        ({"a": {"position": [1, 2]}}, "must have 3 numbers"),
        ({"a": {"position": [25, 10, 42]}}, "give it in metres"),
        ({"a": {"vertex_index": 1, "flip": "b"}}, "unknown surface point in a.flip"),
        ({n: {"vertex_index": 1, "flip": "b"} for n in "abc"}, "b flips to both"),
        ({"snout": "nose", "keypoint_set": "ap10k"}, "must be native"),
    ],
)
def test_invalid_keypoint_file_is_rejected(tmp_path, entries, message):
    with pytest.raises(SynthError, match=message):
        load_spec(None, None, 0, {"keypoints": write_keypoints(tmp_path, entries)})
