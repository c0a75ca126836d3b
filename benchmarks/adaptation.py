"""Measure the accuracy gain of `pettrack adapt` on real images and video.

    python benchmarks/adaptation.py photos COCO.json [--species cat] [--labelled]
    python benchmarks/adaptation.py walks COCO.json [--clips 3]

`photos` runs two-fold cross-validation on one species, and scores with the annotated boxes. The
adaptation uses the labels only with --labelled. `walks` adapts on each video's frames and tracks
that video; its label file is that of `walks.py`. Intervals are 95%, from a paired bootstrap.
"""

import argparse
import runpy
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import pettrack_train as pettrack
from pettrack_train.evaluation.metrics import Bootstrap
from pettrack_train.io.image_inputs import list_annotated_inputs
from pettrack_train.models.description import ModelDescription
from pettrack_train.models.packaged import find_model
from pettrack_train.training.adaptation.adapt import adapt_to_images, load_teacher
from pettrack_train.training.adaptation.inputs import AdaptationImage, read_coco_images


def read_labelled_images(path: Path, species: str) -> list[AdaptationImage]:
    """Return the images of the COCO file ``path`` that have keypoint labels of ``species``."""
    coco = pettrack.CocoFile.load(path)
    annotations = tuple(
        annotation
        for annotation in coco.annotations
        if annotation.category.name == species and annotation.keypoints[:, 2].any()
    )
    inputs = list_annotated_inputs(path.parent, replace(coco, annotations=annotations))
    return list(read_coco_images(inputs, ModelDescription.load(find_model(None)).skeleton))


def count_correct_keypoints(
    predictor: pettrack.Predictor, images: list[AdaptationImage]
) -> np.ndarray:
    """Count, for each image, the keypoints within 0.1 of their box's longer side."""
    counts = np.zeros(len(images))
    for index, item in enumerate(images):
        poses = predictor.predict(item.image, [label.bbox for label in item.labels])
        for pose, label in zip(poses, item.labels, strict=True):
            errors = label.keypoints.blend_keypoints(pose.keypoints_2d, pose.species) - label.points
            counts[index] += (np.linalg.norm(errors, axis=1) <= 0.1 * max(label.bbox[2:])).sum()
    return counts


def cross_validate(
    images: list[AdaptationImage],
    adapt_model: Callable[[list[AdaptationImage]], pettrack.Predictor],
) -> np.ndarray:
    """Count each image's correct keypoints with the model adapted on the other of two folds."""
    folds = np.array_split(np.random.default_rng(0).permutation(len(images)), 2)
    counts = np.zeros(len(images))
    for training_fold, test_fold in (folds, folds[::-1]):
        predictor = adapt_model([images[index] for index in training_fold])
        test_images = [images[index] for index in test_fold]
        counts[test_fold] = count_correct_keypoints(predictor, test_images)
    return counts


def print_change(name: str, before: np.ndarray, after: np.ndarray, totals: np.ndarray) -> None:
    """Print the counts ``before`` and ``after`` as percentages of ``totals``, and their change."""
    bootstrap = Bootstrap.from_groups(np.arange(len(totals)))
    change = bootstrap.estimate_ratio(100 * (after - before), totals)
    old, new = (100 * counts.sum() / totals.sum() for counts in (before, after))
    print(f"{name}: {old:.1f} before, {new:.1f} after; change {change}", flush=True)


def benchmark_images(
    options: argparse.Namespace, settings: pettrack.AdaptSettings, temp_directory: Path
) -> None:
    """Print the cross-validated PCK@0.1."""
    images = read_labelled_images(options.labels, options.species)
    original = find_model(options.model)

    def adapt_model(fold: list[AdaptationImage]) -> pettrack.Predictor:
        start_time, directory = time.monotonic(), Path(tempfile.mkdtemp(dir=temp_directory))
        fold = fold if options.labelled else [AdaptationImage(item.image) for item in fold]
        teacher = load_teacher(None)
        result = adapt_to_images(fold, original, teacher, directory, settings, start_time)
        print(result, f"in {time.monotonic() - start_time:.0f} s", flush=True)
        return pettrack.Predictor.load(directory)

    totals = [
        sum(np.isfinite(label.points[:, 0]).sum() for label in item.labels) for item in images
    ]
    before = count_correct_keypoints(pettrack.Predictor.load(original), images)
    print_change("PCK@0.1", before, cross_validate(images, adapt_model), np.array(totals))


def benchmark_walks(
    options: argparse.Namespace, settings: pettrack.AdaptSettings, temp_directory: Path
) -> None:
    """Print the leg accuracy on videos, each tracked by a model that was adapted on it."""
    walks, counts = runpy.run_path(str(Path(__file__).with_name("walks.py"))), []
    clips = list(walks["iter_labelled_clips"](options.labels))
    for video, ground_truth, sides in clips[: options.clips]:
        adapted = temp_directory / video.stem
        pettrack.adapt(video, adapted, model=options.model, settings=settings)
        for index, model in enumerate((options.model, adapted)):
            result = pettrack.track(video, adapted / str(index), model=model, overlay=False)
            counts.append(walks["count_best_track_errors"](result.poses, ground_truth, sides))
        print(video.stem, *counts[-2:], flush=True)
    before, after = np.array(counts[::2]).T, np.array(counts[1::2]).T
    print_change("Legs", before[0], after[0], before[1])
    print_change("Swapped", before[2], after[2], before[3])


def main() -> None:
    """Run the benchmark that the command line selects."""
    benchmarks = {"photos": benchmark_images, "walks": benchmark_walks}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--model", default="live")
    parser.add_argument("--species", default="cat")
    parser.add_argument("--labelled", action="store_true")
    parser.add_argument("--clips", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=pettrack.AdaptSettings().minutes)
    options = parser.parse_args()
    settings = pettrack.AdaptSettings(minutes=options.minutes)
    with tempfile.TemporaryDirectory() as temp_directory:
        benchmarks[options.benchmark](options, settings, Path(temp_directory))


if __name__ == "__main__":
    main()
