"""Derive independent random generators from a dataset's seed, and draw weighted choices."""

from collections.abc import Mapping
from enum import IntEnum
from typing import TypeVar

import numpy as np

T = TypeVar("T")
# One generator for each aspect of a scene, so that changing the settings of one aspect does not
# change the others.
RandomStreams = dict[str, np.random.Generator]


class SeedDomain(IntEnum):
    """What a generator is used for. The values are part of the generator version."""

    STILL = 0
    ANIMAL_ORDER = 1
    CLIP = 2
    CLIP_DETAIL = 3
    POSTURE_CLIP = 4
    PLACEMENT = 5
    BACKGROUND = 6


def create_rng(seed: int, domain: SeedDomain, *indices: int) -> np.random.Generator:
    """Return the generator that depends only on ``seed``, ``domain`` and ``indices``."""
    return np.random.default_rng([seed, int(domain), *indices])


def create_scene_rng(
    seed: int, domain: SeedDomain, scene_index: int, attempt: int
) -> np.random.Generator:
    """Return the generator of one ``attempt`` at a scene. One that does not fit is resampled."""
    return create_rng(seed, domain, scene_index, *([attempt] if attempt else []))


def spawn_streams(rng: np.random.Generator, *names: str) -> RandomStreams:
    """Return a child of ``rng`` for each of ``names``, whose order determines the children."""
    return dict(zip(names, rng.spawn(len(names)), strict=True))


def sample_weighted(rng: np.random.Generator, weights: Mapping[T, float]) -> T:
    """Return a key of ``weights`` with a probability proportional to its value."""
    values = np.array(list(weights.values()), float)
    return list(weights)[rng.choice(len(values), p=values / values.sum())]
