"""DeepLabCut tables, and the images that ``adapt`` reads from a user's directory."""

import numpy as np
import pytest
from PIL import Image

from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.dlc import DlcLabels
from pettrack_train.training.adaptation.inputs import read_adaptation_images
from support.prediction import SKELETON, make_exact_coco, make_noise_image, write_coco

HEADER = "scorer,,,me,me,me,me\nbodyparts,,,nose,nose,poll,poll\ncoords,,,x,y,x,y\n"
TABLE = HEADER + "labeled-data,walk,0.png,1.5,2,3,4\nlabeled-data,walk,1.png,5,6.25,,\n"
EXPECTED_KEYPOINTS = {
    "labeled-data/walk/0.png": [[[1.5, 2], [3, 4]]],
    "labeled-data/walk/1.png": [[[5, 6.25], [np.nan, np.nan]]],
}
TABLE_VARIANTS = {
    "semicolons": TABLE.replace(",", ";").encode(),
    "decimal commas": TABLE.replace(",", ";").replace(".5", ",5").replace(".2", ",2").encode(),
    "tabs in UTF-16": TABLE.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "a title": f"sep=,\nMy labels\n\n{TABLE},,,,,,\n".encode("utf-8-sig"),
    "spaces and capitals": TABLE.replace(",", ", ").replace("coords", "Coords").encode(),
    "one path column": TABLE.replace(",,,", ",").replace(",walk,", "\\walk\\").encode(),
    "a row twice": f"{TABLE}labeled-data,walk,0.png,1.5,2,NaN,NaN\n".encode(),
}


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, int):
        Image.fromarray(make_noise_image(seed=content)).save(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.fixture
def read_images(caplog):
    """A function that returns the images that ``adapt`` reads, and the warnings that it logs."""

    def read(source, labels=None, **options):
        caplog.clear()
        images = list(read_adaptation_images(source, labels, SKELETON, 9, **options))
        return images, "\n".join(caplog.messages)

    return read


def get_first_x_by_seed(images):
    seeds = {make_noise_image(seed=seed).tobytes(): seed for seed in range(4)}
    return {
        seeds[image.image.tobytes()]: [label.points[0, 0] for label in image.labels]
        for image in images
    }


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_table_loads_in_spreadsheet_variants(tmp_path, variant):
    table = DlcLabels.load(str(write_file(tmp_path / "a.csv", TABLE_VARIANTS[variant])))
    assert table.names == ("nose", "poll")
    np.testing.assert_equal(table.keypoints_by_image, EXPECTED_KEYPOINTS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("6.25", '"1,234"'), "line 5 has '1,234'"),
        (TABLE.replace("6.25", "6.250.125"), "line 5 has '6.250.125'"),
        (TABLE.replace("6.25", ""), "line 5 has only one of x and y for 'nose'"),
        (TABLE.replace("6.25", "6,25,7"), "line 5 has 9 cells"),
        (TABLE[:-4], "line 5 has 5 cells"),
        (TABLE.replace("poll", "nose"), "column 6 repeats the x of 'nose'"),
        (TABLE.replace("walk", "trôt").encode("cp1252"), "not UTF-8"),
        ("", "must start with the rows"),
    ],
    ids=range(8),
)
def test_ambiguous_table_is_rejected_with_cause(tmp_path, text, message):
    with pytest.raises(PetTrackError, match=message):
        DlcLabels.load(write_file(tmp_path / "a.csv", text))


@pytest.mark.parametrize("directory", [".", "labeled-data/walk"])
def test_same_file_name_in_two_videos_keeps_separate_labels(read_images, tmp_path, directory):
    write_file(tmp_path / "labeled-data/walk/0.png", 0)
    write_file(tmp_path / "labeled-data/trot/0.png", 1)
    rows = TABLE.replace("walk,1.png", "trot,0.png") + "labeled-data,gone,0.png,7,7,7,7\n"
    images, notes = read_images(
        tmp_path, write_file(tmp_path / directory / "CollectedData.csv", rows)
    )
    assert get_first_x_by_seed(images) == {0: [1.5], 1: [5]}
    assert notes.startswith("Skipped: there is no file 'labeled-data/gone/0.png'")


@pytest.mark.parametrize("directory", ["labeled-data/walk", "labeled-data/renamed", "copy"])
def test_missing_frame_is_reported_and_not_matched_to_another_video(
    read_images, tmp_path, directory
):
    write_file(tmp_path / directory / "0.png", 0)
    write_file(tmp_path / "labeled-data/trot/1.png", 1)
    images, notes = read_images(
        tmp_path, write_file(tmp_path / directory / "CollectedData_me.csv", TABLE)
    )
    assert get_first_x_by_seed(images) == {0: [1.5], 1: []}
    assert "1.png'" in notes


def test_conflicting_rows_of_one_image_are_both_used(read_images, tmp_path):
    write_file(tmp_path / "0.png", 0)
    images, notes = read_images(
        tmp_path, write_file(tmp_path / "a.csv", TABLE.replace("1.png", "0.png"))
    )
    assert get_first_x_by_seed(images) == {0: [1.5, 5]}
    assert "several rows" in notes


def test_custom_keypoint_names_are_ignored_or_mapped(read_images, tmp_path):
    for seed in (0, 1):
        write_file(tmp_path / f"{seed}.png", seed)
    labels = write_file(tmp_path / "a.csv", TABLE.replace("nose", "LH_hock"))
    images, notes = read_images(tmp_path, labels)
    assert get_first_x_by_seed(images) == {0: [3], 1: []}
    assert "LH_hock: left_hock" in notes
    images, _ = read_images(
        tmp_path, labels, keypoint_map=write_file(tmp_path / "m.yaml", "LH_hock: left_hock")
    )
    assert get_first_x_by_seed(images) == {0: [1.5], 1: [5]}
    dominant_indices = images[0].labels[0].keypoints.weights.argmax(axis=1)
    assert [SKELETON.keypoint_names[index] for index in dominant_indices] == ["left_hock", "poll"]


def test_unreadable_image_does_not_affect_others(read_images, tmp_path):
    labels = write_coco(tmp_path, make_exact_coco(["nose", "poll"]))
    write_file(tmp_path / "images/1.png", "cut")
    write_file(tmp_path / "broken.jpg", "cut")
    write_file(tmp_path / "more.png", 0)
    images, notes = read_images(tmp_path, labels)
    assert [len(image.labels) for image in images] == [1, 1, 0]
    assert (notes.count("1.png"), notes.count("broken.jpg")) == (1, 1)
    with pytest.raises(PetTrackError, match=r"broken\.jpg is not an image"):
        read_images(tmp_path / "broken.jpg")


def test_labels_without_any_existing_image_are_rejected(read_images, tmp_path):
    write_file(tmp_path / "other.png", 0)
    with pytest.raises(PetTrackError, match="there is no file"):
        read_images(tmp_path, write_file(tmp_path / "a.csv", TABLE))
