"""Expand a batch's path arguments into videos, image sequences and tracks."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pettrack_train.errors import PetTrackError
from pettrack_train.io.images.directory import walk_files
from pettrack_train.io.images.reader import RAW_SUFFIXES, has_image_suffix
from pettrack_train.io.track_file import TRACK_FILE_NAME, is_track
from pettrack_train.io.video.image_sequence import list_numbered_frames
from pettrack_train.io.video.reader import find_card_videos, is_video

logger = logging.getLogger(__name__)

# A file with one of these suffixes is an input even if it cannot be decoded, and then fails.
_VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg"),
    *(".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"),
}
# Camera proxies and thumbnails, playlists, tracks and raw photos.
_IGNORED_SUFFIXES = {".lrf", ".lrv", ".thm", ".m3u8", ".h5", *RAW_SUFFIXES}
# Numbered images next to videos are an image sequence only if there are at least this many.
_MIN_IMAGES_BESIDE_VIDEO = 10
_MIN_REGULAR_STEP_FRACTION = (
    0.5  # of the steps between frame numbers; the others are dropped frames
)


def is_single_input(path: Path, output_directory: Path, accept_tracks: bool) -> bool:
    """Return whether ``path`` is one video, image sequence or track, not a directory of them."""
    if not path.is_dir() or (accept_tracks and is_track(path)):
        return True
    return bool(list_numbered_frames(path)) and not any(
        map(_is_video_candidate, _list_files(path, output_directory))
    )


def find_inputs(paths: Sequence[Path], output_directory: Path, accept_tracks: bool) -> list[Path]:
    """List each input once. With ``accept_tracks``, a directory without videos gives its tracks."""
    inputs: dict[Path, Path] = {}
    for path in paths:
        arguments = path, output_directory, accept_tracks
        matches = [path] if is_single_input(*arguments) else _search_directory(*arguments)
        if not matches:
            logger.warning("%s contains no video.", path)
        for match in matches:
            inputs.setdefault(match.resolve(), match)
    if not inputs:
        raise PetTrackError("there is no video and no directory of numbered frames in the inputs")
    return list(inputs.values())


def _search_directory(directory: Path, output_directory: Path, accept_tracks: bool) -> list[Path]:
    """Return the inputs below ``directory``, sorted, and warn about what is skipped."""
    files = _list_files(directory, output_directory)
    inputs = list(filter(_is_video_candidate, files))
    video_parents = {directory, *(video.parent for video in inputs)}
    for parent in sorted({file.parent for file in files if has_image_suffix(file)}):
        frames = list_numbered_frames(parent)
        if _is_image_sequence(frames, is_beside_video=parent in video_parents):
            inputs.append(parent)
        elif len(frames) > 1:
            logger.warning("Skipping %d numbered images in %s: not a video.", len(frames), parent)
    for path in filter(Path.is_dir, files):
        logger.warning("Skipping %s: it is a symbolic link or is unreadable.", path)
    if accept_tracks and not inputs:
        inputs = [file.parent for file in files if file.name == TRACK_FILE_NAME]
    return sorted(inputs)


def _list_files(directory: Path, output_directory: Path) -> list[Path]:
    """List the files below ``directory``, except for ``output_directory`` and earlier overlays."""
    root, output_root = directory.resolve(), output_directory.resolve()

    def is_output(file: Path) -> bool:
        is_in_output = (root / file.relative_to(directory)).is_relative_to(output_root)
        is_overlay = file.name == "overlay.mp4" and is_track(file.parent)
        return (is_in_output and root in output_root.parents) or is_overlay

    return [file for file in walk_files(directory) if not is_output(file)]


def _is_video_candidate(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix in _IGNORED_SUFFIXES or (has_image_suffix(file) and suffix != ".gif"):
        return False
    return (suffix in _VIDEO_SUFFIXES and not file.is_dir()) or is_video(file)


def _is_image_sequence(images: Sequence[Path], is_beside_video: bool) -> bool:
    """Return whether numbered ``images`` are the frames of one video, and not a camera's photos."""
    name_patterns = {re.sub(r"\d+", "#", image.stem.casefold()) for image in images}
    min_count = _MIN_IMAGES_BESIDE_VIDEO if is_beside_video else 2
    if len(name_patterns) != 1 or len(images) < min_count:
        return False
    steps = np.diff([int(re.findall(r"\d+", image.stem)[-1]) for image in images])
    is_regular = np.mean(steps == steps.min()) >= _MIN_REGULAR_STEP_FRACTION
    return bool(is_regular) and not (is_beside_video and find_card_videos(images[0].parent))
