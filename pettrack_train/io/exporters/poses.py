"""The poses of a track in memory, as NumPy arrays, a pandas table or an xarray dataset."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from pettrack_train.core.paths import StrPath
from pettrack_train.core.world import camera_to_world
from pettrack_train.errors import PetTrackError
from pettrack_train.io.track_file import open_sequence

if TYPE_CHECKING:
    import pandas
    import xarray


@dataclass(frozen=True)
class Poses:
    """T frames of A animals, with P keypoints and J joints. An absent animal's values are NaN.

    The attributes from ``world_to_camera`` to ``raw_keypoints_2d`` are ``None`` for a track of
    version 0.1.0.

    Attributes:
        time: (T,) seconds since the video's first frame.
        present: (T, A) whether each animal has a pose.
        bbox: (T, A, 4) left, top, width and height in pixels.
        keypoints_2d: (T, A, P, 2) pixels.
        keypoints_3d: (T, A, P, 3) meters in camera space: x right, y down, z forward.
        confidence: (T, A, P) in [0, 1].
        rotations: (T, A, J, 4) global wxyz rotations of the first J keypoints.
        keypoint_names: The P names.
        species: The species of each animal.
        frame_rate: Frames per second.
        world_to_camera: (T, 4, 4), from a world frame with z up and the ground at z = 0.
        contacts: (T, A, 4) ground contact of the left front, right front, left hind and right
            hind paw.
        shot: (T,) the number of cuts before each frame. Each shot has its own world frame.
        grounded: (T,) false in a shot without a ground plane, which has no contacts.
        raw_keypoints_2d: ``keypoints_2d`` before smoothing; also ``None`` if A is 0.
        first_frame: The video's index of the first of the T frames.
    """

    time: np.ndarray
    present: np.ndarray
    bbox: np.ndarray
    keypoints_2d: np.ndarray
    keypoints_3d: np.ndarray
    confidence: np.ndarray
    rotations: np.ndarray
    keypoint_names: tuple[str, ...]
    species: tuple[str, ...]
    frame_rate: float
    world_to_camera: np.ndarray | None = None
    contacts: np.ndarray | None = None
    shot: np.ndarray | None = None
    grounded: np.ndarray | None = None
    raw_keypoints_2d: np.ndarray | None = None
    first_frame: int = 0

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read the output directory of ``track`` or ``horse``, or its ``track.h5``."""
        with open_sequence(path) as sequence:
            world = sequence.world
            return cls(
                time=sequence.timestamps,
                present=sequence.present,
                **{name: array[:] for name, array in sequence.get_pose_arrays().items()},
                keypoint_names=sequence.skeleton.keypoint_names,
                species=tuple(body.species for body in sequence.bodies),
                frame_rate=sequence.metadata.frame_rate,
                world_to_camera=world.world_to_camera if world else None,
                contacts=world.contacts if world else None,
                shot=sequence.shots if world else None,
                grounded=world.grounded if world else None,
                first_frame=sequence.first_frame,
            )

    @property
    def keypoints_world(self) -> np.ndarray | None:
        """(T, A, P, 3) meters in world space, or ``None`` if the track has no world."""
        if self.world_to_camera is None:
            return None
        return camera_to_world(self.world_to_camera, self.keypoints_3d)

    @property
    def individuals(self) -> list[str]:
        """The names of the animals, as in the DeepLabCut tables."""
        return [f"animal{index + 1}" for index in range(len(self.species))]

    def to_dataframe(self) -> pandas.DataFrame:
        """Return a long-format table with a row per frame, present animal and keypoint."""
        import pandas

        frames, animals = (
            indices.repeat(len(self.keypoint_names)) for indices in np.nonzero(self.present)
        )
        keypoints = np.arange(len(frames)) % len(self.keypoint_names)
        positions = np.concatenate([self.keypoints_2d, self.keypoints_3d], axis=-1)[self.present]
        return pandas.DataFrame(
            {
                "frame": self.first_frame + frames,
                "time": self.time[frames],
                "individual": pandas.Categorical.from_codes(animals, self.individuals),
                "species": pandas.Categorical(self.species)[animals],
                "keypoint": pandas.Categorical.from_codes(keypoints, self.keypoint_names),
                "confidence": self.confidence[self.present].ravel(),
                **dict(
                    zip(("x", "y", "x_3d", "y_3d", "z_3d"), positions.reshape(-1, 5).T, strict=True)
                ),
            }
        )

    def to_xarray(self, dimensions: Literal[2, 3] = 2) -> xarray.Dataset:
        """Return a poses dataset for ``movement``: 2D in pixels, or 3D in meters."""
        import xarray

        if dimensions not in (2, 3):
            raise PetTrackError(f"dimensions must be 2 or 3, got {dimensions}")
        position = self.keypoints_2d if dimensions == 2 else self.keypoints_3d
        coords = {
            "time": self.time,
            "space": list("xyz"[:dimensions]),
            "keypoint": list(self.keypoint_names),
            "individual": self.individuals,
        }
        variables = {
            "position": (list(coords), position.transpose(0, 3, 2, 1)),
            "confidence": (["time", "keypoint", "individual"], self.confidence.swapaxes(1, 2)),
        }
        attributes = {
            "fps": self.frame_rate,
            "time_unit": "seconds",
            "source_software": "PetTrack",
            "ds_type": "poses",
        }
        return xarray.Dataset(variables, coords, attributes)
