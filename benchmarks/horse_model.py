"""Measure horse motion networks on rendered clips, with and without audio.

    python benchmarks/horse_model.py poses CLIPS [--model RUN ...] [--deaf RUN ...]
    python benchmarks/horse_model.py footfalls CLIPS
    python benchmarks/horse_model.py ignoring CLIPS --sound SPEECH.wav --sound MUSIC.wav

CLIPS is a dataset of horse clips of at least 3 s. Each is tracked as a video, once unoccluded and
once with a wall in front of the legs for the central second. `poses` reports P-MPJPE; `--deaf`
takes runs that were trained with `--set hearing=0`. `footfalls` reports the touch-down error of the
gait report. `ignoring` reports how often audio alignment accepts each kind of audio.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import av
import numpy as np
from scipy import signal

import pettrack_train as pettrack
from pettrack_train.core.shaped_body import ShapedBody
from pettrack_train.data.compositing import Compositor
from pettrack_train.evaluation.metrics import align_procrustes
from pettrack_train.gait.onsets import AUDIO_SAMPLE_RATE, detect_onsets
from pettrack_train.horse.motion import correct_track_legs, iterate_camera_poses
from pettrack_train.io.video.reader import Video
from pettrack_train.pipelines.horse import load_regressor
from pettrack_train.tracking.config import TrackConfig
from pettrack_train.tracking.motion.stage import estimate_motion
from pettrack_train.training.motion.tracked_clips import write_occluded_clip

LEG_ROOTS = ("left_scapula", "right_scapula", "left_hip", "right_hip")
MAX_MATCH_SECONDS = 0.25


class TrackedCase:
    """One clip, written as a video and tracked with its ground-truth focal length."""

    def __init__(self, dataset, compositor, tracker, index, occluder, directory):
        self.path, self.labels = directory / f"{occluder}-{index}.mp4", dataset.read_clip(index)
        samples, boxes = write_occluded_clip(dataset, compositor, index, occluder, self.path)
        video = Video(self.path)
        self.audio = video.sound(AUDIO_SAMPLE_RATE)
        self.config = TrackConfig(animals=1, focal=float(samples[0].K[0, 0]))
        self.sequence = tracker.detect_and_associate(video, self.config)
        self.stores = [correct_track_legs(s, tracker.skeleton) for s in self.sequence.estimates]
        joint_count = len(dataset.skeleton.joint_names)
        self.joints = np.array([sample.keypoints_3d[0, :joint_count] for sample in samples])
        widths = boxes[:, 2] - boxes[:, 0]
        self.is_scored = widths == widths.max()  # all frames, or those with the complete wall

    def compute_errors(self, frames, points):
        """Return each joint's mean error in millimetres, after Procrustes alignment."""
        is_scored = self.is_scored[frames]
        pairs = zip(points[is_scored], self.joints[frames[is_scored]], strict=True)
        errors = [align_procrustes(p[: len(target)], target) - target for p, target in pairs]
        return 1000 * np.linalg.norm(errors, axis=2).mean(axis=0)

    def fit_horse(self, regressor, audio):
        return regressor.fit_horse(self.stores[0], self.sequence.camera, detect_onsets(audio))

    def evaluate_regressor(self, regressor, audio, refine=False):
        fit = self.fit_horse(regressor, audio)
        body = ShapedBody(regressor.body_model, fit.shape)
        windows = iterate_camera_poses(body, fit, self.stores[0], self.sequence.camera, refine)
        columns = zip(*((posed.frames, posed.keypoints_3d) for _, posed in windows), strict=True)
        return self.compute_errors(*map(np.concatenate, columns))

    def evaluate_tracker(self, tracker):
        sequence = estimate_motion(self.sequence, tracker, self.config)
        frames = sequence.get_present_frames(0)
        return self.compute_errors(frames, sequence.read_poses(0, frames).keypoints_3d)


def track_cases(options, tracker, occluder):
    """Return the clips in which the tracker finds the horse."""
    dataset = pettrack.ShardDataset(options.clips)
    compositor, count = Compositor(dataset), len(dataset) // dataset.clip_frames
    cases = [
        TrackedCase(dataset, compositor, tracker, index, occluder, options.temp_directory)
        for index in range(count)
    ]
    cases = [case for case in cases if case.stores]
    print(f"\nOccluder: {occluder}; the horse is tracked in {len(cases)} of {count} clips")
    return cases


def get_audio_variants(cases, index):
    audio = cases[index].audio
    return {
        "matching": audio,
        "silence": 0 * audio,
        "noise": np.random.default_rng(index).normal(0, 0.1, len(audio)),
        "another clip's": cases[index - 1].audio,
    }


def evaluate_poses(options, tracker):
    """Print the errors of all joints and of the leg joints, as mean ± deviation over runs."""
    joint_count = len(tracker.skeleton.joint_names)
    legs = [j for root in LEG_ROOTS for j in tracker.skeleton.get_subtree(root) if j < joint_count]
    for occluder in ("none", "wall"):
        cases, rows = track_cases(options, tracker, occluder), defaultdict(list)
        rows["tracker"].append(np.mean([case.evaluate_tracker(tracker) for case in cases], axis=0))
        for run in options.video_only_models:
            regressor = load_regressor(run, "cpu", None)
            errors = [case.evaluate_regressor(regressor, np.empty(0)) for case in cases]
            rows["trained without audio"].append(np.mean(errors, axis=0))
        for run in options.model or [None]:
            regressor, errors = load_regressor(run, "cpu", None), defaultdict(list)
            for index, case in enumerate(cases):
                for name, audio in get_audio_variants(cases, index).items():
                    errors[name].append(case.evaluate_regressor(regressor, audio))
                refined = case.evaluate_regressor(regressor, case.audio, refine=True)
                errors["matching, refined"].append(refined)
            for name, case_errors in errors.items():
                rows[name].append(np.mean(case_errors, axis=0))
        for name, runs in rows.items():
            means = (np.array(runs)[:, joints].mean(axis=1) for joints in (slice(None), legs))
            print(f"| {name} |", *(f"{mean.mean():.1f} ± {mean.std():.1f} |" for mean in means))


def compute_touch_down_errors(case, tracker, options, use_audio):
    """Return the error of each reported touch-down by (limb, stride index), and the result."""
    with tempfile.TemporaryDirectory() as out:
        result = pettrack.recover_horses(
            case.path,
            out,
            model=(options.model or [None])[0],
            tracker=tracker,
            sound=use_audio,
            animals=1,
            focal=case.config.focal,
            overlay=False,
        )
    errors = {}
    for stride in result.gaits[0].strides:
        distances = np.abs(stride.touch_down - case.labels["touch_down"][stride.limb])
        if np.nanmin(distances) < MAX_MATCH_SECONDS:
            errors[stride.limb, np.nanargmin(distances)] = np.nanmin(distances)
    return errors, result


def evaluate_footfalls(options, tracker):
    """Print the mean touch-down error without and with audio, and the error of the offset."""
    error_pairs, offset_errors, correct_count = defaultdict(list), [], 0
    for case in track_cases(options, tracker, "none"):
        video_only, _ = compute_touch_down_errors(case, tracker, options, use_audio=False)
        with_audio, result = compute_touch_down_errors(case, tracker, options, use_audio=True)
        common_keys = video_only.keys() & with_audio.keys()
        for gait in (case.labels["gait"][0], "all"):
            error_pairs[gait] += [(video_only[key], with_audio[key]) for key in common_keys]
        correct_count += result.gaits[0].gait == case.labels["gait"][0]
        if result.used_sound:
            offset_errors.append(1000 * abs(result.hearings[0].offset - case.labels["sound_delay"]))
    for gait, errors in sorted(error_pairs.items()):
        video_only_ms, with_audio_ms = 1000 * np.mean(errors, axis=0)
        print(f"| {gait} | {len(errors)} | {video_only_ms:.1f} | {with_audio_ms:.1f} |")
    print(f"Audio is used in {len(offset_errors)} clips. The gait is correct in {correct_count}.")
    print(
        f"Offset error: mean {np.mean(offset_errors):.1f} ms, maximum {max(offset_errors):.0f} ms"
    )


def read_audio(path):
    resampler = av.AudioResampler("flt", "mono", AUDIO_SAMPLE_RATE)
    with av.open(str(path)) as file:
        chunks = (chunk for frame in file.decode(audio=0) for chunk in resampler.resample(frame))
        return np.concatenate([chunk.to_ndarray()[0] for chunk in chunks])


def synthesize_wind(rng, sample_count):
    """Return low-pass noise with a log-normal gust envelope."""
    envelope = np.interp(np.linspace(0, 12, sample_count), np.arange(13), rng.lognormal(0, 0.8, 13))
    return 0.01 * envelope * signal.lfilter([1], [1, -0.97], rng.normal(size=sample_count))


def evaluate_audio_rejection(options, tracker):
    """Print, for each kind of audio, in how many pairings with a clip it is accepted."""
    cases, is_accepted = track_cases(options, tracker, "none"), defaultdict(list)
    regressor = load_regressor((options.model or [None])[0], "cpu", None)
    rng = np.random.default_rng(0)
    recordings = {path.name: read_audio(path) for path in options.sound}
    for case in cases:
        count = len(case.audio)
        variants = [
            ("matching", case.audio),
            ("wind", synthesize_wind(rng, count)),
            ("matching, in wind", case.audio + synthesize_wind(rng, count)),
            *(("another clip's", other.audio) for other in cases if other is not case),
        ]
        for name, recording in recordings.items():
            starts = rng.integers(max(len(recording) - count, 1), size=5)
            variants += [(name, recording[start : start + count]) for start in starts]
        for name, audio in variants:
            is_accepted[name].append(not case.fit_horse(regressor, audio).alignment.ignored)
    for name, flags in is_accepted.items():
        print(f"| {name} | {sum(flags)} of {len(flags)} |")


def main():
    benchmarks = {
        "poses": evaluate_poses,
        "footfalls": evaluate_footfalls,
        "ignoring": evaluate_audio_rejection,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("clips", type=Path)
    repeated_path = {"type": Path, "action": "append", "default": []}
    parser.add_argument("--model", **repeated_path)
    parser.add_argument("--deaf", dest="video_only_models", metavar="RUN", **repeated_path)
    parser.add_argument("--sound", **repeated_path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        options.temp_directory = Path(temp_directory)
        benchmarks[options.benchmark](options, pettrack.Tracker())


if __name__ == "__main__":
    main()
