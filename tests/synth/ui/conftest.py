import sys

import pytest

from support.jobs import CHECKOUT, run_successfully


@pytest.fixture(scope="session")
def zips(tmp_path_factory):
    """The built extensions, by platform."""
    output_directory = tmp_path_factory.mktemp("dist")
    run_successfully(
        [sys.executable, CHECKOUT / "scripts" / "build-extension.py", "--out", output_directory]
    )
    return {path.stem.rpartition("-")[2]: path for path in output_directory.iterdir()}
