"""``pettrack track``: detect and associate > calibrate > motion > world > outputs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from pettrack_train.core.paths import StrPath
from pettrack_train.core.pose_sequence import PoseSequence, Stage, run_stages
from pettrack_train.io.derived_outputs import raise_output_errors
from pettrack_train.io.output import create_output_directory, require_empty_directory
from pettrack_train.io.video.capture_rate import read_capture_rate
from pettrack_train.io.video.reader import Video
from pettrack_train.pipelines.outputs import write_outputs
from pettrack_train.pipelines.result import Tracked
from pettrack_train.tracking.config import TrackConfig, TrackOptions, create_config
from pettrack_train.tracking.motion.focal import calibrate_focal_length
from pettrack_train.tracking.motion.stage import estimate_motion
from pettrack_train.tracking.seeds import validate_seeds
from pettrack_train.tracking.tracker import Tracker, load_tracker
from pettrack_train.tracking.world.stage import estimate_world


def track(
    video: StrPath,
    out: StrPath,
    *,
    model: Tracker | StrPath | None = None,
    **options: Unpack[TrackOptions],
) -> Tracked:
    """Track the animals in a video in 2D and 3D, and write the results.

    Args:
        video: a video file, or a directory of numbered frames. :func:`track_videos` takes several.
        out: a new or empty directory.
        model: a model directory, a packaged model's name, or a loaded :class:`Tracker`.
        **options: the keyword arguments below.

    Keyword Args:
        animals: the maximum number of animals in the video.
        keypoints: the keypoint set of the tables and the overlay, by name or as a keypoints file.
            The default is ``native``.
        focal: the focal length in pixels. The default is the frame's diagonal, or an estimate.
        withers_height: in metres, for the most prominent animal. A mapping gives heights by
            animal number, with the key ``None`` for the most prominent one. The default is typical
            for each animal's shape.
        fps: a constant frame rate that replaces the video's timestamps.
        capture_rate: the frame rate at which slow motion was recorded. It overrides ``fps``, and
            is stored for gait analysis.
        start: the playback time in seconds at which to begin. The results keep the timestamps and
            the frame indices of the whole video.
        end: the playback time in seconds before which to stop.
        seeds: a list of :class:`Seed`, which fix identities in frames of the whole video.
        space: the coordinates of the 3D table, BVH and glTF: ``world`` (default) or ``camera``.
        overlay: whether to write ``overlay.mp4``. The default is true.
        device: as for :class:`Tracker`.
        backbone: as for :class:`Tracker`.
        runtime: as for :class:`Tracker`.
        alternate_flips: whether every other frame is mirrored, so that smoothing averages both
            views. The default is true.
        thresholds: fields of ``TrackingThresholds`` to change, by name.

    Returns:
        A summary, with the ``poses``. A truncated or damaged video gives its readable frames, and
        ``stopped`` describes the damage.

    Raises:
        PetTrackError: for invalid input, or if an output file could not be written. In that case
            the track and the other files are kept.
    """
    config, out = create_config(options), Path(out)
    source = open_video(video, config)
    require_empty_directory(out)
    tracker = load_tracker(model, config)
    with create_output_directory(out) as directory:
        tracked, errors = track_into(directory, source, tracker, config)
    raise_output_errors(errors, out)
    return replace(tracked, path=out.absolute())


def open_video(path: StrPath, config: TrackConfig) -> Video:
    """Open the range of a video that ``config`` selects, and validate the seeds against it."""
    video = Video(Path(path), config.capture_rate or config.fps).between(config.start, config.end)
    frames = range(video.first_frame, video.first_frame + video.frame_count)
    validate_seeds(config.seeds, video.size, frames, config.max_animals)
    return video


def apply_capture_rate(video: Video, config: TrackConfig) -> tuple[Video, TrackConfig]:
    """Retime slow motion to real time, by the configured rate or else the video's tag."""
    capture_rate = config.capture_rate or config.fps or read_capture_rate(video)
    config = config.model_copy(update={"capture_rate": capture_rate})
    return video.with_frame_rate(capture_rate), config


def create_stages(tracker: Tracker, config: TrackConfig) -> list[Stage]:
    """Return the default stages from a sequence's estimates to its poses in the world."""
    return [
        calibrate_focal_length,
        partial(estimate_motion, tracker=tracker, config=config),
        partial(estimate_world, threads=tracker.threads),
    ]


def track_video(
    video: Video, tracker: Tracker, config: TrackConfig, stages: Sequence[Stage] | None = None
) -> PoseSequence:
    """Detect and associate, then run ``stages``; by default, those of :func:`create_stages`."""
    stages = create_stages(tracker, config) if stages is None else stages
    return run_stages(tracker.detect_and_associate(video, config), stages)


def track_into(
    directory: Path, video: Video, tracker: Tracker, config: TrackConfig
) -> tuple[Tracked, list[str]]:
    """Track ``video`` into an existing ``directory``; return the summary and any output errors."""
    sequence = track_video(video, tracker, config)
    errors = write_outputs(sequence, directory, video if config.overlay else None, tracker.threads)
    return Tracked.from_sequence(sequence, video, directory), errors
