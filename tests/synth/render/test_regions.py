"""The boxes to which Blender's renders are limited."""

import numpy as np
import pytest

from pettrack_synth.render.blender.regions import find_covering_boxes


def count_coverage(boxes, shape):
    counts = np.zeros(shape, int)
    for left, top, right, bottom in boxes:
        counts[top:bottom, left:right] += 1
    return counts


@pytest.mark.parametrize("split_cost", [0, 20, np.inf])
@pytest.mark.parametrize("density", [0, 0.002, 0.05, 1])
def test_every_mask_pixel_is_in_exactly_one_box(density, split_cost):
    mask = np.random.default_rng(0).random((37, 53)) < density
    counts = count_coverage(find_covering_boxes(mask, split_cost), mask.shape)
    assert (counts[mask] == 1).all()
    assert counts.max() == mask.any()


def test_box_is_split_only_if_saving_exceeds_cost():
    mask = np.zeros((100, 100), np.uint8)
    mask[10:90, 10:20] = mask[80:90, 10:90] = 255
    assert count_coverage(find_covering_boxes(mask, 4899), mask.shape).sum() == 1500
    assert find_covering_boxes(mask, 4900) == [(10, 10, 90, 90)]
