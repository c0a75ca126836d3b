"""Read camera calibrations: PetTrack's YAML, OpenCV's YAML and Anipose's TOML."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ..geometry.rotations import rotvec_to_matrix
from ..utils.errors import SynthError
from ..utils.schema import MAX_FILE_BYTES

_SIZE_RANGE = (32, 4096)  # pixels
_MAX_CAMERA_DISTANCE = 100  # metres from the origin; a larger value indicates another unit
_ROTATION_TOLERANCE = 2e-3  # of R R^T - I, which admits a matrix printed with three decimals
# The names under which the supported formats store each quantity.
_ALIASES = {
    "size": ("size", "image_size", "imageSize"),
    "width": ("image_width", "width"),
    "height": ("image_height", "height"),
    "K": ("K", "camera_matrix", "cameraMatrix", "matrix"),
    "distortion": (
        *("distortion", "distortions", "distortion_coefficients"),
        *("dist_coeffs", "distCoeffs", "dist", "D"),
    ),
    "world_to_camera": ("world_to_camera",),
    "rotation": ("rotation", "rvec", "rotation_vector", "rotation_matrix", "R"),
    "translation": ("translation", "tvec", "translation_vector", "T", "t"),
}


@dataclass(frozen=True)
class Calibration:
    """One calibrated camera, in OpenCV's conventions.

    Attributes:
        name: The camera's name in an Anipose file, or else the file's stem.
        size: Image width and height in pixels.
        intrinsics: (3, 3) camera matrix.
        world_to_camera: (4, 4) rigid transform in metres.
        distortion: OpenCV's coefficients k1, k2, p1, p2, k3 and so on. It may be empty.
    """

    name: str
    size: tuple[int, int]
    intrinsics: np.ndarray
    world_to_camera: np.ndarray
    distortion: tuple[float, ...]


def _read_numbers(values: dict[str, Any], quantity: str, *counts: int) -> np.ndarray | None:
    """Return the flattened ``quantity``, which must have one of ``counts`` numbers, if present."""
    key = next((key for key in _ALIASES[quantity] if values.get(key) not in (None, [])), None)
    if key is None:
        return None
    value = values[key].get("data") if isinstance(values[key], dict) else values[key]
    try:
        numbers = np.array(value, float).ravel()
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{key} must be a rectangular array of numbers") from error
    if numbers.size not in counts:
        expected = " or ".join(map(str, counts))
        raise ValueError(f"{key} must have {expected} numbers, got {numbers.size}")
    if not np.isfinite(numbers).all():
        raise ValueError(f"{key} must be finite, got {numbers.tolist()}")
    return numbers


def _read_size(values: dict[str, Any]) -> tuple[int, int]:
    size = _read_numbers(values, "size", 2)
    if size is None:
        sides = [_read_numbers(values, quantity, 1) for quantity in ("width", "height")]
        size = np.array([side[0] for side in sides if side is not None])
    if len(size) != 2:
        raise ValueError("size is missing (or image_width and image_height)")
    low, high = _SIZE_RANGE
    if not ((size >= low) & (size <= high) & (size % 1 == 0)).all():
        raise ValueError(f"size must be two integers in [{low}, {high}], got {size.tolist()}")
    return int(size[0]), int(size[1])


def _read_intrinsics(values: dict[str, Any], size: tuple[int, int]) -> np.ndarray:
    numbers = _read_numbers(values, "K", 9)
    if numbers is None:
        raise ValueError("K is missing (or camera_matrix)")
    matrix = numbers.reshape(3, 3)
    if numbers[[3, 6, 7, 8]].tolist() != [0, 0, 0, 1] or min(matrix[0, 0], matrix[1, 1]) < 1:
        raise ValueError(
            f"K must be [[fx, s, cx], [0, fy, cy], [0, 0, 1]] in pixels, got {matrix.tolist()}"
        )
    if not ((matrix[:2, 2] > np.negative(size)) & (matrix[:2, 2] < np.multiply(size, 2))).all():
        raise ValueError(f"the principal point {matrix[:2, 2].tolist()} does not fit size {size}")
    return matrix


def _read_extrinsics(values: dict[str, Any]) -> np.ndarray:
    matrix, numbers = np.eye(4), _read_numbers(values, "world_to_camera", 16, 12)
    rotation = _read_numbers(values, "rotation", 3, 9)
    translation = _read_numbers(values, "translation", 3)
    if numbers is not None:
        matrix.flat[: numbers.size] = numbers
    elif rotation is not None and translation is not None:
        matrix[:3, :3] = (
            rotvec_to_matrix(rotation) if rotation.size == 3 else rotation.reshape(3, 3)
        )
        matrix[:3, 3] = translation
    else:
        raise ValueError("world_to_camera is missing (or rvec and tvec)")
    linear = matrix[:3, :3]
    is_rotation = np.abs(linear @ linear.T - np.eye(3)).max() < _ROTATION_TOLERANCE
    if not is_rotation or np.linalg.det(linear) < 0 or matrix[3].tolist() != [0, 0, 0, 1]:
        raise ValueError("world_to_camera must be a rotation and a translation")
    distance = np.linalg.norm(matrix[:3, 3])
    if distance > _MAX_CAMERA_DISTANCE:
        raise ValueError(f"the translation must be in metres, but its length is {distance:.0f}")
    return matrix


def _parse_camera(name: str, values: Any) -> Calibration:
    if not isinstance(values, dict):
        raise ValueError("it must be a mapping with size, K and world_to_camera")
    model = values.get("distortion_model")
    if values.get("fisheye") or values.get("fisheye_model") or model in ("equidistant", "fisheye"):
        raise ValueError("the fisheye model is not supported; use OpenCV's standard model")
    size, numbers = _read_size(values), _read_numbers(values, "distortion", 4, 5, 8, 12, 14)
    distortion = () if numbers is None else tuple(numbers.tolist())
    if any(distortion[12:]):
        raise ValueError(f"a tilted sensor is not supported, got tau {distortion[12:]}")
    intrinsics = _read_intrinsics(values, size)
    return Calibration(name, size, intrinsics, _read_extrinsics(values), distortion)


def read_calibrations(path: Path) -> list[Calibration]:
    """Return the cameras in the calibration file ``path``.

    Raises:
        SynthError: The file cannot be read, or a value is missing or invalid.
    """
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES:,} bytes")
        content = path.read_bytes()
        if path.suffix.lower() != ".toml":
            # OpenCV writes a directive and tags that are not standard YAML.
            content = re.sub(rb"%YAML:[\d.]+|!!opencv-[\w-]+", b"", content)
            return [_parse_camera(path.stem, yaml.safe_load(content))]
        tables = tomllib.loads(content.decode("utf-8-sig"))
        keys = sorted((key for key in tables if key.startswith("cam")), key=lambda k: (len(k), k))
        if not keys or not all(isinstance(tables[key], dict) for key in keys):
            raise ValueError("it must have tables [cam_0], [cam_1] and so on")
        return [_parse_camera(str(tables[key].get("name", key)), tables[key]) for key in keys]
    except OSError as error:
        raise SynthError(f"camera.calibration: cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise SynthError(f"camera.calibration: {path}: {' '.join(str(error).split())}") from error
