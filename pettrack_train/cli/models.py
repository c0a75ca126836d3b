"""``pettrack predict``, ``pettrack evaluate`` and ``pettrack export-model``."""

import json
from pathlib import Path
from typing import Any

import click

from pettrack_train.cli import options
from pettrack_train.errors import PetTrackError

keypoint_map_option = click.option(
    "--keypoint-map",
    type=options.PATH,
    metavar="FILE",
    help="A YAML file that maps your labels' keypoint names to PetTrack's.",
)


@click.command()
@click.argument("source", type=options.PATH, metavar="INPUT")
@options.out
@options.model
@click.option(
    "--keypoints",
    type=options.KEYPOINT_SETS,
    help="Output keypoint set. Default: that of the --boxes file, or else native.",
)
@click.option(
    "--boxes",
    type=options.PATH,
    metavar="COCO.json",
    help="Use this file's boxes; its file names are relative to INPUT.",
)
@keypoint_map_option
@options.focal
@options.withers_height
@click.option("--overlays/--no-overlays", default=True, help="Whether to write overlay images.")
@options.device
@options.backbone
@options.detector
def predict(source: Path, out: Path, **arguments: Any) -> None:
    """Predict 2D and 3D poses in an image or a directory of images."""
    from pettrack_train.pipelines.predict.run import predict

    result = predict(source, out, **arguments)
    for note in result.notes:
        click.echo(note)
    click.echo(
        f"Animals: {len(result.entries)}. Photos: {result.image_count}. Results are in {out}"
    )
    options.print_assumptions({name for entry in result.entries for name in entry["assumed"]})
    _raise_if_failed(
        {
            "these photos were skipped:": result.skipped,
            "these overlays could not be made; their results are kept:": result.failed_overlays,
        }
    )


@click.command()
@click.argument("target", type=options.PATH, metavar="DIR|COCO.json")
@options.model
@options.as_json
@options.limit
@click.option(
    "--split",
    type=options.SPLITS,
    help="The dataset split to score. Default: the samples that the model did not train on.",
)
@options.backgrounds
@click.option(
    "--images",
    type=options.DIRECTORY,
    metavar="DIR",
    help="The root of a COCO file's image paths. Default: that file's directory.",
)
@click.option("--boxes/--no-boxes", default=True, help="Use the COCO boxes instead of detection.")
@click.option(
    "--predictions",
    type=options.PATH,
    metavar="FILE",
    help="Score this COCO results list instead of running a model.",
)
@click.option(
    "--keypoints",
    type=options.KEYPOINT_SETS,
    help="Keypoint set or keypoints file of the 2D scores. Default: that of the annotations.",
)
@keypoint_map_option
@click.option("--ap/--no-ap", default=True, help="Whether to add OKS AP, from pycocotools.")
@options.device
@options.backbone
@options.detector
def evaluate(target: Path, as_json: bool, **arguments: Any) -> None:
    """Score a model on a dataset or on labelled images."""
    from pettrack_train.evaluation.tables import build_report_tables
    from pettrack_train.pipelines.evaluate import evaluate

    report = evaluate(target, **arguments)
    if as_json:
        click.echo(json.dumps(report, indent=1))
    else:
        click.echo("\n\n".join([*map(str, build_report_tables(report)), *report["notes"]]))
    _raise_if_failed({"these photos were not scored:": report.get("skipped", [])})


def _raise_if_failed(errors: dict[str, list[str]]) -> None:
    """Raise one error that lists each non-empty group of ``errors`` under its title."""
    if groups := ["\n  ".join([title, *lines]) for title, lines in errors.items() if lines]:
        raise PetTrackError("\n".join(groups))


@click.command("export-model")
@click.option(
    "--onnx", "out", type=options.PATH, required=True, metavar="FILE", help="A new ONNX file."
)
@options.model
@click.option("--int8/--fp32", default=True, help="Precision of the linear layers. Default: int8.")
@options.backbone
def export_model(out: Path, **arguments: Any) -> None:
    """Export a pose network, with its backbone, as one ONNX file."""
    from pettrack_train.runtime.torch_export import export_model

    export_model(out, **arguments)
    click.echo(f"Wrote {out}")
