"""Commands on installs without optional dependencies, error reporting, and the demo."""

import json
import logging
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import pettrack_train
from pettrack_train.demo.steps import run_demo
from pettrack_train.errors import PetTrackError
from support.prediction import make_noisy_results, make_random_coco, run_cli, write_coco

TRAIN_EXTRA = ["torch", "cv2", "scipy", "pycocotools", "lightning", "timm", "albumentations"]
DEMO_OPTIONS = {"samples": 12, "test_samples": 3, "size": 96, "device": "cpu"}
TRAINING_OVERRIDES = {"size": 56, "steps_2d": 4, "steps_3d": 4, "batch": 2, "rounds": 1}
TRAINING_OVERRIDES |= {"cached_views": 8, "validation_views": 2, "background_bank": 4}


def run_without_modules(modules, *arguments):
    code = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({modules!r})); "
        "runpy.run_module('pettrack_train', run_name='__main__')"
    )
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_help_and_inspect_work_without_extras(tiny_dataset, tmp_path):
    blocked_modules = [*TRAIN_EXTRA, "pandas", "bpy"]
    inspect_arguments = ("inspect", tiny_dataset, "--sheet", tmp_path / "sheet.png")
    for arguments in (
        ["--help"],
        ["train", "pet", "--help"],
        ["generate", "--help"],
        inspect_arguments,
    ):
        result = run_without_modules(blocked_modules, *arguments)
        assert result.returncode == 0, result.stderr


def test_missing_extra_error_names_the_extra(tiny_dataset, tmp_path):
    out = ("--out", tmp_path / "out")
    for blocked_modules, extra, arguments in (
        (TRAIN_EXTRA, "train", ("train", "pet", "--data", tiny_dataset, *out)),
        (TRAIN_EXTRA, "train", ("demo", *out)),
        (TRAIN_EXTRA, "run", ("track", tmp_path / "a.mp4", *out)),
        (["tables"], "dlc", ("export", tiny_dataset, "--format", "dlc", *out)),
    ):
        result = run_without_modules(blocked_modules, *arguments)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert f'pip install ".[{extra}]"' in result.stderr
        assert not (tmp_path / "out").exists()


def test_pck_evaluation_works_without_train_extra(tmp_path):
    rng = np.random.default_rng(0)
    content = make_random_coco(rng)
    (tmp_path / "results.json").write_text(json.dumps(make_noisy_results(content, rng, 0)))
    options = ("--predictions", tmp_path / "results.json", "--no-ap", "--json")
    result = run_without_modules(TRAIN_EXTRA, "evaluate", write_coco(tmp_path, content), *options)
    assert json.loads(result.stdout)["all"]["pck"]["value"] == 100


def test_every_public_name_loads():
    for name in pettrack_train.__all__:
        assert getattr(pettrack_train, name).__name__.rpartition(".")[2] == name


def test_uncreatable_output_directory_is_reported(tiny_dataset, tmp_path):
    (tmp_path / "file").touch()
    result = run_cli("export", tiny_dataset, "--format", "yolo", "--out", tmp_path / "file" / "out")
    assert (result.exit_code, "Not a directory" in result.stderr) == (1, True)


def test_malformed_or_unknown_override_is_reported(tiny_dataset, tmp_path):
    command = ("train", "pet", "--data", tiny_dataset, "--out", tmp_path / "run", "--set")
    assert "is not NAME=VALUE" in run_cli(*command, "batch").stderr
    assert "did you mean batch" in run_cli(*command, "bach=4").stderr


def test_demo_rejects_non_empty_directory(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert "is not empty" in run_cli("demo", "--out", tmp_path).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_demo_resumes_and_produces_usable_model(tmp_path, monkeypatch, caplog):
    out = tmp_path / "<b>demo & co"

    def interrupt_at_scoring(record):
        if "Scoring" in record.getMessage():
            raise KeyboardInterrupt

    logger = logging.getLogger(run_demo.__module__)
    caplog.set_level(logging.INFO, logger.name)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(logger, "filters", [interrupt_at_scoring])
        run_demo(out, **DEMO_OPTIONS, overrides=TRAINING_OVERRIDES)
    output_paths = [
        *out.glob("*/*.safetensors"),
        *out.glob("*/*.h5"),
        out / "predictions/predictions.json",
    ]
    modification_times = [path.stat().st_mtime_ns for path in output_paths]
    report = run_demo(out, **DEMO_OPTIONS, overrides=TRAINING_OVERRIDES)
    assert [path.stat().st_mtime_ns for path in output_paths] == modification_times
    with pytest.raises(PetTrackError, match="a demo with other settings"):
        run_demo(out, **DEMO_OPTIONS)

    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(report.read_text())
    assert (tags.count("img"), tags.count("table"), tags.count("b")) == (2 + 3, 3, 0)

    labels, predictions = out / "photos/annotations.json", out / "predictions/predictions.json"
    model_scores = json.loads(run_cli("evaluate", labels, "--model", out / "run", "--json").stdout)
    stored_scores = json.loads(
        run_cli("evaluate", labels, "--predictions", predictions, "--json").stdout
    )
    assert model_scores["all"]["pck"] == stored_scores["all"]["pck"]
    result = run_cli("predict", labels.parent, "--model", out / "run", "--out", out / "x")
    assert result.exit_code == 0
