"""Find image files and read them as upright 8-bit RGB."""

import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from pettrack_train.core.messages import describe_error
from pettrack_train.core.paths import StrPath
from pettrack_train.errors import PetTrackError
from pettrack_train.io.images.directory import ImageDirectory, walk_files
from pettrack_train.io.images.exif import Exif

MAX_PIXELS = 120_000_000
MIN_SIDE_PIXELS = 8
RAW_SUFFIXES = {
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mos"),
    *(".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw", ".x3f"),
}
# Pillow registers these formats, but they are not raster images that it decodes by itself.
_EXCLUDED_FORMATS = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
_SENSOR_BIT_DEPTHS = (1, 8, 10, 12, 14, 16)
_BACKGROUND_COLOR = (128, 128, 128, 255)  # behind transparent pixels
_RAW_MESSAGE = "it is a camera RAW file; export it as JPEG or TIFF"
_TOO_LARGE_MESSAGE = f"it has more than {MAX_PIXELS // 10**6} megapixels"


@dataclass(frozen=True)
class LoadedImage:
    """Upright (H, W, 3) uint8 sRGB pixels, and the focal length in pixels if EXIF has it."""

    pixels: np.ndarray
    focal: float | None


def read_image(path: StrPath) -> LoadedImage:
    """Read HEIC or any format that Pillow decodes correctly. An animation gives its first frame."""
    path = Path(path)
    _register_formats()
    try:
        if path.suffix.lower() in RAW_SUFFIXES:
            raise PetTrackError(_RAW_MESSAGE)
        # Pillow warns about malformed tags, and about sizes below MAX_PIXELS.
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            if file.width * file.height > MAX_PIXELS:
                raise PetTrackError(_TOO_LARGE_MESSAGE)
            if min(file.size) < MIN_SIDE_PIXELS:
                raise PetTrackError(f"it has a side of less than {MIN_SIDE_PIXELS} pixels")
            if file.format == "TIFF":
                _validate_tiff(file.getexif())
            image = _convert_to_rgb(file)
            exif = Exif.from_image(file)
            return LoadedImage(
                np.array(exif.apply_orientation(image)), exif.compute_focal_length(image)
            )
    except Image.DecompressionBombError as error:
        raise PetTrackError(f"cannot read {path}: {_TOO_LARGE_MESSAGE}") from error
    except UnidentifiedImageError as error:
        raise PetTrackError(f"{path} is not an image in a supported format") from error
    except Exception as error:  # Each of Pillow's decoders has its own exception types.
        raise PetTrackError(f"cannot read {path}: {describe_error(error)}") from error


def has_image_suffix(path: Path) -> bool:
    """Return whether ``path`` has the suffix of a format that :func:`read_image` supports."""
    return path.suffix.lower() in _register_formats()


def find_images(directory: StrPath) -> list[Path]:
    """List the images under ``directory``, excluding hidden files and overlays of ``predict``."""
    return sorted(filter(has_image_suffix, walk_files(Path(directory))))


def locate_image(directory: StrPath, file_name: str) -> Path:
    """Resolve ``file_name``, which may be a Windows or macOS path, relative to ``directory``."""
    if path := ImageDirectory(Path(directory)).resolve_path(file_name):
        return path
    raise PetTrackError(f"there is no file {file_name!r} in {directory}")


@cache
def _register_formats() -> set[str]:
    """Register the HEIF plugin, and return the suffixes of all readable formats."""
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return {
        suffix
        for suffix, name in Image.registered_extensions().items()
        if name not in _EXCLUDED_FORMATS and (name in Image.OPEN or name == "MPO")
    }


def _validate_tiff(tags: Image.Exif) -> None:
    """Reject the TIFF variants that Pillow opens but decodes incorrectly."""
    if Tag.DNGVersion in tags:
        raise PetTrackError(_RAW_MESSAGE)
    if tags.get(Tag.NewSubfileType, 0) & 1:
        raise PetTrackError("its first page is a thumbnail, as in a RAW file; export it as JPEG")
    is_planar = tags.get(Tag.PlanarConfiguration) == 2 and tags.get(Tag.SamplesPerPixel, 1) > 1
    if is_planar and (bits := np.max(tags.get(Tag.BitsPerSample, 1))) != 8:
        raise PetTrackError(
            f"it is a planar TIFF of {bits} bits; save it interleaved or with 8 bits"
        )


def _convert_to_rgb(file: ImageFile.ImageFile) -> Image.Image:
    """Convert to 8-bit RGB, rescaling high bit depths and compositing any transparency."""
    image: Image.Image = file
    is_16_bit = file.format in ("PNG", "TIFF") and any(
        ";16" in str(tile.args) for tile in file.tile
    )
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow would clip high-bit-depth grayscale at 255.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0).clip(min=0)
        image = _rescale_to_uint8(values, _infer_white_level(float(values.max())))
    elif is_16_bit and image.mode in ("RGB", "RGBA"):
        # Pillow keeps only the high byte of 16-bit color.
        values = np.asarray(image)[..., :3]
        white_level = _infer_white_level(256.0 * values.max())
        if white_level < 2**12:
            raise PetTrackError("it stores at most 12-bit color in 16 bits; save it with 8 bits")
        if white_level < 2**14:
            image = _rescale_to_uint8(values.astype(np.float32), white_level / 256)
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, _BACKGROUND_COLOR)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image.convert("RGB")


def _infer_white_level(max_value: float) -> float:
    """Infer the sensor's range: cameras store 10, 12 or 14 bits in 16 without declaring it."""
    return next((2**bits - 1 for bits in _SENSOR_BIT_DEPTHS if max_value < 2**bits), max_value)


def _rescale_to_uint8(values: np.ndarray, white_level: float) -> Image.Image:
    return Image.fromarray(np.rint(values * (255 / white_level)).clip(max=255).astype(np.uint8))
