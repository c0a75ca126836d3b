"""A baked rig: NumPy arrays in the axes and units of its source file, stored as ``.npz``."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..geometry.mesh import compute_face_normals
from ..utils.errors import SynthError
from ..utils.npz import read_arrays, write_arrays

MAX_TRIANGLES = 300_000
MAX_BONES = 2000
MAX_SHAPE_KEYS = 32
MAX_INFLUENCES = 8  # bones per vertex

# The shape of each stored array, with one character per dimension.
_SHAPES = {
    "vertices": "V3", "faces": "F3", "uv": "F32", "texture": "HW3", "key_names": "K",
    "keys": "KV3", "key_ranges": "K2", "bone_names": "B", "parents": "B", "heads": "B3",
    "skin_bones": "VI", "skin_weights": "VI",
}  # fmt: skip
_ANIMATION_SHAPES = {
    "animation_names": "A", "animation_seconds": "A", "animation_frames": "A",
    "animation_heads": "TB3", "animation_turns": "TB33",
}  # fmt: skip
_INTEGER_ARRAYS = ("faces", "parents", "skin_bones", "animation_frames")


@dataclass(frozen=True)
class BoneMotion:
    """T frames of a skeleton of B bones, in world space."""

    heads: np.ndarray  # (T, B, 3)
    rotations: np.ndarray  # (T, B, 3, 3), relative to the rest pose


@dataclass(frozen=True)
class Animation:
    """One of a rig's actions, sampled at evenly spaced times from its start to its end."""

    name: str
    duration: float  # seconds
    motion: BoneMotion


@dataclass(frozen=True, eq=False)
class Rig:
    """A skinned mesh in its rest pose. The array fields are the keys of the stored file."""

    vertices: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3)
    uv: np.ndarray  # (F, 3, 2), from pack_uv_atlas
    texture: np.ndarray  # (H, W, 3) sRGB bytes; row 0 is at v = 0
    key_names: np.ndarray  # (K,) shape key names
    keys: np.ndarray  # (K, V, 3) shape key offsets
    key_ranges: np.ndarray  # (K, 2) the interval from which each shape key is sampled
    bone_names: np.ndarray  # (B,)
    parents: np.ndarray  # (B,); a parent precedes its children, and a root has -1
    heads: np.ndarray  # (B, 3) bone origins
    skin_bones: np.ndarray  # (V, I) bone indices, in order of decreasing weight
    skin_weights: np.ndarray  # (V, I)
    animations: tuple[Animation, ...] = ()
    source_uv: np.ndarray | None = None  # (F, 3, 2), the UV layout of the source file

    @cached_property
    def vertex_area_fractions(self) -> np.ndarray:
        """The fraction of the surface area that belongs to each vertex, (V,)."""
        face_areas = np.linalg.norm(
            compute_face_normals(self.vertices.astype(float), self.faces), axis=1
        )
        areas = np.bincount(self.faces.ravel(), face_areas.repeat(3), len(self.vertices))
        return areas / areas.sum()

    @property
    def texture_size(self) -> tuple[int, int]:
        """The texture's (width, height)."""
        return self.texture.shape[1], self.texture.shape[0]

    def save(self, path: Path) -> None:
        """Write the rig to the ``.npz`` file ``path``."""
        arrays = {name: getattr(self, name) for name in _SHAPES}
        if self.source_uv is not None:
            arrays["source_uv"] = self.source_uv
        if motions := [animation.motion for animation in self.animations]:
            arrays |= {
                "animation_names": [animation.name for animation in self.animations],
                "animation_seconds": [animation.duration for animation in self.animations],
                "animation_frames": [len(motion.heads) for motion in motions],
                "animation_heads": np.concatenate([motion.heads for motion in motions]),
                "animation_turns": np.concatenate([motion.rotations for motion in motions]),
            }
        write_arrays(path, arrays)


def validate_array(
    name: str, array: np.ndarray, dimensions: str, kinds: str, sizes: dict[str, int]
) -> None:
    """Raise ``SynthError`` unless ``array`` is finite and has the expected shape and dtype.

    Args:
        name: the array's name, for the message.
        array: the array to check.
        dimensions: one character per dimension: a digit is a size, and a letter names one.
        kinds: the allowed values of ``dtype.kind``.
        sizes: the size of each letter. Letters that occur for the first time are added.
    """
    expected_shape = tuple(
        int(symbol) if symbol.isdigit() else sizes.setdefault(symbol, size)
        for symbol, size in zip(dimensions, array.shape, strict=False)
    )
    if array.ndim != len(dimensions) or array.shape != expected_shape:
        raise SynthError(f"{name} must have shape ({', '.join(dimensions)}), got {array.shape}")
    if array.dtype.kind not in kinds:
        raise SynthError(f"{name} has the unsupported dtype {array.dtype}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise SynthError(f"{name} has values that are not finite")


def load_rig(path: Path) -> Rig:
    """Read and validate the baked rig at ``path``."""
    arrays = read_arrays(path)
    try:
        _validate_rig_arrays(arrays)
    except SynthError as error:
        raise SynthError(
            f"{path} is not a baked rig ({error}); create one with `pettrack assets add`"
        ) from error
    return Rig(
        **{name: arrays[name] for name in _SHAPES},
        animations=_split_animations(arrays),
        source_uv=arrays.get("source_uv"),
    )


def _split_animations(arrays: dict[str, np.ndarray]) -> tuple[Animation, ...]:
    if "animation_names" not in arrays:
        return ()
    names, durations, frame_counts, heads, rotations = (arrays[name] for name in _ANIMATION_SHAPES)
    starts = frame_counts.cumsum()[:-1]
    motions = map(BoneMotion, np.split(heads, starts), np.split(rotations, starts))
    return tuple(map(Animation, names.tolist(), durations.tolist(), motions))


def _validate_rig_arrays(arrays: dict[str, np.ndarray]) -> None:
    sizes: dict[str, int] = {}
    is_animated = "animation_names" in arrays
    for name, dimensions in (_SHAPES | _ANIMATION_SHAPES if is_animated else _SHAPES).items():
        if name not in arrays:
            raise SynthError(f"{name} is missing")
        kinds = "U" if "names" in name else "i" if name in _INTEGER_ARRAYS else "fu"
        validate_array(name, arrays[name], dimensions, kinds, sizes)
    if "source_uv" in arrays:
        validate_array("source_uv", arrays["source_uv"], "F32", "f", sizes)
    is_valid = {
        "faces": 0 < sizes["F"] <= MAX_TRIANGLES and _are_indices(arrays["faces"], sizes["V"]),
        "texture": arrays["texture"].size > 0,
        "skin_bones": _are_indices(arrays["skin_bones"], sizes["B"]),
        "parents": sizes["B"] <= MAX_BONES and (arrays["parents"] < np.arange(sizes["B"])).all(),
    }
    if is_animated:
        frame_counts = arrays["animation_frames"]
        is_valid["animation_frames"] = frame_counts.sum() == sizes["T"] and (frame_counts > 1).all()
        is_valid["animation_seconds"] = (arrays["animation_seconds"] > 0).all()
    if invalid_names := [name for name in is_valid if not is_valid[name]]:
        raise SynthError(f"{invalid_names[0]} has a size or values out of range")


def _are_indices(array: np.ndarray, count: int) -> bool:
    return bool(array.size and 0 <= array.min() <= array.max() < count)
