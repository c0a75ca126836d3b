"""The files that a config refers to: their paths, their hashes and the background images."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageOps

from ..utils.errors import SynthError

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp")
_MAX_ASPECT_ERROR = 0.01  # relative difference between a background's and the camera's


def hash_path(key: str, path: Path) -> str:
    """Return a digest of the file ``path``, or of the images below it. ``key`` is for errors."""
    digest = hashlib.sha256()
    try:
        for file_path in _list_images(path, "**/*") if path.is_dir() else [path]:
            with file_path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    except OSError as error:
        raise SynthError(f"{key}: cannot read {error.filename}: {error.strerror}") from error
    return f"sha256:{digest.hexdigest()}"


def _list_images(directory: Path, pattern: str = "*") -> list[Path]:
    paths = (path for path in directory.glob(pattern) if not path.name.startswith("."))
    return sorted(path for path in paths if path.suffix.lower() in _IMAGE_SUFFIXES)


def list_backgrounds(path: Path, camera_names: Sequence[str]) -> list[list[Path]]:
    """Return the background images of each camera.

    ``path`` is a directory with a subdirectory for each of ``camera_names``. For one camera it may
    also hold the images directly, or be one image.
    """
    if len(camera_names) == 1 and path.is_file():
        return [[path]]
    backgrounds = []
    for name in camera_names:
        directory = path / name if len(camera_names) > 1 or (path / name).is_dir() else path
        backgrounds.append(_list_images(directory))
        if not backgrounds[-1]:
            raise SynthError(f"background.images: there are no images in {directory}")
    return backgrounds


def read_background(path: Path, size: tuple[int, int]) -> Image.Image:
    """Return the image ``path`` as opaque RGBA of ``size``, whose aspect ratio it must have."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file) or file
            if image.mode.startswith("I"):  # Pillow would clip 16-bit gray, not scale it
                image = image.convert("I").point(lambda value: value / 257)
            image = image.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise SynthError(f"background.images: cannot read {path}: {error}") from error
    if abs(image.width * size[1] / (image.height * size[0]) - 1) > _MAX_ASPECT_ERROR:
        raise SynthError(
            f"background.images: {path} is {image.width}x{image.height}, "
            f"but the camera's images are {size[0]}x{size[1]}"
        )
    return image.resize(size, Image.Resampling.LANCZOS).convert("RGBA")
