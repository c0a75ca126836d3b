"""``pettrack track``, ``gait`` and ``horse`` on several videos or a directory of them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from pettrack_train.core.paths import StrPath
from pettrack_train.errors import PetTrackError
from pettrack_train.pipelines.batch.outcome import Outcome
from pettrack_train.pipelines.batch.scheduler import run_batch
from pettrack_train.pipelines.batch.task import Task
from pettrack_train.tracking.config import TrackOptions, create_config


def track_videos(
    videos: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    model: StrPath | None = None,
    jobs: int | None = None,
    **options: Unpack[TrackOptions],
) -> list[Outcome]:
    """Track many videos, each into a subdirectory of ``out``, and write ``summary.csv``.

    Args:
        videos: video files, directories of numbered frames, and directories to search for both.
        out: a new or empty directory, or that of an earlier run with the same settings, whose
            completed videos are skipped.
        model: a model directory, or the name of a packaged model.
        jobs: the number of videos to process concurrently. The default is the number of cores,
            up to 8, or up to 2 on a GPU.
        options: as for :func:`track`, except ``seeds``. They apply to every video.

    Returns:
        The outcome of each video. A video that fails does not raise; see its ``status``.

    Raises:
        PetTrackError: for invalid settings, a model that cannot be loaded, or an unusable ``out``.
    """
    return _run_task(Task("track", create_config(options), model), videos, out, jobs)


def measure_gaits(
    sources: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    model: StrPath | None = None,
    jobs: int | None = None,
    **options: Unpack[TrackOptions],
) -> list[Outcome]:
    """Run :func:`measure_gait` on many videos or tracks, as :func:`track_videos` does.

    A directory in ``sources`` that contains no video is searched for tracks.
    """
    return _run_task(Task("gait", create_config(options), model), sources, out, jobs)


def recover_horses_in_videos(
    videos: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    model: StrPath | None = None,
    tracker: StrPath | None = None,
    sound: bool = True,
    refine: bool = True,
    jobs: int | None = None,
    **options: Unpack[TrackOptions],
) -> list[Outcome]:
    """Run :func:`recover_horses` on many videos, as :func:`track_videos` does."""
    task = Task("horse", create_config(options), tracker, model, sound, refine)
    return _run_task(task, videos, out, jobs)


def _run_task(
    task: Task, paths: StrPath | Iterable[StrPath], out: StrPath, jobs: int | None
) -> list[Outcome]:
    if task.config.seeds:
        raise PetTrackError("--seed-box is for one video, not for a batch")
    path_list = [paths] if isinstance(paths, str | os.PathLike) else paths
    return run_batch(task, list(map(Path, path_list)), Path(out), jobs)
