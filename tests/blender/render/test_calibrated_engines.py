"""A calibrated, distorting camera gives the same labels and silhouette in Cycles as in raster."""

import json
import sys

import numpy as np

from support.jobs import SCRIPT, read_arrays, run_successfully
from support.rendering import NO_OCCLUDERS, compute_iou, generate_samples

CALIBRATION = {
    "size": [96, 72],
    "K": [[110, 0, 56.3], [0, 98, 29.8], [0, 0, 1]],
    "distortion": [-0.3, 0.1, 0.002, -0.001],
    "world_to_camera": [[1, 0, 0, -1], [0, -1, 0, 2], [0, 0, -1, 1.5], [0, 0, 0, 1]],
}


def test_cycles_image_matches_raster_labels(tmp_path):
    (tmp_path / "camera.yaml").write_text(json.dumps(CALIBRATION))
    camera = {"calibration": str(tmp_path / "camera.yaml")}
    config = {"animals": ["dog"], "coat": {"fur": 0}, "camera": camera, **NO_OCCLUDERS}
    (tmp_path / "config.yaml").write_text(json.dumps(config | {"engine": "cycles"}))
    options = ["--config", tmp_path / "config.yaml", "--out", tmp_path / "out"]
    run_successfully([sys.executable, SCRIPT, *options, "--count=1", "--workers=1"])
    arrays, [expected] = read_arrays(tmp_path / "out"), generate_samples([0], **config)
    np.testing.assert_array_equal(arrays["mask"][0], expected.mask)
    np.testing.assert_array_equal(arrays["animals/keypoints_2d"], expected.keypoints_2d)
    is_opaque, mask = arrays["image"][0, ..., 3] > 127, expected.mask == 1
    iou = compute_iou(is_opaque, mask)
    assert iou > 0.85
    shifted = [np.roll(mask, step, axis) for step in (-1, 1) for axis in (0, 1)]
    assert iou > max(compute_iou(is_opaque, other) for other in shifted)
