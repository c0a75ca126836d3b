"""Training views and exports of a calibrated camera's dataset with the user's keypoints."""

import json

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image

import pettrack_train as pettrack
from pettrack_train.core.crops import FILL_COLOR
from pettrack_train.data.environments.ground_plane import GroundPlane
from pettrack_train.data.label_cache import LabelCache
from pettrack_train.data.rendered_views import RenderedViewDataset
from pettrack_train.models.augmentation import Augmentation

K = [[90.0, 0, 66], [0, 86.0, 45], [0, 0, 1]]
DISTORTION = [-0.3, 0.1, 0.002, -0.001, -0.012]
FLOOR_COLOR = (0, 200, 0)
KEYPOINTS = {
    "ribs_left": {"position": [0.05, 0.1, 0.38], "flip": "ribs_right"},
    "snout": "nose",
    "ribs_right": {"position": [0.05, -0.1, 0.38], "flip": "ribs_left"},
}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Four samples of a dog under a ceiling camera, on a green empty view."""
    directory = tmp_path_factory.mktemp("kennel")
    extrinsics = [[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, 2.2], [0, 0, 0, 1]]
    files = {
        "camera": {
            "size": [128, 96],
            "K": K,
            "distortion": DISTORTION,
            "world_to_camera": extrinsics,
        },
        "keypoints": KEYPOINTS,
        "config": {
            "animals": ["dog"],
            "keypoints": "keypoints.yaml",
            "camera": {"calibration": "camera.yaml"},
            "placement": {"bounds": [[-0.2, -0.6], [1.2, 0.6]]},
            "background": {"images": "empty"},
            "occluders": {"share": 0},
        },
    }
    for name, content in files.items():
        (directory / f"{name}.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    (directory / "empty").mkdir()
    Image.new("RGB", (128, 96), FLOOR_COLOR).save(directory / "empty/floor.png")
    pettrack.generate(directory / "data", 4, config=directory / "config.yaml", workers=1)
    return pettrack.ShardDataset(directory / "data")


def test_coco_export_has_user_keypoints_that_reproject_with_distortion(dataset, tmp_path):
    pettrack.export_dataset(dataset.path, tmp_path, "coco")
    content = json.loads((tmp_path / "annotations.json").read_text())
    (category,) = content["categories"]
    assert (category["keypoints"], category["flip_index"]) == (list(KEYPOINTS), [2, 1, 0])
    columns = [
        dataset.skeleton.keypoint_names.index(name) for name in ("ribs_left", "nose", "ribs_right")
    ]
    for index, (image, annotation) in enumerate(
        zip(content["images"], content["annotations"], strict=True)
    ):
        keypoints, sample = np.reshape(annotation["keypoints"], (-1, 3)), dataset.read(index)
        assert keypoints[:, 2].tolist() == sample.visibility[0, columns].tolist()
        assert (image["K"], image["distortion"]) == (K, DISTORTION)
        points, origin, is_labelled = (
            np.array(annotation["keypoints_3d"]),
            np.zeros(3),
            keypoints[:, 2] > 0,
        )
        projected = cv2.projectPoints(points, origin, origin, np.array(K), np.array(DISTORTION))[0][
            :, 0
        ]
        for expected in (projected, sample.keypoints_2d[0, columns]):
            np.testing.assert_allclose(keypoints[is_labelled, :2], expected[is_labelled], atol=0.01)


def test_yolo_and_dlc_exports_have_user_keypoints_and_rendered_background(dataset, tmp_path):
    for name in ("yolo", "dlc"):
        pettrack.export_dataset(dataset.path, tmp_path / name, name)
    config = yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())
    assert (config["kpt_names"][0], config["flip_idx"]) == (list(KEYPOINTS), [2, 1, 0])
    assert yaml.safe_load((tmp_path / "dlc/config.yaml").read_text())["bodyparts"] == list(
        KEYPOINTS
    )
    image = np.array(Image.open(next(tmp_path.glob("dlc/**/img00000001.png"))))
    assert (image == dataset.read(1).image[..., :3]).all()


def test_views_keep_rendered_background_and_paste_only_animals(dataset):
    disabled = Augmentation(**dict.fromkeys(Augmentation.model_fields, 0))
    augmentation = disabled.replace(place=1, camouflage=1, shadow=1, mirror=0.5, roll=20)
    views = RenderedViewDataset(
        LabelCache(dataset), augmentation, size=64, padding=1.2, seed=0, background_bank=2
    )
    for key in np.ndindex(2, 4):
        image = views[key]["image"]
        is_floor, is_padding = (
            image[..., [0, 2]].max(axis=-1) < 20,
            (image == FILL_COLOR).all(axis=-1),
        )
        assert 0.4 < (is_floor | is_padding).mean() < 0.97 and is_floor.any()
    sprite = views.sprites.read(1)
    alpha = sprite.warp_to_layer(np.eye(2, 3), 128).alpha[:96]
    assert np.array_equal(alpha > 0, sprite.mask == 1)


def test_ground_plane_follows_distorted_root(dataset):
    label_cache = LabelCache(dataset)
    for row in range(4):
        ground = GroundPlane.from_labels(label_cache, row, np.eye(2, 3), 128)
        expected = label_cache.arrays["keypoints_2d"][row, 0]
        np.testing.assert_allclose(ground.project_points(ground.joints[0]), expected, atol=0.01)
