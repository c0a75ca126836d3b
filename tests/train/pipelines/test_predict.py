"""``pettrack predict``, with a stub model."""

import json

import av
import numpy as np
import pytest
from PIL import ExifTags, Image
from pycocotools.coco import COCO

from pettrack_train.errors import PetTrackError
from pettrack_train.pipelines.predict import overlay
from pettrack_train.pipelines.predict import run as prediction
from pettrack_train.pipelines.predict.run import predict
from pettrack_train.visualization.skeletons import LEFT_COLOR, RIGHT_COLOR, draw_skeleton
from support.prediction import (
    SKELETON,
    TemplateModel,
    make_noise_image,
    make_random_coco,
    run_cli,
    write_coco,
)


@pytest.fixture(autouse=True)
def model(monkeypatch):
    model = TemplateModel()
    monkeypatch.setattr(prediction, "load_pose_model", lambda *_: model)
    return model


@pytest.fixture
def image_path(tmp_path):
    (tmp_path / "photos").mkdir()
    Image.fromarray(make_noise_image()).save(tmp_path / "photos/rex.png")
    return tmp_path / "photos/rex.png"


def write_video(path):
    with av.open(str(path), "w", format="mp4") as container:
        stream = container.add_stream("mpeg4", rate=10, width=64, height=48)
        for seed in range(3):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(make_noise_image(seed=seed), "rgb24"))
            )
        container.mux(stream.encode())


def read_entries(directory):
    return json.loads((directory / "predictions.json").read_bytes())


def test_entries_use_category_keypoint_order(tmp_path, model):
    content = make_random_coco(
        np.random.default_rng(0), ["withers", "R_B_Paw", "L_EarBase"], image_count=3
    )
    content["categories"][1]["keypoints"] = ["Nose", "Tail Base", "L_Eye"]
    native = {1: ["withers", "right_back_paw", "left_ear"], 2: ["nose", "tailbase", "left_eye"]}
    labels = write_coco(tmp_path, content)
    predict(tmp_path, tmp_path / "out", boxes=labels)
    entries = read_entries(tmp_path / "out")
    assert [entry["annotation_id"] for entry in entries] == [
        annotation["id"] for annotation in content["annotations"]
    ]
    for entry, annotation in zip(entries, content["annotations"], strict=True):
        for key in ("image_id", "category_id", "bbox"):
            assert entry[key] == annotation[key]
        category, box = content["categories"][entry["category_id"] - 1], np.array(entry["bbox"])
        assert entry["keypoint_names"] == category["keypoints"]
        points = prediction.select_output_sets([], "animal-pose", SKELETON)[None]
        expected_set = points.select_keypoints(native.get(category["id"], native[1]))
        expected = box[:2] + box[2:] * expected_set.blend_keypoints(model.template[:, :2], "dog")
        assert np.reshape(entry["keypoints"], (3, 3))[:, :2] == pytest.approx(expected, abs=1e-3)
        assert np.shape(entry["rotations"]) == (len(SKELETON.joint_names), 4)
    results = COCO(labels).loadRes(str(tmp_path / "out/predictions.json"))
    assert len(results.anns) == len(entries)


def test_single_image_with_boxes_and_no_keypoints(tmp_path):
    content = make_random_coco(np.random.default_rng(0), [], image_count=3)
    labels = write_coco(tmp_path, content)
    result = predict(tmp_path / "images/1.png", tmp_path / "out", boxes=labels, keypoints="ap10k")
    expected = [
        annotation["id"] for annotation in content["annotations"] if annotation["image_id"] == 11
    ]
    assert [entry["annotation_id"] for entry in result.entries] == expected
    assert len(result.entries[0]["keypoints"]) == 3 * 17


def test_annotations_for_another_image_size_are_rejected(tmp_path):
    labels = write_coco(tmp_path, make_random_coco(np.random.default_rng(0), image_count=1))
    Image.fromarray(make_noise_image(100, 200)).save(tmp_path / "images/0.png")
    with pytest.raises(PetTrackError, match="100x200 when upright, but the COCO file says 200x100"):
        predict(tmp_path, tmp_path / "out", boxes=labels)
    assert not (tmp_path / "out").exists()


def test_entries_list_assumed_values(tmp_path, image_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 36
    Image.fromarray(make_noise_image(72, 48)).save(image_path.with_name("exif.jpg"), exif=exif)
    output = run_cli("predict", image_path.parent, "--out", tmp_path / "a").output
    from_exif, without_exif = read_entries(tmp_path / "a")
    assert (from_exif["focal"], from_exif["focal_source"]) == (72, "exif")
    assert (without_exif["focal"], without_exif["focal_source"]) == (80, "diagonal")
    assert without_exif["assumed"] == ["focal", "withers_height", "principal_point"]
    assert "--focal" in output
    options = ("--focal", 900, "--withers-height", 0.3)
    assert (
        "Assumed"
        not in run_cli("predict", image_path.parent, "--out", tmp_path / "b", *options).output
    )
    for entry in read_entries(tmp_path / "b"):
        assert (entry["focal"], entry["withers_height"]) == (900, 0.3)
        assert entry["assumed"] == ["principal_point"]


def test_images_with_same_stem_get_distinct_overlays(tmp_path, image_path):
    (image_path.parent / "2024").mkdir()
    names = {"rex.png", "rex.jpg", "2024/REX.JPG", "rex-2.png", "Zoë & co.png"}
    for name in names:
        Image.fromarray(make_noise_image()).save(image_path.parent / name)
    entries = predict(image_path.parent, tmp_path / "out").entries
    assert {entry["file_name"] for entry in entries} == names
    assert len({entry["overlay"].lower() for entry in entries}) == len(names)
    assert all((tmp_path / "out" / entry["overlay"]).is_file() for entry in entries)


def test_unreadable_image_fails_command_but_keeps_other_results(tmp_path, image_path):
    image_path.with_name("cut.png").write_bytes(image_path.read_bytes()[:900])
    result = run_cli("predict", image_path.parent, "--out", tmp_path / "out")
    assert result.exit_code == 1
    assert "cut.png" in result.stderr
    assert [entry["file_name"] for entry in read_entries(tmp_path / "out")] == ["rex.png"]


def test_non_image_files_are_reported(tmp_path, image_path):
    for name in ("walk.mov", "rex.NEF", ".DS_Store"):
        image_path.with_name(name).touch()
    result = run_cli("predict", image_path.parent, "--out", tmp_path / "out")
    assert result.exit_code == 0
    assert "not images: 'rex.NEF'; 'walk.mov' (export RAW" in result.output


def test_failed_overlay_keeps_all_results(tmp_path, image_path, monkeypatch):
    Image.fromarray(make_noise_image(32, 32)).save(image_path.with_name("odd.png"))
    draw = overlay.draw_overlay
    monkeypatch.setattr(
        overlay,
        "draw_overlay",
        lambda pixels, predictions: 1 / (len(pixels) - 32) and draw(pixels, predictions),
    )
    result = run_cli("predict", image_path.parent, "--out", tmp_path / "out")
    assert (result.exit_code, "overlays/odd.jpg of" in result.stderr) == (1, True)
    assert [entry.get("overlay") for entry in read_entries(tmp_path / "out")] == [
        None,
        "overlays/rex.jpg",
    ]
    assert [path.name for path in (tmp_path / "out/overlays").iterdir()] == ["rex.jpg"]


def test_overlay_error_names_type_and_logs_traceback(tmp_path, image_path, monkeypatch, caplog):
    monkeypatch.setattr(overlay, "draw_overlay", lambda *_: {}["rotations"])
    with caplog.at_level("DEBUG", "pettrack_train"):
        result = predict(image_path, tmp_path / "out")
    assert result.failed_overlays == [f"overlays/rex.jpg of {image_path}: KeyError: 'rotations'"]
    assert "Traceback" in caplog.text and "in save_overlay" in caplog.text


def test_model_error_on_one_image_keeps_other_results(tmp_path, image_path, model):
    def run_out_of_memory(image, *arguments, **options):
        if len(image) > 50:
            raise MemoryError
        return TemplateModel().predict(image, *arguments, **options)

    model.predict = run_out_of_memory
    Image.fromarray(make_noise_image(90, 90)).save(image_path.with_name("large.png"))
    result = predict(image_path.parent, tmp_path / "out")
    assert [entry["file_name"] for entry in read_entries(tmp_path / "out")] == ["rex.png"]
    assert result.skipped == [
        f"the model failed on {image_path.with_name('large.png')}: MemoryError"
    ]


def test_existing_user_files_are_not_modified(image_path):
    before = image_path.read_bytes()
    for out, cause in ((image_path.parent, "is not empty"), (image_path, "is a file")):
        result = run_cli("predict", image_path, "--out", out)
        assert (result.exit_code, cause in result.stderr) == (1, True)
    assert (list(image_path.parent.iterdir()), image_path.read_bytes()) == ([image_path], before)


def test_interrupted_run_leaves_no_output_directory(tmp_path, image_path, model):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    model.predict = raise_interrupt
    assert run_cli("predict", image_path, "--out", tmp_path / "out").exit_code == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.jpg"], "no file or directory gone.jpg"),
        (["walk.bin"], "is a video"),
        (["notes.txt"], "not an image"),
        (["empty"], "no images in empty"),
        (["photos", "--focal", "nan"], "--focal is in pixels"),
        (["photos", "--withers-height", "55"], "--withers-height is in metres"),
        (["photos", "--keypoint-map", "notes.txt"], "needs --boxes"),
        (["photos", "--boxes", "notes.txt"], "notes.txt is not JSON"),
        (["photos", "--boxes", "set/annotations.json"], "relative to that directory"),
        (["photos/rex.png", "--boxes", "set/annotations.json"], "has no annotation for"),
    ],
)
def test_invalid_input_gives_one_line_error(tmp_path, image_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    write_coco(tmp_path / "set", make_random_coco(np.random.default_rng(0), image_count=1))
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("words")
    write_video(tmp_path / "walk.bin")
    result = run_cli("predict", *arguments, "--out", "out")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_keypoints_are_drawn_at_position_in_side_color():
    black = np.zeros((400, 500, 3), np.uint8)
    points = np.array([[40, 300], [450, 50], [np.nan, np.nan], [1e12, -1e12]])
    drawn = draw_skeleton(black, points, ["L_F_Paw", "Right eye", "nose", "tail"], [(0, 2)])
    assert (tuple(drawn[300, 40]), tuple(drawn[50, 450])) == (LEFT_COLOR, RIGHT_COLOR)
    rows, columns = np.nonzero(drawn[:, :250].any(axis=-1))
    assert (columns.mean(), rows.mean()) == pytest.approx((40, 300), abs=0.5)
    assert not black.any()
