"""``track`` and ``export-model``, with the packaged model."""

import json

import av
import h5py
import numpy as np
import onnxruntime
import pandas as pd
import pytest

import pettrack_train as pettrack
from pettrack_train.core import crops
from pettrack_train.core.kinematics import quaternions_to_matrices
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.io.video.reader import Video
from pettrack_train.tracking.association.associator import Associator
from pettrack_train.tracking.config import TrackConfig
from support.clips import write_silent_video
from support.prediction import run_cli
from support.tracks import project_to_pixels


@pytest.fixture(scope="module")
def tracker():
    return pettrack.Tracker()


@pytest.fixture(scope="module")
def frames(horse_video):
    return [frame.pixels for frame in Video(horse_video).frames()]


def test_track_writes_all_files_and_matches_ground_truth(horse_clips, horse_video, tmp_path):
    ground_truth = [ShardDataset(horse_clips).read(index) for index in range(32)]
    options = [
        "--focal",
        ground_truth[0].K[0, 0],
        "--withers-height",
        ground_truth[0].withers_height[0],
    ]
    result = run_cli("track", horse_video, "--out", tmp_path, *options)
    assert result.exit_code == 0 and "horse, in 32 of 32 frames" in result.output
    names = {"track.h5", "keypoints.csv", "keypoints.h5", "overlay.mp4", "animal1.bvh", "track.glb"}
    names |= {"keypoints_3d.csv", "keypoints_raw.csv", "keypoints.slp", "quality.json"}
    assert {path.name for path in tmp_path.iterdir()} == names
    with h5py.File(tmp_path / "track.h5") as file:
        points_2d, points_3d = file["keypoints_2d"][:, 0], file["keypoints_3d"][:, 0]
    errors = np.linalg.norm(points_2d - [f.keypoints_2d[0] for f in ground_truth], axis=2)
    assert np.mean(errors < 0.1 * ground_truth[0].bbox[0, 2]) > 0.9
    assert (
        np.median(
            np.linalg.norm(project_to_pixels(ground_truth[0].K, points_3d) - points_2d, axis=2)
        )
        < 1.5
    )
    np.testing.assert_allclose(
        points_3d[:, 0, 2], [f.keypoints_3d[0, 0, 2] for f in ground_truth], rtol=0.2
    )
    poses, clip = pettrack.Poses.load(tmp_path), ShardDataset(horse_clips).read_clip(0)
    assert poses.grounded.all() and np.mean(poses.contacts[:, 0] == clip["contacts"]) > 0.8
    overlay = Video(tmp_path / "overlay.mp4")
    assert len(list(overlay.frames())) == 32 and overlay.has_audio
    rerun = run_cli("track", horse_video, "--out", tmp_path)
    assert rerun.exit_code == 1 and "is not empty" in rerun.output


@pytest.mark.parametrize("mirror", [False, True])
def test_off_center_pose_is_in_camera_axes(tracker, horse_clips, frames, mirror):
    """The same crop on a ray 35 degrees off-axis gives a pose rotated by 35 degrees."""
    ground_truth = ShardDataset(horse_clips).read(0)
    box, oblique_camera = crops.bbox_to_corners(ground_truth.bbox[0]), ground_truth.K.copy()
    oblique_camera[0, 2] = (box[0] + box[2]) / 2 - ground_truth.K[0, 0] * np.tan(np.radians(35))
    frontal, oblique = (
        tracker.estimator.estimate_poses(frames[0], [box], camera, [mirror])[0]
        for camera in (ground_truth.K, oblique_camera)
    )
    assert (
        np.trace(frontal.rotations[0].T @ quaternions_to_matrices(ground_truth.rotations[0, 0]))
        > 2.7
    )
    x, _, z = oblique.rotations[0] @ frontal.rotations[0].T[:, 2]
    assert np.degrees(np.arctan2(x, z)) == pytest.approx(35, abs=5)


def test_animal_is_reidentified_after_absence_and_cut(tracker, frames):
    empty = np.full_like(frames[0], frames[0].mean(axis=(0, 1)))
    shots = [*frames[:3], *[empty] * 3, *frames[6:10], *(f[:, ::-1].copy() for f in frames[20:24])]
    associator = Associator(tracker.estimator, np.diag([300.0, 300, 1]), TrackConfig())
    track_ids = [list(associator.step(image, index / 25)) for index, image in enumerate(shots)]
    assert track_ids[:6] == [[0]] * 3 + [[]] * 3 and track_ids[9] == track_ids[-1] == [0]


def test_truncated_video_keeps_tracks_of_two_animals(frames, tmp_path):
    side_by_side = [
        np.hstack([frame, (0.5 * frame[:, ::-1]).astype(np.uint8)]) for frame in frames[:16]
    ]
    with (
        av.open(str(write_silent_video(tmp_path / "a.mp4", side_by_side))) as source,
        av.open(tmp_path / "a.mkv", "w") as copy,
    ):
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux(video=0))[:-1]:
            packet.stream = stream
            copy.mux(packet)
    (tmp_path / "a.mkv").write_bytes(
        (content := (tmp_path / "a.mkv").read_bytes())[: len(content) * 7 // 10]
    )
    result = run_cli("track", tmp_path / "a.mkv", "--out", tmp_path / "out", "--keypoints", "badja")
    table = pd.read_csv(tmp_path / "out" / "keypoints.csv", header=[0, 1, 2, 3], index_col=0)
    assert result.exit_code == 1 and f"stops after frame {len(table) - 1}" in result.output
    noses = table.xs(("nose", "x"), level=("bodyparts", "coords"), axis=1).to_numpy()
    assert noses.shape[1] == 2 and (np.sort(noses < 256, axis=1) == (False, True)).all()


def test_outputs_are_independent_of_thread_count(frames, tmp_path):
    video, results = write_silent_video(tmp_path / "a.mp4", frames[:12]), []
    for threads in (1, 4):
        directory = tmp_path / str(threads)
        pettrack.track(video, directory, model=pettrack.Tracker("live", threads=threads))
        with pettrack.Track.open(directory) as track:
            names = "keypoints_2d", "keypoints_3d", "world_to_camera", "animals/0/vertices"
            arrays = [track.file[name][()].tobytes() for name in names]
        results.append([*arrays, (directory / "overlay.mp4").read_bytes()])
    assert [one == many for one, many in zip(*results, strict=True)] == [True] * 5


def test_video_without_animals_has_empty_rows(tracker, tmp_path):
    video = write_silent_video(tmp_path / "a.mp4", [np.full((90, 121, 3), 90, np.uint8)] * 2)
    assert pettrack.track(video, tmp_path / "out", model=tracker).animals == []
    table = pd.read_hdf(tmp_path / "out" / "keypoints.h5")
    assert len(table) == 2 and table.xs("x", level="coords", axis=1).isna().all(axis=None)


def test_exported_network_matches_tracker(frames, tmp_path):
    assert run_cli("export-model", "--onnx", tmp_path / "a.onnx", "--fp32").exit_code == 0
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    view = crops.warp_image(
        frames[0], crops.create_crop_matrix(crops.get_image_box(frames[0]), 224), 224
    )
    box = np.float32([0.1, 0.2, 0.9, 0.8])
    (peaks,) = session.run(["peaks"], {"image": view[None], "box": box[None]})
    expected = pettrack.Tracker(runtime="fp32").estimator.run_network(view[None], box[None]).peaks
    np.testing.assert_allclose(peaks[:, :, 0], expected[:, :, 0], atol=1e-3)
    assert "nose" in json.loads(session.get_modelmeta().custom_metadata_map["keypoint_names"])
    assert "exists already" in run_cli("export-model", "--onnx", tmp_path / "a.onnx").output
