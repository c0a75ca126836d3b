"""The kernel inception distance (KID) of ``benchmarks/likeness.py``, and its interval."""

import runpy
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "likeness.py"))


def bootstrap_kid(x, y):
    rng = np.random.default_rng(0)
    counts = (BENCHMARK["sample_bootstrap_counts"](rng, np.arange(len(rows))) for rows in (x, y))
    return BENCHMARK["compute_kid"](x, y, *counts)


def test_kid_equals_unbiased_mmd_with_cubic_kernel():
    x, y = np.split(np.random.default_rng(0).normal(size=(19, 6)), [8])

    def average_kernel(pairs):
        return np.mean([(a @ b / 6 + 1) ** 3 for a, b in pairs])

    within = average_kernel(permutations(x, 2)) + average_kernel(permutations(y, 2))
    assert bootstrap_kid(x, y)[0] == pytest.approx(within - 2 * average_kernel(product(x, y)))


def test_interval_contains_zero_only_for_equal_distributions():
    x, y = np.random.default_rng(0).normal(size=(2, 60, 32))
    equal, shifted = (
        np.percentile(bootstrap_kid(x, y + shift)[1:], (2.5, 97.5)) for shift in (0, 0.5)
    )
    assert equal[0] < 0 < equal[1] < shifted[0]
