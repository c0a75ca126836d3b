"""Writers of the self-contained ``gait.html`` and of the footfall diagrams."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from pettrack_train.core.pose_sequence import PoseSequence, VideoMetadata
from pettrack_train.gait import charts
from pettrack_train.gait.report_images import render_stills
from pettrack_train.gait.result import AnimalGait, Section, compute_median
from pettrack_train.gait.tables import get_stride_measures
from pettrack_train.io.video.reader import Video

# Limits of the footfall diagram in gait.html, and in footfallsN.png.
_HTML_ROW_STRIDES = 12
_HTML_MAX_ROWS = 4
_PNG_ROW_SECONDS = 10
_PNG_MAX_ROWS = 180
# Rows of the limb table: columns of strides.csv, label, factor to the label's unit, decimals.
_TABLE_ROWS = (
    (("stance",), "Stance, ms", 1000, 0),
    (("swing",), "Swing, ms", 1000, 0),
    (("duty_factor",), "Duty factor", 1, 2),
    (("stride_length",), "Stride length, m", 1, 2),
    (("overreach",), "Overreach, cm", 100, 0),
    (("shoulder_range", "hip_range"), "Shoulder or hip range, °", 1, 0),
    (("elbow_range", "stifle_range"), "Elbow or stifle range, °", 1, 0),
    (("carpus_range", "hock_range"), "Carpus or hock range, °", 1, 0),
    (("fetlock_range",), "Fetlock range, °", 1, 0),
)


def _encode_data_uri(image: Figure | Image.Image) -> str:
    """Encode a figure as SVG, reproducibly, or a Pillow image as JPEG."""
    buffer = io.BytesIO()
    if isinstance(image, Figure):
        with matplotlib.rc_context({"svg.hashsalt": "pettrack"}):
            image.savefig(buffer, format="svg", metadata={"Date": None})
    else:
        image.save(buffer, "jpeg", quality=85)
    subtype = "svg+xml" if isinstance(image, Figure) else "jpeg"
    return f"data:image/{subtype};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _format_number(value: float | None, decimals: int, sign: str = "") -> str:
    text = "\N{EN DASH}" if value is None else f"{value:{sign}z.{decimals}f}"
    return text.replace("-", "\N{MINUS SIGN}")


def _build_limb_table(section: Section) -> list[dict[str, Any]]:
    """Return table rows, each with a label and the median of each of the four limbs."""
    limbs = [
        [get_stride_measures(stride, section) for stride in section.get_limb_strides(limb)]
        for limb in range(4)
    ]
    rows = [{"name": "strides", "label": "Strides measured", "cells": list(map(len, limbs))}]
    for names, label, factor, decimals in _TABLE_ROWS:
        medians = [compute_median(row.get(n) for row in limb for n in names) for limb in limbs]
        cells = [_format_number(median and factor * median, decimals) for median in medians]
        rows.append({"name": names[0], "label": label, "cells": cells})
    return rows


def _plot_first_footfalls(animal: AnimalGait, metadata: VideoMetadata) -> Figure:
    """Plot the first ``_HTML_MAX_ROWS`` rows of the footfall diagram that contain strides."""
    strides = animal.strides
    start = np.floor(min(stride.touch_down for stride in strides))
    duration = max(stride.lift_off for stride in strides) - start
    max_row_duration = _HTML_ROW_STRIDES * np.median([stride.duration for stride in strides])
    # Rows of equal duration, rounded up to half a second.
    row_duration = np.ceil(2 * duration / np.ceil(duration / max_row_duration)) / 2
    rows = np.unique([(stride.touch_down - start) // row_duration for stride in strides])
    row_starts = start + row_duration * rows[:_HTML_MAX_ROWS]
    return charts.plot_footfalls(animal, metadata, list(row_starts), row_duration)


def write_gait_html(
    sequence: PoseSequence, animals: Sequence[AnimalGait], video: Video | None, directory: Path
) -> None:
    """Write ``gait.html``. ``video`` supplies the backgrounds of the stills."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"data_uri": _encode_data_uri, "number": _format_number}
    html = environment.get_template("report.html").render(
        metadata=sequence.metadata,
        duration=float(np.ptp(sequence.timestamps)),
        frame_count=sequence.frame_count,
        has_video=video is not None,
        animals=animals,
        stills=render_stills(sequence, animals, video),
        charts=charts,
        plot_first_footfalls=_plot_first_footfalls,
        build_limb_table=_build_limb_table,
    )
    (directory / "gait.html").write_text(html, "utf-8")


def write_footfall_diagrams(
    sequence: PoseSequence, animals: Sequence[AnimalGait], directory: Path
) -> None:
    """Write ``footfallsN.png``, the diagram of the whole sequence, for each animal."""
    start, end = np.floor(sequence.timestamps[0]), np.ceil(sequence.timestamps[-1])
    duration = max(end - start, 1)
    # A row in which the recording is paused throughout is omitted.
    rows = np.unique((sequence.timestamps - start).clip(max=duration - 1e-6) // _PNG_ROW_SECONDS)
    row_starts = list(start + _PNG_ROW_SECONDS * rows[:_PNG_MAX_ROWS])
    for animal_id, animal in enumerate(animals, start=1):
        figure = charts.plot_footfalls(
            animal, sequence.metadata, row_starts, min(duration, _PNG_ROW_SECONDS)
        )
        figure.savefig(directory / f"footfalls{animal_id}.png", dpi=110)
