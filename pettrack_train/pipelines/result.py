"""The summary that the tracking commands return."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.errors import PetTrackError
from pettrack_train.io.exporters.poses import Poses
from pettrack_train.io.video.reader import Video


@dataclass(frozen=True)
class Tracked:
    """The summary of a tracked video.

    Attributes:
        frames: the number of frames.
        animals: each animal's species and the number of frames in which it is present.
        assumed: which of ``focal``, ``withers_height`` and ``frame_rate`` were not supplied.
        stopped: where the video is truncated or damaged; None if it is intact.
        path: the saved track, if there is one.
        frames_without_ground: the number of frames with an animal in shots without a ground plane.
    """

    frames: int
    animals: list[tuple[str, int]]
    assumed: tuple[str, ...]
    stopped: str | None
    path: Path | None
    frames_without_ground: int = 0

    @classmethod
    def from_sequence(cls, sequence: PoseSequence, video: Video | None, path: Path | None) -> Self:
        """Summarise ``sequence``, which was tracked in ``video`` and is saved at ``path``."""
        present, world = sequence.present, sequence.world
        species = [body.species for body in sequence.bodies]
        return cls(
            frames=sequence.frame_count,
            animals=list(zip(species, present.sum(axis=0).tolist(), strict=True)),
            assumed=sequence.metadata.assumed,
            stopped=video.stopped if video else None,
            path=path and path.absolute(),
            frames_without_ground=int(present[~world.grounded].any(axis=1).sum()) if world else 0,
        )

    @cached_property
    def poses(self) -> Poses:
        """All poses as arrays, which also convert to a DataFrame or an xarray dataset."""
        if self.path is None:
            raise PetTrackError(
                "augment saves no track; call track, and pass its directory to augment"
            )
        return Poses.load(self.path)
