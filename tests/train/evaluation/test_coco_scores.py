"""PCK, swap rate and OKS AP on COCO files, against independent implementations."""

import json
import math

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as run_lengths
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pettrack_train.errors import PetTrackError
from pettrack_train.evaluation.average_precision import compute_weighted_ap
from pettrack_train.evaluation.coco_scores import POOLED_GROUP, score_coco
from pettrack_train.evaluation.metrics import Bootstrap
from pettrack_train.io.annotations.coco import CocoFile
from pettrack_train.io.annotations.keypoint_sets import keypoint_set
from pettrack_train.pipelines.evaluate import evaluate
from pettrack_train.pipelines.predict.run import predict
from support.prediction import (
    REAL_DATA_DIRECTORY,
    SKELETON,
    TemplateModel,
    make_noisy_results,
    make_random_coco,
    run_cli,
    write_coco,
)

SIGMAS = keypoint_set("animal-pose", None).sigmas


def compute_reference_pck(annotations, results, get_radius, min_visibility=1):
    predicted = {result["annotation_id"]: result["keypoints"] for result in results}
    hits = [
        math.dist(
            record["keypoints"][offset : offset + 2], predicted[record["id"]][offset : offset + 2]
        )
        < get_radius(record)
        for record in annotations
        for offset in range(0, len(record["keypoints"]), 3)
        if record["keypoints"][offset + 2] >= min_visibility
    ]
    return pytest.approx(100 * sum(hits) / len(hits), abs=1e-3)


def run_reference_cocoeval(content, results, category):
    ground_truth = COCO()
    renumbered = [record | {"id": record["id"] + 1} for record in content["annotations"]]
    ground_truth.dataset = content | {"annotations": renumbered}
    ground_truth.createIndex()
    scorer = COCOeval(
        ground_truth, ground_truth.loadRes([dict(record) for record in results]), "keypoints"
    )
    scorer.params.kpt_oks_sigmas, scorer.params.catIds = SIGMAS, [category]
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return scorer


@pytest.mark.parametrize("seed", range(3))
def test_scores_match_reference_implementation(tmp_path, seed):
    rng = np.random.default_rng(seed)
    content = make_random_coco(rng)
    results = make_noisy_results(content, rng, 5)
    report = score_coco(CocoFile.load(write_coco(tmp_path, content)), results)
    pooled = [record for record in content["annotations"] if record["category_id"] != 3]
    assert report[POOLED_GROUP]["pck"]["value"] == compute_reference_pck(
        pooled, results, lambda record: 0.1 * max(record["bbox"][2:])
    )
    aps = [
        100 * run_reference_cocoeval(content, results, category).stats[0] for category in (1, 2, 3)
    ]
    actual = [report["species"][name]["ap"]["value"] for name in ("dog", "cat", "cow")]
    assert actual == pytest.approx(aps, abs=1e-3)
    assert report[POOLED_GROUP]["ap"]["value"] == pytest.approx(np.mean(aps[:2]), abs=1e-3)
    for score in (report["all"]["pck"], report["all"]["ap"]):
        assert 0 < score["low"] < score["value"] < score["high"] < 100


def test_weighted_ap_equals_ap_of_resampled_file():
    rng = np.random.default_rng(0)
    content = make_random_coco(rng, species=["dog"])
    results = make_noisy_results(content, rng, 7)
    scorer = run_reference_cocoeval(content, results, 1)
    matches = [record | {"image_id": record["image_id"] - 9} for record in scorer.evalImgs[:12]]
    image_counts = rng.multinomial(12, [1 / 12] * 12)

    def repeat_records(records, key):
        return [
            record | {key: 100 * copy + record[key]}
            for record in records
            for copy in range(image_counts[record[key] - 10])
        ]

    annotations = repeat_records(content["annotations"], "image_id")
    resampled = content | {
        "images": repeat_records(content["images"], "id"),
        "annotations": [record | {"id": index} for index, record in enumerate(annotations)],
    }
    expected = run_reference_cocoeval(resampled, repeat_records(results, "image_id"), 1).stats[0]
    assert compute_weighted_ap(matches, image_counts[None], scorer.params.recThrs) == pytest.approx(
        100 * expected
    )


def test_bootstrap_resamples_images_not_keypoints():
    hits = np.tile([0.0, 1.0], 200)
    independent = Bootstrap.from_groups(np.arange(400)).estimate_ratio(hits, np.ones(400))
    assert independent["high"] - independent["low"] == pytest.approx(2 * 1.96 * 0.5 / 20, rel=0.15)
    clustered = Bootstrap.from_groups(np.arange(400) % 100).estimate_ratio(hits, np.ones(400))
    assert clustered["high"] - clustered["low"] == pytest.approx(2 * 1.96 * 0.5 / 10, rel=0.15)


def test_swap_rate_counts_only_left_right_swaps(tmp_path):
    rng = np.random.default_rng(0)
    content = make_random_coco(rng)
    coco, exact = CocoFile.load(write_coco(tmp_path, content)), make_noisy_results(content, rng, 0)
    flip = list(keypoint_set("animal-pose", None).flip_index)

    def compute_scores(transform):
        results = [
            entry | {"keypoints": transform(np.reshape(entry["keypoints"], (-1, 3)))}
            for entry in exact
        ]
        report = score_coco(coco, results)["all"]
        return [report[key]["value"] for key in ("swap_rate", "pck", "ap")]

    assert compute_scores(lambda points: points) == [0, 100, 100]
    assert compute_scores(lambda points: points[flip])[0] == 100
    assert compute_scores(lambda points: points + 500) == [0, 0, 0]
    assert compute_scores(lambda points: points * np.nan) == [0, 0, 0]


@pytest.mark.parametrize("mask_format", ["file", "polygon", "runs", "compressed", "area"])
@pytest.mark.parametrize(("name", "threshold"), [("badja", 0.2), ("stanford-extra", 0.15)])
def test_mask_sets_score_visible_keypoints_by_mask_area(tmp_path, name, threshold, mask_format):
    rng = np.random.default_rng(0)
    content = make_random_coco(rng, keypoint_set(name, None).names, image_count=4)
    mask = np.zeros((100, 200), np.uint8, order="F")
    mask[:, :9] = 1
    Image.fromarray(mask * 255).save(tmp_path / "mask.png")
    segmentation = {
        "polygon": [[0, 0, 9, 0, 9, 100, 0, 100]],
        "runs": {"size": [100, 200], "counts": [0, 900, 19100]},
        "compressed": {"size": [100, 200], "counts": run_lengths.encode(mask)["counts"].decode()},
    }.get(mask_format)
    for image in content["images"]:
        image |= {
            "clip": f"clip{image['id'] % 2}",
            "mask_file": mask_format == "file" and "mask.png",
        }
    for annotation in content["annotations"]:
        annotation |= {"segmentation": segmentation, "area": 900 if mask_format == "area" else 5000}
    results = make_noisy_results(content, rng, 4)
    report = score_coco(CocoFile.load(write_coco(tmp_path, content)), results, ap=False)
    odd_image_annotations = [record for record in content["annotations"] if record["image_id"] % 2]
    expected = compute_reference_pck(
        odd_image_annotations, results, lambda _: threshold * 30, min_visibility=2
    )
    assert report["clips"]["clip1"]["pck"]["value"] == expected
    assert bool(report["notes"]) == (mask_format == "area")


def test_entries_without_ids_match_by_iou(tmp_path):
    rng = np.random.default_rng(0)
    content = make_random_coco(rng)
    results = make_noisy_results(content, rng, 0)
    for result in results:
        del result["annotation_id"]
        result["category_id"] = 1
        result["bbox"] = np.add(result["bbox"], rng.uniform(-5, 5, 4)).tolist()
    results[0]["bbox"] = [500, 500, 50, 50]
    report = score_coco(CocoFile.load(write_coco(tmp_path, content)), results[::-1])
    counts = [record["num_keypoints"] for record in content["annotations"]]
    assert (report["boxes"], report["all"]["found"]) == ("found", len(counts) - 1)
    assert report["all"]["pck"]["value"] == pytest.approx(100 - 100 * counts[0] / sum(counts), 1e-4)
    assert report["species"]["cat"]["ap"]["value"] == 100


@pytest.mark.parametrize("keypoints", [None, "native", "animal-pose"])
@pytest.mark.parametrize("boxes", [True, False])
def test_stored_predictions_score_like_model(tmp_path, keypoints, boxes):
    content = make_random_coco(np.random.default_rng(0))
    for annotation in content["annotations"][::2]:
        annotation["bbox"] = [40, 20, 100, 60]
        points = keypoint_set("animal-pose", SKELETON).blend_keypoints(TemplateModel.template)
        annotation["keypoints"] = (points * (100, 50, 0) + (55, 30, 2)).ravel().tolist()
    labels, model = write_coco(tmp_path, content), TemplateModel()
    source, box_file = (tmp_path, labels) if boxes else (tmp_path / "images", None)
    predict(
        source, tmp_path / "out", model=model, boxes=box_file, keypoints=keypoints, overlays=False
    )
    stored = ("evaluate", labels, "--predictions", tmp_path / "out/predictions.json")
    model_report = evaluate(labels, model=model, boxes=boxes)
    assert model_report["all"]["pck"]["value"] > 0
    assert json.loads(run_cli(*stored, "--json").stdout) == model_report
    assert f"{model_report['species']['cow']['pck']['value']:.1f} (" in run_cli(*stored).stdout


def test_predictions_for_other_annotations_are_rejected(tmp_path):
    rng = np.random.default_rng(0)
    content = make_random_coco(rng)
    coco, results = (
        CocoFile.load(write_coco(tmp_path, content)),
        make_noisy_results(content, rng, 1),
    )
    with pytest.raises(PetTrackError, match="prediction 1: its annotation_id 0 is repeated"):
        score_coco(coco, [results[0], results[0]])
    with pytest.raises(PetTrackError, match="none of the predictions is for an image"):
        score_coco(coco, [{"image_id": 999}])


@pytest.mark.skipif(
    not REAL_DATA_DIRECTORY.is_dir(), reason="the annotated images are not next to the checkout"
)
@pytest.mark.parametrize("name", ["animal-pose", "badja", "stanford-extra"])
def test_public_sets_use_their_published_pck_rule(name):
    path = REAL_DATA_DIRECTORY / name / "annotations.json"
    content = json.loads(path.read_bytes())
    masks = {image["id"]: image.get("mask_file") for image in content["images"]}

    def compute_radius(annotation):
        if name == "animal-pose":
            return 0.1 * max(annotation["bbox"][2:])
        area = np.count_nonzero(
            Image.open(REAL_DATA_DIRECTORY / name / masks[annotation["image_id"]])
        )
        return (0.2 if name == "badja" else 0.15) * math.sqrt(area)

    results = make_noisy_results(content, np.random.default_rng(0), 18)
    report = score_coco(CocoFile.load(path), results, ap=False)
    assert report["keypoint_set"] == name
    assert report["all"]["pck"]["value"] == compute_reference_pck(
        content["annotations"], results, compute_radius
    )
