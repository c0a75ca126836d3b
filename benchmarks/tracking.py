"""The tracker's accuracy on generated clips with ground truth.

    python benchmarks/tracking.py WORK [--only table|sides|crossings] [--model RUN]

Clips are rendered into WORK once, and tracked as the MP4 files that `pettrack export` writes.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import pettrack_train as pettrack
from pettrack_train.core.camera import project_points
from pettrack_train.core.estimates import PoseEstimates
from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.time_series import find_segments
from pettrack_train.data.compositing import Compositor
from pettrack_train.evaluation.shard_scores import PCKH_THRESHOLDS, compute_body_length
from pettrack_train.io.shards.dataset import ShardDataset, ShardSample
from pettrack_train.io.video.reader import Video
from pettrack_train.io.video.writer import write_clip
from pettrack_train.tracking.config import TrackConfig
from pettrack_train.tracking.motion.fitting import fit_skeleton, measure_body, place_keypoints
from pettrack_train.tracking.motion.stage import estimate_motion
from pettrack_train.tracking.tracker import Tracker

BASE_CONFIG = {"size": [416, 240], "occluders": {"share": 0}, "coat": {"fringe": 1}}
STRAIGHT = {"change": 0, "turning": 0, "treadmill": 0}
SIDE_VIEW = {"azimuth": [75, 105], "elevation": [0, 15]}
# By name: the number of clips, the frames per clip, and the generator's config.
CLIP_SETS: dict[str, tuple[int, int, dict[str, Any]]] = {
    "walk": (6, 30, {"clip": STRAIGHT | {"gaits": ["walk"]}}),
    "run": (6, 30, {"clip": STRAIGHT | {"gaits": ["trot", "canter"]}}),
    "sprint": (6, 30, {"clip": STRAIGHT | {"gaits": ["gallop"]}}),
    "turn": (6, 30, {"clip": STRAIGHT | {"gaits": ["walk", "trot"], "turning": 1}}),
    "sides": (9, 50, {"clip": STRAIGHT | {"gaits": ["walk"]}, "camera": SIDE_VIEW}),
    "crossings": (
        10,
        40,
        {
            "clip": STRAIGHT | {"gaits": ["walk"], "frame_rate": 15, "room": [1, 1.1]},
            "animals": ["dog", "cat"],
            "camera": SIDE_VIEW,
            "animals_per_scene": 2,
            "size": [640, 200],
        },
    ),
}
TABLE_SETS = ("walk", "run", "sprint", "turn")
TABLE_STAGES = ("Network", "Refined", "Smoothed")
OCCLUDED_FRAME_COUNT = 10
MIN_PAW_SEPARATION = 0.1  # withers heights in the image, for a pair's order to be scored
_REPROJECTION_ERROR = "Reprojection error, px"
_LABELS = ("K", "mask", "keypoints_2d", "keypoints_3d", "rotations", "withers_height", "visibility")


def iter_clips(work_directory: Path, name: str) -> Iterator[tuple[Video, list[ShardSample]]]:
    """Yield each clip of the set ``name`` as a video, with its labels.

    In a crossing, the farther animal is erased from the middle frames.
    """
    clip_count, length, config = CLIP_SETS[name]
    directory, config_path = work_directory / name, work_directory / f"{name}.yaml"
    work_directory.mkdir(parents=True, exist_ok=True)
    config_path.write_text(yaml.safe_dump(BASE_CONFIG | config))
    seed = 100 + list(CLIP_SETS).index(name)
    pettrack.generate(
        directory, clip_count * length, clip_frames=length, config=config_path, seed=seed
    )
    dataset = ShardDataset(directory)
    composite = Compositor(dataset)

    def render_frame(index: int) -> np.ndarray:
        sample = dataset.read(index)
        is_middle = abs(index % length - (length - 1) / 2) < OCCLUDED_FRAME_COUNT / 2
        if name == "crossings" and is_middle:
            nearest_id = 1 + sample.keypoints_3d[:, 0, 2].argmin()
            sample.image[sample.mask != nearest_id] = 0
        return composite(sample)

    for clip in range(clip_count):
        indices = range(clip * length, (clip + 1) * length)
        path = work_directory / f"{name}-{clip}.mp4"
        if not path.exists():
            labels = dataset.read_clip(clip)
            audio = labels["sound"], int(labels["sound_rate"])
            write_clip(path, map(render_frame, indices), float(labels["frame_rate"]), *audio)
        yield Video(path), [dataset.read(index, _LABELS) for index in indices]


def associate_clip(
    tracker: Tracker, video: Video, labels: list[ShardSample], **options: Any
) -> PoseSequence:
    """Run detection and association with the true focal length and the config ``options``."""
    return tracker.detect_and_associate(video, TrackConfig(focal=labels[0].K[0, 0], **options))


def score_poses(
    skeleton: Skeleton, clip_labels: list[ShardSample], estimates: PoseEstimates
) -> dict[str, float]:
    """Score one segment's camera-space 3D keypoints, which are in withers heights."""
    labels, names = [clip_labels[frame] for frame in estimates.frames], skeleton.keypoint_names
    true_2d = np.array([label.keypoints_2d[0] for label in labels])
    true_3d = np.array([label.keypoints_3d[0] for label in labels])
    body_length = compute_body_length(true_3d[0], labels[0].rotations[0], skeleton)
    errors = (estimates.keypoints_3d * labels[0].withers_height[0] - true_3d) / body_length
    errors = (errors - errors[:, :1])[:, : len(skeleton.joint_names)]
    pixels = project_points(labels[0].K, estimates.keypoints_3d)
    heads = true_2d[:, names.index("poll")] - true_2d[:, names.index("nose")]
    errors_2d = np.linalg.norm(pixels - true_2d, axis=2) / np.linalg.norm(heads, axis=1)[:, None]
    reprojection_errors = np.linalg.norm(pixels - estimates.keypoints_2d, axis=2)
    return {f"PCKh@{limit:g}": 100 * np.mean(errors_2d <= limit) for limit in PCKH_THRESHOLDS} | {
        "MPJPE": 100 * np.linalg.norm(errors, axis=2).mean(),
        _REPROJECTION_ERROR: np.average(reprojection_errors, weights=estimates.confidence),
        "Acceleration error": 100 * np.linalg.norm(np.diff(errors, 2, axis=0), axis=2).mean(),
    }


def run_table_stages(
    tracker: Tracker, video: Video, labels: list[ShardSample]
) -> Iterator[tuple[str, PoseEstimates]]:
    """Yield the longest segment after each stage. Only smoothing gets flips, which add jitter."""
    for alternate_flips in (False, True):
        sequence = associate_clip(
            tracker, video, labels, animals=1, alternate_flips=alternate_flips
        )
        for store in sequence.estimates:
            track = store[:]
            parts = find_segments(track.frames, track.timestamps, track.shots)
            segment = max((track[part] for part in parts), key=len)
            if alternate_flips:
                result = estimate_motion(sequence, tracker, TrackConfig(withers_height=1))
                points = result.read_poses(0, segment.frames).keypoints_3d
                yield "Smoothed", replace(segment, keypoints_3d=points)
            else:
                bones, *_ = measure_body(store.sample_confident(), tracker.estimator.model, None)
                placed = place_keypoints(segment, sequence.camera)
                yield "Network", placed
                yield "Refined", fit_skeleton(placed, bones, sequence.camera)


def print_accuracy_table(tracker: Tracker, work_directory: Path) -> None:
    """Print the paper's table: the errors after each stage, and MPJPE by clip set."""
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    tracked_count = frame_count = 0
    for name in TABLE_SETS:
        for video, labels in iter_clips(work_directory, name):
            frame_count += len(labels)
            for stage, estimates in run_table_stages(tracker, video, labels):
                tracked_count += len(estimates) if stage == "Smoothed" else 0
                clip_scores = score_poses(tracker.skeleton, labels, estimates)
                clip_scores[f"MPJPE {name}"] = clip_scores["MPJPE"]
                for metric, value in clip_scores.items():
                    scores[metric][stage].append(value)
    print(f"{tracked_count} of {frame_count} frames were tracked.\n")
    print(f"| | {' | '.join(TABLE_STAGES)} |\n|---|--:|--:|--:|")
    for metric, by_stage in scores.items():
        cells = [f"{np.mean(by_stage[stage]):.2f}" for stage in TABLE_STAGES]
        if metric == _REPROJECTION_ERROR:  # smoothing also moves the 2D keypoints
            cells[-1] = ""
        print(f"| {metric} | {' | '.join(cells)} |")


def print_leg_swaps(tracker: Tracker, work_directory: Path) -> None:
    """Count the frames in which a left and a right paw are in the wrong order."""
    names, swap_counts, frame_count = tracker.skeleton.keypoint_names, Counter[str](), 0
    pairs = [
        [names.index(f"{side}_{end}_paw") for side in ("left", "right")]
        for end in ("front", "back")
    ]
    for video, labels in iter_clips(work_directory, "sides"):
        frame_count += len(labels)
        sequence, first = associate_clip(tracker, video, labels, animals=1), labels[0]
        height_pixels = first.K[0, 0] * first.withers_height[0] / first.keypoints_3d[0, 0, 2]
        for estimates in (store[:] for store in sequence.estimates):
            true_points = np.array([labels[frame].keypoints_2d[0] for frame in estimates.frames])
            true_offsets = np.diff(true_points[:, pairs], axis=2)[:, :, 0]
            is_scored = np.linalg.norm(true_offsets, axis=2) > MIN_PAW_SEPARATION * height_pixels
            poses = estimate_motion(sequence, tracker, TrackConfig()).read_poses(
                0, estimates.frames
            )
            for stage, result in (("single frames", estimates), ("the track", poses)):
                offsets = np.diff(result.keypoints_2d[:, pairs], axis=2)[:, :, 0]
                is_swapped = is_scored & (np.vecdot(offsets, true_offsets) < 0)
                swap_counts[stage] += int(is_swapped.any(axis=1).sum())
    for stage, count in swap_counts.items():
        print(
            f"Legs swapped in {stage}: {count} of {frame_count} frames, {count / frame_count:.1%}"
        )


def print_crossings(tracker: Tracker, work_directory: Path) -> None:
    """Count the clips with exactly two tracks, each on one animal before and after they cross."""
    successes = []
    for video, labels in iter_clips(work_directory, "crossings"):
        identities = []
        for store in associate_clip(tracker, video, labels).estimates:
            track = store[:]
            true_points = np.array([labels[frame].keypoints_2d for frame in track.frames])
            distances = np.linalg.norm(true_points - track.keypoints_2d[:, None], axis=3)
            nearest = distances.mean(axis=2).argmin(axis=1)
            is_early, is_late = (
                track.frames < len(labels) // 4,
                track.frames >= len(labels) * 3 // 4,
            )
            spans_crossing = is_early.any() and is_late.any()
            is_consistent = spans_crossing and len(set(nearest[is_early | is_late])) == 1
            identities.append(int(nearest[0]) if is_consistent else None)
        successes.append(len(identities) == 2 and set(identities) == {0, 1})
    print(f"Crossings with two tracks and no identity switch: {sum(successes)} of {len(successes)}")


def main() -> None:
    """Run the selected benchmarks."""
    parts = {"table": print_accuracy_table, "sides": print_leg_swaps, "crossings": print_crossings}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    tracker = Tracker(options.model)
    for name in options.only or parts:
        parts[name](tracker, options.work)


if __name__ == "__main__":
    main()
