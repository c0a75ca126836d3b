"""Credentials in a source's name never reach a message."""

from pathlib import Path

import pytest

from pettrack_train.core.source_names import redact_source
from support.prediction import run_cli

NAMES = {
    "rtsp://vet:hunter2@host:554/hunter2": "rtsp://host:554",
    "rtsp:/vet:hunter2@host/s": "rtsp://host",
    " RTSP://vet:hunter2@host/s": "RTSP://host",
    "rtsp:\\\\vet:hunter2@host\\s": "rtsp://host",
    "/home/me/rtsp:/vet:hunter2@host/s": "rtsp://host",
    "vet:hunter2@host/s": "host",
    "host/video?password=hunter2": "host",
    "rtsp://vet:p@hunter2@[::1]:554/s": "rtsp://[::1]:554",
    "rtsp://vet:hunter2/x@host/s": "rtsp://<redacted>",
    "rtsp://vet:hunter2": "rtsp://<redacted>",
    "http://host/video?user=vet@clinic.example&password=hunter2": "http://<redacted>",
    "http://host/v.cgi?pwd=P@hunter2": "http://<redacted>",
}


@pytest.mark.parametrize("url", NAMES)
def test_url_is_reduced_to_scheme_and_host(url):
    assert redact_source(url) == NAMES[url]
    assert "hunter2" not in redact_source(Path(url).absolute())


def test_paths_are_unchanged(tmp_path):
    (tmp_path / "12:30@yard.mp4").touch()
    for path in (tmp_path / "12:30@yard.mp4", "missing/dog@2x.mp4", "C:\\clips\\a@b.mp4"):
        assert redact_source(path) == str(path)


@pytest.mark.parametrize("url", ["rtsp:/vet:hunter2@host/s", " vet:hunter2@host/s"])
@pytest.mark.parametrize(
    "command",
    ["live URL", "live a.mp4 URL", "track URL --out out", "predict URL --out out", "inspect URL"],
)
def test_cli_errors_omit_credentials(tmp_path, monkeypatch, command, url):
    monkeypatch.chdir(tmp_path)
    result = run_cli(*(url if word == "URL" else word for word in command.split()))
    assert result.exit_code and "host" in result.stderr and "hunter2" not in result.output
