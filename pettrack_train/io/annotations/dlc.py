"""Read a single-animal or multi-animal ``CollectedData*.csv`` of DeepLabCut or Lightning Pose."""

import csv
import io
import math
import os
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np

from pettrack_train.core.messages import format_list
from pettrack_train.core.paths import StrPath
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.coco_records import MAX_COORDINATE_PIXELS
from pettrack_train.io.images.directory import ImageDirectory, ResolvedPaths
from pettrack_train.io.images.path_matching import normalize_path
from pettrack_train.io.text import read_text

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_MAX_TABLE_BYTES = 256 * 2**20
_MAX_KEYPOINTS_PER_ROW = 10_000  # individuals x body parts
_MAX_HEADER_LINES = 50
_MISSING_VALUES = ("", "nan", "na", "n/a", "#n/a", "null", "none")
# The individual under which DeepLabCut stores its uniquebodyparts.
_UNIQUE_PARTS_INDIVIDUAL = "single"

# The line number and the cells of each row.
type _Rows = Iterable[tuple[int, list[str]]]


@dataclass(frozen=True)
class DlcLabels:
    """The annotations in a DeepLabCut table.

    Attributes:
        names: The S body parts.
        keypoints_by_image: For each image path, (A, S, 2) pixels; NaN where unannotated.
        notes: Descriptions of the rows that were merged and the columns that were dropped.
    """

    path: Path
    names: tuple[str, ...]
    keypoints_by_image: dict[str, np.ndarray]
    notes: tuple[str, ...]

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a table, without its ``uniquebodyparts``, which belong to no animal."""
        text = unicodedata.normalize("NFC", read_text(Path(path), _MAX_TABLE_BYTES))
        try:
            header, rows = _split_header(text)
            layout = _ColumnLayout(header)
            rows_by_image = _parse_rows(rows, layout)
        except (ValueError, csv.Error) as error:
            raise PetTrackError(f"{path} is not a DeepLabCut label file: {error}") from error
        changes = {
            "Keypoints of no animal (uniquebodyparts) are ignored": layout.unique_parts,
            "Images with several rows, all of which are used": [
                name for name, image_rows in rows_by_image.items() if len(image_rows) > 1
            ],
        }
        return cls(
            Path(path),
            layout.names,
            {name: _merge_rows(image_rows) for name, image_rows in rows_by_image.items()},
            tuple(f"{change}: {format_list(items)}." for change, items in changes.items() if items),
        )

    def resolve_image_paths(self) -> ResolvedPaths:
        """Find the images under the project root, or next to the table if it covers one video."""
        directory = self.path.parent
        is_in_project = directory.absolute().parent.name == "labeled-data"
        root = ImageDirectory(
            Path(os.path.normpath(directory / "../..")) if is_in_project else directory
        )
        paths = {name: PurePosixPath(name) for name in self.keypoints_by_image}
        is_single_video = len({path.parent for path in paths.values()}) == 1
        if is_single_video and not any(map(root.resolve_path, paths)):
            local = ImageDirectory(directory)
            files = {
                name: file
                for name, path in paths.items()
                if (file := local.resolve_path(path.name))
            }
            if files:
                errors = {
                    name: f"there is no file {path.name!r} in {directory}"
                    for name, path in paths.items()
                    if name not in files
                }
                return ResolvedPaths(files, errors)
        return root.resolve_paths(paths)


class _ColumnLayout:
    """The column indices of the image path and of each ``(individual, body part, axis)``."""

    def __init__(self, header: Mapping[str, list[str]]) -> None:
        axes = [cell.lower() for cell in header["coords"]]
        parts, individuals = (
            header.get(level, []) + [""] * len(axes) for level in ("bodyparts", "individuals")
        )
        self.columns: dict[tuple[str, str, str], int] = {}
        for column, (individual, part, axis) in enumerate(
            zip(individuals, parts, axes, strict=False)
        ):
            if axis in ("x", "y") and not part:
                raise ValueError(f"column {column + 1} names no body part")
            if (
                axis in ("x", "y")
                and self.columns.setdefault((individual, part, axis), column) != column
            ):
                raise ValueError(f"column {column + 1} repeats the {axis} of {part!r}")
        keypoints = dict.fromkeys(key[:2] for key in self.columns)
        if incomplete := [
            key[1] for key in keypoints if any((*key, axis) not in self.columns for axis in "xy")
        ]:
            raise ValueError(f"{format_list(incomplete)} must have a column for x and one for y")
        self.unique_parts = [
            part for individual, part in keypoints if individual == _UNIQUE_PARTS_INDIVIDUAL
        ]
        self.keypoints = [key for key in keypoints if key[0] != _UNIQUE_PARTS_INDIVIDUAL]
        self.names = tuple(dict.fromkeys(part for _, part in self.keypoints))
        self.individuals = tuple(dict.fromkeys(individual for individual, _ in self.keypoints))
        if not 0 < (count := len(self.individuals) * len(self.names)) <= _MAX_KEYPOINTS_PER_ROW:
            raise ValueError(
                f"a row must have 1 to {_MAX_KEYPOINTS_PER_ROW:,} keypoints, got {count:,}"
            )
        first = axes.index("coords")
        is_path_first = first < max(self.columns.values())
        adjacent = range(first + 1, len(axes)) if is_path_first else range(first - 1, -1, -1)
        # pandas writes "Unnamed: ..." in the header cells that DeepLabCut leaves empty.
        unnamed = takewhile(
            lambda index: not axes[index] or axes[index].startswith("unnamed"), adjacent
        )
        self.path_columns = [first, *unnamed]
        self.min_cell_count = 1 + max(*self.columns.values(), *self.path_columns)
        self.max_cell_count = max(map(len, header.values()))


def _split_header(text: str) -> tuple[dict[str, list[str]], _Rows]:
    """Detect the delimiter, and return the header rows by level and the data rows."""
    for delimiter in ",;\t":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        header: dict[str, list[str]] = {}
        for _, row in islice(rows, _MAX_HEADER_LINES):
            cells = {cell.lower() for cell in row}
            header |= dict.fromkeys(cells & {"scorer", "individuals", "bodyparts", "coords"}, row)
            if "coords" in header and "bodyparts" in header:
                return header, ((line, row) for line, row in rows if any(row))
    raise ValueError("it must start with the rows scorer, bodyparts and coords")


def _parse_rows(rows: _Rows, layout: _ColumnLayout) -> dict[str, list[np.ndarray]]:
    """Return the (A, S, 2) keypoints of each row, grouped by image path."""
    individual_indices = {name: index for index, name in enumerate(layout.individuals)}
    part_indices = {name: index for index, name in enumerate(layout.names)}
    rows_by_image: dict[str, list[np.ndarray]] = {}
    decimal_marks: set[str] = set()
    for line, row in rows:
        if not layout.min_cell_count <= len(row) <= layout.max_cell_count:
            raise ValueError(
                f"line {line} has {len(row)} cells, but the header has {layout.max_cell_count}; "
                f"it starts with {row[0]!r:.40}"
            )
        if not (path_parts := [row[column] for column in layout.path_columns if row[column]]):
            raise ValueError(f"line {line} has no image path")
        keypoints = np.full((len(layout.individuals), len(layout.names), 2), np.nan)
        for individual, part in layout.keypoints:
            cells = (row[layout.columns[individual, part, axis]] for axis in "xy")
            x, y = (_parse_coordinate(cell, line, decimal_marks) for cell in cells)
            if math.isnan(x) != math.isnan(y):
                raise ValueError(f"line {line} has only one of x and y for {part!r}")
            keypoints[individual_indices[individual], part_indices[part]] = x, y
        rows_by_image.setdefault(normalize_path("/".join(path_parts)), []).append(keypoints)
    return rows_by_image


def _parse_coordinate(cell: str, line: int, decimal_marks: set[str]) -> float:
    """Parse ``cell``, and add its decimal mark to ``decimal_marks``, which must stay unique."""
    if cell.lower() in _MISSING_VALUES:
        return math.nan
    decimal_marks.update(mark for mark in ".," if mark in cell)
    if len(decimal_marks) > 1:
        raise ValueError(
            f"line {line} has {cell!r}, but a table must not mix the decimal marks . and ,"
        )
    try:
        coordinate = float(cell.replace(",", "."))
    except ValueError:
        coordinate = math.nan
    if not abs(coordinate) <= MAX_COORDINATE_PIXELS:
        raise ValueError(f"line {line} has {cell!r:.40}, which is not a pixel coordinate")
    return coordinate


def _merge_rows(rows: list[np.ndarray]) -> np.ndarray:
    """Merge complementary (A, S, 2) rows of one image. Conflicting rows become separate animals."""
    low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
    if np.array_equal(low, high, equal_nan=True):
        return np.asarray(low)
    return np.array(list({animal.tobytes(): animal for animal in np.concatenate(rows)}.values()))
