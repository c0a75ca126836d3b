"""``pettrack horse`` on one video: the tracking pipeline with the horse motion stage."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack

from pettrack_train.core.paths import StrPath
from pettrack_train.core.pose_sequence import Stage
from pettrack_train.gait.audio_alignment import AudioAlignment
from pettrack_train.gait.result import Section
from pettrack_train.horse.clhop_regressor import ClhopRegressor
from pettrack_train.horse.motion import estimate_horse_motion, select_horses, update_landmarks
from pettrack_train.horse.regressors import Regressor, SequenceRegressor
from pettrack_train.io.derived_outputs import raise_output_errors
from pettrack_train.io.output import create_output_directory, require_empty_directory
from pettrack_train.io.video.reader import Video
from pettrack_train.models.horse_description import (
    PACKAGED_HORSE_MODEL,
    SEQUENCE_FORMAT,
    read_horse_description,
)
from pettrack_train.pipelines.gait import GaitReport, write_gait_report
from pettrack_train.pipelines.outputs import write_outputs
from pettrack_train.pipelines.result import Tracked
from pettrack_train.pipelines.track import apply_capture_rate, open_video, track_video
from pettrack_train.runtime.motion_model import SequenceModel
from pettrack_train.runtime.selection import is_cpu_device
from pettrack_train.tracking.config import TrackConfig, TrackOptions, create_config
from pettrack_train.tracking.motion.focal import calibrate_focal_length
from pettrack_train.tracking.tracker import Tracker, load_tracker
from pettrack_train.tracking.withers_heights import apply_withers_heights
from pettrack_train.tracking.world.stage import estimate_world


@dataclass(frozen=True)
class HorseResult:
    """The result of :func:`recover_horses`: its track and its gait report."""

    tracked: Tracked
    report: GaitReport

    @property
    def gaits(self) -> list[Section]:
        """The dominant gait of each horse."""
        return [horse.usual for horse in self.report.animals]

    @property
    def hearings(self) -> list[AudioAlignment]:
        """For each horse, the audio's ``offset``, or why the audio was ``ignored``."""
        return [horse.audio_alignment or AudioAlignment() for horse in self.report.animals]

    @property
    def used_sound(self) -> bool:
        """Whether the audio was used for any horse."""
        return not all(alignment.ignored for alignment in self.hearings)


def load_regressor(model: StrPath | None, device: str, backbone: StrPath | None) -> Regressor:
    """Load a run of :func:`train_horse`, or by default the packaged model."""
    model_directory = Path(model or PACKAGED_HORSE_MODEL)
    if read_horse_description(model_directory)["format"] == SEQUENCE_FORMAT:
        return SequenceRegressor(SequenceModel(model_directory))
    return ClhopRegressor(model_directory, device, backbone)


class HorsePipeline:
    """The loaded models of ``pettrack horse``. The arguments are those of ``recover_horses``."""

    def __init__(
        self,
        config: TrackConfig,
        model: StrPath | None,
        tracker: Tracker | StrPath | None,
        sound: bool,
        refine: bool,
    ) -> None:
        self._config, self._use_audio, self._refine = config, sound, refine
        self._regressor = load_regressor(model, config.device, config.backbone)
        if self._regressor.pose_model_directory and not (refine or tracker):
            # An unrefined CLHOP estimate needs crops from its own pose model, unquantised.
            tracker = self._regressor.pose_model_directory
            if config.runtime == "auto" and is_cpu_device(config.device):
                config = config.replace(runtime="onnx")
        self._tracker = load_tracker(tracker, config)

    def _create_stages(self, video: Video) -> list[Stage]:
        return [
            *([calibrate_focal_length] if self._refine else []),
            partial(select_horses, tracker=self._tracker, video=video),
            partial(
                estimate_horse_motion,
                video=video,
                regressor=self._regressor,
                use_audio=self._use_audio,
                refine=self._refine,
            ),
            partial(apply_withers_heights, config=self._config),
            partial(estimate_world, refine_poses=self._refine, threads=self._tracker.threads),
            partial(update_landmarks, body_model=self._regressor.body_model),
        ]

    def run(self, directory: Path, video: Video) -> tuple[HorseResult, list[str]]:
        """Write all outputs for ``video``. Also return a message for each that failed."""
        video, config = apply_capture_rate(video, self._config)
        sequence = track_video(video, self._tracker, config, self._create_stages(video))
        overlay_video = video if config.overlay else None
        errors = write_outputs(sequence, directory, overlay_video, self._tracker.threads)
        report, report_errors = write_gait_report(sequence, directory, video)
        tracked = Tracked.from_sequence(sequence, video, directory)
        return HorseResult(tracked, replace(report, stopped=video.stopped)), errors + report_errors


def recover_horses(
    video: StrPath,
    out: StrPath,
    *,
    model: StrPath | None = None,
    tracker: Tracker | StrPath | None = None,
    sound: bool = True,
    refine: bool = True,
    **options: Unpack[TrackOptions],
) -> HorseResult:
    """Recover the mesh, motion and gait of every horse in a video.

    Args:
        video: a video file, or a directory of numbered frames.
        out: a new or empty directory.
        model: a run of :func:`train_horse`; by default the packaged motion network.
        tracker: the pose model, as :func:`track` takes it in ``model``.
        sound: whether to use the video's audio.
        refine: whether to fit the mesh to the 2D keypoints, and lock the hooves to the ground.
        options: as for :func:`measure_gait`.

    Raises:
        PetTrackError: for invalid input, or if the video shows no horse.
    """
    config, out = create_config(options), Path(out)
    source = open_video(video, config)
    require_empty_directory(out)
    pipeline = HorsePipeline(config, model, tracker, sound, refine)
    with create_output_directory(out) as directory:
        result, errors = pipeline.run(directory, source)
    raise_output_errors(errors, out)
    return replace(result, tracked=replace(result.tracked, path=out.absolute()))
