"""Random access to the samples of a generated dataset."""

import os
from collections import OrderedDict
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.errors import PetTrackError
from pettrack_train.io.shards.index import DatasetIndex
from pettrack_train.io.shards.sample import ANIMAL_FIELDS, ShardSample

SPLITS = ("all", "train", "validation")
# Scenes 0, 20, 40, ... form the validation split, so extending a dataset preserves the split.
VALIDATION_SCENE_INTERVAL = 20
MAX_OPEN_SHARDS = 64
_PER_FRAME_CLIP_FIELDS = ("gait", "contacts", "stride_frequency")


class _ShardReader:
    """An open shard that caches its HDF5 dataset lookups."""

    def __init__(self, path: Path) -> None:
        self.file = h5py.File(path, "r", locking=False, rdcc_nbytes=256 * 1024)
        self.animal_samples = self.file["animals/sample"][()]
        self._arrays: dict[str, tuple[Any, bool]] = {}

    @cached_property
    def frame_fields(self) -> list[str]:
        """The names of the arrays that have one row per sample."""
        return [name for name, item in self.file.items() if isinstance(item, h5py.Dataset)]

    def read_field(self, row: int, field: str) -> np.ndarray:
        """Return ``field`` of the sample at ``row``. Animal fields have one row per animal."""
        if field not in self._arrays:
            is_per_animal = field in ANIMAL_FIELDS or field not in self.file
            array = self.file[f"animals/{field}" if is_per_animal else field]
            self._arrays[field] = (_decode_strings(array), is_per_animal)
        array, is_per_animal = self._arrays[field]
        rows = slice(*self.animal_samples.searchsorted((row, row + 1))) if is_per_animal else row
        return np.asarray(array[rows])


class ShardDataset:
    """A directory of shards, which are opened on demand. Instances can be pickled and forked."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.index = DatasetIndex(self.path)
        self._readers: OrderedDict[Path, _ShardReader] = OrderedDict()
        self._pid = os.getpid()

    def __len__(self) -> int:
        return self.index.sample_count

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_readers": OrderedDict()}

    @property
    def info(self) -> dict[str, Any]:
        """The content of ``dataset.json``."""
        return self.index.info

    @cached_property
    def skeleton(self) -> Skeleton:
        """The joints and keypoints, read from the first shard."""
        with self._open_shard(self.index.shards[0].path) as shard:
            return Skeleton.from_dict(shard.file.attrs)

    @property
    def user_keypoints(self) -> dict[str, str]:
        """The names in the dataset's keypoints file, in order, with their names in ``skeleton``."""
        with self._open_shard(self.index.shards[0].path) as shard:
            names = shard.file.attrs.get("user_keypoint_names", ())
            indices = shard.file.attrs.get("user_keypoint_indices", ())
        pairs = zip(names, indices, strict=True)
        return {str(name): self.skeleton.keypoint_names[index] for name, index in pairs}

    @property
    def has_distortion(self) -> bool:
        """Whether the samples have lens ``distortion`` coefficients."""
        with self._open_shard(self.index.shards[0].path) as shard:
            return "distortion" in shard.file

    @property
    def clip_frames(self) -> int:
        """The number of frames per clip, or 0 if the samples are still images."""
        return int(self.info.get("config", {}).get("clip_frames", 0))

    @property
    def views(self) -> int:
        """The number of cameras per scene. Their images or clips are stored consecutively."""
        return int(self.info.get("config", {}).get("views", 1))

    @property
    def body_model_paths(self) -> dict[str, Path]:
        """The body model file of each animal, by its name in the manifest."""
        return {name: self.path / file for name, file in self.info["body_models"].items()}

    def split(self, name: str) -> np.ndarray:
        """Return the sorted sample indices of ``train``, ``validation`` or ``all``."""
        if name not in SPLITS:
            raise PetTrackError(f"unknown split {name!r}; choose from {', '.join(SPLITS)}")
        sample_indices = np.arange(len(self))
        if name == "all":
            return sample_indices
        scene_indices = self.index.get_generated_indices() // ((self.clip_frames or 1) * self.views)
        is_validation = scene_indices % VALIDATION_SCENE_INTERVAL == 0
        return sample_indices[is_validation if name == "validation" else ~is_validation]

    def read(self, sample_index: int, fields: Iterable[str] | None = None) -> ShardSample:
        """Read one sample.

        Args:
            sample_index: an index in ``range(len(self))``.
            fields: array names such as ``image``, ``bbox`` or ``depth``. The default is
                everything: the image, mask, camera, render passes and animal labels.
        """
        if not 0 <= sample_index < len(self):
            raise IndexError(f"sample {sample_index} is not among the {len(self)} of {self.path}")
        path, row = self.index.locate_sample(int(sample_index))
        with self._open_shard(path) as shard:
            fields = (*shard.frame_fields, *ANIMAL_FIELDS) if fields is None else fields
            arrays = {field: shard.read_field(row, field) for field in fields}
        return ShardSample(int(sample_index), arrays)

    def read_clip(self, clip_index: int) -> dict[str, np.ndarray]:
        """Read the rows of the ``clips/`` and ``bodies/`` arrays that belong to one clip."""
        path, first_row = self.index.locate_sample(clip_index * self.clip_frames)
        frame_rows = slice(first_row, first_row + self.clip_frames)
        clip = {}
        with self._open_shard(path) as shard:
            for name, array in shard.file["clips"].items():
                rows = (
                    frame_rows if name in _PER_FRAME_CLIP_FIELDS else first_row // self.clip_frames
                )
                clip[name] = np.asarray(_decode_strings(array)[rows])
            for name, body in shard.file["bodies"].items():
                body_samples = shard.animal_samples[body["row"][()]]
                start, stop = body_samples.searchsorted((frame_rows.start, frame_rows.stop))
                for key in ("shape", "pose", "translation"):
                    clip[f"bodies/{name}/{key}"] = body[key][start:stop]
        return clip

    def read_clip_samples(self, clip_index: int, fields: Iterable[str]) -> list[ShardSample]:
        """Read ``fields`` of every frame of one clip."""
        start, fields = clip_index * self.clip_frames, tuple(fields)
        return [self.read(start + offset, fields) for offset in range(self.clip_frames)]

    def read_columns(self, names: Iterable[str]) -> dict[str, np.ndarray]:
        """Read whole arrays by HDF5 path, such as ``animals/bbox``, concatenated over shards.

        This is much faster than reading by sample. ``animals/sample`` is returned as sample
        indices of the dataset, and the optional ``footing`` as empty strings where it is absent.
        """
        columns: dict[str, list[np.ndarray]] = {name: [] for name in names}
        for record, start in zip(self.index.shards, self.index.shard_starts, strict=True):
            with self._open_shard(record.path) as shard:
                for name, parts in columns.items():
                    if name == "animals/sample":
                        parts.append(shard.animal_samples.astype(np.int64) + start)
                    elif name == "footing" and name not in shard.file:
                        parts.append(np.full(len(shard.file["K"]), ""))
                    else:
                        parts.append(_decode_strings(shard.file[name])[()])
        return {name: np.concatenate(parts) for name, parts in columns.items()}

    def verify(self) -> None:
        """Raise :class:`PetTrackError` listing each missing, truncated or altered file."""
        if errors := self.index.find_integrity_errors():
            raise PetTrackError(self.index.format_integrity_errors(errors))

    def close(self) -> None:
        """Close the open shards. A later read opens them again."""
        while self._readers:
            self._readers.popitem()[1].file.close()

    @contextmanager
    def _open_shard(self, path: Path) -> Generator[_ShardReader]:
        """Yield a reader from the LRU cache, and convert read errors to ``PetTrackError``."""
        if self._pid != os.getpid():
            # HDF5 reuses the parent's file handle in a forked process until that is closed.
            self.close()
            self._pid = os.getpid()
        try:
            if path not in self._readers:
                if len(self._readers) >= MAX_OPEN_SHARDS:
                    self._readers.popitem(last=False)[1].file.close()
                self._readers[path] = _ShardReader(path)
            self._readers.move_to_end(path)
            yield self._readers[path]
        except (OSError, KeyError, IndexError) as error:
            cause = "it is missing" if isinstance(error, FileNotFoundError) else error
            raise PetTrackError(f"cannot read {path}: {cause}") from error


def _decode_strings(array: h5py.Dataset) -> Any:
    """Return a view of ``array`` that yields ``str`` instead of ``bytes``."""
    return array.asstr("utf-8") if h5py.check_string_dtype(array.dtype) else array
