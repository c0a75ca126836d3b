"""The horse motion network: the packaged model on rendered clips, audio, and training."""

import json
import logging
import signal
from types import SimpleNamespace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pettrack_train as pettrack
from pettrack_synth.audio.hoof_sound import synthesize_hoof_sound
from pettrack_train.core.interpolation import interpolate_linear
from pettrack_train.data.compositing import Compositor
from pettrack_train.evaluation.metrics import align_procrustes
from pettrack_train.gait.audio_alignment import UNCORRELATED_ONSETS
from pettrack_train.io.video.reader import Video
from pettrack_train.io.video.writer import write_clip
from pettrack_train.models.horse_description import PACKAGED_HORSE_MODEL
from pettrack_train.models.motion_inputs import WINDOW_FRAMES, MotionInputs
from pettrack_train.runtime.motion_model import SequenceModel
from pettrack_train.training.motion.tracked_clips import TrackedClip, write_occluded_clip
from pettrack_train.training.motion.tracker_errors import TrackerErrorModel
from support.prediction import run_cli
from support.tracks import SKELETON

FRAME_COUNT = 65
LOWER_LEGS = [
    SKELETON.get_subtree(name)
    for name in ("left_carpus", "right_carpus", "left_hock", "right_hock")
]


@pytest.fixture(scope="module")
def canter(tmp_path_factory):
    """A dataset of one clip, long enough for a wall to occlude the legs for one second."""
    directory = tmp_path_factory.mktemp("canter")
    config = {
        "animals": ["horse"],
        "size": [256, 192],
        "occluders": {"share": 0},
        "camera": {"azimuth": [70, 110], "elevation": [0, 10]},
        "shape": {"cross_species": 0},
        "clip": {"gaits": ["canter"], "change": 0, "turning": 0, "room": [1.1, 1.2]},
    }
    (directory / "config.yaml").write_text(json.dumps(config))
    options = {"config": directory / "config.yaml", "clip_frames": FRAME_COUNT, "workers": 1}
    pettrack.generate(directory / "clips", FRAME_COUNT, **options)
    return pettrack.ShardDataset(directory / "clips")


@pytest.fixture(scope="module")
def tracker():
    return pettrack.Tracker()


def read_keypoints_3d(dataset):
    return np.array([dataset.read(i, ["keypoints_3d"]).keypoints_3d[0] for i in range(FRAME_COUNT)])


def compute_aligned_errors(points, ground_truth):
    aligned = [align_procrustes(*pair) for pair in zip(points, ground_truth, strict=True)]
    return np.linalg.norm(aligned - ground_truth, axis=2)


def predict_from_exact_points(points_3d, timestamps):
    detections = SimpleNamespace(
        timestamps=timestamps,
        keypoints_2d=points_3d[..., :2] / points_3d[..., 2:],
        confidence=np.full(points_3d.shape[:2], 0.9),
    )
    inputs = MotionInputs.from_detections(detections, np.eye(3))
    return SequenceModel(PACKAGED_HORSE_MODEL).predict(inputs)


def test_occluded_legs_are_predicted_better_than_mean_pose(canter, tracker, tmp_path):
    _, boxes = write_occluded_clip(canter, Compositor(canter), 0, "wall", tmp_path / "wall.mp4")
    is_occluded = boxes[:, 2] - boxes[:, 0] == 256
    assert is_occluded.sum() == 25
    options = {"tracker": tracker, "animals": 1, "overlay": False}
    result = pettrack.recover_horses(tmp_path / "wall.mp4", tmp_path / "out", **options)
    expected = read_keypoints_3d(canter)[is_occluded]
    errors = compute_aligned_errors(result.tracked.poses.keypoints_3d[is_occluded, 0], expected)
    mean_pose = np.broadcast_to(expected.mean(axis=0), expected.shape)
    baseline_errors = compute_aligned_errors(mean_pose, expected)
    assert errors[:, LOWER_LEGS].mean() < 0.5 * baseline_errors[:, LOWER_LEGS].mean()


def test_delayed_audio_is_aligned_and_corrects_touch_downs(canter, tracker, tmp_path):
    labels, delay = canter.read_clip(0), 0.07
    write_occluded_clip(canter, Compositor(canter), 0, "none", tmp_path / "original.mp4")
    images = [frame.pixels for frame in Video(tmp_path / "original.mp4").frames()]

    def recover_with_audio(name, audio):
        write_clip(tmp_path / f"{name}.mp4", images, 25, audio[: len(labels["sound"])], 16_000)
        options = {"tracker": tracker, "animals": 1, "overlay": False}
        return pettrack.recover_horses(tmp_path / f"{name}.mp4", tmp_path / name, **options)

    def compute_mean_error(strides):
        assert len(strides) >= 8
        errors = [np.abs(s.touch_down - labels["touch_down"][s.limb]) for s in strides]
        return np.nanmin(errors, axis=1).mean()

    delayed = recover_with_audio("delayed", np.pad(labels["sound"], (round(delay * 16_000), 0)))
    slowed = recover_with_audio("slowed", np.repeat(labels["sound"], 4)[::3])
    assert slowed.hearings[0].ignored == UNCORRELATED_ONSETS and not slowed.used_sound
    assert UNCORRELATED_ONSETS in (tmp_path / "slowed" / "gait.html").read_text()
    (entry,) = json.loads((tmp_path / "delayed" / "gait.json").read_text())["horses"]
    assert entry["sound"]["offset"] == pytest.approx(labels["sound_delay"] + delay, abs=0.012)
    strides = delayed.gaits[0].strides
    assert compute_mean_error(strides) < min(0.008, compute_mean_error(slowed.gaits[0].strides))
    (reloaded,) = pettrack.measure_gait(tmp_path / "delayed", tmp_path / "gait").animals
    assert [s.touch_down for s in reloaded.usual.strides] == [s.touch_down for s in strides]


def test_gait_aligns_audio_equally_from_video_and_from_track(canter, tracker, tmp_path):
    compositor = Compositor(canter)
    images = [compositor(canter.read(index, ["image"])) for index in range(FRAME_COUNT)]
    options = {"model": tracker, "animals": 1, "overlay": False}

    def measure_with_audio(name, audio):
        write_clip(tmp_path / f"{name}.mp4", images, 25, audio, 16_000)
        return pettrack.measure_gait(tmp_path / f"{name}.mp4", tmp_path / name, **options).animals

    (silent,) = measure_with_audio("silent", np.empty(0, np.int16))
    onsets = np.array([stride.touch_down for stride in silent.usual.strides]) + 0.06
    audio = synthesize_hoof_sound(np.random.default_rng(0), [onsets], FRAME_COUNT / 25, "road")
    (dubbed,) = measure_with_audio("dubbed", audio)
    assert silent.audio_alignment is None
    assert dubbed.audio_alignment.offset == pytest.approx(0.06, abs=0.005)
    assert sum(map(len, dubbed.audio_alignment.touch_downs)) > 0.7 * len(onsets)

    pettrack.track(tmp_path / "dubbed.mp4", tmp_path / "track", **options)
    pettrack.measure_gait(tmp_path / "track", tmp_path / "from_track")
    for name in ("gait.json", "strides.csv"):
        expected = (tmp_path / "dubbed" / name).read_text()
        assert (tmp_path / "from_track" / name).read_text() == expected

    write_clip(tmp_path / "other.mp4", [255 - image for image in images], 25, audio, 16_000)
    (tmp_path / "other.mp4").replace(tmp_path / "dubbed.mp4")
    (without_video,) = pettrack.measure_gait(tmp_path / "track", tmp_path / "replaced").animals
    assert without_video.audio_alignment is None


@pytest.mark.parametrize("frame_rate", [12.5, 25, 60, 240])
def test_exact_keypoints_give_ground_truth_motion_at_any_frame_rate(canter, frame_rate):
    labels, clip_times = canter.read_clip(0), np.arange(FRAME_COUNT) / 25
    timestamps = np.arange(0, clip_times[-1], 1 / frame_rate)
    points = interpolate_linear(read_keypoints_3d(canter), clip_times, timestamps)
    motion = predict_from_exact_points(points, timestamps)
    expected = interpolate_linear(labels["bodies/horse/pose"][:, 1:], clip_times, timestamps)
    baseline_error = np.abs(expected.mean(axis=0) - expected).mean()
    assert np.abs(motion.pose - expected).mean() < 0.6 * baseline_error
    for times, expected_times in zip(motion.touch_downs, labels["touch_down"], strict=True):
        times = times[times > 0.04]  # a touch-down before the first frame has no label
        assert len(times) >= 3
        assert np.nanmin(np.abs(times[:, None] - expected_times), axis=1).max() < 0.04


@pytest.mark.parametrize("frame_count", [1, 2, WINDOW_FRAMES, WINDOW_FRAMES + 1, 300])
def test_standing_horse_has_no_touch_downs(canter, frame_count):
    with np.load(canter.body_model_paths["horse"]) as body:
        regressor = np.concatenate([body["J_regressor"], body["landmark_regressor"]])
        rest = regressor @ body["v_template"]
    points = np.tile(rest[:, [0, 2, 1]] * (1, -1, 1) + (0, 1, 8), (frame_count, 1, 1))
    motion = predict_from_exact_points(points, np.arange(frame_count) / 25)
    assert not np.concatenate(motion.touch_downs).size
    np.testing.assert_allclose(motion.orientation[:, :, 0], [[1, 0, 0]] * frame_count, atol=0.25)


def test_simulated_detections_do_not_leak_occluded_positions(canter):
    ground_truth, is_occluded = read_keypoints_3d(canter), np.zeros((FRAME_COUNT, 64), bool)
    is_occluded[:, LOWER_LEGS] = True
    rays = ground_truth[..., :2] / ground_truth[..., 2:]
    detections = np.where(is_occluded[..., None], rays.mean(axis=0), rays)
    source_clip = TrackedClip(detections, 1.0 - is_occluded, is_occluded, ground_truth)
    window = ground_truth[np.arange(WINDOW_FRAMES) % FRAME_COUNT]
    points, confidence = TrackerErrorModel([source_clip], SKELETON).simulate_detections(
        np.random.default_rng(0), window
    )
    assert not confidence[:, LOWER_LEGS].any()
    assert np.ptp(points[:, LOWER_LEGS], axis=0).max() < 1e-6
    np.testing.assert_allclose(points[:, :4], window[:, :4, :2] / window[:, :4, 2:], atol=1e-6)


def test_packaged_model_meets_evaluate_horse_thresholds(horse_clips):
    scores = pettrack.evaluate_horse(horse_clips, occluder="none")["scores"]["plain"]
    assert scores["pck"]["value"] > 0.97 and scores["iou"]["value"] > 0.7
    assert scores["p_mpjpe"]["value"] < 55


def test_training_resumes_converges_and_gives_usable_model(
    horse_clips, horse_video, tmp_path, caplog, monkeypatch
):
    overrides = {"motions": 8, "steps": 60, "rounds": 3, "batch": 4, "width": 32}
    out = tmp_path / "run"

    def interrupt_on_progress(record):
        if record.getMessage().startswith("Horse step"):
            raise KeyboardInterrupt

    caplog.set_level(logging.INFO, "pettrack_train")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(caplog.handler, "filters", [interrupt_on_progress])
        pettrack.train_horse(horse_clips, out, "sequence", overrides=overrides)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    unfinished = run_cli("horse", horse_video, "--model", out, "--out", tmp_path / "a")
    assert unfinished.exit_code == 1 and "has not finished training" in unfinished.output
    pettrack.train_horse(horse_clips, out, "sequence", overrides=overrides)
    steps = [line.partition(":")[0] for line in caplog.messages if line.startswith("Horse step")]
    assert steps[-2:] == ["Horse step 40/60", "Horse step 60/60"]
    losses = EventAccumulator(str(out / "logs" / "regressor")).Reload().Scalars("loss/total")
    assert losses[-1].value < 0.6 * losses[0].value
    assert not (out / "feature-cache").exists()
    options = ["--model", out, "--tracker", "live", "--no-overlay", "--no-sound"]
    result = run_cli("horse", horse_video, "--out", tmp_path / "b", *options)
    assert result.exit_code == 0 and "listening was turned off" in result.output
    conflicting = run_cli("train", "horse", "--data", horse_clips, "--out", out)
    assert conflicting.exit_code == 1 and "holds another run" in conflicting.output
