"""Console output and error reporting that all commands share."""

import os
import subprocess

import pytest

from pettrack_train.pipelines import inspection
from support.jobs import PETTRACK
from support.prediction import run_cli


def test_redirected_output_escapes_characters_outside_its_encoding(tiny_dataset, tmp_path):
    out = tmp_path / "Błyskawica"
    command = [*PETTRACK, "export", tiny_dataset, "--format", "coco", "--limit", "1", "--out", out]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252:surrogateescape"}
    result = subprocess.run(command, capture_output=True, env=environment, check=False)
    assert result.returncode == 0, result.stderr
    assert b"B\\u0142yskawica" in result.stdout


@pytest.mark.parametrize("options", [[], ["--debug"]])
def test_traceback_is_printed_only_with_debug(options, tmp_path):
    result = run_cli(*options, "inspect", tmp_path / "missing")
    assert result.exit_code == 1 and "is not a dataset" in result.stderr
    assert ("Traceback" in result.stderr) == bool(options)


def test_missing_windows_runtime_is_reported_in_one_line(monkeypatch, tiny_dataset):
    def fail_to_import(*_, **__):
        raise ImportError("DLL load failed while importing onnxruntime_pybind11_state")

    monkeypatch.setattr(inspection, "inspect_dataset", fail_to_import)
    (line,) = run_cli("inspect", tiny_dataset).stderr.splitlines()
    assert "Visual C++ Redistributable" in line
