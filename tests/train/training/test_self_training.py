"""Training on several datasets, on unlabelled images, and from an existing model."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import pettrack_train as pettrack
from pettrack_train.data.instance_crops import InstanceCrop, crop_people
from pettrack_train.data.mixture import DatasetMixture, MixtureViewDataset
from pettrack_train.data.real_image_views import STRONG_AUGMENTATION, RealImageViewDataset
from pettrack_train.data.sampling import SampleOrder
from pettrack_train.models.augmentation import Augmentation
from pettrack_train.models.hub import DINOV2, load_pretrained_weights
from pettrack_train.pose.detr_detector import DetrDetector
from pettrack_train.training.pose import self_training
from pettrack_train.training.self_training.pseudo_labels import label_instance, label_with_student
from pettrack_train.training.self_training.unlabelled_images import UnlabelledImages
from support.prediction import run_cli


@pytest.fixture(scope="module")
def image_directory(horse_clips, tmp_path_factory):
    """Three images of a horse, with their boxes in annotations.json."""
    directory = tmp_path_factory.mktemp("images")
    pettrack.export_dataset(horse_clips, directory, "coco", limit=3)
    return directory


@pytest.fixture(scope="module")
def teacher():
    return pettrack.Predictor.load("live").estimator


def format_overrides(overrides):
    return [f"--set={name}={value}" for name, value in overrides.items()]


@pytest.mark.parametrize("seed", range(10))
def test_datasets_are_interleaved_by_weight_in_complete_epochs(seed):
    rng = np.random.default_rng(seed)
    groups = [100 * index + np.arange(rng.integers(1, 30)) for index in range(rng.integers(1, 5))]
    weights = rng.uniform(0.1, 9, len(groups))
    order, splits = SampleOrder(groups, seed, weights.tolist()), np.sort(rng.integers(999, size=30))
    ranges = zip([0, *splits], [*splits, 1000], strict=True)
    keys = [key for start, stop in ranges for key in order.get_keys(start, stop)]
    assert len(set(keys)) == 1000 and set(keys) == set(order.get_keys(0, 1000))
    for group_index, group in enumerate(groups):
        samples = [sample for _, sample in keys if sample // 100 == group_index]
        expected_count = 1000 * weights[group_index] / weights.sum()
        assert len(samples) == pytest.approx(expected_count, abs=len(groups))
        assert np.ptp([samples.count(sample) for sample in group]) <= 1


def test_mixture_uses_one_species_index_for_all_datasets(tiny_dataset, horse_clips):
    mixture = DatasetMixture([tiny_dataset, horse_clips], [1, 3])
    views = MixtureViewDataset(
        mixture, Augmentation(empty=0), 0, size=56, padding=1.2, seed=0, background_bank=2
    )
    keys = mixture.create_sample_order("train", 0).get_keys(0, 16)
    species = Counter(mixture.species[views[key]["species"]] for key in keys if key[1] >= 24)
    assert species == {"horse": 12}


def test_pseudo_labels_stay_correct_under_augmentation(teacher, horse_clips, image_directory):
    sample = pettrack.ShardDataset(horse_clips).read(0)
    images = UnlabelledImages(image_directory, DetrDetector("own", "cpu"))
    instance = label_instance(teacher, images.extract_instances(999)[0], ["horse"])
    is_confident = instance.keypoint_weights > 0
    errors = np.linalg.norm(instance.labels.keypoints_2d - sample.keypoints_2d[0], axis=1)
    assert is_confident.mean() > 0.7
    assert errors[is_confident].mean() / sample.bbox[0, 2] < 0.02

    augmentation = STRONG_AUGMENTATION.replace(patches=0, scene=0, low_resolution=0)
    views = RealImageViewDataset(
        [instance], teacher.model.skeleton, size=168, padding=1.2, seed=0, augmentation=augmentation
    )
    for epoch in range(6):
        view = views[epoch, 0]
        outputs = teacher.run_network(view["image"][None], view["box"][None])
        errors = np.linalg.norm(outputs.peaks[0, :, 0] - view["points"], axis=1)
        errors = errors[view["weights"] > 0]
        assert np.median(errors) < 0.012
        assert np.mean(errors < 0.04) > 0.85  # The network may swap one pair of legs.
        assert np.linalg.norm(outputs.points_3d[0] - view["points_3d"], axis=1).mean() < 0.15


def test_inconsistent_pseudo_labels_get_zero_weight(teacher):
    noise = np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8)
    box = np.array([20.0, 20, 180, 180])
    instance = InstanceCrop.from_image(noise, box, box[None], 168)
    assert not label_instance(teacher, instance, []).keypoint_weights.any()


def test_person_view_is_negative_example_that_keeps_adjacent_animal_box(teacher):
    image, dog_boxes = np.zeros((300, 400, 3), np.uint8), np.array([[200.0, 150, 300, 250]])
    adjacent, overlapping, tiny = [120, 20, 220, 280], [190, 100, 310, 260], [0, 0, 8, 20]
    people = crop_people(image, np.array([adjacent, overlapping, tiny], float), dog_boxes, 999)
    assert len(people) == 1
    augmentation = Augmentation(mirror=0, roll=0, box_jitter=0, scene=0)
    view = RealImageViewDataset(
        people, teacher.model.skeleton, size=130, padding=1, seed=0, augmentation=augmentation
    )[0, 0]
    assert view["present"] == 0 and not view["weights"].any()
    np.testing.assert_allclose(view["boxes"][0] * 260, (160, 130, 260, 230), atol=0.1)


def test_last_rounds_relabel_images_and_resume_to_same_weights(
    tiny_dataset, horse_clips, image_directory, small_overrides, tmp_path, monkeypatch
):
    one_person = np.array([[0, 0, 30, 60.0]]), np.zeros(1), np.ones(1)
    monkeypatch.setattr(DetrDetector, "predict", lambda *_: one_person)
    calls = []

    def label_or_interrupt(network, model, instances):
        calls.append([instance.is_animal for instance in instances])
        if len(calls) == 4:
            raise KeyboardInterrupt
        return label_with_student(network, model, instances)

    monkeypatch.setattr(self_training, "label_with_student", label_or_interrupt)
    changes = {"lora_rank": 2, "joint": True, "batch": 4, "steps_2d": 4, "rounds": 4, "prior_3d": 0}
    overrides = format_overrides(small_overrides | changes | {"photos_from": 0.5})
    command = ["train", "pet", "--data", tiny_dataset, "--data", horse_clips, "--weights", "2,1"]
    command += ["--preset", "quick", *overrides]
    reference, resumed = tmp_path / "reference", tmp_path / "resumed"
    for out, status in ((reference, 0), (resumed, 1), (resumed, 0)):
        assert run_cli(*command, "--unlabelled", image_directory, "--out", out).exit_code == status
    assert calls == [[True, False] * 3] * 5
    actual, expected = (load_file(run / "2d.safetensors") for run in (resumed, reference))
    torch.testing.assert_close(actual, expected, atol=2e-3, rtol=0)
    assert json.loads((reference / "2d.json").read_text())["step"] == 8
    assert "unlabelled was" in run_cli(*command, "--out", reference).output


def test_teacher_improves_small_network_on_its_images(
    tiny_dataset, image_directory, small_overrides, tmp_path
):
    changes = {"batch": 4, "steps_2d": 80, "steps_3d": 1, "rounds": 1, "width": 64, "prior_3d": 0}
    changes |= {"photo_share": 0.5, "photo_weight": 3, "photos_from": 0}
    teacher_options = {"unlabelled": image_directory, "teacher": "live", "detector": "own"}
    pck = {}
    for name, options in (("baseline", {}), ("student", teacher_options)):
        run = pettrack.train_pet(
            tiny_dataset, tmp_path / name, "quick", overrides=small_overrides | changes, **options
        )
        report = pettrack.evaluate(image_directory / "annotations.json", model=run, ap=False)
        pck[name] = report["all"]["pck"]["value"]
    assert pck["student"] > pck["baseline"] + 15


def test_fine_tuning_starts_from_parent_weights_and_adds_species(
    horse_clips, tiny_dataset, small_overrides, tmp_path
):
    overrides = small_overrides | {"lora_rank": 2}
    parent = pettrack.train_pet(horse_clips, tmp_path / "parent", overrides=overrides)
    no_updates = {"rate_2d": 1e-9, "rate_3d": 1e-9, "lora_rate": 1e-9, "steps_2d": 1, "steps_3d": 1}
    child = tmp_path / "child"
    command = ["train", "pet", "--data", tiny_dataset, "--from", parent, "--out", child]
    assert "width cannot be set" in run_cli(*command, "--set", "width=64").output
    assert run_cli(*command, *format_overrides(no_updates)).exit_code == 0
    image = np.random.default_rng(0).integers(256, size=(90, 90, 3), dtype=np.uint8)
    predictors = [pettrack.Predictor.load(run) for run in (parent, child)]
    before, after = (predictor.predict(image, [[5, 5, 70, 60]])[0] for predictor in predictors)
    np.testing.assert_allclose(after.keypoints_2d, before.keypoints_2d, atol=0.01)
    np.testing.assert_allclose(after.rotations, before.rotations, atol=1e-3)
    assert after.score == pytest.approx(before.score, abs=1e-4)
    assert predictors[1].species == ("cat", "dog", "horse")
    parent_datasets = predictors[1].description.sources["2d"]["more_data"]
    assert [dataset["samples"] for dataset in parent_datasets] == [64]


def test_backbone_is_identified_by_weights_not_file_format(trained_run, tmp_path):
    weights = load_pretrained_weights(DINOV2["small"], None)
    torch.save(weights, tmp_path / "same.pth")
    save_file(weights | {"norm.bias": weights["norm.bias"] + 1}, tmp_path / "other.safetensors")
    for model in (trained_run, "live"):
        assert pettrack.Predictor.load(model, backbone=str(tmp_path / "same.pth")).species
        with pytest.raises(pettrack.PetTrackError, match="trained on another backbone"):
            pettrack.Predictor.load(model, backbone=tmp_path / "other.safetensors")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--weights", "1,2"], "a number above 0 for each of 1"),
        (["--weights", "0"], "a number above 0"),
        (["--weights", "a"], "expected comma-separated numbers"),
        (["--teacher", "live"], "requires --unlabelled"),
        (["--from", "missing"], "not a trained model"),
        (["--unlabelled", "missing"], "a directory of images"),
        (["--unlabelled", "no-boxes", "--detector", "own"], "requires the animals' boxes"),
        (["--unlabelled", "no-boxes", "--preset", "paper"], "requires a DINOv2 backbone"),
        (["--augmentations", "missing.yaml"], "cannot read missing.yaml"),
    ],
)
def test_invalid_options_are_named_and_create_no_run(
    tiny_dataset, image_directory, tmp_path, monkeypatch, options, message
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(image_directory / "images", "no-boxes")
    result = run_cli("train", "pet", "--data", tiny_dataset, "--out", "run", *options)
    assert result.exit_code and message in result.output
    assert not Path("run").exists()
