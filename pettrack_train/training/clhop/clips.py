"""Clips of one horse, from a rendered dataset or from ``pettrack prepare``.

*Rays* are normalized image coordinates: pixels minus the principal point, over the focal length.
"""

import json
import zipfile
import zlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np

from pettrack_train.core import crops
from pettrack_train.core.camera import pixels_to_rays
from pettrack_train.core.kinematics import quaternions_to_matrices
from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import TRUNK
from pettrack_train.data.compositing import Compositor
from pettrack_train.errors import PetTrackError
from pettrack_train.io.atomic import compute_digest
from pettrack_train.io.migrations.horse_models import upgrade_prepared_clip
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.io.shards.sample import LABEL_FIELDS, ShardSample
from pettrack_train.models.clhop_inputs import compute_crop_geometry, smooth_boxes
from pettrack_train.models.clhop_settings import CROP_SIZE
from pettrack_train.training.clhop.markers import create_marker_regressor

PREPARED_FILENAME = "prepared.json"
PREPARED_FORMAT = "pettrack-horse-clips-1"

type FrameMask = tuple[int, np.ndarray, np.ndarray]
"""A frame's index in its clip, its (H, W) boolean mask, and its (3, 3) intrinsics."""


@dataclass(frozen=True)
class Clip:
    """The labels of T frames with S keypoints. The field names are keys of a prepared clip.

    Attributes:
        times: (T,) seconds from the first frame.
        boxes: (T, 3) box vectors: the center and side of each crop, as rays.
        sides: (T,) the side of each crop, in frame pixels.
        prompts: (T, 4) the horse's box, in the crop's unit coordinates.
        points: (T, S, 2) keypoints, as rays.
        confidence: (T, S) in [0, 1].
        blend: (S, P) from the body's keypoints to ``points``.
        masks: (T, CROP_SIZE, CROP_SIZE) uint8.
        has_mask: (T,) whether each of ``masks`` is valid.
        sound: the float32 waveform from time 0, which is empty if there is no audio.
        ground_truth: of rendered clips, ``keypoints_3d``, the root's ``orientation`` and the other
            joints' ``pose``. Of clips with motion capture, ``mocap`` (T, S, 3) in camera space,
            which is 0 for a missing marker.
    """

    times: np.ndarray
    boxes: np.ndarray
    sides: np.ndarray
    prompts: np.ndarray
    points: np.ndarray
    confidence: np.ndarray
    blend: np.ndarray
    masks: np.ndarray
    has_mask: np.ndarray
    sound: np.ndarray
    ground_truth: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def labels(self) -> dict[str, np.ndarray]:
        """The per-frame arrays except ``times`` and ``masks``, as float32."""
        names = ("boxes", "sides", "prompts", "points", "confidence", "has_mask")
        arrays = {name: getattr(self, name) for name in names} | self.ground_truth
        return {name: values.astype(np.float32) for name, values in arrays.items()}


def crop_mask(mask: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Warp a boolean ``mask`` by the crop ``matrix`` (2, 3), to uint8 coverage in 0-255."""
    return crops.warp_image(mask.astype(np.uint8) * 255, matrix, CROP_SIZE, (0,))


class RenderedClips:
    """The first animal of each clip of a generated dataset, composited onto backgrounds."""

    marker_regressor = None

    def __init__(self, path: Path, background_directories: Sequence[StrPath] = ()) -> None:
        self.path, self.dataset = path, ShardDataset(path)
        if not self.dataset.clip_frames:
            raise PetTrackError(f"{path} has no clips; generate it with --clip-frames")
        if self.dataset.views > 1:
            raise PetTrackError(f"{path} has several views of each clip; generate it with one")
        if len(bodies := self.dataset.body_model_paths) > 1:
            raise PetTrackError(f"{path} has {', '.join(bodies)}; generate it with --animals horse")
        self.dataset.verify()
        if self.dataset.has_distortion:
            raise PetTrackError(f"{path} has lens distortion; horse networks need a pinhole camera")
        (self.body_path,) = bodies.values()
        self.compositor = Compositor(self.dataset, background_directories)
        hashes = [shard.sha256 for shard in self.dataset.index.shards]
        background_names = [Path(directory).name for directory in background_directories]
        self.fingerprint = compute_digest([hashes, background_names])

    def __len__(self) -> int:
        return len(self.dataset) // self.dataset.clip_frames

    def _compute_crop_geometry(self, samples: list[ShardSample]) -> Iterator[np.ndarray]:
        """Return the crop matrices, box vectors and prompts, which include occluded keypoints."""
        points = np.array([sample.keypoints_2d[0] for sample in samples], float)
        low, high = points.min(axis=1), points.max(axis=1)
        visible_boxes = crops.bbox_to_corners(np.array([sample.bbox[0] for sample in samples]))
        is_visible = crops.compute_box_area(visible_boxes) > 0
        low[is_visible] = np.minimum(low, visible_boxes[:, :2])[is_visible]
        high[is_visible] = np.maximum(high, visible_boxes[:, 2:])[is_visible]
        timestamps = np.arange(len(samples)) / self.dataset.info["config"]["clip"]["frame_rate"]
        corners = smooth_boxes(np.hstack([low, high]), points[:, TRUNK].mean(axis=1), timestamps)
        rows = (
            compute_crop_geometry(box, sample.K)
            for box, sample in zip(corners, samples, strict=True)
        )
        return map(np.array, zip(*rows, strict=True))

    def read_clip(self, clip_index: int) -> Clip:
        """Read a clip's labels. Hidden keypoints get a confidence of 0.5."""
        samples = self.dataset.read_clip_samples(clip_index, ("mask", *LABEL_FIELDS))
        stored = self.dataset.read_clip(clip_index)
        matrices, boxes, prompts = self._compute_crop_geometry(samples)
        poses = stored[f"bodies/{samples[0].name[0]}/pose"]
        masks = [sample.mask == 1 for sample in samples]
        return Clip(
            times=np.arange(len(samples)) / stored["frame_rate"],
            boxes=boxes,
            sides=CROP_SIZE / matrices[:, 0, 0],
            prompts=prompts,
            points=np.array(
                [pixels_to_rays(sample.K, sample.keypoints_2d[0]) for sample in samples]
            ),
            confidence=np.array(
                [sample.visibility[0] / 2 * sample.keypoint_valid[0] for sample in samples]
            ),
            blend=np.eye(samples[0].visibility.shape[1]),
            masks=np.array(list(map(crop_mask, masks, matrices, strict=True))),
            # A mask is incomplete if another object is in the frame.
            has_mask=np.array([sample.mask.max() == 1 for sample in samples]),
            sound=stored["sound"].astype(np.float32) / 2**15,
            ground_truth={
                "keypoints_3d": np.array([sample.keypoints_3d[0] for sample in samples]),
                "orientation": quaternions_to_matrices(
                    np.array([sample.rotations[0, 0] for sample in samples])
                ),
                "pose": poses[:: len(poses) // len(samples), 1:],
            },
        )

    def read_crops(self, clip_index: int) -> np.ndarray:
        """Read a clip's (T, CROP_SIZE, CROP_SIZE, 3) crops."""
        samples = self.dataset.read_clip_samples(clip_index, ("image", "K", "bbox", "keypoints_2d"))
        matrices, _, _ = self._compute_crop_geometry(samples)
        return np.array(
            [
                crops.warp_image(self.compositor(sample), matrix, CROP_SIZE)
                for sample, matrix in zip(samples, matrices, strict=True)
            ]
        )

    def iterate_masks(self, clip_index: int, stride: int = 1) -> Iterator[FrameMask]:
        """Yield the non-empty full-frame masks of every ``stride``-th frame."""
        frame_count = self.dataset.clip_frames
        for offset in range(0, frame_count, stride):
            sample = self.dataset.read(clip_index * frame_count + offset, ["K", "mask"])
            if (mask := sample.mask == 1).any():
                yield offset, mask, sample.K


class PreparedClips:
    """The clips that ``pettrack prepare`` cut from videos. They have no body model."""

    body_path = None

    def __init__(self, path: Path) -> None:
        self.path, index_path = path, path / PREPARED_FILENAME
        try:
            index = json.loads(index_path.read_bytes())
            if index["format"] != PREPARED_FORMAT:
                raise ValueError(f"its format is {index['format']}, not {PREPARED_FORMAT}")
            self._paths = [path / entry["file"] for entry in index["clips"]]
            markers = index.get("markers")
            self.marker_regressor = (
                create_marker_regressor(markers, index["vertex_count"]) if markers else None
            )
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise PetTrackError(f"{index_path} is damaged: {error}") from error
        if not self._paths:
            raise PetTrackError(f"{index_path} lists no clips")
        self.fingerprint = compute_digest(index)

    def __len__(self) -> int:
        return len(self._paths)

    @contextmanager
    def _open_clip(self, clip_index: int) -> Generator[Mapping[str, np.ndarray]]:
        try:
            with np.load(self._paths[clip_index], allow_pickle=False) as file:
                yield upgrade_prepared_clip(file)
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise PetTrackError(f"{self._paths[clip_index]} is damaged: {error}") from error

    def read_clip(self, clip_index: int) -> Clip:
        """Read a clip's labels."""
        names = [item.name for item in fields(Clip) if item.name != "ground_truth"]
        with self._open_clip(clip_index) as arrays:
            ground_truth = {"mocap": arrays["mocap"]} if "mocap" in arrays else {}
            return Clip(**{name: arrays[name] for name in names}, ground_truth=ground_truth)

    def read_crops(self, clip_index: int) -> np.ndarray:
        """Read a clip's (T, CROP_SIZE, CROP_SIZE, 3) crops."""
        with self._open_clip(clip_index) as arrays:
            return arrays["crops"]

    def iterate_masks(self, clip_index: int, stride: int = 1) -> Iterator[FrameMask]:
        """Yield the valid full-frame masks of every ``stride``-th frame."""
        with self._open_clip(clip_index) as arrays:
            has_mask = arrays["has_mask"]
            cameras = np.broadcast_to(arrays["camera"], (len(has_mask), 3, 3))
            for offset in (stride * np.flatnonzero(has_mask[::stride])).tolist():
                yield offset, arrays[f"frame_mask_{offset}"], cameras[offset]


type ClipSource = RenderedClips | PreparedClips


def open_clips(path: Path, background_directories: Sequence[StrPath] = ()) -> ClipSource:
    """Open a directory of prepared clips, or a generated dataset."""
    is_prepared = (path / PREPARED_FILENAME).exists()
    return PreparedClips(path) if is_prepared else RenderedClips(path, background_directories)
