"""Write a pose sequence as a SLEAP project, and read the project after proofreading."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from pettrack_train.core.messages import describe_error
from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.keypoint_sets import KeypointSet
from pettrack_train.io.exporters.quality import find_frames_to_review

SLEAP_FILE_NAME = "keypoints.slp"
_TRACK_NAME = re.compile(r"animal([1-9]\d*)")


def write_sleap_project(sequence: PoseSequence, keypoints: KeypointSet, directory: Path) -> None:
    """Write ``keypoints.slp``: predicted instances, a track per animal and frames to review."""
    import sleap_io

    metadata, names = sequence.metadata, keypoints.names
    skeleton = sleap_io.Skeleton(list(names), name=keypoints.name)
    skeleton.add_edges([(names[start], names[end]) for start, end in keypoints.edges])
    for index, mirror in enumerate(keypoints.flip_index):
        if index < mirror:
            skeleton.add_symmetry(names[index], names[mirror])
    filename = metadata.video_path or metadata.video_name
    shape = sequence.first_frame + sequence.frame_count, *metadata.image_size[::-1], 3
    video = sleap_io.Video(
        filename,
        backend_metadata={"filename": filename, "shape": shape, "grayscale": False},
        open_backend=False,
    )
    tracks = [sleap_io.Track(f"animal{animal + 1}") for animal in range(len(sequence.bodies))]
    instances = defaultdict(list)
    for animal, body in enumerate(sequence.bodies):
        for poses in sequence.iter_poses(animal):
            frames = (sequence.first_frame + poses.frames).tolist()
            points = keypoints.blend_keypoints(poses.keypoints_2d, body.species)
            scores = keypoints.blend_confidence(poses.confidence, body.species)
            for row, frame in enumerate(frames):
                instances[frame].append(
                    sleap_io.PredictedInstance.from_numpy(
                        points[row], skeleton, scores[row], scores[row].mean(), tracks[animal]
                    )
                )
    labels = sleap_io.Labels(
        [sleap_io.LabeledFrame(video, frame, instances[frame]) for frame in sorted(instances)],
        videos=[video],
        skeletons=[skeleton],
        tracks=tracks,
        suggestions=[
            sleap_io.SuggestionFrame(video, frame) for frame in find_frames_to_review(sequence)
        ],
    )
    sleap_io.save_slp(labels, str(directory / SLEAP_FILE_NAME), verbose=False)


def read_sleap_project(
    path: Path, sequence: PoseSequence, keypoints: KeypointSet
) -> dict[int, dict[int, np.ndarray]]:
    """Read the instances that a project has for the video of ``sequence``.

    A user's instance replaces the prediction on the same track. The track ``animalN`` has the
    number N, and other tracks take the numbers after those and after the sequence's animals.

    Returns:
        By frame index of ``sequence`` and by animal number, the (S, 2) points of ``keypoints``,
        which are NaN where hidden. If the project has predictions, every frame has an entry,
        because SLEAP removes a frame with its last instance. Otherwise only labelled frames do.
    """
    labels = _load_labels(path)
    video = _select_video(labels.videos, path, sequence)
    labeled_frames = [frame for frame in labels.labeled_frames if frame.video is video]
    numbers = _number_tracks([track.name for track in labels.tracks], len(sequence.bodies))
    columns = {id(item): keypoints.get_indices(item.node_names) for item in labels.skeletons}
    has_predictions = any(frame.predicted_instances for frame in labeled_frames)
    frames = range(sequence.first_frame, sequence.first_frame + sequence.frame_count)
    result: dict[int, dict[int, np.ndarray]] = {
        row: {} for row in range(sequence.frame_count) if has_predictions
    }
    for frame in labeled_frames:
        index = int(frame.frame_idx)
        if index not in frames:
            raise PetTrackError(
                f"{path} labels frame {index}, but the track has frames {frames[0]} to {frames[-1]}"
            )
        animals = result.setdefault(index - frames.start, {})
        for instance in _select_instances(frame):
            if instance.track is None and len(sequence.bodies) != 1:
                raise PetTrackError(f"{path} has an instance without a track in frame {index}")
            number = numbers[instance.track.name] if instance.track else 1
            if number in animals:
                raise PetTrackError(f"{path} has two instances of animal {number} in frame {index}")
            animals[number] = np.full((len(keypoints.names), 2), np.nan)
            animals[number][columns[id(instance.skeleton)]] = instance.numpy()
    return result


def _load_labels(path: Path) -> Any:
    import sleap_io

    if not path.is_file():
        raise PetTrackError(f"{path} is not a SLEAP project: there is no such file")
    try:
        return sleap_io.load_slp(str(path.absolute()), open_videos=False)
    except (OSError, KeyError, ValueError, IndexError) as error:
        raise PetTrackError(f"{path} is not a SLEAP project: {describe_error(error)}") from error


def _select_video(videos: Sequence[Any], path: Path, sequence: PoseSequence) -> Any:
    """Return the project's only video, or the one with the name of the sequence's."""
    name, (width, height) = sequence.metadata.video_name, sequence.metadata.image_size
    if len(videos) > 1:
        # A Windows path accepts both separators.
        videos = [video for video in videos if PureWindowsPath(str(video.filename)).name == name]
    if len(videos) != 1:
        raise PetTrackError(f"{path} must have one video named {name}, got {len(videos)}")
    shape = videos[0].backend_metadata.get("shape")
    if shape and tuple(shape[1:3]) != (height, width):
        raise PetTrackError(
            f"{path} labels a video of {shape[2]}x{shape[1]} pixels, but {name} is {width}x{height}"
        )
    return videos[0]


def _number_tracks(names: Sequence[str], animal_count: int) -> dict[str, int]:
    numbers = {name: int(match[1]) for name in names if (match := _TRACK_NAME.fullmatch(name))}
    first_free = max([animal_count, *numbers.values()]) + 1
    other_names = [name for name in names if name not in numbers]
    return numbers | {name: number for number, name in enumerate(other_names, first_free)}


def _select_instances(frame: Any) -> list[Any]:
    """Return a frame's instances with visible points, less the predictions that a user replaced."""
    predictions = [
        prediction
        for prediction in frame.predicted_instances
        if not any(
            instance.from_predicted is prediction or instance.track is prediction.track
            for instance in frame.user_instances
        )
    ]
    return [item for item in frame.user_instances + predictions if np.isfinite(item.numpy()).any()]
