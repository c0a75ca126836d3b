"""``pettrack evaluate-horse``: the paper's second table, which needs only 2D labels."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from pettrack_train.core.paths import StrPath
from pettrack_train.core.progress import show_progress
from pettrack_train.errors import PetTrackError
from pettrack_train.evaluation.metrics import Bootstrap
from pettrack_train.evaluation.tables import Table
from pettrack_train.models.clhop_settings import OCCLUDERS, HorsePreset
from pettrack_train.models.horse_description import (
    CLHOP_FORMAT,
    PACKAGED_HORSE_MODEL,
    read_horse_description,
)
from pettrack_train.training.clhop.clips import open_clips
from pettrack_train.training.clhop.estimators import ClhopEstimator, SequenceEstimator
from pettrack_train.training.clhop.metrics import METRIC_FORMATS, ClipScorer
from pettrack_train.training.clhop.variants import read_variant


def evaluate_horse(
    clips: StrPath,
    *,
    model: StrPath | None = None,
    occluder: str = "human",
    device: str = "auto",
    backbone: StrPath | None = None,
) -> dict[str, Any]:
    """Score a horse network's unrefined estimates, without and with a synthetic occluder.

    Args:
        clips: the output of :func:`prepare_clips`, or a dataset of rendered clips.
        model: a run of :func:`train_horse`. The default is the packaged model.
        occluder: ``human``, ``patch``, ``legs`` or ``none``.
        device: ``auto``, ``cpu``, ``mps``, ``cuda`` or ``cuda:N``.
        backbone: a file or directory of pretrained weights, in place of the model hub's.

    Returns:
        The number of ``clips`` scored, the number ``left_out`` because the run trained on them,
        and ``scores``. For ``plain`` and the occluder, ``scores`` has ``iou``, ``pck`` and
        ``p_mpjpe``. Each has a ``value``, which is None without labels, the ``low`` and ``high``
        bounds of a 95% bootstrap interval over clips, and a ``count``.
    """
    if occluder not in OCCLUDERS:
        raise PetTrackError(f"unknown occluder {occluder}; choose from {', '.join(OCCLUDERS)}")
    source, model_directory = open_clips(Path(clips)), Path(model or PACKAGED_HORSE_MODEL)
    description = read_horse_description(model_directory)
    is_clhop = description["format"] == CLHOP_FORMAT
    estimator = (ClhopEstimator if is_clhop else SequenceEstimator)(
        model_directory, source.marker_regressor, device, backbone
    )
    scorer, clip_indices = ClipScorer(estimator.body), range(len(source))
    if is_clhop and description.get("data") == source.fingerprint:
        clip_indices = clip_indices[:: HorsePreset(**description["settings"]).validation_every]
    variants = ["plain"] if occluder == "none" else ["plain", occluder]
    metric_sums: dict[str, list[dict[str, tuple[float, int]]]] = {name: [] for name in variants}
    for index in show_progress(clip_indices, "Scoring"):
        clip = source.read_clip(index)
        arrays = clip.labels | {"blend": clip.blend.astype(np.float32)}
        labels = {name: torch.from_numpy(values) for name, values in arrays.items()}
        for variant, rows in metric_sums.items():
            bodies = estimator(clip, read_variant(source, index, variant, clip.prompts))
            rows.append(scorer.compute_metric_sums(bodies, labels, source.iterate_masks(index)))
    bootstrap = Bootstrap.from_groups(np.array(clip_indices))
    scores = {
        variant: {
            metric: bootstrap.estimate_ratio(*np.array([row[metric] for row in rows]).T)
            for metric in METRIC_FORMATS
        }
        for variant, rows in metric_sums.items()
    }
    return {
        "clips": len(clip_indices),
        "left_out": len(source) - len(clip_indices),
        "scores": scores,
    }


def create_report_table(report: dict[str, Any]) -> Table:
    """Format the result of :func:`evaluate_horse`."""
    has_intervals = report["clips"] > 1
    title = f"Clips: {report['clips']:,}" + (", with 95% intervals." if has_intervals else ".")
    if report["left_out"]:
        title += f" Excluded because the run trained on them: {report['left_out']:,}."

    def format_score(score: dict[str, Any], spec: str) -> str:
        if score["value"] is None:
            return "no labels"
        interval = f" ({score['low']:{spec}}-{score['high']:{spec}})" if has_intervals else ""
        return f"{score['value']:{spec}}{interval}"

    rows = [
        [
            variant,
            *(format_score(scores[metric], spec) for metric, (_, spec) in METRIC_FORMATS.items()),
        ]
        for variant, scores in report["scores"].items()
    ]
    return Table(title, [["", *(heading for heading, _ in METRIC_FORMATS.values())], *rows])
