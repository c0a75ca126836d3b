"""Staged outputs never overwrite user files, and a killed job does not block the next."""

import subprocess
import sys

import pytest

from pettrack_train.errors import PetTrackError
from pettrack_train.io import output
from pettrack_train.io.derived_outputs import write_derived_outputs

JOB_SCRIPT = """
import sys
from pettrack_train.io import output
with getattr(output, sys.argv[1])(sys.argv[2]) as staging:
    (staging / "partial" if staging.is_dir() else staging).write_text("partial")
    print(flush=True)
    sys.stdin.read()
"""


def list_names(directory):
    return sorted(path.name for path in directory.rglob("*"))


@pytest.mark.parametrize("function_name", ["create_output_directory", "create_output_file"])
def test_running_job_is_protected_and_killed_job_is_cleaned_up(
    tmp_path, monkeypatch, function_name
):
    monkeypatch.setattr(output, "_LOCK_TIMEOUT_SECONDS", 0)
    out, create_output = tmp_path / "out", getattr(output, function_name)
    command = [sys.executable, "-c", JOB_SCRIPT, function_name, out]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdout.readline()
        names_while_running = list_names(tmp_path)
        with pytest.raises(PetTrackError, match="another job is writing"), create_output(out):
            pass
        assert list_names(tmp_path) == names_while_running
        job.kill()
        job.wait()
    with create_output(str(out)) as staging:
        (staging / "complete" if staging.is_dir() else staging).write_text("complete")
    assert list_names(tmp_path) == (
        ["complete", "out"] if function_name == "create_output_directory" else ["out"]
    )


def test_system_files_are_ignored_but_user_files_are_not(tmp_path):
    system_files = [".DS_Store", "._.DS_Store", "Thumbs.db", "desktop.ini"]
    for name in system_files:
        (tmp_path / name).touch()
    with output.create_output_directory(tmp_path) as staging:
        (staging / ".notes").touch()
    assert list_names(tmp_path) == sorted([*system_files, ".notes"])
    with pytest.raises(PetTrackError, match=r"not empty \(it contains .notes\)"):
        output.require_empty_directory(tmp_path)


def test_failed_job_leaves_no_files(tmp_path):
    with (
        pytest.raises(KeyboardInterrupt),
        output.create_output_directory(tmp_path / "out") as staging,
    ):
        (staging / "partial").touch()
        raise KeyboardInterrupt
    assert list_names(tmp_path) == []


def test_staging_directory_is_not_reused_without_file_locks(tmp_path, monkeypatch):
    def raise_unsupported(*_):
        raise OSError(524, "no locks here")

    monkeypatch.setattr(output.FileLock, "acquire", raise_unsupported)
    with output.create_output_directory(tmp_path) as staging:
        (staging / "complete").touch()
        with pytest.raises(PetTrackError, match="exists"), output.create_output_directory(tmp_path):
            pass
    assert list_names(tmp_path) == ["complete"]


def test_failed_writer_names_exception_type_and_logs_traceback(tmp_path, caplog):
    def write_overlay(directory):
        (directory / "overlay.mp4").touch()
        raise KeyError("rotations")

    writers = {"the overlay": write_overlay, "the table": lambda path: (path / "a.csv").touch()}
    with caplog.at_level("DEBUG", "pettrack_train"):
        errors = write_derived_outputs(tmp_path, writers)
    assert errors == ["the overlay could not be written: KeyError: 'rotations'"]
    assert "Traceback" in caplog.text and "in write_overlay" in caplog.text
    assert list_names(tmp_path) == ["a.csv"]
