"""``pettrack prepare``: training clips from the user's videos."""

import hashlib
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pettrack_train.core.body_model import load_body_model
from pettrack_train.core.camera import create_camera, pixels_to_rays
from pettrack_train.core.paths import StrPath
from pettrack_train.core.shaped_body import get_skeleton
from pettrack_train.core.spectrogram import SAMPLE_RATE, subtract_noise
from pettrack_train.errors import PetTrackError
from pettrack_train.horse.crops import CropSegment, iterate_crops, split_crop_segments
from pettrack_train.horse.motion import find_horse_indices
from pettrack_train.io.atomic import write_json
from pettrack_train.io.output import create_output_directory, require_empty_directory
from pettrack_train.io.video.reader import Video
from pettrack_train.models.clhop_inputs import smooth_boxes
from pettrack_train.models.clhop_settings import CROP_SIZE, WINDOW_FRAMES
from pettrack_train.models.horse_description import BODY_FILENAME, PACKAGED_HORSE_MODEL
from pettrack_train.tracking.config import TrackConfig
from pettrack_train.tracking.motion.focal import calibrate_focal_length
from pettrack_train.tracking.motion.stage import estimate_motion
from pettrack_train.tracking.tracker import Tracker
from pettrack_train.training.clhop.clips import PREPARED_FILENAME, PREPARED_FORMAT, crop_mask
from pettrack_train.training.clhop.markers import append_markers, read_markers
from pettrack_train.training.clhop.pseudo_labels import (
    MIN_CONFIDENCE,
    PseudoLabels,
    read_pseudo_labels,
)

type NamedArrays = Iterable[tuple[str, np.ndarray]]
_MAX_CLIP_FRAMES = 64


def prepare_clips(
    videos: Sequence[StrPath],
    out: StrPath,
    *,
    labels: Sequence[StrPath] = (),
    keypoint_map: StrPath | None = None,
    body: StrPath | None = None,
    test_share: float = 0.0,
    horses: Sequence[str] = (),
    model: StrPath | None = None,
    focal: float | None = None,
    fps: float | None = None,
    device: str = "auto",
    backbone: StrPath | None = None,
) -> int:
    """Cut videos into clips for :func:`train_horse`, and return the number of clips.

    Args:
        videos: the video files.
        out: a new or empty directory.
        labels: one COCO file per video, whose annotations may have motion capture as
            ``keypoints_3d``. By default, the tracker's keypoints are the labels.
        keypoint_map: a file that maps the keypoint names in ``labels`` to built-in keypoints or
            to surface markers.
        body: the body model that the surface markers are on. The default is the packaged one.
        test_share: the fraction of each horse's videos to write to ``out/test``.
        horses: the name of the horse in each video. By default, all show the same horse.
        model: the tracker's model, as for :func:`track`.
        focal: the focal length in pixels. The default is the frame's diagonal.
        fps: a constant frame rate that replaces the videos' timestamps.
        device: ``auto``, ``cpu``, ``mps``, ``cuda`` or ``cuda:N``.
        backbone: a file or directory of pretrained weights, in place of the model hub's.
    """
    config = TrackConfig(focal=focal, fps=fps)
    if not videos:
        raise PetTrackError("there is no video to prepare")
    if labels and len(labels) != len(videos):
        raise PetTrackError("give --labels once for each video, in the same order")
    if (keypoint_map or body) and not labels:
        raise PetTrackError(f"{'--keypoint-map' if keypoint_map else '--body'} needs --labels")
    if horses and not (test_share and len(horses) == len(videos)):
        raise PetTrackError("give --horse once for each video, together with --test-share")
    test_mask = select_test_videos(horses or ["the horse"] * len(videos), test_share)
    splits = ["test" if is_test else "" for is_test in test_mask]
    sources = [Video(Path(path), fps) for path in videos]
    require_empty_directory(Path(out))
    labels_by_video: Iterable[list[PseudoLabels]]
    index: dict[str, Any] = {"format": PREPARED_FORMAT}
    if labels:
        body_model = load_body_model(Path(body or PACKAGED_HORSE_MODEL / BODY_FILENAME))
        if markers := read_markers(keypoint_map, body_model["v_template"]):
            index |= {"markers": markers, "vertex_count": len(body_model["v_template"])}
        skeleton = append_markers(get_skeleton(body_model), markers)
        labels_by_video = [
            [read_pseudo_labels(path, skeleton, video.size, keypoint_map)]
            for path, video in zip(labels, sources, strict=True)
        ]
        if len({horse.mocap is None for (horse,) in labels_by_video}) > 1:
            raise PetTrackError("either all or none of the --labels files must have keypoints_3d")
    else:
        tracker = Tracker(model, device=device, backbone=backbone)
        labels_by_video = (_track_horses(tracker, video, config) for video in sources)
    entries: dict[str, list[dict[str, str]]] = {split: [] for split in splits}
    with create_output_directory(Path(out)) as directory:
        for video, split, video_labels in zip(sources, splits, labels_by_video, strict=True):
            for arrays in _iterate_clips(video, video_labels, create_camera(video.size, focal)):
                path = directory / split / f"clip-{len(entries[split]):06d}.npz"
                _write_npz(path, arrays)
                checksum = hashlib.sha256(path.read_bytes()).hexdigest()
                entries[split].append(
                    {"file": path.name, "sha256": checksum, "video": video.path.name}
                )
        for split, clips in entries.items():
            if not clips:
                scope = f" of the {split or 'training'} videos" if test_share else ""
                raise PetTrackError(
                    f"no horse{scope} has confident keypoints in {WINDOW_FRAMES} consecutive frames"
                )
            write_json(directory / split / PREPARED_FILENAME, index | {"clips": clips})
    if errors := [video.stopped for video in sources if video.stopped]:
        raise PetTrackError(f"{'; '.join(errors)}. The clips of the readable frames are in {out}")
    return sum(map(len, entries.values()))


def select_test_videos(horses: Sequence[str], test_fraction: float) -> list[bool]:
    """Mark the last ``test_fraction`` of each horse's videos: at least one, and never all."""
    if not 0 <= test_fraction < 1:
        raise PetTrackError(f"--test-share must be in [0, 1), got {test_fraction}")
    test_indices: set[int] = set()
    for name in dict.fromkeys(horses if test_fraction else ()):
        indices = [index for index, horse in enumerate(horses) if horse == name]
        if len(indices) < 2:
            raise PetTrackError(f"--test-share needs two videos of {name}, and there is one")
        test_count = min(max(round(test_fraction * len(indices)), 1), len(indices) - 1)
        test_indices.update(indices[-test_count:])
    return [index in test_indices for index in range(len(horses))]


def _track_horses(tracker: Tracker, video: Video, config: TrackConfig) -> list[PseudoLabels]:
    """Return the tracker's keypoints for each horse in ``video``, without masks."""
    sequence = calibrate_focal_length(tracker.detect_and_associate(video, config))
    sequence, horses = estimate_motion(sequence, tracker, config), []
    for index in find_horse_indices([body.species for body in sequence.bodies], video):
        poses = sequence.read_poses(index, sequence.get_present_frames(index))
        keypoints = np.dstack([poses.keypoints_2d, poses.confidence])
        blend = np.eye(keypoints.shape[1])
        horses.append(PseudoLabels(poses.frames, keypoints, blend, [None] * len(keypoints)))
    return horses


def _split_into_clips(
    labels: PseudoLabels, timestamps: np.ndarray, is_corrupt: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the rows of ``labels`` in each clip, their smoothed boxes and their mask validity."""
    boxes = {
        row: box
        for row, frame_index in enumerate(labels.frames)
        if not is_corrupt[frame_index] and (box := labels.compute_box(row))
    }
    rows = np.array(list(boxes), int)
    corners = np.reshape([box for box, _ in boxes.values()], (-1, 4))
    has_mask = np.array([is_valid for _, is_valid in boxes.values()])
    frames, centers = labels.frames[rows], (corners[:, :2] + corners[:, 2:]) / 2
    for segment in split_crop_segments(frames, timestamps[frames], corners):
        if len(segment) >= WINDOW_FRAMES:
            for clip in np.array_split(segment, 1 + len(segment) // _MAX_CLIP_FRAMES):
                smoothed = smooth_boxes(corners[clip], centers[clip], timestamps[frames[clip]])
                yield rows[clip], smoothed, has_mask[clip]


def _iterate_clips(
    video: Video, horses: Sequence[PseudoLabels], camera: np.ndarray
) -> Iterator[NamedArrays]:
    """Yield the arrays of each clip of ``video``, as soon as its last frame is decoded."""
    timestamps, is_corrupt = np.array([(frame.time, frame.lost) for frame in video.frames()]).T
    waveform = video.sound(SAMPLE_RATE)
    waveform = np.empty(0, np.float32) if waveform is None else subtract_noise(waveform)
    segments, label_rows = [], []
    for horse_index, labels in enumerate(horses):
        if labels.frames[-1] >= len(timestamps):
            raise PetTrackError(f"{video.path} has no frame {labels.frames[-1]}, counting from 0")
        for rows, corners, has_mask in _split_into_clips(labels, timestamps, is_corrupt):
            segments.append(
                CropSegment.from_boxes(horse_index, labels.frames[rows], corners, camera)
            )
            label_rows.append((rows, has_mask))

    def iterate_arrays(index: int, crops: list[np.ndarray]) -> NamedArrays:
        """Yield the fields of :class:`Clip`, and full-frame masks one at a time to save memory."""
        segment, (rows, has_mask) = segments[index], label_rows[index]
        labels, times = horses[segment.horse_index], timestamps[segment.frames]
        masks = np.zeros((len(rows), CROP_SIZE, CROP_SIZE), np.uint8)
        for offset in np.flatnonzero(has_mask):
            frame_mask = labels.decode_mask(rows[offset])
            masks[offset] = crop_mask(frame_mask, segment.matrices[offset])
            yield f"frame_mask_{offset}", frame_mask
        if labels.mocap is not None:
            yield "mocap", labels.mocap[rows]
        confidence = labels.keypoints[rows, :, 2]
        yield from {
            "times": times - times[0],
            "boxes": segment.boxes,
            "sides": CROP_SIZE / segment.matrices[:, 0, 0],
            "prompts": segment.prompts,
            "points": pixels_to_rays(camera, labels.keypoints[rows, :, :2]),
            "confidence": confidence * (confidence >= MIN_CONFIDENCE),
            "blend": labels.blend,
            "masks": masks,
            "has_mask": has_mask,
            "sound": waveform[round(times[0] * SAMPLE_RATE) : round(times[-1] * SAMPLE_RATE)],
            "crops": np.array(crops),
            "camera": camera,
        }.items()

    pending_crops = defaultdict(list)
    for index, _, crop in iterate_crops(video, segments):
        pending_crops[index].append(crop)
        if len(pending_crops[index]) == len(segments[index].frames):
            yield iterate_arrays(index, pending_crops.pop(index))


def _write_npz(path: Path, arrays: NamedArrays) -> None:
    """Write a compressed ``.npz`` file, with only one of ``arrays`` in memory at a time."""
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, values in arrays:
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, values, allow_pickle=False)
