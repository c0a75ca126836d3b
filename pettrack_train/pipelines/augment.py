"""``pettrack augment``: track or saved track > exposure > render props > encode."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Unpack

from pettrack_train.core.paths import StrPath
from pettrack_train.core.progress import show_progress
from pettrack_train.errors import PetTrackError
from pettrack_train.io.output import create_output_file
from pettrack_train.io.track_file import (
    TRACK_FILE_NAME,
    open_sequence,
    resolve_track_path,
    write_track,
)
from pettrack_train.io.tracked_video import iter_tracked_frames, select_tracked_part
from pettrack_train.io.video.writer import write_video_like
from pettrack_train.pipelines.result import Tracked
from pettrack_train.pipelines.track import open_video, track_video
from pettrack_train.props.exposure import measure_exposure
from pettrack_train.props.renderer import PropRenderer
from pettrack_train.tracking.config import TrackOptions, create_config
from pettrack_train.tracking.tracker import Tracker, load_tracker


def augment(
    video: StrPath,
    out: StrPath,
    props: Sequence[StrPath],
    *,
    joint: str | None = None,
    scale: float = 1.0,
    offset: Sequence[float] = (0, 0, 0),
    rotation: Sequence[float] = (0, 0, 0),
    animal_id: int | None = None,
    track: StrPath | None = None,
    model: Tracker | StrPath | None = None,
    blender: str | None = None,
    **options: Unpack[TrackOptions],
) -> Tracked:
    """Write a video in which the animals wear rendered props.

    Args:
        video: a video file, or a directory of numbered frames.
        out: a new ``.mp4`` file.
        props: names of built-in props, or GLB files.
        joint: the joint to which a GLB is attached. The default is ``head``.
        scale: a factor on the size of all props.
        offset: metres by which all props move forwards, left and up, in their joint's axes.
        rotation: yaw, pitch and roll in degrees, by which all props rotate about their base.
        animal_id: the number, from 1, of the only animal that wears the props. The default is all.
        track: a saved track of this video, which replaces tracking. The track of a range of the
            video gives that range.
        model: as for :func:`track`.
        blender: the Blender executable. The default is the one on ``PATH``, or else that of
            ``pettrack install-blender``.
        **options: as for :func:`track`.

    Returns:
        A summary, which has ``poses`` only if ``track`` is set.
    """
    config, out = create_config(options), Path(out)
    source = open_video(video, config)
    if out.suffix.lower() != ".mp4":
        raise PetTrackError(f"--out must end in .mp4, got {out}")
    if track and (model or config.animals or config.focal):
        raise PetTrackError(
            "--model, --animals and --focal are for tracking, which --track replaces"
        )
    has_heights = config.withers_height or config.withers_heights_by_animal
    if track and (has_heights or config.start or config.end or config.seeds):
        raise PetTrackError(
            "withers_height, start, end and seeds are for tracking, which --track replaces"
        )
    placement = {
        "joint": joint,
        "scale": scale,
        "offset": list(map(float, offset)),
        "rotation": list(map(float, rotation)),
    }
    with (
        create_output_file(out) as path,
        closing(PropRenderer(props, blender, path.parent, **placement)) as renderer,
    ):
        renderer.read_message()  # reports invalid props before tracking starts
        track_path = resolve_track_path(track) if track else path.with_name(TRACK_FILE_NAME)
        if not track:
            write_track(track_video(source, load_tracker(model, config), config), track_path)
        with open_sequence(track_path) as sequence:
            part = select_tracked_part(source, sequence) if track else source
            if not sequence.bodies:
                raise PetTrackError(f"no animal was found in {part.path}")
            if animal_id is not None and not 1 <= animal_id <= len(sequence.bodies):
                raise PetTrackError(
                    f"--animal-id must be from 1 to {len(sequence.bodies)}, got {animal_id}"
                )
            count = sequence.frame_count
            frames = show_progress(iter_tracked_frames(part, sequence), "Measuring blur", count)
            exposure = measure_exposure(sequence, frames)
            frames = show_progress(iter_tracked_frames(part, sequence), "Rendering props", count)
            images = renderer.composite_frames(track_path, exposure, animal_id, frames)
            write_video_like(path, images, part)
            return Tracked.from_sequence(sequence, part, Path(track) if track else None)
