"""The accuracy of the world stage: contacts, foot sliding, ground tilt and travel.

    python benchmarks/world.py WORK [--split tune|test]     # the clips of gait_clips.py
    python benchmarks/world.py WORK --walks annotations.json   # the real horses of walks.py

Camera-space tracks are cached in WORK. Generated clips are tracked with their true focal length and
withers height, and real ones with neither.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.world import CAMERA_MOTIONS, PAWS, camera_to_world, find_contact_intervals
from pettrack_train.io.track_file import open_sequence, write_track
from pettrack_train.io.video.reader import Video
from pettrack_train.pipelines.track import create_stages, track_video
from pettrack_train.tracking.config import TrackConfig
from pettrack_train.tracking.tracker import Tracker
from pettrack_train.tracking.world.ground import PAW_HEIGHT
from pettrack_train.tracking.world.stage import estimate_world

HOOVES = ("LeftFrontHoof", "RightFrontHoof", "LeftHindHoof", "RightHindHoof")
TOPLINE = ("poll", "withers", "pelvis")
MAX_CONTACT_SPEED_RATIO = 0.4  # speed of a labelled hoof in contact / speed of the hip
get_tracker = cache(Tracker)


@contextmanager
def open_cached_track(video: Path, path: Path, **options: Any) -> Iterator[PoseSequence]:
    """Open the track at ``path``, after creating it without the world stage if it is missing."""
    if not path.exists():
        tracker, config = get_tracker(), TrackConfig(**options)
        *stages, _ = create_stages(tracker, config)
        write_track(track_video(Video(video), tracker, config, stages), path)
    with open_sequence(path) as sequence:
        yield sequence


def measure_sliding(paws: np.ndarray, contacts: np.ndarray) -> float:
    """Return the median diameter of the paths of ``paws`` (T, 4, 3) during their ``contacts``."""
    paths = (paws[interval] for interval in find_contact_intervals(contacts))
    return float(np.median([pdist(path).max() for path in paths if len(path) > 2]))


def select_main_animal(sequence: PoseSequence) -> tuple[int, np.ndarray]:
    """Return the animal that is present in the most frames, and its presence mask."""
    animal = int(sequence.present.sum(axis=0).argmax())
    return animal, sequence.present[:, animal]


def fit_first_harmonic(heights: np.ndarray, timestamps: np.ndarray, period: float) -> complex:
    """Return the once-per-stride component of ``heights``. MinDiff is up to twice its modulus."""
    angles = 2 * np.pi * timestamps / period
    harmonics = [wave(order * angles) for order in (1, 2) for wave in (np.cos, np.sin)]
    basis = np.column_stack([*harmonics, np.vander(timestamps - timestamps.mean(), 5)])
    return complex(*np.linalg.lstsq(basis, heights)[0][:2])


def score_clip(video: Path) -> dict[str, float]:
    """Score a generated clip before and after the world stage."""
    labels = np.load(video.with_suffix(".npz"))
    height = float(labels["withers_height"])
    options = {"animals": 1, "focal": labels["K"][0, 0], "withers_height": height}
    with open_cached_track(video, video.with_suffix(".camera.h5"), **options) as sequence:
        animal, present = select_main_animal(sequence)
        result = estimate_world(sequence)
        camera_points = {
            "before": sequence.keypoints_3d[:, animal],
            "after": result.keypoints_3d[:, animal],
        }
    world, names, timestamps = (
        result.world,
        result.skeleton.keypoint_names,
        result.timestamps[present],
    )
    assert world
    world_points = {
        "before": camera_to_world(labels["world_to_camera"], camera_points["before"])[present],
        "after": world.transform_points(camera_points["after"])[present],
    }
    true_points, true_contacts = labels["keypoints_world"][present], labels["contacts"][present]
    motion = CAMERA_MOTIONS.index("treadmill" if labels["treadmill"] else str(labels["camera"]))
    up_cosines = (world.world_to_camera * labels["world_to_camera"])[:, :3, 2].sum(axis=1)
    scores = {
        "camera motion accuracy, %": 100 * np.mean(world.camera_motion == motion),
        "contact accuracy, %": 100 * np.mean(world.contacts[present, animal] == true_contacts),
        "ground tilt, degrees": np.degrees(np.arccos(up_cosines.clip(-1, 1))).mean(),
    }
    travel, true_travel = (
        np.linalg.norm(points[-1, 0, :2] - points[0, 0, :2])
        for points in (world_points["after"], true_points)
    )
    true_travel = labels["speed"] * np.ptp(timestamps) if labels["treadmill"] else true_travel
    if true_travel > height:
        scores["travel error, %"] = 100 * abs(travel / true_travel - 1)
    for stage, points in camera_points.items():
        errors = (points - labels["keypoints_3d"])[present, : len(result.skeleton.joint_names)]
        distances = np.linalg.norm(errors - errors.mean(axis=1, keepdims=True), axis=2)
        scores[f"joint error {stage}, % of height"] = 100 * distances.mean() / height
        if stage == "after" or not labels["treadmill"]:
            paws = world_points[stage][:, list(map(names.index, PAWS))]
            sliding = measure_sliding(paws, true_contacts)
            scores[f"median sliding {stage}, % of height"] = 100 * sliding / height
        for name in TOPLINE if "trots" in video.name else ():
            errors = (world_points[stage] - true_points)[:, names.index(name), 2]
            harmonic = fit_first_harmonic(errors, timestamps, labels["stride_duration"])
            scores[f"{name} asymmetry error {stage}, mm"] = 1000 * abs(harmonic)
    return scores


def score_walk(
    video: Path, labels: dict[str, np.ndarray], cache_directory: Path
) -> dict[str, float]:
    """Score a real walk against its ``labels``, each (T, 2) pixels by keypoint name."""
    with open_cached_track(video, cache_directory / f"{video.stem}.camera.h5") as sequence:
        result = estimate_world(sequence)
    (animal, present), world, camera = select_main_animal(result), result.world, result.camera
    assert world
    points = world.transform_points(result.keypoints_3d[:, animal])
    paws = points[:, list(map(result.skeleton.keypoint_names.index, PAWS))]
    hooves = np.stack([labels[name] for name in HOOVES], axis=1)
    speeds = np.linalg.norm(np.gradient(hooves, axis=0), axis=2)
    hip_speed = np.nanmedian(np.abs(np.diff(labels["Hip"][:, 0])))
    true_contacts = present[:, None] & (speeds < MAX_CONTACT_SPEED_RATIO * hip_speed)
    # The image scale follows from the height of the withers above the lower front hoof.
    height_pixels = hooves[:, :2, 1].max(axis=1) - labels["Withers"][:, 1]
    scales = result.bodies[animal].withers_height * (1 - PAW_HEIGHT) / height_pixels
    frames = np.flatnonzero(present & np.isfinite(scales))
    ends = frames[[0, -1]]
    metres_per_pixel = np.polyval(np.polyfit(frames, scales[frames], 2), ends)
    lateral_travel = np.ptp((labels["Withers"][ends, 0] - camera[0, 2]) * metres_per_pixel)
    labelled_travel = np.hypot(lateral_travel, camera[0, 0] * np.ptp(metres_per_pixel))
    travel = np.linalg.norm(np.diff(points[ends, 0, :2], axis=0))
    contacts = world.contacts[:, animal]
    return {
        "fraction of frames in contact": contacts[present].mean(),
        "median sliding in estimated contacts, cm": 100 * measure_sliding(paws, contacts),
        "median sliding in labelled contacts, cm": 100 * measure_sliding(paws, true_contacts),
        "travel / labelled travel": travel / labelled_travel,
        "travel / labelled lateral travel": travel / lateral_travel,
        "focal length, px": camera[0, 0],
    }


def read_labels(path: Path) -> dict[Path, dict[str, np.ndarray]]:
    """Return each video's keypoints (T, 2) by name, with NaN where they are unlabelled."""
    coco = json.loads(path.read_bytes())
    names = coco["categories"][0]["keypoints"]
    images = {image["id"]: image for image in coco["images"]}
    points = {
        video["id"]: np.full((len(names), video["frames"], 2), np.nan) for video in coco["videos"]
    }
    for annotation in coco["annotations"]:
        image, labels = images[annotation["image_id"]], np.reshape(annotation["keypoints"], (-1, 3))
        pixels = np.where(labels[:, 2:] > 0, labels[:, :2], np.nan)
        points[image["video_id"]][:, image["frame_index"]] = pixels
    return {
        path.parent / video["file_name"]: dict(zip(names, points[video["id"]], strict=True))
        for video in coco["videos"]
    }


def main() -> None:
    """Print each metric's mean and range over the clips."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--split", choices=("tune", "test"), default="test")
    parser.add_argument("--walks", type=Path)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    if options.walks:
        clips = [score_walk(*walk, options.work) for walk in read_labels(options.walks).items()]
    else:
        clips = list(map(score_clip, sorted(options.work.glob(f"{options.split}-*.mp4"))))
    if not clips:
        parser.error(f"{options.work} has no clips; benchmarks/gait_clips.py renders them")
    metrics = defaultdict(list)
    for name, value in (pair for scores in clips for pair in scores.items()):
        metrics[name].append(value)
    for name, values in metrics.items():
        value_range = f"{min(values):.2f} to {max(values):.2f}"
        print(f"{name}: {np.mean(values):.2f} ({value_range}, {len(values)} clips)")


if __name__ == "__main__":
    main()
