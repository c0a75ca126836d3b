"""The gait classifier on real 2D tracks and motion capture, without images. See `gait.py`."""

import argparse
import csv
import json
from collections import Counter

import numpy as np
from scipy import ndimage

from pettrack_train.gait.classification import FootTrajectories, Span, classify_spans

_TRACK_FRAME_RATE = 30
_MOCAP_FRAME_RATE = 60
_TRACK_HOOVES = ("left_fore_hoof", "right_fore_hoof", "left_hind_hoof", "right_hind_hoof")
# Joint indices in the motion capture.
_MOCAP_PAWS = [10, 15, 19, 23]
_MOCAP_HIPS = 0
_MOCAP_CHEST = 3


def create_visible_feet(
    timestamps: np.ndarray, offsets: np.ndarray, heights: np.ndarray
) -> FootTrajectories:
    """Return the trajectories of an upright animal whose feet all have confidence 1."""
    is_upright = np.ones(len(timestamps), bool)
    return FootTrajectories(timestamps, offsets, heights, np.ones_like(offsets), is_upright)


def find_dominant_gait(spans: list[Span]) -> str:
    """Return the cyclic gait with the most frames, or ``unclear``."""
    frame_counts = Counter({"unclear": 0})
    for span in spans:
        if span.phases is not None:
            frame_counts[span.gait] += len(span.phases)
    return frame_counts.most_common(1)[0][0]


def evaluate_tracks(options: argparse.Namespace) -> None:
    """Print the classification accuracy on 2D tracks of horses."""
    coco = json.loads(options.paths[0].read_bytes())
    names, images = coco["categories"][0]["keypoints"], {i["id"]: i for i in coco["images"]}
    columns = [names.index(name) for name in (*_TRACK_HOOVES, "withers", "croup")]
    correct_count = 0
    for video in coco["videos"]:
        labels = {
            images[label["image_id"]]["frame_index"]: np.reshape(label["keypoints"], (-1, 3))[
                columns
            ]
            for label in coco["annotations"]
            if images[label["image_id"]]["video_id"] == video["id"]
        }
        frames = sorted(frame for frame, points in labels.items() if points[:, 2].all())
        points = np.array([labels[frame][:, :2] for frame in frames])
        hooves = points[:, :4] - points[:, 4:].mean(axis=1, keepdims=True)
        direction = np.sign(ndimage.gaussian_filter1d(points[:, 4, 0] - points[:, 5, 0], 10))
        size = ndimage.gaussian_filter1d(hooves[..., 1].max(axis=1), 10)[:, None]
        offsets, heights = direction[:, None] * hooves[..., 0] / size, -hooves[..., 1] / size
        feet = create_visible_feet(np.array(frames) / _TRACK_FRAME_RATE, offsets, heights)
        predicted = find_dominant_gait(classify_spans(feet, is_hoofed=True))
        correct_count += predicted == video["gait"]
        if predicted != video["gait"]:
            print(f"{video['name']}: {video['gait']}, classified as {predicted}")
    print(f"{correct_count} of {len(coco['videos'])} tracks are classified correctly")


def _label_stride(row: dict[str, str]) -> str:
    """Label a stride by its footfall lags, with class boundaries halfway between the gaits."""
    left_front, right_hind, right_front = (float(row[f"lag_{n}"]) for n in ("LF", "RH", "RF"))
    if abs(right_hind - 0.5) > 0.2:
        return "gallop"
    lags = np.array([left_front, right_front - right_hind])
    limb_phase = np.angle(np.exp(2j * np.pi * lags).sum()) / (2 * np.pi)
    return ("pace", "walk", "trot")[round(4 * abs(limb_phase))]


def _classify_mocap(joints: np.ndarray, repeat_count: int = 1) -> list[Span]:
    """Classify y-up ``joints`` (T, J, 3), looped ``repeat_count`` times."""
    hips, chest = joints[:, _MOCAP_HIPS], joints[:, _MOCAP_CHEST]
    heading = ndimage.gaussian_filter1d((chest - hips) * (1, 0, 1), 6, axis=0)
    heading /= np.linalg.norm(heading, axis=1, keepdims=True)
    paws = (joints[:, _MOCAP_PAWS] - (hips + chest)[:, None] / 2) / np.median(chest[:, 1])
    offsets = np.tile(np.einsum("tlc,tc->tl", paws, heading), (repeat_count, 1))
    heights = np.tile(paws[..., 1], (repeat_count, 1))
    feet = create_visible_feet(np.arange(len(offsets)) / _MOCAP_FRAME_RATE, offsets, heights)
    return classify_spans(feet, is_hoofed=False)


def evaluate_mocap(options: argparse.Namespace) -> None:
    """Print the accuracy per stride and per clip on a dog, against labels from its footfalls."""
    with (options.paths[0] / "footfalls.csv").open(newline="") as file:
        strides = list(csv.DictReader(file))
    confusion: Counter[tuple[str, str]] = Counter()
    is_clip_correct = []
    for clip in sorted({row["clip"] for row in strides}):
        spans = _classify_mocap(np.load(options.paths[0] / f"{clip}.npz")["joints"])
        gaits = [span.gait for span in spans for _ in range(span.frames.start, span.frames.stop)]
        # Each stride is compared at its central frame.
        pairs = [
            (_label_stride(row), gaits[int(row["frame"]) + round(float(row["stride_s"]) * 30)])
            for row in strides
            if row["clip"] == clip
        ]
        confusion.update(pairs)
        expected = Counter(label for label, _ in pairs).most_common(1)[0][0]
        is_clip_correct.append(expected == find_dominant_gait(spans))
        print(f"{clip}: {expected}, classified as {find_dominant_gait(spans)}")
    for expected in ("pace", "trot"):  # these clips are loops of one stride
        spans = _classify_mocap(np.load(options.paths[0] / f"dog_{expected}.npz")["joints"], 4)
        is_clip_correct.append(expected == find_dominant_gait(spans))
        print(f"dog_{expected}: classified as {find_dominant_gait(spans)}")
    correct_count = sum(count for (label, gait), count in confusion.items() if label == gait)
    print(f"{sum(is_clip_correct)} of {len(is_clip_correct)} clips,", end=" ")
    print(f"{correct_count} of {len(strides)} strides")
    for (expected, predicted), count in sorted(confusion.items()):
        print(f"  {expected} classified as {predicted}: {count}")
