"""What users stored with a released version opens whole, and its models give the same answers."""

import json
import logging
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import pettrack_train as pettrack
from pettrack_synth.io.index import read_index, write_index
from pettrack_train.models.horse_description import PACKAGED_HORSE_MODEL
from pettrack_train.models.packaged import compute_model_fingerprint
from pettrack_train.networks.clhop.model import ClhopModel
from support.jobs import snapshot_directory
from support.prediction import REAL_DATA_DIRECTORY, run_cli


def read_keypoint_table(path):
    return pd.read_csv(path, header=[0, 1, 2], index_col=0).drop(columns="likelihood", level=2)


def assert_same_predictions(entries, expected):
    for actual_entry, expected_entry in zip(entries, json.loads(expected.read_text()), strict=True):
        assert actual_entry["species"] == expected_entry["species"]
        assert actual_entry["score"] == pytest.approx(expected_entry["score"], abs=1e-3)
        for name, tolerance in (("keypoints", 0.05), ("keypoints_3d", 2e-3), ("rotations", 1e-3)):
            np.testing.assert_allclose(
                actual_entry[name], expected_entry[name], atol=tolerance, err_msg=name
            )


def assert_same_mesh(video, model, expected, out):
    pettrack.recover_horses(video, out, model=model, refine=False, overlay=False)
    errors = np.abs(
        read_keypoint_table(out / "keypoints.csv") - read_keypoint_table(expected)
    ).to_numpy()
    assert errors.mean() < 1.5, "in int8, version 0.1.0 itself differs by 0.9 px between processors"


@pytest.mark.parametrize("name", ["pet-run", "adapted"])
def test_stored_pet_model_predictions_are_unchanged(released, name, tmp_path):
    options = {
        "boxes": released / "photos/annotations.json",
        "keypoints": "native",
        "overlays": False,
    }
    result = pettrack.predict(released / "photos", tmp_path, model=released / name, **options)
    assert_same_predictions(result.entries, released / "expected" / f"{name}.json")


def test_stored_horse_run_mesh_is_unchanged(released, tmp_path):
    assert_same_mesh(
        released / "horse.mp4",
        released / "horse-run",
        released / "expected/horse-run.csv",
        tmp_path,
    )


def test_readaptation_starts_from_adapted_head(released, tmp_path):
    settings = pettrack.AdaptSettings(steps=1, batch=2, rate=1e-9)
    labels = released / "photos/annotations.json"
    pettrack.adapt(
        released / "photos",
        tmp_path / "new",
        model=released / "adapted",
        labels=labels,
        settings=settings,
    )
    options = {"boxes": labels, "keypoints": "native", "overlays": False}
    (entry,) = pettrack.predict(
        released / "photos", tmp_path / "a", model=tmp_path / "new", **options
    ).entries
    (expected_entry,) = json.loads((released / "expected/adapted.json").read_text())
    points = [np.reshape(item["keypoints"], (-1, 3))[:, :2] for item in (entry, expected_entry)]
    np.testing.assert_allclose(*points, atol=0.05)


def test_unfinished_pet_run_resumes_from_its_step(released, tmp_path, caplog):
    run = shutil.copytree(released / "pet-unfinished", tmp_path / "run")
    settings = json.loads((released / "pet-settings.json").read_text())
    with caplog.at_level(logging.INFO, "pettrack_train"):
        pettrack.train_pet(released / "clips", run, "quick", overrides=settings)
    steps = re.findall(r"[23]D step \d+/\d+(?=:)", caplog.text)
    assert steps == ["2D step 60/60", "3D step 10/20", "3D step 20/20"]
    assert pettrack.Predictor.load(run).species == ("horse",)


def test_stored_horse_run_uses_its_original_encoder(released):
    assert (
        ClhopModel.load(released / "horse-run").pose_model_directory
        == PACKAGED_HORSE_MODEL / "encoder"
    )
    assert compute_model_fingerprint(PACKAGED_HORSE_MODEL / "encoder") == "c9ebb231c9099694"


def test_stored_track_opens_with_all_keypoints(released):
    poses = pettrack.Poses.load(str(released / "track"))
    assert poses.species == ("horse",) and poses.present.all()
    expected = read_keypoint_table(released / "expected/track.csv")
    np.testing.assert_allclose(poses.keypoints_2d.reshape(expected.shape), expected, atol=1e-3)


def get_dataset_options(released):
    return {
        "config": released / "config.yaml",
        "manifest": released / "manifest.yaml",
        "clip_frames": 6,
    }


def test_generate_leaves_finished_dataset_unchanged(released, tmp_path):
    clips = shutil.copytree(released / "clips", tmp_path / "clips")
    before = snapshot_directory(clips)
    pettrack.generate(clips, 12, **get_dataset_options(released))
    assert snapshot_directory(clips) == before
    dataset = pettrack.ShardDataset(clips)
    dataset.verify()
    assert len(dataset) == 12 and dataset.read(11).mask.any()


@pytest.mark.parametrize(
    ("count", "overrides", "missing_shard"),
    [(18, {}, ""), (12, {"seed": 99}, ""), (12, {"size": 77}, ""), (12, {}, "shard-000000.h5")],
)
def test_generate_rejects_extending_older_generator_version(
    released, tmp_path, capfd, count, overrides, missing_shard
):
    clips = shutil.copytree(
        released / "clips", tmp_path / "clips", ignore=shutil.ignore_patterns(missing_shard)
    )
    before = snapshot_directory(clips)
    with pytest.raises(pettrack.PetTrackError):
        pettrack.generate(clips, count, **get_dataset_options(released) | overrides)
    assert re.search("generator version 1.*another --out", capfd.readouterr().err)
    assert snapshot_directory(clips) == before


def test_unfinished_dataset_opens_after_suggested_count(released, tmp_path, capfd):
    clips = shutil.copytree(released / "clips", tmp_path / "clips")
    write_index(clips, read_index(clips).extend_to(24, 6))
    with pytest.raises(pettrack.PetTrackError):
        pettrack.generate(clips, 24, **get_dataset_options(released))
    assert "--count 12 finalize it" in capfd.readouterr().err
    pettrack.generate(clips, 12, **get_dataset_options(released))
    dataset = pettrack.ShardDataset(clips)
    dataset.verify()
    assert len(dataset) == 12 and dataset.info["generator_version"] == 1


def test_stored_manifest_rig_renders(released, tmp_path):
    options = ["--manifest", released / "rigs/manifest.yaml", "--animals", "pony", "--size", 64]
    assert run_cli("generate", "--out", tmp_path, "--count", 1, *options).exit_code == 0
    sample = pettrack.ShardDataset(tmp_path).read(0)
    assert sample.name[0] == "pony" and sample.keypoint_valid.sum() == 61 and sample.mask.any()


def test_shared_a3cf84a_files_match_expected_results(extract_archive, tmp_path):
    if not (archive := REAL_DATA_DIRECTORY.parent / "released" / "a3cf84a.tar.xz").exists():
        pytest.skip("needs the released files of ../shared")
    released = extract_archive(archive)
    for name in ("pet-run", "adapted"):
        options = {"model": released / name, "boxes": released / "boxes.json", "overlays": False}
        result = pettrack.predict(released / "horse.png", tmp_path / name, **options)
        assert_same_predictions(result.entries, released / "expected" / f"{name}.json")
    expected = released / "expected" / "horse-run.csv"
    assert_same_mesh(released / "horse.mp4", released / "horse-run", expected, tmp_path / "horse")
    for name in ("dataset", "clips"):
        pettrack.ShardDataset(released / name).verify()
    for name in ("track", "horse-track"):
        assert pettrack.Poses.load(released / name).present.any()


def test_shared_cad76bd_files_open(extract_archive, tmp_path):
    if not (archive := REAL_DATA_DIRECTORY.parent / "released" / "cad76bd.tar.xz").exists():
        pytest.skip("needs the released files of ../shared")
    released = extract_archive(archive)
    for name in ("views", "clips"):
        dataset = pettrack.ShardDataset(released / name)
        dataset.verify()
        before = snapshot_directory(released / name)
        assert dataset.read(len(dataset) - 1).mask.any()
        assert snapshot_directory(released / name) == before

    for name in ("gait", "horse", "batch/walk"):
        poses = pettrack.Poses.load(released / name)
        expected = read_keypoint_table(released / name / "keypoints.csv")
        np.testing.assert_allclose(poses.keypoints_2d.reshape(expected.shape), expected, atol=1e-2)
        assert np.isfinite(poses.keypoints_world[poses.present]).all()

    for name, key in (("gait", "animals"), ("horse", "horses")):
        (expected,) = json.loads((released / name / "gait.json").read_text())[key]
        (animal,) = pettrack.measure_gait(released / name, tmp_path / name).animals
        assert animal.usual.gait == expected["gait"]
        assert animal.usual.stride_length == pytest.approx(expected["stride_length"], abs=1e-3)

    (outcome,) = pettrack.track_videos([released / "yard"], released / "batch", overlay=False)
    assert outcome.skipped and outcome.status == "done"
