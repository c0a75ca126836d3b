"""Detection without given boxes: DETR, followed by the built-in detection head."""

import json

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file

import pettrack_train as pettrack
from pettrack_train.core.crops import bbox_to_corners, compute_iou
from pettrack_train.data.compositing import Compositor
from pettrack_train.models.hub import DETR, REVISIONS
from pettrack_train.networks.detr import Detr
from pettrack_train.pose.detr_detector import DetrDetector
from support.prediction import REAL_DATA_DIRECTORY, run_cli


@pytest.fixture(scope="module")
def detr():
    return DetrDetector(None, "cpu")


@pytest.fixture(scope="module")
def horse(horse_clips):
    """An image of a rendered horse, and its corner box."""
    dataset = pettrack.ShardDataset(horse_clips)
    sample = dataset.read(0)
    return Compositor(dataset, ())(sample), bbox_to_corners(sample.bbox[0])


@torch.no_grad()
def test_detr_matches_reference_implementation():
    """The expected values come from ``DetrForObjectDetection`` in transformers 4.57.1."""
    blocks = np.random.default_rng(0).normal(size=(1, 3, 5, 7)).astype(np.float32)
    logits, boxes = Detr(None).predict(torch.from_numpy(blocks.repeat(30, 2).repeat(30, 3)))
    expected = [[-4.0711, -3.0067, -5.5229, -3.5663], [-1.6359, -1.8586, -4.1121, -1.9372]]
    np.testing.assert_allclose(logits[0, [0, 50], 17:21], expected, atol=2e-3)
    expected = [[0.0250, 0.7927, 0.0497, 0.1750], [0.1991, 0.1007, 0.3906, 0.1586]]
    np.testing.assert_allclose(boxes[0, [0, 50]], expected, atol=1e-3)


@pytest.mark.parametrize("scale", [1, 5])
def test_detr_localizes_horse_at_any_image_scale(detr, horse, scale):
    image, box = horse
    boxes, animal_scores, _ = detr.predict(image.repeat(scale, 0).repeat(scale, 1))
    assert compute_iou(boxes[animal_scores.argmax()], scale * box) > 0.8


def test_each_animal_is_detected_once_across_both_detectors(horse, monkeypatch):
    image, box = horse
    lower_box, empty_box = box + np.tile([0, len(image)], 2), np.array([0, 0, 20, 20])
    detr_outputs = np.array([box, box + 1, empty_box]), np.array([0.9, 0.8, 0.9]), np.zeros(3)
    monkeypatch.setattr(DetrDetector, "predict", lambda *_: detr_outputs)
    poses = pettrack.Predictor.load("fast").predict(np.vstack([image, image]))
    upper, lower = sorted((bbox_to_corners(pose.bbox) for pose in poses), key=lambda box: box[1])
    assert upper == pytest.approx(box)
    assert compute_iou(lower, lower_box) > 0.6


@pytest.mark.parametrize(
    ("person_score", "height_ratio", "animal_count"),
    [(0.1, 1, 1), (0.9, 1, 0), (0.9, 2.3, 0), (0.9, 6, 1)],
)
def test_builtin_detection_is_rejected_when_it_overlaps_person(
    horse, monkeypatch, person_score, height_ratio, animal_count
):
    image, box = horse
    person_boxes = np.array([[*box[:3], box[1] + height_ratio * (box[3] - box[1])]])
    detr_outputs = person_boxes, np.zeros(1), np.array([person_score])
    monkeypatch.setattr(DetrDetector, "predict", lambda *_: detr_outputs)
    assert len(pettrack.Predictor.load("fast").predict(image)) == animal_count


@pytest.mark.parametrize("shape", [(8, 8), (8, 9000)])
def test_detr_accepts_extreme_image_shapes(detr, shape):
    boxes, animal_scores, _ = detr.predict(np.full((*shape, 3), 90, np.uint8))
    assert np.isfinite(boxes).all()
    assert animal_scores.max() < 0.5


def test_detr_is_downloaded_only_without_boxes_and_detector_option(
    horse_clips, tmp_path, monkeypatch
):
    detr_weights = hf_hub_download(DETR, "model.safetensors", revision=REVISIONS[DETR])

    def download_backbones_only(repository, name, **options):
        if repository == DETR:
            raise ConnectionError
        return hf_hub_download(repository, name, **options)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download_backbones_only)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    images, other_weights = tmp_path / "images", tmp_path / "other.safetensors"
    pettrack.export_dataset(horse_clips, images, "coco", limit=1)
    save_file({"weight": np.zeros(1)}, other_weights)

    def run_predict(name, *options):
        return run_cli("predict", images, "--model", "fast", "--out", tmp_path / name, *options)

    for options, message in (
        ((), "pass that with --detector"),
        (("--detector", other_weights), f"does not contain the weights of {DETR}"),
        (("--detector", tmp_path / "missing"), "no detector weights at"),
    ):
        result = run_predict("rejected", *options)
        assert result.exit_code == 1 and message in result.output
        assert not (tmp_path / "rejected").exists()
    for name, options in {
        "file": ("--detector", detr_weights),
        "builtin": ("--detector", "own"),
        "boxes": ("--boxes", images / "annotations.json"),
    }.items():
        assert run_predict(name, *options).exit_code == 0
        assert len(json.loads((tmp_path / name / "predictions.json").read_text())) == 1


def test_real_animals_are_detected_without_boxes():
    labels = REAL_DATA_DIRECTORY / "animal-pose" / "annotations.json"
    if not labels.exists():
        pytest.skip("needs the real photos of ../shared")
    scores = pettrack.evaluate(labels, model="fast", boxes=False, limit=4, ap=False)["all"]
    assert scores["found"] >= 0.8 * scores["animals"]
    assert scores["pck"]["value"] > 65
