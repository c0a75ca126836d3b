"""Matplotlib charts of the gait report. Left is blue and solid; right is orange and dashed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pettrack_train.core.pose_sequence import VideoMetadata
from pettrack_train.gait.asymmetry import STEP_PHASES
from pettrack_train.gait.limbs import JOINTS, LIMBS
from pettrack_train.gait.result import AnimalGait, Section
from pettrack_train.gait.strides import STRIDE_PHASES

_SIDE_STYLES: tuple[dict[str, Any], ...] = (
    {"color": "#1f77c4", "linestyle": "-"},
    {"color": "#e07000", "linestyle": "--"},
)
_FIGURE_WIDTH = 9.5  # inches
_ROW_PITCH = 6.0  # y units per row of the footfall diagram; each limb takes one
_TEXT_COLOR = "#555555"


def format_time(seconds: float, metadata: VideoMetadata, decimals: int) -> str:
    """Format a timestamp in seconds, or as a frame number if the frame rate is assumed."""
    if "frame_rate" in metadata.assumed:
        return f"frame {seconds * metadata.frame_rate:.0f}"
    return f"{seconds:.{decimals}f} s"


def plot_footfalls(
    animal: AnimalGait, metadata: VideoMetadata, row_starts: Sequence[float], row_duration: float
) -> Figure:
    """Plot one bar per stance, in rows that span ``row_duration`` seconds from ``row_starts``."""
    figure = Figure((_FIGURE_WIDTH, 0.45 + 1.15 * len(row_starts)))
    bottom_margin = 0.45 / figure.get_figheight()
    axes = figure.add_axes((0.1, bottom_margin, 0.885, 1 - bottom_margin))
    stances_by_limb = [
        np.reshape([(s.touch_down, s.lift_off) for s in animal.strides if s.limb == limb], (-1, 2))
        for limb in range(4)
    ]
    for row, start in enumerate(row_starts):
        top = row * _ROW_PITCH
        for limb, stances in enumerate(stances_by_limb):
            clipped = (stances - start).clip(0, row_duration)
            bars = [(left, right - left) for left, right in clipped if right > left]
            axes.broken_barh(bars, (top + limb - 0.36, 0.72), color=_SIDE_STYLES[limb % 2]["color"])
        for section in animal.sections:
            left, right = np.clip([section.start - start, section.end - start], 0, row_duration)
            if right > left and not section.strides:
                axes.broken_barh([(left, right - left)], (top - 0.5, 4), color="#e8e8e8")
            if right - left > 0.07 * row_duration:  # wide enough for its label
                axes.text((left + right) / 2, top - 0.7, section.gait, ha="center", c=_TEXT_COLOR)
        if len(row_starts) > 1 or start:
            label = f"from {format_time(start, metadata, 0 if start % 1 == 0 else 1)}"
            axes.text(-0.008 * row_duration, top - 0.7, label, ha="right", c=_TEXT_COLOR)
    ticks = np.add.outer(_ROW_PITCH * np.arange(len(row_starts)), np.arange(4)).ravel()
    axes.set_yticks(ticks, [name.replace("_", " ") for name in LIMBS] * len(row_starts))
    axes.set(xlim=(0, row_duration), ylim=(ticks[-1] + 0.8, -1.7), xlabel="Seconds", axisbelow=True)
    if "frame_rate" in metadata.assumed:
        axes.set_xlabel("Frames")
        axes.xaxis.set_major_formatter(lambda time, _: f"{time * metadata.frame_rate:g}")
    axes.tick_params(left=False)
    axes.grid(axis="x", color="#dddddd")
    axes.spines[["left", "top", "right"]].set_visible(False)
    return figure


def _plot_mean_curve(axes: Axes, phases: np.ndarray, curves: list[np.ndarray], side: int) -> None:
    """Plot the mean of ``curves`` with a band of one standard deviation, over ``phases`` in %."""
    if curves:
        mean, std = np.mean(curves, axis=0), np.std(curves, axis=0)
        color = _SIDE_STYLES[side]["color"]
        axes.fill_between(100 * phases, mean - std, mean + std, color=color, alpha=0.18, lw=0)
        axes.plot(100 * phases, mean, **_SIDE_STYLES[side])
    axes.margins(x=0)
    axes.spines[["top", "right"]].set_visible(False)


def _add_side_legend(figure: Figure, labels: Sequence[str], location: Any) -> None:
    lines = [Line2D([], [], **style) for style in _SIDE_STYLES]
    figure.legend(lines, labels, loc=location, ncols=2, frameon=False)


def plot_limb_curves(section: Section) -> Figure:
    """Plot the joint angles and foot heights of the left and right limbs over one stride."""
    # Margins are fixed because a layout engine would draw the ten axes twice.
    figure = Figure((_FIGURE_WIDTH, 4.1))
    margins = {"left": 0.07, "right": 0.985, "bottom": 0.13, "top": 0.85}
    grid = figure.subplots(2, 5, sharex=True, gridspec_kw=margins | {"wspace": 0.33, "hspace": 0.3})
    for pair, (pair_name, joints) in enumerate(JOINTS.items()):
        for side in range(2):
            strides = section.get_limb_strides(2 * pair + side)
            for column, axes in enumerate(grid[pair, :4]):
                angles = [s.angles[:, column] for s in strides if s.angles is not None]
                _plot_mean_curve(axes, STRIDE_PHASES, angles, side)
            heights_cm = [100 * s.foot_height for s in strides if s.foot_height is not None]
            _plot_mean_curve(grid[pair, 4], STRIDE_PHASES, heights_cm, side)
        stance_percents = [100 * s.duty_factor for s in section.strides if s.limb // 2 == pair]
        titles = [*(f"{joint.capitalize()}, °" for joint in joints), "Foot height, cm"]
        for axes, title in zip(grid[pair], titles, strict=True):
            axes.set_title(title, fontsize="medium")
            axes.axvspan(0, float(np.median(stance_percents or [0])), color="#f0f0f0", zorder=0)
        grid[pair, 0].set_ylabel(f"{pair_name.capitalize()} limbs")
    figure.supxlabel("% of the stride, from the limb's touch-down", fontsize="medium")
    _add_side_legend(figure, ("left", "right"), "upper right")
    return figure


def plot_height_curves(section: Section, landmarks: Sequence[str]) -> Figure:
    """Plot the height of each of ``landmarks`` during the left and the right stance."""
    figure = Figure((_FIGURE_WIDTH, 2.7), layout="constrained")
    row = figure.subplots(1, len(landmarks), sharey=True, squeeze=False)[0]
    for axes, landmark in zip(row, landmarks, strict=True):
        for side in range(2):
            curves = [
                c.step_curves[side] for c in section.vertical_cycles if c.landmark == landmark
            ]
            _plot_mean_curve(axes, STEP_PHASES, curves, side)
        axes.set_title(landmark.capitalize(), fontsize="medium")
    row[0].set_ylabel("Height, mm")
    figure.supxlabel("% of the stride, from the height minimum", fontsize="medium")
    _add_side_legend(figure, ("on the left limb", "on the right limb"), "outside upper right")
    return figure
