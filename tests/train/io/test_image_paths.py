"""Resolution of the image paths in annotation files."""

import time

import pytest

from pettrack_train.core.messages import collect_notes
from pettrack_train.io.images.directory import ImageDirectory
from pettrack_train.io.images.path_matching import match_path_suffixes

RESOLVABLE = {
    "backslashes": {"Images\\A.jpg": "images/a.jpg"},
    "server path": {"/data/upload/3/a.jpg": "images/a.jpg", "images/b.jpg": "images/b.jpg"},
    "parent directories": {"../../media/upload/1/a.jpg": "images/a.jpg"},
    "drive letter": {"C:\\me\\d1\\0.jpg": "d1/0.jpg", "C:\\me\\d2\\0.jpg": "d2/0.jpg"},
    "URL": {"/data/local-files/?d=my%20dogs/a%20b.jpg": "my dogs/a b.jpg"},
    "base names": {"a.jpg": "dogs/a.jpg", "b.jpg": "cats/b.jpg"},
    "relative to parent": {"images/a.jpg": "a.jpg"},
}
UNRESOLVABLE = {
    "deleted, same name elsewhere": (["d2/0.jpg"], ["d1/0.jpg", "d2/1.jpg"]),
    "deleted directory": (["data/d2/0.jpg"], ["data/d1/0.jpg"]),
    "deleted directory on server": (["/srv/data/d2/0.jpg"], ["data/d1/0.jpg"]),
    "two files match": (["0.jpg"], ["d1/0.jpg", "d2/0.jpg"]),
    "two paths match": (["d1/0.jpg", "d2/0.jpg"], ["0.jpg"]),
    "invalid names": (["x" * 5000, ".", "/"], ["0.jpg"]),
}


def resolve_names(directory, names, files):
    for file in files:
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        (directory / file).touch()
    with collect_notes() as notes:
        resolved = ImageDirectory(directory).resolve_paths(names)
    assert set(resolved.errors) == set(names) - set(resolved.paths)
    return {name: str(path.relative_to(directory)) for name, path in resolved.paths.items()}, notes


@pytest.mark.parametrize("case", RESOLVABLE)
def test_foreign_paths_resolve(tmp_path, case):
    paths, notes = resolve_names(tmp_path, RESOLVABLE[case], RESOLVABLE[case].values())
    assert paths == RESOLVABLE[case]
    assert len(notes) == (case != "backslashes")


def test_note_is_logged_as_warning_by_default(tmp_path, caplog):
    (tmp_path / "a.jpg").touch()
    ImageDirectory(tmp_path).resolve_paths(["/upload/a.jpg"])
    (record,) = caplog.records
    assert record.levelname == "WARNING" and "'/upload/a.jpg'" in record.message


@pytest.mark.parametrize("case", UNRESOLVABLE)
def test_path_never_resolves_to_another_image(tmp_path, case):
    assert resolve_names(tmp_path, *UNRESOLVABLE[case]) == ({}, [])


def test_file_is_assigned_only_to_best_matching_path(tmp_path):
    paths, _ = resolve_names(
        tmp_path / "a", ["0.jpg", "1.jpg", "gone/0.jpg"], ["0.jpg", "old/1.jpg"]
    )
    assert paths == {"0.jpg": "0.jpg"}
    paths, _ = resolve_names(
        tmp_path / "d1", ["d1/0.jpg", "d2/0.jpg", "d2/1.jpg"], ["0.jpg", "1.jpg"]
    )
    assert paths == {"d1/0.jpg": "0.jpg"}


def test_many_equal_base_names_match_in_linear_time():
    files = {f"/srv/clips/{index}/img0.jpg": f"{index}/img0.jpg" for index in range(5000)}
    start = time.process_time()
    assert match_path_suffixes(files, files.values(), {}).files == files
    assert time.process_time() - start < 5
