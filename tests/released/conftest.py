"""Files that release 0.1.0 stored."""

import tarfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def extract_archive(tmp_path_factory):
    def extract_into_temp(archive):
        directory = tmp_path_factory.mktemp("released")
        with tarfile.open(archive) as file:
            file.extractall(directory, filter="data")
        return directory

    return extract_into_temp


@pytest.fixture(scope="session")
def released(extract_archive):
    return extract_archive(Path(__file__).with_name("0.1.0.tar.xz"))
