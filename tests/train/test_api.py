"""The Python API, and the examples that use it."""

import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from movement import kinematics
from movement.io import load_poses

import pettrack_train as pettrack
from pettrack_train.formats.video import Video
from pettrack_train.io.video.writer import write_clip
from support.tracks import write_ground_truth_track

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def poses(tmp_path):
    write_ground_truth_track(tmp_path / "track.h5", 5, absent=[2])
    return pettrack.Poses.load(str(tmp_path))


def test_world_attributes_are_none_for_track_without_world(poses):
    names = ("keypoints_world", "world_to_camera", "contacts", "shot", "grounded")
    assert all(getattr(poses, name) is None for name in names)


def test_dataframe_has_row_per_present_keypoint(poses):
    table = poses.to_dataframe()
    assert len(table) == 4 * 64 and set(table.frame) == {0, 1, 3, 4}
    (row,) = table.query("frame == 3 and keypoint == 'nose'").itertuples()
    nose = poses.keypoint_names.index("nose")
    assert (row.time, row.individual, row.species) == (0.12, "animal1", "dog")
    assert [row.x, row.y] == poses.keypoints_2d[3, 0, nose].tolist()
    assert [row.x_3d, row.y_3d, row.z_3d] == poses.keypoints_3d[3, 0, nose].tolist()


@pytest.mark.parametrize("dimensions", [2, 3])
def test_xarray_dataset_has_named_axes(poses, dimensions):
    nose = poses.to_xarray(dimensions).position.sel(keypoint="nose", individual="animal1")
    points = poses.keypoints_2d if dimensions == 2 else poses.keypoints_3d
    np.testing.assert_array_equal(nose, points[:, 0, poses.keypoint_names.index("nose")])


@pytest.mark.parametrize("dimensions", [2, 3])
def test_movement_accepts_xarray_dataset(poses, dimensions, tmp_path):
    dataset = poses.to_xarray(dimensions)
    names = {"individual_names": poses.individuals, "keypoint_names": list(poses.keypoint_names)}
    reference = load_poses.from_numpy(
        dataset.position.values, dataset.confidence.values, fps=25, **names
    )
    assert dataset.position.dims == reference.position.dims
    assert dataset.confidence.dims == reference.confidence.dims
    speeds = (kinematics.compute_speed(source.position) for source in (dataset, reference))
    np.testing.assert_allclose(*speeds, rtol=1e-4)


def test_adapt_is_function_in_any_import_order_and_api_loads_without_torch():
    script = """
import sys, pettrack_train as p
from pettrack_train import Poses, Predictor, Tracker, track
assert "torch" not in sys.modules
for _ in range(2):
    try:
        p.adapt(".", ".", model="absent")
    except p.PetTrackError as error:
        assert "absent is not a trained model" in str(error)
    from pettrack_train.adapt.run import adapt
    assert p.adapt is adapt
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_public_names_are_typed_documented_and_accept_string_paths():
    typed = re.findall(
        r"import \w+ as (\w+)", (CHECKOUT / "pettrack_train/__init__.pyi").read_text()
    )
    assert sorted(typed) == pettrack.__all__
    # The manual replaces this marker with the docstring of every name in __all__.
    assert "<!-- api -->" in (CHECKOUT / "docs/reference/api.md").read_text()
    for name in pettrack.__all__:
        public_object = getattr(pettrack, name)
        # A dataclass without a docstring gets its signature as one.
        assert public_object.__doc__ and not public_object.__doc__.startswith(f"{name}(")
        entries = [
            getattr(public_object, attribute)
            for attribute in ("open", "load")
            if hasattr(public_object, attribute)
        ]
        for entry in entries or (
            [public_object] if name not in ("Tracked", "PetTrackError") else []
        ):
            for parameter in inspect.signature(entry).parameters.values():
                annotation = str(parameter.annotation)
                assert "Path" not in annotation or "str" in annotation, f"{name}: {parameter}"


def run_example(name, monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(CHECKOUT / "examples" / f"{name}.py"))
    return capsys.readouterr().out


def test_researcher_example(tmp_path, monkeypatch, capsys):
    output = run_example("researcher", monkeypatch, capsys, tmp_path, 3)
    scores = np.array(re.findall(r"PCK@0.1 ([\d.]+), aligned 3D error ([\d.]+)", output), float)
    assert len(scores) == 2 and (scores[:, 0] > 70).all() and (scores[:, 1] < 10).all()


def test_vet_example(horse_clips, horse_video, tmp_path, monkeypatch, capsys):
    output = run_example("vet", monkeypatch, capsys, horse_video, tmp_path)
    (frequency,) = re.findall(r"^horse: trot\n([\d.]+) strides a second", output)
    expected = pettrack.ShardDataset(horse_clips).read_clip(0)["stride_frequency"][0]
    assert float(frequency) == pytest.approx(expected, rel=0.03)
    assert len((tmp_path / "points.csv").read_text().splitlines()) == 1 + 32 * 64


def test_animator_example(horse_video, tmp_path, monkeypatch, capsys):
    frames = [frame.pixels for frame in Video(horse_video).frames()][:2]
    write_clip(tmp_path / "a.mp4", frames, 25, np.zeros(1280, np.int16), 16_000)
    output = run_example("animator", monkeypatch, capsys, tmp_path / "a.mp4", tmp_path / "out")
    assert [Path(line.strip()).is_file() for line in output.splitlines()[1:]] == [True, True]
    hat = next(Video(tmp_path / "out" / "hat.mp4").frames()).pixels
    assert (np.abs(hat.astype(int) - frames[0]).max(axis=2) > 50).sum() > 20
