"""Export of a pose sequence as DeepLabCut tables."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from movement.io import load_poses

from pettrack_train.core.time_series import iter_blocks
from pettrack_train.core.world import World
from pettrack_train.io.annotations.keypoint_sets import keypoint_set
from pettrack_train.io.exporters import dlc
from pettrack_train.io.track_file import open_sequence
from pettrack_train.pipelines.outputs import write_outputs
from support.tracks import SKELETON, write_ground_truth_track


@pytest.fixture
def sequence(tmp_path_factory, monkeypatch):
    """Eight frames of a dog that is absent from two, which the exporter writes in three blocks."""
    monkeypatch.setattr(dlc, "iter_blocks", partial(iter_blocks, size=3))
    path = tmp_path_factory.mktemp("input") / "track.h5"
    write_ground_truth_track(path, absent=[0, 5])
    with open_sequence(path) as sequence:
        yield sequence


def test_tables_have_row_for_every_frame(sequence, tmp_path):
    dlc.write_dlc_predictions(sequence, keypoint_set("ap10k", SKELETON), tmp_path)
    expected = sequence.keypoints_2d[:, 0, SKELETON.keypoint_names.index("nose")]
    table = pd.read_csv(tmp_path / "keypoints.csv", header=[0, 1, 2], index_col=0)
    pd.testing.assert_frame_equal(table, pd.read_hdf(tmp_path / "keypoints.h5", "df_with_missing"))
    assert table.columns.names == ["scorer", "bodyparts", "coords"] and table.shape == (8, 17 * 3)
    np.testing.assert_allclose(table["pettrack"]["nose"][["x", "y"]], expected, atol=1e-3)


@pytest.mark.parametrize("animal_count", [14, 16])
def test_many_animals_fit_in_one_table_without_warning(sequence, tmp_path, recwarn, animal_count):
    names = SKELETON.keypoint_names
    points = np.random.default_rng(0).uniform(0, 300, (8, animal_count, len(names), 2))
    sequence = sequence.with_animals(sequence.bodies * animal_count, [])
    sequence = replace(sequence, keypoints_2d=points, confidence=np.ones(points.shape[:3]))
    recwarn.clear()
    dlc.write_dlc_predictions(sequence, keypoint_set("native", SKELETON), str(tmp_path))
    assert not recwarn.list
    table = pd.read_hdf(tmp_path / "keypoints.h5", "df_with_missing")
    assert table.columns.names == ["scorer", "individuals", "bodyparts", "coords"]
    assert table.columns[-1] == ("pettrack", f"animal{animal_count}", names[-1], "likelihood")
    values = table.to_numpy().reshape(8, animal_count, len(names), 3)
    np.testing.assert_allclose(values[..., :2], points, atol=1e-3)


def test_hdf5_table_has_version_tag_that_pandas_2_requires(sequence, tmp_path):
    dlc.write_dlc_predictions(sequence, keypoint_set("native", SKELETON), tmp_path)
    with pd.HDFStore(tmp_path / "keypoints.h5", "r") as store:
        assert store.get_storer("df_with_missing").attrs.pandas_version == "0.15.2"


def test_movement_reads_hdf5_table(sequence, tmp_path):
    dlc.write_dlc_predictions(sequence, keypoint_set("native", SKELETON), tmp_path)
    position = load_poses.from_dlc_file(tmp_path / "keypoints.h5", fps=25).position
    np.testing.assert_allclose(
        position.values.transpose(0, 3, 2, 1), sequence.keypoints_2d[:], atol=1e-3
    )


@pytest.mark.parametrize("space", ["world", "camera"])
def test_3d_and_raw_tables_use_video_frame_numbers(sequence, tmp_path, space):
    world_to_camera, zeros = np.tile(np.eye(4), (8, 1, 1)), np.zeros(8, int)
    world_to_camera[:, 0, 3] = np.arange(8)
    world = World(world_to_camera, np.zeros((8, 1, 4), bool), zeros, zeros)
    sequence = replace(sequence, raw_keypoints_2d=sequence.keypoints_2d[:] + 2, world=world)
    assert not write_outputs(sequence.with_metadata(first_frame=100, space=space), tmp_path, None)
    points_3d = sequence.keypoints_3d[:, 0]
    points_3d[..., 0] -= np.arange(8)[:, None] * (space == "world")
    for name, expected in (("3d", points_3d), ("raw", sequence.raw_keypoints_2d[:, 0])):
        table = pd.read_csv(tmp_path / f"keypoints_{name}.csv", header=[0, 1, 2], index_col=0)
        assert table.index.tolist() == list(range(100, 108))
        values = table.to_numpy().reshape(8, -1, 3)[..., : expected.shape[2]]
        np.testing.assert_allclose(values, expected, atol=1e-3)
    last_rows = pd.read_hdf(tmp_path / "keypoints.h5", where="index > 105")
    assert last_rows.index.tolist() == [106, 107]
