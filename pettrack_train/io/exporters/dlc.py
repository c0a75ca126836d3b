"""Write a pose sequence as DeepLabCut prediction tables, indexed by the video's frame numbers."""

import csv
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from pettrack_train.core.disk_array import FrameArray
from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.time_series import iter_blocks
from pettrack_train.core.world import Space
from pettrack_train.io.annotations.keypoint_sets import KeypointSet

_COORDS_2D = ("x", "y", "likelihood")
_DECIMALS = 4
_HDF_KEY = "df_with_missing"
# DeepLabCut requires pandas 2, which cannot read a table without this tag. pandas 3.1 omits it.
_HDF_FORMAT_VERSION = "0.15.2"

# The values of each header row. The columns are their Cartesian product.
type _Levels = dict[str, Sequence[str]]


def write_dlc_predictions(
    sequence: PoseSequence, keypoints: KeypointSet, directory: str | Path
) -> None:
    """Write ``keypoints.csv`` and ``keypoints.h5``; multi-animal if there are several animals."""
    import pandas

    levels = _build_levels(sequence, keypoints, _COORDS_2D)
    blocks = _iterate_2d_blocks(sequence, keypoints, sequence.keypoints_2d)
    _write_csv(Path(directory, "keypoints.csv"), levels, blocks, sequence.first_frame)
    columns = pandas.MultiIndex.from_product(list(levels.values()), names=list(levels))
    start = sequence.first_frame
    # PyTables locks the file, which some network file systems reject, so it writes to a local one.
    # It warns that the column names are pickled, which pandas' table format requires.
    with tempfile.TemporaryDirectory() as temp_directory, warnings.catch_warnings(action="ignore"):
        path = Path(temp_directory, "keypoints.h5")
        with pandas.HDFStore(path, "w") as store:
            for rows in _iterate_2d_blocks(sequence, keypoints, sequence.keypoints_2d):
                table = pandas.DataFrame(rows, np.arange(start, start + len(rows)), columns)
                store.append(_HDF_KEY, table, index=False)
                start += len(rows)
            store.get_storer(_HDF_KEY).attrs.pandas_version = _HDF_FORMAT_VERSION
        shutil.copyfile(path, Path(directory, path.name))


def write_dlc_raw_predictions(
    sequence: PoseSequence, keypoints: KeypointSet, directory: str | Path
) -> None:
    """Write ``keypoints_raw.csv``: the 2D keypoints before smoothing."""
    # A sequence without animals has no raw keypoints.
    points = (
        sequence.keypoints_2d if sequence.raw_keypoints_2d is None else sequence.raw_keypoints_2d
    )
    levels = _build_levels(sequence, keypoints, _COORDS_2D)
    blocks = _iterate_2d_blocks(sequence, keypoints, points)
    _write_csv(Path(directory, "keypoints_raw.csv"), levels, blocks, sequence.first_frame)


def write_dlc_3d_predictions(
    sequence: PoseSequence, keypoints: KeypointSet, directory: str | Path, space: Space
) -> None:
    """Write ``keypoints_3d.csv`` in meters, in ``space``; without a world, in camera space."""

    def read_rows(block: slice) -> np.ndarray:
        points = sequence.keypoints_3d[block]
        if sequence.world is not None and space == "world":
            points = sequence.world.transform_points(points, block)
        return (
            _blend_keypoints(sequence, keypoints, points).reshape(len(points), -1).round(_DECIMALS)
        )

    levels = _build_levels(sequence, keypoints, ("x", "y", "z"))
    blocks = map(read_rows, iter_blocks(sequence.frame_count))
    # pandas would parse an entirely empty first row as part of the header.
    _write_csv(Path(directory, "keypoints_3d.csv"), levels, blocks, sequence.first_frame, "NaN")


def _build_levels(sequence: PoseSequence, keypoints: KeypointSet, coords: Sequence[str]) -> _Levels:
    individuals = [f"animal{index + 1}" for index in range(len(sequence.bodies))]
    return {
        "scorer": ["pettrack"],
        **({"individuals": individuals} if len(individuals) > 1 else {}),
        "bodyparts": keypoints.names,
        "coords": coords,
    }


def _blend_keypoints(
    sequence: PoseSequence, keypoints: KeypointSet, native: np.ndarray
) -> np.ndarray:
    """Convert (N, A, P, C) ``native`` points to (N, A, S, C). If A is 0, return one NaN animal."""
    animal_count = max(len(sequence.bodies), 1)
    points = np.full((len(native), animal_count, len(keypoints.names), native.shape[-1]), np.nan)
    for animal, body in enumerate(sequence.bodies):
        points[:, animal] = keypoints.blend_keypoints(native[:, animal], body.species)
    return points


def _iterate_2d_blocks(
    sequence: PoseSequence, keypoints: KeypointSet, points: FrameArray
) -> Iterator[np.ndarray]:
    """Yield (N, A * S * 3) blocks of x, y and likelihood, from (T, A, P, 2) native ``points``."""
    for block in iter_blocks(sequence.frame_count):
        values = np.pad(
            _blend_keypoints(sequence, keypoints, points[block]), [(0, 0)] * 3 + [(0, 1)]
        )
        # An absent animal has likelihood 0: pandas would parse an empty first row as a header.
        confidence = np.nan_to_num(sequence.confidence[block])
        for animal, body in enumerate(sequence.bodies):
            values[:, animal, :, 2] = keypoints.blend_confidence(
                confidence[:, animal], body.species
            )
        yield values.reshape(len(values), -1).round(_DECIMALS)


def _write_csv(
    path: Path, levels: _Levels, blocks: Iterable[np.ndarray], first_frame: int, nan_text: str = ""
) -> None:
    header_rows = zip(levels, *product(*levels.values()), strict=True)
    rows = (row for block in blocks for row in block.tolist())
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(header_rows)
        for frame, row in enumerate(rows, start=first_frame):
            file.write(f"{frame},{','.join(map(repr, row)).replace('nan', nan_text)}\n")
