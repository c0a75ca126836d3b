"""``pettrack relabel``: saved track > identities > world > outputs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pettrack_train.core.paths import StrPath
from pettrack_train.core.pose_sequence import PoseSequence, Stage, run_stages
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.keypoint_sets import keypoint_set
from pettrack_train.io.derived_outputs import raise_output_errors
from pettrack_train.io.exporters.sleap import read_sleap_project
from pettrack_train.io.output import create_output_directory, require_empty_directory
from pettrack_train.io.track_file import open_sequence, resolve_track_path
from pettrack_train.io.tracked_video import open_tracked_video
from pettrack_train.pipelines.gait import write_gait_report
from pettrack_train.pipelines.outputs import write_outputs
from pettrack_train.pipelines.result import Tracked
from pettrack_train.tracking.config import create_config
from pettrack_train.tracking.identities.corrections import apply_keypoints, match_instances
from pettrack_train.tracking.identities.edits import Split, Swap, assign_identities
from pettrack_train.tracking.identities.stage import apply_identities
from pettrack_train.tracking.world.stage import ensure_world


@dataclass(frozen=True)
class Relabelled:
    """The result of :func:`relabel`.

    Attributes:
        tracked: the summary of the new track.
        old_numbers: the number that each of its animals had before any swap.
    """

    tracked: Tracked
    old_numbers: list[int]


def relabel(
    track: StrPath,
    out: StrPath,
    *,
    swaps: Sequence[Swap] = (),
    splits: Sequence[Split] = (),
    joins: Sequence[Sequence[int]] = (),
    drops: Collection[int] = (),
    corrections: StrPath | None = None,
    video: StrPath | None = None,
    keypoints: StrPath | None = None,
    space: str | None = None,
) -> Relabelled:
    """Correct a track without running the network, and write all its files anew.

    Args:
        track: the output of :func:`track`, :func:`measure_gait` or :func:`recover_horses`, which
            is only read.
        out: a new or empty directory.
        swaps: ranges in which two animals have each other's number. They are applied first.
        splits: frames from which a track is a new animal, which takes the next free number.
        joins: groups of numbers that are one animal, which keeps the lowest number.
        drops: numbers to remove. The remaining animals are renumbered from 1.
        corrections: the track's ``keypoints.slp`` after proofreading in SLEAP, whose identities
            and keypoints replace the track's. It excludes the four edits above.
        video: the track's video. Without it, no overlay is written.
        keypoints: as for :func:`track`. The default is the track's own.
        space: as for :func:`track`. The default is the track's own.

    Raises:
        PetTrackError: for invalid input, or if an output file could not be written.

    Example::

        relabel("two", "fixed", swaps=[Swap(1, 2, start=120)], joins=[(1, 3)], video="two.mp4")
    """
    has_edits = bool(swaps or splits or joins or drops)
    if not (has_edits or corrections):
        raise PetTrackError(
            "there is nothing to change; give --swap, --split, --join, --drop or --from"
        )
    if has_edits and corrections:
        raise PetTrackError("--from cannot be combined with --swap, --split, --join or --drop")
    out = Path(out)
    require_empty_directory(out)
    with open_sequence(track) as original:
        metadata = original.metadata
        config = create_config(
            {"keypoints": keypoints or metadata.keypoint_set, "space": space or metadata.space}
        )
        keypoint_stages: list[Stage] = []
        if corrections:
            project_keypoints = keypoint_set(metadata.keypoint_set, original.skeleton)
            instances = read_sleap_project(Path(corrections), original, project_keypoints)
            identities = match_instances(original, instances, project_keypoints)
            keypoint_stages.append(
                lambda sequence: apply_keypoints(
                    sequence, original, identities, instances, project_keypoints
                )
            )
        else:
            identities = assign_identities(
                original.present, original.first_frame, swaps, joins, drops, splits
            )
        source = None if video is None else open_tracked_video(Path(video), original)
        stages: list[Stage] = [
            partial(apply_identities, identities=list(identities.values())),
            *keypoint_stages,
            ensure_world,
            partial(
                PoseSequence.with_metadata,
                keypoint_set=config.keypoints,
                space=config.space,
                video_path=str(source.path.absolute()) if source else None,
            ),
        ]
        with create_output_directory(out) as directory:
            sequence = run_stages(original, stages)
            errors = write_outputs(sequence, directory, source)
            if resolve_track_path(track).with_name("gait.json").exists():
                errors += write_gait_report(sequence, directory, source)[1]
    raise_output_errors(errors, out)
    return Relabelled(Tracked.from_sequence(sequence, None, out), list(identities))
