"""``pettrack gait`` on one video or track."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from pettrack_train.core.paths import StrPath
from pettrack_train.core.pose_sequence import PoseSequence, Stage, run_stages
from pettrack_train.core.source_names import redact_source
from pettrack_train.errors import PetTrackError
from pettrack_train.gait.analysis import analyze_animal
from pettrack_train.gait.onsets import detect_video_onsets
from pettrack_train.gait.report import write_footfall_diagrams, write_gait_html
from pettrack_train.gait.result import AnimalGait
from pettrack_train.gait.tables import write_gait_json, write_strides_csv
from pettrack_train.io.derived_outputs import (
    OutputWriter,
    raise_output_errors,
    write_derived_outputs,
)
from pettrack_train.io.output import create_output_directory, require_empty_directory
from pettrack_train.io.track_file import is_track, open_sequence
from pettrack_train.io.tracked_video import open_tracked_video
from pettrack_train.io.video.reader import Video
from pettrack_train.pipelines.outputs import write_outputs
from pettrack_train.pipelines.track import apply_capture_rate, open_video, track_video
from pettrack_train.tracking.config import TrackConfig, TrackOptions, create_config
from pettrack_train.tracking.tracker import Tracker, load_tracker
from pettrack_train.tracking.withers_heights import apply_withers_heights
from pettrack_train.tracking.world.stage import ensure_world

logger = logging.getLogger(__name__)

# A frame rate within this relative tolerance of the track's keeps the track's world.
_RELATIVE_TOLERANCE = 1e-4


@dataclass(frozen=True)
class GaitReport:
    """The result of :func:`measure_gait`.

    Attributes:
        animals: in the track's order.
        assumed: which of ``focal``, ``withers_height`` and ``frame_rate`` were not supplied.
        capture_rate: the frame rate that replaced the video's, from an option or from its metadata.
        stopped: where the video is truncated or damaged, if it is.
    """

    animals: list[AnimalGait]
    assumed: tuple[str, ...]
    capture_rate: float | None
    stopped: str | None = None


def measure_gait(
    source: StrPath,
    out: StrPath,
    *,
    model: Tracker | StrPath | None = None,
    **options: Unpack[TrackOptions],
) -> GaitReport:
    """Write ``gait.html``, ``gait.json`` and ``strides.csv`` to a new or empty directory.

    Args:
        source: a video, which is also tracked into ``out``; or a track directory or ``track.h5``,
            which is only read. :func:`measure_gaits` takes several.
        out: the output directory.
        model: as for :func:`track`.
        options: as for :func:`track`. A track takes only ``capture_rate`` and ``withers_height``.
            ``capture_rate`` is the frame rate at which slow motion was recorded; by default it is
            read from the video's metadata. All lengths are proportional to ``withers_height``.

    Raises:
        PetTrackError: for invalid input. Footage without a gait is valid, and gives ``unclear``.
    """
    config, source, out = create_config(options), Path(source), Path(out)
    require_empty_directory(out)
    if is_track(source):
        validate_options_for_track(source, config, has_model=model is not None)
        run = partial(measure_track_into, path=source, config=config)
    else:
        video = open_video(source, config)
        tracker = load_tracker(model, config)
        run = partial(measure_video_into, video=video, tracker=tracker, config=config)
    with create_output_directory(out) as directory:
        report, errors = run(directory)
    raise_output_errors(errors, out)
    return report


def validate_options_for_track(path: Path, config: TrackConfig, has_model: bool) -> None:
    """Reject the options that apply only to tracking, for the existing track at ``path``."""
    if any((has_model, config.animals, config.focal, config.start, config.end, config.seeds)):
        raise PetTrackError(
            "--model, --animals, --focal, --start, --end and --seed-box are for a video, "
            f"but {redact_source(path)} is a track"
        )


def measure_video_into(
    directory: Path, video: Video, tracker: Tracker, config: TrackConfig
) -> tuple[GaitReport, list[str]]:
    """Track and analyse ``video``. Return the report, and a message for each failed output."""
    video, config = apply_capture_rate(video, config)
    sequence, animals = analyze_sequence(track_video(video, tracker, config), video)
    errors = write_outputs(sequence, directory, video if config.overlay else None, tracker.threads)
    report, report_errors = _write_report_files(sequence, animals, video, directory)
    return replace(report, stopped=video.stopped), errors + report_errors


def measure_track_into(
    directory: Path, path: Path, config: TrackConfig
) -> tuple[GaitReport, list[str]]:
    """Analyse the track at ``path``, with its video if that is found."""
    with open_sequence(path) as sequence:
        video = _find_tracked_video(sequence, path if path.is_dir() else path.parent)
        stages: list[Stage] = []
        if capture_rate := config.capture_rate or config.fps:
            stages.append(partial(PoseSequence.with_metadata, capture_rate=capture_rate))
        stages.append(partial(apply_withers_heights, config=config))
        return write_gait_report(run_stages(sequence, stages), directory, video)


def write_gait_report(
    sequence: PoseSequence, directory: Path, video: Video | None
) -> tuple[GaitReport, list[str]]:
    """Analyse ``sequence`` at the capture rate in its metadata, and write the report's files."""
    if capture_rate := sequence.metadata.capture_rate:
        sequence = _apply_frame_rate(sequence, capture_rate)
        video = video and video.with_frame_rate(capture_rate)
    return _write_report_files(*analyze_sequence(ensure_world(sequence), video), video, directory)


def analyze_sequence(
    sequence: PoseSequence, video: Video | None
) -> tuple[PoseSequence, list[AnimalGait]]:
    """Analyse every animal, aligning the audio of ``video`` with horses that have no alignment.

    Returns:
        ``sequence`` with the alignments in its bodies, and the gait of each animal.
    """
    needs_alignment = [body.species == "horse" and not body.audio for body in sequence.bodies]
    onsets = None
    if video and any(needs_alignment):
        onsets = detect_video_onsets(video, sequence.timestamps)
    animals = [
        analyze_animal(sequence, animal, onsets if is_needed else None)
        for animal, is_needed in enumerate(needs_alignment)
    ]
    bodies = tuple(
        replace(body, audio=gait.audio_alignment.to_timing(sequence.timestamps))
        if gait.audio_alignment and not body.audio
        else body
        for body, gait in zip(sequence.bodies, animals, strict=True)
    )
    return replace(sequence, bodies=bodies), animals


def _find_tracked_video(sequence: PoseSequence, track_directory: Path) -> Video | None:
    """Return the frames of ``sequence`` from beside its directory or from the current one."""
    name = Path(sequence.metadata.video_name).name
    for path in filter(Path.exists, (track_directory.resolve().parent / name, Path(name))):
        try:
            return open_tracked_video(path, sequence)
        except PetTrackError:
            logger.debug("%s is not the video of this track", path, exc_info=True)
    return None


def _apply_frame_rate(sequence: PoseSequence, frame_rate: float) -> PoseSequence:
    """Retime the frames to ``frame_rate``, and drop the world if that moves them."""
    metadata = sequence.metadata
    if metadata.is_retimed or "frame_rate" in metadata.assumed:
        # Scaling keeps the longer intervals where numbered frames are missing.
        timestamps = sequence.timestamps * (metadata.frame_rate / frame_rate)
    else:
        timestamps = (sequence.first_frame + np.arange(sequence.frame_count)) / frame_rate
    is_unchanged = np.allclose(timestamps, sequence.timestamps, _RELATIVE_TOLERANCE, 0)
    assumed = tuple(name for name in metadata.assumed if name != "frame_rate")
    retimed = replace(
        sequence, timestamps=timestamps, world=sequence.world if is_unchanged else None
    )
    return retimed.with_metadata(frame_rate=frame_rate, assumed=assumed)


def _write_report_files(
    sequence: PoseSequence, animals: list[AnimalGait], video: Video | None, directory: Path
) -> tuple[GaitReport, list[str]]:
    writers: dict[str, OutputWriter] = {
        "gait.json": partial(write_gait_json, sequence, animals),
        "strides.csv": partial(write_strides_csv, sequence, animals),
        "gait.html": partial(write_gait_html, sequence, animals, video),
    }
    if any(body.parameters for body in sequence.bodies):
        writers["the footfall diagrams"] = partial(write_footfall_diagrams, sequence, animals)
    metadata = sequence.metadata
    stopped = None if metadata.is_complete else f"{metadata.video_name} is cut short or damaged"
    report = GaitReport(animals, metadata.assumed, metadata.capture_rate, stopped)
    return report, write_derived_outputs(directory, writers)
