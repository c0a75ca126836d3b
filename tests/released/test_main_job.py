"""Train, predict, adapt and track on stored files, without rendering."""

import json
import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import Image

import pettrack_train as pettrack
from support.prediction import run_cli


def run_cli_successfully(*arguments):
    result = run_cli(*arguments)
    assert result.exit_code == 0, result.output
    return result.output


def test_lora_training_and_adaptation_run_on_stored_dataset(released, tmp_path):
    settings = json.loads((released / "pet-settings.json").read_text())
    settings |= {"lora_rank": 2, "joint": True, "steps_2d": 2, "steps_3d": 2, "rounds": 2}
    options = [f"--set={name}={value}" for name, value in settings.items()]
    options += ["--unlabelled", released / "photos", "--detector", "own"]
    assert "step 4/4" in run_cli_successfully(
        "train", "pet", "--data", released / "clips", "--out", tmp_path / "a", *options
    )
    options = [
        "--labels",
        released / "photos/annotations.json",
        "--model",
        tmp_path / "a",
        "--steps",
        2,
    ]
    assert "Steps: 2" in run_cli_successfully(
        "adapt", released / "photos", "--out", tmp_path / "b", *options
    )


def test_predict_detects_horse_in_heic_photo(released, tmp_path):
    (photo,) = (released / "photos" / "images").iterdir()
    pillow_heif.from_pillow(Image.open(photo)).save(tmp_path / "a.HEIC", quality=95)
    (entry,) = pettrack.predict(tmp_path / "a.HEIC", tmp_path / "out", model="live").entries
    (label,) = pettrack.CocoFile.load(released / "photos/annotations.json").annotations
    assert entry["species"] == "horse" and entry["bbox"] == pytest.approx(label.bbox, abs=10)
    scores = pettrack.evaluate(released / "photos/annotations.json", model="live")["all"]
    assert scores["pck"]["value"] > 90 and scores["ap"]["value"] > 60


def test_horse_command_runs_without_warnings(released, tmp_path):
    command = [
        sys.executable,
        "-m",
        "pettrack_train",
        "horse",
        released / "horse.mp4",
        "--out",
        tmp_path,
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
    assert "not used: it has too few beats" in result.stdout
    assert (tmp_path / "overlay.mp4").stat().st_size > 5000
    dataset = pettrack.ShardDataset(released / "clips")
    ground_truth = [dataset.read(index).keypoints_2d for index in range(6)]
    assert (
        np.median(np.linalg.norm(pettrack.Poses.load(tmp_path).keypoints_2d - ground_truth, axis=3))
        < 3
    )
