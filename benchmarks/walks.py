"""The accuracy of the tracker's leg keypoints on side views of real walking horses.

    python benchmarks/walks.py annotations.json [--model fast] [--horse [--no-refine]]

The COCO file has `videos`, and its images a `video_id` and a `frame_index`. Its points are the 16
of Niknejad et al. (2023). The box size is 1.1 times the longer side of the labelled points' extent.
A point is correct within 0.05 box sizes. A pair of hooves is scored while they are over 0.08 box
sizes apart, and is swapped if exchanging them lowers the error. Untracked frames count as errors.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import pettrack_train as pettrack

LEG_PARTS = {
    **{"Knee": "carpus", "FrontFetlock": "front_fetlock", "FrontHoof": "front_paw"},
    **{"Hock": "hock", "HindFetlock": "hind_fetlock", "HindHoof": "back_paw"},
}
LEGS = {
    side + label: f"{side.lower()}_{name}"
    for label, name in LEG_PARTS.items()
    for side in ("Left", "Right")
}
HOOVES = np.array([[4, 5], [10, 11]])  # indices into LEGS of the front pair and the hind pair


def iter_labelled_clips(path: Path) -> Iterator[tuple[Path, np.ndarray, np.ndarray]]:
    """Yield each video, its leg keypoints (T, 12, 2), NaN if unlabelled, and box sizes (T,)."""
    coco = json.loads(path.read_bytes())
    images = {image["id"]: image for image in coco["images"]}
    columns = [coco["categories"][0]["keypoints"].index(name) for name in LEGS]
    for video in coco["videos"]:
        points = np.full((video["frames"], len(LEGS), 2), np.nan)
        sizes = np.full(video["frames"], np.nan)
        for annotation in coco["annotations"]:
            if (image := images[annotation["image_id"]])["video_id"] == video["id"]:
                labels = np.reshape(annotation["keypoints"], (-1, 3))[columns]
                points[image["frame_index"]] = np.where(labels[:, 2:] > 0, labels[:, :2], np.nan)
                sizes[image["frame_index"]] = 1.1 * max(annotation["bbox"][2:])
        yield path.parent / video["file_name"], points, sizes


def count_leg_errors(
    predicted: np.ndarray, ground_truth: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Return the counts of correct and labelled points, and of swapped and scored hoof pairs."""
    errors = np.linalg.norm(predicted - ground_truth, axis=2) / sizes[:, None]
    predicted_pairs, true_pairs = predicted[:, HOOVES], ground_truth[:, HOOVES]
    is_separated = (
        np.linalg.norm(true_pairs[:, :, 0] - true_pairs[:, :, 1], axis=2) > 0.08 * sizes[:, None]
    )
    direct_error, swapped_error = (
        np.linalg.norm(predicted_pairs - pairs, axis=3).sum(2)
        for pairs in (true_pairs, true_pairs[:, :, ::-1])
    )
    counts = (
        errors < 0.05,
        np.isfinite(ground_truth[..., 0]),
        is_separated & (swapped_error < direct_error),
        is_separated,
    )
    return np.array([mask.sum() for mask in counts])


def count_best_track_errors(
    poses: pettrack.Poses, ground_truth: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Return the counts of the track with the most correct points."""
    legs = poses.keypoints_2d[:, :, [poses.keypoint_names.index(name) for name in LEGS.values()]]
    animals = [*legs.swapaxes(0, 1), np.full_like(ground_truth, np.nan)]
    return max(
        (count_leg_errors(points, ground_truth, sizes) for points in animals),
        key=lambda counts: counts[0],
    )


def main() -> None:
    """Print each clip's tracks, then the pooled scores."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("labels", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--horse", action="store_true", help="score `pettrack horse` instead")
    parser.add_argument("--no-refine", dest="refine", action="store_false")
    options = parser.parse_args()
    tracker = None if options.horse else pettrack.Tracker(options.model)
    total, has_one_track = np.zeros(4), []
    for video, ground_truth, sizes in iter_labelled_clips(options.labels):
        with tempfile.TemporaryDirectory() as out:
            if options.horse:
                gaits = pettrack.recover_horses(
                    video, out, model=options.model, refine=options.refine, overlay=False
                ).gaits
            else:
                gaits = []
                pettrack.track(video, out, model=tracker, overlay=False)
            poses = pettrack.Poses.load(out)
        total += count_best_track_errors(poses, ground_truth, sizes)
        has_one_track.append(len(poses.species) == 1)
        print(video.stem, *poses.species, *(section.gait for section in gaits), flush=True)
    print(f"Exactly one track in {sum(has_one_track)} of {len(has_one_track)} clips")
    print(f"Legs {total[0] / total[1]:.1%}, swapped {total[2] / total[3]:.1%}")


if __name__ == "__main__":
    main()
