"""Read the frames from which a pose sequence was made, and reject any other video."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.errors import PetTrackError
from pettrack_train.io.migrations.tracks import matches_video_name
from pettrack_train.io.thumbnails import THUMBNAIL_INTERVAL, matches_thumbnail
from pettrack_train.io.video.reader import Video, VideoFrame


def open_tracked_video(path: Path, sequence: PoseSequence) -> Video:
    """Open the frames that ``sequence`` covers, with its timing, and verify all of them."""
    metadata = sequence.metadata
    video = Video(path, metadata.frame_rate if metadata.is_retimed else None)
    part = select_tracked_part(video, sequence)
    deque(iter_tracked_frames(part, sequence), maxlen=0)
    return part


def select_tracked_part(video: Video, sequence: PoseSequence) -> Video:
    """Return the range of ``video`` that ``sequence`` covers."""
    if sequence.metadata.image_size != video.size:
        raise _create_mismatch_error(video, sequence, "frame size")
    if not matches_video_name(sequence, video.path):
        raise _create_mismatch_error(video, sequence, "name")
    if not sequence.metadata.is_partial:
        return video
    return video.slice_frames(sequence.first_frame, sequence.first_frame + sequence.frame_count)


def iter_tracked_frames(part: Video, sequence: PoseSequence) -> Iterator[VideoFrame]:
    """Yield the frames of a result of :func:`select_tracked_part`, and check their thumbnails."""
    thumbnails, frame_count = sequence.thumbnails, 0
    for frame_count, frame in enumerate(part.frames(), start=1):
        if frame_count > sequence.frame_count:
            break
        index, remainder = divmod(frame.number, THUMBNAIL_INTERVAL)
        if (
            thumbnails is not None
            and remainder == 0
            and not matches_thumbnail(thumbnails[index], frame.pixels)
        ):
            raise _create_mismatch_error(part, sequence, f"frame {part.first_frame + frame.number}")
        yield frame
    if frame_count != sequence.frame_count:
        raise _create_mismatch_error(part, sequence, "frame count")


def _create_mismatch_error(video: Video, sequence: PoseSequence, difference: str) -> PetTrackError:
    return PetTrackError(
        f"this is the track of another video ({sequence.metadata.video_name}): "
        f"{video.path} has a different {difference}"
    )
