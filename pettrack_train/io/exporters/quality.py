"""Write ``quality.json``: where a track needs proofreading. Frame indices are the video's."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.time_series import find_runs

# Of the mean over the most confident third of the keypoints, as the others may be occluded.
LOW_CONFIDENCE = 0.5


def write_quality_report(sequence: PoseSequence, directory: Path) -> None:
    """Write each animal's gaps and low-confidence frames, the cuts and the discarded tracks."""
    report = {
        "video": sequence.metadata.video_name,
        "frame_count": sequence.frame_count,
        "cuts": (sequence.first_frame + np.flatnonzero(np.diff(sequence.shots)) + 1).tolist(),
        "animals": [_describe_animal(sequence, animal) for animal in range(len(sequence.bodies))],
        "discarded_tracks": [asdict(track) for track in sequence.discarded_tracks],
    }
    (directory / "quality.json").write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")


def find_frames_to_review(sequence: PoseSequence) -> list[int]:
    """Return the first frame after each gap, and the first of each run of low confidence."""
    frames = set()
    for animal in range(len(sequence.bodies)):
        entry = _describe_animal(sequence, animal)
        uncertain = set(entry["low_confidence_frames"])
        frames |= {frame for frame in uncertain if frame - 1 not in uncertain}
        frames |= {last + 1 for _, last in entry["gaps"]}
    return sorted(frames)


def _describe_animal(sequence: PoseSequence, animal: int) -> dict[str, Any]:
    rows = sequence.get_present_frames(animal)
    first, last = (sequence.first_frame + rows[[0, -1]]).tolist()
    gaps = find_runs(~sequence.present[rows[0] : rows[-1], animal])
    low_confidence_frames = []
    for poses in sequence.iter_poses(animal):
        top_third = np.sort(poses.confidence)[:, -max(poses.confidence.shape[1] // 3, 1) :]
        is_low = top_third.mean(axis=1) < LOW_CONFIDENCE
        low_confidence_frames += (sequence.first_frame + poses.frames[is_low]).tolist()
    return {
        "animal": animal + 1,
        "species": sequence.bodies[animal].species,
        "first_frame": first,
        "last_frame": last,
        "frame_count": len(rows),
        "gaps": [[first + gap.start, first + gap.stop - 1] for gap in gaps],
        "low_confidence_frames": low_confidence_frames,
    }
