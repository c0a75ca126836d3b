"""COCO files as labelling tools export them."""

import json

import numpy as np
import pytest

from pettrack_train.io.annotations.coco import CocoFile
from pettrack_train.pipelines import evaluate as evaluation
from pettrack_train.pipelines.evaluate import evaluate
from pettrack_train.pipelines.predict.run import predict
from support.prediction import SKELETON, TemplateModel, make_exact_coco, run_cli, write_coco


@pytest.fixture
def content():
    return make_exact_coco(SKELETON.keypoint_names)


def compute_keypoint_bbox(annotation):
    points = np.reshape(annotation["keypoints"], (-1, 3))[:, :2]
    return [*points.min(axis=0), *np.ptp(points, axis=0)]


def summarize_report(report):
    return report["all"]["animals"], report["all"]["pck"]["value"], report["all"]["ap"]["value"]


def predict_entries(source, out, **options):
    return predict(source, out, model=TemplateModel(), overlays=False, **options).entries


@pytest.mark.parametrize("boxes", [True, False])
def test_label_studio_rectangle_and_keypoints_merge_into_one_annotation(tmp_path, content, boxes):
    content["categories"][0]["name"] = "default"
    content["categories"].append({"id": 0, "name": "horse"})
    for annotation in list(content["annotations"]):
        rectangle = {key: annotation[key] for key in ("image_id", "bbox")}
        content["annotations"].insert(
            0, rectangle | {"id": 50 + annotation["id"], "category_id": 0}
        )
        annotation["bbox"] = np.round(compute_keypoint_bbox(annotation)).tolist()
    labels = write_coco(tmp_path, content)
    report = evaluate(labels, model=TemplateModel(), boxes=boxes)
    assert (summarize_report(report), list(report["species"])) == ((3, 100, 100), ["horse"])
    assert "joined to the rectangle" in report["notes"][0]
    entries = predict_entries(tmp_path, tmp_path / "out", boxes=labels)
    assert [entry["bbox"] for entry in entries] == [[50, 25, 100, 50]] * 3


def test_annotation_inside_unrelated_box_is_not_merged(tmp_path, content):
    content["categories"].append({"id": 0, "name": "sofa"})
    content["annotations"][0]["bbox"] = compute_keypoint_bbox(content["annotations"][0])
    content["annotations"] += [
        {"id": 50, "image_id": 0, "category_id": 0, "bbox": [0, 0, 200, 100]},
        {"id": 51, "image_id": 1, "category_id": 0, "bbox": [48, 23, 104, 54]},
    ]
    coco = CocoFile.load(str(write_coco(tmp_path, content)))
    assert (len(coco.annotations), coco.notes) == (5, ())


def test_empty_box_is_computed_from_keypoints_or_reported(tmp_path, content):
    first, second, _ = content["annotations"]
    first["bbox"] = []
    second |= {
        "bbox": [60, 30, 0, 0],
        "keypoints": [60, 30, 2] + [0] * (len(first["keypoints"]) - 3),
    }
    coco = CocoFile.load(write_coco(tmp_path, content))
    assert [annotation.id for annotation in coco.annotations] == [0, 2]
    assert coco.annotations[0].bbox.tolist() == compute_keypoint_bbox(first)
    assert "1 in 'images/1.png'" in coco.notes[-1]


@pytest.mark.parametrize("boxes", [True, False])
def test_duplicate_image_is_scored_once(tmp_path, content, boxes):
    content["images"] += [content["images"][0], content["images"][1] | {"id": 9}]
    content["annotations"].append(content["annotations"][1] | {"id": 9, "image_id": 9})
    labels = write_coco(tmp_path, content)
    report = evaluate(labels, model=TemplateModel(), boxes=boxes)
    assert (report["photos"], *summarize_report(report)) == (3, 3, 100, 100)
    assert "listed twice and taken as one: 'images/1.png'" in report["notes"][0]


def test_duplicate_image_entries_keep_their_annotations(tmp_path, content):
    content["images"].append(content["images"][1] | {"id": 9})
    other = {"id": 9, "image_id": 9, "bbox": [0, 0, 40, 40]}
    content["annotations"].append(content["annotations"][1] | other)
    labels = write_coco(tmp_path, content)
    entries = predict_entries(tmp_path / "images/1.png", tmp_path / "out", boxes=labels)
    assert [(entry["annotation_id"], entry["image_id"]) for entry in entries] == [(1, 1), (9, 9)]


def test_missing_image_is_reported_and_others_are_scored(tmp_path, content, monkeypatch):
    labels = write_coco(tmp_path, content)
    (tmp_path / "images/1.png").unlink()
    monkeypatch.setattr(evaluation, "load_pose_model", lambda *_: TemplateModel())
    result = run_cli("evaluate", labels, "--json")
    assert summarize_report(json.loads(result.stdout)) == (2, 100, 100)
    assert (result.exit_code, "no file 'images/1.png'" in result.stderr) == (1, True)
    assert len(predict_entries(tmp_path, tmp_path / "out", boxes=labels)) == 2


def test_foreign_absolute_paths_resolve_in_evaluate_and_predict(tmp_path, content):
    labels = write_coco(tmp_path, content)
    for image in content["images"]:
        image["file_name"] = f"D:\\server\\upload\\7\\{image['id']}.png"
    labels.write_text(json.dumps(content))
    assert summarize_report(evaluate(labels, model=TemplateModel())) == (3, 100, 100)
    predict_entries(tmp_path, tmp_path / "out")
    assert summarize_report(evaluate(labels, predictions=tmp_path / "out/predictions.json")) == (
        3,
        100,
        100,
    )
    (entry,) = predict_entries(tmp_path / "images/2.png", tmp_path / "one", boxes=labels)
    assert entry["annotation_id"] == 2
