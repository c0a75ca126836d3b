"""A config with the user's camera, backgrounds and keypoints, through ``blender -b -P``."""

import os

import numpy as np
import pytest
from PIL import Image

from support.jobs import PETTRACK, SCRIPT, read_arrays, run_successfully
from support.window import BLENDER

pytestmark = pytest.mark.system

FILES = {
    "kennel.yaml": """
animals: [dog]
clip_frames: 2
keypoints: keypoints.yaml
passes: [depth, parts, flow]
camera: {calibration: camera.yaml}
placement: {bounds: [[-0.3, -0.3], [0.3, 0.3]]}
background: {images: backgrounds/}
""",
    "camera.yaml": """
size: [96, 64]
K: [[80, 0, 46], [0, 82, 33], [0, 0, 1]]
world_to_camera: [[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, 2.5], [0, 0, 0, 1]]
distortion: [-0.1, 0.02, 0, 0, 0]
""",
    "keypoints.yaml": "snout: nose\nribs: {position: [0.05, -0.1, 0.38]}\n",
}


def test_blender_script_matches_command_line(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "backgrounds").mkdir()
    Image.new("RGB", (96, 64), "teal").save(tmp_path / "backgrounds" / "empty.png")
    environment = os.environ | {"BLENDER_USER_RESOURCES": str(tmp_path / "user")}
    options = ["--config", "kennel.yaml", "--count", "2", "--workers", "1"]
    in_blender = [BLENDER, "-b", "--python-exit-code", "1", "-P", SCRIPT, "--"]
    for command in (
        [*PETTRACK, "install-blender", "--blender", BLENDER],
        [*PETTRACK, "generate", *options, "--out", "expected"],
        [*in_blender, *options, "--out", "actual", "--save-blend", "1"],
    ):
        run_successfully(command, cwd=tmp_path, env=environment)

    actual, expected = read_arrays(tmp_path / "actual"), read_arrays(tmp_path / "expected")
    assert actual.keys() == expected.keys() >= {"distortion", "parts", "flow"}
    assert expected["mask"].any()
    name = "animals/keypoints_2d"
    np.testing.assert_allclose(actual[name], expected[name], atol=0.01)
    for name in ("mask", "parts", "image"):
        assert np.isclose(actual[name], expected[name], atol=2 * (name == "image")).mean() > 0.99
    assert (tmp_path / "actual" / "sample-1.blend").is_file()
