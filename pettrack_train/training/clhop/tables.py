"""The results of the audio ablation experiment, as Markdown tables."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.stats import wilcoxon

from pettrack_train.training.clhop.metrics import METRIC_FORMATS

TEST_SETS = ("seen", "unseen")  # coat patterns, relative to the training set
TEST_VARIANTS = ("plain", "human", "legs", "patch")

type ClipScores = dict[str, list[float | None]]
"""For each metric, its value on each clip, or None if the clip lacks the labels."""
type Results = Mapping[str, Sequence[Mapping[str, ClipScores]]]
"""For each method and seed, the scores of each test case, such as ``seen legs``."""

_BASELINE = "image"
_NETWORK_TITLES = {
    "image": "Image only",
    "early": "Early fusion",
    "model": "Model fusion",
    "shuffled": "Early fusion, trained on wrong sound",
    "misled": "Early fusion, tested on wrong sound",
}
_REFERENCE_TITLES = {"mean": "Mean pose and shape", "bound": "Optimisation bound"}


def _stack_scores(results: Results, method: str, case: str, metric: str) -> np.ndarray:
    """Return a (seeds, clips) array, without the clips that lack labels."""
    scores = np.array([seed_scores[case][metric] for seed_scores in results[method]], float)
    return scores[:, np.isfinite(scores[0])]


def _format_mean(results: Results, method: str, case: str, metric: str) -> str:
    """Format the mean, and for P-MPJPE the standard deviation over seeds."""
    if case not in results[method][0] or not _stack_scores(results, method, case, metric).size:
        return ""
    means, spec = (
        _stack_scores(results, method, case, metric).mean(axis=1),
        METRIC_FORMATS[metric][1],
    )
    has_std = metric == "p_mpjpe" and len(means) > 1
    return f"{means.mean():{spec}}" + (f" ± {means.std(ddof=1):{spec}}" if has_std else "")


def _format_change(results: Results, method: str, case: str) -> str:
    """Format the change in P-MPJPE from the baseline, with a Wilcoxon signed-rank test on clips."""
    errors, baseline = (
        _stack_scores(results, name, case, "p_mpjpe").mean(axis=0) for name in (method, _BASELINE)
    )
    p_value = wilcoxon(errors, baseline).pvalue if (errors != baseline).any() else 1.0
    return f"{errors.mean() / baseline.mean() - 1:+.0%} ({p_value:.1g})"


def _format_table(title: str, cases: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    headings = (case.replace(" plain", "").replace(" ", ", ").capitalize() for case in cases)
    lines = [[title, *headings], ["---", *["--:"] * len(cases)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_tables(results: Results) -> str:
    """Return one table per metric, and one that compares each network with the baseline."""
    cases, tables = list(results[_BASELINE][0]), []
    for metric, (heading, _) in METRIC_FORMATS.items():
        rows = [
            [title, *(_format_mean(results, method, case, metric) for case in cases)]
            for method, title in (_NETWORK_TITLES | _REFERENCE_TITLES).items()
            if method in results
        ]
        tables.append(_format_table(heading, cases, rows))
    rows = [
        [title, *(_format_change(results, method, case) for case in cases)]
        for method, title in _NETWORK_TITLES.items()
        if method in results and method != _BASELINE
    ]
    tables.append(_format_table("P-MPJPE against image only (Wilcoxon p)", cases, rows))
    return "\n\n".join(tables) + "\n"
