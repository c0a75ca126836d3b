"""The tracker's PCK on labelled videos, and the accuracy of each runtime.

    python benchmarks/tracking_real.py clips LABELS.json CLIP=VIDEO ...
    python benchmarks/tracking_real.py runtimes LABELS.json

`clips` scores a COCO file's frames through the tracker, and as single photos with their boxes.
The last number in a file's name is its frame. `runtimes` scores single photos.
"""

import argparse
import re
from pathlib import Path

import numpy as np

import pettrack_train as pettrack
from pettrack_train.core.camera import create_intrinsics
from pettrack_train.core.crops import bbox_to_corners, compute_iou
from pettrack_train.evaluation.coco_scores import POOLED_GROUP, score_coco
from pettrack_train.io.annotations.coco import CocoAnnotation, CocoFile
from pettrack_train.io.image_inputs import list_annotated_inputs
from pettrack_train.io.video.reader import Video
from pettrack_train.pipelines.track import track_video
from pettrack_train.runtime.selection import RUNTIMES
from pettrack_train.tracking.config import TrackConfig
from pettrack_train.tracking.tracker import Tracker


def _create_entry(
    tracker: Tracker, label: CocoAnnotation, species: str, points: np.ndarray
) -> dict:
    return {
        **{"image_id": label.image.id, "annotation_id": label.id, "score": 1, "species": species},
        "keypoint_names": list(tracker.skeleton.keypoint_names),
        "keypoints": np.column_stack([points, np.ones(len(points))]).ravel().tolist(),
    }


def score_clips(coco: CocoFile, options: argparse.Namespace) -> None:
    """Print each clip's PCK. A frame without a track counts as all misses."""
    tracker, entries = Tracker(options.model), []
    for clip, path in (pair.split("=", 1) for pair in options.videos):
        sequence = track_video(Video(Path(path)), tracker, TrackConfig())
        for label in (label for label in coco.annotations if label.image.clip == clip):
            frame = int(re.findall("[0-9]+", Path(label.image.file_name).stem)[-1])
            scale = label.image.size[0] / sequence.metadata.image_size[0]
            boxes = scale * np.nan_to_num(sequence.bbox[frame])
            ious = compute_iou(bbox_to_corners(boxes), bbox_to_corners(label.bbox))
            if ious.any():
                animal = ious.argmax()
                points = scale * (sequence.keypoints_2d[frame, animal] + 0.5) - 0.5
                entries.append(
                    _create_entry(tracker, label, sequence.bodies[animal].species, points)
                )
    tracked = score_coco(coco, entries, tracker.skeleton, ap=False)["clips"]
    single = pettrack.evaluate(coco.path, model=options.model or "fast", ap=False)["clips"]
    for clip in tracked:
        tracked_pck, single_pck = (scores[clip]["pck"]["value"] for scores in (tracked, single))
        print(f"{clip}: {tracked_pck:.1f} tracked, {single_pck:.1f} on single frames")


def score_runtimes(coco: CocoFile, options: argparse.Namespace) -> None:
    """Print the PCK of dogs, cats and horses with each runtime."""
    for runtime in options.runtime or RUNTIMES:
        tracker, entries = Tracker(options.model, runtime=runtime, device="cpu"), []
        for task in list_annotated_inputs(coco.path.parent, coco):
            labels = [
                label
                for label in task.annotations or ()
                if label.category.name.lower() in POOLED_GROUP.split("+")
            ]
            for label in labels:
                box, camera = bbox_to_corners(label.bbox), create_intrinsics(1000, np.zeros(2))
                (estimate,) = tracker.estimator.estimate_poses(task.read().pixels, [box], camera)
                species = tracker.estimator.model.get_species_name(estimate.species)
                entries.append(_create_entry(tracker, label, species, estimate.points))
        pck = score_coco(coco, entries, tracker.skeleton, ap=False)[POOLED_GROUP]["pck"]["value"]
        print(f"{runtime}: PCK {pck:.1f}", flush=True)


def main() -> None:
    """Run the selected benchmark."""
    parts = {"clips": score_clips, "runtimes": score_runtimes}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("labels", type=Path)
    parser.add_argument("videos", nargs="*", metavar="CLIP=VIDEO")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--runtime", choices=RUNTIMES, action="append")
    options = parser.parse_args()
    parts[options.part](CocoFile.load(options.labels), options)


if __name__ == "__main__":
    main()
