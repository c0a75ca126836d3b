"""Prediction on still images: crop geometry, and invariants that hold for any weights."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from pettrack_train.core.crops import bbox_to_corners
from pettrack_train.core.kinematics import quaternions_to_matrices
from pettrack_train.data.rendered_views import RenderedViewDataset
from pettrack_train.errors import PetTrackError
from pettrack_train.models import packaged
from pettrack_train.models.augmentation import Augmentation
from pettrack_train.pet.packaged import pack_model
from pettrack_train.pose.estimator import (
    FLIP_AVERAGED,
    FLIPPED,
    UNFLIPPED,
    Estimator,
    NetworkOutputs,
)
from pettrack_train.pose.predictor import Predictor
from pettrack_train.pose.search import apply_pose_nms


@pytest.fixture(scope="module")
def predictor(trained_run):
    return Predictor.load(trained_run, device="cpu", detector="own")


@pytest.fixture(scope="module")
def image_and_box(label_cache):
    """A render of an untruncated animal on grey, padded to 192 x 176 pixels, and its box."""
    sample_index = label_cache.arrays["sample"][label_cache.is_untruncated][0]
    sample = label_cache.dataset.read(int(sample_index))
    alpha = sample.image[..., 3:] / 255
    image = (sample.image[..., :3] * alpha + 100 * (1 - alpha)).astype(np.uint8)
    image = np.pad(image, ((30, 50), (60, 36), (0, 0)), constant_values=100)
    return image, sample.bbox[0].astype(float) + np.array([60, 30, 0, 0])


def test_view_labels_decode_to_stored_labels(label_cache, predictor, monkeypatch):
    roll_only = Augmentation(**dict.fromkeys(Augmentation.model_fields, 0) | {"roll": 20})
    views = RenderedViewDataset(
        label_cache, roll_only, size=84, padding=1.2, seed=0, background_bank=1
    )
    for sample_index in label_cache.arrays["sample"][label_cache.is_untruncated].tolist():
        sample, view = label_cache.dataset.read(sample_index), views[0, sample_index]
        homogeneous = np.column_stack([sample.keypoints_2d[0], np.ones(len(view["points"]))])
        in_image = view["state"] > 0
        matrix = np.linalg.lstsq(homogeneous[in_image], view["points"][in_image] * 84 - 0.5)[0].T
        outputs = NetworkOutputs(
            peaks=view["points"][None, :, None].repeat(2, axis=2),
            peak_probability=np.ones((1, len(in_image), 2)),
            visibility_weight=in_image[None],
            root=view["root"][None] + 0.3,
            patch_boxes=np.zeros((1, 1, 4)),
            center_scores=np.zeros((1, 1)),
            **{name: view[name][None] for name in ("points_3d", "rotations", "log_height")},
            **dict.fromkeys(("affinity", "presence", "species", "visibility"), np.ones(1)),
        )
        estimator = Estimator(predictor.description, lambda *_, outputs=outputs: outputs._asdict())
        crop = matrix, view["image"], np.zeros(4), None
        monkeypatch.setattr(Estimator, "_prepare_crop", lambda *_, crop=crop: crop)
        (estimate,) = estimator.estimate_poses(sample.image[..., :3], [np.zeros(4)], sample.K)
        np.testing.assert_allclose(
            estimate.points[in_image], sample.keypoints_2d[0, in_image], atol=1e-3
        )
        expected = sample.keypoints_3d[0] / sample.withers_height[0]
        np.testing.assert_allclose(estimate.compute_points_camera(sample.K), expected, atol=5e-3)
        expected = quaternions_to_matrices(sample.rotations[0])
        np.testing.assert_allclose(estimate.rotations, expected, atol=1e-3)


def test_flipped_image_gives_flipped_pose(predictor, image_and_box):
    image, box = image_and_box
    width, flip_index = image.shape[1], list(predictor.skeleton.flip_index)
    (pose,) = predictor.predict(image, [box])
    (flipped,) = predictor.predict(image[:, ::-1], [[width - box[0] - box[2], *box[1:]]])
    pixels = flipped.keypoints_2d[flip_index] * (-1, 1) + (width - 1, 0)
    assert np.median(np.abs(pixels - pose.keypoints_2d)) < 0.1
    assert np.median(np.abs(flipped.confidence[flip_index] - pose.confidence)) < 0.01
    errors_3d = flipped.keypoints_3d[flip_index] * (-1, 1, 1) - pose.keypoints_3d
    assert np.abs(errors_3d - errors_3d[0]).mean() < 0.01 * pose.withers_height
    rotations = quaternions_to_matrices(flipped.rotations)[flip_index[: len(flipped.rotations)]]
    rotations = np.diag([-1, 1, 1]) @ rotations @ np.diag([1, -1, 1])
    assert np.median(np.abs(rotations - quaternions_to_matrices(pose.rotations))) < 0.01


def test_withers_height_scales_pose_and_focal_length_sets_depth(predictor, image_and_box):
    image, box = image_and_box
    (default,) = predictor.predict(image, [box])
    assert default.focal == pytest.approx(np.hypot(176, 192))
    np.testing.assert_allclose(default.bbox, box)
    near, tall, far = (
        predictor.predict(image, [box], focal=focal, withers_height=height)[0]
        for focal, height in ((2000, 0.5), (2000, 1.5), (4000, 0.5))
    )
    np.testing.assert_allclose(tall.keypoints_3d, 3 * near.keypoints_3d)
    assert far.keypoints_3d[0, 2] / near.keypoints_3d[0, 2] == pytest.approx(2, rel=0.1)
    x, y = (2000 * near.keypoints_3d[:, :2] / near.keypoints_3d[:, 2:] + (95.5, 87.5)).mean(axis=0)
    assert box[0] < x < box[0] + box[2] and box[1] < y < box[1] + box[3]


def test_each_box_gives_one_pose_in_input_order(predictor, image_and_box):
    image, box = image_and_box
    boxes = [box + np.array([shift, 0, 0, 0]) for shift in range(9)] + [[500, 500, 20, 20]]
    poses = predictor.predict(image, boxes)
    np.testing.assert_allclose([pose.bbox for pose in poses], boxes)
    (unbatched,) = predictor.predict(image, [boxes[8]])
    assert np.median(np.abs(poses[8].keypoints_2d - unbatched.keypoints_2d)) < 1e-3
    assert poses[0].score > 0 and poses[-1].score == 0 and not poses[-1].confidence.any()
    assert predictor.predict(image, []) == []


def test_builtin_detector_centers_box_on_animal(predictor, image_and_box):
    image, box = image_and_box
    left, top, width, height = predictor.predict(image)[0].bbox
    assert box[0] < left + width / 2 < box[0] + box[2]
    assert box[1] < top + height / 2 < box[1] + box[3]


def test_pose_nms_removes_duplicate_with_swapped_sides(predictor, image_and_box):
    image, box = image_and_box
    (estimate,) = predictor.estimator.estimate_poses(image, [bbox_to_corners(box)], np.eye(3))
    original, flip_index = replace(estimate, score=0.8), list(predictor.skeleton.flip_index)
    duplicate = replace(original, score=0.7, points=original.points[flip_index] + 0.5)
    distinct = replace(original, score=0.9, points=original.points + 50)
    results = apply_pose_nms([duplicate, original, distinct], flip_index, 0.5)
    assert [result.score for result in results] == [0.9, 0.8]


def test_outputs_of_flipped_pass_are_flipped_back(predictor, image_and_box):
    run_network = predictor.estimator.run_network
    flip_index = np.array(predictor.skeleton.flip_index)
    crop, box = image_and_box[0][None, 20:104, 60:144].copy(), np.array([[0.1, 0.2, 0.7, 0.9]])
    flipped, averaged, unflipped = (
        run_network(crop, box, mirror) for mirror in (FLIPPED, FLIP_AVERAGED, UNFLIPPED)
    )
    reference = run_network(crop[:, :, ::-1].copy(), np.array([[0.3, 0.2, 0.9, 0.9]]))
    patch_boxes = reference.patch_boxes[0, :, [2, 1, 0, 3]].T * (-1, 1, -1, 1) + (1, 0, 1, 0)
    expected = {
        "peaks": reference.peaks[:, flip_index] * (-1, 1) + (1, 0),
        "visibility_weight": reference.visibility_weight[:, flip_index],
        "affinity": reference.affinity[:, flip_index[1:] - 1, ..., ::-1] * [[[-1]], [[1]]],
        "points_3d": reference.points_3d[:, flip_index] * (-1, 1, 1),
        "center_scores": reference.center_scores.reshape(6, 6)[:, ::-1].reshape(1, -1),
        "patch_boxes": patch_boxes.reshape(6, 6, 4)[:, ::-1].reshape(1, -1, 4),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(getattr(flipped, name), values, atol=1e-4, err_msg=name)
    mean_affinity = (flipped.affinity + unflipped.affinity) / 2
    np.testing.assert_allclose(averaged.affinity, mean_affinity, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": np.zeros((8, 8), np.uint8)}, "H x W x 3 uint8"),
        ({"image": np.zeros((8, 8, 3))}, "H x W x 3 uint8"),
        ({"boxes": [1, 2, 3, 4]}, "N x 4"),
        ({"boxes": [[1, 2, 3, 4], [1]]}, "N x 4"),
        ({"boxes": [[1, 2, 0, 4]]}, "positive size"),
        ({"boxes": [[np.nan, 2, 3, 4]]}, "finite"),
        ({"focal": 0}, "focal must be positive"),
        ({"withers_height": -1}, "withers_height must be positive"),
        ({"principal_point": [1]}, "principal_point"),
    ],
)
def test_invalid_arguments_are_rejected(predictor, arguments, message):
    with pytest.raises(PetTrackError, match=message):
        predictor.predict(**{"image": np.zeros((8, 8, 3), np.uint8)} | arguments)


def test_model_without_graphs_loads_and_invalid_weights_are_named(
    trained_run, predictor, image_and_box, tmp_path
):
    image, box = image_and_box
    with pytest.raises(PetTrackError, match=r"no model\.json"):
        Predictor.load(tmp_path)
    for name in ("model.json", "2d.safetensors", "3d.safetensors"):
        shutil.copy(trained_run / name, tmp_path)
    (torch_pose,) = Predictor.load(tmp_path).predict(image, [box])
    (onnx_pose,) = predictor.predict(image, [box])
    assert np.median(np.abs(torch_pose.keypoints_2d - onnx_pose.keypoints_2d)) < 0.01
    shutil.copy(tmp_path / "2d.safetensors", tmp_path / "3d.safetensors")
    with pytest.raises(PetTrackError, match=r"3d\.safetensors does not match"):
        Predictor.load(tmp_path)
    (tmp_path / "2d.safetensors").write_bytes(b"truncated")
    with pytest.raises(PetTrackError, match=r"2d\.safetensors is corrupt"):
        Predictor.load(tmp_path)


def test_packaged_model_is_found_by_name_unless_directory_shadows_it(
    trained_run, tmp_path, monkeypatch
):
    monkeypatch.setattr(packaged, "WEIGHTS_DIRECTORY", tmp_path / "weights")
    monkeypatch.chdir(tmp_path)
    fast = pack_model(trained_run, "fast")
    assert {path.name for path in fast.iterdir()} == {
        *("model.json", "2d.safetensors", "3d.safetensors"),
        *("graph-fp32.onnx.zip", "graph-int8.onnx.zip"),
    }
    assert set(packaged.find_body_files(fast)) == set(packaged.find_body_files(trained_run))
    assert Predictor.load("fast").preset == Predictor.load(trained_run).preset
    with pytest.raises(PetTrackError, match="packaged models: fast"):
        Predictor.load("accurate")
    with pytest.raises(PetTrackError, match="not empty"):
        pack_model(trained_run, "fast")
    accurate = pack_model(trained_run, "accurate")
    assert packaged.find_model(None) == accurate
    assert packaged.find_model("fast") == fast
    (tmp_path / "fast").mkdir()
    assert packaged.find_model("fast").resolve() == tmp_path / "fast"
