"""Exported datasets, read back with pycocotools, sleap-io and pandas."""

import json

import numpy as np
import pandas as pd
import pytest
import sleap_io
import yaml
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pettrack_train import generate
from pettrack_train.io.annotations.keypoint_sets import SET_NAMES, keypoint_set
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.pipelines.export.dataset import export_dataset
from support.prediction import SKELETON, run_cli


@pytest.fixture(params=["tiny_dataset", "crowded_dataset"])
def dataset(request):
    return ShardDataset(request.getfixturevalue(request.param))


def read_expected_keypoints(dataset, sample_index):
    """Return the keypoints of a sample's visible animals, with NaN outside the image."""
    sample = dataset.read(sample_index)
    points = np.where(sample.visibility[..., None] > 0, sample.keypoints_2d, np.nan)
    return points[sample.bbox[:, 2] > 0]


def get_native_keypoints(instance):
    return instance.numpy()[[instance.skeleton.index(name) for name in SKELETON.keypoint_names]]


def assert_keypoints_match(frames, dataset, sample_indices, tolerance=2e-3):
    expected = [read_expected_keypoints(dataset, sample_index) for sample_index in sample_indices]
    actual = [
        np.array([get_native_keypoints(instance) for instance in labeled.instances])
        for labeled in frames
    ]
    expected, actual = ([array for array in group if len(array)] for group in (expected, actual))
    assert [array.shape for array in actual] == [array.shape for array in expected] != []
    np.testing.assert_allclose(
        np.concatenate(actual), np.concatenate(expected), atol=tolerance + 0.01
    )


@pytest.mark.parametrize("name", SET_NAMES)
def test_coco_labels_score_ap_1_against_themselves(crowded_dataset, tmp_path, name):
    result = run_cli(
        "export", crowded_dataset, "--format=coco", "--out", tmp_path, "--keypoints", name
    )
    assert result.exit_code == 0
    ground_truth = COCO(tmp_path / "annotations.json")
    labelled = [
        annotation for annotation in ground_truth.anns.values() if annotation["num_keypoints"]
    ]
    fields = ("image_id", "category_id", "keypoints")
    results = ground_truth.loadRes(
        [{key: annotation[key] for key in fields} | {"score": 1} for annotation in labelled]
    )
    evaluator = COCOeval(ground_truth, results, "keypoints")
    evaluator.params.kpt_oks_sigmas = keypoint_set(name, SKELETON).sigmas
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    assert evaluator.stats[0] == pytest.approx(1)
    assert len(labelled) > len(ground_truth.imgs) == 6


def test_coco_export_matches_shard_labels(dataset, tmp_path):
    export_dataset(dataset.path, tmp_path, "coco")
    actual = sleap_io.load_coco(str(tmp_path / "annotations.json"))
    assert_keypoints_match(actual.labeled_frames, dataset, range(len(dataset)))
    coco = COCO(tmp_path / "annotations.json")
    for image in coco.imgs:
        sample = dataset.read(image - 1)
        for animal_index, annotation in zip(
            np.flatnonzero(sample.bbox[:, 2]), coco.imgToAnns[image], strict=True
        ):
            assert annotation["keypoints"][2::3] == sample.visibility[animal_index].tolist()
            assert annotation["bbox"] == sample.bbox[animal_index].tolist()
            assert (coco.annToMask(annotation) == (sample.mask == animal_index + 1)).all()
            assert coco.cats[annotation["category_id"]]["name"] == sample.species[animal_index]


def test_yolo_export_matches_shard_labels(dataset, tmp_path):
    export_dataset(dataset.path, tmp_path, "yolo")
    config = yaml.safe_load((tmp_path / "data.yaml").read_text())
    assert config["flip_idx"] == list(SKELETON.flip_index)
    for directory, split in (("train", "train"), ("val", "validation")):
        actual = sleap_io.load_ultralytics(str(tmp_path), split=directory)
        # A point on the outer half of the first pixel moves to 0, the minimum that YOLO accepts.
        assert_keypoints_match(actual.labeled_frames, dataset, dataset.split(split), tolerance=0.5)
        for sample_index in dataset.split(split):
            sample = dataset.read(sample_index)
            text = (tmp_path / directory / "labels" / f"{sample_index:08d}.txt").read_text()
            rows = np.array(text.split(), float).reshape(-1, 5 + 3 * config["kpt_shape"][0])
            is_visible, size = sample.bbox[:, 2] > 0, sample.mask.shape[::-1]
            assert [config["names"][row[0]] for row in rows] == sample.species[is_visible].tolist()
            boxes = np.hstack([rows[:, 1:3] - rows[:, 3:5] / 2, rows[:, 3:5]]) * np.tile(size, 2)
            assert boxes == pytest.approx(sample.bbox[is_visible], abs=1e-3)
            points = rows[:, 5:].reshape(len(rows), len(SKELETON.keypoint_names), 3)[..., :2]
            expected = np.nan_to_num(read_expected_keypoints(dataset, sample_index)).clip(min=0)
            assert points * size == pytest.approx(expected, abs=0.02)


def test_deeplabcut_export_matches_shard_labels(dataset, tmp_path):
    export_dataset(dataset.path, tmp_path, "dlc")
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    (video,) = config["video_sets"]
    stem = video.rpartition("/")[2].removesuffix(".mp4")
    csv = tmp_path / "labeled-data" / stem / f"CollectedData_{config['scorer']}.csv"
    assert_keypoints_match(sleap_io.load_dlc(str(csv)).labeled_frames, dataset, range(len(dataset)))
    table = pd.read_hdf(csv.with_suffix(".h5"), "df_with_missing")
    is_multi_animal = (
        max(
            len(read_expected_keypoints(dataset, sample_index))
            for sample_index in range(len(dataset))
        )
        > 1
    )
    assert config["multianimalproject"] == ("individuals" in table.columns.names) == is_multi_animal
    csv_table = pd.read_csv(csv, header=list(range(3 + is_multi_animal)), index_col=[0, 1, 2])
    np.testing.assert_allclose(table.to_numpy(), csv_table.to_numpy())
    body_parts = config["multianimalbodyparts" if is_multi_animal else "bodyparts"]
    assert body_parts == list(table.columns.unique("bodyparts")) == list(SKELETON.keypoint_names)
    assert all(tmp_path.joinpath(*row).is_file() for row in table.index)


def test_compositing_preserves_opaque_pixels_and_seed_selects_background(tiny_dataset, tmp_path):
    def export_image(name, **options):
        export_dataset(tiny_dataset, tmp_path / name, "dlc", limit=2, **options)
        return np.array(Image.open(next((tmp_path / name).rglob("img00000001.png"))))

    render = ShardDataset(tiny_dataset).read(1).image
    is_opaque, is_transparent = render[..., 3] == 255, render[..., 3] == 0
    first = export_image("a")
    assert is_opaque.any() and (first[is_opaque] == render[is_opaque, :3]).all()
    assert (export_image("b") == first).all()
    assert (export_image("c", seed=1)[is_transparent] != first[is_transparent]).mean() > 0.5


def test_split_and_visible_only_filter_labels(tiny_dataset, tmp_path):
    export_dataset(tiny_dataset, tmp_path, "coco", split="validation", visible_only=True)
    content = json.loads((tmp_path / "annotations.json").read_bytes())
    assert [image["id"] for image in content["images"]] == [1, 21]
    flags = ShardDataset(tiny_dataset).read(0).visibility[0]
    assert content["annotations"][0]["keypoints"][2::3] == np.where(flags == 2, 2, 0).tolist()


def test_non_empty_output_directory_is_rejected(tiny_dataset, tmp_path):
    (tmp_path / "data.yaml").write_text("mine")
    result = run_cli("export", tiny_dataset, "--format", "yolo", "--out", tmp_path)
    assert (result.exit_code, "is not empty" in result.stderr) == (1, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_yolo_export_has_both_splits_or_fails(horse_clips, tmp_path):
    assert export_dataset(horse_clips, tmp_path / "a", "yolo", limit=4) == 4
    assert [len(list(tmp_path.glob(f"a/{name}/images/*"))) for name in ("train", "val")] == [2, 2]
    generate(tmp_path / "one", 1, size=32, workers=1)
    result = run_cli("export", tmp_path / "one", "--format", "yolo", "--out", tmp_path / "b")
    assert result.exit_code == 1 and "needs training and validation samples" in result.stderr


def test_user_backgrounds_alone_texture_floor_with_shadow(tmp_path):
    (tmp_path / "config.yaml").write_text("camera: {elevation: [70, 80]}\noccluders: {share: 0}")
    generate(tmp_path / "data", 4, size=64, config=tmp_path / "config.yaml", workers=1)
    photo = np.zeros((100, 100, 3), np.uint8)
    photo[:50, :, 2], photo[50:, :, 1] = 255, 200  # blue sky above green ground
    (tmp_path / "photos").mkdir()
    Image.fromarray(photo).save(tmp_path / "photos/field.png")
    export_dataset(tmp_path / "data", tmp_path / "out", "dlc", backgrounds=[tmp_path / "photos"])
    for index, path in enumerate(sorted(tmp_path.glob("out/**/*.png"))):
        is_transparent = ShardDataset(tmp_path / "data").read(index).image[..., 3] == 0
        red, green, blue = np.array(Image.open(path))[is_transparent].T
        assert not red.any() and not blue.any()
        assert green.min() < 180 < green.max() <= 200
    assert index == 3
