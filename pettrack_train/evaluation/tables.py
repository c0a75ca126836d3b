"""Format an evaluation report as text tables, for the terminal and for HTML."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pettrack_train.evaluation.coco_scores import POOLED_GROUP, EvaluationReport

_MAX_KEYPOINT_TABLE_GROUPS = 7


@dataclass(frozen=True)
class Table:
    """A titled table of strings. The first row is the header."""

    title: str
    rows: list[list[str]]

    def __str__(self) -> str:
        label_width, *widths = (max(map(len, column)) for column in zip(*self.rows, strict=True))
        lines = [
            "  ".join([label.ljust(label_width), *map(str.rjust, cells, widths, strict=True)])
            for label, *cells in self.rows
        ]
        return "\n".join([textwrap.fill(self.title, 80), *lines])


def build_report_tables(report: EvaluationReport) -> list[Table]:
    """Return the tables for a ``report`` from ``evaluate``."""
    return _build_coco_tables(report) if report["kind"] == "coco" else _build_shard_tables(report)


def _build_coco_tables(report: EvaluationReport) -> list[Table]:
    groups = dict(report["species"])
    # An aggregate row is omitted if it would repeat another row.
    pooled = report[POOLED_GROUP]
    if pooled and all(pooled["animals"] != group["animals"] for group in groups.values()):
        groups[POOLED_GROUP] = pooled
    if len(report["species"]) > 1 and report["all"]["pck"] != groups.get(POOLED_GROUP, {}).get(
        "pck"
    ):
        groups["all"] = report["all"]
    clips = {f"clip {name}": group for name, group in report["clips"].items()}
    columns = {
        "animals": "animals",
        **({"found": "found"} if report["boxes"] == "found" else {}),
        "PCK": "pck",
        "OKS AP": "ap",
        "L/R swaps": "swap_rate",
    }
    title = (
        f"{report['keypoint_set']} keypoints, {report['photos']} images, boxes {report['boxes']}. "
        f"PCK: {report['pck_rule']}. Percent, with 95% intervals."
    )
    displayed = dict(list(groups.items())[-_MAX_KEYPOINT_TABLE_GROUPS:])
    keypoint_rows = [
        [
            name,
            *(
                _format_cell(group["keypoints"][name], show_interval=False)
                for group in displayed.values()
            ),
        ]
        for name in report["all"]["keypoints"]
    ]
    return [
        Table("PCK of each keypoint", [["", *displayed], *keypoint_rows]),
        _build_table(title, groups | clips, columns),
    ]


def _build_shard_tables(report: EvaluationReport) -> list[Table]:
    groups = report["species"] | {"all": report["all"]}
    pckh_columns = {"PCKh@1.0": "pckh_1.0", "PCKh@0.5": "pckh_0.5", "PCKh@0.1": "pckh_0.1"}
    title = f"2D on {report['samples']} samples, boxes given. Percent, with 95% intervals."
    tables = [
        _build_table(
            title, groups, {"animals": "animals", **pckh_columns, "L/R swaps": "swap_rate"}
        )
    ]
    for key, alignment in (("mpjpe", "root-relative"), ("pa_mpjpe", "after Procrustes alignment")):
        columns = {
            "mm": f"{key}_mm",
            "% of length": f"{key}_percent",
            "mean pose: mm": f"mean_pose_{key}_mm",
            "mean pose: %": f"mean_pose_{key}_percent",
        }
        tables.append(_build_table(f"MPJPE, {alignment}", groups, columns))
    return tables


def _build_table(title: str, groups: Mapping[str, Any], columns: Mapping[str, str]) -> Table:
    """Return a table with a row per group. ``columns`` maps each heading to a report key."""
    rows = [
        [name, *(_format_cell(group.get(key), "mean_pose" not in key) for key in columns.values())]
        for name, group in groups.items()
    ]
    return Table(title, [["", *columns], *rows])


def _format_cell(value: Any, show_interval: bool) -> str:
    if isinstance(value, int):
        return str(value)
    if value is None or value["value"] is None:
        return "-"
    text = f"{value['value']:.1f}"
    return f"{text} ({value['low']:.1f}-{value['high']:.1f})" if show_interval else text
