"""Compare two datasets by the real-photo PCK of a network trained on each, over several seeds.

    python benchmarks/likeness_training.py train DATA WORK/old --labels COCO.json
    python benchmarks/likeness_training.py train NEW_DATA WORK/new --labels COCO.json
    python benchmarks/likeness_training.py table WORK/old WORK/new --labels COCO.json

The network is the `quick` preset on a frozen DINOv2-S at 168 px, with one cached view of each
render, so that a run takes minutes of one core. It is scored on annotated boxes.
Intervals are 95%, from a paired bootstrap over photos. They exclude the variance between seeds,
whose scores are listed. The held-out photos are those of `likeness.py`.
"""

import argparse
from pathlib import Path

import numpy as np

import pettrack_train as pettrack
from pettrack_train.evaluation.coco_scores import (
    POOLED_SPECIES,
    match_annotated_set,
    score_keypoints,
)
from pettrack_train.evaluation.detections import parse_detections
from pettrack_train.evaluation.metrics import Bootstrap
from pettrack_train.io.annotations.coco import CocoFile
from pettrack_train.pipelines.evaluate import predict_coco
from pettrack_train.pose.detr_detector import DetrDetector
from pettrack_train.pose.estimator import Estimator

SETTINGS = {
    "size": 168,
    "cached_views": 4000,
    "views_per_sample": 1,
    "steps_2d": 1000,
    "rounds": 1,
    "validation_views": 12,
    "background_bank": 256,
    "steps_3d": 1,
    "prior_3d": 0,
}


def train_models(options: argparse.Namespace) -> None:
    """Train with each seed, and store each animal's counts of correct and scored keypoints."""
    coco = CocoFile.load(options.labels)
    for seed in options.seeds:
        run = pettrack.train_pet(
            options.data,
            options.out / f"seed-{seed}",
            "quick",
            overrides=SETTINGS | dict(pair.split("=", 1) for pair in options.set),
            backgrounds=options.backgrounds,
            workers=0,
            seed=seed,
        )
        model = pettrack.Predictor(
            Estimator.load(run, "cpu", None, quantize=False), DetrDetector(None, "cpu")
        )
        keypoint_set = match_annotated_set(coco, model.skeleton)
        entries = predict_coco(model, coco, options.labels.parent)
        detections = parse_detections(entries, coco, keypoint_set, model.skeleton)
        results = score_keypoints(coco, detections, keypoint_set, options.labels.parent)
        np.save(options.out / f"seed-{seed}.npy", [results.correct.sum(1), results.scored.sum(1)])


def print_table(options: argparse.Namespace) -> None:
    """Print PCK by species as Markdown."""
    coco = CocoFile.load(options.labels)
    old, new = (
        np.array([np.load(directory / f"seed-{seed}.npy") for seed in options.seeds])
        for directory in (options.old, options.new)
    )
    names = sorted(image.file_name for image in coco.images)
    image_indices = np.array(
        [names.index(annotation.image.file_name) for annotation in coco.annotations]
    )
    species = np.array([annotation.category.name for annotation in coco.annotations])
    bootstrap, scored = Bootstrap.from_groups(image_indices), old[0, 1]
    improvement = 100 * (new - old)[:, 0].mean(0)

    def format_seed_scores(runs: np.ndarray, rows: np.ndarray) -> str:
        scores = 100 * runs[:, 0] @ rows / (scored @ rows)
        return f"{scores.mean():.1f} ({', '.join(f'{score:.1f}' for score in scores)})"

    def format_change(rows: np.ndarray) -> str:
        estimate = bootstrap.estimate_ratio(improvement * rows, scored * rows)
        return "{value:+.1f} ({low:+.1f} to {high:+.1f})".format(**estimate)

    print("| Species | Animals | Old (seeds) | New (seeds) | Change | On held-out photos |")
    print("|---|--:|--:|--:|--:|--:|")
    for group in (*np.unique(species)[:, None], POOLED_SPECIES):
        rows = np.isin(species, group)
        cells = [
            ", ".join(group),
            str(rows.sum()),
            format_seed_scores(old, rows),
            format_seed_scores(new, rows),
        ]
        print(
            "|",
            " | ".join(
                [*cells, format_change(rows), format_change(rows & (image_indices % 2 == 1))]
            ),
            "|",
        )


def main() -> None:
    """Run one subcommand."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    steps = parser.add_subparsers(required=True)
    for name, step, directories in (
        ("train", train_models, ("data", "out")),
        ("table", print_table, ("old", "new")),
    ):
        command = steps.add_parser(name, help=step.__doc__)
        command.set_defaults(step=step)
        for directory in directories:
            command.add_argument(directory, type=Path)
        command.add_argument("--labels", type=Path, required=True, help="real photos, as COCO")
        command.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
        if step is train_models:
            command.add_argument("--backgrounds", type=Path, action="append", default=[])
            command.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    options.step(options)


if __name__ == "__main__":
    main()
