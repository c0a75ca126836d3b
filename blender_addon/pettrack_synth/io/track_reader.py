"""Read the ``track.h5`` that ``pettrack track`` and ``pettrack horse`` write."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from ..animal.skeleton import JOINT_NAMES, KEYPOINT_NAMES
from ..geometry.rotations import quaternion_to_matrix
from ..utils.errors import SynthError

FORMAT = "pettrack-track-1"


@dataclass(frozen=True)
class TrackedBody:
    """The skinned mesh of a tracked animal in the rest pose, with its pelvis at the origin.

    Attributes:
        rest_keypoints: (P, 3) in metres. The first J are the joints.
        vertices: (V, 3) in metres.
        faces: (F, 3) vertex indices.
        joint_indices: (V, 4) joints that influence each vertex.
        weights: (V, 4) skinning weights of those joints.
    """

    species: str
    rest_keypoints: np.ndarray
    vertices: np.ndarray
    faces: np.ndarray
    joint_indices: np.ndarray
    weights: np.ndarray

    def compute_skinning_transforms(self, joints: np.ndarray, rotations: np.ndarray) -> np.ndarray:
        """Return (J, 3, 4) transforms from rest to ``joints`` (J, 3), ``rotations`` (J, 3, 3)."""
        rest_joints = self.rest_keypoints[: len(joints)]
        translations = joints - np.einsum("jab,jb->ja", rotations, rest_joints)
        return np.concatenate([rotations, translations[..., None]], 2)

    def skin_vertices(self, transforms: np.ndarray) -> np.ndarray:
        """Return the vertices (V, 3) after linear blend skinning with ``transforms`` (J, 3, 4)."""
        blended = np.einsum("vk,vkab->vab", self.weights, transforms[self.joint_indices])
        return np.einsum("vab,vb->va", blended[..., :3], self.vertices) + blended[..., 3]


class TrackReader:
    """An open track file with T frames and A animals. Poses are in camera coordinates.

    Attributes:
        size: Width and height of the video in pixels.
        frame_rate: Frames per second.
        video_name: File name of the tracked video.
        first_frame: Index in the video of the track's first frame.
        camera_matrix: (3, 3) intrinsics.
        timestamps: (T,) in seconds.
        present: (T, A) whether each animal has a pose.
        world_to_camera: (T, 4, 4), or None if the track has no world coordinates.
        grounded: (T,) whether the ground plane is known.
        shot: (T,) index of the shot, which increases at each cut.
        bodies: The body of each animal.
    """

    def __init__(self, file: h5py.File) -> None:
        if file.attrs["format"] != FORMAT:
            raise ValueError(f"its format is {file.attrs['format']!r}, expected {FORMAT!r}")
        if tuple(file.attrs["keypoint_names"]) != KEYPOINT_NAMES:
            raise ValueError("its keypoint_names are not those of the built-in skeleton")
        self._file = file
        self.size: tuple[int, int] = tuple(file.attrs["size"].tolist())
        self.frame_rate = float(file.attrs["frame_rate"])
        self.video_name = str(file.attrs.get("video", ""))
        self.first_frame = int(file.attrs.get("first_frame", 0))
        self.camera_matrix = file["K"][()]
        self.timestamps = file["time"][()]
        self.present = file["present"][()]
        self.world_to_camera = file["world_to_camera"][()] if "world_to_camera" in file else None
        self.grounded = file.get("grounded", np.zeros(len(self.timestamps), bool))[()]
        self.shot = file.get("shot", np.zeros(len(self.timestamps), int))[()]
        groups = (file[f"animals/{index}"] for index in range(self.present.shape[1]))
        keys = ("rest", "vertices", "faces", "joints", "weights")
        self.bodies = [
            TrackedBody(group.attrs["species"], *(group[key][()] for key in keys))
            for group in groups
        ]

    def select_animal(self, animal_id: int | None) -> int:
        """Return the index of ``animal_id``, which counts from 1.

        The default is the most prominent animal: the one whose boxes have the largest total area.
        """
        if not self.bodies:
            raise SynthError("the track has no animal")
        if animal_id is None:
            return int(np.nansum(self._file["bbox"][..., 2:].prod(axis=2), axis=0).argmax())
        if not 1 <= animal_id <= len(self.bodies):
            raise SynthError(f"--animal-id must be from 1 to {len(self.bodies)}, got {animal_id}")
        return animal_id - 1

    def read_keypoints(self, animal: int) -> np.ndarray:
        """Return the 3D keypoints (T, P, 3) of ``animal``."""
        return self._file["keypoints_3d"][:, animal].astype(float)

    def read_contacts(self, animal: int) -> np.ndarray:
        """Return the ground contacts (T, 4) of ``animal``. The track must have a world."""
        return self._file["contacts"][:, animal]

    def read_confidence(self, animal: int, frames: int | slice) -> np.ndarray:
        """Return the keypoint confidences (..., P) of ``animal`` in ``frames``."""
        return self._file["confidence"][frames, animal]

    def read_pose(self, animal: int, frames: int | slice) -> tuple[np.ndarray, np.ndarray]:
        """Return the joints (..., J, 3) and global rotations (..., J, 3, 3) of ``animal``.

        Both are NaN in those of ``frames`` in which the animal is absent.
        """
        joints = self._file["keypoints_3d"][frames, animal, : len(JOINT_NAMES)].astype(float)
        return joints, quaternion_to_matrix(self._file["rotations"][frames, animal].astype(float))


@contextmanager
def open_track(path: Path) -> Iterator[TrackReader]:
    """Open the track file ``path``, or raise ``SynthError`` if it is not one."""
    try:
        file = h5py.File(path, "r", locking=False)
        track = TrackReader(file)
    except (OSError, KeyError, ValueError) as error:
        cause = error if path.exists() else "there is no such file"
        raise SynthError(f"{path} is not a track: {cause}") from error
    with file:
        yield track
