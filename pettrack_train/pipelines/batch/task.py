"""The work that a batch does on each input, and its rows of ``summary.csv``."""

import io
import sys
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pettrack_train.core.messages import describe_error
from pettrack_train.core.paths import StrPath
from pettrack_train.gait.limbs import LIMBS
from pettrack_train.io.atomic import compute_digest
from pettrack_train.io.track_file import is_track, open_sequence
from pettrack_train.models.horse_description import PACKAGED_HORSE_MODEL, read_horse_description
from pettrack_train.models.packaged import (
    DEFAULT_VIDEO_MODEL,
    compute_model_fingerprint,
    find_model,
)
from pettrack_train.pipelines.batch.records import BatchInput, JobRecord, SummaryRow
from pettrack_train.pipelines.track import open_video, track_into
from pettrack_train.tracking.config import TrackConfig
from pettrack_train.tracking.tracker import load_tracker

# The gait pipelines are imported on use, because Matplotlib is slow to import.
if TYPE_CHECKING:
    from pettrack_train.pipelines.gait import GaitReport

_TRACK_COLUMNS = ("frames", "seconds", "animals", "species", "frames_with_animals", "assumed")
_GAIT_COLUMNS = (
    *("animal", "species", "gait", "lead", "stride_frequency", "stride_length", "speed"),
    *(f"duty_factor_{limb}" for limb in LIMBS),
    *("uneven_limb", "withers_height", "assumed", "reason"),
)
# The rows of summary.csv, where the video is damaged, and a message for each failed output.
type JobResult = tuple[list[SummaryRow], str | None, list[str]]


@dataclass(frozen=True)
class Task:
    """A command and its settings. The last three fields apply only to ``horse``."""

    command: Literal["track", "gait", "horse"]
    config: TrackConfig
    pose_model: StrPath | None
    horse_model: StrPath | None = None
    sound: bool = True
    refine: bool = True

    @property
    def summary_columns(self) -> tuple[str, ...]:
        """The columns of ``summary.csv``."""
        measures = _TRACK_COLUMNS if self.command == "track" else _GAIT_COLUMNS
        return "video", "folder", "status", *measures, "message"

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Everything that determines an input's results, as the JSON values of ``job.json``."""
        config = self.config
        keys = {
            "animals",
            "keypoints",
            "focal",
            "withers_height",
            "start",
            "end",
            "space",
            "overlay",
        }
        settings = {
            "command": self.command,
            **config.model_dump(mode="json", include=keys),
            **config.model_dump(
                mode="json",
                include={"thresholds", "alternate_flips", "withers_heights_by_animal"},
                exclude_defaults=True,
            ),
            "fps": config.capture_rate or config.fps,
            "model": compute_model_fingerprint(find_model(self.pose_model, DEFAULT_VIDEO_MODEL)),
            "backbone": config.backbone and compute_digest(str(config.backbone.resolve())),
            "runtime": config.runtime,
        }
        if self.command == "horse":
            directory = Path(self.horse_model or PACKAGED_HORSE_MODEL)
            read_horse_description(directory)  # raises unless it is a horse model
            files = sorted(directory.glob("network.*"))
            digests = [BatchInput(path).content_digest for path in files]
            settings |= {"horse_model": digests, "sound": self.sound, "refine": self.refine}
        return settings

    @cached_property
    def _models(self) -> Any:
        return self.load_models()

    def load_models(self) -> Any:
        """Return a ``HorsePipeline`` for ``horse``, and otherwise a ``Tracker``."""
        if self.command != "horse":
            return load_tracker(self.pose_model, self.config)
        from pettrack_train.pipelines.horse import HorsePipeline

        return HorsePipeline(
            self.config, self.horse_model, self.pose_model, self.sound, self.refine
        )

    def run(self, source: BatchInput, directory: Path) -> JobRecord | str:
        """Write the outputs of ``source`` to the new ``directory``.

        Returns:
            Their record, or an error message if there are none.

        Raises:
            PetTrackError: if a model cannot be loaded, which would fail every input.
        """
        models = None if self.command == "gait" and is_track(source.path) else self._models
        try:
            # The digests come first, so that a file that is still growing is not marked complete.
            origin = str(source.path), source.path_digest, source.stat_digest, source.content_digest
            directory.mkdir()
            run_job = self._track_video if self.command == "track" else self._measure_gait
            result = run_job(source.path, directory, models)
            file_names = sorted(path.name for path in directory.iterdir())
            return JobRecord(*origin, self.settings, file_names, *result)
        except Exception as error:  # No failure of one input may stop the others.
            return describe_error(error)

    def _track_video(self, path: Path, directory: Path, tracker: Any) -> JobResult:
        tracked, errors = track_into(directory, open_video(path, self.config), tracker, self.config)
        with open_sequence(directory) as sequence:
            duration = np.ptp(sequence.timestamps) + 1 / sequence.metadata.frame_rate
            row = {
                "frames": tracked.frames,
                "seconds": None if "frame_rate" in tracked.assumed else round(float(duration), 3),
                "animals": len(tracked.animals),
                "species": " ".join(species for species, _ in tracked.animals),
                "frames_with_animals": int(sequence.present.any(axis=1).sum()),
                "assumed": " ".join(tracked.assumed),
            }
        return [row], tracked.stopped, errors

    def _measure_gait(self, path: Path, directory: Path, models: Any) -> JobResult:
        from pettrack_train.pipelines import gait

        config = self.config
        if self.command == "horse":
            result, errors = models.run(directory, open_video(path, config))
            report = result.report
        elif models:
            report, errors = gait.measure_video_into(
                directory, open_video(path, config), models, config
            )
        else:
            gait.validate_options_for_track(path, config, has_model=self.pose_model is not None)
            report, errors = gait.measure_track_into(directory, path, config)
        return _summarize_gait(report), report.stopped, errors


def _summarize_gait(report: GaitReport) -> list[SummaryRow]:
    """Return one row for each animal, with values as in ``gait.json``."""
    from pettrack_train.gait.tables import serialize_animal

    entries = (serialize_animal(animal, report.assumed) for animal in report.animals)
    return [
        {
            **{column: entry[column] for column in _GAIT_COLUMNS if column in entry},
            **{
                f"duty_factor_{limb}": value for limb, value in (entry["duty_factor"] or {}).items()
            },
            "animal": animal_id,
            "uneven_limb": (entry["asymmetry"] or {}).get("limb"),
            "assumed": " ".join(entry["assumed"]),
        }
        for animal_id, entry in enumerate(entries, start=1)
    ] or [{"reason": "No animal was found."}]


class _PrefixedStream(io.TextIOBase):
    """A non-terminal stream that writes each line to the process's stderr after ``prefix``."""

    def __init__(self, prefix: object) -> None:
        self._prefix = prefix

    def write(self, text: str) -> int:
        for line in filter(str.strip, text.splitlines()):
            print(f"{self._prefix}: {line}", file=sys.__stderr__, flush=True)
        return len(text)


@cache
def _get_worker_task(task: Task) -> Task:
    """Return this process's first copy of ``task``, which keeps its models loaded."""
    return task


def run_in_worker(task: Task, source: BatchInput, directory: Path) -> JobRecord | str:
    """Call :meth:`Task.run` in a worker process, with progress labelled by the input's path."""
    with redirect_stderr(_PrefixedStream(source.public_path)):
        return _get_worker_task(task).run(source, directory)
