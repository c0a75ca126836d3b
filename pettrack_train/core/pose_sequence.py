"""The immutable value that every stage of a video pipeline takes and returns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pettrack_train.core.body_model import Skin
from pettrack_train.core.disk_array import DiskArray, FrameArray
from pettrack_train.core.estimates import EstimateStore
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.time_series import find_segments, iter_blocks
from pettrack_train.core.world import Space, World

POSE_ARRAYS = (
    "bbox",
    "keypoints_2d",
    "confidence",
    "keypoints_3d",
    "rotations",
    "raw_keypoints_2d",
)
type Stage = Callable[[PoseSequence], PoseSequence]


@dataclass(frozen=True)
class VideoMetadata:
    """The source video, and the options that later commands reuse.

    Attributes:
        video_name: the video's file name.
        image_size: width and height in pixels.
        frame_rate: frames per second.
        assumed: which of ``focal``, ``withers_height`` and ``frame_rate`` were not supplied.
            It has ``withers_height`` unless every animal's was.
        is_complete: false if the video is truncated or damaged.
        capture_rate: the frame rate at which slow motion was recorded, if known.
        keypoint_set: the name of the keypoint set of the tables and the overlay.
        space: the coordinate frame of the 3D table and the animations.
        is_retimed: whether a constant frame rate replaced the video's timestamps.
        first_frame: the video's index of the sequence's frame 0.
        is_partial: whether the sequence covers only a range of the video.
        video_path: the video's absolute path, if it is open. The track file does not store it.
    """

    video_name: str
    image_size: tuple[int, int]
    frame_rate: float
    assumed: tuple[str, ...] = ()
    is_complete: bool = True
    capture_rate: float | None = None
    keypoint_set: str = "native"
    space: Space = "world"
    is_retimed: bool = False
    first_frame: int = 0
    is_partial: bool = False
    video_path: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class DiscardedTrack:
    """A track that association rejected. Frame indices are the video's.

    Attributes:
        reason: ``too_short``, ``low_score`` or ``animal_limit``.
    """

    first_frame: int
    last_frame: int
    frame_count: int
    mean_score: float
    reason: str


@dataclass(frozen=True, eq=False)
class BodyParameters:
    """The relation of a mesh to its parametric body model.

    Attributes:
        shape: (S,) blendshape coefficients.
        scale: metres per model unit.
        rest_root: (3,) the root joint at rest, in model units.
    """

    shape: np.ndarray
    scale: float
    rest_root: np.ndarray


@dataclass(frozen=True, eq=False)
class AudioTiming:
    """The result of aligning a video's audio with one animal's touch-downs.

    Attributes:
        offset: the delay of the audio in seconds, if it was measured.
        ignored_reason: why the audio was not used; None if it was.
        touch_down_frames: for each of the four limbs, the fractional frame indices of the
            touch-downs that match an audio onset. Empty if the audio was not aligned.
    """

    offset: float | None
    ignored_reason: str | None
    touch_down_frames: tuple[np.ndarray, ...] = ()


@dataclass(frozen=True, eq=False)
class Body:
    """The properties of one animal that do not vary by frame. Lengths are in metres.

    Attributes:
        species: a species name of the model.
        withers_height: the height that sets the scale of all 3D lengths.
        rest: (P, 3) keypoints in the rest pose, with the root at the origin.
        skin: the mesh in the rest pose.
        parameters: set if the mesh is an instance of a parametric body model.
        audio: set if audio alignment was attempted.
        is_height_given: whether the user supplied ``withers_height`` for this animal.
    """

    species: str
    withers_height: float
    rest: np.ndarray
    skin: Skin
    parameters: BodyParameters | None = None
    audio: AudioTiming | None = None
    is_height_given: bool = False

    def rescale(self, factor: float) -> Self:
        """Return the body with all lengths multiplied by ``factor``."""
        parameters = self.parameters
        return replace(
            self,
            withers_height=factor * self.withers_height,
            rest=factor * self.rest,
            skin=replace(self.skin, vertices=factor * self.skin.vertices),
            parameters=parameters and replace(parameters, scale=factor * parameters.scale),
        )


@dataclass(frozen=True, eq=False)
class AnimalPoses:
    """N increasing ``frames`` of one animal in memory, in the units of :class:`PoseSequence`."""

    animal: int
    frames: np.ndarray
    bbox: np.ndarray
    keypoints_2d: np.ndarray
    confidence: np.ndarray
    keypoints_3d: np.ndarray
    rotations: np.ndarray
    raw_keypoints_2d: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class PoseSequence:
    """T frames of A animals with P keypoints and J joints. Absent animals are NaN.

    A :class:`FrameArray` stays on disk until it is indexed. Stages never modify a sequence: they
    return a new one, which shares the unchanged arrays.

    Attributes:
        skeleton: the keypoints, of which the first J are the joints.
        camera: (3, 3) intrinsic matrix.
        timestamps: (T,) seconds from the video's first frame.
        shots: (T,) the number of cuts before each frame.
        metadata: the source video.
        bodies: the A animals.
        present: (T, A) whether an animal has a pose.
        bbox: (T, A, 4) left, top, width and height in pixels.
        keypoints_2d: (T, A, P, 2) smoothed, in pixels.
        confidence: (T, A, P) in [0, 1].
        keypoints_3d: (T, A, P, 3) metres in camera space.
        rotations: (T, A, J, 4) global wxyz quaternions in camera axes.
        raw_keypoints_2d: (T, A, P, 2) before smoothing.
        world: set by the world stage.
        thumbnails: (ceil(T / 10), 16, 16, 3) images that identify the video.
        background_flow: (T, 80, 4) sparse optical flow: x, y, dx and dy in pixels.
        estimates: the network's outputs for each track. Association sets them, and the motion
            stage replaces them by ``bodies`` and their poses.
        discarded_tracks: the tracks that association left out of ``estimates``.
    """

    skeleton: Skeleton
    camera: np.ndarray
    timestamps: np.ndarray
    shots: np.ndarray
    metadata: VideoMetadata
    bodies: tuple[Body, ...]
    present: np.ndarray
    bbox: FrameArray
    keypoints_2d: FrameArray
    confidence: FrameArray
    keypoints_3d: FrameArray
    rotations: FrameArray
    raw_keypoints_2d: FrameArray | None = None
    world: World | None = None
    thumbnails: FrameArray | None = None
    background_flow: FrameArray | None = None
    estimates: tuple[EstimateStore, ...] = ()
    discarded_tracks: tuple[DiscardedTrack, ...] = ()

    @classmethod
    def create(
        cls,
        skeleton: Skeleton,
        camera: np.ndarray,
        timestamps: Sequence[float] | np.ndarray,
        metadata: VideoMetadata,
        shots: Sequence[int] | np.ndarray | None = None,
    ) -> Self:
        """Return a sequence without animals. By default it is a single shot."""
        shots = np.zeros(len(timestamps), int) if shots is None else np.asarray(shots)
        arrays = _create_absent_arrays(skeleton, len(timestamps), 0)
        return cls(skeleton, camera, np.asarray(timestamps, float), shots, metadata, (), **arrays)

    @property
    def frame_count(self) -> int:
        """T."""
        return len(self.timestamps)

    @property
    def first_frame(self) -> int:
        """The video's index of frame 0."""
        return self.metadata.first_frame

    def get_present_frames(self, animal: int) -> np.ndarray:
        """Return the indices of the frames in which ``animal`` has a pose."""
        return np.flatnonzero(self.present[:, animal])

    def rank_animals(self, frames: slice = slice(None)) -> list[int]:
        """Return the animals by prominence: the total area of their boxes in ``frames``."""
        areas = np.nansum(self.bbox[frames][..., 2:].prod(axis=-1), axis=0)
        return np.argsort(-areas, kind="stable").tolist()

    def find_segments(self, animal: int) -> list[np.ndarray]:
        """Return the frame indices of each of the animal's segments of continuous motion."""
        frames = self.get_present_frames(animal)
        segments = find_segments(frames, self.timestamps[frames], self.shots[frames])
        return [frames[segment] for segment in segments]

    def read_poses(self, animal: int, frames: np.ndarray) -> AnimalPoses:
        """Load an animal's strictly increasing ``frames`` as float64."""
        arrays = self.get_pose_arrays().items()
        values = {name: array[frames, animal].astype(float) for name, array in arrays}
        return AnimalPoses(animal, frames, **values)

    def iter_poses(self, animal: int, frames: np.ndarray | None = None) -> Iterator[AnimalPoses]:
        """Yield an animal's poses in blocks; by default, for all frames in which it is present."""
        frames = self.get_present_frames(animal) if frames is None else frames
        return (self.read_poses(animal, frames[block]) for block in iter_blocks(len(frames)))

    def read_keypoints(
        self, array: FrameArray, animal: int, frames: np.ndarray, names: Sequence[str]
    ) -> np.ndarray:
        """Return (N, len(names), ...) values of a per-keypoint ``array`` in N ``frames``."""
        columns = [self.skeleton.keypoint_names.index(name) for name in names]
        blocks = [array[frames[block], animal][:, columns] for block in iter_blocks(len(frames))]
        return np.concatenate(blocks, dtype=float)

    def get_pose_arrays(self) -> dict[str, FrameArray]:
        """Return those of ``POSE_ARRAYS`` that the sequence has, by name."""
        return {name: array for name in POSE_ARRAYS if (array := getattr(self, name)) is not None}

    def with_metadata(self, **changes: Any) -> Self:
        """Return a copy with some fields of ``metadata`` replaced."""
        return replace(self, metadata=replace(self.metadata, **changes))

    def with_animals(self, bodies: Sequence[Body], poses: Iterable[AnimalPoses]) -> Self:
        """Return a copy with other animals, which have only ``poses``, and without a world."""
        arrays = _create_absent_arrays(self.skeleton, self.frame_count, len(bodies))
        empty = replace(self, bodies=tuple(bodies), world=None, estimates=(), **arrays)
        return empty.with_poses(poses)

    def with_poses(self, poses: Iterable[AnimalPoses]) -> Self:
        """Return a copy in which ``poses`` replace the values of their frames."""
        sources = self.get_pose_arrays().items()
        arrays: dict[str, Any] = {name: DiskArray.from_array(array) for name, array in sources}
        present = self.present.copy()
        for block in poses:
            present[block.frames, block.animal] = True
            if block.raw_keypoints_2d is not None and "raw_keypoints_2d" not in arrays:
                absent = np.broadcast_to(np.nan, self.keypoints_2d.shape)
                arrays["raw_keypoints_2d"] = DiskArray.from_array(absent)
            for name, array in arrays.items():
                array[block.frames, block.animal] = getattr(block, name)
        return replace(self, present=present, **arrays)

    def scale_animals(self, factors: Mapping[int, float]) -> Self:
        """Scale animals, by index, about the camera, which preserves their projections.

        The world is kept, so estimate it again unless the factors are close to 1.
        """
        scales = [float(factors.get(animal, 1)) for animal in range(len(self.bodies))]
        keypoints_3d = DiskArray(self.keypoints_3d.shape[1:], np.float32)
        for block in iter_blocks(self.frame_count):
            keypoints_3d.append(self.keypoints_3d[block] * np.reshape(scales, (-1, 1, 1)))
        bodies = tuple(map(Body.rescale, self.bodies, scales, strict=True))
        return replace(self, bodies=bodies, keypoints_3d=keypoints_3d)


def run_stages(sequence: PoseSequence, stages: Iterable[Stage]) -> PoseSequence:
    """Pass ``sequence`` through ``stages`` in order."""
    for stage in stages:
        sequence = stage(sequence)
    return sequence


def _create_absent_arrays(
    skeleton: Skeleton, frame_count: int, animal_count: int
) -> dict[str, Any]:
    """Return the per-animal fields of a sequence in which no animal is present."""
    shape, keypoint_count = (frame_count, animal_count), len(skeleton.keypoint_names)
    return {
        "present": np.zeros(shape, bool),
        "bbox": np.broadcast_to(np.nan, (*shape, 4)),
        "keypoints_2d": np.broadcast_to(np.nan, (*shape, keypoint_count, 2)),
        "confidence": np.broadcast_to(np.nan, (*shape, keypoint_count)),
        "keypoints_3d": np.broadcast_to(np.nan, (*shape, keypoint_count, 3)),
        "rotations": np.broadcast_to(np.nan, (*shape, len(skeleton.joint_names), 4)),
        "raw_keypoints_2d": None,
    }
