"""Pose files: an ``.npz`` whose ``poses`` (N, J, 3) are local rotation vectors in radians."""

from pathlib import Path
from typing import Any

import numpy as np

from ..animal.skeleton import JOINT_NAMES
from ..utils.errors import SynthError
from ..utils.npz import read_arrays, write_arrays
from .editing import load_manifest_if_exists, read_raw_entry, write_entry
from .manifest import PoseFileAsset, validate_name

MAX_POSES = 100_000


def _validate_poses(poses: np.ndarray | None, source: object) -> np.ndarray:
    """Return ``poses`` (N, J, 3) as float64. ``source`` names them in errors."""
    if poses is None or poses.shape[1:] != (len(JOINT_NAMES), 3):
        shape = None if poses is None else poses.shape
        raise SynthError(f"{source}: poses must have shape N x {len(JOINT_NAMES)} x 3, got {shape}")
    if not 0 < len(poses) <= MAX_POSES:
        raise SynthError(f"{source} must have 1 to {MAX_POSES:,} poses, got {len(poses):,}")
    if poses.dtype.kind not in "fiu" or not np.isfinite(poses).all():
        raise SynthError(f"{source}: poses must contain only finite numbers")
    return poses.astype(float)


def read_poses(path: Path) -> np.ndarray:
    """Return the poses (N, J, 3) in the file ``path``."""
    return _validate_poses(read_arrays(path).get("poses"), path)


def allocate_asset_path(manifest: Path, name: str, suffix: str) -> Path:
    """Return an unused path for the entry ``name``, in ``assets/`` beside ``manifest``.

    Earlier versions of the file are not overwritten, because existing datasets may use them.
    """
    path = manifest.parent / "assets" / f"{name}{suffix}"
    version = 1
    while path.exists():
        version += 1
        path = path.with_name(f"{name}.{version}{suffix}")
    return path


def write_poses(manifest: Path, name: str, poses: np.ndarray, settings: dict[str, Any]) -> None:
    """Write ``poses`` (N, J, 3) to a new file, and store it with ``settings`` as entry ``name``."""
    path = allocate_asset_path(manifest, name, ".poses.npz")
    write_arrays(path, {"poses": _validate_poses(poses, name).astype(np.float32)})
    relative_path = path.relative_to(manifest.parent).as_posix()
    try:
        write_entry(manifest, "poses", name, {**settings, "path": relative_path})
    except SynthError:
        path.unlink()
        raise


def add_pose(manifest: Path, name: str, pose: np.ndarray, species: str = "") -> int:
    """Append ``pose`` (J, 3) to the entry ``name``, and return the entry's number of poses.

    A new entry applies to ``species``, or to all species if that is empty.
    """
    poses = _validate_poses(np.asarray(pose)[None], name)
    entry = load_manifest_if_exists(manifest).poses.get(validate_name(name))
    if entry is None:
        settings = {"species": species} if species else {}
    elif isinstance(entry, PoseFileAsset):
        settings = read_raw_entry(manifest, "poses", name)
        poses = np.concatenate([read_poses(Path(entry.path)), poses])
    else:
        raise SynthError(f"{name} is a built-in pose library; choose another name")
    write_poses(manifest, name, poses, settings)
    return len(poses)
