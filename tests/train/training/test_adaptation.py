"""Adapting a model to images, video and a few labels."""

import itertools
import json
import runpy
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import pettrack_train as pettrack
from pettrack_train import AdaptSettings, PetTrackError, Predictor, adapt
from pettrack_train.io.video.reader import sample_frames
from pettrack_train.models.packaged import find_model
from pettrack_train.training.adaptation.inputs import (
    AdaptationImage,
    AnimalLabel,
    read_adaptation_images,
)
from pettrack_train.training.adaptation.instances import collect_instances
from pettrack_train.training.self_training import pseudo_labels
from support.prediction import run_cli
from support.without_torch import run_cli_without_torch


@pytest.fixture(scope="module")
def original(trained_run):
    return Predictor.load(trained_run, device="cpu")


@pytest.fixture(scope="module")
def image_directory(label_cache, tmp_path_factory):
    """Six renders on green, with COCO labels of AP-10K's keypoints, some of which are blends."""
    directory = tmp_path_factory.mktemp("images")
    keypoint_set = pettrack.keypoint_set("ap10k", label_cache.skeleton)
    images, annotations = [], []
    for index in label_cache.arrays["sample"][label_cache.is_untruncated][:6].tolist():
        sample = label_cache.dataset.read(index)
        background = Image.new("RGBA", (96, 96), (70, 120, 60, 255))
        image = Image.alpha_composite(background, Image.fromarray(sample.image))
        image.save(directory / f"{index}.png")
        points = keypoint_set.blend_keypoints(sample.keypoints_2d[0])
        keypoints = np.column_stack([points, np.full(17, 2)])
        images.append({"id": index, "file_name": f"{index}.png"})
        record = {"bbox": sample.bbox[0].tolist(), "keypoints": keypoints.ravel().tolist()}
        annotations.append({"id": index + 1, "image_id": index, "category_id": 1} | record)
    categories = [{"id": 1, "name": "dog", "keypoints": keypoint_set.names}]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (directory / "labels.json").write_text(json.dumps(content))
    return directory


def write_video(path, frames, rotation=0):
    with av.open(str(path), "w") as container:
        height, width = frames[0].shape[:2]
        options = {"qmin": "1", "qmax": "1"}
        stream = container.add_stream("mpeg4", 10, options, width=width, height=height)
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("first_statement", ["pettrack_train.adapt", "pass"])
def test_adapt_is_function_and_module_path_in_either_import_order(first_statement):
    program = f"""
import pettrack_train
{first_statement}
import pettrack_train.adapt.run
from pettrack_train.adapt.run import adapt
assert callable(adapt) and pettrack_train.adapt is pettrack_train.adapt.run.adapt is adapt
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_labels_reduce_2d_error_and_original_model_is_unchanged(
    trained_run, original, image_directory, tmp_path
):
    original_files = read_all_files(trained_run)
    settings = AdaptSettings(views=96, steps=100, batch=6, rate=5e-3)
    labels = image_directory / "labels.json"
    result = adapt(image_directory, tmp_path, model=trained_run, labels=labels, settings=settings)
    assert (result.animals, result.labelled_animals) == (6, 6)
    assert read_all_files(trained_run) == original_files

    adapted, errors = Predictor.load(tmp_path, device="cpu"), []
    for item in read_adaptation_images(image_directory, labels, original.skeleton, 1):
        (label,) = item.labels
        poses = [model.predict(item.image, [label.bbox])[0] for model in (original, adapted)]
        points = [label.keypoints.blend_keypoints(pose.keypoints_2d) for pose in poses]
        errors.append(np.linalg.norm(points - label.points, axis=-1).mean(axis=-1))
    original_error, adapted_error = np.mean(errors, axis=0)
    assert adapted_error < 0.7 * original_error


def test_command_adapts_to_video_repeatedly_and_result_runs_without_torch(
    trained_run, image_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(pseudo_labels, "MIN_PEAK_PROBABILITY", 0)  # The model is never confident.
    paths = sorted(image_directory.glob("*.png"))
    write_video(
        tmp_path / "clip.mp4", [np.array(Image.open(path).convert("RGB")) for path in paths]
    )
    first, second = tmp_path / "first", tmp_path / "second"

    def run_adapt(model, out):
        limits = ["--pictures", 3, "--views", 8, "--steps", 2, "--detector", "own"]
        return run_cli("adapt", tmp_path / "clip.mp4", "--model", model, "--out", out, *limits)

    assert "of which labelled: 0" in run_adapt(trained_run, first).output
    assert run_adapt(first, second).exit_code == 0
    history = Predictor.load(second).description.adaptations
    assert len(history) == 2 and history[0]["trusted_points"] > 0
    result = run_adapt(first, first)
    assert result.exit_code == 1 and "is not empty" in result.output

    options = ["--model", second, "--detector", "own", "--out", tmp_path / "predictions"]
    result = run_cli_without_torch("predict", paths[0], *options)
    assert result.returncode == 0, result.stderr


def test_video_frames_are_sampled_evenly_and_rotated_upright(tmp_path):
    frames = np.zeros((9, 32, 48, 3), np.uint8)
    frames[:, :16, 32:] = (25 * np.arange(1, 10))[:, None, None, None]
    write_video(tmp_path / "clip.mp4", frames, rotation=90)
    sampled = list(sample_frames(tmp_path / "clip.mp4", 3))
    assert [frame.shape for frame in sampled] == [(48, 32, 3)] * 3
    brightness = [frame[4:12, 4:12].mean() for frame in sampled]
    np.testing.assert_allclose(brightness, [25, 125, 225], atol=5)


def test_directory_gives_frames_of_all_videos_beside_its_images(label_cache, tmp_path):
    def count_heights(max_count):
        items = read_adaptation_images(tmp_path, None, label_cache.skeleton, max_count)
        return Counter(len(item.image) for item in items)

    (tmp_path / "day2").mkdir()
    write_video(tmp_path / "a.mp4", np.zeros((9, 32, 48, 3), np.uint8))
    write_video(tmp_path / "day2" / "b.mp4", np.zeros((9, 48, 48, 3), np.uint8))
    assert count_heights(6) == {32: 3, 48: 3}
    Image.new("RGB", (64, 64)).save(tmp_path / "c.png")
    assert count_heights(9) == {64: 1, 32: 4, 48: 4}


def test_deeplabcut_labels_give_same_points_as_coco(
    trained_run, original, image_directory, tmp_path
):
    coco_labels = image_directory / "labels.json"
    item = next(read_adaptation_images(image_directory, coco_labels, original.skeleton, 1))
    names, points = item.labels[0].keypoints.names, item.labels[0].points.copy()
    Image.fromarray(item.image).save(tmp_path / "img0.png")
    points[3] = np.nan
    rows = [
        ["scorer", "", "", *["me"] * 68],
        ["individuals", "", "", *["rex"] * 34, *["absent"] * 34],
        ["bodyparts", "", "", *np.repeat(names, 2), *np.repeat(names, 2)],
        ["coords", "", "", *["x", "y"] * 34],
        ["labeled-data", "clip", "img0.png", *points.ravel(), *[""] * 34],
    ]
    labels = tmp_path / "CollectedData_me.csv"
    labels.write_text("\n".join(",".join(map(str, row)).replace("nan", "") for row in rows))
    (dlc_item,) = read_adaptation_images(tmp_path, labels, original.skeleton, 5)
    (label,) = dlc_item.labels
    np.testing.assert_array_equal(label.points, points)
    settings = AdaptSettings(views=8, steps=2, batch=2)
    result = adapt(tmp_path, tmp_path / "out", model=trained_run, labels=labels, settings=settings)
    assert result.labelled_animals == 1


def test_native_keypoints_are_fitted_to_blended_labels(label_cache):
    rng = np.random.default_rng(0)
    blend = pettrack.keypoint_set("ap10k", label_cache.skeleton).weights
    points, labels = rng.uniform(0, 99, (blend.shape[1], 2)), rng.uniform(0, 99, (17, 2))
    labels[0] = np.nan
    fitted, is_labelled = pseudo_labels.fit_to_labels(points, blend, labels)
    np.testing.assert_allclose((blend @ fitted)[1:], labels[1:], atol=1e-6)
    np.testing.assert_allclose(fitted[~is_labelled], points[~is_labelled], atol=1e-9)
    assert not is_labelled[blend[0].argmax()]
    assert is_labelled[blend[1:].argmax(axis=1)].all()


def test_adapting_packaged_model_preserves_detector_and_3d_accuracy(horse_clips, tmp_path):
    images, adapted = tmp_path / "images", tmp_path / "adapted"
    pettrack.export_dataset(horse_clips, images, "coco", limit=1)
    settings = AdaptSettings(steps=6, batch=4)
    result = adapt(images, adapted, model="live", detector="own", settings=settings)
    assert result.trusted_points > 55
    old, new = (load_file(model / "2d.safetensors") for model in (find_model("live"), adapted))
    changed = {name for name in old if not torch.equal(old[name], new[name])}
    assert {name.partition(".")[0] for name in changed} == {"backbone", "head"}
    assert not any("whole" in name for name in changed)
    scores = pettrack.evaluate(horse_clips, model=adapted, limit=2)["all"]
    assert scores["pa_mpjpe_percent"]["value"] < 5


def test_time_limit_stops_labelling_and_training(
    trained_run, original, image_directory, tmp_path, monkeypatch
):
    """The fake clock advances by one second on each call."""
    clock = SimpleNamespace(monotonic=itertools.count().__next__)
    for module in ("adaptation.adapt", "adaptation.instances", "module"):
        monkeypatch.setattr(f"pettrack_train.training.{module}.time", clock)
    options = {"model": trained_run, "labels": image_directory / "labels.json"}
    settings = AdaptSettings(minutes=1, steps=1000, batch=2)
    result = adapt(image_directory, tmp_path / "a", settings=settings, **options)
    assert 5 < result.steps_taken < 30 and clock.monotonic() < 65
    with pytest.raises(PetTrackError, match="raise --minutes"):
        adapt(image_directory, tmp_path / "b", settings=AdaptSettings(minutes=0.01), **options)
    box_label = AnimalLabel(np.array([4, 4, 30, 30]))
    images = [AdaptationImage(np.zeros((40, 40, 3), np.uint8), (box_label,))] * 9
    assert len(collect_instances(original, images, [], 84, deadline=clock.monotonic() + 4)) == 3


@pytest.mark.parametrize(
    ("source", "labels", "message"),
    [
        ("missing", None, "no such file or directory"),
        ("corrupt.mp4", None, "is not an image"),
        ("blank.png", None, "finds no animal"),
        ("blank.png", "corrupt.csv", "not a DeepLabCut label file"),
        ("blank.png", "wings.csv", "has no 'wing'"),
        ("blank.png", "labels.h5", r"pass the \.csv"),
    ],
)
def test_invalid_input_is_rejected_and_creates_no_output(tmp_path, source, labels, message):
    Image.new("RGB", (64, 64)).save(tmp_path / "blank.png")
    for name in ("corrupt.mp4", "corrupt.csv"):
        (tmp_path / name).write_text("invalid content")
    (tmp_path / "wings.csv").write_text(
        "scorer,a,a\nbodyparts,wing,wing\ncoords,x,y\nblank.png,1,2"
    )
    labels = labels and tmp_path / labels
    with pytest.raises(PetTrackError, match=message):
        adapt(tmp_path / source, tmp_path / "out", model="live", teacher="live", labels=labels)
    assert not (tmp_path / "out").exists()


def test_benchmark_scores_each_image_with_model_adapted_on_other_fold(image_directory, monkeypatch):
    benchmark = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "adaptation.py"))
    images = benchmark["read_labelled_images"](image_directory / "labels.json", "dog")
    training_folds, test_folds = [], []

    def record_training_fold(fold):
        training_folds.append({item.path for item in fold})

    def record_test_fold(predictor, fold):
        test_folds.append({item.path for item in fold})
        return np.full(len(fold), len(training_folds))

    cross_validate = benchmark["cross_validate"]
    monkeypatch.setitem(cross_validate.__globals__, "count_correct_keypoints", record_test_fold)
    assert sorted(cross_validate(images, record_training_fold)) == [1, 1, 1, 2, 2, 2]
    assert training_folds == test_folds[::-1]
    assert not training_folds[0] & training_folds[1]
