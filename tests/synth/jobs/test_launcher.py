"""How commands find Blender, and ``pettrack install-blender``."""

import json
import os
import sys

import pytest

from pettrack_synth.utils import launcher
from pettrack_synth.utils.errors import SynthError
from support.interpreters import get_blender_python
from support.jobs import (
    PETTRACK,
    SCRIPT,
    build_generate_command,
    run_expecting_failure,
    run_successfully,
)


@pytest.fixture
def bin_directory(tmp_path, monkeypatch):
    """The only directory on PATH. The private environment does not exist."""
    directory = tmp_path / "bin"
    directory.mkdir()
    monkeypatch.setenv("PATH", str(directory))
    monkeypatch.setenv(launcher.ENVIRONMENT_VARIABLE, str(tmp_path / "private"))
    return directory


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def write_mock_blender(path, missing_requirements=()):
    info = launcher.BlenderInfo("3.13", "", list(missing_requirements))
    return write_script(path, f"echo '{launcher.PROBE_PREFIX}{json.dumps(vars(info))}'")


def write_mock_environment():
    environment = launcher.get_private_environment()
    write_mock_blender(environment.python)
    environment.marker_path.touch()
    return str(environment.python)


def test_search_order_is_option_then_path_then_private_environment(bin_directory, tmp_path):
    private_python = write_mock_environment()
    assert launcher.find_blender()[0] == private_python
    path_blender = write_mock_blender(bin_directory / "blender")
    assert launcher.find_blender()[0] == path_blender
    requested_blender = write_mock_blender(tmp_path / "my blender")
    assert launcher.find_blender(requested_blender)[0] == requested_blender


def test_old_blender_on_path_does_not_hide_private_environment(bin_directory):
    cause = "this is Blender 3.4.1; 4.2 or newer is required"
    write_script(bin_directory / "blender", f"echo 'Error: {cause}' >&2; exit 1")
    with pytest.raises(SynthError, match=f"pettrack install-blender.*{cause}"):
        launcher.find_blender()
    private_python = write_mock_environment()
    assert launcher.find_blender()[0] == private_python


def test_blender_without_libraries_names_install_command(bin_directory):
    blender = write_mock_blender(bin_directory / "blender", ["PyYAML"])
    with pytest.raises(SynthError, match=f"lacks PyYAML.*install-blender --blender {blender}"):
        launcher.find_blender(blender)


def test_only_blender_engines_need_blender(bin_directory, output_directory):
    (error_line,) = run_expecting_failure(
        build_generate_command(output_directory, "--engine", "cycles")
    ).splitlines()
    assert "pettrack install-blender" in error_line
    assert not output_directory.exists()
    assert "holds 1 sample" in run_successfully(build_generate_command(output_directory, count=1))


def test_rig_import_without_blender_names_install_command(bin_directory, tmp_path):
    (tmp_path / "dog.glb").touch()
    output = run_expecting_failure(
        [*PETTRACK, "assets", "add", tmp_path / "dog.glb", "--name", "rex"]
    )
    assert "pettrack install-blender" in output


def test_failed_installation_is_not_used_and_is_retried(bin_directory, tmp_path):
    environment = launcher.get_private_environment()
    python = write_script(tmp_path / "python", f'exec "{get_blender_python()}" "$@"')
    log_path = tmp_path / "uv.log"
    create_venv = (
        f'echo "$1" >> "{log_path}"; [ "$1" = venv ] && /bin/mkdir -p "$3/bin" '
        f'&& /bin/cp "{python}" "$3/bin/python" && exit'
    )
    uv = write_script(tmp_path / "uv", f"{create_venv}\necho connection lost; exit 1")
    command = [sys.executable, SCRIPT, "--as-installer", uv]
    assert "connection lost" in run_expecting_failure(command)
    assert environment.python.exists()
    with pytest.raises(SynthError, match="pettrack install-blender"):
        launcher.find_blender()

    write_script(tmp_path / "uv", f"{create_venv}\nexit 0")
    for _ in range(2):
        assert run_successfully(command).splitlines()[-1] == str(environment.python)
    assert log_path.read_text().split() == ["venv", "pip", "venv", "pip"]
    assert launcher.find_blender()[0] == str(environment.python)

    (tmp_path / "libXi.so.6").touch()
    output = run_expecting_failure(command, env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})
    assert "libXi.so.6" in output
    assert "libxi6" in output
    assert not environment.is_complete


def test_installer_without_python_names_conda_programs(bin_directory, tmp_path):
    uv = write_script(tmp_path / "uv", "exit 2")
    assert "micromamba, mamba, conda" in run_expecting_failure(
        [sys.executable, SCRIPT, "--as-installer", uv]
    )
