"""Stub models with known outputs, and small COCO files, for testing the commands."""

import json
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from PIL import Image

from pettrack_synth.animal import skeleton as rig
from pettrack_train.cli.main import main
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.io.shards.sample import LABEL_FIELDS
from pettrack_train.pose.types import Pose
from support.tracks import SKELETON

REAL_DATA_DIRECTORY = Path(__file__).parents[3] / "shared" / "real"
ANIMAL_POSE = [
    *("L_Eye", "R_Eye", "L_EarBase", "R_EarBase", "Nose", "Throat", "TailBase", "Withers"),
    *(f"{side}_{leg}_{part}" for part in ("Elbow", "Knee", "Paw") for leg in "FB" for side in "LR"),
]


def run_cli(*arguments):
    """Run ``pettrack`` in this process. An unhandled exception propagates."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


class TemplateModel:
    """Scales one fixed pose to each box; without boxes, to the center of the image."""

    skeleton = SKELETON
    template = np.random.default_rng(0).random((len(rig.KEYPOINT_NAMES), 3))
    mean_pose = template

    def __init__(self):
        self.images = []

    def predict(self, image, boxes, *, focal, withers_height, principal_point):
        self.images.append(image)
        size = np.array(image.shape[1::-1])
        return [
            Pose(
                bbox=box,
                score=0.9,
                species="dog",
                keypoints_2d=box[:2] + box[2:] * self.template[:, :2],
                confidence=self.template[:, 2],
                keypoints_3d=self.template,
                rotations=np.tile([1.0, 0, 0, 0], (len(rig.JOINT_NAMES), 1)),
                withers_height=withers_height or 0.5,
                focal=focal or np.hypot(*size),
            )
            for box in ([np.r_[size / 4, size / 2]] if boxes is None else boxes)
        ]


class OracleModel:
    """Returns the ground truth of the dataset at ``path``, after applying the two transforms."""

    def __init__(
        self, path, transform_2d=lambda points: points, transform_3d=lambda points: points
    ):
        dataset = ShardDataset(path)
        self.skeleton, self.mean_pose = dataset.skeleton, TemplateModel.template
        self.samples = [
            dataset.read(sample_index, LABEL_FIELDS) for sample_index in range(len(dataset))
        ]
        self.transform_2d, self.transform_3d = transform_2d, transform_3d

    def predict(self, image, boxes, *, focal, withers_height, principal_point):
        (box,) = boxes
        ((sample, animal),) = [
            (sample, animal)
            for sample in self.samples
            for animal, bbox in enumerate(sample.bbox)
            if (bbox == box).all() and sample.withers_height[animal] == withers_height
        ]
        assert (focal, *principal_point) == (sample.K[0, 0], *sample.K[:2, 2])
        pose = Pose(
            bbox=box,
            score=1.0,
            species=sample.species[animal],
            keypoints_2d=self.transform_2d(sample.keypoints_2d[animal]),
            confidence=np.ones(len(self.skeleton.keypoint_names)),
            keypoints_3d=self.transform_3d(sample.keypoints_3d[animal]),
            rotations=sample.rotations[animal],
            withers_height=withers_height,
            focal=focal,
        )
        return [pose]


def make_noise_image(width=64, height=48, seed=0):
    """Return an RGB image of uniform noise."""
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def make_random_coco(rng, names=ANIMAL_POSE, image_count=12, species=("dog", "cat", "cow")):
    """Return a COCO file's content, with one or two animals side by side in each image."""
    annotations = []
    for image_index in range(image_count):
        for index in range(rng.integers(1, 3)):
            box = np.r_[100 * index + rng.uniform(0, 10), 5, rng.uniform(40, 85, 2)].round(1)
            points = (box[:2] + rng.random((len(names), 2)) * box[2:]).round(1)
            visibility = rng.choice([0, 1, 2], (len(names), 1), p=[0.2, 0.2, 0.6])
            annotations.append(
                {
                    "id": len(annotations),
                    "image_id": 10 + image_index,
                    "category_id": 1 + len(annotations) % len(species),
                    "bbox": box.tolist(),
                    "area": box[2] * box[3],
                    "iscrowd": 0,
                    "num_keypoints": int(np.count_nonzero(visibility)),
                    "keypoints": np.hstack([points * (visibility > 0), visibility])
                    .ravel()
                    .tolist(),
                }
            )
    return {
        "info": {},
        "images": [
            {
                "id": 10 + image_index,
                "file_name": f"images/{image_index}.png",
                "width": 200,
                "height": 100,
            }
            for image_index in range(image_count)
        ],
        "annotations": annotations,
        "categories": [
            {"id": index + 1, "name": name, "keypoints": list(names)}
            for index, name in enumerate(species)
        ],
    }


def make_exact_coco(names):
    """Return a COCO file of three images whose native keypoints match ``TemplateModel``."""
    box = np.array([50, 25, 100, 50])
    rows = TemplateModel.template[[rig.KEYPOINT_NAMES.index(name) for name in names], :2]
    keypoints = np.column_stack([box[:2] + box[2:] * rows, np.full(len(names), 2)])
    record = {"category_id": 1, "bbox": box.tolist(), "keypoints": keypoints.ravel().tolist()}
    size = {"width": 200, "height": 100}
    return {
        "images": [
            {"id": image_id, "file_name": f"images/{image_id}.png"} | size for image_id in range(3)
        ],
        "annotations": [{"id": image_id, "image_id": image_id} | record for image_id in range(3)],
        "categories": [{"id": 1, "name": "dog", "keypoints": list(names)}],
    }


def write_coco(directory, content):
    """Write a COCO file and its images, and return its path."""
    (directory / "images").mkdir(parents=True, exist_ok=True)
    for image in content["images"]:
        Image.fromarray(make_noise_image(image["width"], image["height"])).save(
            directory / image["file_name"]
        )
    (directory / "annotations.json").write_text(json.dumps(content))
    return directory / "annotations.json"


def make_noisy_results(content, rng, noise_std):
    """Return a results list of the annotations plus Gaussian noise of ``noise_std`` pixels."""
    results = []
    for annotation in content["annotations"]:
        points = np.reshape(annotation["keypoints"], (-1, 3)).astype(float)
        points[:, :2] += rng.normal(0, noise_std, (len(points), 2))
        results.append(
            {key: annotation[key] for key in ("image_id", "category_id", "bbox")}
            | {"annotation_id": annotation["id"], "score": rng.random()}
            | {"keypoints": points.ravel().tolist()}
        )
    return results
