"""Read and write ``track.h5``. No other module of this package knows its HDF5 keys."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from scipy.spatial.transform import Rotation

from pettrack_train.core.body_model import Skin
from pettrack_train.core.disk_array import FrameArray
from pettrack_train.core.kinematics import global_to_local_rotations, quaternions_to_matrices
from pettrack_train.core.paths import StrPath
from pettrack_train.core.pose_sequence import (
    POSE_ARRAYS,
    AudioTiming,
    Body,
    BodyParameters,
    DiscardedTrack,
    PoseSequence,
    VideoMetadata,
)
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.time_series import iter_blocks
from pettrack_train.core.world import World
from pettrack_train.errors import PetTrackError
from pettrack_train.io.hdf5 import create_hdf5_file
from pettrack_train.io.migrations.tracks import infer_shots

TRACK_FILE_NAME = "track.h5"
FORMAT = "pettrack-track-1"
_LIMB_KEYS = ("left_front", "right_front", "left_hind", "right_hind")


@dataclass(frozen=True)
class Track:
    """An open track file.

    Attributes:
        file: the HDF5 file, read-only.
        sequence: its contents, whose per-frame arrays are read on indexing.
    """

    file: h5py.File
    sequence: PoseSequence

    @property
    def bodies(self) -> tuple[Body, ...]:
        """Each animal's species, height and mesh."""
        return self.sequence.bodies

    @classmethod
    @contextmanager
    def open(cls, path: StrPath) -> Iterator[Self]:
        """Open a track file, or the ``track.h5`` in a directory, for a ``with`` block."""
        path = resolve_track_path(path)
        with ExitStack() as stack:
            try:
                file = stack.enter_context(h5py.File(path, "r", locking=False))
                if file.attrs["format"] != FORMAT:
                    raise PetTrackError(
                        f"{path} has the format {file.attrs['format']}, expected {FORMAT}"
                    )
                sequence = _read_sequence(file)
            except (OSError, KeyError) as error:
                cause = error if path.exists() else "there is no such file"
                raise PetTrackError(f"{path} is not a track: {cause}") from error
            yield cls(file, sequence)


@contextmanager
def open_sequence(path: StrPath) -> Iterator[PoseSequence]:
    """Open a track file or its directory. The per-frame arrays are valid inside the block."""
    with Track.open(path) as track:
        yield track.sequence


def resolve_track_path(path: StrPath) -> Path:
    """Return the ``track.h5`` in ``path`` if that is a directory, and otherwise ``path``."""
    return Path(path, TRACK_FILE_NAME) if Path(path).is_dir() else Path(path)


def is_track(path: Path) -> bool:
    """Return whether ``path`` names an HDF5 file, or a directory that holds a ``track.h5``."""
    return path.suffix.lower() == ".h5" or (path / TRACK_FILE_NAME).is_file()


def write_track(sequence: PoseSequence, path: Path) -> None:
    """Write ``sequence`` to the new file ``path``, block by block."""
    with create_hdf5_file(path) as file:
        _write_attributes(file, sequence)
        file["K"] = sequence.camera
        file["time"] = sequence.timestamps
        file["shot"] = sequence.shots.astype(np.int32)
        file["present"] = sequence.present
        for name, array in sequence.get_pose_arrays().items():
            _write_array(file, name, array, "f4")
        _write_array(file, "thumbnails", sequence.thumbnails, "u1")
        _write_array(file, "background", sequence.background_flow, "f2")
        joint_count = len(sequence.skeleton.joint_names)
        joints = file.create_dataset("joints_3d", (*sequence.present.shape, joint_count, 3), "f4")
        for block in iter_blocks(sequence.frame_count):
            joints[block] = sequence.keypoints_3d[block][:, :, :joint_count]
        if sequence.world:
            file.update(vars(sequence.world))
        for animal in range(len(sequence.bodies)):
            _write_body(file.create_group(f"animals/{animal}"), sequence, animal)


def _write_attributes(file: h5py.File, sequence: PoseSequence) -> None:
    metadata = sequence.metadata
    audio_by_mesh = [body.audio for body in sequence.bodies if body.parameters]
    used_audio = any(audio and not audio.ignored_reason for audio in audio_by_mesh)
    attributes = {
        "format": FORMAT,
        **sequence.skeleton.to_dict(),
        "video": metadata.video_name,
        "size": metadata.image_size,
        "frame_rate": metadata.frame_rate,
        "assumed": " ".join(metadata.assumed),
        "complete": metadata.is_complete,
        "capture_rate": metadata.capture_rate,
        "keypoints": metadata.keypoint_set,
        "space": metadata.space,
        "retimed": metadata.is_retimed,
        "first_frame": metadata.first_frame if metadata.is_partial else None,
        "used_sound": used_audio if audio_by_mesh else None,
        "discarded_tracks": json.dumps([asdict(track) for track in sequence.discarded_tracks]),
    }
    file.attrs.update({key: value for key, value in attributes.items() if value is not None})


def _write_array(file: h5py.File, key: str, array: FrameArray | None, dtype: str) -> None:
    if array is not None:
        dataset = file.create_dataset(key, array.shape, dtype)
        for block in iter_blocks(array.shape[0]):
            dataset[block] = array[block]


def _write_body(group: h5py.Group, sequence: PoseSequence, animal: int) -> None:
    body = sequence.bodies[animal]
    group.attrs.update(species=body.species, withers_height=body.withers_height)
    group.attrs["withers_height_given"] = body.is_height_given
    group.update({"rest": body.rest.astype(np.float32), **vars(body.skin)})
    if body.parameters:
        _write_body_parameters(group, sequence, animal, body.parameters)
    if body.audio:
        group.attrs["sound_ignored"] = body.audio.ignored_reason or ""
        if body.audio.offset is not None:
            group.attrs["sound_offset"] = body.audio.offset
        for limb, frames in zip(_LIMB_KEYS, body.audio.touch_down_frames, strict=False):
            group[f"heard/{limb}"] = frames


def _write_body_parameters(
    group: h5py.Group, sequence: PoseSequence, animal: int, parameters: BodyParameters
) -> None:
    """Write the shape, and the SMAL-style pose and translation that reproduce each frame."""
    parents, frame_count = sequence.skeleton.parents, sequence.frame_count
    group["shape"] = parameters.shape.astype(np.float32)
    group.attrs["scale"] = parameters.scale
    pose = group.create_dataset("pose", (frame_count, len(parents), 3), "f4", fillvalue=np.nan)
    translation = group.create_dataset("translation", (frame_count, 3), "f4", fillvalue=np.nan)
    for poses in sequence.iter_poses(animal):
        local = global_to_local_rotations(quaternions_to_matrices(poses.rotations), parents)
        pose[poses.frames] = Rotation.from_matrix(local).as_rotvec()
        root = poses.keypoints_3d[:, 0] / parameters.scale
        translation[poses.frames] = root - parameters.rest_root


def _read_sequence(file: h5py.File) -> PoseSequence:
    present = file["present"][()]
    world = None
    if "world_to_camera" in file:
        world = World(**{field.name: file[field.name][()] for field in fields(World)})
    return PoseSequence(
        skeleton=Skeleton.from_dict(file.attrs),
        camera=file["K"][()],
        timestamps=file["time"][()],
        shots=file["shot"][()] if "shot" in file else infer_shots(file["bbox"][()]),
        metadata=_read_metadata(file.attrs),
        bodies=tuple(_read_body(file, animal) for animal in range(present.shape[1])),
        present=present,
        **{name: file[name] for name in POSE_ARRAYS if name != "raw_keypoints_2d"},
        raw_keypoints_2d=file.get("raw_keypoints_2d"),
        world=world,
        thumbnails=file.get("thumbnails"),
        background_flow=file.get("background"),
        discarded_tracks=tuple(
            DiscardedTrack(**entry)
            for entry in json.loads(file.attrs.get("discarded_tracks", "[]"))
        ),
    )


def _read_metadata(attributes: Mapping[str, Any]) -> VideoMetadata:
    return VideoMetadata(
        video_name=attributes["video"],
        image_size=tuple(attributes["size"].tolist()),
        frame_rate=float(attributes["frame_rate"]),
        assumed=tuple(attributes["assumed"].split()),
        is_complete=bool(attributes.get("complete", True)),
        capture_rate=float(attributes.get("capture_rate", 0)) or None,
        keypoint_set=attributes.get("keypoints", "native"),
        space=attributes.get("space", "world"),
        is_retimed=bool(attributes.get("retimed")),
        first_frame=int(attributes.get("first_frame", 0)),
        is_partial="first_frame" in attributes,
    )


def _read_body(file: h5py.File, animal: int) -> Body:
    group = file[f"animals/{animal}"]
    parameters = audio = None
    if "shape" in group:
        scale, frame = float(group.attrs["scale"]), file["present"][:, animal].argmax()
        rest_root = file["keypoints_3d"][frame, animal, 0] / scale - group["translation"][frame]
        parameters = BodyParameters(group["shape"][()], scale, rest_root)
    if "sound_ignored" in group.attrs:
        limbs = _LIMB_KEYS if "heard" in group else ()
        audio = AudioTiming(
            offset=float(group.attrs["sound_offset"]) if "sound_offset" in group.attrs else None,
            ignored_reason=group.attrs["sound_ignored"] or None,
            touch_down_frames=tuple(group["heard"][limb][()] for limb in limbs),
        )
    return Body(
        species=str(group.attrs["species"]),
        withers_height=float(group.attrs["withers_height"]),
        rest=group["rest"][()].astype(float),
        skin=Skin(**{field.name: group[field.name][()] for field in fields(Skin)}),
        parameters=parameters,
        audio=audio,
        is_height_given=bool(group.attrs.get("withers_height_given")),
    )
