"""Clips from videos with 2D labels: preparation, training and evaluation."""

import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from pycocotools import mask as coco_mask

import pettrack_train as pettrack
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.clhop.parameters import BodyParameters, pose_in_camera
from pettrack_train.training.clhop import evaluate
from pettrack_train.training.clhop.clips import PreparedClips, RenderedClips
from pettrack_train.training.clhop.prepare import select_test_videos
from support.prediction import run_cli
from support.tracks import SKELETON

KEYPOINT_NAMES = {"Nose": "nose", "L_Eye": "left_eye", "Withers": "withers", "TailBase": "tailbase"}
KEYPOINT_NAMES |= {"L_F_Paw": "left_front_paw", "R_B_Paw": "right_back_paw"}
KEYPOINT_INDICES = [SKELETON.keypoint_names.index(name) for name in KEYPOINT_NAMES.values()]
CONFIDENCE = np.array([0.9, 0.4, 1, 2, 0.7, 0.6])


def write_coco_labels(path, dataset, frame_indices):
    images, annotations = [], []
    for index in frame_indices:
        sample = dataset.read(index)
        keypoints = np.column_stack([sample.keypoints_2d[0, KEYPOINT_INDICES], CONFIDENCE])
        rle = coco_mask.encode(np.asfortranarray(sample.mask))
        images.append({"id": index, "file_name": f"take2_{index:04d}.png"})
        annotations.append(
            {"id": index, "image_id": index, "category_id": 1, "bbox": sample.bbox[0].tolist()}
            | {"keypoints": keypoints.ravel().tolist()}
            | {"segmentation": rle | {"counts": rle["counts"].decode()}}
        )
    categories = [{"id": 1, "name": "horse", "keypoints": list(KEYPOINT_NAMES)}]
    content = {"images": images, "annotations": annotations, "categories": categories}
    path.write_text(json.dumps(content), "utf-8-sig")


@pytest.fixture(scope="module")
def prepared(horse_clips, horse_video, tmp_path_factory):
    """Frames 0 to 11 and 20 to 31 of a rendered clip, with its frames 12 to 17 in ``test``."""
    directory, dataset = tmp_path_factory.mktemp("prepared"), ShardDataset(horse_clips)
    write_coco_labels(directory / "a.json", dataset, [*range(12), *range(20, 32)])
    write_coco_labels(directory / "b.json", dataset, range(12, 18))
    options = ["--labels", directory / "a.json", "--labels", directory / "b.json"]
    options += [
        "--test-share",
        0.2,
        "--focal",
        dataset.read(0).K[0, 0],
        "--out",
        directory / "clips",
    ]
    assert "3 clips" in run_cli("prepare", horse_video, horse_video, *options).output
    return directory / "clips"


def copy_without_frame_data(source, destination):
    """Copy prepared clips in the format of release a3cf84a."""
    shutil.copytree(source, destination)
    for path in destination.glob("*.npz"):
        arrays, prefixes = dict(np.load(path)), ("sides", "camera", "frame_mask")
        np.savez(path, **{name: arrays[name] for name in arrays if not name.startswith(prefixes)})
    return destination


def test_clips_from_coco_labels_match_rendered_clips(horse_clips, prepared):
    source, rendered = PreparedClips(prepared), RenderedClips(horse_clips)
    clip, expected = source.read_clip(1), rendered.read_clip(0)
    assert (len(source), len(PreparedClips(prepared / "test").read_clip(0).times)) == (2, 6)
    assert sorted(clip.confidence[0][clip.confidence[0] > 0]) == [0.6, 0.7, 0.9, 1, 1]
    np.testing.assert_allclose(clip.boxes, expected.boxes[20:], atol=0.08 * expected.boxes[0, 2])
    np.testing.assert_allclose(clip.sides, expected.sides[20:], rtol=0.08)
    assert clip.has_mask.all()
    assert clip.masks.mean() == pytest.approx(expected.masks[20:].mean(), rel=0.2)
    assert len(clip.sound) == 11 * 640 and clip.sound.std() > 0
    expected_masks = [mask for _, mask, _ in rendered.iterate_masks(0)][20:]
    assert np.array_equal([mask for _, mask, _ in source.iterate_masks(1)], expected_masks)


def test_clips_from_tracker_have_its_keypoints_and_no_masks(horse_clips, horse_video, tmp_path):
    focal = float(ShardDataset(horse_clips).read(0).K[0, 0])
    assert pettrack.prepare_clips([horse_video], tmp_path, focal=focal) == 1
    clip, expected = PreparedClips(tmp_path).read_clip(0), RenderedClips(horse_clips).read_clip(0)
    errors = np.linalg.norm(clip.points - expected.points, axis=2)[clip.confidence > 0]
    assert np.median(errors) < 0.03 * expected.boxes[0, 2] and not clip.has_mask.any()


def test_last_videos_per_horse_form_test_split():
    horses = ["bay", "grey"] * 3 + ["bay"] * 7
    assert np.flatnonzero(select_test_videos(horses, 0.2)).tolist() == [5, 11, 12]
    assert select_test_videos(["bay"] * 2, 0.99) == [False, True]
    assert not any(select_test_videos(horses, 0))
    with pytest.raises(pettrack.PetTrackError, match="two videos of roan"):
        select_test_videos([*horses, "roan"], 0.2)
    with pytest.raises(pettrack.PetTrackError, match=r"must be in \[0, 1\), got 20"):
        select_test_videos(horses, 20)


def test_run_trains_on_prepared_clips_and_evaluation_excludes_training_clips(prepared, tmp_path):
    arguments = ["train", "horse", "--data", prepared, "--out", tmp_path]
    assert "has no 3D labels" in run_cli(*arguments, "--supervision", "3d").output
    pairs = "steps=2 batch=4 width=32 hidden=32 jitter=false occluders=false paper_losses=true"
    overrides = [f"--set={pair}" for pair in pairs.split()]
    assert run_cli(*arguments, "--fusion", "model", *overrides).exit_code == 0
    result = run_cli("evaluate-horse", prepared / "test", "--model", tmp_path, "--json")
    report = json.loads(result.stdout)
    unoccluded, occluded = report["scores"]["plain"], report["scores"]["human"]
    assert (report["left_out"], unoccluded["iou"]["count"], unoccluded["pck"]["count"]) == (
        0,
        6,
        30,
    )
    assert 0 < unoccluded["iou"]["value"] < 1 and occluded["p_mpjpe"]["value"] is None
    text = run_cli("evaluate-horse", prepared, "--model", tmp_path, "--occluder", "none").stdout
    assert "Clips: 1. Excluded because the run trained on them: 1." in text and "human" not in text


def test_scores_match_opencv_rasterization_of_full_frame(
    horse_clips, prepared, tmp_path, monkeypatch
):
    dataset, received_crops = ShardDataset(horse_clips), []
    rotation = RenderedClips(horse_clips).read_clip(0).ground_truth["orientation"][12]

    class OffsetMeanEstimator:
        """Returns the mean horse, shifted slightly."""

        body = BodyModelLayer(horse_clips / "horse.npz")

        def __call__(self, clip, crops):
            received_crops.append(crops)
            values = np.zeros(17), np.zeros(114), rotation.T[:2].ravel(), np.array([-0.4, 0.08, 0])
            columns = (torch.tensor(value).float().expand(len(clip.times), -1) for value in values)
            return pose_in_camera(
                self.body, BodyParameters(*columns), torch.tensor(clip.boxes).float()
            )

    estimator = OffsetMeanEstimator()
    monkeypatch.setattr(evaluate, "SequenceEstimator", lambda *_: estimator)
    scores = pettrack.evaluate_horse(str(prepared / "test"))["scores"]["plain"]
    occluded_fractions = (received_crops[0] != received_crops[1]).any(axis=3).mean(axis=(1, 2))
    assert ((occluded_fractions > 0.03) & (occluded_fractions < 0.2)).all()
    assert len(set(occluded_fractions)) > 1, "the human occluder moves"

    clip, mesh = PreparedClips(prepared / "test").read_clip(0), estimator.body.mesh
    bodies = estimator(clip, None)
    vertices_3d, ious, is_correct = mesh(bodies.posed) + bodies.translation[:, None], [], []
    for row, sample in enumerate(map(dataset.read, range(12, 18))):
        vertices, keypoints = (
            points[row].numpy() @ sample.K[:2].T / points[row].numpy()[:, 2:]
            for points in (vertices_3d, bodies.keypoints)
        )
        supersampled = np.zeros((8 * 192, 8 * 256), np.uint8)
        for triangle in np.rint(8 * vertices + 3.5).astype(np.int32)[mesh.faces]:
            cv2.fillConvexPoly(supersampled, triangle, 255)
        rendered = cv2.resize(supersampled, (256, 192), interpolation=cv2.INTER_AREA) > 127
        ious.append((rendered & (sample.mask == 1)).sum() / (rendered | (sample.mask == 1)).sum())
        errors = np.linalg.norm(keypoints - sample.keypoints_2d[0], axis=1)[KEYPOINT_INDICES]
        is_correct += list(errors[CONFIDENCE > 0.5] < 0.1 * clip.sides[row] / 1.2)
    assert scores["iou"]["value"] == pytest.approx(np.mean(ious), abs=0.005)
    assert 0 < np.mean(is_correct) < 1
    assert scores["pck"]["value"] == pytest.approx(np.mean(is_correct), abs=1e-3)

    legacy = copy_without_frame_data(prepared / "test", tmp_path / "legacy")
    legacy_scores = pettrack.evaluate_horse(legacy, occluder="none")["scores"]["plain"]
    assert legacy_scores["pck"] == scores["pck"]
    assert (PreparedClips(legacy).read_clip(0).sides == 224).all()
    assert legacy_scores["iou"]["value"] == pytest.approx(scores["iou"]["value"], abs=0.05)


def test_damaged_clip_error_names_file(prepared, tmp_path):
    clips = shutil.copytree(prepared / "test", tmp_path / "clips")
    (clips / "clip-000000.npz").write_bytes(b"")
    with pytest.raises(pettrack.PetTrackError, match=r"clip-000000\.npz is damaged"):
        PreparedClips(clips).read_clip(0)
