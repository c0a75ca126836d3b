"""A small trained pose model, and the settings that make its training fast."""

import pytest

import pettrack_train
from pettrack_train.data.label_cache import LabelCache
from pettrack_train.io.shards.dataset import ShardDataset


@pytest.fixture(scope="session")
def label_cache(tiny_dataset):
    return LabelCache(ShardDataset(tiny_dataset))


@pytest.fixture(scope="session")
def small_overrides():
    """Preset overrides that run only two backbone blocks, on 6 x 6 patches."""
    return {
        **{"size": 84, "feature_blocks": "1", "width": 32, "depth": 1, "attention": 1},
        **{"width_3d": 32, "depth_3d": 1, "batch": 2, "steps_2d": 6, "steps_3d": 4},
        **{"validation_views": 2, "background_bank": 4, "cached_views": 20},
    }


@pytest.fixture(scope="session")
def trained_run(tiny_dataset, small_overrides, tmp_path_factory):
    """The directory of a briefly trained run. Copy it before modifying it."""
    overrides = small_overrides | {
        **{"width": 64, "batch": 8, "steps_2d": 150, "steps_3d": 200, "cached_views": 160},
        "validation_views": 16,
        "lowest_score": 1e-6,  # The scores of such a weak model are all low.
    }
    out = tmp_path_factory.mktemp("trained") / "run"
    return pettrack_train.train_pet(tiny_dataset, out, "quick", overrides=overrides, device="cpu")
