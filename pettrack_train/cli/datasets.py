"""``pettrack inspect`` and ``pettrack export``."""

import json
import textwrap
from pathlib import Path
from typing import Any

import click

from pettrack_train.cli import options


@click.command("inspect")
@click.argument("dataset", type=options.PATH, metavar="DIR")
@click.option(
    "--sheet", type=options.PATH, metavar="FILE.png", help="Write a contact sheet to this new file."
)
@click.option("--sheet-samples", default=24, metavar="N", help="Samples on the sheet. Default: 24.")
@click.option("--labels/--no-labels", default=True, help="Whether the sheet shows skeletons.")
@options.as_json
def inspect(dataset: Path, as_json: bool, **kwargs: Any) -> None:
    """Verify a dataset's checksums, and print its statistics."""
    from pettrack_train.pipelines.inspection import DamagedDatasetError, inspect_dataset

    try:
        _print_statistics(
            inspect_dataset(dataset, **kwargs), as_json, kwargs["sheet"], "all intact"
        )
    except DamagedDatasetError as error:
        if error.statistics:
            _print_statistics(
                error.statistics, as_json, kwargs["sheet"], "counting intact ones only"
            )
        raise


def _print_statistics(
    stats: dict[str, Any], as_json: bool, sheet: Path | None, status: str
) -> None:
    if as_json:
        click.echo(json.dumps(stats, indent=1))
        return
    low, median, high = stats["box_side_percentiles_5_50_95"]
    lines = {
        "samples": f"{stats['samples']:,} of {stats['size'][0]}x{stats['size'][1]} px from seed "
        f"{stats['seed']}, {stats['validation_samples']:,} of them for validation",
        "shards": f"{stats['shards']:,}, {stats['bytes'] / 1e6:,.1f} MB, {status}",
        "animals": _format_counts(stats["animals"]),
        "species": _format_counts(stats["species"]),
        "poses": _format_counts(stats["pose_kinds"]),
        "boxes": f"median longer side {median:g} px, 5th to 95th percentile {low:g} to {high:g}; "
        f"{stats['animals_out_of_sight']:,} animals not visible",
        "keypoints": f"{stats['keypoints']}, of which {stats['joints']} are joints; "
        + ", ".join(f"{percent}% {name}" for name, percent in stats["keypoint_percent"].items()),
    }
    if sheet:
        lines["sheet"] = str(sheet)
    for name, text in lines.items():
        click.echo(textwrap.fill(f"{name:<11}{text}", 100, subsequent_indent=" " * 11))


@click.command("export")
@click.argument("dataset", type=options.PATH, metavar="DIR")
@click.option(
    "--format",
    type=click.Choice(["coco", "yolo", "dlc", "video"], case_sensitive=False),
    required=True,
    help="COCO keypoints, YOLO-pose, a DeepLabCut project, or one MP4 file per clip.",
)
@options.out
@click.option(
    "--keypoints",
    type=options.KEYPOINT_SETS,
    help="A keypoint set or a keypoints file. Default: the dataset's file, or else native.",
)
@click.option(
    "--split", type=options.SPLITS, default="all", help="The split to export. Default: all."
)
@click.option("--visible-only", is_flag=True, help="Leave hidden keypoints unlabelled.")
@options.limit
@options.backgrounds
@options.seed
def export(dataset: Path, out: Path, **kwargs: Any) -> None:
    """Composite a dataset onto backgrounds, and write it in another tool's format."""
    from pettrack_train.pipelines.export.dataset import export_dataset

    click.echo(f"Wrote {export_dataset(dataset, out, **kwargs):,} labelled images to {out}")


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())
